"""Read the table that a command is given, and say what was understood."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from ..common import listing
from ..data.encoding import Encoding
from ..data.files import open_sheet
from ..data.frames import holds_arrays
from ..data.scored import table_like
from ..data.sheet import ReadOptions, Sheet
from ..data.sources import sources_of
from ..data.tables import Table, is_numeric, split_table
from .kinds import column_kinds
from .show import print_columns
from .splitting import counts_of, take

_MOST_CLASSES = 30


def open_data(arguments: Namespace, path: str, model: Encoding | None = None) -> Sheet:
    """The cells of a command's file, which may be for a `model` that has read another table."""
    flags = "header", "decimal", "encoding", "sheet", "missing", "date_order"
    given = {flag: getattr(arguments, flag) for flag in flags}
    if model is None:
        return open_sheet(Path(path), ReadOptions(**given))
    options = ReadOptions(**given, earlier=model.reading, plain=not model.arrays)
    return open_sheet(Path(path), options, [s for own in sources_of(model).values() for s in own])


def read_training_table(arguments: Namespace) -> Table:
    """The table to learn from, as the flags describe it. A summary of it is printed."""
    sheet = open_data(arguments, arguments.data)
    names = list(sheet.cells.columns)
    ignore, categorical, numeric, keep = (
        [part for name in given for part in ([name] if name in names else name.split(","))]
        for given in (arguments.ignore, arguments.categorical, arguments.numeric, arguments.keep)
    )
    table = split_table(
        sheet,
        arguments.target,
        arguments.task,
        ignore,
        categorical,
        numeric,
        keep,
        arguments.groups or None,
        arguments.weights,
        arguments.time,
        column_kinds(arguments, sheet),
    )
    if absent := int((counts_of(table) == 0).sum()):
        table = take(table, counts_of(table) > 0)
        table.notes.append(f"left out {absent} row(s) of weight 0")
    if arguments.balanced and is_numeric(table.y):
        raise ValueError("--balanced weighs classes, but the target is a number.")
    _print_summary(table, _describe_target(table, arguments.task, sheet.task is not None))
    return table


def read_test_table(arguments: Namespace, train: Table) -> Table:
    """The table of --test. It is read before the fit, so that a fault in it costs no time."""
    try:
        test = table_like(train, open_data(arguments, arguments.test, train.encoding()))
    except ValueError as error:
        raise ValueError(f"--test: {error}") from error
    for note in test.notes:
        if note not in train.notes:
            print(f"  in {Path(arguments.test).name}: {note}")
    return take(test, counts_of(test) > 0)


def _describe_target(table: Table, task: str | None, is_declared: bool) -> str:
    """What is to be predicted. A column that cannot be learned is an error."""
    y = table.y
    classes = np.unique(y).tolist()
    if len(classes) == 1:
        raise ValueError(f"Column {y.name!r} has one value: choose another with --target.")
    if is_numeric(y):
        other = "" if task else " (--task classification reads them as classes)"
        return f"regression on the numbers in column {y.name!r}{other}"
    if not is_declared and len(classes) >= max(len(y), counts_of(table).sum()) / 2:
        raise ValueError(
            f"Column {y.name!r} has {len(classes)} different values in {len(y)} rows "
            f"({listing(classes, 3)}): choose a column of classes with --target, or for numbers "
            "give --task regression."
        )
    return f"{len(classes)} classes in column {y.name!r}"


def _print_summary(table: Table, target: str) -> None:
    X, y, notes = table.X, table.y, list(table.notes)
    is_gathered = table.kinds or any(holds_arrays(column) for _, column in X.items())
    encoding = table.encoding() if is_gathered else None
    names = encoding.names if encoding else list(X.columns)
    print(f"{len(X)} rows, {len(names)} feature{'s' * (len(names) > 1)}; {target}")
    if not is_numeric(y):
        counts = [f"{label!r} ({count})" for label, count in y.value_counts().items()]
        more = ", ..." * (len(counts) > _MOST_CLASSES)
        print(f"  rows by class: {', '.join(counts[:_MOST_CLASSES])}{more}")
    print_columns(names, list(X.select_dtypes("category").columns), encoding)
    if table.groups is not None:
        print(f"  {table.groups.nunique()} groups in column {table.groups.name!r}")
    if table.weights is not None:
        print(f"  row weights from {table.weights.min():g} to {table.weights.max():g}")
    if missing := int(X.isna().to_numpy().sum()):
        notes.insert(0, f"{missing} missing value(s), in {X.isna().any(axis=1).sum()} row(s)")
    print("".join(f"  {note}\n" for note in notes), end="", flush=True)
