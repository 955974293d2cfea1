"""The scores that a user may evolve for, in place of the likelihood."""

from collections.abc import Callable
from inspect import signature
from typing import Any, TypeAlias

import numpy as np

from ...common import Floats, listing
from ...roc import area_under_hull, roc_curve
from .loss import Assessment, as_score

Scoring: TypeAlias = str | Callable[[Any, Floats], float] | None

_FOR_CLASSES = "accuracy", "balanced_accuracy", "brier", "auch"


def check_scoring(scoring: Any, has_classes: bool) -> None:
    # A scikit-learn scorer is callable too, but wants an estimator.
    if scoring is None or (callable(scoring) and not hasattr(scoring, "get_metadata_routing")):
        return
    if not (isinstance(scoring, str) and scoring in (_FOR_CLASSES if has_classes else ["r2"])):
        known = f"one of {listing(_FOR_CLASSES)}" if has_classes else "'r2'"
        given = "proba" if has_classes else "predicted"
        raise ValueError(f"scoring must be {known} or a function of (y, {given}), not {scoring!r}.")


def score_of(assessment: Assessment, scoring: Scoring) -> float:
    """The held-out rows' score, of which more is better."""
    data, y, weights = assessment.data, assessment.data.y, assessment.data.weights
    if scoring is None:
        return as_score(assessment.loss, data)
    if callable(scoring):
        return _call(scoring, assessment)
    if scoring in ("brier", "r2"):
        return float(1 - np.average(assessment.errors, weights=weights))
    if scoring == "auch":
        curves = (roc_curve(y == c, p, weights)[0] for c, p in enumerate(assessment.outputs.T))
        return float(np.mean(list(map(area_under_hull, curves))))
    right = assessment.reading.winners(lambda: assessment.beta) == y
    if scoring == "accuracy" and weights is None:
        return float(np.count_nonzero(right) / len(y))
    if scoring == "accuracy":
        return float(np.average(right, weights=weights))
    return float(np.mean(np.bincount(y, right * data.counts) / np.bincount(y, weights)))


def _call(scoring: Callable[..., float], assessment: Assessment) -> float:
    data, outputs = assessment.data, assessment.outputs
    predicted = outputs[:, 0] if data.classes is None else outputs
    if data.weights is None:
        return float(scoring(data.y, predicted))
    try:
        signature(scoring).bind(data.y, predicted, sample_weight=data.weights)
    except TypeError:
        raise ValueError("The rows have weights, so scoring must take sample_weight.") from None
    return float(scoring(data.y, predicted, sample_weight=data.weights))
