"""Name a run by its data and settings, alike in every process and on every machine.

A saved run is found by this name, so how a value is described must never change. Our estimators'
parameters count only where they differ from their defaults, so a new parameter renames nothing.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from inspect import signature
from numbers import Integral, Real
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
from sklearn.frozen import FrozenEstimator

from .common import Floats
from .distance import Difference
from .distance.leaves import FunctionDifference
from .evolution.learner import SearchSettings
from .expression import Measure, Step
from .expression.functions import UserFunction
from .expression.operators import Infix, Operator, Reduction
from .training import TrainingSet

# Parameters that say where a fit runs and what it shows, and leave its model as it is.
WHERE_AND_HOW = frozenset(["checkpoint", "engine", "n_jobs", "executor", "callbacks", "verbose"])
# Those that may differ between a saved run and its continuation. Categories count as data.
RESUMABLE = frozenset(
    ["generations", "patience", "max_time", "n_estimators", "categorical_features"]
) | {"max_fpr", "min_sensitivity", "costs"}

_NAMING = 2  # the format that brought these names

Settings: TypeAlias = Callable[[Any], dict[str, Any]]


def settings_of(estimator: Any) -> dict[str, Any]:
    """The parameters that shape an estimator's model."""
    if isinstance(estimator, SearchSettings):
        return estimator.changed_params()
    given = estimator.get_params(deep=False)
    settings = {name: value for name, value in given.items() if name not in WHERE_AND_HOW}
    if not getattr(estimator, "takes_any_table", False):  # another library's defaults may change
        return settings
    defaults = signature(type(estimator)).parameters
    return {
        name: value
        for name, value in settings.items()
        if not (isinstance(value, str | Real | tuple | None) and value == defaults[name].default)
    }


def scoring_answers(scoring: Callable[[Any, Floats], float], data: TrainingSet) -> list[str]:
    """A scoring function is known by its answers, whatever variables they rest on."""
    y, rng = data.y, np.random.RandomState(0)
    if data.classes is None:
        trials = [share * y + (1 - share) * np.roll(y, 1) for share in (0, 0.3, 0.6, 0.9)]
    else:
        noises = [rng.dirichlet(np.full(len(data.classes), spread), len(y)) for spread in (1, 0.2)]
        shares = 0, 0.1, 0.3, 0.6, 0.9
        trials = [
            share * data.outputs + (1 - share) * noise for noise in noises for share in shares
        ]
    return [f"{float(scoring(y, trial)):.9g}" for trial in trials]


def _of_first_class(scoring: Callable[[Any, Floats], float], y: Any, proba: Floats) -> float:
    return scoring((y == 0).astype(int), proba[:, 0])


def run_name(estimator: Any, data: TrainingSet, seed: int, describe: Settings = settings_of) -> str:
    """The name of the checkpoint of an estimator that has read its table."""
    settings = {name: v for name, v in describe(estimator).items() if name not in RESUMABLE}
    settings["random_state"] = None if estimator.random_state is None else seed
    if callable(settings.get("scoring")):
        scoring = estimator.scoring
        if hasattr(estimator, "components"):  # a composite's function takes one class's output
            scoring = partial(_of_first_class, scoring)
        settings["scoring"] = scoring_answers(scoring, data)
    elif settings.get("scoring") == "partial_auc":
        settings["scoring"] = ["partial_auc", estimator.max_fpr, estimator.min_sensitivity]
    encoding = estimator.encoding_
    columns = encoding.names, list(encoding.categories), list(encoding.indicators)
    rows: tuple[Any, ...] = data.features, data.y, data.labels, data.groups, data.weights
    rows += () if data.partners is None else (data.partners, data.independent)
    return fingerprint([_NAMING, type(estimator), columns, rows, sorted(settings.items())])


def fingerprint(value: Any, settings: Settings = settings_of) -> str:
    return hashlib.sha256(json.dumps(_describe(value, settings, ())).encode()).hexdigest()[:32]


def _describe(value: Any, settings: Settings, within: tuple[int, ...]) -> Any:
    """JSON data that differs where values do. A pickle would also differ where they do not."""
    match value:
        case None | bool() | str():
            return value
        case np.bool_():
            return bool(value)
        case Integral():
            return int(value)
        case Real():  # as `max_features`, 1.0 is not 1; but format 1's `settings` took it to be
            is_whole = settings is not settings_of and float(value).is_integer()
            return int(float(value)) if is_whole else float(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case np.ndarray() if value.dtype.kind in "biuf":
            return [value.shape, _describe(value.astype("<f8").tobytes(), settings, ())]
        case type() | ModuleType() | np.ufunc():
            return value.__name__
        case Set():
            return sorted(fingerprint(part, settings) for part in value)
    if id(value) in within:
        return "itself"
    return [_describe(part, settings, (*within, id(value))) for part in _parts(value, settings)]


def _parts(value: Any, settings: Settings) -> Sequence[Any]:
    match value:
        case Sequence():
            return value
        case np.ndarray():
            return [value.tolist()]
        case Mapping():
            return list(value.items())
        case Infix() | Reduction():
            return [value.name]
        case Step() | Measure():
            return [value.name, value.function, value.constants]
        case Operator(code=UserFunction(function=function)):
            return [value.name, function, value.constants, value.takes, value.returns]
        case Operator():
            return [value.name, value.template, value.constants, value.takes, value.returns]
        case FunctionDifference():
            return [value.code.function, value.is_symmetric]
        case Difference():
            return [value.template]
        case FunctionType():
            name = f"{value.__module__}.{value.__qualname__}"
            if "<" not in name and value.__module__ != "__main__":
                return [name]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FrozenEstimator():  # what it has learned matters, and not only its parameters
            return [cloudpickle.dumps(value.estimator)]
    if hasattr(value, "get_params"):
        return [type(value), sorted(settings(value).items())]
    try:
        recipe = value.__reduce_ex__(2)  # what pickle would save
    except TypeError as error:
        raise ValueError(
            f"A checkpoint is named after the settings, which cannot hold {value!r:.80}: {error}."
        ) from None
    return [recipe] if isinstance(recipe, str) else recipe[:3]
