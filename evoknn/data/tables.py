"""Split a table into features and a target."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..common import check_choice, listing, suggest
from .columns import (
    Column,
    case_variants,
    choose_decimal,
    could_be_index,
    names_subjects,
    reason_to_leave_out,
)
from .files import open_sheet
from .sheet import TARGET_NAMES, ReadOptions, Sheet, offering_sheets

logger = logging.getLogger(__name__)

MOST_CLASSES = 1000
_FEW_VALUES = 50
Columns = Iterable[str | int]


@dataclass(frozen=True)
class Table:
    """A file's rows that have a target, numbered from 0."""

    X: pd.DataFrame
    y: "pd.Series[Any]"
    groups: "pd.Series[Any] | None"
    weights: "pd.Series[float] | None"
    notes: list[str]  # on what was left out or changed, or may be a slip
    subject_ids: list[str]  # columns that look like groups, when none is named
    dates: list[str] = field(default_factory=list)  # columns whose dates have become days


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
    missing: Iterable[str | float] | None = None,
    date_order: str | None = None,
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Read a file, or the set "wine" or "iris", as features `X` and a target `y`.

    The file is delimited text, ARFF, KEEL, Excel or Parquet, and may be compressed. Identifiers,
    dates, free text and rows with no target are left out, and a warning is logged that says so.
    Columns are given by name or by position: 0 is the first, -1 the last.

    Parameters
    ----------
    path : str or path
        The file, a folder of Parquet parts, or the name of a built-in set.
    target : str or int, default=None
        The column to predict. By default the file's declared output; or the column named target,
        class or label; or the last, if it holds a few repeated values and is text or has no name.
    header : bool, default=None
        Whether the first row holds names, where the file leaves that in doubt.
    task : {"classification", "regression"}, default=None
        By default, numbers that look continuous are for regression.
    ignore, categorical, keep : list of str or int, default=()
        Columns to leave out, to read as categories, and to keep whatever they look like.
        Dates that are kept become days since 1970.
    decimal : {".", ","}, default=None
        The decimal mark, where the file leaves that in doubt.
    encoding : str, default=None
        The code page of text that is not UTF-8, UTF-16 or Windows-1252.
    sheet : str, default=None
        The name of a workbook's sheet. By default the first.
    missing : list of str or float, default=None
        The marks of a missing value, besides an empty cell, in place of ?, NA, null and the like.
    date_order : {"dmy", "mdy", "ymd"}, default=None
        The order in dates such as 01/02/2024, where the file leaves that in doubt.

    Returns
    -------
    X : DataFrame
        Columns of floats and of type `category`, with NaN for a missing value.
    y : Series
        Floats for regression. Class labels are integers or text.

    Examples
    --------
    >>> from evoknn import read_table
    >>> X, y = read_table("iris", ignore=["sepal width (cm)"])
    >>> X.shape, y.unique().tolist()
    ((150, 3), ['setosa', 'versicolor', 'virginica'])
    """
    marks = None if missing is None else [str(mark).strip() for mark in _as_list(missing)]
    opened = open_sheet(
        Path(path), ReadOptions(header, decimal, encoding, sheet, marks, date_order)
    )
    table = split_table(opened, target, task, ignore, categorical, keep)
    notes = table.notes + [
        f"{name!r} looks like the id of subjects with several rows each, so pass it to fit as "
        "groups (--groups on the command line)"
        for name in table.subject_ids
    ]
    if table.weights is not None:
        notes.append("the file gives its rows weights, which read_table does not return")
    if notes:
        logger.warning("In %s: %s.", path, "; ".join(notes))
    return table.X, table.y


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def is_numeric(y: "pd.Series[Any]") -> bool:
    """Whether a target from `read_table` is for regression: only then is it floats."""
    return y.dtype.kind == "f"


def split_table(
    sheet: Sheet,
    target: str | int | None,
    task: str | None,
    ignore: Columns,
    categorical: Columns,
    keep: Columns,
    groups: str | int | None = None,
    weights: str | int | None = None,
) -> Table:
    """Give each column its role. `groups` and `weights` name columns that are then no features."""
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    names = list(sheet.cells.columns)
    with offering_sheets(sheet.worksheets):
        _check_shape(sheet)
        ignored, coded, kept = (
            {find_column(names, name) for name in _as_list(given)}
            for given in (ignore, categorical, keep)
        )
        target, groups, weights = (
            None if name is None else find_column(names, name) for name in (target, groups, weights)
        )
        decimal = choose_decimal(sheet, [n for n in names if n not in {*ignored, groups}])
        free = [name for name in names if name not in {*ignored, groups, weights}]
        target = target or _guess_target(sheet, free, decimal)
    if target in ignored:
        raise ValueError(f"Column {target!r} is both the target and ignored.")
    if target in (groups, weights) or (groups and groups == weights):
        twice = target if target in (groups, weights) else groups
        raise ValueError(f"Column {twice!r} can be only one of --target, --groups and --weights.")

    sheet = _without_unlabelled_rows(sheet, Column(sheet, target, decimal))
    is_coded = target in {*coded, *sheet.categorical}
    y = _target(Column(sheet, target, decimal), task or ("classification" if is_coded else None))
    columns = [Column(sheet, name, decimal) for name in free if name != target]
    X, notes, dates = _features(columns, coded, kept)
    notes = [*sheet.notes, *notes]
    for values in y, *(X[name] for name in X):
        if variants := case_variants(values):
            notes.append(f"in {values.name!r}, {listing(variants)} count as different values")
    if X.empty:
        raise ValueError(
            f"No feature is left ({'; '.join(notes) or 'all are ignored'}): see --keep."
        )
    if weights and sheet.weights is not None:
        notes.append(f"the weights in {weights!r} replace the file's own")
    unasked = [column for column in columns if not groups and column.name not in kept | coded]
    return Table(
        X.reset_index(drop=True),
        y.reset_index(drop=True),
        _groups(Column(sheet, groups, decimal)) if groups else None,
        _weights(sheet, weights, decimal),
        notes,
        [column.name for column in unasked if names_subjects(column, y)],
        dates,
    )


def _check_shape(sheet: Sheet) -> None:
    rows, columns = sheet.cells.shape
    if not rows:
        raise ValueError(f"The table has no rows, only the names {listing(sheet.cells.columns)}.")
    if rows < 2 or columns < 2:
        is_text = not (sheet.typed or sheet.worksheets or sheet.options.sheet)
        advice = ": separate its values by commas, semicolons, tabs or spaces"
        raise ValueError(
            f"A table needs at least 2 rows and 2 columns, but this has {rows} and {columns}"
            f"{advice * (is_text and columns < 2)}."
        )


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


def _guess_target(sheet: Sheet, names: list[str], decimal: str) -> str:
    if sheet.target is not None:
        return sheet.target
    called = [name for name in names if name.lower() in TARGET_NAMES]
    if len(called) == 1:
        return called[0]
    cells = sheet.cells[names]
    few, known = min(_FEW_VALUES, len(cells) // 2), cells.mask(cells.isin(sheet.missing_marks))
    suits = known.nunique().between(2, few) & (2 * known.count() > len(cells))
    candidates = called or list(cells.columns[suits])
    last = Column(sheet, sheet.cells.columns[-1], decimal)
    is_text = not (last.holds_numbers or last.looks_like_dates)
    is_code = last.holds_numbers and not (sheet.has_header or last.is_continuous)
    if last.name in candidates and not called and (is_text or is_code):
        return last.name
    raise ValueError(
        "Cannot tell which column is the target: name it with --target (target= in Python); "
        f"the candidates are {listing(candidates or names)}."
    )


def _without_unlabelled_rows(sheet: Sheet, target: Column) -> Sheet:
    blank = target.cells.isna()
    if not blank.any():
        return sheet
    note = f"left out {blank.sum()} row(s) with no target, the first on line {blank.idxmax()}"
    marks = sorted(set(sheet.cells[target.name][blank].dropna()) - {"", "?"})
    if marks and sheet.options.missing is None:
        note += f" (if {marks[0]!r} is a class, give --missing '')"
    return replace(sheet, cells=sheet.cells[~blank], notes=[*sheet.notes, note])


def _target(column: Column, task: str | None) -> "pd.Series[Any]":
    if column.cells.empty:
        raise ValueError(f"The target {column.name!r} has no values.")
    if task == "regression" or (task is None and column.is_continuous):
        advice = "mend that cell, or empty it to leave its row out"
        if (values := column.as_numbers(advice)).isna().any():
            line = values.isna().idxmax()
            raise ValueError(f"The target {column.name!r} has no number on line {line}: {advice}.")
        return values
    if (count := column.cells.nunique()) > MOST_CLASSES:
        raise ValueError(
            f"The target {column.name!r} has {count:,} classes, and the limit is {MOST_CLASSES:,}: "
            "choose another with --target."
        )
    return column.as_labels()


def _features(
    columns: list[Column], coded: set[str], kept: set[str]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The columns that are worth learning from, notes on the others, and which held dates."""
    features: dict[str, pd.Series[Any]] = {}
    notes, dates = [], []
    advice = "mend or empty that cell, or give --missing or --categorical"
    for column in columns:
        name, sheet = column.name, column.sheet
        # A row index saved by pandas or R would pass for a feature, and leak the classes' order.
        unnamed = name.startswith("Unnamed: ")
        is_index = unnamed and not features and could_be_index(column.cells.fillna("").tolist())
        reason = "row index" if is_index else reason_to_leave_out(column)
        if reason and name not in kept | coded:
            if not (unnamed and reason == "empty"):
                notes.append(f"left out {name!r} ({reason})")
        elif name in coded or name in sheet.categorical or column.type == "text":
            features[name] = column.cells.astype("category")
        elif column.looks_like_dates:
            features[name] = column.as_days(advice)
            dates.append(name)
            notes.append(f"read the dates in {name!r} as days since 1970")
        elif column.holds_numbers:
            features[name] = column.as_numbers(advice)
        else:
            features[name] = column.cells.astype("category")
    return pd.DataFrame(features), notes, dates


def _groups(column: Column) -> "pd.Series[Any]":
    if column.cells.isna().any():
        raise ValueError(
            f"Column {column.name!r} has no group on line {column.cells.isna().idxmax()}: give "
            "every row one, or see --missing."
        )
    if column.cells.nunique() < 2:
        raise ValueError(f"--groups needs at least 2 groups, but column {column.name!r} has 1.")
    return column.as_labels().reset_index(drop=True)


def _weights(sheet: Sheet, name: str | None, decimal: str) -> "pd.Series[float] | None":
    """The weights in the column `name`, or else the file's own."""
    if name is not None:
        advice = "a weight must be a finite number of at least 0"
        weights = Column(sheet, name, decimal).as_numbers(advice)
        if len(faults := weights[~(weights >= 0)]):
            value = "no weight" if pd.isna(faults.iloc[0]) else f"{faults.iloc[0]:g}"
            raise ValueError(f"Column {name!r} has {value} on line {faults.index[0]}: {advice}.")
    elif sheet.weights is not None:
        weights = sheet.weights.loc[sheet.cells.index]
    else:
        return None
    if not weights.any():
        raise ValueError(f"Every weight in {f'column {name!r}' if name else 'the file'} is 0.")
    return weights.reset_index(drop=True)
