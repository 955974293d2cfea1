"""Find the nearest training rows of each class, for new rows or for training rows held out."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers
from ..expression.nodes import Node
from ..expression.trees import Nodes, identity
from ..training import TrainingSet
from .algebra import factor_out
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Found, Scan

_CACHE_BYTES = 32 * 2**20
_CACHE_ENTRIES = 4096


class NeighbourIndex:
    """The training rows, laid out for scanning: each class is one range of them.

    A numeric target counts as one class. `order` says which of equally near rows comes first.
    """

    def __init__(
        self, data: TrainingSet, pset: DistanceSet, engine: str, order: Integers | None = None
    ) -> None:
        self.pset, self.engine = pset, engine
        self._store(data, Rows.of(data.X, pset.differences), order)

    def _store(self, data: TrainingSet, rows: Rows, order: Integers | None = None) -> None:
        classes = np.zeros(len(data), np.intp) if data.classes is None else data.y
        self.data, self.edges = data, np.append(0, np.bincount(classes).cumsum())
        self.order = np.argsort(classes, kind="stable") if order is None else order
        self.places = np.argsort(self.order)  # where each training row is among the references
        self.references = replace(rows, exclusions=data.exclusions).take(self.order)
        self.cache = _Cache()

    def take(self, rows: Integers) -> Self:
        """An index of some rows, which include every class. Missing values keep their gaps."""
        part = copy(self)
        part._store(self.data.take(rows), self.references.take(self.places[rows]))
        return part

    def queries(self, X: ArrayLike, held_out: Integers | None = None) -> Rows:
        """Prepare rows to be looked up.

        If they are versions of the training rows `held_out`, they do not see those rows or any in
        their folds or groups.
        """
        rows = Rows.of(X, self.pset.differences, self.references.gaps)
        return (
            rows
            if held_out is None
            else replace(rows, exclusions=self.data.exclusions[:, held_out])
        )

    def find(self, trees: Any, k: int, queries: Rows | None = None, traced: bool = False) -> Found:
        """The k nearest rows of each class, by that class's tree or by one shared tree.

        With no `queries`, they are those of every training row, held out. Those are for fitness,
        so they may be in single precision.
        """
        # A factor on a whole tree cannot change which rows are nearest, so it needs no scan.
        factors, shapes = factor_out(self.for_each_class(trees))
        own, k = queries is None, min(k, len(self.data))
        rows = self.references if queries is None else queries
        scan = Scan(shapes[0], rows, self.references, self.edges, k, traced, rough=own)
        parts = self._scan_classes(scan, shapes, self.cache if own and not traced else _Cache())
        # The coarsest precision is kept, since it tells how near a tie may be.
        precision = min((part.distances.dtype for part in parts), key=lambda kind: kind.itemsize)
        distances = np.array([f * part.distances for f, part in zip(factors, parts, strict=True)])
        found = Found(distances.astype(precision), self.order[[part.positions for part in parts]])
        return Found(*(array.take(self.places, axis=2) for array in found)) if own else found

    def _scan_classes(self, scan: Scan, shapes: Sequence[Nodes], cache: "_Cache") -> list[Found]:
        """A class's tree affects only that class's neighbours, so each is cached separately."""
        distinct = {id(shape): shape for shape in shapes}
        identities = {key: identity(shape) for key, shape in distinct.items()}
        keys = [(code, scan.k, identities[id(shape)]) for code, shape in enumerate(shapes)]
        parts: list[Any] = list(map(cache.get, keys))
        missing = [code for code, part in enumerate(parts) if part is None]
        if len(missing) == len(keys) and len(identities) == 1:
            parts = list(map(Found, *scan.run(self.engine)))
        else:
            for code in missing:
                one = replace(scan, tree=shapes[code], edges=self.edges[code : code + 2])
                (parts[code],) = map(Found, *one.run(self.engine))
        for code in missing:
            cache.put(keys[code], parts[code])
        return parts

    def for_each_class(self, trees: Any) -> list[Nodes]:
        """Check a tree, or a list of one or of one for each class, and give the last of these."""
        listed = [trees] if len(trees) and isinstance(trees[0], Node) else list(trees)
        for tree in {id(tree): tree for tree in listed}.values():
            self.pset.check(tree)
        if len(listed) not in (1, count := len(self.edges) - 1):
            raise ValueError(
                f"Expected 1 tree or one for each of {count} classes, not {len(listed)}."
            )
        return listed * count if len(listed) == 1 else listed

    def spread_evenly(self, most: int) -> Integers:
        """The numbers of at most so many training rows, evenly spaced within each class."""
        count = min(most, len(self.data))
        by_class = np.argsort(self.data.strata, kind="stable")
        return np.sort(by_class[np.arange(count) * len(self.data) // count])


def finite(distances: Floats) -> Floats:
    """The distances in double precision, with 0 where there is no neighbour."""
    return np.where(distances < np.inf, distances, 0).astype(float)


class _Cache:
    """Keeps the results that were used last. Threads may share it, and it pickles empty."""

    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, Found] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def get(self, key: Hashable) -> Found | None:
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
            return self._results.get(key)

    def put(self, key: Hashable, found: Found) -> None:
        with self._lock:
            if key not in self._results:
                self._results[key] = Found(*map(np.copy, found))  # a view would hold every class
                self._bytes += found.distances.nbytes
            while self._bytes > _CACHE_BYTES or len(self._results) > _CACHE_ENTRIES:
                self._bytes -= self._results.popitem(last=False)[1].distances.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, ()
