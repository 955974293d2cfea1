"""A prototype model as a Python module that needs only the standard library."""

from sympy.printing.pycode import PythonCodePrinter

from ...prototypes.model import PrototypeModel
from .steps import InOrder, Input, Plan, lines

_USAGE = """predict(row) gives a label, and predict_proba(row) a list of probabilities in the order
    of CLASSES. A row is a dict by column name, in which None or NaN is a missing value."""

_MODULE = """\
{introduction}

import math

CLASSES = {labels!a}

# Each column's name; then what a missing number is taken for, or else its list of categories.
COLUMNS = [
{columns}
]

# Each prototype's place in CLASSES, its strength, and its value in each column.
PROTOTYPES = [
{prototypes}
]


def predict(row):
    probabilities = predict_proba(row)
    return CLASSES[probabilities.index(max(probabilities))]


def predict_proba(row):
    values = [encode(row[name], known) for name, known in COLUMNS]
    distances = [distance(*values, *prototype) for _, _, prototype in PROTOTYPES]
    least, pulls = min(distances), [0.0] * len(CLASSES)
    if least == math.inf or not all(apart >= 0 for apart in distances):
        raise ValueError(f"The formula gives this row no valid distances, but {{distances}}.")
    for (place, strength, _), apart in zip(PROTOTYPES, distances):
        pulls[place] += strength * math.exp(least - apart)
    return [pull / sum(pulls) for pull in pulls]


def distance({parameters}):
{steps}


def encode(value, known):
    if type(value).__name__ == "NAType" or value != value:  # pandas' NA, or a NaN
        value = None
    if not isinstance(known, list):
        return known if value is None else float(value)
    if value in known:
        return float(known.index(value))
    # One reader gives the text "10" where another gives the number.
    for code, category in enumerate(known):
        if isinstance(value, str) != isinstance(category, str) and None not in (value, category):
            if str(value) == category or as_number(value) == as_number(category):
                return float(code)
    return -1.0


def as_number(value):
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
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


def write(model: PrototypeModel) -> str:
    plan, printer = Plan(model), _Printer()
    steps = [*printer.assignments(plan, "{} = {}"), f"return {printer.text(plan.distance)}"]
    module = _MODULE.format(
        introduction=plan.introduction(_USAGE, "# "),
        labels=plan.labels,
        columns=lines(map(_column, plan.inputs), 4),
        prototypes=lines((f"{tuple(prototype)!r}," for prototype in plan.prototypes), 4),
        parameters=", ".join(f"{row}{i}" for row in "ab" for i in range(len(plan.inputs))),
        steps=lines(steps, 4),
    )
    return "\n".join([module, *(_HELPERS[name] for name in sorted(printer.called))])


def _column(column: Input) -> str:
    known = column.fill if column.categories is None else column.categories
    return f"({column.name!a}, {known!a})," + f"  # {column.note}" * bool(column.note)
