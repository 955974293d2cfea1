"""Name, fit and question the classifiers that a user gives a composite as its components."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..common import Floats, check_names, listing
from ..labels import plain_labels
from ..routing import fit_with, takes
from ..training import TrainingSet
from .components import BuiltIn, Component, Tables

_MOST_REPEATED = 200_000  # rows that whole weights may add, for a component that takes no weights
_TRIAL_ROWS = 20


@dataclass
class UsersClassifier(Component):
    """One of scikit-learn's classifiers, or of ours, as a component."""

    name: str
    estimator: Any
    form: str | None = None  # of `Tables`. The first fit finds it, and later fits keep to it.

    @property
    def classifier(self) -> Any:
        return self.estimator

    def fitted(self, data: TrainingSet, tables: Tables) -> Self:
        """It gets the first form of the table that it wants and can read."""
        wanted, errors = [self.form] if self.form else _forms(self.estimator, tables), []
        for form in wanted:
            X = getattr(tables, form)
            try:
                fitted = _fitted_copy(self.name, self.estimator, X, data)
                if len(wanted) > 1:
                    _class_scores(self.name, fitted, X[:_TRIAL_ROWS], data)
            except (ValueError, TypeError, KeyError) as error:
                errors.append(error)
            else:
                self.form = form
                return replace(self, estimator=fitted)
        raise errors[0]

    def scores(self, data: TrainingSet, tables: Tables) -> Floats:
        form = self.form or _forms(self.estimator, tables)[0]
        return _class_scores(self.name, self.estimator, getattr(tables, form), data)


def as_component(name: str, classifier: Any) -> Component:
    """A user may also pass on what is in another composite's `components_`."""
    return classifier if isinstance(classifier, BuiltIn) else UsersClassifier(name, classifier)


def _forms(component: Any, tables: Tables) -> list[str]:
    """The forms of a table that may suit a component, best first."""
    steps, is_frozen = _steps(component), isinstance(component, FrozenEstimator)
    if getattr(steps[0], "takes_any_table", False):
        return ["typed"]
    parts = [part for step in steps for part in (step, *_parameters(step).values())]
    picks_columns = any(isinstance(part, ColumnTransformer) for part in parts)
    # What only handles missing values would take the codes of categories for amounts.
    reads_as_given = _handles_missing(steps) and (is_frozen or not tables.has_codes)
    if picks_columns or reads_as_given or _accepts(steps[0], "categorical"):
        return ["given", "typed", "filled"]
    return ["filled", "given"] if is_frozen else ["filled"]


def _steps(component: Any) -> list[Any]:
    """The estimators that a table passes through, without what wraps them."""
    if isinstance(component, FrozenEstimator | GridSearchCV | RandomizedSearchCV):
        return _steps(component.estimator)
    if isinstance(component, Pipeline):
        return [part for _, step in component.steps for part in _steps(step)]
    return [] if component is None or isinstance(component, str) else [component]


def _handles_missing(steps: list[Any]) -> bool:
    """A scaler only passes NaN on, so a later step must fill it or learn from it."""
    fillers = [place for place, step in enumerate(steps, 1) if hasattr(step, "missing_values")]
    return all(_accepts(step, "allow_nan") for step in steps[: min(fillers, default=None)])


def _accepts(step: Any, tag: str) -> bool:
    return hasattr(step, "__sklearn_tags__") and getattr(get_tags(step).input_tags, tag)


def _parameters(part: Any) -> dict[str, Any]:
    return part.get_params() if hasattr(part, "get_params") and not isinstance(part, type) else {}


def _fitted_copy(name: str, component: Any, X: Any, data: TrainingSet) -> Any:
    takes_weights = takes(component, "sample_weight")
    last = component[-1] if isinstance(component, Pipeline) else component
    if data.weights is not None and not takes_weights and not isinstance(last, FrozenEstimator):
        counts = data.weights.round()
        if not np.allclose(data.weights, counts, atol=0) or (counts - 1).sum() > _MOST_REPEATED:
            raise ValueError(
                f"Component {name!r} takes no sample_weight, and its rows can be repeated only for "
                "weights that are small whole numbers: round the weights, or use another component."
            )
        rows = np.arange(len(data)).repeat(counts.astype(int))
        X, data = X.take(rows, axis=0), data.take(rows)
    fitted = clone(component, safe=False)
    fit_with(fitted, X, data.target, groups=data.groups, sample_weight=data.weights)
    return fitted


def _class_scores(name: str, component: Any, X: Any, data: TrainingSet) -> Floats:
    """By class and row. One that was fitted elsewhere may have its classes in another order."""
    labels = data.labels
    known = plain_labels(np.asarray(getattr(component, "classes_", data.classes)))
    if set(known) != set(labels):
        raise ValueError(
            f"Component {name!r} was fitted on the classes {listing(known)}, but y has "
            f"{listing(labels)}."
        )
    if hasattr(component, "predict_proba"):
        found = component.predict_proba(X)
    elif hasattr(component, "decision_function"):
        margins = component.decision_function(X)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        found = 0.5 + np.arctan(margins) / np.pi  # a sigmoid would make ties of all wide margins
    else:
        found, known = component.predict(X)[:, None] == data.classes, labels
    scores = np.asarray(found, dtype=float).T
    if scores.shape != (len(labels), len(X)) or not np.isfinite(scores).all():
        raise ValueError(f"Component {name!r} must score every row and class, with no NaN.")
    return scores[[known.index(label) for label in labels]]


def named(components: Any) -> list[tuple[str, Any]]:
    """The user's classifiers with their names; none if `components` is no list or dict."""
    entries = list(components.items()) if isinstance(components, Mapping) else components
    if not isinstance(entries, Sequence):
        return []
    kinds, seen = Counter(map(type, entries)), Counter[type]()
    pairs = []
    for entry in entries:
        seen[type(entry)] += 1
        suffix = f"_{seen[type(entry)]}" if kinds[type(entry)] > 1 else ""
        is_pair = isinstance(entry, tuple) and len(entry) == 2
        pairs.append(entry if is_pair else (type(entry).__name__.lower() + suffix, entry))
    return pairs


def nested_parameters(components: Any) -> dict[str, Any]:
    """Each classifier by its name, and its parameters as `name__parameter`."""
    found: dict[str, Any] = {}
    for name, part in named(components):
        found |= {name: part} | {f"{name}__{key}": v for key, v in _parameters(part).items()}
    return found


def prepare_classifiers(components: Any, rng: Random) -> dict[str, Any]:
    """Copies of the user's classifiers by name, with any seed that they leave open drawn."""
    if not (pairs := named(components)):
        raise ValueError(f"components must be a list or dict of classifiers, not {components!r}.")
    check_names("component", [name for name, _ in pairs])
    return {name: _prepared_copy(classifier, rng) for name, classifier in pairs}


def _prepared_copy(classifier: Any, rng: Random) -> Any:
    if isinstance(classifier, BuiltIn):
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
