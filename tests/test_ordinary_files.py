"""What ordinary files hold besides their table, and the values that only look like it."""

import bz2
import gzip
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from tables_on_disk import workbook, write

from evoknn import KMeanClassifier, read_table, save
from evoknn.cli import main
from evoknn.data.files import open_sheet
from evoknn.data.sheet import ReadOptions

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def read(path, **options):
    """The file's names and rows as text, and the notes on it."""
    sheet = open_sheet(Path(path), ReadOptions(**options))
    return [list(sheet.cells), *sheet.cells.to_numpy().tolist()], "; ".join(sheet.notes)


def cells(rows):
    return [list(map(str, row)) for row in rows]


@pytest.fixture
def predict(capsys):
    def predict(training, path):
        save(KMeanClassifier(1).fit(*read_table(training)), "m.json")
        capsys.readouterr()
        main(["predict", "m.json", path])
        out, err = capsys.readouterr()
        return out.splitlines()[1:], err

    return predict


NAMES = ["farm", "cows", "litres", "class"]
FARMS = [
    [farm, cows, litres, kind]
    for farm, cows, litres, kind in zip(
        ["hill", "dale", "moor"] * 4,
        [31, 12, 58, 44, 27, 19, 63, 35, 22, 49, 16, 40],
        [610.5, 233.2, 990.1, 871.4, 502.9, 340.6, 955.3, 688.8, 415.7, 902.4, 301.2, 777.3],
        ["big", "small"] * 6,
        strict=True,
    )
]
TABLE = [NAMES, *FARMS]  # its sums are 416 and 7589.4


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("top speed\n1.5\n2.5\n", ["1.5"]),
        ("gene,class\n" + "A|T,yes\nC|G,no\n" * 20, ["A|T", "yes"]),
        ("a b\n1,5 2,5\n3,5 4,5\n", ["1,5", "2,5"]),
        ("Towns, 2024\nsize;town\n" + "50,13;Oslo\n49,67;St Ives\n" * 9, ["50,13", "Oslo"]),
        ("full name\tage\n" + "Doe, Jane\t31\n" * 3, ["Doe, Jane", "31"]),
        ("day,top speed\n" + "2024-01-02 10:30,5\n" * 3, ["2024-01-02 10:30", "5"]),
        ('18.0   8  1\t"old van"\n9.5   4  2\t"a car"\n' * 3, ["18.0", "8", "1", "old van"]),
        ('n who\n1 "Doe, Jane"\n2 "Roe, Jim"\n', ["1", "Doe, Jane"]),
    ],
)
def test_the_delimiter_among_other_marks(content, row):
    assert read(write(content))[0][1] == row


@pytest.mark.parametrize("mark", [",", ";", "\t", "|", " ", ", "])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_single_quotes_go(mark, end):
    rows = [["'dose'", "'the site'", "class"], [1, f"'a{mark}b'", "'x'"], ["'2'", "c", "'y'"]]
    assert read(write(text(rows, mark).replace("\n", end)))[0] == [
        ["dose", "the site", "class"],
        ["1", f"a{mark}b", "x"],
        ["2", "c", "y"],
    ]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("'O''Brien'", "O'Brien"),
        ("'O\\'Brien'", "O'Brien"),
        ("'O'Brien, Pat'", "O'Brien, Pat"),
        ("'a 5\" pipe'", 'a 5" pipe'),
        ("'a,1,2,b'", "a,1,2,b"),
        ("''", ""),
        ("'90s", "'90s"),
        ("\"'a','b'\"", "'a','b'"),
    ],
)
def test_what_single_quotes_hold(cell, value):
    rows = [["'a'", "'b'", "'class'"], *([i, cell, "'x'"] for i in range(3))]
    assert read(write(text(rows)))[0][:2] == [["a", "b", "class"], ["0", value, "x"]]


@pytest.mark.parametrize(
    "row", [["O'Brien", "D'Arcy"], ["'90s", "5'"], ["5'", "'90s"], ["1'234", "rock 'n' roll"]]
)
@pytest.mark.parametrize("before", [0, 600])
def test_apostrophes_stay(row, before):
    rows = [["a", "b", "n"], *[["p", "q", "1"]] * before, *[[*row, "2"]] * 3]
    assert read(write(text(rows)))[0] == rows


@pytest.mark.parametrize(
    "below",
    [
        [["Total", 416, 7589.4, ""]],
        [["Grand Total", 416, 7589.4, "all"]],
        [["SUM", "", 7589, ""]],
        [["Summe:", 416, 632.45, "-"]],
        [["", 416, 7589.4, ""]],
        [["Yhteensä", 416, 7589.4, "big"]],
        [["Average", 34.7, 632, ""]],
        [["Total", 416, 7589.4, ""], ["Mean", 34.67, 632.45, ""]],
    ],
    ids=str,
)
@pytest.mark.parametrize("store", [lambda rows: write(text(rows)), workbook], ids=["csv", "xlsx"])
def test_a_total_is_left_out_and_said(below, store):
    lines = "line 14" if len(below) == 1 else "lines 14, 15"
    assert read(store(TABLE + below)) == (cells(TABLE), f"left out the total or average on {lines}")


@pytest.mark.parametrize("label", ["Subtotal", "{} total", ""])
def test_subtotals_are_left_out(label):
    rows = [NAMES]
    for place, group in enumerate([FARMS[:2], FARMS[2:7], FARMS[7:]]):
        sums = [round(sum(row[column] for row in group), 1) for column in (1, 2)]
        rows += [*group, [label.format(place), *sums, ""]]
    found, notes = read(write(text([*rows, ["Grand total", 416, 7589.4, ""]])))
    assert (found, notes.endswith("lines 4, 10, 16, 17")) == (cells(TABLE), True)


def test_a_group_of_one_row_has_a_subtotal():
    rows = [NAMES, FARMS[0], ["hill total", 31, 610.5, ""], *FARMS[1:]]
    assert read(write(text([*rows, ["other total", 385, 6978.9, ""]])))[0] == cells(TABLE)


def test_totals_in_other_places_and_notations():
    assert read(write(text([NAMES, ["All", 416, 7589.4, ""], *FARMS])))[0] == cells(TABLE)
    numbers = [row[1:3] for row in TABLE]
    assert read(write(text([*numbers, [416, 7589.4]])))[0] == cells(numbers)
    years = [["year", "n"], [2021, 400], [2022, 500], [2023, 600]]
    assert read(write(text([*years, ["Total", '"1,500"']])))[0] == cells(years)
    assert read(write(text([*years, ["Gesamt", "1.500"]], ";")))[0] == cells(years)


def test_a_total_gets_no_prediction(predict):
    new = write(text([NAMES[:3], FARMS[0][:3], FARMS[1][:3], ["Total", 43, 843.7]]), "new.csv")
    predictions, said = predict(write(text(TABLE)), new)
    assert (predictions, "total or average on line 4" in said) == (["big", "small"], True)


@pytest.mark.parametrize(
    "rows",
    [
        [*TABLE, ["Total", 38, 702.5, "big"]],
        [*TABLE, ["Total", 900, 15000.5, "big"]],
        [*TABLE, ["Average", 38, 702.5, "big"]],
        [*TABLE, ["", 38, 702.5, "big"]],
        [*TABLE, ["hill", 416, 702.5, "big"]],
        [["brand", "n"], ["Esso", 1], ["Shell", 2], ["Total", 3], ["Total", 9], ["Total", 4]],
        [["a", "b", "class"], [1, 2, "x"], [2, 3, "y"], [3, 5, "x"]],
        [["a", "b", "c"], *[[0, 0, 0]] * 6, [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]],
        [["brand", "a", "b"], ["Esso", 1, 0], ["Shell", 0, 1], ["Total", 1, 1]],
        [["stars", "class"], [2, "Poor"], [4, "Good"], [3, "Average"]],
        [["n", "class"], *([n, "x"] for n in (1, 1, 2, 4, 8, 16, 32))],
    ],
    ids=lambda rows: str(rows[-1]),
)
def test_a_row_that_is_no_total_stays(rows):
    assert read(write(text(rows))) == (cells(rows), "")


def test_a_brand_named_total_above_a_total():
    rows = [[{"hill": "Total"}.get(row[0], row[0]), *row[1:]] for row in TABLE]
    assert read(write(text([*rows, ["Total", 416, 7589.4, ""]])))[0] == cells(rows)


@pytest.mark.parametrize(
    "comment",
    [
        *["# a remark", "#remark", "#", "  # indented", "## one, two", "# a, b, c, d", "#a,b,c,d"],
        *["# it's, \"open", "# a b c", "# a;b;c;d;e;f", "# padded,,,", "#hill,9,9.5,big"],
        "# hill,9,9.5,big",
    ],
)
@pytest.mark.parametrize("mark", [",", "\t", " "])
def test_comments_are_skipped_and_said(comment, mark):
    line = [comment.replace(",", mark)]
    rows = [line, NAMES, *FARMS[:5], line, *FARMS[5:], line]
    assert read(write(text(rows, mark))) == (cells(TABLE), "skipped the comment on lines 1, 8, 16")


def test_more_comments_than_rows():
    preamble = "".join(f"# key {i}: a; b\n" for i in range(300))
    assert read(write(preamble + text(TABLE[:3])))[0] == cells(TABLE[:3])
    with pytest.raises(ValueError, match="no rows"):
        read_table(write(preamble[:200] + "\n" + text([NAMES])))


def test_comments_among_words_or_numbers_alone():
    words, numbers = [row[::3] for row in TABLE], [row[1:3] for row in FARMS]
    assert read(write("# by us, today\n" + text(words) + "# and so, on\n"))[0] == cells(words)
    assert read(write("#5,6.5\n" + text(numbers)))[0] == [["x0", "x1"], *cells(numbers)]


@pytest.mark.parametrize(
    ("line", "mark", "name"),
    [
        ("#id,cows,litres,class", ",", "#id"),
        ("#,cows,litres,class", ",", "#"),
        ("# of farm,cows,litres,class", ",", "# of farm"),
        ("# farm cows litres class", " ", "farm"),
        ("# made by us in May\n# farm,cows,litres,class\n# in metric units", ",", "farm"),
        ("A survey\n#farm\tcows\tlitres\tclass", "\t", "#farm"),
    ],
)
def test_a_header_may_start_with_a_hash(line, mark, name):
    assert read(write(f"{line}\n{text(FARMS, mark)}"))[0] == [[name, *NAMES[1:]], *cells(FARMS)]


@pytest.mark.parametrize(
    "values",
    [
        ["#ff0000", "#00ff00", "#000000"] * 4,
        [f"#{rank}" for rank in range(1, 13)],
        [f"# {rank}" for rank in range(1, 13)],
        ["#cats", "cats", "#dogs"] * 4,
        ["#N/A", "#DIV/0!", *range(10)],
        ["#", "+", "-"] * 4,
    ],
    ids=lambda values: values[0],
)
def test_a_value_may_start_with_a_hash(values):
    rows = [NAMES, *([value, *row[1:]] for value, row in zip(values, FARMS, strict=True))]
    assert read(write(text(rows))) == (cells(rows), "")
    assert read(write(text([*rows[:4], ["# so far, so good"], *rows[4:]])))[0] == cells(rows)


def test_a_lone_hash_is_a_value_if_it_is_new_or_quoted():
    found, notes = read(write(text([*TABLE, ["#ff0000", 1, 2, "big"], ['"#hill"', 3, 4, "big"]])))
    assert [row[0] for row in found[-2:]] == ["#ff0000", "#hill"]
    assert notes == "took # for part of a value, not for a comment, on line 14"
    assert read(write('a,b\n1,"x\n# y"\n2,z\n'))[0][1] == ["1", "x\n# y"]


def test_a_faulty_row_of_colours_is_no_comment():
    with pytest.raises(ValueError, match=r"Line 4 .* has 2 values"):
        read(write("tint,a,class\n#f00,1,x\n#0f0,2,y\n#00f,3\n#fff,4,x\n"))


HERDS = [[*row[:3], "big" if place < 6 else "small"] for place, row in enumerate(FARMS)]


def test_a_merged_label_is_every_rows_and_an_empty_cell_is_not():
    rows = [NAMES, *HERDS, ["fen", "", 1.5, ""]]
    assert read(workbook(rows, "D2:D7", "D8:D13")) == (cells(rows), "")


def test_merged_titles_and_headings_are_skipped():
    top = [["Our herds"], [], ["farm", "Size", "", "class"], ["", "cows", "litres", ""]]
    path = workbook([*top, *HERDS], "A1:D2", "A3:A4", "B3:C3", "D3:D4", "D5:D10", "F30:G31")
    assert read(path) == (cells([NAMES, *HERDS]), "skipped the title on lines 1, 3")


def test_merged_cells_in_a_table_that_starts_further_in():
    rows = [[], *(["", *row] for row in [["farm", "size", "", "class"], *HERDS])]
    found = [row[1:] for row in read(workbook(rows, "C2:D2", "E3:E8"))[0]]
    assert found == cells([["farm", "size", "size.1", "class"], *HERDS])


@pytest.mark.parametrize("mark", [",", "\t", " ", ";"])
@pytest.mark.parametrize(
    "names",
    [["ash", "fir"] * 6, [f'"no {i}"' for i in range(12)], [3, 9] * 6, [*range(11), "7.1"]],
    ids=["repeated", "quoted", "numbers", "resampled"],
)
@pytest.mark.parametrize("columns", [slice(4), slice(0, 4, 3)], ids=["mixed", "words"])
def test_rs_header_has_no_name_for_the_row_names(mark, names, columns):
    body = [[name, *row[columns]] for name, row in zip(names, FARMS, strict=True)]
    found, notes = read(write(text([NAMES[columns], *body], mark)))
    assert found[0] == ["Unnamed: 0", *NAMES[columns]]
    assert found[1:] == [[cell.strip('"') for cell in row] for row in cells(body)]
    assert "one name short" in notes


def test_row_names_beside_one_column():
    assert read(write('"x"\n"1" 2.5\n"2" 3.5\n'))[0][:2] == [["Unnamed: 0", "x"], ["1", "2.5"]]
    with pytest.raises(ValueError, match="has 2 values, but line 1 has 1"):
        read(write("dose\n1,5\n2,25\n"))


SPARSE = "# made up\n+1 1:0.5 3:2 # first\n-1 2:1e1 3:-4\n\n+1\n-1 2:9 4:7\n"
DENSE = {"f1": [0.5, 0, 0, 0], "f2": [0, 10, 0, 9], "f3": [2, -4, 0, 0], "f4": [0, 0, 0, 7]}


@pytest.mark.parametrize(
    ("name", "pack"),
    [("t.csv", bytes), ("t", bytes), ("t.bz2", bz2.compress), ("t", gzip.compress)],
)
def test_libsvm_is_known_by_its_content(name, pack):
    X, y = read_table(write(pack(SPARSE.encode()), name))
    assert (X.to_dict("list"), y.tolist()) == (DENSE, [1, -1, 1, -1])


def test_libsvms_queries_index_0_and_fractions():
    path = write("0.25 qid:7 0:1\r\n1.5 qid:8 1:2\r\n")
    X, y = read_table(path)
    assert (X.to_dict("list"), y.tolist()) == ({"f0": [1, 0], "f1": [0, 2]}, [0.25, 1.5])
    assert read_table(path, keep="qid")[0]["qid"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("rows", "expected"), [("0 2:9 4:7\n", ["-1"]), ("0 1:0.5 3:2\n", ["1"]), ("0 2:9.5\n", ["-1"])]
)
def test_a_libsvm_file_to_predict_may_lack_indices(predict, rows, expected):
    assert predict(write(SPARSE), write(rows, "new")) == (expected, "")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("1 1:1 2000000000:1\n", "more than 10,000 columns"),
        ("1 9000:1\n" * 6000, "more than 50,000,000 cells"),
        ("1 2:1 1:1\n", "not valid libsvm"),
        ("1,2 1:1 2:1\n", "not valid libsvm"),
        ("1 1:1 99999999999999999999:1\n", "not valid libsvm"),
        ("1 qid:1 1:1\n2 1:1\n", "only some rows"),
    ],
    ids=lambda value: value[:20],
)
def test_libsvm_that_cannot_be_read(rows, reason):
    with pytest.raises(ValueError, match=reason):
        read_table(write(rows))


def test_times_and_scores_are_not_libsvm():
    assert read(write("1 9:30 17:45\n2 08:15 16:00\n"), header=False)[0][1] == [
        "1",
        "9:30",
        "17:45",
    ]
    assert read(write("round score\n" + "1 2:1\n" * 9))[0][:2] == [["round", "score"], ["1", "2:1"]]


FRAME = pd.DataFrame(FARMS, columns=NAMES)


def to_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        FRAME.to_sql("farms", database)


@pytest.mark.parametrize(
    ("format_name", "name", "store"),
    [
        ("Stata", "t.dta", FRAME[["cows"]].to_stata),
        ("Stata", "t.dta.gz", lambda path: FRAME[["cows"]].to_stata(path, version=118)),
        ("SPSS", "t.sav", b"$FL2@(#) SPSS DATA FILE\0"),
        ("SAS", "t.sas7bdat", bytes(12) + b"\xc2\xea\x81\x60\xb3\x14"),
        ("SAS", "t.xpt", b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!"),
        ("rds", "t.rds", gzip.compress(b"X\n\0\0\0\3\0\4")),
        ("RData", "t.RData", bz2.compress(b"RDX3\nX\n\0\0\0\3")),
        ("Feather", "t.feather", FRAME.to_feather),
        ("NumPy", "t.npy", lambda path: np.save(path, np.eye(2))),
        ("NumPy", "t.npz", lambda path: np.savez(path, X=np.eye(2))),
        ("pickle", "t.pkl", pickle.dumps(FARMS)),
        ("HDF5", "t.h5", b"\x89HDF\r\n\x1a\n\0"),
        ("MATLAB", "t.mat", lambda path: scipy.io.savemat(path, {"X": np.eye(2)})),
        ("SQLite", "t.db", to_sqlite),
        ("JSON", "t.json", FRAME.to_json),
        ("JSON", "t.txt", FRAME.to_json(orient="values").encode("utf-16")),
        ("JSON", "t.json", FRAME.to_json(orient="records", indent=2).encode("utf-8-sig")),
        ("JSON", "t.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("JSON", "t.jsonl", "[1, 2]\n[3, 4]\n"),
        ("HTML", "t.xls", FRAME.to_html()),
        ("HTML", "t.csv", "\n<!DOCTYPE html>\n<p>Sign in, please"),
        ("XML", "t.xml", FRAME.to_xml(parser="etree")),
        ("XML", "t.xml", "<rows>\n<row a='1'/>\n</rows>"),
        ("PDF", "t.pdf", b"%PDF-1.7\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_another_format_is_named(format_name, name, store):
    store(name) if callable(store) else write(store, name)
    with pytest.raises(ValueError, match=f"is in .*{format_name}.* format.*as CSV"):
        read_table(name)


@pytest.mark.parametrize("names", [["[a]", "[b]"], ["<DATE>", "<OPEN>"], ["{a}", "b"], ["X", "A"]])
def test_a_header_may_look_like_another_format(names):
    assert read(write(text([names, [1, 2], [3, 4]], "\t"), "t.dta"))[0][0] == names


@pytest.mark.parametrize(
    "store",
    [
        lambda: write(text([NAMES])),
        lambda: write("A survey\n\n" + text([NAMES], ";") + ";;;\n"),
        lambda: write("# " + text([NAMES])),
        lambda: workbook([NAMES]),
        lambda: workbook([["A survey"], NAMES], "A1:D1"),
        lambda: FRAME[:0].to_parquet("t.parquet") or "t.parquet",
    ],
)
def test_a_header_with_no_row(store, predict):
    with pytest.raises(ValueError, match="has no rows"):
        read_table(path := store())
    assert "has no rows" in predict(write(text(TABLE), "training.csv"), path)[1]


def test_one_number_that_happens_to_be_a_sum_makes_no_total(tmp_path):
    (path := tmp_path / "t.csv").write_text("z,class\n1,a\n2,b\n3,c\n1,a\n3,b\n10,c\n")
    assert len(read_table(path)[1]) == 6


def test_the_statistics_below_a_mean_are_left_out_with_it(tmp_path):
    rows = "max,1.5,a\nsd,2.5,b\nbo,4.5,a\nal,8.5,b\nMean,4.25,all\nSD,3.10,all\nMax,8.5,all\n"
    (path := tmp_path / "t.csv").write_text("name,z,class\n" + rows)
    assert read_table(path)[0]["name"].tolist() == ["max", "sd", "bo", "al"]


@pytest.mark.parametrize("place", [0, 1200])
def test_a_total_of_any_label_is_found_at_either_end_of_a_long_table(place, tmp_path):
    rows = [(f"s{i % 3}", i % 7, i % 11, i % 2) for i in range(1200)]
    rows.insert(place, ("kaikki", *(sum(row[at] for row in rows) for at in (1, 2, 3))))
    (path := tmp_path / "t.csv").write_text(
        "s,a,b,class\n" + "".join("{},{},{},{}\n".format(*r) for r in rows)
    )
    assert len(read_table(path)[1]) == 1200


def test_an_open_document_is_read(tmp_path):
    table = pd.DataFrame({"a": [1.5, 2, 3, 4], "class": list("xyxy")})
    table.to_excel(path := tmp_path / "t.ods", index=False)
    X, y = read_table(path)
    assert (X["a"].tolist(), y.tolist()) == ([1.5, 2, 3, 4], list("xyxy"))
