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


@pytest.mark.parametrize("labels", [["None", "NA"], ["01", "1"], ["1.0", "1"], ["=1+1", "é"]])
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
        ("", None, "fewer than 2 rows"),
        (CLEAN.encode("utf-16"), None, "UTF-8"),
        ("A title\n" + CLEAN, None, "Line 1 .* has 1 value"),
        ("A title,,\n" + CLEAN, None, "no title above"),
        ("#DIV/0!,2,3,a\n1,2,3,b\n1,2,3,a\n1,2,3,b\n", None, "line 1 .*#DIV/0!"),
        (CLEAN + "1,2\n", None, "Line 6 .* has 2 values, but line 1 has 3"),
        (
            CLEAN.replace("30", "fast"),
            None,
            "'top speed' has 'fast', not a finite number, on line 3",
        ),
        (CLEAN.replace("30", "inf"), None, "'top speed' has 'inf'"),
        (CLEAN + "1,2,\n", "kind", "target 'kind' has no value on line 6"),
        (CLEAN.replace("width", "kind"), None, "repeated: 'kind'"),
        (CLEAN, "knid", "did you mean 'kind'"),
        (CLEAN, 3, "from 0 to 2"),
        ("a,b\n1,0\n2,1\n3,0\n4,1\n", None, "--target .* candidates are 'b'"),
    ],
)
def test_a_fault_is_named_with_its_place(read, content, target, reason):
    with pytest.raises(ValueError, match=reason):
        read(content, target)
