"""Evaluate a tree on pairs of rows, one tile at a time, so that no full matrix exists."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..cache import Cache
from ..common import Floats, Integers, Mask, check_table
from ..expression.features import is_leaf_root, map_leaves
from ..expression.grammar import format_tree
from ..expression.kernels import single_threaded
from ..expression.nodes import Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes, identity
from .leaves import Leaf, kind_of
from .operators import Distance
from .precision import SingleColumn, Singles, difference_decades, suit, to_single

_TILE = 2**16  # pairs: each of a tree's live arrays takes 512 kB
_BLOCK_PAIRS = 2**25
_STRIP = 64  # rows: thin strips waste little below the diagonal


@dataclass(frozen=True)
class Gaps:
    """How far a missing value is from a known one, as measured on the training rows."""

    by_column: Sequence[float]
    # The training rows, on which to measure the gap of a leaf that is no column.
    columns: Floats
    weights: Floats

    @cached_property
    def _known(self) -> Cache[tuple[Floats, float]]:
        return Cache()

    def measure(self, leaf: Nodes, kind: Leaf) -> tuple[Floats, float]:
        """A leaf's values on the training rows, and its gap. Each batch of queries needs both."""
        # A search tries thousands of brackets, and one is too cheap to be worth keeping twice.
        key = None if kind.kernel else identity(leaf)
        if key and (known := self._known.get(key)):
            return known
        found = (
            (seen := kind.values(leaf, self.columns)),
            kind.among(seen).missing_gap(seen, self.weights),
        )
        return self._known.put(key, found, seen.nbytes) if key else found


class Column(NamedTuple):
    """What a leaf reads: a column of the table, or a number computed for each row."""

    values: Floats
    kind: Leaf
    gap: float
    decades: float
    single: SingleColumn
    is_complete: bool


@dataclass(frozen=True)
class Rows:
    """A table of numbers, stored column by column, and how its values differ. NaN is missing."""

    columns: Floats
    kinds: Sequence[Leaf]
    gaps: Gaps
    decades: float  # how large or small their differences can be
    exclusions: Integers  # lines of fold or group ids: rows that share one are not neighbours

    @classmethod
    def of(
        cls,
        table: ArrayLike,
        differences: Mapping[str, Leaf],
        gaps: Gaps | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Check and store a table. The `gaps` are by default measured on it."""
        values = check_table(table, list(differences), allow_nan=True)
        columns, kinds = np.array(values.T, order="C"), list(differences.values())
        if gaps is None:
            weights = np.ones(len(values)) if weights is None else weights
            own = [k.missing_gap(column, weights) for k, column in zip(kinds, columns, strict=True)]
            gaps = Gaps(own, columns, weights)
        no_exclusions = np.empty((0, len(values)), dtype=np.intp)
        return cls(columns, kinds, gaps, difference_decades(values), no_exclusions)

    @classmethod
    def side_by_side(cls, tables: Sequence["Rows"]) -> Self:
        """The same rows, with the columns of all these tables."""
        columns, first = np.vstack([table.columns for table in tables]), tables[0]
        gaps = replace(first.gaps, by_column=[gap for t in tables for gap in t.gaps.by_column])
        kinds = [kind for table in tables for kind in table.kinds]
        return cls(columns, kinds, gaps, max(table.decades for table in tables), first.exclusions)

    def take(self, order: Integers) -> Self:
        columns, exclusions = self.columns.take(order, axis=1), self.exclusions.take(order, axis=1)
        return replace(self, columns=columns, exclusions=exclusions)

    def leaves(self, queries: "Rows") -> list[Leaf]:
        """How `queries` differ from these rows, by column. Only incomplete columns test for NaN."""
        incomplete = (self.incomplete | queries.incomplete).tolist()
        return [
            kind.with_missing(gap) if tested else kind
            for kind, gap, tested in zip(self.kinds, self.gaps.by_column, incomplete, strict=True)
        ]

    def differences(self, leaf: Nodes, ours: Integers, theirs: Integers) -> Floats:
        """A leaf, unscaled, between each of the rows `ours` and its partner among `theirs`."""
        column = self.column(leaf)
        kind = column.kind if column.is_complete else column.kind.with_missing(column.gap)
        return kind.between(column.values[ours], column.values[theirs])

    @property
    def is_symmetric(self) -> bool:
        """Whether every column's leaf is known to be the same from a to b as from b to a."""
        return all(kind.is_symmetric for kind in self.kinds)

    @cached_property
    def has_kernels(self) -> bool:
        """Whether either engine can compare every column."""
        return all(kind.kernel for kind in self.kinds)

    @cached_property
    def incomplete(self) -> Mask:
        return np.asarray(np.isnan(self.columns).any(axis=1))

    @cached_property
    def singles(self) -> Singles:
        return Singles(list(map(to_single, self.columns, self.kinds, self.gaps.by_column)))

    @cached_property
    def _known(self) -> Cache[Column]:
        return Cache()

    def column(self, leaf: Nodes) -> Column:
        """What a leaf reads of these rows."""
        if (known := self._known.get(key := identity(leaf))) is not None:
            return known
        if isinstance(leaf[0], Variable):
            kind, gap = self.kinds[leaf[0].index], self.gaps.by_column[leaf[0].index]
            values, decades = kind.values(leaf, self.columns), self.decades
        else:
            seen, gap = self.gaps.measure(leaf, kind := kind_of(leaf, self.kinds))
            own = seen if self.columns is self.gaps.columns else kind.values(leaf, self.columns)
            decades = difference_decades(values := kind.with_ties(own, seen))
        single = to_single(values, kind, gap)
        column = Column(
            values, kind.among(values), gap, decades, single, not np.isnan(values).any()
        )
        return self._known.put(key, column, values.nbytes + single.lines.nbytes)

    def of_leaves(self, leaves: Sequence[Nodes]) -> "Rows":
        """The same rows, with a column for each leaf."""
        values, kinds, gaps, decades, singles, _ = zip(*map(self.column, leaves), strict=True)
        own_gaps = replace(self.gaps, by_column=gaps)
        rows = Rows(np.array(values), kinds, own_gaps, max(decades), self.exclusions)
        rows.__dict__["singles"] = Singles(singles)  # it would be built the same again
        return rows

    def __len__(self) -> int:
        return int(self.columns.shape[1])


def features_as_columns(tree: Nodes, queries: Rows, references: Rows) -> tuple[Nodes, Rows, Rows]:
    """A tree whose leaves are all variables, and tables on which it gives the same distances."""
    if references.has_kernels and not any(map(is_leaf_root, tree)):
        return tree, queries, references
    flat, leaves = with_numbered_leaves(tree)
    theirs = references.of_leaves(leaves)
    return flat, theirs if queries is references else queries.of_leaves(leaves), theirs


def with_numbered_leaves(tree: Nodes, first: int = 0) -> tuple[Nodes, list[Nodes]]:
    """The tree with a variable for each leaf, counting from `first`; and those leaves."""
    leaves: list[Nodes] = []

    def number(leaf: Nodes) -> Nodes:
        leaves.append(leaf)
        return [_LeafColumn(first + len(leaves) - 1, leaf)]

    return map_leaves(tree, number), leaves


class _LeafColumn(Variable):
    """The variable that stands in for a leaf. An error message still shows the leaf."""

    def __init__(self, index: int, leaf: Nodes) -> None:
        super().__init__(index, "", Distance)
        self.leaf = leaf

    def format(self) -> str:
        return format_tree(self.leaf)


class TreeOnTiles:
    """One tree whose leaves are all variables, ready to measure from `queries` to `references`."""

    def __init__(self, tree: Nodes, queries: Rows, references: Rows) -> None:
        self.leaves = references.leaves(queries)
        self.queries, self.references = queries, references
        kinds = [references.kinds[node.index] for node in tree if isinstance(node, Variable)]
        plain = all(kind.source is not None for kind in kinds)
        decades = max(queries.decades, references.decades)
        self.program = compile_tree(suit(tree, decades, plain_leaves=plain))
        self.symmetric = all(kind.is_symmetric for kind in kinds)

    def __call__(self, rows: slice, columns: slice) -> Floats:
        """The distances in one tile, in scratch memory that the next call overwrites."""
        a, b = self.queries.columns[:, rows, None], self.references.columns[:, columns]

        def load(index: int, out: Floats) -> Floats:
            return self.leaves[index].between(a[index], b[index], out)

        return run(self.program, load, (a.shape[1], b.shape[1]))

    def matrix(self, among: slice | None = None) -> Floats:
        """Every distance, or only those `among` some consecutive rows of both tables."""
        ours, theirs = (among or slice(0, len(rows)) for rows in (self.queries, self.references))
        distances = np.empty((ours.stop - ours.start, theirs.stop - theirs.start))
        with single_threaded():
            for rows, columns in tiles(len(distances), slice(0, distances.shape[1])):
                distances[rows, columns] = self(_from(ours, rows), _from(theirs, columns))
        return distances


def _from(whole: slice, part: slice) -> slice:
    return slice(whole.start + part.start, whole.start + part.stop)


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
