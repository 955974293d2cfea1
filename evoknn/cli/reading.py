"""Read the table that a command is given, and say what was understood."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from .._common import listing
from ..comparison.methods import is_numeric
from ..data import read_table


def read_data(arguments: Namespace) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    X, y = read_table(
        arguments.data, arguments.target, header=arguments.header, task=arguments.task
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
    print(f"{len(X)} rows, {X.shape[1]} features; {target}", flush=True)
    return X, y
