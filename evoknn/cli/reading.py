"""Read the table that a command is given, and say what was understood."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common import listing
from ..data.files import open_sheet
from ..data.tables import is_numeric, split_table
from .show import print_columns

_MOST_CLASSES = 30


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
    if not is_numeric(y):
        counts = [f"{label!r} ({count})" for label, count in y.value_counts().items()]
        more = ", ..." * (len(counts) > _MOST_CLASSES)
        print(f"  rows by class: {', '.join(counts[:_MOST_CLASSES])}{more}")
    print_columns(list(X.columns), list(X.select_dtypes("category").columns))
    if missing := int(X.isna().to_numpy().sum()):
        notes.insert(0, f"{missing} missing value(s), in {X.isna().any(axis=1).sum()} row(s)")
    print("".join(f"  {note}\n" for note in notes), end="", flush=True)
    return X, y
