"""Cut text into cells, at commas, semicolons, tabs, bars or runs of spaces."""

import csv
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path

from .numerals import is_number
from .sheet import check_size

_DELIMITERS = "\t;,| "  # the first wins a tie
_LOOK = 100


def split_cells(path: Path, text: str) -> dict[int, list[str]]:
    """The rows that are not empty, by line."""
    rows: dict[int, list[str]] = {}
    delimiter, width, last = max(_DELIMITERS, key=lambda mark: _merit(text, mark)), 2, 0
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


def _merit(text: str, delimiter: str) -> float:
    """The right delimiter gives rows of one length, and leaves numbers whole."""
    rows = [cells for _, cells in islice(_rows(text[: 2**17 - 1], delimiter), _LOOK)]
    width, count = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)
    if width < 2 or (delimiter == " " and any(cell[-1:] in (",", ";") for cell in rows[-1])):
        return 0
    cells = [cell for row in rows for cell in row if cell]
    numbers = sum(map(is_number, cells)) / len(cells)
    return count / len(rows) + numbers / 2 - (delimiter == " ") / 4  # words have spaces too
