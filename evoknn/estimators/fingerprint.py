"""Name a run by its data and settings, alike in every process and on every machine.

A saved run is found by this name, so what a value is described as must never change.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence, Set
from numbers import Integral, Real
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.frozen import FrozenEstimator

from ..distance import Difference
from ..expression.operators import Infix, Operator, Reduction

# Parameters that say where a fit runs and what it shows, and leave its model as it is.
WHERE_AND_HOW = frozenset(["checkpoint", "engine", "n_jobs", "executor", "callbacks", "verbose"])


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(_describe(value, ())).encode()).hexdigest()[:32]


def _describe(value: Any, within: tuple[int, ...]) -> Any:
    """JSON data that differs where values do. A pickle would also differ where they do not."""
    match value:
        case None | bool() | str():
            return value
        case np.bool_():
            return bool(value)
        case Integral():
            return int(value)
        case Real():
            return int(float(value)) if float(value).is_integer() else float(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case np.ndarray() if value.dtype.kind in "biuf":
            return [value.shape, _describe(value.astype("<f8").tobytes(), ())]
        case type() | ModuleType() | np.ufunc():
            return value.__name__
        case Set():
            return sorted(map(fingerprint, value))
    if id(value) in within:
        return "itself"
    return [_describe(part, (*within, id(value))) for part in _parts(value)]


def _parts(value: Any) -> Sequence[Any]:
    match value:
        case Sequence():
            return value
        case np.ndarray():
            return [value.tolist()]
        case Mapping():
            return list(value.items())
        case Infix() | Reduction():
            return [value.name]
        case Operator():
            return [value.name, value.template, value.constants, value.takes, value.returns]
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
        settings = value.get_params(deep=False)
        shaping = settings.keys() - WHERE_AND_HOW
        return [type(value), [(name, settings[name]) for name in sorted(shaping)]]
    try:
        recipe = value.__reduce_ex__(2)  # what pickle would save
    except TypeError as error:
        raise ValueError(
            f"A checkpoint is named after the settings, which cannot hold {value!r:.80}: {error}."
        ) from None
    return [recipe] if isinstance(recipe, str) else recipe[:3]
