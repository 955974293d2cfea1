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
from .model import KernelModel
from .settings import typical

_PLAIN_SHARES = 0.65, 0.25, 0  # of the typical distance, and the first is the usual one
# The standard errors by which a smaller share must win: the formula was chosen on the same rows.
_MARGIN = 3
_LEAST_WEIGHT, _MOST_COLUMNS = 0.1, 200
_PROBE_ROWS = 64


def blended(model: KernelModel, weights: Floats, max_size: int | None = None) -> KernelModel:
    """The model with as much of the plain distance as its rows allow, not yet calibrated.

    `weights`, from 0 to 1, are those of the first columns in the plain distance.
    """
    pset, (tree,), data = model.pset, model.trees, model.index.data
    columns = np.sort(np.argsort(-weights, kind="stable")[:_MOST_COLUMNS])
    columns = columns[weights[columns] >= _LEAST_WEIGHT * weights.max()]
    terms = [scaled(weights[column], [pset.variables[column]]) for column in columns.tolist()]
    plain = in_units(over(MEAN, terms), Spreads.measure(data, pset, deviation))
    probe = data.X[model.index.spread_evenly(_PROBE_ROWS)]

    def typical_of(tree: Nodes) -> float:
        return typical(model.with_trees([tree]).distances(probe, probe, None))

    def blend(share: float) -> KernelModel:
        both = over(MEAN, [scaled((1 - share) / own_unit, tree), scaled(share / plain_unit, plain)])
        return model.with_trees([Tree(unweighted(simplify(both))[1])]) if share else model

    if not {MEAN, WEIGHT} <= set(pset.operators):
        return model
    own_unit, plain_unit = typical_of(tree), typical_of(plain)
    usual, *others = map(blend, _PLAIN_SHARES)
    if size_of(usual.trees) > (max_size or math.inf):
        return model
    better = (other for other in others if other.choice.beats(usual.choice, _MARGIN))
    return min(better, key=lambda other: other.choice.errors.sum(), default=usual)
