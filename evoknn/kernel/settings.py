"""Choose the kernel's width and ridge by leave-one-out, and turn its scores into probabilities."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..common import Floats
from ..distance.calibration import with_doubt
from ..training import TrainingSet
from .ridge import solve_exactly

# A width is a multiple of the median distance, and a ridge of the rows' mean weight.
_WIDTH_STEP, _WIDTH_STEPS = 3, range(-4, 5)
_FIRST_RIDGE, _RIDGE_STEP, _RIDGE_STEPS = 0.1, 4, range(-8, 6)
_LEAST_GAIN = 0.005  # the share of the error that a step of the ridge must remove
_WIDTH_MARGIN = 1.5  # the standard errors that a step of the width must gain
_HEAVIEST = 20  # times the median weight: one heavier row would make the choice alone
_KNEE = 0.1  # below this score, a class's probability falls off exponentially
_BETAS = 2 ** np.arange(-2, 3.1, 0.25)


class Choice(NamedTuple):
    width: float
    ridge: float
    errors: Floats  # of each row when it is held out, times its weight

    def beats(self, other: "Choice") -> bool:
        """Whether its errors on the same rows are lower by some standard errors, or by a third.

        Where a few rows make nearly all of the error, no gain is many standard errors.
        """
        gains = other.errors - self.errors
        needed = min(_WIDTH_MARGIN * gains.std() * math.sqrt(len(gains)), other.errors.sum() / 3)
        return bool(gains.sum() > needed + 1e-12)


def similarity(distances: Floats, width: float) -> Floats:
    with np.errstate(over="ignore"):
        exponents = distances / -width
    # Products of tinier numbers would be subnormal, and so slow.
    return np.exp(np.maximum(exponents, -100, out=exponents), out=exponents)


def typical(distances: Floats) -> float:
    """The median distance between rows that differ."""
    some = distances[:: 1 + len(distances) // 64]
    positive = some[(some > 0) & (some < np.inf)]
    return float(np.median(positive)) if positive.size else 1


def choose_width_and_ridge(distances: Floats, data: TrainingSet) -> Choice:
    """Walk downhill from the usual values.

    Most widths do about as well, and the best of them is mostly luck. So the width moves only if
    the rows clearly ask for it.
    """
    median, outputs = typical(distances), data.outputs / (np.ptp(data.outputs) or 1)
    weights = np.minimum(data.counts, _HEAVIEST * np.median(data.counts))

    @cache
    def kernel(width_step: int) -> Floats:
        return similarity(distances, median * _WIDTH_STEP**width_step)

    @cache
    def at(width_step: int, ridge_step: int) -> Choice:
        ridge = _FIRST_RIDGE * _RIDGE_STEP**ridge_step * float(weights.mean())
        misses = solve_exactly(kernel(width_step), outputs, data, ridge)[1] - outputs
        return Choice(median * _WIDTH_STEP**width_step, ridge, weights * (misses**2).sum(axis=1))

    def with_best_ridge(width_step: int, first: int) -> tuple[int, int]:
        ridge_step = first
        for step in 1, -1:
            while ridge_step + step in _RIDGE_STEPS and (ridge_step - first) * step >= 0:
                old, new = (at(width_step, f).errors.sum() for f in (ridge_step, ridge_step + step))
                if new >= (1 - _LEAST_GAIN) * old:
                    break
                ridge_step += step
        return width_step, ridge_step

    width_step, ridge_step = with_best_ridge(0, 0)
    for step in -1, 1:
        while width_step + step in _WIDTH_STEPS and width_step * step >= 0:
            # A wider kernel varies less, so it needs less ridge.
            other = (
                width_step + step,
                min(max(ridge_step - step, _RIDGE_STEPS[0]), _RIDGE_STEPS[-1]),
            )
            if not at(*other).beats(at(width_step, ridge_step)):
                break
            width_step, ridge_step = with_best_ridge(*other)
    return at(width_step, ridge_step)


def probabilities(scores: Floats, beta: float, doubt: float) -> Floats:
    """A class's score is a least-squares estimate of its probability: too mild, and maybe below 0.

    So it is bent to be positive, and raised to the power `beta`. The classes keep their order.
    """
    return _sharpened(_bent(scores), beta, doubt)


def best_beta(scores: Floats, rows: TrainingSet, doubt: float) -> float:
    """The power with the least log loss. A weak prior matters where no row is wrong."""
    bent, own = _bent(scores), (np.arange(len(rows)), rows.y)
    weights = rows.counts * rows.evidence / rows.counts.sum()

    def loss(beta: float) -> float:
        return float(math.log(beta) ** 2 / 2 - weights @ np.log(_sharpened(bent, beta, doubt)[own]))

    return float(min(_BETAS, key=loss))


def _bent(scores: Floats) -> Floats:
    positive = np.logaddexp(0, np.maximum(scores / _KNEE, -50))
    return np.asarray(positive / positive.max(axis=1, keepdims=True))


def _sharpened(support: Floats, beta: float, doubt: float) -> Floats:
    powers = support**beta
    return with_doubt(powers / powers.sum(axis=1, keepdims=True), doubt)
