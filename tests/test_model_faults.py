"""Tables on which a model could be sure of what it cannot know. Each is scored on fresh rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold

from evoknn import (
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    PrototypeClassifier,
)

CLASSIFIERS = {
    "tree": partial(DistanceTreeClassifier, random_state=0),
    "kernel": partial(DistanceTreeClassifier, rule="kernel", random_state=0),
    "forest": partial(DistanceForestClassifier, random_state=0),
    "prototypes": partial(PrototypeClassifier, random_state=0),
}
REGRESSORS = {
    "tree": partial(DistanceTreeRegressor, random_state=0),
    "kernel": partial(DistanceTreeRegressor, rule="kernel", random_state=0),
    "forest": partial(DistanceForestRegressor, random_state=0),
}
every_classifier = pytest.mark.parametrize("make", CLASSIFIERS.values(), ids=CLASSIFIERS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def over_guessing(model, X):
    """The log loss to expect of random labels, as a multiple of that of even odds."""
    proba = model.predict_proba(X)
    return -np.log(proba).mean() / np.log(proba.shape[1])


def drawn(log_odds, rng):
    return 1 * (rng.random(len(log_odds)) < expit(log_odds))


@every_classifier
@pytest.mark.parametrize(("rows", "columns", "classes"), [(200, 20, 5), (60, 500, 2)])
def test_noise_is_predicted_as_by_guessing(make, rows, columns, classes, rng):
    model = make().fit(rng.normal(size=(rows, columns)), rng.integers(0, classes, rows))
    assert over_guessing(model, rng.normal(size=(1000, columns))) < 1.1


@every_classifier
def test_noise_in_which_every_row_stands_twice_teaches_nothing_about_other_rows(make, rng):
    X, y, new = rng.integers(0, 5, (306, 4)), rng.integers(0, 2, 306), rng.integers(0, 5, (2000, 4))
    new = new[~(new[:, None] == X).all(axis=2).any(axis=1)]
    tables = (np.r_[:300, : 300 + more] for more in (0, 1, 6))
    losses = [over_guessing(make().fit(X[rows], y[rows]), new) for rows in tables]
    assert max(losses) < 1.1
    assert np.ptp(losses) < 0.05


@pytest.mark.parametrize("name", ["tree", "kernel", "forest"])  # prototypes keep no rows
@pytest.mark.parametrize("agree", [True, False])
def test_a_row_follows_its_equals_as_far_as_they_agreed_in_training(name, agree, rng):
    """As in UCI's tae, a case is entered up to four times, and its neighbours say nothing of it."""
    cases = np.repeat(np.arange(90), rng.integers(1, 5, 90))
    values, labels = rng.integers(0, [2, 25, 26, 2, 60], (90, 5)), rng.integers(0, 3, 90)

    def labelled(cases):
        is_kept = rng.random(len(cases)) < (0.95 if agree else 0)
        return values[cases], np.where(is_kept, labels[cases], rng.integers(0, 3, len(cases)))

    train, (X, y) = labelled(cases), labelled(np.tile(np.arange(90), 10))
    model = CLASSIFIERS[name]().fit(*train)
    if agree:
        rival = ExtraTreesClassifier(30, random_state=0).fit(*train)
        assert model.score(X, y) > rival.score(X, y) - 0.03 > 0.85
        assert log_loss(y, model.predict_proba(X)) < np.log(3) / 2
    else:
        assert over_guessing(model, X) < 1.1


@pytest.mark.parametrize("name", ["tree", "kernel", "forest"])  # prototypes take no cv
def test_the_users_folds_hold_for_calibration_too(name, rng):
    patients = np.arange(60).repeat(5)
    X = rng.normal(size=(60, 6))[patients] + rng.normal(0, 0.05, (300, 6))
    y = rng.integers(0, 2, 60)[patients]
    model = CLASSIFIERS[name](cv=list(GroupKFold(5).split(X, y, patients))).fit(X, y)
    assert over_guessing(model, rng.normal(size=(1000, 6))) < 1.1


@every_classifier
def test_survey_weights_are_not_taken_for_so_many_rows(make, rng):
    X, y = rng.normal(size=(300, 5)), rng.integers(0, 2, 300)
    model = make().fit(X, y, sample_weight=1000 * rng.lognormal(size=300))
    assert over_guessing(model, rng.normal(size=(1000, 5))) < 1.1


@every_classifier
def test_a_few_points_that_are_measured_often_tell_of_new_points(make, rng):
    X = np.repeat(rng.normal(size=(40, 4)), 200, axis=0)
    model, new = make().fit(X, drawn(1.5 * X[:, 0], rng)), rng.normal(size=(4000, 4))
    accuracy = expit(1.5 * new[:, 0] * (2 * model.predict(new) - 1)).mean()
    assert accuracy == pytest.approx(0.74, abs=0.02)


def test_a_class_factor_does_not_part_tied_rows():
    X, y = np.repeat([[0.0], [1]], 100, axis=0), np.repeat([0, 1, 0, 1], [90, 10, 10, 90])
    model = KMeanClassifier(k=5, distance={0: "1.02 * x0", 1: "x0"}).fit(X, y)
    assert model.predict_proba([[0], [0.001]])[:, 1] == pytest.approx([0.11, 0.11], abs=0.02)


@every_classifier
def test_class_weights_move_the_threshold_and_leave_the_ranking(make, rng):
    X, new = rng.normal(size=(600, 8)), rng.normal(size=(10_000, 8))
    y, truth = (drawn(-3.5 + 1.2 * rows[:, 0], rng) for rows in (X, new))
    kept = (truth == 1) | (np.arange(10_000) < 1000)  # fewer of the common class rank as well
    plain, balanced = (make(class_weight=weights).fit(X, y) for weights in (None, "balanced"))
    new, truth = new[kept], truth[kept]
    before, after = (model.predict_proba(new)[:, 1] for model in (plain, balanced))
    assert roc_auc_score(truth, after) > roc_auc_score(truth, before) - 0.02
    assert np.mean(after[truth == 1] > 0.5) > np.mean(before[truth == 1] > 0.5) + 0.3
    if isinstance(plain, PrototypeClassifier):
        assert len(balanced.prototypes_) == len(plain.prototypes_) == 2


@pytest.mark.parametrize("make", REGRESSORS.values(), ids=REGRESSORS)
def test_one_wild_target_harms_only_its_neighbours(make, rng):
    X, new = rng.normal(size=(400, 4)), rng.normal(size=(1000, 4))
    y, truth = (rows[:, 0] + np.sin(rows[:, 1]) for rows in (X, new))
    y += rng.normal(0, 0.1, 400)
    clean, wild = (
        np.median(np.abs(make().fit(X, target).predict(new) - truth))
        for target in (y, np.r_[-999, y[1:]])
    )
    assert clean < 0.1
    assert wild < clean + 0.03  # which is what a random forest loses


@pytest.mark.parametrize("forest", [False, True])
def test_a_rare_regime_of_large_targets_is_not_taken_for_wild_ones(forest):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2600, 3))
    y = 100 * (X[:, 2] > 0.985) + X[:, 0] + 0.05 * rng.normal(size=2600)
    make = DistanceForestRegressor if forest else partial(DistanceTreeRegressor, rule="kernel")
    assert make(generations=1, random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.8


@pytest.mark.parametrize("names_groups", [False, True])
def test_a_kernel_keeps_copies_together_though_a_splitter_parts_them(names_groups):
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(3)
    X, y = rng.normal(size=(60, 4))[groups], rng.integers(0, 2, 60)[groups]
    cv = KFold(5, shuffle=True, random_state=0)
    model = DistanceTreeClassifier(rule="kernel", cv=cv, generations=1, random_state=0)
    model.fit(X, y, groups=groups if names_groups else None)
    proba = model.predict_proba(rng.normal(size=(1000, 4)))
    assert -np.log(proba).mean() < 1.1 * np.log(2)


def test_on_noise_a_rare_class_keeps_its_frequency():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 20)), np.arange(200) < 10
    model = DistanceTreeClassifier(generations=1, random_state=0).fit(X, y)
    shares, proba = np.array([0.95, 0.05]), model.predict_proba(rng.normal(size=(1000, 20)))
    assert -np.log(proba).mean(axis=0) @ shares < 1.1 * -np.log(shares) @ shares


def test_the_order_of_rows_does_not_move_a_plane_over_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "kind": rng.choice(list("pqr"), 200)})
    y, order = X.a + 2 * (X.kind == "r") + 0.3 * rng.normal(size=200), rng.permutation(200)
    order = order[np.argsort(X.kind[order] == X.kind[0], kind="stable")]  # another comes first
    model = partial(DistanceTreeRegressor, generations=0, random_state=0)
    first, second = model().fit(X, y), model().fit(X.iloc[order], y[order])
    new = X.assign(a=X.a + 0.1)
    assert first.predict(new) == pytest.approx(second.predict(new))
