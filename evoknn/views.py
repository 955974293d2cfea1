"""Other ways to see a table's columns: standardised, as ranks, by relevance, or along axes.

Distances, forests and the composite's components all draw on these. A mask named `categorical`
marks the columns that hold codes of categories.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .common import Floats, Integers, Mask, to_digits
from .json_values import floats, integers
from .training import TrainingSet

_KNOTS = 256
_FARTHEST = 1e6  # in deviations; beyond it, a wild value would overflow when squared
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Standardiser:
    """Centres some `columns` and multiplies them by `weights`, for linear algebra.

    A missing number is at the mean, and a category counts as being the first one or not.
    """

    columns: Integers
    categorical: Mask
    centres: Floats
    weights: Floats

    @classmethod
    def learn(cls, X: Floats, categorical: Mask, weights: Floats, most: int) -> Self:
        """Keep the `most` columns of greatest weight, with deviations in proportion to it."""
        count = min(most, max(1, int((weights > 0).sum())))
        columns = np.sort(np.argsort(-weights, kind="stable")[:count])
        chosen, categorical = X[:, columns], categorical[columns]
        values = np.ma.masked_invalid(np.where(categorical, chosen == 0, chosen))
        size = np.abs(values.filled(0)).max(axis=0) + (values.filled(0) == 0).all(axis=0)
        small = values / size  # so that no square overflows
        centres, spreads = small.mean(0).filled(0) * size, small.std(0).filled(0) * size
        weights = weights[columns] / (np.sqrt(np.mean(weights[columns] ** 2)) or 1)
        varies = values.max(axis=0).filled(0) > values.min(axis=0).filled(0)
        return cls(columns, categorical, centres, weights / np.where(varies, spreads, np.inf))

    def __call__(self, X: Floats) -> Floats:
        values = np.where(self.categorical, X[:, self.columns] == 0, X[:, self.columns])
        with np.errstate(over="ignore"):
            return np.nan_to_num((values - self.centres) * self.weights).clip(-_FARTHEST, _FARTHEST)

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": self.columns.tolist(),
            "coded": self.categorical.tolist(),
            "centres": self.centres.tolist(),
            "weights": self.weights.tolist(),
        }

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        columns, categorical = integers(saved["columns"]), np.array(saved["coded"], bool)
        return cls(columns, categorical, floats(saved["centres"]), floats(saved["weights"]))


@dataclass(frozen=True)
class Ranks:
    """Turns numbers into their share of the way up the training rows, which tames long tails."""

    curves: Mapping[int, tuple[Floats, Floats]]  # by column: some values, and their ranks

    @classmethod
    def learn(cls, X: Floats, numeric: Mask) -> Self:
        curves = {place: _curve(X[:, place]) for place in np.flatnonzero(numeric).tolist()}
        return cls({place: curve for place, curve in curves.items() if len(curve[0]) > 2})

    def __call__(self, X: Floats) -> Floats:
        ranked = X.copy()
        for place, curve in self.curves.items():
            ranked[:, place] = np.interp(X[:, place], *curve)
        return ranked

    def to_json(self) -> list[Any]:
        return [
            {"column": column, "values": values.tolist(), "ranks": ranks.tolist()}
            for column, (values, ranks) in self.curves.items()
        ]

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        return cls({c["column"]: (floats(c["values"]), floats(c["ranks"])) for c in saved})


def _curve(column: Floats) -> tuple[Floats, Floats]:
    known = column[~np.isnan(column)]
    values, counts = np.unique(known if known.size else 0.0, return_counts=True)
    knots = np.linspace(0, len(values) - 1, min(len(values), _KNOTS)).round().astype(int)
    return values[knots], ((counts.cumsum() - counts / 2) / counts.sum())[knots]


@dataclass(frozen=True)
class View:
    """What a model sees of the table: some of its columns or their ranks, and then some axes."""

    ranks: Ranks
    columns: Integers
    standardiser: Standardiser
    axes: Floats  # a column of coefficients on the standardised columns for each

    @classmethod
    def of_columns(cls, ranks: Ranks, columns: Integers) -> Self:
        """These columns, and no axes."""
        nothing = Standardiser(np.arange(0), np.zeros(0, bool), np.zeros(0), np.zeros(0))
        return cls(ranks, columns, nothing, np.zeros((0, 0)))

    def __call__(self, X: Floats) -> Floats:
        values = self.ranks(X)
        # einsum sums each row alike, however many there are, so equal rows stay equal.
        along = np.einsum("ij,jk->ik", self.standardiser(values), np.ascontiguousarray(self.axes))
        return np.hstack([values[:, self.columns], along])

    def from_only(self, X: Floats) -> Self:
        """Nearly the same view: with these rows' ranks and centres, and axes of two digits."""
        ranks, old = Ranks({at: _curve(X[:, at]) for at in self.ranks.curves}), self.standardiser
        if not (count := len(old.columns)):
            return replace(self, ranks=ranks)
        own = Standardiser.learn(ranks(X)[:, old.columns], old.categorical, np.ones(count), count)
        standardiser = replace(old, centres=own.centres, weights=to_digits(old.weights, 2))
        axes = to_digits(self.axes.ravel(), 2).reshape(self.axes.shape)
        return replace(self, ranks=ranks, standardiser=standardiser, axes=axes)

    def of(self, data: TrainingSet) -> TrainingSet:
        """The training rows as they are seen."""
        indicators = 0 if self.axes.size else int(np.sum(self.columns >= data.features.shape[1]))
        arrays, signals = (
            np.flatnonzero(np.isin(self.columns, own)).tolist()
            for own in (data.arrays, data.signals)
        )
        return replace(
            data, X=self(data.X), n_indicators=indicators, arrays=arrays, signals=signals
        )

    def to_json(self) -> dict[str, Any]:
        """The ranks are left out, since several views share them."""
        return {
            "ranked": bool(self.ranks.curves),
            "columns": self.columns.tolist(),
            "coordinates": self.standardiser.to_json(),
            "axes": self.axes.T.tolist(),
        }

    @classmethod
    def from_json(cls, saved: Any, ranks: Ranks) -> Self:
        standardiser = Standardiser.from_json(saved["coordinates"])
        axes = floats(saved["axes"]).reshape(len(saved["axes"]), len(standardiser.columns)).T
        ranks = ranks if saved["ranked"] else Ranks({})
        return cls(ranks, integers(saved["columns"]), standardiser, axes)


def informative(X: Floats, categorical: Mask) -> Integers:
    """The columns that are neither constant nor a new category in each row; or else the first."""
    counts = np.array([len(np.unique(column)) for column in X.T])
    useful = (counts > 1) & ~(categorical & (counts == len(X)))
    return np.flatnonzero(useful) if useful.any() else np.arange(1)


def relevance(X: Floats, categorical: Mask, y: Integers, counts: Floats | None = None) -> Floats:
    """A positive weight for each column, from how the classes differ in its level and its spread.

    A column that says nothing alone may matter beside others, so it keeps about twice what chance
    would give it. The larger the table, the less that is. `counts` are the rows' weights.
    """
    counts = np.ones(len(y)) if counts is None else counts
    # The share of a column's variance that random classes explain.
    chance = max(y.max(), 1) / len(y)
    shares, terms = shares_explained(X, categorical, y, counts)
    weights = np.sqrt(np.maximum(shares - (terms - 2) * chance, 0) + 2 * chance)
    return np.asarray(weights / weights.mean())


def shares_explained(
    X: Floats, categorical: Mask, y: Integers, counts: Floats
) -> tuple[Floats, Floats]:
    """How much of each column the classes explain, as a sum of shares; and how many shares.

    A number has one for its level and one for its spread, and categories one for each but the last.
    """
    found = []
    for column, is_category in zip(X.T, categorical, strict=True):
        if is_category:
            codes = np.unique(column, return_inverse=True)[1]
            found.append((_chi_squared(codes, y, counts), codes.max()))
        else:
            ranks = centred_ranks(column, counts)
            found.append((_explained(ranks, y, counts) + _explained(ranks**2, y, counts), 2))
    shares, terms = np.array(found).T
    return shares, terms


def centred_ranks(column: Floats, counts: Floats) -> Floats:
    codes = np.unique(column, return_inverse=True)[1]
    sizes = np.bincount(codes, counts)
    return np.asarray((sizes.cumsum() - sizes / 2)[codes] - sizes.sum() / 2)


def _explained(values: Floats, y: Integers, counts: Floats) -> float:
    """The share of the values' variance that lies between the classes' means."""
    if not np.ptp(values):
        return 0.0
    values = values - np.average(values, weights=counts)
    means = np.bincount(y, values * counts) / np.bincount(y, counts)
    return float(counts @ means[y] ** 2 / (counts @ values**2))


def _chi_squared(codes: Integers, y: Integers, counts: Floats) -> float:
    """Chi-squared over the number of rows: what `_explained` gives, summed over all codings."""
    tally = np.zeros((codes.max() + 1, y.max() + 1))
    np.add.at(tally, (codes, y), counts)
    return float((tally**2 / tally.sum(axis=0) / tally.sum(axis=1, keepdims=True)).sum() - 1)


def between_neighbours(
    Z: Floats, y: Integers, counts: Floats, shrink: float
) -> tuple[Floats, Floats]:
    """Discriminants of each row's steps to near rows of its own class and of the nearest other.

    These follow curved borders, which Fisher's, between the classes' means, cannot show. It takes
    centred rows, and how far to `shrink` a scatter towards a sphere. It gives the axes as columns,
    and their merits.
    """
    squares = (Z**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * Z @ Z.T, 0))
    np.fill_diagonal(distances, distances.max())  # a lone row is its own neighbour, but no near one
    within, reach, centres = np.zeros((Z.shape[1],) * 2), [], []
    for code in range(y.max() + 1):
        members = np.flatnonzero(y == code)
        count = min(_NEIGHBOURS, len(members))
        nearest = members[distances[:, members].argpartition(count - 1, axis=1)[:, :count]]
        reach.append(np.take_along_axis(distances, nearest, axis=1).mean(axis=1))
        centres.append(Z[nearest].mean(axis=1))
        steps = (Z[members, None] - Z[nearest[members]]).reshape(-1, Z.shape[1])
        within += scatter(steps, counts[members].repeat(count)) * counts[members].sum()
    rows, others = np.arange(len(y)), np.array(reach) + 1e-12
    own, others[y, rows] = others[y, rows], np.inf
    border = np.minimum(own / others.min(axis=0), 1) ** 2  # rows deep in their class say little
    between = scatter(Z - np.array(centres)[others.argmin(axis=0), rows], counts * border)
    axes, ratios = discriminants(within / (within.diagonal().mean() or 1), between, shrink)
    return axes, ratios**0.5


def principal_axes(Z: Floats, counts: Floats, least: float) -> Floats:
    """Those of Mahalanobis's distance, as columns, but for any of less than the `least` variance.

    Along them a row stands out if it breaks a correlation.
    """
    variances, directions = np.linalg.eigh(scatter(Z, counts))
    kept = variances > least
    return np.asarray((directions[:, kept] / np.sqrt(variances[kept]))[:, ::-1])


def scatter(offsets: Floats, counts: Floats) -> Floats:
    return np.asarray((offsets.T * counts) @ offsets / (counts.sum() or 1))


def discriminants(within: Floats, between: Floats, shrink: float) -> tuple[Floats, Floats]:
    """Axes of unit scatter `within`, by their scatter `between`, as a share of the largest."""
    variances, directions = np.linalg.eigh(within + shrink * np.eye(len(within)))
    whiten = directions / np.sqrt(variances)
    ratios, rotation = np.linalg.eigh(whiten.T @ between @ whiten)
    return (whiten @ rotation)[:, ::-1], np.maximum(ratios[::-1] / (ratios[-1] or 1), 1e-6)
