"""Take a model out of scikit-learn's wrappers, with the threshold at which they decide."""

import math
from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from ..common import listing
from .style import needing


class Threshold(NamedTuple):
    """Of two classes, `positive` is predicted where its probability is at least `least`."""

    positive: int  # its place among the classes
    least: float

    @property
    def negative(self) -> int:
        return 1 - self.positive

    def in_words(self, labels: Any) -> str:
        return (
            f"Predict {labels[self.positive]} if its probability is {self.least!r} or more, "
            f"and else {labels[self.negative]}."
        )


def unwrapped(source: Any) -> tuple[Any, Threshold | None]:
    """What `source` wraps, or else itself; and the threshold by which it predicts, if it has one.

    Wrappers pass probabilities on unchanged, so only the outermost threshold counts.
    """
    if isinstance(source, FrozenEstimator):
        return unwrapped(source.estimator)
    if not isinstance(source, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return source, None
    name = type(source).__name__
    # A fixed threshold needs no fit of its own, if its model is fitted.
    model = unwrapped(getattr(source, "estimator_", source.estimator))[0]
    if isinstance(source, FixedThresholdClassifier):
        label, least = source.pos_label, 0.5 if source.threshold == "auto" else source.threshold
    elif hasattr(source, "best_threshold_"):
        # Its scorer names the positive class, and nothing public tells which that is.
        label, least = source._curve_scorer._get_pos_label(), source.best_threshold_
    else:
        raise ValueError(f"This {name} has no threshold yet: fit it first.")
    classes = needing(model, "classes_", "classes to put a threshold between").tolist()
    if len(classes) != 2:
        raise ValueError(f"A threshold needs two classes, but the model has {len(classes)}.")
    if source.response_method not in ("auto", "predict_proba"):
        raise ValueError(f"The {name} must use predict_proba, not {source.response_method!r}.")
    if label is not None and label not in classes:
        raise ValueError(f"pos_label must be a class ({listing(classes)}), not {label!r}.")
    if not math.isfinite(least):
        raise ValueError(f"The threshold must be a finite number, not {least}.")
    return model, Threshold(1 if label is None else classes.index(label), float(least))
