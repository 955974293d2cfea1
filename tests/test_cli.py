import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import quarter

from evoknn import KMeanClassifier, load, read_table, save
from evoknn.cli import main

QUICK = ["--generations", "2", "--population-size", "6"]


@pytest.mark.parametrize("method", ["tree", "gp", "ga", "weights"])
def test_the_printed_formulas_give_the_printed_accuracy(method, capsys):
    assert main(["fit", "iris", "--method", method, "--seed", "3", *QUICK]) == 0
    out, err = capsys.readouterr()
    assert "2/2" in err
    formulas = {}
    for labels, formula, factors in re.findall(r"Distance to (.*)\n  (.*)\n(?:  times (.*))?", out):
        formulas |= dict.fromkeys(labels.split(", "), formula)
        for factor, label in re.findall(r"([\d.]+) for (\w+)", factors):
            formulas[label] = f"{factor} * {formula}"
    X, y = read_table("iris")
    test = quarter(y, 3)
    assert sorted(y[test].value_counts()) == [12, 13, 13]
    model = KMeanClassifier(k=int(re.search(r"evolved .*k=(\d+)", out)[1]), distance=formulas)
    accuracy = model.fit(X[~test], y[~test]).score(X[test], y[test])
    assert re.search(rf"evolved .* {accuracy:.1%}\n  plain kNN .*%", out)


def test_a_tiny_file_with_a_class_of_one_row(tmp_path, capsys):
    (tmp_path / "tiny.csv").write_text("a,class\n0,x\n1,x\n2,x\n10,y\n11,y\n12,y\n30,z\n")
    status = main(["fit", str(tmp_path / "tiny.csv"), "--quiet", *QUICK])
    out, err = capsys.readouterr()
    assert (status, err) == (0, "")
    assert "Distance to x, y, z" in out


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["nowhere.csv"], "no file 'nowhere.csv'"),
        (["."], "no file '.'"),
        (["wine", "--target", "proof"], "no column 'proof'"),
        (["wine", "--seed", "-1"], "--seed must be"),
        (["wine", "--max-fpr", "0.1"], "need --method composite"),
        (["wine", "--method", "composite", "--max-fpr", "0.1"], "need 2 classes"),
        (["wine", "--method", "composite", "--positive", "red"], "No class 'red'"),
        (["wine", "--jobs", "0"], "n_jobs must be"),
    ],
)
def test_a_mistake_gets_one_sentence(arguments, reason, capsys):
    assert main(["fit", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line


@pytest.fixture
def prices(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(1, 9, 80), "town": rng.choice(["Ayr", "Ely", ""], 80)})
    X.assign(target=X["area"] * 10 + 20 * (X["town"] == "Ely")).to_csv(tmp_path / "t.csv")
    return str(tmp_path / "t.csv")


def test_a_continuous_target_gets_regression_unless_overridden(prices, capsys):
    assert main(["fit", prices, "--members", "3"]) == 0
    out = capsys.readouterr().out
    assert "regression on the numbers in column 'target' (--task classification" in out
    assert float(re.search(r"R²\n  evolved \(forest\) +(\S+)", out)[1]) > 0.95
    for flags, reason in (
        (["--task", "classification"], "80 different values in 80 rows"),
        (["--method", "composite"], "give --method forest or tree"),
    ):
        assert main(["fit", prices, *flags]) == 1
        assert reason in capsys.readouterr().err


def test_a_forest_of_classifiers(capsys):
    assert main(["fit", "iris", "--method", "forest", "--members", "3"]) == 0
    assert re.search(r"forest of 3 .*petal.*evolved \(forest\) +9", capsys.readouterr().out, re.S)


def test_a_composite_on_two_classes(tmp_path, capsys):
    X, y = read_table("iris")
    X.iloc[:, 2:].assign(target=y)[50:].to_csv(tmp_path / "two.csv", index=False)
    options = ["--method", "composite", "--positive", "versicolor", "--min-sensitivity", "1"]
    assert main(["fit", str(tmp_path / "two.csv"), *options, *QUICK]) == 0
    out = capsys.readouterr().out
    formula = re.search(r"Formula for versicolor.*\n(.*)", out)[1]
    for name in re.findall(r"(\w+)\(", formula):
        assert re.search(f"{name}: .* distance", out)
    areas = re.search(r"AUC +AUCH\n +composite +(\S+) +(\S+)\n +best component +(\S+) +(\S+)", out)
    assert 0.9 < float(areas[1]) <= float(areas[2])
    assert 0.9 < float(areas[3]) <= float(areas[4])


def test_a_composite_on_three_classes(few_flowers, capsys):
    assert main(["fit", few_flowers, "--method", "composite", *QUICK]) == 0
    assert capsys.readouterr().out.count("Formula for") == 3


def test_an_interrupt_prints_the_best_model_so_far(monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("evoknn.evolution.Tournament.__call__", interrupt)
    assert main(["fit", "iris", "--quiet"]) == 130
    assert "Held-out accuracy" in capsys.readouterr().out


@pytest.fixture
def towns(tmp_path, monkeypatch):
    """A table whose classes are far apart, in the working folder."""
    monkeypatch.chdir(tmp_path)
    i = np.arange(40)
    table = pd.DataFrame(
        {"id": i + 100, "size": i % 2 * 10 + i % 7 / 10, "zone": i % 3, "town": "Ayr"}
    )
    table.loc[1::4, "town"] = [f"t{number % 9}" for number in range(10)]
    table["class"] = np.where(i % 2, "=1+1", "é")
    table.to_csv("t.csv", index=False)
    return table


@pytest.mark.parametrize("method", ["tree", "gp", "forest", "composite"])
def test_from_a_table_to_a_model_pictures_and_predictions(method, towns, capsys):
    flags = [
        "--method",
        method,
        "--categorical",
        "zone",
        *QUICK,
        *["--members", "3"] * (method == "forest"),
    ]
    assert main(["fit", "t.csv", "--out", "m.json", *flags]) == 0
    fitted = capsys.readouterr().out
    assert (
        "1 numeric: 'size'\n  2 categorical: 'zone', 'town'\n  left out 'id' (identifier)" in fitted
    )
    assert main(["show", "m.json", "--pictures", "a/b", "--format", "svg"]) == 0
    shown = capsys.readouterr().out
    formula = re.compile(r"(?:istance to|Formula for) .*\n.*")
    assert formula.findall(shown) == formula.findall(fitted) != []
    assert "holding 40 rows" in shown
    assert {"trees.svg", "history.svg", "trees.dot", "formulas.tex"} <= {
        p.name for p in Path("a/b").iterdir()
    }

    new = towns[["town", "zone", "size"]].rename(columns=str.upper).assign(extra="?")
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert main(["predict", "m.json", "new.csv", "--proba", "--out", "p.csv"]) == 0
    written = pd.read_csv("p.csv")
    assert list(written.columns) == ["prediction", "p(=1+1)", "p(é)"]
    expected = load("m.json").predict_proba(towns[["size", "zone", "town"]])
    assert written.iloc[:, 1:].to_numpy() == pytest.approx(expected)
    assert (
        written["prediction"].tolist() == np.array(["'=1+1", "é"])[expected.argmax(axis=1)].tolist()
    )


def test_a_saved_model_has_every_row_as_a_neighbour(prices, tmp_path, capsys):
    model = str(tmp_path / "m.json")
    assert main(["fit", prices, "--members", "2", "--out", model, "--pictures", str(tmp_path)]) == 0
    X, y = read_table(prices)
    assert load(model).kneighbors(X, 1)[0].max() == 0
    capsys.readouterr()
    assert main(["predict", model, prices]) == 0
    assert np.corrcoef(np.array(capsys.readouterr().out.split()[1:], float), y)[0, 1] > 0.99


def test_a_model_from_python_reads_a_file_with_no_header(towns, capsys):
    X = pd.DataFrame({"flag": [True, False], "code": pd.Categorical([False, True])})
    save(KMeanClassifier(1).fit(X, ["+", "-"]), "m.json")
    Path("rows.csv").write_text("False,True\nTrue,False\n")
    assert main(["predict", "m.json", "rows.csv", "--no-header"]) == 0
    assert capsys.readouterr().out == "prediction\n-\n+\n"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["fit", "t.csv", "--out", "nowhere/m.json"], "no folder nowhere"),
        (["fit", "t.csv", "--out", "."], "it is a folder"),
        (["fit", "t.csv", "--out", "t.csv"], "would overwrite t.csv"),
        (["fit", "t.csv", "--pictures", "t.csv"], "must be a folder"),
        (["fit", "t.csv", "--ignore", "size,zone", "town"], "No feature is left"),
        (["predict", "m.json", "t.csv"], "lacks the model's column(s) 'height'"),
        (["predict", "m.json", "t.csv", "--out", "m.json"], "would overwrite m.json"),
        (["predict", "t.csv", "m.json"], "t.csv is not a model file"),
        (["show", "none.json"], "no model file"),
    ],
)
def test_a_mistake_with_files_is_reported_before_any_work(arguments, reason, towns, capsys):
    save(KMeanClassifier().fit(towns[["size"]].assign(height=1), towns["class"]), "m.json")
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line


def test_predict_copies_columns_and_tells_of_what_it_did_not_expect(towns, capsys):
    save(KMeanClassifier().fit(towns[["size", "town"]], towns.index % 2), "m.json")
    Path("new.csv").write_text("id,size,town\n@a,0,AYR\n,,\nb,10,Ayr\n")
    assert main(["predict", "m.json", "new.csv", "--copy", "id"]) == 0
    out, err = capsys.readouterr()
    assert out == "id,prediction\n'@a,0\nb,1\n"
    assert "get no prediction, from line 3" in err
    assert "'town' has 'AYR' in 1 row(s), but the model knows only 'Ayr'" in err
