"""Seeing a run, and varying it: histories, the public searches, and a composite's scoring."""

import pickle
from functools import partial
from random import Random, getstate

import numpy as np
import pytest
from deap import gp
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB

from evoknn import CompositeClassifier, DistanceTreeClassifier, auch, load, save
from evoknn.combiner.scoring import Criterion
from evoknn.distance import KMeanFitness
from evoknn.evolution import GP, MOVES, GroupingGA, Refine, Variation, evolve
from evoknn.expression.nodes import Variable
from evoknn.roc import roc_curve

X, y = make_classification(90, 5, n_informative=3, n_redundant=0, random_state=0)
DEAPS = {"mate": gp.cxOnePoint, "mutate": [gp.mutUniform, gp.mutNodeReplacement, gp.mutShrink]}
SEARCHES = [GP(mutation=0.5), GP(**DEAPS, mutation=0.5), GroupingGA(groups=2), Refine(elite=0)]


def tree(search, **own):
    usual = {"generations": 4, "population_size": 10, "per_class": False, "random_state": 0}
    return DistanceTreeClassifier(search=search, **usual | own)


def populations(search, **own):
    """Each generation's trees, and the fitted model."""
    seen = []
    watch = [lambda state: seen.append([trees[0] for trees in state.population])]
    return seen, tree(search, callbacks=watch, scale=False, **own).fit(X, y)


def leaves(tree):
    return sum(isinstance(node, Variable) for node in tree)


def test_the_history_describes_the_population_that_callbacks_see():
    seen, model = populations(GP(mutation=0.5), scoring="accuracy", cv=KFold(5), k=3)
    fitness = KMeanFitness(X, y, cv=KFold(5))
    for trees, record in zip(seen, model.history_, strict=True):
        guesses = [fitness.predict(each) for each in trees]
        scores = [np.mean(each == y) for each in guesses]
        assert (record["max"], record["avg"]) == pytest.approx((max(scores), np.mean(scores)))
        assert record["size"] == pytest.approx(np.mean(list(map(leaves, trees))))
        assert record["depth"] == pytest.approx(np.mean([each.height for each in trees]))
        assert record["diversity"] == len(set(map(str, trees))) / 10
        assert record["behaviours"] == len(set(map(tuple, guesses))) / 10
    nevals, evaluations, seconds = model.history_.select("nevals", "evaluations", "seconds")
    assert evaluations == np.cumsum(nevals).tolist()
    assert 0 < seconds[0] < seconds[-1]


@pytest.mark.parametrize(("crossover", "mutation"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_the_rates_decide_the_tries(crossover, mutation):
    history = tree(GP(crossover=crossover, mutation=mutation, elite=2)).fit(X, y).history_
    assert history.select("crossover_tries") == [0] + [8 * crossover] * 4
    assert history.select("mutation_tries") == [0] + [8 * mutation] * 4
    assert (sum(history.select("nevals")) == 10) == (crossover == mutation == 0)


def test_a_success_is_a_child_that_beats_its_parent():
    def to_best(tree, pset):
        return (pset.parse("x0"),)

    def to_worst(tree, pset):
        return (pset.parse("x1"),)

    table = np.column_stack([y + np.linspace(0, 0.1, 90), X[:, 0]])
    first = partial(lambda pset: pset.parse("x1"))
    search = GP(crossover=0, mutation=1, mutate=[to_best, to_worst], init=first)
    record = tree(search, generations=1).fit(table, y).history_[1]
    assert record["to_best_successes"] == record["to_best_tries"] > 0
    assert record["to_worst_successes"] == 0 < record["to_worst_tries"]


def test_a_callback_adds_a_statistic_that_is_saved(tmp_path):
    model = tree("gp", callbacks=[lambda state: {"square": state.generation**2}]).fit(X, y)
    save(model, tmp_path / "model.json")
    for same in model, load(tmp_path / "model.json"):
        assert same.history_.select("square") == [0, 1, 4, 9, 16]
    with pytest.raises(ValueError, match="cannot be named 'max'"):
        tree("gp", callbacks=[lambda state: {"max": 1}]).fit(X, y)


@pytest.mark.parametrize("own", [{}, DEAPS])
def test_no_tree_passes_the_limits(own):
    search = GP(mutation=1, max_depth=2, max_operators=3, init="full", **own)
    trees = [each for population in populations(search)[0] for each in population]
    assert max(each.height for each in trees) == 2
    assert max(len(each) - leaves(each) for each in trees) == 3


def test_the_first_population_is_made_as_asked():
    def first(**own):
        return populations(GP(max_depth=5, **own), generations=0)[0][0]

    assert {each.height for each in first(init="full", init_depth=2)} == {2}
    assert {each.height for each in first(init=partial(gp.genFull, min_=1, max_=1))} == {1}
    assert len({each.height for each in first(init="half_and_half", init_depth=4)}) > 1


def test_the_elite_survives_and_without_one_the_best_can_be_lost():
    search = GP(crossover=0, mutation=1, mutate="subtree", tournament_size=1)
    kept, lost = (
        np.diff(
            tree(clone(search).set_params(elite=n), generations=8).fit(X, y).history_.select("max")
        )
        for n in (1, 0)
    )
    assert kept.min() >= 0 > lost.min()


def test_a_size_penalty_shrinks_the_trees_of_gp():
    sizes = [tree("gp", size_penalty=own).fit(X, y).history_[-1]["size"] for own in (None, 20)]
    assert sizes[1] < sizes[0]


def test_the_default_search_makes_only_the_moves_that_it_is_given():
    history = tree(Refine(moves=["cut", gp.mutShrink]), generations=2).fit(X, y).history_
    assert {name for name in history[-1] if "_tries" in name} == {"cut_tries", "mutShrink_tries"}
    usual, named = (tree(search).fit(X, y) for search in ("refine", Refine(moves=list(MOVES))))
    assert usual.history_ == named.history_


@pytest.mark.parametrize("search", SEARCHES, ids=range(len(SEARCHES)))
def test_a_seed_fixes_a_run_whatever_the_workers_and_however_it_is_stopped(search, pool, tmp_path):
    before, whole = getstate(), tree(search).fit(X, y)
    tree(search, generations=2, checkpoint=tmp_path).fit(X, y)
    for own in {"executor": pool}, {"checkpoint": tmp_path}:
        other = tree(search, **own).fit(X, y)
        assert (other.formulas_, other.history_) == (whole.formulas_, whole.history_)
    assert len(list(tmp_path.iterdir())) == 1
    assert getstate() == before


def test_other_settings_are_another_checkpoint(tmp_path):
    for search in GP(), GP(crossover=0.5), GP(mutate=gp.mutShrink), GP(mutate=gp.mutInsert):
        tree(search, generations=1, checkpoint=tmp_path).fit(X, y)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_searchs_settings_work_in_a_grid_and_survive_copies_and_files(tmp_path):
    grid = GridSearchCV(tree(given := GP(max_depth=2)), {"search__crossover": [0.0]}, cv=2)
    model = grid.fit(X, y).best_estimator_
    assert sum(model.history_.select("crossover_tries")) == 0 < given.crossover
    save(model, tmp_path / "model.json")
    for same in clone(model), pickle.loads(pickle.dumps(model)), load(tmp_path / "model.json"):
        assert repr(same.search) == "GP(crossover=0.0, max_depth=2)"
    with pytest.raises(ValueError, match="search is 'gp', which has no parameters"):
        tree("gp").set_params(search__crossover=0.5)


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        (GP(crossover=2), "crossover"),
        (GP(mutation=-1), "mutation"),
        (GP(mutate="flip"), "mutate"),
        (GP(init="ramped"), "init"),
        (GP(max_depth=0), "max_depth"),
        (GP(elite=10), "no room beside an elite of 10"),
        (GroupingGA(crossover="high"), "crossover"),
        (Refine(moves=["jump"]), "A move"),
        (Refine(moves=[]), "moves must be a list"),
    ],
)
def test_a_bad_setting_is_named(search, cause):
    with pytest.raises(ValueError, match=cause):
        tree(search).fit(X, y)


def composite(**own):
    usual = {"generations": 2, "population_size": 12, "random_state": 0}
    return CompositeClassifier([LogisticRegression(), GaussianNB()], **usual | own)


@pytest.mark.parametrize("seed", range(5))
def test_a_composites_scorings_are_scikit_learns(seed):
    rng = Random(seed)
    output = np.array([round(rng.gauss(label, 1), 1) for label in y])
    curve, positive = roc_curve(y == 1, output)[0], y == 1
    for criterion, expected in [
        (Criterion("auc"), roc_auc_score(y, output)),
        (Criterion("auch"), auch(y, output)),
        (Criterion(roc_auc_score), roc_auc_score(y, output)),
        (Criterion("partial_auc"), roc_auc_score(y, output, max_fpr=0.1)),
        (Criterion("partial_auc", 0.3), roc_auc_score(y, output, max_fpr=0.3)),
        (Criterion("partial_auc", None, 0.8), roc_auc_score(1 - y, -output, max_fpr=0.2)),
    ]:
        assert criterion(curve, positive, output, None) == pytest.approx(expected)


def test_a_composite_evolves_for_its_scoring_by_its_search(pool):
    def backwards(y, output):
        return roc_auc_score(y, -output)

    search = GP(crossover=0, mutation=1, mutate=["point", gp.mutUniform])
    alone, shared = (
        composite(search=search, scoring=backwards, **own).fit(X, y)
        for own in ({}, {"executor": pool})
    )
    assert (alone.formulas_, alone.history_) == (shared.formulas_, shared.history_)
    assert sum(alone.history_.select("crossover_tries")) == 0
    assert sum(alone.history_.select("mutUniform_tries")) > 0
    assert alone.formulas_ != composite(search=search).fit(X, y).formulas_


def test_a_composite_of_three_classes_has_a_history_for_each():
    model = composite(scoring="partial_auc").fit(*load_iris(return_X_y=True))
    assert model.history_.select("label") == [0] * 3 + [1] * 3 + [2] * 3
    assert min(model.history_.select("size")) >= 1


@pytest.mark.parametrize(
    ("own", "cause"),
    [({"scoring": "f1"}, "scoring must be"), ({"search": Refine()}, "must be a GP")],
)
def test_a_composites_bad_setting_is_named(own, cause):
    with pytest.raises(ValueError, match=cause):
        composite(**own).fit(X, y)


def test_a_variation_that_changes_nothing_never_succeeds():
    def idle(tree):
        return tree

    history = tree(GP(mutate=[idle, "subtree"], mutation=1)).fit(X, y).history_
    assert sum(history.select("idle_tries")) > 0 == sum(history.select("idle_successes"))
    assert sum(history.select("crossover_successes")) > 0


def test_setting_a_searchs_parameter_spares_the_object_that_was_given():
    model = tree(shared := GP()).set_params(search__crossover=0.1)
    assert (model.search.crossover, shared.crossover) == (0.1, 0.9)


def test_a_callback_cannot_overwrite_a_statistic_of_ours():
    with pytest.raises(ValueError, match="cannot be named 'size'"):
        tree(GP()).set_params(callbacks=[lambda state: {"size": -1}]).fit(X, y)


def test_a_mutation_that_works_in_place_gets_its_successes():
    def grow(genes, rng):
        genes.append(1)
        return genes

    vary = Variation(lambda first, second, rng: (first, second), grow)
    logbook = evolve([[1] for _ in range(6)], len, vary, generations=2, random_state=0).logbook
    assert logbook.select("mutation_successes") == logbook.select("mutation_tries") == [0, 5, 5]
