"""Ways to see the features: a scaling and then a projection, each learned from labelled rows."""

import math
from collections.abc import Sequence

import numpy as np

from ..common import Floats, Integers

_SHRINKAGE = 0.1


class Standardised:
    """Mean 0 and deviation 1."""

    def __init__(self, X: Floats, y: Integers) -> None:
        self.size = np.abs(X).max(axis=0) + ~X.any(axis=0)  # so that no square overflows
        self.centre = np.mean(X / self.size, axis=0)
        self.unit = np.where(np.ptp(X, axis=0) > 0, np.std(X / self.size, axis=0), np.inf)

    def __call__(self, X: Floats) -> Floats:
        return np.asarray((X / self.size - self.centre) / self.unit)


class Ranked:
    """Each value's place among the training rows, standardised."""

    def __init__(self, X: Floats, y: Integers) -> None:
        self.columns = np.sort(X.T)
        self.standardised = Standardised(self._places(X), y)

    def __call__(self, X: Floats) -> Floats:
        return self.standardised(self._places(X))

    def _places(self, X: Floats) -> Floats:
        return np.column_stack(
            [
                np.searchsorted(known, column, "left") + np.searchsorted(known, column, "right")
                for known, column in zip(self.columns, X.T, strict=True)
            ]
        )


class ClassShares:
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


Scaling = Standardised | Ranked | ClassShares

# A projection takes scaled rows and their classes, and gives the matrix that maps a row into view.


def everything(scaled: Floats, y: Integers) -> Floats:
    return np.eye(scaled.shape[1])


def chosen(columns: Sequence[int], scaled: Floats, y: Integers) -> Floats:
    return everything(scaled, y)[:, columns]


def most_relevant(count: int, scaled: Floats, y: Integers) -> Floats:
    return chosen(np.argsort(-_relevance(scaled, y), kind="stable")[:count].tolist(), scaled, y)


def weighted(scaled: Floats, y: Integers) -> Floats:
    return np.diag(_relevance(scaled, y))


def discriminants(scaled: Floats, y: Integers) -> Floats:
    """Fisher's axes, with the covariance shrunk so that wide tables have them too."""
    means = _class_means(scaled, y)
    residuals = scaled - means[y]
    within = residuals.T @ residuals / len(y) + _SHRINKAGE * np.eye(scaled.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(within)).T
    axes = np.linalg.svd(means[y] @ whiten, full_matrices=False).Vh[: len(means) - 1]
    return np.asarray(whiten @ axes.T)


def _relevance(scaled: Floats, y: Integers) -> Floats:
    """Each feature's correlation ratio: the deviation of its class means."""
    return np.asarray(_class_means(scaled, y)[y].std(axis=0))


def _class_means(scaled: Floats, y: Integers) -> Floats:
    return np.array([scaled[y == code].mean(axis=0) for code in range(y.max() + 1)])
