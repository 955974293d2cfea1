"""Write trees as formulas, and parse formulas into trees without calling `eval`.

formula = atom {symbol atom}            ** binds first, then * and /, then + and -, then > and <
atom    = ["-"] number | name | name "(" formula {"," formula} ")" | "(" formula ")"
          | "[" formula "]"
name    = a word | "any text in quotes"
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn, Protocol

from ..common import suggest
from .arrays import Array
from .features import Exponent, Feature
from .nodes import Call, Node, Span, Variable, call
from .operators import NAME, Infix, Operator
from .trees import Nodes, Tree, fold

MAX_CHARACTERS = 1_000_000
MAX_NODES = 50_000
MAX_DEPTH = 100

_PRECEDENCE = {">": 1, "<": 1, "+": 2, "-": 2, "*": 3, "/": 3, "**": 4}
_ATOM_PRECEDENCE = 5
_HINTS = {"^": "Write a power with **.", "-": "To negate a feature, write -1 * before it."}
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{NAME.pattern})|(?P<quoted>"(?:[^"\\]|\\.)*+")|(?P<symbol>\*\*|\S)""",
    re.VERBOSE,
)


class FormulaError(ValueError):
    """A `ValueError` for a formula that cannot be parsed. The message points at the fault.

    Examples
    --------
    >>> from evoknn.distance import DistanceSet
    >>> from evoknn.expression import FormulaError
    >>> try:
    ...     DistanceSet(["age", "height"]).parse("mean(age, hieght)")
    ... except FormulaError as error:
    ...     print(error)
    Bad formula at character 11: no feature 'hieght'; did you mean 'height'?
      mean(age, hieght)
                ^
    """


def format_tree(tree: Nodes) -> str:
    def write(node: Node, children: list[tuple[str, int]]) -> tuple[str, int]:
        if not (isinstance(node, Call) and isinstance(node.operator, Infix)):
            return node.format(*(text for text, _ in children)), _ATOM_PRECEDENCE
        (left, left_level), (right, right_level) = children
        level = _PRECEDENCE[node.name]
        is_loose = left_level < level or (left_level == level and node.name == "**")
        left = f"({left})" if is_loose or node.has_negative_base(left) else left
        right = right if right_level > level else f"({right})"
        return f"{left} {node.name} {right}", level

    return fold(tree, write)[0]


class Vocabulary(Protocol):
    """What the parser asks of a primitive set."""

    ret: type
    readable: tuple[Operator, ...]
    shorthands: Mapping[str, Nodes]
    _spans: dict[type, Span]

    def result_type(self, operator: Operator) -> type: ...
    def variables_of(self, kind: type) -> Mapping[str, Variable]: ...


def parse_tree(text: str, pset: Vocabulary) -> Tree:
    if not isinstance(text, str):
        raise TypeError(f"A formula is text, not {text!r}.")
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text)} characters; the limit is {MAX_CHARACTERS}."
        )
    return Tree(_TreeBuilder(text, pset).nodes(_Parser(text).read(), pset.ret))


class _Syntax(NamedTuple):
    """A node of the untyped syntax tree: a token and its arguments."""

    category: str
    text: str
    position: int
    children: tuple["_Syntax", ...] = ()
    height: int = 0


def _fail(text: str, part: _Syntax, reason: str) -> NoReturn:
    start = max(0, part.position - 40)
    excerpt = re.sub(r"\s", " ", text[start : part.position + 40])
    caret = " " * (part.position - start) + "^"
    raise FormulaError(
        f"Bad formula at character {part.position + 1}: {reason}\n  {excerpt}\n  {caret}"
    ) from None


class _Parser:
    """A recursive-descent parser. It checks the syntax only, not names or types."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = (_Syntax(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text))
        self.end = _Syntax("end", "", len(text))
        self.next = next(self.tokens, self.end)
        self.size = 0

    def read(self) -> _Syntax:
        part = self._formula(0)
        self._expect("", "the end of the formula")
        return part

    def _formula(self, depth: int, min_level: int = 1) -> _Syntax:
        left = self._atom(depth)
        while (level := _PRECEDENCE.get(self.next.text, 0)) >= min_level:
            symbol = self._take()
            # As in Python, powers group from the right, and the rest from the left.
            is_power = symbol.text == "**"
            right = self._formula(depth + is_power, level + (not is_power))
            left = self._node(symbol, left, right)
        return left

    def _atom(self, depth: int) -> _Syntax:
        token = self._take()
        self._check_depth(token, depth)
        if token.text == "(":
            inner = self._formula(depth + 1)
            self._expect(")", "')'")
            return inner
        if token.text == "[":
            inner = self._formula(depth + 1)
            self._expect("]", "']'")
            return self._node(token, inner)
        if token.text == "-" and self.next.category == "number":
            number = _Syntax("number", "-" + self._take().text, token.position)
            if self.next.text == "**":  # Python would raise it first, and negate it after
                _fail(self.text, token, "a negative number needs parentheses before **.")
            return self._node(number)
        if token.category in ("symbol", "end"):
            self._unexpected(token, "a name, a number or '('")
        if token.category == "number" or self.next.text != "(":
            return self._node(token)
        children: list[_Syntax] = []
        while not children or self.next.text == ",":
            self._take()
            children.append(self._formula(depth + 1))
        self._expect(")", "',' or ')'")
        return self._node(token, *children)

    def _node(self, token: _Syntax, *children: _Syntax) -> _Syntax:
        self.size += 1
        if self.size > MAX_NODES:
            _fail(self.text, token, f"it is larger than the limit of {MAX_NODES} nodes.")
        height = max((child.height + 1 for child in children), default=0)
        self._check_depth(token, height)
        return token._replace(children=children, height=height)

    def _check_depth(self, token: _Syntax, depth: int) -> None:
        if depth > MAX_DEPTH:
            _fail(self.text, token, f"it is nested deeper than the limit of {MAX_DEPTH} levels.")

    def _take(self) -> _Syntax:
        token, self.next = self.next, next(self.tokens, self.end)
        return token

    def _expect(self, text: str, wanted: str) -> None:
        if (token := self._take()).text != text:
            self._unexpected(token, wanted)

    def _unexpected(self, token: _Syntax, wanted: str) -> NoReturn:
        if token.text == '"':
            _fail(self.text, token, "this quote is never closed.")
        found = repr(token.text[:40]) if token.text else "nothing"
        hint = _HINTS.get(token.text, 'Put an unusual name in "double quotes".')
        hint = "" if token.text in "()[]," else f" {hint}"
        _fail(self.text, token, f"expected {wanted}, found {found}.{hint}")


class _TreeBuilder:
    """Turns a syntax tree into typed nodes, looking up its names in a primitive set."""

    def __init__(self, text: str, pset: Vocabulary) -> None:
        self.text, self.pset = text, pset

    def nodes(self, part: _Syntax, kind: type) -> Iterator[Node]:
        if kind is Exponent and part.category != "number":
            _fail(self.text, part, "an exponent is one number, such as 2 or -0.5.")
        is_name = not part.children and part.category != "number" and kind is self.pset.ret
        if is_name and (meant := self.pset.shorthands.get(self._name(part))):
            yield from meant
            return
        node = self._call(part, kind) if part.children else self._leaf(part, kind)
        if node.ret is not kind:
            _fail(self.text, part, f"expected {self._noun(kind)}, found {self._noun(node.ret)}.")
        if self._is_product_of_columns(part, node):
            _fail(self.text, part, "a product of columns goes in [square brackets].")
        yield node
        for place, child in enumerate(part.children):
            yield from self.nodes(child, node.args[place])

    def _is_product_of_columns(self, part: _Syntax, node: Node) -> bool:
        """Whether two columns are multiplied where `*` puts a weight on a distance."""
        columns = self.pset.variables_of(Feature)
        is_weight = part.text == "*" and node.args[0] is not node.ret
        return is_weight and all(
            child.category != "number" and self._name(child) in columns for child in part.children
        )

    def _call(self, part: _Syntax, kind: type) -> Node:
        name, count = self._name(part), len(part.children)
        named = [operator for operator in self.pset.readable if operator.name == name]
        if kind is Feature:
            named = [operator for operator in named if operator.returns is Feature]
        if name == "[" and kind is Feature:
            _fail(self.text, part, "brackets do not nest; group with (parentheses).")
        if name == "[" and not named:
            _fail(self.text, part, "a feature in brackets needs FEATURE_OPERATORS in operators.")
        if not named:
            known = [o.name for o in self.pset.readable if self.pset.result_type(o) is kind]
            _fail(self.text, part, f"no operator {name[:40]!r}; {suggest(name, known)}")
        # Operators of different types may share a name.
        operator = next((o for o in named if self.pset.result_type(o) is kind), named[0])
        node = call(operator, self.pset.ret, count)
        if node.arity != count:
            _fail(self.text, part, f"{name} takes {node.arity} argument(s), not {count}.")
        return node

    def _leaf(self, part: _Syntax, kind: type) -> Node:
        if part.category == "number":
            return self._constant(part, kind)
        name, variables = self._name(part), self.pset.variables_of(kind)
        if name in variables:
            return variables[name]
        if name in (outer := self.pset.variables_of(self.pset.ret)) and kind is Array:
            _fail(self.text, part, f"{name[:40]!r} is not a signal or a vector; see columns=.")
        if name in outer and kind is not Feature:
            return outer[name]  # of the wrong type, as the caller will say
        if name in outer:
            _fail(self.text, part, f"{name[:40]!r} is not a column of numbers.")
        if any(operator.name == name for operator in self.pset.readable):
            _fail(self.text, part, f"{name} needs its arguments, in parentheses.")
        _fail(self.text, part, f"no feature {name[:40]!r}; {suggest(name, variables or outer)}")

    def _name(self, part: _Syntax) -> str:
        try:
            return json.loads(part.text, strict=False) if part.category == "quoted" else part.text
        except json.JSONDecodeError:
            _fail(self.text, part, r"in a quoted name, write a backslash as \\.")

    def _constant(self, part: _Syntax, kind: type) -> Node:
        value = float(part.text)
        if (span := self.pset._spans.get(kind)) is None:
            _fail(self.text, part, f"expected {self._noun(kind)}, found a number.")
        if not math.isfinite(value):
            _fail(self.text, part, "this number is too large.")
        if span.log and part.text.startswith("-"):
            _fail(self.text, part, f"a {span.name} cannot be negative.")
        return span.node(value)

    def _noun(self, kind: type) -> str:
        if kind is Feature:
            return "a feature, which goes in [square brackets]"
        if kind is Array:
            return "a signal or a vector, which goes in a measure such as euclidean(...)"
        name = kind.__name__.lower()
        is_number = kind in self.pset._spans and kind is not bool
        return f"a number ({name})" if is_number else f"a {name}"
