"""What `predict` and `similar` share: a saved model, the table that it is given, and CSV."""

import re
import sys
from argparse import Namespace
from io import TextIOWrapper
from typing import Any

import pandas as pd

from ..data.files import PARQUET, WORKBOOKS
from ..data.matching import match_columns
from ..data.sheet import Sheet
from ..data.tables import find_column
from ..estimators import DistanceTreeMatcher
from ..explanation.display import as_printed
from ..files import write_atomically
from ..prototypes.model import PrototypeModel
from ..storage import load
from .arguments import check_output
from .reading import open_data

_PLAIN_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-\d+,\d+")


def open_model(arguments: Namespace) -> Any:
    if arguments.out:
        check_output(arguments.out, arguments.model, arguments.data)
        if arguments.out.suffix.lower() in (*WORKBOOKS, *PARQUET):
            raise ValueError(f"The output is CSV: name the file .csv, not {arguments.out}.")
    if isinstance(model := load(arguments.model), DistanceTreeMatcher):
        raise ValueError("A matcher takes pairs: use it in Python, or export it --to sql.")
    return model


def open_table(arguments: Namespace, model: Any) -> tuple[Sheet, pd.DataFrame, pd.DataFrame]:
    """The file, its rows in the model's columns, and the columns to `--copy`. Notes are printed."""
    encoding, training = model.encoding_, model.model_.data.features
    typical = model.model_.rows if isinstance(model.model_, PrototypeModel) else training
    sheet = open_data(arguments, arguments.data, encoding)
    table, notes = match_columns(sheet, encoding, training, typical)
    copied = sheet.cells[[find_column(list(sheet.cells.columns), name) for name in arguments.copy]]
    if arrays := [name for name in copied.columns if name in sheet.arrays]:
        raise ValueError(f"Column {arrays[0]!r} holds arrays, which --copy cannot write as CSV.")
    for note in notes:
        print(f"evoknn: {note}.", file=sys.stderr)
    return sheet, table, copied


def write_csv(arguments: Namespace, copied: pd.DataFrame, result: pd.DataFrame, what: str) -> None:
    table = pd.concat([copied.reset_index(drop=True), result], axis=1)
    table = table.astype(object).map(_escape_formula).rename(columns=_escape_formula)
    text = table.to_csv(index=False, lineterminator="\r\n" if arguments.out else "\n")
    if arguments.out:
        # Without a byte-order mark, a spreadsheet takes the file for one in its own code page.
        write_atomically(arguments.out, text, "utf-8" if text.isascii() else "utf-8-sig")
        print(f"Wrote {len(table)} {what} to {arguments.out}", file=sys.stderr)
    else:
        if isinstance(sys.stdout, TextIOWrapper) and as_printed(text) != text:
            sys.stdout.reconfigure(encoding="utf-8")  # an escaped label would be another label
        print(text, end="")


def _escape_formula(label: Any) -> Any:
    """The label, after an apostrophe if a spreadsheet would run it as a formula, as `=A1`."""
    risky = isinstance(label, str) and len(label) > 1 and label.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{label}" if risky and not _PLAIN_NUMBER.fullmatch(label) else label
