"""Find directions, in few coordinates, along which rows of different classes lie far apart.

Among columns, such a direction is a sum like `a - 2 * b + c`. Among their logarithms it is a
product of powers, like `a * b / c ** 2`. It is solved for whole, so it is found even where no part
of it helps alone.
"""

from collections.abc import Iterator
from itertools import combinations
from random import Random
from typing import NamedTuple

import numpy as np

from ..common import Floats, Integers, to_digits
from ..distance.metric import Gradient
from ..views import scatter

_SHRINKAGE = 0.003
_LONGEST_GROWN = 4
_TWO_CLASS_RATE = 0.7
_LARGEST_WHOLE = 4
_ROUNDING_LOSS = 0.04  # the share of a direction's variance that whole numbers may miss


class Scatters(NamedTuple):
    """A good direction makes the first of these scatter matrices large beside the second."""

    signal: Floats
    total: Floats


def neighbour_scatters(Z: Floats, gradient: Gradient) -> Scatters:
    """Of the neighbours that should be farther apart, and of all. `Z` is by row and coordinate."""
    steps = gradient.pairs.steps(Z)
    slopes = gradient.slopes / np.sqrt(np.einsum("ij,ij->i", steps, steps) + 1e-12)
    return Scatters((steps.T * np.maximum(-slopes, 0)) @ steps, (steps.T * np.abs(slopes)) @ steps)


def class_scatters(Z: Floats, gradient: Gradient, rng: Random) -> Scatters:
    """Of the classes' means and of all rows, as for Fisher's discriminant.

    A numeric target's classes are ranges of it. Of many true classes, it is mostly two that count:
    two that the distance confuses. Pairs have no classes, but the steps within matches are those
    within a class.
    """
    index = (pairs := gradient.pairs).index
    if index.data.partners is not None:
        steps, y = pairs.steps(Z), index.data.y[pairs.rows]
        weights = index.data.counts[pairs.rows]
        apart, matched = (scatter(steps, weights * (y == code)) for code in (0, 1))
        return Scatters(apart, apart + matched)
    strata = index.data.strata[index.sources]
    members = (strata == np.arange(strata.max() + 1)[:, None]) * index.weights
    ours, theirs = index.data.strata[pairs.rows], pairs.classes
    confusion = np.maximum(-gradient.slopes, 0) * (ours != theirs)
    if len(index.data.labels) > 2 and confusion.any() and rng.random() < _TWO_CLASS_RATE:
        (pair,) = rng.choices(range(len(confusion)), confusion.tolist())
        members = members[[ours[pair], theirs[pair]]]
    weights, sizes = members.sum(axis=0), members.sum(axis=1)
    centred = Z - weights @ Z / weights.sum()
    sums = members @ centred
    return Scatters((sums.T / np.maximum(sizes, 1e-12)) @ sums, (centred.T * weights) @ centred)


def sparse_directions(scatters: Scatters, longest: int) -> Iterator[tuple[Integers, Floats]]:
    """Good sets of at most `longest` coordinates, each with its best direction.

    They come from dropping the least needed of all, and from adding to the best pairs.
    """
    signal, total = scatters
    count = len(total)
    total = total + (_SHRINKAGE * total.trace() / count + 1e-100) * np.eye(count)

    def solve(sets: Integers) -> tuple[Floats, Floats, Floats]:
        """For each set: the signal's best share, its direction, and each coordinate's noise."""
        pick = sets[:, :, None], sets[:, None, :]
        whiten = np.linalg.inv(np.linalg.cholesky(total[pick]))
        shares, axes = np.linalg.eigh(whiten @ signal[pick] @ whiten.swapaxes(1, 2))
        return shares[:, -1], np.einsum("sij,si->sj", whiten, axes[:, :, -1]), (whiten**2).sum(1)

    places = np.arange(count)
    while len(places) > 1:
        _, (direction,), (noise,) = solve(places[None])
        if len(places) <= longest:
            yield places, direction
        places = places[np.sort(np.argsort(direction**2 / noise)[max(1, len(places) // 4) :])]

    sets: list[tuple[int, ...]] = list(combinations(range(count), 2))
    width = 4
    while sets and len(sets[0]) <= min(longest, _LONGEST_GROWN):
        shares, directions, _ = solve(np.array(sets))
        best = np.argsort(-shares, kind="stable")[:width].tolist()
        yield from ((np.array(sets[place]), directions[place]) for place in best)
        grown = ({*sets[place], new} for place in best for new in range(count))
        sets, width = sorted({tuple(sorted(s)) for s in grown if len(s) > len(sets[0])}), 2


def roundings(direction: Floats, deviations: Floats, are_exponents: bool) -> Iterator[Floats]:
    """Coefficients in the data's own units: in two digits, and as whole numbers if near those."""
    coefficients = direction / deviations
    ratios = coefficients / coefficients[np.abs(coefficients).argmax()]
    if are_exponents:
        yield to_digits(ratios, 2).round(2)
    else:
        yield to_digits(coefficients / coefficients[np.abs(direction).argmax()], 2)
    for largest in range(1, _LARGEST_WHOLE + 1):
        if (whole := (largest * ratios).round()).all():
            miss = (whole / largest / ratios - 1) * direction
            if miss @ miss < _ROUNDING_LOSS * (direction @ direction):
                yield whole
                return
