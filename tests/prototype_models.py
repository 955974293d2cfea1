"""Prototype models with a formula of the test's choosing, on a table that is awkward to export."""

import json

import numpy as np
import pandas as pd

from evoknn import PrototypeClassifier
from evoknn.distance import FEATURE_OPERATORS, NOT, POWER_MEANS, WEIGHT
from evoknn.estimators.base import attach
from evoknn.prototypes.model import PrototypeModel

ODD = 'o\'d "d" */ -- ??/ \\ {0} %s <b>&amp;é名'
QUOTED = json.dumps(ODD, ensure_ascii=False)  # as a formula writes it
COLOURS = ["red", "Red", 'it\'s "blue"\\', "<i>zé名</i>??/", "two\nlines"]
LABELS = ["ill'); --", 'well "*/\\n {0}', "<b>é&lt;名"]


def awkward_table(rows, seed):
    """Every column has missing values. `x` and `select` have zeros and negative numbers."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.integers(-4, 5, rows) / 2,
            "select": rng.integers(-3, 4, rows).astype(float),
            ODD: rng.lognormal(size=rows).round(2),
            "colour": rng.choice(COLOURS, rows).astype(object),
            "row": rng.choice([1.0, 2.5, 10.0], rows),  # categories that are numbers
            "unused": rng.choice(["Ann", "Bo"], rows).astype(object),
        }
    )
    return X.mask(rng.random(X.shape) < 0.15), rng.choice(LABELS, rows)


def with_formula(formula, X, y, operators=(), each=3, categorical=("row",)):
    """A classifier whose prototypes are the first rows of each class."""
    estimator = PrototypeClassifier(categorical_features=[c for c in categorical if c in X.columns])
    data = estimator._read(X, y, None, None, indicators=True)
    pset = estimator._distance_set(
        data, [*POWER_MEANS, WEIGHT, NOT, *FEATURE_OPERATORS, *operators]
    )
    chosen = np.concatenate([np.flatnonzero(data.y == c)[:each] for c in np.unique(data.y)])
    fills = np.nanmean(data.features, axis=0).round(2)
    rows = np.where(np.isnan(data.features), fills, data.features)[chosen]
    strengths = np.random.default_rng(0).uniform(0.2, 3, len(rows)).round(2)
    ones = np.ones(len(rows))
    parts = pset.parse(formula), rows, fills, data.y[chosen], strengths, ones, ones
    model = PrototypeModel(data, estimator.encoding_, pset, *parts).without_the_rest()
    estimator.encoding_ = model.encoding
    attach(estimator, model)
    return estimator
