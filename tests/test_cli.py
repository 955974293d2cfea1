import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evoknn import KMeanClassifier, read_table
from evoknn.cli import main
from evoknn.cli.fit import _hold_out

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
    test = _hold_out(y, 3)
    assert sorted(y[test].value_counts()) == [12, 13, 13]
    model = KMeanClassifier(k=int(re.search(r"evolved .*k=(\d+)", out)[1]), distance=formulas)
    accuracy = model.fit(X[~test], y[~test]).score(X[test], y[test])
    assert re.search(rf"evolved .* {accuracy:.1%}\n  plain kNN .*%", out)


def test_a_tiny_file_with_a_class_of_one_row(tmp_path):
    (tmp_path / "tiny.csv").write_text("a,class\n0,x\n1,x\n2,x\n10,y\n11,y\n12,y\n30,z\n")
    command = [sys.executable, "-m", "evoknn", "fit", "tiny.csv", "--quiet", *QUICK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Distance to x, y, z" in done.stdout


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
        (["--method", "tree"], "give --method forest"),
    ):
        assert main(["fit", prices, *flags]) == 1
        assert reason in capsys.readouterr().err


def test_a_forest_of_classifiers(capsys):
    assert main(["fit", "iris", "--method", "forest", "--members", "3"]) == 0
    assert re.search(r"forest of 3 .*petal.*evolved \(forest\) +9", capsys.readouterr().out, re.S)


def test_compare_gives_scikit_learns_own_figures(capsys):
    assert main(["compare", "wine", "--methods", "knn", "nca", "--seed", "4", "--folds", "3"]) == 0
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier())
    folds = StratifiedKFold(3, shuffle=True, random_state=4)
    scores = 100 * cross_val_score(knn, *read_table("wine"), cv=folds)
    row = rf"knn +{scores.mean():.1f} +{scores.std(ddof=1):.1f} +[\d.]+\n  nca +9"
    assert re.search(row, capsys.readouterr().out)


def test_compare_on_numbers_and_with_a_method_that_fails(prices, tmp_path, capsys):
    assert main(["compare", prices, "--folds", "2", "--methods", "tuned-knn", "random-forest"]) == 0
    assert re.search(r"R².*tuned-knn +0\.[89].*random-forest +0\.9", capsys.readouterr().out, re.S)
    assert main(["compare", prices, "--methods", "nca"]) == 1
    (tmp_path / "rare.csv").write_text("a,class\n" + "0,x\n1,x\n8,y\n9,y\n" * 3 + "30,z\n")
    flags = ["--folds", "2", "--methods", "composite", "tree"]
    assert main(["compare", str(tmp_path / "rare.csv"), *flags]) == 0
    assert re.search(r"composite +failed: Class 'z'.*\n  tree +9", capsys.readouterr().out)


def test_a_composite_on_two_classes(tmp_path, capsys):
    X, y = read_table("iris")
    X.assign(target=y)[50:].to_csv(tmp_path / "two.csv", index=False)
    options = ["--method", "composite", "--positive", "versicolor", "--min-sensitivity", "1"]
    assert main(["fit", str(tmp_path / "two.csv"), *options, *QUICK]) == 0
    out = capsys.readouterr().out
    formula = re.search(r"Formula for versicolor.*\n(.*)", out)[1]
    for name in re.findall(r"(\w+)\(", formula):
        assert f"{name}: vote of" in out
    areas = re.search(r"AUC +AUCH\n +composite +(\S+) +(\S+)\n +best component +(\S+) +(\S+)", out)
    assert 0.9 < float(areas[1]) <= float(areas[2])
    assert 0.9 < float(areas[3]) <= float(areas[4])


def test_a_composite_on_three_classes(capsys):
    assert main(["fit", "iris", "--method", "composite", *QUICK]) == 0
    assert capsys.readouterr().out.count("Formula for") == 3


def test_an_interrupt_prints_the_best_model_so_far(monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("evoknn.evolution.Tournament.__call__", interrupt)
    assert main(["fit", "iris", "--quiet"]) == 130
    assert "Held-out accuracy" in capsys.readouterr().out
