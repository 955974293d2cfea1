"""One pass of a tree over pairs of rows: what is asked of an engine, and each engine's answer."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Integers
from ..expression.grammar import format_tree
from ..expression.kernels import Kernel, single_threaded
from ..expression.program import compile_tree
from ..expression.trees import Nodes
from ..fused import choose_engine
from ..fused.assembly import assemble
from ..fused.instructions import FARTHEST, Code, Operand, Source
from .operators import ABSOLUTE
from .pairs import Measure, Rows, tiles, upper_tiles
from .precision import suit_single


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
    """Asks for each query's k smallest distances to each of some consecutive classes."""

    tree: Nodes
    queries: Rows
    references: Rows
    edges: Integers  # each class is the references from one edge to the next
    k: int
    traced: bool = False  # whether to say which rows they are; of equally near ones, the first
    rough: bool = False  # whether single precision will do

    def run(self, engine: str) -> Found:
        found = (_scan_fused if choose_engine(engine) == "fused" else scan_with_numexpr)(self)
        if found is None:
            raise InvalidDistance.of(self.tree)
        return found

    @property
    def is_square(self) -> bool:
        """Whether every row meets every row, so that a symmetric tree needs half the pairs."""
        whole = self.edges[-1] - self.edges[0] == len(self.references)
        return self.queries is self.references and bool(whole)


def all_distances(tree: Nodes, queries: Rows, references: Rows, engine: str) -> Floats:
    """Every distance, by query and reference."""
    measure = Measure(tree, queries, references)
    if choose_engine(engine) == "fused":
        from ..fused.scans import all_values  # needs numba

        distances = all_values(_assemble(measure), queries.columns, references.columns).T
    else:
        distances = measure.matrix()
    if not distances.min(initial=0) >= 0:
        raise InvalidDistance.of(tree)
    return distances


def scan_with_numexpr(scan: Scan) -> Found | None:
    queries, references, edges = scan.queries, scan.references, scan.edges.tolist()
    measure = Measure(scan.tree, queries, references)
    mirrored = scan.is_square and measure.symmetric  # then each tile serves its transpose too
    found = np.full((len(edges) - 1, len(queries), scan.k), np.inf)
    positions = np.zeros(found.shape if scan.traced else (*found.shape[:2], 0), dtype=np.intp)

    def keep(tile: Floats, rows: slice, columns: slice) -> None:
        for best, known, (first, last) in zip(found, positions, pairwise(edges), strict=True):
            start, stop = max(first, columns.start), min(last, columns.stop)
            if start < stop:
                part = tile[:, start - columns.start : stop - columns.start]
                if scan.traced:
                    _merge_traced(best[rows], known[rows], part, start)
                else:
                    _merge(best[rows], part)

    span = slice(edges[0], edges[-1])
    with single_threaded():
        for rows, columns in upper_tiles(len(queries)) if mirrored else tiles(len(queries), span):
            tile = measure(rows, columns)
            if not tile.min() >= 0:
                return None
            np.minimum(tile, FARTHEST, out=tile)
            for ours, theirs in zip(queries.exclusions, references.exclusions, strict=False):
                np.putmask(tile, ours[rows, None] == theirs[columns], np.inf)
            keep(tile, rows, columns)
            if mirrored and columns.stop > rows.stop:
                start = max(columns.start, rows.stop)  # the square on the diagonal is whole
                keep(tile[:, start - columns.start :].T, slice(start, columns.stop), rows)
    found.sort(axis=2)
    return Found(found.transpose(0, 2, 1), positions.transpose(0, 2, 1))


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


def _scan_fused(scan: Scan) -> Found | None:
    from ..fused.scans import smallest_values  # needs numba

    tables: tuple[NDArray[Any], NDArray[Any]]
    singles = scan.references.singles if scan.rough and scan.queries is scan.references else None
    if singles and (tree := suit_single(scan.tree, singles)):
        code = assemble(compile_tree(tree), singles.leaves.__getitem__, single=True)
        tables, mirrored = (singles.columns, singles.columns), scan.is_square
    else:
        measure = Measure(scan.tree, scan.queries, scan.references)
        code, tables = _assemble(measure), (scan.queries.columns, scan.references.columns)
        mirrored = scan.is_square and measure.symmetric
    # Single precision holds ids up to 2**24, more rows than could meet one another.
    ours: NDArray[Any] = scan.queries.exclusions.astype(tables[0].dtype)
    theirs: NDArray[Any] = scan.references.exclusions.astype(tables[0].dtype)
    found = smallest_values(
        code,
        *tables,
        edges=scan.edges,
        labels=(ours, theirs),
        k=scan.k,
        mirrored=mirrored,
        traced=scan.traced,
    )
    return found and Found(*found)


def _assemble(measure: Measure) -> Code:
    def leaf(column: int) -> Operand | Kernel:
        kind = measure.leaves[column]
        return (Source.DIFFERENCE.value, column, 1.0) if kind == ABSOLUTE else kind.kernel

    return assemble(measure.program, leaf)
