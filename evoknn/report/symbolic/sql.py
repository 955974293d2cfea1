"""A prototype model as one query, in the SQL that SQLite and DuckDB share.

NULL stands for NaN throughout, since SQLite has no other.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from ...common import fresh_name
from .sql_values import double, read_inputs, text
from .steps import InOrder, Plan, lines
from .translation import Expression

_USAGE = """The query reads a table or view named data, in which NULL is a missing value. It returns
    each row's number, its columns, its prediction, and a probability for each class. The last two
    are NULL if a column of numbers or dates holds something else, or if the formula gives the row
    no valid distances."""

# Without MATERIALIZED, SQLite would copy each step into all its uses, and grow exponentially.
# `shares` groups single rows, or SQLite would join it without an index, in quadratic time.
_QUERY = """\
{introduction}

WITH
prototypes(prototype, strength, {references}) AS (VALUES
{prototypes}
),
numbered AS MATERIALIZED (SELECT row_number() OVER () AS {number}, *{copies} FROM "data"),
{inputs}
step0 AS MATERIALIZED (SELECT * FROM inputs CROSS JOIN prototypes),
{steps}\
distances AS MATERIALIZED (SELECT id, prototype, strength,
    nullif({distance}, 'NaN') AS distance
FROM step{last}),
pulls AS (SELECT id, prototype,
    nullif(strength * exp(min(distance) OVER (PARTITION BY id) - distance), 'NaN') AS pull
FROM distances WHERE distance >= 0),
weights AS MATERIALIZED (SELECT
{weights}
    id
FROM pulls GROUP BY id HAVING count(pull) = {count}),
-- The sums are written out, since their order can decide a tie.
totals AS MATERIALIZED (SELECT *, {total} AS total FROM weights),
shares AS MATERIALIZED (SELECT
{shares}
    id
FROM totals GROUP BY id)
SELECT
    numbered.*,
    CASE
{choices}
    END AS {prediction},
{probabilities}
FROM numbered LEFT JOIN shares ON shares.id = numbered.{number}
ORDER BY numbered.{number};
"""

_INFINITY = "9e999"


def _within(function: str, domain: str) -> str:
    """A call that gets NULL outside its domain, where DuckDB may raise an error."""
    return f"{function}(CASE WHEN {domain} THEN {{0}} END)"


def _logarithm(function: str, base: int | None = None) -> str:
    """Before 3.41, SQLite's log10(1000) is just below 3, so a power of the base is rounded."""
    value = _within(function, "{0} > 0")
    whole = f"WHEN pow({base}e0, round({value})) = {{0}} THEN round({value}) " if base else ""
    return f"CASE WHEN {{0}} = 0 THEN -{_INFINITY} {whole}ELSE {value} END"


# A zero's sign shows only through a function such as atan2.
_OVER_ZERO = f"atan2({{zero}}, -1e0) * {_INFINITY}"
_FORMS = {
    "divide": f"CASE WHEN {{1}} = 0 THEN {{0}} * {_OVER_ZERO.format(zero='{1}')} "
    "ELSE {0} / {1} END",
    "minimum": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "maximum": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "tame": "CASE WHEN abs({0}) > {1} THEN sign({0}) * {1} ELSE coalesce({0}, 0e0) END",
    # The first case holds even of a NaN.
    "pow": "CASE WHEN {1} = 0 OR {0} = 1 THEN 1e0 WHEN {0} = 0 AND {1} < 0 THEN "
    f"{_OVER_ZERO.format(zero='pow({0}, -({1}))')} ELSE pow({{0}}, {{1}}) END",
    "fmod": "mod({0}, nullif({1}, 0e0))",
    "hypot": "sqrt({0} * {0} + {1} * {1})",
    "sqrt": _within("sqrt", "{0} >= 0"),
    "log": _logarithm("ln"),
    "log2": _logarithm("log2", 2),
    "log10": _logarithm("log10", 10),
    **{name: _within(name, f"abs({{0}}) < {_INFINITY}") for name in ("sin", "cos", "tan")},
    **{name: _within(name, "abs({0}) <= 1") for name in ("asin", "acos")},
    "acosh": _within("acosh", "{0} >= 1"),
    "atanh": f"CASE WHEN abs({{0}}) = 1 THEN {{0}} * {_INFINITY} "
    f"ELSE {_within('atanh', 'abs({0}) < 1')} END",
    # SQL lacks these two, which keep the digits of a small argument.
    "log1p": "CASE WHEN abs({0}) < 0.5 THEN 2e0 * atanh({0} / (2e0 + {0})) "
    f"WHEN {{0}} > -1 THEN ln(1e0 + {{0}}) WHEN {{0}} = -1 THEN -{_INFINITY} END",
    "expm1": "CASE WHEN abs({0}) < 1 THEN tanh({0} / 2e0) * (exp({0}) + 1e0) "
    "ELSE exp({0}) - 1e0 END",
}


class Printer(InOrder):
    _operators = {"and": "AND", "or": "OR"}  # noqa: RUF012 (as SymPy declares it)

    def number(self, value: float) -> str:
        return double(value)

    def call(self, name: str, arguments: list[str]) -> str:
        return _FORMS[name].format(*arguments) if name in _FORMS else self.invoke(name, *arguments)

    def _print_Function(self, call: Expression) -> str:
        if call.name == "pow" and call.args[1].is_Number and call.args[1].is_positive:
            return self.invoke("pow", *map(self._print, call.args))  # it needs no guard
        return super()._print_Function(call)

    def _print_Abs(self, value: Expression) -> str:
        return f"abs({self._print(value.args[0])})"

    def _print_Piecewise(self, choice: Expression) -> str:
        (yes, condition), (no, _) = choice.args
        return "CASE WHEN {} THEN {} ELSE {} END".format(*map(self._print, (condition, yes, no)))

    def _print_Relational(self, relation: Expression) -> str:
        left, right = map(self._print, relation.args)
        if relation.rel_op == "!=":
            return f"coalesce({left} <> {right}, TRUE)"
        return f"{left} {relation.rel_op.replace('==', '=')} {right}"

    def _print_Not(self, negation: Expression) -> str:
        return f"coalesce(NOT ({self._print(negation.args[0])}), TRUE)"


def write(plan: Plan) -> str:
    printer = Printer()
    plan.refuse_nul("SQL")
    read = [column.name for column in plan.inputs]
    refuse_twins(read, plan.names)
    own = ["row", "prediction", *(f"p({label})" for label in plan.labels)]
    number, prediction, *headings = (heading(name, plan.names) for name in own)
    # SQLite renames a subquery's column that is called true or false, so a copy of it is read.
    copies = {n: heading(n, plan.names) for n in read if n.lower() in ("true", "false")}
    places, steps = range(len(plan.labels)), step_tables(plan.steps, printer)
    prototypes = (
        f"    ({place}, {', '.join(map(double, [strength, *row]))})"
        for place, (_, strength, row) in enumerate(plan.prototypes)
    )
    weight, pulls = (
        "max(CASE WHEN prototype = {0} THEN pull END) AS w{0},",
        range(len(plan.prototypes)),
    )
    shares = (
        f"max({_sum([f'w{term} / total' for term in terms])}) AS p{place},"
        for place, terms in enumerate(plan.sums())
    )
    probabilities = (f"    shares.p{place} AS {headings[place]}" for place in places)
    return _QUERY.format(
        introduction=plan.introduction(_USAGE, "-- "),
        references=", ".join(f"b{i}" for i in range(len(plan.inputs))),
        prototypes=",\n".join(prototypes),
        number=number,
        copies="".join(f', "data".{quoted(name)} AS {copy}' for name, copy in copies.items()),
        inputs=read_inputs(
            plan.inputs, plan.marks, number, [copies.get(name, quoted(name)) for name in read]
        ),
        steps="".join(steps),
        distance=printer.text(plan.distance),
        last=len(steps),
        count=len(plan.prototypes),
        weights=lines(map(weight.format, pulls), 4),
        total=_sum([f"w{place}" for place in pulls]),
        shares=lines(shares, 4),
        choices=lines(_choices(plan), 8),
        prediction=prediction,
        probabilities=",\n".join(probabilities),
    )


def step_tables(steps: Sequence[tuple[Expression, Expression]], printer: Printer) -> list[str]:
    """From `step0` on, tables that each need only earlier ones: a SELECT cannot read itself."""
    depths: dict[Expression, int] = {}
    layers = defaultdict(list)
    for symbol, value in steps:
        depths[symbol] = 1 + max((depths.get(used, 0) for used in value.free_symbols), default=0)
        layers[depths[symbol]].append(f"nullif({printer.text(value)}, 'NaN') AS {symbol},")
    return [
        f"step{depth} AS MATERIALIZED (SELECT\n{lines(layer, 4)}\n    *\nFROM step{depth - 1}),\n"
        for depth, layer in sorted(layers.items())
    ]


def _sum(terms: list[str], most: int = 100) -> str:
    """A long sum is bracketed in parts, since databases limit the depth of an expression."""
    if len(terms) <= most:
        return " + ".join(terms)
    return _sum([f"({_sum(terms[i : i + most])})" for i in range(0, len(terms), most)])


def _choices(plan: Plan) -> Iterator[str]:
    """The first that holds gives the label. None does for a row with no probabilities."""
    labels = list(map(_label, plan.labels))
    if threshold := plan.threshold:
        share, least = f"shares.p{threshold.positive}", double(threshold.least)
        yield f"WHEN {share} >= {least} THEN {labels[threshold.positive]}"
        yield f"WHEN {share} < {least} THEN {labels[threshold.negative]}"
        return
    for place, label in enumerate(labels):
        # The first class that no later one beats is the first of the most probable.
        later = (f"shares.p{place} >= shares.p{other}" for other in range(place + 1, len(labels)))
        yield f"WHEN {' AND '.join(later) or f'shares.p{place} IS NOT NULL'} THEN {label}"


def _label(label: Any) -> str:
    if isinstance(label, float):
        return double(label)
    return text(label) if isinstance(label, str) else str(label).upper()


def heading(name: str, columns: Sequence[str]) -> str:
    """A name for a column of the result that none of the table's has, in any letter case."""
    primes = fresh_name(name.lower(), [column.lower() for column in columns])[len(name.lower()) :]
    return quoted(name + primes)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def refuse_twins(read: list[str], columns: Sequence[str]) -> None:
    """A database takes either name for whichever of the two comes first in the table."""
    for name, other in product(read, columns):
        if name != other and name.encode().lower() == other.encode().lower():
            raise ValueError(
                f"SQL cannot tell the columns {name!r} and {other!r} apart: rename one, and fit "
                "the model again."
            )
