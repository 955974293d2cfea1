import pickle
import random
from functools import partial
from random import Random

import numpy as np
import pytest
from deap import algorithms, base, gp, tools
from hypothesis import given
from hypothesis import strategies as st

from evoknn import Operator
from evoknn.combiner import CombinerSet
from evoknn.distance import POWER_MEANS, WEIGHT, Distance, DistanceSet, KMeanFitness
from evoknn.evolution import ProcessMap
from evoknn.expression import TreeVariation

CUSTOM = [
    Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)"),
    Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)}),
    Operator("closer", "{0} < {1}", returns=bool),
    Operator("pick", "where({0}, {1}, {2})", takes=[bool, Distance, Distance]),
]
VOCABULARIES = [POWER_MEANS, [*POWER_MEANS, WEIGHT], [*POWER_MEANS, WEIGHT, *CUSTOM], CUSTOM]


@given(
    st.sampled_from(VOCABULARIES),
    st.integers(1, 12),
    st.integers(1, 6),
    st.integers(1, 4),
    st.integers(2, 7),
    st.integers(0, 2**16),
)
def test_variation_keeps_every_limit_and_type(operators, features, inner, depth, children, seed):
    pset, rng = DistanceSet(features, operators=operators), Random(seed)
    variation = TreeVariation(pset, max_operators=inner, max_depth=depth, max_children=children)
    parents = [variation.grow(rng), variation.half_and_half(rng)]
    for _ in range(15):
        before = [list(tree) for tree in parents]
        crossed = variation.crossover(*parents, rng)
        mutated = [
            variation.mutate(crossed[0], rng),
            variation.subtree_mutation(variation.point_mutation(crossed[1], rng, 0.5), rng),
        ]
        assert parents == before
        for tree in [*parents, *crossed, *mutated]:
            assert sum(node.arity > 0 for node in tree) <= inner
            assert tree.height <= depth
            assert all(node.arity <= children for node in tree if node.name != "pick")
            assert all(0.1 <= node.value <= 5 for node in tree if node.name == "cap.c")
            assert pset.parse(pset.format(tree)) == tree  # the parser checks types
        parents = mutated


def test_mutation_reaches_every_operator_and_changes_the_root():
    pset, rng = DistanceSet(6, operators=VOCABULARIES[2]), Random(0)
    variation, start = TreeVariation(pset), pset.parse("mean(x0, x1, x2)")
    seen = set()
    for _ in range(300):
        tree = variation.mutate(variation.mutate(variation.mutate(start, rng), rng), rng)
        seen |= {node.name for node in tree if node.arity}
    assert seen == {operator.name for operator in pset.operators}
    roots = {variation.point_mutation(start, rng, 1)[0].name for _ in range(60)}
    assert roots == {power.name for power in POWER_MEANS}


def test_crossover_exchanges_subtrees():
    pset, rng = DistanceSet(6), Random(0)
    parents = pset.parse("mean(x0, min(x1, x2))"), pset.parse("max(x3, rms(x4, x5))")
    pairs = {
        tuple(map(pset.format, TreeVariation(pset).crossover(*parents, rng))) for _ in range(50)
    }
    assert ("mean(x0, rms(x4, x5))", "max(x3, min(x1, x2))") in pairs


def test_deaps_mutephemeral_changes_parsed_constants():
    pset = DistanceSet(2, operators=VOCABULARIES[2])
    random.seed(0)
    (tree,) = gp.mutEphemeral(pset.parse("1234 * cap(x0, 77)"), "all")
    assert 0.01 <= tree[1].value <= 100
    assert 0.1 <= tree[-1].value <= 5


class FitnessMax(base.Fitness):
    weights = (1.0,)


@pytest.mark.parametrize("operators", VOCABULARIES[1:3], ids=["built-in", "custom"])
def test_deaps_stock_algorithm_evolves_trees_over_many_seeds(operators, wine, pool):
    X, y = wine
    pset = DistanceSet(X.columns, operators=operators)
    assert isinstance(pset, gp.PrimitiveSetTyped)
    fitness = KMeanFitness(X[::2], y[::2], pset, random_state=0)

    def individual():
        tree = gp.PrimitiveTree(gp.genHalfAndHalf(pset, 1, 3))
        tree.fitness = FitnessMax()
        return tree

    toolbox = base.Toolbox()
    toolbox.register("evaluate", fitness)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("grow", gp.genHalfAndHalf, min_=0, max_=2)
    toolbox.register("mutate", gp.mutUniform, expr=toolbox.grow, pset=pset)
    statistics = tools.Statistics(lambda tree: tree.fitness.values[0])
    statistics.register("avg", np.mean)

    gains = []
    with ProcessMap(executor=pool) as pmap:
        for seed in range(25):
            toolbox.register("map", map if seed else pmap)
            random.seed(seed)
            population = [individual() for _ in range(12)]
            population, log = algorithms.eaSimple(
                population, toolbox, 0.7, 0.4, 4, statistics, verbose=False
            )
            gains.append(log[-1]["avg"] - log[0]["avg"])
            for tree in population:
                assert tree.fitness.values == fitness(pset.parse(pset.format(tree)))
    assert np.mean(gains) > 0.1


@pytest.mark.parametrize("ends", [(1000, 1004), (0.999, 1.004), (-1e-9, 1e-9)])
def test_constants_vary_within_any_range(ends):
    pset = DistanceSet(1, operators=[Operator("f", "{0} + {c}", constants={"c": ends})])
    variation, rng = TreeVariation(pset), Random(0)
    values = {variation.grow(rng)[-1].value for _ in range(100)}
    assert len(values) > 50
    assert ends[0] <= min(values) < max(values) <= ends[1]


STOCK = {
    "mutNodeReplacement": lambda a, b, pset: gp.mutNodeReplacement(a, pset),
    "mutUniform": lambda a, b, pset: gp.mutUniform(a, partial(gp.genFull, min_=0, max_=2), pset),
    "mutInsert": lambda a, b, pset: gp.mutInsert(a, pset),
    "mutShrink": lambda a, b, pset: gp.mutShrink(a),
    "mutEphemeral": lambda a, b, pset: gp.mutEphemeral(a, "one"),
    "cxOnePoint": lambda a, b, pset: gp.cxOnePoint(a, b),
    "cxOnePointLeafBiased": lambda a, b, pset: gp.cxOnePointLeafBiased(a, b, 0.3),
    "staticLimit": lambda a, b, pset: gp.staticLimit(len, 30)(gp.cxOnePoint)(a, b),
}
WIDE = "max(rms(x0, x1, 2 * x2, x3, x4), min(x0), cap(mean(x5, x4, x3, x2, x1, x0, x5), 3))"


@pytest.mark.parametrize("name", STOCK)
def test_deaps_operators_give_valid_trees_from_wide_ones(name):
    distances, combiners = DistanceSet(6, operators=VOCABULARIES[2]), CombinerSet(["a"])
    random.seed(0)
    for pset, formula in (distances, WIDE), (combiners, "(T + -1) * (T - (T - 2)) / T"):
        found = set()
        for _ in range(100):
            for tree in STOCK[name](pset.parse(formula), pset.parse(formula), pset):
                assert pset.parse(pset.format(tree)) == tree == pickle.loads(pickle.dumps(tree))
                found.add(pset.format(tree))
        assert len(found) > 1


@pytest.mark.parametrize("width", [1, 5, 40])
def test_node_replacement_offers_every_mean_at_any_width(width):
    tree = DistanceSet(1).parse(f"max(x0, mean({', '.join(['x0'] * width)}))")
    pset = pickle.loads(pickle.dumps(DistanceSet(1, operators=POWER_MEANS)))  # never saw the tree
    random.seed(0)
    names = {gp.mutNodeReplacement(tree, pset)[0][2].name for _ in range(100 * width)}
    assert names == {power.name for power in POWER_MEANS}
    grown = [gp.mutInsert(gp.PrimitiveTree(gp.genFull(pset, 1, 2)), pset)[0] for _ in range(50)]
    assert {node.arity for tree in grown for node in tree} == {0, 2, 3, 4}


class Individual(gp.PrimitiveTree):
    def __init__(self, nodes):
        super().__init__(nodes)
        self.fitness = FitnessMax()


@pytest.mark.parametrize("limit", [1, 5], ids=["changes given up", "changes made"])
@pytest.mark.parametrize("method", ["crossover", "mutate", "point_mutation", "subtree_mutation"])
def test_children_have_their_parents_class_and_a_fitness_of_their_own(method, limit):
    pset, rng = DistanceSet(6), Random(0)
    parent = Individual(pset.parse("mean(min(x0, x1), max(x2, x3), rms(x4, x5))"))
    parent.fitness.values = (0.5,)
    vary = getattr(TreeVariation(pset, max_operators=limit), method)
    for _ in range(10):
        for child in vary(parent, parent, rng) if method == "crossover" else [vary(parent, rng)]:
            assert type(child) is Individual
            assert not child.fitness.valid
    assert parent.fitness.values == (0.5,)


def test_our_variation_runs_under_deaps_mu_plus_lambda():
    pset, rng, toolbox = DistanceSet(6), Random(0), base.Toolbox()
    variation = TreeVariation(pset)
    toolbox.register("evaluate", lambda tree: (len(tree),))
    toolbox.register("select", tools.selBest)
    toolbox.register("mate", variation.crossover, rng=rng)
    toolbox.register("mutate", lambda tree: (variation.mutate(tree, rng),))
    random.seed(0)
    start = [Individual(pset.parse("mean(x0, x1)")) for _ in range(6)]
    last, _ = algorithms.eaMuPlusLambda(start, toolbox, 6, 12, 0.4, 0.5, 5, verbose=False)
    assert all(tree.fitness.values == (len(tree),) and len(tree) > 3 for tree in last)
