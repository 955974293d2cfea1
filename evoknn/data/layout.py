"""Find the table among the rows of a text file or a worksheet: its titles, header and rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ..common import fresh_name, listing
from ..values import MISSING
from .notation import is_number
from .sheet import TARGET_NAMES, Sheet, distinct_names, note_on_lines

Rows = dict[int, list[str]]  # the cells of each row that is not empty, by line number
SAMPLE_ROWS = 500  # enough to tell a table's shape


def usual_width(rows: Sequence[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. Later rows win a tie."""
    return Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)


def find_table(
    path: Path,
    rows: Rows,
    header: bool | None,
    names: Collection[str],
    merged: Collection[int] = (),
) -> Sheet:
    """The table in `rows`. A first row that has most of the expected `names` is a header.

    `merged` are the lines on which a worksheet's merged cells start.
    """
    if not rows:
        raise ValueError(f"{path} is empty: it has no rows.")
    width, _ = usual_width(list(islice(rows.values(), SAMPLE_ROWS)))
    notes = note_on_lines("skipped the title", _drop_titles(rows, width, merged))
    notes += note_on_lines("skipped the note", _drop_footer(rows, width))
    first_line, first = next(iter(rows.items()))
    body = list(rows.values())[1:]
    if len(first) == width - 1 and (header or not any(map(is_number, first))):
        if not any(cells[-1] for cells in body[:SAMPLE_ROWS]):
            first.append("")
        elif header or (header is None and _start_with_row_names(body)):
            first.insert(0, "")
            header = True
            notes.append("the header is one name short, so the first column is 'Unnamed: 0'")
    if not any(map(is_number, first)) and any(is_number(c) for cells in body[:3] for c in cells):
        for line in [line for line, cells in rows.items() if cells == first][1:]:
            notes.append(f"skipped the repeated header on line {line}")
            del rows[line]
    for line, cells in rows.items():
        if (len(cells) < len(first) and any(first[len(cells) :])) or any(cells[len(first) :]):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} values, "
                f"but line {first_line} has {len(first)}."
            )
    table = _as_frame(list(rows.values())).set_axis(list(rows))
    table = table.iloc[:, : np.flatnonzero((table != "").any()).max() + 1]
    if header is None and (found := set(first) & set(names)):
        header = True if 2 * len(found) > len(names) else None
    if header is None and (header := has_header(rows.values())) is None:
        raise ValueError(
            f"Cannot tell whether line {first_line} ({listing(first, 6)}) holds names or data: "
            "say which with --header or --no-header (header= in Python)."
        )
    if not header:
        return Sheet(table.add_prefix("x"), has_header=False, notes=notes)
    columns, renamed = distinct_names(
        name or fresh_name(f"Unnamed: {place}", first) for place, name in enumerate(table.iloc[0])
    )
    return Sheet(table.iloc[1:].set_axis(columns, axis="columns"), notes=notes + renamed)


def _as_frame(rows: list[list[str]]) -> pd.DataFrame:
    width = max(map(len, rows))
    return pd.DataFrame([cells + [""] * (width - len(cells)) for cells in rows], dtype=object)


def _start_with_row_names(rows: list[list[str]]) -> bool:
    """Whether the first cells could be the names of rows, for which R writes no heading.

    Measurements could not, though R calls a second row 7 `7.1`. Nor could the halves of a single
    column that was split at a decimal comma, or between words.
    """
    names, sample = {cells[0] for cells in rows}, rows[:SAMPLE_ROWS]
    if any(is_number(name) and re.split("[.,]", name)[0] not in names for name in names):
        return False
    return len(rows[0]) > 2 or any(
        any(map(is_number, cells)) and not is_number(",".join(cells)) for cells in sample
    )


def _drop_titles(rows: Rows, width: int, merged: Collection[int]) -> list[int]:
    """Delete the titles, and return their lines. A title is text that fits no row below it."""
    titles = []
    top = list(islice(rows.items(), SAMPLE_ROWS))
    filled = int(np.median([sum(map(bool, cells)) for _, cells in top[len(top) // 2 :]]))
    for place, ((line, cells), (_, below)) in enumerate(pairwise(top), start=1):
        rest = (cells for _, cells in top[place:])
        words = [cell for cell in cells if cell]
        above_names = all(below) and not any(map(is_number, below))
        sparse = len(words) == 1 and filled > 1 and (filled > 2 or (above_names and cells[0]))
        misfit = len(cells) != width and (above_names or abs(len(cells) - width) > 1)
        is_text = 2 * sum(map(is_number, words)) < len(words) or (len(words) == 2 and above_names)
        is_title = sparse or misfit or (above_names and 2 * len(words) <= filled)
        if line in merged and not is_title:  # headings of groups of columns, above their names
            reaches_down = any(
                cell == under != "" for cell, under in zip(cells, below, strict=True)
            )
            is_title = has_header(rest) in ((True, None) if reaches_down else (True,))
        elif is_title and len(words) == len(cells) == width - 1 > 1:  # unless it is R's header
            is_title = has_header(rest) is not False
        if not (is_text and is_title):
            break
        titles.append(line)
        del rows[line]
    return titles


def _drop_footer(rows: Rows, width: int) -> list[int]:
    """Delete last lines of a single phrase, such as a source, and return their numbers."""
    lines: list[int] = []
    while width > 2 and len(rows) > 2:
        line = next(reversed(rows))
        if len(rows[line]) > 1 or is_number(rows[line][0]) or " " not in rows[line][0]:
            break
        lines.insert(0, line)
        del rows[line]
    return lines


def has_header(rows: Iterable[list[str]]) -> bool | None:
    """Whether the first row holds names, words that occur nowhere below them; None if in doubt."""
    table = _as_frame(list(islice(rows, SAMPLE_ROWS)))
    table = table.loc[:, (table != "").any()]
    first, body = table.iloc[0], table.iloc[1:].mask(table.iloc[1:].isin(MISSING))
    is_word = ~first.map(is_number) & ~first.isin(MISSING)
    if body.empty:
        return bool(is_word.all())
    of_numbers = body.map(is_number, na_action="ignore").astype(float).mean() > 0.5
    # A new word says nothing above identifiers, which are all new.
    informative = of_numbers | (2 * body.nunique() <= body.count())
    is_new = is_word & (body != first).all()
    like_name = is_new & informative
    voters = of_numbers if of_numbers.any() else informative
    if (
        2 * (like_name & voters).sum() >= voters.sum()
        or first[is_new].str.lower().isin(TARGET_NAMES).any()
    ):
        return True
    numbered = list(first[first != ""][:4]) == ["0", "1", "2", "3"]  # as pandas names columns
    return None if like_name.any() or numbered else False
