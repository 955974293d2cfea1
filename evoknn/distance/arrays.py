"""Columns that hold an array in each row, such as a signal, and the leaves that compare those."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from typing import Any, Self, TypeAlias
from uuid import uuid4

import numpy as np

from .. import settings
from ..cache import Cache
from ..common import Floats, Integers
from ..expression.arrays import Measure, Step, taken_apart
from ..expression.features import LARGEST
from ..expression.nodes import Variable
from ..expression.operators import Operator
from ..expression.trees import Nodes, identity
from .leaves import Leaf, places_among
from .store import Store

_Groups: TypeAlias = list[
    tuple[Integers, Floats]
]  # some rows' places, and their equally long arrays
_CACHE = Cache[Any](settings.ARRAY_CACHE_BYTES)  # one for all columns and models, so one bound
_WORTH_A_MATRIX = 32  # a request for over this fraction of all pairs computes and keeps them all


def resampled(arrays: Floats, points: int) -> Floats:
    """Arrays of so many points: the means of equal parts, or for more points a linear stretch."""
    if (length := arrays.shape[1]) == points:
        return arrays
    if points > length:
        places = np.linspace(0, length - 1, points)
        before, after = np.floor(places).astype(np.intp), np.ceil(places).astype(np.intp)
        return np.asarray(
            arrays[:, before] + (places - before) * (arrays[:, after] - arrays[:, before])
        )
    cuts, over = np.divmod(np.arange(points) * length, points)
    sums, before_cut = np.add.reduceat(arrays, cuts, axis=1), arrays[:, cuts] * (over / points)
    sums -= before_cut
    sums[:, :-1] += before_cut[:, 1:]
    return np.asarray(sums * (points / length))


class Arrays(Store[Floats]):
    """One column's arrays by their codes, and what steps and measures have made of them."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length  # the usual one, to which the others are stretched
        self.token = uuid4().hex  # under which a process caches what it makes of them

    def content(self, value: Floats) -> bytes:
        return (value + 0.0).astype("<f8").tobytes()

    def remembered(self, key: Hashable, codes: Floats, compute: Callable[[], Any]) -> Any:
        """An array or groups of them, computed for these codes unless the cache still has it."""
        if (found := _CACHE.get(key := (self.token, key, codes.tobytes()))) is None:
            found = compute()
            parts = [part for _, part in found] if isinstance(found, list) else [found]
            for part in parts:
                part.setflags(write=False)  # a user's function must not change what others share
            _CACHE.put(key, found, codes.nbytes + sum(part.nbytes for part in parts))
        return found

    def after(self, steps: Nodes, codes: Floats) -> Floats:
        """By row and time, some arrays after some steps.

        Each goes through the steps at its own length, so that a slope or a frequency keeps its
        meaning. It is then stretched to the length that a usual array would have.
        """
        groups, width = self._groups(steps, codes), self.width(steps)
        if len(groups) == 1 and groups[0][1].shape[1] == width:
            return groups[0][1]

        def stretched() -> Floats:
            found = np.empty((len(codes), width))
            for rows, arrays in groups:
                found[rows] = resampled(arrays, width)
            return found

        return np.asarray(self.remembered(("stretched", _key(steps)), codes, stretched))

    def width(self, steps: Nodes) -> int:
        return int(self._groups(steps, np.array([np.nan]))[0][1].shape[1])

    def _groups(self, steps: Nodes, codes: Floats, is_last: bool = True) -> _Groups:
        def compute() -> _Groups:
            if len(steps) == 1:
                # Any array of the usual length will do for a missing one, which is never read.
                stand_in = np.arange(1.0, self.length + 1)
                arrays = [self[code] if code == code else stand_in for code in codes.tolist()]
                return _by_length(([row], array[None]) for row, array in enumerate(arrays))
            step, inner, constants = taken_apart(steps)
            before = self._groups(inner, codes, is_last=False)
            groups = [(rows, step(arrays, *constants)) for rows, arrays in before]
            return groups if len(groups) == 1 else _by_length(groups)

        # A search's leaves share their first steps. For many rows, those would crowd out the last.
        if is_last or len(codes) <= settings.BLOCK_ROWS:
            return list(self.remembered(_key(steps), codes, compute))
        return compute()

    def __reduce__(self) -> tuple[Any, ...]:
        return Arrays, (self.length,), {"kept": self.kept, "token": self.token}


def _key(nodes: Nodes) -> Hashable:
    """The same whatever place the column has, which differs between a forest's members."""
    return identity([node for node in nodes if not isinstance(node, Variable)])


def _by_length(groups: Iterable[tuple[Any, Floats]]) -> _Groups:
    by_length = defaultdict(list)
    for rows, arrays in groups:
        by_length[arrays.shape[1]].append((rows, arrays))
    parts = (zip(*own, strict=True) for own in by_length.values())
    return [
        (np.concatenate(rows), np.concatenate(arrays).clip(-LARGEST, LARGEST))
        for rows, arrays in parts
    ]


class ArrayLeaf(Leaf):
    """A measure of two rows' arrays, after some steps. Its values are the arrays' codes.

    As a column's own kind it has no steps, and the column's usual measure. `operators` are the
    built-in ones that suit it, and `ideas` the leaves that a search tries first, with `{0}` for it.
    """

    is_symmetric = True

    def __init__(
        self,
        arrays: Arrays,
        measure: Measure,
        operators: Sequence[Operator],
        ideas: Sequence[str],
    ) -> None:
        self.arrays, self.measure, self.operators, self.ideas = arrays, measure, operators, ideas
        self.is_signal = any(isinstance(operator, Step) for operator in operators)
        self.steps: Nodes = [Variable(0, "", object)]
        self.constants: Sequence[float] = ()
        self._usual = np.empty(0)

    def under(self, nodes: Nodes) -> Self:
        if len(nodes) == 1:
            return self
        other = copy(self)
        other.measure, other.steps, other.constants = taken_apart(nodes)
        return other

    def among(self, values: Floats) -> Self:
        """The same, keeping the whole matrix of these rows if that is small enough."""
        if len(values) > settings.ARRAY_MATRIX_ROWS:
            return self
        other = copy(self)
        other._usual = np.unique(values)
        return other

    def seen(self, codes: Floats) -> Floats:
        """By row and time, what the measure compares."""
        return self.arrays.after(self.steps, np.ravel(codes))

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        is_all_pairs = a.ndim == 2 or a.size == 1
        is_worth = len(self._usual) ** 2 <= _WORTH_A_MATRIX * a.size * (
            b.size if is_all_pairs else 1
        )
        if is_worth and (places := places_among(self._usual, a, b)) is not None:
            key = self.measure.name, *self.constants, _key(self.steps)
            matrix = self.arrays.remembered(key, self._usual, self._whole_matrix)
            if a.ndim == 2:
                return np.asarray(matrix.take(places[0][:, 0], axis=0).take(places[1], axis=1))
            return np.asarray(matrix[places])
        if is_all_pairs:
            found = self.measure.matrix(self.seen(a), self.seen(b), *self.constants)
            return found.reshape(np.broadcast_shapes(a.shape, b.shape))
        codes, which = np.unique(np.append(a, b), return_inverse=True)
        seen, parts = self.seen(codes), 1 + which.size * self.arrays.length // 2**20
        pairs = np.array_split(which.reshape(2, -1), min(parts, a.size), axis=1)
        return np.concatenate([self.measure.of_pairs(*seen[p], *self.constants) for p in pairs])

    def _whole_matrix(self) -> Floats:
        seen = self.seen(self._usual)
        return np.ascontiguousarray(self.measure.matrix(seen, seen, *self.constants))
