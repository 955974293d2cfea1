"""The default components: weighted votes of neighbours, in varied views of the features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..common import Floats, Integers, listing
from . import views

_NEIGHBOURS = (3, 9, 27)
_RANDOM_SUBSETS = 2

Projection = Callable[[Floats, Integers], Floats]


@dataclass(repr=False)
class NeighbourVote:
    """The k nearest rows by Manhattan distance vote, the nearest with weight k and the last with 1.

    The scaling and the projection are learned in `fit`, so nothing leaks into out-of-fold scores.
    """

    k: int
    scaling: type[views.Scaling]
    projection: Projection
    description: str
    seed: int
    features: Sequence[str]

    def fit(self, X: Floats, y: NDArray[Any]) -> Self:
        # Shuffled, so that a file sorted by class does not decide between equidistant rows.
        order = np.random.default_rng(self.seed).permutation(len(y))
        X, self._y = np.ascontiguousarray(X)[order], np.unique(y, return_inverse=True)[1][order]
        self._scale = self.scaling(X, self._y)
        scaled = self._scale(X)
        self._matrix = self.projection(scaled, self._y)
        self._index = KDTree(scaled @ self._matrix, leafsize=32)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        places = np.arange(1, min(self.k, len(self._y)) + 1)
        _, neighbours = self._index.query(self._scale(np.asarray(X)) @ self._matrix, places, p=1)
        votes = [(self._y[neighbours] == code) @ places[::-1] for code in range(self._y.max() + 1)]
        return np.asarray(np.column_stack(votes) / places.sum())

    def __repr__(self) -> str:
        """`{chosen}` in the description stands for the features that the projection picks."""
        picks = self._matrix.argmax(axis=0) if hasattr(self, "_matrix") else []
        chosen = [self.features[index] for index in picks if "{chosen}" in self.description]
        view = self.description.replace("{chosen}", listing(chosen, most=30) or "not yet chosen")
        return f"vote of {self.k} neighbours on {view}"


def default_votes(features: Sequence[str], rng: Random) -> dict[str, NeighbourVote]:
    settings: dict[str, tuple[type[views.Scaling], Projection, str]] = {}
    for name, (projection, text) in _projections(len(features), rng).items():
        settings[f"std_{name}"] = views.Standardised, projection, f"{text} (standardised)"
        settings[f"rank_{name}"] = views.Ranked, projection, f"{text} (as ranks)"
    settings["shares"] = views.ClassShares, views.everything, "each feature's local class shares"
    return {
        f"vote{k}_{name}": NeighbourVote(k, *setting, rng.getrandbits(32), features)
        for name, setting in settings.items()
        for k in _NEIGHBOURS
    }


def _projections(width: int, rng: Random) -> dict[str, tuple[Projection, str]]:
    half = math.ceil(width / 2)
    found: dict[str, tuple[Projection, str]] = {"all": (views.everything, "all features")}
    if width == 1:
        return found
    found["weighted"] = views.weighted, "features weighted by how well each separates the classes"
    found["lda"] = views.discriminants, "the LDA axes, which best separate the classes"
    for count in half, math.ceil(width / 4):
        text = "what best separates the classes: {chosen}"
        found[f"top{count}"] = partial(views.most_relevant, count), text
    for number in range(1, _RANDOM_SUBSETS + 1):
        subset = sorted(rng.sample(range(width), half))
        found[f"subset{number}"] = partial(views.chosen, subset), "a random half: {chosen}"
    return found
