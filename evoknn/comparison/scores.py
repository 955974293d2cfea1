"""Scorers by name: scikit-learn's, and ours, which allow for a fold that lacks a class."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from ..common import Floats, Mask, check_names, suggest
from ..roc import hull_area

Scorer = Callable[..., float]  # of (model, X, y), and of `sample_weight` if rows have weights


def scorers_for(scoring: Any) -> dict[str, Scorer]:
    """The scorers by their names, given one, a list or a dict of names or scorers."""
    if not isinstance(scoring, Mapping):
        listed = scoring if isinstance(scoring, list | tuple) else [scoring]
        names = check_names("score", [getattr(one, "__name__", str(one)) for one in listed])
        scoring = dict(zip(names, listed, strict=True))
    return {name: _scorer(scoring[name]) for name in check_names("score", scoring)}


def _scorer(score: Any) -> Any:
    if callable(score):
        return score
    known = [*_OURS, *metrics.get_scorer_names()]
    if score not in known:
        raise ValueError(f"There is no score {score!r}: {suggest(str(score), known)}")
    return _OURS.get(score) or metrics.get_scorer(score)


def _by_class(model: Any, y: Any, answers: Floats) -> tuple[Mask, Floats]:
    """The truth and the answers, with a column for each class that the model or `y` has."""
    classes = np.union1d(model.classes_, y)
    columns = np.zeros((len(y), len(classes)))
    columns[:, np.searchsorted(classes, model.classes_)] = answers
    return np.asarray(y)[:, None] == classes, columns


def neg_log_loss(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The mean logarithm of the true class's probability, clipped as in scikit-learn."""
    truth, proba = _by_class(model, y, model.predict_proba(X))
    logs = np.log(np.maximum(proba[truth], np.finfo(float).eps))
    return float(np.average(logs, weights=sample_weight))


def _brier(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    truth, proba = _by_class(model, y, model.predict_proba(X))
    return float(1 - np.average(((proba - truth) ** 2).sum(axis=1), weights=sample_weight) / 2)


def _mean_area(area: Scorer, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The mean `area` of each class in `y` against the rest. One class alone has none."""
    binary = len(model.classes_) == 2
    # As scikit-learn chooses for "roc_auc" and for "roc_auc_ovr".
    if hasattr(model, "decision_function") and (binary or not hasattr(model, "predict_proba")):
        answers = model.decision_function(X)
    else:
        answers = model.predict_proba(X)[:, 1] if binary else model.predict_proba(X)
    truth, columns = _by_class(model, y, np.c_[-answers, answers] if binary else answers)
    areas = [
        area(positive, column, sample_weight=sample_weight)
        for positive, column in zip(truth.T, columns.T, strict=True)
        if positive.any() and not positive.all()
    ]
    return float(np.mean(areas)) if areas else np.nan


def _area_under_hull(positive: Mask, scores: Floats, sample_weight: Any) -> float:
    fpr, tpr, _ = metrics.roc_curve(positive, scores, sample_weight=sample_weight)
    return hull_area(np.c_[fpr, tpr])


_OURS: dict[str, Scorer] = {
    "auch": partial(_mean_area, _area_under_hull),
    "brier": _brier,
    "neg_log_loss": neg_log_loss,
    "roc_auc": partial(_mean_area, metrics.roc_auc_score),
}
