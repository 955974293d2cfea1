"""Run instructions on a block of pairs: one `Lanes` of query rows, against some reference rows.

A block has a line of lanes for each reference. Each instruction runs over a whole block, which
lies in the processor's nearest cache, so decoding it costs next to nothing. It reads the block that
the last one wrote, and writes that of its own slot.
"""

import math
from typing import Any

import numpy as np

from .elementary import LARGEST_ANGLE, exp, log, sine
from .instructions import FAR, FIELDS, Code, Op, Source
from .lanes import (
    BYTES,
    address,
    every,
    floor,
    fma,
    in_double_only,
    inlined,
    is_single,
    larger,
    load,
    smaller,
    specialised,
    spread,
    sqrt,
    store,
    where,
    width,
    zeros,
)

LINES = BYTES // 4  # in a block, which is square in single precision
_TINY = 1e-37  # turns 0 / 0 into 0


def lines_needed(code: Code) -> int:
    """The size of the memory that `prepare` shares out, in lines."""
    return (2 + code.slots) * LINES + 2 * len(code.rows) + 1  # one to align them


@inlined
def prepare(code: Any, once: int, memory: Any) -> Any:
    """Return the `machine` that the other functions take, the block of results, and a spare one.

    Each slot is a block. The tile has two lines for each instruction, of the queries' values.
    """
    lanes = width(zeros(memory))
    spare = address(memory, -np.intp(memory.ctypes.data) % BYTES // memory.itemsize)
    conditions = address(spare, LINES * lanes)
    tile = address(conditions, LINES * lanes)
    slots = address(tile, 2 * len(code) * lanes)
    return (address(code, 0), len(code), once, spare, conditions, tile, slots), slots, spare


@inlined
def load_queries(machine: Any, table: Any, rows: int, first: int) -> None:
    """Fill the tile from a table of so many `rows`, beginning with row `first`."""
    code, length, _, _, _, tile, _ = machine
    for line in range(2 * length):
        row, half = address(code, FIELDS * (line >> 1)), line & 1
        source, index = int(row[1]), int(row[2])
        is_split = Source.DIFFERENCE < source <= Source.FAR_DIFFERENCE
        if is_split or (not half and (source == Source.DIFFERENCE or source == Source.QUERY)):
            column = address(table, (index + half) * rows)
            copy_line(address(tile, line * width(zeros(tile))), column, rows, first)


@inlined
def copy_line(line: Any, column: Any, rows: int, first: int) -> None:
    """Copy a column's values from row `first` into a line. The last row pads the line."""
    zero = zeros(column)
    lanes = width(zero)
    if first + lanes <= rows:
        store(line, 0, load(column, first, zero))
    else:
        for lane in range(lanes):
            line[lane] = column[first + lane if first + lane < rows else rows - 1]


@inlined
def evaluate(machine: Any, references: Any, stride: int, left: int) -> int:
    """Fill the block of results for the next references, of those `left`; return how many.

    The references' columns lie `stride` apart.
    """
    code, length, once, spare, conditions, tile, slots = machine
    values, zero = slots, zeros(slots)
    lanes, count = width(zero), left if left < LINES else LINES
    for step in range(length):
        row = address(code, FIELDS * step)
        op, source, index, number = int(row[0]), int(row[1]), int(row[2]), spread(row[3], zero)
        target, lines = address(slots, int(row[4]) * LINES * lanes), 1 if step < once else count
        x, pitch = spare, 0  # with a pitch of 0, every line has the same operand
        theirs = address(references, index * stride)
        if source <= Source.FAR_DIFFERENCE or source == Source.QUERY:
            x = address(tile, 2 * step * lanes)
        elif source == Source.VALUE:
            x, pitch = values, lanes
        elif source == Source.SLOT or source == Source.LINE:
            x, pitch = address(slots, index * LINES * lanes), lanes * (source == Source.SLOT)
        elif source == Source.NUMBER:
            store(spare, 0, number)
        else:
            pitch = lanes
            for line in range(lines):
                store(spare, line * lanes, spread(theirs[line], zero))

        # `_arithmetic` alone computes differences, so for any other op it sets them aside.
        own, output = (op, target) if op < Op.EXP else (Op.SET.value, spare)
        if op < Op.EXP or source <= Source.FAR_DIFFERENCE:
            _arithmetic(own, (values, output), lines, (source, x, pitch, theirs, stride, number))
            x, pitch = spare, lanes
        if op > Op.LOG:
            _double_precision_op(values, target, op, x, pitch, lines, conditions)
        elif op >= Op.EXP:
            for line in range(lines):
                operand = load(x, line * pitch, zero)
                store(target, line * lanes, exp(operand) if op == Op.EXP else log(operand))
        values = target
    return count


@specialised(range(Op.EXP))
def _arithmetic(op: int, blocks: Any, lines: int, operand: Any) -> None:
    """Update a block of values. For a difference, `operands` has the queries' lines."""
    (values, target), (source, operands, pitch, theirs, stride, weight) = blocks, operand
    lanes = width(weight)
    if source > Source.FAR_DIFFERENCE:
        for line in range(lines):
            x = load(operands, line * pitch, weight)
            store(target, line * lanes, _updated(op, load(values, line * lanes, x), x))
        return
    query = load(operands, 0, weight)
    for line in range(lines):
        x = query - theirs[line]
        if is_single(x) and source != Source.DIFFERENCE:
            x = x + (load(operands, lanes, x) - theirs[stride + line])
            if source == Source.FAR_DIFFERENCE:
                x = where(abs(x) < FAR / 2, x, 1.0)
        x = (x if op == Op.ADD_SQUARE else abs(x)) * weight
        store(target, line * lanes, _updated(op, load(values, line * lanes, x), x))


@inlined
def _updated(op: int, value: Any, x: Any) -> Any:
    if op == Op.SET:
        return x
    if op == Op.ADD:
        return value + x
    if op == Op.MULTIPLY:
        return value * x
    if op == Op.SQUARE:
        return x * x
    if op == Op.ADD_SQUARE:
        return fma(x, x, value)
    if op == Op.INVERSE:
        return 1.0 / x
    if op == Op.ADD_INVERSE:
        return value + 1.0 / x
    if op == Op.PARALLEL:
        return value * x / larger(value + x, _TINY)
    if op == Op.DIVIDE:
        return value / x
    if op == Op.DIVIDE_INTO:
        return x / value
    if op == Op.SQRT:
        return sqrt(x)
    extreme = smaller(value, x) if op == Op.MINIMUM else larger(value, x)
    # NaN must be kept, but trees that run in single precision never give it.
    return extreme if is_single(x) else where(value == value, extreme, value)


@in_double_only
def _double_precision_op(
    values: Any, target: Any, op: int, operands: Any, pitch: int, lines: int, conditions: Any
) -> None:
    zero = zeros(values)
    one, lanes = spread(1.0, zero), width(zero)
    for line in range(lines):
        at = line * lanes
        value, x = load(values, at, zero), load(operands, line * pitch, zero)
        if op == Op.SUBTRACT:
            value = value - x
        elif op == Op.SUBTRACT_FROM:
            value = x - value
        elif op == Op.ABS:
            value = abs(x)
        elif op == Op.LESS:
            value = where(value < x, one, zero)
        elif op == Op.LESS_EQUAL:
            value = where(value <= x, one, zero)
        elif op == Op.GREATER:
            value = where(value > x, one, zero)
        elif op == Op.GREATER_EQUAL:
            value = where(value >= x, one, zero)
        elif op == Op.EQUAL:
            value = where(value == x, one, zero)
        elif op == Op.THEN:
            store(conditions, at, value)
            value = x
        elif op == Op.ELSE:
            value = where(load(conditions, at, zero) != zero, value, x)
        elif op == Op.FLOOR:
            value = floor(x)
        elif op <= Op.COS and every(abs(x) < LARGEST_ANGLE):
            value = sine(x, 1.0 if op == Op.COS else 0.0)
        else:
            for lane in range(lanes):
                left, right = values[at + lane], operands[line * pitch + lane]
                target[at + lane] = _scalar_op(op, np.float64(left), np.float64(right))
            continue
        store(target, at, value)


@inlined
def _scalar_op(op: int, value: float, x: float) -> Any:
    if op == Op.POWER:
        return math.pow(value, x)
    if op == Op.HYPOT:
        return math.hypot(value, x)
    if op == Op.ARCTAN2:
        return math.atan2(value, x)
    if op == Op.FMOD:
        return np.fmod(value, x)
    if op == Op.SIN:
        return math.sin(x)
    if op == Op.COS:
        return math.cos(x)
    if op == Op.CEIL:
        return np.ceil(x)
    if op == Op.EXPM1:
        return math.expm1(x)
    if op == Op.LOG1P:
        return math.log1p(x)
    if op == Op.LOG2:
        return np.log2(x)
    if op == Op.LOG10:
        return math.log10(x)
    if op == Op.TAN:
        return math.tan(x)
    if op == Op.ARCSIN:
        return math.asin(x)
    if op == Op.ARCCOS:
        return math.acos(x)
    if op == Op.ARCTAN:
        return math.atan(x)
    if op == Op.SINH:
        return math.sinh(x)
    if op == Op.COSH:
        return math.cosh(x)
    if op == Op.TANH:
        return math.tanh(x)
    if op == Op.ARCSINH:
        return math.asinh(x)
    if op == Op.ARCCOSH:
        return math.acosh(x)
    return math.atanh(x)
