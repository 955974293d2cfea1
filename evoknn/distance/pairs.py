"""Evaluate a tree on pairs of rows, one tile at a time, so that no full matrix exists."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Integers, check_table
from ..expression.nodes import Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes
from .operators import ABSOLUTE, Difference
from .ranges import difference_decades, suit
from .singles import Singles

_TILE = 2**16  # pairs: each of a tree's live arrays takes 512 kB
_STRIP = 64  # rows: thin strips waste little below the diagonal


@dataclass(frozen=True)
class Rows:
    """A table of finite numbers, stored column by column."""

    columns: Floats
    decades: float  # how large or small their differences can be
    labels: Integers  # by kind and row: rows that agree in any kind are not neighbours

    @classmethod
    def of(cls, table: ArrayLike, names: Sequence[str]) -> Self:
        values = check_table(table, names)
        no_labels = np.empty((0, len(values)), dtype=np.intp)
        return cls(np.array(values.T, order="C"), difference_decades(values), no_labels)

    def take(self, order: Integers) -> Self:
        return type(self)(
            self.columns.take(order, axis=1), self.decades, self.labels.take(order, axis=1)
        )

    @cached_property
    def singles(self) -> Singles:
        return Singles(self.columns)

    def __len__(self) -> int:
        return int(self.columns.shape[1])


class Measure:
    """One tree, ready to measure from `queries` to `references`."""

    def __init__(
        self, tree: Nodes, differences: Mapping[str, Difference], queries: Rows, references: Rows
    ) -> None:
        self.differences = list(differences.values())
        self.queries, self.references = queries, references
        absolute = all(
            differences[node.name] == ABSOLUTE for node in tree if isinstance(node, Variable)
        )
        decades = max(queries.decades, references.decades)
        self.program = compile_tree(suit(tree, decades, absolute_leaves=absolute))
        # A user's difference need not be symmetric, and no trial could prove that it is.
        self.symmetric = absolute

    def __call__(self, rows: slice, columns: slice) -> Floats:
        """The distances in one tile, in scratch memory that the next call overwrites."""
        a, b = self.queries.columns[:, rows], self.references.columns[:, columns]
        return run(
            self.program,
            lambda index, out: self.differences[index]._between(a[index], b[index], out),
            (a.shape[1], b.shape[1]),
        )


def tiles(height: int, columns: slice) -> Iterator[tuple[slice, slice]]:
    """Cover `height` rows by `columns`."""
    wide = _cut(columns, _TILE // min(_STRIP, height or 1))
    widest = max((part.stop - part.start for part in wide), default=1)
    return product(_cut(slice(0, height), _TILE // widest), wide)


def upper_tiles(size: int) -> Iterator[tuple[slice, slice]]:
    """Cover a square from its diagonal rightwards, by strips of rows."""
    for rows in _cut(slice(0, size), max(_STRIP, _TILE // size)):
        for columns in _cut(slice(rows.start, size), _TILE // (rows.stop - rows.start)):
            yield rows, columns


def _cut(whole: slice, most: int) -> list[slice]:
    length = whole.stop - whole.start
    parts = math.ceil(length / most)
    edges = [whole.start + length * part // max(1, parts) for part in range(parts + 1)]
    return [slice(*ends) for ends in pairwise(edges)]
