"""Formulas for papers: LaTeX, and Graphviz's DOT."""

import re
from itertools import count
from typing import Any

from ..expression.nodes import Constant, Node, Variable
from ..expression.operators import Infix
from ..expression.trees import Nodes, fold
from .style import shorten
from .trees import Box, outline, panels_of

_UNCUT = 10**6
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


def _latex_formula(tree: Nodes) -> str:
    def write(node: Node, children: list[tuple[str, bool]]) -> tuple[str, bool]:
        """The LaTeX, and whether it needs brackets inside a product."""
        if isinstance(node, Constant):
            digits, _, power = node.format().partition("e")
            number = digits + (f" \\times 10^{{{int(power)}}}" if power else "")
            return number, node.value < 0
        name, texts = f"\\text{{{_latex_text(node.name)}}}", [text for text, _ in children]
        if isinstance(node, Variable):
            return name, False
        if not isinstance(node.operator, Infix):
            return name + "(" + ",\\allowbreak ".join(texts) + ")", False
        left, right = (f"({text})" if is_sum else text for text, is_sum in children)
        forms = {
            ">": f"{texts[0]} > {texts[1]}",
            "<": f"{texts[0]} < {texts[1]}",
            "+": f"{texts[0]} + {right}",
            "-": f"{texts[0]} - {right}",
            "*": f"{left} \\cdot {right}",
            "/": f"\\frac{{{texts[0]}}}{{{texts[1]}}}",
        }
        return forms[node.name], node.name in "+-"

    return fold(tree, write)[0]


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
