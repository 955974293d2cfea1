"""Read DEAP's flat, prefix-ordered trees, and build edited copies of them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from deap import gp

from .nodes import Node, Variable, call
from .operators import Operator

Tree: TypeAlias = gp.PrimitiveTree
Nodes: TypeAlias = Sequence[Node]
T = TypeVar("T")


def identity(tree: Nodes) -> Hashable:
    """A key that two trees share only if they compute the same thing."""
    return tuple([node.key for node in tree])


def fold(tree: Nodes, combine: Callable[[Node, list[T]], T]) -> T:
    """Call `combine(node, results of its children)` from the leaves up; return the last result."""
    stack: list[T] = []
    for node in reversed(tree):
        children = [stack.pop() for _ in range(node.arity)] if node.arity else []
        stack.append(combine(node, children))
    return stack[0]


def end_of(tree: Nodes, index: int) -> int:
    """The position just after the subtree that starts at `index`."""
    missing = 1
    while missing:
        missing += tree[index].arity - 1
        index += 1
    return index


def subtree(tree: Nodes, index: int) -> list[Node]:
    return list(tree[index : end_of(tree, index)])


def branches(tree: Nodes, index: int) -> list[list[Node]]:
    """The subtrees directly under the node at `index`."""
    found, start = [], index + 1
    for _ in range(tree[index].arity):
        found.append(subtree(tree, start))
        start += len(found[-1])
    return found


def join(root: Node, children: Sequence[Nodes]) -> Tree:
    return Tree([root, *(node for child in children for node in child)])


def over(operator: Operator, children: Sequence[Nodes]) -> Tree:
    """`operator` applied to `children` of one type. A mean of one child is that child."""
    if operator.variadic and len(children) == 1:
        return Tree(children[0])
    return join(call(operator, children[0][0].ret, len(children)), children)


def graft(tree: Nodes, index: int, replacement: Nodes) -> Tree:
    """A copy of `tree` with another subtree at `index`."""
    return Tree([*tree[:index], *replacement, *tree[end_of(tree, index) :]])


class Panel(NamedTuple):
    """A captioned tree, shared by the classes in `labels`, each with its own entry of `factors`."""

    heading: str  # the words before the labels, such as "Distance to"
    labels: Sequence[str]
    factors: Sequence[float]
    tree: Nodes
    note: str = ""

    @property
    def title(self) -> str:
        return f"{self.heading} {', '.join(self.labels)}".strip()

    @property
    def footnote(self) -> str:
        if all(factor == 1 for factor in self.factors):
            return self.note
        pairs = zip(self.factors, self.labels, strict=True)
        factors = ", ".join(f"{factor:g} for {label}" for factor, label in pairs)
        return f"times {factors}" + f"; {self.note}" * bool(self.note)


def with_names(tree: Nodes, names: Sequence[str]) -> Tree:
    """The same tree, with each variable called by the name at its index."""
    return Tree(
        Variable(node.index, names[node.index], node.ret) if isinstance(node, Variable) else node
        for node in tree
    )
