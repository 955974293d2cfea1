"""Decide what a column of text holds: numbers, dates, categories, or nothing to learn from."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..labels import unified
from ..values import TRUTHS, bare_value, identity
from .identifiers import ENOUGH_ROWS, is_identifier
from .notation import (
    FEW_VALUES,
    are_codes,
    day_order,
    decimal_mark,
    is_date,
    is_missing_number,
    is_number,
    to_days,
    to_numbers,
)
from .sheet import Sheet

_MOST_WHOLE_CLASSES = 100
_SAMPLE_ROWS = 1000


def choose_decimal(sheet: Sheet, names: Iterable[str]) -> str | None:
    """The decimal mark of those of these columns that have no declared type, if any shows."""
    untyped = sheet.cells[[name for name in names if name not in sheet.types and not sheet.typed]]
    usual = sheet.options.earlier.decimal
    return sheet.options.decimal or decimal_mark(untyped, sheet.points_may_group, usual)


class Column:
    """One column of a sheet. Its `cells` and `numbers` are NaN where a value is missing."""

    def __init__(self, sheet: Sheet, name: str, decimal: str | None) -> None:
        self.sheet, self.name, self.type = sheet, name, sheet.types.get(name)
        text = sheet.cells[name]
        if self.type == "number" and name in sheet.days:  # a duration
            numbers = sheet.days[name].loc[text.index].rename(name)
        else:
            numbers = to_numbers(text, "." if self.type == "number" else decimal or ".")
        missing = text.isin(sheet.missing_marks)
        if self.type != "text":  # the mark -999 stands for -999.0 too, but 0 not for False
            is_mark = numbers.isin(self._numeric_marks)
            missing |= is_mark & ~text.isin([c for c in text[is_mark].unique() if c.isalpha()])
        self.cells, self.numbers = text.mask(missing), numbers.mask(missing)
        self.distinct = self.cells.dropna().drop_duplicates()

    @property
    def _numeric_marks(self) -> "pd.Series[float]":
        return to_numbers(pd.Series(list(self.sheet.missing_marks), dtype=object), ".").dropna()

    @cached_property
    def has_truths(self) -> bool:
        return bool(self.distinct.str.lower().isin(TRUTHS).any())

    @cached_property
    def holds_codes(self) -> bool:
        return are_codes(self.distinct[self.numbers[self.distinct.index].notna()].tolist())

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is mostly numbers. A few levels such as 2, 3 and "5more" are not."""
        if self.type in ("text", "date") or (self.type and self.sheet.typed):
            return self.type == "number"
        words, distinct = self._unread(self.numbers), self.numbers.nunique()
        if self.holds_codes or (len(words) and self.has_truths):
            return False
        levels = distinct <= FEW_VALUES and len(words) >= max(3, len(self.cells) / 10)
        varied = distinct > max(FEW_VALUES, words.nunique())  # beside many of one word
        return varied or (self.numbers.count() > len(words) and not levels)

    @cached_property
    def looks_like_dates(self) -> bool:
        cells = self._unread(self.numbers)[:_SAMPLE_ROWS]
        enough = 0.75 * max(len(cells), self.numbers[:_SAMPLE_ROWS].count())
        return self.type == "date" or sum(map(is_date, cells)) > enough

    @property
    def is_continuous(self) -> bool:
        """Whether, as a target, it has too many different numbers for its rows to be classes."""
        if self.type == "text" or self.holds_codes or self.numbers.notna().mean() <= 0.5:
            return False
        counts = self.numbers.value_counts()
        if (self.numbers.dropna() % 1 != 0).any():
            return len(counts) > min(FEW_VALUES, len(self.numbers) / 2)
        return len(counts) > (FEW_VALUES if counts.min() <= 2 else _MOST_WHOLE_CLASSES)

    @cached_property
    def reason_to_leave_out(self) -> str | None:
        """Why it is no feature, if it is none."""
        sheet, known = self.sheet, self.cells.count()
        if self.name in sheet.unused:
            return "not among the inputs"
        if self.name in sheet.categorical:
            return "identifier" if is_identifier(self.as_categories()) else None
        if not known:
            return "empty"
        if self.name in sheet.arrays:
            return None
        if self.looks_like_dates:
            return "dates"
        is_varied = known >= ENOUGH_ROWS and 10 * len(self.distinct) > known
        if is_varied and not self.holds_numbers and self.distinct.str.count(" ").mean() >= 3:
            return "free text"
        values = self.numbers if self.holds_numbers else self.cells
        return "identifier" if is_identifier(values.reset_index(drop=True)) else None

    def as_numbers(self, advice: str) -> "pd.Series[float]":
        return self._checked(self.numbers, "a finite number", advice)

    def as_arrays(self) -> "pd.Series[Any]":
        arrays = self.sheet.arrays[self.name].loc[self.cells.index]
        if not len(marks := self._numeric_marks.to_numpy()):
            return arrays
        return arrays.map(lambda a: np.where(np.isin(a, marks), np.nan, a), na_action="ignore")

    def as_days(self, advice: str) -> "pd.Series[float]":
        if self.name in self.sheet.days:
            days = self.sheet.days[self.name].loc[self.cells.index].mask(self.cells.isna())
        else:
            days = to_days(self.cells, self.date_order)
        return self._checked(days, "a date", advice)

    @cached_property
    def date_order(self) -> str | None:
        if self.name in self.sheet.days:
            return None
        options = self.sheet.options
        return options.date_order or day_order(self.cells, options.earlier.date_order)

    def as_categories(self) -> "pd.Series[Any]":
        return (self.cells if self.sheet.typed else self._unified()).astype("category")

    def _unified(self) -> "pd.Series[Any]":
        """Each cell as the first one of its identity is written."""
        spellings = dict(zip(self.distinct, unified(self.distinct.to_numpy(object)), strict=True))
        return self.cells.map(spellings).astype(object)

    def as_labels(self, is_coded: bool) -> "pd.Series[Any]":
        """Truth values or integers if all are such, and else text, such as "007".

        In a column of numbers, 2.5 and 2.50 are one label, unless it `is_coded`.
        """
        if self.type == "text":
            return self._unified().astype(str)
        are_numbers = self.numbers.notna().all() and not (is_coded or self.holds_codes)
        read = bare_value if are_numbers else identity
        values = {cell: read(cell) for cell in self.distinct}
        labels = self.cells.map(values)
        if self.has_truths and set(values.values()) <= {0, 1}:
            return labels.astype(bool)
        if not self.has_truths and all(type(v) is int and abs(v) < 2**63 for v in values.values()):
            return labels.astype(int)
        return self.cells.groupby(labels, sort=False).transform("first").astype(str)

    def as_names(self) -> "pd.Series[Any]":
        """The names of groups, of which some may be missing."""
        return self.cells if self.cells.isna().any() else self.as_labels(is_coded=True)

    def _unread(self, values: "pd.Series[float]") -> "pd.Series[str]":
        """The cells that gave no value, apart from the usual marks for a missing number."""
        others = self.cells[values.isna()].dropna()
        return others[np.array([not is_missing_number(cell) for cell in others], bool)]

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


def case_variants(column: "pd.Series[Any]") -> list[str]:
    """Words that differ only in letter case. Single letters often do so by design."""
    words = pd.Series([v for v in column.unique() if isinstance(v, str) and len(v) > 1], dtype=str)
    return list(words[words.str.casefold().duplicated(keep=False)])
