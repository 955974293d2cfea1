"""The interpreter's instructions. Each fetches an operand `x`, and updates one running `value`."""

from enum import IntEnum, auto
from typing import NamedTuple, TypeAlias

from ..common import Floats

FARTHEST = 1e300  # a scan's greatest distance, since infinity means that there is no neighbour
FAR = 2.0**40  # marks a category or a missing value in single precision; see `FAR_DIFFERENCE`


class Source(IntEnum):
    """Where `x` comes from, given the instruction's `index` and `number`.

    The three differences must come first, since the interpreter tests for them with `<=`.
    """

    DIFFERENCE = 0  # number * abs(query - reference), in column `index`
    SPLIT_DIFFERENCE = auto()  # the same, for values stored as the sum of two float32 columns
    FAR_DIFFERENCE = auto()  # as the last, but a difference of `FAR / 2` or more counts as 1
    VALUE = auto()
    NUMBER = auto()
    SLOT = auto()
    LINE = auto()  # a slot's first line, which was computed once for all references
    QUERY = auto()
    REFERENCE = auto()


class Op(IntEnum):
    """How the running value is updated: to `f(x)` or `f(value, x)`. Conditions are 1 or 0.

    Functions are named as in templates. Members are compared by order, so keep them in their group.
    """

    SET = 0
    SQUARE = auto()
    ADD = auto()
    ADD_SQUARE = auto()
    MULTIPLY = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    INVERSE = auto()
    ADD_INVERSE = auto()
    PARALLEL = auto()  # 1 / (1 / value + 1 / x), in single precision only
    DIVIDE = auto()
    DIVIDE_INTO = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()

    # The rest exist in double precision only.
    SUBTRACT = auto()
    SUBTRACT_FROM = auto()
    ABS = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    EQUAL = auto()
    THEN = auto()  # x, with value set aside as the condition of the next instruction
    ELSE = auto()  # x where that condition is 0
    FLOOR = auto()
    SIN = auto()
    COS = auto()
    # These are computed one lane at a time.
    POWER = auto()
    HYPOT = auto()
    ARCTAN2 = auto()
    FMOD = auto()
    CEIL = auto()
    EXPM1 = auto()
    LOG1P = auto()
    LOG2 = auto()
    LOG10 = auto()
    TAN = auto()
    ARCSIN = auto()
    ARCCOS = auto()
    ARCTAN = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ARCSINH = auto()
    ARCCOSH = auto()
    ARCTANH = auto()


# For each operation, the one that gives the same result with `value` and `x` swapped.
REVERSED = {
    Op.ADD: Op.ADD,
    Op.MULTIPLY: Op.MULTIPLY,
    Op.MINIMUM: Op.MINIMUM,
    Op.MAXIMUM: Op.MAXIMUM,
    Op.PARALLEL: Op.PARALLEL,
    Op.SUBTRACT: Op.SUBTRACT_FROM,
    Op.DIVIDE: Op.DIVIDE_INTO,
    Op.LESS: Op.GREATER,
    Op.LESS_EQUAL: Op.GREATER_EQUAL,
    Op.GREATER: Op.LESS,
    Op.GREATER_EQUAL: Op.LESS_EQUAL,
}
LAST_IN_SINGLE = Op.LOG

FIELDS = 5  # of an instruction

Operand: TypeAlias = tuple[int, int, float]  # source, index, number


class Code(NamedTuple):
    rows: Floats  # for each instruction: op, source, index, number, and the slot for its result
    once: int  # how many leading instructions do not depend on the reference row
    slots: int  # how many there are; the last result is in the first
