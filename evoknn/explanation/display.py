"""Write an explanation as plain text or as HTML. Both have the same sentences and tables."""

import sys
import textwrap
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from .result import Explanation

Table = list[list[str]]  # the first line is the heading

_MOST_LEAVES, _MOST_NEIGHBOURS, _MOST_VALUES = 10, 5, 4
_OTHER_PARTS = {"formulas": "classes' formulas", "strengths": "prototypes' strengths"}
_WIDTH = 100  # characters
_FOR, _AGAINST = "#1f77b4", "#ff7f0e"
_CELL = "padding: 0.15em 0.6em; text-align: {}"


def as_text(why: "Explanation") -> str:
    blocks = ["\n".join(textwrap.fill(sentence, _WIDTH) for sentence in _sentences(why))]
    if len(why.neighbours):
        blocks += [_text_table(_leaf_table(why)[0]), _text_table(_neighbour_table(why))]
    return as_printed("\n\n".join(blocks))


def as_printed(text: str) -> str:
    """The text with an escape for each letter that standard output's encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def as_html(why: "Explanation") -> str:
    """Styles are inline and set no colour of text, so that any notebook's theme can show it."""
    first, *others = map(escape, _sentences(why))
    blocks = [f"<p><b>{first}</b><br>{'<br>'.join(others)}</p>"]
    if len(why.neighbours):
        leaves, parts = _leaf_table(why)
        bars = [escape(f"for {_sides(why)[0]} →"), *_bars(parts)]
        blocks += [_html_table(leaves, bars), _html_table(_neighbour_table(why), [])]
    # Jupyter's MathJax would typeset whatever lies between two dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def plain(value: Any) -> str:
    """A label or a name on one line, with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def class_name(label: Any) -> str:
    """A label that is no word, such as 0 or +, would be lost among the numbers around it."""
    return plain(label) if plain(label)[:1].isalpha() else f"class {plain(label)}"


def number(value: float, sign: str = "") -> str:
    """Four significant digits, or all of a whole part that is not huge."""
    return format(value + 0.0, sign + (".0f" if 1000 <= abs(value) < 1e12 else ".4g"))


def percent(share: float) -> str:
    if 0 < share < 0.001 or 0.999 < share < 1 - 1e-12:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}"


def _value(value: Any) -> str:
    if pd.isna(value):
        return "?"
    return (
        number(float(value))
        if isinstance(value, Real) and not isinstance(value, int)
        else plain(value)
    )


def _sides(why: "Explanation") -> list[str]:
    if not why.probabilities.empty:
        return [class_name(why.prediction), class_name(why.rival)]
    return ["rows by their pull" if "pull" in why.neighbours else "its neighbours", "all rows"]


def _sentences(why: "Explanation") -> list[str]:
    ours, theirs = _sides(why)
    if why.probabilities.empty:
        verdict = number(why.prediction)
    else:
        first, second = map(percent, why.probabilities.nlargest(2))
        verdict = f"{ours} ({first})" + f", ahead of {theirs} ({second})" * (why.rival is not None)
    sentences = [f"Predicts {verdict}."]
    if why.distances:
        near, far = map(number, why.distances)
        sentences.append(f"The mean distance is {near} to {ours} and {far} to {theirs}.")
    return [*sentences, *why.notes]


def _leaf_table(why: "Explanation") -> tuple[Table, list[float]]:
    """The table, and the part of each of its lines. The smallest parts make one line."""
    shown, rest = np.split(np.arange(len(why.leaves)), [_shown(len(why.leaves), _MOST_LEAVES)])
    leaves, totals = why.leaves.iloc[shown], {}
    if rest.size:
        totals[f"{rest.size} more"] = why.leaves["part"].iloc[rest].sum()
    totals |= {_OTHER_PARTS[name]: part for name, part in why.other_parts.items()}
    totals["lead, in log odds" if "strengths" in why.other_parts else "lead"] = why.lead
    lines = [[plain(leaf), *map(_value, values[:3])] for leaf, *values in leaves.itertuples()]
    lines += [[f"({name})", "", "", ""] for name in totals]
    parts = [*leaves["part"], *totals.values()]
    lines = [[*line, text] for line, text in zip(lines, _aligned(parts, "+"), strict=True)]
    return [["leaf", "this row", *_sides(why), "part"], *lines], parts


def _shown(count: int, most: int) -> int:
    """How many lines to show. A line that said "1 more" might as well show it."""
    return count if count <= most + 1 else most


def _aligned(values: list[float], sign: str = "") -> list[str]:
    """Numbers with the same decimals, enough for three digits of the largest."""
    largest = max(map(abs, values), default=0) or 1
    if not 1e-4 <= largest < 1e9:
        return [number(value, sign) for value in values]
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    return [f"{value:{sign if round(value, decimals) else 'z'}.{decimals}f}" for value in values]


def _neighbour_table(why: "Explanation") -> Table:
    """The first few of each side, with their values on the leaves that count most."""
    is_number, values = why.probabilities.empty, why.values.iloc[:, :_MOST_VALUES]
    targets, shares = why.neighbours["target"].tolist(), why.neighbours["share"].to_numpy()
    distances = _aligned(why.neighbours["distance"].tolist())
    kind, what = why.neighbours.index.name, "target" if is_number else "class"
    table = [list(map(plain, [kind, what, "distance", "share", *values.columns]))]
    is_far = why.neighbours["side"].to_numpy() == "far"
    for side in np.flatnonzero(~is_far), np.flatnonzero(is_far):
        count = _shown(len(side), _MOST_NEIGHBOURS)
        for at in side[:count]:
            target = number(targets[at]) if is_number else plain(targets[at])
            own = [_value(values.iloc[at, column]) for column in range(values.shape[1])]
            table.append([str(values.index[at]), target, distances[at], percent(shares[at]), *own])
        if (rest := side[count:]).size:
            line = [f"({rest.size} more)", "", "", percent(shares[rest].sum())]
            table.append(line + [""] * values.shape[1])
    return table


def _text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in table)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _html_table(table: Table, bars: list[str]) -> str:
    """`bars` has the HTML of one more cell for each line, or is empty."""
    lines = []
    for at, line in enumerate(table):
        tag, cells = "td" if at else "th", list(map(escape, line))
        if bars:
            cells.append(bars[at])
        styles = [_CELL.format("left"), *[_CELL.format("right")] * (len(cells) - 1)]
        tagged = (f'<{tag} style="{s}">{c}</{tag}>' for s, c in zip(styles, cells, strict=True))
        lines.append(f"<tr>{''.join(tagged)}</tr>")
    opening = '<table style="margin: 0.8em 0; table-layout: auto">'
    return f"{opening}<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>"


def _bars(parts: list[float]) -> list[str]:
    """A bar for each part, from a common zero: rightwards for the prediction, leftwards against."""
    low, high = min([0, *parts]), max([0, *parts])
    unit = 100 / ((high - low) or 1)
    return [
        f'<div style="width: 12em"><div style="height: 0.9em; print-color-adjust: exact; '
        f"margin-left: {(min(part, 0) - low) * unit:.1f}%; width: {abs(part) * unit:.1f}%; "
        f'background: {_FOR if part > 0 else _AGAINST}"></div></div>'
        for part in parts
    ]
