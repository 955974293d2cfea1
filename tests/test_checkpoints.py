import json
import logging
import shutil
import signal
import subprocess
import sys
import time
from functools import cache, partial

import numpy as np
import psutil
import pytest
from processes import is_running
from sklearn.datasets import load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    Operator,
    WeightedKNNClassifier,
    read_table,
)
from evoknn.cli import main
from evoknn.distance import POWER_MEANS, WEIGHT
from evoknn.distance.model import DistanceModel
from evoknn.fingerprint import fingerprint

QUICK = {"population_size": 4, "generations": 7, "patience": None, "random_state": 0}
CAP = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)})
tree = partial(DistanceTreeClassifier, **QUICK)
brief = partial(tree, generations=2)
composite = partial(CompositeClassifier, cv=2, **QUICK)
LEARNERS = {
    "tree": tree,
    "own": partial(tree, per_class=True, operators=[*POWER_MEANS, WEIGHT, CAP]),
    "sampled": partial(tree, sample_size=60),
    "gp": partial(DistanceTreeClassifier.thesis, **QUICK),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga", **QUICK),
    "weights": partial(WeightedKNNClassifier, **QUICK),
    "composite": partial(
        composite, [GaussianNB(), KNeighborsClassifier(1), KNeighborsClassifier(9)]
    ),
    "paper": partial(CompositeClassifier.paper, **QUICK),
}
WINE = load_wine(as_frame=True).data.iloc[:, :5], load_wine(as_frame=True).target


@pytest.fixture
def wine():
    return WINE


@cache
def unbroken(make):
    return make().fit(*WINE)


def same(model, other):
    return (model.formulas_, model.history_) == (other.formulas_, other.history_)


def generations_run(model, data):
    seen = []
    model.set_params(callbacks=[lambda state: seen.append(state.generation)]).fit(*data)
    return seen


@pytest.mark.parametrize("make", [*LEARNERS.values(), composite], ids=[*LEARNERS, "default parts"])
def test_an_interrupted_run_resumes_exactly_and_says_so(make, wine, tmp_path, caplog):
    def interrupt(state):
        if state.generation == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make(checkpoint=tmp_path, callbacks=[interrupt]).fit(*wine)
    assert not caplog.records
    model = make(checkpoint=tmp_path)
    assert generations_run(model, wine)[:3] == [5, 6, 7]
    assert same(model, unbroken(make))
    (path,) = tmp_path.iterdir()
    (record,) = caplog.record_tuples
    assert record[1:] == (logging.WARNING, f"Resuming from {path}, saved at generation 5.")


def test_a_run_that_a_callback_stopped_stays_stopped(wine, tmp_path):
    make = partial(tree, callbacks=[lambda state: state.generation == 3])
    for _ in range(2):
        assert same(make(checkpoint=tmp_path).fit(*wine), unbroken(make))
    assert same(tree(checkpoint=tmp_path).fit(*wine), unbroken(tree))


COLUMNS = [0, 1]


def pick(X):
    return np.asarray(X)[:, COLUMNS]


def test_a_change_that_the_fingerprint_misses_is_reported(wine, tmp_path, caplog, monkeypatch):
    component = make_pipeline(FunctionTransformer(pick), GaussianNB())
    model = composite([component], checkpoint=tmp_path)
    model.fit(*wine).fit(*wine)
    assert "score differently" not in caplog.text
    monkeypatch.setitem(globals(), "COLUMNS", [2, 3])
    model.fit(*wine)
    assert "score differently" in caplog.text


@pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)
def test_a_finished_run_serves_other_limits(make, wine, tmp_path):
    make(checkpoint=tmp_path, generations=4).fit(*wine)
    assert same(make(checkpoint=tmp_path).fit(*wine), unbroken(make))
    (path,) = tmp_path.iterdir()
    saved = path.read_bytes()
    for limits in {}, {"generations": 3}, {"patience": 2}:
        model = make(checkpoint=tmp_path, **limits)
        assert generations_run(model, wine) == []
        assert same(model, make(**limits).fit(*wine) if limits else unbroken(make))
    assert path.read_bytes() == saved


def test_a_run_with_no_seed_resumes_with_the_one_it_drew(wine, tmp_path):
    make = partial(brief, random_state=None)
    make(checkpoint=tmp_path / "a", generations=1).fit(*wine)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first, copy, new = (make(checkpoint=tmp_path / name).fit(*wine) for name in "abc")
    assert same(first, copy)
    assert not same(first, new)


def test_only_what_shapes_the_search_names_the_file(wine, tmp_path):
    X, y = wine[0].iloc[::3, 1:3], wine[1][::3]

    def files(data=(X, y), **options):
        tree(checkpoint=tmp_path, **({"generations": 0} | options)).fit(*data)
        return len(list(tmp_path.iterdir()))

    def costly(costs):
        return lambda y, proba: -np.sum(proba @ costs * (y != 0))

    def surer_than(level):
        return lambda y, proba: np.mean(proba[np.arange(len(y)), y] > level)

    assert files() == files(generations=1, patience=3, max_time=9, engine="numexpr") == 1
    assert files(n_jobs=2, engine="numexpr", verbose=True, callbacks=[id], cv=np.int64(10)) == 1
    variants = [
        {"k": 4},
        {"random_state": 1},
        {"population_size": 9},
        {"sample_size": 100},
        {"cv": KFold(3)},
        {"cv": KFold(4)},
        {"scoring": costly([1, 2, 3])},
        {"scoring": costly([1, 2, 4])},
        *({"scoring": surer_than(level)} for level in (0.98, 0.99, 0.999)),
        {"operators": [*POWER_MEANS, CAP]},
        {"operators": [*POWER_MEANS, Operator("cap", "minimum({0}, 2)")]},
        {"differences": {0: Difference("{a} != {b}")}},
        {"data": (X.assign(ash=X["ash"] + 1e-9), y)},
        {"data": (X.add_prefix("new "), y)},
        {"data": (X, y[::-1])},
        {"data": (X, y, np.arange(len(y)) // 2)},
    ]
    assert [files(**variant) for variant in variants] == list(range(2, 2 + len(variants)))
    assert {files(**variant) for variant in variants} == {1 + len(variants)}


def test_components_are_told_apart_by_their_settings_and_code():
    def shifted(by):
        return make_pipeline(FunctionTransformer(lambda X: X + by), GaussianNB())

    def components():
        steps = np.log1p, np.sqrt, lambda X: X * 2, lambda X: X * 3
        return [
            *(make_pipeline(FunctionTransformer(step), GaussianNB()) for step in steps),
            *map(shifted, (1, 2)),
            *(LogisticRegression(C=C) for C in (1, 2)),
            *(FrozenEstimator(GaussianNB().fit([[0], [x]], [0, 1])) for x in (1, 2)),
        ]

    names = list(map(fingerprint, components()))
    assert len(set(names)) == len(names)
    assert names == list(map(fingerprint, components()))


def test_a_grid_search_has_a_file_for_each_fit(wine, tmp_path, caplog):
    search = GridSearchCV(tree(checkpoint=tmp_path, generations=1), {"k": [1, 3]}, cv=2)
    scores = search.fit(*wine).cv_results_["mean_test_score"].tolist()
    assert len(list(tmp_path.iterdir())) == 5
    assert search.fit(*wine).cv_results_["mean_test_score"].tolist() == scores
    assert caplog.text.count("Resuming") == 5


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda text: "", "is damaged"),
        (lambda text: text[:-40], "is damaged"),
        (lambda text: "[1]", "is damaged"),
        (lambda text: text.replace('"generation": 1', '"generation": 2'), "is damaged"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "version 99, newer"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_kept(spoil, reason, wine, tmp_path):
    tree(checkpoint=tmp_path, generations=1).fit(*wine)
    (path,) = tmp_path.iterdir()
    path.write_text(spoiled := spoil(path.read_text()))
    with pytest.raises(ValueError, match=f"{path.name}.*{reason}"):
        tree(checkpoint=tmp_path, generations=20).fit(*wine)
    assert [file.read_text() for file in tmp_path.iterdir()] == [spoiled]


def test_a_reformatted_file_resumes(wine, tmp_path, caplog):
    def annotate(state):
        state.logbook[-1]["notes"] = {10: 1, 9: 2, "rest": 3}

    tree(checkpoint=tmp_path, generations=2, callbacks=[annotate]).fit(*wine)
    (path,) = tmp_path.iterdir()
    content = json.loads(path.read_text())
    assert content["searches"][0]["logbook"][0]["notes"] == {"10": 1, "9": 2, "rest": 3}
    path.write_text(json.dumps(content, sort_keys=True, indent=2))
    resumed = tree(checkpoint=tmp_path).fit(*wine)
    assert "Resuming" in caplog.text
    for record in resumed.history_[:3]:
        record.pop("notes", None)  # on a slow machine, the last is saved before its callbacks run
    assert same(resumed, unbroken(tree))


def test_a_failed_write_costs_neither_the_last_file_nor_the_model(
    wine, tmp_path, monkeypatch, caplog
):
    def full(descriptor):
        raise OSError("No space left on device")

    tree(checkpoint=tmp_path, generations=2).fit(*wine)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("os.fsync", full)
    assert same(tree(checkpoint=tmp_path).fit(*wine), unbroken(tree))
    assert caplog.text.count("No space") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_what_cannot_be_saved_is_refused_at_the_start(wine, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="cannot hold <generator"):
        tree(checkpoint=tmp_path, cv=KFold(3).split(wine[0])).fit(*wine)
    monkeypatch.setattr("os.access", lambda path, mode: False)  # root may write anywhere
    with pytest.raises(PermissionError, match="is not writable"):
        tree(checkpoint=tmp_path).fit(*wine)


def test_ctrl_c_after_the_last_generation_keeps_the_model(wine, monkeypatch):
    fitted, presses = DistanceModel.fitted, [KeyboardInterrupt]

    def interrupt_once(distance):
        if presses:
            raise presses.pop()
        return fitted(distance)

    model = brief()
    monkeypatch.setattr(DistanceModel, "fitted", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wine)
    assert same(model, unbroken(brief))


def test_the_worst_fitness_is_saved_as_strict_json(wine, tmp_path):
    make = partial(
        LEARNERS["gp"], operators=[*POWER_MEANS, Operator("minus", "{0} - {1}")], population_size=10
    )
    make(checkpoint=tmp_path, generations=0).fit(*wine)
    (path,) = tmp_path.iterdir()
    assert ["-inf"] in json.loads(path.read_text(), parse_constant=int)["searches"][0]["scores"]
    assert same(make(checkpoint=tmp_path).fit(*wine), make().fit(*wine))


def test_the_command_resumes(tmp_path, capsys, caplog):
    def run(*flags):
        assert (
            main(
                ["fit", "iris", "--quiet", "--sample-size", "50", "--population-size", "4", *flags]
            )
            == 0
        )
        return capsys.readouterr().out

    run("--checkpoint", str(tmp_path), "--generations", "3")
    assert run("--checkpoint", str(tmp_path), "--generations", "6") == run("--generations", "6")
    assert "saved at generation 3" in caplog.text


# Every setting is spelled out, since defaults may change where saved runs may not.
SAVED = {"population_size": 4, "patience": None, "sample_size": None, "cv": 3, "random_state": 0}
DISTANCE = SAVED | {"k": 3, "rule": "mean", "scale": True, "scoring": "brier"}
VERSION_1 = {
    "tree": partial(
        DistanceTreeClassifier, search="refine", per_class="auto", size_penalty=0.1, **DISTANCE
    ),
    "gp": partial(DistanceTreeClassifier.thesis, operators=[*POWER_MEANS, CAP], **DISTANCE),
    "weights": partial(WeightedKNNClassifier, **DISTANCE),
    "forest": partial(DistanceForestClassifier, 1, k=3, **SAVED),
    "composite": partial(CompositeClassifier, recipe="short", **SAVED),
    "paper": partial(CompositeClassifier.paper, **SAVED),
}
SAVED_TABLE = np.arange(120).reshape(40, 3) ** 2 % 17, np.arange(40) % 5 > 2


@pytest.mark.parametrize("make", VERSION_1.values(), ids=VERSION_1)
def test_files_of_version_1_are_found_and_go_on(make, root, tmp_path, caplog):
    folder = shutil.copytree(root / "tests" / "checkpoints_v1", tmp_path / "saved")
    model = make(checkpoint=folder, generations=4)
    assert generations_run(model, SAVED_TABLE) in ([2, 3, 4], [4])  # a forest shows only the last
    assert "saved at generation 2" in caplog.text
    assert model.history_.select("gen") == [0, 1, 2, 3, 4]


LONG_RUN = """
import sys, time
from evoknn import DistanceTreeClassifier, read_table

def slowly(state):
    print(state.generation, flush=True)
    time.sleep(0.1)

X, y = read_table("iris")
model = DistanceTreeClassifier(
    population_size=4, generations=10**6, sample_size=100, random_state=0, n_jobs=2,
    checkpoint=sys.argv[1], callbacks=[slowly], engine="numexpr",
)
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print("usable", model.score(X, y) > 0.9)
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_killed_process_leaves_no_worker_and_resumes_to_the_same_model(stop, tmp_path):
    command = [sys.executable, "-c", LONG_RUN, tmp_path]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        assert "7\n" in iter(process.stdout.readline, "")
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        rest = process.communicate(timeout=60)[0]
    assert ("usable True" in rest) == (stop == signal.SIGINT)
    deadline = time.monotonic() + 30
    while any(is_running(child.pid) for child in children):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    reached = max(map(int, ["7", *filter(str.isdigit, rest.split())]))
    make = partial(tree, generations=reached + 4, sample_size=100, engine="numexpr")
    model, data = make(checkpoint=tmp_path), read_table("iris")
    assert 0 not in generations_run(model, data)
    assert same(model, make().fit(*data))
