"""A fitted model's one distance between any rows, and the search for the nearest under it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from ..common import Floats, Integers
from ..expression.trees import Nodes, over
from ..parallel.process_map import in_blocks
from ..training import TrainingSet
from .algebra import weighted
from .operators import MEAN
from .pairs import Rows, block_size, with_numbered_leaves
from .primitive_set import DistanceSet
from .scan import Found, Scan, all_distances


@dataclass(frozen=True)
class Space:
    """A tree, and what turns encoded rows into those that the tree reads."""

    tree: Nodes
    rows: Callable[[Floats], Rows]
    engine: str

    @classmethod
    def sum_of(cls, parts: Sequence[tuple[float, "Space"]]) -> Self:
        """A weighted sum of distances, as one tree over a column for each of their leaves."""
        leaves, terms = list[list[Nodes]](), []
        for weight, part in parts:
            flat, own = with_numbered_leaves(part.tree, sum(map(len, leaves)))
            leaves.append(own)
            terms.append(weighted(weight * len(parts), flat))

        def rows(X: Floats) -> Rows:
            tables = zip(parts, leaves, strict=True)
            return Rows.side_by_side([part.rows(X).of_leaves(own) for (_, part), own in tables])

        return cls(over(MEAN, terms), rows, parts[0][1].engine)

    def between(self, A: Floats, B: Floats) -> Floats:
        """Every distance, from the rows of A to those of B."""
        return all_distances(self.tree, self.rows(A), self.rows(B), self.engine)

    def nearest(
        self,
        A: Floats,
        B: Floats,
        count: int,
        exclusions: tuple[Integers, Integers] | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Floats, Integers]:
        """By row of A and rank, the distances and places of the nearest of B, the earlier first.

        The `exclusions` are lines of ids for A, and for B. Rows that share one are not neighbours,
        and a rank with no neighbour has an infinite distance.
        """
        queries, references = self.rows(A), self.rows(B)
        if exclusions is not None:
            ours, theirs = map(np.ascontiguousarray, exclusions)
            queries = replace(queries, exclusions=ours)
            references = replace(references, exclusions=theirs)
        scan = Scan(self.tree, queries, references, np.array([0, len(B)]))
        distances, places = nearest_in_blocks(scan, count, self.engine, n_jobs)
        return distances[0].T, places[0].T


def nearest_in_blocks(scan: Scan, count: int, engine: str, n_jobs: int | None) -> Found:
    """Answer a scan for a block of its queries at a time, in threads."""
    whole = scan.with_features_as_columns()

    def nearest(block: Integers) -> Found:
        return replace(whole, queries=whole.queries.take(block)).nearest(count, True, engine)

    found = in_blocks(nearest, len(scan.queries), block_size(scan.references), n_jobs)
    distances, places = (np.concatenate(parts, axis=2) for parts in zip(*found, strict=True))
    return Found(distances, places)


class HasDistance(Protocol):
    """One distance, or a forest of them."""

    @property
    def data(self) -> TrainingSet: ...

    @property
    def pset(self) -> DistanceSet: ...

    def predict(
        self, X: Floats, n_jobs: int | None, held_out: Integers | None = None
    ) -> Floats: ...

    def space(self, code: int | None = None) -> Space: ...
