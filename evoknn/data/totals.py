"""Find the rows that only sum up other rows: totals, subtotals and averages."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common import Floats
from ..values import MISSING
from .columns import choose_decimal
from .layout import SAMPLE_ROWS
from .notation import is_number, to_numbers
from .sheet import Sheet, note_on_lines

_SUM = re.compile(
    r"(?i)\b((sub)?tota(l|ls|le|al|ux)|\w*summe|sum|som|somme|somma|suma|summa|(ins)?gesamt"
    r"|(gesamt)?ergebnis|all|overall)\b"
)
_MEAN = re.compile(r"(?i)\b(averages?|avg|means?|mittelwert|durchschnitt|moyenne|media|promedio)\b")
# Rows with these labels count only below a total or a mean.
_SPREAD = r"(?i)(sd|std|st(an)?d(ard)?\.? ?dev\w*|variance|median|min(imum)?|max(imum)?|count)\W*"
_UNLABELLED = "(no label)"
_END_ROWS = 3  # a total may have an average and a source below it
_MOST_BLOCKS = 100  # that a subtotal of subtotals may span


def without_totals(sheet: Sheet) -> Sheet:
    """The sheet without rows whose numbers are the sums or means of the rows above, or below."""
    cells = sheet.cells
    numeric = [name for name in cells.columns if _holds_numbers(cells[name])]
    if not numeric or len(cells) < 3:
        return sheet
    try:
        decimal = choose_decimal(sheet, numeric) or "."
    except ValueError:  # it may be that only a total is large enough for a mark between thousands
        decimal = "," if sheet.points_may_group else "."

    def numbers(rows: pd.DataFrame) -> Floats:
        marks = ("." if name in sheet.types else decimal for name in numeric)
        return np.column_stack(list(map(to_numbers, (rows[name] for name in numeric), marks)))

    labels = _labels(cells, numeric)
    if not labels.any() and len(cells) > 2 * SAMPLE_ROWS:
        # A total with no telling label stands above its columns, which a sample can rule out.
        top = np.abs(numbers(cells.take(np.arange(-_END_ROWS, SAMPLE_ROWS))))
        ends, others = np.split(top, [2 * _END_ROWS])
        if ((ends > np.fmax.reduce(others)).sum(axis=1) < 2).all():
            return sheet
    values = numbers(cells)
    kept = np.arange(len(cells))
    for _ in "downwards", "upwards":
        hints = labels[kept]
        for rows in slice(SAMPLE_ROWS), slice(None):  # the top shows most of them, and quickly
            common = _ordinary_labels(values[kept][rows], hints[rows])
            hints = np.where(pd.Series(hints).isin(common), "", hints)
        kept = kept[~_find_totals(values[kept], hints)][::-1]
    is_summary = np.isin(np.arange(len(cells)), kept, invert=True)
    for row in np.flatnonzero(cells.iloc[:, 0].str.fullmatch(_SPREAD)):
        is_summary[row] |= row > 0 and is_summary[row - 1]
    note = note_on_lines("left out the total or average", cells.index[is_summary])
    return replace(sheet, cells=cells[~is_summary], notes=[*sheet.notes, *note])


def _ordinary_labels(values: Floats, labels: NDArray[np.object_]) -> list[str]:
    """The labels that stand mostly on ordinary rows, as a brand named Total does."""
    shares = pd.Series(_find_totals(values, labels)).groupby(labels).mean()
    return list(shares.index[shares <= 0.5])


def _holds_numbers(column: "pd.Series[str]") -> bool:
    filled = [cell for cell in column.iloc[:SAMPLE_ROWS] if cell not in MISSING]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _labels(cells: pd.DataFrame, numeric: list[str]) -> NDArray[np.object_]:
    """For each row, the words or the lack of them that suggest a total, or else ""."""
    labels = np.full(len(cells), "", dtype=object)
    blank = cells.drop(columns=numeric) == ""
    labels[blank.loc[:, blank.mean() < 0.5].any(axis="columns")] = _UNLABELLED
    for name in [*blank, cells.columns[0]]:  # Total may stand below years, or row numbers
        short = (cell for cell in cells[name].unique() if cell.count(" ") < 4)
        telling = cells[name].isin([c for c in short if _SUM.search(c) or _MEAN.search(c)])
        labels[telling] = cells[name][telling]
    return labels


@np.errstate(over="ignore", invalid="ignore")
def _find_totals(values: Floats, labels: NDArray[np.object_]) -> NDArray[np.bool_]:
    """Which rows sum up the ordinary rows above them, back to the top or to an earlier total."""
    found = np.zeros(len(values), dtype=bool)
    last = range(max(len(values) - _END_ROWS, 1), len(values))
    running = np.zeros((3, values.shape[1]))  # each column's sum, count, and count of non-zeros
    starts, done = [running], 0
    for row in sorted({*np.flatnonzero(labels != "").tolist(), *last}):
        passed = values[done:row]
        counts = np.isfinite(passed).sum(axis=0), (np.abs(passed) > 0).sum(axis=0)
        running = running + np.array([np.nansum(passed, axis=0), *counts])
        blocks = running - np.array([starts[0], *starts[-_MOST_BLOCKS:]])
        largest: Floats | float = np.inf
        if row in last:
            largest = np.fmax.reduce(np.abs(values[:row][~found[:row]]), initial=0)
        found[row] = _sums_up(values[row], labels[row], blocks, largest)
        if found[row]:
            starts.append(running)
        done = row + found[row]
    return found


def _sums_up(row: Floats, label: str, blocks: Floats, largest: Floats | float) -> bool:
    """Whether a row sums up one of the blocks of rows. The less its label says, the more its
    numbers must, since in a small table of small numbers some row is a sum by chance.
    """
    sums, counts, terms = blocks.transpose(1, 0, 2)
    decimals = sum(row != row.round(places) for places in range(6))
    rounding = 0.5 * 0.1**decimals + 0.005 * np.abs(row)  # of the total, and of its terms
    is_sum = np.abs(sums - row) <= rounding
    is_mean = np.abs(sums / np.maximum(counts, 1) - row) <= rounding
    # A line of totals often gives the mean where a sum makes no sense, as of prices.
    agreeing, filled = (is_sum | is_mean).sum(axis=1), np.isfinite(row).sum()
    terms = terms * is_sum  # of the sums that agree
    if _MEAN.search(label):
        precise = (rounding < np.abs(row) / 10).any()  # any row of ratings is near their mean
        shown = (agreeing == filled) & (counts.max(axis=1) > 1) & precise
    elif label == _UNLABELLED:
        shown = (terms * (terms > 1)).sum(axis=1) >= 4
    elif label:  # only a named group, as in "North total", may have a single row
        alone = (counts.max(axis=1) == 1) & (agreeing == filled) & (np.abs(row) > 1).any()
        shown = (terms > 1).any(axis=1) | (alone & bool(re.search(r"(?i)sub|\w\W+\w", label)))
    else:
        shown = np.zeros(len(blocks), dtype=bool)
    # With any label, sums of five terms show by standing above their columns, if there are two.
    shown |= ((terms >= 5) & (np.abs(row) > largest)).sum(axis=1) >= 2
    return bool(((2 * agreeing > filled) & shown).any())
