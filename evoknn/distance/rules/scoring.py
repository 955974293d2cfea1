"""The scores that a user may evolve for, in place of the likelihood."""

from collections.abc import Callable
from inspect import signature
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from ...common import Floats, listing
from ...roc import area_under_hull, roc_curve
from .loss import Assessment, as_score

Scoring: TypeAlias = str | Callable[[Any, Floats], float] | None

FOR_CLASSES = "accuracy", "balanced_accuracy", "brier", "auch"


def is_function(scoring: Any) -> bool:
    """A scikit-learn scorer is callable too, but wants an estimator."""
    return callable(scoring) and not hasattr(scoring, "get_metadata_routing")


def check_scoring(scoring: Any, has_classes: bool) -> None:
    if scoring is None or is_function(scoring):
        return
    if not (isinstance(scoring, str) and scoring in (FOR_CLASSES if has_classes else ["r2"])):
        known = f"one of {listing(FOR_CLASSES)}" if has_classes else "'r2'"
        given = "proba" if has_classes else "predicted"
        raise ValueError(f"scoring must be {known} or a function of (y, {given}), not {scoring!r}.")


def score_of(assessment: Assessment, scoring: Scoring) -> float:
    """The held-out rows' score, of which more is better."""
    data, y, weights = assessment.data, assessment.data.y, assessment.data.weights
    if scoring is None:
        return as_score(assessment.loss, data)
    if callable(scoring):
        outputs = assessment.outputs
        return call_scoring(scoring, y, outputs[:, 0] if data.classes is None else outputs, weights)
    if scoring in ("brier", "r2"):
        return float(1 - np.average(assessment.errors, weights=weights))
    if scoring == "auch":
        curves = (roc_curve(y == c, p, weights)[0] for c, p in enumerate(assessment.outputs.T))
        return float(np.mean(list(map(area_under_hull, curves))))
    right = assessment.winners == y
    if scoring == "accuracy" and weights is None:
        return float(np.count_nonzero(right) / len(y))
    if scoring == "accuracy":
        return float(np.average(right, weights=weights))
    return float(np.mean(np.bincount(y, right * data.counts) / np.bincount(y, weights)))


def behaviour_of(assessment: Assessment, scoring: Scoring) -> int | str:
    """A digest of the held-out predictions that the score reads: the classes, or the numbers."""
    if scoring in ("accuracy", "balanced_accuracy"):
        return crc32(assessment.winners.tobytes())
    return f"{assessment.loss:.6g}"  # which every prediction moves, and rounding does not


def call_scoring(
    scoring: Callable[..., float], y: Any, predicted: Floats, weights: Floats | None
) -> float:
    if weights is None:
        return float(scoring(y, predicted))
    try:
        signature(scoring).bind(y, predicted, sample_weight=weights)
    except TypeError:
        raise ValueError("The rows have weights, so scoring must take sample_weight.") from None
    return float(scoring(y, predicted, sample_weight=weights))
