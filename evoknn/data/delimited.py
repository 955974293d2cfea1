"""Read a CSV file as a table of text, indexed by line number."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from .._common import check_distinct, listing

MISSING = ("", "?", "na", "n/a", "nan")
TARGET_NAMES = ("target", "class", "label")


def read_delimited(path: Path, header: bool | None) -> tuple[pd.DataFrame, bool]:
    """The cells, and whether the file named its columns; if not they are `x0`, `x1`, ..."""
    rows = _read_rows(path)
    if len(rows) < 2:
        raise ValueError(f"{path} has fewer than 2 rows.")
    first_line, first = next(iter(rows.items()))
    if len(first) < 2 or (len(first) > 2 and sum(map(bool, first)) == 1):
        raise ValueError(
            f"Line {first_line} of {path} has 1 value: a table needs at least 2 columns, separated "
            "by commas, semicolons or tabs, with no title above them."
        )
    for line, cells in rows.items():
        if len(cells) != len(first):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} values, "
                f"but line {first_line} has {len(first)}."
            )
    table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    table = table.iloc[:, : np.flatnonzero((table != "").any()).max() + 1]
    if not (_has_header(table) if header is None else header):
        return table.add_prefix("x"), False
    names = [name or f"Unnamed: {place}" for place, name in enumerate(table.iloc[0])]
    check_distinct("column", names)
    return table.iloc[1:].set_axis(names, axis="columns"), True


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
    """Yes if words head the columns of numbers; no if the first row is like the rest."""
    numeric = table.apply(pd.to_numeric, errors="coerce").notna()
    first, of_numbers = table.iloc[0], numeric.iloc[1:].mean() > 0.5
    is_word = ~numeric.iloc[0] & ~first.str.lower().isin(MISSING)
    odd = is_word & (table.iloc[1:] != first).all()
    if (
        2 * (odd & of_numbers).sum() >= of_numbers.sum()
        or first[odd].str.lower().isin(TARGET_NAMES).any()
    ):
        return True
    if odd.any() or list(first[first != ""][:4]) == ["0", "1", "2", "3"]:  # as pandas numbers them
        raise ValueError(
            f"Cannot tell whether line {table.index[0]} ({listing(list(first), 6)}) holds names or "
            "data: say which with --header or --no-header (header= in Python)."
        )
    return False
