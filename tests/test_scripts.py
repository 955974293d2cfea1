import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import ablation
import benchmark
import benchmark_scaling
import benchmark_signals
import benchmark_uses
import hard_tables
import numpy as np
import pandas as pd
import pytest
import reliability
import reproduce_occ
import reproduce_thesis
import single_splits
import synthetic
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate

from evoknn import (
    CompositeClassifier,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    read_table,
    settings,
)
from evoknn.combiner import AuchFitness, CombinerSet
from evoknn.evolution import MOVES
from evoknn.learning.thesis import THESIS_SETTINGS


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A server on loopback with wine in UCI's layout, and the paths that it was asked for."""
    X, y = load_wine(return_X_y=True)
    (tmp_path / "site" / "wine").mkdir(parents=True)
    np.savetxt(tmp_path / "site/wine/wine.data", np.c_[y + 1, X], fmt="%g", delimiter=",")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(Handler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_table_3_1_from_a_download_that_is_made_once(archive, tmp_path, capsys):
    url, requests = archive
    for _ in range(2):
        reproduce_thesis.main(["--url", url, "--cache", str(tmp_path / "a/b"), "--tables", "3.1"])
        figures = re.findall(r"([\d.]+) \(", capsys.readouterr().out)
        assert figures[::2] == figures[1::2] == ["84.3", "77.0", "80.9", "74.2"]
    assert requests == ["/wine/wine.data"]


def test_a_missing_file_names_the_flag(tmp_path):
    with pytest.raises(SystemExit, match=r"no monks-1\.train .*--data"):
        reproduce_thesis.main(["--data", str(tmp_path), "--tables", "4.2"])


def test_every_table_is_printed(data_folder, capsys, monkeypatch):
    monkeypatch.setitem(THESIS_SETTINGS, "population_size", 2)
    monkeypatch.setattr(reproduce_thesis, "RepeatedStratifiedKFold", lambda **_: StratifiedKFold(2))
    reproduce_thesis.main(
        ["--data", str(data_folder), "--runs", "2", "--generations", "0", "--jobs", "1"]
    )
    out = capsys.readouterr().out
    assert re.findall(r"Table (\d\.\d)", out) == ["3.1", "4.1", "4.2", "4.3"]
    assert "86.57 (83.10)" in out
    assert out.count("WKNN scaled") == 2


def test_the_signals_benchmark_scores_a_split_and_times_dtw(tmp_path, capsys):
    X, y = benchmark_signals.bursts(24, 0)
    table = np.column_stack([y, X[:, 0, ::25]])
    for part in "TRAIN", "TEST":  # the same rows, each of which is then its own nearest
        np.savetxt(tmp_path / f"Bursts_{part}.tsv", table, "%.4g", "\t")
    methods = ["--methods", "1-NN DTW", "best stock leaf", "--seeds", "0"]
    benchmark_signals.main([str(tmp_path), "--parts", "ucr", "dtw", *methods])
    printed = capsys.readouterr().out
    assert re.search(r"Bursts +100\.0", printed)
    assert re.search(r"best stock leaf +[\d.]+ +1\.0", printed)
    assert "evoknn: " in printed


def test_the_z_test_of_the_published_figures():
    found = [reproduce_thesis.z_score(pair, 20) for pair in reproduce_thesis.THESIS_4_1.values()]
    assert found == pytest.approx([0.29, 1.55, 5.68], abs=0.005)


def test_the_benchmarks_baseline_does_the_same_job(capsys):
    rng = np.random.default_rng(0)
    problem = benchmark.Problem("random", rng.normal(size=(80, 5)), rng.integers(0, 3, 80))
    fitness = problem.fitness("fused")
    same_fold = fitness.folds[:, None] == fitness.folds
    for tree in problem.trees(30):
        assert 8 <= sum(node.arity == 0 for node in tree) <= 12
        assert benchmark.numpy_fitness(problem.X, problem.y, same_fold, tree) == fitness(tree)
    benchmark.against_numpy(problem, trees=2, rounds=1)
    assert "Fitness on one core, random\n  NumPy" in capsys.readouterr().out


def test_the_scaling_benchmark_sees_a_file_grow_with_its_rows(capsys, monkeypatch):
    monkeypatch.setattr(benchmark_scaling, "measure_apart", benchmark_scaling.measure)
    benchmark_scaling.main(["--estimators", "KMeanClassifier", "--grow", "rows", "--rows", "100"])
    *_, table, _, _, _, file, _ = capsys.readouterr().out.splitlines()[-1].split("|")
    assert table.strip() == "10× rows"
    assert 8 < float(file.strip(" ×")) < 10


def test_the_combiners_baseline_does_the_same_job(capsys):
    rng, names = np.random.default_rng(0), ["a", "b"]
    scores, positive, pset = rng.random((200, 2)), rng.random(200) < 0.3, CombinerSet(names)
    baseline = benchmark.CompiledAuch(scores, positive, names)
    for tree in benchmark.random_combiners(pset, 15, 40, Random(0)):
        assert baseline(baseline.translate(tree)) == AuchFitness(scores, positive, pset)(tree)
    benchmark.against_gp_compile(15, trees=2, rounds=1, rows=100)
    assert "15 nodes\n  gp.compile" in capsys.readouterr().out


def test_the_thyroid_study_prints_and_draws(tmp_path, capsys, monkeypatch):
    default = partial(CompositeClassifier, cv=2, generations=0)
    default.paper = partial(CompositeClassifier.paper, population_size=10)
    monkeypatch.setattr(reproduce_occ, "CompositeClassifier", default)
    forest = RandomForestClassifier(10, random_state=0)
    monkeypatch.setattr(reproduce_occ, "RandomForestClassifier", lambda *_, **__: forest)
    rng = np.random.default_rng(0)
    for part in "train", "test":
        X = rng.random((90, 6))
        np.savetxt(tmp_path / f"ann-{part}.data", np.c_[X, np.where(X[:, -1] > 0.7, 2, 3)])
    folder = str(tmp_path)
    short = ["--splits", "2", "--generations", "0", "--jobs", "1"]
    reproduce_occ.main(["--data", folder, "--out", folder, *short])
    out = capsys.readouterr().out
    assert [float(area) > 0.9 for area in re.findall(r"our default, full curve +(\S+)", out)] == [
        True
    ] * 2
    assert "heterogeneous over homogeneous 9" in out
    assert {path.name for path in tmp_path.glob("*.png")} == {"occ_hulls.png", "occ_areas.png"}


def test_the_ablation_tables_several_folders_and_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("evoknn.comparison.methods._TREES", 10)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
    values = X.sum(axis=1)
    paths = tmp_path / "one/check/classes/t.csv", tmp_path / "two/numbers/t.csv"
    for path, y in zip(paths, [np.where(values > 0, "high", "low"), values], strict=True):
        path.parent.mkdir(parents=True)
        X[["a", "b"]].assign(target=y).to_csv(path, index=False)
    command = ["check/classes", "numbers", "--data", str(tmp_path / "one"), str(tmp_path / "two")]
    command += ["--split", "3", "--seeds", "2", "--jobs", "1", "--out", str(tmp_path)]
    command += ["--results", str(tmp_path / "done"), "--methods", "start alone", "random-forest"]
    ablation.main(command)
    out = capsys.readouterr().out
    classes, numbers = re.findall(r"start alone +(\S+) +(\S+) +(\S+)", out.split("means\n")[1])

    start, folds = {"generations": 0, "random_state": 2}, {"shuffle": True, "random_state": 3}
    found = cross_validate(
        DistanceTreeClassifier(**start),
        *read_table(paths[0]),
        cv=StratifiedKFold(**folds),
        scoring=["accuracy", "neg_log_loss"],
    )
    seconds = pd.read_csv(tmp_path / "check/classes.csv").groupby("method")["CPU seconds"].mean()
    expected = [found["test_accuracy"].mean(), found["test_neg_log_loss"].mean()]
    expected.append(seconds["start alone"] / seconds["random-forest"])
    assert list(map(float, classes)) == pytest.approx(expected, abs=1e-4)
    found = cross_validate(DistanceTreeRegressor(**start), *read_table(paths[1]), cv=KFold(**folds))
    assert float(numbers[0]) == pytest.approx(found["test_score"].mean(), abs=1e-4)

    monkeypatch.setattr(ablation.Method, "fit", None)
    ablation.main(command)
    assert capsys.readouterr().out == out


def test_an_ablated_constant_is_changed_only_while_its_method_is_fitted():
    class Spy(DummyClassifier):
        def fit(self, X, y):
            self.seen_ = settings.LEAF_LENGTH

    usual = settings.LEAF_LENGTH
    fits = [ablation.Method([(name, Spy())]).fit([[0]], [0]) for name in ("free leaves", "default")]
    assert [fit[0].seen_ for fit in fits] == [0, usual]
    assert set(MOVES) - set(ablation.TREES["no cuts"]["search"].moves) == {"cut"}


def test_monks_first_problem_is_solved(data_folder, capsys):
    single_splits.main([str(data_folder), "--sets", "monks-1", "--seeds", "0"])
    lines = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == ["monks-1", "tree", "100.00"]
    assert lines[1][:2] == ["monks-1", "forest"]
    assert float(lines[1][2]) > 99.5  # its members keep more columns than they need


def test_the_calibration_slope_of_risks_that_are_twice_too_bold():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=20_000)
    y = rng.random(len(log_odds)) < expit(log_odds)
    assert reliability.slope(y, expit(2 * log_odds)) == pytest.approx(0.5, abs=0.03)


def test_reliability_is_tabled_and_drawn_for_the_sets_of_two_classes(tmp_path, capsys):
    (tmp_path / "suite").mkdir()
    x = np.random.default_rng(0).normal(size=(40, 2))
    for name, target in {"two": x[:, 0] > 0, "three": np.arange(40) % 3}.items():
        table = pd.DataFrame(x, columns=["a", "b"]).assign(target=[f"c{y:d}" for y in target])
        table.to_csv(tmp_path / "suite" / f"{name}.csv", index=False)
    reliability.main([str(tmp_path), "--picture", str(tmp_path / "plot.png"), "--jobs", "1"])
    lines = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    assert "three" not in lines
    assert max(map(float, lines["two"][:3])) < np.log(2) / 2
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_hard_tables_tell_a_tree_from_a_guess(monkeypatch, capsys):
    def guess(**_):
        return DummyClassifier(strategy="constant", constant=0)

    monkeypatch.setattr(hard_tables, "MODELS", {"tree": hard_tables.MODELS["tree"], "guess": guess})
    monkeypatch.setattr(hard_tables, "CATEGORIES", {"small": {"levels": (3, 2)}})
    monkeypatch.setattr(hard_tables, "LARGE", [(60, 8, 2)])
    hard_tables.main(["--seeds", "0"])
    out, (_, (_, chances)) = capsys.readouterr().out, synthetic.categories(0, (3, 2))
    tree_loss, guess_loss = map(float, re.findall(r"(-?[\d.]+) \(worst", out))
    assert guess_loss == round(100 * (chances.max(axis=1) - chances[:, 0]).mean(), 1) > 10
    assert 0 <= tree_loss < 2
    found = dict(re.findall(r"60 rows, 8 columns, 2 classes +(\w+) +[\d.]+× +([\d.]+)%", out))
    assert float(found["tree"]) > 90
    assert found["guess"] == "50.0"


def test_the_benchmark_of_uses_finds_a_far_class_novel_and_pairs_easy(tmp_path, capsys):
    y = np.arange(450) % 3
    X = np.random.default_rng(0).normal(size=(450, 2)) + 9 * np.eye(3)[y, :2]
    (tmp_path / "suite").mkdir()
    pd.DataFrame(X, columns=["a", "b"]).assign(target=y).to_csv(
        tmp_path / "suite/t.csv", index=False
    )
    benchmark_uses.main([str(tmp_path), "--parts", "novelty", "pairs", "--seeds", "0"])
    areas = re.findall(r"^mean +(\S+)", capsys.readouterr().out, re.MULTILINE)
    assert [float(area) > 0.95 for area in areas] == [True, True]
