"""Weights that are shares, and not counts of rows, draw a warning."""

import warnings

import numpy as np
import pytest

from evoknn import KMeanClassifier

X, Y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 2


def warnings_of_fit(weights, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        rows = len(weights)
        KMeanClassifier(**options).fit(X[:rows], Y[:rows], sample_weight=weights)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("weights", "class_weight"),
    [
        (np.full(200, 1 / 200), None),
        (np.full(2000, 100 / 2000), None),
        ([0.4, 0.1, 0.1, 0.4], None),
        (np.tile([0, 0.01, 0.01], 50), "balanced"),
        (np.ones(200), {0: 0.01, 1: 0.02}),
    ],
    ids=["shares", "percentages", "few cells", "some absent", "of classes"],
)
def test_shares_draw_one_warning(weights, class_weight):
    (message,) = warnings_of_fit(weights, class_weight=class_weight)
    assert "A weight is a count of rows" in message


@pytest.mark.parametrize(
    "weights", [np.linspace(0, 1, 200), np.arange(2000) < 20, [160, 40, 40, 160]]
)
def test_counts_and_fractions_of_them_draw_none(weights):
    assert warnings_of_fit(weights) == []
