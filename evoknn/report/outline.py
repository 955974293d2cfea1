"""Trees as people draw them: a weight sits on the node that it scales."""

from typing import Any, NamedTuple

from ..distance.weights import is_weight
from ..expression.nodes import Constant, Node
from ..expression.panels import Panel
from ..expression.trees import Nodes, fold
from .needs import needing


class Box(NamedTuple):
    name: str
    weight: str  # such as "0.5 × ", or nothing
    children: list["Box"]


def panels_of(source: Any) -> list[Panel]:
    """Those of a fitted model, or the one of a tree."""
    if isinstance(source, list) and source and isinstance(source[0], Node):
        return [Panel("", [], [], source)]
    return list(needing(source, "_panels", "trees")())


def outline(tree: Nodes) -> Box:
    def visit(node: Node, children: list[Box]) -> Box:
        if is_weight(node) and not children[0].children:
            factor, child = children
            return child._replace(weight=f"{factor.name} × {child.weight}")
        name = node.format() if isinstance(node, Constant) else node.name
        return Box(name, "", children)

    return fold(tree, visit)
