"""A file's cells as text, whatever its format, and the limits on their number."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<null>"])
TARGET_NAMES = ("target", "class", "label")

MOST_BYTES, MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2**30, 2_000_000, 10_000, 50_000_000


@dataclass(frozen=True)
class Sheet:
    """`cells` are indexed by line or row, from 1. With no header, the columns are x0, x1, ..."""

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
    """Typed values as a CSV file would have them. Floats keep every digit."""
    text = table.astype(str).astype(object).where(table.notna(), "")
    return text.map(str.strip).set_axis(pd.RangeIndex(1, len(table) + 1))
