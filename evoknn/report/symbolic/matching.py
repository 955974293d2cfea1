"""Tables with which C and SQL find a category as `values.finder` does, though they cannot run it.

Each entry is a way to write a value, and its code comes from asking `finder`.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ...values import BLANKS, bare_value, finder, identity, spellings

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that `str.strip` removes


class Matches(NamedTuple):
    """The codes of a column's values. Code tries the fields in order; any other value is -1."""

    missing: int
    exact: dict[str, int]  # by text, as it is given
    trimmed: dict[str, int]  # by text without the spaces around it
    bare: dict[str, int]  # by that text without the single quotes around it
    numbers: dict[int | float, int]  # by the number that the bare text is; true is 1 and false 0


def matches(known: Sequence[Any], marks: Sequence[str]) -> Matches:
    """A table holds only the entries that the later ones would get wrong."""
    find, values = finder(known, marks), [*known, *marks]
    texts = [value for value in values if isinstance(value, str)]
    bare_values = [bare for bare in map(bare_value, values) if bare is not None]

    def find_trimmed(text: str) -> int:
        return find(f" {text}")  # with the space, it is not exactly a known text

    def is_special(text: str) -> bool:
        bare = bare_value(text)
        return find_trimmed(text) != find(bare) or (is_long(bare) and identity(text) != bare)

    words = [form for bare in bare_values if isinstance(bare, str) for form in spellings(bare)]
    words += [f"{bare}:00" for bare in bare_values if bare_value(f"{bare}:00") == bare]  # a time
    words += BLANKS if find(None) >= 0 else ()
    numbers = [*(bare for bare in bare_values if not isinstance(bare, str)), 0, 1]
    words += [repr(float(Decimal(n))) for n in numbers if is_long(n)]  # such as 1e+20
    return Matches(
        find(None),
        {text: find(text) for text in texts if find(text) != find_trimmed(text)},
        {
            form: find_trimmed(form)
            for text in texts
            for form in spellings(text)
            if is_special(form)
        },
        {
            word: code
            for word in words
            if (code := find(None if word in BLANKS else f" {word}")) >= 0
        },
        {n: find(n) for n in numbers if find(n) >= 0 and math.isfinite(Decimal(n))},
    )


def gaps(marks: Sequence[str]) -> Matches:
    """The values that are missing in a column of numbers. They have the code 0."""
    return matches([None], marks)


def is_long(value: Any) -> bool:
    """Whether it is an integer that only its digits tell from the next, as a double cannot."""
    return isinstance(value, int) and abs(value) >= 2**53


def by_code(table: dict[Any, int]) -> dict[int, list[Any]]:
    return {code: [key for key in table if table[key] == code] for code in table.values()}
