"""Put weights on trees, and take them off."""

from collections.abc import Sequence
from itertools import cycle, islice

from ..expression.nodes import Call, Constant, Node, call, rounded
from ..expression.trees import Nodes, Panel, Tree, over
from .operators import MEAN, WEIGHT, WEIGHTS, Distance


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


def panels(heading: str, labels: Sequence[object], trees: Sequence[Nodes]) -> list[Panel]:
    """A tree that classes share but for a factor is shown once."""
    sharing: dict[int, tuple[list[str], list[float], Nodes]] = {}
    for label, factor, rest in zip(
        labels, *factor_out(list(islice(cycle(trees), len(labels)))), strict=True
    ):
        names, factors, _ = sharing.setdefault(id(rest), ([], [], rest))
        names.append(str(label))
        factors.append(factor)
    return [Panel(heading, *group) for group in sharing.values()]
