"""A value means the same whichever way it arrives."""

import io
import re
import sqlite3
import sys
import unicodedata
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prototype_models import with_formula

from evoknn import (
    CompositeClassifier,
    DistanceTreeClassifier,
    KMeanClassifier,
    PrototypeClassifier,
    RegionalClassifier,
    load,
    read_table,
    report,
    save,
)
from evoknn.cli import main
from evoknn.values import finder, identity

QUICK = ["--generations", "0", "--quiet"]
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def write(name, encoding="utf-8", separator=",", **columns):
    """A file with each column's cells over and over, in 24 rows."""
    cells = [np.resize(np.array(values, object), 24) for values in columns.values()]
    lines = [list(columns), *zip(*cells, strict=True)]
    Path(name).write_text("\n".join(separator.join(map(str, line)) for line in lines), encoding)
    return name


def fitted(path, *flags):
    assert main(["fit", path, "--out", "m.json", *QUICK, *flags]) == 0
    return load("m.json")


def predicted(path, *flags):
    assert main(["predict", "m.json", str(path), "--out", "p.csv", *flags]) == 0
    return pd.read_csv("p.csv")


KINDS = [
    [True, np.True_, "True", "TRUE", " true", 1, 1.0, "1", "1.0", "+1", Decimal("1.00")],
    [False, "FALSE", 0, -0.0, "0.00"],
    [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT")],
    [COMPOSED, DECOMPOSED, f" {COMPOSED} "],
    [0.1, "0.1", np.float32(0.1), Decimal("0.10")],
    [date(2024, 2, 1), "2024-02-01", pd.Timestamp("2024-02-01"), "2024-02-01T00:00:00"],
    [2**53 + 1, "9007199254740993", np.int64(2**53 + 1)],
    *([near] for near in (2**53, "01", "001", "0.10", "1e0", "T", "yes", "NA", "Café", "cafe")),
]


def test_spellings_of_one_value_share_an_identity_and_near_misses_do_not():
    identities = [set(map(identity, kind)) for kind in KINDS]
    assert [len(found) for found in identities] == [1] * len(KINDS)
    assert len(set.union(*identities)) == len(KINDS)


@pytest.mark.parametrize(
    ("known", "value", "place"),
    [
        (["01002", "20095"], 1002, 0),
        ([7, 8], "008", 1),
        (["007", "7"], 7, 1),
        (["007", "07"], 7, -1),
        (["2.50", "x"], 2.5, 0),
        (["1.1", "1.10"], "1.10", 1),
        ([0.1, 0.2], float(np.float32(0.2)), 1),
        (["low", "None"], np.nan, 1),
        (["NA", None], np.nan, 1),
        (["NA", None], "NA", 0),
        (["a", None], "?", 1),
        (["a", None], "-999.0", 1),
        (["a", "b"], None, -1),
        (["Yes", None, "No"], False, 2),
        (["F", "M"], 0, -1),
        (["08:00", "09:30"], time(9, 30), 1),
    ],
)
def test_a_value_that_a_reader_has_changed_is_found_if_it_is_beyond_doubt(known, value, place):
    assert finder(known, marks=["-999"])(value) == place


@pytest.mark.parametrize("flags", [[], ["--categorical", "paid"], ["--method", "prototypes"]])
def test_truth_values_are_the_same_in_a_file_and_in_a_frame(flags):
    path = write("t.csv", paid=["True", "False"], n=[1.5, 2.5, 3.5], label=["in", "out"])
    model, frame = fitted(path, *flags), pd.read_csv(path)
    assert model.score(frame.drop(columns="label"), frame["label"]) == 1
    new = write("new.csv", paid=["TRUE", "false", "1", "0.0"], n=[2])
    assert predicted(new)["prediction"].tolist() == ["in", "out"] * 12


def test_truth_values_as_labels_are_those_of_pandas():
    path = write("t.csv", n=[1.5, 7.5, 1.25, 7.25], sick=["TRUE", "FALSE", "true", "False"])
    model, frame = fitted(path), pd.read_csv(path)
    assert model.predict(frame[["n"]]).tolist() == frame["sick"].tolist()
    assert fitted(path, "--method", "composite", "--positive", "FALSE").pos_label is False


def test_a_word_beside_truth_values_makes_categories():
    X, _ = read_table(
        write("t.csv", a=["true", "False", "TRUE"] * 7 + ["unsure"], label="xy"[:1]), 1
    )
    assert sorted(X["a"].cat.categories) == ["False", "true", "unsure"]


def test_numbers_among_categories_are_matched_as_numbers():
    fitted(write("t.csv", floor=["1", "2", "3.0", "roof"], label=list("abab")))
    new = write("new.csv", floor=["1.0", "2.00", "3"], other=[0])
    assert predicted(new)["prediction"].tolist() == list("aba") * 8


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["0", "1", "0.0", "1.0"], [0, 1]),
        (["+1", "-1", "1.000e+00", "-1.0"], [-1, 1]),
        (["2.5", "3", "2.50", "3.0"], ["2.5", "3"]),
        ([COMPOSED, "tea", DECOMPOSED, "tea"], [COMPOSED, "tea"]),
        (["1", "many", "1.0", "many"], ["1", "many"]),
        (["007", "7"], ["007", "7"]),
        (["v1", "1.1", "1.10"], ["1.1", "1.10", "v1"]),
    ],
)
def test_one_label_is_one_class(cells, labels):
    _, y = read_table(write("t.csv", n=range(5), label=cells))
    assert sorted(y.unique()) == labels


def test_labels_and_groups_in_python_have_the_same_identity():
    X, y = [[0], [1], [8], [9]], [COMPOSED, DECOMPOSED, "1", "1.0"]
    model = KMeanClassifier(1, class_weight={DECOMPOSED: 2, 1: 1})
    with pytest.warns(UserWarning, match="one class in several ways"):
        model.fit(X, y, groups=["3", "4", "3.0", "4"])
    assert model.classes_.tolist() == ["1", COMPOSED]
    assert model.model_.data.groups.tolist() == [0, 1, 0, 1]
    assert model.model_.data.weights.tolist() == [2, 2, 1, 1]
    assert model.score(X, [DECOMPOSED, "tea", "1.0", "1"]) == 0.75
    assert model.kneighbors([[0]], 1, label=1)[1].item() == 2


def test_leading_zeros_make_a_code():
    path = write("t.csv", zip=["00501", "90210", "02134"], label=list("aba"))
    X, _ = read_table(path)
    assert sorted(X["zip"].cat.categories) == ["00501", "02134", "90210"]
    frame = pd.read_csv(path)
    assert frame["zip"].dtype == int
    assert fitted(path).score(frame[["zip"]], frame["label"]) == 1
    assert read_table(path, numeric="zip")[0]["zip"][0] == 501


@pytest.mark.parametrize(
    "cells",
    [
        [f"{hour * 7 % 24:02}" for hour in range(18)],
        [f"{amount * 37:05}" for amount in range(24)],
        ["0.5", "00.25", "0"],
        ["0", "10", "100"],
    ],
)
def test_padded_amounts_stay_numbers(cells):
    X, _ = read_table(write("t.csv", a=cells, label=list("xy")))
    assert X["a"].tolist()[: len(cells)] == list(map(float, cells))


@pytest.mark.parametrize("method", ["tree", "forest", "prototypes", "composite"])
def test_a_model_keeps_its_marks(method):
    columns = {"level": [1.5, -999, 2.5, 6.5, "-999.0", 7], "kind": ["p", "q", "none", "p"]}
    path = write("t.csv", **columns, label=["low", "high", "low", "high", "high", "high"])
    model = fitted(path, "--missing", "-999", "none", "--method", method)
    expected = model.predict_proba(pd.read_csv(path, na_values=[-999, "none"]))
    assert predicted(path, "--proba").iloc[:, 1:].to_numpy() == pytest.approx(expected)
    assert model.predict_proba(pd.read_csv(path)) == pytest.approx(expected)
    assert model.predict_proba(pd.read_csv(path, dtype=str)) == pytest.approx(expected)


@pytest.mark.parametrize("word", ["na", "Null", "none", "NONE", "n/A", "-"])
def test_a_word_for_a_missing_number_is_one_in_a_frame_too(word):
    path = write("t.csv", level=[1.5, word, 2.5, 6.5, 3.5, 7], label=list("aaabab"))
    X, y = read_table(path)
    assert X["level"].isna().any()
    model, frame = KMeanClassifier().fit(X, y), pd.read_csv(path)[["level"]]
    assert np.array_equal(model.predict_proba(frame), model.predict_proba(X))


def test_a_mark_spares_truth_values_and_a_frame_that_was_rescaled():
    path = write("t.csv", a=[0, 2, 3, 5], b=[True, False, True], label=list("xy"))
    X, y = read_table(path, missing=[0])
    assert X.isna().sum().tolist() == [6, 0]
    rows = KMeanClassifier().fit(X - X.min(), y).model_.data.features
    assert np.isnan(rows).sum(axis=0).tolist() == [6, 0]


def test_the_models_of_regions_keep_the_marks():
    path = write("t.csv", a=[1, -9, 2, 6, -9, 7], label=list("lhlhhh"))
    model = RegionalClassifier(random_state=0).fit(*read_table(path, missing=[-9]))
    assert model.predict(pd.read_csv(path)).tolist() == list("lhlhhh") * 4


def test_a_model_fitted_in_python_keeps_how_its_file_was_read():
    columns = {"day": ["13.01.2024", "14.02.2024"], "mass": ["1,5", "-1"], "town": ["Омск", "Уфа"]}
    path = write("t.csv", "cp1251", ";", **columns, label=list("ab"))
    X, y = read_table(path, keep="day", missing=[-1], encoding="cp1251")
    distance = "mean(day, mass, town)"
    save(model := KMeanClassifier(1, distance=distance).fit(X[:20], y[:20]), "m.json")
    columns = {"day": ["01.02.2024"], "mass": ["1,250", "-1"], "town": ["Уфа"]}
    clean = {"day": pd.Timestamp("2024-02-01"), "mass": [1.25, np.nan] * 12, "town": "Уфа"}
    expected = model.predict_proba(pd.DataFrame(clean))
    new = write("new.csv", "cp1251", ";", **columns)
    assert predicted(new, "--proba").iloc[:, 1:].to_numpy() == pytest.approx(expected)
    text = pd.read_csv(new, sep=";", encoding="cp1251")
    assert load("m.json").predict_proba(text) == pytest.approx(expected)
    # A file that shows its own ways is believed.
    own = write("own.csv", day=["02/01/2024", "01/13/2024"], mass=["1.25"], town=["Уфа"])
    assert predicted(own, "--proba").iloc[0, 1:].tolist() == pytest.approx(expected[0])


def test_a_mark_that_pandas_does_not_know_leaves_numbers_numbers():
    path = write("t.csv", a=[1.5, "?", 3, 4.5], code=["01", "?", "02"], label=list("xy"))
    (X, y), frame = read_table(path), pd.read_csv(path).drop(columns="label")
    ours, theirs = (KMeanClassifier().fit(table, y).pairwise(table) for table in (X, frame))
    assert ours == pytest.approx(theirs)


def test_the_frame_of_the_training_file_may_keep_its_other_columns():
    columns = {"id": range(24), f" {DECOMPOSED}": [1.5, 8.5], "grade": ["None", "Low", "Low"]}
    path = write("t.csv", **columns, label=list("xy"))
    model, (X, y) = fitted(path), read_table(path)
    assert model.predict(pd.read_csv(path)).tolist() == y.tolist()
    model = KMeanClassifier(1).fit(X, y)
    assert model.pairwise(pd.read_csv(path), X).diagonal().tolist() == [0] * 24
    with pytest.raises(ValueError, match="unseen at fit time"):
        model.predict(X.assign(stranger=1))


@pytest.mark.parametrize(
    "model",
    [
        KMeanClassifier(),
        PrototypeClassifier(generations=0),
        CompositeClassifier([KMeanClassifier()]),
    ],
)
def test_a_column_of_mostly_unseen_values_is_named(model, recwarn):
    X = pd.DataFrame({"colour": ["red", "blue"] * 20, "mass": np.arange(40) % 7 + 10.0})
    save(model.fit(X, [0, 1] * 20), "m.json")
    model = load("m.json")
    model.predict(X.assign(colour=["red", "blue", "pink", None] * 10))
    assert not recwarn.list
    with pytest.warns(UserWarning, match="'colour' were.* never seen.*'RED'"):
        model.predict(X.assign(colour=X["colour"].str.upper()))
    if not isinstance(model, PrototypeClassifier):  # which keeps no ranges
        with pytest.warns(UserWarning, match="'mass' were never seen.*10 to 16"):
            model.predict(X.assign(mass=X["mass"] / 100))


def test_categories_that_a_prototype_model_has_dropped_draw_no_warning(recwarn):
    X = pd.DataFrame({"town": ["a"] * 20 + list("bcdefghijk") * 4, "size": np.arange(60) % 5})
    PrototypeClassifier(generations=0, random_state=0).fit(X, X["town"] == "a").predict(X)
    assert not recwarn.list


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
@pytest.mark.parametrize("model", [KMeanClassifier(), RegionalClassifier(random_state=0)])
def test_arrow_and_polars_are_read_as_pandas_is(make, model):
    days = [date(2024, 1, 1) + timedelta(3 * i) if i % 7 else None for i in range(24)]
    codes = [2**60, 2**60 + 1, None] * 8
    columns = {"day": days, "wait": [timedelta(hours=i % 5) for i in range(24)], "code": codes}
    frame, y = pd.DataFrame(columns, dtype=object), [0, 1, 1] * 8
    model.set_params(categorical_features=["code"])
    expected = model.fit(frame, y).predict_proba(frame)
    assert model.fit(make(columns), y).predict_proba(make(columns)) == pytest.approx(expected)
    assert len(model.encoding_.categories[2]) == 3


def test_what_a_database_makes_of_words_and_times_is_found_by_exported_sql():
    path = write("t.csv", smokes=["yes", "no", ""], at=["08:00", "09:30"], label=list("abcd"))
    X, y = read_table(path)
    model = with_formula("rms(smokes, at)", X, y, categorical=())
    with closing(duckdb.connect()) as database:
        database.execute(f"CREATE TABLE data AS FROM '{path}'")
        found = [row[-4:] for row in database.execute(report.to_code(model, "sql")).fetchall()]
        typed = database.execute("FROM data").df().drop(columns="label")
    assert np.array(found) == pytest.approx(model.predict_proba(X))
    assert model.predict_proba(typed) == pytest.approx(model.predict_proba(X))
    assert KMeanClassifier().fit(typed[["at"]], y).pairwise(typed[["at"]][:2]).sum() == 2


def test_labels_that_are_taken_for_one_are_named(caplog):
    read_table(path := write("t.csv", n=range(5), label=["1.1", "1.10", "1.2"]))
    assert "the spellings '1.1', '1.10' make fewer classes" in caplog.text
    assert read_table(path, categorical="label")[1].nunique() == 3


def test_the_last_date_is_read():
    last = (date.max - date(1970, 1, 1)).days
    X, y = read_table(
        write("t.csv", end=["9999-12-31", "01/13/1970"], label=list("ab")), keep="end"
    )
    assert X["end"].tolist()[:2] == [last, 12]
    model = KMeanClassifier(1).fit(X, y)
    for end in date.max, datetime(9999, 12, 31), "9999-12-31":
        assert model.kneighbors(pd.DataFrame({"end": [end]}, dtype=object), 1)[0] == 0
    rows = "9999-12-31,a\n1970-01-13,b\n"
    head = "@relation r\n@attribute end date yyyy-MM-dd\n@attribute c {a,b}\n@data\n"
    Path("t.arff").write_text(head + rows)
    assert read_table("t.arff", keep="end")[0]["end"].tolist() == [last, 12]


def test_each_copy_flag_counts():
    fitted(path := write("t.csv", a=[1, 2], b=[3, 4, 5], label=list("xy")))
    assert list(predicted(path, "--copy", "a", "--copy", "b")) == ["a", "b", "prediction"]


def test_the_command_prints_any_letter_to_a_stream_that_lacks_it(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252"))
    fitted(write("t.csv", 长度=[1.5, 7.5], label=["好", "坏"]))
    assert re.search(rb"Distance to .u574f, .u597d\s+.*u957f.u5ea6", raw.getvalue())


def test_an_explanation_and_predictions_suit_a_stream_that_lacks_their_letters(monkeypatch):
    model, raw = fitted(path := write("t.csv", 长度=[1.5, 7.5], label=["好", "坏"])), io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw, "cp1252", write_through=True))
    print(model.explain([1.5]))
    assert rb"Predicts \u597d" in raw.getvalue()
    assert main(["predict", "m.json", path]) == 0
    assert raw.getvalue().decode().split()[-2:] == ["好", "坏"]


# One table by every road.


def random_table(seed, rows=60):
    """Columns of every kind, each with a part in the label, and all but `count` with gaps."""
    rng = np.random.default_rng(seed)
    pools = {
        "size": np.round(rng.normal(size=30), 3).tolist(),
        "count": list(range(-3, 9)),
        "paid": [True, False],
        "drink": [COMPOSED, "tea", "O'Brien, Jr.", "#ff0000"],
        "floor": ["1", "2", "roof"],
        "zip": ["00501", "02134", "90210"],
        "day": [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 900, 30)],
    }
    columns, score = {}, 0
    for name, pool in pools.items():
        drawn, is_gap = (
            rng.integers(len(pool), size=rows),
            rng.random(rows) < 0.1 * (name != "count"),
        )
        columns[name] = [None if gap else pool[at] for at, gap in zip(drawn, is_gap, strict=True)]
        score += drawn / len(pool)
    labels = [[False, True], [3, 7], ["no", "yes"]][seed % 3]
    return columns, [labels[high] for high in (score > np.median(score)).tolist()]


def roads(columns, y):
    """The rows as each reader and library gives them, and the files among those."""
    arrow = pa.table(columns)
    whole = pd.DataFrame(columns, dtype=object).assign(label=y)
    whole.to_csv("t.csv", index=False)
    whole.to_excel("t.xlsx", index=False)
    pl.DataFrame(columns | {"label": y}).write_parquet("t.parquet")
    files = {name: read_table(name, keep="day") for name in ("t.csv", "t.xlsx", "t.parquet")}
    frames = {
        "pandas": arrow.to_pandas(),
        "nullable": arrow.to_pandas(date_as_object=False).convert_dtypes(),
        "backed by arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.DataFrame(columns),
        "arrow": arrow,
    }
    return files | {name: (frame, y) for name, frame in frames.items()}, list(files)


def by_sql(database, code):
    return np.array([row[-2:] for row in database.execute(code).fetchall()])


@pytest.mark.parametrize("seed", range(6))
def test_one_table_gives_the_same_answers_by_every_road(seed):
    columns, y = random_table(seed)
    tables, files = roads(columns, y)
    # These readers change the values: 00501 becomes 501, and a date stays text.
    careless = [
        pd.read_csv("t.csv"),
        pd.read_excel("t.xlsx", engine="openpyxl"),
        pd.read_csv("t.csv", dtype=str),
    ]
    careless = [*(t.drop(columns="label") for t in careless), pl.read_csv("t.csv").drop("label")]
    careless.append(careless[0].assign(drink=careless[0]["drink"].str.normalize("NFD")))
    formula = "mean(size, 0.3 * count, paid, drink, floor, zip, 0.004 * day)"
    model = [
        KMeanClassifier(distance=formula),
        DistanceTreeClassifier(generations=0, random_state=0),
        PrototypeClassifier(generations=0, random_state=0),
    ][seed // 2]
    expected = model.fit(*tables["pandas"]).predict_proba(tables["pandas"][0])
    assert len(np.unique(expected[:, 0])) > 2
    for name, table in tables.items():
        save(model.fit(*table), "m.json")
        loaded = load("m.json")
        assert loaded.classes_.tolist() == sorted(set(y)), name
        for X in *(X for X, _ in tables.values()), *careless:
            assert loaded.predict_proba(X) == pytest.approx(expected), name
        for file in files:
            assert predicted(file, "--proba").iloc[:, 1:].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("road", ["t.csv", "t.xlsx", "t.parquet", "pandas", "polars", "arrow"])
def test_exported_code_gives_the_same_answers_by_every_road(road):
    columns, y = random_table(len(road))
    X, y = roads(columns, y)[0][road]
    formula = "rms(size, 0.3 * count, paid, drink, floor, zip, 0.004 * day)"
    model = with_formula(formula, X, y, categorical=())
    expected = model.predict_proba(X)
    exec(report.to_code(model, "python"), module := {})
    csv = pd.read_csv("t.csv")
    for rows in pa.table(columns).to_pylist(), csv.to_dict("records"):
        assert np.array(list(map(module["predict_proba"], rows))) == pytest.approx(expected)
    sql = report.to_code(model, "sql")
    for source in "t.csv", "t.parquet":
        with closing(duckdb.connect()) as database:
            database.execute(f"CREATE TABLE data AS FROM '{source}'")
            assert by_sql(database, sql) == pytest.approx(expected)
    with closing(sqlite3.connect(":memory:")) as database:
        csv.to_sql("data", database, index=False)
        assert by_sql(database, sql) == pytest.approx(expected)
