"""Name, fit and question a composite's components, ours or any of scikit-learn's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ..common import Floats, Integers, check_names, listing
from ..data.encoding import Imputer
from ..labels import plain_labels
from ..training import TrainingSet
from .votes import NeighbourVote

_MOST_REPEATED = 200_000  # rows that whole weights may add, for a component that takes no weights
_TRIAL_ROWS = 20


@dataclass(frozen=True)
class Tables:
    """The same rows in the three forms that a component may want, and as gates read them."""

    given: Any  # as the user gave them
    typed: Any  # each column as floats, or as a pandas Categorical
    filled: Any  # as finite numbers
    for_gates: Floats  # the same numbers, but NaN where one is missing
    has_codes: bool = False  # whether some categories were given as numbers

    def __getitem__(self, rows: Integers) -> Self:
        forms = ("given", "typed", "filled", "for_gates")
        return replace(self, **{form: getattr(self, form).take(rows, axis=0) for form in forms})

    def __len__(self) -> int:
        return len(self.filled)


@dataclass(frozen=True)
class Components:
    """The classifiers that a composite's formulas combine."""

    by_name: dict[str, Any]
    imputer: Imputer
    are_users: bool  # then they may know columns by name
    forms: dict[str, str] = field(default_factory=dict)  # of `Tables`, as fitting has found them

    def fit(self, data: TrainingSet, tables: Tables) -> Self:
        """Fitted copies. Each gets the first form of the table that it wants and can read."""
        fitted, forms = {}, {}
        for name, component in self.by_name.items():
            wanted = [self.forms[name]] if name in self.forms else _forms(component, tables)
            errors = []
            for form in wanted:
                try:
                    fitted[name] = _fitted_copy(name, component, getattr(tables, form), data)
                    if len(wanted) > 1:
                        trial = getattr(tables, form)[:_TRIAL_ROWS]
                        _class_scores(name, fitted[name], trial, data)
                except (ValueError, TypeError, KeyError) as error:
                    errors.append(error)
                else:
                    forms[name] = form
                    break
            else:
                raise errors[0]
        return replace(self, by_name=fitted, forms=forms)

    def score(
        self, tables: Tables, data: TrainingSet, only: Collection[str] | None = None
    ) -> Floats:
        """Scores from 0 to 1, by class, row and component; zeros for those not asked."""
        scores = np.zeros((len(data.labels), len(tables), len(self.by_name)))
        for place, (name, component) in enumerate(self.by_name.items()):
            if only is None or name in only:
                form = self.forms.get(name) or _forms(component, tables)[0]
                scores[:, :, place] = _class_scores(name, component, getattr(tables, form), data)
        return scores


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
    takes_weights = fit_keyword(component, "sample_weight")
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
    given = {fit_keyword(component, "groups"): data.groups, takes_weights: data.weights}
    options = {key: values for key, values in given.items() if key and values is not None}
    fitted = clone(component, safe=False)
    fitted.fit(X, data.target, **options)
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


def prepare_components(components: Any, rng: Random) -> dict[str, Any]:
    """Copies of the user's classifiers by name, with any seed that they leave open drawn."""
    if not (pairs := named(components)):
        raise ValueError(f"components must be a list or dict of classifiers, not {components!r}.")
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


def fit_keyword(model: Any, name: str) -> str | None:
    """The keyword by which `model.fit` takes "groups" or "sample_weight", if it does."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = fit_keyword(last, name)
        return inner and f"{step}__{inner}"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return name if name == "groups" else fit_keyword(model.estimator, name)
    return name if has_fit_parameter(model, name) else None
