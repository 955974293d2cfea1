"""One pass of a tree over pairs of rows: what is asked of an engine, and each engine's answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Integers
from ..expression.grammar import format_tree
from ..expression.kernels import Kernel, single_threaded
from ..expression.program import compile_tree
from ..expression.trees import Nodes
from ..fused import runs_fused
from ..fused.assembly import assemble
from ..fused.instructions import FARTHEST, Code, Operand, Source
from .pairs import Rows, TreeOnTiles, features_as_columns, tiles, upper_tiles
from .precision import suit_single

_Pair: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

_MOST_KEPT = 2**21  # pairs, or 16 MB


class InvalidDistance(ValueError):
    """A tree gave NaN or a negative distance."""

    @classmethod
    def of(cls, tree: Nodes) -> "InvalidDistance":
        return cls(f"{format_tree(tree)} gives NaN or a negative distance on these rows.")


class Found(NamedTuple):
    """The nearest references, by class, rank and query.

    A rank with no neighbour has an infinite distance. The type of the distances tells the
    precision in which they were computed.
    """

    distances: NDArray[Any]
    positions: Integers  # among the references, if the scan was traced


@dataclass(frozen=True)
class Scan:
    """A question about the distances from `queries` to some consecutive classes of `references`."""

    tree: Nodes
    queries: Rows
    references: Rows
    edges: Integers  # each class is the references from one edge to the next
    rough: bool = False  # whether single precision will do
    expects_totals: bool = False  # whether `totals` may be asked for after `nearest`
    # Then numexpr keeps a small table's distances here, since computing them again is slow.
    kept: list[Floats] = field(default_factory=list, init=False, compare=False)

    def with_features_as_columns(self) -> Self:
        """The same question in the form that engines take."""
        flat = features_as_columns(self.tree, self.queries, self.references)
        return type(self)(*flat, self.edges, self.rough, self.expects_totals)

    def nearest(self, k: int, traced: bool, engine: str, asking: Integers | None = None) -> Found:
        """The k smallest distances of the queries `asking`, or else of each query.

        If `traced`, it gives their rows too, the first of equals.
        """
        fused = _is_fused(engine, self.tree, self.references)
        found = (_nearest_fused if fused else nearest_with_numexpr)(self, k, traced)
        if found is None:
            raise InvalidDistance.of(self.tree)
        asking = np.arange(len(self.queries)) if asking is None else asking
        positions = found[1].take(asking, axis=2).astype(np.intp, copy=False)
        return Found(found[0].take(asking, axis=2), positions)

    def totals(
        self, place: int, asking: Integers, bounds: Floats, amounts: Floats, engine: str
    ) -> Floats:
        """Add up the `amounts` of one class's references within bounds of the queries `asking`.

        `bounds` has a line of lowest distances and one of highest. `amounts` and the result have
        a line for each kind of amount.
        """
        fused = _is_fused(engine, self.tree, self.references)
        add_up = _totals_fused if fused else _totals_with_numexpr
        return add_up(self, self.edges[place : place + 2], asking, bounds, amounts)

    @cached_property
    def for_interpreter(self) -> tuple[Code, _Pair, _Pair, bool]:
        return _for_interpreter(self)

    @property
    def is_square(self) -> bool:
        """Whether every row meets every row, so that a symmetric tree needs half the pairs."""
        whole = self.edges[-1] - self.edges[0] == len(self.references)
        return self.queries is self.references and bool(whole)


def all_distances(tree: Nodes, queries: Rows, references: Rows, engine: str) -> Floats:
    """Every distance, by query and reference."""
    flat, queries, references = features_as_columns(tree, queries, references)
    measure = TreeOnTiles(flat, queries, references)
    if _is_fused(engine, flat, references):
        from ..fused.scans import all_values  # needs numba

        distances = all_values(_assemble(measure), queries.columns, references.columns).T
    else:
        distances = measure.matrix()
    if not distances.min(initial=0) >= 0:
        raise InvalidDistance.of(tree)
    return distances


def distances_within(tree: Nodes, rows: Rows, edges: Integers, engine: str) -> list[Floats]:
    """For the rows from each edge to the next, every distance among them. They are symmetric.

    They are for a search, so they may be in single precision. The tree is compiled only once.
    """
    scan = Scan(tree, rows, rows, edges, rough=True).with_features_as_columns()
    parts = [slice(*ends) for ends in pairwise(edges.tolist())]
    if _is_fused(engine, scan.tree, scan.references):
        from ..fused.scans import all_values  # needs numba

        code, (table, _), _, symmetric = scan.for_interpreter
        found = [all_values(code, *[np.ascontiguousarray(table[:, part])] * 2) for part in parts]
    else:
        measure = TreeOnTiles(scan.tree, scan.queries, scan.references)
        found, symmetric = [measure.matrix(part) for part in parts], measure.symmetric
    if not all(part.min(initial=0) >= 0 for part in found):
        raise InvalidDistance.of(tree)
    return found if symmetric else [part / 2 + part.T / 2 for part in found]


def _is_fused(engine: str, tree: Nodes, rows: Rows) -> bool:
    """Leaves with no template, such as those of arrays, leave their tree to numexpr."""
    return runs_fused(engine, tree) and rows.has_kernels


def _tiles(scan: Scan, mirror: bool) -> Iterator[tuple[Floats, slice, slice]]:
    """Each tile of distances, with its queries and references. Excluded pairs are at infinity."""
    queries, references = scan.queries, scan.references
    measure, span = (
        TreeOnTiles(scan.tree, queries, references),
        slice(*scan.edges[[0, -1]].tolist()),
    )
    mirrored = mirror and scan.is_square and measure.symmetric  # a tile serves its transpose too
    for rows, columns in upper_tiles(len(queries)) if mirrored else tiles(len(queries), span):
        tile = measure(rows, columns)
        if not tile.min() >= 0:
            raise InvalidDistance.of(scan.tree)
        np.minimum(tile, FARTHEST, out=tile)
        for ours, theirs in zip(queries.exclusions, references.exclusions, strict=False):
            np.putmask(tile, ours[rows, None] == theirs[columns], np.inf)
        yield tile, rows, columns
        if mirrored and columns.stop > rows.stop:
            start = max(columns.start, rows.stop)  # the square on the diagonal is whole
            yield tile[:, start - columns.start :].T, slice(start, columns.stop), rows


def nearest_with_numexpr(scan: Scan, k: int, traced: bool) -> Found:
    found = np.full((len(scan.edges) - 1, len(scan.queries), k), np.inf)
    positions = np.zeros(found.shape if traced else (*found.shape[:2], 0), dtype=np.intp)
    classes = list(zip(found, positions, pairwise(scan.edges.tolist()), strict=True))
    shape = len(scan.queries), len(scan.references)
    if scan.expects_totals and shape[0] * shape[1] <= _MOST_KEPT:
        scan.kept[:] = [np.empty(shape)]
    with single_threaded():
        for tile, rows, columns in _tiles(scan, mirror=True):
            for matrix in scan.kept:
                matrix[rows, columns] = tile
            for best, known, (first, last) in classes:
                start, stop = max(first, columns.start), min(last, columns.stop)
                if start < stop:
                    part = tile[:, start - columns.start : stop - columns.start]
                    if traced:
                        _merge_traced(best[rows], known[rows], part, start)
                    else:
                        _merge(best[rows], part)
    found.sort(axis=2)
    return Found(found.transpose(0, 2, 1), positions.transpose(0, 2, 1))


def _totals_with_numexpr(
    scan: Scan, edges: Integers, asking: Integers, bounds: Floats, amounts: Floats
) -> Floats:
    totals, (low, high) = np.zeros((len(amounts), len(asking))), bounds[:, :, None]
    found: Iterator[tuple[Floats, slice, slice]]
    if scan.kept:
        cuts = tiles(len(asking), slice(*edges.tolist()))
        found = ((scan.kept[0][asking[rows], columns], rows, columns) for rows, columns in cuts)
    else:
        found = _tiles(replace(scan, queries=scan.queries.take(asking), edges=edges), False)
    with single_threaded():
        for tile, rows, columns in found:
            totals[:, rows] += amounts[:, columns] @ ((low[rows] <= tile) & (tile <= high[rows])).T
    return totals


def _merge(best: Floats, candidates: Floats) -> None:
    k = best.shape[1]
    both = np.empty((len(best), k + candidates.shape[1]))
    both[:, :k], both[:, k:] = best, candidates
    both.partition(k - 1, axis=1)
    best[:] = both[:, :k]


def _merge_traced(best: Floats, positions: Integers, candidates: Floats, first: int) -> None:
    """`best` stays sorted. The candidates are the references from `first`, later than its own."""
    both, k = np.hstack([best, candidates]), best.shape[1]
    # Partitioning alone would settle ties at random, and sorting everything would be slow.
    rows, columns = np.nonzero(both <= np.partition(both, k - 1, axis=1)[:, k - 1, None])
    order = np.lexsort((both[rows, columns], rows))
    chosen = columns[order[np.searchsorted(rows, np.arange(len(best)))[:, None] + np.arange(k)]]
    earlier = np.take_along_axis(positions, np.minimum(chosen, k - 1), axis=1)
    positions[:] = np.where(chosen < k, earlier, chosen - k + first)
    best[:] = np.take_along_axis(both, chosen, axis=1)


def _nearest_fused(scan: Scan, k: int, traced: bool) -> _Pair | None:
    from ..fused.scans import smallest_values  # needs numba

    code, tables, ids, symmetric = scan.for_interpreter
    mirrored = scan.is_square and symmetric
    return smallest_values(
        code, *tables, edges=scan.edges, labels=ids, k=k, mirrored=mirrored, traced=traced
    )


def _totals_fused(
    scan: Scan, edges: Integers, asking: Integers, bounds: Floats, amounts: Floats
) -> Floats:
    from ..fused.scans import totals_within  # needs numba

    code, (queries, references), (ours, theirs), _ = scan.for_interpreter
    return totals_within(
        code,
        queries.take(asking, axis=1),
        references,
        span=(edges[0], edges[1]),
        labels=(ours.take(asking, axis=1), theirs),
        bounds=bounds,
        amounts=amounts.astype(queries.dtype, copy=False),
    ).astype(float)


def _for_interpreter(scan: Scan) -> tuple[Code, _Pair, _Pair, bool]:
    """The code, the two tables, their exclusions, and whether the tree is symmetric."""
    tables: _Pair
    singles = scan.references.singles if scan.rough and scan.queries is scan.references else None
    if singles and (tree := suit_single(scan.tree, singles)):
        code = assemble(compile_tree(tree), singles.leaves.__getitem__, single=True)
        tables, symmetric = (singles.columns, singles.columns), True
    else:
        measure = TreeOnTiles(scan.tree, scan.queries, scan.references)
        code, symmetric = _assemble(measure), measure.symmetric
        tables = scan.queries.columns, scan.references.columns
    # Single precision holds ids up to 2**24, more rows than could meet one another.
    theirs = scan.references.exclusions.astype(kind := tables[0].dtype)
    ours = theirs if scan.queries is scan.references else scan.queries.exclusions.astype(kind)
    return code, tables, (ours, theirs), symmetric


def _assemble(measure: TreeOnTiles) -> Code:
    def leaf(column: int) -> Operand | Kernel:
        kind = measure.leaves[column]
        assert kind.kernel
        # Categories are put far apart only in single precision, so here they need their kernel.
        return (kind.source.value, column, 1.0) if kind.source is Source.DIFFERENCE else kind.kernel

    return assemble(measure.program, leaf)
