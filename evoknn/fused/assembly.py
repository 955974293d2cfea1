"""Join the routines of a program's kernels into the code that the interpreter runs."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from ..expression.kernels import Kernel, Load
from ..expression.program import Program
from .instructions import REVERSED, Code, Op, Operand, Source
from .routines import routine

Calls: TypeAlias = dict[tuple[Kernel, tuple[Operand, ...]], Operand]  # and each one's result
Step: TypeAlias = tuple[int, Operand]

_PRODUCT = Kernel("{0} * {1}", 2)
# Plain integers, since this runs for every tree and enumerations are slow.
_SET, _STORE = Op.SET.value, Op.STORE.value
_VALUE, _NUMBER, _SLOT = Source.VALUE.value, Source.NUMBER.value, Source.SLOT.value
_DIFFERENCES = Source.DIFFERENCE.value, Source.SPLIT_DIFFERENCE.value, Source.FAR_DIFFERENCE.value
_OF_REFERENCE = *_DIFFERENCES, Source.REFERENCE.value
_REVERSED = {op.value: other.value for op, other in REVERSED.items()}


def assemble(
    program: Program, leaf: Callable[[int], Operand | Kernel], *, single: bool = False
) -> Code:
    """`leaf(column)` is an input: an operand, or a kernel of the query's and reference's values."""
    calls, result = _calls(program, leaf)
    once: Calls = {}
    each: Calls = {}
    varying = set()
    for call, slot in calls.items():
        if slot == result or any(x[0] in _OF_REFERENCE or x in varying for x in call[1]):
            each[call] = slot
            varying.add(slot)
        else:
            once[call] = slot
    sections = _steps(once, single), _steps(each, single) or [(_SET, result)]
    read = {operand[1] for steps in sections for _, operand in steps if operand[0] == _SLOT}
    first, rest = (_rows(steps, read) for steps in sections)
    return Code(np.array(first + rest, dtype=float).reshape(-1, 4), len(first) // 4)


def _calls(program: Program, leaf: Callable[[int], Operand | Kernel]) -> tuple[Calls, Operand]:
    calls: Calls = {}

    def apply(kernel: Kernel, *arguments: Operand) -> Operand:
        if kernel == _PRODUCT and arguments[0][0] == _NUMBER and arguments[1][0] in _DIFFERENCES:
            (_, _, weight), (source, column, factor) = arguments
            return source, column, weight * factor
        # Equal subtrees get one slot, and so are computed once. Results count down from -1, and
        # routines' own slots up from 0.
        return calls.setdefault((kernel, arguments), (_SLOT, -1 - len(calls), 0.0))

    stack: list[Operand] = []
    for step in program:
        if isinstance(step, Kernel):
            stack[-step.arity :] = [apply(step, *stack[-step.arity :])]
        elif not isinstance(step, Load):
            stack.append((_NUMBER, 0, step))
        elif isinstance(found := leaf(step.column), Kernel):
            sides = (Source.QUERY, step.column, 0.0), (Source.REFERENCE, step.column, 0.0)
            stack.append(apply(found, *sides))
        else:
            stack.append(found)
    return calls, stack[0]


def _steps(calls: Calls, single: bool) -> list[Step]:
    steps: list[Step] = []
    held = None  # the result that the running value still holds, which need not be fetched
    for (kernel, arguments), result in calls.items():
        own = [(op, arguments[x] if isinstance(x, int) else x) for op, x in routine(kernel, single)]
        op, operand = own[0]
        if operand == held:
            own[:1] = [] if op == _SET else [(op, (_VALUE, 0, 0.0))]
        elif op == _SET and len(own) > 1 and own[1][1] == held and own[1][0] in _REVERSED:
            own[:2] = [(_REVERSED[own[1][0]], operand)]
        steps += *own, (_STORE, (_VALUE, result[1], 0.0))
        held = result
    return steps


def _rows(steps: Iterable[Step], read: set[int]) -> list[float]:
    """The steps as flat numbers, but for those that store a result that nothing reads."""
    rows: list[float] = []
    for op, operand in steps:
        if op != _STORE or operand[1] >= 0 or operand[1] in read:
            rows += op, *operand
    return rows
