"""The command's groups, weights and scores, and that it never loses a model."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import quarter
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evoknn import KMeanClassifier, load, save
from evoknn.cli import fit, main
from evoknn.comparison.folds import ONE_SPLIT, hold_out
from evoknn.evolution import WorkerError

QUICK = ["--generations", "1", "--population-size", "4", "--engine", "numexpr"]
SAVING = ["fit", "t.csv", "--out", "m.json", *QUICK]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "n"])
    table["n"] = rng.integers(1, 6, 60)
    table["class"] = np.where(table["a"] + rng.normal(size=60) > 0.6, "ill", "well")
    table.to_csv("t.csv", index=False)
    return table


def accuracy(out):
    return float(re.search(r"Held-out accuracy\n.* ([\d.]+)%", out)[1])


def test_three_rows_for_each_patient(capsys):
    rng = np.random.default_rng(1)
    visits = pd.DataFrame(rng.normal(size=(60, 3)).repeat(3, 0) + rng.normal(0, 0.001, (180, 3)))
    visits = visits.add_prefix("x").assign(patient_id=np.arange(180) // 3 + 500)
    visits.assign(target=rng.choice(["a", "b"], 60).repeat(3)).to_csv("t.csv", index=False)
    assert main([*SAVING, "--no-groups"]) == 0
    leaky = capsys.readouterr().out
    assert "patient_id" not in load("m.json").feature_names_in_
    assert main([*SAVING, "--groups", "patient_id"]) == 0
    out = capsys.readouterr().out
    assert "held out at random, in whole groups by 'patient_id'\n" in out
    assert accuracy(out) < 75 < accuracy(leaky)  # the labels are noise
    assert np.unique(load("m.json").model_.data.groups, return_counts=True)[1].tolist() == [3] * 60


@pytest.mark.parametrize("seed", range(5))
def test_whole_groups_are_held_out_and_every_class_stays(seed):
    groups = pd.Series(np.arange(41).repeat(np.arange(41) % 4 + 1))
    y = pd.Series(np.where(groups == 40, "rare", np.where(groups % 3, "a", "b")))
    data = hold_out(groups.to_frame(), y, groups, cv=ONE_SPLIT, classification=True, seed=seed)
    ((train, test),) = data.folds
    assert not set(groups[train]) & set(groups[test])
    assert set(y[train]) == set(y)
    for label in "ab":
        assert (y[test] == label).sum() / (y == label).sum() == pytest.approx(0.25, abs=0.06)


def test_a_table_of_counts_scores_as_its_rows_would(capsys):
    Path("t.csv").write_text("x,n,class\n0,800,stay\n0,200,go\n1,200,stay\n1,800,go\n2,0,odd\n")
    assert main([*SAVING, "--weights", "n", "--pictures", "p"]) == 0
    assert accuracy(capsys.readouterr().out) == pytest.approx(80, abs=5)
    assert load("m.json").model_.data.weights.sum() == 2000
    assert Path("p/reliability.png").exists()
    assert (
        main(["compare", "t.csv", "--weights", "n", "--methods", "logistic", "--folds", "2"]) == 0
    )
    assert re.search(r"(?s)from each count.*logistic +(79|80)\.", capsys.readouterr().out)


def test_weights_that_are_shares_are_saved_as_counts(table):
    table.assign(n=1 / 60).to_csv("t.csv", index=False)
    assert main([*SAVING, "--weights", "n"]) == 0
    assert load("m.json").model_.data.counts == pytest.approx(np.ones(60))


def test_an_arff_files_own_weights_count(capsys):
    rows = "u,p,{90}\nu,q,{10}\nv,p,{10}\nv,q,{90}\n"
    Path("t.arff").write_text("@relation r\n@attribute x {u,v}\n@attribute c {p,q}\n@data\n" + rows)
    assert main(["fit", "t.arff", *QUICK]) == 0
    assert accuracy(capsys.readouterr().out) > 75


def test_weighted_scores_are_scikit_learns_and_the_file_keeps_the_weights(table, capsys):
    assert main([*SAVING, "--weights", "n", "--balanced", "--scoring", "auch"]) == 0
    out = capsys.readouterr().out
    X, y, n, test = table[["a", "b"]], table["class"], table["n"], quarter(table["class"], 0)
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X[~test], y[~test])
    proba, weighted = knn.predict_proba(X[test])[:, 1], {"sample_weight": n[test]}
    recall = metrics.recall_score(y[test], knn.predict(X[test]), pos_label="ill", **weighted)
    assert re.search(rf"AUC .* {metrics.roc_auc_score(y[test], proba, **weighted):.3f}\n", out)
    assert re.search(rf"log loss .* {metrics.log_loss(y[test], proba, **weighted):.3f}\n", out)
    assert re.search(rf"recall of ill .* {recall:.1%}\n", out)
    model, totals = load("m.json"), n.groupby(y).sum()
    expected = n * y.map(totals.mean() / totals)
    assert model.model_.data.weights == pytest.approx([*expected[~test], *expected[test]])
    assert model.scoring == "auch"


def test_classes_that_are_not_held_out_get_a_dash(capsys):
    Path("t.csv").write_text("a,class\n" + "0,x\n1,x\n2,x\n" * 3 + "9,y\n8,y\n")
    assert main(["fit", "t.csv", *QUICK]) == 0
    assert re.search(
        r"AUC +- +-\n.*\n  recall of x .*%\n  recall of y +- +-", capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--method", "composite", "--scoring", "brier"], "'auc', 'auch', 'partial_auc'"),
        (["--scoring", "roc_auc"], "give --scoring auch"),
        (["--scoring", "neg_log_loss"], "give --scoring brier"),
        (["--scoring", "f1"], "'balanced_accuracy'"),
        (["--target", "a", "--balanced"], "the target is a number"),
        (["--target", "a", "--groups", "class"], "groups by 'class'. Training needs at least 2"),
    ],
)
def test_a_flag_that_cannot_apply_is_named(flags, reason, capsys):
    assert main([*SAVING, "--quiet", *flags]) == 1
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    "step", ["print_formulas", "_with_held_out_rows", "save", "print_importances"]
)
def test_ctrl_c_twice_after_the_fit_keeps_the_model(step, monkeypatch, capsys):
    real = getattr(fit, step)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(fit, step, interrupted)
    assert main(SAVING) == 130
    out = capsys.readouterr().out
    assert "Distance to" in out
    assert "Held-out" not in out
    assert len(load("m.json").model_.data) == 60


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    "where", ["evoknn.evolution.Tournament.__call__", "evoknn.cli.fit.print_importances"]
)
def test_a_dead_worker_costs_neither_the_file_nor_the_scores(where, monkeypatch, capsys):
    monkeypatch.setattr(where, failing(WorkerError("A worker died.")))
    assert main(SAVING) == 1
    out, err = capsys.readouterr()
    assert re.search("Distance to.*Saved m.json.*Held-out accuracy", out, re.S)
    assert "evoknn: A worker died." in err
    assert len(load("m.json").model_.data) == 60


@pytest.mark.parametrize("name", ["m.json", *["/dev/full"] * Path("/dev/full").exists()])
def test_a_full_disk_still_prints_everything(name, monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", failing(OSError(errno.ENOSPC, "No space left on device")))
    assert main([*SAVING, "--out", name]) == 1
    out, err = capsys.readouterr()
    assert re.search("Distance to.*Most important.*Held-out accuracy", out, re.S)
    assert "Saved" not in out
    assert f"Could not save {name}: No space" in err


def test_a_closed_pipe_does_not_cost_the_file():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "evoknn", *SAVING], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode != 0
    assert len(load("m.json").model_.data) == 60


def test_max_time_cuts_the_reports_of_a_large_table(monkeypatch, capsys):
    monkeypatch.setattr(fit, "_PAIRS_A_SECOND", 1)
    monkeypatch.setattr(fit, "_LEAST_SCORED", 10)
    assert main([*SAVING, "--max-time", "5"]) == 0
    out, err = capsys.readouterr()
    assert re.search("Importances are skipped.*only 10 of the held-out", out, re.S)
    assert "scoring 10 held-out rows" in err


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (pd.Series([False, True], dtype="boolean"), ["False", "True"]),
        (pd.to_datetime(["2024-01-31", "2024-03-01"]).as_unit("ns"), ["2024-01-31", "2024-03-01"]),
        (pd.to_datetime(["2024-01-31", "2024-03-01"]).date, ["2024-01-31", "2024-03-01"]),
    ],
)
def test_dates_and_booleans_are_predicted_as_written(labels, texts, capsys):
    save(KMeanClassifier(1).fit(pd.DataFrame({"a": [0.0, 9.0]}), labels), "m.json")
    Path("new.csv").write_text("a,b\n1,0\n8,0\n")
    assert main(["predict", "m.json", "new.csv"]) == 0
    assert capsys.readouterr().out.split() == ["prediction", *texts]
    assert main(["predict", "m.json", "new.csv", "--proba"]) == 0
    header, *lines = capsys.readouterr().out.split()
    assert header == "prediction,p({}),p({})".format(*texts)
    assert [line.split(",")[0] for line in lines] == texts
