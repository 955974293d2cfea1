"""Formulas for papers: LaTeX, and Graphviz's DOT."""

import re
from itertools import count
from typing import Any, NamedTuple

from ..expression.features import ABS, SQRT, Feature, is_bracket
from ..expression.nodes import Constant, Node, Variable
from ..expression.operators import Infix
from ..expression.trees import Nodes, fold
from .style import shorten
from .trees import Box, outline, panels_of

_UNCUT = 10**6
_SUM, _PRODUCT, _ATOM = range(3)  # only an atom can take an exponent
_LATEX = str.maketrans(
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
_DOT = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_latex(source: Any) -> str:
    r"""Write formulas as LaTeX paragraphs, which need the package `amsmath`.

    The mathematics is inline, so that a long formula breaks over lines.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree.

    Returns
    -------
    str

    Examples
    --------
    >>> from evoknn import report
    >>> from evoknn.distance import DistanceSet
    >>> tree = DistanceSet(["age", "height"]).parse("max(age, height)")
    >>> print(report.to_latex(tree), end="")
    $\text{max}(\text{age},\allowbreak \text{height})$
    """
    paragraphs = []
    for panel in panels_of(source):
        title = panel.title and f"{_latex_text(panel.title)}:"
        paragraphs.append(
            f"{title} ${_latex_formula(panel.tree)}$ {_latex_text(panel.footnote)}".strip()
        )
    return "\n\n".join(paragraphs) + "\n"


def _latex_text(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt ", shorten(text, _UNCUT).translate(_LATEX))


class _Math(NamedTuple):
    """Some LaTeX, and how tightly it holds together."""

    text: str
    level: int

    def at(self, level: int) -> str:
        """The text, in parentheses if it holds together less tightly than `level`."""
        return self.text if self.level >= level else _fenced("(", self.text, ")")


def _latex_formula(tree: Nodes) -> str:
    return fold(tree, _latex_node).text


def _latex_node(node: Node, children: list[_Math]) -> _Math:
    if isinstance(node, Constant):
        digits, _, power = node.format().partition("e")
        number = digits + (f" \\times 10^{{{int(power)}}}" if power else "")
        return _Math(number, _SUM if digits.startswith("-") else _PRODUCT if power else _ATOM)
    name = f"\\text{{{_latex_text(node.name)}}}"
    if isinstance(node, Variable):
        return _Math(name, _ATOM)
    if isinstance(node.operator, Infix):
        return _latex_infix(node.name, *children)
    inside = ",\\allowbreak ".join(child.text for child in children)
    if is_bracket(node):
        return _Math(_fenced("[", inside, "]"), _ATOM)
    if node.operator == ABS:  # plain bars would be spaced as if a minus after them subtracted
        return _Math(f"\\left|{inside}\\right|", _ATOM)
    if node.operator == SQRT:
        return _Math(f"\\sqrt{{{inside}}}", _PRODUCT)
    # A pair that grows cannot break over lines, as a long distance must.
    arguments = _fenced("(", inside, ")") if node.ret is Feature else f"({inside})"
    return _Math(name + arguments, _PRODUCT)


def _latex_infix(symbol: str, left: _Math, right: _Math) -> _Math:
    match symbol:
        case "*":
            return _Math(f"{left.at(_PRODUCT)} \\cdot {right.at(_PRODUCT)}", _PRODUCT)
        case "/":
            return _Math(f"\\frac{{{left.text}}}{{{right.text}}}", _PRODUCT)
        case "**":
            return _Math(f"{left.at(_ATOM)}^{{{right.text}}}", _PRODUCT)
    return _Math(f"{left.text} {symbol} {right.at(_PRODUCT)}", _SUM)


def _fenced(opening: str, text: str, closing: str) -> str:
    """`text` between a pair of signs, which grow to hold a fraction."""
    is_tall = "\\frac{" in text
    return f"\\left{opening}{text}\\right{closing}" if is_tall else opening + text + closing


def to_dot(source: Any) -> str:
    """Write formulas as a graph in Graphviz's DOT language.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree.

    Returns
    -------
    str

    Examples
    --------
    >>> from evoknn import report
    >>> from evoknn.distance import DistanceSet
    >>> tree = DistanceSet(["age", "height"]).parse("max(age, height)")
    >>> "n0 -> n1" in report.to_dot(tree)
    True
    """
    lines, numbers = ["digraph model {", "  rankdir=LR", "  edge [arrowhead=none]"], count()

    def write(box: Box) -> int:
        number, shape = next(numbers), "ellipse" if box.children else "box"
        lines.append(f"    n{number} [label={_dot_string(box.weight + box.name)}, shape={shape}]")
        for child in list(map(write, box.children)):
            lines.append(f"    n{number} -> n{child}")
        return number

    for place, panel in enumerate(panels_of(source)):
        caption = "; ".join(filter(None, [panel.title, panel.footnote]))
        lines += f"  subgraph cluster_{place} {{", f"    label={_dot_string(caption)}"
        write(outline(panel.tree))
        lines.append("  }")
    return "\n".join([*lines, "}\n"])


def _dot_string(text: str) -> str:
    return f'"{shorten(text, _UNCUT).translate(_DOT)}"'
