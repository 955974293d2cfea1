"""Split a table into features and a target."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..columns.kind import ColumnKind
from ..common import check_choice, listing, suggest
from ..values import identity
from .columns import Column, case_variants, choose_decimal, could_be_index
from .encoding import Encoding
from .files import open_sheet
from .frames import Reading, holds_arrays
from .gathering import Gathering
from .identifiers import find_subjects
from .sheet import TARGET_NAMES, ReadOptions, Sheet, offering_sheets

logger = logging.getLogger(__name__)

MOST_CLASSES = 1000
_MOST_TARGET_VALUES = 50  # in a column that is guessed to be the target
Columns = Iterable[str | int]


@dataclass(frozen=True)
class Table:
    """A file's rows that have a target, numbered from 0."""

    X: pd.DataFrame
    y: "pd.Series[Any]"
    groups: "pd.Series[Any] | None"
    weights: "pd.Series[float] | None"
    time: "pd.Series[float] | None"
    possible_ids: pd.DataFrame  # the identifiers, and the features that the user did not ask for
    notes: list[str]  # on what was left out or changed, or may be a slip
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # an estimator's `columns`
    ignored: Collection[str] = ()

    @property
    def names(self) -> pd.DataFrame:
        """The columns that name rows or subjects, and may be saved: no ignored one, or feature."""
        return self.possible_ids.drop(columns=[*self.X, *self.ignored], errors="ignore")

    def encoding(self) -> Encoding:
        """How a model will read the features. What it would refuse is an error."""
        gathering = Gathering.learn(self.X, self.kinds)
        X = gathering(self.X)
        return Encoding.learn(X, list(X.columns), (), True, gathering=gathering)


def read_table(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    header: bool | None = None,
    task: str | None = None,
    ignore: Columns = (),
    categorical: Columns = (),
    numeric: Columns = (),
    keep: Columns = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    missing: Iterable[str | float] | None = None,
    date_order: str | None = None,
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Read a file, or the set "wine", "iris" or "cbf", as features `X` and a target `y`.

    The file is delimited text, ARFF, KEEL, Excel or Parquet, or holds signals as `.ts` or as the
    UCR archive's `_TRAIN.tsv` does. It may be compressed. Identifiers, dates, free text and rows
    with no target are left out, and a warning is logged that says so.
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
    ignore, categorical, numeric, keep : list of str or int, default=()
        Columns to leave out, to read as categories, to read as numbers despite leading zeros, and
        to keep whatever they look like. Dates that are kept become days since 1970.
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
        Columns of floats and of type `category`, with NaN for a missing value. An id of subjects
        with several rows each is a second level of the index, where `fit` and `compare` find it.
        Each channel of a signal file is a column of arrays: `x0`, `x1`, ...
    y : Series
        Floats for regression. Class labels are integers, truth values or text.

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
    table = split_table(opened, target, task, ignore, categorical, numeric, keep)
    X, y, notes = table.X, table.y, table.notes
    if (subjects := find_subjects(table.possible_ids)) is not None:
        index = pd.MultiIndex.from_arrays([X.index, table.possible_ids[subjects.name]])
        X, y = X.set_axis(index), y.set_axis(index)
        notes.append(f"the index has {subjects.name!r}, which names subjects of several rows each")
    if table.weights is not None:
        notes.append("the file gives its rows weights, which read_table does not return")
    if notes:
        logger.warning("In %s: %s.", path, "; ".join(notes))
    return X, y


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
    numeric: Columns,
    keep: Columns,
    groups: str | int | None = None,
    weights: str | int | None = None,
    time: str | int | None = None,
    kinds: Mapping[str, ColumnKind] | None = None,
) -> Table:
    """Give each column its role. Those of `groups` and `weights` are no features, nor of `time`
    unless it is kept. Those that make the `kinds` are numbers, whatever they look like.
    """
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    names = list(sheet.cells.columns)
    with offering_sheets(sheet.worksheets):
        _check_shape(sheet)
        ignored, coded, amounts, kept = (
            {find_column(names, name) for name in _as_list(given)}
            for given in (ignore, categorical, numeric, keep)
        )
        target, groups, weights, time = (
            None if name is None else find_column(names, name)
            for name in (target, groups, weights, time)
        )
        sources = [str(source) for kind in (kinds or {}).values() for source in kind.sources]
        kept |= {source for source in sources if source in names}
        decimal = choose_decimal(sheet, [n for n in names if n not in {*ignored, groups}])
        taken = {*ignored, groups, weights, *({time} - kept)}
        free = [name for name in names if name not in taken]
        target = target or _guess_target(sheet, [n for n in free if n not in sources], decimal)
    if target in ignored:
        raise ValueError(f"Column {target!r} is both the target and ignored.")
    roles = [name for name in (target, groups, weights, time) if name is not None]
    if twice := [name for name in roles if roles.count(name) > 1]:
        raise ValueError(
            f"Column {twice[0]!r} can be only one of --target, --groups, --weights and --time."
        )
    if arrays := [name for name in sheet.arrays if name in {*roles, *coded}]:
        raise ValueError(f"Column {arrays[0]!r} holds arrays, so it can only be a feature.")

    sheet = without_unlabelled_rows(sheet, Column(sheet, target, decimal))
    if target == sheet.target and target not in coded:
        task = task or sheet.task
    is_coded = target in coded or sheet.task == "classification"
    y = read_target(labels := Column(sheet, target, decimal), task, is_coded)
    columns = [Column(sheet, name, decimal) for name in free if name != target]
    for column in _gathered(columns, sources, names, coded):
        (kept if column.looks_like_dates else amounts).add(column.name)
    X, dates, notes = _features(columns, coded, amounts, kept)
    notes = [*sheet.notes, *notes, *_notes_on_spellings(labels, y, X)]
    if X.empty:
        raise ValueError(
            f"No feature is left ({'; '.join(notes) or 'all are ignored'}): see --keep."
        )
    if weights and sheet.weights is not None:
        notes.append(f"the weights in {weights!r} replace the file's own")
    unused = [column for column in columns if column.name not in X]
    unused += [Column(sheet, name, decimal) for name in names if name in ignored]
    asked_for = {*kept, *coded, *amounts, *sheet.arrays}
    possible_ids = {c.name: c.as_names() for c in unused if c.reason_to_leave_out == "identifier"}
    possible_ids |= {name: X[name] for name in X.columns if name not in asked_for}
    options, orders = sheet.options, {column.date_order for column in dates} - {None}
    reading = Reading(
        None if options.missing is None else tuple(options.missing),
        decimal,
        orders.pop() if len(orders) == 1 else None,
        options.encoding,
        features=tuple(X.columns),
        dates=tuple(column.name for column in dates),
        left_out=tuple(name for name in names if name not in X),
    )
    return Table(
        reading.attached_to(X.reset_index(drop=True)),
        y.reset_index(drop=True),
        _groups(Column(sheet, groups, decimal)) if groups else None,
        read_weights(sheet, weights, decimal),
        _time(Column(sheet, time, decimal)) if time else None,
        pd.DataFrame(possible_ids, X.index).reset_index(drop=True),
        notes,
        kinds or {},
        ignored,
    )


def _gathered(
    columns: list[Column], sources: list[str], names: list[str], coded: set[str]
) -> Iterator[Column]:
    """The features that the `sources` name. A pattern passes over the target and other roles."""
    for source in sources:
        fits = str.__eq__ if source in names else fnmatchcase
        if not (found := [column for column in columns if fits(column.name, source)]):
            features = listing([column.name for column in columns])
            raise ValueError(
                f"Column {source!r} is ignored or has another role, so it cannot be a feature."
                if source in names
                else f"No feature matches {source!r}; they are {features}."
            )
        if both := [column.name for column in found if column.name in coded]:
            raise ValueError(f"Column {both[0]!r} is to be read as numbers, and as categories too.")
        yield from found


def _check_shape(sheet: Sheet) -> None:
    rows, columns = sheet.cells.shape
    if not rows:
        raise ValueError(f"The table has no rows, only the names {listing(sheet.cells.columns)}.")
    if columns == len(sheet.arrays):
        raise ValueError("The file has only signals, and no classes or numbers to predict.")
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
    alike = [
        name for name in names if identity(name.casefold()) == identity(str(wanted).casefold())
    ]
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


def _guess_target(sheet: Sheet, names: list[str], decimal: str | None) -> str:
    if sheet.target is not None:
        return sheet.target
    called = [name for name in names if name.lower() in TARGET_NAMES]
    if len(called) == 1:
        return called[0]
    names = [name for name in names if name not in sheet.arrays]
    cells = sheet.cells[names]
    known = cells.mask(cells.isin(sheet.missing_marks))
    few = min(_MOST_TARGET_VALUES, len(cells) // 2)
    suits = known.nunique().between(2, few) & (2 * known.count() > len(cells))
    candidates = called or list(cells.columns[suits])
    last = Column(sheet, sheet.cells.columns[-1], decimal)
    is_text = last.has_truths or not (last.holds_numbers or last.looks_like_dates)
    is_code = last.holds_numbers and not (sheet.has_header or last.is_continuous)
    if last.name in candidates and not called and (is_text or is_code):
        return last.name
    raise ValueError(
        "Cannot tell which column is the target: name it with --target (target= in Python); "
        f"the candidates are {listing(candidates or names)}."
    )


def without_unlabelled_rows(sheet: Sheet, target: Column) -> Sheet:
    blank = target.cells.isna()
    if not blank.any():
        return sheet
    note = f"left out {blank.sum()} row(s) with no target, the first on line {blank.idxmax()}"
    marks = sorted(set(sheet.cells[target.name][blank].dropna()) - {"", "?"})
    if marks and sheet.options.missing is None:
        note += f" (if {marks[0]!r} is a class, give --missing '')"
    return replace(sheet, cells=sheet.cells[~blank], notes=[*sheet.notes, note])


def read_target(column: Column, task: str | None, is_coded: bool) -> "pd.Series[Any]":
    if column.cells.empty:
        raise ValueError(f"The target {column.name!r} has no values.")
    is_coded = is_coded or column.name in column.sheet.categorical
    if task == "regression" or (task is None and not is_coded and column.is_continuous):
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
    return column.as_labels(is_coded)


def _features(
    columns: list[Column], coded: set[str], amounts: set[str], kept: set[str]
) -> tuple[pd.DataFrame, list[Column], list[str]]:
    """The columns that are worth learning from, those of them that held dates, and notes."""
    features: dict[str, pd.Series[Any]] = {}
    dates, notes = [], []
    advice = "mend or empty that cell, or give --missing or --categorical"
    for column in columns:
        name, sheet = column.name, column.sheet
        # A row index saved by pandas or R would pass for a feature, and leak the classes' order.
        unnamed = name.startswith("Unnamed: ")
        is_index = unnamed and not features and could_be_index(column.cells.fillna("").tolist())
        reason = "row index" if is_index else column.reason_to_leave_out
        if reason and name not in kept | coded | amounts:
            if not (unnamed and reason == "empty"):
                hint = "; for leading zeros, see --numeric" * column.holds_codes
                notes.append(f"left out {name!r} ({reason}{hint})")
        elif name in sheet.arrays:
            features[name] = column.as_arrays()
        elif name in amounts:
            features[name] = column.as_numbers(advice)
        elif name in coded or name in sheet.categorical or column.type == "text":
            features[name] = column.as_categories()
        elif column.looks_like_dates:
            features[name] = column.as_days(advice)
            dates.append(column)
            notes.append(f"read the dates in {name!r} as days since 1970")
        elif column.holds_numbers:
            features[name] = column.as_numbers(advice)
        else:
            features[name] = column.as_categories()
            if column.holds_codes:
                notes.append(f"read {name!r} as codes, for its leading zeros; see --numeric")
    return pd.DataFrame(features), dates, notes


def _notes_on_spellings(target: Column, y: "pd.Series[Any]", X: pd.DataFrame) -> Iterator[str]:
    """Notes on spellings that became one class, and on like ones that stay apart."""
    if not is_numeric(y):
        merged = list(target.distinct[y[target.distinct.index].duplicated(keep=False)])
        if merged:
            yield f"in {target.name!r}, the spellings {listing(merged, 6)} make fewer classes"
    for values in y, *(X[name] for name in X if not holds_arrays(X[name])):
        if variants := case_variants(values):
            yield f"in {values.name!r}, {listing(variants)} count as different values"


def _groups(column: Column) -> "pd.Series[Any]":
    if column.cells.isna().any():
        raise ValueError(
            f"Column {column.name!r} has no group on line {column.cells.isna().idxmax()}: give "
            "every row one, or see --missing."
        )
    if column.cells.nunique() < 2:
        raise ValueError(f"--groups needs at least 2 groups, but column {column.name!r} has 1.")
    return column.as_names().reset_index(drop=True)


def _time(column: Column) -> "pd.Series[float]":
    advice = "--time needs a date or a number in every row"
    times = column.as_days(advice) if column.looks_like_dates else column.as_numbers(advice)
    if times.isna().any():
        raise ValueError(
            f"Column {column.name!r} is empty on line {times.isna().idxmax()}: {advice}."
        )
    return times.reset_index(drop=True)


def read_weights(sheet: Sheet, name: str | None, decimal: str | None) -> "pd.Series[float] | None":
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
