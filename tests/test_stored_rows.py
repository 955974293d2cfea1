"""`add_rows` and `remove_rows` give what a fit of the same formula on those rows would."""

import pickle
import re
import struct
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    KMeanClassifier,
    KMeanRegressor,
    WeightedKNNClassifier,
    load,
    save,
)

FORMULA = "mean(a, 2 * b, 0.3 * colour)"


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.array(["ant", "bee", "cat", "dog"])[np.arange(rows) % 4]
    X = pd.DataFrame({"a": np.arange(rows) % 4, "b": np.arange(rows) % 2}) + rng.normal(
        scale=0.45, size=(rows, 2)
    )
    return X.assign(colour=rng.choice(["red", "green", "blue"], rows)), y


(X, Y), (NEW, TRUTH) = table(160), table(400, 1)
WEIGHTS, GROUPS = np.arange(160) % 3 / 10, np.arange(160) // 5
LEARNED = {
    "tree": partial(DistanceTreeClassifier, generations=1),
    "per class": partial(DistanceTreeClassifier, generations=0, per_class=True),
    "kernel": partial(DistanceTreeClassifier, generations=0, rule="kernel"),
    "forest": partial(DistanceForestClassifier, 3, generations=0),
    "weights": partial(WeightedKNNClassifier, generations=1, population_size=4),
}
each_learned = pytest.mark.parametrize("make", LEARNED.values(), ids=LEARNED)
each_way = pytest.mark.parametrize(
    ("settings", "weights", "groups"),
    [
        ({}, None, None),
        ({"rule": "kernel"}, None, GROUPS),
        ({"rule": "mean"}, WEIGHTS, None),
        ({"class_weight": "balanced"}, WEIGHTS, GROUPS),
        ({"class_weight": {"ant": 3, "cat": 2, "dog": 1}}, None, None),
    ],
)


def fitted(rows, settings, weights, groups):
    own = [None if part is None else part[rows] for part in (weights, groups)]
    if isinstance(factors := settings.get("class_weight"), dict):
        settings = {"class_weight": {c: factors[c] for c in factors if c in Y[rows]}}
    model = KMeanClassifier(distance=FORMULA, **settings)
    return model.fit(X.iloc[rows], Y[rows], own[0], groups=own[1])


@each_way
def test_adding_a_class_is_a_fit_on_all_the_rows(settings, weights, groups, tmp_path):
    early = np.flatnonzero((Y != "bee") & (X["colour"] != "green"))
    late = np.setdiff1d(np.arange(160), early)
    save(fitted(early, settings, weights, groups), tmp_path / "m.json")
    own = [None if part is None else part[late] for part in (weights, groups)]
    before = load(tmp_path / "m.json")
    grown = before.add_rows(X.iloc[late], Y[late], own[0], groups=own[1])
    whole = fitted(np.append(early, late), settings, weights, groups)
    assert_array_equal(grown.classes_, whole.classes_)
    assert_allclose(grown.predict_proba(NEW), whole.predict_proba(NEW), atol=1e-6)
    assert grown.ids_.tolist() == whole.ids_.tolist()
    assert grown.similar(NEW)["id"].tolist() == whole.similar(NEW)["id"].tolist()
    assert (len(before.classes_), len(before.encoding_.categories[2])) == (3, 2)


@each_way
def test_removing_a_class_is_a_fit_on_the_other_rows(settings, weights, groups):
    model = fitted(np.arange(160), settings, weights, groups)
    gone = model.ids_[(Y[model.ids_] == "bee") | (model.ids_ < 20)]
    smaller, rest = model.remove_rows(gone), np.setdiff1d(np.arange(160), gone)
    expected = fitted(rest, settings, weights, groups)
    assert_allclose(smaller.predict_proba(NEW), expected.predict_proba(NEW), atol=1e-6)
    assert_array_equal(smaller.kneighbors(NEW)[1], expected.kneighbors(NEW)[1])
    assert len(model.classes_) == 4


def test_a_regressor_takes_and_forgets_rows():
    y, make = X["a"] * X["b"], partial(KMeanRegressor, distance=FORMULA)
    model = make().fit(X[:100], y[:100]).add_rows(X[100:], y[100:]).remove_rows(range(30))
    assert_allclose(model.predict(NEW), make().fit(X[30:], y[30:]).predict(NEW))


@each_learned
def test_a_learned_model_takes_a_class_and_stays_calibrated(make, tmp_path):
    is_late = Y == "bee"
    grown = make(random_state=0).fit(X[~is_late], Y[~is_late]).add_rows(X[is_late], Y[is_late])
    proba, whole = grown.predict_proba(NEW), make(random_state=0).fit(X, Y)
    assert log_loss(TRUTH, proba) < log_loss(TRUTH, whole.predict_proba(NEW)) + 0.2
    assert proba.max(axis=1).mean() == pytest.approx(grown.score(NEW, TRUTH), abs=0.08)
    save(grown, tmp_path / "m.json")
    assert_array_equal(load(tmp_path / "m.json").predict_proba(NEW), proba)
    if hasattr(grown, "select"):
        assert grown.select(1).predict_proba(NEW).shape == proba.shape


@each_learned
def test_nothing_of_a_removed_person_is_left(make, tmp_path):
    value, own = 1.2345678912, X.set_axis([f"row {n}" for n in range(160)])
    theirs = pd.DataFrame({"a": value, "b": [0.1, 0.2, 0.3], "colour": "mauve"}, list("QQW"))
    theirs.index += "-secret"
    model = make(random_state=0).fit(
        pd.concat([theirs, own]),
        ["yak"] * 3 + [*Y],
        groups=["Mrs Smith"] * 3 + [*GROUPS.astype(str)],
    )
    traces = [b"-secret", b"mauve", b"Mrs Smith", b"yak", "yak".encode("utf-32-le")]
    traces += repr(value).encode(), struct.pack("d", value)

    def found(model):
        model.score_samples(NEW[:1]), model.predict(NEW[:1])
        save(model, tmp_path / "m.json")
        content = (tmp_path / "m.json").read_bytes() + pickle.dumps(model)
        return [trace for trace in traces if trace in content]

    assert len(found(model)) >= 6
    smaller = model.remove_rows(groups="Mrs Smith")
    assert found(smaller) == []
    assert_array_equal(load(tmp_path / "m.json").predict_proba(NEW), smaller.predict_proba(NEW))
    assert smaller.score(NEW, TRUTH) > model.score(NEW, TRUTH) - 0.05


def test_a_formula_no_longer_names_a_category_that_only_removed_rows_had():
    model = KMeanClassifier(distance='mean(a, "colour=green")').fit(X, Y)
    smaller = model.remove_rows(X.index[X["colour"] == "green"])
    assert "green" not in smaller.formulas_["ant"]
    assert_allclose(
        smaller.pairwise(X[:9].assign(colour="red")),
        abs(X[["a"]][:9].values - X["a"][:9].values) / 2,
    )


def unshared(a, b):
    return len(set(a) ^ set(b))


def test_signals_and_objects_come_and_go(tmp_path):
    names = [f"name {letter}" for letter in "abcdefgh"]
    own = pd.DataFrame({"name": names, "wave": list(np.random.default_rng(0).random((8, 6)))})
    make = partial(KMeanClassifier, 1, differences={"name": Difference(function=unshared)})
    y = [0, 1] * 4
    model = make().fit(own[:5], y[:5]).add_rows(own[5:], y[5:]).remove_rows([0, 6])
    save(model, tmp_path / "m.json")
    save(make().fit(own.drop([0, 6]), np.delete(y, [0, 6])), tmp_path / "expected.json")
    assert (tmp_path / "m.json").read_text() == (tmp_path / "expected.json").read_text()


def test_ids_that_only_count_go_on_from_the_last():
    model = KMeanClassifier().fit(X[:8], Y[:8])
    assert model.add_rows(NEW[:2], TRUTH[:2]).ids_.tolist() == list(range(10))
    assert model.add_rows(NEW[20:21], TRUTH[:1]).ids_.tolist() == [*range(8), 20]


def test_a_users_folds_still_hold_rows_out_together():
    folds = [(np.flatnonzero(n != GROUPS % 4), np.flatnonzero(n == GROUPS % 4)) for n in range(4)]
    model = DistanceTreeClassifier(cv=folds, generations=0).fit(X, Y).add_rows(NEW[:8], TRUTH[:8])
    assert_array_equal(model.model_.data.folds[:160], GROUPS % 4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model.remove_rows([3, 999]), "no row with the id 999"),
        (lambda model: model.remove_rows(Y == "ant"), "not a mask"),
        (lambda model: model.remove_rows(), "takes the ids"),
        (lambda model: model.remove_rows(groups=[1]), "knows no groups"),
        (lambda model: model.remove_rows(X.index), "every row"),
        (lambda model: model.remove_rows(X.index[Y != "ant"]), "At least 2 classes"),
        (lambda model: model.add_rows(NEW, TRUTH[:5]), "one value for each of 400"),
        (lambda model: model.add_rows(NEW[:2], [1, 2]), "mixes text with numbers"),
        (lambda model: model.add_rows(NEW[:2], TRUTH[:2], groups=[1]), "groups must have"),
        (lambda model: model.add_rows(NEW[["a", "b"]], TRUTH), "colour"),
        (lambda model: model.add_rows(NEW.assign(a=np.inf), TRUTH), "infinity"),
    ],
)
def test_a_bad_change_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        change(KMeanClassifier().fit(X, Y))


def test_a_composite_takes_rows_but_no_class():
    is_known = np.isin(Y, ["ant", "cat"])
    model = CompositeClassifier([KMeanClassifier()], generations=0, cv=2).fit(
        X[is_known], Y[is_known]
    )
    assert len(model.add_rows(NEW[:1], ["ant"]).ids_) == 81
    with pytest.raises(ValueError, match="no formula for the class 'bee'"):
        model.add_rows(NEW[:2], ["ant", "bee"])


def test_a_group_goes_whole_however_it_is_spelled_or_was_added():
    rows = X[:40].assign(patient_id=GROUPS[:40])
    with pytest.warns(UserWarning, match="patient_id"):
        model = KMeanClassifier().fit(pl.DataFrame(rows.to_dict("list")), Y[:40])
    grown = model.add_rows(pl.DataFrame(rows[:2].to_dict("list")), Y[:2])
    grown = grown.add_rows(rows[9:10], Y[:1], groups=["0 "])
    assert grown.remove_rows(groups=0).ids_.tolist() == list(range(5, 40))


def test_counting_ids_never_clash_beside_names():
    model = KMeanClassifier().fit(X[:4].set_axis(list("wxyz")), Y[:4])
    assert model.add_rows(X[:1], Y[:1]).add_rows(X[:1], Y[:1]).ids_.tolist() == [*"wxyz", 0, 1]


def test_no_parameter_names_what_was_removed():
    gone = X.index[(Y == "bee") | (X["colour"] == "green")]
    for distance in 'mean(a, "colour=green")', dict.fromkeys(Y.tolist(), 'mean(a, "colour=green")'):
        model = KMeanClassifier(distance=distance, class_weight={"bee": 2}).fit(X, Y)
        assert not re.search("bee|green", repr(model.remove_rows(gone).get_params()))
