"""Shorten a tree: to the same distance in fewer nodes, or to one without some feature."""

from collections.abc import Hashable

from ..expression.nodes import Call, Constant, Node, Variable
from ..expression.operators import Operator
from ..expression.trees import Nodes, Tree, branches, fold, identity, join, over
from .operators import GEOMETRIC, HARMONIC, MAX, MEAN, MIN, RMS, Distance
from .weights import is_weight, scaled, unweighted

_POWERS: dict[Operator, int] = {HARMONIC: -1, MEAN: 1, RMS: 2}


def count_leaves(tree: Nodes) -> int:
    return sum(isinstance(node, Variable) for node in tree)


def simplify(tree: Nodes, *, weights: bool = True) -> Tree:
    """Merge each mean with the like means under it, and its repeated children with one another.

    The distance is the same but for the rounding of weights. Without `weights`, only `min` and
    `max` are merged, which needs no new ones.
    """

    def visit(node: Node, children: list[Nodes]) -> Nodes:
        if is_weight(node) and isinstance(children[0][0], Constant) and children[0][0].value > 0:
            return list(scaled(children[0][0].value, children[1]))
        if isinstance(node, Call):
            if node.operator in (MIN, MAX) or (weights and node.operator in _POWERS):
                return _merge(node.operator, children)
            if node.operator == GEOMETRIC and children.count(children[0]) == len(children):
                return children[0]
        return list(join(node, children))

    return Tree(fold(tree, visit))


def _merge(operator: Operator, children: list[Nodes]) -> Nodes:
    # Each distinct term, with its weight and its share of the mean wherever it occurs.
    terms: dict[Hashable, tuple[Nodes, list[tuple[float, float]]]] = {}
    for child in children:
        outer, rest = unweighted(child)
        nested = isinstance(rest[0], Call) and rest[0].operator == operator
        parts: list[Nodes] = list(branches(Tree(rest), 0)) if nested else [rest]
        for inner, term in map(unweighted, parts):
            uses = terms.setdefault(identity(term), (term, []))[1]
            uses.append((outer * inner, 1 / len(children) / len(parts)))

    def weight(uses: list[tuple[float, float]]) -> float:
        largest = max(uses)[0]
        if (power := _POWERS.get(operator)) is None:
            return largest if operator == MAX else min(uses)[0]
        total = len(terms) * sum(share * (weight / largest) ** power for weight, share in uses)
        return float(largest * total ** (1 / power))

    return list(over(operator, [scaled(weight(uses), term) for term, uses in terms.values()]))


def without(tree: Nodes, column: int) -> Tree | None:
    """The tree with no leaf for `column`, or None if nothing is left.

    An operator that loses a child it needs gives way to another child.
    """

    def visit(node: Node, children: list[Nodes | None]) -> Nodes | None:
        kept = [child for child in children if child is not None]
        if len(kept) == len(children):
            return None if isinstance(node, Variable) and node.index == column else join(node, kept)
        if node.ret is not Distance or not (heirs := [c for c in kept if c[0].ret is Distance]):
            return None
        return over(node.operator, heirs) if node.operator.variadic else heirs[0]

    return Tree(left) if (left := fold(tree, visit)) else None
