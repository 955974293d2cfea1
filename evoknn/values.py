"""Decide when two cells are the same category or label, however each of them arrived.

Exported Python holds a copy of all but `spellings`, so this module uses only the standard library.
"""

import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

# What a file's cell holds for a missing value, unless the user names other marks.
MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<null>")
# One reader or another, such as pandas', takes these for missing as well.
BLANKS = (*MISSING, "None", "<NA>", "#NA", "-NaN", "-nan")
TRUTHS = {"true": 1, "false": 0}
NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?"


def identity(value: Any) -> int | float | str | None:
    """What a value is, whatever its type and spelling. Values of one identity are one category.

    `True`, "TRUE", 1, 1.0 and "1.0" are the same; so are the Unicode forms of a word, with or
    without spaces around it, and a date and its midnight. None is any missing value. Text that
    may be a code, such as "007" or "1.10", stays text.
    """
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    text = unicodedata.normalize("NFC", str(value)).strip()
    if text.lower() in TRUTHS:
        return TRUTHS[text.lower()]
    if len(text) < 300 and re.fullmatch(NUMBER, text):
        number = Decimal(text)
        is_plain = re.fullmatch(r"[-+]?(0|[1-9][0-9]*)(\.0+)?", text) or text == repr(float(text))
        if is_plain or not isinstance(value, str):
            return int(number) if number == int(number) else float(number)
    return re.sub(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?$", r"\1", text)


def bare_value(value: Any) -> int | float | str | None:
    """What is left of a value after the most careless reader: "007" is 7, and "NA" is missing.

    A number of single precision is the short one that it stands for.
    """
    text = identity(value)
    if isinstance(value, float) and value % 1 > 0 and as_single(value) == value:
        short = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        return next(number for number in short if as_single(number) == value)
    if not isinstance(text, str):
        return text
    if len(text) > 1 and text[0] == text[-1] == "'":
        return bare_value(text[1:-1])
    if len(text) < 300 and re.fullmatch(NUMBER, text):
        return identity(Decimal(text))
    return None if text in BLANKS else re.sub(r"^(\d\d:\d\d):00$", r"\1", text)


def as_single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def finder(known: Sequence[Any], marks: Iterable[Any] = ()) -> Callable[[Any], int]:
    """A function that gives a value's place among the `known` ones, or -1 if it has none.

    The `marks` stand for a missing value. A value whose identity is unknown may have lost
    something on its way, as 7 may have been "007": it is the known value that is alike when
    both are bare, if there is just one.
    """
    # Files from earlier releases may know several spellings of one value, each with its own place.
    exact = {value: place for place, value in enumerate(known) if isinstance(value, str)}
    same: dict[Any, int] = {}
    alike: dict[Any, int] = {}
    for place, value in enumerate(known):
        if same.setdefault(identity(value), place) == place:
            bare = bare_value(value)
            alike[bare] = -1 if bare in alike else place
    for pair in ("no", "yes"), ("f", "t"):  # a database may read a column of these as booleans
        if all(str(word).lower() in pair for word in alike if word is not None):
            alike |= {pair.index(word.lower()): at for word, at in alike.items() if word}
    missing = {identity(mark) for mark in marks} | ({bare_value(mark) for mark in marks} - {None})

    def find(value: Any) -> int:
        if isinstance(value, str) and value in exact:
            return exact[value]
        if (own := identity(value)) in same:
            return same[own]
        if (bare := bare_value(value)) in missing or own in missing:
            bare = None
        return same.get(bare, alike.get(bare, -1))

    return find


def spellings(text: str) -> list[str]:
    """The usual ways to write a text, for code that cannot normalise it. None has outer spaces."""
    text, same = text.strip(), identity(text)
    forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    for fraction in "", ".000", ".000000":
        forms += f"{same} 00:00:00{fraction}", f"{same}T00:00:00{fraction}"
    return [form for form in dict.fromkeys([*forms, str(same)]) if identity(form) == same]
