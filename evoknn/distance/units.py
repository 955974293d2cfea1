"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

from collections.abc import Callable, Sequence

import numpy as np

from .._common import Floats
from ..expression.nodes import Call, Node, Variable, call, rounded
from ..expression.trees import Nodes, Tree, fold, join
from .operators import WEIGHT, WEIGHTS, Distance
from .pairs import Rows
from .primitive_set import DistanceSet

_QUANTILES = 512


def deviation(differences: Floats) -> float:
    """For absolute differences, the column's standard deviation."""
    largest = float(differences.max())
    return largest and largest * float(np.sqrt(np.mean((differences / largest) ** 2) / 2))


def extent(differences: Floats) -> float:
    """For absolute differences, the column's range."""
    return float(differences.max())


def spreads(rows: Rows, pset: DistanceSet, statistic: Callable[[Floats], float]) -> list[float]:
    """The size of each column's differences, taken between evenly spaced quantiles of it."""
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), _QUANTILES)).round().astype(int)
    found = []
    for name, column, kind in zip(pset.features, rows.columns, pset.differences, strict=True):
        values = np.sort(column)[ranks]
        differences = kind._between(values, values)
        if not 0 <= differences.min() <= differences.max() < np.inf:
            raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
        found.append(statistic(differences))
    return found


def is_weight(node: Node) -> bool:
    return isinstance(node, Call) and node.operator == WEIGHT


def weighted(weight: float, tree: Nodes) -> list[Node]:
    return [call(WEIGHT, Distance, 2), WEIGHTS.node(weight), *tree]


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
