"""Find a model's columns in a file, and read each as the model learned it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import binom

from ..common import Floats, listing
from ..values import BLANKS
from .columns import Column, choose_decimal
from .encoding import Encoding
from .sheet import Sheet, offering_sheets
from .sources import find_sources

_BY_CHANCE = 1e-6


def match_columns(
    sheet: Sheet, encoding: Encoding, training: Floats, typical: Floats
) -> tuple[pd.DataFrame, list[str]]:
    """The table for a model that holds the encoded rows `training`, and notes on it.

    The `typical` rows, which may be prototypes, tell on what scale it learned percentages.
    """
    with offering_sheets(sheet.worksheets):
        unused = {encoding.names[place] for place in encoding.identifiers}
        if sheet.has_header:
            sheet = replace(sheet, cells=sheet.cells.assign(**dict.fromkeys(unused, "")))
        sheet, found = find_sources(sheet, encoding)
    others = {*encoding.categories, *encoding.identifiers}
    decimal = choose_decimal(sheet, [name for place, _, name in found if place not in others])
    table = {}
    for place, source, name in found:
        if place in encoding.arrays:
            column = Column(sheet, name, decimal)
            values = column.as_arrays() if name in sheet.arrays else _numbers(column, np.empty(0))
        elif place not in others:
            values = _numbers(Column(sheet, name, decimal), typical[:, place])
        elif sheet.options.missing is None:  # the model may know "NA" as a category
            marks = sheet.missing_marks - set(encoding.categories.get(place, ()))
            values = sheet.cells[name].mask(sheet.cells[name].isin(marks))
        else:
            values = Column(sheet, name, decimal).cells
        table[source] = values
    frame = pd.DataFrame(table)
    return frame, _notes(sheet, encoding.gathering(frame), encoding, training)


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
    codes, ranges = encoding.codes(table), Ranges.of(training)
    for place, name in enumerate(encoding.names):
        if place in (*encoding.identifiers, *encoding.stored):
            continue
        if (known := encoding.categories.get(place)) is not None:
            strange = table[name][codes[:, place] >= len(known)].dropna()
            seen = listing(known.dropna().tolist(), 5)
        else:  # as from other units, or a missing mark such as -999
            low, high = ranges.lows[place], ranges.highs[place]
            margin = 3 * (high - low) or np.inf
            strange = table[name][(table[name] < low - margin) | (table[name] > high + margin)]
            seen = f"{low:g} to {high:g}"
        if len(strange):
            notes.append(
                f"{name!r} has {listing(strange.unique().tolist(), 5)} in {len(strange)} row(s), "
                f"but the model knows only {seen}"
            )
    return notes


class Ranges(NamedTuple):
    """Each column's least and greatest value in so many training rows."""

    lows: Floats
    highs: Floats
    rows: int

    @classmethod
    def of(cls, training: Floats) -> Self:
        lows, highs = (end.reduce(training, initial=np.nan) for end in (np.fmin, np.fmax))
        return cls(lows, highs, len(training))


def mostly_unseen(
    table: pd.DataFrame, codes: Floats, encoding: Encoding, ranges: Ranges
) -> Iterator[str]:
    """A warning for each column of a table whose values are mostly unlike the training rows'.

    It takes several, and more than chance would give if they were drawn as the training rows were.
    """
    lows, highs, rows = ranges
    for place, name in enumerate(encoding.names):
        values, known, what = codes[:, place], encoding.categories.get(place), "never seen"
        if known is not None:
            is_new, chance = values >= len(known), 1 - encoding.coverage.get(place, 1)
            what = "rare or never seen" if chance else what
        elif place not in (*encoding.times, *encoding.stored) and lows[place] < highs[place]:
            is_new = (values < lows[place]) | (values > highs[place])
            chance = 2 / (rows + 1)
        else:
            continue
        if is_new.sum() < 2:
            continue
        given = table.iloc[:, place].astype(object)
        is_given = ~np.isnan(values) & ~given.isin(BLANKS).to_numpy() & given.notna().to_numpy()
        new, count = given[is_new & is_given], is_given.sum()
        is_most = len(new) > max(1, count * (1 + chance) / 2)
        if is_most and binom.sf(len(new) - 1, count, chance) < _BY_CHANCE:
            if known is None:
                found = f"{values[is_new].min():g} to {values[is_new].max():g}"
                seen = f"{lows[place]:g} to {highs[place]:g}"
            else:
                found, seen = (listing(list(v), 5) for v in (new.unique(), known.dropna()))
            yield (
                f"Most values of column {name!r} were {what} in training: it has {found}, "
                f"but the model knows {seen}."
            )
