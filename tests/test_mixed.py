from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    KMeanClassifier,
    RegionalClassifier,
    WeightedKNNClassifier,
)
from evoknn.distance import MISMATCH, DistanceSet, KMeanFitness

QUICK = {"population_size": 4, "generations": 2, "random_state": 0}
MODELS = {
    "fixed": partial(KMeanClassifier, distance="mean(size, 2 * colour, shiny)"),
    "tree": partial(DistanceTreeClassifier, **QUICK),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga", scale=True, **QUICK),
    "weights": partial(WeightedKNNClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, 3, **QUICK),
    "regressor": partial(DistanceForestRegressor, 3, **QUICK),
    "composite": partial(CompositeClassifier, cv=2, **QUICK),
    "regions": partial(RegionalClassifier, DistanceTreeClassifier(**QUICK)),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
ENGINES = pytest.mark.parametrize("engine", ["numexpr", "fused"])
NAN = np.nan


def table(rows=160, seed=0):
    """The class is 1 for a large thing that is not green, or a small green one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.choice([-1, 1], rows) + rng.normal(0, 0.2, rows),
            "colour": rng.choice(["red", "green", "blue", "grey"], rows),
            "shiny": rng.choice(["yes", "no"], rows),
            "age": rng.normal(size=rows),
        }
    )
    y = ((X["size"] > 0) ^ (X["colour"] == "green")).astype(int)
    return X.mask(rng.random(X.shape) < [0, 0, 0.1, 0.2]), y


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@each_model
def test_every_estimator_learns_from_text_and_gaps(make):
    assert make().fit(*table()).score(*table(seed=1)) > 0.8


@each_model
def test_the_names_and_types_of_categories_change_nothing(make):
    (X, y), (new, _) = table(60), table(40, seed=1)
    new.loc[:9, ["colour", "size"]] = "pink", NAN
    expected = output(make().fit(X, y), new)
    words = {"red": "9", "green": "z", "blue": "10", "grey": "a", "pink": "m"}
    codes = {"red": 70, "green": 2, "blue": -1, "grey": 3, "pink": 4}
    for recode, marked in [
        (lambda column: column.map(words), None),
        (lambda column: column.map(codes).astype("category"), None),
        (lambda column: column.map(codes), ["colour"]),
        (lambda column: column.map(codes).astype(float), [False, True, False, False]),
    ][
        :: 1 if make is MODELS["fixed"] else 2
    ]:  # one reader serves them all, so one tries every form
        seen, unseen = (part.assign(colour=recode(part["colour"])) for part in (X, new))
        assert (output(make(categorical_features=marked).fit(seen, y), unseen) == expected).all()


@ENGINES
def test_the_distances_of_categories_and_missing_values(engine):
    X = pd.DataFrame({"n": [0, 1, 5, NAN], "c": ["a", "b", "c", None]})
    new = pd.DataFrame({"n": [NAN, 2, 2], "c": ["new", "other", "a"]})

    def between(formula, *tables):
        model = KMeanClassifier(distance=formula, engine=engine).fit(X, [0, 0, 1, 1])
        return model.pairwise(*tables)

    gap = np.sqrt(np.mean(np.subtract.outer([0, 1, 5], [0, 1, 5]) ** 2))
    assert_allclose(between("n", new, X)[:2], [[gap, gap, gap, 0], [2, 1, 3, gap]])
    assert_allclose(between("n", new)[0], [0, gap, gap])
    assert (between("c", X, X) == 1 - np.eye(4)).all()
    assert between("c", new, X).tolist() == [[1] * 4, [1] * 4, [0, 1, 1, 1]]
    assert (between("c", new, new[::-1]) == 1 - np.eye(3)[::-1]).all()


def test_a_flag_tells_one_category_from_the_rest():
    X = pd.DataFrame({"c": list("aabbcc"), "c=a": 0.0})
    model = KMeanClassifier(distance='"c=a\'"').fit(X, [0, 0, 1, 1, 1, 1])
    assert model.pairwise(X)[::2, ::2].tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("width", [6, 200])
def test_a_blank_row_is_nobodys_neighbour(width):
    X = np.random.default_rng(0).normal(size=(200, width))
    X[0] = NAN
    model = KMeanClassifier().fit(X, np.arange(200) % 2)
    assert 0 not in model.kneighbors(n_neighbors=5)[1]


@pytest.mark.parametrize("seed", range(4))
def test_engines_agree_on_mixed_columns(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(300, 2)) * 1e3 + 1e9, rng.integers(0, 5, (300, 2)) * 1e-3]
    X[rng.random(X.shape) < [0.2, 0, 0.1, 0]] = NAN
    y, own = rng.integers(0, 3, 300), Difference("sqrt(abs({a} - {b}))")
    for differences in {2: MISMATCH, 3: MISMATCH}, {0: own, 2: MISMATCH}:
        pset = DistanceSet(4, differences=differences)
        tree = pset.parse("mean(0.001 * x0, rms(x2, 0.002 * x1, x3), max(x2, 0.003 * x0), x3)")
        slow, fast = (
            KMeanFitness(X, y, pset, engine=engine, random_state=0).predict_proba(tree)
            for engine in ("numexpr", "fused")
        )
        assert_allclose(fast, slow, rtol=1e-4)


@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, lambda X: X.to_numpy().tolist()])
def test_arrays_and_lists_may_hold_text(convert):
    X, y = table()
    expected = MODELS["tree"]().fit(X, y).predict_proba(X)
    assert (MODELS["tree"]().fit(convert(X), y).predict_proba(convert(X)) == expected).all()


def test_nullable_columns_are_numbers():
    X = pd.DataFrame({"i": [1, None, 3, 9], "b": [True, None, False, True]})
    typed = X.astype({"i": "Int64", "b": "boolean"})
    first, second = (
        KMeanClassifier().fit(t, [0, 0, 1, 1]).pairwise(t) for t in (typed, X.astype(float))
    )
    assert (first == second).all()


def test_the_formulas_are_the_model_on_mixed_data():
    X, y = table()
    model = MODELS["tree"]().fit(X, y)
    rebuilt = KMeanClassifier(model.k_, distance=model.formulas_).fit(X, y)
    assert (rebuilt.predict_proba(X) == model.predict_proba(X)).all()


def test_components_get_the_table_that_they_can_read():
    own = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["size"]))
    components = [LogisticRegression(), MODELS["fixed"](), make_pipeline(own, LogisticRegression())]
    plain, ours, pipeline = MODELS["composite"](components).fit(*table()).components_.values()
    assert {"age=?", "colour=red", "shiny=?"} < set(plain.feature_names_in_)
    assert ours.score(*table(seed=1)) > 0.95
    assert "onehotencoder__colour_red" in pipeline[0].get_feature_names_out()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"categorical_features": ["color"]}, "did you mean 'colour'"),
        ({"categorical_features": [4]}, "no column 4"),
        ({"categorical_features": "colour"}, "must be a list"),
        ({"categorical_features": [True]}, "mask of 1, for 4"),
        ({"differences": {"colour": Difference("({a} - {b}) ** 2")}}, "column of categories"),
    ],
)
def test_bad_settings_name_their_cause(options, reason):
    with pytest.raises(ValueError, match=reason):
        KMeanClassifier(**options).fit(*table())


def test_text_where_numbers_were_is_refused():
    X, y = table()
    with pytest.raises(ValueError, match=r"'size' must hold numbers.*big"):
        KMeanClassifier().fit(X, y).predict(X.assign(size="big"))


def test_numbers_held_as_text_draw_a_warning():
    X, y = table()
    X = X.astype({"size": object})
    X.loc[3, "size"] = "tiny"
    with pytest.warns(
        UserWarning, match=r"'size' looks like numbers, but holds text, such as 'tiny'"
    ):
        KMeanClassifier().fit(X, y)


@pytest.mark.parametrize("kinds", [(str, int), (int, str), (str, float)])
def test_a_code_matches_whether_it_is_text_or_a_number(kinds):
    seen, new = (pd.DataFrame({"zip": [10, 20, 30]}).astype(kind) for kind in kinds)
    model = KMeanClassifier(categorical_features=["zip"]).fit(seen, [0, 1, 1])
    assert (model.pairwise(new, seen) == 1 - np.eye(3)).all()


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_an_identifier_is_ignored(name):
    X, y = table()
    model = MODELS[name]().fit(X.assign(serial=X.index.map("u{}".format)), y)
    assert "serial" not in str(model.formulas_)
