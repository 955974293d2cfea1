"""The fits whose checkpoints and models release 0.1.0 wrote into this folder.

Never write those files again, and never change a case: they stand for what users have saved.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    KMeanClassifier,
    Operator,
    RegionalClassifier,
    WeightedKNNClassifier,
)
from evoknn.distance import POWER_MEANS, WEIGHT

SAVED_AT, RESUMED_TO = 2, 7


def table(target, start=0, rows=90):
    """By arithmetic alone, so that it is the same with any library."""
    i = np.arange(start, start + rows)
    size, angle = i * 37 % 101 / 29, i * 47.0 % 360
    kind = np.array(["a", "b", None, "c", "a"], object)[i % 5]
    X = pd.DataFrame(
        {"size": np.where(i % 11, size, np.nan), "angle": angle, "kind": kind, "step": i % 7}
    )
    value = size + (i % 5 == 0) + angle / 300 + i * 13 % 17 / 20
    targets = {
        "number": value,
        "two": np.where(value > 3, "big", "small"),
        "three": np.digitize(value, [2.3, 3.6]),
    }
    return X, targets[target]


def hit_rate(y, proba):
    return proba[np.arange(len(y)), y].mean()


OWN = {
    "operators": [
        *POWER_MEANS,
        WEIGHT,
        Operator("cap", "minimum({0}, {c})", constants={"c": (0, 5)}),
    ],
    "differences": {"angle": Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")},
}
GROUPS = np.arange(90) // 3


def regions(**options):
    return RegionalClassifier(DistanceTreeClassifier(**options))


def nested(**options):
    parts = {"near": KMeanClassifier(1), "far": KMeanClassifier(5, distance="manhattan")}
    return CompositeClassifier(parts, cv=3, population_size=6, **options)


# Each is an estimator's maker, its target and its groups. Most settings are left at their defaults,
# as in users' programs.
CASES = {
    "tree": (DistanceTreeClassifier, "three", None),
    "sampled tree": (
        partial(DistanceTreeClassifier, sample_size=60, scoring=hit_rate, cv=KFold(3), **OWN),
        "two",
        None,
    ),
    "gp": (partial(DistanceTreeClassifier.thesis, population_size=10), "three", None),
    "ga": (partial(DistanceTreeClassifier.thesis, search="ga", population_size=10), "two", GROUPS),
    "weights": (partial(WeightedKNNClassifier, population_size=10, k=None), "three", None),
    "forest": (partial(DistanceForestClassifier, 7), "three", None),
    "sampled forest": (partial(DistanceForestClassifier, 3, sample_size=60, **OWN), "two", GROUPS),
    "regressor": (partial(DistanceForestRegressor, 6), "number", None),
    "regions": (regions, "two", None),
    "composite": (partial(CompositeClassifier, cv=3, population_size=20), "three", GROUPS),
    "paper": (partial(CompositeClassifier.paper, population_size=10), "two", None),
    "nested": (nested, "two", None),
    "foreign": (partial(CompositeClassifier, [GaussianNB()], population_size=4), "two", None),
}


def fit(name, **options):
    make, target, groups = CASES[name]
    return make(random_state=0, **options).fit(*table(target), groups=groups)


def answers(name, model):
    X, _ = table(CASES[name][1], start=200, rows=12)
    return getattr(model, "predict_proba", model.predict)(X)
