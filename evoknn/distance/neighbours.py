"""Find each row's distances to its k nearest rows in each class."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Integers, check_integer
from ..expression.grammar import format_tree
from ..expression.kernels import single_threaded
from ..expression.nodes import Node
from ..expression.trees import Nodes, identity
from ..labels import check_classes, encode
from .cache import ArrayCache
from .pairs import Measure, Rows, tiles, upper_tiles
from .primitive_set import DistanceSet


class InvalidDistance(ValueError):
    """A tree gave NaN or a negative distance."""


class Neighbourhood:
    """Labelled reference rows, put in `order` so that each class is one range of them."""

    def __init__(self, X: ArrayLike, y: ArrayLike, pset: DistanceSet, k: int) -> None:
        check_integer("k", k, 1)
        rows = Rows.of(X, pset.features)
        self.classes, self.y = encode("y", y, len(rows))
        check_classes(self.classes.tolist())
        self.order = np.argsort(self.y, kind="stable")
        self.rows = rows.take(self.order)
        self.sizes = np.bincount(self.y)
        self.ranges = [slice(*ends) for ends in pairwise([0, *self.sizes.cumsum().tolist()])]
        self.pset = pset
        self.k = min(k, len(rows))

    def nearest(
        self,
        trees: Nodes | Sequence[Nodes],
        queries: Rows,
        apart: Sequence[Integers] = (),
        cache: ArrayCache | None = None,
    ) -> Floats:
        """By class, query and rank, the k smallest distances, padded with infinity.

        Where the queries are the reference rows themselves, two with the same label in any array
        of `apart` are not neighbours. A `cache` must always see the same queries and labels.
        """
        cache = ArrayCache(0) if cache is None else cache
        trees = self.for_each_class(trees)
        found = np.full((len(trees), len(queries), self.k), np.inf)
        pending: dict[Hashable, list[int]] = defaultdict(list)
        for code, key in enumerate(map(identity, trees)):
            if (known := cache.get((code, key))) is None:
                pending[key].append(code)
            else:
                found[code] = known
        with single_threaded():
            for key, codes in pending.items():
                self._scan(trees[codes[0]], codes, queries, apart, found)
                for code in codes:
                    found[code].sort(axis=1)
                    cache.put((code, key), found[code].copy())
        return found

    def for_each_class(self, trees: Any) -> list[Nodes]:
        listed = [trees] if len(trees) and isinstance(trees[0], Node) else list(trees)
        for tree in listed:
            self.pset._check(tree)
        if len(listed) not in (1, len(self.ranges)):
            raise ValueError(
                f"Expected 1 tree or one for each of {len(self.ranges)} classes, not {len(listed)}."
            )
        return listed * len(self.ranges) if len(listed) == 1 else listed

    def _scan(
        self, tree: Nodes, codes: list[int], queries: Rows, apart: Sequence[Integers], found: Floats
    ) -> None:
        """Fill `found[code]` for the classes that share `tree`."""
        measure = Measure(tree, self.pset.differences, queries, self.rows)
        shared = len(codes) == len(self.ranges)
        mirrored = shared and measure.symmetric  # then each tile serves its transpose too

        def keep(tile: Floats, rows: slice, columns: slice) -> None:
            for code in codes:
                start = max(self.ranges[code].start, columns.start) - columns.start
                stop = min(self.ranges[code].stop, columns.stop) - columns.start
                if start < stop:
                    _merge(found[code, rows], tile[:, start:stop])

        spans = [slice(0, len(self.rows))] if shared else [self.ranges[code] for code in codes]
        for span in spans:
            for rows, columns in (
                upper_tiles(len(queries)) if mirrored else tiles(len(queries), span)
            ):
                tile = measure(rows, columns)
                if not tile.min() >= 0:
                    fault = "NaN" if np.isnan(tile).any() else "a negative distance"
                    raise InvalidDistance(f"{format_tree(tree)} gives {fault} on these rows.")
                for labels in apart:
                    np.putmask(tile, labels[rows, None] == labels[columns], np.inf)
                keep(tile, rows, columns)
                if mirrored and columns.stop > rows.stop:
                    start = max(columns.start, rows.stop)  # the square on the diagonal is whole
                    keep(tile[:, start - columns.start :].T, slice(start, columns.stop), rows)


def _merge(best: Floats, candidates: Floats) -> None:
    k = best.shape[1]
    both = np.empty((len(best), k + candidates.shape[1]))
    both[:, :k], both[:, k:] = best, candidates
    both.partition(k - 1, axis=1)
    best[:] = both[:, :k]
