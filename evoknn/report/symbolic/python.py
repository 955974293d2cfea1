"""A prototype model as a Python module that needs only the standard library."""

import inspect

from sympy.printing.pycode import PythonCodePrinter

from ... import values
from ..threshold import Threshold
from .steps import IN_DAYS, InOrder, Input, Plan, lines

_USAGE = """predict(row) gives a label, and predict_proba(row) a list of probabilities in the order
    of CLASSES. A row is a dict by column name, in which None or NaN is a missing value."""

_MODULE = """\
{introduction}

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

CLASSES = {labels!a}

# These stand for a missing value, as BLANKS do.
MARKS = {marks!a}

# Each column's name; then what a missing number is taken for, or else its list of categories;
# and whether it holds times.
COLUMNS = [
{columns}
]

# Each prototype's place in CLASSES, its strength, and its value in each column.
PROTOTYPES = [
{prototypes}
]

# The order in which the shares of the prototypes are added up, which can decide a tie.
ORDER = {order}


def predict(row):
    probabilities = predict_proba(row)
    return CLASSES[{choice}]


def predict_proba(row):
    values = [read(row[name]) for name, read in READERS.items()]
    distances = [distance(*values, *prototype) for _, _, prototype in PROTOTYPES]
    least = min(distances)
    if not all(map(math.isfinite, [least, *values])) or not all(d >= 0 for d in distances):
        raise ValueError(f"The formula gives this row no valid distances, but {{distances}}.")
    pulls, total, probabilities = [], 0.0, [0.0] * len(CLASSES)
    for (_, strength, _), apart in zip(PROTOTYPES, distances):
        pulls.append(strength * math.exp(least - apart))
        total += pulls[-1]
    for i in ORDER:
        probabilities[PROTOTYPES[i][0]] += pulls[i] / total
    return probabilities


def distance({parameters}):
{steps}


def reader(name, known, is_time):
    # A function that turns a column's value into its number, or its category's code.
    if isinstance(known, list):
        find = finder(known, MARKS)
        return lambda value: float(find(value))
    find_gap = finder([None], MARKS)

    def read(value):
        if find_gap(value) == 0:
            return known
        try:
            return as_days(value) if is_time else as_number(value)
        except (TypeError, ValueError):
            kind = "dates or days" if is_time else "numbers"
            raise ValueError(f"Column {{name!r}} must hold {{kind}}, not {{value!r}}.") from None

    return read


def as_number(value):
    return float(bare_value(value) if isinstance(value, str) else value)


def as_days(value):
    if type(value).__name__ == "timedelta64":  # NumPy's
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        return value / timedelta(days=1)
    text = bare_value(getattr(value, "start_time", value))  # a period of pandas' is its start
    if not isinstance(text, str):
        return as_number(value)
    time = datetime.fromisoformat(text)
    time = time.replace(tzinfo=time.tzinfo or timezone.utc)
    return (time - datetime(1970, 1, 1, tzinfo=timezone.utc)) / timedelta(days=1)


{matching}

READERS = {{column[0]: reader(*column) for column in COLUMNS}}
"""

# Python raises an error where the model goes on with an infinity or a NaN.
_HELPERS = {
    "divide": """
def divide(x, y):
    return x / y if y else x * math.copysign(math.inf, y)
""",
    "power": """
def power(x, y):
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf
""",
    "minimum": """
def minimum(x, y):
    return x if x <= y or x != x else y
""",
    "maximum": """
def maximum(x, y):
    return x if x >= y or x != x else y
""",
    "tame": """
def tame(x, limit):
    return 0.0 if x != x else max(-limit, min(x, limit))
""",
    "unfailing": '''
def unfailing(function, x, *more):
    """The function's value, which may be an infinity or a NaN."""
    try:
        return float(function(x, *more))
    except OverflowError:
        return math.inf if function is math.cosh else math.copysign(math.inf, x)
    except ValueError:
        if function is math.atanh and abs(x) == 1:
            return x * math.inf
        poles = {math.log: 0, math.log2: 0, math.log10: 0, math.log1p: -1}
        return -math.inf if x == poles.get(function) else math.nan
''',
}


class _Printer(InOrder, PythonCodePrinter):
    def call(self, name: str, arguments: list[str]) -> str:
        name = "power" if name == "pow" else name
        if name in _HELPERS:
            return self.invoke(name, *arguments)
        return self.invoke("unfailing", f"math.{name}", *arguments)


def write(plan: Plan) -> str:
    printer = _Printer()
    steps = [*printer.assignments(plan, "{} = {}"), f"return {printer.text(plan.distance)}"]
    module = _MODULE.format(
        introduction=plan.introduction(_USAGE, "# "),
        labels=plan.labels,
        marks=plan.marks,
        choice=_choice(plan.threshold),
        order=[place for places in plan.sums() for place in places],
        matching=_matching(),
        columns=lines(map(_column, plan.inputs), 4),
        prototypes=lines((f"{tuple(prototype)!r}," for prototype in plan.prototypes), 4),
        parameters=", ".join(f"{row}{i}" for row in "ab" for i in range(len(plan.inputs))),
        steps=lines(steps, 4),
    )
    return "\n".join([module, *(_HELPERS[name] for name in sorted(printer.called))])


def _choice(threshold: Threshold | None) -> str:
    if threshold is None:
        return "probabilities.index(max(probabilities))"
    positive, least = threshold
    return f"{positive} if probabilities[{positive}] >= {least!r} else {threshold.negative}"


def _matching() -> str:
    """The source of the functions with which the model finds a category, and their constants."""
    functions = values.identity, values.bare_value, values.as_single, values.finder
    source = "\n\n".join(inspect.getsource(function) for function in functions)
    used = (name for name in vars(values) if name.isupper() and name in source)
    return "".join(f"{name} = {getattr(values, name)!a}\n" for name in used) + f"\n\n{source}"


def _column(column: Input) -> str:
    known = column.fill if column.categories is None else column.categories
    return f"{(column.name, known, column.is_time)!a}," + f"  # {IN_DAYS}" * column.is_time
