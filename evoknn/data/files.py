"""Open a file of any format that we know, as a `Sheet`."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from decimal import Decimal
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import chardet
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn import datasets
from xopen import xopen

from ..common import listing, suggest
from . import arff, ts
from .cbf import cylinder_bell_funnel
from .channels import with_arrays
from .delimited import read_delimited
from .foreign import refuse_foreign_format
from .layout import find_table
from .libsvm import is_libsvm, read_libsvm
from .lists import list_columns
from .notation import NUMBER_TYPES, TIME_TYPES, as_days, is_number
from .sheet import (
    MOST_BYTES,
    ColumnType,
    ReadOptions,
    Sheet,
    check_size,
    distinct_names,
    offering_sheets,
)
from .totals import without_totals
from .ucr import as_ucr

WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
PARQUET = ".parquet", ".pq"
_COMPRESSED = ".gz", ".bz2", ".xz"
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_PERCENT_STYLE = re.compile(
    rb'<(\w+:)?xf [^>]*numFmtId="(9|10)"|formatCode="[^"]*%|<number:percentage-style'
)


def _bundled(load: Callable[..., Any]) -> Sheet:
    bunch = load(as_frame=True)
    return _typed_sheet(bunch.data.assign(target=bunch.target_names[bunch.target]))


NAMED_SETS: dict[str, Callable[[], Sheet]] = {  # a first run needs no file
    "iris": partial(_bundled, datasets.load_iris),
    "wine": partial(_bundled, datasets.load_wine),
    "cbf": cylinder_bell_funnel,
}


def open_sheet(path: Path, options: ReadOptions, names: Collection[str] = ()) -> Sheet:
    """A file's cells. `names`, the columns that a model expects, help to find the header."""
    name, content = _unpack(path) if path.exists() and not path.is_dir() else ("", b"")
    suffix = Path(name).suffix.lower()
    refuse_foreign_format(path, content)
    if suffix in WORKBOOKS:
        sheet = _read_workbook(path, suffix, content, options, names)
    elif suffix in PARQUET:
        sheet = _read_parquet(path, content)
    elif name:
        sheet = _read_text(path, name, _decode(path, content, options), options, names)
    elif str(path) in NAMED_SETS:
        sheet = NAMED_SETS[str(path)]()
    elif parts := _parquet_parts(path):
        sheet = _read_parquet(path, parts)
    else:
        raise FileNotFoundError(
            f"There is no file {str(path)!r}; give a table's file or one of {listing(NAMED_SETS)}."
        )
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet is for workbooks, and {path} is not one.")
    sheet = replace(sheet, options=options)
    return sheet if sheet.typed else without_totals(sheet)


def _unpack(path: Path) -> tuple[str, bytes]:
    """The name and the bytes of a file, or of the one that is compressed in it."""
    suffix = path.suffix.lower()
    name = path.stem if suffix in _COMPRESSED else path.name
    try:
        with xopen(path, "rb", threads=0) as opened:
            file: IO[bytes] = opened
            if suffix == ".zip":
                archive = ZipFile(opened)
                members = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|$)", n)]
                if len(members) != 1:
                    raise BadZipFile(f"it must hold one file, not {listing(members) or 'none'}")
                name, file = members[0], archive.open(members[0])
            content = bytearray()
            while len(content) <= MOST_BYTES and (block := file.read(2**24)):
                content += block
    except Exception as error:  # each decompressor has errors of its own
        raise ValueError(f"Cannot read {path}: {error}.") from None
    if len(content) > MOST_BYTES:
        raise ValueError(f"{path} holds more than 1 GB, the limit: give a part of it.")
    return Path(name).name, bytes(content)


def _decode(path: Path, content: bytes, options: ReadOptions) -> str:
    encoding = (
        options.encoding
        or chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=_ENCODINGS)["encoding"]
    )
    if not options.encoding and not re.match("(?i)ascii|utf", encoding or ""):
        encoding = options.earlier.code_page or encoding
    if encoding is None:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: give it its suffix if it is "
            "zipped, Excel or Parquet, or else give --encoding (encoding= in Python)."
        )
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} of {path} is not valid {encoding}: mend it, or name the file's code "
            "page with --encoding (encoding= in Python)."
        ) from None
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"Cannot read {path} with --encoding {encoding}: {error}.") from None


def _read_text(
    path: Path, name: str, text: str, options: ReadOptions, names: Collection[str]
) -> Sheet:
    if "\0" in text:
        raise ValueError(f"{path} is not text, or needs --encoding: it holds a zero byte.")
    refuse_foreign_format(path, text[:1024].encode())  # JSON and XML may be in UTF-16
    if arff.SIGNATURE.match(text):
        return arff.read_arff(path, text)
    if ts.SIGNATURE.match(text) or name.lower().endswith(".ts"):
        return ts.read_ts(path, text)
    if is_libsvm(text):
        return replace(_typed_sheet(read_libsvm(path, text, names)), target="label", unused=["qid"])
    sheet = replace(read_delimited(path, text, options.header, names), options=options)
    return sheet if options.plain else as_ucr(name, sheet) or sheet


def _import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(
            f"This kind of file needs evoknn's extra {extra!r}: pip install '.[{extra}]' in a "
            f"clone, or pip install {module.split('.')[0].replace('_', '-')}."
        ) from None


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table's values as the text that a CSV file would hold. Floats keep every digit."""
    return table.astype(str).astype(object).where(table.notna())


def _read_workbook(
    path: Path, suffix: str, content: bytes, options: ReadOptions, names: Collection[str]
) -> Sheet:
    calamine = _import_extra("python_calamine", "excel")
    try:
        with calamine.load_workbook(BytesIO(content)) as book:
            kind = calamine.SheetTypeEnum.WorkSheet
            known = [each.name for each in book.sheets_metadata if each.typ == kind]
            if (name := options.sheet or known[0]) not in known:
                raise ValueError(f"{path} has no sheet {name!r}; {suggest(name, known)}")
            has_ranges = suffix != ".ods"  # of which calamine cannot tell the merged cells
            worksheet = book.get_sheet_by_name(name, load_merged_cells=has_ranges)
            ranges = worksheet.merged_cell_ranges if has_ranges else []
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}.") from None
    check_size(path, worksheet.height, worksheet.width)
    values = [list(map(_cell_value, row)) for row in worksheet.to_python(skip_empty_area=False)]
    table, merged = _unmerge(pd.DataFrame(values, dtype=object), ranges)
    text = _as_text(table).fillna("").map(str.strip).to_numpy().tolist()
    rows = {line: row for line, row in enumerate(text, start=1) if any(row)}
    choices = known if options.sheet is None else []
    with offering_sheets(choices):
        found = find_table(path, rows, options.header, names, merged)
    notes = [f"read the first of the sheets {listing(known)}; --sheet chooses another"]
    found = replace(
        found,
        notes=[*notes * (len(choices) > 1), *found.notes],
        points_may_group=True,
        shows_percent=_shows_percent(content),
        worksheets=choices,
    )
    return _with_cell_types(found, table.loc[found.cells.index])


def _cell_value(cell: Any) -> Any:
    """A workbook holds every number as a float, but 7.0 is shown and meant as 7."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _unmerge(
    table: pd.DataFrame, ranges: list[tuple[tuple[int, int], tuple[int, int]]]
) -> tuple[pd.DataFrame, set[int]]:
    """The table by line, with a merged cell's value in all its places; and where those start."""
    cells = table.to_numpy(dtype=object, copy=True)
    for (top, left), (bottom, right) in sorted(ranges):
        area = cells[top : bottom + 1, left : right + 1]
        if area.size and (left == right or (cells[top] != "").sum() > 1):  # it is no title
            area[:] = area[0, 0]
    lines = {top + 1 for (top, _), _ in ranges}
    return pd.DataFrame(cells, pd.RangeIndex(1, len(cells) + 1), dtype=object), lines


def _shows_percent(workbook: bytes) -> bool:
    """Whether any cell may be formatted as a percentage, which calamine does not tell."""
    if not is_zipfile(BytesIO(workbook)):
        return True  # the old .xls
    with ZipFile(BytesIO(workbook)) as archive:
        parts = {"xl/styles.xml", "styles.xml", "content.xml"} & set(archive.namelist())
        return any(_PERCENT_STYLE.search(archive.open(part).read(2**24)) for part in parts)


def _with_cell_types(sheet: Sheet, values: pd.DataFrame) -> Sheet:
    """A worksheet whose number cells stay exact, while its text is read as a CSV file's is."""
    cells, types = sheet.cells.copy(), dict[str, ColumnType]()
    for place, name in enumerate(sheet.cells.columns):
        column = cells[name]
        exact = values.iloc[:, place].map(type).isin([int, float]) & (column != "")
        numerals = list(filter(is_number, column[~exact].unique()))
        if any(re.fullmatch(r"0\d+", numeral) for numeral in numerals):  # codes, such as 007
            types[name] = "text"
        elif exact.any() and all(numeral.isdecimal() for numeral in numerals):
            types[name] = "number"
        elif exact.any():
            cells.loc[exact, name] = column[exact].map(_without_decimal_mark)
            if sheet.shows_percent:  # the number cells hold 12% as 0.12
                cells[name] = cells[name].str.replace(r"(?<=\d)\s?%$", "e-2", regex=True)
    return replace(sheet, cells=cells, types=types)


def _without_decimal_mark(number: str) -> str:
    """1.125 as 1125e-3, which means the same whichever mark the text around it has."""
    sign, digits, exponent = Decimal(number).as_tuple()
    return "-" * sign + "".join(map(str, digits)) + (f"e{exponent}" if exponent else "")


def _parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder, and in its partitions such as `year=2024`, in order."""
    parts = []
    for path in folder.glob("[!._]*"):  # not the writer's checksums and _SUCCESS
        if path.is_dir() and "=" in path.name:
            parts += _parquet_parts(path)
        elif path.is_file() and path.suffix.lower() in PARQUET:
            parts.append(path)
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _read_parquet(path: Path, source: bytes | list[Path]) -> Sheet:
    parquet = _import_extra("pyarrow.parquet", "parquet")
    arrow, dataset = import_module("pyarrow"), import_module("pyarrow.dataset")
    try:
        if isinstance(source, bytes):
            file = parquet.ParquetFile(BytesIO(source))
            rows, schema, read = file.metadata.num_rows, file.schema_arrow, file.read
        else:
            layout = {"partitioning": "hive", "partition_base_dir": path.as_posix()}
            files = [part.as_posix() for part in source]
            own = [parquet.read_schema(part) for part in files]
            if len({frozenset(each.names) for each in own}) > 1:
                raise ValueError("its parts have different columns")
            with_partitions = dataset.dataset(files, **layout).schema
            schema = arrow.unify_schemas([with_partitions, *own], promote_options="permissive")
            parts = dataset.dataset(files, schema, **layout)
            rows, read = parts.count_rows(), parts.to_table
    except (ValueError, OSError, arrow.ArrowException) as error:
        raise ValueError(f"{path} is not Parquet that can be read: {error}") from None
    check_size(path, rows, len(schema))
    lists = list_columns(path, whole := read())
    for name in lists:  # nulls keep the column's place, and are quick to write as text
        whole = whole.set_column(whole.column_names.index(name), name, arrow.nulls(rows))
    table = whole.to_pandas(integer_object_nulls=True)
    named = [name for name in table.index.names if name is not None and name not in table]
    sheet = _typed_sheet(table.reset_index(named) if named else table)
    if not lists:
        return sheet
    order = [part for name in sheet.cells.columns for part in lists.get(name, [name])]
    sheet = with_arrays(sheet, {n: cells for own in lists.values() for n, cells in own.items()})
    return replace(sheet, cells=sheet.cells[order])


def _typed_sheet(table: pd.DataFrame) -> Sheet:
    names, notes = distinct_names(map(str, table.columns))
    table = table.set_axis(names, axis="columns").set_axis(pd.RangeIndex(1, len(table) + 1))
    categorical = list(table.select_dtypes("category").columns)
    types, days = dict[str, ColumnType](), {}
    for name in names:
        kind = infer_dtype(table[name].cat.categories if name in categorical else table[name])
        if kind in TIME_TYPES and name not in categorical:
            days[name] = pd.Series(as_days(table[name]), table.index)
            types[name] = "number" if kind.startswith("timedelta") else "date"
        else:
            types[name] = "number" if kind in NUMBER_TYPES else "text"
    return Sheet(
        _as_text(table), notes=notes, typed=True, types=types, days=days, categorical=categorical
    )
