"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

from collections.abc import Callable, Sequence

import numpy as np

from .._common import Floats
from ..expression.nodes import Call, Constant, Node, Variable, call, rounded
from ..expression.trees import Nodes, Tree, fold, join, over
from .operators import ABSOLUTE, MEAN, MISMATCH, WEIGHT, WEIGHTS, Difference, Distance
from .primitive_set import DistanceSet


def extent(column: Floats) -> float:
    return float(np.ptp(column))


def spreads(X: Floats, pset: DistanceSet, statistic: Callable[[Floats], float]) -> list[float]:
    """The `statistic` of each column's known values; for other leaves, the like of a deviation."""

    def spread(column: Floats, name: str, kind: Difference) -> float:
        if not (known := column[~np.isnan(column)]).size:
            return 0.0
        if kind == MISMATCH:
            shares = np.unique(known, return_counts=True)[1] / len(known)
            return float(np.sqrt((shares * (1 - shares)).sum() / 2))
        return statistic(known) if kind == ABSOLUTE else _typical_difference(known, kind, name)

    return [
        spread(column, *leaf) for column, leaf in zip(X.T, pset.differences.items(), strict=True)
    ]


def _typical_difference(column: Floats, kind: Difference, name: str) -> float:
    differences = kind._within(column)
    if not 0 <= differences.min() <= differences.max() < np.inf:
        raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
    return float(np.sqrt(np.mean(differences**2) / 2))


def is_weight(node: Node) -> bool:
    return isinstance(node, Call) and node.operator == WEIGHT


def weighted(weight: float, tree: Nodes) -> list[Node]:
    return [call(WEIGHT, Distance, 2), WEIGHTS.node(weight), *tree]


def unweighted(tree: Nodes) -> tuple[float, Nodes]:
    """The positive weight on a whole tree, or else 1, and the rest of it."""
    if is_weight(tree[0]) and isinstance(tree[1], Constant) and tree[1].value > 0:
        return tree[1].value, tree[2:]
    return 1.0, tree


def factor_out(trees: Sequence[Nodes]) -> tuple[list[float], list[Nodes]]:
    """Each tree's weight, and the rest of it. Equal rests are one object."""
    factors, rests = zip(*map(unweighted, trees), strict=True)
    return list(factors), [rests[rests.index(rest)] for rest in rests]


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


def scaled(factor: float, tree: Nodes) -> Tree:
    """`tree` times a factor, which is rounded, and merged with any that it has."""
    own, rest = unweighted(tree)
    return Tree(rest if (factor := rounded(factor * own)) == 1 else weighted(factor, rest))


def averaged(trees: Sequence[Nodes]) -> Tree:
    """The mean of the trees, in which those that differ only by a factor are one."""
    totals: dict[int, tuple[float, Nodes]] = {}
    for factor, rest in zip(*factor_out(trees), strict=True):
        totals[id(rest)] = totals.get(id(rest), (0.0, rest))[0] + factor, rest
    return over(MEAN, [weighted(w * len(totals) / len(trees), t) for w, t in totals.values()])
