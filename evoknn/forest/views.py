"""What one member of a forest sees of the table: some of its columns, or their ranks, and axes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..common import Floats, Integers, Mask, fresh_name
from ..distance.operators import ABSOLUTE, MISMATCH, Difference

_KNOTS = 256
_FARTHEST = 1e6  # in deviations; beyond it, a wild value would overflow when squared


@dataclass(frozen=True)
class Ranks:
    """Turns numbers into their share of the way up the training rows, which tames long tails."""

    curves: Mapping[int, tuple[Floats, Floats]]  # by column: some values, and their ranks

    @classmethod
    def of(cls, X: Floats, kinds: Mapping[str, Difference]) -> Self:
        curves = {}
        for place, (column, kind) in enumerate(zip(X.T, kinds.values(), strict=True)):
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            if kind == ABSOLUTE and len(values) > 2:
                knots = (
                    np.linspace(0, len(values) - 1, min(len(values), _KNOTS)).round().astype(int)
                )
                curves[place] = (
                    values[knots],
                    ((counts.cumsum() - counts / 2) / counts.sum())[knots],
                )
        return cls(curves)

    def __call__(self, X: Floats) -> Floats:
        ranked = X.copy()
        for place, curve in self.curves.items():
            ranked[:, place] = np.interp(X[:, place], *curve)
        return ranked


@dataclass(frozen=True)
class Coordinates:
    """Standardises `columns` and multiplies them by `weights`, for linear algebra.

    A missing number is at the mean, and a category counts as being the first one or not.
    """

    columns: Integers
    coded: Mask
    centres: Floats
    weights: Floats

    @classmethod
    def of(cls, X: Floats, kinds: Mapping[str, Difference], weights: Floats, most: int) -> Self:
        """For the `most` columns of greatest weight. A user's own differences have no place."""
        coded, plain = (
            np.array([k == kind for k in kinds.values()]) for kind in (MISMATCH, ABSOLUTE)
        )
        weights = weights * (coded | plain)
        columns = np.sort(
            np.argsort(-weights, kind="stable")[: min(most, max(1, (weights > 0).sum()))]
        )
        values = np.ma.masked_invalid(np.where(coded[columns], X[:, columns] == 0, X[:, columns]))
        size = np.abs(values.filled(0)).max(axis=0) + (values.filled(0) == 0).all(axis=0)
        centres, spreads = (
            s.filled(0) * size for s in ((values / size).mean(0), (values / size).std(0))
        )
        weights = weights[columns] / (np.sqrt(np.mean(weights[columns] ** 2)) or 1)
        varies = values.max(axis=0).filled(0) > values.min(axis=0).filled(0)
        return cls(columns, coded[columns], centres, weights / np.where(varies, spreads, np.inf))

    def __call__(self, X: Floats) -> Floats:
        values = np.where(self.coded, X[:, self.columns] == 0, X[:, self.columns])
        with np.errstate(over="ignore"):
            return np.nan_to_num((values - self.centres) * self.weights).clip(-_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class View:
    ranks: Ranks
    columns: Integers
    coordinates: Coordinates
    axes: Floats  # a column of coefficients on the coordinates for each

    def __call__(self, X: Floats) -> Floats:
        values = self.ranks(X)
        # einsum sums each row alike, however many there are, so equal rows stay equal.
        along = np.einsum("ij,jk->ik", self.coordinates(values), np.ascontiguousarray(self.axes))
        return np.hstack([values[:, self.columns], along])

    def inputs(self, kinds: Mapping[str, Difference]) -> list[str]:
        """The names of the table's columns, once they are ranked."""
        names = list(kinds)
        for place in self.ranks.curves:
            names[place] = fresh_name(f"rank of {names[place]}", names)
        return names

    def differences(self, kinds: Mapping[str, Difference]) -> dict[str, Difference]:
        """The names and kinds of this view's columns."""
        names, listed = self.inputs(kinds), list(kinds.values())
        axes = (fresh_name(f"axis{number + 1}", names) for number in range(self.axes.shape[1]))
        return {names[c]: listed[c] for c in self.columns} | dict.fromkeys(axes, ABSOLUTE)
