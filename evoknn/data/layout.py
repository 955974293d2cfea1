"""Find the table in a text file or a worksheet: its delimiter, titles, header and rows."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from io import StringIO
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ..common import fresh_name, listing
from .columns import could_be_index
from .notation import is_number
from .sheet import MISSING, TARGET_NAMES, Sheet, check_size, distinct_names

_DELIMITERS = "\t;,| "  # the first wins a tie
_SAMPLE_ROWS = 500  # enough to tell a table's shape


def split_cells(path: Path, text: str) -> dict[int, list[str]]:
    """The cells of each row that is not empty, by line number."""
    rows: dict[int, list[str]] = {}
    delimiter, width, last = max(_DELIMITERS, key=lambda mark: _delimiter_score(text, mark)), 2, 0
    try:
        for line, cells in _rows(text, delimiter):
            if (
                line > last + 1
                and delimiter != " "
                and any(_holds_rows(c, delimiter, width) for c in cells)
            ):
                raise csv.Error("a stray quote takes in the rows below it")
            rows[line], width, last = cells, len(cells), line
            check_size(path, len(rows), len(cells))
    except csv.Error as error:
        after = f" after line {max(rows)}" if rows else ""
        if "field limit" in str(error):
            raise ValueError(
                f"{path} has a cell of more than {csv.field_size_limit():,} characters, the "
                f"limit{after and ','}{after}: shorten it, or close its quote."
            ) from None
        raise ValueError(f"{path} is not a table of text{after}: {error}.") from None
    return rows


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines: Iterator[str] = StringIO(text, newline="")
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield reader.line_num, cells


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) == width - 1 > 0 for line in cell.splitlines()[1:-1])


def _delimiter_score(text: str, delimiter: str) -> float:
    """How well a delimiter fits: the right one gives rows of one length, and splits no number."""
    rows = [cells for _, cells in islice(_rows(text[: 2**17 - 1], delimiter), 100)]
    width, count = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)
    if width < 2 or (delimiter == " " and any(cell[-1:] in (",", ";") for cell in rows[-1])):
        return 0
    cells = [cell for row in rows for cell in row if cell]
    numbers = sum(map(is_number, cells)) / len(cells)
    return count / len(rows) + numbers / 2 - (delimiter == " ") / 4  # words have spaces too


def find_table(
    path: Path, rows: dict[int, list[str]], header: bool | None, names: Collection[str]
) -> Sheet:
    """The table in `rows`. A first row that has most of the expected `names` is a header."""
    if not rows:
        raise ValueError(f"{path} is empty.")
    widths = Counter(map(len, reversed(list(islice(rows.values(), _SAMPLE_ROWS)))))
    width = widths.most_common(1)[0][0]
    notes = [f"skipped the title on line {line}" for line in _drop_titles(rows, width)]
    notes += [f"skipped the note on line {line}" for line in _drop_footer(rows, width)]
    first_line, first = next(iter(rows.items()))
    body = list(islice(rows.values(), 1, _SAMPLE_ROWS))
    if first[0] == "#" and len(first) == width + 1:  # as NumPy writes a header
        del first[0]
    first[0] = first[0].removeprefix("# ")
    if len(first) == width - 1 and not any(map(is_number, first)):
        if not any(cells[-1] for cells in body):
            first.append("")
        elif width > 2 and could_be_index([cells[0] for cells in body]):  # R's row names
            first.insert(0, "")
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
    table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).fillna("")
    table = table.iloc[:, : np.flatnonzero((table != "").any()).max() + 1]
    if header is None and (found := set(first) & set(names)):
        header = True if 2 * len(found) > len(names) else None
    if not (_has_header(table[:_SAMPLE_ROWS]) if header is None else header):
        return Sheet(table.add_prefix("x"), has_header=False, notes=notes)
    columns, renamed = distinct_names(
        name or fresh_name(f"Unnamed: {place}", first) for place, name in enumerate(table.iloc[0])
    )
    return Sheet(table.iloc[1:].set_axis(columns, axis="columns"), notes=notes + renamed)


def _drop_titles(rows: dict[int, list[str]], width: int) -> list[int]:
    """Delete the titles, and return their lines. A title is text that fits no row below it."""
    titles = []
    top = list(islice(rows.items(), _SAMPLE_ROWS))
    filled = int(np.median([sum(map(bool, cells)) for _, cells in top[len(top) // 2 :]]))
    for (line, cells), (_, below) in pairwise(top):
        words = [cell for cell in cells if cell]
        above_names = all(below) and not any(map(is_number, below))
        sparse = len(words) == 1 and filled > 1 and (filled > 2 or (above_names and cells[0]))
        misfit = len(cells) != width and (above_names or abs(len(cells) - width) > 1)
        is_text = 2 * sum(map(is_number, words)) < len(words) or (len(words) == 2 and above_names)
        if not (is_text and (sparse or misfit or (above_names and 2 * len(words) <= filled))):
            break
        titles.append(line)
        del rows[line]
    return titles


def _drop_footer(rows: dict[int, list[str]], width: int) -> list[int]:
    """Delete last lines of a single phrase, such as a source, and return their numbers."""
    lines: list[int] = []
    while width > 2 and len(rows) > 2:
        line = next(reversed(rows))
        if len(rows[line]) > 1 or is_number(rows[line][0]) or " " not in rows[line][0]:
            break
        lines.insert(0, line)
        del rows[line]
    return lines


def _has_header(table: pd.DataFrame) -> bool:
    """Whether the first row holds names: words that occur nowhere in the columns below them."""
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
    if like_name.any() or list(first[first != ""][:4]) == [
        "0",
        "1",
        "2",
        "3",
    ]:  # as pandas numbers them
        raise ValueError(
            f"Cannot tell whether line {table.index[0]} ({listing(list(first), 6)}) holds names or "
            "data: say which with --header or --no-header (header= in Python)."
        )
    return False
