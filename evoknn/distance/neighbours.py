"""Find each row's distances to its k nearest rows in each class."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common import Integers, check_integer
from ..expression.nodes import Node
from ..expression.trees import Nodes, identity
from ..fused import choose_engine
from ..labels import check_classes, encode
from .cache import ArrayCache
from .engines import answer
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Scan
from .weights import factor_out


class Neighbourhood:
    """Labelled reference rows, put in `order` so that each class is one range of them."""

    def __init__(self, X: ArrayLike, y: ArrayLike, pset: DistanceSet, k: int, engine: str) -> None:
        check_integer("k", k, 1)
        choose_engine(engine)  # "auto" stays open, for a model that moves to another machine
        rows = Rows.of(X, pset.differences)
        self.classes, codes = encode("y", y, len(rows))
        check_classes(self.classes.tolist())
        self.pset, self.k, self.engine = pset, min(k, len(rows)), engine
        self._store(rows, codes)

    def _store(self, rows: Rows, y: Integers) -> None:
        self.y, self.order = y, np.argsort(y, kind="stable")
        self.rows = rows.take(self.order)
        self.sizes = np.bincount(y)
        self.edges = np.append(0, self.sizes.cumsum())

    def as_given(self) -> Rows:
        return self.rows.take(np.argsort(self.order))

    def take(self, rows: Integers) -> Self:
        """Some of the rows, which must include every class."""
        part = copy(self)
        part._store(self.as_given().take(rows), self.y[rows])
        return part

    def nearest(
        self,
        trees: Nodes | Sequence[Nodes],
        queries: Rows,
        references: Rows,
        cache: ArrayCache | None = None,
        allow_single: bool = False,
    ) -> list[NDArray[Any]]:
        """For each class, by rank and query, the k smallest distances, padded with infinity.

        `references` are `rows`, perhaps with labels. A `cache` must always see the same rows.
        """
        cache = ArrayCache(0) if cache is None else cache
        # A factor on a whole tree cannot change which rows are nearest, so it needs no scan.
        factors, bare = factor_out(self.for_each_class(trees))
        identities = {id(tree): identity(tree) for tree in _distinct(bare)}
        keys = [(code, self.k, identities[id(tree)]) for code, tree in enumerate(bare)]
        found: list[Any] = list(map(cache.get, keys))
        missing = [code for code, known in enumerate(found) if known is None]
        scan = Scan(bare[0], queries, references, self.edges, self.k)
        if len(missing) == len(keys) and len(identities) == 1:
            found = list(answer(scan, self.engine, allow_single).distances)
        else:
            for code in missing:
                one = replace(scan, tree=bare[code], edges=self.edges[code : code + 2])
                (found[code],) = answer(one, self.engine, allow_single).distances
        for code in missing:
            cache.put(keys[code], found[code].copy())
        return [factor * part for factor, part in zip(factors, found, strict=True)]

    def for_each_class(self, trees: Any) -> list[Nodes]:
        listed = [trees] if len(trees) and isinstance(trees[0], Node) else list(trees)
        for tree in _distinct(listed):
            self.pset.check(tree)
        if len(listed) not in (1, len(self.sizes)):
            raise ValueError(
                f"Expected 1 tree or one for each of {len(self.sizes)} classes, not {len(listed)}."
            )
        return listed * len(self.sizes) if len(listed) == 1 else listed


def _distinct(trees: Iterable[Nodes]) -> Iterable[Nodes]:
    return {id(tree): tree for tree in trees}.values()
