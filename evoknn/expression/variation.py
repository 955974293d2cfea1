"""Grow, cross and mutate typed trees within limits.

Each operator draws from the generator it is given, never the global one, and returns new trees.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from random import Random

from deap.base import Fitness

from ..common import check_integer
from .nodes import Call, Constant, Node, Variable
from .operators import Operator
from .primitive_set import ExpressionSet
from .trees import Tree, branches, graft, join, over, subtree

_TRIES = 10


class TreeVariation:
    """Random trees, crossover and mutation that keep to types and to limits on size.

    Each method draws from the `random.Random` that it is given, and leaves its parents unchanged.
    A change that breaks a limit is tried again, then given up. The defaults are the thesis's.
    A child has its parent's class, so a DEAP individual gives one with its own, invalid, `fitness`.
    DEAP wants a tuple from a mutation: register `lambda tree: (variation.mutate(tree, rng),)`.

    Parameters
    ----------
    pset : DistanceSet or CombinerSet
        The variables and operators to build from.
    max_operators : int, default=5
        The most inner nodes in a tree.
    max_depth : int, default=3
        The most levels below the root.
    max_children : int, default=None
        The most children of a variadic node, such as `mean`. By default, the number of variables.

    Methods
    -------
    grow, full, half_and_half, crossover, point_mutation, subtree_mutation, mutate, allows

    Examples
    --------
    >>> from random import Random
    >>> from evoknn.distance import DistanceSet
    >>> from evoknn.expression import TreeVariation
    >>> pset = DistanceSet(["age", "height", "weight"])
    >>> variation, parent = TreeVariation(pset), pset.parse("mean(age, height)")
    >>> child = variation.mutate(parent, Random(0))
    >>> child != parent and variation.allows(child)
    True
    """

    def __init__(
        self,
        pset: ExpressionSet,
        *,
        max_operators: int = 5,
        max_depth: int = 3,
        max_children: int | None = None,
    ) -> None:
        self.pset = pset
        self.max_operators = max_operators
        self.max_depth = max_depth
        self.max_children = max(2, len(pset.variables)) if max_children is None else max_children
        check_integer("max_operators", max_operators, 1)
        check_integer("max_depth", max_depth, 1)
        check_integer("max_children", self.max_children, 2)

    def allows(self, tree: Tree) -> bool:
        """Whether `tree` keeps every limit."""
        calls = [node for node in tree if isinstance(node, Call)]
        return (
            len(calls) <= self.max_operators
            and tree.height <= self.max_depth
            and all(node.arity <= self.max_children for node in calls if node.operator.variadic)
        )

    def grow(self, rng: Random) -> Tree:
        """A random tree: below the root, each operator and each leaf is equally likely."""
        return self._grow(self.pset.ret, self.max_depth, rng)

    def full(self, rng: Random) -> Tree:
        """A random tree in which every node is an operator, as far as the limits allow."""
        return self._grow(self.pset.ret, self.max_depth, rng, operator_rate=1.0)

    def branch(self, kind: type, rng: Random) -> Tree:
        """A random subtree of this type, up to 3 levels deep."""
        return self._grow(kind, rng.randint(0, 3), rng, 0.5)

    def half_and_half(self, rng: Random, max_depth: int = 6) -> Tree:
        """A random tree by ramped half-and-half, with a depth limit from 2 to `max_depth`."""
        levels = min(rng.randint(min(2, max_depth), max_depth), self.max_depth)
        return self._grow(self.pset.ret, levels, rng, operator_rate=rng.choice([0.5, 1.0]))

    def _grow(
        self, kind: type, levels: int, rng: Random, operator_rate: float | None = None
    ) -> Tree:
        """A random tree. Below its root, a node is an operator with chance `operator_rate`."""
        nodes: list[Node] = []
        pending, operators = [(kind, 0)], 0
        while pending:
            kind, depth = pending.pop()
            calls = self.pset.calls(kind, rng.randint(2, max(2, self.max_children // 2)))
            has_room = calls and depth < levels and operators < self.max_operators
            chance = operator_rate or len(calls) / (len(calls) + len(self.pset.terminals[kind]))
            if has_room and (depth == 0 or rng.random() < chance):
                nodes.append(rng.choice(calls))
                operators += 1
                pending.extend((argument, depth + 1) for argument in reversed(nodes[-1].args))
            else:
                nodes.append(self.random_leaf(kind, rng))
        return Tree(nodes)

    def crossover(self, first: Tree, second: Tree, rng: Random) -> tuple[Tree, Tree]:
        """Swap two subtrees of one type, at an inner node 90% of the time."""
        here = _crossover_point(first, range(len(first)), rng)
        matches = [index for index, node in enumerate(second) if node.ret is first[here].ret]
        for _ in range(_TRIES if matches else 0):
            there = _crossover_point(second, matches, rng)
            children = (
                graft(first, here, subtree(second, there)),
                graft(second, there, subtree(first, here)),
            )
            if all(map(self.allows, children)):
                return _child_of(first, children[0]), _child_of(second, children[1])
        return _child_of(first, first), _child_of(second, second)

    def point_mutation(self, tree: Tree, rng: Random, rate: float = 0.1) -> Tree:
        """Replace each node, the root too, with probability `rate`, keeping the tree's shape."""
        nodes = [self._similar_node(node, rng) if rng.random() < rate else node for node in tree]
        return _child_of(tree, nodes)

    def subtree_mutation(self, tree: Tree, rng: Random) -> Tree:
        """Replace a random subtree by a new one, up to 3 levels deep."""
        for _ in range(_TRIES):
            index = rng.randrange(len(tree))
            child = graft(tree, index, self.branch(tree[index].ret, rng))
            if self.allows(child):
                return _child_of(tree, child)
        return _child_of(tree, tree)

    def mutate(self, tree: Tree, rng: Random) -> Tree:
        """Make one small edit: change, add, drop or group nodes, or nudge a constant."""
        edits: list[tuple[Callable[[Node], bool], Callable[[Tree, int, Random], Sequence[Node]]]]
        edits = [
            (lambda node: isinstance(node, Variable), self._replace),
            (lambda node: isinstance(node, Call), self._replace),
            (lambda node: isinstance(node, Constant), self._replace),
            (lambda node: not isinstance(node, Constant), self._wrap),
            (lambda node: isinstance(node, Call), self._unwrap),
            (_is_variadic, self._add_child),
            (_is_variadic, self._drop_child),
            (_is_variadic, self._group_children),
        ]
        for _ in range(_TRIES):
            applies_to, edit = rng.choice(edits)
            if places := [index for index, node in enumerate(tree) if applies_to(node)]:
                index = rng.choice(places)
                child = graft(tree, index, edit(tree, index, rng))
                if child != tree and self.allows(child):
                    return _child_of(tree, child)
        return _child_of(tree, tree)

    # Each edit returns the subtree that takes the place of the one at `index`.

    def _replace(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        return [self._similar_node(tree[index], rng), *subtree(tree, index)[1:]]

    def _wrap(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        return self.enclose([subtree(tree, index)], rng) or subtree(tree, index)

    def _unwrap(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        same_type = [branch for branch in branches(tree, index) if branch[0].ret is tree[index].ret]
        return rng.choice(same_type) if same_type else subtree(tree, index)

    def _add_child(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        leaf = self.random_leaf(tree[index].ret, rng)
        return list(over(tree[index].operator, [*branches(tree, index), [leaf]]))

    def _drop_child(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        children = branches(tree, index)
        if len(children) > 1:
            children.pop(rng.randrange(len(children)))
        return list(over(tree[index].operator, children))

    def _group_children(self, tree: Tree, index: int, rng: Random) -> Sequence[Node]:
        children = branches(tree, index)
        pair = [children.pop(rng.randrange(len(children))) for _ in range(min(2, len(children)))]
        group = self.enclose(pair, rng)
        return over(tree[index].operator, [*children, group]) if group else subtree(tree, index)

    def enclose(
        self, parts: Sequence[Sequence[Node]], rng: Random, among: Sequence[Operator] = ()
    ) -> Sequence[Node]:
        """A random operator over `parts`, with random other arguments; empty if none fits."""
        kind = parts[0][0].ret
        calls = [node for node in self.pset.calls(kind, 2) if node.args.count(kind) >= len(parts)]
        if not (calls := [node for node in calls if not among or node.operator in among]):
            return []
        root = rng.choice(calls)
        places = [place for place, argument in enumerate(root.args) if argument is kind]
        given = dict(zip(rng.sample(places, len(parts)), parts, strict=True))
        children = [
            given.get(place) or self._random_argument(argument, rng)
            for place, argument in enumerate(root.args)
        ]
        return list(join(root, children))

    def _random_argument(self, kind: type, rng: Random) -> Sequence[Node]:
        """A leaf; or for a type with no variables, perhaps an operator that returns it."""
        levels = 0 if kind is self.pset.ret else rng.randint(0, 1)
        return list(self._grow(kind, levels, rng))

    def _similar_node(self, node: Node, rng: Random) -> Node:
        if isinstance(node, Constant):
            return node.span.nudge(node.value, rng)
        if isinstance(node, Variable):
            return self.random_leaf(node.ret, rng)
        calls = self.pset.calls(node.ret, min(node.arity, self.max_children))
        return rng.choice([other for other in calls if other.args == node.args] or [node])

    def random_leaf(self, kind: type, rng: Random) -> Node:
        leaf = rng.choice(self.pset.terminals[kind])
        return leaf if isinstance(leaf, Variable) else self.pset.draw_constant(kind, rng)


def _child_of(parent: Tree, nodes: Iterable[Node]) -> Tree:
    """A tree of `nodes` with the parent's class and copies of its attributes, not yet evaluated."""
    if not hasattr(parent, "__dict__"):  # a plain list of nodes
        return Tree(nodes)
    child = deepcopy(parent)
    child.clear()
    child.extend(nodes)
    if isinstance(getattr(child, "fitness", None), Fitness):
        del child.fitness.values
    return child


def _is_variadic(node: Node) -> bool:
    return isinstance(node, Call) and node.operator.variadic


def _crossover_point(tree: Tree, places: Sequence[int], rng: Random) -> int:
    inner = rng.random() < 0.9
    return rng.choice([index for index in places if bool(tree[index].arity) == inner] or places)
