"""The one number that learning lowers: the loss on held-out rows, plus the formula's length."""

import json
import pickle
from dataclasses import replace
from math import comb, inf, log
from random import Random

import cloudpickle
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold

from evoknn import DistanceTreeClassifier, KMeanClassifier
from evoknn.distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, DistanceSet
from evoknn.distance.operators import MEAN, RMS
from evoknn.distance.rules import Density, Kernel, KMean, Plane, Vote
from evoknn.learning.breeding import Breeding
from evoknn.learning.fit import Recipe, objective_of
from evoknn.learning.formula import Formula
from evoknn.learning.tuning import tuned
from evoknn.training import TrainingSet

ROWS = 150
RULES = {
    "density": (Density(), False),
    "mean": (KMean(), False),
    "vote": (Vote(), False),
    "kernel": (Kernel(), False),
    "plane": (Plane(), True),
    "kernel for numbers": (Kernel(), True),
}
every_rule = pytest.mark.parametrize(("rule", "numeric"), RULES.values(), ids=RULES)


def table(columns=5, numeric=False):
    """Three classes, or a number, that the first two columns tell of. Any others are noise."""
    rng = np.random.default_rng(0)
    noise, X = rng.normal(0, 0.5, ROWS), rng.normal(size=(columns, ROWS)).T
    values = X[:, 0] + X[:, 1] / 2 + noise
    return X, values if numeric else np.digitize(values, [-0.5, 0.5])


def make_objective(X, y, rule=None, cv=10, **options):
    pset = DistanceSet(X.shape[1], operators=[*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS])
    data = (TrainingSet.of_numbers if y.dtype.kind == "f" else TrainingSet.of_classes)(X, y)
    if isinstance(cv, KFold):  # it goes by the rows' positions, which storing them changes
        data = data.with_folds(cv, Random(0))
    learner = Breeding(pset, rule or Density())
    return objective_of(data, Recipe(learner.rule, learner, cv, **options), seed=0)


def formula(objective, *texts, factors=(1,)):
    shapes = list(map(objective.pset.parse, texts))
    return Formula.of_shapes(shapes, np.array(factors, float), objective.rule, [MEAN, RMS])


def some_formulas(objective):
    texts = "x0", "mean(x0, x1)", "rms(2 * x0, x1, 0.5 * x2)", "mean([x0 * x1], max(x2, x3))"
    return [formula(objective, text) for text in texts]


def accuracy(y, proba):
    return accuracy_score(y, proba.argmax(axis=1))


# It is pure


@every_rule
@pytest.mark.parametrize("engine", ["fused", "numexpr"])
@pytest.mark.parametrize("with_ties", [False, True])
def test_the_value_owes_nothing_to_what_was_scored_before(rule, numeric, engine, with_ties):
    X, y = table(numeric=numeric)
    X = X.round() if with_ties else X
    used = make_objective(X, y, rule, engine=engine)
    met = some_formulas(used)
    met += [used.with_best_k(each) for each in met]
    met += [tuned(used, each, 2) for each in met[-3:]]
    used.screening_gradient(met[1])
    used.on(np.arange(60)).nats(met[2])
    for each in reversed(met):
        assert used.nats(each) == make_objective(X, y, rule, engine=engine).nats(each) < inf


@every_rule
def test_the_value_survives_pickling(rule, numeric):
    objective = make_objective(*table(numeric=numeric), rule)
    unused, formulas = cloudpickle.dumps(objective), some_formulas(objective)
    values, sent = list(map(objective, formulas)), pickle.loads(cloudpickle.dumps(formulas))
    for pickled in unused, cloudpickle.dumps(objective):
        assert list(map(pickle.loads(pickled), sent)) == values


def test_what_an_objective_has_scored_is_not_sent_to_workers():
    objective = make_objective(*table())
    first, *others = some_formulas(objective)
    objective(tuned(objective, first, 2))
    before = len(cloudpickle.dumps(objective))
    for each in others:
        objective(tuned(objective, each, 2))
    assert len(cloudpickle.dumps(objective)) < 1.01 * before


def test_the_value_owes_nothing_to_a_formulas_ancestry():
    objective = make_objective(*table())
    pset, rule = objective.pset, objective.rule
    routes = [
        formula(objective, "mean(x0, x1)"),
        formula(objective, "mean(3 * x0, 3 * x1)").with_weights(np.array([[3.0, 3]])),
        formula(objective, "x0").with_term(pset.parse("x1"), 1),
        Formula.of_columns(MEAN, pset, range(5), 1, rule).heaviest(2),
        formula(objective, "mean(x0, [x2 * x3], x1)").only([0, 2]),
    ]
    assert len({make_objective(*table()).nats(route) for route in routes}) == 1
    assert len(set(routes)) == 1


def test_formulas_that_differ_only_in_their_rule_or_factors_are_told_apart():
    objective = make_objective(*table())
    first = formula(objective, "mean(x0, x1)")
    others = [replace(first, rule=rule) for rule in (Density(k=8), KMean(), Kernel())]
    others += [replace(first, rule=Kernel(width=2)), replace(first, factors=np.array([1, 1.2, 1]))]
    assert len(set(map(objective.loss, [first, *others]))) == 6


# Its value


def ten_fold_loss(distances, y, folds, k, factors):
    """The default rule's loss where no distances tie, from its definition."""
    distances = np.where(folds[:, None] == folds, np.inf, distances)
    nearest = np.array([f * np.sort(distances[:, y == c])[:, :k] for c, f in enumerate(factors)])
    means, offsets = nearest.mean(axis=2), nearest.max(axis=2) / 2
    scores, doubt = np.log((means.min(axis=0) + offsets) / (means + offsets)), 1 / (len(y) + 1)

    def loss(log_beta):
        own = softmax(np.exp(log_beta) * scores, axis=0)[y, np.arange(len(y))]
        return -np.log((1 - doubt) * own + doubt / len(factors)).sum()

    return loss(minimize_scalar(lambda b: loss(b) + (b - log(8)) ** 2 / 2, bounds=(-3, 5)).x)


@pytest.mark.parametrize("engine", ["fused", "numexpr"])
@pytest.mark.parametrize("k", [1, 5])
def test_it_is_the_ten_fold_loss_plus_the_length(engine, k):
    X, y = table()
    folds, factors = np.arange(ROWS) // 15, [1, 0.9, 1]
    objective = make_objective(X, y, Density(k=k), cv=KFold(10), spread=None, engine=engine)
    mean = formula(objective, "mean(2 * x0, x1, 0.5 * x2)", factors=factors)
    loss = ten_fold_loss(cdist(X, X, "cityblock", w=[2, 1, 0.5, 0, 0]), y, folds, k, factors)

    # One of 6 means, of 3 terms, which are 3 of 5 columns at a quarter of a nat each.
    shape = log(6) + log(3) + log(comb(5, 3)) + 3 / 4
    # Two weights lie log 2 from their mean, under a normal prior of spread 0.5.
    weights = 2 * (log(2) / 0.5) ** 2 / 2
    # The factors lie 1/3, 2/3 and 1/3 of log 0.9 from theirs, under a spread of 0.1.
    length = shape + weights + (1 + 4 + 1) / 9 * (log(0.9) / 0.1) ** 2 / 2

    assert objective.length(mean) == pytest.approx(length)
    # The objective finds its sharpness to within 2%.
    assert objective.nats(mean) == pytest.approx(loss + length, abs=0.02)
    assert objective(mean)[0] == pytest.approx(np.exp(-(loss + length) / ROWS), abs=1e-4)
    assert objective.score(mean) == pytest.approx(np.exp(-loss / ROWS), abs=1e-4)


def test_a_number_of_folds_and_the_columns_spreads_count_likewise():
    X, y = table()
    objective = make_objective(X * [1e-3, 50, 1, 1, 1], y)
    data, spreads = objective.data, X.std(axis=0) * [1e-3, 50, 1, 1, 1]
    assert np.bincount(data.folds).tolist() == [15] * 10
    Z = (data.X / spreads)[:, :2]
    loss = ten_fold_loss(cdist(Z, Z), data.y, data.folds, 5, [1, 1, 1])
    # Weights are printed, and so judged, to three digits.
    assert objective.loss(formula(objective, "rms(x0, x1)")) == pytest.approx(loss, abs=0.1)


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("x3", log(5) + 1 / 4),
        ("rms(x0, x1, x2, x3, x4)", log(6) + log(5) + 5 / 4),
        # One of 10 operators is named, and at its one use it is chosen over a leaf.
        ("[x0 * x1]", log(10) + log(2) + log(comb(5, 2)) + 2 / 4),
        # A constant is one of 10, and a whole one costs half.
        ("[x0 ** 2 * x1]", 2 * log(10) + 2 * log(3) + log(10) / 2 + log(comb(5, 2)) + 2 / 4),
        ("[x0 ** 1.5 * x1]", 2 * log(10) + 2 * log(3) + log(10) + log(comb(5, 2)) + 2 / 4),
    ],
)
def test_lengths_worked_out_by_hand(text, length):
    objective = make_objective(*table())
    assert objective.length(formula(objective, text)) == pytest.approx(length)


def test_a_column_from_500_costs_more_than_one_from_5():
    narrow, wide = (make_objective(*table(columns), cv="loo") for columns in (5, 500))
    few, many = formula(narrow, "x0"), formula(wide, "x0")
    assert wide.loss(many) == pytest.approx(narrow.loss(few))
    assert wide.nats(many) - narrow.nats(few) == pytest.approx(log(500 / 5), abs=1e-4)


def test_what_is_longer_than_max_size_is_out():
    objective = make_objective(*table(), max_size=2)
    fits, too_long = formula(objective, "[x0 * x1]"), formula(objective, "mean([x0 * x1], x0)")
    assert objective.nats(fits) < objective.nats(too_long) == inf
    assert objective(fits)[0] > objective(too_long)[0] == -inf


# What a user may set


@pytest.mark.parametrize("size_penalty", [0, 0.1, 2])
def test_size_penalty_scales_the_length_and_by_default_a_nat_costs_a_nat(size_penalty):
    usual, own = make_objective(*table()), make_objective(*table(), size_penalty=size_penalty)
    for each in some_formulas(usual):
        more = max(size_penalty / 0.1 - 1, 0) * each.size  # a larger one is charged on each mention
        expected = usual.loss(each) + min(size_penalty / 0.1, 1) * usual.length(each) + more
        assert own.nats(each) == pytest.approx(expected)
    assert usual.size_penalty == 0.1


@pytest.mark.parametrize("scoring", ["accuracy", accuracy])
@pytest.mark.parametrize("size_penalty", [0, 0.1, 2])
def test_a_users_score_is_the_fitness_less_a_penalty_that_is_counted_in_rows(scoring, size_penalty):
    (X, y), cv, text = table(), KFold(10), "mean(2 * x0, x1)"
    objective = make_objective(X, y, cv=cv, spread=None, scoring=scoring, size_penalty=size_penalty)
    model, mean = KMeanClassifier(5, distance=text), formula(objective, text)
    score = np.mean([model.fit(X[a], y[a]).score(X[b], y[b]) for a, b in cv.split(X)])
    assert objective.score(mean) == pytest.approx(score)
    assert objective(mean)[0] == pytest.approx(score - 0.1 * objective.length(mean) / ROWS)


@pytest.mark.parametrize("scoring", [None, "accuracy", "brier"])
def test_fitness_and_nats_put_formulas_in_one_order(scoring):
    objective = make_objective(*table(), scoring=scoring)
    formulas = some_formulas(objective)
    assert sorted(formulas, key=objective.nats) == sorted(formulas, key=objective, reverse=True)


def test_a_fit_evolves_for_the_users_score():
    def wrongness(y, proba):
        return 1 - accuracy(y, proba)

    right, wrong = (
        DistanceTreeClassifier(scoring=own, size_penalty=0, random_state=0).fit(*table())
        for own in (accuracy, wrongness)
    )
    assert right.fitness_ > 0.6 > 1 - wrong.fitness_
    for model in right, wrong:
        assert model.fitness_ == pytest.approx(model.front_["score"].max())
        assert ROWS * model.fitness_ == pytest.approx(round(ROWS * model.fitness_))


# Checkpoints


def through_json(genome, objective):
    saved = json.loads(json.dumps(genome.to_json(objective.pset), allow_nan=False))
    return Formula.from_json(saved, objective.pset, objective.rule)


@every_rule
def test_a_tuned_formula_survives_its_json(rule, numeric):
    objective, fresh = (make_objective(*table(numeric=numeric), rule) for _ in range(2))
    count = 3 if rule.has_class_trees else 1
    for start in some_formulas(objective):
        genome = objective.with_best_k(tuned(objective, replace(start, factors=np.ones(count)), 3))
        read = through_json(genome, objective)
        assert read.weights.tolist() == genome.weights.tolist()
        assert fresh.trees(read) == objective.trees(genome)
        assert read == genome
        assert fresh.nats(read) == objective.nats(genome)


def test_a_tree_for_each_class_survives_its_json():
    objective = make_objective(*table(), per_class=True)
    texts = "rms(x0, 2 * x1)", "rms(x0, [log(x2) - 0.25 * x3])", "min(x0, 3 * x4)"
    genome = formula(objective, *texts, factors=[1, 0.8, 0.95])
    read = through_json(genome, objective)
    assert list(map(objective.pset.format, read.shapes)) == list(texts)
    assert read == genome
    assert make_objective(*table(), per_class=True).nats(read) == objective.nats(genome)
