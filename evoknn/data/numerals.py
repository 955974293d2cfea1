"""Read numbers as people write them."""

import re

import numpy as np
import pandas as pd


def _numeral(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}' \xa0\u202f][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+\u2212]?[$€£]?\s?{digits}\s?[%$€£]?"


_LOOK = 1000  # different values
_PATTERNS = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", "."))}
_DECORATION = dict.fromkeys(map(ord, "$€£%' \t\xa0\u202f")) | {0x2212: "-"}
_PLAIN = {".": _DECORATION | {ord(","): None}, ",": _DECORATION | {ord("."): None, ord(","): "."}}


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def _marks(cell: str) -> str:
    """Those with which it is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))


def to_numbers(column: "pd.Series[str]", decimal: str) -> "pd.Series[float]":
    """NaN where a cell is no finite number. A sign of money or of per cent is dropped.

    A column whose own numbers need the other mark is read with that.
    """
    codes, cells = pd.factorize(column)
    needs = set(map(_marks, cells[:_LOOK].tolist())) & {".", ","}
    decimal = needs.pop() if len(needs) == 1 else decimal
    fits, plain = _PATTERNS[decimal].fullmatch, _PLAIN[decimal]
    values = np.array([float(cell.translate(plain)) if fits(cell) else np.nan for cell in cells])
    return pd.Series(
        np.where(np.isinf(values), np.nan, values)[codes], column.index, name=column.name
    )


def decimal_mark(cells: pd.DataFrame, semicolons: bool) -> str:
    """The mark that more numbers need. `1,234` has either, as has `1.234` among `semicolons`."""
    if not semicolons and not any("," in "".join(column) for _, column in cells.items()):
        return "."
    needs, doubtful = {".": 0, ",": 0, ".,": 0}, None
    for name, column in cells.items():
        distinct = column.unique()
        numbers = list(filter(is_number, distinct))
        for cell in numbers if 2 * len(numbers) >= len(distinct) else ():
            needs[marks := _marks(cell)] += 1
            if marks == ".," and ("," in cell or (semicolons and "." in cell)):
                doubtful = doubtful or f"{cell!r} in column {name!r}"
    if doubtful and needs["."] == needs[","]:
        raise ValueError(
            f"Cannot tell whether {doubtful} has a decimal mark or one for thousands: give "
            "--decimal , or --decimal . (decimal= in Python)."
        )
    return "," if needs[","] > needs["."] else "."
