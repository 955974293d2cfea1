"""Rewrite distance trees: put weights on and take them off, simplify, and drop a feature."""

from collections.abc import Hashable, Sequence

from ..expression.features import is_leaf
from ..expression.nodes import Call, Constant, Node, Variable, call, rounded
from ..expression.operators import Operator
from ..expression.trees import Nodes, Tree, branches, fold, identity, join, over
from .operators import GEOMETRIC, HARMONIC, MAX, MEAN, MIN, RMS, WEIGHT, WEIGHTS, Distance

_POWERS: dict[Operator, int] = {HARMONIC: -1, MEAN: 1, RMS: 2}
_TIMES, _Factor = call(WEIGHT, Distance, 2), WEIGHTS.node


def is_weight(node: Node) -> bool:
    return node.arity == 2 and node.name == "*" and node.ret is Distance


def weighted(weight: float, tree: Nodes) -> list[Node]:
    return [_TIMES, _Factor(weight), *tree]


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


def mentions(tree: Nodes) -> int:
    """How many times a tree names a column."""
    return sum([type(node) is Variable for node in tree])


def size_of(trees: Sequence[Nodes]) -> int:
    """The number of mentions of columns. Trees that differ only by a factor count once."""
    rests = {id(rest): rest for rest in factor_out(trees)[1]}
    return sum(map(mentions, rests.values()))


def leaf_weights(tree: Nodes) -> list[tuple[Nodes, float]]:
    """Each distinct leaf, with the product of the weights above it; or the largest of several."""
    found: dict[Hashable, tuple[Nodes, float]] = {}

    def visit(part: Nodes, factor: float) -> None:
        if is_leaf(part):
            other = found.get(key := identity(part), (part, 0))[1]
            found[key] = part, max(factor, other)
        elif isinstance(part[0], Call):
            own, rest = unweighted(part)
            for child in branches(part, 0) if rest is part else [rest]:
                visit(child, factor * own)

    visit(tree, 1)
    return list(found.values())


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


def without(tree: Nodes, *columns: int) -> Tree | None:
    """The tree with no leaf for these `columns`, or None if nothing is left.

    An operator that loses a child it needs gives way to another child.
    """

    def visit(node: Node, children: list[Nodes | None]) -> Nodes | None:
        kept = [child for child in children if child is not None]
        if len(kept) == len(children):
            return (
                None if isinstance(node, Variable) and node.index in columns else join(node, kept)
            )
        if node.ret is not Distance or not (heirs := [c for c in kept if c[0].ret is Distance]):
            return None
        return over(node.operator, heirs) if node.operator.variadic else heirs[0]

    return Tree(left) if (left := fold(tree, visit)) else None
