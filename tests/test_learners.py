from random import Random

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from evoknn.distance import POWER_MEANS, DistanceSet
from evoknn.distance.leaves import deviation
from evoknn.distance.scaling import Spreads, column_spreads, extent, in_units
from evoknn.evolution import GP, GroupingGA
from evoknn.learning.thesis import WeightGA
from evoknn.training import TrainingSet

PSET = DistanceSet(6, operators=POWER_MEANS)


@pytest.mark.parametrize(
    ("genes", "expected"),
    [
        ((0, 1, 1, 0, 2, 2, 5, 0, 2), "max(x0, x3, min(x1, x2), geometric(x4, x5))"),
        ((0, 0, 0, 0, 0, 2, 3, 1, 1), "mean(x0, x1, x2, x3, x4, x5)"),
        ((1, 1, 1, 1, 1, 1, 0, 4, 0), "rms(x0, x1, x2, x3, x4, x5)"),
    ],
)
def test_the_grouping_ga_decodes_as_in_the_thesis(genes, expected):
    search = GroupingGA(groups=3).for_fit(PSET, 2)
    assert list(map(PSET.format, search.trees(genes * 2))) == [expected] * 2


def test_the_grouping_ga_has_at_most_half_as_many_groups_as_features():
    genomes = np.array(GroupingGA(groups=5).for_fit(PSET, 1).start((), 200, Random(0)))
    assert genomes.max(axis=0).tolist() == [2] * 6 + [5] * 3


def test_the_weight_ga_decodes_to_a_weighted_euclidean_distance():
    X, pset = np.random.default_rng(0).random((5, 3)), DistanceSet(3)
    (tree,) = WeightGA().for_fit(pset, 1).trees((0, 9, 19))
    assert pset.pairwise(tree, X) == pytest.approx(cdist(X, X, "euclidean", w=[0.05, 0.5, 1]))


def test_the_gp_keeps_the_thesiss_limits():
    search, rng = GP().for_fit(PSET, 3), Random(0)
    population = search.start((), 30, rng)
    assert {node.arity for trees in population for tree in trees for node in tree} == {0, 2, 3}
    for _ in range(20):
        population = search.vary(population, rng)
        for tree in (tree for trees in population for tree in trees):
            assert tree.height <= 3
            assert sum(node.arity > 0 for node in tree) <= 5


def test_the_gp_never_moves_a_subtree_to_another_class():
    search, rng = GP(crossover=1, mutation=0).for_fit(PSET, 2), Random(0)
    first = [PSET.parse("min(x0, max(x0, x1))"), PSET.parse("min(x3, max(x3, x4))")]
    second = [PSET.parse("rms(x2, mean(x2, x1))"), PSET.parse("rms(x5, mean(x5, x4))")]
    for _ in range(30):
        first, second = search.vary([first, second], rng)
        assert {node.index for node in first[0] + second[0] if not node.arity} == {0, 1, 2}


def test_scaling_is_folded_into_rounded_weights():
    pset = DistanceSet(3)
    tree = pset.parse("rms(x0, 2 * (3 * x1), 0.5 * min(x2, 3 * x0))")
    assert pset.format(in_units(tree, Spreads([3, 1000, 0], deviation, None, None))) == (
        "rms(0.333 * x0, 0.006 * x1, 0.5 * min(x2, x0))"
    )


def test_spreads_are_the_deviation_and_the_range():
    X, pset = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 1e3, 0], DistanceSet(3)
    X[0, 0] = 1000
    data = TrainingSet.of_numbers(X, X[:, 0])
    assert column_spreads(data, pset, deviation) == pytest.approx(X.std(axis=0))
    assert column_spreads(data, pset, extent) == pytest.approx(np.ptp(X, axis=0))
