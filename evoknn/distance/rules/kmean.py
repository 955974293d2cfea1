"""The rules that ask each class's k nearest rows: k-Mean, the same with ties, and the vote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ... import settings
from ...common import Floats, Integers, Mask
from ...training import TrainingSet
from ..metric import Gradient, Metric
from ..neighbours import TIE, Neighbours
from ..pairs import Rows
from .loss import Assessment, Reading
from .rule import Rule, Support, nearest_support

# These define the rules, and so cannot change without changing saved models.
BETAS = 2.0 ** np.arange(-1, 6.5, 0.5)  # the sharpnesses that the thesis's rule chooses among
SOFTENING = 0.5  # of a class's radius
PSEUDO_ROWS = 2


class _Nearest(Reading):
    """Some rows' k nearest in each class.

    A tie between classes goes to the one with the nearest single row, then to the first.
    """

    usual_beta = 8.0

    def __init__(self, metric: Metric, found: Neighbours, k: int) -> None:
        self.index, self.found, self.k = metric.index, found, k
        self.distances, self.counted = found.counted(k)

    def _is_smallest(self, values: Floats) -> Mask:
        return np.asarray(values <= values.min(axis=0) * (1 + self.found.tie))

    @cached_property
    def means(self) -> Floats:
        terms = self.distances * self.counted if self.found.weights.size else self.distances
        means = terms.sum(axis=1)
        if not self.sizes.all():
            means[self.sizes == 0] = np.inf
        return np.asarray(means / self.sizes)  # infinity over 0 is infinity, and no error

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.counted.sum(axis=1))

    @cached_property
    def leaders(self) -> Mask:
        """Whether the class is best or tied for best."""
        return self._is_smallest(self.means)

    @cached_property
    def _winners(self) -> Integers:
        leaders = self.leaders
        if np.count_nonzero(leaders) > leaders.shape[1]:
            nearest = self.found.distances[:, 0].astype(float)
            leaders = self._is_smallest(np.where(leaders, nearest, np.inf))
        return np.asarray(leaders.argmax(axis=0))

    def winners(self, beta: Callable[[], float]) -> Integers:
        return super().winners(beta) if np.any(self.votes) else self._winners

    @cached_property
    def offsets(self) -> Floats | float:
        """What is added to both means when a class is compared with the best."""
        return 0.0

    @cached_property
    def scores(self) -> Floats:  # type: ignore[override]
        """The logarithm of the best class's mean over each one's, which is 0 for every leader."""
        best, own = self.means.min(axis=0) + self.offsets, self.means + self.offsets
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.divide(best, own, np.ones_like(own), where=~self.leaders)))

    def _claims(self, beta: float) -> Floats:
        """Probabilities up to a factor, which are 0 where a class has no claim at all."""
        return np.exp(beta * self.scores)

    def proba(self, beta: float) -> Floats:
        """Of tied classes the winner gets a little more, so that it is the most probable."""
        support, winners = self._claims(beta), self._winners
        support /= support.sum(axis=0)
        rivals = support.copy()
        rivals[winners, np.arange(len(winners))] = 0
        largest = support.max(axis=0)
        (close,) = (rivals.max(axis=0) >= largest * (1 - TIE)).nonzero()
        support[winners[close], close] = largest[close] * (1 + TIE)
        return np.asarray((self.softmax_share * support / support.sum(axis=0) + self.votes).T)

    def _by_distance(self, by_score: Floats) -> tuple[Floats, Floats]:
        """The slopes in the distances by way of the means, and the slopes in the offsets."""
        slopes, rows = by_score.copy(), np.arange(by_score.shape[1])
        slopes[self._winners, rows] = 0  # the best class's score is 0, whatever its distances
        best, own = self.means.min(axis=0) + self.offsets, self.means + self.offsets
        usable = (best > 0) & (own < np.inf)
        by_best, by_own = (np.divide(slopes, x, out=0 * slopes, where=usable) for x in (best, own))
        by_mean = -by_own
        by_mean[self._winners, rows] = by_best.sum(axis=0)
        return (by_mean / np.maximum(self.sizes, TIE))[:, None] * self.counted, by_best - by_own

    def gradient(self, by_score: Floats) -> Gradient:
        slopes = self._by_distance(by_score)[0] * self.distances
        return Gradient.of_neighbours(self.index, self.found, slopes)

    @property
    def reliance(self) -> Floats:
        """How much each neighbour counts, by class, rank and row."""
        return self.counted


class _Means(_Nearest):
    def fit_beta(self, data: TrainingSet) -> float:
        """By the Brier score: the log loss is infinite if a row has a twin of another class."""
        # Two steps double beta, which squares the support.
        supports, losses = np.array([self._claims(beta) for beta in BETAS[:2]]), []
        places = data.y * len(data) + np.arange(len(data))
        for _ in range(0, len(BETAS), 2):
            np.maximum(supports, 1e-100, out=supports)  # subnormal floats are slow
            shares, own = 1 / supports.sum(axis=1), supports.reshape(2, -1).take(places, axis=1)
            supports *= supports
            losses.extend((shares * (shares * supports.sum(axis=1) - 2 * own)) @ data.counts)
        return float(BETAS[np.argmin(losses[: len(BETAS)])])


class _Densities(_Nearest):
    def __init__(self, metric: Metric, found: Neighbours, k: int, factors: Floats) -> None:
        super().__init__(metric, found, k)
        self.radii = self.distances.max(axis=1, initial=0)
        # A class's factor moves the odds, but not which rows are tied.
        radii = np.where(self.sizes > 0, self.radii, np.inf) / factors[:, None]
        reach = factors[:, None] * radii.min(axis=0) * (1 + found.tie)
        # Only where a class has more than k rows within reach is there anything to add.
        rows: Integers | slice = slice(None)
        if not found.weights.size:
            (rows,) = (found.distances[:, k : k + 1] <= reach[:, None]).any(axis=(0, 1)).nonzero()
        if reach[:, rows].size:
            part = found.take(rows)
            within = part.distances <= reach[:, None, rows]
            counts = (part.masses() * within).sum(axis=1) + part.beyond[:, 0] * within[:, -1]
            seen, total = np.minimum(counts, k), counts.sum(axis=0) + PSEUDO_ROWS
            share, votes = np.ones(radii.shape[1]), np.zeros(radii.shape)
            share[rows], votes[:, rows] = (
                (seen.sum(axis=0) + PSEUDO_ROWS) / total,
                (counts - seen) / total,
            )
            self.softmax_share, self.votes = share, votes

    @cached_property
    def offsets(self) -> Floats:
        return np.asarray(SOFTENING * self.radii)

    def gradient(self, by_score: Floats) -> Gradient:
        by_distance, by_offset = self._by_distance(by_score)
        outermost = self.distances.shape[1] - 1 - self.distances[:, ::-1].argmax(axis=1)
        classes, rows = np.ogrid[: len(by_offset), : by_offset.shape[1]]
        by_distance[classes, outermost, rows] += SOFTENING * by_offset
        return Gradient.of_neighbours(
            self.index, self.found, by_distance * self.distances
        ).thinned()


class _Votes(_Nearest):
    @cached_property
    def tally(self) -> Floats:
        distances, counted = np.where(self.counted > TIE, self.distances, np.inf), self.counted
        flat, masses = (array.reshape(-1, array.shape[2]) for array in (distances, counted))
        order, tie = flat.argsort(axis=0), self.found.tie
        short = np.take_along_axis(masses, order, axis=0).cumsum(axis=0) < self.k - TIE
        ranks = np.minimum(short.sum(axis=0), len(flat) - 1)
        last = np.take_along_axis(flat, order, axis=0)[ranks, np.arange(len(ranks))]
        inside = (counted * (distances < last * (1 - tie))).sum(axis=1)
        level = (counted * (distances <= last * (1 + tie))).sum(axis=1) - inside
        # Rows tied for the last places are seated class by class, so row order cannot matter.
        seats = self.k - inside.sum(axis=0) - (level.cumsum(axis=0) - level)
        return np.asarray(inside + np.clip(seats, 0, level), float)

    @cached_property
    def leaders(self) -> Mask:
        return np.asarray(self.tally >= self.tally.max(axis=0) * (1 - TIE))

    @cached_property
    def scores(self) -> Floats:  # type: ignore[override]
        return self.tally

    def _claims(self, beta: float) -> Floats:
        return self.tally.copy()

    def fit_beta(self, data: TrainingSet) -> float:
        return 1.0

    @property
    def reliance(self) -> Floats:
        """The winner's voters, and as many rows of each other class."""
        return self.found.counted(self.tally.max())[1]


@dataclass(frozen=True, kw_only=True)
class KMean(Rule):
    """The thesis's rule: the smallest mean distance d wins, and `p(class) ∝ d ** -beta`."""

    ks: Sequence[int] = settings.NEIGHBOUR_COUNTS
    name, has_class_trees = "mean", True

    @property
    def counts_ties(self) -> bool:
        return False

    def read(self, metric: Metric, queries: Rows | None = None) -> _Nearest:
        return _Means(metric, metric.nearest(self.k, queries, ties=False), self.k)

    def calibrated(self, held_out: Assessment, length: float) -> Self:
        return replace(self, beta=held_out.beta)

    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        reading = self.read(replace(metric, traced=True), query)
        reliance, rows, votes = reading.reliance, reading.found.positions, self._counted(reading)
        first, *others = (
            Support(
                nearest_support(metric, query, c, reliance[c, :, 0], rows[c, :, 0]), c, votes[c]
            )
            for c in codes
        )
        return [[first, other] for other in others]

    def _counted(self, reading: _Nearest) -> Floats:
        """By class, the probability that one row got by a count of rows."""
        return np.asarray(
            (1 - self.doubt) * np.broadcast_to(reading.votes, reading.sizes.shape)[:, 0]
        )


@dataclass(frozen=True, kw_only=True)
class Density(KMean):
    """k-Mean, which also counts the rows that tie for a class's last place. It is the default.

    The rows that k-Mean saw within the smallest of the classes' radii share out their number by
    its probabilities, and each tied row that it had no room for adds a vote. Where nothing is
    tied, there are no such votes. Mean distances are compared with a part of the class's radius
    added, so that a distance of 0 is evidence and not proof.
    """

    factors_part_ties: bool = False  # they do in models of format 2
    name = "density"

    @property
    def counts_ties(self) -> bool:
        return True

    def read(self, metric: Metric, queries: Rows | None = None) -> _Nearest:
        factors = np.ones(1) if self.factors_part_ties else metric.factors
        return _Densities(metric, metric.nearest(self.k, queries, ties=True), self.k, factors)

    def calibrated(self, held_out: Assessment, length: float) -> Self:
        return Rule.calibrated(self, held_out, length)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"factors_part_ties": self.factors_part_ties}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        parts_ties = saved.get("factors_part_ties", True)
        return replace(super().from_json(saved), factors_part_ties=parts_ties)


@dataclass(frozen=True, kw_only=True)
class Vote(KMean):
    """The k nearest rows vote, and a class's probability is its share of the votes."""

    name = "vote"

    def read(self, metric: Metric, queries: Rows | None = None) -> _Nearest:
        return _Votes(metric, metric.nearest(self.k, queries, ties=False), self.k)

    @property
    def smooth(self) -> Rule:
        return KMean(k=self.k)

    def _counted(self, reading: _Nearest) -> Floats:
        return np.asarray(reading.proba(self.beta)[0])
