"""Evaluate a tree on pairs of rows, one tile at a time, so that no full matrix exists."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Integers, listing
from ..expression.nodes import Call, Constant, Variable, call
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes
from .operators import ABSOLUTE, EXTREME_RMS, RMS, Difference, Distance

TILE = 192  # rows on a side: each of a tree's live arrays is then under 300 kB


@dataclass(frozen=True)
class Rows:
    """A table of finite numbers, stored column by column."""

    columns: Floats
    extreme: bool

    @classmethod
    def of(cls, table: ArrayLike, names: Sequence[str]) -> Self:
        """Check that `table` has the columns `names`, and no missing or infinite value."""
        given = list(getattr(table, "columns", names))
        if given != list(names) and set(given) == set(names):
            raise ValueError(f"The columns are {listing(given)}; order them {listing(names)}.")
        values = np.asarray(table, dtype=float)
        if values.ndim != 2 or values.shape[1] != len(names):
            raise ValueError(f"Expected rows of {len(names)} features, not shape {values.shape}.")
        if (faults := np.argwhere(~np.isfinite(values))).size:
            row, column = faults[0]
            fault = "NaN, a missing value," if np.isnan(values[row, column]) else "infinity"
            raise ValueError(
                f"Column {names[column]!r} contains {fault} in row {row} (counting from 0): "
                "drop or fill such values first."
            )
        return cls(np.array(values.T, order="C"), _is_extreme(values))

    def take(self, order: Integers) -> Self:
        return type(self)(self.columns.take(order, axis=1), self.extreme)

    def __len__(self) -> int:
        return int(self.columns.shape[1])


def _is_extreme(values: ArrayLike) -> bool:
    """Whether a difference of such values, once weighted, could be too large or small to square."""
    sizes = np.abs(values)
    return bool(((sizes > 1e40) | ((sizes < 1e-40) & (sizes > 0))).any())


class Measure:
    """One tree, ready to measure from `queries` to `references`."""

    def __init__(
        self, tree: Nodes, differences: Sequence[Difference], queries: Rows, references: Rows
    ) -> None:
        self.differences, self.queries, self.references = differences, queries, references
        constants = [node.value for node in tree if isinstance(node, Constant)]
        if queries.extreme or references.extreme or _is_extreme(constants):
            tree = [
                call(EXTREME_RMS, Distance, node.arity)
                if isinstance(node, Call) and node.operator == RMS
                else node
                for node in tree
            ]
        self.program = compile_tree(tree)
        # A user's difference need not be symmetric, and no trial could prove that it is.
        self.symmetric = queries is references and all(
            differences[node.index] == ABSOLUTE for node in tree if isinstance(node, Variable)
        )

    def __call__(self, rows: slice, columns: slice) -> Floats:
        """The distances in one tile, in scratch memory that the next call overwrites."""
        a, b = self.queries.columns[:, rows], self.references.columns[:, columns]
        return run(
            self.program,
            lambda index, out: self.differences[index]._between(a[index], b[index], out),
            (a.shape[1], b.shape[1]),
        )


def tiles(height: int, columns: slice) -> Iterator[tuple[slice, slice]]:
    """Cover `height` rows by `columns`. A square is cut alike on both sides, into squares."""
    width = columns.stop - columns.start
    tall = TILE * TILE // max(1, min(width, TILE))
    wide = TILE * TILE // max(1, min(height, TILE))
    return product(_cut(0, height, tall), _cut(columns.start, width, wide))


def _cut(start: int, length: int, most: int) -> list[slice]:
    parts = math.ceil(length / most)
    edges = [start + length * part // max(1, parts) for part in range(parts + 1)]
    return [slice(*ends) for ends in pairwise(edges)]
