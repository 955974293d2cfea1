"""The interpreter's instructions. Each fetches an operand `x`, and updates one running `value`."""

from enum import IntEnum, auto
from typing import NamedTuple, TypeAlias

from ..common import Floats

FARTHEST = 1e300  # a scan's greatest distance, since infinity means that there is no neighbour
FAR = 2.0**40  # a difference of half this or more is between values of different sorts


class Source(IntEnum):
    """Where `x` comes from, given the instruction's `index` and `number`.

    The interpreter takes the first three as a range.
    """

    DIFFERENCE = 0  # number * abs(query - reference), in column `index`
    SPLIT_DIFFERENCE = auto()  # the same, of values that are the sum of that column and the next
    FAR_DIFFERENCE = auto()  # the same again, but a `FAR` difference counts as 1
    VALUE = auto()
    NUMBER = auto()
    SLOT = auto()
    QUERY = auto()
    REFERENCE = auto()


class Op(IntEnum):
    """The new value is `f(x)` or `f(value, x)`. A function of templates has its own name here.

    Conditions are 1 and 0. The order matters: each comment below heads a range.
    """

    SET = 0
    SQUARE = auto()
    ADD = auto()
    ADD_SQUARE = auto()
    MULTIPLY = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    STORE = auto()  # in slot `index`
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


# What does the same with `value` and `x` exchanged.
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

Operand: TypeAlias = tuple[int, int, float]  # source, index, number


class Code(NamedTuple):
    rows: Floats  # (op, source, index, number) for each instruction
    once: int  # so many at the start do not depend on the reference row
