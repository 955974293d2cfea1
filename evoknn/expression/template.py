"""Check a user's template and rewrite it as numexpr source that is safe to compile.

numexpr hands its input to `eval`, so only the small language accepted here may reach it.
"""

import ast
import re
from collections.abc import Sequence
from typing import NoReturn

from ..common import suggest

MAX_LENGTH = 1000

_UNARY = """abs sqrt exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arccosh arctanh floor ceil"""
_FUNCTIONS = dict.fromkeys(_UNARY.split(), 1) | {
    "minimum": 2,
    "maximum": 2,
    "hypot": 2,
    "arctan2": 2,
    "fmod": 2,
    "where": 3,
}
_PLACEHOLDER = re.compile(r"\{(\w*)\}")


def placeholders(template: str) -> set[str]:
    """The names in braces in a template."""
    if not isinstance(template, str):
        raise TypeError(f"A template is text, such as '{{0}} + {{1}}', not {template!r}.")
    return set(_PLACEHOLDER.findall(template))


def refuse(template: str, reason: str) -> NoReturn:
    shown = template if len(template) <= 200 else template[:200] + "..."
    raise ValueError(f"Bad template {shown!r}: {reason}") from None


def translate(template: str, fields: Sequence[str]) -> str:
    """Return a format string in which `{i}` stands for `fields[i]`, and every value is a float."""
    found = placeholders(template)
    if len(template) > MAX_LENGTH:
        refuse(template, f"it is longer than {MAX_LENGTH} characters.")
    if unused := [field for field in fields if field not in found]:
        refuse(template, f"it never uses {{{unused[0]}}}.")
    if unknown := sorted(found - set(fields)):
        allowed = ", ".join(f"{{{field}}}" for field in fields)
        refuse(template, f"{{{unknown[0]}}} is not one of its placeholders, {allowed}.")
    # Python parses `{0}` as a set of one number, so that is how `_Rewriter` finds placeholders.
    text = _PLACEHOLDER.sub(lambda match: f"{{{fields.index(match[1])}}}", template)
    try:
        return ast.unparse(_Rewriter(template).number(ast.parse(text.strip(), mode="eval").body))
    except SyntaxError as error:
        refuse(template, f"{error.msg}.")
    except RecursionError:
        refuse(template, "it is nested too deeply.")


class _Rewriter:
    """Rebuilds an expression from allowed parts, converting between numbers and conditions.

    In numexpr the sum of two conditions is their "or", so one used as a number becomes 1 or 0.
    """

    def __init__(self, template: str) -> None:
        self.template = template
        self.fields = len(placeholders(template))

    def number(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Set([ast.Constant(int(index))]) if index < self.fields:
                return node
            case ast.Constant(int(value) | float(value)):
                if abs(value) > 1e308:
                    refuse(self.template, "a number in it is too large.")
                # As floats, 9**9**9 overflows at once; as integers, it would run for ever.
                return ast.Constant(float(value))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return ast.UnaryOp(op, self.number(operand))
            case ast.BinOp(
                left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() | ast.Mod(), right
            ):
                return ast.BinOp(self.number(left), node.op, self.number(right))
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
            case ast.Name(name):
                refuse(self.template, f"{name!r} is unknown; write a placeholder in braces.")
            case ast.BinOp(_, ast.BitXor(), _):
                refuse(self.template, "write a power with ** and not with ^.")
            case ast.BoolOp() | ast.IfExp() | ast.Compare(_, [_, _, *_], _):
                refuse(self.template, "write conditions as where(({0} < 1) & ({1} < 1), yes, no).")
        if self._logic(node) is None:
            refuse(self.template, f"{ast.unparse(node)!r} is not arithmetic that numexpr can do.")
        return self._call("where", [node, ast.Constant(1), ast.Constant(0)])

    def condition(self, node: ast.expr) -> ast.expr:
        return self._logic(node) or ast.Compare(
            self.number(node), [ast.NotEq()], [ast.Constant(0.0)]
        )

    def _logic(self, node: ast.expr) -> ast.expr | None:
        match node:
            case ast.Compare(
                left,
                [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()],
                [right],
            ):
                return ast.Compare(self.number(left), node.ops, [self.number(right)])
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                return ast.BinOp(self.condition(left), op, self.condition(right))
            case ast.UnaryOp(ast.Invert() as invert, operand):
                return ast.UnaryOp(invert, self.condition(operand))
        return None

    def _call(self, name: str, arguments: list[ast.expr]) -> ast.expr:
        if name in ("min", "max"):
            refuse(self.template, f"numexpr spells {name} of two values {name}imum.")
        if name not in _FUNCTIONS:
            refuse(self.template, f"there is no function {name!r}; {suggest(name, _FUNCTIONS)}")
        if len(arguments) != _FUNCTIONS[name]:
            expected = _FUNCTIONS[name]
            refuse(self.template, f"{name} takes {expected} argument(s), not {len(arguments)}.")
        first = self.condition if name == "where" else self.number
        return ast.Call(ast.Name(name), [first(arguments[0]), *map(self.number, arguments[1:])], [])
