"""The one way to learn a distance: for a tree, a region, or a member of a forest."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from random import Random
from typing import Any, TypeAlias

from ..common import Integers
from ..evolution.budget import Budget
from ..evolution.learner import Learner
from ..evolution.loop import new_logbook, statistics
from ..evolution.search import Search
from ..evolution.selection import Score
from ..training import TrainingSet
from .breeding import Breeding
from .evidence import Evidence, favourites_of
from .fitness import Fitness, GenomeFitness
from .front import Entry, find_front, front_of
from .model import DistanceModel, SearchRecord
from .operators import deviation
from .refinement import Candidate
from .scaling import Spread, Spreads
from .starts import short_means
from .task import Task
from .tuning import Tuner

# From a tuner, a generator and the price of a leaf, ever better lists of starts, the best first.
FindStarts: TypeAlias = Callable[[Tuner, Random, float], Iterable[list[Candidate]]]
Finish: TypeAlias = Callable[[DistanceModel], DistanceModel]


def learn_distance(
    data: TrainingSet,
    task: Task,
    learner: Learner[Any],
    budget: Budget,
    *,
    cv: Any = None,
    find_starts: FindStarts | None = None,
    spread: Spread | None = deviation,
    size_penalty: float = 0,
    max_size: int | None = None,
    rows: Integers | None = None,
    with_front: bool = False,
    finish: Finish = DistanceModel.calibrated,
) -> DistanceModel:
    """Tune some starts, evolve from them, and make a model of the winner.

    With no `cv`, the data has its folds already. Features are divided by their `spread`. A leaf
    costs `size_penalty` rows' worth of the score. If `rows` are given, only those are scored.
    `finish` fits the rule that predicts.
    """
    pset, search_task = learner.pset, task_of_run(task, budget)
    scored = data if cv is None else search_task.with_folds(data, pset, cv, Random(budget.seed))
    spreads = None if spread is None else Spreads.measure(scored, pset, spread)
    fitness = Fitness.of(scored, pset, search_task)
    fitness = fitness if rows is None else fitness.on(rows)

    rng = Random(f"{budget.seed}/k")
    sample = Tuner(fitness.on(fitness.data.sample(budget.sample_size, rng)), spreads)
    learner.n_rows = sample.fitness.data.evidence
    favourites = None
    if isinstance(learner, Breeding):
        learner.n_rows /= sample.fitness.data.design_effect
        favourites = favourites_of(sample.fitness, max_size)
    price = size_penalty / learner.n_rows
    k, starts = _begin(learner, sample, find_starts, rng, price, budget)

    def objective_on(tuner: Tuner) -> Evidence | GenomeFitness:
        if isinstance(learner, Breeding):
            return Evidence(learner, tuner, price, max_size, favourites)
        return GenomeFitness(learner, tuner.fitness, spreads, k, price, max_size)

    objective = objective_on(sample if sample.fitness is fitness else Tuner(fitness, spreads))
    shortlist = list({objective.size(start): start for start in reversed(starts)}.values())
    notes = {
        "k": k,
        "starts": list(map(learner.to_json, shortlist if budget.checkpoint.path else ())),
    }
    outcome = Search(learner, objective, fitness.data.strata, budget).run(starts, notes=notes)
    budget.require(outcome or starts)

    def front(genome: Any, score: Score) -> list[Entry]:
        has_every_size = 1 in map(objective.size, shortlist)  # unless tuning was cut short
        if isinstance(learner, Breeding) and has_every_size:
            plain, judge = list(shortlist), objective_on(sample)
            if max_size is None and budget.seconds_left and not budget.interruption:
                with budget.interruptible():
                    timed = replace(sample, check_time=budget.check_time)
                    plain.extend(short_means(timed, len(genome.scales)))
            met = [(start, judge(start)) for start in plain]
            met += learner.fittest_of_each_size(outcome) if outcome else []
            return front_of(met, (genome, score), objective)
        others = [*shortlist, *(outcome.contenders if outcome else ())]
        short = (other for other in others if objective.size(other) <= (max_size or math.inf))
        trees, k = objective.trees(genome), objective.k(genome)
        return find_front(sample.fitness, trees, k, map(objective.trees, short), budget)

    def make_model() -> DistanceModel:
        genome = outcome.genome if outcome else starts[0]
        score = outcome.score if outcome else objective_on(sample)(genome)
        first = [{"gen": 0, "nevals": 1, **statistics([score])}]
        record = SearchRecord(
            history=outcome.evolution.logbook if outcome else new_logbook(first),
            fitness=score[0],
            front=front(genome, score) if with_front else [],
            genome=genome,
            last_generation=outcome.evolution if outcome else None,
        )
        trees, k = objective.trees(genome), objective.k(genome)
        return finish(DistanceModel(data, pset, trees, k, task, record))

    return budget.finish(make_model)


def task_of_run(task: Task, budget: Budget) -> Task:
    """A search that an earlier release began goes on with the rule that it had."""
    earlier: Callable[[Task], Task] | None = budget.checkpoint.inherited.get("task")
    return earlier(task) if earlier else task


def _begin(
    learner: Learner[Any],
    tuner: Tuner,
    find_starts: FindStarts | None,
    rng: Random,
    price: float,
    budget: Budget,
) -> tuple[int, list[Any]]:
    """The k for genomes that have none of their own, and the starts, the best first."""
    if saved := budget.checkpoint.saved(0):  # tuning again would only spend the time
        return saved.get("k") or tuner.untuned_k(), list(
            map(learner.from_json, saved.get("starts", ()))
        )
    if find_starts is None:
        return tuner.untuned_k(), []
    tuned: list[Candidate] = []
    with budget.interruptible():
        found = find_starts(replace(tuner, check_time=budget.check_time), rng, price)
        for tuned in budget.steps(found, "tuning", "start"):  # noqa: B007
            pass
    return budget.require(tuned)[0].k, list(map(learner.from_start, tuned))
