import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.datasets import make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import (
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    KMeanClassifier,
    Operator,
)
from evoknn.distance import DistanceSet
from evoknn.distance.model import DistanceModel
from evoknn.distance.rules import Plane
from evoknn.forest.shares import share_out
from evoknn.labels import ranges_of
from evoknn.migration.format1 import between_means
from evoknn.training import TrainingSet
from evoknn.views import Standardiser, principal_axes

FORESTS = [DistanceForestClassifier, DistanceForestRegressor]
each_forest = pytest.mark.parametrize(
    "make",
    [partial(forest, n_estimators=4, generations=1, random_state=0) for forest in FORESTS],
    ids=["classifier", "regressor"],
)


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def outcome(model):
    return model.formulas_, model.kernel_formulas_, model.history_, model.weights_.tolist()


@parametrize_with_checks([forest(2, generations=0, random_state=0) for forest in FORESTS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_forest
def test_one_seed_gives_one_forest_with_any_workers(make, wine, pool):
    serial = make().fit(*wine)
    with ThreadPoolExecutor(3) as threads:
        for other in make(executor=pool).fit(*wine), make(executor=threads).fit(*wine):
            assert outcome(other) == outcome(serial)
            restored = pickle.loads(pickle.dumps(other))
            assert (output(restored, wine[0]) == output(serial, wine[0])).all()
    assert len(set(map(str, serial.formulas_))) == 4
    # On a small table, only the members past the first of each kind owe much to chance.
    many = [make(random_state=s).set_params(n_estimators=8).fit(*wine).formulas_ for s in (0, 1)]
    assert many[0] != many[1]
    assert len(set(map(str, many[0]))) == 8


@each_forest
def test_the_engines_give_like_forests(make, wine):
    X, y = wine
    slow, fast = (make(engine=e).fit(X[::2], y[::2]) for e in ("numexpr", "fused"))
    assert np.abs(output(slow, X) - output(fast, X)).mean() < 0.01


@each_forest
@pytest.mark.parametrize("is_parallel", [False, True])
def test_an_interrupt_keeps_the_members_so_far_and_resumes(
    make, is_parallel, wine, pool, tmp_path, caplog
):
    seen = []

    def interrupt(state):
        seen.append(state)
        if len(seen) == 3:
            raise KeyboardInterrupt

    model = make(checkpoint=tmp_path, callbacks=[interrupt], executor=pool if is_parallel else None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wine)
    assert outcome(model) == outcome(make(n_estimators=3).fit(*wine))
    assert outcome(make(checkpoint=tmp_path).fit(*wine)) == outcome(make().fit(*wine))
    assert "Resuming" in caplog.text
    assert "score differently" not in caplog.text


@each_forest
def test_a_saved_forest_serves_other_limits_with_no_new_search(make, wine, tmp_path, monkeypatch):
    make(checkpoint=tmp_path, n_estimators=2, generations=1).fit(*wine)
    make(checkpoint=tmp_path, generations=2).fit(*wine)
    expected = [outcome(make(generations=count).fit(*wine)) for count in (2, 1)]
    monkeypatch.delattr("evoknn.evolution.Tournament.__call__")
    found = [outcome(make(checkpoint=tmp_path, generations=count).fit(*wine)) for count in (2, 1)]
    assert found == expected
    assert len(list(tmp_path.iterdir())) == 1


@each_forest
def test_time_and_callbacks_end_a_forest(make, wine):
    assert len(make(max_time=0).fit(*wine).formulas_) == 1
    assert len(make(callbacks=[lambda state: True]).fit(*wine).formulas_) == 1


@each_forest
def test_a_later_member_that_meets_the_deadline_is_left_out(make, wine, monkeypatch):
    assert len(make(max_time=1000).fit(*wine).formulas_) > 1
    monkeypatch.setattr("evoknn.forest.growing.time", lambda: float("inf"))
    late = make(max_time=1000).fit(*wine)
    assert late.formulas_ == make(n_estimators=1).fit(*wine).formulas_
    assert late.kernel_formulas_[0]


@each_forest
def test_groups_are_kept_apart(make):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 3))[patient], rng.integers(0, 2, 60)[patient]
    X += rng.normal(scale=1e-3, size=X.shape)  # exact copies would be kept together anyway
    leaky, honest = (
        make().fit(X, y, groups=groups).history_.select("max") for groups in (None, patient)
    )
    assert min(leaky) > max(honest) + 0.1


@each_forest
@pytest.mark.parametrize("means", [True, False])
def test_a_users_operators_leaves_and_scoring(make, means):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heading": rng.uniform(0, 360, 320), "noise": rng.normal(size=320)})
    y = (np.cos(np.radians(X["heading"])) > 0.3).astype(int)
    model = make(
        operators=None if means else [Operator("both", "{0} + {1}")],
        differences={"heading": Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")},
        scoring=lambda y, found: 7 - np.abs(found.reshape(len(y), -1)[:, -1] - y).mean(),
    ).fit(X[:120], y[:120])
    assert np.mean(model.predict(X[120:]).round() == y[120:]) > 0.95
    assert min(model.history_.select("max")) > 6
    assert "rank of heading" not in str(model.formulas_)
    assert not any("heading" in axes for axes in model.axes_)


@each_forest
def test_every_bad_parameter_is_named(make, wine):
    for name in make().get_params():
        with pytest.raises(ValueError, match=name):
            make(**{name: -1.5}).fit(*wine)


@each_forest
@pytest.mark.parametrize(
    "X",
    [
        [[0], [1], [8], [9]],
        [[0, 5], [0, 5], [9, 5], [9, 5]],
        [[1e-200], [2e-200], [8e-200], [9e-200]],
    ],
)
def test_awkward_tables_simply_work(make, X):
    assert make().fit(X, [0, 0, 1, 1]).predict(X).round().tolist() == [0, 0, 1, 1]


@each_forest
def test_units_do_not_matter(make, wine):
    X, y = wine
    other = X * 10.0 ** np.arange(-6, 7)
    first, second = make().fit(X[::2], y[::2]), make().fit(other[::2], y[::2])
    assert np.abs(output(first, X) - output(second, other)).mean() < 0.005


def test_probabilities_are_close_to_the_truth_on_a_slanted_border():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 6))
    truth = 1 / (1 + np.exp(-1.5 * X[:, :4].sum(axis=1)))
    y = rng.random(2600) < truth
    forest = DistanceForestClassifier(3, random_state=0).fit(X[:600], y[:600])
    plain = KMeanClassifier(13).fit(X[:600], y[:600])
    ours, theirs = (np.abs(m.predict_proba(X)[:, 1] - truth)[600:].mean() for m in (forest, plain))
    assert ours < min(theirs, 0.07)
    assert forest.feature_importances_[:4].min() > 3 * forest.feature_importances_[4:].max()


def test_formulas_and_axes_are_the_members(wine):
    X, y = wine
    forest = DistanceForestClassifier(2, k=3, random_state=0).fit(X, y)
    assert forest.kernel_formulas_ == [forest.formulas_[0][0], None]
    assert forest.kernel_weights_.tolist() == [forest.weights_[0], 0]
    expected = 0
    for number, rule in enumerate(["kernel", "density"]):
        axes = forest.axes_[number]
        table = X.join(X[axes.columns] @ axes.T) if axes.size else X
        member = KMeanClassifier(3, distance=forest.formulas_[number], rule=rule).fit(table, y)
        expected += forest.weights_[number] * member.predict_proba(table * 1.01)
    assert_allclose(forest.predict_proba(X * 1.01), expected, atol=1e-6)


def test_the_axes_between_means_are_fishers(wine):
    X, y = wine[0].to_numpy(), wine[1].to_numpy()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = Z @ between_means(Z, y, np.ones(len(y)), 1e-9)[0]
    theirs = LinearDiscriminantAnalysis().fit_transform(Z, y)
    assert_allclose(np.abs(np.corrcoef(ours.T, theirs.T)[:2, 2:]), np.eye(2), atol=1e-6)


def test_principal_axes_give_the_mahalanobis_distance(wine):
    Z = ((wine[0] - wine[0].mean()) / wine[0].std()).to_numpy()
    axes = principal_axes(Z, np.ones(len(Z)), 0)
    assert_allclose(pdist(Z @ axes), pdist(Z, "mahalanobis", VI=np.linalg.inv(Z.T @ Z / len(Z))))


def shares_of(held_out, y):
    return share_out(held_out[:, :, None], TrainingSet.of_numbers(np.zeros((len(y), 1)), y))


def test_more_rows_give_a_worse_member_less_weight():
    y, errors = np.random.default_rng(0).normal(size=(2, 5000))
    held_out = y + errors * np.array([[1], [1.1]])  # they err alike, so a mean gains nothing
    assert shares_of(held_out[:, :30], y[:30]).min() > 0.2
    assert shares_of(held_out, y) == pytest.approx([1, 0], abs=0.01)


def test_members_that_err_independently_share_by_their_precisions():
    y, *errors = np.random.default_rng(0).normal(size=(4, 5000))
    precisions = np.array([6, 3, 1])
    held_out = y + errors / np.sqrt(precisions)[:, None]
    assert shares_of(held_out, y) == pytest.approx(precisions / 10, abs=0.02)


def test_the_rule_that_suits_the_table_gets_the_larger_share():
    X = np.random.default_rng(0).normal(size=(500, 8))
    smooth = DistanceForestRegressor(2, generations=0, random_state=0).fit(X, np.sin(X).sum(axis=1))
    assert smooth.kernel_weights_.sum() > 0.6


def test_members_evolve_features():
    X = np.random.default_rng(0).uniform(1, 4, (900, 6))
    y = np.sin(X[:, 0] * X[:, 1]) > 0
    evolved, tuned = (
        DistanceForestClassifier(3, generations=count, random_state=0).fit(X[:300], y[:300])
        for count in (None, 0)
    )
    assert "[" in evolved.formulas_[2][True]
    assert evolved.score(X[300:], y[300:]) > tuned.score(X[300:], y[300:]) + 0.02


def test_added_rows_get_coefficients():
    X = pd.DataFrame({"x": np.linspace(0, 6, 80)})
    y = np.sin(X["x"]).to_numpy()
    forest = DistanceForestRegressor(1, generations=0, random_state=0).fit(X[:40], y[:40])
    assert forest.kernel_weights_.sum() > 0.3
    forest = forest.add_rows(X[40:], y[40:])
    assert_allclose(forest.predict(X), y, atol=0.03)


@pytest.mark.parametrize("engine", ["numexpr", "fused"])
def test_a_local_plane_is_a_weighted_ridge_regression(engine):
    rng, pset = np.random.default_rng(0), DistanceSet(3)
    X, queries = rng.normal(size=(200, 3)), rng.normal(size=(5, 3)) / 2
    y, as_given = np.sin(X).sum(axis=1), Standardiser(np.arange(3), False, 0, 1)
    rule = Plane(k=10, sharpness=2, ridge=0.1, coordinates=as_given)
    data, tree = TrainingSet.of_numbers(X, y), pset.parse("rms(x0, x1, x2)")
    model = DistanceModel(data, pset, [tree], rule, engine)
    for query, (found,) in zip(queries, model.predict(queries, None), strict=True):
        distances = np.linalg.norm(X - query, axis=1)
        weights = np.maximum(1 - distances / np.sort(distances)[10], 0) ** 2
        weights /= weights.sum()
        ridge = Ridge(0.1 * weights @ distances**2 / 3).fit(X, y, sample_weight=weights)
        assert found == pytest.approx(ridge.predict([query])[0])


def test_regression_beats_plain_neighbours_and_finds_the_features():
    X, y = make_friedman1(900, 10, noise=0.5, random_state=0)
    model = DistanceForestRegressor(3, random_state=0).fit(X[:400], y[:400])
    plain = KNeighborsRegressor().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.85 > plain.score(X[400:], y[400:])
    assert set(np.argsort(model.feature_importances_)[-5:]) == {0, 1, 2, 3, 4}
    assert y.min() - np.ptp(y) < model.predict(np.full((1, 10), 1e30))[0] < y.max() + np.ptp(y)


@pytest.mark.parametrize("y", [[0] * 19 + [1], [0] + [1] * 19, [0] * 10 + [1] * 10])
def test_two_values_always_make_two_ranges(y):
    assert ranges_of(np.array(y, dtype=float)).tolist() == y


@pytest.mark.parametrize(("y", "reason"), [(list("abcd"), "numbers"), ([0, 1, np.nan, 2], "NaN")])
def test_a_bad_numeric_target_names_its_cause(y, reason):
    with pytest.raises(ValueError, match=reason):
        DistanceForestRegressor().fit(np.eye(4), y)


def test_importances_do_not_depend_on_the_targets_size():
    X = np.random.default_rng(0).normal(size=(60, 2))
    for factor, expected in (1e200, [1, 0]), (1e-200, [1, 0]), (0, [0, 0]):
        model = DistanceForestRegressor(2, random_state=0).fit(X, X[:, 0] * factor + (factor == 0))
        assert model.feature_importances_ == pytest.approx(expected, abs=0.02)
