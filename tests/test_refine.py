"""The default search, and what may be added to it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import DistanceTreeClassifier, KMeanClassifier, RegionalClassifier
from evoknn.distance import NOT, POWER_MEANS, WEIGHT, DistanceSet
from evoknn.distance.metric import Metric
from evoknn.distance.operators import MEAN, RMS
from evoknn.distance.pairs import Rows
from evoknn.distance.rules import Density, Plane
from evoknn.distance.rules.plane import LEVEL
from evoknn.distance.scan import Scan
from evoknn.learning.breeding import Breeding
from evoknn.learning.fit import Recipe, objective_of
from evoknn.learning.formula import Formula
from evoknn.learning.tuning import slopes_of, tuned
from evoknn.training import TrainingSet

tree = partial(DistanceTreeClassifier, random_state=0)
quick = partial(tree, generations=2, population_size=4)


@pytest.mark.parametrize("engine", ["numexpr", "fused"])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("count", [40, 700])
def test_a_traced_scan_names_the_first_of_equally_near_rows(engine, single, count):
    X, pset = np.random.default_rng(0).integers(0, 6, (count, 2)), DistanceSet(2)
    rows = replace(Rows.of(X, pset.differences), exclusions=np.arange(count)[None])
    edges, distances = np.array([0, 25, count]), cdist(X, X, "cityblock")
    np.fill_diagonal(distances, np.inf)
    found = Scan(pset.parse("mean(x0, x1)"), rows, rows, edges, single).nearest(7, True, engine)
    for places, first, last in zip(found.positions, edges, edges[1:], strict=False):
        assert (first + distances[:, first:last].argsort(kind="stable")[:, :7] == places.T).all()


@pytest.mark.parametrize("power", [MEAN, RMS])
@pytest.mark.parametrize("numeric", [False, True])
def test_the_gradient_is_the_slope_of_the_loss(power, numeric):
    rng, pset = np.random.default_rng(0), DistanceSet(3)
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, 300)
    if not numeric:  # missing values make ties, and a tie at a window's edge has no slope
        X[rng.random(X.shape) < 0.05] = np.nan
    data = TrainingSet.of_numbers(X, y) if numeric else TrainingSet.of_classes(X, y > 1)
    # A tilted plane's gradient takes its coordinates as fixed, so only a level one's is exact.
    rule = Plane(k=5, ridge=LEVEL) if numeric else Density(k=5)
    recipe = Recipe(rule, Breeding(pset, rule), engine="numexpr", spread=None)
    objective = objective_of(data, recipe, seed=0)
    mean = Formula.of_columns(power, pset, range(3), 2 - numeric, rule)
    mean = replace(mean, weights=np.array([[0.5, 1, 2]]))
    (gradient,) = slopes_of(objective, mean).by_weight()
    # A formula rounds its weights, so these small steps are taken in text.
    weights = mean.weights * np.exp(1e-7 * np.eye(4, 3, k=-1))
    trees = (pset.parse(f"{power.name}({a} * x0, {b} * x1, {c} * x2)") for a, b, c in weights)
    before, *after = (rule.assess(Metric(objective.index, [tree])).loss for tree in trees)
    rises = np.array(after) - before
    assert_allclose(gradient / np.abs(gradient).max(), rises / np.abs(rises).max(), atol=0.02)


@pytest.mark.parametrize("power", [MEAN, RMS])
def test_tuning_under_the_default_plane_lightens_a_useless_column(power):
    rng, pset, rule = np.random.default_rng(0), DistanceSet(3), Plane()
    X = rng.normal(size=(300, 3))
    data = TrainingSet.of_numbers(X, X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, 300))
    objective = objective_of(data, Recipe(rule, Breeding(pset, rule)), seed=0)
    start = Formula.of_columns(power, pset, range(3), 1, rule).with_weights(np.array([[0.5, 1, 2]]))
    end = tuned(objective, start, 10)
    assert objective.loss(end) < objective.loss(start) - 20
    assert end.weights.argmin() == 2


def test_the_size_penalty_shortens_the_formula(wine):
    sizes = [quick(size_penalty=p).fit(*wine).size_ for p in (0, 1, 100)]
    assert sizes[0] > sizes[1] > sizes[2] == 1


@pytest.mark.parametrize(("squares", "noise", "ks"), [(5, 0, range(1, 6)), (2, 0.3, range(8, 22))])
def test_noisy_classes_get_more_neighbours_than_intricate_ones(squares, noise, ks):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = (np.floor(squares * X).sum(axis=1) % 2 == 1) ^ (rng.random(400) < noise)
    assert quick(operators=[*POWER_MEANS, WEIGHT]).fit(X, y).k_ in ks


def test_classes_share_a_tree_unless_each_is_given_its_own():
    def trees(X, y, **options):
        formulas = tree(**options).fit(X, y).formulas_.values()
        return len({formula[formula.find("(") - 3 :] for formula in formulas})

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 4)), np.arange(600) % 3
    assert trees(X + y[:, None], y) == 1
    thin = X * np.where(y[:, None] == np.arange(4), 0.2, 1)  # each class in a feature of its own
    assert trees(thin, y) == 1
    assert trees(thin, y, per_class=True) == 3
    assert len(set(quick(per_class=False).fit(thin, y).formulas_.values())) == 1


def test_a_factor_for_each_class_pays_where_one_is_denser():
    rng, y = np.random.default_rng(0), np.arange(2200) % 2
    X = rng.normal(size=(2200, 8)) * (1 + y[:, None])
    auto, same = (quick(per_class=own).fit(X[:200], y[:200]) for own in ("auto", False))
    assert len(set(auto.formulas_.values())) == 2
    assert auto.score(X[200:], y[200:]) > same.score(X[200:], y[200:]) + 0.05


def test_not_is_near_when_its_child_is_far():
    pset = DistanceSet(1, operators=[NOT])
    assert_allclose(pset.pairwise(pset.parse("not(x0)"), [[0]], [[0], [1], [99]]), [[1, 0.5, 0.01]])
    model = KMeanClassifier(1, distance="not(x0)").fit([[0], [1]], ["a", "b"])
    assert model.predict([[0], [1]]).tolist() == ["b", "a"]
    assert model.pairwise([[0], [1]]).tolist() == [[0, 0.5], [0.5, 0]]


def test_not_wins_where_a_pattern_and_its_negative_are_alike():
    train, test = synthetic.negatives(0)
    with_not = tree(operators=[*POWER_MEANS, WEIGHT, NOT]).fit(*train)
    assert with_not.score(*test) > tree().fit(*train).score(*test) + 0.2
    assert "not(" in with_not.formulas_[0]


def test_regions_win_where_each_has_its_own_features():
    train, test = synthetic.regions(0)
    regional = RegionalClassifier(quick()).fit(*train)
    assert regional.score(*test) > quick().fit(*train).score(*test) + 0.05
    assert [rule.split()[:2] for rule in regional.formulas_] == [["x0", "<="], ["x0", ">"]]


@parametrize_with_checks([RegionalClassifier(quick(generations=1, population_size=2))])
def test_regions_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_one_region_is_the_estimator_itself(wine):
    regional = RegionalClassifier(quick(), regions=1).fit(*wine)
    assert (regional.predict_proba(wine[0]) == quick().fit(*wine).predict_proba(wine[0])).all()


def test_regions_keep_the_promises_on_interrupts_workers_and_checkpoints(pool, tmp_path):
    def interrupt(state):
        raise KeyboardInterrupt

    train, test = synthetic.regions(0)
    model = RegionalClassifier(quick(checkpoint=tmp_path, callbacks=[interrupt]))
    with pytest.raises(KeyboardInterrupt):
        model.fit(*train)
    first, second = model.estimators_.values()
    begun = RegionalClassifier(quick(generations=0)).fit(*train)
    assert first.formulas_ == next(iter(begun.formulas_.values()))
    assert len(second.history_) == 1
    resumed = RegionalClassifier(quick(checkpoint=tmp_path, executor=pool)).fit(*train)
    assert resumed.formulas_ == RegionalClassifier(quick()).fit(*train).formulas_
    # The engines round differently, and evolution would take one such difference much further.
    slow = RegionalClassifier(quick(engine="numexpr", generations=0)).fit(*train)
    assert np.mean(slow.predict(test[0]) == begun.predict(test[0])) > 0.98


def test_no_region_is_a_single_group():
    (X, y), _ = synthetic.regions(0)
    X[:, 0] = X[:, 0] > 0
    groups = X[:, 0] * np.arange(1, len(y) + 1)  # one side is one group
    model = RegionalClassifier(quick(generations=0))
    assert "x0" in str(list(model.fit(X, y).formulas_))
    assert "x0" not in str(list(model.fit(X, y, groups=groups).formulas_))


def test_an_interrupt_while_tuning_keeps_the_best_start(wine, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("evoknn.learning.starts.tuned", interrupt)
    model, (X, y) = tree(), wine
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[::2], y[::2])
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) >= plain.score(X[1::2], y[1::2]) - 0.02
    assert model.size_ == X.shape[1]  # no leaf has been cut yet
