"""Composites that choose between components by a feature of the row."""

import pickle
import re
from random import Random

import matplotlib.pyplot as plt
import numexpr
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score

from evoknn import CompositeClassifier, KMeanClassifier, Operator, load, report, save
from evoknn.combiner import ADD, WHERE, AuchFitness, CombinerSet
from evoknn.distance import FEATURE_OPERATORS, Feature
from evoknn.expression import FormulaError, TreeVariation
from evoknn.fused import choose_engine

ENGINES = sorted({"numexpr", choose_engine("auto")})
GATES, WITH_FEATURES = [ADD, WHERE], [ADD, WHERE, *FEATURE_OPERATORS]
QUICK = {"cv": 2, "population_size": 20, "generations": 4, "random_state": 1}


class Reading(ClassifierMixin, BaseEstimator):
    """A component whose score is one of the table's columns."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[self.column], X[self.column]])


def instruments(chooses, rows=600, seed=0):
    """Each row's class shows in the one of a, b and c whose number `chooses` gives."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(3, 0.5, (rows, 2)), columns=["debt", "income"])
    X["age"] = rng.integers(20, 91, rows).astype(float)
    X["site"] = rng.choice(["north", "south", "west"], rows)
    X["dose"] = np.where(rng.random(rows) < 0.25, np.nan, rng.integers(0, 10, rows))
    y, chosen = rng.integers(0, 2, rows), np.asarray(chooses(X), int)
    for number, name in enumerate("abc"):
        X[name] = np.where(chosen == number, 0.4 * y + 0.6 * rng.random(rows), rng.random(rows))
    return X, y


def composite(operators, **options):
    components = {name: Reading(name) for name in "abc"}
    return CompositeClassifier(components, operators=operators, **(QUICK | options))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_gate_computes_what_numpy_does_and_a_missing_value_fails_it(engine):
    rng = np.random.default_rng(0)
    scores, X = rng.random((90, 2)), rng.uniform(1, 3, (90, 2))
    X[::5, 0], X[::7, 1] = np.nan, np.nan
    (a, b), (mass, T) = scores.T - 0.3, X.T
    expected = np.where(mass / T**2 > 0.4, a + b, np.where(T < 2, 2 * a, b))
    formula = 'where(["body mass" / T ** 2] > 0.4, a(T) + b(T), where([T] < 2, 2 * a(T), b(T)))'
    pset = pickle.loads(pickle.dumps(CombinerSet(["a", "b"], columns=["body mass", "T"])))
    tree = pset.parse(formula)
    assert pset.format(tree) == formula
    assert pset.evaluate(tree, scores, 0.3, X=X, engine=engine) == pytest.approx(expected)
    inputs = {"c0": scores[:, 0], "c1": scores[:, 1], "a0": mass, "a1": T, "T": 0.3}
    known = ~np.isnan(X).any(axis=1)
    assert numexpr.evaluate(pset.to_numexpr(tree), inputs)[known] == pytest.approx(expected[known])

    y = rng.random(90) < scores[:, 0]
    fitness = AuchFitness(scores, y, pset, X=X, engine=engine)
    rates = [(expected[y == label] >= 0).mean() for label in (False, True)]
    assert fitness.roc_points(tree)[3] == pytest.approx(rates)


def test_comparisons_bind_last_and_bad_input_is_named():
    pset, scores = CombinerSet(["a", "b"], columns=["age"]), [[1, 0]]
    tree = pset.parse("where([age] + 1 > 2 * 30, a(0), b(0))")
    assert [pset.evaluate(tree, scores, X=[[age]])[0] for age in (59, 60)] == [0, 1]
    assert r"+ 1 > 2 \cdot 30" in report.to_latex(tree)
    with pytest.raises(ValueError, match="needs X"):
        pset.evaluate(tree, scores)
    with pytest.raises(ValueError, match="X has 2 rows, but scores has 1"):
        pset.evaluate(tree, scores, X=[[1], [2]])
    with pytest.raises(FormulaError, match="did you mean 'age'"):
        pset.parse("where([aeg] > 1, a(T), b(T))")
    with pytest.raises(FormulaError, match="found a bool"):
        pset.parse("where(1 < [age] < 2, a(T), b(T))")


def test_random_trees_with_gates_parse_back():
    pset, rng = CombinerSet(["a"], operators=WITH_FEATURES, columns=["x", "y"]), Random(0)
    trees = [TreeVariation(pset, max_depth=5).half_and_half(rng) for _ in range(100)]
    assert any("] >" in pset.format(tree) for tree in trees)
    assert [pset.parse(pset.format(tree)) for tree in trees] == trees


@pytest.mark.parametrize(
    ("chooses", "operators", "condition"),
    [
        (lambda X: X.age > 60, GATES, r"\[age\] > 60,"),
        (lambda X: X.site == "west", GATES, r'\["site=west"\] > 0.5,'),
        (lambda X: X.dose > 4, GATES, r"\[dose\] > 4,"),
        (lambda X: X.dose < 4, GATES, r"\[dose\] < 4,"),
        (lambda X: X.debt > 1.2 * X.income, WITH_FEATURES, r"\[(debt / income|income / debt)\]"),
        (lambda X: X.age.between(40, 70), WITH_FEATURES, r"\[abs\(age - 5.\)\]"),
        (lambda X: np.digitize(X.age, [42, 66]), GATES, r"where.*where"),
    ],
    ids=["column", "category", "gaps go low", "gaps go high", "ratio", "band", "nested"],
)
def test_a_planted_gate_is_found_and_pays_on_new_rows(chooses, operators, condition):
    (X, y), (new, truth) = instruments(chooses, 1000), instruments(chooses, 1000, seed=1)
    plain, gated = (composite(o, generations=15).fit(X, y) for o in ([ADD], operators))
    assert re.search(condition, gated.formulas_[1])
    areas = [roc_auc_score(truth, model.predict_proba(new)[:, 1]) for model in (plain, gated)]
    assert areas[1] > areas[0] + 0.08
    assert gated.auch(new, truth) == pytest.approx(areas[1], abs=0.01)


def test_a_users_own_feature_can_be_the_gate():
    norm = Operator("norm", "hypot({0}, {1})", takes=[Feature, Feature], returns=Feature)
    X, y = instruments(lambda X: np.hypot(X.debt, X.income) > 31, 1000)
    formula = composite([ADD, WHERE, norm]).fit(X, y).formulas_[1]
    assert re.search(r"\[norm\((debt, income|income, debt)\)\] > 3[01]", formula)


@pytest.mark.parametrize("rows", [12, 60, 300])
def test_without_evidence_the_model_is_the_one_without_gates(rows):
    for seed in range(4):
        X, y = instruments(lambda X: np.arange(rows) % 3, rows, seed)
        assert (
            composite(WITH_FEATURES).fit(X, y).formulas_[1]
            == composite(None).fit(X, y).formulas_[1]
        )


def test_copies_within_a_group_are_no_evidence():
    X, y = instruments(lambda X: np.arange(30) % 3, 30)
    rows = np.arange(30).repeat(20)
    assert "where" in composite(GATES).fit(X.iloc[rows], y[rows]).formulas_[1]
    assert "where" not in composite(GATES).fit(X.iloc[rows], y[rows], groups=rows).formulas_[1]


def test_weights_choose_whose_gate_counts():
    X, y = instruments(lambda X: np.where(X.index < 500, X.age > 60, X.site == "west"), 1000)
    for first, name in (True, "[age]"), (False, "site=west"):
        weights = np.where((X.index < 500) == first, 50, 1)
        model = composite(GATES, generations=0)
        assert name in model.fit(X, y, sample_weight=weights).formulas_[1]


def test_samples_workers_and_engines_give_one_gate(pool):
    X, y = instruments(lambda X: X.age > 60)
    settings = [{"engine": engine} for engine in ENGINES] + [
        {"executor": pool, "engine": "numexpr"}
    ]
    (formula,) = {composite(GATES, sample_size=200, **s).fit(X, y).formulas_[1] for s in settings}
    assert "[age] > 60" in formula


def test_a_resumed_search_ends_as_an_unbroken_one(tmp_path, caplog):
    X, y = instruments(lambda X: X.debt > X.income)
    composite(WITH_FEATURES, generations=2, checkpoint=tmp_path).fit(X, y)
    resumed = composite(WITH_FEATURES, generations=6, checkpoint=tmp_path).fit(X, y)
    whole = composite(WITH_FEATURES, generations=6).fit(X, y)
    assert "Resuming" in caplog.text
    assert "where" in whole.formulas_[1]
    assert (resumed.formulas_[1], resumed.history_) == (whole.formulas_[1], whole.history_)


def test_gates_for_three_classes_are_saved_and_drawn(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(500), "b": rng.random(500), "age": rng.integers(20, 91, 500)})
    y = np.digitize(np.where(X.age > 50, X.a, X.b), [1 / 3, 2 / 3])
    components = {name: KMeanClassifier(15, distance=name) for name in "ab"}
    model = CompositeClassifier(components, operators=WITH_FEATURES, **QUICK).fit(X, y)
    assert [formula.split(",")[0] for formula in model.formulas_.values()] == 3 * [
        "where([age] > 50"
    ]
    assert model.score(X, y) > 0.9
    save(model, tmp_path / "gated.json")
    again, X.loc[:9, "age"] = load(tmp_path / "gated.json"), np.nan
    assert (again.formulas_, again.operators) == (model.formulas_, WITH_FEATURES)
    assert np.array_equal(again.predict_proba(X), model.predict_proba(X))
    assert np.array_equal(model.predict_proba(X), model.predict_proba(X.fillna(20)))
    assert {"where", ">", "50"} <= {text.get_text() for text in report.plot_trees(again).texts}
    plt.close("all")


@pytest.mark.parametrize(
    "options",
    [
        {"operators": [WHERE]},
        {"operators": [ADD, *FEATURE_OPERATORS]},
        {"operators": GATES, "recipe": "paper"},
    ],
)
def test_operators_that_make_no_gates_are_refused(options):
    with pytest.raises(ValueError, match=r"as in \[ADD, WHERE\]"):
        CompositeClassifier(**options).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
