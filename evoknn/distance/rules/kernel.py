"""The kernel rule: each stored row adds its coefficient, times `exp(-distance / width)`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from ... import settings
from ...common import Floats, Integers
from ...json_values import floats, integers, pack, unpack
from ...minimise import minimise
from ...training import TrainingSet
from ..metric import Gradient, Metric
from ..pairs import Rows
from .kmean import Density
from .loss import Assessment, Reading
from .matrix import Blocks, Scores, both_ways
from .plane import Plane
from .ridge import Ridge, Solution, folds_of, out_of_fold, solve_exactly, solve_on_centres
from .rule import Rule, Support

_KNEE = 0.1  # below this estimate, a class's probability falls off exponentially
_FIRST_RIDGE = 0.1
_SPREADS = np.array([1.0, 2.0])  # of the priors on the logarithms of its two constants
# Rows over ridge bound the condition number. Up to this, single precision gives the loss closely.
_SINGLE_CONDITION = 1e6
_WITNESSES = 3  # the nearest rows that may vouch for an extreme target
_WORK_A_SECOND = 1e9  # of a whole fit's `max_time`, in rows times centres squared


@dataclass(frozen=True, kw_only=True)
class Kernel(Rule):
    """Ridge regression of the target, or of a 0 or 1 for each class, with a free level.

    In a search, `width` is a multiple of the mean distance. Once fitted, it is a distance.
    """

    width: float = 1.0
    ridge: float = _FIRST_RIDGE
    most_centres: int = settings.MOST_CENTRES
    block_rows: int = settings.BLOCK_ROWS  # a search scores each row against so many
    # These two are fitted. The centres are positions among the rows as they were given.
    centres: Integers = field(default_factory=lambda: np.arange(0), compare=False)
    solution: Solution | None = field(default=None, compare=False)
    name = "kernel"

    def within(self, max_time: float | None, rows: int) -> Self:
        """With so few centres that solving takes only a small part of a fit's `max_time`."""
        if max_time is None:
            return self
        affordable = math.ceil(math.sqrt(_WORK_A_SECOND * max(max_time, 1) / rows))
        return replace(self, most_centres=min(self.most_centres, affordable))

    @property
    def constants(self) -> Floats:
        """A wider kernel varies less and needs less ridge, so the second is their product."""
        return np.asarray(np.log([self.width, self.width * self.ridge / _FIRST_RIDGE]) / _SPREADS)

    def with_constants(self, constants: Floats) -> Self:
        width, product = np.exp(constants * _SPREADS).tolist()
        return replace(self, width=width, ridge=_FIRST_RIDGE * product / width)

    @property
    def at_full_size(self) -> Self:
        return replace(
            self, block_rows=max(min(settings.TUNING_ROWS, self.most_centres), self.block_rows)
        )

    def screening(self, data: TrainingSet) -> list[Rule]:
        """A kernel follows any linear trend already, so its slope in a new term tells little."""
        return (Density() if data.labels else Plane()).screening(data)

    def read(self, metric: Metric, queries: Rows | None = None) -> Reading:
        if queries is None:
            return _HeldOut(self, metric, Blocks.of(metric.index, self.block_rows))
        assert self.solution is not None
        similarities = self._similarities(metric, queries)
        if not queries.exclusions.size:
            return _scores(self.solution.predict(similarities))
        if (key := "solutions by fold") not in metric.memo:
            metric.memo[key] = self._on_centres(metric)[1]
        folds = folds_of(metric.data, queries.exclusions)
        return _scores(out_of_fold(metric.memo[key], folds, similarities))

    def fit(self, metric: Metric, rows: Integers) -> tuple[Self, Reading]:
        """The width and the ridge are tuned afresh, so that a formula is the whole model.

        The more rows, the narrower the best kernel, so they are not tuned in a search's blocks.
        A kernel carries every target far, so a wild one is brought back to its fence.
        """
        if (data := _without_wild_targets(metric)) is not metric.data:
            metric = Metric(self.index(data, metric.index.pset, metric.index.engine), metric.trees)
        index = metric.index
        rows_at_once = min(settings.TUNING_ROWS, self.most_centres)
        sample = Metric(index.take(index.spread_evenly(rows_at_once)), metric.trees)
        block = Blocks(sample.index, rows_at_once)

        def loss(constants: Floats) -> tuple[float, Callable[[], Floats]]:
            reading = _HeldOut(self.with_constants(constants), sample, block)
            found = Assessment(reading, sample.data)
            nats = found.loss + reading.rule.length
            return nats, lambda: reading.slopes(found.by_score())[1] + constants

        tuned = self.with_constants(minimise(loss, np.zeros(2), settings.START_STEPS))
        width, stored = block.unit(sample), index.spread_evenly(self.most_centres)
        rule = replace(tuned, width=tuned.width * width, centres=data.before_merging(stored))
        if len(stored) == len(data):
            kernel = rule._similarities(metric, _stored(metric, stored))
            solution, held_out = solve_exactly(kernel, data, rule.ridge)
            return replace(rule, solution=solution), _scores(held_out[rows])
        solution, metric.memo["solutions by fold"] = rule._on_centres(metric)
        return Rule.fit(replace(rule, solution=solution), metric, rows)

    def _similarities(self, metric: Metric, queries: Rows) -> Floats:
        """By query and centre."""
        if (key := ("centres", len(self.centres))) not in metric.memo:
            metric.memo[key] = _stored(metric, metric.data.after_merging(self.centres))
        return similarity(both_ways(metric, queries, metric.memo[key]), self.width)

    def _on_centres(self, metric: Metric) -> tuple[Solution, list[Solution]]:
        def similarities(rows: Integers) -> Floats:
            return self._similarities(metric, _stored(metric, rows))

        data = metric.data
        return solve_on_centres(similarities, data.after_merging(self.centres), data, self.ridge)

    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        """A row pulls by its similarity, times its coefficient for the winner less the rival's.

        Those that pull for the prediction are one side, and those that pull against it the other.
        """
        assert self.solution is not None
        data, own = metric.data, self._similarities(metric, query).T * self.solution.coefficients
        terms = np.zeros((len(data), data.n_outputs))
        terms[data.after_merging(self.centres)] = own

        def side(weights: Floats, pulls: Floats) -> Support:
            return Support(weights, pulls=pulls * (weights > 0))

        if not codes:
            return [[side(np.abs(terms[:, 0]), terms[:, 0])]]
        by_rival = (terms[:, codes[0]] - terms[:, rival] for rival in codes[1:])
        return [[side(pulls.clip(0), pulls), side((-pulls).clip(0), pulls)] for pulls in by_rival]

    def attributes(self, data: TrainingSet) -> dict[str, Any]:
        import pandas as pd  # workers, which load this module, do without it

        assert self.solution is not None
        rows = self.centres if data.given_at is None else data.given_at[self.centres]
        table = pd.DataFrame(self.solution.coefficients, rows, data.labels or ["target"])
        return super().attributes(data) | {
            "width_": self.width,
            "ridge_": self.ridge,
            "coefficients_": table.sort_index().rename_axis("row"),
            "intercept_": self.solution.level,
        }

    def to_json(self) -> dict[str, Any]:
        assert self.solution is not None
        numbers = {name: getattr(self, name) for name in ("width", "ridge", "beta", "doubt")}
        lists = {"centres": self.centres.tolist(), "level": self.solution.level.tolist()}
        own = numbers | lists | {"coefficients": pack(self.solution.coefficients)}
        return {"rule": self.name, "k": int(self.k), "kernel": own}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        own = saved["kernel"]
        solution = Solution(floats(own["level"]), unpack(own["coefficients"]))
        numbers = {name: own[name] for name in ("width", "ridge", "beta", "doubt")}
        return cls(k=saved["k"], centres=integers(own["centres"]), solution=solution, **numbers)


def similarity(distances: Floats, width: float) -> Floats:
    with np.errstate(over="ignore"):
        exponents = distances / -width
    # Products of tinier numbers would be subnormal, and so slow.
    least = -20 if distances.dtype == np.float32 else -100
    return np.exp(np.maximum(exponents, least, out=exponents), out=exponents)


def _without_wild_targets(metric: Metric) -> TrainingSet:
    """A target beyond a fence is real if a near row's is beyond it too, and is else clipped."""
    if (clipped := (data := metric.data).winsorised()) is data:
        return data
    sides = np.sign(data.y - clipped.y)
    rows, index = np.flatnonzero(sides), metric.index
    found = metric.nearest(_WITNESSES, index.queries(data.X[rows], rows), False, traced=True)
    near = np.where(found.distances[0] < np.inf, sides[found.positions[0]], 0)
    real, y = rows[(near == sides[rows]).any(axis=0)], clipped.y.copy()
    y[real] = data.y[real]
    return replace(data, y=y)


def _stored(metric: Metric, rows: Integers) -> Rows:
    return metric.index.references.take(metric.index.places[rows])


def _bent(estimates: Floats) -> Floats:
    """A least-squares estimate of a probability may be below 0, so it is bent to be positive."""
    return np.asarray(np.logaddexp(0, np.maximum(estimates / _KNEE, -50)))


def _scores(estimates: Floats) -> Scores:
    """From estimates by row and output."""
    return Scores(estimates.T if estimates.shape[1] == 1 else np.log(_bent(estimates.T)))


class _HeldOut(Reading):
    def __init__(self, rule: Kernel, metric: Metric, blocks: Blocks) -> None:
        self.rule, self.metric, self.blocks = rule, metric, blocks
        self.distances, self.kernels, self.fits = blocks.distances(metric), [], []
        self.estimates = np.empty((len(metric.data), metric.data.n_outputs))
        for members, own, data in zip(blocks.members, self.distances, blocks.data, strict=True):
            precision = np.float32 if data.counts.sum() < _SINGLE_CONDITION * rule.ridge else float
            self.kernels.append(similarity(own.astype(precision, copy=False), rule.width))
            self.fits.append(Ridge(self.kernels[-1], data, rule.ridge))
            self.estimates[members] = self.fits[-1].held_out
        self.scores = _scores(self.estimates).scores

    def slopes(self, by_score: Floats) -> tuple[list[Floats], Floats]:
        """Those in each block's distances, and those in the rule's constants."""
        slopes, by_distance, by_width, by_ridge = by_score.T, [], 0.0, 0.0
        if len(by_score) > 1:
            slopes = slopes * expit(self.estimates / _KNEE) / _KNEE / _bent(self.estimates)
        for block, (members, fit) in enumerate(zip(self.blocks.members, self.fits, strict=True)):
            by_kernel, own = fit.gradient(slopes[members])
            by_kernel *= self.kernels[block]
            by_distance.append(np.divide(by_kernel, -self.rule.width, out=by_kernel))
            by_width -= float(np.sum(by_distance[-1] * self.distances[block]))
            by_ridge += own
        return by_distance, np.array([by_width - by_ridge, by_ridge]) * _SPREADS

    def gradient(self, by_score: Floats) -> Gradient:
        by_distance, by_constant = self.slopes(by_score)
        return replace(self.blocks.gradient(self.metric, by_distance), by_constant=by_constant)
