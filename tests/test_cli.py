import re
import subprocess
import sys

import pytest

from evoknn import KMeanClassifier, read_table
from evoknn.cli import main
from evoknn.cli.fit import _hold_out

QUICK = ["--generations", "2", "--population-size", "6"]


@pytest.mark.parametrize("method", ["tree", "gp", "ga", "weights"])
def test_the_printed_formulas_give_the_printed_accuracy(method, capsys):
    assert main(["fit", "iris", "--method", method, "--seed", "3", *QUICK]) == 0
    out, err = capsys.readouterr()
    assert "2/2" in err
    formulas = {
        label: formula
        for labels, formula in re.findall(r"Distance to (.*)\n  (.*)", out)
        for label in labels.split(", ")
    }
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


def test_a_continuous_target_is_refused(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("a,target\n0,1.5\n1,2.5\n2,3.5\n3,0.1\n")
    assert main(["fit", str(tmp_path / "t.csv")]) == 1
    assert "4 different values in 4 rows" in capsys.readouterr().err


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
