"""Give the formula that a finished checkpoint of format 2 gave under the kernel rule.

That format holds the search's winner, which was then blended with a plain distance and not saved.
Nothing here may change what it computes: the files in `tests/release_2` hold it to that.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ..common import Floats, Integers, Mask
from ..distance.algebra import scaled, simplify, size_of, unweighted
from ..distance.leaves import deviation
from ..distance.model import DistanceModel
from ..distance.operators import MEAN, WEIGHT
from ..distance.rules.kernel import similarity
from ..distance.rules.matrix import both_ways
from ..distance.rules.ridge import solve_exactly
from ..distance.scaling import Spreads, in_units
from ..expression.trees import Nodes, Tree, over
from ..labels import ranges_of
from ..training import TrainingSet
from ..views import centred_ranks, shares_explained

_PLAIN_SHARE, _LEAST_WEIGHT, _MOST_COLUMNS, _PROBE_ROWS, _CHOOSING_ROWS = 0.7, 0.1, 200, 64, 500
_WIDTH_STEP, _WIDTH_STEPS, _WIDTH_MARGIN = 3, range(-4, 5), 1.5
_FIRST_RIDGE, _RIDGE_STEP, _RIDGE_STEPS, _LEAST_GAIN, _HEAVIEST = 0.1, 4, range(-8, 6), 0.005, 20
_INFLATIONS, _MIXTURE_STEPS, _LIKELY = np.array([1, 3, 9, 27, 100, 1000]), 50, 0.5
_LEADERS, _LINK_ROWS, _ROWS_A_SLOPE = 50, 2000, 10


def blended(model: DistanceModel, max_size: int | None) -> DistanceModel:
    """The model of the blend, unless its own formula is clearly better alone."""
    model = replace(model, row_weight=1)
    data = model.index.data
    weights = _chance_of_use(data, model.pset.categorical)[: data.features.shape[1]]
    if weights.max() < _LIKELY or not {MEAN, WEIGHT} <= set(model.pset.operators):
        return model.fitted()
    probe = data.X[model.index.spread_evenly(_PROBE_ROWS)]

    def part(own: Nodes, share: float) -> Tree:
        return scaled(
            share / _typical(model.changed(trees=[own]).space().between(probe, probe)), own
        )

    parts = [part(model.trees[0], 1 - _PLAIN_SHARE), part(_plain(model, weights), _PLAIN_SHARE)]
    blend = model.changed(trees=[Tree(unweighted(simplify(over(MEAN, parts)))[1])])
    needed = min(0.1 + 45 / data.observations.sum(), 0.9)
    is_too_long = size_of(blend.trees) > (max_size or math.inf)
    return (
        model if is_too_long or _error(model) < (1 - needed) * _error(blend) else blend
    ).fitted()


def _plain(model: DistanceModel, weights: Floats) -> Tree:
    """The weighted mean of the standardised columns, but for the lightest."""
    columns = np.sort(np.argsort(-weights, kind="stable")[:_MOST_COLUMNS])
    columns = columns[weights[columns] >= _LEAST_WEIGHT * weights.max()].tolist()
    terms = [scaled(weights[column], [model.pset.variables[column]]) for column in columns]
    return in_units(over(MEAN, terms), Spreads.measure(model.index.data, model.pset, deviation))


def _error(model: DistanceModel) -> float:
    index = model.index
    sample = index.references.take(index.places[rows := index.spread_evenly(_CHOOSING_ROWS)])
    distances = both_ways(model.metric, sample, sample)
    return float(_choose_width_and_ridge(distances, index.data.take(rows)).errors.sum())


class _Choice(NamedTuple):
    errors: Floats  # of each row when it is held out, times its weight

    def beats(self, other: "_Choice") -> bool:
        """Whether its errors on the same rows are lower by some standard errors, or by a third.

        Where a few rows make nearly all of the error, no gain is many standard errors.
        """
        gains = other.errors - self.errors
        needed = min(_WIDTH_MARGIN * gains.std() * math.sqrt(len(gains)), other.errors.sum() / 3)
        return bool(gains.sum() > needed + 1e-12)


def _typical(distances: Floats) -> float:
    """The median distance between rows that differ."""
    some = distances[:: 1 + len(distances) // 64]
    positive = some[(some > 0) & (some < np.inf)]
    return float(np.median(positive)) if positive.size else 1


def _choose_width_and_ridge(distances: Floats, data: TrainingSet) -> _Choice:
    """Walk downhill from the usual values.

    Most widths do about as well, and the best of them is mostly luck. So the width moves only if
    the rows clearly ask for it.
    """
    median, outputs, unit = _typical(distances), data.outputs, np.ptp(data.outputs) or 1
    weights = np.minimum(data.counts, _HEAVIEST * np.median(data.counts))

    @cache
    def kernel(width_step: int) -> Floats:
        return similarity(distances, median * _WIDTH_STEP**width_step)

    @cache
    def at(width_step: int, ridge_step: int) -> _Choice:
        ridge = _FIRST_RIDGE * _RIDGE_STEP**ridge_step * float(weights.mean())
        misses = (solve_exactly(kernel(width_step), data, ridge)[1] - outputs) / unit
        return _Choice(weights * (misses**2).sum(axis=1))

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


def _chance_of_use(data: TrainingSet, categorical: Mask) -> Floats:
    """For each column, about the chance that it bears on the target.

    It does if the classes differ in it, or if it goes with a column in which they do. Where most
    columns clearly do, the rest get the benefit of the doubt.
    """
    rows = replace(data, weights=data.observations).effective_size

    def parting(strata: Integers) -> tuple[Floats, Floats]:
        shares, terms = shares_explained(data.X, categorical, strata, data.counts)
        return shares, _beyond_chance(rows * shares, np.maximum(terms, 1) * max(strata.max(), 1))

    shares, alone = parting(data.strata)
    if not data.labels and (alone < _LIKELY).any():
        # One strong column can hide a weaker one, which shows in what the strong ones leave over.
        strongest = np.argsort(-shares, kind="stable")[: min(_LEADERS, len(data) // _ROWS_A_SLOPE)]
        left_over = _residuals(data, strongest[(~categorical & (alone >= _LIKELY))[strongest]])
        alone = np.maximum(alone, parting(ranges_of(left_over))[1])

    some = slice(None, None, 1 + len(data) // _LINK_ROWS)
    ranks = np.column_stack([centred_ranks(column, data.counts[some]) for column in data.X[some].T])
    ranks *= ~categorical / (np.linalg.norm(ranks, axis=0) + 1e-300)
    leaders = np.argsort(-shares * ~categorical, kind="stable")[:_LEADERS]
    links = min(rows, len(ranks)) * (ranks.T @ ranks[:, leaders]) ** 2 * alone[leaders]
    links[leaders, np.arange(len(leaders))] = 0
    # By luck, the strongest of a column's links has about this chi-squared.
    linked = expit((links.max(axis=1) - 2 * np.log(len(leaders)) - 4) / 2)
    chances = (1 - (1 - alone) * (1 - linked)) ** 2 * (shares > 0) + 1e-9
    return np.asarray(chances / chances.max() if chances.max() >= _LIKELY else chances)


def _residuals(data: TrainingSet, columns: Integers) -> Floats:
    """What a least-squares fit to the columns' ranks leaves of the numeric target's ranks."""
    table = np.column_stack([data.y, data.X[:, columns]])
    ranks = np.column_stack([centred_ranks(column, data.counts) for column in table.T])
    weighted = ranks * np.sqrt(data.counts)[:, None]
    slopes = np.linalg.lstsq(weighted[:, 1:], weighted[:, 0], rcond=None)[0]
    return np.asarray(ranks[:, 0] - ranks[:, 1:] @ slopes)


def _beyond_chance(statistics: Floats, freedom: Floats) -> Floats:
    """The chance that each chi-squared is more than luck, in a mixture that is fitted to all."""
    logs = -statistics[:, None] / 2 / _INFLATIONS - freedom[:, None] / 2 * np.log(_INFLATIONS)
    likelihoods, prior = softmax(logs, axis=1), np.ones(len(_INFLATIONS))
    for _ in range(_MIXTURE_STEPS):
        posterior = likelihoods * prior
        posterior /= posterior.sum(axis=1, keepdims=True)
        prior = posterior.sum(axis=0) + 0.5
    return np.asarray(1 - posterior[:, 0])
