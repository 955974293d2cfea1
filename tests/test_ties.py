"""Tied rows count, rows have weights, and probabilities claim no more than the rows support."""

import datetime
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, log_loss
from sklearn.model_selection import KFold
from sklearn.utils.class_weight import compute_sample_weight

from evoknn import (
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    RegionalClassifier,
    WeightedKNNClassifier,
    compare,
    load,
    save,
)
from evoknn.distance import DistanceSet, KMeanFitness

QUICK = {"population_size": 4, "generations": 2, "random_state": 0}
tree = partial(DistanceTreeClassifier, **QUICK)
CLASSIFIERS = {
    "fixed": KMeanClassifier,
    "tree": tree,
    "numexpr": partial(tree, engine="numexpr"),
    "weights": partial(WeightedKNNClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, 3, random_state=0),
    "regions": partial(RegionalClassifier, tree()),
}
REGRESSORS = {
    "tree regressor": partial(DistanceTreeRegressor, **QUICK),
    "numexpr regressor": partial(DistanceTreeRegressor, engine="numexpr", **QUICK),
    "forest regressor": partial(DistanceForestRegressor, 4, random_state=0),
}
each_classifier = pytest.mark.parametrize("make", CLASSIFIERS.values(), ids=CLASSIFIERS)
each_engine = pytest.mark.parametrize("engine", ["numexpr", "fused"])


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@each_classifier
def test_160_rows_at_no_distance_outweigh_40(make):
    X, y, counts = np.c_[[0, 0, 1, 1]], np.array(["stay", "leave"] * 2), [160, 40, 40, 160]
    repeated = make().fit(X.repeat(counts, axis=0), y.repeat(counts))
    for model in repeated, make().fit(X, y, sample_weight=counts):
        assert model.predict([[0], [1]]).tolist() == ["stay", "leave"]
        assert_allclose(model.predict_proba([[0], [1]]), [[0.2, 0.8], [0.8, 0.2]], atol=0.01)


def categories(rows, seed=0):
    """Three columns of categories, and the probability of the positive class in each row."""
    chances = np.random.default_rng(7).beta(0.8, 1.2, (4, 3, 3))
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, chances.shape, (rows, 3))
    X, p = pd.DataFrame(codes, columns=list("abc")).astype(str).radd("v"), chances[*codes.T]
    return X, rng.random(rows) < p, p


@pytest.mark.parametrize("name", ["tree", "numexpr", "forest", "regions"])
def test_a_table_of_categories_is_classified_nearly_as_well_as_can_be(name):
    (X, y, _), (new, _, p) = categories(1500), categories(3000, seed=1)
    predicted = CLASSIFIERS[name]().fit(X, y).predict(new)
    assert np.where(predicted, p, 1 - p).mean() > np.maximum(p, 1 - p).mean() - 0.02


@pytest.mark.parametrize("make", REGRESSORS.values(), ids=REGRESSORS)
def test_a_number_is_predicted_by_all_of_its_tied_rows(make):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 1))
    y = 1e6 + 3 * X[:, 0] + rng.normal(size=600)
    expected = [y[X[:, 0] == value].mean() for value in (0, 1)]
    model = make().fit(X, y)
    slack = 1e-3 if hasattr(model, "kernel_weights_") else 1e-4  # a ridge shrinks the means
    assert_allclose(model.predict([[0], [1]]), expected, rtol=0, atol=slack)


def density(distances, y, weights, k, beta):
    """The default rule for one row, as the manual states it, before the least probability."""
    means, radii = [], []
    for code in range(y.max() + 1):
        nearest = np.sort(distances[y == code].repeat(weights[y == code]))[:k]
        means.append(nearest.mean())
        radii.append(nearest[-1])
    means, radii = np.array(means), np.array(radii)
    with np.errstate(invalid="ignore"):
        support = np.nan_to_num((means.min() + radii / 2) / (means + radii / 2), nan=1) ** beta
    counts = np.bincount(y, weights * (distances <= radii.min() * (1 + 1e-9)))
    seen = np.minimum(counts, k)
    return ((seen.sum() + 2) * support / support.sum() + counts - seen) / (counts.sum() + 2)


TABLES = st.tuples(st.integers(0, 2**16), st.integers(2, 6), st.integers(1, 9))


def tied_table(seed, levels):
    rng = np.random.default_rng(seed)
    X, queries = rng.integers(0, levels, (150, 3)) / 10, rng.integers(0, levels + 1, (30, 3)) / 10
    return X, rng.permutation(np.arange(150) % 3), rng.integers(1, 4, 150), queries


@each_engine
@settings(max_examples=25)
@given(reference.shapes(3), TABLES, st.booleans())
def test_the_default_rule_equals_a_naive_count(engine, shape, table, weighted):
    (X, y, weights, queries), k = tied_table(*table[:2]), table[2]
    weights = weights if weighted else np.ones(150, int)
    model = KMeanClassifier(k, distance=reference.formula(shape), engine=engine)
    model.fit(X, y, sample_weight=weights)
    rows = reference.distances(shape, queries, X)
    doubt, model.model_ = model.model_.rule.doubt, replace(model.model_, agreement=0, row_weight=1)
    found = model.predict_proba(queries)  # by the rule alone, with the weights as they were given
    expected = np.array([density(row, y, weights, k, model.beta_) for row in rows])
    assert_allclose(found, (1 - doubt) * expected + doubt / 3, atol=1e-7)


@each_engine
@pytest.mark.parametrize("k", [1, 4])
def test_fitness_counts_ties_as_prediction_does(engine, k):
    (X, y, _, _), pset, shape = tied_table(0, 3), DistanceSet(3), ("mean", 0, ("*", 0.5, 1))
    fitness = KMeanFitness(X, y, pset, k=k, cv=KFold(5), engine=engine)
    found, distances = (
        fitness.predict_proba(pset.parse("mean(x0, 0.5 * x1)")),
        reference.distances(shape, X, X),
    )

    def naive(beta):
        others = [fitness.folds != fold for fold in fitness.folds]
        pairs = zip(distances, others, strict=True)
        return [density(d[o], y[o], np.ones(o.sum(), int), k, beta) for d, o in pairs]

    beta = minimize_scalar(lambda beta: np.sum((found - naive(beta)) ** 2), bounds=(0, 16)).x
    assert_allclose(found, naive(beta), atol=1e-5)


@each_engine
@pytest.mark.parametrize("k", [1, 5, 60])
def test_where_nothing_is_tied_it_decides_as_k_mean_does(engine, k):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 3)), rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    new, old = (
        KMeanClassifier(k, rule=r, engine=engine).fit(X[:200], y) for r in ("density", "mean")
    )
    assert (new.predict(X[200:]) == old.predict(X[200:])).all()


@each_engine
@settings(max_examples=20)
@given(reference.shapes(3), TABLES, st.sampled_from(["density", "mean", "vote"]), st.booleans())
def test_order_names_and_repeats_change_no_probability(engine, shape, table, rule, grouped):
    (X, y, weights, queries), rng = tied_table(*table[:2]), np.random.default_rng(table[0])
    X[rng.random(X.shape) < 0.05], weights = np.nan, weights - rng.integers(0, 2, 150)
    groups = rng.integers(0, 20, 150)
    model = KMeanClassifier(table[2], distance=reference.formula(shape), rule=rule, engine=engine)
    model.set_params(categorical_features=[2])

    def proba(rows, labels=y, **options):
        ids = groups[rows] if grouped else None
        return model.fit(X[rows], labels[rows], groups=ids, **options).predict_proba(queries)

    expected, order = proba(np.arange(150).repeat(weights)), rng.permutation(150)
    assert_allclose(proba(order, sample_weight=weights[order]), expected, atol=1e-8)
    if rule != "vote":  # which seats tied rows in the order of their classes
        assert_allclose(
            proba(order, 2 - y, sample_weight=weights[order])[:, ::-1], expected, atol=1e-8
        )


def test_nor_do_they_in_a_table_that_is_calibrated_on_a_sample():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=4500), "kind": rng.choice(list("abc"), 4500)})
    y, order = rng.random(4500) < 1 / (1 + np.exp(-2 * X["size"])), rng.permutation(4500)
    first, second = KMeanClassifier().fit(X, y), KMeanClassifier().fit(X.iloc[order], ~y[order])
    assert first.beta_ == pytest.approx(second.beta_, rel=1e-9)


@pytest.mark.parametrize("name", [*sorted(CLASSIFIERS.keys() - {"regions"}), *REGRESSORS])
def test_an_evolved_model_takes_a_weight_as_a_count_of_rows(name, tmp_path):
    make, (X, y, weights, queries) = (CLASSIFIERS | REGRESSORS)[name], tied_table(1, 4)
    weighted = make().fit(X, y, sample_weight=weights - 1)
    repeated = make().fit(X.repeat(weights - 1, axis=0)[::-1], y.repeat(weights - 1)[::-1])
    save(weighted, tmp_path / "model.json")
    for model in weighted, load(tmp_path / "model.json"):
        assert_allclose(output(model, queries), output(repeated, queries), atol=1e-8)
        assert (weights[model.kneighbors(queries)[1]] > 1).all()


def rare(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.1
    return rng.normal(size=(rows, 4)) + np.outer(y, [1.2, 0.8, 0, 0]), y


@each_classifier
def test_balancing_finds_the_rare_class(make):
    (X, y), (new, truth) = rare(600, 0), rare(3000, 1)
    plain, balanced = make().fit(X, y), make(class_weight="balanced").fit(X, y)
    scores = [balanced_accuracy_score(truth, model.predict(new)) for model in (plain, balanced)]
    assert scores[1] > scores[0] + 0.03
    if hasattr(balanced, "estimators_") or hasattr(balanced, "components_"):
        by_rows = make().fit(X, y, sample_weight=compute_sample_weight("balanced", y))
        assert_allclose(balanced.predict_proba(new), by_rows.predict_proba(new), atol=1e-6)
    else:  # the others learn the same distances, and only move the threshold
        assert balanced.formulas_ == plain.formulas_
        assert (balanced.predict_proba(new)[:, 1] > plain.predict_proba(new)[:, 1]).all()


@pytest.mark.parametrize("kind", ["balanced", "survey", "copies", "sparse categories"])
def test_a_heavy_row_is_not_its_own_neighbour(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)), rng.random(300) < 0.15
    if kind == "copies":
        X, y = X.repeat(3, axis=0), y.repeat(3)
    X = rng.integers(0, 4, X.shape) if kind == "sparse categories" else X
    model = tree(class_weight="balanced")
    model.fit(X, y, sample_weight=rng.uniform(1, 5, 300) if kind == "survey" else None)
    assert model.fitness_ < 0.8  # chance is 0.75, and a leak nears 1


def test_a_scoring_function_is_given_the_weights(wine):
    def plain(y, proba):
        return 0.0

    seen, weights = [], np.arange(178) % 3 + 1.0
    model = tree(scoring=lambda y, proba, sample_weight: seen.append(sample_weight) or 0.0)
    model.fit(*wine, sample_weight=weights)
    assert (seen[0] == weights).all()
    with pytest.raises(ValueError, match="scoring must take sample_weight"):
        tree(scoring=plain).fit(*wine, sample_weight=weights)


@pytest.mark.parametrize(
    ("weights", "options", "reason"),
    [
        ([1, 1, -1, 1], {}, "sample_weight is -1.0 in row 2"),
        ([1, np.nan, 1, 1], {}, "sample_weight is nan in row 1"),
        ([1, 1], {}, "one value for each of 4 rows"),
        ([0, 0, 0, 0], {}, "Every sample_weight is zero"),
        ([1, 1, 0, 0], {}, "1 class, 'a'"),
        (None, {"class_weight": {"c": 2}}, "class_weight has 'c'"),
        (None, {"class_weight": "even"}, "class_weight must be"),
    ],
)
def test_bad_weights_name_their_cause(weights, options, reason):
    with pytest.raises(ValueError, match=reason):
        KMeanClassifier(**options).fit(np.eye(4), list("aabb"), sample_weight=weights)


@each_classifier
def test_a_handful_of_rows_gives_no_certainty(make):
    X = np.c_[[0, 0, 0, 9, 9, 9]]
    proba = make().fit(X, list("aaabbb")).predict_proba(X)
    assert 0.5 < proba[0, 0] < 0.95


def test_a_formula_chosen_among_noise_claims_little():
    losses = []
    for seed in range(12):  # one draw's loss varies from that of guessing to 0.14 above it
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(2100, 30)), rng.random(2100) < 0.5
        model = tree().fit(X[:100], y[:100])
        both = model, model.select(max_size=5)
        losses.append([log_loss(y[100:], chosen.predict_proba(X[100:])) for chosen in both])
    assert (np.mean(losses, axis=0) < np.log(2) + np.array([0.045, 0.02])).all()


def test_a_short_formula_on_categories_is_calibrated():
    (X, y, _), (new, truth, _) = categories(300), categories(4000, seed=1)
    risk = tree().fit(X, y).select(max_size=3).predict_proba(new)[:, 1]
    slope = LogisticRegression(C=1e6).fit(np.c_[np.log(risk / (1 - risk))], truth).coef_.item()
    assert 0.7 < slope < 1.4
    assert brier_score_loss(truth, risk) < truth.var() - 0.04


def test_select_takes_the_best_row_up_to_a_size(wine):
    model = tree().fit(*wine)
    front = model.front_[model.front_["size"] <= 5]
    assert model.select(max_size=5).formulas_ == front["formulas"][front["score"].idxmax()]
    for arguments, reason in ({}, "either"), ({"max_size": 0}, "max_size must be"):
        with pytest.raises(ValueError, match=reason):
            model.select(**arguments)


DAYS = ["2024-01-01", "2024-01-01", "2025-06-30", "2025-06-30"]


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (pd.Series([5, 5, 2**60 + 1, 2**60 + 1], dtype="Int64"), "i"),
        (pd.array([1, 1, 7, 7], dtype="UInt8"), "u"),
        (pd.Series([True, True, False, False], dtype="boolean"), "b"),
        (pd.Series([True, True, False, False], dtype="bool[pyarrow]"), "b"),
        (pd.DataFrame({"y": [1, 1, 3, 3]}, dtype="Int32"), "i"),
        (pd.Series([1, 1, 3, 3], dtype="Int64").astype("category"), "i"),
        (pd.Series(DAYS, dtype="datetime64[ns]"), "M"),
        (np.array(DAYS, "datetime64[D]"), "M"),
        (pd.Series(pd.to_datetime(DAYS, utc=True)), "O"),
        (list(map(datetime.date.fromisoformat, DAYS)), "O"),
        (pd.to_timedelta([1, 1, 2, 2], "D"), "m"),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_labels_come_back_as_given_and_are_saved(y, kind, tmp_path):
    X = np.c_[[0, 1, 8, 9]]
    model = tree(generations=0).fit(X, y)
    save(model, tmp_path / "model.json")
    for fitted in model, load(tmp_path / "model.json"):
        assert fitted.predict(X).dtype.kind == kind
        assert (fitted.predict(X) == np.ravel(y)).all()
        assert fitted.formulas_ == model.formulas_
        assert KMeanClassifier(distance=fitted.formulas_).fit(X, y).formulas_ == model.formulas_


@pytest.mark.parametrize("weight", [3, 14, 14.5])
def test_a_class_weight_does_not_make_a_row_of_categories_its_own_neighbour(weight):
    rng = np.random.default_rng(0)
    X, y = rng.choice(list("abcd"), (300, 5)), rng.permutation(np.arange(300) % 2)
    model = DistanceTreeClassifier(
        generations=0, class_weight={0: weight, 1: weight}, random_state=0
    )
    assert model.fit(X, y).fitness_ < 0.8  # labels are noise, and guessing scores 0.75


def test_compare_holds_out_a_share_of_each_count():
    X = np.repeat(list("abc"), 2)[:, None]
    y, counts = [0, 1] * 3, [400, 100, 120, 380, 390, 110]
    results = compare({"fixed": KMeanClassifier()}, {"cells": (X, y, None, counts)}, cv=3)
    assert results.means().iloc[0, 0] == pytest.approx(1170 / 1500, abs=0.005)
