"""Arrays in formulas, as in `dtw(diff(ecg), 0.1)`: steps change one, and a measure compares two."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..common import Floats
from .features import finite
from .functions import FunctionError, UserFunction
from .nodes import Constant, Node
from .operators import CodeOperator, LeafRoot, check_name
from .trees import Nodes, branches

_MOST_COMPARED = 2**20  # numbers at a time, since NumPy may make an array of them all
_TRIAL = np.random.default_rng(0).uniform(1, 2, (2, 32)) * [[1], [3]]
_TRIAL.setflags(write=False)


class Array:
    """The type of a row's signal or vector, before or after some steps."""


class _OnArrays(UserFunction, CodeOperator):
    """A Python function of arrays, and then of its constants."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        constants: Mapping[str, tuple[float, float]] | None,
        returns: type | None,
    ) -> None:
        UserFunction.__init__(self, function, check_name(name))
        CodeOperator.__init__(self, name, [Array], constants, returns)
        self.whole = {n for n, ends in (constants or {}).items() if set(map(type, ends)) == {int}}

    def _called(self, arrays: Sequence[Floats], constants: Sequence[float]) -> Floats:
        named = zip(self.constants, constants, strict=True)
        numbers = [round(value) if name in self.whole else value for name, value in named]
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self.function(*arrays, *numbers), float)
        except Exception as error:  # a user's function may raise anything
            given = ", ".join([f"arrays of {arrays[0].shape[-1]} points", *map(str, numbers)])
            raise FunctionError(f"{self.name} failed on {given}: {error}") from error

    def _tried(self, *arrays: Floats) -> Floats:
        """Its result on made-up arrays; or nothing if it fails, as it may need another length."""
        try:
            return self._called(arrays, [sum(ends) / 2 for ends in self.constants.values()])
        except ValueError:
            return np.empty(0)


class Step(_OnArrays):
    """An operator from a signal to a signal, such as its slope. It is computed once for each row.

    Parameters
    ----------
    name : str
        What formulas call it.
    function : callable
        From an array by row and time, and then the constants, it gives an array by row and time.
        Rows must not affect one another. NaN in the result counts as 0.
    constants : dict, optional
        For each constant, the range `(low, high)` in which it evolves. Between two integers, it is
        a whole number.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Step
    >>> total = Step("total", lambda signals: signals.cumsum(axis=1))
    >>> model = KMeanClassifier(1, distance="manhattan(total(x0))", operators=[total])
    >>> model.fit([[[1, 0, 0]], [[0, 0, 1]]], ["early", "late"]).predict([[[2, 0, 0]]]).tolist()
    ['early']
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *,
        constants: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        super().__init__(name, function, constants, Array)
        whole, alone = self._tried(_TRIAL), self._tried(_TRIAL[:1])
        if whole.ndim == 2 and alone.shape == whole[:1].shape and not _agree(alone, whole[:1]):
            raise ValueError(f"{name} lets rows affect one another: compute it along axis=1.")

    def __call__(self, arrays: Floats, *constants: float) -> Floats:
        arrays.setflags(write=False)  # others may share them
        found = self._called([arrays], constants)
        if found.ndim != 2 or len(found) != len(arrays) or not found.size:
            raise ValueError(
                f"{self.name} must give some points for each row, but from shape {arrays.shape} it "
                f"gave {found.shape}."
            )
        return finite(found)


class Measure(_OnArrays, LeafRoot):
    """An operator from a signal or a vector to a distance. With its steps, it is one leaf.

    Parameters
    ----------
    name : str
        What formulas call it.
    function : callable
        From two arrays that broadcast together, with time on their last axis, and then the
        constants, it gives the distances. They must be the same both ways, and never negative.
    constants : dict, optional
        As for a `Step`.
    most_points : int, optional
        For a costly measure: the search resamples longer signals to so many points first.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Measure
    >>> widest = Measure("widest", lambda a, b: abs(a - b).max(axis=-1))
    >>> model = KMeanClassifier(1, distance="widest(x0)", operators=[widest])
    >>> X = [[[0, 0, 0]], [[1, 3, 2]]]
    >>> model.fit(X, ["flat", "peak"]).pairwise(X[:1], X[1:])
    array([[3.]])
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *,
        constants: Mapping[str, tuple[float, float]] | None = None,
        most_points: int | None = None,
    ) -> None:
        super().__init__(name, function, constants, None)
        self.most_points = most_points
        there, back = self._tried(_TRIAL, _TRIAL[::-1]), self._tried(_TRIAL[::-1], _TRIAL)
        if (there < 0).any() or not _agree(there, back):
            raise ValueError(f"{name} must never be negative, and be the same both ways.")

    def of_pairs(self, A: Floats, B: Floats, *constants: float) -> Floats:
        """Between arrays that broadcast together."""
        found, shape = self._called([A, B], constants), np.broadcast_shapes(A.shape, B.shape)
        if found.shape != shape[:-1]:
            raise ValueError(
                f"{self.name} must reduce the last axis alone, but from shapes {A.shape} and "
                f"{B.shape} it gave {found.shape}."
            )
        return found

    def matrix(self, A: Floats, B: Floats, *constants: float) -> Floats:
        """From each row of A to each row of B."""
        height = max(1, _MOST_COMPARED // B.size)
        strips = (A[first : first + height, None] for first in range(0, len(A), height))
        return np.vstack([self.of_pairs(strip, B[None], *constants) for strip in strips])


def _agree(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, equal_nan=True)


def reads_arrays(operator: object) -> bool:
    return isinstance(operator, _OnArrays)


def is_measure(node: Node) -> bool:
    return node.arity > 0 and isinstance(node.operator, Measure)


def taken_apart(call: Nodes) -> tuple[Any, Nodes, list[float]]:
    """A step or a measure, the array that it is given, and its constants."""
    array, *constants = branches(call, 0)
    return (
        call[0].operator,
        array,
        [node.value for (node,) in constants if isinstance(node, Constant)],
    )
