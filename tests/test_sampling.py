from functools import partial
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from evoknn import CompositeClassifier, DistanceTreeClassifier, WeightedKNNClassifier
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.training import stratified

QUICK = {"population_size": 3, "generations": 11, "random_state": 0}


def table(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3)) * [1, 1, 20]
    return X, (X[:, 0] + X[:, 1] > 1).astype(int)


@given(st.lists(st.integers(1, 3000), min_size=2, max_size=12), st.integers(50, 2000))
def test_samples_keep_shares_and_rare_classes(sizes, size):
    codes = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = stratified(codes, size, Random(0))
    counts, due = np.bincount(codes[rows]), np.array(sizes) * len(rows) / len(codes)
    assert len(set(rows)) == len(rows) == min(size, len(codes))
    assert (counts >= np.minimum(sizes, 20 if size >= 40 * len(sizes) else 2)).all()
    if due.min() >= 20:
        assert np.abs(counts - due).max() <= 1


def rows_scored(make, rows, **options):
    seen = []

    def scoring(y, proba):
        seen.append(tuple(y))
        return np.mean(proba.argmax(axis=1) == y)

    make(scoring=scoring, **(QUICK | options)).fit(*table(rows))
    return list(map(len, dict.fromkeys(seen)))


@pytest.mark.parametrize("make", [DistanceTreeClassifier, WeightedKNNClassifier])
def test_the_sample_changes_and_finalists_meet_on_a_larger_one(make):
    tuning = make is DistanceTreeClassifier  # on a sample of its own
    assert rows_scored(make, 1000, sample_size=100, k=3) == [100] * (3 + tuning) + [400]
    assert rows_scored(make, 3100, generations=0, k=3) == [3000] * (1 + tuning) + [3100]
    assert rows_scored(make, 3100, generations=0, k=None) == [3000, 3000, 3100]
    assert rows_scored(make, 3100, generations=0, sample_size=None) == [3100]
    assert rows_scored(make.thesis, 3100, generations=0) == [3100]


def test_scores_are_compared_on_one_sample_only():
    pset, states, (X, y) = DistanceSet(3), [], table(400)

    def scoring(y, proba):  # its level differs from sample to sample
        return np.mean(proba.argmax(axis=1) == y) / 2 + hash(tuple(y.tolist())) % 10**6

    DistanceTreeClassifier(
        sample_size=100, scoring=scoring, callbacks=[states.append], **QUICK
    ).fit(X, y)
    levels = [{int(s[0]) for s in (*state.scores, state.best_score)} for state in states]
    assert all(len(level) == 1 for level in levels)
    assert len(set.union(*levels)) == 3
    model = DistanceTreeClassifier(sample_size=100, cv="loo", size_penalty=0, **QUICK)
    model.set_params(scoring="brier").fit(X, y)
    whole = KMeanFitness(X, y, pset, k=model.k_, cv="loo", scoring="brier")
    assert (model.fitness_,) == whole(list(map(pset.parse, model.formulas_.values())))


def test_groups_stay_apart_in_a_sample():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(300), 8)
    X = rng.normal(size=(300, 3))[patient] + rng.normal(scale=1e-3, size=(2400, 3))
    y = rng.integers(0, 2, 300)[patient]
    model = DistanceTreeClassifier(k=1, sample_size=1200, scoring="accuracy", **QUICK)
    model.set_params(generations=0)
    assert model.fit(X, y).history_[0]["max"] > 0.9
    assert model.fit(X, y, groups=patient).history_[0]["max"] < 0.65


def test_a_composite_scores_a_sample_out_of_fold_and_learns_from_every_row(pool):
    X, y = table(5000)
    make = partial(CompositeClassifier, [GaussianNB()], **QUICK)
    model, whole = make(sample_size=100, executor=pool).fit(X, y), make().fit(X, y)
    scores = model.training_scores_[1]
    assert len(scores) == 400
    assert scores.equals(whole.training_scores_[1].loc[scores.index])
    assert model.components_["gaussiannb"].class_count_.sum() == 5000
    assert model.score(X, y) > 0.9
    assert CompositeClassifier.paper().sample_size is None


def test_a_rare_class_is_not_made_likelier_by_its_larger_share_of_the_sample():
    rng, y = np.random.default_rng(0), np.arange(20_000) < 100
    X = rng.normal(size=(len(y), 1)) + 2 * y[:, None]
    make = partial(CompositeClassifier, [LinearDiscriminantAnalysis()], sample_size=100, **QUICK)
    model = make().fit(X, y)
    assert y[model.training_scores_[True].index].mean() == 10 * y.mean()
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.5)
    # At these costs the best rule calls 0.8% of the rows positive, and 10% by the sample's shares.
    assert make(costs=(1, 10)).fit(X, y).predict(X).mean() < 0.04


def test_a_sample_too_small_for_the_groups_says_so():
    X, y = table(4000)
    groups = np.maximum(np.arange(4000), 3997)
    with pytest.raises(ValueError, match=r"In a sample of 50, .* Raise sample_size"):
        DistanceTreeClassifier(sample_size=50, **QUICK).fit(X, y, groups=groups)
