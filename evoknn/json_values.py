"""Python values as JSON data, and back. What JSON lacks is an object with one key, its kind."""

import base64
import copyreg
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from functools import cache
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .common import Floats, Integers
from .expression import Operator
from .expression.features import FEATURE_OPERATORS, Exponent, Feature
from .expression.functions import UserFunction, name_of
from .expression.operators import CodeOperator
from .labels import plain_labels

# Each vocabulary adds its operators and types here, under the names that files know them by.
BUILT_IN: dict[str, Any] = {
    "float": float,
    "bool": bool,
    "[feature]": Feature,
    "[exponent]": Exponent,
}
BUILT_IN.update({f"[{operator.name}]": operator for operator in FEATURE_OPERATORS})


class Unsavable(ValueError):
    """A value that is code, or that only pickle could hold."""


class MissingCode(LookupError):
    """A model file names a rule or a function of the user's own, and never holds or imports it."""


def write_value(value: Any) -> Any:
    match value:
        case np.generic() | np.ndarray() if value.dtype.kind in "biufUO":
            return write_value(value.tolist())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype.kind in "mM":
            return write_value(plain_labels(value))
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case timedelta():
            return {"microseconds": value // timedelta(microseconds=1)}
        case PathLike():
            return fspath(value)
        case tuple():
            return {"tuple": list(map(write_value, value))}
        case set() | frozenset():  # in an order that is the same in every process
            kind = "set" if isinstance(value, set) else "frozenset"
            return {kind: sorted(map(write_value, value), key=json.dumps)}
        case list() | range():
            return list(map(write_value, value))
        case Mapping():
            return {"dict": [[write_value(key), write_value(part)] for key, part in value.items()]}
        case CodeOperator() if value not in BUILT_IN.values():
            return {"function": value.name}
        case Operator(code=UserFunction(function=function)):
            return {
                "function": value.name,
                "calls": name_of(function),
                "operator": _write_operator(value),
            }
        case object(code=UserFunction(name=name), is_symmetric=symmetric):
            return {"function": name, "symmetric": symmetric}
        case Operator():
            names = [name for name, known in BUILT_IN.items() if known == value]
            return {"operator": names[0] if names else _write_operator(value)}
        case object(template=str(template)):
            return {"difference": template}
        case object(as_arguments=as_arguments):
            return {"column": write_value(as_arguments())}
        case object(to_list=to_list):  # a pandas Series or Index
            return write_value(to_list())
    raise Unsavable(f"{value!r:.80} cannot be saved as JSON")


def write_or_text(value: Any) -> Any:
    """For what a user may have made anything of, such as an id or a callback's statistic."""
    try:
        return write_value(value)
    except Unsavable:
        return str(value)


def read_value(data: Any) -> Any:
    match data:
        case list():
            return list(map(read_value, data))
        case {"float": str(text)}:
            return float(text)
        case {"datetime": str(text)}:
            return datetime.fromisoformat(text)
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"microseconds": int(count)}:
            return timedelta(microseconds=count)
        case {"tuple": parts}:
            return tuple(map(read_value, parts))
        case {"set": parts}:
            return set(map(read_value, parts))
        case {"frozenset": parts}:
            return frozenset(map(read_value, parts))
        case {"dict": pairs}:
            return dict(map(read_value, pairs))
        case {"difference": template}:
            return BUILT_IN["Difference"](template)
        case {"column": parts}:
            name, sources, options = read_value(parts)
            return BUILT_IN[name](*sources, **options)
        case {"function": str(name), "calls": str(own)}:
            raise MissingCode(
                f"It uses your own operator {name}, which calls {own}: give that Operator to load, "
                "in functions=[...]."
            )
        case {"function": str(name)}:
            raise MissingCode(f"It uses your own {name}: give that to load, in functions=[...].")
        case {"operator": str(name)}:
            return BUILT_IN[name]
        case {"operator": parts}:
            return _read_operator(parts)
    return data


def by_name(functions: Any) -> dict[str, UserFunction]:
    """What a user gives to `load`: functions, or the differences and operators made of them."""
    if not isinstance(functions, list | tuple):
        raise TypeError(f"functions must be a list, not {functions!r:.80}.")
    given: dict[str, UserFunction] = {}
    for code in map(_as_code, functions):
        if given.setdefault(code.name, code).function != code.function:
            raise ValueError(f"functions has two that are called {code.name}.")
    return given


def with_functions(saved: Any, given: Mapping[str, UserFunction]) -> Any:
    """A file's data, with the user's own differences and operators in place of their names."""
    takers: dict[str, str] = {}

    def found(data: Any) -> Any:
        match data:
            case {"function": str(name), "symmetric": symmetric} if name in given:
                function = given[name].function
                return BUILT_IN["Difference"](function=function, symmetric=symmetric, name=name)
            case {"function": str(name), "calls": own, "operator": parts}:
                # Its bare function will do, unless that has the name of another operator's.
                is_clear = takers.setdefault(own, name) == name
                if code := given.get(name) or (is_clear and given.get(own)):
                    return _read_operator(parts, code.function)
            case {"function": str(name)} if isinstance(given.get(name), CodeOperator):
                return given[name]
        return data

    return json.loads(json.dumps(saved), object_hook=found) if given else saved


def _as_code(given: Any) -> UserFunction:
    code = getattr(given, "code", None) or given
    return code if isinstance(code, UserFunction) else UserFunction(given)


def _read_operator(parts: Any, function: Callable[..., Any] | None = None) -> Operator:
    return Operator(
        parts["name"],
        parts["template"],
        function=function,
        constants=parts["constants"],
        takes=parts["takes"] and list(map(_type, parts["takes"])),
        returns=parts["returns"] and _type(parts["returns"]),
    )


def _write_operator(operator: Operator) -> dict[str, Any]:
    return {
        "name": operator.name,
        "template": operator.template,
        "constants": {name: list(span) for name, span in operator.constants.items()},
        "takes": operator.takes and list(map(_type_name, operator.takes)),
        "returns": operator.returns and _type_name(operator.returns),
    }


def _type_name(kind: type) -> str:
    return next((name for name, known in BUILT_IN.items() if known is kind), kind.__name__)


def _type(name: str) -> type:
    return known if isinstance(known := BUILT_IN.get(name), type) else _own_type(name)


@cache
def _own_type(name: str) -> "OwnType":
    """A user's type is only a tag on nodes, so any class of that name will do."""
    return OwnType(name, (), {})


class OwnType(type):
    """Pickles by its name, as it is in no module."""


copyreg.pickle(OwnType, lambda kind: (_own_type, (kind.__name__,)))


def write_table(values: Floats) -> list[Any]:
    """NaN is null."""
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return list(cells.tolist())


def pack(values: Floats) -> dict[str, Any]:
    """Numbers that nobody reads in a file, as text; in half precision if that is exact."""
    with np.errstate(over="ignore"):
        kind = "<f2" if np.array_equal(values.astype("<f2"), values) else "<f8"
    text = base64.b64encode(values.astype(kind).tobytes()).decode()
    return {"shape": list(values.shape), "type": kind, "base64": text}


def unpack(data: Any) -> Floats:
    return floats(np.frombuffer(base64.b64decode(data["base64"]), data["type"])).reshape(
        data["shape"]
    )


def floats(data: Any) -> Floats:
    return np.array(data, dtype=float)


def integers(data: Any) -> Integers:
    return np.array(data, dtype=np.intp)


def write_labels(labels: NDArray[Any]) -> dict[str, Any]:
    return {
        "type": "str" if labels.dtype.kind == "U" else labels.dtype.name,
        "values": write_value(labels),
    }


def read_labels(data: Any) -> NDArray[Any]:
    if not re.fullmatch(
        r"str|object|bool|(u?int|float)\d+|(datetime|timedelta)64\[\w+\]", data["type"]
    ):
        raise ValueError(f"labels cannot be of type {data['type']!r}")
    return np.array(read_value(data["values"]), dtype=data["type"])
