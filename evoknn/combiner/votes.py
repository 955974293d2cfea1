"""The default components: weighted votes of neighbours, in varied views of the features."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from ..common import Floats, Integers, listing
from ..repeats import merge_repeats
from ..training import TrainingSet
from ..views import Ranks, Standardiser, between_means, relevance

_NEIGHBOURS = (3, 9, 27)
_RANDOM_SUBSETS = 2
_SHRINKAGE = 0.1
_TIE = 1e-12  # distances this close differ only by rounding


@dataclass(repr=False)
class NeighbourVote:
    """The k nearest rows by Manhattan distance vote, the nearest with weight k and the last with 1.

    Equally near rows share the votes of their places, so all that tie with the k-th count.
    The features go through a `scaling` and then a `projection`. Both are learned in `fit`, so
    nothing leaks into out-of-fold scores.
    """

    k: int
    scaling: str  # "standardised", "ranked" or "class shares"
    projection: str  # "everything", "weighted", "discriminants", "most relevant" or "chosen"
    arguments: list[Any]  # for the last two: how many columns, or which
    description: str
    seed: int  # only the votes in files of format 1 draw on it
    features: Sequence[str]

    def fit(self, X: Floats, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        classes, codes = np.unique(y, return_inverse=True)
        data = TrainingSet(np.asarray(X, float), codes, classes, weights=sample_weight)
        if sample_weight is not None or len(_distinct(data.X)[0]) < len(data):
            data = merge_repeats(data, np.zeros(data.X.shape[1], bool))
        # Or else one row with a large survey weight would fill all k places.
        counts = data.counts * (data.evidence / data.counts.sum())
        if self.scaling == "class shares":
            self.scale: Callable[[Floats], Floats] = _ClassShares(data.X, data.y, counts)
        else:
            self.scale = _Standardised(data.X, ranked=self.scaling == "ranked")
        self.matrix = self._projection(scaled := self.scale(data.X), data.y, counts)
        points, places = _distinct(scaled @ self.matrix)
        self.tallies = sparse.csr_array((counts, (places, data.y)))  # by point and class
        self.sizes, self.index = np.bincount(places, counts), KDTree(points, leafsize=32)
        return self

    def _projection(self, scaled: Floats, y: Integers, counts: Floats) -> Any:
        """The matrix that maps a scaled row into this vote's view."""
        everything = sparse.eye_array(width := scaled.shape[1], format="csc")
        if self.projection in ("everything", "chosen"):
            return everything[:, self.arguments[0]] if self.arguments else everything
        if self.projection == "discriminants":
            return between_means(scaled, y, counts, _SHRINKAGE)[0]
        worth = relevance(scaled, np.zeros(width, bool), y, counts)
        if self.projection == "weighted":
            return sparse.diags_array(worth, format="csc")
        return everything[:, np.argsort(-worth, kind="stable")[: self.arguments[0]]]

    def predict_proba(self, X: Floats) -> Floats:
        queries, places = _distinct(self.scale(np.asarray(X)) @ self.matrix)
        votes = self._votes(queries, self.k + 2)
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))[places]

    def _votes(self, queries: Floats, reach: int) -> Floats:
        """By query and class, the votes of the `reach` nearest points, or of more if need be."""
        reach, k = min(reach, self.index.n), min(self.k, self.sizes.sum())
        distances, points = self.index.query(queries, np.arange(1, reach + 1), p=1)
        # Each set of equally near points takes the places from `start` to `stop`.
        passed = self.sizes[points].cumsum(axis=1)
        ends = np.diff(distances, append=np.inf) > _TIE * (1 + distances)
        stop = np.minimum.accumulate(np.where(ends, passed, np.inf)[:, ::-1], axis=1)[:, ::-1]
        start = np.maximum.accumulate(np.pad((passed * ends)[:, :-1], [(0, 0), (1, 0)]), axis=1)
        first, last = np.minimum(start, k), np.minimum(stop, k)
        shared = (last - first) * (k + (1 - first - last) / 2)  # of k, k - 1, ..., 1
        each = np.divide(shared, stop - start, out=0 * shared, where=shared > 0)
        layout = each.ravel(), points.ravel(), reach * np.arange(len(queries) + 1)
        votes = (sparse.csr_array(layout, (len(queries), self.index.n)) @ self.tallies).toarray()
        if reach < self.index.n and (unfinished := start[:, -1] < k).any():
            votes[unfinished] = self._votes(queries[unfinished], 3 * reach)
        return np.asarray(votes)

    def to_json(self) -> dict[str, Any]:
        """Only its settings: fitting it to the stored rows again gives what it was."""
        return {"vote": {key: getattr(self, key) for key in _SAVED}}

    @classmethod
    def from_json(cls, saved: Any, features: Sequence[str]) -> Self:
        return cls(**{key: saved[key] for key in _SAVED}, features=features)

    def __repr__(self) -> str:
        """`{chosen}` in the description stands for the features that the projection picks."""
        picks = self.matrix.argmax(axis=0) if hasattr(self, "matrix") else []
        chosen = [self.features[index] for index in picks if "{chosen}" in self.description]
        view = self.description.replace("{chosen}", listing(chosen, most=30) or "not yet chosen")
        return f"vote of {self.k} neighbours on {view}"


_SAVED = "k", "scaling", "projection", "arguments", "description", "seed"


def _distinct(rows: Floats) -> tuple[Floats, Integers]:
    """The different rows, and where each of `rows` is among them."""
    rows = np.ascontiguousarray(rows)
    records = rows.view(f"V{rows[0].nbytes}").ravel()
    _, firsts, places = np.unique(records, return_index=True, return_inverse=True)
    return rows[firsts], places


def default_votes(
    features: Sequence[str], rng: Random, vote: type[NeighbourVote] = NeighbourVote
) -> dict[str, NeighbourVote]:
    settings: dict[str, tuple[str, str, list[Any], str]] = {}
    for name, (projection, arguments, text) in _projections(len(features), rng).items():
        settings[f"std_{name}"] = "standardised", projection, arguments, f"{text} (standardised)"
        settings[f"rank_{name}"] = "ranked", projection, arguments, f"{text} (as ranks)"
    settings["shares"] = "class shares", "everything", [], "each feature's local class shares"
    return {
        f"vote{k}_{name}": vote(k, *setting, rng.getrandbits(32), features)
        for name, setting in settings.items()
        for k in _NEIGHBOURS
    }


def most_useful_first(votes: Mapping[str, NeighbourVote]) -> list[tuple[str, NeighbourVote]]:
    """The named votes in the order in which to score them, in case the time runs out.

    One vote in each view is worth more than three in a few. The weighted views lead, since they
    are cheap to learn and are not drowned by useless columns.
    """
    middle = _NEIGHBOURS[1]
    return sorted(
        votes.items(), key=lambda pair: (pair[1].k != middle, pair[1].projection != "weighted")
    )


def _projections(width: int, rng: Random) -> dict[str, tuple[str, list[Any], str]]:
    half = math.ceil(width / 2)
    found: dict[str, tuple[str, list[Any], str]] = {"all": ("everything", [], "all features")}
    if width == 1:
        return found
    found["weighted"] = "weighted", [], "features weighted by how well each separates the classes"
    found["lda"] = "discriminants", [], "the LDA axes, which best separate the classes"
    for count in half, math.ceil(width / 4):
        found[f"top{count}"] = "most relevant", [count], "what best separates the classes: {chosen}"
    for number in range(1, _RANDOM_SUBSETS + 1):
        subset = sorted(rng.sample(range(width), half))
        found[f"subset{number}"] = "chosen", [subset], "a random half: {chosen}"
    return found


class _Standardised:
    """The values, or their ranks, with mean 0 and deviation 1."""

    def __init__(self, X: Floats, ranked: bool) -> None:
        everything = np.ones(X.shape[1], bool)
        self.ranks = Ranks.learn(X, everything & ranked)
        self.standardiser = Standardiser.learn(
            self.ranks(X), ~everything, 1.0 * everything, X.shape[1]
        )

    def __call__(self, X: Floats) -> Floats:
        return self.standardiser(self.ranks(X))


class _ClassShares:
    """Each value as the classes' shares among rows with about that value, under a square root.

    Two values are then far apart only if they point to different classes: a useless feature
    shrinks to nothing, and a sharp cut-off is stretched.
    """

    def __init__(self, X: Floats, y: Integers, counts: Floats) -> None:
        totals = np.bincount(y, counts)
        reach, prior = math.ceil(math.sqrt(round(totals.sum())) / 2), 2 * totals / totals.sum()
        self.curves = []
        for column in X.T:
            values, codes = np.unique(column, return_inverse=True)
            running = np.zeros((len(values) + 1, len(totals)))
            np.add.at(running, (codes + 1, y), counts)
            running = running.cumsum(axis=0)
            edges = running.sum(axis=1)
            window = edges[:-1] - reach, edges[1:] + reach
            start, stop = np.stack([np.interp(window, edges, line) for line in running.T], axis=2)
            tally = stop - start + prior
            self.curves.append((values, np.sqrt(tally / tally.sum(axis=1, keepdims=True)).T))

    def __call__(self, X: Floats) -> Floats:
        return np.column_stack(
            [
                np.interp(column, values, share)
                for column, (values, shares) in zip(X.T, self.curves, strict=True)
                for share in shares
            ]
        )
