"""`score_samples` is a p-value, and notices what the formula ignores."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

from evoknn import (
    DistanceForestClassifier,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    read_table,
)
from evoknn.cli import main


def table(rows, seed, width=12):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    X = X.assign(colour=rng.choice(["red", "green", "blue"], rows), still=1.0)
    return X, X["x0"] + rng.normal(size=rows) / 4


@pytest.mark.parametrize(
    "model",
    [
        DistanceTreeClassifier(generations=1, random_state=0),
        DistanceTreeRegressor(generations=0),
        DistanceForestClassifier(2, generations=0, random_state=0),
    ],
    ids=["tree", "regressor", "forest"],
)
def test_ordinary_rows_get_even_p_values(model):
    (X, y), (new, _) = table(800, 0), table(2000, 1)
    p = model.fit(X, y > 0 if hasattr(model, "class_weight") else y).score_samples(new)
    assert 0.025 < np.mean(p < 0.05) < 0.075
    assert np.mean(p < 0.5) == pytest.approx(0.5, abs=0.06)
    assert (pickle.loads(pickle.dumps(model)).score_samples(new[:9]) == p[:9]).all()


@pytest.mark.parametrize("copies", ["groups", "doubled"])
def test_a_subjects_other_rows_do_not_make_new_subjects_novel(copies):
    (X, y), (new, _) = table(300, 0), table(1000, 1)
    again = X.assign(x1=X["x1"] + 1e-3) if copies == "groups" else X
    groups = np.tile(np.arange(300), 2) if copies == "groups" else None
    model = KMeanClassifier(distance="x0").fit(
        pd.concat([X, again]), np.tile(y > 0, 2), groups=groups
    )
    assert np.mean(model.score_samples(new) < 0.05) < 0.09


def test_a_table_of_counts_finds_only_an_unseen_combination_novel():
    X = pd.DataFrame({"a": list("xxy"), "b": list("uvu")})
    model = KMeanClassifier().fit(X, [0, 0, 1], [200, 100, 300])
    p = model.score_samples(pd.DataFrame({"a": list("xxyy"), "b": list("uvuv")}))
    assert p.tolist() == [1, 1, 1, pytest.approx(1 / 601)]


@pytest.mark.filterwarnings("ignore:.*colour", "ignore:.*still", "ignore:.*x7")
@pytest.mark.parametrize("change", [{"x7": 8.0}, {"colour": "pink"}, {"still": 1.001}], ids=str)
def test_one_strange_value_in_an_ignored_column_is_noticed_and_named(change):
    (X, y), (new, _) = table(400, 0, width=60), table(40, 1, width=60)
    model, odd = KMeanClassifier(distance="x0").fit(X, y > 0), new.assign(**change)
    assert np.mean(model.score_samples(odd) < 0.05) > 0.75
    assert np.mean([names[0] in change for names in model.strange_columns(odd)]) > 0.75


def test_explain_says_so_only_of_a_novel_row():
    X, y = table(200, 0)
    model = KMeanClassifier(distance="x0").fit(X, y > 0)
    usual, odd = model.explain(X.iloc[0]), model.explain({**X.iloc[0], "x3": 30})
    assert (usual.strange, odd.strange, odd.novelty) == ((), ("x3",), 1 / 201)
    assert "unlike the training rows (p = 0.005), most in x3." in str(odd)
    assert "unlike" not in str(usual)


def test_a_signal_of_another_shape_is_novel():
    X, y = read_table("cbf")
    model = KMeanClassifier(distance="dtw(x0, 0.1)").fit(X[:60], y[:60])
    wave = pd.DataFrame({"x0": [8 * np.sin(np.arange(128))]})
    assert model.score_samples(wave) < 0.05 < np.median(model.score_samples(X[60:90]))


def test_the_command_adds_a_p_value_and_the_columns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(120, 0, width=3)
    X.assign(target=y > 0).to_csv("t.csv", index=False)
    X[:2].assign(x2=[X["x2"][0], 40]).to_csv("new.csv", index=False)
    assert main(["fit", "t.csv", "--out", "m.json", "--generations", "0", "--quiet"]) == 0
    capsys.readouterr()
    assert main(["predict", "m.json", "new.csv", "--novelty"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), keep_default_na=False)
    assert found["strange in"].tolist() == ["", "x2"]
    assert found["novelty p"][1] == pytest.approx(1 / 121)


def test_a_wild_training_value_hides_no_other():
    X, y = table(200, 0)
    X.loc[0, "x3"] = -999
    model = KMeanClassifier(distance="x0").fit(X, y > 0)
    assert model.score_samples(X[1:2].assign(x3=12.0)) < 0.02
