"""A file's cells as text, whatever its format, and how they are read as numbers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<null>"])
TARGET_NAMES = ("target", "class", "label")

MOST_BYTES, MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2**30, 2_000_000, 10_000, 50_000_000


@dataclass(frozen=True)
class Sheet:
    """A table of text, indexed by line from 1. With no header, the columns are x0, x1, ..."""

    cells: pd.DataFrame
    has_header: bool = True
    categorical: Collection[str] = ()  # as the file declares
    target: str | None = None  # likewise
    decimal: str | None = None  # the mark, where the format settles it
    semicolons: bool = False  # whose writers often put points between thousands
    notes: Sequence[str] = ()


def check_size(path: Path, rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise ValueError(f"{path} has more than {most:,} {what}, the limit: give a part of it.")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table's values as the text that a CSV file would hold. Floats keep every digit."""
    text = table.astype(str).astype(object).where(table.notna(), "")
    return text.map(str.strip).set_axis(pd.RangeIndex(1, len(table) + 1))


def _numeral(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}' \xa0\u202f][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+\u2212]?[$€£]?\s?{digits}\s?[%$€£]?"


_SAMPLE_VALUES = 1000
_PATTERNS = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", "."))}
_DECORATION = dict.fromkeys(map(ord, "$€£%' \t\xa0\u202f")) | {0x2212: "-"}
_PLAIN = {".": _DECORATION | {ord(","): None}, ",": _DECORATION | {ord("."): None, ord(","): "."}}


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def _marks(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))


def to_numbers(column: "pd.Series[str]", decimal: str) -> "pd.Series[float]":
    """A column's numbers, with NaN where a cell is no finite number.

    Signs of money and per cent are dropped. A column that needs the other decimal mark gets it.
    """
    codes, cells = pd.factorize(column)
    needs = set(map(_marks, cells[:_SAMPLE_VALUES].tolist())) & {".", ","}
    decimal = needs.pop() if len(needs) == 1 else decimal
    fits, plain = _PATTERNS[decimal].fullmatch, _PLAIN[decimal]
    values = np.array([float(cell.translate(plain)) if fits(cell) else np.nan for cell in cells])
    return pd.Series(
        np.where(np.isinf(values), np.nan, values)[codes], column.index, name=column.name
    )


def decimal_mark(cells: pd.DataFrame, semicolons: bool) -> str:
    """The decimal mark that most numbers need. It is an error if only the like of 1,234 occur."""
    if not semicolons and not any("," in "".join(column) for _, column in cells.items()):
        return "."
    needs, doubtful = {".": 0, ",": 0, ".,": 0}, None
    for name, column in cells.items():
        distinct = column.unique()
        numbers = list(filter(is_number, distinct))
        for cell in numbers if 2 * len(numbers) >= len(distinct) else ():
            needs[marks := _marks(cell)] += 1
            if marks == ".," and ("," in cell or (semicolons and "." in cell)):
                doubtful = doubtful or f"{cell!r} in column {name!r}"
    if doubtful and needs["."] == needs[","]:
        raise ValueError(
            f"Cannot tell whether {doubtful} has a decimal mark or one for thousands: give "
            "--decimal , or --decimal . (decimal= in Python)."
        )
    return "," if needs[","] > needs["."] else "."
