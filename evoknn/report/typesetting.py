"""Set a formula as mathematics, in LaTeX or in MathML. Both place their parentheses alike."""

import re
from abc import ABC, abstractmethod
from html import escape
from typing import NamedTuple

from ..distance.operators import Distance
from ..expression.arrays import is_measure
from ..expression.features import ABS, SQRT, Feature, is_bracket
from ..expression.nodes import Constant, Node, Variable
from ..expression.operators import Infix
from ..expression.trees import Nodes, fold
from .style import one_line

_SUM, _PRODUCT, _ATOM = range(3)  # only an atom can take an exponent


class _Math(NamedTuple):
    """Some mathematics, and how tightly it holds together."""

    text: str
    level: int


class _Notation(ABC):
    comma: str
    fraction_mark: str  # found in all that has a fraction, and in nothing else

    @abstractmethod
    def word(self, name: str) -> str:
        """An operator's name."""

    @abstractmethod
    def number(self, digits: str, power_of_ten: int | None) -> str: ...

    @abstractmethod
    def sign(self, symbol: str) -> str: ...

    @abstractmethod
    def layout(self, kind: str, *parts: str) -> str:
        """A fraction (`/`), a power (`**`), a root (`sqrt`) or bars (`abs`)."""

    @abstractmethod
    def pair(self, opening: str, text: str, closing: str, grows: bool) -> str: ...

    def column(self, name: str) -> str:
        return self.word(name)

    def difference(self, leaf: str) -> str:
        """A leaf of a distance, which stands for the difference of two rows."""
        return leaf

    def formula(self, tree: Nodes) -> str:
        return fold(tree, self._node).text

    def _node(self, node: Node, children: list[_Math]) -> _Math:
        if isinstance(node, Constant):
            digits, _, power = node.format().partition("e")
            level = _SUM if digits.startswith("-") else _PRODUCT if power else _ATOM
            return _Math(self.number(digits, int(power) if power else None), level)
        inside = self.comma.join(child.text for child in children)
        if isinstance(node, Variable) or is_bracket(node):
            leaf = self._fenced("[", inside, "]") if children else self.column(node.name)
            return _Math(self.difference(leaf) if node.ret is Distance else leaf, _ATOM)
        if isinstance(node.operator, Infix):
            return self._infix(node.name, *children)
        if node.operator in (ABS, SQRT):
            level = _ATOM if node.operator == ABS else _PRODUCT
            return _Math(self.layout(node.name, inside), level)
        # A pair that grows cannot break over lines, as a long distance must.
        grows = node.ret is Feature and self.fraction_mark in inside
        call = self.word(node.name) + self.pair("(", inside, ")", grows)
        return _Math(self.difference(call) if is_measure(node) else call, _PRODUCT)

    def _infix(self, symbol: str, left: _Math, right: _Math) -> _Math:
        match symbol:
            case "/":
                return _Math(self.layout(symbol, left.text, right.text), _PRODUCT)
            case "**":
                return _Math(self.layout(symbol, self._at(left, _ATOM), right.text), _PRODUCT)
        level = _PRODUCT if symbol == "*" else _SUM
        return _Math(self._at(left, level) + self.sign(symbol) + self._at(right, _PRODUCT), level)

    def _at(self, math: _Math, level: int) -> str:
        """The text, in parentheses if it holds together less tightly than `level`."""
        return math.text if math.level >= level else self._fenced("(", math.text, ")")

    def _fenced(self, opening: str, text: str, closing: str) -> str:
        return self.pair(opening, text, closing, grows=self.fraction_mark in text)


_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",  # the default text font has no straight one
    }
)
# TeX would set the pair as one dash or quotation mark, and LuaTeX does so even across `{}`.
_LIGATURE = re.compile(r"([-,])(?=\1)")
_LATEX_LAYOUTS = {
    "/": r"\frac{{{}}}{{{}}}",
    "**": "{}^{{{}}}",
    "sqrt": r"\sqrt{{{}}}",
    "abs": r"\left|{}\right|",  # plain bars would be spaced as if a minus after them subtracted
}


def latex_text(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt ", one_line(text).translate(_ESCAPES))


class Latex(_Notation):
    comma, fraction_mark = ",\\allowbreak ", "\\frac{"

    def word(self, name: str) -> str:
        return f"\\text{{{latex_text(name)}}}"

    def number(self, digits: str, power_of_ten: int | None) -> str:
        return digits if power_of_ten is None else f"{digits} \\times 10^{{{power_of_ten}}}"

    def sign(self, symbol: str) -> str:
        return " \\cdot " if symbol == "*" else f" {symbol} "

    def layout(self, kind: str, *parts: str) -> str:
        return _LATEX_LAYOUTS[kind].format(*parts)

    def pair(self, opening: str, text: str, closing: str, grows: bool) -> str:
        return f"\\left{opening}{text}\\right{closing}" if grows else opening + text + closing


_BREAK = "\n"  # where a line may end; no name has one
_MATHML_SIGNS = {"*": "·", "-": "−"}
_MATHML_LAYOUTS = {"/": "mfrac", "**": "msup", "sqrt": "msqrt"}


class MathML(_Notation):
    comma, fraction_mark = f"<mo>,</mo>{_BREAK}", "<mfrac>"

    def formula(self, tree: Nodes) -> str:
        """Several elements, since most browsers never break a line within one."""
        parts = super().formula(tree).split(_BREAK)
        return " ".join(f'<math displaystyle="true">{part}</math>' for part in parts)

    def word(self, name: str) -> str:
        return f"<mi>{escape(one_line(name))}</mi>"

    def column(self, name: str) -> str:
        return f"<mtext>{escape(one_line(name))}</mtext>"

    def difference(self, leaf: str) -> str:
        return _row(f'<mi mathvariant="normal">Δ</mi>{leaf}')

    def number(self, digits: str, power_of_ten: int | None) -> str:
        text = f"<mn>{digits.replace('-', '−')}</mn>"
        if power_of_ten is None:
            return text
        ten, power = self.number("10", None), self.number(str(power_of_ten), None)
        return f"{text}<mo>×</mo>{self.layout('**', ten, power)}"

    def sign(self, symbol: str) -> str:
        sign = f'<mo form="infix">{_MATHML_SIGNS.get(symbol, escape(symbol))}</mo>'
        return sign if symbol == "*" else sign + _BREAK

    def layout(self, kind: str, *parts: str) -> str:
        if kind == "abs":
            return self.pair("|", parts[0], "|", grows=True)
        return f"<{_MATHML_LAYOUTS[kind]}>{''.join(map(_row, parts))}</{_MATHML_LAYOUTS[kind]}>"

    def pair(self, opening: str, text: str, closing: str, grows: bool) -> str:
        if grows:
            return _row(f"<mo>{opening}</mo>{text}<mo>{closing}</mo>")
        return f'<mo stretchy="false">{opening}</mo>{text}<mo stretchy="false">{closing}</mo>'


def _row(text: str) -> str:
    return f"<mrow>{text.replace(_BREAK, '')}</mrow>"
