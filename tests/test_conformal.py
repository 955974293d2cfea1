"""MAPIE's conformal sets and intervals on our estimators, against the method done by hand."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from mapie.classification import CrossConformalClassifier, SplitConformalClassifier
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from numpy.testing import assert_allclose

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    PrototypeClassifier,
    RegionalClassifier,
)

# MAPIE tries a classifier on a bare array.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

QUICK = {"generations": 1, "population_size": 4, "random_state": 0}
LEVEL, CALIBRATION_ROWS, TEST_ROWS = 0.9, 399, 1000
RANK = 360  # of the calibration score that is the threshold: LEVEL * (CALIBRATION_ROWS + 1)
# Coverage varies with the draws of both sets of rows. This is three standard deviations.
SLACK = 3 * np.sqrt(LEVEL * (1 - LEVEL) * (1 / CALIBRATION_ROWS + 1 / TEST_ROWS))


def draw(count, seed):
    """A table with text and gaps, a noisy number, and three classes cut from that."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)), columns=["dose", "age", "noise"])
    X["ward"] = rng.choice(["north", "south", "east"], count)
    y = 2 * X.dose + X.age + (X.ward == "east") + rng.normal(0, 0.7, count)
    labels = pd.cut(y, [-np.inf, -1, 1.5, np.inf], labels=["low", "mid", "high"]).astype(str)
    return X.assign(age=X.age.mask(rng.random(count) < 0.05)), labels, y


TRAIN, CALIBRATION, TEST = draw(150, 0), draw(CALIBRATION_ROWS, 1), draw(TEST_ROWS, 2)
CLASSIFIERS = {
    "fixed": KMeanClassifier,
    "tree": partial(DistanceTreeClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, 3, **QUICK),
    "regions": partial(RegionalClassifier, DistanceTreeClassifier(**QUICK)),
    "prototypes": partial(PrototypeClassifier, prototypes=1, max_size=3, **QUICK),
    "composite": partial(CompositeClassifier, {"near": KMeanClassifier(9)}, cv=2, **QUICK),
}
REGRESSORS = {
    "tree": partial(DistanceTreeRegressor, **QUICK),
    "forest": partial(DistanceForestRegressor, 3, **QUICK),
}


def is_true(model, labels):
    return labels.to_numpy()[:, None] == model.classes_


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_sets_hold_the_true_class_as_often_as_promised(name):
    model = CLASSIFIERS[name]().fit(*TRAIN[:2])
    conformal = SplitConformalClassifier(model, LEVEL).conformalize(*CALIBRATION[:2])
    predicted, sets = conformal.predict_set(TEST[0])
    own = model.predict_proba(CALIBRATION[0])[is_true(model, CALIBRATION[1])]
    proba, sets = model.predict_proba(TEST[0]), sets[..., 0]
    # Libraries round the quantile's rank differently, by up to one.
    strict, loose = np.sort(own)[::-1][[RANK - 1, RANK]]
    assert sets[proba >= strict].all()
    assert not sets[proba < loose - 1e-7].any()
    assert predicted.tolist() == model.predict(TEST[0]).tolist()
    assert sets[is_true(model, TEST[1])].mean() == pytest.approx(LEVEL, abs=SLACK)
    assert sets.sum(axis=1).mean() < 2


@pytest.mark.parametrize("name", REGRESSORS)
def test_intervals_hold_the_true_number_as_often_as_promised(name):
    model = REGRESSORS[name]().fit(*TRAIN[::2])
    conformal = SplitConformalRegressor(model, LEVEL).conformalize(*CALIBRATION[::2])
    predicted, intervals = conformal.predict_interval(TEST[0])
    low, high = intervals[..., 0].T
    errors = np.sort(np.abs(model.predict(CALIBRATION[0]) - CALIBRATION[2]))
    assert_allclose([predicted, (low + high) / 2], [model.predict(TEST[0])] * 2)
    assert errors[RANK - 1] - 1e-9 <= (high - low).mean() / 2 <= errors[RANK] + 1e-9
    assert TEST[2].between(low, high).mean() == pytest.approx(LEVEL, abs=SLACK)


def test_mapie_can_fit_copies_on_folds_of_its_own():
    classifier = CrossConformalClassifier(
        tree := CLASSIFIERS["tree"](), LEVEL, cv=3, random_state=0
    )
    sets = classifier.fit_conformalize(*CALIBRATION[:2]).predict_set(TEST[0])[1][..., 0]
    assert not hasattr(tree, "model_")
    assert sets[TEST[1].to_numpy()[:, None] == np.unique(TEST[1])].mean() > LEVEL - SLACK
    assert sets.sum(axis=1).mean() < 2

    regressor = CrossConformalRegressor(REGRESSORS["tree"](), LEVEL, cv=3, random_state=0)
    low, high = regressor.fit_conformalize(*CALIBRATION[::2]).predict_interval(TEST[0])[1][..., 0].T
    assert TEST[2].between(low, high).mean() > LEVEL - SLACK
    assert (high - low).mean() < 2 * TEST[2].std()
