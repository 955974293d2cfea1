"""Find each row's distances to its k nearest rows in each class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._common import check_integer
from ..expression.grammar import format_tree
from ..expression.nodes import Node
from ..expression.trees import Nodes, identity
from ..fused import choose_engine
from ..labels import check_classes, encode
from .cache import ArrayCache
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Scan, scan_with_numexpr


class InvalidDistance(ValueError):
    """A tree gave NaN or a negative distance."""


class Neighbourhood:
    """Labelled reference rows, put in `order` so that each class is one range of them."""

    def __init__(self, X: ArrayLike, y: ArrayLike, pset: DistanceSet, k: int, engine: str) -> None:
        check_integer("k", k, 1)
        choose_engine(engine)  # "auto" stays open, for a model that moves to another machine
        rows = Rows.of(X, pset.features)
        self.classes, self.y = encode("y", y, len(rows))
        check_classes(self.classes.tolist())
        self.order = np.argsort(self.y, kind="stable")
        self.rows = rows.take(self.order)
        self.sizes = np.bincount(self.y)
        self.edges = np.append(0, self.sizes.cumsum())
        self.pset, self.k, self.engine = pset, min(k, len(rows)), engine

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
        trees = self.for_each_class(trees)
        shared = all(tree is trees[0] for tree in trees)
        keys = [identity(trees[0])] * len(trees) if shared else list(map(identity, trees))
        found: list[Any] = [cache.get(entry) for entry in enumerate(keys)]
        missing = [code for code, known in enumerate(found) if known is None]
        scan = Scan(trees[0], self.pset.differences, queries, references, self.edges, self.k)
        if len(missing) == len(keys) == keys.count(keys[0]):
            found = list(self._answer(scan, allow_single))
        else:
            for code in missing:
                one = replace(scan, tree=trees[code], edges=self.edges[code : code + 2])
                (found[code],) = self._answer(one, allow_single)
        for code in missing:
            cache.put((code, keys[code]), found[code].copy())
        return found

    def for_each_class(self, trees: Any) -> list[Nodes]:
        listed = [trees] if len(trees) and isinstance(trees[0], Node) else list(trees)
        for tree in {id(tree): tree for tree in listed}.values():
            self.pset._check(tree)
        if len(listed) not in (1, len(self.sizes)):
            raise ValueError(
                f"Expected 1 tree or one for each of {len(self.sizes)} classes, not {len(listed)}."
            )
        return listed * len(self.sizes) if len(listed) == 1 else listed

    def _answer(self, scan: Scan, allow_single: bool) -> NDArray[Any]:
        if choose_engine(self.engine) == "fused":
            from .fused_scan import scan_fused  # needs numba

            found = scan_fused(scan, allow_single)
        else:
            found = scan_with_numexpr(scan)
        if found is None:
            formula = format_tree(scan.tree)
            raise InvalidDistance(f"{formula} gives NaN or a negative distance on these rows.")
        return found
