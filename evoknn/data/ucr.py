"""Know the UCR archive's files, in which a row is a class and then the points of one signal."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..common import Floats
from .channels import signal_sheet
from .columns import Column, choose_decimal
from .notation import is_missing_number, is_number
from .sheet import Sheet

# Only in capitals, as the archive has them: many a plain table is called `poker_train.txt`.
_NAME = re.compile(r".*_(TRAIN|TEST)(?i:\.tsv|\.txt)?")
_TOP_ROWS = 5
_NOTE = (
    "read in the UCR archive's layout, a class and then one signal in each row (for a plain "
    "table, give the file a header or another name)"
)


def as_ucr(name: str, sheet: Sheet) -> Sheet | None:
    """A table as signals, if it has such a name, no header, and numbers after whole labels."""
    if not _NAME.fullmatch(name) or sheet.has_header or sheet.cells.shape[1] < 3:
        return None
    top = sheet.cells[:_TOP_ROWS].to_numpy()
    of_numbers = [all(is_number(cell) or is_missing_number(cell) for cell in row) for row in top]
    if 2 * sum(of_numbers) <= len(top):  # a stray word is a fault to report, not a column of text
        return None
    labels = _numbers(sheet, list(sheet.cells.columns[:1]))[:, 0]
    if (labels % 1 > 0).any():
        return None
    points = _numbers(sheet, list(sheet.cells.columns[1:]))
    known = ~np.isnan(points)
    ends = points.shape[1] - known[:, ::-1].argmax(axis=1)
    # NaN pads the shorter signals. But where others have gaps, it may be one: `Signal` decides.
    is_padded = bool((known.sum(axis=1) == ends)[known.any(axis=1)].all())
    signals = [[row[:end] if is_padded else row] for row, end in zip(points, ends, strict=True)]
    targets = [None if np.isnan(label) else str(int(label)) for label in labels]
    cases = dict(zip(sheet.cells.index, signals, strict=True))
    return replace(signal_sheet(cases, targets, "classification"), notes=[_NOTE, *sheet.notes])


def _numbers(sheet: Sheet, names: list[str]) -> Floats:
    """Plain numbers are read at once. A `Column` is far slower, but knows every notation."""
    options = sheet.options
    if not (options.missing or options.earlier.marks or options.decimal):
        with suppress(ValueError):
            if not np.isinf(values := sheet.cells[names].to_numpy(float)).any():
                return values
    decimal = choose_decimal(sheet, names)
    advice = "the file is named as the UCR archive's, whose rows hold only numbers and NaN"
    return np.column_stack([Column(sheet, name, decimal).as_numbers(advice) for name in names])
