"""Open a file of any format that we know, as a `Sheet`."""

from collections.abc import Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import charset_normalizer
import pandas as pd

from .._common import check_distinct, listing, suggest
from .declared import SIGNATURE, read_declared
from .delimited import split_cells
from .grid import find_table
from .named import NAMED_SETS, load_named
from .sheet import MOST_BYTES, Sheet, as_text, check_size

_WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
_ENCODINGS = "utf_8", "utf_16", "cp1252"


def open_sheet(
    path: Path,
    header: bool | None,
    encoding: str | None,
    sheet: str | None,
    names: Collection[str] = (),
) -> Sheet:
    """`names` are the columns that are expected, if any are."""
    if not path.exists() or path.is_dir():
        if str(path) in NAMED_SETS:
            return Sheet(as_text(load_named(str(path))), decimal=".")
        raise FileNotFoundError(
            f"There is no file {str(path)!r}; give a table's file or one of {listing(NAMED_SETS)}."
        )
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than 1 GB, the limit: give a part of it.")
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, header, sheet, names)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    text = _read_text(path, encoding)
    if SIGNATURE.match(text):
        return read_declared(path, text)
    return find_table(path, split_cells(path, text), header, names)


def _read_text(path: Path, encoding: str | None) -> str:
    tried = _ENCODINGS if encoding is None else [encoding]
    found = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=list(tried), threshold=10, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise ValueError(
            f"{path} is not text in {' or '.join(tried)}: name its encoding with --encoding "
            "(encoding= in Python), or if it is Excel or Parquet, give it that suffix."
        )
    return str(found)


def _extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(
            f"This kind of file needs evoknn's extra {extra!r}: pip install '.[{extra}]' in a "
            f"clone, or pip install {module.split('.')[0].replace('_', '-')}."
        ) from None


def _read_workbook(
    path: Path, header: bool | None, sheet: str | None, names: Collection[str]
) -> Sheet:
    calamine = _extra("python_calamine", "excel")
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            known = list(map(str, book.sheet_names))
            if sheet is not None and sheet not in known:
                raise ValueError(f"{path} has no sheet {sheet!r}; {suggest(sheet, known)}")
            table = pd.read_excel(
                book, sheet or 0, header=None, dtype=object, keep_default_na=False
            )
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}.") from None
    check_size(path, *table.shape)
    cells = as_text(table)
    rows = {line: row for line, row in enumerate(cells.to_numpy().tolist(), start=1) if any(row)}
    found = find_table(path, rows, header, names)
    others = sheet is None and len(known) > 1
    notes = [f"read the first sheet, {known[0]!r}; --sheet chooses another"] * others
    return replace(found, notes=[*notes, *found.notes])


def _read_parquet(path: Path) -> Sheet:
    parquet = _extra("pyarrow.parquet", "parquet")
    try:
        shape = parquet.read_metadata(path)
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is not a Parquet file that can be read: {error}") from None
    check_size(path, shape.num_rows, shape.num_columns)
    table = pd.read_parquet(path).rename(columns=str)
    check_distinct("column", table.columns)
    categorical = list(table.select_dtypes("category").columns)
    return Sheet(as_text(table), categorical=categorical, decimal=".")
