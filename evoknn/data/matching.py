"""Find a model's columns in a file, and read each as the model learned it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..common import Floats, listing
from .columns import Column, choose_decimal
from .encoding import Encoding
from .sheet import MISSING, Sheet, offering_sheets

_TRUTHS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


def match_columns(
    sheet: Sheet, encoding: Encoding, training: Floats
) -> tuple[pd.DataFrame, list[str]]:
    """The table for a model that was fitted on the encoded rows `training`, and notes on it."""
    with offering_sheets(sheet.worksheets):
        found = _find_columns(sheet, list(encoding.names))
    numeric = [name for place, name in enumerate(found) if place not in encoding.categories]
    decimal = choose_decimal(sheet, numeric)
    with_digits = replace(sheet, cells=sheet.cells[list(dict.fromkeys(numeric))].replace(_TRUTHS))
    table = {}
    for place, name in enumerate(found):
        if place in encoding.categories:
            values = _categories(Column(sheet, name, decimal), encoding.categories[place])
        else:
            values = _numbers(Column(with_digits, name, decimal), training[:, place])
        table[encoding.names[place]] = values
    frame = pd.DataFrame(table)
    return frame, _notes(sheet, frame, encoding, training)


def _find_columns(sheet: Sheet, names: list[str]) -> list[str]:
    """The file's name for each column: the same in any letter case, or with no header its place."""
    present = list(sheet.cells.columns)
    if sheet.cells.empty:
        raise ValueError("The table has no rows to predict.")
    if not sheet.has_header and len(present) == len(names):
        return present
    folded = {name.strip().casefold(): name for name in present}
    found = {n: n if n in sheet.cells else folded.get(n.strip().casefold(), "") for n in names}
    if missing := [name for name, column in found.items() if column not in sheet.cells]:
        has = listing(present) if sheet.has_header else f"{len(present)}, and no header"
        advice = " If its first row is data, give --no-header." * (
            sheet.has_header and missing == names
        )
        raise ValueError(
            f"The table lacks the model's column(s) {listing(missing, 30)}; it has {has}.{advice}"
        )
    return list(found.values())


def _categories(column: Column, known: "pd.Index[Any]") -> "pd.Series[Any]":
    """The model's categories for these cells. One fitted in Python may know `True` or `"NA"`."""
    by_text: dict[str, Any] = {}
    for value in known.dropna():
        by_text |= {str(value).strip().removesuffix(".0"): value, str(value).strip(): value}
    by_text |= {str(value): value for value in known.dropna()}
    marks_given = column.sheet.options.missing is not None
    if not marks_given:
        by_text = dict.fromkeys(MISSING, np.nan) | by_text
    cells = column.cells if marks_given else column.sheet.cells[column.name]
    distinct = cells.dropna().unique()
    return cells.map({c: by_text.get(c, by_text.get(c.strip(), c)) for c in distinct}).astype(
        object
    )


def _numbers(column: Column, learned: Floats) -> "pd.Series[float]":
    advice = "mend or empty that cell"
    values = column.as_days(advice) if column.looks_like_dates else column.as_numbers(advice)
    old, new = (sizes[sizes > 0] for sizes in (np.abs(learned), np.abs(values.to_numpy())))
    if not len(old) or not len(new):
        return values
    # The text 12% is 12, but a workbook holds it as 0.12. Only the sizes of the training values
    # tell which of the two the model learned.
    usual, size = np.median(old), np.median(new)
    if any(cell.endswith("%") for cell in column.cells.dropna().unique()):
        mismatch = size > max(10 * usual, old.max())
    else:
        fractions = column.sheet.shows_percent and column.type == "number"
        mismatch = fractions and size < usual / 10 and (usual > 1 or size < old.min())
        mismatch = mismatch and old.min() / 10 < 100 * size < 10 * old.max()
    if mismatch:
        raise ValueError(
            f"Column {column.name!r} has percentages that are read as about {size:.3g}, but the "
            f"model learned values of about {usual:.3g} (the text 12% is 12, and a workbook's 12% "
            "is 0.12): give a CSV file with plain numbers on the model's scale."
        )
    return values


def _notes(sheet: Sheet, table: pd.DataFrame, encoding: Encoding, training: Floats) -> list[str]:
    """Notes on lines that get no prediction, and on values unlike any that the model has seen."""
    notes, lines = list(sheet.notes), sheet.cells.index
    if not sheet.typed and (skipped := sorted(set(range(lines[0], lines[-1])) - set(lines))):
        notes.append(
            f"{len(skipped)} line(s) hold no row and get no prediction, from line {skipped[0]}"
        )
    if not len(training):  # a prototype model knows no ranges, and only the categories it names
        return notes
    codes = encoding.codes(table)
    for place, name in enumerate(encoding.names):
        if (known := encoding.categories.get(place)) is not None:
            strange = table[name][codes[:, place] >= len(known)].dropna()
            seen = listing(known.dropna().tolist(), 5)
        else:  # as from other units, or a missing mark such as -999
            low, high = pd.Series(training[:, place]).agg(["min", "max"])
            margin = 3 * (high - low) or np.inf
            strange = table[name][(table[name] < low - margin) | (table[name] > high + margin)]
            seen = f"{low:g} to {high:g}"
        if len(strange):
            notes.append(
                f"{name!r} has {listing(strange.unique().tolist(), 5)} in {len(strange)} row(s), "
                f"but the model knows only {seen}"
            )
    return notes
