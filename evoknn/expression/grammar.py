"""Formulas as text. Nothing here is evaluated.

formula = atom {symbol atom}            * and / bind before + and -; all go left to right
atom    = ["-"] number | name | name "(" formula {"," formula} ")" | "(" formula ")"
name    = a word | "any text in quotes"
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from ..common import suggest
from .nodes import Call, Node, Span, Variable, call
from .operators import NAME, Infix, Operator
from .trees import Nodes, Tree, fold

MAX_CHARACTERS = 1_000_000
MAX_NODES = 50_000
MAX_DEPTH = 100

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}
_ATOM = 3
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{NAME.pattern})|(?P<quoted>"(?:[^"\\]|\\.)*+")|(?P<mark>\S)""",
    re.VERBOSE,
)


class FormulaError(ValueError):
    """A formula that cannot be read. The message points at the place."""


def format_tree(tree: Nodes) -> str:
    def write(node: Node, children: list[tuple[str, int]]) -> tuple[str, int]:
        if not (isinstance(node, Call) and isinstance(node.operator, Infix)):
            return node.format(*(text for text, _ in children)), _ATOM
        (left, left_level), (right, right_level) = children
        level = _PRECEDENCE[node.name]
        left = left if left_level >= level else f"({left})"
        right = right if right_level > level else f"({right})"
        return f"{left} {node.name} {right}", level

    return fold(tree, write)[0]


@dataclass(frozen=True)
class Vocabulary:
    """What the names and numbers of a formula mean."""

    kind: type
    variables: Mapping[str, Variable]
    operators: Sequence[Operator]
    spans: Mapping[type, Span]


def parse_tree(text: str, vocabulary: Vocabulary) -> Tree:
    if not isinstance(text, str):
        raise TypeError(f"A formula is text, not {text!r}.")
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text)} characters; the limit is {MAX_CHARACTERS}."
        )
    return Tree(_Resolver(text, vocabulary).nodes(_Reader(text).read(), vocabulary.kind))


class _Phrase(NamedTuple):
    """A token, with the phrases that it applies to."""

    sort: str
    text: str
    position: int
    children: tuple["_Phrase", ...] = ()
    height: int = 0


def _fail(text: str, phrase: _Phrase, reason: str) -> NoReturn:
    start = max(0, phrase.position - 40)
    excerpt = re.sub(r"\s", " ", text[start : phrase.position + 40])
    caret = " " * (phrase.position - start) + "^"
    raise FormulaError(
        f"Bad formula at character {phrase.position + 1}: {reason}\n  {excerpt}\n  {caret}"
    ) from None


class _Reader:
    """Finds the shape of a formula, whatever its words mean."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = (_Phrase(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text))
        self.end = _Phrase("end", "", len(text))
        self.next = next(self.tokens, self.end)
        self.size = 0

    def read(self) -> _Phrase:
        phrase = self._formula(0)
        self._expect("", "the end of the formula")
        return phrase

    def _formula(self, depth: int, above: int = 0) -> _Phrase:
        left = self._atom(depth)
        while (level := _PRECEDENCE.get(self.next.text, 0)) > above:
            symbol = self._take()
            left = self._node(symbol, left, self._formula(depth, level))
        return left

    def _atom(self, depth: int) -> _Phrase:
        token = self._take()
        self._check_depth(token, depth)
        if token.text == "(":
            inner = self._formula(depth + 1)
            self._expect(")", "')'")
            return inner
        if token.text == "-" and self.next.sort == "number":
            return self._node(_Phrase("number", "-" + self._take().text, token.position))
        if token.sort in ("mark", "end"):
            self._unexpected(token, "a name, a number or '('")
        if token.sort == "number" or self.next.text != "(":
            return self._node(token)
        children: list[_Phrase] = []
        while not children or self.next.text == ",":
            self._take()
            children.append(self._formula(depth + 1))
        self._expect(")", "',' or ')'")
        return self._node(token, *children)

    def _node(self, token: _Phrase, *children: _Phrase) -> _Phrase:
        self.size += 1
        if self.size > MAX_NODES:
            _fail(self.text, token, f"it is larger than the limit of {MAX_NODES} nodes.")
        height = max((child.height + 1 for child in children), default=0)
        self._check_depth(token, height)
        return token._replace(children=children, height=height)

    def _check_depth(self, token: _Phrase, depth: int) -> None:
        if depth > MAX_DEPTH:
            _fail(self.text, token, f"it is nested deeper than the limit of {MAX_DEPTH} levels.")

    def _take(self) -> _Phrase:
        token, self.next = self.next, next(self.tokens, self.end)
        return token

    def _expect(self, text: str, wanted: str) -> None:
        if (token := self._take()).text != text:
            self._unexpected(token, wanted)

    def _unexpected(self, token: _Phrase, wanted: str) -> NoReturn:
        if token.text == '"':
            _fail(self.text, token, "this quote is never closed.")
        found = repr(token.text[:40]) if token.text else "nothing"
        hint = ' Put an unusual name in "double quotes".' if token.text not in "()," else ""
        _fail(self.text, token, f"expected {wanted}, found {found}.{hint}")


class _Resolver:
    """Turns phrases into typed nodes."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text = text
        self.vocabulary = vocabulary
        self.operators = {operator.name: operator for operator in vocabulary.operators}

    def nodes(self, phrase: _Phrase, kind: type) -> Iterator[Node]:
        node = self._call(phrase) if phrase.children else self._leaf(phrase, kind)
        if node.ret is not kind:
            _fail(self.text, phrase, f"expected {self._a(kind)}, found {self._a(node.ret)}.")
        yield node
        for place, child in enumerate(phrase.children):
            yield from self.nodes(child, node.args[place])

    def _call(self, phrase: _Phrase) -> Node:
        name, count = self._name(phrase), len(phrase.children)
        if (operator := self.operators.get(name)) is None:
            _fail(self.text, phrase, f"no operator {name[:40]!r}; {suggest(name, self.operators)}")
        node = call(operator, self.vocabulary.kind, count)
        if node.arity != count:
            _fail(self.text, phrase, f"{name} takes {node.arity} argument(s), not {count}.")
        return node

    def _leaf(self, phrase: _Phrase, kind: type) -> Node:
        if phrase.sort == "number":
            return self._constant(phrase, kind)
        if (name := self._name(phrase)) in self.operators and name not in self.vocabulary.variables:
            _fail(self.text, phrase, f"{name} needs its arguments, in brackets.")
        if name not in (variables := self.vocabulary.variables):
            _fail(self.text, phrase, f"no feature {name[:40]!r}; {suggest(name, variables)}")
        return variables[name]

    def _name(self, phrase: _Phrase) -> str:
        try:
            return json.loads(phrase.text, strict=False) if phrase.sort == "quoted" else phrase.text
        except json.JSONDecodeError:
            _fail(self.text, phrase, r"in a quoted name, write a backslash as \\.")

    def _constant(self, phrase: _Phrase, kind: type) -> Node:
        value = float(phrase.text)
        if (span := self.vocabulary.spans.get(kind)) is None:
            _fail(self.text, phrase, f"expected {self._a(kind)}, found a number.")
        if not math.isfinite(value):
            _fail(self.text, phrase, "this number is too large.")
        if span.log and phrase.text.startswith("-"):
            _fail(self.text, phrase, f"a {span.name} cannot be negative.")
        return span.node(value)

    def _a(self, kind: type) -> str:
        name = kind.__name__.lower()
        return (
            f"a number ({name})"
            if kind in self.vocabulary.spans and kind is not bool
            else f"a {name}"
        )
