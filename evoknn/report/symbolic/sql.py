"""A prototype model as one query, in the SQL that SQLite and DuckDB share.

NULL stands for NaN throughout, since SQLite has no other.
"""

from collections import defaultdict
from typing import Any

from ...common import fresh_name
from ...prototypes.model import PrototypeModel
from .steps import InOrder, Input, Plan, lines, spellings
from .translation import Expression

_USAGE = """The query reads a table or view named data, in which NULL is a missing value. It returns
    each row's number, its columns, its prediction, and a probability for each class. The last two
    are NULL if the formula gives the row no valid distances."""

# Without MATERIALIZED, SQLite would copy each step into all its uses, and grow exponentially.
_QUERY = """\
{introduction}

WITH
prototypes(place, strength, {references}) AS (VALUES
{prototypes}
),
numbered AS MATERIALIZED (SELECT row_number() OVER () AS {number}, * FROM "data"),
step0 AS MATERIALIZED (SELECT
{inputs}
    numbered.{number} AS id, prototypes.*
FROM numbered CROSS JOIN prototypes),
{steps}\
distances AS MATERIALIZED (SELECT id, place, strength,
    nullif({distance}, 'NaN') AS distance
FROM step{last}),
pulls AS (SELECT id, place,
    nullif(strength * exp(min(distance) OVER (PARTITION BY id) - distance), 'NaN') AS pull
FROM distances WHERE distance >= 0),
shares AS (SELECT
{shares}
    id
FROM pulls GROUP BY id HAVING count(pull) = {count})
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
_FORMS = {
    "divide": f"CASE WHEN {{1}} = 0 THEN {{0}} * {_INFINITY} ELSE {{0}} / {{1}} END",
    "minimum": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "maximum": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "tame": "CASE WHEN abs({0}) > {1} THEN sign({0}) * {1} ELSE coalesce({0}, 0e0) END",
    "pow": "CASE WHEN {1} = 0 OR {0} = 1 THEN 1e0 ELSE pow({0}, {1}) END",  # even of a NaN
    "fmod": "mod({0}, {1})",
    "hypot": "sqrt({0} * {0} + {1} * {1})",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    **{
        name: f"CASE WHEN {{0}} > 0 THEN {ours}({{0}}) WHEN {{0}} = 0 THEN -{_INFINITY} END"
        for name, ours in (("log", "ln"), ("log2", "log2"), ("log10", "log10"))
    },
    # SQL lacks these two, which keep the digits of a small argument.
    "log1p": "CASE WHEN abs({0}) < 0.5 THEN 2e0 * atanh({0} / (2e0 + {0})) "
    f"WHEN {{0}} > -1 THEN ln(1e0 + {{0}}) WHEN {{0}} = -1 THEN -{_INFINITY} END",
    "expm1": "CASE WHEN abs({0}) < 1 THEN tanh({0} / 2e0) * (exp({0}) + 1e0) "
    "ELSE exp({0}) - 1e0 END",
}


class _Printer(InOrder):
    _operators = {"and": "AND", "or": "OR"}  # noqa: RUF012 (as SymPy declares it)

    def number(self, value: float) -> str:
        return _number(value)

    def call(self, name: str, arguments: list[str]) -> str:
        return _FORMS[name].format(*arguments) if name in _FORMS else self.invoke(name, *arguments)

    def _print_Function(self, call: Expression) -> str:
        if call.name == "pow" and call.args[1].is_Number and not call.args[1].is_zero:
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


def write(model: PrototypeModel) -> str:
    plan, printer = Plan(model), _Printer()
    plan.refuse_nul("SQL")
    _refuse_twins([column.name for column in plan.inputs])
    taken = [name.lower() for name in model.encoding.names]
    places, layers = range(len(plan.labels)), _layers(plan)
    steps = (
        f"step{depth + 1} AS MATERIALIZED (SELECT\n"
        + lines((f"nullif({printer.text(value)}, 'NaN') AS {name}," for name, value in layer), 4)
        + f"\n    *\nFROM step{depth}),\n"
        for depth, layer in enumerate(layers)
    )
    prototypes = (
        f"    ({code}, {', '.join(map(_number, [strength, *row]))})"
        for code, strength, row in plan.prototypes
    )
    share = "sum(CASE WHEN place = {0} THEN pull ELSE 0e0 END) / sum(pull) AS p{0},"
    probabilities = (f"    shares.p{i} AS {_name(f'p({plan.labels[i]})')}" for i in places)
    return _QUERY.format(
        introduction=plan.introduction(_USAGE, "-- "),
        references=", ".join(f"b{i}" for i in range(len(plan.inputs))),
        prototypes=",\n".join(prototypes),
        number=_name(fresh_name("row", taken)),
        inputs=lines((_input(column, i) for i, column in enumerate(plan.inputs)), 4),
        steps="".join(steps),
        distance=printer.text(plan.distance),
        last=len(layers),
        count=len(plan.prototypes),
        shares=lines(map(share.format, places), 4),
        choices=lines((_choice(place, plan.labels) for place in places), 8),
        prediction=_name(fresh_name("prediction", taken)),
        probabilities=",\n".join(probabilities),
    )


def _layers(plan: Plan) -> list[list[tuple[Expression, Expression]]]:
    """The steps in groups that need only earlier groups: a SELECT cannot read its own results."""
    depths: dict[Expression, int] = {}
    layers = defaultdict(list)
    for symbol, value in plan.steps:
        depths[symbol] = 1 + max((depths.get(used, 0) for used in value.free_symbols), default=0)
        layers[depths[symbol]].append((symbol, value))
    return [layers[depth] for depth in sorted(layers)]


def _input(column: Input, place: int) -> str:
    given = f"numbered.{_name(column.name)}"  # alone, a name that SQLite cannot find is a string
    if column.categories is None:
        # SQLite casts any text to a number: an empty cell of an imported CSV file would be 0.
        number = f"CAST({given} AS DOUBLE)"
        known = f"CASE WHEN {given} = {number} THEN nullif({number}, 'NaN') END"
        value = f"coalesce({known}, {_number(column.fill)})"
    else:
        cases = (f"WHEN {_matches(given, c)} THEN {i}e0" for i, c in enumerate(column.categories))
        value = f"CASE {' '.join(cases)} ELSE -1e0 END"
    return f"{value} AS a{place}," + f"  -- {column.note}" * bool(column.note)


def _matches(given: str, category: Any) -> str:
    if category is None:
        return f"{given} IS NULL"
    if isinstance(category, float) and category % 1:  # databases round its text in their own ways
        return f"{given} = {_number(category)}"
    return f"CAST({given} AS TEXT) IN ({', '.join(map(_literal, spellings(category)))})"


def _choice(place: int, labels: list[Any]) -> str:
    """The first class that no later one beats is the first of the most probable."""
    later = (f"shares.p{place} >= shares.p{other}" for other in range(place + 1, len(labels)))
    condition = " AND ".join(later) or f"shares.p{place} IS NOT NULL"
    return f"WHEN {condition} THEN {_literal(labels[place])}"


def _refuse_twins(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            raise ValueError(
                f"SQL cannot tell the columns {other!r} and {name!r} apart: rename one."
            )


def _number(value: float) -> str:
    """With an exponent, or DuckDB would read a decimal and not a double."""
    text = repr(value).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def _literal(value: Any) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value).upper()


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
