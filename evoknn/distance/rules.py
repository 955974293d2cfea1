"""From nearest distances to a class and to probabilities: the k-Mean and majority-vote rules."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Integers, Mask

# Distances this close are tied: (1 + 2 + 3) / 3 and (2 + 2 + 2) / 3 must not differ by rounding.
_TIE, _SINGLE_TIE = 1e-9, 1e-6
_BETAS = 2.0 ** np.arange(-1, 6.5, 0.5)


class Decision(ABC):
    """A rule applied to the distances of the nearest rows, by class, rank and row.

    Ties go to the tied class with the nearest single row, then to the first class.
    """

    def __init__(self, nearest: NDArray[Any]) -> None:
        self.tie = _SINGLE_TIE if nearest.dtype == np.float32 else _TIE
        distances = nearest.astype(float)
        self.real = distances < np.inf  # a class may have fewer than k rows to offer
        leaders = self._leaders(distances) & self.real[:, 0]
        closest = np.where(leaders, distances[:, 0], np.inf)
        self.winners: Integers = (leaders & self._is_smallest(closest)).argmax(axis=0)

    def _is_smallest(self, values: Floats) -> Mask:
        return np.asarray(values <= values.min(axis=0) * (1 + self.tie))

    @abstractmethod
    def _leaders(self, distances: Floats) -> Mask:
        """By class and row, whether the class is best or tied for best."""

    @abstractmethod
    def _support(self, beta: float) -> Floats:
        """By class and row, probabilities up to a factor."""

    def fit_beta(self, truth: Integers) -> float:
        """The sharpness at which probabilities best match `truth`, for a rule that has one."""
        return 1.0

    def proba(self, beta: float) -> Floats:
        """By row and class, probabilities whose argmax is the winner, in ties too."""
        support = self._support(beta)
        support /= support.sum(axis=0)
        rivals = support.copy()
        rivals[self.winners, np.arange(len(self.winners))] = 0
        close = np.flatnonzero(rivals.max(axis=0) >= support.max(axis=0) * (1 - _TIE))
        support[self.winners[close], close] = support.max(axis=0)[close] * (1 + _TIE)
        return np.asarray((support / support.sum(axis=0)).T)


class KMean(Decision):
    """The class with the smallest mean distance d wins, and `p(class) ∝ d ** -beta`."""

    def _leaders(self, distances: Floats) -> Mask:
        counts, totals = self.real.sum(axis=1), np.where(self.real, distances, 0).sum(axis=1)
        means = np.divide(totals, counts, out=np.full(totals.shape, np.inf), where=counts > 0)
        self.means, leaders = means, self._is_smallest(means)
        # Relative to the best class, which is then 1 even at a distance of 0 or infinity.
        self.closeness = np.divide(
            means.min(axis=0), means, out=np.ones_like(means), where=~leaders
        )
        return leaders

    def _support(self, beta: float) -> Floats:
        return np.asarray(self.closeness**beta)

    def fit_beta(self, truth: Integers) -> float:
        # By Brier score: log loss is infinite when a row has a duplicate in another class.
        own = truth * len(truth) + np.arange(len(truth))
        losses = np.empty(len(_BETAS))
        for first in 0, 1:  # every second beta is twice the last, and squaring is quick
            support = self._support(_BETAS[first])
            for place in range(first, len(_BETAS), 2):
                np.putmask(support, support < 1e-50, 0)  # subnormal floats are slow
                total, squares = support.sum(axis=0), support * support
                losses[place] = (
                    (squares.sum(axis=0) / total - 2 * support.take(own)) / total
                ).sum()
                support = squares
        return float(_BETAS[losses.argmin()])

    def slopes(self, truth: Integers, beta: float) -> Floats:
        """By class and row, the slope of the Brier score in the logarithm of the mean distance."""
        proba = self._support(beta)
        proba /= proba.sum(axis=0)
        errors = proba - (truth == np.arange(len(proba))[:, None])
        return np.asarray(2 * beta * proba * ((errors * proba).sum(axis=0) - errors))


class Vote(Decision):
    """The k nearest rows vote, and a class's probability is its share of the votes."""

    def _leaders(self, distances: Floats) -> Mask:
        _, k, rows = distances.shape
        last = np.partition(distances.reshape(-1, rows), k - 1, axis=0)[k - 1]
        inside = (distances < last * (1 - self.tie)).sum(axis=1)
        level = (self.real & (distances <= last * (1 + self.tie))).sum(axis=1) - inside
        # Rows tied for the last places are seated class by class, so row order cannot matter.
        seats = k - inside.sum(axis=0) - (level.cumsum(axis=0) - level)
        self.votes = inside + np.clip(seats, 0, level)
        return np.asarray(self.votes == self.votes.max(axis=0))

    def _support(self, beta: float) -> Floats:
        return np.array(self.votes, dtype=float)


RULES: dict[str, type[Decision]] = {"mean": KMean, "vote": Vote}
