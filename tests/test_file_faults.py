"""Files that are easily misread, each with its right value."""

import bz2
import gzip
import json
import lzma
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables_on_disk import workbook, write

from evoknn import KMeanClassifier, PrototypeClassifier, read_table, save
from evoknn.cli import main
from evoknn.cli.arguments import parser
from evoknn.cli.reading import read_training_table
from evoknn.data.encoding import Encoding
from evoknn.data.identifiers import find_subjects

PLAIN = "dose,class\n1.5,a\n2.5,b\n"
HEAD = "@relation r\n@attribute dose numeric\n@attribute site {NA,'b c',10%}\n@data\n"
DAY = (date(2024, 2, 1) - date(1970, 1, 1)).days

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def lists(path, *target, **options):
    X, y = read_table(path, *target, **options)
    return X.assign(y=y).astype(object).where(lambda t: t.notna(), None).to_dict("list")


def training_table(*flags):
    return read_training_table(parser().parse_args(["fit", *flags]))


@pytest.fixture
def predict(capsys):
    def predict(X, y, path, *flags):
        save(KMeanClassifier(1).fit(X, y), "m.json")
        capsys.readouterr()
        main(["predict", "m.json", path, *flags])
        out, err = capsys.readouterr()
        return out.splitlines()[1:], err

    return predict


@pytest.mark.parametrize(
    "rows",
    [
        "1,NA\n2,'b c'\n?,10%\n",
        '1\tNA\n2 "b c"\n? , 10% \n',
        "1,NA,\n% a remark\n\n2,'b c' % it's late, {3}\n,10%\n",
        "1,NA% early\r2,'b\\040c'\r?,'10\\%'\r",
        "{0 1}\n{0 2, 1 'b c'}\n{0 ?,1 10%}\n",
    ],
)
def test_wekas_ways_of_writing_rows(rows):
    head = HEAD.replace("numeric", "\tNUMERIC % in mg")
    assert lists(write(head + rows)) == {"dose": [1, 2, None], "y": ["NA", "b c", "10%"]}


def test_an_arff_files_text_dates_and_lines(caplog):
    head = "@relation r\n@attribute c string\n@attribute d date 'dd/MM/yyyy'\n@attribute y {a,b}\n"
    path = write(head + "@data\n07,01/02/2024,a\n7,02/02/2024,?\n'?',03/02/2024,b\n")
    assert lists(path, keep="d") == {"c": ["07", "?"], "d": [DAY, DAY + 2], "y": ["a", "b"]}
    assert "first on line 7" in caplog.text


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("x,NA", "not a number"),
        ("1", "1 values for 2"),
        ("1,NA,{-1}", "weight"),
        ("{5 1}", "below"),
    ],
)
def test_a_bad_arff_row_is_named(row, reason):
    with pytest.raises(ValueError, match=f"line 6: .*{reason}"):
        read_table(write(f"{HEAD}1,NA\n{row}\n"))


def test_arff_weights_reach_the_command(caplog):
    path = write(HEAD + "1,NA,{5}\n9,?,{7}\n2,10%\n{0 3}, {0.5}\n4,10% {0}\n5,NA\n")
    assert training_table(path).weights.tolist() == [5, 1, 0.5, 1]  # a weight of 0 is no row
    read_table(path)
    assert "weights, which read_table does not return" in caplog.text


@pytest.mark.parametrize("roles", ["@inputs A\n@outputs y", "@input a\n@output b, y"])
def test_keel_gives_only_its_inputs(roles):
    head = "@relation r\n@attribute y{p,q}\n@attribute a real[0, 9]\n@attribute b integer [0,9]\n"
    path = write(f"{head}{roles}\n@data\np, 1, 7\nq, 2, 8\n")
    assert lists(path) == {"a": [1, 2], "y": ["p", "q"]}
    assert lists(path, keep="b")["b"] == [7, 8]


def test_parquets_types_and_nulls_are_final():
    codes, labels = ["01", "1", "", " 1", None], ["NA", "1", "?", "null", "1"]
    pq.write_table(pa.table({"c": codes, "n": [1, None, 3, 4, 5], "class": labels}), "t.parquet")
    assert lists("t.parquet") == {"c": codes, "n": [1, None, 3, 4, 5], "y": labels}
    assert lists("t.parquet", "n")["y"] == [1, 3, 4, 5]
    assert lists("t.parquet", missing=["?", 4])["n"] == [1, None, None, 5]


def test_a_model_that_learned_text_as_numbers_still_reads_it_so(predict):
    pd.DataFrame({"c": ["007", "20"], "t": ["NA", "x"]}).to_parquet("t.parquet")
    X = pd.DataFrame({"c": [20.0, 7.0], "t": ["x", None]})
    assert predict(X, ["a", "b"], "t.parquet") == (["b", "a"], "")


def test_a_folder_of_parquet_parts():
    for part in 10, 2, 1:
        Path(f"set/class={'ab'[part > 5]}").mkdir(parents=True, exist_ok=True)
        dose = pd.DataFrame({"dose": [part + 0.5 if part > 1 else part]})
        dose.to_parquet(f"set/class={'ab'[part > 5]}/part.{part}.parquet")
    write("", "set/_SUCCESS")
    assert lists("set") == {"dose": [1, 2.5, 10.5], "y": ["a", "a", "b"]}
    dose.assign(more=1).to_parquet("set/class=b/other.parquet")
    with pytest.raises(ValueError, match="different columns"):
        read_table("set")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(suffix, module, monkeypatch):
    packed = module.compress(PLAIN.encode() + b"\n" * 1000)
    assert lists(write(packed, f"t.csv.{suffix}")) == lists(write(PLAIN))
    with pytest.raises(ValueError, match="Cannot read cut"):
        read_table(write(packed[:-9], f"cut.{suffix}"))
    monkeypatch.setattr("evoknn.data.files.MOST_BYTES", 500)
    with pytest.raises(ValueError, match="the limit"):
        read_table(f"t.csv.{suffix}")


def test_a_zip_of_one_file():
    with ZipFile("t.zip", "w") as archive:
        archive.write(workbook([["dose", "class"], [1.5, "a"], [2.5, "b"]]))
        archive.writestr("__MACOSX/._t.xlsx", "")
    assert lists("t.zip") == lists(write(PLAIN))
    with ZipFile("t.zip", "a") as archive:
        archive.writestr("more.csv", PLAIN)
    with pytest.raises(ValueError, match=r"one file, not 't.xlsx', 'more.csv'"):
        read_table("t.zip")


def test_a_prototype_model_refuses_percentages_on_another_scale(capsys):
    X = pd.DataFrame({"share": np.linspace(0.05, 0.6, 20)})
    save(PrototypeClassifier(generations=0).fit(X, X["share"] > 0.3), "m.json")
    assert main(["predict", "m.json", write("share,n\n8%,0\n60%,0\n")]) == 1
    assert "Column 'share' has percentages" in capsys.readouterr().err


def test_percentages_on_another_scale_are_refused(predict):
    book = workbook([["share", "class"], [0.08, "a"], [0.6, "b"]], percent=True)
    text = write("share,class\n8%,a\n60 %,b\n")
    for fitted, other in (book, text), (text, book):
        assert predict(*read_table(fitted), fitted) == (["a", "b"], "")
        predictions, error = predict(*read_table(fitted), other)
        assert (predictions, "Column 'share' has percentages" in error) == ([], True)
    plain = workbook([["share"], [0.5]], name="plain.xlsx")
    assert predict(*read_table(text), plain) == (["a"], "")


def test_a_workbooks_text_is_read_beside_its_exact_numbers():
    rows = [["2,5", 1.125, "007", "12%"], ["1.500", "2.750", 7, 0.5], [3, -0.5, "07", 1]]
    path = workbook([["a", "b", "c", "d", "class"], *([*r, "x"] for r in rows)], percent=True)
    assert lists(path) == {
        "a": [2.5, 1500, 3],
        "b": [1.125, 2750, -0.5],
        "c": ["007", "7", "07"],
        "d": [0.12, 0.5, 1],
        "y": ["x"] * 3,
    }
    with pytest.raises(ValueError, match=r"'1.500' in column 'a'.*--decimal"):
        read_table(workbook([["a", "class"], ["1.500", "x"], [2, "y"]]))


@pytest.mark.parametrize("cover", [[], [["Read me"]], [["By", "us"], ["On", "Monday"], ["At", 9]]])
def test_a_table_on_a_later_sheet(cover, predict):
    book = openpyxl.load_workbook(workbook(cover))
    book.create_sheet("Visits")
    book.save("t.xlsx")
    with pytest.raises(ValueError, match=r"'Sheet', 'Visits'.*--sheet") as error:
        read_table("t.xlsx")
    assert "commas" not in str(error.value)
    assert "--sheet" in predict(*read_table(write(PLAIN)), "t.xlsx")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(("name", "cell", "value"), [("BMI", "€5", 5), ("MZ", "5", 5)])
def test_short_files_in_each_encoding(encoding, name, cell, value):
    path = write(f"{name},class\n1,a\n{cell},b\n2,a\n".encode(encoding))
    assert lists(path)[name] == [1, value, 2]


def test_a_true_minus_sign():
    assert lists(write("t,class\n4.5,a\n−0.25,b\n2.5,a\n"))["t"] == [4.5, -0.25, 2.5]


def test_one_bad_byte_does_not_overrule_a_byte_order_mark():
    content = "size,class\n1,grün\n2,weiß\n".encode("utf-8-sig") + b"3,gr\xfcn\n"
    with pytest.raises(ValueError, match=r"Line 4 .*--encoding"):
        read_table(write(content))


def test_repeated_names_are_numbered(caplog):
    X, _ = read_table(write("a,a,a.1,a,class\n1,2,3,4,x\n5,6,7,8,y\n"))
    assert X.iloc[0].to_dict() == {"a": 1, "a.2": 2, "a.1": 3, "a.3": 4}
    assert "renamed the repeated column 'a' to 'a.2'" in caplog.text


def test_a_files_own_missing_marks(predict, caplog):
    path = write("a,class\n-999,NA\n-999.0,EU\nNA,NA\n4,-999\n5,EU\n6,EU\n")
    expected = {"a": [None, None, None, 5, 6], "y": ["NA", "EU", "NA", "EU", "EU"]}
    assert lists(path, missing=-999) == expected
    assert training_table(path, "--missing", "-999").y.tolist() == expected["y"]
    assert len(read_table(path)[1]) == 4
    assert "if 'NA' is a class, give --missing ''" in caplog.text
    X, new = pd.DataFrame({"a": [np.nan, 1, 2]}), write("a\n-999\n")
    assert predict(X, list("mno"), new, "--missing", "-999") == (["m"], "")
    assert (
        "'a' has -999.0 in 1 row(s), but the model knows only 1 to 2"
        in predict(X, list("mno"), new)[1]
    )


def test_the_limit_on_a_cell_is_stated():
    with pytest.raises(ValueError, match="more than 131,072 characters, the limit, after line 3"):
        read_table(write(PLAIN + "1," + "x" * 131_073))


def test_labels_that_a_spreadsheet_would_compute_stay_text(predict):
    labels = ["+44 123", "-1 000", "+5%", "-$3", "-1", "-2.5"]
    X = pd.DataFrame({"a": range(6)})
    written, _ = predict(X, labels, write(X.to_csv(index=False)))
    assert written == ["'+44 123", "'-1 000", "'+5%", "'-$3", "-1", "-2.5"]


@pytest.mark.parametrize(
    "style",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%d-%b-%y"],
        *["%B %d, %Y", "%a, %d %B %Y", "%d%b%Y", "%Y-%m-%dT02:00+02:00", "%m/%d/%Y 12:00 AM"],
    ],
)
def test_dates_are_left_out_or_kept_as_days(style, caplog):
    cells = [date(2024, 2, day).strftime(style) for day in (1, 20)]
    path = write("d;a;class\n" + "".join(f"{cell};1;x\n" for cell in [*cells, "NA"]))
    assert list(lists(path)) == ["a", "y"]
    assert "'d' (dates)" in caplog.text
    assert lists(path, keep="d")["d"] == [DAY, DAY + 19, None]


def test_the_order_of_day_and_month_is_never_guessed():
    path = write("d,class\n01/01/2024,x\n01/02/2024,y\n")
    with pytest.raises(ValueError, match=r"'01/02/2024', on line 3 .*--date-order dmy or mdy"):
        read_table(path, keep="d")
    assert lists(path, keep="d", date_order="dmy")["d"] == [DAY - 31, DAY]
    assert lists(path, keep="d", date_order="mdy")["d"] == [DAY - 31, DAY - 30]
    with pytest.raises(ValueError, match="not a date, on line 4"):
        read_table(write("d,class\n13/01/2024,x\n14/01/2024,x\n01/15/2024,y\n"), keep="d")


def test_typed_dates_and_durations():
    times = {"d": [date(2024, 2, 1), None], "t": [timedelta(hours=36), None], "class": ["a", "b"]}
    pq.write_table(pa.table(times), "t.parquet")
    assert list(lists("t.parquet")) == ["t", "y"]
    assert lists("t.parquet", keep="d") == {"d": [DAY, None], "t": [1.5, None], "y": ["a", "b"]}
    path = workbook([["d", "class"], [datetime(2024, 2, 1, 6), "a"], ["3 Feb 2024", "b"]])
    assert lists(path, keep="d")["d"] == [DAY + 0.25, DAY + 2]


def test_predict_reads_dates_as_the_model_learned_them(predict):
    days = pd.DataFrame({"d": pd.to_datetime(["2024-01-02", "2024-02-01"])})
    path = write("d,n\n1 Feb 2024,1\n2024-01-02,1\n")
    assert predict(days, ["a", "b"], path) == (["b", "a"], "")
    text = pd.DataFrame({"d": ["1 Feb 2024", "2024-01-02"]})
    assert predict(text, ["a", "b"], path) == (["a", "b"], "")
    path = write("d,n\n01/02/2024,1\n")
    assert "--date-order" in predict(days, ["a", "b"], path)[1]
    assert predict(days, ["a", "b"], path, "--date-order", "dmy") == (["b"], "")


STAMPS = pd.Series(pd.to_datetime(["2024-02-01", None]))


@pytest.mark.parametrize(
    "column",
    [
        *(STAMPS.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        STAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        STAMPS.dt.to_period("M"),
        STAMPS.astype("date32[pyarrow]"),
        STAMPS.astype("timestamp[us][pyarrow]"),
        STAMPS - pd.Timestamp(0),
        (STAMPS - pd.Timestamp(0)).astype("duration[s][pyarrow]"),
        pd.Series([date(2024, 2, 1), None]),
        pd.Series([date(2024, 2, 1), pd.NaT]),
        pd.Series([date(2024, 2, 1), np.nan]),
        pd.Series(
            [datetime(2024, 2, 1, 3, tzinfo=timezone(timedelta(hours=3))), None], dtype=object
        ),
        pd.Series([timedelta(DAY), None], dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
@pytest.mark.filterwarnings("error")
def test_a_frames_times_are_days(column):
    X = pd.DataFrame({"t": column})
    saved = json.dumps(Encoding.learn(X, ["t"], (), True).to_json())
    np.testing.assert_array_equal(Encoding.from_json(json.loads(saved)).codes(X), [[DAY], [np.nan]])


def test_an_estimator_measures_dates_in_days():
    X = pd.DataFrame({"t": [date(1, 1, 1), date(1, 1, 11)], "c": ["2024-01-01", "2024-03-01"]})
    model = KMeanClassifier(1, distance="mean(t, c)").fit(X, [0, 1])
    assert model.pairwise(X)[0, 1] == pytest.approx((10 + 1) / 2)


def test_an_encoding_from_before_dates_were_days_keeps_its_meaning():
    values = ["2024-01-01 00:00:00", "2024-02-01 00:00:00"]
    categories = [{"column": 0, "values": values, "commonest": [0, 1]}]
    encoding = Encoding.from_json({"names": ["c", "n"], "categories": categories, "flags": []})
    with pytest.warns(UserWarning, match="'n' holds times"):
        assert encoding.codes(pd.DataFrame({"c": STAMPS, "n": STAMPS})[:1]).tolist() == [[1, DAY]]


VISITS = "who,a,w,class\n07,1,2,x\n7,2,bad,\n7,3,0,y\n7,4,1.5,x\n8,5,1,y\n8,6,1,y\n"


def test_groups_and_weights_stay_with_their_rows():
    table = training_table(write(VISITS), "--groups", "WHO", "--weights", "2")
    assert table.X.to_dict("list") == {"a": [1, 4, 5, 6]}
    assert table.groups.to_dict() == dict(enumerate(["07", "7", "8", "8"]))
    assert table.weights.to_dict() == dict(enumerate([2, 1.5, 1, 1]))


@pytest.mark.parametrize(
    ("row", "flags", "reason"),
    [
        ("9,1,-1,x", ["--weights", "w"], "'w' has -1 on line 8"),
        ("9,1,,x", ["--weights", "w"], "'w' has no weight on line 8"),
        ("9,1,inf,x", ["--weights", "w"], "'w' has 'inf', not a finite number, on line 8"),
        (",1,1,x", ["--groups", "who"], "'who' has no group on line 8"),
        ("", ["--groups", "woh"], "did you mean 'who'"),
        ("", ["--groups", "class", "--target", "class"], "only one of"),
        ("", ["--groups", "w", "--weights", "w"], "only one of"),
    ],
)
def test_bad_groups_and_weights_are_named(row, flags, reason):
    with pytest.raises(ValueError, match=reason):
        training_table(write(VISITS + row), *flags)


def visits(name, values):
    rng = np.random.default_rng(0)
    classes = pd.Series(rng.choice(["x", "y"], 200))[pd.factorize(np.array(values))[0]].to_numpy()
    table = pd.DataFrame({name: values, "a": rng.random(len(values)), "class": classes})
    return write(table.to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("patient_id", np.repeat(range(100, 140), 3), False),
        ("PatientID", [f"P{i % 40}" for i in range(80)], False),
        ("subject", [*range(30)] * 10, False),
        ("user_id", [*range(6)] * 20, False),
        ("id", [*range(6)] * 20, True),
        ("mouse", [f"m{i % 40}" for i in range(120)], True),
        ("plot", np.repeat(range(40), 3), True),
    ],
)
def test_a_repeated_id_makes_groups(name, values, is_feature):
    table = training_table(visits(name, values))
    assert (name in table.X) == is_feature
    groups = find_subjects(table.possible_ids, y=table.y)
    assert (groups.name, groups.factorize()[0].tolist()) == (
        name,
        pd.Series(values).factorize()[0].tolist(),
    )
    assert list(training_table("t.csv", "--groups", name).X) == ["a"]


def test_a_measurement_is_no_subject():
    ages = np.sort(np.random.default_rng(0).integers(20, 60, 200))
    assert (
        find_subjects(pd.DataFrame({"age": ages, "hour": np.arange(200) % 24}), y=ages > 40) is None
    )
