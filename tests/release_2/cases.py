"""The fits whose checkpoints and models, of format 2, commit 0fc8ac4 wrote into this folder.

Never write those files again, and never change a case: they stand for what users have saved.
"""

from functools import partial

import numpy as np
import pandas as pd
from release_1.cases import GROUPS, OWN, hit_rate, nested, regions, table
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    PrototypeClassifier,
    WeightedKNNClassifier,
)
from evoknn.combiner import ADD, WHERE

INTERRUPTED_AT, FINISHED_AT = 1, 3

GROUPED = {"groups": GROUPS}
COUNTED = {"sample_weight": np.arange(90) % 4}
LIGHT = {"sample_weight": (1 + np.arange(90) % 5) / 4}

tree, regressor = DistanceTreeClassifier, DistanceTreeRegressor
composite = partial(CompositeClassifier, cv=2, population_size=12)

# Each is an estimator's maker, its target, and what else `fit` is given.
SEARCHES = {
    "tree": (tree, "three", {}),
    "tree_mean": (partial(tree, rule="mean", per_class=True), "three", {}),
    "tree_vote": (partial(tree, rule="vote"), "two", GROUPED),
    "tree_kernel": (partial(tree, rule="kernel"), "three", {}),
    "tree_weighted": (partial(tree, class_weight="balanced", max_size=3), "three", COUNTED),
    "tree_light": (tree, "two", LIGHT),
    "tree_own": (partial(tree, sample_size=60, scoring=hit_rate, cv=KFold(3), **OWN), "two", {}),
    "gp": (partial(tree.thesis, population_size=10), "three", {}),
    "ga": (partial(tree.thesis, search="ga", population_size=10), "two", GROUPED),
    "weights": (partial(WeightedKNNClassifier, population_size=10), "three", {}),
    "weights_kernel": (partial(WeightedKNNClassifier, population_size=6, rule="kernel"), "two", {}),
    "regressor": (regressor, "number", {}),
    "regressor_kernel": (partial(regressor, rule="kernel"), "number", COUNTED),
    "forest": (DistanceForestClassifier, "three", {}),
    "forest_grouped": (partial(DistanceForestClassifier, 3, sample_size=60), "two", GROUPED),
    "forest_regressor": (DistanceForestRegressor, "number", {}),
    "prototypes": (PrototypeClassifier, "three", {}),
    "prototypes_fixed": (partial(PrototypeClassifier, prototypes=2), "two", GROUPED),
    "regions": (regions, "two", {}),
    "composite": (composite, "three", {}),
    "composite_gated": (partial(composite, operators=[ADD, WHERE], max_fpr=0.1), "two", COUNTED),
    "paper": (partial(CompositeClassifier.paper, population_size=10), "two", {}),
    "nested": (nested, "two", {}),
    "foreign": (partial(CompositeClassifier, [GaussianNB()], population_size=4), "two", {}),
}
FORMULA = 'mean(size, 0.004 * angle, "kind=a", 0.01 * [size * step])'
FIXED = {
    f"fixed_{rule}": (partial(KMeanClassifier, distance=FORMULA, rule=rule), "three", {})
    for rule in ("density", "mean", "vote", "kernel")
}
CASES = SEARCHES | FIXED

# The flags of `evoknn fit`, for the file that `write_file` makes.
COMMANDS = {
    "command_tree": ["--target", "label", "--keep", "seen"],
    "command_prototypes": ["--target", "label", "--method", "prototypes"],
    "command_forest": ["--target", "label", "--method", "forest", "--members", "2"],
}


def make(name, **options):
    return CASES[name][0](**options, **({} if name in FIXED else {"random_state": 0}))


def fit(model, name):
    _, target, given = CASES[name]
    return model.fit(*table(target), **given)


def answers(name, model):
    X, _ = table(CASES[name][1], start=200, rows=12)
    return getattr(model, "predict_proba", model.predict)(X)


def write_file(path, start=0, rows=90):
    X, y = table("three", start, rows)
    seen = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["angle"], "D")
    X.assign(seen=seen, label=np.array(["low", "mid", "high"])[y]).to_csv(path, index=False)


def write_spellings(path):
    """A file in which that commit took each spelling for a category or a class of its own."""
    i = np.arange(48)
    columns = {
        "member": np.array(["True", "False", "TRUE", "False"])[i % 4],
        "zone": np.array(["1", "1.0", "outer"])[i % 3],
        "postcode": np.array(["01002", "04109", "20095", "04109", "01002"])[i % 5],
        "label": np.array(["0", "1", "0.0", "1"])[i % 4],
    }
    pd.DataFrame(columns).to_csv(path, index=False)
