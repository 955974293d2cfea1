"""The default components: weighted votes of neighbours, in varied views of the features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..common import Floats, Integers, listing
from ..views import Ranks, Standardiser, between_means, relevance

_NEIGHBOURS = (3, 9, 27)
_RANDOM_SUBSETS = 2
_SHRINKAGE = 0.1


@dataclass(repr=False)
class NeighbourVote:
    """The k nearest rows by Manhattan distance vote, the nearest with weight k and the last with 1.

    The features go through a `scaling` and then a `projection`. Both are learned in `fit`, so
    nothing leaks into out-of-fold scores.
    """

    k: int
    scaling: str  # "standardised", "ranked" or "class shares"
    projection: str  # "everything", "weighted", "discriminants", "most relevant" or "chosen"
    arguments: list[Any]  # for the last two: how many columns, or which
    description: str
    seed: int
    features: Sequence[str]

    def fit(self, X: Floats, y: NDArray[Any]) -> Self:
        # Shuffled, so that a file sorted by class does not decide between equidistant rows.
        order = np.random.default_rng(self.seed).permutation(len(y))
        X, self.y = np.ascontiguousarray(X)[order], np.unique(y, return_inverse=True)[1][order]
        self.scale = self.learn_scaling(X)
        self.matrix = self.learn_projection(scaled := self.scale(X))
        self.index = KDTree(scaled @ self.matrix, leafsize=32)
        return self

    def learn_scaling(self, X: Floats) -> Callable[[Floats], Floats]:
        if self.scaling == "class shares":
            return _ClassShares(X, self.y)
        return _Standardised(X, ranked=self.scaling == "ranked")

    def learn_projection(self, scaled: Floats) -> Floats:
        """The matrix that maps a scaled row into this vote's view."""
        everything = np.eye(width := scaled.shape[1])
        if self.projection in ("everything", "chosen"):
            return everything[:, self.arguments[0]] if self.arguments else everything
        if self.projection == "discriminants":
            return between_means(scaled, self.y, np.ones(len(scaled)), _SHRINKAGE)[0]
        worth = relevance(scaled, np.zeros(width, bool), self.y)
        if self.projection == "weighted":
            return np.diag(worth)
        return everything[:, np.argsort(-worth, kind="stable")[: self.arguments[0]]]

    def predict_proba(self, X: Floats) -> Floats:
        ranks = np.arange(1, min(self.k, len(self.y)) + 1)
        _, neighbours = self.index.query(self.scale(np.asarray(X)) @ self.matrix, ranks, p=1)
        votes = [(self.y[neighbours] == code) @ ranks[::-1] for code in range(self.y.max() + 1)]
        return np.asarray(np.column_stack(votes) / ranks.sum())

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

    def __init__(self, X: Floats, y: Integers) -> None:
        members = np.eye(y.max() + 1)[y]
        reach, prior = math.ceil(math.sqrt(len(y)) / 2), 2 * members.mean(axis=0)
        self.curves = []
        for column in X.T:
            order = np.argsort(column)
            values, first, counts = np.unique(column[order], return_index=True, return_counts=True)
            running = np.vstack([0 * prior, members[order].cumsum(axis=0)])
            start, stop = np.clip([first - reach, first + counts + reach], 0, len(y))
            tally = running[stop] - running[start] + prior
            self.curves.append((values, np.sqrt(tally / tally.sum(axis=1, keepdims=True)).T))

    def __call__(self, X: Floats) -> Floats:
        return np.column_stack(
            [
                np.interp(column, values, share)
                for column, (values, shares) in zip(X.T, self.curves, strict=True)
                for share in shares
            ]
        )
