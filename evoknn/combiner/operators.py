"""The vocabulary of combiners, protected so that inputs up to 1e100 give no NaN or infinity."""

import math
from collections.abc import Sequence

from ..expression.kernels import Kernel, Load
from ..expression.nodes import Call, Constant, Node, call
from ..expression.operators import Infix, Operator
from ..expression.trees import Nodes
from ..json_values import BUILT_IN

LARGEST = 1e100  # products and quotients stop here
LARGEST_EXPONENT = 50
SMALLEST = 1e-9  # a divisor, or a logarithm's argument, nearer to 0 counts as 1

QUOTIENT = f"{{0}} / where({{1}} * {{1}} > {SMALLEST**2:g}, {{1}}, 1)"


def _clipped(template: str) -> str:
    return f"minimum(maximum({template}, -{LARGEST}), {LARGEST})"


ADD = Infix("+", "{0} + {1}")
SUBTRACT = Infix("-", "{0} - {1}")
MULTIPLY = Infix("*", _clipped("{0} * {1}"))
DIVIDE = Infix("/", _clipped(QUOTIENT))
EXP = Operator("exp", f"exp(minimum({{0}}, {LARGEST_EXPONENT}))")
LOG = Operator("log", f"log(where({{0}} * {{0}} > {SMALLEST**2:g}, {{0}} * {{0}}, 1)) / 2")

PAPER_OPERATORS = (
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    EXP,
    LOG,
    Operator("abs", "abs({0})"),
    Operator("sin", "sin({0})"),
    Operator("cos", "cos({0})"),
    Operator("gt", "{0} > {1}", returns=bool),
    Operator("lt", "{0} < {1}", returns=bool),
    Operator("le", "{0} <= {1}", returns=bool),
    Operator("number", "{0}", takes=[bool]),
)


class _Where(Operator):
    """A class of its own, so that no operator of a user's is taken for it."""

    def __repr__(self) -> str:
        return "<operator where>"


WHERE = _Where("where", "where({0}, {1}, {2})", takes=[bool, float, float])
GREATER = Infix(">", "{0} > {1}", returns=bool)
LESS = Infix("<", "{0} < {1}", returns=bool)

BUILT_IN.update(add=ADD, subtract=SUBTRACT, multiply=MULTIPLY, divide=DIVIDE, where=WHERE)


class Thresholded(Operator):
    """A component as a function of its threshold: its score, input `column`, minus its child."""

    _LESS = Kernel("{1} - {0}", 2)

    def __init__(self, name: str, column: int) -> None:
        super().__init__("component", "{0}")
        self.name, self.column = name, column

    def steps_after(self, done: int, total: int) -> Sequence[Load | Kernel]:
        return [Load(self.column), self._LESS]

    def __repr__(self) -> str:
        return f"<component {self.name}>"


# Each clipped operator's plain form, and the size of result up to which the two agree.
_PLAIN = {
    MULTIPLY: (Operator("multiply", "{0} * {1}"), LARGEST),
    DIVIDE: (Operator("divide", QUOTIENT), LARGEST),
    EXP: (Operator("exp", "exp({0})"), math.exp(LARGEST_EXPONENT)),
}
_PAPER = frozenset(PAPER_OPERATORS)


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
    if isinstance(operator, Thresholded):
        return largest_input + children[0]
    if operator not in _PAPER:
        return math.inf
    match operator.name:
        case "+" | "-" | "abs" | "number":
            return sum(children)
        case "*":
            return min(LARGEST, children[0] * children[1])
        case "/":
            return children[0] / SMALLEST
        case "exp":
            return math.exp(min(LARGEST_EXPONENT, children[0]))
        case "log":
            return math.log(max(1 / SMALLEST, children[0]))
        case "sin" | "cos" | "gt" | "lt" | "le":
            return 1
    return math.inf
