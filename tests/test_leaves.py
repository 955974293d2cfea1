"""The leaves of numbers, categories and brackets keep one protocol."""

import numpy as np
import pytest

from evoknn import Difference
from evoknn.distance import MISMATCH, DistanceSet
from evoknn.distance.pairs import Rows

UPHILL = Difference("maximum({a} - {b}, 0)")


def table(rows, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(rows, 4)), rng.integers(3, size=rows)])
    return np.where(rng.random(X.shape) < missing, np.nan, X)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("formula", ["x0", "x3", "x4", "[x0 * x1]"])
def test_listed_pairs_differ_as_in_the_whole_matrix(formula, missing):
    pset, X = DistanceSet(5, differences={3: UPHILL, 4: MISMATCH}), table(30, missing=missing)
    ours, theirs = np.random.default_rng(1).integers(30, size=(2, 200))
    found = Rows.of(X, pset.differences).differences(leaf := pset.parse(formula), ours, theirs)
    assert np.array_equal(found, pset.pairwise(leaf, X)[ours, theirs])


def test_a_users_difference_is_not_taken_to_be_symmetric():
    assert Rows.of(table(5), DistanceSet(5, differences={4: MISMATCH}).differences).is_symmetric
    assert not Rows.of(table(5), DistanceSet(5, differences={3: UPHILL}).differences).is_symmetric


def test_a_template_that_spells_a_built_in_kind_is_that_kind():
    spelled = {0: Difference("abs({a}-{b})"), 4: Difference("{a} != {b}")}
    rows = Rows.of(table(9), DistanceSet(5, differences=spelled).differences)
    assert rows.is_symmetric
    assert rows.gaps.by_column[4] == 1
