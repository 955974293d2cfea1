"""What a fitted distance tells: neighbours, distances, importances and shorter formulas."""

import pickle
from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from evoknn import (
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    KMeanClassifier,
)
from evoknn.distance import NOT, POWER_MEANS, WEIGHT, DistanceSet, KMeanFitness
from evoknn.distance.algebra import simplify, size_of, without

tree = partial(DistanceTreeClassifier, generations=2, population_size=4, random_state=0)
MODELS = {
    "tree": tree,
    "numexpr": partial(tree, engine="numexpr"),
    "per class": partial(
        KMeanClassifier, distance=["alcohol", "2 * alcohol", "mean(hue, flavanoids)"]
    ),
    "forest": partial(DistanceForestClassifier, 3, random_state=0),
    "regressor": partial(DistanceForestRegressor, 3, random_state=0),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
PSET = DistanceSet(4, operators=[*POWER_MEANS, WEIGHT, NOT])


@each_model
def test_scikit_learn_takes_the_distances(make, wine):
    X, y = wine
    model = make().fit(X, y)
    distances = model.pairwise(X)
    assert (distances == distances.T).all()
    assert_allclose(model.pairwise(X[:9], X), distances[:9])
    assert silhouette_score(distances, y, metric="precomputed") > 0.2
    embedding = TSNE(metric="precomputed", init="random", max_iter=250, perplexity=5)
    assert embedding.fit_transform(distances[:20, :20]).shape == (20, 2)


@pytest.mark.parametrize("name", ["tree", "numexpr", "forest", "regressor"])
def test_a_learned_distance_clusters_new_rows_that_noise_hides_from_a_plain_one(name):
    rng, y = np.random.default_rng(0), np.arange(450) % 3
    X = np.c_[np.eye(3)[y, :2] + rng.normal(0, 0.08, (450, 2)), rng.normal(size=(450, 20))]

    def agreement(distances):
        clusters = AgglomerativeClustering(3, metric="precomputed", linkage="average")
        return adjusted_rand_score(y[300:], clusters.fit_predict(distances))

    assert agreement(MODELS[name]().fit(X[:300], y[:300]).pairwise(X[300:])) > 0.95
    assert agreement(pairwise_distances(scale(X[300:]))) < 0.3


@each_model
def test_the_neighbours_are_those_of_the_distances(make, wine):
    X, y = (part.sample(frac=1, random_state=0) for part in wine)
    model = make().fit(X[:120], y[:120])
    index = NearestNeighbors(metric="precomputed").fit(model.pairwise(X[:120]))
    between = model.pairwise(X[120:], X[:120])
    distances, positions = model.kneighbors(X[120:], 4)
    assert_allclose(distances, index.kneighbors(between, 4)[0])
    assert_allclose(distances, np.take_along_axis(between, positions, axis=1))
    assert_allclose(model.kneighbors(n_neighbors=4)[0], index.kneighbors(n_neighbors=4)[0])
    assert (model.kneighbors(X[120:], 4, return_distance=False) == positions).all()


def test_each_classs_neighbours_explain_the_probabilities(wine):
    X, y = (part.sample(frac=1, random_state=0) for part in wine)
    model = tree(per_class=True, rule="mean").fit(X[:120], y[:120])
    found = [model.kneighbors(X[120:], label=label) for label in model.classes_]
    assert [set(y.to_numpy()[positions].flat) for _, positions in found] == [{0}, {1}, {2}]
    odds = np.array([distances.mean(axis=1) for distances, _ in found]).T ** -model.beta_
    assert_allclose(model.predict_proba(X[120:]), odds / odds.sum(axis=1, keepdims=True), atol=1e-9)


def test_classes_distances_are_averaged_unless_one_is_named(wine):
    X, y = wine
    model = MODELS["per class"]().fit(X, y)
    each = [model.pairwise(X, label=label) for label in range(3)]
    assert_allclose(each[1], 2 * np.abs(np.subtract.outer(*[X["alcohol"].to_numpy()] * 2)))
    assert_allclose(model.pairwise(X), np.mean(each, axis=0))
    with pytest.raises(ValueError, match=r"label must be a class \(0, 1, 2\)"):
        model.pairwise(X, label="red")
    with pytest.raises(ValueError, match="n_neighbors is 49, but there are only 48"):
        model.kneighbors(X, 49, label=2)


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_importances_tell_which_feature_marks_which_class(name):
    X = np.random.default_rng(0).normal(size=(400, 4))
    y = np.where(X[:, 0] > 0.5, "big", np.where(X[:, 1] > 0, "up", "down"))
    model = MODELS[name]().fit(X, y)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[2:].sum() < 0.03
    assert model.class_importances_.loc["big", "x0"] > 0.9
    assert model.class_importances_.loc["up", "x1"] > 0.4
    assert model.fit(X[:, ::-1], y).feature_importances_[:2].sum() < 0.03


@pytest.mark.parametrize("make", [tree, partial(tree.func.thesis, generations=2, random_state=0)])
def test_every_row_of_the_front_is_a_model_with_that_score(make, wine):
    X, y = wine
    model = make(cv="loo").fit(X, y)
    formulas, front = model.formulas_, pickle.loads(pickle.dumps(model)).front_
    assert front["size"].is_monotonic_increasing
    assert front["size"].nunique() == len(front) > 3
    assert front["size"][0] <= 3
    pset = DistanceSet(X.columns)
    for size, score, k, written in front.itertuples(index=False):
        chosen = model.select(size)
        assert (chosen.formulas_, chosen.k_) == (written, k)
        fitness = KMeanFitness(X, y, pset, k=k, cv="loo", scoring=model.scoring, rule=model.rule)
        assert fitness(list(map(pset.parse, written.values())))[0] == pytest.approx(score)
        rebuilt = KMeanClassifier(k, distance=written, rule=model.rule).fit(X, y)
        assert (rebuilt.predict_proba(X + 0.1) == chosen.predict_proba(X + 0.1)).all()
    assert model.formulas_ == formulas in front["formulas"].tolist()
    with pytest.raises(ValueError, match="size must be in front_"):
        model.select(0)


@given(reference.shapes(4))
def test_simplifying_keeps_the_distance(shape):
    X, long = np.random.default_rng(0).normal(size=(12, 4)), PSET.parse(reference.formula(shape))
    short = simplify(long)
    assert size_of([short]) <= size_of([long])
    assert_allclose(PSET.pairwise(short, X), reference.distances(shape, X, X), rtol=0.03)


@pytest.mark.parametrize(
    ("long", "short"),
    [
        ("max(x0, 2 * max(x1, x0), 0.5 * (4 * x2))", "max(2 * x0, 2 * x1, 2 * x2)"),
        ("min(x0, 3 * x0)", "x0"),
        ("mean(x0, mean(x1, x2))", "mean(1.5 * x0, 0.75 * x1, 0.75 * x2)"),
        ("rms(x0, 7 * x0)", "5 * x0"),
        ("geometric(not(x1), not(x1))", "not(x1)"),
    ],
)
def test_simplified_formulas(long, short):
    assert PSET.format(simplify(PSET.parse(long))) == short


def test_a_feature_is_cut_with_what_only_served_it():
    tree = PSET.parse("mean(2 * x0, min(not(x0), 3 * x1), x2)")
    assert PSET.format(without(tree, 0)) == "mean(3 * x1, x2)"
    assert without(PSET.parse("max(x0, 2 * x0)"), 0) is None
