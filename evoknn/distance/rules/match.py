"""The rule for pairs: a match has the probability `expit(slope * (threshold - distance))`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr, expit

from ... import settings
from ...common import Floats, Integers
from ...expression.nodes import rounded
from ...training import TrainingSet
from ..metric import Gradient, Metric, combined
from ..neighbours import NeighbourIndex
from ..pairs import Rows
from ..partners import PartnerIndex
from ..primitive_set import DistanceSet
from ..scan import InvalidDistance
from .loss import Assessment, Reading
from .rule import Rule, Support

_NEWTON_STEPS, _SETTLED = 50, 1e-6
_LEAST_SLOPE = 1e-3  # over a mean distance: a farther pair is never the likelier match


class Line(NamedTuple):
    """The log odds of a match, as they fall with the distance."""

    level: float
    slope: float

    def __call__(self, distances: Floats) -> Floats:
        return self.level - self.slope * distances

    @classmethod
    def fit(cls, distances: Floats, data: TrainingSet, slope: float | None = None) -> Self:
        """Logistic regression by Newton's method, of the level alone if the `slope` is given.

        A prior holds the slope back, so a wider margin pays even where every pair is told already.
        """
        weights, y = data.loss_weights, data.y
        unit = float(np.average(distances, weights=weights)) or 1
        inputs = np.array([np.ones(len(y)), 1 - distances / unit])
        prior = np.array([0, settings.MATCH_SLOPE**-2])
        numbers, free = np.array([0.0, (slope or 0) * unit]), slice(2 if slope is None else 1)

        def loss(trial: Floats) -> float:
            odds = trial @ inputs
            return float(weights @ (np.logaddexp(0, odds) - y * odds) + prior @ trial**2 / 2)

        for _ in range(_NEWTON_STEPS):
            proba, step = expit(numbers @ inputs), np.zeros(2)
            slopes = inputs @ (weights * (proba - y)) + prior * numbers
            bends = (inputs * weights * proba * (1 - proba)) @ inputs.T + np.diag(prior + 1e-9)
            step[free], before = np.linalg.solve(bends[free, free], slopes[free]), loss(numbers)
            while loss(numbers - step) > before:
                step /= 2
            numbers -= step
            if slopes @ step < _SETTLED:
                break
        if slope is None and numbers[1] < _LEAST_SLOPE:
            return cls.fit(distances, data, slope=_LEAST_SLOPE / unit)
        return cls(float(numbers.sum()), float(numbers[1] / unit))


class _Matches(Reading):
    """The training pairs, under the line that suits them best. That has the sharpness in it."""

    def __init__(self, index: PartnerIndex, distances: Floats) -> None:
        self.index, self.distances, self.line = index, distances, Line.fit(distances, index.data)
        self.scores = np.array([0 * distances, self.line(distances)])

    def fit_beta(self, data: TrainingSet) -> float:
        return 1.0

    def gradient(self, by_score: Floats) -> Gradient:
        """The line would follow any change of scale, so the slopes are made to add up to 0."""
        slopes = -by_score[1] * self.line.slope * self.distances
        slopes -= slopes.sum() * np.abs(slopes) / (np.abs(slopes).sum() or 1)
        return Gradient(self.index.pairs, self.distances, slopes)


@dataclass(frozen=True, kw_only=True)
class Match(Rule):
    """It has two numbers, where other rules have the training rows. `beta` is its slope."""

    threshold: float = 1.0
    name = "match"

    @property
    def counts_ties(self) -> bool:
        return False

    def stored(
        self, data: TrainingSet, pset: DistanceSet, row_weight: float | None = None
    ) -> TrainingSet:
        return data

    def index(self, stored: TrainingSet, pset: DistanceSet, engine: str) -> NeighbourIndex:
        return PartnerIndex(stored, pset, engine)

    def read(self, metric: Metric, queries: Rows | None = None) -> Reading:
        index, tree = metric.index, metric.shared_tree
        assert isinstance(index, PartnerIndex)
        distances = combined(tree, lambda leaf: index.measured(leaf)[0])
        if not 0 <= distances.min() <= distances.max() < np.inf:
            raise InvalidDistance.of(tree)
        return _Matches(index, distances)

    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        raise TypeError("No training row speaks for a match.")

    def fit(self, metric: Metric, rows: Integers) -> tuple[Self, Reading]:
        return self, self.read(metric)

    def calibrated(self, held_out: Assessment, length: float) -> Self:
        """The slope shrinks by the part of the formula's gain that may be chance: its length."""
        reading, data = held_out.reading, held_out.data
        assert isinstance(reading, _Matches)
        shares = np.bincount(data.y, data.loss_weights) / data.effective_size
        gain = max(data.effective_size * entr(shares).sum() - held_out.loss, 0) + 1
        slope = rounded(reading.line.slope * max(1 - length / gain, settings.LEAST_SHARPNESS))
        level = Line.fit(reading.distances, data, slope=slope).level
        return replace(self, beta=slope, threshold=rounded(level / slope))

    def proba(self, distances: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(expit(self.beta * (self.threshold - distances)))

    def attributes(self, data: TrainingSet) -> dict[str, Any]:
        return {"threshold_": self.threshold, "slope_": self.beta}

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.name, "threshold": self.threshold, "slope": self.beta}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        return cls(threshold=float(saved["threshold"]), beta=float(saved["slope"]))
