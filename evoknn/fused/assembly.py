"""Translate a program into the interpreter's instructions. `single` means float32."""

import ast
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias, cast

import numpy as np

from ..expression.kernels import Kernel, Load
from ..expression.program import Program
from .instructions import FIELDS, LAST_IN_SINGLE, REVERSED, Code, Op, Operand, Source

# An argument's position, a number, or an operation and its terms.
Term: TypeAlias = int | float | tuple[Op, *tuple["Term", ...]]
# A kernel's instructions. An integer in place of an operand is the position of an argument.
Routine: TypeAlias = list[tuple[int, Operand | int]]

_RUNNING_VALUE = (Source.VALUE.value, 0, 0.0)
_STORE = -1  # in place of an op: the last result goes to a slot
_LARGEST_UNROLLED_POWER = 16
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@lru_cache(maxsize=4096)
def _routine(kernel: Kernel, single: bool) -> Routine:
    source = kernel.source.format(*(f"v{index}" for index in range(kernel.arity)))
    term, writer = _term(ast.parse(source, mode="eval").body), _RoutineWriter()
    writer.compute(_fewer_divisions(term) if single else term)
    assert not single or max(op for op, _ in writer.steps) <= LAST_IN_SINGLE, source
    return writer.steps


def _term(node: ast.expr) -> Term:
    match node:
        case ast.Name(name):
            return int(name[1:])
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _term(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return _binary(ast.Mult(), _term(operand), -1.0)
        case ast.UnaryOp(ast.Invert(), operand):
            return Op.SUBTRACT_FROM, _term(operand), 1.0
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return _binary(sign, _term(left), _term(right))
        case ast.Call(ast.Name("where"), [condition, ast.Constant(1), ast.Constant(0)]):
            return _term(condition)
        case ast.Call(ast.Name("where"), arguments):
            return Op.THEN, *map(_term, arguments)
        case ast.Call(ast.Name(name), arguments):
            return Op[name.upper()], *map(_term, arguments)
    raise AssertionError(f"templates do not allow {ast.unparse(node)}")


def _binary(sign: ast.AST, left: Term, right: Term) -> Term:
    if isinstance(left, float) and isinstance(right, float) and type(sign) in _ARITHMETIC:
        return _ARITHMETIC[type(sign)](left, right)
    match sign, left, right:
        case ast.Add(), _, (Op.SQUARE, term):
            return Op.ADD_SQUARE, left, term
        case ast.Add(), _, (Op.INVERSE, term):
            return Op.ADD_INVERSE, left, term
        case ast.Mult(), _, _ if repr(left) == repr(right):  # 1 == 1.0, but 1 is an argument
            return Op.SQUARE, left
        case ast.Div(), 1.0, _ if isinstance(left, float):
            return Op.INVERSE, right
        case ast.Div(), _, float(divisor):
            return Op.MULTIPLY, left, 1 / divisor  # as numexpr does, so that both round alike
        case ast.Pow(), _, float(exponent):
            return _power(left, exponent)
        case ast.Mod(), _, _:
            return Op.SUBTRACT, left, (Op.MULTIPLY, (Op.FLOOR, (Op.DIVIDE, left, right)), right)
        case ast.NotEq(), _, _:
            return Op.SUBTRACT_FROM, (Op.EQUAL, left, right), 1.0
    return _OPS[type(sign)], left, right


_OPS: dict[type, Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Pow: Op.POWER,
    ast.BitAnd: Op.MINIMUM,
    ast.BitOr: Op.MAXIMUM,
    ast.Lt: Op.LESS,
    ast.Gt: Op.GREATER,
    ast.LtE: Op.LESS_EQUAL,
    ast.GtE: Op.GREATER_EQUAL,
    ast.Eq: Op.EQUAL,
}


def _power(base: Term, exponent: float) -> Term:
    """Rewrite a constant power using operations that are vectorised, which `pow` is not."""
    if exponent == 1:
        return base
    if exponent in (0.5, 0.25):
        return Op.SQRT, _power(base, 2 * exponent)
    if not exponent.is_integer():
        return Op.EXP, (Op.MULTIPLY, (Op.LOG, base), exponent)
    if not 1 < exponent <= _LARGEST_UNROLLED_POWER:
        return Op.POWER, base, exponent
    even: Term = Op.SQUARE, _power(base, exponent // 2)
    return (Op.MULTIPLY, even, base) if exponent % 2 else even


def _fewer_divisions(term: Term) -> Term:
    """Rewrite a harmonic mean of n values to use n - 1 divisions instead of n + 1."""
    if not isinstance(term, tuple):
        return term
    rewritten: Any = term[0], *map(_fewer_divisions, term[1:])
    match rewritten:
        case Op.ADD_INVERSE, (Op.INVERSE, left), right:
            rewritten = Op.INVERSE, (Op.PARALLEL, left, right)
        case Op.DIVIDE, left, (Op.INVERSE, right):
            rewritten = Op.MULTIPLY, right, left
    return cast(Term, rewritten)


class _RoutineWriter:
    def __init__(self) -> None:
        self.steps: Routine = []
        self.slots = 0

    def compute(self, term: Term) -> None:
        """Add the instructions that make `term` the running value."""
        if not isinstance(term, tuple):
            term = Op.SET, term
        op, (first, *rest) = term[0], term[1:]
        if op is Op.THEN:
            chosen, operand = map(self._operand, rest)
            self.compute(first)
            self.steps.append((op.value, chosen))
            op = Op.ELSE
        elif rest:
            if op in REVERSED and isinstance(rest[0], tuple) and not isinstance(first, tuple):
                op, first, rest = REVERSED[op], rest[0], [first]  # which saves a slot
            operand = self._operand(rest[0])
            self.compute(first)
        elif isinstance(first, tuple):
            operand = _RUNNING_VALUE
            self.compute(first)
        else:
            operand = self._operand(first)
        self.steps.append((op.value, operand))

    def _operand(self, term: Term) -> Operand | int:
        if not isinstance(term, tuple):
            return (Source.NUMBER.value, 0, term) if isinstance(term, float) else term
        slot, self.slots = self.slots, self.slots + 1
        self.compute(term)
        self.steps.append((_STORE, (Source.VALUE.value, slot, 0.0)))
        return Source.SLOT.value, slot, 0.0


Calls: TypeAlias = dict[tuple[Kernel, tuple[Operand, ...]], Operand]  # each call to its result
Step: TypeAlias = tuple[int, Operand]

_PRODUCT = Kernel("{0} * {1}", 2)
# Plain integers, since this runs for every tree and enumerations are slow.
_SET = Op.SET.value
_VALUE, _NUMBER, _SLOT = Source.VALUE.value, Source.NUMBER.value, Source.SLOT.value
_DIFFERENCES = Source.DIFFERENCE.value, Source.SPLIT_DIFFERENCE.value, Source.FAR_DIFFERENCE.value
_READS_REFERENCE = *_DIFFERENCES, Source.REFERENCE.value
_REVERSED = {op.value: other.value for op, other in REVERSED.items()}


def assemble(
    program: Program, leaf: Callable[[int], Operand | Kernel], *, single: bool = False
) -> Code:
    """Translate a program. `leaf(column)` gives an operand, or a kernel of (query, reference)."""
    calls, result = _distinct_calls(program, leaf)
    per_query: Calls = {}
    per_pair: Calls = {}
    varying = set()
    for call, slot in calls.items():
        if slot == result or any(x[0] in _READS_REFERENCE or x in varying for x in call[1]):
            per_pair[call] = slot
            varying.add(slot)
        else:
            per_query[call] = slot
    sections = _steps(per_query, single), _steps(per_pair, single) or [(_SET, result)]
    read = {operand[1] for steps in sections for _, operand in steps if operand[0] == _SLOT}
    places = {slot: place for place, slot in enumerate(read, start=1)}
    lines = {slot[1] for slot in per_query.values()}
    first, rest = _flatten(sections[0], places, lines), _flatten(sections[1], places, lines)
    rows = np.array(first + rest, dtype=float).reshape(-1, FIELDS)
    return Code(rows, len(first) // FIELDS, 1 + len(places))


def _distinct_calls(
    program: Program, leaf: Callable[[int], Operand | Kernel]
) -> tuple[Calls, Operand]:
    calls: Calls = {}

    def apply(kernel: Kernel, *arguments: Operand) -> Operand:
        if kernel == _PRODUCT and arguments[0][0] == _NUMBER and arguments[1][0] in _DIFFERENCES:
            (_, _, weight), (source, column, factor) = arguments
            return source, column, weight * factor
        # Equal subtrees share a slot, and so are computed once. Results use slots -1, -2, ...,
        # which leaves 0, 1, ... for temporary values inside a routine.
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
    in_value = None  # the result that the running value still holds, which need not be fetched
    for (kernel, arguments), result in calls.items():
        own = [
            (op, arguments[x] if isinstance(x, int) else x) for op, x in _routine(kernel, single)
        ]
        op, operand = own[0]
        if operand == in_value:
            own[:1] = [] if op == _SET else [(op, (_VALUE, 0, 0.0))]
        elif op == _SET and len(own) > 1 and own[1][1] == in_value and own[1][0] in _REVERSED:
            own[:2] = [(_REVERSED[own[1][0]], operand)]
        steps += *own, (_STORE, (_VALUE, result[1], 0.0))
        in_value = result
    return steps


def _flatten(steps: Iterable[Step], places: dict[int, int], lines: set[int]) -> list[float]:
    """The steps as one list of numbers. Only slots that are read have `places`, and are stored."""
    rows: list[float] = []
    for op, (source, index, number) in steps:
        if source == _SLOT:
            rows += op, Source.LINE if index in lines else source, places[index], number, 0
        elif op != _STORE:
            rows += op, source, index, number, 0
        elif index in places and rows[-1]:  # the last result has a slot already
            rows += _SET, _VALUE, 0, 0, places[index]
        elif index in places:
            rows[-1] = places[index]
    return rows
