"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

from collections.abc import Callable, Sequence

import numpy as np

from .._common import Floats
from ..expression.nodes import Call, Node, Variable, call, rounded
from ..expression.trees import Nodes, Tree, fold, join
from .operators import ABSOLUTE, WEIGHT, WEIGHTS, Difference, Distance
from .primitive_set import DistanceSet

_QUANTILES = 1024


def deviation(column: Floats) -> float:
    largest = float(np.abs(column).max()) or 1.0  # so that no square overflows
    return largest * float(np.std(column / largest)) if np.ptp(column) else 0.0


def extent(column: Floats) -> float:
    return float(np.ptp(column))


def spreads(X: Floats, pset: DistanceSet, statistic: Callable[[Floats], float]) -> list[float]:
    """The `statistic` of each column; for a user's leaf, the like of a standard deviation."""
    return [
        statistic(column) if kind == ABSOLUTE else _typical_difference(column, kind, name)
        for column, (name, kind) in zip(X.T, pset.differences.items(), strict=True)
    ]


def _typical_difference(column: Floats, kind: Difference, name: str) -> float:
    count = min(len(column), _QUANTILES)
    values = np.sort(column)[((np.arange(count) + 0.5) * len(column) / count).astype(int)]
    differences = kind._between(values, values)
    if not 0 <= differences.min() <= differences.max() < np.inf:
        raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
    return float(np.sqrt(np.mean(differences**2) / 2))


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
