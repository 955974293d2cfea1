"""Exported code is run, compiled or queried, and must answer as the model does."""

import ctypes
import itertools
import json
import shutil
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
import sympy
from prototype_models import ODD, QUOTED, awkward_table, with_formula

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    KMeanClassifier,
    Operator,
    PrototypeClassifier,
    RegionalClassifier,
    load,
    read_table,
    report,
    save,
)
from evoknn.cli import main
from evoknn.combiner import CombinerSet
from evoknn.data.frames import Reading
from evoknn.distance import DistanceSet, Feature
from evoknn.expression.template import _FUNCTIONS


def cells(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def in_python(model, table, folder):
    exec(report.to_code(model, "python"), module := {})
    rows = table.to_dict("records")
    return list(map(module["predict"], rows)), list(map(module["predict_proba"], rows))


def in_c(model, table, folder, compiler="cc", flags=("-std=c99",)):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    source, library = folder / "model.c", folder / f"{len(list(folder.iterdir()))}.so"
    source.write_text(report.to_code(model, "c"), "ascii")
    strict = [*flags, "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        [compiler, *strict, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
    )
    compiled = ctypes.CDLL(str(library))

    def names(kind):
        texts = iter(ctypes.pointer(ctypes.c_char_p.in_dll(compiled, f"evoknn_{kind}")))
        return [text.decode() for text in iter(texts.__next__, None)]

    classes, labels, proba = names("classes"), [], []
    numbers, categories = table[names("numbers")].to_numpy(float), cells(table[names("categories")])
    for values, words in zip(numbers, categories, strict=True):
        texts = [None if word is None else str(word).encode() for word in words]
        answer = (ctypes.c_double * len(classes))()
        given = (ctypes.c_double * len(values))(*values), (ctypes.c_char_p * len(texts))(*texts)
        place = compiled.evoknn_predict(*given, answer)
        labels.append(None if place == -1 else classes[place])
        proba.append(list(answer))
    return labels, proba


def answers(model, table, cursor):
    assert [column[0] for column in cursor.description][-len(model.classes_) :] == [
        f"p({label})" for label in model.classes_
    ]
    rows, width = cursor.fetchall(), 1 + table.shape[1]
    assert [row[0] for row in rows] == list(range(1, len(table) + 1))
    return [row[width] for row in rows], [row[width + 1 :] for row in rows]


def in_sqlite(model, table, folder):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        return answers(model, table, database.execute(report.to_code(model, "sql")))


def in_duckdb(model, table, folder):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET ieee_floating_point_ops = false")  # so that log(-1) would raise
        database.register("data", table)
        return answers(model, table, database.execute(report.to_code(model, "sql")))


def in_column(kind):
    """A runner for a table of one column, which SQLite or DuckDB holds with this type."""

    def run(model, table, folder):
        engine, _, declared = kind.partition(" ")
        with closing({"sqlite": sqlite3, "duckdb": duckdb}[engine].connect(":memory:")) as database:
            database.execute(f"CREATE TABLE data ({table.columns.item()} {declared})")
            database.executemany("INSERT INTO data VALUES (?)", table.to_numpy().tolist())
            return answers(model, table, database.execute(report.to_code(model, "sql")))

    return run


@pytest.fixture(params=[in_python, in_c, in_sqlite, in_duckdb])
def check(request, tmp_path):
    def check(model, table):
        labels, proba = request.param(model, table, tmp_path)
        expected = model.predict_proba(table)
        assert np.ptp(expected, axis=0).max() > 0.01  # or the formula would hardly matter
        np.testing.assert_allclose(proba, expected, rtol=0, atol=1e-9, equal_nan=False)
        as_given = str if request.param is in_c else lambda label: label
        assert labels == list(map(as_given, model.predict(table).tolist()))

    return check


X, y = awkward_table(90, 0)
NEW = pd.concat([X, awkward_table(60, 1)[0]], ignore_index=True)
NEW.loc[90:95, "colour"] = ["green", "RED", "red ", "", "nan", "?"]
NEW.loc[96:97, "row"] = [7, 2.25]
NEW.loc[98] = None
# So far from every prototype that all their pulls would underflow.
NEW.loc[99:101, "x"] = [2e4, -2e4, 5e3]
NEW.loc[102, ODD] = 2e4

FORMULAS = {
    "one leaf": "x",
    "categories alone": 'mean(3 * colour, 2 * row, "colour=red", "colour=?", "row=2.5")',
    "mean": f"mean(0.7 * x, 1.3 * select, 2 * {QUOTED}, 3 * colour, 1e-05 * row)",
    "nested": f"rms(x, 2 * max(select, colour, row), min({QUOTED}, 3 * x), 2 * not(x))",
    "zeros in means": "mean(2 * harmonic(x, select, colour), 3 * geometric(x, row, [select * x]))",
    "quotients and powers": "mean([select / x], [select ** -2], [x ** 0.5], [(x - 1) ** -1 / 3])",
    "logs and roots": f"rms(0.01 * [log(x)], [sqrt(select)], [abs(x - (abs(0) - {QUOTED}))])",
    "extremes": 'mean([min(x, select, 1) * -2], [max(x, select) - -1], [x * "colour=red"])',
    "overflow": "mean(1e-100 * [(((((9 * x) ** 3) ** 3) ** 3) ** 3) ** 3], select)",
    "wide": "mean({})".format(", ".join(f"[select + {i / 8} * {QUOTED}]" for i in range(1, 20))),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_code_answers_as_the_model_does(check, formula):
    check(with_formula(FORMULAS[formula], X, y), NEW)


@pytest.fixture(scope="module")
def learned():
    target = np.where((X["x"].fillna(0) > 0) ^ (X["colour"] == "red"), 10, -2)
    return PrototypeClassifier(prototypes=2, max_size=4, random_state=0).fit(X, target)


def test_a_learned_model_is_exported(check, learned):
    check(learned, NEW)


def on_features(name, template, **options):
    with warnings.catch_warnings(action="ignore"):  # some give NaN, on purpose
        takes = [Feature] * (1 + ("{1}" in template))
        return Operator(name, template, takes=takes, returns=Feature, **options)


def test_a_users_operators_are_exported(check):
    operators = [
        on_features("band", "floor({0} * 49 / 49) + floor({0} / {c})", constants={"c": (1, 5)}),
        on_features("pick", "where(({0} > 0) & ~({1} <= 1) | ({0} == {1}), -{0}, {1} % -1.5)"),
        on_features("root", "sqrt({0}) + 1"),
        on_features("tests", "2 * ({0} != {1}) + where(~({0} < {1}), 1, minimum({0}, +{1}))"),
        Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)"),
    ]
    formula = (
        "mean([band(select, 3)], [pick(x, select)], [root(x)], [tests(root(select), x)], "
        "[max(root(select), 2)], 3 * soft_or(x, colour))"
    )
    check(with_formula(formula, X, y, operators), NEW)


def test_every_function_is_exported_inside_and_outside_its_domain(check):
    # A function must be finite at 0 and 1 to be accepted; arctan keeps an infinity in sight.
    calls = {
        name: f"{name}({', '.join(['{0}', '{1}', '2'][:arity])})"
        for name, arity in _FUNCTIONS.items()
    } | {"power": "{0} ** {1}", "quotient": "{0} / {1}"}
    guarded = {n: f"where({{0}} * {{0}} == {{0}}, 0, 1 + arctan({c}))" for n, c in calls.items()}
    guarded |= {n: f"1 + arctan(where({{0}} < 9, {n}({{0}} + 2), 0))" for n in ("log", "log10")}
    operators = [on_features(f"f_{name}", template) for name, template in guarded.items()]
    leaves = [f"[{o.name}({', '.join(['x', 'select'][: o.arity])})]" for o in operators]
    check(with_formula(f"9 * mean({', '.join(leaves)})", X, y, operators), NEW)


@pytest.mark.parametrize(
    "template",
    [
        "sin({0}) + cos({0}) + tan({0})",
        "log({0}) + log1p({0})",
        "log2({0}) - sqrt({0})",
        "floor(log10({0}))",
        "arcsin({0} / 2) + 2 * arccos({0} / 2)",
        "arctanh({0})",
        "arccosh({0})",
        "fmod(3, {0})",
        "1 / {0}",
        "1 / (-2 * {0})",
        "(-2 * {0}) ** -1",
        "{0} ** ({0} - 1)",
    ],
)
def test_functions_are_exported_at_their_poles_and_at_infinity(check, template):
    # A model refuses an infinite value, so one comes from an overflow.
    argument = "where(abs({0}) > 1e99, {0} * 1e300, {0})"
    operator = on_features("f", f"1 + arctan({template.replace('{0}', argument)})")
    model = with_formula("9 * [f(x)]", pd.DataFrame({"x": [0.5, 5e3]}), ["a", "b"], [operator])
    values = [0.0, 0.25, 1, 2, 3, 1000, 1e100]
    check(model, pd.DataFrame({"x": [*values, *np.negative(values[1:])]}))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_rounds_as_the_model_does_where_a_compiler_could_fuse(compiler, tmp_path):
    # Each row is as far from one prototype as from the other, with the two terms exchanged.
    model = with_formula(
        "mean(0.3 * u, 0.3 * v)", pd.DataFrame(np.eye(2), columns=["u", "v"]), ["a", "b"]
    )
    model.model_.strengths[:] = 1
    table = pd.DataFrame(dict.fromkeys("uv", np.arange(200) / 7))
    flags = "-O2", "-march=native", "-ffp-contract=fast"
    labels, proba = in_c(model, table, tmp_path, compiler, flags)
    assert labels == model.predict(table).tolist() == ["a"] * 200
    assert proba == [[0.5, 0.5]] * 200


@pytest.mark.parametrize(
    "strengths", [(1, 2, 7, 3, 3, 4), (1, 1, 7, 3, 3, 3), (0.1, 0.2, 0.3, 0.3, 0.2, 0.1)]
)
@pytest.mark.parametrize("run", [in_python, in_c, in_sqlite, in_duckdb])
def test_a_tie_between_sums_of_pulls_falls_as_in_the_model(run, strengths, tmp_path):
    model = with_formula("x", pd.DataFrame({"x": [0.0, 0, 0, 2, 2, 2]}), list("aaabbb"))
    table = pd.DataFrame({"x": [1.0]})
    for order in strengths, strengths[::-1]:
        model.model_.strengths[:] = order
        assert run(model, table, tmp_path)[0] == model.predict(table).tolist()


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_sql_adds_up_more_prototypes_than_an_expression_may_be_deep(run):
    table = pd.DataFrame({"x": np.arange(1100) / 100})
    model = with_formula("x", table, ["a"] * 1050 + ["b"] * 50, each=1050)
    proba = run(model, table[::500], None)[1]
    np.testing.assert_allclose(proba, model.predict_proba(table[::500]), atol=1e-12)


def test_the_first_of_equally_probable_classes_is_predicted(check):
    model = with_formula("x", pd.DataFrame({"x": [5.0, 0, 2]}), ["a", "b", "c"])
    model.model_.strengths[:] = 1
    check(model, pd.DataFrame({"x": [1.0, 3.5, 1e30, 2]}))


def test_truth_values_and_whole_numbers_are_categories_and_labels(check):
    table = pd.DataFrame({"smokes": [True, False] * 4, "stage": [1, 1, 2, 3] * 2})
    labels = [True, False, False, True, False, True, True, True]
    check(with_formula("mean(smokes, 3 * stage)", table, labels, categorical=list(table)), table)


def test_python_reads_categories_and_missing_values_as_the_model_does():
    table = pd.DataFrame(
        {"x": [0.0, 1, 2, 3], "code": ["7", "a", "007", None], "row": [1, 2, 2, 3]}
    )
    model = with_formula("mean(x, 2 * code, 3 * row)", table, list("abab"))
    new = pd.DataFrame(
        {"x": [pd.NA, 1, None], "code": ["07", pd.NA, "a"], "row": ["2", "3.0", "b"]}
    )
    exec(report.to_code(model, "python"), module := {})
    proba = [module["predict_proba"](row) for _, row in new.iterrows()]
    np.testing.assert_allclose(proba, model.predict_proba(new), atol=1e-12)


TEXT = {
    "python": in_python,
    "c": in_c,
    "sqlite": in_column("sqlite TEXT"),
    "duckdb": in_column("duckdb VARCHAR"),
}
LONG = 2**53


def column(values):
    return pd.DataFrame({"x": pd.Series(values, dtype=object)})


def found(run, known, values, folder=None, marks=()):
    """The known category that exported code takes each value for, or else "unseen"."""
    places = list(range(len(known)))
    model = with_formula("9 * x", pd.DataFrame({"x": places}), places, categorical=["x"])
    model.encoding_.categories[0] = pd.Index(known, dtype=object)
    model.encoding_.reading = Reading(tuple(marks))
    proba = np.array(run(model, column(values), folder)[1], float)
    return [known[row.argmax()] if row.max() > 0.99 else "unseen" for row in proba]


# The known categories, the model's marks, and the texts that each category is found for.
SPELLINGS = {
    "truth values": ([True, False], [], [["True", "tRUE", " 1", "1.0"], ["FALSE", "0", "-0.0"]]),
    "truth values as text": (["True", "False"], [], [["true", "1"], ["false ", "0.00"]]),
    "numbers": (
        [1, "2", 0.1, -30.0],
        [],
        [["1.00", "+1", "01", "1.", "'1'"], ["2.0", "2E0"], [".1", "0.10", "1e-1"], ["-3e+1"]],
    ),
    "accents and spaces": (
        ["caf\xe9", "Zoe\u0308 ", "2024-02-29"],
        [],
        [
            ["cafe\u0301", "\tcaf\xe9\r\n", "'caf\xe9'"],
            ["Zo\xeb", "\xa0Zoe\u0308\u3000"],
            ["2024-02-29 00:00:00", "2024-02-29T00:00:00.000"],
        ],
    ),
    "missing": (
        [None, "red"],
        ["-999", "n\xe9ant"],
        [[None, "", " ", "?", "NA", "<NA>", "-999.00", "ne\u0301ant"], ["red "]],
    ),
    "codes": (
        ["01002", "1.10", "12e345"],
        [],
        [["1002", "1002.0", "001002"], ["1.1"], [" 12e345"]],
    ),
    "near misses": (
        ["007", "7", "NA", None, "1.10", "1.1"],
        [],
        [["007", " 007"], ["7", "7.0", "07"], ["NA", "NA "], [None, "?"], ["1.10"], ["1.100"]],
    ),
    "an older model's spellings": (["1", "1.0"], [], [["1", "1.00", "1.0 "], ["1.0"]]),
    "long codes": (
        [LONG, LONG + 1, -LONG - 1, 10**20],
        [],
        [[f"{LONG}"], [f"{LONG + 1}", f"0{LONG + 1}.00"], [f"-{LONG + 1}"], ["1e+20"]],
    ),
}
STRANGERS = ["RED", "cafe", "yes", "Na", "-", ".", "e", "1e", "e1", ".e1", "1e+", "1-1", "+-1"]
STRANGERS += ["1.0.0", "1e0.0", "1e0e0", "0x1", "0_1", "1 1", "'", "-99", f"{LONG + 2}", f"{LONG}0"]


@pytest.mark.parametrize("case", SPELLINGS)
@pytest.mark.parametrize("language", TEXT)
def test_a_category_is_found_however_it_is_written(language, case, tmp_path):
    known, marks, texts = SPELLINGS[case]
    expected = [value for value, forms in zip(known, texts, strict=True) for _ in forms]
    values = [*itertools.chain(*texts), *STRANGERS]
    answer = found(TEXT[language], known, values, tmp_path, marks)
    assert answer == expected + ["unseen"] * len(STRANGERS)


@pytest.mark.parametrize(
    ("kind", "known", "values"),
    [
        ("duckdb BOOLEAN", ["True", "False"], [True, False]),
        ("duckdb BOOLEAN", [1, 0], [True, False]),
        ("sqlite BOOLEAN", ["TRUE", "FALSE"], [True, False]),
        ("duckdb INTEGER", ["01002", None, True], [1002, -999, 1]),
        ("sqlite INTEGER", ["01002", None, True], [1002, -999, 1]),
        ("duckdb DECIMAL(9, 3)", [1, 0.1, "2.5", None], ["1", "0.1", "2.5", "-999"]),
        ("duckdb DECIMAL(9, 2)", ["1.1", "1.10"], ["1.1"]),
        ("duckdb DECIMAL(38, 2)", [LONG + 1, LONG], [LONG + 1, LONG]),
        ("duckdb REAL", [0.1, 3, None], [0.1, 3, "NaN"]),
        ("duckdb REAL", [float(np.float32(0.1)), 0.2], [0.1, 0.2]),
        ("duckdb DOUBLE", [0.1 + 0.2, 0.3, 1e20], [0.1 + 0.2, 0.3, 1e20]),
        ("sqlite REAL", [0.1 + 0.2, 0.3, 1e20, 10**15], [0.1 + 0.2, 0.3, 1e20, 1e15]),
        ("sqlite INTEGER", [LONG + 1, LONG], [LONG + 1, LONG]),
        ("duckdb ENUM('7', '007')", ["007", "7"], ["007", "7"]),
        (
            "duckdb TIMESTAMP",
            ["2024-02-29", "2024-02-29 12:00:00"],
            ["2024-02-29", "2024-02-29 12:00"],
        ),
    ],
)
def test_sql_finds_categories_in_columns_of_any_type(kind, known, values):
    assert found(in_column(kind), known, values, marks=["-999"]) == known[: len(values)]


def test_python_finds_categories_of_any_type():
    known = ["True", "01002", 0.1, None, "2024-02-29"]
    values = [np.True_, 1002.0, Decimal("0.10"), pd.NaT, pd.Timestamp("2024-02-29")]
    assert found(in_python, known, values) == known


def assert_read_as(run, values, numbers, folder=None, around=0, is_time=False):
    """Require the answers for these numbers, of which NaN is a missing one. None is a refusal."""
    model = with_formula("0.01 * x", pd.DataFrame({"x": [around - 4e3, around + 4e3]}), ["a", "b"])
    model.model_.fills[:] = around + 17
    model.model_.rows[:] = [[around - 100], [around + 100]]
    expected = [
        [np.nan] * 2 if number is None else model.predict_proba(pd.DataFrame({"x": [number]}))[0]
        for number in numbers
    ]
    model.encoding_.reading, model.encoding_.times = Reading(("-999", "unknown")), [0] * is_time
    if run is in_python:
        for value in (v for v, number in zip(values, numbers, strict=True) if number is None):
            with pytest.raises(ValueError, match="Column 'x' must hold"):
                run(model, column([value]), folder)
        values = [v for v, number in zip(values, numbers, strict=True) if number is not None]
        expected = [row for row in expected if not np.isnan(row[0])]
    proba = np.array(run(model, column(values), folder)[1], float)
    np.testing.assert_allclose(proba, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("language", ["python", "sqlite", "duckdb"])
def test_numbers_are_read_from_text(language):
    numbers = {"1.5": 1.5, " -2e1 ": -20, "007": 7, "TRUE": 1, "false": 0, "-99": -99}
    numbers |= dict.fromkeys([None, "", "?", "None", "-999.00", " unknown"], np.nan)
    numbers |= dict.fromkeys(["tall", "1,5", "3 kg", "1e", "2024-02-29"])
    assert_read_as(TEXT[language], list(numbers), list(numbers.values()))


@pytest.mark.parametrize("run", [in_python, in_c, in_column("sqlite"), in_column("duckdb DOUBLE")])
def test_a_models_marks_are_missing_numbers(run, tmp_path):
    assert_read_as(run, [-999, -999.0, True, -99], [np.nan, np.nan, 1, -99], tmp_path)


def test_sqlite_reads_long_integers_as_numbers():
    numbers = [LONG + 1, LONG + 51]
    assert_read_as(in_column("sqlite INTEGER"), numbers, list(map(float, numbers)), around=LONG)


LEAP_DAY = 19782  # 2024-02-29


@pytest.mark.parametrize("language", ["python", "sqlite", "duckdb"])
def test_dates_are_read_from_text(language):
    days = {
        "2024-02-29": 0,
        " 2024-03-01": 1,
        "2023-12-31T06:00": -59.75,
        "2024-02-29 12:00:00": 0.5,
        "2024-02-29 00:00:43.2": 0.0005,
        "2024-02-29T18:00:00.000Z": 0.75,
        "2024-02-29 01:30:00+04:30": -0.125,
        "2024-02-29 21:00:00-06": 1.125,
        "19783.5": 1.5,
    } | dict.fromkeys([None, "NA", "-999"], np.nan)
    faults = ["2023-02-29", "2024-13-01", "2024-04-31", "29/02/2024", "2024-02-29 25:00"]
    faults += ["2024-02-29 noon", "2024-02-29 12:00:00.1.1", "2024-02-29x"]
    numbers = [LEAP_DAY + day for day in days.values()] + [None] * len(faults)
    assert_read_as(TEXT[language], [*days, *faults], numbers, around=LEAP_DAY, is_time=True)


@pytest.mark.parametrize("day", ["0001-01-01", "1900-03-01", "2000-02-29", "9999-12-31"])
def test_sql_counts_the_days_of_any_century(day):
    number = (date.fromisoformat(day) - date(1970, 1, 1)).days
    assert_read_as(TEXT["sqlite"], [day], [number], around=number, is_time=True)


@pytest.mark.parametrize(
    ("run", "value", "day"),
    [
        (in_column("duckdb DATE"), date(2024, 3, 1), 1),
        (in_column("duckdb TIMESTAMP"), datetime(2024, 2, 29, 6), 0.25),
        (in_column("duckdb INTEGER"), LEAP_DAY + 2, 2),
        (in_python, date(2024, 3, 1), 1),
        (in_python, datetime(2024, 2, 29, 6, tzinfo=UTC), 0.25),
        (in_python, pd.Timestamp("2024-02-29 21:00", tz="Asia/Tokyo"), 0.5),
        (in_python, np.datetime64("2024-02-29T06", "ns"), 0.25),
        (in_python, pd.Period("2024-03"), 1),
        (in_python, timedelta(days=LEAP_DAY, hours=6), 0.25),
        (in_python, LEAP_DAY + 2, 2),
        (in_c, LEAP_DAY + 2, 2),
    ],
)
def test_times_are_read_as_days(run, value, day, tmp_path):
    assert_read_as(run, [value, None], [LEAP_DAY + day, np.nan], tmp_path, LEAP_DAY, is_time=True)


@pytest.mark.parametrize("run", [in_python, in_sqlite, in_duckdb])
def test_a_frame_of_dates_gets_the_models_answers(run):
    table = pd.DataFrame({"seen": pd.date_range("2020-01-01", periods=6, freq="9h")})
    model = with_formula("seen", table, list("aaabbb"))
    np.testing.assert_allclose(run(model, table, None)[1], model.predict_proba(table), atol=1e-12)


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_sql_reads_columns_that_are_named_like_its_own(run):
    names = ["ROW", "Prediction", "id", "numbered", "shares", "p0", "exact", "number"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, len(names))), columns=names)
    model = with_formula(f"mean({', '.join(map(json.dumps, names))})", table, [True, False] * 4)
    labels, proba = run(model, table, None)
    assert labels == model.predict(table).tolist()
    np.testing.assert_allclose(proba, model.predict_proba(table), atol=1e-12)


def test_sqlite_reads_a_column_that_is_named_true():
    table = pd.DataFrame({"True": [0.0, 9]})
    query = report.to_code(with_formula('"True"', table, [True, False]), "sql")
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        assert pd.read_sql(query, database)["prediction"].tolist() == [True, False]


def test_sql_names_its_results_apart_from_the_tables_columns():
    table = pd.DataFrame(np.eye(3), columns=["Row", "PREDICTION", "P(a)"])
    query = report.to_code(with_formula("Row", table, list("abb")), "sql")
    with duckdb.connect(config={"threads": 1}) as database:
        names = list(database.register("data", table).execute(query).df())
    assert names == ["row'", *table, "prediction'", "p(a)'", "p(b)"]


@pytest.mark.parametrize("formula", ["age", "Age", "mean(age, Age)"])
def test_sql_refuses_a_column_whose_name_differs_from_another_only_in_case(formula):
    table = pd.DataFrame({"age": [0, 1], "Age": [1, 0], "x": [0, 1]})
    with pytest.raises(ValueError, match=r"cannot tell the columns '[aA]ge' and '[aA]ge' apart"):
        report.to_code(with_formula(formula, table, ["a", "b"]), "sql")
    assert in_duckdb(with_formula("9 * x", table, ["a", "b"]), table, None)[0] == ["a", "b"]


def test_a_model_that_the_command_fitted_on_dates_knows_that_they_are_days(tmp_path, capsys):
    table = pd.DataFrame({"x": [0, 1] * 20, "seen": pd.date_range("2020-01-01", periods=40)})
    table.assign(y=["early"] * 20 + ["late"] * 20).to_csv(tmp_path / "t.csv", index=False)
    flags = f"--keep seen --method prototypes --generations 0 --out {tmp_path}/m.json"
    assert main(["fit", str(tmp_path / "t.csv"), *flags.split()]) == 0
    assert "Give 'seen' in days" in capsys.readouterr().out
    model = load(tmp_path / "m.json")
    assert all("in days" in report.to_code(model, to) for to in ("python", "c", "sql"))
    with warnings.catch_warnings(action="error"):
        assert model.predict(table.iloc[[0, -1]]).tolist() == ["early", "late"]


def test_a_row_that_the_model_refuses_gets_no_label(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        operators = [Operator("f", "sqrt(9 - {0})"), Operator("g", "9 - {0}")]
    table, new = pd.DataFrame({"x": [0.0, 5]}), pd.DataFrame({"x": [1, 12, np.inf]})
    for formula in "f(x)", "g(x)", "x":
        model = with_formula(formula, table, ["a", "b"], operators)
        rows = new.drop(index=1) if formula == "x" else new
        for refused in rows[1:2], rows[-1:]:
            with pytest.raises(ValueError, match=r"NaN|negative|infinit"):
                model.predict(refused)
            with pytest.raises(ValueError, match="no valid distances"):
                in_python(model, refused, tmp_path)
        for run in in_sqlite, in_duckdb, in_c:
            labels, _ = run(model, rows, tmp_path)
            assert labels == [*model.predict(rows[:1]), *[None] * (len(rows) - 1)]


@pytest.mark.parametrize(
    ("run", "column"),
    [
        (in_sqlite, ["1.5", "", "NA", "1e0", "3"]),  # as SQLite imports a CSV file
        (in_duckdb, ["1.5", None, "nan", "1e0", "3"]),
        (in_duckdb, [Decimal("1.5"), None, None, Decimal(1), Decimal(3)]),
        (in_duckdb, np.float32([1.5, np.nan, np.nan, 1, 3])),
        (in_duckdb, [True, False]),
    ],
)
def test_sql_reads_numbers_from_columns_of_other_types(run, column):
    model, table = with_formula("x", X, y), pd.DataFrame({"x": column})
    numbers = NEW[: len(table)].assign(x=pd.to_numeric(table["x"], errors="coerce").astype(float))
    np.testing.assert_allclose(run(model, table, None)[1], model.predict_proba(numbers), atol=1e-9)


@pytest.mark.parametrize("run", [in_c, in_sqlite, in_duckdb])
def test_an_infinite_value_gets_no_label_though_the_formula_would_hide_it(run, tmp_path):
    table, new = pd.DataFrame(np.eye(2), columns=["u", "v"]), pd.DataFrame({"u": [np.inf], "v": 0})
    model = with_formula("min(u, v)", table, ["a", "b"])
    with pytest.raises(ValueError, match="infinit"):
        model.predict(new)
    with pytest.raises(ValueError, match="no valid distances"):
        in_python(model, new, tmp_path)
    assert run(model, new, tmp_path)[0] == [None]


def test_sql_squares_a_number_without_a_guard():
    query = report.to_code(with_formula("rms(x0, x1)", pd.DataFrame(np.eye(2)), ["a", "b"]), "sql")
    assert "(pow(t0, 2e0) + pow(t1, 2e0))" in query


def test_sqlites_work_grows_no_faster_than_the_rows():
    query = report.to_code(with_formula("mean(x, colour)", X, y, each=1), "sql")

    def work(rows):
        ticks = []
        with closing(sqlite3.connect(":memory:")) as database:
            awkward_table(rows, 0)[0].to_sql("data", database, index=False)
            database.set_progress_handler(lambda: ticks.append(1), 1000)
            database.execute(query).fetchall()
        return len(ticks)

    assert work(2000) < 11 * work(200)


def test_sqlite_refuses_a_table_that_lacks_a_column():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(with_formula("mean(x, colour)", X, y), NEW.drop(columns="colour"), None)


def test_what_cannot_be_written_is_refused_with_its_cause(wine, monkeypatch):
    twins = with_formula("mean(a, A)", pd.DataFrame({"a": [0, 1], "A": [1, 0]}), ["no", "y\0es"])
    with pytest.raises(ValueError, match="C cannot hold the NUL"):
        report.to_code(twins, "c")
    twins = with_formula("mean(a, A)", pd.DataFrame({"a": [0, 1], "A": [1, 0]}), ["no", "yes"])
    with pytest.raises(ValueError, match="cannot tell the columns 'a' and 'A' apart"):
        report.to_code(twins, "sql")
    with pytest.raises(ValueError, match="'python', 'c' or 'sql', not 'java'"):
        report.to_code(twins, "java")
    with pytest.raises(ValueError, match="needs its training rows"):
        report.to_code(KMeanClassifier().fit(*wine), "c")
    with pytest.raises(ValueError, match="Expected a fitted model"):
        report.to_sympy(PrototypeClassifier())
    monkeypatch.setitem(sys.modules, "sympy", None)
    with pytest.raises(ImportError, match="extra 'export'"):
        report.to_code(twins, "python")


def test_the_command_writes_python_that_runs_alone(tmp_path, capsys):
    model, file = with_formula(FORMULAS["mean"], X, y), tmp_path / "model.json"
    save(model, file)
    assert main(["export", str(file), "--to", "python", "--out", str(tmp_path / "m.py")]) == 0
    assert (tmp_path / "m.py").read_bytes().isascii()
    row = dict(zip(X, cells(X)[0], strict=True))
    script = f"import sys; sys.path.append('.'); import m; print(ascii(m.predict({row!a})))"
    alone = [sys.executable, "-I", "-S", "-c", script]  # without any installed package
    printed = subprocess.check_output(alone, cwd=tmp_path, text=True)
    assert printed.strip() == ascii(model.predict(X[:1]).item())
    for language, text in ("sql", report.to_code(model, "sql")), ("latex", report.to_latex(model)):
        assert main(["export", str(file), "--to", language]) == 0
        assert capsys.readouterr().out == text
    assert main(["export", str(file), "--to", "c", "--out", str(file)]) == 1
    assert "would overwrite" in capsys.readouterr().err


def value_of(expression, **rows):
    """An expression's value, given for each suffix a row by name."""
    known = {f"{name}_{suffix}": v for suffix, row in rows.items() for name, v in row.items()}
    symbols = list(expression.free_symbols)
    return sympy.lambdify(symbols, expression, "math")(*(known[s.name] for s in symbols))


def test_sympy_measures_what_the_model_does():
    angle = Difference("minimum(abs({a} - {b}), 3 - abs({a} - {b}) % 3)")
    cap = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)})
    operators = [*DistanceSet(1).readable[:-1], cap]
    table = X.dropna().assign(colour=lambda table: pd.factorize(table["colour"])[0]).iloc[:8, :4]
    formula = (
        f"rms(cap(select, 2), 0.3 * colour, max({QUOTED}, [x / select ** 2], [log(x) + x ** 0.5]))"
    )
    options = {"operators": operators, "differences": {ODD: angle}}
    model = KMeanClassifier(1, distance=formula, categorical_features=["colour"], **options)
    found = report.to_sympy(model.fit(table, list("abababab")))
    assert list(found) == ["a", "b"]
    rows = table.to_dict("records")
    distances = [value_of(found["a"], a=rows[0], b=row) for row in rows[1:]]
    np.testing.assert_allclose(distances, model.pairwise(table[:1], table[1:])[0], rtol=1e-12)


@pytest.mark.parametrize("name", _FUNCTIONS)
def test_sympy_knows_every_function(name):
    first = {"arccosh": "{0} + 1", "arctanh": "{0} / 2", "fmod": "-1 - {0}"}.get(name, "{0}")
    first = "{0} + 2" if name.startswith("log") else first
    operator = Operator("f", f"{name}({', '.join([first, '0.5', '2'][: _FUNCTIONS[name]])})")
    pset = DistanceSet(["x"], operators=[operator])
    tree = pset.parse("f(x)")
    a, b = sympy.symbols("x_a x_b", real=True)
    found = report.to_sympy(tree).subs({a: 0.9, b: 0.2})
    assert float(found) == pytest.approx(pset.pairwise(tree, [[0.9]], [[0.2]]).item())


def test_sympy_gives_a_composites_formula():
    pset = CombinerSet(["knn", "naive Bayes"], columns=["age"])
    tree = pset.parse('where([log(age)] > 4, knn(T) / 0.5, exp("naive Bayes"(0.2)))')
    expression = report.to_sympy(tree)
    for age in 30, 70:
        known = {"knn": 0.9, "naive Bayes": 0.3, "T": 0.4, "age_a": age}
        found = expression.subs({symbol: known[symbol.name] for symbol in expression.free_symbols})
        assert float(found) == pytest.approx(pset.evaluate(tree, [[0.9, 0.3]], 0.4, X=[[age]])[0])


def shape(formulas, is_formula):
    if isinstance(formulas, dict):
        return {key: shape(part, is_formula) for key, part in formulas.items()}
    if isinstance(formulas, list):
        return [shape(part, is_formula) for part in formulas]
    return isinstance(formulas, is_formula)


def test_sympy_follows_the_formulas_of_every_kind_of_model():
    flowers, species = read_table("iris")
    quick = {"generations": 1, "population_size": 4, "random_state": 0}
    for model in (
        with_formula("x", X, y),
        DistanceForestRegressor(n_estimators=2, **quick).fit(flowers[::3], flowers.iloc[::3, 0]),
        CompositeClassifier.paper(**quick).fit(flowers[50:], species[50:]),
        RegionalClassifier(estimator=DistanceTreeClassifier(**quick), random_state=0).fit(
            flowers, species
        ),
    ):
        assert shape(report.to_sympy(model), sympy.Expr) == shape(model.formulas_, str)


def test_a_composites_expression_has_no_guard_that_its_scores_cannot_need():
    model = CompositeClassifier({"a": KMeanClassifier(1), "b": KMeanClassifier(2)}, generations=0)
    combiners = model.fit(np.arange(20)[:, None], np.arange(20) > 9).model_.combiners
    combiners[True] = replace(combiners[True], tree=combiners[True].pset.parse("3 * a + b"))
    a, b, T = sympy.symbols("a b T", real=True)
    assert report.to_sympy(model)[True] == 3 * a + b - 4 * T
