"""Hand weights and groups to any of scikit-learn's estimators, inside any of its wrappers."""

from contextlib import suppress
from typing import Any

from sklearn import config_context
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

_ENSEMBLES = StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor


def takes(model: Any, name: str) -> bool:
    """Whether `fit_with` can give `model` its "groups" or its "sample_weight"."""
    return bool(_keyword(model, name) or _is_routed(model, name))


def fit_with(model: Any, X: Any, y: Any, **metadata: Any) -> None:
    """Fit a model with as much of the `metadata` as it takes. What is None is left out.

    scikit-learn's routing goes first, since it reaches parts that keywords cannot.
    It refuses unless every part has said what it wants, and then keywords are used after all.
    """
    given = {name: value for name, value in metadata.items() if value is not None}
    routed = {name: value for name, value in given.items() if _is_routed(model, name)}
    keywords = {name: keyword for name in given if (keyword := _keyword(model, name))}
    if routed and routed.keys() >= keywords.keys():
        with suppress(UnsetMetadataPassedError), config_context(enable_metadata_routing=True):
            model.fit(X, y, **routed)
            return
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **{keyword: given[name] for name, keyword in keywords.items()})


def _routing(model: Any) -> Any:
    try:
        return get_routing_for_object(model)
    except NotImplementedError:  # as AdaBoost raises
        return None


def _is_routed(model: Any, name: str) -> bool:
    routing = _routing(model)
    return isinstance(routing, MetadataRouter) and bool(routing.consumes("fit", [name]))


def _keyword(model: Any, name: str) -> str | None:
    """The keyword by which `model.fit` takes this metadata without routing, if it does."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return name if name == "groups" else _keyword(model.estimator, name)
    if isinstance(model, _ENSEMBLES):
        parts = [part for _, part in model.estimators] + [getattr(model, "final_estimator", None)]
        are_taken = (part in (None, "drop") or _keyword(part, name) == name for part in parts)
        return name if name == "sample_weight" and all(are_taken) else None
    routing = _routing(model)
    is_declined = isinstance(routing, MetadataRequest) and routing.fit.requests.get(name) is False
    return name if has_fit_parameter(model, name) and not is_declined else None
