"""Split a table into features and a target."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._common import check_choice, listing, suggest
from .arff import read_arff
from .delimited import MISSING, TARGET_NAMES, read_delimited
from .named import NAMED_SETS, load_named

_FEW_VALUES = 50
_FEW_NUMBERS, _MOST_CLASSES = 12, 100


def read_table(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    header: bool | None = None,
    task: str | None = None,
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Read a CSV or ARFF file, or the set "wine" or "iris", as features `X` and a target `y`.

    `target` is a column's name or position: 0 is the first, -1 the last. Without it, the target is
    the column named target, class or label; or else the last one, if it holds a few repeated values
    and is text or the file has no header. `header` says whether the first row holds names, where
    the file leaves that in doubt. `task` is "classification" or "regression"; without it, numbers
    that look continuous are for regression. Only then does `y` hold floats.
    """
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    declared: list[str] = []
    if Path(path).is_file() and Path(path).suffix.lower() == ".arff":
        (table, declared), has_header = read_arff(Path(path)), True
        target = -1 if target is None else target
    elif Path(path).exists() and not Path(path).is_dir():
        table, has_header = read_delimited(Path(path), header)
    elif path in NAMED_SETS:
        table, has_header = load_named(str(path)), True
    else:
        raise FileNotFoundError(
            f"There is no file {str(path)!r}; give a CSV file or one of {listing(NAMED_SETS)}."
        )
    name = _guess_target(table, has_header) if target is None else _find_target(table, target)
    # A row index saved by pandas or R would pass for a feature, and leak the order of the classes.
    skipped = (table == "").all() | table.columns.isin([name, "Unnamed: 0"])
    X = pd.DataFrame({c: _feature(table[c], c in declared) for c in table.columns[~skipped]})
    y = _target(table[name], task or ("classification" if name in declared else None))
    return X.reset_index(drop=True), y.reset_index(drop=True)


def _find_target(table: pd.DataFrame, target: str | int) -> str:
    names = list(table.columns)
    if target in names:
        return str(target)
    alike = [name for name in names if isinstance(target, str) and name.lower() == target.lower()]
    if len(alike) == 1:
        return alike[0]
    try:
        return names[int(target)]
    except IndexError:
        raise ValueError(
            f"There is no column at position {target}: they run from 0 to {len(names) - 1}."
        ) from None
    except ValueError:
        raise ValueError(f"There is no column {target!r}; {suggest(str(target), names)}") from None


def _guess_target(table: pd.DataFrame, has_header: bool) -> str:
    called = [name for name in table.columns if name.lower() in TARGET_NAMES]
    if len(called) == 1:
        return called[0]
    few = min(_FEW_VALUES, len(table) // 2)
    candidates = called or [name for name in table.columns if 2 <= table[name].nunique() <= few]
    last = table.columns[-1]
    is_text = pd.to_numeric(table[last], errors="coerce").isna().mean() > 0.5
    if not called and last in candidates and (is_text or not has_header):
        return last
    raise ValueError(
        "Cannot tell which column is the target: name it with --target (target= in Python); "
        f"the candidates are {listing(candidates or list(table.columns))}."
    )


def _feature(column: "pd.Series[Any]", categorical: bool) -> "pd.Series[Any]":
    known = column.mask(column.astype(str).str.lower().isin(MISSING))
    if categorical or pd.to_numeric(known.dropna(), errors="coerce").notna().mean() <= 0.5:
        return known.astype("category")
    return _numbers(known)


def _numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    values = pd.to_numeric(column, errors="coerce")
    if len(faults := column[column.notna() & ~np.isfinite(values)]):
        raise ValueError(
            f"Column {column.name!r} has {faults.iloc[0]!r}, not a finite number, on line "
            f"{faults.index[0]}: mend it, or leave the cell empty."
        )
    return column.astype(float)


def _target(column: "pd.Series[Any]", task: str | None) -> "pd.Series[Any]":
    labels = _labels(column)
    numbers = pd.to_numeric(column, errors="coerce")
    if task == "regression" or (task is None and _is_continuous(numbers)):
        return _numbers(column)
    return labels


def _is_continuous(numbers: "pd.Series[float]") -> bool:
    """Classes are few, or else whole numbers of which each has some rows."""
    if numbers.notna().mean() <= 0.5:
        return False
    counts = numbers.value_counts()
    if (numbers.dropna() % 1 != 0).any():
        return len(counts) > min(_FEW_NUMBERS, len(numbers) / 2)
    return len(counts) > (_FEW_NUMBERS if counts.min() <= 2 else _MOST_CLASSES)


def _labels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Labels stay text, such as "None" or "007", unless all are plainly written integers."""
    if len(gaps := column.index[column.isin(["", "?"])]):
        raise ValueError(f"The target {column.name!r} has no value on line {gaps[0]}.")
    if column.astype(str).str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all():
        return column.astype(int)
    return column.astype(str)
