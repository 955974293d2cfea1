"""Split a table into numeric features and a target."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._common import listing, suggest
from .delimited import MISSING, TARGET_NAMES, read_delimited
from .named import NAMED_SETS, load_named

_FEW_VALUES = 50


def read_table(
    path: str | PathLike[str], target: str | int | None = None, *, header: bool | None = None
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Read a CSV file, or the set "wine" or "iris", as features `X` and classes `y`.

    `target` is a column's name or position: 0 is the first, -1 the last. Without it, the target is
    the column named target, class or label; or else the last one, if it holds a few repeated values
    and is text or the file has no header. `header` says whether the first row holds names, where
    the file leaves that in doubt.
    """
    if Path(path).exists() and not Path(path).is_dir():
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
    X = table.loc[:, ~skipped].apply(_numbers)
    return X.reset_index(drop=True), _labels(table[name]).reset_index(drop=True)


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
        "Cannot tell which column holds the classes: name it with --target (target= in Python); "
        f"the candidates are {listing(candidates or list(table.columns))}."
    )


def _numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    values = pd.to_numeric(column, errors="coerce")
    if len(faults := column[~np.isfinite(values)]):
        line, cell = faults.index[0], faults.iloc[0]
        fault = "no value" if cell.lower() in MISSING else f"{cell!r}, not a finite number,"
        raise ValueError(
            f"Column {column.name!r} has {fault} on line {line}: "
            "features must be numbers with a decimal point, so mend or remove it."
        )
    return column.astype(float)


def _labels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Labels stay text, such as "None" or "007", unless all are plainly written integers."""
    if len(gaps := column.index[column.isin(["", "?"])]):
        raise ValueError(f"The target {column.name!r} has no value on line {gaps[0]}.")
    if column.astype(str).str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all():
        return column.astype(int)
    return column.astype(str)
