"""Evaluate a tree on pairs of rows, one tile at a time, so that no full matrix exists."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, Mask, check_table
from ..expression.kernels import single_threaded
from ..expression.nodes import Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes
from .operators import BUILT_IN_LEAVES, Difference
from .precision import Singles, difference_decades, suit

_TILE = 2**16  # pairs: each of a tree's live arrays takes 512 kB
_BLOCK_PAIRS = 2**25
_STRIP = 64  # rows: thin strips waste little below the diagonal


@dataclass(frozen=True)
class Rows:
    """A table of numbers, stored column by column, and how its values differ. NaN is missing."""

    columns: Floats
    kinds: Sequence[Difference]
    gaps: Sequence[float]  # by column, how far a missing value is from a known one
    decades: float  # how large or small their differences can be
    exclusions: Integers  # lines of fold or group ids: rows that share one are not neighbours

    @classmethod
    def of(
        cls,
        table: ArrayLike,
        differences: Mapping[str, Difference],
        gaps: Sequence[float] | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Check and store a table. The `gaps` are by default measured on it."""
        values = check_table(table, list(differences), allow_nan=True)
        columns, kinds = np.array(values.T, order="C"), list(differences.values())
        if gaps is None:
            weights = np.ones(len(values)) if weights is None else weights
            gaps = [
                k.missing_gap(column, weights) for k, column in zip(kinds, columns, strict=True)
            ]
        no_exclusions = np.empty((0, len(values)), dtype=np.intp)
        return cls(columns, kinds, gaps, difference_decades(values), no_exclusions)

    def take(self, order: Integers) -> Self:
        columns, exclusions = self.columns.take(order, axis=1), self.exclusions.take(order, axis=1)
        return replace(self, columns=columns, exclusions=exclusions)

    def leaves(self, queries: "Rows") -> list[Difference]:
        """How `queries` differ from these rows, by column. Only incomplete columns test for NaN."""
        incomplete = (self.incomplete | queries.incomplete).tolist()
        return [
            kind.with_missing(gap) if tested else kind
            for kind, gap, tested in zip(self.kinds, self.gaps, incomplete, strict=True)
        ]

    @cached_property
    def incomplete(self) -> Mask:
        return np.asarray(np.isnan(self.columns).any(axis=1))

    @cached_property
    def singles(self) -> Singles:
        return Singles(self.columns, self.kinds, self.gaps)

    def __len__(self) -> int:
        return int(self.columns.shape[1])


class Measure:
    """One tree, ready to measure from `queries` to `references`."""

    def __init__(self, tree: Nodes, queries: Rows, references: Rows) -> None:
        self.leaves = references.leaves(queries)
        self.queries, self.references = queries, references
        plain = all(
            references.kinds[node.index] in BUILT_IN_LEAVES
            for node in tree
            if isinstance(node, Variable)
        )
        decades = max(queries.decades, references.decades)
        self.program = compile_tree(suit(tree, decades, plain_leaves=plain))
        # A user's difference need not be symmetric, and no trial could prove that it is.
        self.symmetric = plain

    def __call__(self, rows: slice, columns: slice) -> Floats:
        """The distances in one tile, in scratch memory that the next call overwrites."""
        a, b = self.queries.columns[:, rows, None], self.references.columns[:, columns]
        return run(
            self.program,
            lambda index, out: self.leaves[index].between(a[index], b[index], out),
            (a.shape[1], b.shape[1]),
        )

    def matrix(self) -> Floats:
        distances = np.empty((len(self.queries), len(self.references)))
        with single_threaded():
            for rows, columns in tiles(len(self.queries), slice(0, len(self.references))):
                distances[rows, columns] = self(rows, columns)
        return distances


def block_size(references: Rows) -> int:
    """How many rows to predict at a time."""
    return min(max(_BLOCK_PAIRS // len(references), 256), 8192)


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
