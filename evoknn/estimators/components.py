"""Name, fit and question a composite's components, ours or any of scikit-learn's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ..combiner.votes import NeighbourVote
from ..common import Floats, Integers, Mask, check_names
from .base import TableEstimator


@dataclass(frozen=True)
class Tables:
    """The same rows twice: as the user gave them, and as finite numbers."""

    given: Any
    filled: Any

    def suited_to(self, component: Any) -> Any:
        while isinstance(component, Pipeline):
            component = component[0]
        reads_categories = isinstance(component, TableEstimator | ColumnTransformer) or (
            hasattr(component, "__sklearn_tags__") and get_tags(component).input_tags.categorical
        )
        return self.given if reads_categories else self.filled

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.given.take(rows, axis=0), self.filled.take(rows, axis=0))

    def __len__(self) -> int:
        return len(self.filled)


def name_components(components: Any, rng: Random) -> dict[str, Any]:
    """Copies of the user's classifiers by name, with any seed that they leave open drawn."""
    entries = list(components.items()) if isinstance(components, Mapping) else components
    if not isinstance(entries, Sequence) or not entries:
        raise ValueError(f"components must be a list or dict of classifiers, not {components!r}.")
    kinds, seen = Counter(map(type, entries)), Counter[type]()
    pairs = []
    for entry in entries:
        seen[type(entry)] += 1
        suffix = f"_{seen[type(entry)]}" if kinds[type(entry)] > 1 else ""
        is_pair = isinstance(entry, tuple) and len(entry) == 2
        pairs.append(entry if is_pair else (type(entry).__name__.lower() + suffix, entry))
    check_names("component", [name for name, _ in pairs])
    return {name: _prepared_copy(classifier, rng) for name, classifier in pairs}


def _prepared_copy(classifier: Any, rng: Random) -> Any:
    if isinstance(classifier, NeighbourVote):  # from another composite's `components_`
        return classifier
    if isinstance(classifier, type) or not (
        hasattr(classifier, "__sklearn_tags__") and is_classifier(classifier)
    ):
        raise ValueError(f"components must be scikit-learn classifiers, not {classifier!r}.")
    copy = clone(classifier)
    for name, value in copy.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            copy.set_params(**{name: rng.getrandbits(32)})
        elif name.split("__")[-1] == "decision_function_shape":
            copy.set_params(**{name: "ovr"})  # a column for each class, not for each pair
    return copy


def fit_on(
    components: Mapping[str, Any], X: Tables, y: NDArray[Any], groups: Integers | None, rows: Mask
) -> dict[str, Any]:
    """Copies of the components, fitted on `rows`."""
    fitted = {name: clone(component, safe=False) for name, component in components.items()}
    part = X[np.flatnonzero(rows)]
    for component in fitted.values():
        if groups is not None and has_fit_parameter(component, "groups"):
            component.fit(part.suited_to(component), y[rows], groups=groups[rows])
        else:
            component.fit(part.suited_to(component), y[rows])
    return fitted


def score_rows(
    fitted: Mapping[str, Any], X: Tables, classes: NDArray[Any], only: Collection[str] | None = None
) -> Floats:
    """Scores from 0 to 1 by class, row and component; zeros for those not asked."""
    scores = np.zeros((len(classes), len(X), len(fitted)))
    for place, (name, component) in enumerate(fitted.items()):
        if only is None or name in only:
            table = X.suited_to(component)
            found = np.asarray(_class_scores(component, table, classes), dtype=float).T
            if found.shape != scores.shape[:2] or not np.isfinite(found).all():
                raise ValueError(f"Component {name!r} must score every row and class, with no NaN.")
            scores[:, :, place] = found
    return scores


def _class_scores(component: Any, X: Any, classes: NDArray[Any]) -> Any:
    if hasattr(component, "predict_proba"):
        return component.predict_proba(X)
    if hasattr(component, "decision_function"):
        margins = component.decision_function(X)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return 0.5 + np.arctan(margins) / np.pi  # a sigmoid would make ties of all wide margins
    return component.predict(X)[:, None] == classes


def out_of_fold(
    components: Mapping[str, Any],
    X: Tables,
    y: NDArray[Any],
    groups: Integers | None,
    folds: Integers,
    rows: Integers,
) -> Floats:
    """The scores of `rows`, from copies of the components that never saw their fold or group."""
    classes = np.unique(y)
    scores = np.empty((len(classes), len(rows), len(components)))
    for fold in np.unique(folds[rows]):
        test = folds == fold
        fitted = fit_on(components, X, y, groups, _training_rows(test, groups))
        asked = test & np.isin(np.arange(len(y)), rows)
        scores[:, test[rows]] = score_rows(fitted, X[np.flatnonzero(asked)], classes)
    return scores


def _training_rows(test: Mask, groups: Integers | None) -> Mask:
    return ~test if groups is None else ~np.isin(groups, groups[test])


def check_splittable(y: NDArray[Any], groups: Integers | None, folds: Integers) -> None:
    """Every class must be left to learn from, whichever fold is held out."""
    for fold in np.unique(folds):
        for label in np.setdiff1d(y, y[_training_rows(folds == fold, groups)]).tolist():
            units = np.arange(len(y)) if groups is None else groups
            count, noun = len(np.unique(units[y == label])), "row" if groups is None else "group"
            raise ValueError(
                f"Class {label!r} is too rare to split: it has {count} {noun}{'s' * (count > 1)}, "
                f"and needs at least 2 {noun}s that fall in different folds."
            )
