"""Read numbers and dates as people write them."""

import re

import numpy as np
import pandas as pd

from .encoding import as_days


def _numeral(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}' \xa0\u202f][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+\u2212]?[$€£]?\s?{digits}\s?[%$€£]?"


_SAMPLE_VALUES = 1000
_PATTERNS = {".": re.compile(_numeral(".", ",")), ",": re.compile(_numeral(",", "."))}
_DECORATION = dict.fromkeys(map(ord, "$€£%' \t\xa0\u202f")) | {0x2212: "-"}
_PLAIN = {".": _DECORATION | {ord(","): None}, ",": _DECORATION | {ord("."): None, ord(","): "."}}

_TIME = r"(?P<time>,?[ T]+\d{1,2}:\d\d.*)?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_CLEAR_DATE = re.compile(  # it starts with its year, or names its month
    rf"(\d{{4}}[-/.](\d\d?|{_MONTH})[-/.]\d\d?|(19|20)\d\d-(0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}}"
    rf"|((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DAY}\.?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}\b)"
    rf",?[-/ ]?(\d\d){{1,2}}){_TIME}",
    re.IGNORECASE,
)
_UNCLEAR_DATE = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def _marks(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))


def to_numbers(column: "pd.Series[str]", decimal: str) -> "pd.Series[float]":
    """A column's numbers, with NaN where a cell is no finite number.

    Signs of money and per cent are dropped. A column that needs the other decimal mark gets it.
    """
    codes, distinct = pd.factorize(column)
    cells = [*map(str.strip, distinct), ""]  # a missing cell has the code -1
    needs = set(map(_marks, cells[:_SAMPLE_VALUES])) & {".", ","}
    decimal = needs.pop() if len(needs) == 1 else decimal
    fits, plain = _PATTERNS[decimal].fullmatch, _PLAIN[decimal]
    values = np.array([float(cell.translate(plain)) if fits(cell) else np.nan for cell in cells])
    return pd.Series(
        np.where(np.isinf(values), np.nan, values)[codes], column.index, name=column.name
    )


def decimal_mark(cells: pd.DataFrame, points_may_group: bool) -> str:
    """The decimal mark that most numbers need. It is an error if only the like of 1,234 occur."""
    if not points_may_group and not any("," in "".join(column) for _, column in cells.items()):
        return "."
    needs, doubtful = {".": 0, ",": 0, ".,": 0}, None
    for name, column in cells.items():
        distinct = column.unique()
        numbers = list(filter(is_number, distinct))
        for cell in numbers if 2 * len(numbers) >= len(distinct) else ():
            needs[marks := _marks(cell)] += 1
            if marks == ".," and ("," in cell or (points_may_group and "." in cell)):
                doubtful = doubtful or f"{cell!r} in column {name!r}"
    if doubtful and needs["."] == needs[","]:
        raise ValueError(
            f"Cannot tell whether {doubtful} has a decimal mark or one for thousands: give "
            "--decimal , or --decimal . (decimal= in Python)."
        )
    return "," if needs[","] > needs["."] else "."


def is_date(cell: str) -> bool:
    return bool(_CLEAR_DATE.fullmatch(cell) or _UNCLEAR_DATE.fullmatch(cell))


def to_days(column: "pd.Series[str]", order: str | None) -> "pd.Series[float]":
    """A column's dates as days since 1970, with NaN where a cell is no date.

    Dates such as 01/02/2024 are read in the given `order`, such as "dmy", or else in the only one
    that suits the whole column.
    """
    cells = column.dropna().drop_duplicates()
    unclear = [cell for cell in cells if _UNCLEAR_DATE.fullmatch(cell)]
    days = _parse_dates({cell: cell for cell in cells if _CLEAR_DATE.fullmatch(cell)})
    if unclear:
        year_may_lead = all(re.match(r"\d\d-\d\d-\d\d\b", cell) for cell in unclear)
        orders = [order] if order else ["dmy", "mdy", *["ymd"] * year_may_lead]
        readings = [_parse_dates({c: _year_first(c, each) for c in unclear}) for each in orders]
        best, *others = sorted(readings, key=lambda reading: -reading.count())
        for other in others:
            differing = best.index[best.notna() & (best != other)]
            if other.count() == best.count() and len(differing):
                raise ValueError(
                    f"Cannot tell the day from the month in {differing[0]!r}, on line "
                    f"{(column == differing[0]).idxmax()} of column {column.name!r}: give "
                    f"--date-order {' or '.join(orders)} (date_order= in Python)."
                )
        days = pd.concat([days, best])
    return column.map(days).astype(float)


def _year_first(cell: str, order: str) -> str:
    """A date such as 01/02/24 as 2024-02-01, or "" if it is none in this order."""
    first, _, second, third, time = _UNCLEAR_DATE.findall(cell)[0]
    part = dict(zip(order, map(int, (first, second, third)), strict=True))
    if part["y"] < 100:
        part["y"] += 2000 if part["y"] < 69 else 1900  # as strptime has it
    return f"{part['y']}-{part['m']:02}-{part['d']:02}{time}" if part["m"] <= 12 else ""


def _parse_dates(spellings: dict[str, str]) -> "pd.Series[float]":
    text = pd.Series(spellings, dtype=object)
    return pd.Series(
        as_days(pd.to_datetime(text, format="mixed", errors="coerce", utc=True)), text.index
    )
