"""From `--signal`, `--place`, `--cycle` and `--vector` to an estimator's `columns`."""

import math
from argparse import Namespace

from ..columns import Cycle, Place, Signal, Vector
from ..columns.kind import ColumnKind
from ..data.sheet import Sheet
from ..data.tables import find_column

_FORMS = {"signal": "PATTERN", "place": "LAT,LON", "cycle": "PERIOD", "vector": "PATTERN"}


def column_kinds(arguments: Namespace, sheet: Sheet) -> dict[str, ColumnKind]:
    kinds = {}
    for flag, form in _FORMS.items():
        for given in getattr(arguments, flag):
            try:
                name, kind = _kind(flag, given, sheet)
            except ValueError as error:
                raise ValueError(
                    f"--{flag} takes NAME={form}, and got {given!r}. {error}"
                ) from None
            if name in kinds:
                raise ValueError(f"--{flag} defines {name!r} a second time: give another name.")
            kinds[name] = kind
    return kinds


def _kind(flag: str, given: str, sheet: Sheet) -> tuple[str, ColumnKind]:
    names = list(sheet.cells.columns)
    if flag == "cycle":
        name, _, period = given.rpartition("=")
        if not name or not 0 < _number(period) < math.inf:
            raise ValueError("It needs a column and a positive number, as in hour=24.")
        return (name := find_column(names, name)), Cycle(name, period=_number(period))
    name, has_sources, listed = given.partition("=")
    if not has_sources:
        name = listed = find_column(names, name)
    if not name or not listed:
        raise ValueError("One side is empty.")
    parts = [listed] if listed in names else map(str.strip, listed.split(","))
    sources = [p if set(p) & set("*?[") else find_column(names, p) for p in parts]
    is_single = len(sources) == 1 and sources[0] in names
    if is_single and sources[0] not in sheet.arrays:
        raise ValueError("One column will do only if it holds lists of numbers.")
    if flag == "place" and not is_single and len(sources) != 2:
        raise ValueError("A place has two columns.")
    return name, {"signal": Signal, "place": Place, "vector": Vector}[flag](*sources)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
