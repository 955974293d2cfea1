"""Find the table in rows of cells: below any title, and under a header or not."""

from collections import Counter
from collections.abc import Collection
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ..common import check_distinct, fresh_name, listing
from .columns import is_index
from .numerals import is_number
from .sheet import MISSING, TARGET_NAMES, Sheet

_LOOK = 500  # rows, which are enough to tell a table's shape


def find_table(
    path: Path, rows: dict[int, list[str]], header: bool | None, names: Collection[str]
) -> Sheet:
    """`rows` are by line, and none is empty. A first row with the expected `names` is a header."""
    if not rows:
        raise ValueError(f"{path} is empty.")
    widths = Counter(map(len, reversed(list(islice(rows.values(), _LOOK)))))
    width = widths.most_common(1)[0][0]
    notes = [f"skipped the title on line {line}" for line in _drop_titles(rows, width)]
    notes += [f"skipped the note on line {line}" for line in _drop_footer(rows, width)]
    first_line, first = next(iter(rows.items()))
    body = list(islice(rows.values(), 1, _LOOK))
    if first[0] == "#" and len(first) == width + 1:  # as NumPy writes a header
        del first[0]
    first[0] = first[0].removeprefix("# ")
    if len(first) == width - 1 and not any(map(is_number, first)):
        if not any(cells[-1] for cells in body):
            first.append("")
        elif width > 2 and is_index([cells[0] for cells in body]):  # as R writes its rows' names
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
    if not (_has_header(table[:_LOOK]) if header is None else header):
        return Sheet(table.add_prefix("x"), has_header=False, notes=notes)
    columns = [
        name or fresh_name(f"Unnamed: {place}", first) for place, name in enumerate(table.iloc[0])
    ]
    check_distinct("column", columns)
    return Sheet(table.iloc[1:].set_axis(columns, axis="columns"), notes=notes)


def _drop_titles(rows: dict[int, list[str]], width: int) -> list[int]:
    """A title is words, in far fewer or other cells than the rows below have."""
    titles = []
    top = list(islice(rows.items(), _LOOK))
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
    """Last lines of one phrase, such as a source. A row that was cut short is not one."""
    lines: list[int] = []
    while width > 2 and len(rows) > 2:
        line = next(reversed(rows))
        if len(rows[line]) > 1 or is_number(rows[line][0]) or " " not in rows[line][0]:
            break
        lines.insert(0, line)
        del rows[line]
    return lines


def _has_header(table: pd.DataFrame) -> bool:
    """Yes if strange words head most columns; no if the first row is like the rest."""
    first, body = table.iloc[0], table.iloc[1:].mask(table.iloc[1:].isin(MISSING))
    is_word = ~first.map(is_number) & ~first.isin(MISSING)
    if body.empty:
        return bool(is_word.all())
    of_numbers = body.map(is_number, na_action="ignore").astype(float).mean() > 0.5
    # A new word says nothing above identifiers, which are all new.
    telling = of_numbers | (2 * body.nunique() <= body.count())
    strange = is_word & (body != first).all()
    odd = strange & telling
    judges = of_numbers if of_numbers.any() else telling
    if (
        2 * (odd & judges).sum() >= judges.sum()
        or first[strange].str.lower().isin(TARGET_NAMES).any()
    ):
        return True
    if odd.any() or list(first[first != ""][:4]) == ["0", "1", "2", "3"]:  # as pandas numbers them
        raise ValueError(
            f"Cannot tell whether line {table.index[0]} ({listing(list(first), 6)}) holds names or "
            "data: say which with --header or --no-header (header= in Python)."
        )
    return False
