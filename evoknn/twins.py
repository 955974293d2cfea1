"""A row that equals training rows follows them, as far as equal rows agreed in training.

Equal rows are often one case that was entered twice, and so tell more than any neighbour. The
rule's prediction is a prior for the mean of their targets, as in a model with random effects.
"""

import math

import numpy as np

from .common import Floats, Integers
from .training import TrainingSet


def agreement_of(rows: TrainingSet, held_out: Floats) -> float:
    """The correlation of two equal rows' errors, less two standard errors of it; at least 0."""
    if rows.repeats is None:
        return 0
    cells, misses = _cells(rows.X), rows.outputs - held_out
    sizes = np.bincount(cells, rows.repeats)
    misses /= np.abs(misses).max() or 1  # so that no square overflows
    sums = np.array([np.bincount(cells, rows.repeats * line) for line in misses.T])
    squares, shared = np.bincount(cells, rows.repeats * (misses**2).sum(axis=1)), sizes > 1
    if not (total := (squares / sizes)[shared].sum()):
        return 0
    products = ((sums**2).sum(axis=0) - squares)[shared] / (sizes * (sizes - 1))[shared]
    return max(float(products.sum() / total) - 2 / math.sqrt(shared.sum()), 0)


class Twins:
    """The training rows of each set of values: their number, and their mean target."""

    def __init__(self, rows: TrainingSet, agreement: float) -> None:
        self.keys, cells = np.unique(_keys(rows.X), return_inverse=True)
        self.sizes, weights = np.bincount(cells, rows.repeats), np.bincount(cells, rows.counts)
        sums = [np.bincount(cells, rows.counts * line) for line in rows.outputs.T]
        self.means = (np.array(sums) / weights).T
        self.shares = self.sizes * agreement / (self.sizes * agreement + 1 - agreement)

    def find(self, X: Floats) -> tuple[Integers, Floats]:
        """For each row, its set of training rows, and their share in its prediction: 0 for none."""
        places = self.keys.searchsorted(keys := _keys(X)).clip(max=len(self.keys) - 1)
        return places, np.where(self.keys[places] == keys, self.shares[places], 0)

    def followed(self, X: Floats, outputs: Floats) -> Floats:
        places, shares = self.find(X)
        return np.asarray(outputs + shares[:, None] * (self.means[places] - outputs))


def _keys(X: Floats) -> Floats:
    """Each row as bytes, which are the same for every missing value, and for 0 and -0."""
    values = np.ascontiguousarray(np.where(np.isnan(X), np.nan, X + 0.0))
    return values.view(f"V{8 * X.shape[1]}").ravel()


def _cells(X: Floats) -> Integers:
    return np.unique(_keys(X), return_inverse=True)[1]
