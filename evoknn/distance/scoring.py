"""Scores of out-of-fold predictions. Higher is better, and the named ones are at most 1."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ..common import Floats, Integers, listing
from ..roc import auch
from .rules import Decision

Scoring: TypeAlias = str | Callable[[Integers, Floats], float]
Scorer: TypeAlias = Callable[[Integers, Decision], float]


def scorer(scoring: Scoring) -> Scorer:
    # A scikit-learn scorer is callable too, but wants an estimator.
    if callable(scoring) and not hasattr(scoring, "get_metadata_routing"):
        return partial(_of_probabilities, scoring)
    if isinstance(scoring, str) and scoring in _NAMED:
        return _NAMED[scoring]
    raise ValueError(
        f"scoring must be one of {listing(_NAMED)} or a function of (y, proba), not {scoring!r}."
    )


def numeric_scorer(scoring: object) -> Callable[[Floats, Floats], float]:
    if callable(scoring) and not hasattr(scoring, "get_metadata_routing"):
        return scoring
    if scoring is None or scoring == "r2":
        return _r2
    raise ValueError(f"scoring must be 'r2' or a function of (y, predicted), not {scoring!r}.")


def _of_probabilities(
    score: Callable[[Integers, Floats], float], y: Integers, decision: Decision
) -> float:
    return float(score(y, decision.proba(decision.fit_beta(y))))


def _accuracy(y: Integers, decision: Decision) -> float:
    return float(np.mean(decision.winners == y))


def _balanced_accuracy(y: Integers, decision: Decision) -> float:
    return float(np.mean(np.bincount(y, decision.winners == y) / np.bincount(y)))


def _brier(y: Integers, proba: Floats) -> float:
    errors = proba - (y[:, None] == np.arange(proba.shape[1]))
    return float(1 - (errors**2).sum(axis=1).mean() / 2)


def _auch(y: Integers, proba: Floats) -> float:
    return float(np.mean([auch(y == code, column) for code, column in enumerate(proba.T)]))


def _r2(y: Floats, predicted: Floats) -> float:
    unit = np.ptp(y) or 1  # so that no square overflows
    return float(1 - np.mean(((predicted - y) / unit) ** 2) / (np.var(y / unit) or 1))


_NAMED: dict[str, Scorer] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "brier": partial(_of_probabilities, _brier),
    "auch": partial(_of_probabilities, _auch),
}
