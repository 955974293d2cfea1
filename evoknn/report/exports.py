"""Formulas for papers: LaTeX, and Graphviz's DOT."""

from itertools import count
from typing import Any

from .style import needing, one_line
from .threshold import unwrapped
from .trees import Box, outline, panels_of
from .typesetting import Latex, latex_text
from .units import Units, checked_units, units_in_words

_DOT = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_latex(source: Any, *, units: Units | None = None) -> str:
    r"""Write formulas as LaTeX paragraphs, which need the package `amsmath`.

    The mathematics is inline, so that a long formula breaks over lines.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree. A model may be within scikit-learn's
        `FixedThresholdClassifier` or `TunedThresholdClassifierCV`, whose threshold is then stated.
    units : dict, default=None
        The units of a model's columns, by name, to state after the formulas.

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
    (source, threshold), paragraphs = unwrapped(source), []
    for panel in panels_of(source):
        title = panel.title and f"{latex_text(panel.title)}:"
        paragraphs.append(
            f"{title} ${Latex().formula(panel.tree)}$ {latex_text(panel.footnote)}".strip()
        )
    if units:
        encoding = needing(source, "encoding_", "columns")
        paragraphs.append(latex_text(units_in_words(checked_units(units, encoding))))
    if threshold:
        paragraphs.append(latex_text(threshold.in_words(source.classes_)))
    return "\n\n".join(paragraphs) + "\n"


def to_dot(source: Any) -> str:
    """Write formulas as a graph in Graphviz's DOT language.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree. A threshold around a model, as for `to_latex`, is the caption.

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
    source, threshold = unwrapped(source)
    if threshold:
        lines.append(f"  label={_dot_string(threshold.in_words(source.classes_))}")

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
    return f'"{one_line(text).translate(_DOT)}"'
