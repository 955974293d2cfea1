"""Read the table that a command is given, and say what was understood."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._common import listing
from .._files import check_writable
from ..data.files import open_sheet
from ..data.tables import is_numeric, split_table

_MOST_NAMES = 30


def read_data(arguments: Namespace) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    sheet = open_sheet(Path(arguments.data), arguments.header, arguments.encoding, arguments.sheet)
    names = list(sheet.cells.columns)
    ignore, categorical, keep = (
        [part for name in given for part in ([name] if name in names else name.split(","))]
        for given in (arguments.ignore, arguments.categorical, arguments.keep)
    )
    X, y, notes = split_table(
        sheet, arguments.target, arguments.task, ignore, categorical, keep, arguments.decimal
    )
    classes = np.unique(y).tolist()
    if len(classes) == 1:
        raise ValueError(f"Column {y.name!r} has one value: choose another with --target.")
    if is_numeric(y):
        other = "" if arguments.task else " (--task classification reads them as classes)"
        target = f"regression on the numbers in column {y.name!r}{other}"
    elif len(classes) >= len(y) / 2:
        raise ValueError(
            f"Column {y.name!r} has {len(classes)} different values in {len(y)} rows "
            f"({listing(classes, 3)}): choose a column of classes with --target, or for numbers "
            "give --task regression."
        )
    else:
        target = f"{len(classes)} classes in column {y.name!r}"
    print(f"{len(X)} rows, {X.shape[1]} features; {target}")
    print_columns(list(X.columns), list(X.select_dtypes("category").columns))
    if missing := int(X.isna().to_numpy().sum()):
        notes.insert(0, f"{missing} missing values, in {X.isna().any(axis=1).sum()} rows")
    print("".join(f"  {note}\n" for note in notes), end="", flush=True)
    return X, y


def print_columns(names: Sequence[str], categorical: Sequence[str]) -> None:
    numeric = [name for name in names if name not in categorical]
    for kind, found in ("numeric", numeric), ("categorical", categorical):
        if found:
            print(f"  {len(found)} {kind}: {listing(found, _MOST_NAMES)}")


def check_output(path: Path, *inputs: str) -> None:
    """Before the work, and not after it."""
    check_writable(path)
    for other in map(Path, inputs):
        if path.exists() and other.exists() and path.samefile(other):
            raise ValueError(
                f"--out would overwrite {other}, which is an input: give another name."
            )
