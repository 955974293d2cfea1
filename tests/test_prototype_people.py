"""A prototype model publishes no one person."""

import pickle
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest

from evoknn import PrototypeClassifier, load, report, save
from evoknn.cli import main

make = partial(PrototypeClassifier, population_size=4, generations=1, random_state=0)


def two_clouds(each=30):
    y = np.arange(2 * each) % 2
    return np.random.default_rng(0).normal(size=(2 * each, 3)) + 3 * y[:, None], y


def people_behind(model, X, y, ids):
    """For each prototype, the distinct ids among the rows of its class that it pulls hardest."""
    table = model.prototypes_
    pulls = np.log(table["strength"].to_numpy()) - model.model_.to_prototypes(X)
    strongest = np.where(table["class"].to_numpy() == y[:, None], pulls, -np.inf).argmax(axis=1)
    return [len(set(ids[strongest == place])) for place in range(len(table))]


@pytest.mark.parametrize("count", ["auto", 3])
@pytest.mark.parametrize("kind", ["copies", "weight", "class weight", "visits"])
def test_one_odd_person_gets_no_prototype(kind, count):
    X, y = two_clouds()
    X[0] = 9.3, 8.7, 9.1  # beyond the other class
    ids, given = np.arange(60), {}
    if kind in ("copies", "visits"):
        ids = np.append(ids, np.zeros(20, int))
    X, y = X[ids], y[ids]
    if kind == "visits":
        X, given = X + np.random.default_rng(1).normal(0, 0.01, X.shape), {"groups": ids}
    elif kind == "weight":
        given = {"sample_weight": np.where(ids, 1, 20)}
    class_weight = {0: 20, 1: 1} if kind == "class weight" else None
    model = make(prototypes=count, class_weight=class_weight).fit(X, y, **given)
    assert min(people_behind(model, X, y, ids)) >= 5


@pytest.mark.parametrize("options", [{}, {"max_time": 0}, {"sample_size": 50}])
def test_the_number_of_prototypes_is_a_most(options):
    X, y = two_clouds()
    X += 6 * (np.arange(60) % 4 // 2)[:, None]  # each class needs two prototypes
    model = make(prototypes=12, **options).fit(X, y)
    found = people_behind(model, X, y, np.arange(60))
    assert found == model.prototypes_["support"].tolist()
    assert min(found) >= 5
    assert len(found) >= 4
    assert model.score(X, y) > 0.9


def test_it_holds_after_ctrl_c():
    X, y = two_clouds()
    model = make(prototypes=12, callbacks=[lambda _: signal.default_int_handler(2, None)])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert min(people_behind(model, X, y, np.arange(60))) >= 5


def test_with_no_time_to_tune_a_prototype_is_the_mean_of_its_people(monkeypatch):
    monkeypatch.setattr("evoknn.evolution.budget._OVERTIME_SECONDS", 0)
    X, y = np.array([0, 1, 2, 3, 14, 40, 41, 42, 43, 54.0])[:, None], np.arange(10) // 5
    table = make(prototypes=5, max_time=0).fit(X, y).prototypes_
    assert table["x0"].tolist() == pytest.approx([4, 44], abs=4)
    assert not set(table["x0"]) & {14, 54}


def test_class_weights_add_no_people_to_a_table_of_categories():
    X, y = [["a"]] * 20 + [["b"]] * 20 + [["c"]] * 3 + [["d"]] * 3, [0] * 40 + [1] * 6
    table = make(prototypes=2, class_weight="balanced").fit(X, y).prototypes_
    assert table[table["class"] == 1]["support"].tolist() == [6]


@pytest.mark.parametrize("people", [4, 5])
def test_a_class_of_under_five_has_one_prototype_and_is_told_of(people, tmp_path, capsys, caplog):
    ids = np.arange(30 + people).repeat(3)
    X, y = (ids + np.arange(len(ids)) / 1000)[:, None], np.where(ids < 30, "common", "rare")
    model = make(prototypes=3).fit(X, y, groups=ids)
    assert model.prototypes_.query("`class` == 'rare'")["support"].tolist() == [3 * people]
    save(model, tmp_path / "m.json")
    assert main(["show", str(tmp_path / "m.json")]) == 0
    for text in capsys.readouterr().out, caplog.text:
        assert ("1 prototype(s), of 'rare', stand for fewer than 5 people" in text) == (people == 4)


@pytest.mark.parametrize("options", [{}, {"max_time": 0}, {"max_size": 1}])
@pytest.mark.parametrize("columns", [["name"], ["name", "x"]])
def test_no_name_is_published(columns, options, tmp_path):
    ids = np.append(np.arange(24).repeat(2), np.repeat([0, 1], 40))
    X = pd.DataFrame({"name": [f"Person{at}" for at in ids]})
    X["x"] = np.random.default_rng(0).normal(size=len(ids)) + ids % 2
    model = make(**options).fit(X[columns], ids % 2, groups=ids)
    save(model, tmp_path / "m.json")
    assert "Person" not in (tmp_path / "m.json").read_text() + report.to_code(model, "python")
    assert b"Person" not in pickle.dumps(model)
    expected = model.predict_proba(X[columns])
    assert (load(tmp_path / "m.json").predict_proba(X[columns]) == expected).all()


def test_a_rare_category_is_shown_as_other_and_a_common_one_by_name():
    X = pd.DataFrame({"drug": ["none"] * 40 + [f"rare {at // 2}" for at in range(20)]})
    model = make().fit(X, y := np.arange(60) >= 40)
    assert model.prototypes_["drug"].tolist() == ["none", "(other)"]
    assert model.score(X, y) == 1


def test_a_prototype_is_not_at_one_persons_extreme_value():
    x = np.append(np.linspace(0, 9, 30), [10, 10.2, 10.4, 10.6, 11])
    table = make(prototypes=1).fit(x[:, None], x >= 10).prototypes_
    assert table["x0"][1] == pytest.approx(10.44, abs=0.45)
