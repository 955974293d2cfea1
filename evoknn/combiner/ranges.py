"""Leave out an operator's clipping, which costs more than its arithmetic, where it cannot apply."""

import math

from ..expression.nodes import Call, Constant, Node, call
from ..expression.operators import Operator
from ..expression.trees import Nodes
from . import operators as ops

# Each clipped operator's plain form, and the size of result up to which the two agree.
_PLAIN = {
    ops.MULTIPLY: (Operator("multiply", "{0} * {1}"), ops.LARGEST),
    ops.DIVIDE: (Operator("divide", ops.QUOTIENT), ops.LARGEST),
    ops.EXP: (Operator("exp", "exp({0})"), math.exp(ops.LARGEST_EXPONENT)),
}
_PAPER = frozenset(ops.PAPER_OPERATORS)


def unclipped(tree: Nodes, largest_input: float) -> list[Node]:
    """The same function, given that no score or threshold is larger than `largest_input`."""
    nodes: list[Node] = []
    sizes: list[float] = []
    for node in reversed(tree):
        if isinstance(node, Call):
            size = _size(node.operator, [sizes.pop() for _ in node.args], largest_input)
            plain, limit = _PLAIN.get(node.operator, (node.operator, 0))
            node = call(plain, float, node.arity) if size < limit else node
        else:
            size = abs(node.value) if isinstance(node, Constant) else largest_input
        nodes.append(node)
        sizes.append(size)
    return nodes[::-1]


def _size(operator: Operator, children: list[float], largest_input: float) -> float:
    """A bound on the absolute value of the result."""
    if isinstance(operator, ops.Thresholded):
        return largest_input + children[0]
    if operator not in _PAPER:
        return math.inf
    match operator.name:
        case "+" | "-" | "abs" | "number":
            return sum(children)
        case "*":
            return min(ops.LARGEST, children[0] * children[1])
        case "/":
            return children[0] / ops.SMALLEST
        case "exp":
            return math.exp(min(ops.LARGEST_EXPONENT, children[0]))
        case "log":
            return math.log(max(1 / ops.SMALLEST, children[0]))
        case "sin" | "cos" | "gt" | "lt" | "le":
            return 1
    return math.inf
