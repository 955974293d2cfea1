"""Open a file of any format that we know, as a `Sheet`."""

from collections.abc import Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import charset_normalizer
import pandas as pd
from sklearn import datasets

from ..common import check_distinct, listing, suggest
from .arff import SIGNATURE, read_arff
from .layout import find_table, split_cells
from .sheet import MOST_BYTES, Sheet, as_text, check_size

NAMED_SETS = {"iris": datasets.load_iris, "wine": datasets.load_wine}  # a first run needs no file
WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
PARQUET = ".parquet", ".pq"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def open_sheet(
    path: Path,
    header: bool | None,
    encoding: str | None,
    sheet: str | None,
    names: Collection[str] = (),
) -> Sheet:
    """A file's cells. `names`, the columns that a model expects, help to find the header."""
    if not path.exists() or path.is_dir():
        if str(path) in NAMED_SETS:
            bunch = NAMED_SETS[str(path)](as_frame=True)
            table = bunch.data.assign(target=bunch.target_names[bunch.target])
            return Sheet(as_text(table), decimal=".")
        raise FileNotFoundError(
            f"There is no file {str(path)!r}; give a table's file or one of {listing(NAMED_SETS)}."
        )
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than 1 GB, the limit: give a part of it.")
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, header, sheet, names)
    if sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {path} is not one.")
    if path.suffix.lower() in PARQUET:
        return _read_parquet(path)
    text = _read_text(path, encoding)
    if SIGNATURE.match(text):
        return read_arff(path, text)
    found = find_table(path, split_cells(path, text), header, names)
    return replace(found, semicolons=text.count(";") >= len(found.cells))


def _read_text(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"Cannot read {path} with --encoding {encoding}: {error}.") from None
    found = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: unpack it if it is packed, "
            "give it its suffix if it is Excel or Parquet, or else give --encoding (encoding= in "
            "Python)."
        )
    return str(found)


def _import_extra(module: str, extra: str) -> ModuleType:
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
    calamine = _import_extra("python_calamine", "excel")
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
    return replace(found, decimal=".", notes=[*notes, *found.notes])


def _read_parquet(path: Path) -> Sheet:
    parquet = _import_extra("pyarrow.parquet", "parquet")
    try:
        shape = parquet.read_metadata(path)
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is not a Parquet file that can be read: {error}") from None
    check_size(path, shape.num_rows, shape.num_columns)
    table = pd.read_parquet(path)
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).rename(columns=str)
    check_distinct("column", table.columns)
    categorical = list(table.select_dtypes("category").columns)
    return Sheet(as_text(table), categorical=categorical, decimal=".")
