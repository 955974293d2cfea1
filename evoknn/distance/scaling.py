"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..common import Floats
from ..expression.nodes import Node, Variable, rounded
from ..expression.trees import Nodes, Tree, fold, join
from ..training import TrainingSet
from .algebra import is_weight, weighted
from .operators import ABSOLUTE, MISMATCH, Difference
from .primitive_set import DistanceSet

Spread: TypeAlias = Callable[[Floats, Floats], float]  # of values, and their rows' weights


def extent(column: Floats, weights: Floats) -> float:
    return float(np.ptp(column))


def column_spreads(data: TrainingSet, pset: DistanceSet, statistic: Spread) -> list[float]:
    """What to divide each leaf by: the `statistic` of a column of plain numbers.

    For categories and for a user's own difference it is the counterpart of a deviation.
    """

    def spread(column: Floats, name: str, kind: Difference) -> float:
        known, weights = column[~np.isnan(column)], data.counts[~np.isnan(column)]
        if not known.size:
            return 0.0
        if kind == ABSOLUTE:
            return statistic(known, weights)
        if kind == MISMATCH:
            shares = np.bincount(np.unique(known, return_inverse=True)[1], weights) / weights.sum()
            return float(np.sqrt((shares * (1 - shares)).sum() / 2))
        differences = kind.among_quantiles(known, weights)
        if not 0 <= differences.min() <= differences.max() < np.inf:
            raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
        return float(np.sqrt(np.mean(differences**2) / 2))

    leaves = pset.differences.items()
    return [spread(column, *leaf) for column, leaf in zip(data.X.T, leaves, strict=True)]


def in_units(tree: Nodes, spreads: Sequence[float] | None) -> Tree:
    """Divide each leaf by its spread, merge weights that follow one another, and round them."""

    def write(weight: float, nodes: Nodes) -> Nodes:
        return nodes if (weight := rounded(weight)) == 1 else weighted(weight, nodes)

    def visit(node: Node, children: list[tuple[float, Nodes]]) -> tuple[float, Nodes]:
        if isinstance(node, Variable) and spreads is not None:
            return 1 / (spreads[node.index] or 1), [node]
        if is_weight(node) and len(children[0][1]) == 1:
            (_, (constant,)), (weight, nodes) = children
            return constant.value * weight, nodes
        return 1, join(node, [write(*child) for child in children])

    return Tree(write(*fold(tree, visit)))
