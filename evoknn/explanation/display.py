"""Write names, numbers and tables for a reader, as plain text or as HTML."""

import sys
from html import escape
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

Table = list[list[str]]  # the first line is the heading

_FOR, _AGAINST = "#1f77b4", "#ff7f0e"
_CELL = "padding: 0.15em 0.6em; text-align: {}"


def as_printed(text: str) -> str:
    """The text with an escape for each letter that standard output's encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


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


def cell(value: Any) -> str:
    if isinstance(value, tuple) and list(map(type, value)) == [float, float]:
        # A place, to within a hundred metres.
        return ", ".join(f"{degrees:z.3f}" for degrees in value)
    if pd.isna(value) is True:
        return "?"
    return (
        number(float(value))
        if isinstance(value, Real) and not isinstance(value, int)
        else plain(value)
    )


def away(distance: float) -> str:
    """A distance from the row, in a column where others have values."""
    return "?" if np.isnan(distance) else f"{number(distance)} away"


def aligned(values: list[float], sign: str = "") -> list[str]:
    """Numbers with the same decimals, enough for three digits of the largest."""
    largest = max(map(abs, values), default=0) or 1
    if not 1e-4 <= largest < 1e9:
        return [number(value, sign) for value in values]
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    return [f"{value:{sign if round(value, decimals) else 'z'}.{decimals}f}" for value in values]


def text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in table)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def html_table(table: Table, bars: list[str]) -> str:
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


def html_bars(parts: list[float]) -> list[str]:
    """A bar for each part, from a common zero: rightwards for the prediction, leftwards against."""
    low, high = min([0, *parts]), max([0, *parts])
    unit = 100 / ((high - low) or 1)
    return [
        f'<div style="width: 12em"><div style="height: 0.9em; print-color-adjust: exact; '
        f"margin-left: {(min(part, 0) - low) * unit:.1f}%; width: {abs(part) * unit:.1f}%; "
        f'background: {_FOR if part > 0 else _AGAINST}"></div></div>'
        for part in parts
    ]
