"""Features in square brackets, against plain NumPy.

A feature is a column's index, a float, or `(operator, feature, ...)`. A shape is as in `reference`,
with `("[", feature)` as one more kind of leaf.
"""

import pickle
import random
import re
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
import pytest
import reference
from deap import gp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from evoknn import (
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Operator,
    load,
    save,
)
from evoknn.distance import (
    FEATURE_OPERATORS,
    MISMATCH,
    POWER_MEANS,
    WEIGHT,
    Distance,
    DistanceSet,
    Feature,
    KMeanFitness,
)
from evoknn.distance.neighbours import NeighbourIndex
from evoknn.evolution import Learner
from evoknn.expression import FormulaError, TreeVariation
from evoknn.training import TrainingSet

ENGINES = "numexpr", "fused"
each_engine = pytest.mark.parametrize("engine", ENGINES)
SEEDS = st.integers(0, 2**16)
NORM = Operator("norm", "hypot({0}, {1})", takes=[Feature, Feature], returns=Feature)
STEP = Operator("step", "{0} > {c}", constants={"c": (0, 1)}, takes=[Feature], returns=Feature)
OPERATORS = [*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS, NORM, STEP]
CATEGORY = 3  # the columns before it are numbers


def power(base, exponent):
    raised = (base if exponent[0] % 1 == 0 else np.abs(base)) ** exponent
    return np.where(base == 0, 0, raised)


MEANINGS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda a, b: np.where(b == 0, a, a / b),
    "**": power,
    "log": lambda a: np.log(a.clip(1e-300)),
    "sqrt": lambda a: np.sqrt(a.clip(0)),
    "abs": np.abs,
    "min": lambda *parts: np.min(parts, axis=0),
    "max": lambda *parts: np.max(parts, axis=0),
    "norm": np.hypot,
    "step": lambda a, c: 1.0 * (a > c),
}
FEATURES = st.recursive(
    st.integers(0, CATEGORY - 1) | st.sampled_from([0, 1, 2, -2.0, 0.0, 0.5, 3.0]),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "-", "*", "/", "min", "max", "norm"]), inner, inner)
        | st.tuples(st.sampled_from(["log", "sqrt", "abs"]), inner)
        | st.tuples(st.just("**"), inner, st.sampled_from([-2.0, -0.5, 0.0, 1.5, 2.0, 3.0]))
    ),
    max_leaves=5,
)


def shapes(means):
    leaves = st.tuples(st.just("["), FEATURES)
    return st.recursive(
        leaves,
        lambda inner: (
            st.builds(
                lambda name, first, rest: (name, first, *rest),
                st.sampled_from(means),
                inner,
                st.lists(inner | st.integers(0, CATEGORY), max_size=3),
            )
            | st.tuples(st.just("*"), st.sampled_from([0.25, 3.0]), inner)
        ),
        max_leaves=4,
    )


# A root of a product would turn the rounding in a feature that is constant into a distance.
SHAPES = shapes([name for name in reference.POWERS if name != "geometric"])


def text(shape):
    if not isinstance(shape, tuple):
        return f"x{shape}" if isinstance(shape, int) else f"({shape})"
    name, *parts = shape[0], *map(text, shape[1:])
    if name == "[":
        return f"[{parts[0]}]"
    return f"{name}({', '.join(parts)})" if name.isalpha() else f"({parts[0]} {name} {parts[1]})"


def values(feature, X):
    if not isinstance(feature, tuple):
        return X[:, feature] if isinstance(feature, int) else np.full(len(X), feature)
    parts = [values(part, X) for part in feature[1:]]
    with np.errstate(all="ignore"):
        return np.where(np.isnan(parts).any(axis=0), np.nan, MEANINGS[feature[0]](*parts))


def distances(shape, A, B, train, weights=None):
    """Each leaf's differences become a column, with a row for each pair, to measure from 0."""
    columns = []

    def differences(leaf):
        if leaf == CATEGORY:
            return 1.0 * (A[:, None, leaf] != B[:, leaf])
        a, b, seen = (values(leaf if isinstance(leaf, int) else leaf[1], X) for X in (A, B, train))
        known = ~np.isnan(seen)
        counts = np.ones(known.sum()) if weights is None else weights[known]
        squares = (seen[known, None] - seen[known]) ** 2
        gap = np.sqrt(counts @ squares @ counts) / counts.sum() or 1
        missing = np.isnan(a)[:, None] * 1 + np.isnan(b)
        return np.choose(missing, [np.abs(a[:, None] - b), gap, 0])

    def number(part):
        if isinstance(part, float):
            return part
        if isinstance(part, int) or part[0] == "[":
            columns.append(differences(part).ravel())
            return len(columns) - 1
        return part[0], *map(number, part[1:])

    flat = number(shape)
    found = reference.distances(flat, np.transpose(columns), np.zeros((1, len(columns))))
    return found.reshape(len(A), len(B))


def table(rng, rows, missing=0.0):
    X = np.column_stack([rng.normal(1, 1, (rows, CATEGORY)), rng.integers(0, 3, rows)])
    X[:, :CATEGORY][rng.random((rows, CATEGORY)) < 0.05] = 0
    X[:, :CATEGORY][rng.random((rows, CATEGORY)) < missing] = np.nan
    return X


def vocabulary():
    return DistanceSet(4, operators=OPERATORS, differences={CATEGORY: MISMATCH})


def fixed(formula, k=3, **options):
    return KMeanClassifier(
        k, distance=formula, operators=[NORM, STEP], categorical_features=[CATEGORY], **options
    )


# Distances, neighbours and predictions


@each_engine
@given(SHAPES, st.sampled_from([0, 0.15]), st.booleans(), SEEDS)
def test_distances_neighbours_and_predictions(engine, shape, missing, weighted, seed):
    rng = np.random.default_rng(seed)
    X, queries, y = table(rng, 30, missing), table(rng, 12, 0.1), np.arange(30) % 3
    counts = rng.integers(1, 4, 30) if weighted else np.ones(30, int)
    model = fixed(text(shape), rule="mean", engine=engine)
    model.fit(X, y, groups=np.arange(30) // 2, sample_weight=counts)
    expected = distances(shape, queries, X, X, counts)
    close = partial(assert_allclose, rtol=1e-9, atol=1e-11)
    close(model.pairwise(queries, X), expected)
    found, positions = model.kneighbors(queries, 4)
    close(found, np.sort(expected)[:, :4])
    close(np.take_along_axis(expected, positions, axis=1), found)
    by_class = [np.sort(expected[:, y == c].repeat(counts[y == c], axis=1)) for c in range(3)]
    costs = np.array([own[:, :3].mean(axis=1) for own in by_class])
    close(costs[model.predict(queries), np.arange(12)], costs.min(axis=0))


def held_out(engine, formula, X, y, groups=None, weights=None):
    """Each row's three nearest distances in each class, by class, rank and row, as in fitness."""
    data = replace(TrainingSet.of_classes(X, y, groups), weights=weights)
    pset = vocabulary()
    return NeighbourIndex(data, pset, engine).find(pset.parse(formula), 3).distances[:, :3]


def nearest_others(matrix, y, groups):
    apart = np.where(groups[:, None] == groups, np.inf, matrix)
    return np.array([np.sort(apart[:, y == c])[:, :3].T for c in np.unique(y)])


@each_engine
@given(SHAPES, st.sampled_from([0, 0.15]), st.booleans(), SEEDS)
def test_held_out_neighbours(engine, shape, missing, weighted, seed):
    rng = np.random.default_rng(seed)
    X, y, groups = table(rng, 40, missing), np.arange(40) % 2, rng.permutation(40) // 3
    weights = rng.uniform(0.5, 1, 40) if weighted else None
    found = held_out(engine, text(shape), X, y, groups, weights)
    expected = nearest_others(distances(shape, X, X, X, weights), y, groups)
    assert_allclose(found, expected, rtol=1e-5 if found.dtype == np.float32 else 1e-9, atol=1e-11)


@pytest.mark.parametrize("mean", reference.POWERS)
def test_features_run_in_single_precision(mean):
    X, y = table(np.random.default_rng(0), 90, 0.1), np.arange(90) % 2
    shape = mean, ("[", ("*", 0, 1)), ("*", 0.25, ("[", ("sqrt", 2))), 1, CATEGORY
    found = held_out("fused", text(shape), X, y)
    assert found.dtype == np.float32
    assert_allclose(found, nearest_others(distances(shape, X, X, X), y, np.arange(90)), rtol=1e-5)


@pytest.mark.parametrize("size", [1e6, 1e10, 1e13, 1e30])
@pytest.mark.parametrize("share", [0.03, 0.4])
def test_a_features_huge_values_lose_no_neighbours(size, share):
    rng = np.random.default_rng(0)
    X, y = table(rng, 90), np.arange(90) % 2
    X[:, 1] = size * (rng.random(90) < share)
    shape = "[", ("+", 0, 1)
    expected = nearest_others(distances(shape, X, X, X), y, np.arange(90))
    errors = np.abs(held_out("fused", text(shape), X, y) - expected)
    assert (errors <= 1e-5 * expected + 1e-12 * X[:, 1]).all()  # 12 digits make a tie


@each_engine
@pytest.mark.parametrize("rule", ["density", "mean", "vote"])
def test_fitness_is_that_of_the_feature_as_a_column(engine, rule):
    rng = np.random.default_rng(0)
    X = table(rng, 120, 0.1)
    y, shape = X[:, 0] * X[:, 1] > 1, ("/", ("*", 0, 1), ("norm", 2, 3.0))
    options = {"groups": np.arange(120) // 2, "sample_weight": rng.uniform(0.5, 2, 120)}
    options |= {"rule": rule, "scoring": "brier", "engine": engine, "random_state": 0}
    pset, plain = vocabulary(), DistanceSet(2, differences={1: MISMATCH})
    ours = KMeanFitness(X, y, pset, **options)
    theirs = KMeanFitness(np.column_stack([values(shape, X), X[:, 3]]), y, plain, **options)
    found = ours(pset.parse(f"rms([{text(shape)}], 0.1 * x3)"))
    assert found == pytest.approx(theirs(plain.parse("rms(x0, 0.1 * x1)")), rel=1e-5)


@each_engine
@pytest.mark.parametrize("formula", ["[x0 + x1]", "[x0 - x1]", "[x0 * x1]"])
def test_rounding_breaks_no_ties(engine, formula):
    rng, pset = np.random.default_rng(0), DistanceSet(2)
    whole, y = rng.integers(300, 308, (250, 2)), rng.random(200) < 0.5
    scores, answers = [], []
    for X in whole, whole / 10:
        fitness = KMeanFitness(X[:200], y, pset, scoring="brier", engine=engine, random_state=0)
        scores.append(fitness(pset.parse(formula)))
        model = KMeanClassifier(distance=formula, engine=engine).fit(X[:200], y)
        answers.append(model.predict_proba(X[200:]))
    assert_allclose(*scores, rtol=1e-6)
    assert_allclose(*answers, rtol=1e-6)


# Protection and missing values


@pytest.mark.parametrize(
    ("feature", "x0", "x1", "expected"),
    [
        ("x0 / x1", 6, 0, 6),
        ("x0 ** 3", -2, 0, -8),
        ("x0 ** 0.5", -9, 0, 3),
        ("x0 ** -1", 0, 0, 0),
        ("sqrt(x0)", -4, 0, 0),
        ("log(x0)", -1, 0, -300 * np.log(10)),
        ("x0 * x1", 1e300, -1e300, -1e100),
        ("x0 * x0 - x1 * x1", 1e300, 1e300, 0),
    ],
)
def test_protected_values(feature, x0, x1, expected):
    model = KMeanClassifier(1, distance=f"[{feature}]").fit([[1, 2], [3, 4]], [0, 1])
    assert model.transform([[x0, x1]]).item() == pytest.approx(expected)


def extreme_rows(seed):
    extremes = [0, -1, 1e-300, 5e-324, 1e300, -1e300, 1.7e308, 2]
    rows = np.random.default_rng(seed).choice(extremes, (40, 4))
    rows[:, CATEGORY] = 0
    return rows


@each_engine
@given(FEATURES, FEATURES, st.sampled_from(list(reference.POWERS)), SEEDS)
def test_new_rows_of_any_size_give_finite_answers(engine, first, second, mean, seed):
    X, queries = table(np.random.default_rng(seed), 20), extreme_rows(seed)
    model = fixed(text((mean, ("[", first), ("*", 3.0, ("[", second)))), engine=engine)
    model.fit(X, np.arange(20) % 2)
    for answer in model.pairwise(queries, X), model.transform(queries):
        assert np.isfinite(answer).all()
    assert_allclose(model.predict_proba(queries).sum(axis=1), 1)


@each_engine
@pytest.mark.parametrize(
    "feature",
    [
        *(f"x0 {sign} x1" for sign in "+-*/"),
        *(f"x1 {sign} x0" for sign in "*/"),
        *(f"{name}(x0)" for name in ["log", "sqrt", "abs"]),
        *(f"{name}(x1, x0)" for name in ["min", "max", "norm"]),
        *["x0 ** 0", "x0 ** 0.5", "0 * x0", "step(x0, 0.5)"],
    ],
)
def test_a_missing_value_passes_through_every_operator(engine, feature):
    X = np.array([[0.2, 1, 0, 0], [2, 5, 0, 0], [7, 3, 0, 0]])
    model = fixed(f"[{feature}]", engine=engine).fit(X, [0, 1, 1])
    gap = np.sqrt(np.mean(model.pairwise(X) ** 2)) or 1
    holes = np.array([[np.nan, 0, 0, 0], [np.nan, 9, np.nan, 0]])
    assert_allclose(model.pairwise(holes, X), np.full((2, 3), gap))
    assert not model.pairwise(holes[:1], holes[1:]).any()


# numexpr


def exported(pset, tree, A, B):
    names = {f"a{i}": A[:, i, None] for i in range(A.shape[1])}
    names |= {f"b{i}": B[:, i] for i in range(B.shape[1])}
    return np.broadcast_to(reference.run_stages(pset.to_numexpr(tree), names), (len(A), len(B)))


@given(SHAPES, SEEDS)
def test_the_exported_text_is_the_distance(shape, seed):
    rng, pset = np.random.default_rng(seed), vocabulary()
    A, B, tree = table(rng, 9), table(rng, 7), pset.parse(text(shape))
    expected = distances(shape, A, B, B)
    assert_allclose(exported(pset, tree, A, B), expected, rtol=1e-9, atol=1e-11)
    assert_allclose(pset.pairwise(tree, A, B), expected, rtol=1e-9, atol=1e-11)


CONSTANTS = [
    *(
        (sign, a, b)
        for sign in ["/", "**", "min", "norm"]
        for a in (0.0, -2.0)
        for b in (0.0, -1.0)
    ),
    *((name, a) for name in ["log", "sqrt", "abs"] for a in (0.0, -2.0, 3.0)),
    ("**", -2.0, 0.5),
    ("step", 3.0, 0.5),
    ("min", ("**", 1e200, 2.0), 3.0),
]


@pytest.mark.parametrize("constant", CONSTANTS, ids=text)
def test_parts_with_no_column_are_exported(constant):
    pset, X = vocabulary(), table(np.random.default_rng(0), 6)
    for shape in ("[", constant), ("max", 1, ("[", constant)), ("[", ("*", constant, 0)):
        expected, tree = distances(shape, X, X, X), pset.parse(text(shape))
        assert_allclose(exported(pset, tree, X, X), expected)
        assert_allclose(pset.pairwise(tree, X), expected)


@pytest.mark.parametrize(
    "shape",
    [
        ("[", ("max", *range(4, 54))),
        ("mean", *(("[", ("/", i, i + 1)) for i in range(4, 89))),
        (
            "rms",
            ("[", reduce(lambda a, b: ("+", a, b), range(4, 90))),
            ("[", ("min", *range(4, 44))),
        ),
        ("[", reduce(lambda a, b: ("**", ("/", b, a), 0.5), range(4, 30))),
    ],
    ids=["wide feature", "many features", "long sum", "deep"],
)
def test_large_features_are_exported_in_stages(shape):
    pset, X = DistanceSet(90), np.random.default_rng(0).normal(size=(5, 90))
    tree, expected = pset.parse(text(shape)), distances(shape, X, X, X)
    assert pset.to_numexpr(tree).startswith("s0 = ")
    assert_allclose(exported(pset, tree, X, X), expected, rtol=1e-9, atol=1e-12)
    assert_allclose(pset.pairwise(tree, X), expected, rtol=1e-9, atol=1e-12)


# Text

ODD_NAMES = ["log", "a [cm] ** 2", '-"1\\', "größe"]


@given(shapes(list(reference.POWERS)))
def test_formulas_parse_back_to_the_same_tree(shape):
    plain, odd = vocabulary(), DistanceSet(ODD_NAMES, operators=OPERATORS)
    quoted = [odd.format([variable]) for variable in odd.variables]
    renamed = re.sub(r"\bx(\d)", lambda match: quoted[int(match[1])], text(shape))
    for pset, tree in (plain, plain.parse(text(shape))), (odd, odd.parse(renamed)):
        assert pset.parse(pset.format(tree)) == tree
        assert pset.parse(str(tree)) == tree


@given(FEATURES)
def test_a_printed_feature_means_what_it_would_in_python(feature):
    class Symbol:
        def __init__(self, shape):
            self.shape = shape

    def apply(name, *parts):
        return Symbol((name, *(part.shape for part in parts)))

    for method, sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**"}.items():
        setattr(Symbol, f"__{method}__", lambda a, b, sign=sign: apply(sign, a, b))
    Symbol.__neg__ = lambda a: Symbol(-a.shape if isinstance(a.shape, float) else ("negated", a))
    names = {name: partial(apply, name) for name in MEANINGS} | {"Symbol": Symbol}
    names |= {f"x{i}": Symbol(i) for i in range(CATEGORY)}
    pset = vocabulary()
    printed = pset.format(pset.parse(f"[{text(feature)}]"))
    source = re.sub(r"\b\d[\d.]*", lambda match: f"Symbol({float(match[0])})", printed)
    assert eval(source, names)[0].shape == feature


def test_a_negative_base_is_printed_in_parentheses():
    pset = DistanceSet(1)
    assert pset.format(pset.parse("[x0*(-2)**-2 - -1]")) == "[x0 * (-2) ** -2 - -1]"


def test_a_name_means_one_thing_in_brackets_and_another_outside():
    own = Operator("log", "log1p({0})")
    formula = "max(log([log(x0)]), [max(x0, x1)])"
    A, B = np.array([[9.0, 1], [1, 2]]), np.array([[0.01, 8.5], [3, 2]])
    logs, highs = np.abs(np.log(A[:, :1] / B[:, 0])), np.abs(A.max(1)[:, None] - B.max(1))
    for engine in ENGINES:
        model = KMeanClassifier(1, distance=formula, operators=[own], engine=engine).fit(B, [0, 1])
        assert_allclose(model.pairwise(A, B), np.maximum(np.log1p(logs), highs))
    without = DistanceSet(2, operators=[*POWER_MEANS, own])
    assert_allclose(without.pairwise(without.parse("log(x0)"), A)[0, 1], np.log(9))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("mean(x0 / x1)", r"found a feature, which goes in \[square brackets\]"),
        ("log(x0)", r"found a feature, which goes in \[square brackets\]"),
        ("mean(x0 * x1)", r"a product of columns goes in \[square brackets\]"),
        ("[x0] / [x1]", r"found a feature, which goes in \[square brackets\]"),
        ("[x0 + [x1]]", "brackets do not nest"),
        ("[x0 + x1", r"expected '\]', found nothing"),
        ("[]", r"expected a name, a number or '\(', found '\]'"),
        ("[x3 + 1]", "'x3' is not a column of numbers"),
        ("[x0 + x9]", "no feature 'x9'"),
        ("[sqr(x0)]", "no operator 'sqr'; did you mean 'sqrt'"),
        ("[mean(x0, x1)]", "no operator 'mean'"),
        ("[log(x0, 2)]", r"log takes 1 argument\(s\), not 2"),
        ("[x0 ** x1]", "an exponent is one number"),
        ("[x0 ** (1 / 3)]", "an exponent is one number"),
        ("[x0 ** 2 ** 3]", "an exponent is one number"),
        ("[x0 ^ 2]", r"Write a power with \*\*"),
        ("[-x0]", r"write -1 \* "),
        ("[-2 ** 2 * x0]", r"a negative number needs parentheses"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(FormulaError, match=message):
        vocabulary().parse(formula)


def test_a_list_of_operators_without_features_reads_no_brackets():
    with pytest.raises(FormulaError, match="needs FEATURE_OPERATORS"):
        DistanceSet(2, operators=POWER_MEANS).parse("[x0 / x1]")


@pytest.mark.parametrize(
    "types",
    [{"returns": Feature}, {"takes": [Feature]}, {"takes": [Distance], "returns": Feature}],
)
def test_an_operator_cannot_mix_features_and_distances(types):
    with pytest.raises(ValueError, match=r"needs takes=\[Feature\] and returns=Feature"):
        DistanceSet(2, operators=[*POWER_MEANS, Operator("twice", "2 * {0}", **types)])


# Variation

PARENT = "mean(0.4 * [x0 / x1 ** 2], [max(log(x2), x0, x1, x2, -1)], [x1], x3)"
SETS = {
    "default": lambda: DistanceSet(4, differences={CATEGORY: MISMATCH}),
    "features": vocabulary,
}


def check(pset, trees):
    """The trees are well typed, print, pickle and give distances."""
    X = table(np.random.default_rng(0), 5, 0.1)
    for tree in trees:
        assert pset.parse(pset.format(tree)) == tree == pickle.loads(pickle.dumps(tree))
        assert np.isfinite(pset.pairwise(tree, X)).all()


@pytest.mark.parametrize("generate", [gp.genFull, gp.genGrow, gp.genHalfAndHalf])
def test_deap_grows_brackets_only_where_they_were_asked_for(generate):
    random.seed(0)
    for name, make in SETS.items():
        pset = make()
        check(pset, trees := [gp.PrimitiveTree(generate(pset, 1, 3)) for _ in range(40)])
        assert any("[" in str(tree) for tree in trees) == (name == "features")


EDITS = {
    "mutNodeReplacement": lambda tree, pset: gp.mutNodeReplacement(tree, pset),
    "mutEphemeral": lambda tree, pset: gp.mutEphemeral(tree, "all"),
    "mutUniform": lambda tree, pset: gp.mutUniform(tree, partial(gp.genGrow, min_=0, max_=2), pset),
    "mutShrink": lambda tree, pset: gp.mutShrink(tree),
    "mutInsert": lambda tree, pset: gp.mutInsert(tree, pset),
    "cxOnePoint": lambda tree, pset: gp.cxOnePoint(tree, pset.parse(PARENT)),
    "cxOnePointLeafBiased": lambda tree, pset: gp.cxOnePointLeafBiased(
        tree, pset.parse(PARENT), 0.3
    ),
}


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize("edit", EDITS)
def test_deaps_operators_edit_brackets(kind, edit):
    random.seed(0)
    pset = SETS[kind]()
    children = [EDITS[edit](pset.parse(PARENT), pset)[0] for _ in range(60)]
    check(pset, children)
    assert len({bracket for c in children for bracket in re.findall(r"\[.*?\]", str(c))}) > 3


@pytest.mark.parametrize("kind", SETS)
def test_tree_variation_edits_brackets(kind):
    pset, rng = SETS[kind](), random.Random(0)
    variation = TreeVariation(pset, max_operators=20, max_depth=7, max_children=6)
    parent, children = pset.parse(PARENT), []
    for _ in range(25):
        edited = variation.mutate(variation.mutate(parent, rng), rng)
        children += edited, *variation.crossover(parent, edited, rng)
        children += variation.point_mutation(parent, rng), variation.subtree_mutation(parent, rng)
    grown = [grow(rng) for grow in (variation.grow, variation.half_and_half) for _ in range(20)]
    check(pset, children + grown)
    assert len({bracket for c in children for bracket in re.findall(r"\[.*?\]", str(c))}) > 20
    assert any("[" in str(tree) for tree in grown) == (kind == "features")


# Fitted models


class Given(Learner):
    """A search that knows one formula."""

    def __init__(self, formula):
        self.formula = formula

    def from_start(self, start):
        return [self.pset.parse(self.formula)]

    def vary(self, parents, rng):
        return parents


def fitted(kind, formula, operators):
    X = table(np.random.default_rng(0), 80, 0.05)
    X = pd.DataFrame(X, columns=["x0", "x1", "x2", "x3"]).astype({"x3": "category"})
    y = np.hypot(X.x0, X.x1).fillna(1)
    options = {"operators": operators}
    if kind is KMeanClassifier:
        options["distance"] = formula
    else:
        options |= {"search": Given(formula), "generations": 1, "population_size": 2}
        options["random_state"] = 0
    return kind(**options).fit(X, y if kind is DistanceTreeRegressor else y > 1.7), X


@pytest.mark.filterwarnings("ignore:The file leaves out search")
@pytest.mark.parametrize("kind", [KMeanClassifier, DistanceTreeClassifier, DistanceTreeRegressor])
@pytest.mark.parametrize(
    ("formula", "operators"),
    [
        ('mean([norm(x0, x1)], 0.1 * [step(x2, 0.5) * "x3=1.0"], 0.1 * x3)', OPERATORS),
        ("rms([x0 ** 2 + x1 ** 2], 0.1 * x2)", None),
    ],
    ids=["a user's operators", "the default operators"],
)
def test_models_with_features_are_pickled_and_saved(kind, formula, operators, tmp_path):
    model, X = fitted(kind, formula, operators)
    assert "[" in str(model.formulas_)
    save(model, tmp_path / "model.json")
    queries = X.assign(x0=X.x0 * 1.1)
    for copy in load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert copy.formulas_ == model.formulas_
        assert_array_equal(copy.get_feature_names_out(), model.get_feature_names_out())
        for method in "predict", "pairwise", "transform":
            assert_allclose(getattr(copy, method)(queries), getattr(model, method)(queries))


def test_the_regressor_is_finite_on_new_rows_of_any_size():
    model, X = fitted(DistanceTreeRegressor, "rms([x0 ** 2 / x1], [log(x2)])", None)
    assert np.isfinite(model.predict(pd.DataFrame(extreme_rows(0), columns=X.columns))).all()


@pytest.mark.parametrize("kind", [KMeanClassifier, DistanceTreeRegressor])
def test_importances_credit_the_columns_in_a_bracket(kind):
    model, _ = fitted(kind, "[norm(x0, x1)]", OPERATORS)
    assert model.size_ == 2
    assert model.feature_importances_[:2].min() > 0.25
    assert not model.feature_importances_[2:].any()
