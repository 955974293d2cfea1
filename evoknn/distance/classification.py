"""Predict classes: apply a rule to each class's nearest rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from ..common import Floats, Integers, check_choice, listing
from ..expression.trees import Nodes
from ..roc import auch
from ..training import TrainingSet
from .neighbours import NeighbourIndex, finite
from .pairs import Rows
from .rules import RULES, Decision, KMean
from .scan import Found
from .task import Slopes, Task

Scoring: TypeAlias = str | Callable[[Integers, Floats], float]
Scorer: TypeAlias = Callable[[Integers, Decision], float]

_ODDS_STEP = 0.1  # the most that one step of the scales moves a class's log odds
_HALF_STEP_SLOPE = 0.01  # the slope that earns half of that


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    ks: Sequence[int] = (1, 2, 3, 5, 8, 13, 21)
    rule: str = "mean"
    scoring: Scoring = "brier"
    beta: float = 1.0  # how sharply probabilities fall with distance

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        scorer(self.scoring)

    def score(self, found: Found, k: int, data: TrainingSet) -> float:
        return scorer(self.scoring)(data.y, RULES[self.rule](found.distances[:, :k]))

    def held_out_proba(self, found: Found, data: TrainingSet) -> Floats:
        decision = RULES[self.rule](found.distances)
        return decision.proba(decision.fit_beta(data.y))

    def errors(self, found: Found, data: TrainingSet) -> Floats:
        return np.asarray(((self.held_out_proba(found, data) - data.outputs) ** 2).sum(axis=1))

    def slopes(self, found: Found, data: TrainingSet, scales: Floats, emphasis: Floats) -> Slopes:
        """They are those of the k-Mean rule, whichever the rule: a vote has none."""
        decision = KMean(scales[:, None, None] * found.distances)
        beta = decision.fit_beta(data.y)
        by_class = decision.slopes(data.y, beta) * (emphasis / emphasis.sum())
        distances = finite(found.distances)
        totals = distances.sum(axis=1, keepdims=True)
        shares = np.divide(distances, totals, out=np.zeros_like(distances), where=totals > 0)
        by_scale = by_class.sum(axis=1)
        steps = -_ODDS_STEP / beta * by_scale / (np.abs(by_scale).max() + _HALF_STEP_SLOPE)
        return Slopes(by_class[:, None] * shares, steps)

    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        rows = index.spread_evenly(self.calibration_rows)
        part = index.data.take(rows)
        decision = RULES[self.rule](index.find(trees, k, index.queries(part.X, rows)).distances)
        beta = decision.fit_beta(part.y)
        return replace(self, beta=beta), ((decision.proba(beta) - part.outputs) ** 2).sum(axis=1)

    def predict(self, found: Found, queries: Rows, data: TrainingSet) -> Floats:
        return RULES[self.rule](found.distances).proba(self.beta)

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.rule, "beta": self.beta}

    @classmethod
    def from_json(cls, saved: Any, engine: str) -> Self:
        return cls(rule=saved["rule"], beta=float(saved["beta"]), engine=engine)


def scorer(scoring: Scoring) -> Scorer:
    # A scikit-learn scorer is callable too, but wants an estimator.
    if callable(scoring) and not hasattr(scoring, "get_metadata_routing"):
        return partial(_of_probabilities, scoring)
    if isinstance(scoring, str) and scoring in _NAMED:
        return _NAMED[scoring]
    raise ValueError(
        f"scoring must be one of {listing(_NAMED)} or a function of (y, proba), not {scoring!r}."
    )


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


_NAMED: dict[str, Scorer] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "brier": partial(_of_probabilities, _brier),
    "auch": partial(_of_probabilities, _auch),
}
