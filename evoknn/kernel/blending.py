"""Blend a learned formula with the plain Manhattan distance, before a kernel reads it.

A search keeps the few columns that find good neighbours, and its weights follow the noise a
little. A kernel can use a weak hint from every column, and does better on a blend than on either.
"""

import math

import numpy as np

from ..common import Floats
from ..distance.algebra import scaled, simplify, size_of, unweighted
from ..distance.operators import MEAN, WEIGHT, deviation
from ..distance.scaling import Spreads, in_units
from ..expression.trees import Nodes, Tree, over
from ..views import LIKELY
from .model import KernelModel
from .settings import typical

_PLAIN_SHARE = 0.7  # of the typical distance
# The formula was chosen on the same rows. To stand alone, it must remove this share of the error,
# and so many rows' worth more, up to a limit.
_LEAST_GAIN, _LUCKY_ROWS, _MOST_GAIN = 0.1, 45, 0.9
_LEAST_WEIGHT, _MOST_COLUMNS = 0.1, 200
_PROBE_ROWS = 64


def blended(model: KernelModel, weights: Floats, max_size: int | None = None) -> KernelModel:
    """The blend, unless the formula is clearly better alone. It is not yet calibrated.

    `weights` are the first columns' chances of use, and so their weights in the plain distance.
    """
    if weights.max() < LIKELY or not {MEAN, WEIGHT} <= set(model.pset.operators):
        return model
    data = model.index.data
    probe = data.X[model.index.spread_evenly(_PROBE_ROWS)]

    def part(tree: Nodes, share: float) -> Tree:
        return scaled(share / typical(model.with_trees([tree]).distances(probe, probe, None)), tree)

    parts = [part(model.trees[0], 1 - _PLAIN_SHARE), part(_plain(model, weights), _PLAIN_SHARE)]
    blend = model.with_trees([Tree(unweighted(simplify(over(MEAN, parts)))[1])])
    if size_of(blend.trees) > (max_size or math.inf):
        return model
    needed = min(_LEAST_GAIN + _LUCKY_ROWS / data.evidence, _MOST_GAIN)
    return model if model.choice.errors.sum() < (1 - needed) * blend.choice.errors.sum() else blend


def _plain(model: KernelModel, weights: Floats) -> Tree:
    """The weighted mean of the standardised columns, but for the lightest."""
    columns = np.sort(np.argsort(-weights, kind="stable")[:_MOST_COLUMNS])
    columns = columns[weights[columns] >= _LEAST_WEIGHT * weights.max()].tolist()
    terms = [scaled(weights[column], [model.pset.variables[column]]) for column in columns]
    return in_units(over(MEAN, terms), Spreads.measure(model.index.data, model.pset, deviation))
