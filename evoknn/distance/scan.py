"""One pass of a tree over pairs of rows: what is asked of an engine, and numexpr's answer."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Integers
from ..expression.kernels import single_threaded
from ..expression.trees import Nodes
from .pairs import Measure, Rows, tiles, upper_tiles


class Found(NamedTuple):
    """By class, rank and query: distances, padded with infinity, and the references' positions."""

    distances: NDArray[Any]
    places: Integers  # of no use beside padding, or if not traced


@dataclass(frozen=True)
class Scan:
    """Asks for each query's k smallest distances to each of some consecutive classes.

    The answer is None if any distance is NaN or negative. Two rows that agree in any of their
    `labels` are not neighbours.
    """

    tree: Nodes
    queries: Rows
    references: Rows
    edges: Integers  # each class is the references from one edge to the next
    k: int
    traced: bool = False  # whether to say which rows they are; of equally near ones, the first

    @property
    def is_square(self) -> bool:
        """Whether every row meets every row, so that a symmetric tree needs half the pairs."""
        whole = self.edges[-1] - self.edges[0] == len(self.references)
        return self.queries is self.references and bool(whole)


def scan_with_numexpr(scan: Scan) -> Found | None:
    queries, references, edges = scan.queries, scan.references, scan.edges.tolist()
    measure = Measure(scan.tree, queries, references)
    mirrored = scan.is_square and measure.symmetric  # then each tile serves its transpose too
    found = np.full((len(edges) - 1, len(queries), scan.k), np.inf)
    places = np.zeros(found.shape if scan.traced else (*found.shape[:2], 0), dtype=np.intp)

    def keep(tile: Floats, rows: slice, columns: slice) -> None:
        for best, known, (first, last) in zip(found, places, pairwise(edges), strict=True):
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
            for ours, theirs in zip(queries.labels, references.labels, strict=False):
                np.putmask(tile, ours[rows, None] == theirs[columns], np.inf)
            keep(tile, rows, columns)
            if mirrored and columns.stop > rows.stop:
                start = max(columns.start, rows.stop)  # the square on the diagonal is whole
                keep(tile[:, start - columns.start :].T, slice(start, columns.stop), rows)
    found.sort(axis=2)
    return Found(found.transpose(0, 2, 1), places.transpose(0, 2, 1))


def _merge(best: Floats, candidates: Floats) -> None:
    k = best.shape[1]
    both = np.empty((len(best), k + candidates.shape[1]))
    both[:, :k], both[:, k:] = best, candidates
    both.partition(k - 1, axis=1)
    best[:] = both[:, :k]


def _merge_traced(best: Floats, places: Integers, candidates: Floats, first: int) -> None:
    """`best` stays sorted. The candidates are the references from `first`, later than its own."""
    both, k = np.hstack([best, candidates]), best.shape[1]
    # Partitioning alone would settle ties at random, and sorting everything would be slow.
    rows, columns = np.nonzero(both <= np.partition(both, k - 1, axis=1)[:, k - 1, None])
    order = np.lexsort((both[rows, columns], rows))
    chosen = columns[order[np.searchsorted(rows, np.arange(len(best)))[:, None] + np.arange(k)]]
    earlier = np.take_along_axis(places, np.minimum(chosen, k - 1), axis=1)
    places[:] = np.where(chosen < k, earlier, chosen - k + first)
    best[:] = np.take_along_axis(both, chosen, axis=1)
