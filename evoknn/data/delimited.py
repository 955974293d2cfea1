"""Read a CSV file as a table of text, indexed by line number."""

import csv
from pathlib import Path

import pandas as pd

from .._common import check_distinct

MISSING = ("", "?", "na", "n/a", "nan")
TARGET_NAMES = ("target", "class", "label")


def read_delimited(path: Path) -> tuple[pd.DataFrame, bool]:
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
    table = table.loc[:, (table != "").any()]
    if not _has_header(table):
        return table.set_axis([f"x{i}" for i in range(table.shape[1])], axis="columns"), False
    # A row index saved by pandas or R would pass for a feature, and leak the order of the classes.
    if table.iloc[0, 0] in ("", "Unnamed: 0"):
        table = table.iloc[:, 1:]
    names = [name or f"x{place}" for place, name in enumerate(table.iloc[0])]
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
    """Whether the first row is unlike the rest. One stray word in it is a fault, not a header."""
    numeric = table.apply(pd.to_numeric, errors="coerce").notna()
    first, rest = table.iloc[0], table.iloc[1:]
    of_numbers = numeric.iloc[1:].mean() > 0.5
    words = ~numeric.iloc[0] & ~first.str.lower().isin(MISSING)
    rising = pd.to_numeric(first[numeric.iloc[0]]).is_monotonic_increasing
    return bool(
        2 * (words & of_numbers).sum() >= of_numbers.sum()
        # Numbers can be names too, such as wavelengths or pandas' 0, 1, 2, ...
        or first.str.lower().isin(TARGET_NAMES).any()
        or (rising and (words & ~of_numbers & (rest != first).all()).any())
        or list(first[first != ""][:4]) == ["0", "1", "2", "3"]
    )
