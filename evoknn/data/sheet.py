"""A file's cells as text, whatever its format, with what the file and its user say about them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ..common import check_choice, listing
from ..values import MISSING
from .frames import Reading

TARGET_NAMES = ("target", "class", "label")

MOST_BYTES, MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2**30, 2_000_000, 10_000, 50_000_000

ColumnType = Literal["number", "text", "date"]


@dataclass(frozen=True)
class ReadOptions:
    """The user's answers to what a file leaves in doubt. `read_table` describes each."""

    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Collection[str] | None = None
    date_order: str | None = None
    earlier: Reading = field(default_factory=Reading)  # of the table that a model learned from
    plain: bool = False  # whether that model takes no arrays, so that no table is read as signals

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.date_order is not None:
            check_choice("date_order", self.date_order, ("dmy", "mdy", "ymd"))


@dataclass(frozen=True)
class Sheet:
    """A table of text, indexed by line from 1. With no header, the columns are x0, x1, ...

    Typed values are held as text too, since any column may be wanted as labels or categories.
    """

    cells: pd.DataFrame
    options: ReadOptions = field(default_factory=ReadOptions)
    has_header: bool = True
    notes: Sequence[str] = ()

    # What the file declares.
    typed: bool = False  # its types are final, and its only missing values are the NaN cells
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    days: "Mapping[str, pd.Series[float]]" = field(default_factory=dict)  # dates and durations
    categorical: Collection[str] = ()
    arrays: "Mapping[str, pd.Series[Any]]" = field(default_factory=dict)  # None where missing
    has_channels: bool = False  # its arrays have only places, and are called x0, x1, ...
    target: str | None = None
    task: str | None = None  # for that target
    unused: Collection[str] = ()
    weights: "pd.Series[float] | None" = None

    # What its format makes likely.
    points_may_group: bool = False  # 1.234 may be over a thousand
    shows_percent: bool = False  # 0.12 may be shown as 12%
    worksheets: Sequence[str] = ()  # of a workbook, if the first was read for want of a choice

    @property
    def missing_marks(self) -> set[str]:
        given, kept = self.options.missing, self.options.earlier.marks
        usual = MISSING if given is None and kept is None else [""]
        return {*(() if self.typed else usual), *(given or ()), *(kept or ())}


@contextmanager
def offering_sheets(worksheets: Sequence[str]) -> Iterator[None]:
    """Add a workbook's sheets to any error, since its first may not hold the table at all."""
    try:
        yield
    except ValueError as error:
        if len(worksheets) < 2:
            raise
        raise ValueError(
            f"{error} This is the first of the sheets {listing(worksheets, 30)}: choose another "
            "with --sheet (sheet= in Python)."
        ) from None


def check_size(path: Path, rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise ValueError(f"{path} has more than {most:,} {what}, the limit: give a part of it.")


def note_on_lines(what: str, lines: Collection[int]) -> list[str]:
    """One note on all the lines, or no note if there are none."""
    return [f"{what} on line{'s' * (len(lines) > 1)} {listing(lines, 5)}"] if len(lines) else []


def distinct_names(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The names, with a second `dose` as `dose.1`, and a note on each that was changed."""
    given, notes = list(names), []
    taken, last_suffix = set(given), dict[str, int]()
    for place, name in enumerate(given):
        if name in last_suffix:
            while given[place] in taken:
                last_suffix[name] += 1
                given[place] = f"{name}.{last_suffix[name]}"
            taken.add(given[place])
            notes.append(f"renamed the repeated column {name!r} to {given[place]!r}")
        last_suffix.setdefault(name, 0)
    return given, notes
