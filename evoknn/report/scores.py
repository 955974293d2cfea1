"""Scores on held-out rows, as a page shows them."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss, r2_score

from ..common import listing
from ..labels import class_codes
from ..roc import auc
from .threshold import Threshold


def own_scores(model: Any, threshold: Threshold | None, X: Any, y: Any) -> dict[str, str]:
    """A model's scores, for a page that has no rivals."""
    if not hasattr(model, "classes_"):
        return {"R²": f"{r2_score(y, model.predict(X)):.3f}"}
    codes, proba = class_codes(y, model.classes_), model.predict_proba(X)
    places = range(len(model.classes_))
    if not (is_known := np.isin(codes, places)).all():
        raise ValueError(f"y has classes that the model lacks: {listing(y[~is_known].unique())}.")
    if threshold:
        scores = scores_at(threshold, model, X, y)
    else:
        is_right = proba.argmax(axis=1) == codes
        scores = {"accuracy": _share(is_right)}
        scores |= {f"recall of {model.classes_[c]}": _share(is_right[codes == c]) for c in places}
    if len(places) == len(np.unique(codes)) == 2:
        scores["AUC"] = f"{auc(codes == 1, proba[:, 1]):.3f}"
    return scores | {"log loss": f"{log_loss(codes, proba, labels=places):.3f}"}


def scores_at(
    threshold: Threshold, model: Any, X: Any, y: Any, weights: Any = None
) -> dict[str, str]:
    """How often a model is right, when it predicts by the threshold."""
    codes = class_codes(y, model.classes_)
    is_called = model.predict_proba(X)[:, threshold.positive] >= threshold.least
    is_right = np.where(is_called, threshold.positive, threshold.negative) == codes
    weights = np.ones(len(codes)) if weights is None else np.asarray(weights)
    among = {
        "sensitivity": codes == threshold.positive,
        "specificity": codes == threshold.negative,
        "positive predictive value": is_called,
        "negative predictive value": ~is_called,
        "accuracy": np.ones(len(codes), bool),
    }
    return {name: _share(is_right[rows], weights[rows]) for name, rows in among.items()}


def _share(is_right: Any, weights: Any = None) -> str:
    weights = np.ones(len(is_right)) if weights is None else weights
    return f"{np.average(is_right, weights=weights):.1%}" if weights.sum() else "-"
