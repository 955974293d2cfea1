"""Name, fit and question a composite's components, ours or any of scikit-learn's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ..common import Floats, Integers, Mask, check_names
from ..data.encoding import Imputer
from ..training import TrainingSet
from .votes import NeighbourVote


@dataclass(frozen=True)
class Tables:
    """The same rows twice: as the user gave them, and as finite numbers."""

    given: Any
    filled: Any

    def suited_to(self, component: Any) -> Any:
        while isinstance(component, Pipeline):
            component = component[0]
        reads_categories = (
            isinstance(component, ColumnTransformer)
            or getattr(component, "takes_any_table", False)
            or (
                hasattr(component, "__sklearn_tags__")
                and get_tags(component).input_tags.categorical
            )
        )
        return self.given if reads_categories else self.filled

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.given.take(rows, axis=0), self.filled.take(rows, axis=0))

    def __len__(self) -> int:
        return len(self.filled)


@dataclass(frozen=True)
class Components:
    """The classifiers that a composite's formulas combine."""

    by_name: dict[str, Any]
    imputer: Imputer
    are_users: bool  # then they may know columns by name

    def fit(self, data: TrainingSet, tables: Tables, rows: Mask | None = None) -> Self:
        """Copies of the components, fitted on these `rows` or on all."""
        fitted = {name: clone(component, safe=False) for name, component in self.by_name.items()}
        places = np.arange(len(data)) if rows is None else np.flatnonzero(rows)
        part, tables = data.take(places), tables[places]
        for component in fitted.values():
            grouped = part.groups is not None and has_fit_parameter(component, "groups")
            options = {"groups": part.groups} if grouped else {}
            component.fit(tables.suited_to(component), part.target, **options)
        return replace(self, by_name=fitted)

    def score(
        self, tables: Tables, data: TrainingSet, only: Collection[str] | None = None
    ) -> Floats:
        """Scores from 0 to 1, by class, row and component; zeros for those not asked."""
        scores = np.zeros((len(data.labels), len(tables), len(self.by_name)))
        for place, (name, component) in enumerate(self.by_name.items()):
            if only is None or name in only:
                found = _class_scores(component, tables.suited_to(component), data.classes)
                found = np.asarray(found, dtype=float).T
                if found.shape != scores.shape[:2] or not np.isfinite(found).all():
                    raise ValueError(
                        f"Component {name!r} must score every row and class, with no NaN."
                    )
                scores[:, :, place] = found
        return scores

    def score_out_of_fold(self, data: TrainingSet, tables: Tables, rows: Integers) -> Floats:
        """The scores of training `rows`, from copies that never saw their fold or group."""
        scores = np.empty((len(data.labels), len(rows), len(self.by_name)))
        folds = data.exclusions[0]
        for fold in np.unique(folds[rows]):
            fitted, asked = self.fit(data, tables, _outside(data, fold)), folds[rows] == fold
            scores[:, asked] = fitted.score(tables[rows[asked]], data)
        return scores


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


def _class_scores(component: Any, X: Any, classes: Any) -> Any:
    if hasattr(component, "predict_proba"):
        return component.predict_proba(X)
    if hasattr(component, "decision_function"):
        margins = component.decision_function(X)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return 0.5 + np.arctan(margins) / np.pi  # a sigmoid would make ties of all wide margins
    return component.predict(X)[:, None] == classes


def _outside(data: TrainingSet, fold: int) -> Mask:
    """The rows that share no group with a fold."""
    return ~np.isin(data.group_ids, data.group_ids[data.folds == fold])


def check_splittable(data: TrainingSet) -> None:
    """Every class must be left to learn from, whichever fold is held out."""
    for fold in np.unique(data.exclusions[0]):
        for code in np.setdiff1d(data.y, data.y[_outside(data, fold)]).tolist():
            count = len(np.unique(data.group_ids[data.y == code]))
            noun = "row" if data.groups is None else "group"
            raise ValueError(
                f"Class {data.labels[code]!r} is too rare to split: it has {count} "
                f"{noun}{'s' * (count > 1)}, and needs at least 2 {noun}s that fall in "
                "different folds."
            )
