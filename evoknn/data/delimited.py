"""Read a CSV file as a table of text, indexed by line number."""

import csv
import re
from pathlib import Path

import pandas as pd

from .._common import check_distinct

MISSING = ("", "?", "NA", "N/A", "NaN", "nan")


def read_delimited(path: Path) -> tuple[pd.DataFrame, bool]:
    """The cells, and whether the file named its columns; if not they are `x0`, `x1`, ..."""
    rows = _read_rows(path)
    if len(rows) < 2:
        raise ValueError(f"{path} has fewer than 2 rows.")
    first_line, first = next(iter(rows.items()))
    if len(first) < 2:
        raise ValueError(
            f"Line {first_line} of {path} has 1 column: a table needs at least 2, separated by "
            "commas, semicolons or tabs, with nothing above its header."
        )
    for line, cells in rows.items():
        if len(cells) != len(first):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} values, "
                f"but line {first_line} has {len(first)}."
            )
    table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    if not _has_header(table):
        return table.add_prefix("x"), False
    table = table.iloc[1:]
    # A row index saved by pandas or R would pass for a feature, and leak the order of the classes.
    named = [
        place
        for place, name in enumerate(first)
        if not (_is_unnamed(name) and (place == 0 or (table[place] == "").all()))
    ]
    names = [first[place] or f"x{place}" for place in named]
    check_distinct("column", names)
    return table[named].set_axis(names, axis="columns"), True


def _read_rows(path: Path) -> dict[int, list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            top = next((line for line in file if line.strip()), "")
            file.seek(0)
            delimiter = max(
                "\t;,", key=lambda mark: len(next(csv.reader([top], delimiter=mark), []))
            )
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not CSV text in UTF-8 ({error}): save it as that.") from None
    return {line: cells for line, cells in rows if any(cells)}


def _has_header(table: pd.DataFrame) -> bool:
    """Whether the first row is unlike the rest: words above numbers, or pandas' 0, 1, 2, ..."""
    numeric = table.apply(pd.to_numeric, errors="coerce").notna()
    above_numbers = table.iloc[0][numeric.iloc[1:].mean() > 0.5]
    words = ~numeric.iloc[0][above_numbers.index] & ~above_numbers.isin(MISSING)
    counting = list(above_numbers[above_numbers != ""][:4]) == ["0", "1", "2", "3"]
    return bool(above_numbers.empty or words.any() or counting)


def _is_unnamed(name: str) -> bool:
    return re.fullmatch(r"(Unnamed: \d+)?", name) is not None
