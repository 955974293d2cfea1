"""Split a table into features and a target."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..common import check_choice, listing, suggest
from . import columns
from .files import open_sheet
from .sheet import MISSING, TARGET_NAMES, Sheet, decimal_mark

logger = logging.getLogger(__name__)

MOST_CLASSES = 1000
_FEW_VALUES = 50
Columns = Iterable[str | int]


class Table(NamedTuple):
    X: pd.DataFrame
    y: "pd.Series[Any]"
    notes: list[str]  # on what was left out, or may be a slip


def read_table(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    header: bool | None = None,
    task: str | None = None,
    ignore: Columns = (),
    categorical: Columns = (),
    keep: Columns = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Read a file, or the set "wine" or "iris", as features `X` and a target `y`.

    The file is delimited text, ARFF, KEEL, Excel or Parquet. Identifiers, dates, free text and rows
    with no target are left out, and a warning is logged that says so. Columns are given by name or
    by position: 0 is the first, -1 the last.

    Parameters
    ----------
    path : str or path
        The file, or the name of a built-in set.
    target : str or int, default=None
        The column to predict. By default the file's declared output; or the column named target,
        class or label; or the last, if it holds a few repeated values and is text or has no name.
    header : bool, default=None
        Whether the first row holds names, where the file leaves that in doubt.
    task : {"classification", "regression"}, default=None
        By default, numbers that look continuous are for regression.
    ignore, categorical, keep : list of str or int, default=()
        Columns to leave out, to read as categories, and to keep whatever they look like.
    decimal : {".", ","}, default=None
        The decimal mark, where the file leaves that in doubt.
    encoding : str, default=None
        The code page of text that is not UTF-8, UTF-16 or Windows-1252.
    sheet : str, default=None
        The name of a workbook's sheet. By default the first.

    Returns
    -------
    X : DataFrame
        Columns of floats and of type `category`, with NaN for a missing value.
    y : Series
        Floats for regression. Class labels are integers or text.

    Examples
    --------
    >>> X, y = read_table("iris", ignore=["sepal width (cm)"])
    >>> X.shape, y.unique().tolist()
    ((150, 3), ['setosa', 'versicolor', 'virginica'])
    """
    opened = open_sheet(Path(path), header, encoding, sheet)
    X, y, notes = split_table(opened, target, task, ignore, categorical, keep, decimal)
    if notes:
        logger.warning("In %s: %s.", path, "; ".join(notes))
    return X, y


def is_numeric(y: "pd.Series[Any]") -> bool:
    """Whether a target from `read_table` is for regression: only then is it floats."""
    return y.dtype.kind == "f"


def choose_decimal(sheet: Sheet, cells: pd.DataFrame, decimal: str | None) -> str:
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    return decimal or sheet.decimal or decimal_mark(cells, sheet.semicolons)


def split_table(
    sheet: Sheet,
    target: str | int | None,
    task: str | None,
    ignore: Columns,
    categorical: Columns,
    keep: Columns,
    decimal: str | None,
) -> Table:
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    names = list(sheet.cells.columns)
    if len(sheet.cells) < 2 or len(names) < 2:
        raise ValueError(
            f"A table needs at least 2 rows and 2 columns, but this has {len(sheet.cells)} and "
            f"{len(names)}: separate its values by commas, semicolons, tabs or spaces."
        )
    ignored, coded, kept = (
        {find_column(names, name) for name in ([given] if isinstance(given, str | int) else given)}
        for given in (ignore, categorical, keep)
    )
    cells = sheet.cells.drop(columns=list(ignored))
    mark = choose_decimal(sheet, cells, decimal)
    name = _guess_target(sheet, cells, mark) if target is None else find_column(names, target)
    if name in ignored:
        raise ValueError(f"Column {name!r} is both the target and ignored.")
    coded |= set(sheet.categorical)
    blank = cells[name].isin(MISSING)
    notes, cells = list(sheet.notes), cells[~blank]
    if blank.any():
        notes.append(
            f"left out {blank.sum()} row(s) with no target, the first on line {blank.idxmax()}"
        )
    y = _target(cells[name], task or ("classification" if name in coded else None), mark)

    features: dict[str, pd.Series[Any]] = {}
    for column in cells.columns.drop(name):
        # A row index saved by pandas or R would pass for a feature, and leak the classes' order.
        unnamed = column.startswith("Unnamed: ")
        is_index = unnamed and not features and columns.could_be_index(cells[column].tolist())
        reason = "row index" if is_index else columns.reason_to_leave_out(cells[column], mark)
        if reason is None or column in kept | coded:
            features[column] = _feature(cells[column], column in coded, mark)
        elif not (unnamed and reason == "empty"):
            notes.append(f"left out {column!r} ({reason})")
    for read in y, *features.values():
        if variants := columns.case_variants(read):
            notes.append(f"in {read.name!r}, {listing(variants)} count as different values")
    if not features:
        raise ValueError(
            f"No feature is left ({'; '.join(notes) or 'all are ignored'}): see --keep."
        )
    return Table(pd.DataFrame(features).reset_index(drop=True), y.reset_index(drop=True), notes)


def find_column(names: list[str], wanted: str | int) -> str:
    if wanted in names:
        return str(wanted)
    alike = [name for name in names if name.casefold() == str(wanted).strip().casefold()]
    if len(alike) == 1 and isinstance(wanted, str):
        return alike[0]
    try:
        return names[int(wanted)]
    except IndexError:
        raise ValueError(
            f"There is no column at position {wanted}: they run from 0 to {len(names) - 1}."
        ) from None
    except ValueError:
        raise ValueError(f"There is no column {wanted!r}; {suggest(str(wanted), names)}") from None


def _guess_target(sheet: Sheet, cells: pd.DataFrame, mark: str) -> str:
    if sheet.target is not None:
        return sheet.target
    called = [name for name in cells.columns if name.lower() in TARGET_NAMES]
    if len(called) == 1:
        return called[0]
    few, known = min(_FEW_VALUES, len(cells) // 2), cells.mask(cells.isin(MISSING))
    suits = known.nunique().between(2, few) & (2 * known.count() > len(cells))
    candidates, last = called or list(cells.columns[suits]), sheet.cells.columns[-1]
    if last in candidates and not called:
        is_text = not columns.holds_numbers(cells[last], mark)
        if is_text or not (sheet.has_header or columns.is_continuous(cells[last], mark)):
            return last
    raise ValueError(
        "Cannot tell which column is the target: name it with --target (target= in Python); "
        f"the candidates are {listing(candidates or list(cells.columns))}."
    )


def _feature(column: "pd.Series[str]", categorical: bool, mark: str) -> "pd.Series[Any]":
    if categorical or not columns.holds_numbers(column, mark):
        return columns.as_categories(column)
    advice = "mend or empty that cell, or give --categorical (categorical= in Python)"
    return columns.as_numbers(column, mark, advice)


def _target(column: "pd.Series[str]", task: str | None, mark: str) -> "pd.Series[Any]":
    if column.empty:
        raise ValueError(f"The target {column.name!r} has no values.")
    if task == "regression" or (task is None and columns.is_continuous(column, mark)):
        return columns.as_numbers(column, mark, "mend that cell, or empty it to leave its row out")
    if (count := column.nunique()) > MOST_CLASSES:
        raise ValueError(
            f"The target {column.name!r} has {count:,} classes, and the limit is {MOST_CLASSES:,}: "
            "choose another with --target."
        )
    return columns.as_labels(column)
