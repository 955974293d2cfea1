"""Decide what a column of text holds: numbers, categories, or nothing to learn from."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .sheet import MISSING, is_number, to_numbers

_FEW_NUMBERS, _MOST_WHOLE_CLASSES = 12, 100
_ENOUGH_ROWS = 20  # to tell an identifier by its values
_NUMBER_MISSING = {word.lower() for word in MISSING} | {".", "-", "<na>"}
_ID_WORD = r"id|key|(row|sample|serial|case)[ _]?(no|nr|number)"
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])({_ID_WORD})\.?$|^id[\W_]|^(index|no|nr|#)\.?$)|[a-z]I[dD]$|^Unnamed: 0$"
)
_DATE = r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?"


def as_categories(column: "pd.Series[str]") -> "pd.Series[Any]":
    return column.mask(column.isin(MISSING)).astype("category")


def as_numbers(column: "pd.Series[str]", decimal: str, advice: str) -> "pd.Series[float]":
    values = to_numbers(column, decimal)
    if len(faults := _non_numbers(column, values)):
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        raise ValueError(
            f"Column {column.name!r} has {faults.iloc[0]!r:.60}, not a finite number, on line "
            f"{faults.index[0]}{more}: {advice}."
        )
    return values


def _non_numbers(column: "pd.Series[str]", values: "pd.Series[float]") -> "pd.Series[str]":
    others = column[values.isna()]
    return (
        others[[cell.lower() not in _NUMBER_MISSING for cell in others]] if len(others) else others
    )


def holds_numbers(column: "pd.Series[str]", decimal: str) -> bool:
    """Whether a column is mostly numbers. A few levels such as 2, 3 and "5more" are not."""
    values = to_numbers(column, decimal)
    words = _non_numbers(column, values)
    levels = values.nunique() <= _FEW_NUMBERS and len(words) >= max(3, len(column) / 10)
    varied = values.nunique() > max(_FEW_NUMBERS, words.nunique())  # beside many of one word
    return varied or (values.count() > len(words) and not levels)


def could_be_index(cells: Sequence[str]) -> bool:
    """Whether these cells could name rows: all differ, and none is a fraction."""
    return len(set(cells)) == len(cells) and not any(
        is_number(c) and not c.isdecimal() for c in cells
    )


def reason_to_leave_out(column: "pd.Series[str]", decimal: str) -> str | None:
    """Why a column is no feature, if it is none."""
    known = column[~column.isin(MISSING)]
    if known.empty:
        return "empty"
    if holds_numbers(column, decimal):
        return "identifier" if _identifies_rows(to_numbers(known, decimal)) else None
    distinct = known.drop_duplicates()
    if distinct.str.fullmatch(_DATE).all():
        return "dates"
    is_prose = distinct.str.count(" ").mean() >= 3 and 10 * len(distinct) > len(known)
    if len(known) >= _ENOUGH_ROWS and (is_prose or 2 * len(distinct) > len(known)):
        return "free text" if is_prose else "identifier"
    return None


def _identifies_rows(values: "pd.Series[float]") -> bool:
    steps, share = np.diff(values), values.nunique() / len(values)
    counting = (
        len(values) >= _ENOUGH_ROWS and values.iloc[0] in (0, 1) and np.mean(steps == 1) > 0.9
    )
    if _ID_NAME.search(str(values.name)):
        return bool(counting or (share > 1 / 3 and (values == np.floor(values)).all()))
    return bool(counting and share > 0.9)  # hours and days count up too, but come round again


def is_continuous(column: "pd.Series[str]", decimal: str) -> bool:
    """Whether a target has too many different numbers, for its rows, to be classes."""
    values = to_numbers(column, decimal)
    if values.notna().mean() <= 0.5:
        return False
    counts = values.value_counts()
    if (values.dropna() % 1 != 0).any():
        return len(counts) > min(_FEW_NUMBERS, len(values) / 2)
    return len(counts) > (_FEW_NUMBERS if counts.min() <= 2 else _MOST_WHOLE_CLASSES)


def as_labels(column: "pd.Series[str]") -> "pd.Series[Any]":
    """Class labels: integers if all are plainly written so, and else text, such as "007"."""
    return column.astype(int if column.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all() else str)


def case_variants(column: "pd.Series[Any]") -> list[str]:
    """Words that differ only in letter case. Single letters often do so by design."""
    words = pd.Series([v for v in column.unique() if isinstance(v, str) and len(v) > 1], dtype=str)
    return list(words[words.str.casefold().duplicated(keep=False)])
