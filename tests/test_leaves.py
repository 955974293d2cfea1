"""Every kind of leaf keeps one protocol, and a new kind needs nothing but that."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evoknn import Difference, cache
from evoknn.distance import FEATURE_OPERATORS, MISMATCH, POWER_MEANS, WEIGHT, DistanceSet, Feature
from evoknn.distance.leaves import Leaf, LeafOperator, deviation
from evoknn.distance.pairs import Rows
from evoknn.distance.scaling import Spreads, in_units
from evoknn.distance.scan import InvalidDistance, Scan, all_distances
from evoknn.explanation.parts import measure_leaves
from evoknn.expression.features import Exponent
from evoknn.json_values import Unsavable
from evoknn.training import TrainingSet

ENGINES = "numexpr", "fused"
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


class Minkowski(Leaf):
    is_symmetric = True

    def __init__(self, power=2):
        self.power = power

    def between(self, a, b, out=None):
        return (np.abs(a - b) ** self.power).sum(axis=-1) ** (1 / self.power)


class Climb(Leaf):
    def between(self, a, b, out=None):
        return np.maximum(a - b, 0).sum(axis=-1)


def euclidean(nodes):
    return Minkowski()


def vocabulary(*own):
    own = own or [
        LeafOperator("euclidean", [Feature] * 3, euclidean),
        LeafOperator("minkowski", [Feature, Feature, Exponent], lambda n: Minkowski(n[-1].value)),
        LeafOperator("climb", [Feature] * 2, lambda nodes: Climb()),
    ]
    operators = [*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS, *own]
    return DistanceSet(5, operators=operators, differences={4: MISMATCH})


def steps(A, B):
    return A[:, None] - B


EUCLIDEAN = "euclidean(x0, x1, x2)"
FORMULAS = {
    EUCLIDEAN: lambda d: np.linalg.norm(d[..., :3], axis=2),
    f"max(2 * {EUCLIDEAN}, [x0 + x3], 3 * x4)": lambda d: np.max(
        [2 * FORMULAS[EUCLIDEAN](d), np.abs(d[..., 0] + d[..., 3]), 3 * (d[..., 4] != 0)], axis=0
    ),
    "mean(minkowski(x0, x1 - x2, 1), minkowski(x0, x1, 3))": lambda d: (
        np.abs(d[..., 0]) / 2
        + np.abs(d[..., 1] - d[..., 2]) / 2
        + np.linalg.norm(d[..., :2], 3, axis=2) / 2
    ),
    "climb(x0, x3)": lambda d: d[..., [0, 3]].clip(0).sum(axis=2),
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_leaf_of_many_columns_parses_prints_and_measures(formula):
    pset, A, B = vocabulary(), table(70), table(1100, seed=1)
    tree, expected = pset.parse(formula), FORMULAS[formula](steps(A, B))
    assert pset.format(tree) == formula
    assert_allclose(pset.pairwise(tree, A, B), expected)
    references = Rows.of(B, pset.differences)
    queries = Rows.of(A, pset.differences, references.gaps)
    for engine in ENGINES:
        assert_allclose(all_distances(tree, queries, references, engine), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_scan_finds_the_neighbours_by_a_leaf_of_many_columns(formula, engine):
    pset, X, folds = vocabulary(), table(400), np.arange(400) % 5
    rows = replace(Rows.of(X, pset.differences), exclusions=folds[None])
    scan = Scan(pset.parse(formula), rows, rows, np.array([0, 150, 400]), rough=True)
    scan = scan.with_features_as_columns()
    expected = np.where(folds[:, None] == folds, np.inf, FORMULAS[formula](steps(X, X)))
    found = scan.nearest(3, True, engine)
    for distances, positions, own in zip(*found, np.hsplit(expected, [150]), strict=True):
        assert_allclose(distances.T, np.sort(own)[:, :3])
        assert_allclose(distances.T, np.take_along_axis(expected, positions.T, axis=1))
    asking, bounds = np.array([399, 7]), np.array([[0, 0], [2.5, 2.5]])
    totals = scan.totals(1, asking, bounds, np.ones((1, 400)), engine)
    assert totals[0].tolist() == (expected[asking, 150:] <= 2.5).sum(axis=1).tolist()


def test_a_vector_with_a_hole_is_at_the_gap_from_whole_ones():
    pset, X = vocabulary(), table(50, missing=0.1)
    leaf, missing = pset.parse(EUCLIDEAN), np.isnan(X[:, :3]).any(axis=1)
    expected = FORMULAS[EUCLIDEAN](steps(X, X))
    gap = np.sqrt(np.nanmean(expected**2))
    expected = np.where(np.isnan(expected), gap * (missing[:, None] != missing), expected)
    assert_allclose(pset.pairwise(leaf, X), expected)
    rows, every = Rows.of(X, pset.differences), np.arange(50)
    assert_allclose(rows.differences(leaf, every, every[::-1]), expected[every, every[::-1]])
    (terms,) = measure_leaves(leaf, rows.take(np.array([3])), rows, every).values()
    assert_allclose(terms.values[0], expected[3])


def test_a_leaf_of_many_columns_is_scaled_as_one():
    pset, X = vocabulary(), table(60)
    spreads = Spreads.measure(TrainingSet.of_numbers(X, X[:, 0]), pset, deviation)
    weight = 1 / np.sqrt(X[:, :3].var(axis=0).sum())
    assert pset.format(in_units(pset.parse(EUCLIDEAN), spreads)) == f"{weight:.3g} * {EUCLIDEAN}"


def test_a_leafs_values_are_kept_within_a_bound_on_bytes(monkeypatch):
    reads = []

    class Wide(Minkowski):
        def values(self, nodes, table):
            reads.append((nodes[1].name, table.shape[1]))
            return super().values(nodes, table).repeat(100, axis=1)

    monkeypatch.setattr(cache, "_MOST_BYTES", 100_000)  # two leaves of 40 kB fit, and three do not
    pset = vocabulary(LeafOperator("wide", [Feature], lambda nodes: Wide()))
    references = Rows.of(table(50), pset.differences)
    queries = Rows.of(table(4, seed=1), pset.differences, references.gaps)
    for formula in "wide(x0)", "max(wide(x0), wide(x1))", "min(wide(x1), x2, wide(x0))":
        all_distances(pset.parse(formula), queries, references, "numexpr")
    assert reads == [("x0", 50), ("x0", 4), ("x1", 50), ("x1", 4)]
    for name in "x2", "x3", "x0":
        references.column(pset.parse(f"wide({name})"))
    assert reads[4:] == [("x2", 50), ("x3", 50), ("x0", 50)]


def test_long_vectors_are_compared_a_few_rows_at_a_time():
    class Long(Minkowski):
        def values(self, nodes, table):
            return super().values(nodes, table).repeat(400, axis=1)

    pset, X = vocabulary(LeafOperator("long", [Feature], lambda nodes: Long())), table(256)
    tracemalloc.start()
    try:
        found = pset.pairwise(pset.parse("long(x0)"), X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found, 20 * np.abs(steps(X, X)[..., 0]))
    assert peak < 50e6  # a whole tile would take 210 MB


def test_a_negative_leaf_is_refused_by_its_formula():
    class Signed(Leaf):
        def between(self, a, b, out=None):
            return (a - b).sum(axis=-1)

    pset = vocabulary(LeafOperator("signed", [Feature], lambda nodes: Signed()))
    rows = Rows.of(table(9), pset.differences)
    with pytest.raises(InvalidDistance, match=r"signed\(x0\) gives NaN or a negative"):
        all_distances(pset.parse("signed(x0)"), rows, rows, "fused")


def test_a_leaf_with_no_kernel_goes_to_workers_but_not_into_text():
    pset, X = vocabulary(LeafOperator("euclidean", [Feature] * 3, euclidean)), table(9)
    copy, tree = pickle.loads(pickle.dumps((pset, pset.parse(EUCLIDEAN))))
    assert_allclose(copy.pairwise(tree, X), FORMULAS[EUCLIDEAN](steps(X, X)))
    with pytest.raises(ValueError, match="has no numexpr form"):
        pset.to_numexpr(tree)
    with pytest.raises(Unsavable, match="euclidean"):
        pset.to_json()
