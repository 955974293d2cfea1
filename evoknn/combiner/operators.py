"""The vocabulary of combiners, protected so that inputs up to 1e100 give no NaN or infinity."""

from collections.abc import Sequence

from ..expression.kernels import Kernel, Load
from ..expression.operators import Infix, Operator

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


class Thresholded(Operator):
    """A component as a function of its threshold: its score, input `column`, minus its child."""

    _LESS = Kernel("{1} - {0}", 2)

    def __init__(self, name: str, column: int) -> None:
        super().__init__("component", "{0}")
        self.name, self.column = name, column

    def _steps_after(self, done: int, total: int) -> Sequence[Load | Kernel]:
        return [Load(self.column), self._LESS]

    def __repr__(self) -> str:
        return f"<component {self.name}>"
