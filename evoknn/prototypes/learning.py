"""Learn a formula and its prototypes."""

import numpy as np

from ..data.encoding import Encoding
from ..distance.algebra import weighted
from ..distance.operators import MEAN, deviation
from ..distance.primitive_set import DistanceSet
from ..distance.scaling import Spreads, in_units
from ..expression.nodes import rounded
from ..expression.trees import over
from ..training import TrainingSet
from ..views import relevance
from .model import PrototypeModel


def learn_prototypes(
    data: TrainingSet, encoding: Encoding, pset: DistanceSet, count: int, max_size: int
) -> PrototypeModel:
    """The most relevant columns, and for each class the medians of `count` slices of its rows."""
    order = np.argsort(-relevance(data.X, pset.categorical, data.y, data.weights))[:max_size]
    tree = over(MEAN, [weighted(len(order), [pset.variables[column]]) for column in order])
    fills = np.nan_to_num(np.ma.median(np.ma.masked_invalid(data.features), axis=0).filled(0))
    X = np.where(np.isnan(data.features), fills, data.features)
    parts = [
        part
        for code in range(len(data.labels))
        for part in np.array_split(np.flatnonzero(data.y == code), count)
        if part.size
    ]
    rows = np.array([np.quantile(X[part], 0.5, axis=0, method="lower") for part in parts])
    supports = np.array([data.counts[part].sum() for part in parts])
    strengths = np.array([rounded(support / supports.max()) for support in supports])
    tree = in_units(tree, Spreads.measure(data, pset, deviation))
    codes = data.y[[part[0] for part in parts]]
    model = PrototypeModel(data, encoding, pset, tree, rows, fills, codes, strengths, supports)
    return model.without_the_rest()
