import math
import pickle
import random
from random import Random

import numpy as np
import pytest
from deap import algorithms, base, gp, tools
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import run_stages, scipy_hull_area
from sklearn.metrics import roc_auc_score

from evoknn import Operator, auch
from evoknn.combiner import ADD, PAPER_OPERATORS, AuchFitness, CombinerSet
from evoknn.evolution import ProcessMap
from evoknn.expression import FormulaError, TreeVariation

NAMES = ["a", "b", "my svm"]
PSET = CombinerSet(NAMES)
THRESHOLDS = np.arange(11) / 10
RNG = np.random.default_rng(0)
Y = RNG.random(60) < 0.3
SCORES = (RNG.integers(0, 7, (60, 3)) + 4 * Y[:, None]) / 10  # often equal to a threshold

FUNCTIONS = {
    "+": np.add,
    "-": np.subtract,
    "*": lambda a, b: np.clip(a * b, -1e100, 1e100),
    "/": lambda a, b: np.clip(a / np.where(abs(b) > 1e-9, b, 1), -1e100, 1e100),
    "exp": lambda a: np.exp(np.minimum(a, 50)),
    "log": lambda a: np.log(np.where(abs(a) > 1e-9, abs(a), 1)),
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "gt": np.greater,
    "lt": np.less,
    "le": np.less_equal,
    "number": lambda condition: condition.astype(float),
    **{name: lambda t, i=i: SCORES[:, i] - t for i, name in enumerate(NAMES)},
}


def reference(nodes, T):
    node = next(nodes)
    if node.arity == 0:
        return np.full(len(Y), T if node.name == "T" else node.value)
    return FUNCTIONS[node.name](*[reference(nodes, T) for _ in range(node.arity)])


def random_tree(seed, pset=PSET, depth=4):
    return TreeVariation(pset, max_operators=60, max_depth=depth).half_and_half(Random(seed), depth)


@given(st.integers(0, 2**16))
def test_trees_and_their_strings_equal_the_reference(seed):
    tree = random_tree(seed)
    expected = np.array([reference(iter(tree), T) for T in THRESHOLDS])
    assert_allclose(PSET.evaluate(tree, SCORES, THRESHOLDS), expected, rtol=1e-6, atol=1e-9)
    assert_allclose(PSET.evaluate(tree, SCORES, 0.3), expected[3], rtol=1e-6, atol=1e-9)
    names = {"T": THRESHOLDS[:, None], **{f"c{i}": column for i, column in enumerate(SCORES.T)}}
    exported = run_stages(PSET.to_numexpr(tree), names)
    assert_allclose(np.broadcast_to(exported, expected.shape), expected, rtol=1e-6, atol=1e-9)


@given(st.integers(0, 2**16))
def test_fitness_is_the_hull_of_one_point_for_each_threshold(seed):
    tree = random_tree(seed)
    called = [PSET.evaluate(tree, SCORES, T) >= 0 for T in THRESHOLDS]
    points = [(row[~Y].mean(), row[Y].mean()) for row in called]
    assert AuchFitness(SCORES, Y, PSET)(tree)[0] == pytest.approx(scipy_hull_area(points))


@given(st.integers(0, 2**16))
def test_large_trees_stay_finite_and_round_trip(seed):
    tree = random_tree(seed, depth=10)
    assert np.isfinite(PSET.evaluate(tree, SCORES, THRESHOLDS)).all()
    assert PSET.parse(PSET.format(tree)) == PSET.parse(str(tree)) == tree


HUGE = " * ".join(["exp(exp(exp(a(-9))))"] * 20)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 - 2 - 3 * -4 / 2", 5),
        ("1 - (2 - 3)", 2),
        ("3 / (T - T)", 3),
        ("log(0) + log(-1)", 0),
        ("number(le(T, T)) + number(gt(1, 0))", 2),
        (HUGE, 1e100),
        (f"{HUGE} - {HUGE} + 0 * ({HUGE} / 1e-8)", 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_precedence_and_protection(text, value):
    tree = PSET.parse(text)
    assert (PSET.evaluate(tree, SCORES) == value).all()
    assert PSET.parse(PSET.format(tree)) == tree


def test_many_rows_are_evaluated_in_blocks():
    scores = np.random.default_rng(0).random((20_000, 3))
    found = PSET.evaluate(PSET.parse('a(T) * "my svm"(0.3)'), scores, THRESHOLDS)
    assert_allclose(found, (scores[:, 0] - THRESHOLDS[:, None]) * (scores[:, 2] - 0.3))


def test_the_continuous_curve_and_the_positive_label():
    tree, labels = PSET.parse("a(T) + b(T)"), np.where(Y, "ill", "well")
    (area,) = AuchFitness(SCORES, labels, PSET, curve="continuous", pos_label="ill")(tree)
    assert area == pytest.approx(auch(Y, (SCORES[:, :2] * 10).round().sum(axis=1)))
    assert area > roc_auc_score(Y, SCORES[:, 0])
    assert AuchFitness(SCORES, labels, PSET, curve="continuous")(tree) == (0.5,)


def test_a_users_operator_works_and_nan_is_worst():
    blend = Operator("blend", "{w} * {0} + (1 - {w}) * {1}", constants={"w": (0, 1)})
    pset = CombinerSet(NAMES, operators=[ADD, blend, Operator("root", "sqrt({0})")])
    pset, tree = pickle.loads(pickle.dumps((pset, pset.parse("blend(a(0), b(0), 0.25)"))))
    assert_allclose(pset.evaluate(tree, SCORES), SCORES[:, :2] @ [0.25, 0.75])
    assert AuchFitness(SCORES, Y, pset)(pset.parse("root(a(T))")) == (0,)


def test_a_tree_that_gives_nan_leaves_nsga2_its_crowding_distances():
    class AreaAndSize(base.Fitness):
        weights = (1.0, -1.0)

    pset = CombinerSet(NAMES, operators=[ADD, Operator("root", "sqrt({0})")])
    fitness = AuchFitness(SCORES, Y, pset)
    trees = [pset.parse(text) for text in ("root(a(T))", "a(T) + b(T)", "a(0)")]
    for size, tree in zip((1, 3, 2), trees, strict=True):  # so that none beats another on both
        tree.fitness = AreaAndSize((*fitness(tree), size))
    tools.selNSGA2(trees, 2)
    assert [tree.fitness.crowding_dist for tree in trees] == [math.inf, math.inf, 1]


@pytest.mark.parametrize(
    ("attempt", "error", "reason"),
    [
        (lambda: PSET.parse("a(T) + gt(T, 0)"), FormulaError, "found a bool"),
        (lambda: PSET.parse("exp + 1"), FormulaError, "exp needs its arguments"),
        (lambda: CombinerSet(["sin"]), ValueError, "'sin' has an operator's name"),
        (lambda: PSET.evaluate(CombinerSet(["b"]).parse("b(T)"), SCORES), ValueError, "other"),
        (lambda: AuchFitness(SCORES[:, :2], Y, PSET), ValueError, "3 columns"),
        (lambda: AuchFitness(SCORES, np.arange(60) % 3, PSET), ValueError, "y has 3"),
        (lambda: AuchFitness(SCORES, Y, PSET, pos_label="ill"), ValueError, "pos_label"),
    ],
)
def test_mistakes_name_their_cause(attempt, error, reason):
    with pytest.raises(error, match=reason):
        attempt()


def test_half_and_half_reaches_every_operator_and_depth():
    trees = [random_tree(seed, depth=5) for seed in range(200)]
    names = {node.name for tree in trees for node in tree}
    assert names >= {"T", "constant", *NAMES, *(operator.name for operator in PAPER_OPERATORS)}
    assert {tree.height for tree in trees} == {1, 2, 3, 4, 5}


class FitnessMax(base.Fitness):
    weights = (1.0,)


def test_deaps_stock_operators_evolve_combiners(pool):
    def individual():
        tree = gp.PrimitiveTree(gp.genHalfAndHalf(PSET, 1, 3))
        tree.fitness = FitnessMax()
        return tree

    toolbox = base.Toolbox()
    toolbox.register("evaluate", AuchFitness(SCORES, Y, PSET))
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("grow", gp.genHalfAndHalf, min_=0, max_=2)
    toolbox.register(
        "mutate", lambda tree: gp.mutEphemeral(gp.mutUniform(tree, toolbox.grow, PSET)[0], "one")
    )
    statistics = tools.Statistics(lambda tree: tree.fitness.values[0])
    statistics.register("avg", np.mean)
    gains = []
    with ProcessMap(executor=pool) as pmap:
        for seed in range(20):
            toolbox.register("map", map if seed else pmap)
            random.seed(seed)
            start = [individual() for _ in range(20)]
            end, log = algorithms.eaSimple(start, toolbox, 0.7, 0.3, 5, statistics, verbose=False)
            gains.append(log[-1]["avg"] - log[0]["avg"])
            assert all(PSET.parse(PSET.format(tree)) == tree for tree in end)
    assert np.mean(gains) > 0.1


def test_scores_beyond_the_thresholds_draw_a_warning():
    with pytest.warns(UserWarning, match="T only from 0 to 1"):
        AuchFitness(100 * SCORES, Y, PSET)
