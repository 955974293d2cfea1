"""Read numbers and dates as people write them."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..common import Floats
from ..values import BLANKS, TRUTHS

FEW_VALUES = 12
NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
TIME_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


def _numeral(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}' \xa0\u202f][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"[-+\u2212]?[$€£]?\s?{digits}\s?[%$€£]?"


_SAMPLE_VALUES = 1000
_NUMBER_MISSING = {word.lower() for word in BLANKS} | {".", "-"}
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


def is_missing_number(cell: str) -> bool:
    """Whether a cell among numbers says that there is none. Letter case does not matter there."""
    return cell.lower() in _NUMBER_MISSING


def are_codes(numerals: Collection[str]) -> bool:
    """Whether distinct numerals are digits of which some lead with a zero, as postcodes do.

    Many of them are amounts all the same if they differ in width, or are padded to two digits as
    hours are, or go down to 0.
    """
    if not (all(map(str.isdecimal, numerals)) and any(re.match("0.", n) for n in numerals)):
        return False
    widths = set(map(len, numerals))
    are_amounts = len(widths) > 1 or widths == {2} or any(not n.strip("0") for n in numerals)
    return len(numerals) <= FEW_VALUES or not are_amounts


def _marks(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))


def to_numbers(column: "pd.Series[str]", decimal: str) -> "pd.Series[float]":
    """A column's numbers, with NaN where a cell is no finite number.

    True and false are 1 and 0. Signs of money and per cent are dropped. A column that needs the
    other decimal mark gets it.
    """
    codes, distinct = pd.factorize(column)
    cells = [*map(str.strip, distinct.tolist()), ""]  # a missing cell has the code -1
    needs = set(map(_marks, cells[:_SAMPLE_VALUES])) & {".", ","}
    decimal = needs.pop() if len(needs) == 1 else decimal
    fits, plain = _PATTERNS[decimal].fullmatch, _PLAIN[decimal]
    values = np.array(
        [float(c.translate(plain)) if fits(c) else TRUTHS.get(c.lower(), np.nan) for c in cells]
    )
    return pd.Series(
        np.where(np.isinf(values), np.nan, values)[codes], column.index, name=column.name
    )


def decimal_mark(cells: pd.DataFrame, points_may_group: bool, usual: str | None) -> str | None:
    """The decimal mark that most numbers need; or where they do not tell, the `usual` one.

    With none, it is an error if the like of 1,234 occur.
    """
    if not points_may_group and not any("," in "".join(c.tolist()) for _, c in cells.items()):
        return None
    needs, doubtful = {".": 0, ",": 0, ".,": 0}, None
    for name, column in cells.items():
        distinct = column.unique()
        numbers = list(filter(is_number, distinct))
        for cell in numbers if 2 * len(numbers) >= len(distinct) else ():
            needs[marks := _marks(cell)] += 1
            if marks == ".," and ("," in cell or (points_may_group and "." in cell)):
                doubtful = doubtful or f"{cell!r} in column {name!r}"
    if needs["."] != needs[","]:
        return max(".,", key=needs.__getitem__)
    if doubtful and usual is None:
        raise ValueError(
            f"Cannot tell whether {doubtful} has a decimal mark or one for thousands: give "
            "--decimal , or --decimal . (decimal= in read_table)."
        )
    return usual


def is_date(cell: str) -> bool:
    return bool(_CLEAR_DATE.fullmatch(cell) or _UNCLEAR_DATE.fullmatch(cell))


def day_order(column: "pd.Series[str]", usual: str | None) -> str | None:
    """The order, such as "dmy", that best suits a column's dates like 01/02/2024, if any matter.

    Where several suit them but differ, it is the `usual` one; and with none, an error.
    """
    unclear = [cell for cell in column.dropna().unique() if _UNCLEAR_DATE.fullmatch(cell)]
    year_may_lead = all(re.match(r"\d\d-\d\d-\d\d\b", cell) for cell in unclear)
    orders = ["dmy", "mdy", *["ymd"] * year_may_lead]
    readings = {each: to_days(pd.Series(unclear, unclear, dtype=object), each) for each in orders}
    most = max(days.count() for days in readings.values())
    best, *others = (each for each in orders if readings[each].count() == most)
    if not others or usual in (best, *others):
        return usual if others else best
    for other in others:
        if (differs := readings[best].notna() & (readings[best] != readings[other])).any():
            raise ValueError(
                f"Cannot tell the day from the month in {differs.idxmax()!r}, on line "
                f"{(column == differs.idxmax()).idxmax()} of column {column.name!r}: give "
                f"--date-order {' or '.join(orders)} (date_order= in Python)."
            )
    return None


def to_days(column: "pd.Series[str]", order: str | None) -> "pd.Series[float]":
    """A column's dates as days since 1970, with NaN where a cell is no date."""
    cells = [cell for cell in column.dropna().unique() if is_date(cell)]
    texts = (c if _CLEAR_DATE.fullmatch(c) else _year_first(c, order or "dmy") for c in cells)
    return column.map(pd.Series(_days(map(_timestamp, texts)), cells)).astype(float)


def _year_first(cell: str, order: str) -> str:
    """A date such as 01/02/24 as 2024-02-01, or "" if it is none in this order."""
    first, _, second, third, time = _UNCLEAR_DATE.findall(cell)[0]
    part = dict(zip(order, map(int, (first, second, third)), strict=True))
    if part["y"] < 100:
        part["y"] += 2000 if part["y"] < 69 else 1900  # as strptime has it
    return f"{part['y']}-{part['m']:02}-{part['d']:02}{time}" if part["m"] <= 12 else ""


def _timestamp(time: Any) -> Any:
    """One at a time, since pandas 2 would hold a column in nanoseconds, which end in 2262."""
    try:
        return pd.Timestamp(time)
    except (ValueError, TypeError):
        return pd.NaT


def _days(times: Iterable[Any]) -> Floats:
    moments = np.array([time.to_datetime64() for time in times], "datetime64[us]")
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"), float)


def as_days(column: "pd.Series[Any]") -> Floats:
    """Durations in days, or dates as days since 1970 began in UTC. A period is its start."""
    if infer_dtype(column).startswith("timedelta"):
        lengths = pd.TimedeltaIndex(column).as_unit("us").to_numpy()
        return np.asarray(lengths / np.timedelta64(1, "D"), float)
    codes, distinct = pd.factorize(column)
    times = (_timestamp(getattr(time, "start_time", time)) for time in distinct)
    return np.append(_days(times), np.nan)[codes]
