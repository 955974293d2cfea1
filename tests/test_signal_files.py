"""Signals, places, cycles and vectors in files, in the command and in comparisons."""

import gzip
import re
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables_on_disk import write

from evoknn import Cycle, KMeanClassifier, Place, Signal, Vector, compare, load, read_table, save
from evoknn.cli import main
from evoknn.comparison.folds import hold_out
from evoknn.comparison.methods import CLASSIFIERS
from evoknn.comparison.points import Points

NAN = np.nan
QUICK = "--generations 0 --population-size 4 --quiet"
TS = "@problemName t\n@classLabel true up down\n@data\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """The output of a command that must succeed; or with `fails`, its message."""

    def run(command, fails=False):
        status = main(command.split())
        out, err = capsys.readouterr()
        assert status == fails, err
        return err if fails else out

    return run


def assert_cells(column, expected):
    np.testing.assert_equal([cell if cell is None else list(cell) for cell in column], expected)


def waves(rows=24, points=16, channels=1, seed=0):
    """By case, channel and time, slow and quick waves; and which each is, as 1 or 2."""
    rng, y = np.random.default_rng(seed), 1 + np.arange(rows) % 2
    phases = rng.uniform(0, 6, (rows, channels, 1))
    X = np.sin(0.6 * y[:, None, None] * np.arange(points) + phases)
    return (X + rng.normal(0, 0.3, X.shape)).round(3), y


def ucr(name, X, y):
    np.savetxt(name, np.column_stack([y, X[:, 0]]), "%g", "\t")
    return name


def ts(name, X, y=None, tag="@classLabel true 1 2"):
    cases = [":".join(",".join(map(str, channel)) for channel in case) for case in X]
    lines = cases if y is None else map("{}:{}".format, cases, y)
    return write("\n".join(["@classLabel false" if y is None else tag, "@data", *lines]), name)


def predictions(out):
    return pd.read_csv(StringIO(out))["prediction"].tolist()


# .ts


@pytest.mark.parametrize("name", ["t.ts", "t.TS.gz", "t.txt"])
def test_ts_with_channels_gaps_and_unequal_lengths(name):
    text = (
        "# About\r\n% it\r\n@PROBLEMNAME a b\r\n@timestamps False\r\n@Dimensions 2\r\n"
        "@equalLength false\r\n@classLabel TRUE Up down\r\n@Data\r\n\r\n"
        "1,2,3:4, ?,6e1:Up\r\n# between\r\n-1,NaN:?: down \r\n7:8:up\r\n9:9:?\r\n"
    ).encode("utf-8-sig")
    X, y = read_table(write(gzip.compress(text) if name.endswith("gz") else text, name))
    assert list(X) == ["x0", "x1"]
    assert_cells(X["x0"], [[1, 2, 3], [-1, NAN], [7]])
    assert_cells(X["x1"], [[4, NAN, 60], None, [8]])
    assert y.tolist() == ["Up", "down", "Up"]


def test_ts_declares_its_task():
    cases = "".join(f"1,2:{n}\n" for n in range(20))
    assert read_table(write(f"@classLabel true\n@data\n{cases}", "t.ts"))[1].dtype == int
    path = write("@classLabel false\n@targetLabel true\n@data\n" + "1,2:1\n3,4:0\n" * 9, "t.ts")
    assert read_table(path)[1].dtype == float
    assert read_table(path, task="classification")[1].dtype == int


def test_a_mark_of_the_users_is_a_gap():
    X, _ = read_table(write(TS + "1,-999.0,3:up\n1,2,3:down", "t.ts"), missing=[-999])
    assert_cells(X["x0"], [[1, NAN, 3], [1, 2, 3]])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TS + "1,2:up\n1,x:up", "line 5 .*'x' is not a number"),
        (TS + "1,inf:up", "line 4 .*'inf' is not a finite"),
        (TS + "1,2:up\n1,2:3,4:up", r"line 5 .*2 channel\(s\), not 1"),
        (TS + "1,2:up\n1,2", "line 5 .*no target"),
        (TS + "1,2:left", "line 4 .*'left' is not among 'up', 'down'"),
        (TS + "(0,1),(1,2):up", "line 4 .*time stamps"),
        (TS, "no cases"),
        ("@timeStamps true\n" + TS, "line 1 .*@timeStamps true"),
        ("@dimensions 3\n" + TS + "1:2:up", r"line 5 .*2 channel\(s\), not 3"),
        ("@equalLength true\n@seriesLength 3\n" + TS + "1,2:up", "line 6 .*2 points, not 3"),
        ("@equalLength maybe\n" + TS, "line 1 .*true or false"),
        ("@serieslenght 3\n" + TS, "line 1 .*did you mean '@serieslength'"),
        ("@classLabel true a\n1,2:a", "line 2 .*@data"),
        ("@problemName t\n@data\n1,2:a", "line 2 .*neither @classLabel"),
        ("@targetLabel true\n@data\n1,2:a", "line 3 .*'a' is not a number"),
        ("@classLabel false\n@data\n1,2\n3,4", "only signals"),
    ],
)
def test_a_faulty_ts_file_is_told_by_line_and_cause(text, reason):
    with pytest.raises(ValueError, match=reason):
        read_table(write(text, "t.ts"))


# UCR


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("A_TRAIN.tsv", "-1\t0.5\t2\t3\n1\t4\t5\tNaN\n"),
        ("A_TEST", "-1,0.5,2,3\n1,4,5,NaN\n"),
        ("A_TRAIN.txt", "  -1.0000000e+00   5.0e-01  2  3\n   1.0000000e+00  4  5  NaN\n"),
        ("A_TRAIN.tsv", "-1\t0,5\t2\t3\r\n1\t4\t5\t\r\n"),
    ],
)
def test_ucr_has_its_label_first_and_loses_its_padding(name, text, caplog):
    X, y = read_table(write(text, name))
    assert (list(X), y.tolist()) == (["x0"], [-1, 1])
    assert_cells(X["x0"], [[0.5, 2, 3], [4, 5]])
    assert "UCR archive's layout" in caplog.text
    with ZipFile("a.zip", "w") as archive:
        archive.write(name, f"A/{name}")
    assert_cells(read_table("a.zip")[0]["x0"], [[0.5, 2, 3], [4, 5]])


def test_where_ucr_has_gaps_a_last_nan_may_be_one():
    X, _ = read_table(write("1\t1\tNaN\t3\n2\t4\t5\tNaN\n", "A_TRAIN.tsv"))
    assert_cells(X["x0"], [[1, NAN, 3], [4, 5, NAN]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("my_TRAIN.tsv", "a\tb\tc\n1\t2\t0\n3\t4\t1\n"),
        ("my_TRAIN.tsv", "1\t2\tyes\n3\t4\tno\n"),
        ("my_TRAIN.tsv", "1\t2\t0\n3.5\t4\t1\n"),
        ("my_train.tsv", "1\t2\t0\n3\t4\t1\n"),
        ("my_TRAIN.csv", "1,2,0\n3,4,1\n"),
    ],
)
def test_other_tables_stay_ordinary(name, text):
    assert read_table(write(text, name), -1)[0].dtypes.tolist() == [float, float]


@pytest.mark.parametrize(
    ("line", "reason"),
    [("2\t1\tx\t3", "'x', not a finite number, on line 3"), ("2\t1\t2", "Line 3 .* 3 values")],
)
def test_a_faulty_ucr_file_is_told_by_line_and_cause(line, reason):
    with pytest.raises(ValueError, match=reason):
        read_table(write(f"1\t1\t2\t3\n2\t4\t5\t6\n{line}\n1\t7\t8\t9\n", "A_TRAIN.tsv"))


def test_a_stray_word_in_the_first_row_does_not_make_ucr_a_plain_table():
    with pytest.raises(ValueError, match="'#DIV/0!', not a finite number, on line 1"):
        read_table(write("1\t#DIV/0!\t2\n2\t4\t5\n1\t7\t8\n", "A_TRAIN.tsv"), header=False)


def test_the_archives_own_files(data_folder):
    path = data_folder / "signals" / "GunPoint_TRAIN.tsv.gz"
    X, y = read_table(path)
    np.testing.assert_array_equal(np.column_stack([y, np.stack(X["x0"])]), np.loadtxt(path))
    X, y = read_table(data_folder / "signals" / "JapaneseVowels_TRAIN.ts.gz")
    assert (X.shape, y.nunique(), X["x0"][0][0]) == ((270, 12), 9, 1.860936)
    assert X["x11"].map(len).agg(["min", "max"]).tolist() == [7, 26]


# Parquet, and the set that has a name


def test_parquets_lists_of_numbers_are_arrays():
    table = {
        "beat": pa.array([[1, None, 3], None, [4]], pa.large_list(pa.int16())),
        "age": [30, 40, 50],
        "imu": [[[1.5, 2], [3, 4]], [[5], [6]], None],
        "e": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        "class": ["a", "b", "a"],
    }
    pq.write_table(pa.table(table), "t.parquet")
    X, _ = read_table("t.parquet")
    assert list(X) == ["beat", "age", "imu_0", "imu_1", "e"]
    assert_cells(X["beat"], [[1, NAN, 3], None, [4]])
    assert_cells(X["imu_1"], [[3, 4], [6], None])
    assert_cells(X["e"], [[1, 2], [3, 4], [5, 6]])
    with pytest.raises(ValueError, match="'beat' holds arrays"):
        read_table("t.parquet", "beat")
    pq.write_table(pa.table(table | {"imu": [[[1], [2]], [[3]], None]}), "t.parquet")
    with pytest.raises(ValueError, match=r"1 channel\(s\) in row 2, but 2 in row 1"):
        read_table("t.parquet")


def test_cbf_is_saitos_and_never_changes(run):
    X, y = read_table("cbf")
    signals = np.stack(X["x0"])
    assert signals.shape == (300, 128)
    assert y.value_counts().to_dict() == {"cylinder": 100, "bell": 100, "funnel": 100}
    assert signals.sum() == pytest.approx(81176.321)
    assert signals[:, :15].std() == pytest.approx(1, abs=0.05)  # only noise comes before 16
    early = pd.Series(signals[:, 31]).groupby(y).mean()  # every event has just begun at 32
    assert early.to_dict() == pytest.approx({"cylinder": 6, "bell": 0.8, "funnel": 5.2}, abs=0.5)
    assert "1 signal of 128 points: 'x0'" in run(f"fit cbf {QUICK}")


# The command


def test_a_published_split_is_scored_and_never_learned_from(run):
    (X, y), (new, truth) = waves(), waves(30, seed=1)
    ucr("A_TRAIN.tsv", X, y), ucr("A_TEST.tsv", new, truth), ucr("B_TEST.tsv", new, 3 - truth)
    out = run(f"fit A_TRAIN.tsv --test A_TEST.tsv --out a.json --report a.html {QUICK}")
    assert "UCR archive's layout" in out
    assert "30 rows held out in A_TEST.tsv" in out
    model = load("a.json")
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X[:, 0], y)
    scores = model.score(new, truth), plain.score(new[:, 0], truth)
    assert re.search(r"evolved .* {:.1%}\n  plain kNN .* {:.1%}".format(*scores), out)
    run(f"fit A_TRAIN.tsv --test B_TEST.tsv --out b.json {QUICK}")
    assert Path("a.json").read_text() == Path("b.json").read_text()
    assert re.search(r"holding 24 rows.*\n  1 signal of 16 points: 'x0'\n", run("show a.json"))
    assert "would overwrite" in run("fit A_TRAIN.tsv --test A_TEST.tsv --out A_TEST.tsv", True)


@pytest.mark.parametrize("method", ["tree", "tree --kernel", "forest --members 2", "composite"])
def test_held_out_signals_join_the_saved_model(method, run):
    path = ucr("A_TRAIN.tsv", *waves())
    assert "holds all 24 rows" in run(f"fit {path} --method {method} --out m.json {QUICK}")
    assert len(predictions(run(f"predict m.json {path}"))) == 24


def test_ts_with_numbers_to_predict(run):
    (X, _), (new, _) = waves(channels=2), waves(channels=2, seed=1)
    for name, cases in ("a.ts", X), ("b.ts", new):
        ts(name, cases, cases[:, 1].max(axis=1), "@targetLabel true")
    out = run(f"fit a.ts --test b.ts --method tree --out m.json {QUICK}")
    assert "2 signals of 16 points: 'x0', 'x1'" in out
    score = r2_score(new[:, 1].max(axis=1), predictions(run("predict m.json b.ts")))
    assert re.search(f"evolved .* {score:.3f}\n", out)


def test_one_row_of_each_class_will_do_where_the_file_declares_them(run):
    path = ucr("A_TRAIN.tsv", waves(14)[0], np.arange(14))
    assert "14 classes" in run(f"fit {path} --test {path} {QUICK}")


def test_an_ordinary_test_table_is_read_as_the_training_one(run):
    rows = "".join(f"p{n // 2},{n % 2},{n},{'ab'[n % 2]},{n % 2},2\n" for n in range(40))
    write(f"patient,flag,dose,kind,class,w\n{rows}".replace(",1,2\n", ",yes,2\n"))
    write("CLASS,w,kind,dose,flag,patient\n0.0,3,a,1,0,p1\nyes,1,c,2,1,q\nnew,4,a,3,0,q\n", "u.csv")
    out = run(f"fit t.csv --test u.csv --weights w --ignore dose --categorical flag {QUICK}")
    assert "training has no row of 'new'; 1 of their 2 groups by 'patient' are in training" in out
    assert "in u.csv: 'kind' has 'c' in 1 row(s)" in out
    assert re.search(r"recall of 0 +100.0% +100.0%", out)
    assert "both choose" in run("fit t.csv --test u.csv --time dose", True)


def test_predict_takes_every_form_of_a_signal(run):
    (X, y), (new, truth) = waves(), waves(6, seed=1)
    model = KMeanClassifier(1, distance="dtw(x0, 0.2)").fit(X, y)
    save(model, "m.json")
    np.savetxt("bare.csv", new[:, 0], "%g", ",")
    pd.DataFrame({"x0": list(new[:, 0])}).to_parquet("t.parquet")
    paths = ucr("A_TEST.tsv", new, truth), ts("a.ts", new, truth), ts("b.ts", new)
    for path in *paths, "bare.csv", "t.parquet":
        assert predictions(run(f"predict m.json {path}")) == model.predict(new).tolist()
    assert run("predict m.json A_TEST.tsv --copy target").startswith("target,prediction\n1,")
    assert "== Line 3, target 1" in run("predict m.json a.ts --copy target --explain")
    assert "holds arrays" in run("predict m.json a.ts --copy x0", True)


def test_another_length_or_number_of_channels_is_refused_with_both(run):
    run(f"fit {ucr('A_TRAIN.tsv', *waves())} --out m.json {QUICK}")
    for path, reason in (
        (ucr("B_TEST.tsv", *waves(points=20)), "has 20 points .* takes 16"),
        (ts("b.ts", *waves(channels=3)), r"has 3 channel\(s\), but the model takes 1"),
    ):
        assert re.search(reason, run(f"predict m.json {path}", True))
        assert re.search(f"--test: .*{reason}", run(f"fit A_TRAIN.tsv --test {path}", True))
    assert re.search("17 columns .* 16 points", run(f"predict m.json {ucr('b', *waves())}", True))


def test_a_channel_that_was_ignored_may_come_again(run):
    path = ts("a.ts", *(data := waves(channels=3)))
    run(f"fit {path} --ignore x0 --out m.json {QUICK}")
    expected = load("m.json").predict(data[0][:, 1:]).tolist()
    assert predictions(run(f"predict m.json {path}")) == expected


def test_a_model_of_plain_columns_still_reads_ucr_as_those(run):
    X, y = read_table(ucr("a.tsv", *waves()), 0)
    save(KMeanClassifier(1).fit(X, y), "m.json")
    assert predictions(run(f"predict m.json {ucr('A_TEST.tsv', *waves())}")) == y.tolist()


def visits():
    """`t0` is constant, `e_id` counts the rows, and the hours have leading zeros."""
    (X, y), rng = waves(), np.random.default_rng(0)
    table = pd.DataFrame(X[:, 0]).add_prefix("t").assign(t0=0)
    table.insert(0, "lon", rng.uniform(-9, 9, 24))
    hours = [f"{hour:02}" for hour in rng.choice([1, 9, 23], 24)]
    return table.assign(
        hour=hours, lat=rng.uniform(40, 60, 24), e_id=range(24), e_2=rng.random(24), target=y
    )


KINDS = "--signal ecg=t* --place where=LAT,lon --cycle hour=24 --vector topic=e_*"


def test_flags_gather_columns_whatever_they_look_like(run):
    (table := visits()).to_csv("t.csv", index=False)
    out = run(f"fit t.csv {KINDS} --out m.json {QUICK}")
    for line in (
        "1 signal of 16 points: 'ecg', from 't0' to 't15'",
        "1 place: 'where', from 'lat' and 'lon'",
        "1 cycle of period 24: 'hour'",
        "1 vector of 2 numbers: 'topic', from 'e_id' and 'e_2'",
    ):
        assert line in out
        assert line in run("show m.json")
    assert "holds all 24 rows" in out
    model = load("m.json")
    assert model.columns == {
        "ecg": Signal("t*"),
        "where": Place("lat", "lon"),
        "hour": Cycle("hour", period=24),
        "topic": Vector("e_*"),
    }
    table.iloc[:, ::-1].assign(name="n").to_csv("u.csv", index=False)
    found = pd.read_csv(StringIO(run("predict m.json u.csv --proba --copy name t3")))
    np.testing.assert_allclose(found.iloc[:, -2:], model.predict_proba(pd.read_csv("t.csv")))
    assert "24 rows held out" in run(f"fit t.csv {KINDS} --test u.csv {QUICK}")
    for changed, reason in (
        (table.assign(t16=0), "17 points .* takes 16"),
        (table.drop(columns="t15"), "15 points .* takes 16"),
        (table.drop(columns=["t3", "lat"]), "lacks .*'t3', 'lat'"),
    ):
        changed.to_csv("u.csv", index=False)
        assert re.search(reason, run("predict m.json u.csv", True))
    table.drop(columns="target").to_csv("u.csv", index=False, header=False)
    assert "needs a header" in run("predict m.json u.csv --no-header", True)


def test_a_cycle_of_dates_and_a_vector_of_lists(run):
    X, y = waves()
    when = pd.date_range("2024-01-01", periods=24, freq="13h")
    pd.DataFrame({"when": when, "e": list(X[:, 0]), "class": y}).to_parquet("t.parquet")
    out = run(f"fit t.parquet --cycle when=1 --vector e --out m.json {QUICK}")
    assert "1 cycle of period 1: 'when'" in out
    assert "1 vector of 16 numbers: 'e'" in out
    expected = load("m.json").predict(pd.read_parquet("t.parquet")).tolist()
    assert predictions(run("predict m.json t.parquet")) == expected


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--signal s=q*", r"No feature matches 'q\*'"),
        ("--signal t*", "takes NAME=PATTERN"),
        ("--signal s=lat", "only if it holds lists"),
        ("--signal s=t* --vector s=e*", "a second time"),
        ("--signal s=t* --categorical t1", "'t1' .* as categories too"),
        ("--place p=lat,long", "did you mean 'lon'"),
        ("--place p=lat,lon,t1", "two columns"),
        ("--place p=lat,lon --ignore lon", "'lon' is ignored"),
        ("--cycle hour=day", "positive number"),
        ("--cycle hour", "takes NAME=PERIOD"),
    ],
)
def test_a_faulty_flag_is_told(flags, reason, run):
    visits().to_csv("t.csv", index=False)
    assert re.search(reason, run(f"fit t.csv {flags}", True))


# Comparisons


def test_copies_of_signals_stay_together_and_near_copies_need_not():
    X, y = waves(12, 1200)
    X[1:4, 0, :10], X[1:4, 0, -10:] = X[0, 0, :10], X[0, 0, -10:]  # as text, these look the same
    data = hold_out(np.vstack([X, X]), np.tile(y, 2), cv=3, classification=True, seed=0)
    assert len(set(data.units)) == 12
    assert all(not set(train % 12) & set(test % 12) for train, test in data.folds)


def test_rivals_see_points_stretched_to_one_length():
    signals = [np.array([0, NAN, 2.0]), np.array([0, 4.0]), None, np.arange(6.0)]
    X = pd.DataFrame({"s": signals, "age": [1, 2, 3, 4]})
    expected = [[1, 0, 1, 2], [2, 0, 2, 4], [3, NAN, NAN, NAN], [4, 0.5, 2.5, 4.5]]
    np.testing.assert_allclose(Points().fit_transform(X), expected)


def test_compare_takes_every_form_and_resumes():
    X, y = waves(channels=2)
    frame = pd.DataFrame({"x0": list(X[:, 0]), "x1": list(X[:, 1])})
    data = {"array": (X, y), "list": (list(X), y), "frame": (frame, y)}
    data["file"] = read_table(ts("a.ts", 2 * X, y))
    methods = {"ours": KMeanClassifier(1), "knn": CLASSIFIERS["knn"](0, 12)}
    first = compare(methods, data, cv=2, checkpoint="runs")
    flat = compare({"knn": methods["knn"]}, {"a": (pd.DataFrame(X.reshape(24, -1)), y)}, cv=2)
    assert first.failures.empty
    assert first.means()["ours"].nunique() == 1
    assert set(first.means()["knn"]) == {flat.means()["knn"].item()}
    pd.testing.assert_frame_equal(
        compare(methods, data, cv=2, checkpoint="runs").scores, first.scores
    )
    saved = len(list(Path("runs").iterdir()))
    X[5, 1, 8] += 1e-9  # which the list and the frame share
    compare(methods, data, cv=2, checkpoint="runs")
    assert len(list(Path("runs").iterdir())) == saved + 3 * 4


def test_the_command_compares_what_can_take_a_signal(run, monkeypatch):
    seen = []

    def ours(seed, rows):
        seen.append(KMeanClassifier(1))
        return seen[-1]

    for name in CLASSIFIERS.keys() - {"prototypes", "knn", "logistic"}:
        monkeypatch.setitem(CLASSIFIERS, name, ours)
    X, y = waves()
    visits().to_csv("t.csv", index=False)
    uneven = ts("a.ts", [case[:, : 10 + row % 5] for row, case in enumerate(X)], y)
    for given in uneven, f"t.csv {KINDS}":
        out = run(f"compare {given} --folds 2 --quiet")
        assert "Left out 'prototypes'" in out
        assert "failed" not in out
    assert list(seen[-1].columns) == ["ecg", "where", "hour", "topic"]
