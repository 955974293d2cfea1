import pickle
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import (
    Difference,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    WeightedKNNClassifier,
    load,
    save,
)
from evoknn.cli import main
from evoknn.distance.rules import Kernel
from evoknn.distance.rules.ridge import folds_of, solve_exactly, solve_on_centres
from evoknn.training import TrainingSet

QUICK = {"rule": "kernel", "generations": 0, "random_state": 0}


def slanted(rows, seed=0, columns=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    truth = 1 / (1 + np.exp(-1.5 * X[:, :3].sum(axis=1)))
    return X, (rng.random(rows) < truth).astype(int), truth


def reference(kernel, y, weights, ridge, rows):
    """scikit-learn's predictions from some rows. A huge constant in the kernel is a free level."""
    fitted = KernelRidge(alpha=ridge, kernel="precomputed")
    fitted.fit(kernel[np.ix_(rows, rows)] + 1e6, y[rows], sample_weight=weights[rows])
    return fitted.predict(kernel[:, rows] + 1e6)


def columns_in(model):
    return set(map(int, re.findall(r"x(\d+)", str(model.formulas_))))


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(30, 2)), rng.uniform(0.5, 3, 30)
    data = replace(TrainingSet.of_numbers(X, 5 + np.sin(X).sum(axis=1)), weights=weights)
    return np.exp(-cdist(X, X, "cityblock")), data


@pytest.mark.parametrize("groups", [None, np.arange(30) % 7])
def test_held_out_predictions_are_those_of_fitting_without_the_row_or_group(problem, groups):
    kernel, data = problem[0], replace(problem[1], groups=groups)
    solution, held_out = solve_exactly(kernel, data, 0.3)
    everything = reference(kernel, data.y, data.weights, 0.3, np.arange(30))
    assert_allclose(solution.predict(kernel)[:, 0], everything, atol=1e-4)
    for row, group in enumerate(data.group_ids):
        others = np.flatnonzero(data.group_ids != group)
        expected = reference(kernel, data.y, data.weights, 0.3, others)[row]
        assert held_out[row, 0] == pytest.approx(expected, abs=1e-4)


def test_of_a_counted_row_only_one_observation_is_held_out(problem):
    kernel, data = problem[0], replace(problem[1], weights=np.full(30, 3.0), spare=np.full(30, 2.0))
    held_out = solve_exactly(kernel, data, 0.3)[1]
    expected = reference(kernel, data.y, 3 - np.eye(30)[4], 0.3, np.arange(30))[4]
    assert held_out[4, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("is_definite", [True, False])
def test_with_every_row_a_centre_the_two_solvers_agree(problem, is_definite):
    kernel, data = problem
    if not is_definite:
        kernel = np.exp(-np.abs(data.X[:, None] - data.X).min(axis=2))
    assert (np.linalg.eigvalsh(kernel).min() > -0.05) == is_definite
    data = replace(data, weights=None)
    exact = solve_exactly(kernel, data, 0.03)[0]
    found = solve_on_centres(kernel.__getitem__, np.arange(30), data, 0.03)[0]
    assert_allclose(found.predict(kernel), exact.predict(kernel), atol=1e-3)


def test_an_indefinite_kernel_is_judged_by_real_refits(problem):
    data, rows = problem[1], np.flatnonzero(np.arange(30) % 5)
    kernel = np.exp(-np.abs(data.X[:, None] - data.X).min(axis=2))
    held_out = solve_exactly(kernel, data, 0.01)[1]
    refit = solve_exactly(kernel[np.ix_(rows, rows)], data.take(rows), 0.01)[0]
    assert_allclose(held_out[::5], refit.predict(kernel[::5, rows]))


def test_one_heavy_row_does_not_flatten_the_kernel():
    X, y, truth = slanted(700)
    y[0], weights = truth[0] < 0.5, np.append(1000, np.ones(199))
    model = KMeanClassifier(distance="manhattan", rule="kernel").fit(
        X[:200], y[:200], sample_weight=weights
    )
    assert np.mean(model.predict(X[200:]) == (truth[200:] > 0.5)) > 0.8


def test_columns_that_matter_only_together_are_kept_and_the_others_dropped():
    X = np.random.default_rng(0).normal(size=(300, 8))
    model = DistanceTreeClassifier(**QUICK).fit(X, X[:, 0] * X[:, 1] > 0)
    assert {0, 1} <= columns_in(model)
    assert model.size_ < 8


def test_a_folds_solution_owes_nothing_to_its_groups(problem):
    kernel, data = problem[0], replace(problem[1], groups=np.arange(30) // 3)
    folds, centres = folds_of(data, data.exclusions), np.arange(0, 30, 2)
    assert (folds.reshape(10, 3).std(axis=1) == 0).all()
    first, second = (
        solve_on_centres(kernel[:, centres].__getitem__, centres, rows, 0.1)[1]
        for rows in (data, replace(data, y=data.y + 9 * (folds == 2)))
    )
    assert_allclose(first[2].coefficients, second[2].coefficients, atol=1e-5)
    assert np.abs(first[1].coefficients - second[1].coefficients).max() > 0.1


@pytest.mark.parametrize("engine", ["numexpr", "fused"])
def test_the_attributes_are_the_model(engine):
    X, y = make_friedman1(150, 5, noise=0.3, random_state=0)
    model = DistanceTreeRegressor(engine=engine, **QUICK).fit(X[:100], y[:100])
    kernel = np.exp(-model.pairwise(X) / model.width_)
    scores = (
        model.intercept_ + kernel[:, model.coefficients_.index] @ model.coefficients_.to_numpy()
    )
    assert_allclose(model.predict(X), scores[:, 0])
    expected = reference(kernel, y, np.ones(150), model.ridge_, np.arange(100))
    assert_allclose(model.predict(X), expected, atol=0.01)


@parametrize_with_checks([KMeanClassifier(rule="kernel")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_probabilities_are_closer_to_the_truth_than_the_neighbours_are():
    X, y, truth = slanted(2400)
    models = KMeanClassifier(rule="kernel"), KMeanClassifier(21)
    found = [model.fit(X[:400], y[:400]).predict_proba(X[400:])[:, 1] for model in models]
    ours, theirs = np.abs(found - truth[400:]).mean(axis=1)
    assert ours < min(theirs, 0.07)


def test_groups_keep_near_copies_from_making_it_confident():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 3))[patient], rng.integers(0, 2, 60)[patient]
    X += rng.normal(scale=1e-3, size=X.shape)
    new = rng.normal(size=(200, 3))
    leaky, honest = (KMeanClassifier(rule="kernel").fit(X, y, groups=g) for g in (None, patient))
    assert leaky.predict_proba(new).max(axis=1).mean() > 0.75
    assert honest.predict_proba(new).max(axis=1).mean() < 0.6


def test_a_weight_is_a_repeated_row():
    X, y, _ = slanted(60)
    counts = np.random.default_rng(0).integers(0, 4, 60)
    weighted = DistanceTreeClassifier(**QUICK).fit(X, y, sample_weight=counts)
    repeated = DistanceTreeClassifier(**QUICK).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))
    assert weighted.coefficients_.index.tolist() == np.flatnonzero(counts).tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"distance": "min(x0, mean(x1, x2))"},
        {"distance": "max(x0, x1, x2)"},
        {"distance": ["mean(x0, x1, x2)", "harmonic(x0, x1, x2)"]},
        {"differences": {0: Difference("where({a} > {b}, 3 * ({a} - {b}), {b} - {a})")}},
    ],
)
def test_a_formula_need_not_give_a_positive_definite_kernel(settings):
    X, y, truth = slanted(1300)
    models = KMeanClassifier(rule="kernel", **settings), KMeanClassifier(5, **settings)
    found = [model.fit(X[:300], y[:300]).predict_proba(X[300:])[:, 1] for model in models]
    ours, theirs = np.abs(found - truth[300:]).mean(axis=1)
    assert ours < theirs


def test_a_large_table_gets_a_subset_of_centres_in_bounded_memory():
    X, y, truth = slanted(11_000)
    KMeanClassifier(rule="kernel").fit(X[:20], y[:20])  # compiling takes memory too
    tracemalloc.start()
    model = KMeanClassifier(rule=Kernel(most_centres=100)).fit(X[:10_000], y[:10_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.coefficients_) == 100
    assert peak < 40e6  # all pairs would take 800 MB
    assert np.abs(model.predict_proba(X[10_000:])[:, 1] - truth[10_000:]).mean() < 0.04


def test_a_deadline_limits_the_centres():
    X, y, _ = slanted(4000)
    assert len(DistanceTreeClassifier(max_time=0, **QUICK).fit(X, y).coefficients_) == 500


def test_a_formula_is_searched_under_the_kernel_and_can_be_held_short():
    X, y, _ = slanted(150, columns=3)
    X = np.hstack([X, X + np.random.default_rng(1).normal(size=X.shape) / 2])
    plain, kernel = (
        DistanceTreeClassifier(**QUICK | {"rule": r}).fit(X, y) for r in ("density", "kernel")
    )
    assert kernel.fitness_ > plain.fitness_
    assert kernel.select(2).size_ == 2 < kernel.size_
    assert DistanceTreeClassifier(max_size=3, **QUICK).fit(X, y).size_ <= 3
    assert DistanceTreeRegressor(**QUICK).fit(X, np.sin(3 * X[:, 0])).size_ == 1


def test_columns_of_noise_are_told_from_those_that_matter():
    X, y, _ = slanted(400, columns=13)
    assert columns_in(DistanceTreeClassifier(**QUICK).fit(X[:, :3], y)) == {0, 1, 2}
    columns = columns_in(DistanceTreeClassifier(**QUICK).fit(X, y))
    assert {0, 1, 2} <= columns
    assert len(columns) < 3 + 5


def test_a_strong_column_does_not_hide_a_weak_one_from_a_numeric_target():
    X = np.random.default_rng(0).uniform(size=(150, 10))
    columns = columns_in(DistanceTreeRegressor(**QUICK).fit(X, 10 * X[:, 0] + X[:, 1]))
    assert {0, 1} <= columns
    assert len(columns) < 2 + 4


def test_importances_hold_rows_out():
    X, y, _ = slanted(200, columns=6)
    importances = KMeanClassifier(rule="kernel").fit(X, y).feature_importances_
    assert importances[:3].min() > 5 * importances[3:].max()


def test_the_pulls_of_an_explanation_add_up_to_the_scores(wine):
    X, y = (pd.concat([part, part[:30]], ignore_index=True) for part in wine)
    model, row = DistanceTreeClassifier(**QUICK).fit(X, y), X[5:6] * 1.1
    why, similarities = model.explain(row), np.exp(-model.pairwise(row, X)[0] / model.width_)
    pulled = similarities[model.coefficients_.index] @ model.coefficients_
    assert why.neighbours["pull"].sum() == pytest.approx(pulled[why.prediction] - pulled[why.rival])
    assert ((why.neighbours["pull"] > 0) == (why.neighbours["side"] == "near")).all()
    assert why.lead == pytest.approx(why.distances[1] - why.distances[0])
    assert "By the kernel" in str(why)

    number = DistanceTreeRegressor(**QUICK).fit(X.iloc[:, 1:], X.iloc[:, 0])
    why = number.explain(row.iloc[:, 1:])
    assert number.intercept_[0] + why.neighbours["pull"].sum() == pytest.approx(why.prediction)


@pytest.mark.parametrize(
    "model",
    [
        DistanceTreeClassifier(**QUICK),
        DistanceTreeRegressor(**QUICK),
        WeightedKNNClassifier(**QUICK),
        KMeanClassifier(rule="kernel"),
    ],
)
def test_a_table_of_any_kind_is_saved_whole(model, tmp_path):
    X, y, _ = slanted(80)
    X = pd.DataFrame(X).add_prefix("c").mask(np.eye(80, 4) > 0).assign(colour=list("abcd") * 20)
    save(model.fit(X, y), tmp_path / "model.json")
    output = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    for other in load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert (getattr(other, output)(X) == getattr(model, output)(X)).all()
        assert other.coefficients_.equals(model.coefficients_)
        assert str(other.explain(X[:1])) == str(model.explain(X[:1]))


@pytest.mark.parametrize(("factor", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9), (0, 3)])
def test_the_targets_units_do_not_matter(factor, offset):
    X = np.linspace(0, 3, 40)[:, None]
    y = np.sin(X[:, 0]) * factor + offset
    model = DistanceTreeRegressor(**QUICK).fit(X[::2], y[::2])
    assert_allclose(model.predict(X[1:-1:2]), y[1:-1:2], rtol=0, atol=0.02 * factor or 1e-9)
    assert np.isfinite(model.predict([[1e300]])).all()
    assert model.explain([1]).prediction == model.predict([[1]])[0]


def test_the_command_line_fits_and_shows_it(tmp_path, capsys):
    path = str(tmp_path / "model.json")
    main(["fit", "iris", "--kernel", "--generations", "0", "--quiet", "--out", path])
    main(["show", path])
    assert capsys.readouterr().out.count("kernel width") == 2
    assert load(path).coefficients_.index.max() == 149
