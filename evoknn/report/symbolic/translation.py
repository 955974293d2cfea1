"""Translate a tree to SymPy through its operators' templates, so that no operator is special."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import sympy
from sympy.codegen import cfunctions

from ...expression.kernels import Kernel, Load
from ...expression.program import compile_tree
from ...expression.trees import Nodes

Expression: TypeAlias = Any  # SymPy ships no types


def _divide(x: Expression, y: Expression) -> Expression:
    """SymPy would invert each branch of a guarded divisor, even a 0 that the guard rules out."""
    if y.has(sympy.Piecewise):
        return sympy.Mul(x, sympy.Pow(y, -1, evaluate=False), evaluate=False)
    return x / y


# What a template can hold: signs by their names in `ast`, and functions by numexpr's.
MATHEMATICS: Mapping[str, Callable[..., Expression]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": _divide,
    "Pow": operator.pow,
    "Mod": sympy.Mod,
    "USub": operator.neg,
    "UAdd": operator.pos,
    "Lt": sympy.Lt,
    "LtE": sympy.Le,
    "Gt": sympy.Gt,
    "GtE": sympy.Ge,
    "Eq": sympy.Eq,
    "NotEq": sympy.Ne,
    "BitAnd": sympy.And,
    "BitOr": sympy.Or,
    "Invert": sympy.Not,
    "where": lambda condition, yes, no: sympy.Piecewise((yes, condition), (no, True)),
    # SymPy would spend seconds on a wide formula, trying to simplify these three.
    "abs": partial(sympy.Abs, evaluate=False),
    "minimum": partial(sympy.Min, evaluate=False),
    "maximum": partial(sympy.Max, evaluate=False),
    "ceil": sympy.ceiling,
    "fmod": lambda x, y: sympy.sign(x) * sympy.Mod(abs(x), abs(y)),
    "hypot": lambda x, y: sympy.sqrt(x**2 + y**2),
    "arctan2": sympy.atan2,
    **{name: getattr(sympy, name) for name in ("sqrt", "exp", "log", "floor")},
    **{name: getattr(cfunctions, name) for name in ("expm1", "log1p", "log2", "log10")},
    **{
        numexpr_prefix + name: getattr(sympy, sympy_prefix + name)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for numexpr_prefix, sympy_prefix in (("", ""), ("arc", "a"))
    },
}


class Translator:
    """Makes plain mathematics of a tree. A subclass may build its parts in another way."""

    def number(self, value: float) -> Expression:
        is_whole = value.is_integer() and abs(value) < 1e15
        return sympy.Integer(value) if is_whole else sympy.Float(value)

    def apply(self, name: str, *arguments: Expression) -> Expression:
        return MATHEMATICS[name](*arguments)

    def tree(self, tree: Nodes, load: Callable[[int], Expression]) -> Expression:
        """A tree with no brackets. `load` gives the expression for a variable's index."""
        stack: list[Expression] = []
        for step in compile_tree(tree):
            if isinstance(step, Kernel):
                stack[-step.arity :] = [self.kernel(step, *stack[-step.arity :])]
            else:
                stack.append(load(step.column) if isinstance(step, Load) else self.number(step))
        return stack[0]

    def kernel(self, kernel: Kernel, *inputs: Expression) -> Expression:
        return self.part(ast.parse(kernel.source, mode="eval").body, inputs)

    def part(self, node: ast.expr, inputs: Sequence[Expression]) -> Expression:
        """A part of a kernel's source, in which Python reads `{0}` as a set of one number."""
        match node:
            case ast.Set([ast.Constant(int(place))]):
                return inputs[place]
            case ast.Constant(int(value) | float(value)):
                return self.number(float(value))
            case ast.UnaryOp(sign, operand):
                name, operands = type(sign).__name__, [operand]
            case ast.BinOp(left, infix, right) | ast.Compare(left, [infix], [right]):
                name, operands = type(infix).__name__, [left, right]
            case ast.Call(ast.Name(function), arguments):
                name, operands = function, arguments
            case _:
                raise ValueError(f"Cannot export {ast.unparse(node)!r}.")
        return self.apply(name, *(self.part(operand, inputs) for operand in operands))
