"""Once a model exists, nothing that ends a fit early discards it."""

import itertools
import os
import signal
from functools import partial

import pytest

from evoknn import (
    DistanceForestClassifier,
    DistanceTreeClassifier,
    RegionalClassifier,
    load,
    save,
)
from evoknn.distance.model import DistanceModel
from evoknn.distance.neighbours import NeighbourIndex
from evoknn.distance.rules import Rule
from evoknn.evolution import WorkerError, budget

tree = partial(DistanceTreeClassifier, population_size=4, generations=3, random_state=0)


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.raise_signal, signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_again_and_again_keeps_the_model(wine, ctrl_c, monkeypatch):
    expected, fitted = tree(generations=2).fit(*wine), DistanceModel.fitted
    monkeypatch.setattr(DistanceModel, "fitted", lambda self: ctrl_c() or fitted(self))
    model = tree(callbacks=[lambda state: state.generation == 2 and ctrl_c()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wine)
    assert (model.predict_proba(wine[0]) == expected.predict_proba(wine[0])).all()


@pytest.mark.parametrize(
    "make",
    [
        tree,
        partial(DistanceTreeClassifier.thesis, population_size=20, generations=1, random_state=0),
    ],
)
def test_ctrl_c_at_any_pass_after_the_first_start_keeps_a_model(make, wine, ctrl_c, monkeypatch):
    (X, y), neighbours, calls, at = wine, NeighbourIndex.find, itertools.count(1), None

    def counted(*arguments, **options):
        if next(calls) == at:
            ctrl_c()
        return neighbours(*arguments, **options)

    monkeypatch.setattr(NeighbourIndex, "find", counted)
    make().fit(X, y)
    total = next(calls) - 1
    assert total > 20
    for at in 3, total // 4, total // 2, 3 * total // 4, total:  # noqa: B007
        model, calls = make(), itertools.count(1)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        assert len(model.predict(X)) == len(y)
        assert model.formulas_ in model.front_["formulas"].tolist()
        assert len(model.history_) >= 1


@pytest.mark.parametrize("kind", ["tree", "forest", "regions"])
def test_a_dead_worker_leaves_the_best_model_so_far(kind, wine, tmp_path):
    parent, signal_file = os.getpid(), tmp_path / "die"

    def scoring(y, proba):
        if os.getpid() != parent and signal_file.exists():
            os._exit(1)
        return proba[range(len(y)), y].mean()

    options = {"scoring": scoring, "n_jobs": 2, "callbacks": [lambda state: signal_file.touch()]}
    options["engine"] = "numexpr"  # whose workers start sooner
    model = {
        "tree": tree(**options),
        "forest": DistanceForestClassifier(20, random_state=0, **options),
        "regions": RegionalClassifier(tree(**options)),
    }[kind]
    X, y = wine
    with pytest.raises(WorkerError):
        model.fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.85


def test_save_does_no_search(wine, tmp_path, monkeypatch):
    model = tree().fit(*wine)
    monkeypatch.delattr(Rule, "assess")
    save(model, tmp_path / "model.json")
    assert load(tmp_path / "model.json").front_["size"].tolist()[:5] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("make", [tree, DistanceTreeClassifier.thesis])
@pytest.mark.parametrize("seconds", [0, 10, 150])
def test_max_time_bounds_every_stage(make, seconds, wine, monkeypatch, tmp_path):
    """The clock moves by one second for each pass over the rows."""
    clock, neighbours = [0], NeighbourIndex.find

    def slow(*arguments, **options):
        clock[0] += 1
        return neighbours(*arguments, **options)

    monkeypatch.setattr(NeighbourIndex, "find", slow)
    monkeypatch.setattr(budget, "monotonic", lambda: clock[0])
    model = make(max_time=seconds, generations=10**6, patience=None, checkpoint=tmp_path).fit(*wine)
    assert 0.8 * seconds <= clock[0] <= seconds + 6
    assert len(model.predict(wine[0])) == 178
    if seconds < 50:  # a start that was cut short must not be resumed as if it were whole
        assert list(tmp_path.iterdir()) == []


def test_every_slow_stage_shows_progress(wine, capsys):
    tree(verbose=True, sample_size=100).fit(*wine)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ("tuning", "evolving", "final"))
    tree(verbose=True, search="gp").fit(*wine)  # its front is found afterwards
    assert "shortening" in capsys.readouterr().err


def test_a_forests_first_member_is_cut_short_and_left_out_of_the_checkpoint(
    wine, tmp_path, monkeypatch
):
    make = partial(DistanceForestClassifier, 2, random_state=0)
    with monkeypatch.context() as patch:
        patch.setattr("evoknn.forest.growing._LEAST_SECONDS", 1e-9)
        hurried = make(max_time=1e-9, checkpoint=tmp_path / "run").fit(*wine)
    assert hurried.history_.select("gen") == [0]
    assert hurried.score(*wine) > 0.9
    assert make(checkpoint=tmp_path / "run").fit(*wine).formulas_ == make().fit(*wine).formulas_
