from concurrent.futures import ThreadPoolExecutor

import numexpr
import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from evoknn import Difference, Operator
from evoknn.distance import POWER_MEANS, DistanceSet

SEEDS = st.integers(0, 2**16)


def through_numexpr(pset, tree, A, B):
    names = {f"a{i}": A[:, i, None] for i in range(A.shape[1])}
    names |= {f"b{i}": B[None, :, i] for i in range(B.shape[1])}
    return reference.run_stages(pset.to_numexpr(tree), names)


@given(reference.shapes(4), SEEDS)
def test_trees_and_their_strings_equal_the_reference_with_zeros_and_ties(shape, seed):
    rng = np.random.default_rng(seed)
    A, B = rng.integers(0, 3, (7, 4)) / 2, rng.integers(0, 3, (9, 4)) / 2
    pset = DistanceSet(4)
    tree, expected = pset.parse(reference.formula(shape)), reference.distances(shape, A, B)
    assert_allclose(pset.pairwise(tree, A, B), expected, rtol=1e-12)
    assert_allclose(through_numexpr(pset, tree, A, B), expected, rtol=1e-12)


@given(reference.shapes(4), st.lists(st.integers(-280, 280), min_size=4, max_size=4), SEEDS)
def test_very_large_and_very_small_columns_keep_their_precision(shape, exponents, seed):
    X = np.random.default_rng(seed).integers(0, 5, (8, 4)) * 10.0 ** np.array(exponents)
    pset = DistanceSet(4)
    found = pset.pairwise(pset.parse(reference.formula(shape)), X)
    assert_allclose(found, reference.distances(shape, X, X), rtol=1e-10)


@pytest.mark.parametrize("name", ["rms", "geometric"])
@pytest.mark.parametrize("weight", [1e-100, 1e100])
def test_extreme_weights_keep_their_precision(name, weight):
    shape = (name, *(("*", weight, ("*", weight, i)) for i in range(3)))
    X, pset = np.random.default_rng(0).random((5, 3)), DistanceSet(3)
    found = pset.pairwise(pset.parse(reference.formula(shape)), X)
    assert_allclose(found, reference.distances(shape, X, X), rtol=1e-10)


@pytest.mark.parametrize("name", reference.POWERS)
@pytest.mark.parametrize("width", [16, 17, 32, 33, 130])
@pytest.mark.parametrize("size", [1e-100, 1, 1e100])
def test_wide_nodes_equal_the_reference(name, width, size):
    X = size * np.random.default_rng(width).random((6, width))
    X[1, -1] = X[0, -1]
    shape, pset = (name, *(("*", 0.5 + i, i) for i in range(width))), DistanceSet(width)
    tree, expected = pset.parse(reference.formula(shape)), reference.distances(shape, X, X)
    assert_allclose(pset.pairwise(tree, X), expected, rtol=1e-10)
    if width == 130 and size == 1:
        assert_allclose(through_numexpr(pset, tree, X, X), expected, rtol=1e-10)


def test_a_deep_tree_that_repeats_its_children_is_exported_in_short_stages():
    soft_or = Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)")
    pset = DistanceSet(2, operators=[soft_or])
    tree = pset.parse("soft_or(" * 100 + "x0" + ", x1)" * 100)
    X = np.random.default_rng(0).random((4, 2))
    assert len(pset.to_numexpr(tree)) < 100_000
    assert_allclose(through_numexpr(pset, tree, X, X), pset.pairwise(tree, X))


def test_a_small_tree_is_one_string_without_the_features_names():
    pset = DistanceSet(["__import__('os')", "sin"])
    tree = pset.parse("max(\"__import__('os')\", 2 * sin)")
    assert pset.to_numexpr(tree) == "maximum(abs(a0 - b0), (2.0 * abs(a1 - b1)))"


@pytest.mark.parametrize("shape", [(1, 900), (900, 1), (700, 300), (70, 1100), (0, 3), (3, 0)])
def test_tiles_cover_any_matrix(shape):
    rng, pset = np.random.default_rng(0), DistanceSet(3)
    A, B = rng.random((shape[0], 3)), rng.random((shape[1], 3))
    assert_allclose(
        3 * pset.pairwise(pset.parse("mean(x0, x1, x2)"), A, B), cdist(A, B, "cityblock")
    )


def test_a_difference_sees_raw_values_in_order():
    angle = Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")
    excess = Difference("maximum({a} - {b}, 0)")
    pset = DistanceSet(["heading", "size"], differences={"heading": angle, 1: excess})
    X = np.array([[350.0, 1], [20, 5]])
    assert pset.pairwise(pset.parse("heading"), X).tolist() == [[0, 30], [30, 0]]
    assert pset.pairwise(pset.parse("size"), X).tolist() == [[0, 0], [4, 0]]
    assert through_numexpr(pset, pset.parse("mean(heading, size)"), X, X)[1, 0] == 17


def test_pairwise_refuses_other_columns():
    pset = DistanceSet(["a", "b"], operators=POWER_MEANS)
    with pytest.raises(ValueError, match=r"2 columns, not shape \(1, 3\)"):
        pset.pairwise(pset.parse("a"), [[1, 2, 3]])
    with pytest.raises(ValueError, match="must be 'a', 'b'"):
        pset.pairwise(pset.parse("a"), pd.DataFrame({"b": [1], "a": [2]}))


def test_threads_agree_and_leave_numexprs_thread_count():
    X, pset = np.random.default_rng(0).random((300, 3)), DistanceSet(3)
    tree = pset.parse("rms(x0, geometric(x1, 2 * x2))")
    previous = numexpr.set_num_threads(2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: pset.pairwise(tree, X), range(24)))
    assert numexpr.set_num_threads(previous) == 2
    for result in results:
        assert_array_equal(result, pset.pairwise(tree, X))
