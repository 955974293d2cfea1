"""Find a model's columns in a file, and read each as the model learned it."""

from typing import Any

import pandas as pd

from ..common import listing
from . import columns
from .encoding import Encoding
from .sheet import Sheet
from .tables import choose_decimal

_TRUTHS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


def match_columns(sheet: Sheet, encoding: Encoding, decimal: str | None) -> pd.DataFrame:
    """The model's columns, found by name in any letter case, or by position with no header."""
    cells, names = sheet.cells, list(encoding.names)
    if cells.empty:
        raise ValueError("The table has no rows to predict.")
    if not sheet.has_header and cells.shape[1] == len(names):
        cells = cells.set_axis(names, axis="columns")
    folded = {name.casefold(): name for name in cells.columns}
    found = {n: n if n in cells.columns else folded.get(n.strip().casefold()) for n in names}
    if missing := [name for name, column in found.items() if column is None]:
        has = listing(list(cells)) if sheet.has_header else f"{cells.shape[1]}, and no header"
        advice = " If its first row is data, give --no-header." * (
            sheet.has_header and missing == names
        )
        raise ValueError(
            f"The table lacks the model's column(s) {listing(missing, 30)}; it has {has}.{advice}"
        )
    cells = cells[list(found.values())].set_axis(names, axis="columns")
    coded = [names[place] for place in encoding.categories]
    mark = choose_decimal(sheet, cells.drop(columns=coded), decimal)
    table = {
        name: _categories(cells[name], encoding.categories[place])
        if place in encoding.categories
        else columns.as_numbers(cells[name].replace(_TRUTHS), mark, "mend or empty that cell")
        for place, name in enumerate(names)
    }
    return pd.DataFrame(table)


def _categories(column: "pd.Series[str]", known: "pd.Index[Any]") -> "pd.Series[Any]":
    """The model's categories for these cells. One fitted in Python may know `True` or `"NA"`."""
    by_text = {str(value).strip(): value for value in known.dropna()}
    values = columns.as_categories(column).astype(object)
    return values.mask(column.isin(by_text), column.map(by_text).astype(object))


def prediction_notes(sheet: Sheet, table: pd.DataFrame, encoding: Encoding) -> list[str]:
    """Notes on lines that get no prediction, and on categories that the model has not seen."""
    notes, lines = list(sheet.notes), sheet.cells.index
    if skipped := sorted(set(range(lines[0], lines[-1])) - set(lines)):
        notes.append(
            f"{len(skipped)} line(s) hold no row and get no prediction, from line {skipped[0]}"
        )
    codes = encoding.codes(table)
    for place, known in encoding.categories.items():
        name = encoding.names[place]
        if len(unseen := table[name][codes[:, place] >= len(known)].dropna()):
            notes.append(
                f"{name!r} has {listing(unseen.unique().tolist(), 5)} in {len(unseen)} row(s), "
                f"but the model knows only {listing(known.dropna().tolist(), 5)}"
            )
    return notes
