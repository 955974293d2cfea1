"""Selections and learners of the user's choosing, and the tree for numbers."""

import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from deap import tools
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import (
    CompositeClassifier,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Operator,
    load,
    report,
    save,
)
from evoknn.cli import main
from evoknn.distance import POWER_MEANS, DistanceSet, KMeanFitness
from evoknn.evolution import Learner, Tournament
from evoknn.evolution.selection import find_selection
from evoknn.expression import TreeVariation

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # or workers would import this file

QUICK = {"population_size": 10, "generations": 7, "random_state": 0}
tree = partial(DistanceTreeClassifier, size_penalty=0, **QUICK)
composite = partial(CompositeClassifier.paper, (3,), **QUICK)


class Nudge(Learner):
    def vary(self, parents, rng):
        self.memory["calls"] = self.memory.get("calls", 0) + 1
        edit = partial(TreeVariation(self.pset).point_mutation, rate=1 / (2 + self.memory["calls"]))
        return [[edit(tree, rng) for tree in trees] for trees in parents]


class Subset(Learner):
    """A genome of another kind: the set of columns in a plain mean."""

    def from_start(self, start):
        return frozenset(node.index for node in start.trees[0] if node in self.pset.variables)

    def vary(self, parents, rng):
        return [p ^ {rng.randrange(len(self.pset.features))} or p for p in parents]

    def trees(self, genome):
        leaves = ", ".join(self.pset.variables[column].format() for column in sorted(genome))
        return [self.pset.parse(f"mean({leaves})")]

    def to_json(self, genome):
        return sorted(genome)

    def from_json(self, saved):
        return frozenset(saved)


SEARCHES = {
    "nsga2": partial(tree, selection="nsga2"),
    "lexicase on samples": partial(tree, selection="lexicase", sample_size=80),
    "spea2 on samples": partial(tree, selection=tools.selSPEA2, sample_size=80),
    "random function": partial(tree, selection=partial(tools.selTournament, tournsize=2)),
    "composite": partial(composite, selection="nsga2"),
    "regressor": partial(DistanceTreeRegressor, selection="lexicase", **QUICK),
    "learner": partial(tree, search=Nudge()),
    "genome": partial(tree, search=Subset(), selection="nsga2"),
}


@pytest.mark.parametrize("make", SEARCHES.values(), ids=SEARCHES)
def test_seeds_workers_and_checkpoints_hold(make, wine, pool, tmp_path, caplog):
    make, wine = partial(make, population_size=5, generations=6), (wine[0].iloc[:, :4], wine[1])

    def outcome(**options):
        model = make(**options).fit(*wine)
        return model.formulas_, list(model.history_)

    def generators():
        return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before, expected = generators(), outcome()
    assert generators() == before
    random.random()
    with ThreadPoolExecutor(2) as threads:
        outcome(checkpoint=tmp_path, generations=4, executor=threads)
    assert outcome(checkpoint=tmp_path, executor=pool) == expected
    assert "saved at generation 4" in caplog.text
    assert outcome(random_state=1, generations=2)[1] != expected[1][:3]


@pytest.mark.parametrize(
    "select",
    [
        tools.selBest,
        tools.selWorst,
        tools.selRandom,
        tools.selRoulette,
        tools.selStochasticUniversalSampling,
        tools.selLexicase,
        tools.selAutomaticEpsilonLexicase,
        tools.selTournamentDCD,
        partial(tools.selNSGA2, nd="log"),
        partial(tools.selNSGA3, ref_points=tools.uniform_reference_points(2)),
        partial(tools.selDoubleTournament, fitness_size=3, parsimony_size=1.4, fitness_first=True),
        Tournament(5),
    ],
)
def test_any_of_deaps_selections_keeps_the_best_and_copes_with_invalid_trees(select, wine):
    seen, operators = [], [*POWER_MEANS, Operator("minus", "{0} - {1}")]
    model = DistanceTreeClassifier.thesis(operators=operators, selection=select, **QUICK)
    model.set_params(callbacks=[seen.append], per_class=False).fit(*wine)
    assert (-np.inf,) in seen[0].scores
    assert {len(state.population) for state in seen} == {10}
    assert model.history_.select("max") == sorted(model.history_.select("max"))


def test_a_function_sees_each_score_size_tree_and_error(wine):
    seen = []
    options = {"k": 3, "cv": "loo", "per_class": False, "generations": 1, "scoring": "brier"}
    tree(selection=lambda found, k: seen.extend(found) or found[:k], **options).fit(*wine)
    pset = DistanceSet(wine[0].columns)
    fitness = KMeanFitness(*wine, pset, k=3, cv="loo", scoring="brier")
    assert len(seen) == 10
    for individual in seen:
        (shared,) = individual.trees
        leaves = sum(node in pset.variables for node in shared)
        assert individual.fitness.values == pytest.approx((fitness(shared)[0], leaves))
        assert individual.fitness.weights == (1, -1)
        errors = (fitness.predict_proba(shared) - np.eye(3)[wine[1]]) ** 2
        assert sorted(individual.errors) == pytest.approx(sorted(errors.sum(axis=1) / 2))


def test_nsga2_keeps_those_that_none_beats_on_both_score_and_size():
    pairs = [(0.5, 5), (0.9, 9), (0.6, 9), (0.4, 1), (0.3, 2), (0.7, 4), (0.1, 8)]
    population = SimpleNamespace(scores=[p[:1] for p in pairs], sizes=[p[1] for p in pairs])
    survivors, parents = find_selection("nsga2", 3)(population, Random(0))
    assert (survivors[0], set(survivors), set(parents), len(parents)) == (1, *[{1, 3, 5}] * 2, 4)


def test_lexicase_breeds_specialists_and_not_the_best_on_average():
    errors = np.array([[0, 9], [9, 0], [4, 4], *[[4.5, 4.5]] * 197])
    population = SimpleNamespace(scores=[(-row.sum(),) for row in errors], errors=errors)
    population.errors = errors + np.random.default_rng(0).random(errors.shape) / 100
    survivors, parents = find_selection("lexicase", 3)(population, Random(0))
    assert (survivors, set(parents)) == ([2], {0, 1})
    assert parents.count(0) == pytest.approx(100, abs=20)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (composite(selection="lexicase"), "lexicase"),
        (tree(selection="nsga"), "selection must be one of"),
        (tree(selection=tools.selTournament), "tournsize.*partial"),
        (tree(selection=lambda found, k: [0, 1]), "selection must return"),
        (tree(search=Nudge), "an instance of .* another Learner"),
    ],
)
def test_a_bad_selection_or_search_names_its_cause(model, reason, wine):
    with pytest.raises(ValueError, match=reason):
        model.fit(*wine)


def test_a_genome_that_a_checkpoint_would_garble_is_refused_at_once(wine, tmp_path):
    class Forgetful(Subset):
        to_json, from_json = Learner.to_json, Learner.from_json

    tree(search=Forgetful()).fit(*wine)
    with pytest.raises(ValueError, match="Forgetful's from_json to undo its to_json"):
        tree(search=Forgetful(), checkpoint=tmp_path).fit(*wine)


def test_a_learner_gets_the_tuned_start_a_front_plots_and_files(wine, tmp_path):
    X, y = wine
    learner = Nudge()
    model, default = tree(search=learner).fit(X, y), tree(generations=0).fit(X, y)
    assert model.history_[0]["max"] == pytest.approx(default.history_[0]["max"], abs=0.003)
    assert vars(learner) == {}
    assert model.select(2).size_ == 2
    assert report.plot_front(model).lines
    with pytest.warns(UserWarning, match="leaves out search"):
        save(model, tmp_path / "model.json")
    for same in (
        load(tmp_path / "model.json"),
        KMeanClassifier(model.k_, distance=model.formulas_).fit(X, y),
    ):
        assert (same.predict_proba(X + 0.1) == model.predict_proba(X + 0.1)).all()


@parametrize_with_checks([DistanceTreeRegressor(generations=1, population_size=2, random_state=0)])
def test_the_regressor_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_regressor_finds_the_features_and_beats_a_random_forest():
    X, y = make_friedman1(900, 10, noise=0.5, random_state=0)
    model = DistanceTreeRegressor(generations=2, random_state=0).fit(X[:400], y[:400])
    forest = RandomForestRegressor(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > forest.score(X[400:], y[400:]) + 0.05
    leaves = {node.name for node in DistanceSet(10).parse(model.formulas_) if node.name[0] == "x"}
    assert leaves == {"x0", "x1", "x2", "x3", "x4"}
    assert model.select(1).formulas_ in model.front_["formulas"].tolist()


def test_the_command_fits_one_tree_to_a_number(tmp_path, capsys):
    X, y = make_friedman1(200, 5, random_state=0)
    np.savetxt(
        tmp_path / "a.csv", np.c_[X, y], delimiter=",", header="a,b,c,d,e,target", comments=""
    )
    flags = ["--method", "tree", "--generations", "1", "--out", str(tmp_path / "model.json")]
    assert main(["fit", str(tmp_path / "a.csv"), *flags]) == 0
    assert main(["show", str(tmp_path / "model.json"), "--pictures", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count(load(tmp_path / "model.json").formulas_) == 2
    assert (tmp_path / "front.png").exists()


def chosen_by(select, scores):
    """How often each individual is picked to breed, in many generations."""
    population = SimpleNamespace(scores=[(s,) for s in scores], sizes=[1] * len(scores))
    choose, rng = find_selection(select, 3), Random(0)
    firsts = [choose(population, rng).parents[0] for _ in range(1500)]  # the rest may be repeats
    return np.bincount(firsts, minlength=len(scores))


@pytest.mark.parametrize("wheel", [tools.selRoulette, tools.selStochasticUniversalSampling])
@pytest.mark.parametrize("top", [-10, 0, 1])
def test_a_roulette_wheel_favours_the_fitter_below_zero_too(wheel, top):
    scores, seen = [top - step for step in (2, 0, 4, 1, 3)], set()

    def own(individuals, k):
        seen.update(each.fitness.values[0] for each in individuals)
        return wheel(individuals, k)

    for select in wheel, partial(wheel, fit_attr="fitness"), own:
        counts = chosen_by(select, scores)
        assert counts / counts.sum() == pytest.approx(
            np.array([2.8, 4.8, 0.8, 3.8, 1.8]) / 14, abs=0.04
        )
    assert seen == set(scores)


@pytest.mark.parametrize("scores", [[1, 2, 3, 4, 10], [0] * 5, [-3] * 5])
def test_a_roulette_wheel_takes_positive_scores_as_they_are_and_equal_ones_alike(scores):
    counts = chosen_by(tools.selRoulette, scores)
    expected = np.array(scores) / 20 if scores[0] > 0 else np.full(5, 0.2)
    assert counts / counts.sum() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    "y",
    [
        np.linspace(0, 1, 60),
        np.arange(60) * 7,
        np.arange(60) % 9 / 2,
        np.arange(60.0).astype(object),
    ],
)
def test_a_fitness_that_is_asked_for_classes_refuses_a_continuous_target(y):
    X, pset = np.arange(60.0)[:, None], DistanceSet(["x"])
    with pytest.raises(ValueError, match=r"y looks continuous.* use rule='plane'"):
        KMeanFitness(X, y, pset, scoring="accuracy")
    assert KMeanFitness(X, y, pset).classes is None
    assert KMeanFitness(X, np.arange(60.0) // 20, pset).classes.tolist() == [0, 1, 2]
