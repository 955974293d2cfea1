"""From nearest distances to a class and to probabilities: the k-Mean and majority-vote rules."""

from abc import ABC, abstractmethod

import numpy as np

from .._common import Floats, Integers, Mask

# Distances this close are tied: (1 + 2 + 3) / 3 and (2 + 2 + 2) / 3 must not differ by rounding.
_TIE = 1e-9
_BETAS = 2.0 ** np.arange(-1, 6.5, 0.5)


class Decision(ABC):
    """A rule applied to `distances[class, row, rank]`, of which `counts[class, row]` are real.

    Ties go to the tied class with the nearest single row, then to the first class.
    """

    def __init__(self, distances: Floats, counts: Integers) -> None:
        self.real = np.arange(distances.shape[2]) < counts[:, :, None]
        leaders = self._leaders(distances) & (counts > 0)
        closest = np.where(leaders, distances[:, :, 0], np.inf)
        self.winners: Integers = (leaders & _is_smallest(closest)).argmax(axis=0)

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
        counts = self.real.sum(axis=2)
        totals = np.where(self.real, distances, 0).sum(axis=2)
        means = np.divide(totals, counts, out=np.full(totals.shape, np.inf), where=counts > 0)
        leaders = _is_smallest(means)
        # Relative to the best class, which is then 1 even at a distance of 0 or infinity.
        self.closeness = np.divide(
            means.min(axis=0), means, out=np.ones_like(means), where=~leaders
        )
        return leaders

    def _support(self, beta: float) -> Floats:
        return np.asarray(self.closeness**beta)

    def fit_beta(self, truth: Integers) -> float:
        # By Brier score: log loss is infinite when a row has a duplicate in another class.
        def brier(beta: float) -> float:
            proba = self._support(beta)
            proba /= proba.sum(axis=0)
            return float((proba**2).sum() - 2 * proba[truth, np.arange(len(truth))].sum())

        return float(min(_BETAS, key=brier))


class Vote(Decision):
    """The k nearest rows vote, and a class's probability is its share of the votes."""

    def _leaders(self, distances: Floats) -> Mask:
        _, rows, k = distances.shape
        last = np.partition(distances.transpose(1, 0, 2).reshape(rows, -1), k - 1)[:, k - 1, None]
        inside = (distances < last * (1 - _TIE)).sum(axis=2)
        level = (self.real & (distances <= last * (1 + _TIE))).sum(axis=2) - inside
        # Rows tied for the last places are seated class by class, so row order cannot matter.
        seats = k - inside.sum(axis=0) - (level.cumsum(axis=0) - level)
        self.votes = inside + np.clip(seats, 0, level)
        return np.asarray(self.votes == self.votes.max(axis=0))

    def _support(self, beta: float) -> Floats:
        return np.array(self.votes, dtype=float)


RULES: dict[str, type[Decision]] = {"mean": KMean, "vote": Vote}


def _is_smallest(values: Floats) -> Mask:
    return np.asarray(values <= values.min(axis=0) * (1 + _TIE))
