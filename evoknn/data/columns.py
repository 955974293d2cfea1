"""Decide what a column of text holds: numbers, dates, categories, or nothing to learn from."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .notation import decimal_mark, is_date, is_number, to_days, to_numbers
from .sheet import MISSING, Sheet

_FEW_VALUES, _MOST_WHOLE_CLASSES = 12, 100
_ENOUGH_ROWS = 20  # to tell an identifier by its values
_SAMPLE_ROWS = 1000
_NUMBER_MISSING = {word.lower() for word in MISSING} | {".", "-", "<na>"}
_ID_WORD = r"id|key|(row|sample|serial|case)[ _]?(no|nr|number)"
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])({_ID_WORD})\.?$|^id[\W_]|^(index|no|nr|#)\.?$)|[a-z]I[dD]$|^Unnamed: 0$"
)
_SUBJECT_NAME = re.compile(
    r"(patient|subject|subj|participant|person|respondent|individual|user|customer|client|student"
    r"|animal|donor|speaker|household|pid|mrn)[\W_]*(?P<id>id|no|nr|num|number|code|#)?\.?",
    re.IGNORECASE,
)


def choose_decimal(sheet: Sheet, names: Iterable[str]) -> str:
    """The decimal mark of those of these columns that have no declared type."""
    untyped = sheet.cells[[name for name in names if name not in sheet.types and not sheet.typed]]
    return sheet.options.decimal or decimal_mark(untyped, sheet.points_may_group)


class Column:
    """One column of a sheet. Its `cells` and `numbers` are NaN where a value is missing."""

    def __init__(self, sheet: Sheet, name: str, decimal: str) -> None:
        self.sheet, self.name, self.type = sheet, name, sheet.types.get(name)
        text = sheet.cells[name]
        if self.type == "number" and name in sheet.days:  # a duration
            numbers = sheet.days[name].loc[text.index].rename(name)
        else:
            numbers = to_numbers(text, "." if self.type == "number" else decimal)
        missing = text.isin(sheet.missing_marks)
        if self.type != "text":  # the mark -999 stands for -999.0 too
            marks = to_numbers(pd.Series(list(sheet.missing_marks), dtype=object), ".")
            missing |= numbers.isin(marks.dropna())
        self.cells, self.numbers = text.mask(missing), numbers.mask(missing)

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is mostly numbers. A few levels such as 2, 3 and "5more" are not."""
        if self.type in ("text", "date") or (self.type and self.sheet.typed):
            return self.type == "number"
        words, distinct = self._unread(self.numbers), self.numbers.nunique()
        levels = distinct <= _FEW_VALUES and len(words) >= max(3, len(self.cells) / 10)
        varied = distinct > max(_FEW_VALUES, words.nunique())  # beside many of one word
        return varied or (self.numbers.count() > len(words) and not levels)

    @cached_property
    def looks_like_dates(self) -> bool:
        cells = self._unread(self.numbers)[:_SAMPLE_ROWS]
        enough = 0.75 * max(len(cells), self.numbers[:_SAMPLE_ROWS].count())
        return self.type == "date" or sum(map(is_date, cells)) > enough

    @property
    def is_continuous(self) -> bool:
        """Whether, as a target, it has too many different numbers for its rows to be classes."""
        if self.type == "text" or self.numbers.notna().mean() <= 0.5:
            return False
        counts = self.numbers.value_counts()
        if (self.numbers.dropna() % 1 != 0).any():
            return len(counts) > min(_FEW_VALUES, len(self.numbers) / 2)
        return len(counts) > (_FEW_VALUES if counts.min() <= 2 else _MOST_WHOLE_CLASSES)

    def as_numbers(self, advice: str) -> "pd.Series[float]":
        return self._checked(self.numbers, "a finite number", advice)

    def as_days(self, advice: str) -> "pd.Series[float]":
        if self.name in self.sheet.days:
            days = self.sheet.days[self.name].loc[self.cells.index].mask(self.cells.isna())
        else:
            days = to_days(self.cells, self.sheet.options.date_order)
        return self._checked(days, "a date", advice)

    def as_labels(self) -> "pd.Series[Any]":
        """Class labels: integers if all are plainly written so, and else text, such as "007"."""
        whole = self.type != "text" and self.cells.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return self.cells.astype(int if whole else str)

    def _unread(self, values: "pd.Series[float]") -> "pd.Series[str]":
        """The cells that gave no value, apart from the usual marks for a missing number."""
        others = self.cells[values.isna()].dropna()
        return others[np.array([cell.lower() not in _NUMBER_MISSING for cell in others], bool)]

    def _checked(self, values: "pd.Series[float]", what: str, advice: str) -> "pd.Series[float]":
        if len(faults := self._unread(values)):
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise ValueError(
                f"Column {self.name!r} has {faults.iloc[0]!r:.60}, not {what}, on line "
                f"{faults.index[0]}{more}: {advice}."
            )
        return values


def could_be_index(cells: Sequence[str]) -> bool:
    """Whether these cells could name rows: all differ, and none is a fraction."""
    return len(set(cells)) == len(cells) and not any(
        is_number(c) and not c.isdecimal() for c in cells
    )


def reason_to_leave_out(column: Column) -> str | None:
    """Why a column is no feature, if it is none."""
    known = column.cells.dropna()
    if column.name in column.sheet.unused:
        return "not among the @inputs"
    distinct = known.drop_duplicates()
    subject = _SUBJECT_NAME.fullmatch(column.name)
    many = len(distinct) > (0 if subject and subject["id"] else _FEW_VALUES)
    if many and (subject or _ID_NAME.search(column.name)) and _could_be_names(column):
        return "identifier"
    if column.name in column.sheet.categorical:
        return None
    if known.empty:
        return "empty"
    if column.looks_like_dates:
        return "dates"
    if column.holds_numbers:
        return "identifier" if _numbers_rows(column.numbers.dropna()) else None
    is_prose = distinct.str.count(" ").mean() >= 3 and 10 * len(distinct) > len(known)
    if len(known) >= _ENOUGH_ROWS and (is_prose or 2 * len(distinct) > len(known)):
        return "free text" if is_prose else "identifier"
    return None


def _could_be_names(column: Column) -> bool:
    return not column.holds_numbers or bool((column.numbers.dropna() % 1 == 0).all())


def _numbers_rows(values: "pd.Series[float]") -> bool:
    steps, share = np.diff(values), values.nunique() / max(len(values), 1)
    counting = (
        len(values) >= _ENOUGH_ROWS and values.iloc[0] in (0, 1) and np.mean(steps == 1) > 0.9
    )
    if _ID_NAME.search(str(values.name)):
        return bool(counting or (share > 1 / 3 and (values == np.floor(values)).all()))
    return bool(counting and share > 0.9)  # hours and days count up too, but come round again


def names_subjects(column: Column, y: "pd.Series[Any]") -> bool:
    """Whether a column looks like the id of subjects, such as patients, that have several rows."""
    known = column.cells.dropna()
    sizes = known.value_counts()
    if len(sizes) < 3 or sizes.mean() < 1.05 or not _could_be_names(column):
        return False
    if _SUBJECT_NAME.fullmatch(column.name) or _ID_NAME.search(column.name):
        return True
    if len(sizes) < _ENOUGH_ROWS or sizes.median() < 2 or column.looks_like_dates:
        return False
    # With no telling name, a subject's rows lie together, or all have the same target. A
    # measurement does the first if the table is sorted by it, and the second if it parts the
    # classes; but then its values differ in frequency, and neighbouring ones share a class.
    together = (known != known.shift()).sum() == len(sizes)
    targets = y.groupby(column.numbers if column.holds_numbers else known)
    changes = (targets.first() != targets.first().shift()).mean()
    return bool(
        (together and (sizes.nunique() == 1 or not column.holds_numbers))
        or (targets.nunique().max() == 1 and changes > 0.25)
    )


def case_variants(column: "pd.Series[Any]") -> list[str]:
    """Words that differ only in letter case. Single letters often do so by design."""
    words = pd.Series([v for v in column.unique() if isinstance(v, str) and len(v) > 1], dtype=str)
    return list(words[words.str.casefold().duplicated(keep=False)])
