"""From each class's nearest rows to a winner and to probabilities."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ..common import Floats, Integers, Mask
from .neighbours import TIE, Neighbours

BETAS = 2.0 ** np.arange(-1, 7, 0.5)
SOFTENING = 0.5  # of a class's radius
PSEUDO_ROWS = 2


class Decision(ABC):
    """A rule applied to some rows' k nearest neighbours. Its arrays are by class and row.

    A tie between classes goes to the one with the nearest single row, then to the first.
    """

    counts_ties = False  # whether it needs to know of every row that ties with the k-th

    def __init__(self, found: Neighbours, k: int) -> None:
        self.tie, self.k = found.tie, k
        leaders = self._leaders(found)
        if np.count_nonzero(leaders) > leaders.shape[1]:
            nearest = found.distances[:, 0].astype(float)
            leaders = self._is_smallest(np.where(leaders, nearest, np.inf))
        self._winners = leaders.argmax(axis=0)

    def _is_smallest(self, values: Floats) -> Mask:
        return np.asarray(values <= values.min(axis=0) * (1 + self.tie))

    @abstractmethod
    def _leaders(self, found: Neighbours) -> Mask:
        """Whether the class is best or tied for best."""

    @abstractmethod
    def _support(self, beta: float) -> Floats:
        """Probabilities up to a factor."""

    def fit_beta(self, truth: Integers, weights: Floats | None) -> float:
        """The sharpness at which probabilities best match `truth`, for a rule that has one."""
        return 1.0

    def winners(self, truth: Integers, weights: Floats | None) -> Integers:
        """Each row's class, where the sharpness is fitted to `truth`."""
        return np.asarray(self._winners)

    def proba(self, beta: float) -> Floats:
        """By row and class, probabilities whose argmax is the winner, in ties too."""
        support = self._support(beta)
        support /= support.sum(axis=0)
        rivals = support.copy()
        rivals[self._winners, np.arange(len(self._winners))] = 0
        largest = support.max(axis=0)
        (close,) = (rivals.max(axis=0) >= largest * (1 - TIE)).nonzero()
        support[self._winners[close], close] = largest[close] * (1 + TIE)
        return np.asarray((support / support.sum(axis=0)).T)


class KMean(Decision):
    """The class with the smallest mean distance d wins, and `p(class) ∝ d ** -beta`."""

    betas = 15  # the first so many of `BETAS` are tried: up to 64
    # A probability is the rule's own times `trust`, plus `votes`. Only a subclass has those.
    trust: Floats | float = 1.0
    votes: Floats | float = 0.0

    def _leaders(self, found: Neighbours) -> Mask:
        self.distances, self.counted = found.counted(self.k)
        terms = self.distances * self.counted if found.weights.size else self.distances
        self.sizes, self.means = self.counted.sum(axis=1), terms.sum(axis=1)
        if not self.sizes.all():
            self.means[self.sizes == 0] = np.inf
        self.means /= self.sizes  # infinity over 0 is infinity, and no error
        self.leaders = self._is_smallest(self.means)
        return self.leaders

    @cached_property
    def closeness(self) -> Floats:
        """Relative to the best class, which is then 1 even at a distance of 0 or infinity."""
        best, own = self._compared()
        return np.asarray(np.divide(best, own, out=np.ones_like(own), where=~self.leaders))

    def _compared(self) -> tuple[Floats, Floats]:
        """The best class's mean distance and each class's own, as they are compared."""
        return self.means.min(axis=0), self.means

    @cached_property
    def _log_closeness(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.closeness))

    def _support(self, beta: float) -> Floats:
        return np.exp(beta * self._log_closeness)  # several times quicker than a power

    def _each_beta(self, truth: Integers) -> tuple[Floats, Floats, Floats]:
        """By beta and row: the sum of the supports, the true class's, and their sum with `votes`.

        Two steps double beta, which squares the support. So two more betas than `BETAS` are given,
        and their sums are the sums of the squares for the last two.
        """
        supports = np.array([np.sqrt(self.closeness), self._support(BETAS[1])])
        places, has_votes = truth * len(truth) + np.arange(len(truth)), np.any(self.votes)
        sums, own, voted = np.zeros((3, len(BETAS) // 2 + 1, 2, len(truth)))
        for step in range(len(sums)):
            np.maximum(supports, 1e-100, out=supports)  # subnormal floats are slow
            supports.sum(axis=1, out=sums[step])
            own[step] = supports.reshape(2, -1).take(places, axis=1)
            if has_votes:
                voted[step] = np.einsum("bcr,cr->br", supports, self.votes)
            supports *= supports
        shape = -1, len(truth)
        return sums.reshape(shape), own.reshape(shape), voted.reshape(shape)

    def fit_beta(self, truth: Integers, weights: Floats | None) -> float:
        # By Brier score: log loss is infinite when a row has a duplicate in another class.
        sums, own, voted = self._each_beta(truth)
        shares = self.trust / sums[:-2]  # a probability is share * support + votes
        by_row = shares * (shares * sums[2:] + 2 * (voted - own)[:-2])
        losses = by_row.sum(axis=1) if weights is None else by_row @ weights
        return float(BETAS[losses[: self.betas].argmin()])

    def own_proba(self, truth: Integers) -> Floats:
        """By beta and row, the probability of the row's own class."""
        sums, own, _ = self._each_beta(truth)
        votes = np.broadcast_to(self.votes, self.means.shape)[truth, np.arange(len(truth))]
        return np.asarray(self.trust * (own / sums)[:-2] + votes)

    def slopes(self, truth: Integers, beta: float) -> Floats:
        """By class, rank and row, the slope of the Brier score in the logarithm of the distance."""
        by_class = -self._by_log_closeness(truth, beta)
        terms = self.distances * self.counted
        totals = terms.sum(axis=1, keepdims=True)
        shares = np.divide(terms, totals, out=0 * terms, where=totals > 0)
        return np.asarray(by_class[:, None] * shares)

    def _by_log_closeness(self, truth: Integers, beta: float) -> Floats:
        proba = self._support(beta)
        proba /= proba.sum(axis=0)
        errors = self.trust * proba + self.votes - (truth == np.arange(len(proba))[:, None])
        return np.asarray(2 * beta * proba * (errors - (errors * proba).sum(axis=0)))


class Density(KMean):
    """k-Mean, which also counts the rows that tie for a class's last place.

    The rows that k-Mean saw within the smallest of the classes' radii share out their number by
    its probabilities, and each tied row that it had no room for adds a vote. Where nothing is
    tied, there are no such votes. Mean distances are compared with a part of the class's radius
    added, so that a distance of 0 is evidence and not proof.
    """

    counts_ties, betas = True, len(BETAS)
    trust: Floats
    votes: Floats

    def __init__(self, found: Neighbours, k: int) -> None:
        super().__init__(found, k)
        self.radii = self.distances.max(axis=1, initial=0)
        reach = np.where(self.sizes > 0, self.radii, np.inf).min(axis=0) * (1 + self.tie)
        # Only where a class has more than k rows within reach is there anything to add.
        rows: Integers | slice = slice(None)
        if not found.weights.size:
            (rows,) = (found.distances[:, k : k + 1] <= reach).any(axis=(0, 1)).nonzero()
        self.trust, self.votes = np.ones(len(reach)), np.zeros(self.means.shape)
        if reach[rows].size:
            part = found.take(rows)
            within = part.distances <= reach[rows]
            counts = (part.masses() * within).sum(axis=1) + part.beyond[:, 0] * within[:, -1]
            seen, total = np.minimum(counts, k), counts.sum(axis=0) + PSEUDO_ROWS
            self.trust[rows] = (seen.sum(axis=0) + PSEUDO_ROWS) / total
            self.votes[:, rows] = (counts - seen) / total

    def _compared(self) -> tuple[Floats, Floats]:
        offsets = SOFTENING * self.radii
        return self.means.min(axis=0) + offsets, self.means + offsets

    def winners(self, truth: Integers, weights: Floats | None) -> Integers:
        if not self.votes.any():
            return super().winners(truth, weights)
        return np.asarray(self.proba(self.fit_beta(truth, weights)).argmax(axis=1))

    def proba(self, beta: float) -> Floats:
        return np.asarray((self.trust * super().proba(beta).T + self.votes).T)

    def slopes(self, truth: Integers, beta: float) -> Floats:
        slopes, rows = self._by_log_closeness(truth, beta) * self.trust, np.arange(len(truth))
        slopes[self._winners, rows] = 0  # the best class's closeness is 1, whatever its distances
        best, own = self._compared()
        usable = (best > 0) & (own < np.inf)
        by_best, by_own = (np.divide(slopes, x, out=0 * slopes, where=usable) for x in (best, own))
        by_mean = -by_own
        by_mean[self._winners, rows] = by_best.sum(axis=0)
        by_distance = (by_mean / np.maximum(self.sizes, TIE))[:, None] * self.counted
        outermost = self.distances.shape[1] - 1 - self.distances[:, ::-1].argmax(axis=1)
        classes = np.arange(len(slopes))[:, None]
        by_distance[classes, outermost, rows] += SOFTENING * (by_best - by_own)
        return np.asarray(by_distance * self.distances)


class Vote(Decision):
    """The k nearest rows vote, and a class's probability is its share of the votes."""

    def _leaders(self, found: Neighbours) -> Mask:
        distances, counted = found.counted(self.k)
        distances = np.where(counted > TIE, distances, np.inf)
        flat, masses = (array.reshape(-1, array.shape[2]) for array in (distances, counted))
        order = flat.argsort(axis=0)
        short = np.take_along_axis(masses, order, axis=0).cumsum(axis=0) < self.k - TIE
        ranks = np.minimum(short.sum(axis=0), len(flat) - 1)
        last = np.take_along_axis(flat, order, axis=0)[ranks, np.arange(len(ranks))]
        inside = (counted * (distances < last * (1 - self.tie))).sum(axis=1)
        level = (counted * (distances <= last * (1 + self.tie))).sum(axis=1) - inside
        # Rows tied for the last places are seated class by class, so row order cannot matter.
        seats = self.k - inside.sum(axis=0) - (level.cumsum(axis=0) - level)
        self.votes = inside + np.clip(seats, 0, level)
        return np.asarray(self.votes >= self.votes.max(axis=0) * (1 - TIE))

    def _support(self, beta: float) -> Floats:
        return np.array(self.votes, dtype=float)


RULES: dict[str, type[Decision]] = {"density": Density, "mean": KMean, "vote": Vote}
