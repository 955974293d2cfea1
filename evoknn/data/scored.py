"""Read a second file, whose rows are only scored, as the training file was read."""

from typing import Any

import numpy as np
import pandas as pd

from ..common import listing
from ..values import finder
from .columns import Column, choose_decimal
from .frames import holds_arrays
from .matching import match_columns
from .sheet import Sheet
from .tables import (
    Table,
    find_column,
    is_numeric,
    read_target,
    read_weights,
    without_unlabelled_rows,
)


def table_like(train: Table, sheet: Sheet) -> Table:
    """The sheet's labelled rows, with the training table's columns, categories and classes.

    Its groups are those of the training table's column, if it has that.
    """
    names = list(sheet.cells.columns)
    target = sheet.target if sheet.has_channels else None
    target = target or find_column(names, str(train.y.name))
    weights = None if train.weights is None else train.weights.name
    weights = None if weights is None else find_column(names, str(weights))
    decimal = choose_decimal(sheet, [name for name in (target, weights) if name])
    sheet = without_unlabelled_rows(sheet, Column(sheet, target, decimal))
    labels = Column(sheet, target, decimal)
    y = read_target(labels, "regression" if is_numeric(train.y) else "classification", True)
    if not is_numeric(y):
        y = _as_classes(labels, train.y)

    encoding = train.encoding()
    codes = encoding.codes(encoding.gathering(train.X))
    X, notes = match_columns(sheet, encoding, codes, codes)
    for name in train.X.select_dtypes("category"):
        X[name] = _respelled(X[name], list(train.X[name].cat.categories)).astype("category")
    if unlike := [name for name in X.columns if name not in train.X and holds_arrays(X[name])]:
        raise ValueError(
            f"The file has {unlike[0]!r} as arrays, but the training table as several columns: "
            "give both in one form."
        )
    # A padded signal may have more columns here, or fewer.
    X = X.reindex(columns=list(dict.fromkeys([*train.X.columns, *X.columns])))
    groups = None
    if train.groups is not None and train.groups.name in names:
        groups = Column(sheet, str(train.groups.name), decimal).as_names().reset_index(drop=True)
    X, y = X.reset_index(drop=True), y.reset_index(drop=True)
    counts = read_weights(sheet, weights, decimal)
    return Table(X, y, groups, counts, None, X.iloc[:, :0], notes, train.kinds)


def _respelled(cells: "pd.Series[Any]", known: list[Any]) -> "pd.Series[Any]":
    """Each value as the training table has it, if it does."""
    find = finder(known)
    found = {
        cell: known[at] if (at := find(cell)) >= 0 else cell for cell in cells.dropna().unique()
    }
    return cells.astype(object).map(lambda cell: found.get(cell, cell))


def _as_classes(labels: Column, trained: "pd.Series[Any]") -> "pd.Series[Any]":
    classes = np.unique(trained).tolist()
    y = _respelled(labels.cells, classes)
    if len(new := y[~y.isin(classes)]) and trained.dtype.kind in "bi":
        is_whole = trained.dtype.kind == "i" and (labels.numbers[new.index] % 1 == 0)
        if not np.all(is_whole):
            line = new.index[int(np.argmin(is_whole))]
            raise ValueError(
                f"Line {line} has the class {new[line]!r}, which is unlike {listing(classes)}."
            )
        y = y.where(y.isin(classes), labels.numbers)
    return y.astype(trained.dtype)
