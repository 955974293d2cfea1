"""Users' Python functions: how they travel to workers, and how one runs as a kernel."""

from collections.abc import Callable, Collection, Sequence
from inspect import Parameter, signature
from typing import Any, NoReturn, Self
from uuid import uuid4

import cloudpickle
import numpy as np

from ..common import Floats
from .kernels import Kernel


class FunctionError(ValueError):
    """A user's function failed. This ends a search, where a bad tree would only be unfit."""


class UserFunction:
    """A function, with the name by which messages and model files know it."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        if not callable(function):
            raise TypeError(
                f"{name + ': ' if name else ''}function must be callable, not {function!r}."
            )
        # A worker's copy of a lambda equals no other, so copies are known by the token instead.
        self.function, self.token = function, uuid4().hex
        self.name = name or name_of(function)

    def __getstate__(self) -> dict[str, Any]:
        """Workers send trees back by plain pickle, which cannot take a lambda."""
        return vars(self) | {"function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, function=cloudpickle.loads(state["function"]))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as a function is its own copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self.token == other.token

    def __hash__(self) -> int:
        return hash(self.name)


def name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return str(getattr(inner, "__name__", type(inner).__name__))


def count_arguments(function: Callable[..., Any], optional: Collection[str]) -> int:
    """How many it needs by position, with the `optional` ones that it has; 0 if it does not say."""
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0
    by_position = (p for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD)
    return sum(p.default is p.empty or p.name in optional for p in by_position)


class FunctionKernel(Kernel):
    """A kernel that calls a NumPy function on some `children`, and then on constants.

    The fused engine cannot run it, and leaves its trees to the other.
    """

    code: UserFunction
    children: int
    gives_distances: bool

    def __new__(
        cls, code: UserFunction, arity: int, children: int, gives_distances: bool = False
    ) -> Self:
        self = super().__new__(cls, code.token, arity)
        self.code, self.children, self.gives_distances = code, children, gives_distances
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionKernel, (self.code, self.arity, self.children, self.gives_distances)

    @property
    def source(self) -> NoReturn:
        """Every export reads this."""
        raise ValueError(
            f"{self.code.name} is a Python function, so it has no form in numexpr, SymPy or "
            "exported code: define the operator by a template."
        )

    def __call__(self, *inputs: Floats, out: Floats | None = None) -> Floats:
        shape = np.broadcast(*inputs).shape
        arrays = [np.broadcast_to(values, shape or 1) for values in inputs]  # and so read-only
        try:
            found = self._result(arrays)
        except Exception as error:  # a user's function may raise anything
            raise FunctionError(
                f"{self._call(self._failing(arrays))} failed: {type(error).__name__}: {error}"
            ) from error
        least = 0 if self.gives_distances else -np.inf
        if not found.min(initial=0) >= least:
            # It is not to blame for what it makes of a missing value, or of another's mistake.
            is_sound = [np.isfinite(x) & (x >= least) for x in arrays[: self.children]]
            if (faults := np.flatnonzero(~(found >= least) & np.all(is_sound, axis=0))).size:
                result = found.flat[faults[0]]
                raise FunctionError(
                    f"{self._call([x.flat[faults[0]] for x in arrays])} gives {result:g}, which is "
                    f"no {'distance' if self.gives_distances else 'number'}."
                )
        out = np.empty(shape) if out is None else out
        out[...] = found.reshape(shape)
        return out

    def _result(self, arrays: Sequence[Floats]) -> Floats:
        with np.errstate(all="ignore"):
            found = np.asarray(self.code.function(*arrays))
        if found.shape != arrays[0].shape or found.dtype.kind not in "biuf":
            raise ValueError(
                f"it must give a number for each element, but from shape {arrays[0].shape} it gave "
                f"{found.dtype} of shape {found.shape}."
            )
        return found.astype(float, copy=False)

    def _failing(self, arrays: Sequence[Floats]) -> Floats:
        """One element of each array on which it fails, found by halving."""
        cases = np.array(arrays).reshape(len(arrays), -1)
        while cases.shape[1] > 1:
            first, cases = np.array_split(cases, 2, axis=1)
            try:
                self._result(list(first.copy()))
            except Exception:
                cases = first
        return cases.ravel()

    def _call(self, values: Any) -> str:
        return f"{self.code.name}({', '.join(f'{value:g}' for value in values)})"
