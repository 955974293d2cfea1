"""The default components: weighted votes of neighbours, in varied views of the features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .._common import Floats, Integers, listing

_NEIGHBOURS = (3, 9, 27)
_RANDOM_SUBSETS = 2
_SHRINKAGE = 0.1

# From scaled training rows and their classes, the matrix that maps a row into the view.
Projection = Callable[[Floats, Integers], Floats]


@dataclass(frozen=True)
class View:
    name: str
    description: str
    project: Projection


class NeighbourVote:
    """The k nearest rows by Manhattan distance vote, the nearest with weight k and the last with 1.

    Features are standardised, or replaced by their `ranks`, and then projected by the `view`.
    Everything is learned in `fit`, so that nothing leaks into out-of-fold scores.
    """

    def __init__(self, k: int, ranks: bool, view: View, seed: int) -> None:
        self.k, self.ranks, self.view, self.seed = k, ranks, view, seed

    def fit(self, X: Floats, y: NDArray[Any]) -> Self:
        # Shuffled, so that a file sorted by class does not decide between equidistant rows.
        order = np.random.default_rng(self.seed).permutation(len(y))
        X, self._y = np.asarray(X)[order], np.unique(y, return_inverse=True)[1][order]
        self._sorted = np.sort(X, axis=0) if self.ranks else None
        values = self._ranked(X)
        self._centre, spread = values.mean(axis=0), values.std(axis=0)
        self._unit = np.where(np.ptp(values, axis=0) > 0, spread, np.inf)
        scaled = (values - self._centre) / self._unit
        self._projection = self.view.project(scaled, self._y)
        self._index = KDTree(scaled @ self._projection, leafsize=32)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        scaled = (self._ranked(np.asarray(X)) - self._centre) / self._unit
        places = np.arange(1, min(self.k, len(self._y)) + 1)
        _, neighbours = self._index.query(scaled @ self._projection, places, p=1)
        votes = [(self._y[neighbours] == code) @ places[::-1] for code in range(self._y.max() + 1)]
        return np.asarray(np.column_stack(votes) / places.sum())

    def _ranked(self, X: Floats) -> Floats:
        if self._sorted is None:
            return X
        return np.column_stack(
            [
                np.searchsorted(known, column, "left") + np.searchsorted(known, column, "right")
                for known, column in zip(self._sorted.T, X.T, strict=True)
            ]
        )

    def __repr__(self) -> str:
        scaling = "ranked" if self.ranks else "standardised"
        return f"vote of {self.k} neighbours; {scaling}; {self.view.description}"


def default_votes(features: Sequence[str], rng: Random) -> dict[str, NeighbourVote]:
    width = len(features)
    views = [View("all", "all features", partial(_chosen, range(width)))]
    if width > 1:
        views += [
            View("weighted", "features weighted by how well each separates the classes", _weighted),
            View("lda", "the axes that best separate the classes (LDA)", _discriminants),
        ]
        for count in sorted({math.ceil(width / 2), math.ceil(width / 4)}):
            description = f"the {count} feature(s) that best separate the classes"
            views.append(View(f"top{count}", description, partial(_top, count)))
        for number in range(1, _RANDOM_SUBSETS + 1):
            subset = sorted(rng.sample(range(width), math.ceil(width / 2)))
            description = f"features {listing([features[i] for i in subset], 30)}"
            views.append(View(f"subset{number}", description, partial(_chosen, subset)))
    return {
        f"vote{k}_{'rank' if ranks else 'std'}_{view.name}": NeighbourVote(
            k, ranks, view, rng.getrandbits(32)
        )
        for view, ranks, k in product(views, (False, True), _NEIGHBOURS)
    }


def _chosen(columns: Sequence[int], scaled: Floats, y: Integers) -> Floats:
    return np.eye(scaled.shape[1])[:, columns]


def _top(count: int, scaled: Floats, y: Integers) -> Floats:
    return _chosen(np.argsort(-_relevance(scaled, y), kind="stable")[:count].tolist(), scaled, y)


def _weighted(scaled: Floats, y: Integers) -> Floats:
    return np.diag(_relevance(scaled, y))


def _relevance(scaled: Floats, y: Integers) -> Floats:
    """Each feature's correlation ratio: the deviation of its class means."""
    return np.asarray(_class_means(scaled, y)[y].std(axis=0))


def _discriminants(scaled: Floats, y: Integers) -> Floats:
    means = _class_means(scaled, y)
    residuals = scaled - means[y]
    within = residuals.T @ residuals / len(y) + _SHRINKAGE * np.eye(scaled.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(within)).T
    axes = np.linalg.svd(means[y] @ whiten, full_matrices=False).Vh[: len(means) - 1]
    return np.asarray(whiten @ axes.T)


def _class_means(scaled: Floats, y: Integers) -> Floats:
    return np.array([scaled[y == code].mean(axis=0) for code in range(y.max() + 1)])
