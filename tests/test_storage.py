import copy
import json
import pickle
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Operator,
    RegionalClassifier,
    WeightedKNNClassifier,
    load,
    save,
)
from evoknn.distance import NOT, POWER_MEANS, WEIGHT, Distance
from evoknn.files import digest_of
from evoknn.storage import ModelFileError

SAVED = Path(__file__).parent / "models_v1"
QUICK = {"population_size": 6, "generations": 2, "random_state": 0}
OWN = {
    "operators": [
        *POWER_MEANS,
        WEIGHT,
        NOT,
        Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)}),
    ],
    "differences": {"angle": Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")},
}
fixed = partial(KMeanClassifier, distance='mean(cap(größe, 2), 0.01 * angle, "kind=a")', **OWN)
MODELS = {
    "fixed": partial(fixed, rule="vote"),
    "tree": partial(DistanceTreeClassifier, **OWN, **QUICK),
    "gp": partial(DistanceTreeClassifier.thesis, **QUICK),
    "weights": partial(WeightedKNNClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, 3, **OWN, **QUICK),
    "regressor": partial(DistanceForestRegressor, 3, **QUICK),
    "regions": partial(RegionalClassifier, DistanceTreeClassifier(**QUICK)),
    "composite": partial(CompositeClassifier, cv=2, max_fpr=0.2, **QUICK),
    "paper": partial(CompositeClassifier.paper, (3,), **QUICK),
    "nested": partial(CompositeClassifier, {"near": fixed(k=1), "far": fixed()}, cv=2, **QUICK),
}
LATER = {"tree regressor": partial(DistanceTreeRegressor, **OWN, **QUICK)}  # than format 1
each_name = pytest.mark.parametrize("name", MODELS)


def table(name, start=0, rows=44):
    """By arithmetic alone, so that it is the same with any library."""
    i = np.arange(start, start + rows)
    size, kinds = i * 37 % 23 / 7, np.array(["a", "b", None, 'c"', 5], object)[i % 5]
    X = pd.DataFrame(
        {"größe": np.where(i % 11, size, np.nan), "angle": i * 47.0 % 360, "kind": kinds}
    )
    y = size + (i % 5 == 0)
    return X, y if "regressor" in name else np.where(y > 2, "=big", "small")


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def attributes(model):
    names = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    found = {name: getattr(model, name) for name in names}
    return {n: v.to_dict() if isinstance(v, pd.DataFrame) else str(v) for n, v in found.items()}


@pytest.fixture
def again(tmp_path):
    def again(model):
        save(model, tmp_path / "model.json")
        return load(tmp_path / "model.json")

    return again


@pytest.mark.parametrize("name", MODELS | LATER)
def test_a_model_comes_back_whole(name, again, tmp_path):
    model, (new, _) = (MODELS | LATER)[name]().fit(*table(name)), table(name, 100)
    loaded = again(model)
    first = (tmp_path / "model.json").read_bytes()
    joblib.dump(model, tmp_path / "model.joblib")
    for other in loaded, pickle.loads(pickle.dumps(loaded)), joblib.load(tmp_path / "model.joblib"):
        assert (output(other, new) == output(model, new)).all()
    assert attributes(loaded).keys() == attributes(model).keys()
    assert [
        key for key, value in attributes(model).items() if attributes(loaded)[key] != value
    ] in ([], ["history_"])
    assert list(getattr(loaded, "history_", [])) == list(getattr(model, "history_", []))
    assert clone(loaded).fit(*table(name)).formulas_ == model.formulas_
    again(loaded)
    assert (tmp_path / "model.json").read_bytes() == first


@each_name
def test_files_of_version_1_predict_as_they_did(name):
    expected = json.loads((SAVED / "expected.json").read_text())[name]
    found = output(load(SAVED / f"{name}.json"), table(name, 100, 8)[0])
    assert found == pytest.approx(np.array(expected), abs=1e-6)


@pytest.mark.parametrize("y", [[True, False], [1.0, 7.0], np.int8([-1, 2]), ["1", "\udc80"]])
def test_labels_and_categories_keep_their_types(y, again):
    X = pd.DataFrame({"bin": pd.cut([1, 9], 2), "code": pd.Categorical([1, 2])})
    predicted = again(KMeanClassifier(1).fit(X, y)).predict(X)
    assert (predicted.tolist(), predicted.dtype) == (list(y), np.asarray(y).dtype)


def test_an_array_stays_unnamed_and_a_shorter_formula_can_still_be_chosen(wine, again):
    X, y = wine[0].to_numpy(), wine[1]
    model = DistanceTreeClassifier(**QUICK).fit(X, y)
    assert (again(model).select(2).predict_proba(X) == model.select(2).predict_proba(X)).all()


def test_every_saved_vote_scores_as_it_did():
    """Votes are fitted again on loading, so a change to a view would change old models."""
    expected = json.loads((SAVED / "expected.json").read_text())["votes"]
    (found,) = load(SAVED / "composite.json").component_scores(table("", 100, 8)[0]).values()
    assert found.to_numpy() == pytest.approx(np.array(expected), abs=1e-6)


def test_a_file_holds_the_rows_once(again, tmp_path):
    X, y = table("")
    X.loc[3, "angle"] = 123.456789
    parts = {"near": fixed(k=1), "default": MODELS["composite"]()}
    model = CompositeClassifier(parts, cv=2, **QUICK).fit(X, y)
    assert again(model).component_scores(X)["small"].equals(model.component_scores(X)["small"])
    assert (tmp_path / "model.json").read_text("utf-8").count("123.456789") == 1
    again(MODELS["regions"]().fit(X[["größe", "angle"]], y))
    assert (tmp_path / "model.json").read_text("utf-8").count("123.456789") == 1


def test_many_classes_add_few_bytes_to_a_composites_file(again, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 20
    again(CompositeClassifier(cv=2, population_size=2, generations=0, random_state=0).fit(X, y))
    assert (tmp_path / "model.json").stat().st_size < 70 * 200 * 20


def test_a_users_types_are_saved(again):
    class Switch: ...

    far = Operator("far", "{0} > 1", returns=Switch)
    pick = Operator("pick", "where({0}, {1}, 0)", takes=[Switch, Distance])
    model = KMeanClassifier(distance="pick(far(größe), angle)", operators=[far, pick]).fit(
        *table("")
    )
    loaded = pickle.loads(pickle.dumps(again(model)))
    assert (loaded.predict_proba(table("")[0]) == model.predict_proba(table("")[0])).all()


def test_what_is_code_is_left_out_or_refused(again, tmp_path):
    model = MODELS["weights"](cv=KFold(3), callbacks=[id]).fit(*table(""))
    with pytest.warns(UserWarning, match="leaves out cv"):
        assert again(model).formulas_ == model.formulas_
    before = (tmp_path / "model.json").read_bytes()
    with pytest.raises(ValueError, match=r"'gaussiannb' is a GaussianNB.*pickle"):
        again(MODELS["composite"]([GaussianNB()]).fit(*table("")))
    with pytest.raises(NotFittedError):
        again(KMeanClassifier())
    with pytest.raises(ValueError, match="evoknn's own"):
        again(GaussianNB())
    assert (tmp_path / "model.json").read_bytes() == before


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "model.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(fixed().fit(*table("")), tmp_path / "model.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text[:500], "or is damaged"),
        (lambda text: "[" * 10**5, "or is damaged"),
        (lambda text: "[]", "not a model file"),
        (lambda text: text.replace('"k": 3', '"k": 4'), "changed since it was written"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*upgrade"),
    ],
)
def test_a_bad_file_is_named(change, reason, tmp_path):
    (tmp_path / "bad.json").write_text(change((SAVED / "fixed.json").read_text("utf-8")), "utf-8")
    with pytest.raises(ModelFileError, match=reason):
        load(tmp_path / "bad.json")


FILES = [
    json.loads(path.read_bytes()) for path in sorted(SAVED.glob("*.json")) if path.stem in MODELS
]
ODD = [
    None,
    -1,
    0,
    10**15,
    1e308,
    "",
    "x",
    "9**9**9",
    "__import__('os')",
    [],
    [[]],
    {},
    {"operator": 1},
]


@settings(max_examples=150)
@given(
    st.sampled_from(range(len(MODELS))),
    st.lists(st.integers(0, 99), min_size=1, max_size=5),
    st.sampled_from(ODD),
)
@pytest.mark.filterwarnings("ignore")
def test_any_content_loads_or_gives_our_error(tmp_path_factory, number, turns, value):
    file = copy.deepcopy(FILES[number])
    holder, key = file, "model"
    for turn in turns:
        if holder[key] and isinstance(part := holder[key], dict | list):
            holder, key = (
                part,
                list(part if isinstance(part, dict) else range(len(part)))[turn % len(part)],
            )
    holder[key] = value
    path = tmp_path_factory.getbasetemp() / "odd.json"
    path.write_text(json.dumps(file | {"sha256": digest_of(file["model"])}))
    try:
        assert load(path).n_features_in_ == 3
    except ModelFileError as error:
        assert str(path) in str(error)  # noqa: PT017
