"""One pass of a tree over pairs of rows: what is asked of an engine, and numexpr's answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._common import Floats, Integers
from ..expression.kernels import single_threaded
from ..expression.trees import Nodes
from .operators import Difference
from .pairs import Measure, Rows, tiles, upper_tiles


@dataclass(frozen=True)
class Scan:
    """Asks for each query's k smallest distances to each of some consecutive classes.

    The answer is by class, rank and query, padded with infinity; or None if any distance is NaN or
    negative. Two rows that agree in any of their `labels` are not neighbours.
    """

    tree: Nodes
    differences: Mapping[str, Difference]
    queries: Rows
    references: Rows
    edges: Integers  # each class is the references from one edge to the next
    k: int

    @property
    def is_square(self) -> bool:
        """Whether every row meets every row, so that a symmetric tree needs half the pairs."""
        whole = self.edges[-1] - self.edges[0] == len(self.references)
        return self.queries is self.references and bool(whole)


def scan_with_numexpr(scan: Scan) -> Floats | None:
    queries, references, edges = scan.queries, scan.references, scan.edges.tolist()
    measure = Measure(scan.tree, scan.differences, queries, references)
    mirrored = scan.is_square and measure.symmetric  # then each tile serves its transpose too
    found = np.full((len(edges) - 1, len(queries), scan.k), np.inf)

    def keep(tile: Floats, rows: slice, columns: slice) -> None:
        for best, (first, last) in zip(found, pairwise(edges), strict=True):
            start, stop = max(first, columns.start), min(last, columns.stop)
            if start < stop:
                _merge(best[rows], tile[:, start - columns.start : stop - columns.start])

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
    return found.transpose(0, 2, 1)


def _merge(best: Floats, candidates: Floats) -> None:
    k = best.shape[1]
    both = np.empty((len(best), k + candidates.shape[1]))
    both[:, :k], both[:, k:] = best, candidates
    both.partition(k - 1, axis=1)
    best[:] = both[:, :k]
