"""The part of the SQL query that turns a table's values, of any type, into the formula's inputs.

DuckDB raises an error on a cast that fails, and SQLite gives 0. They share no function for dates
or for patterns but GLOB. So each value is read as text, and is cast only once its form is known.
"""

import json
from collections.abc import Iterator

import numpy as np

from ...values import TRUTHS, identity
from .matching import SPACES, Matches, by_code, gaps, is_long, matches
from .steps import IN_DAYS, Input, lines

ABSENT = -1e308  # a fill that is no number of any table: the query then tests for it
# A category that is known to no model is numbered among the values in the query's own table.
_OWN_CODE = """dense_rank() OVER (ORDER BY CASE
        WHEN number IS NULL OR is_text AND lower(trimmed) NOT IN ('true', 'false') AND (
            trimmed GLOB '0[0-9]*' OR trimmed GLOB '*.*[1-9]*0' OR trimmed GLOB '*[eE]*')
        THEN trimmed
        WHEN abs(number) < 9e15 THEN CAST(number AS TEXT) ELSE trimmed END)"""

_CELL = """\
SELECT numbered.{number}, {place}, typeof({given}), CAST({given} AS TEXT),
        CASE WHEN typeof({given}) IN ('real', 'FLOAT', 'DOUBLE') THEN CAST({given} AS DOUBLE) END
    FROM numbered"""

_NUMBERS = """\
-- Each value that the formula reads: as text, and as it is stored if that is in floating point.
cells(id, input, kind, exact, stored) AS MATERIALIZED (
    {cells}
),
spaces AS MATERIALIZED (SELECT {spaces} ->> '$' AS spaces),
texts AS MATERIALIZED (SELECT *,
    kind IN ('text', 'VARCHAR') OR kind LIKE 'ENUM%' AS is_text, trim(exact, spaces) AS trimmed
FROM cells CROSS JOIN spaces),
words AS MATERIALIZED (SELECT id, input, kind, exact, stored, is_text, trimmed, CASE
    WHEN trimmed GLOB '''*''' THEN trim(substr(trimmed, 2, length(trimmed) - 2), spaces)
    ELSE trimmed END AS bare
FROM texts),
numbers AS MATERIALIZED (SELECT *, CASE
    WHEN kind = 'real' THEN stored  -- SQLite's text for it has too few digits
{truths}
    WHEN trim(bare, '0123456789+-.eE') <> '' OR bare GLOB '*[.eE]*.*' OR bare GLOB '*[eE]*[eE]*'
        OR bare GLOB '*[-+0-9.][-+]*' THEN NULL
    WHEN bare GLOB '*[0-9]*[eE]*[0-9]' OR bare GLOB '*[0-9]*' AND NOT bare GLOB '*[eE]*'
        THEN CAST(bare AS DOUBLE)
    END AS number
FROM words),
"""

# In `clocks` a year is counted from March, so that a leap day is its last.
_DATES = """\
-- A date such as 2024-02-29 or 2024-02-29 13:05:00+01:00 becomes days since 1970-01-01 UTC.
dates AS MATERIALIZED (SELECT *, CASE
    WHEN substr(bare, 1, 10) GLOB '[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]'
        AND substr(bare, 11, 1) IN ('', ' ', 'T') THEN substr(bare, 1, 10) END AS ymd,
    ltrim(substr(bare, 12), '0123456789:.') AS suffix
FROM numbers),
fields AS MATERIALIZED (SELECT *,
    CAST(substr(ymd, 1, 4) AS INTEGER) AS y, CAST(substr(ymd, 6, 2) AS INTEGER) AS m,
    CAST(substr(ymd, 9, 2) AS INTEGER) AS d,
    replace(substr(substr(bare, 12), 1, length(substr(bare, 12)) - length(suffix)), ':', '') AS hms,
    replace(trim(suffix), ':', '') AS utc
FROM dates),
clocks AS MATERIALIZED (SELECT *,
    y - CASE WHEN m < 3 THEN 1e0 ELSE 0e0 END AS years, (m + 9) % 12 AS months,
    CASE WHEN m = 2 AND y % 4 = 0 AND (y % 100 > 0 OR y % 400 = 0) THEN 29 WHEN m = 2 THEN 28
        WHEN m IN (4, 6, 9, 11) THEN 30 WHEN m BETWEEN 1 AND 12 THEN 31 END AS last_day,
    CASE WHEN hms = '' THEN 0e0
        WHEN hms < '24' AND hms GLOB '[0-2][0-9][0-5][0-9]*' AND (length(hms) = 4
            OR substr(hms, 5, 3) || '.' GLOB '[0-5][0-9].*' AND NOT hms GLOB '*.*.*')
        THEN 3600e0 * CAST(substr(hms, 1, 2) AS DOUBLE) + 60e0 * CAST(substr(hms, 3, 2) AS DOUBLE)
            + CAST('0' || substr(hms, 5, 9) AS DOUBLE) END AS seconds,
    CASE WHEN utc IN ('', 'Z') THEN 0e0
        WHEN utc GLOB '[-+][0-2][0-9]' OR utc GLOB '[-+][0-2][0-9][0-5][0-9]'
        THEN CAST(substr(utc, 1, 1) || '60' AS DOUBLE)
            * (60e0 * CAST(substr(utc, 2, 2) AS DOUBLE) + CAST('0' || substr(utc, 4) AS DOUBLE))
        END AS ahead
FROM fields),
times AS MATERIALIZED (SELECT *, CASE WHEN d BETWEEN 1 AND last_day THEN (
    864e8 * (365e0 * years + floor(years / 4e0) - floor(years / 1e2) + floor(years / 4e2)
        + floor((153e0 * months + 2e0) / 5e0) + d - 719469e0)
    + round(1e6 * (seconds - ahead))) / 864e8 END AS days
FROM clocks),
"""

_INPUTS = """\
-- Each number, with its column's fill if it is missing, and each category's code.
codes AS MATERIALIZED (SELECT id, input, CASE
{cases}
    END AS code
FROM {source}),
inputs AS MATERIALIZED (SELECT
{columns}
    id
FROM codes WHERE abs(code) < 9e999 GROUP BY id HAVING count(*) = {count}),"""


def read_inputs(inputs: list[Input], marks: list[str], number: str, names: list[str]) -> str:
    """Steps from `numbered` to `inputs`, which has `id`, `a0`, `a1`, ... for each readable row.

    `number` and `names` are what `numbered` calls a row's number and the inputs.
    """
    # Without its table's name, a column that SQLite cannot find would be taken for a string.
    cells = (
        _CELL.format(number=number, place=place, given=f"numbered.{name}")
        for place, name in enumerate(names)
    )
    truths = (f"WHEN lower(bare) = {text(word)} THEN {double(n)}" for word, n in TRUTHS.items())
    numbers = _NUMBERS.format(
        cells="\n    UNION ALL ".join(cells),
        spaces=text(json.dumps(SPACES)),  # JSON has the only escapes that both databases read
        truths=lines(truths, 4),
    )
    has_times, places = any(column.is_time for column in inputs), range(len(inputs))
    cases = (line for place in places for line in _case(place, inputs[place], marks))
    last = _INPUTS.format(
        cases=lines(cases, 4),
        source="times" if has_times else "numbers",
        columns=lines((f"max(CASE WHEN input = {i} THEN code END) AS a{i}," for i in places), 4),
        count=len(places),
    )
    return numbers + _DATES * has_times + last


def _case(place: int, column: Input, marks: list[str]) -> Iterator[str]:
    yield f"WHEN input = {place} THEN CASE  -- {column.name!a}" + f", {IN_DAYS}" * column.is_time
    if not column.categories and (column.categories is None or column.fill == ABSENT):
        tests = [(test, column.fill) for test, code in _tests(gaps(marks)) if code == 0]
        amount = f"coalesce(stored, number{', days' * column.is_time})"
        otherwise = amount if column.categories is None else _OWN_CODE
    else:
        tests, otherwise = list(_tests(matches(column.categories, marks))), "-1e0"
    yield from (f"    WHEN {test} THEN {double(value)}" for test, value in tests)
    yield f"    ELSE {otherwise} END"


def _tests(table: Matches) -> Iterator[tuple[str, int]]:
    yield "exact IS NULL OR stored = 'NaN'", table.missing
    forms = {"is_text AND exact": table.exact, "is_text AND trimmed": table.trimmed}
    for form, texts in (forms | {"bare": table.bare}).items():
        for code, words in by_code(texts).items():
            yield f"{form} IN ({', '.join(map(text, words))})", code
    for number, code in table.numbers.items():
        test = f"number = {double(number)}"
        if is_long(number):
            test += f" AND ltrim(bare, '+-0') LIKE '{abs(number)}%'"
        if _is_hidden_in_text(number):
            test += f" OR stored = {double(number)}"
        yield test, code


def _is_hidden_in_text(number: float) -> bool:
    """Whether a float can be exactly this number, and yet be written with other digits."""
    with np.errstate(over="ignore"):
        single = np.float32(float(number))
    is_rounded = float(single) == number and identity(single) != number
    return is_rounded or (is_long(number) and identity(float(number)) == number)


def double(value: float) -> str:
    """With an exponent, or DuckDB would read a decimal and not a double."""
    digits = repr(value).removesuffix(".0")
    return digits if "e" in digits else f"{digits}e0"


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
