"""How much each column says of the classes, taken alone."""

from collections.abc import Iterable

import numpy as np

from ..common import Floats, Integers
from .operators import MISMATCH, Difference


def informative(X: Floats, kinds: Iterable[Difference]) -> Integers:
    """The columns that are neither constant nor a new category in each row; or else the first."""
    counts = (len(np.unique(column)) for column in X.T)
    useful = [
        n > 1 and (n < len(X) or kind != MISMATCH) for n, kind in zip(counts, kinds, strict=True)
    ]
    return np.flatnonzero(useful) if any(useful) else np.arange(1)


def relevance(X: Floats, kinds: Iterable[Difference], y: Integers) -> Floats:
    """A positive weight for each column, from how the classes differ in its level and its spread.

    A column that says nothing alone may matter beside others, so it keeps about twice what chance
    would give it. The larger the table, the less that is.
    """
    # The share of a column's variance that random classes explain.
    chance = max(y.max(), 1) / len(y)
    shares = [
        max(_of_categories(column, y) - (len(np.unique(column)) - 3) * chance, 0)
        if kind == MISMATCH
        else _of_numbers(column, y)
        for column, kind in zip(X.T, kinds, strict=True)
    ]
    weights = np.sqrt(np.array(shares) + 2 * chance)
    return np.asarray(weights / weights.mean())


def _of_numbers(column: Floats, y: Integers) -> float:
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[codes] - len(column) / 2
    return _explained(ranks, y) + _explained(ranks**2, y)


def _explained(values: Floats, y: Integers) -> float:
    means = np.bincount(y, values) / np.bincount(y)
    return float(means[y].var() / values.var()) if np.ptp(values) else 0.0


def _of_categories(column: Floats, y: Integers) -> float:
    """Chi-squared over the number of rows: what `_explained` gives, summed over all codings."""
    codes = np.unique(column, return_inverse=True)[1]
    tally = np.zeros((codes.max() + 1, y.max() + 1))
    np.add.at(tally, (codes, y), 1)
    return float((tally**2 / tally.sum(axis=0) / tally.sum(axis=1, keepdims=True)).sum() - 1)
