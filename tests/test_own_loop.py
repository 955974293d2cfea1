"""One fitness for any table, target and rule; and the estimators that its trees become."""

import pickle
from random import Random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from evoknn import (
    Difference,
    DistanceTreeRegressor,
    KMeanClassifier,
    KMeanRegressor,
    Signal,
    load,
    save,
)
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.evolution import ProcessMap, Variation, evolve
from evoknn.expression import TreeVariation

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.random(80), "noise": 1000 * RNG.random(80)})
X["colour"] = RNG.choice(["red", "green", "blue"], 80)
AMOUNT = 4 * X["size"] + (X["colour"] == "red") + RNG.normal(0, 0.1, 80)
LABEL = np.where(AMOUNT > 2.3, "high", "low")
GAPPY = X.assign(noise=X["noise"].mask(X.index % 7 == 0))


def evolved(fitness, **own):
    edits, rng = TreeVariation(fitness.pset, max_operators=5, max_depth=4), Random(0)
    first, vary = [edits.grow(rng) for _ in range(16)], Variation(edits.crossover, edits.mutate)
    return evolve(first, fitness, vary, generations=3, random_state=rng, **own)


@pytest.mark.parametrize("rule", ["mean", "vote"])
def test_on_a_frame_it_predicts_as_the_estimator_does_in_the_same_folds(rule):
    fitness = KMeanFitness(X, LABEL, rule=rule, cv=KFold(4))
    tree = fitness.pset.parse("mean(4 * size, colour, 0.001 * noise)")
    expected = cross_val_predict(clone(fitness.to_estimator(tree)), X, LABEL, cv=KFold(4))
    assert fitness.predict(tree).tolist() == expected.tolist()
    assert fitness(tree) == (np.mean(expected == LABEL),)


@pytest.mark.parametrize("rule", [None, "kernel"])
def test_a_number_is_scored_by_r2_out_of_fold(rule):
    fitness = KMeanFitness(GAPPY, AMOUNT, rule=rule, random_state=0)
    good, bad = map(fitness.pset.parse, ["mean(4 * size, colour)", "noise"])
    assert fitness(good)[0] == pytest.approx(r2_score(AMOUNT, fitness.predict(good)))
    assert fitness(bad)[0] < 0.1 < 0.8 < fitness(good)[0]
    with pytest.raises(ValueError, match="no probabilities"):
        fitness.predict_proba(good)


def test_a_few_whole_numbers_are_classes_unless_the_rule_or_scoring_says_not():
    stars = AMOUNT.round()
    assert KMeanFitness(X, stars).classes is not None
    assert KMeanFitness(X, stars, rule="plane").classes is None
    assert KMeanFitness(X, stars, rule="kernel", scoring="r2").classes is None


@pytest.mark.parametrize("y", [LABEL, AMOUNT])
@pytest.mark.parametrize("rule", [None, "kernel"])
def test_the_best_individual_becomes_a_model_that_is_saved(y, rule, tmp_path):
    fitness = KMeanFitness(GAPPY, y, rule=rule, scale=True, random_state=0)
    result = evolved(fitness)
    save(model := fitness.to_estimator(result.best), tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(GAPPY, y) == model.score(GAPPY, y) > 0.8
    assert min(result.logbook.select("size")) >= 1


def test_scaling_is_written_into_the_formula():
    fitness = KMeanFitness(X, LABEL, scale=True)
    model = fitness.to_estimator(fitness.pset.parse("mean(size, noise)"))
    Z = (X[["size", "noise"]] / X[["size", "noise"]].std(ddof=0)).to_numpy()
    assert_allclose(model.pairwise(X), np.abs(Z[:, None] - Z).mean(axis=2), rtol=0.01)


def test_a_set_of_ones_own_takes_a_frame_of_categories_and_a_tree_for_each_class():
    pset = DistanceSet(X.columns)
    fitness, trees = KMeanFitness(GAPPY, LABEL, pset), pset.parse_each(["size", "colour"])
    assert fitness.pset is pset
    assert fitness.to_estimator(trees).formulas_ == {"high": "size", "low": "colour"}
    with pytest.raises(ValueError, match="either a pset or differences"):
        KMeanFitness(X, LABEL, pset, differences={})


def test_signals_and_functions_are_scored_alike_in_workers(pool):
    waves = np.sin(np.outer(1 + (LABEL == "high"), np.arange(16)) + RNG.random((80, 1)))
    table = pd.DataFrame(waves).add_prefix("t").assign(colour=X["colour"])
    unshared = Difference(function=lambda a, b: len(set(a) ^ set(b)))
    own = {"columns": {"wave": Signal("t*")}, "differences": {"colour": unshared}}
    fitness = KMeanFitness(table, LABEL, **own, random_state=0)
    assert fitness(tree := fitness.pset.parse("dtw(diff(wave), 0.1)")) == (1,)
    assert fitness.to_estimator(tree).score(table, LABEL) == 1
    with ProcessMap(executor=pool) as pmap:
        assert evolved(fitness, map=pmap).logbook == evolved(fitness).logbook


def test_a_pickled_fitness_scores_without_scikit_learn(run_script, tmp_path):
    fitness = KMeanFitness(X, LABEL, engine="numexpr")
    (tmp_path / "fitness").write_bytes(pickle.dumps(fitness))
    done = run_script("""
        import pathlib, pickle, sys
        fitness = pickle.loads(pathlib.Path("fitness").read_bytes())
        print(fitness(fitness.pset.parse("size")), {"sklearn", "pandas"} & sys.modules.keys())
    """)
    assert done.stdout == f"{fitness(fitness.pset.parse('size'))} set()\n"


def test_the_estimator_has_the_rows_that_were_scored_though_the_table_has_changed():
    fitness = KMeanFitness(table := X.copy(), LABEL)
    table["size"] = 0.0
    expected = KMeanClassifier(distance="size").fit(X, LABEL).predict_proba(X)
    assert_allclose(fitness.to_estimator(fitness.pset.parse("size")).predict_proba(X), expected)


@pytest.mark.parametrize("rule", ["plane", "kernel"])
def test_a_regressor_with_a_learned_formula_predicts_as_the_tree_that_learned_it(rule):
    tree = DistanceTreeRegressor(rule=rule, generations=1, random_state=0).fit(X[:60], AMOUNT[:60])
    same = KMeanRegressor(distance=tree.formulas_, rule=rule).fit(X[:60], AMOUNT[:60])
    assert_allclose(same.predict(X[60:]), tree.predict(X[60:]), atol=0.05 * (rule == "kernel"))


def test_a_regressor_takes_one_formula_and_a_rule_for_numbers():
    with pytest.raises(ValueError, match="or a formula, not"):
        KMeanRegressor(distance=["size", "noise"]).fit(X, AMOUNT)
    with pytest.raises(ValueError, match="'plane', 'kernel'"):
        KMeanRegressor(rule="vote").fit(X, AMOUNT)
