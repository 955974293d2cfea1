"""A matcher as one query over a table of pairs, in the SQL that SQLite and DuckDB share."""

from collections.abc import Iterator

import sympy

from ...data.encoding import Encoding
from ...distance.leaves import FunctionDifference, column_of
from ...distance.matcher import MatcherModel
from ...expression.features import columns_of
from ...expression.grammar import format_tree
from ...expression.kernels import Kernel
from ...expression.trees import Nodes
from ...version import __version__
from .sql import Printer, heading, quoted, refuse_twins, step_tables
from .sql_values import ABSENT, double, read_inputs
from .steps import Input, Stepwise, lines
from .translation import Expression

_QUERY = """\
-- A matcher, written by evoknn {version}.
--
-- The query reads a table or view named pairs. Each row has two records, whose columns end in _a
-- and _b, and NULL is a missing value. It returns each row's number, its columns, their distance,
-- whether they match, and the probability that they do. The last three are NULL if a column of
-- numbers or dates holds something else.{functions}
--
-- The distance is {formula}.

WITH
numbered AS MATERIALIZED (SELECT row_number() OVER () AS {number}, * FROM "pairs"),
{inputs}
step0 AS MATERIALIZED (SELECT
{values}
    numbered.{number} AS id
FROM {source}),
{steps}\
distances AS MATERIALIZED (SELECT id, max(nullif({distance}, 'NaN')) AS distance
FROM step{last} GROUP BY id)
SELECT
    numbered.*,
    distances.distance AS {distance_name},
    distances.distance <= {threshold} AS {match},
    1e0 / (1e0 + exp({slope} * (distances.distance - {threshold}))) AS {probability}
FROM numbered LEFT JOIN distances ON distances.id = numbered.{number}
ORDER BY numbered.{number};
"""
_OR_GAP = Kernel("where({0} == 1, {1}, {2})", 3)


class _OfPairs(Stepwise):
    """`a0`, `b0`, ... are the two records' inputs. A function's result is an input too."""

    def __init__(self, model: MatcherModel, calls: list[int]) -> None:
        super().__init__(model)
        self.gaps, self.calls = model.gaps, calls

    def _difference(self, leaf: Nodes) -> Expression:
        if (column := column_of(leaf)) in self.calls:
            known = sympy.Symbol(f"f{column}")
        else:
            known = super()._difference(leaf)
        missing, *others = (sympy.Symbol(f"m{each}") for each in sorted(columns_of(leaf)))
        for other in others:
            missing = self.apply("maximum", missing, other)
        return self.kernel(_OR_GAP, missing, self.number(self.gaps[format_tree(leaf)]), known)

    def _column(self, index: int, row: str) -> Expression:
        return sympy.Symbol(f"{row}{index}")


def write(model: MatcherModel, encoding: Encoding) -> str:
    used, kinds = sorted(columns_of(model.tree)), list(model.pset.differences.values())
    calls = {at: kind for at in used if isinstance(kind := kinds[at], FunctionDifference)}
    columns = [place for place in used if place not in calls]
    given = [f"{name}_{side}" for name in map(encoding.source_of, encoding.names) for side in "ab"]
    refuse_twins([given[2 * place + side] for place in used for side in (0, 1)], given)
    number, distance, match, probability = (
        heading(name, given) for name in ("row", "distance", "match", "probability")
    )
    inputs = [
        Input(
            given[2 * at + side],
            ABSENT,
            [] if at in encoding.categories else None,
            at in encoding.times,
        )
        for at in columns
        for side in (0, 1)
    ]

    def values() -> Iterator[str]:
        for turn, place in enumerate(columns):
            a, b = (f"nullif(inputs.a{2 * turn + side}, {double(ABSENT)})" for side in (0, 1))
            yield f"{a} AS a{place}, {b} AS b{place},"
            yield f"CASE WHEN {a} IS NULL OR {b} IS NULL THEN 1e0 ELSE 0e0 END AS m{place},"
        for place, kind in calls.items():
            a, b = (f"numbered.{quoted(name)}" for name in given[2 * place : 2 * place + 2])
            blanks = (f"coalesce(trim(CAST({value} AS TEXT)), '') = ''" for value in (a, b))
            test, call = f"CASE WHEN {' OR '.join(blanks)}", quoted(kind.code.name)
            yield f"{test} THEN NULL ELSE CAST({call}({a}, {b}) AS DOUBLE) END AS f{place},"
            yield f"{test} THEN 1e0 ELSE 0e0 END AS m{place},"

    translator, printer = _OfPairs(model, list(calls)), Printer()
    formula, names = translator.distance(), sorted({kind.code.name for kind in calls.values()})
    steps = step_tables(translator.steps, printer)
    read = [quoted(each.name) for each in inputs]
    return _QUERY.format(
        version=__version__,
        functions=f"\n-- The database must have your functions {names!a}." * bool(names),
        formula=model.pset.format(model.tree).encode("ascii", "backslashreplace").decode(),
        number=number,
        inputs=read_inputs(inputs, list(encoding.marks), number, read) if inputs else "",
        values=lines(values(), 4),
        source="numbered" + f" JOIN inputs ON inputs.id = numbered.{number}" * bool(inputs),
        steps="".join(steps),
        distance=printer.text(formula),
        last=len(steps),
        threshold=double(model.rule.threshold),
        slope=double(model.rule.beta),
        distance_name=distance,
        match=match,
        probability=probability,
    )
