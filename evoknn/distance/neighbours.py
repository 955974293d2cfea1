"""Find the nearest training rows of each class, for new rows or for training rows held out."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..cache import Cache
from ..common import Floats, Integers, Mask
from ..expression.nodes import Node
from ..expression.trees import Nodes, identity
from ..training import TrainingSet
from .algebra import factor_out
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Scan

# Distances this close are tied: (1 + 2 + 3) / 3 and (2 + 2 + 2) / 3 must not differ by rounding.
TIE, _SINGLE_TIE = 1e-9, 1e-6
_MOST_REPEATS = 1.3

_Request: TypeAlias = tuple[int, bool, bool]  # the k, `traced` and `ties` that `find` was given


class Neighbours(NamedTuple):
    """Some rows' nearest training rows. The arrays are by class, rank and row.

    A rank with no neighbour has an infinite distance.
    """

    distances: NDArray[Any]
    positions: Integers  # among the training rows; no ranks unless they were asked for
    weights: Floats  # no ranks if every row counts as one
    # The rows tied with the last rank, for which there was no room. In place of ranks it has their
    # weight, and for a numeric target their weighted sum, on a scale from 0 to 1.
    beyond: Floats

    @property
    def tie(self) -> float:
        """The ratio within which two distances count as equal, less one."""
        return _SINGLE_TIE if self.distances.dtype == np.float32 else TIE

    def counted(self, k: float) -> tuple[Floats, Floats]:
        """The distances, and how much of each neighbour is among the k nearest rows.

        Both are 0 at a rank that is not.
        """
        if not self.weights.size:
            distances = self.distances[:, : round(k)].astype(float)
            if distances[:, -1].max(initial=0) < np.inf:
                return distances, np.ones(distances.shape)
            return np.where(distances < np.inf, distances, 0), (distances < np.inf).astype(float)
        shares = (k - (self.weights.cumsum(axis=1) - self.weights)).clip(0, self.weights)
        shares = shares[:, : (shares.max(axis=(0, 2)) > TIE).sum()]
        return np.where(shares > TIE, self.distances[:, : shares.shape[1]], np.float64(0)), shares

    def masses(self) -> Floats:
        """The weights, spelled out."""
        return self.weights if self.weights.size else (self.distances < np.inf).astype(float)

    def take(self, rows: Integers | slice) -> Self:
        parts: list[Any] = [array[:, :, rows] for array in self]
        return type(self)(*parts)


class NeighbourIndex:
    """The training rows, laid out for scanning: each class is one range of them.

    A numeric target counts as one class. The spare part of a row's weight is a reference of its
    own, which nothing excludes. `order` says which of equally near rows comes first.
    """

    def __init__(
        self, data: TrainingSet, pset: DistanceSet, engine: str, order: Integers | None = None
    ) -> None:
        self.pset, self.engine = pset, engine
        self._store(data, Rows.of(data.X, pset.differences, weights=data.weights), order)

    def _store(self, data: TrainingSet, rows: Rows, order: Integers | None = None) -> None:
        spare = np.zeros(len(data)) if data.spare is None else data.spare
        parts = np.append(data.counts - spare, spare)  # each row, and then its spare
        # A few repeated rows are cheaper to scan as such than it is to keep track of weights.
        self.weighted = bool((parts % 1).any() or parts.sum() > _MOST_REPEATS * (parts > 0).sum())
        part_of = (
            np.flatnonzero(parts)
            if self.weighted
            else np.arange(len(parts)).repeat(parts.astype(int))
        )
        sources = part_of % len(data)
        classes = np.zeros(len(sources), np.intp) if data.classes is None else data.y[sources]
        order = np.argsort(classes, kind="stable") if order is None else order
        self.data, self.edges = data, np.append(0, np.bincount(classes).cumsum())
        self.sources = sources[order]  # the training row of each reference
        self.places = np.argsort(order)[part_of.searchsorted(np.arange(len(data)))]  # and back
        self.weights = parts[part_of[order]] if self.weighted else np.ones(len(order))
        exclusions = np.where(part_of[order] < len(data), data.exclusions[:, self.sources], -1)
        rows = rows.take(self.sources)
        gaps = replace(rows.gaps, columns=rows.columns, weights=self.weights)
        self.references = replace(rows, gaps=gaps, exclusions=np.ascontiguousarray(exclusions))
        amounts = [self.weights]
        if data.classes is None:
            amounts.append(
                self.weights * (data.y - data.y.min())[self.sources] / (np.ptp(data.y) or 1)
            )
        self.amounts, self.cache = np.array(amounts), Cache[Neighbours]()
        self.memo = Cache[Any]()  # what rules have worked out about these rows
        # The least that one, two or more rows of a class can weigh, while the class has another.
        self._lightest = np.full(np.diff(self.edges).max(), np.inf)
        for first, last in pairwise(self.edges):
            sums = np.sort(self.weights[first:last])[:-1].cumsum()
            self._lightest[: len(sums)] = np.minimum(self._lightest[: len(sums)], sums)

    def take(self, rows: Integers) -> Self:
        """An index of some rows, which include every class. Missing values keep their gaps."""
        if len(rows) == len(self.data):
            return self
        part = copy(self)
        part._store(self.data.take(rows), self.references.take(self.places[rows]))
        return part

    @property
    def predictors(self) -> tuple[Floats, Mask]:
        """By row and column, what the target depends on; and which columns are categories."""
        return self.data.X, self.pset.categorical

    def differences(self, leaf: Nodes, ours: Integers, theirs: Integers) -> Floats:
        """A leaf, unscaled, between each of the references `ours` and one of `theirs`."""
        return self.references.differences(leaf, ours, theirs)

    def queries(self, X: ArrayLike, held_out: Integers | None = None) -> Rows:
        """Prepare rows to be looked up.

        If they are versions of the training rows `held_out`, they do not see those rows or any in
        their folds or groups.
        """
        rows = Rows.of(X, self.pset.differences, self.references.gaps)
        if held_out is None:
            return rows
        return replace(rows, exclusions=self.data.exclusions.take(held_out, axis=1))

    def find(
        self,
        trees: Any,
        k: int,
        queries: Rows | None = None,
        traced: bool = False,
        ties: bool = False,
    ) -> Neighbours:
        """Each class's nearest rows, to a weight of k, by its own tree or by one shared tree.

        With `ties`, all rows that tie with the last of those are accounted for too. With no
        `queries`, it is every training row that asks, held out. That is for fitness, so it may be
        in single precision.
        """
        # A factor on a whole tree cannot change which rows are nearest, so it needs no scan.
        factors, shapes = factor_out(self.for_each_class(trees))
        distinct = {id(shape): shape for shape in shapes}
        for shape in distinct.values():
            self.pset.check(shape)
        rows, own = self.references if queries is None else queries, queries is None
        scan = Scan(shapes[0], rows, self.references, self.edges, own, expects_totals=ties)
        request = k, traced, ties
        find = self._recall_or_scan if own and not traced else self._scan
        if len(distinct) == 1:
            return _times(factors, find(scan, None, request))
        parts = [
            find(replace(scan, tree=shape), code, request) for code, shape in enumerate(shapes)
        ]
        return _joined(
            [_times([factor], part) for factor, part in zip(factors, parts, strict=True)]
        )

    def _recall_or_scan(self, scan: Scan, code: int | None, request: _Request) -> Neighbours:
        """A class's tree affects only that class's neighbours, so a child can reuse the others'."""
        key = request, identity(scan.tree)
        if whole := self.cache.get((None, key)):
            return whole if code is None else Neighbours._make(a[code : code + 1] for a in whole)
        if code is not None and (found := self.cache.get((code, key))):
            return found
        found = self._scan(scan, code, request)
        return self.cache.put((code, key), found, sum([array.nbytes for array in found]))

    def _scan(self, scan: Scan, code: int | None, request: _Request) -> Neighbours:
        """The neighbours of one class, or with None of them all."""
        k, traced, ties = request
        scan = scan if code is None else replace(scan, edges=self.edges[code : code + 2])
        scan = scan.with_features_as_columns()
        # Enough ranks to hold a weight of k even of the lightest rows, and one to reveal a tie.
        ranks = int(self._lightest.searchsorted(k - TIE)) + 1
        needs_places = traced or self.weighted or (ties and len(self.amounts) > 1)
        asking = self.places if scan.rough else np.arange(len(scan.queries))
        distances, places = scan.nearest(ranks + ties, needs_places, self.engine, asking)
        unused: NDArray[Any] = np.empty((len(distances), 0, len(asking)), np.intp)
        found = Neighbours(
            distances,
            self.sources.take(places) if traced else unused,
            self.weights.take(places) * (distances < np.inf) if self.weighted else unused,
            np.zeros((len(distances), len(self.amounts) * ties, len(asking))),
        )
        if ties:
            self._count_beyond(scan, found, places, asking, k)
        return found

    def _count_beyond(
        self, scan: Scan, found: Neighbours, places: Integers, asking: Integers, k: int
    ) -> None:
        """Where a tie runs from the k nearest rows past the last rank, look for the rest of it."""
        last, tie = found.distances[:, -1], found.tie
        is_open = (found.distances[:, -2] >= last * (1 - tie)) & (last < np.inf)
        if scan.rough:  # a search counts rows only within the smallest of the classes' radii
            is_open &= last <= last.min(axis=0) * (1 + tie)
        codes, rows = is_open.nonzero()
        if not rows.size:
            return
        bounds = np.outer([1 - tie, 1 + tie], last[codes, rows]).astype(last.dtype)
        shell = bounds[0] <= found.distances[codes, :, rows].T
        known = self.amounts[:, places[codes, :, rows].T] if places.size else np.ones((1, 1, 1))
        matters = np.flatnonzero((known[0] * ~shell).sum(axis=0) < k - TIE)
        seen = (known * shell).sum(axis=1)
        for code in sorted(set(codes[matters].tolist())):
            own = matters[codes[matters] == code]
            totals = scan.totals(code, asking[rows[own]], bounds[:, own], self.amounts, self.engine)
            found.beyond[code][:, rows[own]] = np.maximum(totals - seen[:, own], 0)

    def for_each_class(self, trees: Any) -> list[Nodes]:
        """Check a tree, or a list of one or of one for each class, and give the last of these."""
        listed = [trees] if len(trees) and isinstance(trees[0], Node) else list(trees)
        for tree in listed:
            self.pset.check(tree[:1] if isinstance(tree, list) else tree)  # `find` checks the rest
        if len(listed) not in (1, count := len(self.edges) - 1):
            raise ValueError(
                f"Expected 1 tree or one for each of {count} classes, not {len(listed)}."
            )
        return listed * count if len(listed) == 1 else listed

    def spread_evenly(self, most: int) -> Integers:
        """The numbers of at most so many training rows, with each class's share of them."""
        count, data = min(most, len(self.data)), self.data
        # Merged rows are shuffled already, in a way that the classes' names cannot change.
        order = np.argsort(data.strata * (data.merged_into is None), kind="stable")
        return np.sort(order[np.arange(count) * len(data) // count])


def _times(factors: Sequence[float], found: Neighbours) -> Neighbours:
    if set(factors) == {1}:
        return found
    by_class = np.array(factors, found.distances.dtype)[:, None, None]
    return found._replace(distances=by_class * found.distances)


def _joined(classes: Sequence[Neighbours]) -> Neighbours:
    distances, *others = zip(*classes, strict=True)
    # The coarsest precision is kept, since it tells how near a tie may be.
    precision = min((part.dtype for part in distances), key=lambda kind: kind.itemsize)
    return Neighbours(np.concatenate(distances, dtype=precision), *map(np.concatenate, others))
