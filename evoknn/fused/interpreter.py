"""Run instructions for one reference row against a tile: one `Lanes` vector of query rows."""

import math
from typing import Any

import numpy as np
from numba import njit

from .elementary import LARGEST_ANGLE, exp, is_single, larger, log, sine, smaller
from .instructions import FAR, Op, Source
from .lanes import (
    ALIGNMENT,
    address,
    every,
    floor,
    fma,
    inlined,
    load,
    spread,
    sqrt,
    store,
    where,
    width,
    zeros,
)


@inlined
def aligned(size: int, like: Any) -> Any:
    memory = np.empty(size + ALIGNMENT, like.dtype)
    return memory[(-np.intp(memory.ctypes.data) % ALIGNMENT) // memory.itemsize :]


@inlined
def prepare(code: Any, queries: Any) -> Any:
    """Allocate memory: `evaluate`'s pointers, a mask of columns used, the tile, what to `hold`."""
    steps, numbers = np.empty(3 * len(code), np.intp), np.empty(len(code), queries.dtype)
    used = np.zeros(len(queries), np.bool_)
    low = high = 0
    for step in range(len(code)):
        op, source, index = int(code[step, 0]), int(code[step, 1]), int(code[step, 2])
        steps[3 * step], steps[3 * step + 1], steps[3 * step + 2] = op, source, index
        numbers[step] = code[step, 3]
        if op == Op.STORE:
            low, high = min(low, index), max(high, index)
        elif source in (Source.DIFFERENCE.value, Source.QUERY.value):
            used[index] = True
        elif source in (Source.SPLIT_DIFFERENCE.value, Source.FAR_DIFFERENCE.value):
            used[index] = used[index + 1] = True
    lanes = width(zeros(queries))
    tile = aligned(len(queries) * lanes, queries)
    slots = aligned((high - low + 3) * lanes, queries)  # the first two are `spare`
    machine = (
        address(steps, 0),
        address(numbers, 0),
        len(code),
        address(tile, 0),
        address(slots, (2 - low) * lanes),
        address(slots, 0),
    )
    return machine, used, tile, (steps, numbers, tile, slots)


@inlined
def hold(memory: Any) -> bool:
    """Keep `memory` allocated up to this call. Scans `return hold(memory)`, True, on success.

    numba frees an array after its last use by name, even if pointers to it remain.
    """
    return len(memory[0]) > 0


@inlined
def fill(tile: Any, used: Any, table: Any, first: int) -> None:
    """Copy the `used` columns into the tile, from row `first`. The last row pads the tile."""
    zero, rows = zeros(table), table.shape[1]
    lanes = width(zero)
    for column in range(len(used)):
        if used[column] and first + lanes <= rows:
            store(
                address(tile, 0), column * lanes, load(address(table, column * rows), first, zero)
            )
        elif used[column]:
            for lane in range(lanes):
                tile[column * lanes + lane] = table[column, min(first + lane, rows - 1)]


_TINY = 1e-37  # turns 0 / 0 into 0


@inlined
def evaluate(machine: Any, first: int, reference: Any, stride: int, value: Any) -> Any:
    """Each tile row's result, from instruction `first` on. `value` only sets the precision."""
    code, numbers, length, tile, slots, spare = machine
    lanes = width(value)
    step = first
    while step < length:
        op, source, index = code[3 * step], code[3 * step + 1], code[3 * step + 2]
        if source <= Source.FAR_DIFFERENCE and op in (Op.ADD.value, Op.ADD_SQUARE.value):
            step, value = _sum_differences(machine, step, reference, stride, value)
            continue
        if source <= Source.FAR_DIFFERENCE:
            x = _difference(machine, step, reference, stride, value, source)
        elif source == Source.VALUE:
            x = value
        elif source == Source.NUMBER:
            x = spread(numbers[step], value)
        elif source == Source.SLOT or is_single(value):
            x = load(slots, index * lanes, value)
        elif source == Source.QUERY:
            x = load(tile, index * lanes, value)
        else:
            x = spread(reference[index * stride], value)

        if op == Op.SET:
            value = x
        elif op == Op.ADD:
            value = value + x
        elif op == Op.MULTIPLY:
            value = value * x
        elif op == Op.STORE:
            store(slots, index * lanes, value)
        elif op == Op.SQUARE:
            value = x * x
        elif op == Op.ADD_SQUARE:
            value = fma(x, x, value)
        elif op == Op.INVERSE:
            value = 1.0 / x
        elif op == Op.ADD_INVERSE:
            value = value + 1.0 / x
        elif op == Op.PARALLEL and is_single(value):
            value = value * x / larger(value + x, _TINY)
        elif op == Op.MINIMUM:
            value = _keep_nan(value, smaller(value, x))
        elif op == Op.MAXIMUM:
            value = _keep_nan(value, larger(value, x))
        elif op == Op.DIVIDE:
            value = value / x
        elif op == Op.DIVIDE_INTO:
            value = x / value
        elif op == Op.SQRT:
            value = sqrt(x)
        elif op == Op.EXP:
            value = exp(x)
        elif op == Op.LOG:
            value = log(x)
        elif not is_single(value):
            value = _double_precision_op(op, value, x, spare)
        step += 1
    return value


@inlined
def _difference(
    machine: Any, step: int, reference: Any, stride: int, like: Any, source: int
) -> Any:
    code, numbers, _, tile, _, _ = machine
    index, lanes = code[3 * step + 2], width(like)
    x = load(tile, index * lanes, like) - reference[index * stride]
    if is_single(like) and source != Source.DIFFERENCE:
        x = x + (load(tile, (index + 1) * lanes, like) - reference[(index + 1) * stride])
        if source == Source.FAR_DIFFERENCE:
            x = where(abs(x) < FAR / 2, x, 1.0)
    return abs(x) * numbers[step]


@inlined
def _sum_differences(machine: Any, step: int, reference: Any, stride: int, value: Any) -> Any:
    """Run consecutive instructions that add differences; return the next step and the value.

    Most of a large tree is such a sum, and a loop of its own keeps the value in registers.
    """
    code, _, length, _, _, _ = machine
    op, source = code[3 * step], code[3 * step + 1]
    while step < length and code[3 * step] == op and code[3 * step + 1] == source:
        x = _difference(machine, step, reference, stride, value, source)
        value = value + x if op == Op.ADD else fma(x, x, value)
        step += 1
    return step, value


@inlined
def _keep_nan(value: Any, result: Any) -> Any:
    """`result`, or NaN where `value` is NaN. Trees run in single precision never give NaN."""
    return result if is_single(value) else where(value == value, result, value)


@inlined
def _double_precision_op(op: int, value: Any, x: Any, spare: Any) -> Any:
    one, lanes = spread(1.0, x), width(x)
    if op == Op.SUBTRACT:
        return value - x
    if op == Op.SUBTRACT_FROM:
        return x - value
    if op == Op.ABS:
        return abs(x)
    if op == Op.LESS:
        return where(value < x, one, 0.0)
    if op == Op.LESS_EQUAL:
        return where(value <= x, one, 0.0)
    if op == Op.GREATER:
        return where(value > x, one, 0.0)
    if op == Op.GREATER_EQUAL:
        return where(value >= x, one, 0.0)
    if op == Op.EQUAL:
        return where(value == x, one, 0.0)
    if op == Op.THEN:
        store(spare, 0, value)
        return x
    if op == Op.ELSE:
        return where(load(spare, 0, x) != 0.0, value, x)
    if op == Op.FLOOR:
        return floor(x)
    if op <= Op.COS and every(abs(x) < LARGEST_ANGLE):
        return sine(x, 1.0 if op == Op.COS else 0.0)
    store(spare, 0, value)
    store(spare, lanes, x)
    for lane in range(lanes):
        spare[lane] = _scalar_op(op, np.float64(spare[lane]), np.float64(spare[lanes + lane]))
    return load(spare, 0, x)


@njit(error_model="numpy")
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
