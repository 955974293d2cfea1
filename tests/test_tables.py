import sys

import numpy as np
import pandas as pd
import pytest

from evoknn import read_table

CLEAN = "width,top speed,kind\n1.5,20,car\n2.5,30,truck\n1.25,1e2,car\n3,-4,truck\n"
VALUES = [[1.5, 20], [2.5, 30], [1.25, 100], [3, -4]]


@pytest.fixture
def read(tmp_path):
    def read(content, target=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, target, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
    ids=["clean", "Windows", "semicolons", "tabs", "spaces", "empty rows", "empty column", "index"],
)
def test_ways_of_saving_one_table(read, content):
    X, y = read(content)
    assert (list(X.columns), X.to_numpy().tolist()) == (["width", "top speed"], VALUES)
    assert (y.name, y.tolist()) == ("kind", ["car", "truck"] * 2)


@pytest.mark.parametrize("first", ["400,500,600,y", "600,500,400,species", "0,1,2,3"])
def test_a_doubtful_first_row_is_asked_about(read, first):
    content = first + "\n" + "5,6,7,0\n8,9,1,1\n" * 2
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(content, -1)
    X, y = read(content, -1, header=True)
    assert ([*X.columns, y.name], len(X)) == (first.split(","), 4)
    assert len(read(content, -1, header=False)[1]) == 5


def test_a_targets_name_marks_a_header_unless_it_is_a_label(read):
    assert len(read("400,500,Class\n" + "5,6,a\n8,9,b\n" * 2)[1]) == 4
    assert len(read("5,6,target\n8,9,decoy\n" * 2)[1]) == 4


def test_positions_count_skipped_columns(read):
    X, y = read(",y,empty,a\n0,1,,2\n1,0,,3\n", 1)
    assert (list(X.columns), y.name) == (["a"], "y")


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_file_with_no_header_keeps_its_first_row(read, end):
    X, y = read(
        CLEAN.split("\n", 1)[1].replace("car", "1").replace("truck", "2").replace("\n", end)
    )
    assert (list(X.columns), X.to_numpy().tolist()) == (["x0", "x1"], VALUES)
    assert y.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("labels", [["None", "Na"], ["01", "1"], ["1.0", "1st"], ["=1+1", "é"]])
def test_labels_stay_as_they_are_written(read, labels):
    assert read(f"a,class\n1,{labels[0]}\n2,{labels[1]}\n")[1].tolist() == labels


@pytest.mark.parametrize("target", ["b", "B", 1, "1", -2])
def test_the_target_by_name_or_position(read, target):
    X, y = read("a,b,class\n1,2,3\n4,5,6\n", target)
    assert (list(X.columns), y.tolist()) == (["a", "class"], [2, 5])


def test_a_column_named_like_a_target_is_one(read):
    assert read("Label,a\n1,2\n0,3\n")[1].tolist() == [1, 0]


@pytest.mark.parametrize(("name", "shape"), [("wine", (178, 13)), ("iris", (150, 4))])
def test_named_sets(name, shape):
    X, y = read_table(name)
    assert (X.shape, y.nunique()) == (shape, 3)


@pytest.mark.parametrize(
    ("content", "target", "reason"),
    [
        ("", None, "is empty"),
        ("a,b\n1,2\n", None, "at least 2 rows and 2 columns, but this has 1 and 2"),
        (bytes(range(256)), None, "is not text"),
        ("a;class\n1,234;x\n5,678;y\n", None, "'1,234' in column 'a' .* --decimal"),
        ("a," * 10_001 + "\n" + "1," * 10_001, None, "more than 10,000 columns"),
        ("a,class\n" + "".join(f"1,c{i}\n" for i in range(1001)), None, "limit is 1,000"),
        ("@relation r\n@attribute a {x}\n@data\ny\n", None, "line 4: 'y' is not a declared"),
        ("#DIV/0!,2,3,a\n1,2,3,b\n1,2,3,a\n1,2,3,b\n", None, "line 1 .*#DIV/0!"),
        (CLEAN + "1,2\n", None, "Line 6 .* has 2 values, but line 1 has 3"),
        (
            CLEAN.replace("30", "fast"),
            None,
            "'top speed' has 'fast', not a finite number, on line 3",
        ),
        (CLEAN.replace("30", "inf"), None, "'top speed' has 'inf'"),
        (CLEAN, "knid", "did you mean 'kind'"),
        (CLEAN, 3, "from 0 to 2"),
        ("a,b\n1,0\n2,1\n3,0\n4,1\n", None, "--target .* candidates are 'b'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_place(read, content, target, reason):
    with pytest.raises(ValueError, match=reason):
        read(content, target)


MIXED = pd.DataFrame(
    {
        "größe": [1.5, np.nan, 0.25, 1200.125, 7.0, 1 / 3],
        "town": ["Malmö", "St Ives", np.nan, "Malmö", "St Ives", "Malmö"],
        "count": [3.0, 1.0, 4.0, 1.0, 5.0, 9.0],
        "kind": ["yes", "no", "no", "yes", "no", "yes"],
    }
)
TEXT = MIXED.to_csv(index=False)
DECLARED = """% a comment
@relation made
@attribute größe real{range}
@attribute town{space}{{Malmö, 'St Ives'}}
@attribute count integer{range}
@attribute kind {{yes, no}}
{roles}@data
""" + MIXED.to_csv(index=False, header=False, na_rep="?").replace("St Ives", "'St Ives'")
SAVED = {
    "decimal commas": MIXED.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": MIXED.to_csv(index=False, decimal=","),
    "thousands": TEXT.replace("1200.125", '"1,200.125"'),
    "tabs": MIXED.to_csv(index=False, sep="\t"),
    "aligned": MIXED.to_csv(index=False, sep=" ", na_rep="?")
    .replace(" 1", "    1")
    .replace("\n", " \n  "),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "windows": TEXT.encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r"),
    "title": "Survey of towns, 2024\n\n" + TEXT,
    "padded titles": "Survey,,,\nExported:,today,,\n,,,\n" + TEXT,
    "hint": "sep=;\n" + MIXED.to_csv(index=False, sep=";"),
    "index": MIXED.to_csv(),
    "r": MIXED.to_csv(index_label=False),
    "na": MIXED.to_csv(index=False, na_rep="NA"),
    "no target": TEXT + "1,Malmö,2,\n1,Malmö,2,NA\n",
    "arff": DECLARED.format(range="", space=" ", roles=""),
    "keel": DECLARED.format(
        range=" [0, 9]", space="", roles="@inputs größe, town, count\n@outputs kind\n"
    ).replace("?", "<null>"),
}


def assert_is_mixed(X, y):
    expected = MIXED.astype(object).fillna("-").to_dict("list")
    assert X.assign(kind=y).astype(object).fillna("-").to_dict("list") == expected
    assert X.dtypes.astype(str).tolist() == ["float64", "category", "float64"]


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_ways_of_saving_a_mixed_table(read, content):
    assert_is_mixed(*read(content))


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        MIXED.to_excel(book, sheet_name="plain", index=False)
        MIXED.to_excel(book, sheet_name="titled", index=False, startrow=2, startcol=1)
        book.sheets["titled"]["A1"] = "A survey"
    MIXED.to_parquet(tmp_path / "t.parquet")
    for name, sheet in ("t.xlsx", None), ("t.xlsx", "titled"), ("t.parquet", None):
        assert_is_mixed(*read_table(tmp_path / name, sheet=sheet))
    with pytest.raises(ValueError, match="did you mean 'titled'"):
        read_table(tmp_path / "t.xlsx", sheet="title")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "python_calamine", "excel"), ("t.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_damaged_file_and_a_missing_extra_are_named(name, module, extra, tmp_path, monkeypatch):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match="that can be read"):
        read_table(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"extra '{extra}'"):
        read_table(tmp_path / name)


def test_another_code_page_is_read_when_named(read):
    X, _ = read(CLEAN.replace("width", "ширина").encode("cp1251"), encoding="cp1251")
    assert X.columns[0] == "ширина"


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_the_decimal_mark_settles_a_doubt(read, decimal, value):
    assert read("a;class\n1,234;x\n5,678;y\n", decimal=decimal)[0]["a"][0] == value


def test_text_with_no_header_keeps_its_first_row(read):
    X, y = read("low,2,bad\nhigh,5more,good\nlow,3,good\n" * 4)
    assert (len(y), X.dtypes.astype(str).tolist()) == (12, ["category"] * 2)


def test_what_is_no_feature_is_left_out_and_can_be_kept(read, caplog):
    lines = (
        f"{7 * i},p{i},2020-01-{i + 1:02},it was seen by {i},{i % 3},{i % 2}" for i in range(30)
    )
    content = "patient_id,code,day,note,ward,class\n" + "\n".join(lines)
    assert list(read(content)[0].columns) == ["ward"]
    for part in "'patient_id' (identifier)", "'code' (ident", "'day' (dates)", "'note' (free text)":
        assert part in caplog.text
    X, _ = read(content, keep=["patient_id"], categorical=["Ward", 2], ignore="note")
    assert X.dtypes.astype(str).to_dict() == {
        "patient_id": "float64",
        "day": "category",
        "ward": "category",
    }


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("hour", [*range(24)] * 5, True),
        ("hour", [*range(24), *range(6)], True),
        ("day", [*range(1, 32), *range(1, 29)], True),
        ("week", [*range(1, 53)] * 3, True),
        ("n", range(1, 60), False),
        ("id", [*range(24)] * 5, False),
        ("", [*range(24)] * 5, False),  # pandas' index, after concat
        ("", [*range(20, 0, -1)] * 2, False),
    ],
)
def test_a_count_that_comes_round_again_is_a_feature(read, name, values, is_feature):
    X, _ = read(f"{name},a,class\n" + "".join(f"{v},{v % 3},{v % 2}\n" for v in values))
    assert list(X.columns) == [name] * is_feature + ["a"]


@pytest.mark.parametrize(
    ("values", "task", "numeric"),
    [
        (range(30), None, True),
        ([*range(26)] * 3, None, False),
        ([0.5, 1.5] * 9, None, False),
        ([3, 4, 5] * 9, "regression", True),
        (range(30), "classification", False),
    ],
)
def test_a_target_is_numbers_or_classes(read, values, task, numeric):
    _, y = read("a,target\n" + "".join(f"1,{value}\n" for value in values), task=task)
    assert (y.dtype == float) == numeric


@pytest.mark.parametrize(
    ("name", "target", "rows", "numeric", "categorical", "classes"),
    [
        ("messy/breast-cancer.arff", None, 286, 0, 9, 2),
        ("messy/credit-g.arff", None, 1000, 7, 13, 2),
        ("messy/crx.data", None, 690, 6, 9, 2),
        ("messy/hypothyroid.arff", None, 3772, 6, 22, 4),
        ("messy/labor.arff", None, 57, 8, 8, 2),
        ("messy/penguins.csv", "species", 344, 5, 2, 3),
        ("messy/penguins_raw.csv", "species", 344, 6, 6, 3),
        ("messy/vote.arff", None, 435, 0, 16, 2),
        ("messy/winequality-red.csv", "quality", 1599, 11, 0, 6),
        ("uci/ann-train.data", None, 3772, 21, 0, 3),
        ("uci/iris.data", None, 150, 4, 0, 3),
        ("uci/monks-1.train", 0, 124, 6, 0, 2),
        ("uci/wine.data", 0, 178, 13, 0, 3),
    ],
)
def test_published_files(data_folder, name, target, rows, numeric, categorical, classes):
    X, y = read_table(data_folder / name, target)
    kinds = (X.dtypes == "float64").sum(), (X.dtypes == "category").sum()
    assert (len(X), *kinds, y.nunique()) == (rows, numeric, categorical, classes)
    if target is not None:  # the file itself cannot tell, and no wrong column is taken
        with pytest.raises(ValueError, match="--target"):
            read_table(data_folder / name)


def test_words_that_differ_only_in_case_are_pointed_out(read, caplog):
    assert read(CLEAN + "1,2,Car\n" + "1,2,car\n")[1].nunique() == 3
    assert "'car', 'Car' count as different values" in caplog.text


def test_a_measurement_is_never_guessed_to_be_the_target(read):
    with pytest.raises(ValueError, match="--target"):
        read("".join(f"{i % 2},{i % 15 / 4}\n" for i in range(60)))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "Source: a survey\n",
        "# " + CLEAN,
        "# " + CLEAN.replace("top speed", "speed").replace(",", " "),
        CLEAN.replace("3,-4", CLEAN.splitlines()[0] + "\n3,-4"),
        "".join(f"{i},{i},{line}\n" for i, line in enumerate(CLEAN.splitlines())).replace(
            "0,0,", ",Unnamed: 0,"
        ),
        "".join(f",{7 - i if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
    ids=["footer", "comment", "NumPy", "two headers", "two indexes", "index in column B"],
)
def test_more_ways_of_saving_one_table(read, content):
    X, y = read(content)
    assert (X.to_numpy().tolist(), y.name, X.columns[0]) == (VALUES, "kind", "width")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (CLEAN.replace(",kind", ""), "Line 2 .* has 3 values, but line 1 has 2"),
        ("w;class\n8.500;a\n1.200;b\n", "'8.500' in column 'w' .* --decimal"),
        ("a,class\n" + '1,"x\n2,y\n3,y\n4,"x\n' * 2, "after line 1: a stray quote"),
        ("a,class\n" + "".join(f"{i}.5,x\n<0.1,y\n<0.1,x\n" for i in range(20)), "'<0.1'"),
    ],
    ids=["short header", "thousands", "stray quote", "censored"],
)
def test_what_would_be_misread_is_refused(read, content, reason):
    with pytest.raises(ValueError, match=reason):
        read(content)


def test_each_column_keeps_its_own_decimal_mark(read, tmp_path):
    assert read("a;b;class\n3,5;5.100;x\n-;0.25;y\n", decimal=",")[0].fillna(
        0
    ).to_numpy().tolist() == [[3.5, 5.1], [0, 0.25]]
    table = pd.DataFrame({"a": ["3,5", "1,25"], "b": [5.225, 1.125], "class": ["x", "y"]})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx")[0].to_numpy().tolist() == [[3.5, 5.225], [1.25, 1.125]]
    table.set_index("class").to_parquet(tmp_path / "t.parquet")  # whose text stays text
    X, _ = read_table(tmp_path / "t.parquet")
    assert X.to_numpy().tolist() == [["3,5", 5.225], ["1,25", 1.125]]


def test_unnamed_measurements_are_no_index(read):
    assert read(CLEAN.replace("width", ""))[0].to_numpy().tolist() == VALUES
