"""The one way to learn a distance: for a tree, a region, or a member of a forest."""

from collections.abc import Callable, Iterable
from random import Random
from typing import Any, TypeAlias

from ..common import Integers
from ..evolution.budget import Budget
from ..evolution.learner import Learner
from ..evolution.loop import new_logbook
from ..evolution.search import Search
from ..training import TrainingSet
from .fitness import Fitness, GenomeFitness
from .front import Front
from .model import DistanceModel, SearchRecord
from .operators import deviation
from .refinement import Candidate
from .scaling import Spread, column_spreads
from .task import Task
from .tuning import Tuner

# From a tuner, a generator and the price of a leaf, ever better lists of starts, the best first.
FindStarts: TypeAlias = Callable[[Tuner, Random, float], Iterable[list[Candidate]]]


def learn_distance(
    data: TrainingSet,
    task: Task,
    learner: Learner[Any],
    budget: Budget,
    *,
    find_starts: FindStarts | None = None,
    spread: Spread | None = deviation,
    size_penalty: float = 0,
    rows: Integers | None = None,
) -> DistanceModel:
    """Tune some starts, evolve from them, and make a model of the winner.

    Features are divided by their `spread`. A leaf costs `size_penalty` rows' worth of the score.
    If `rows` are given, only those are scored, though the model holds them all.
    """
    pset = learner.pset
    spreads = None if spread is None else column_spreads(data.X, pset, spread)
    fitness = Fitness.of(data, pset, task)
    fitness = fitness if rows is None else fitness.on(rows)

    rng = Random(f"{budget.seed}/k")
    tuner = Tuner(fitness.on(fitness.data.sample(budget.sample_size, rng)), spreads)
    price = size_penalty / len(tuner.fitness.data)
    tuned: list[Candidate] = []
    with budget.interruptible():
        for tuned in find_starts(tuner, rng, price) if find_starts else ():  # noqa: B007
            if not budget.seconds_left:
                break
    starts = [learner.from_start(start) for start in tuned]

    k = tuned[0].k if tuned else tuner.untuned_k()
    objective = GenomeFitness(learner, fitness, spreads, k, price)
    outcome = Search(learner, objective, fitness.data.strata, budget).run(starts)
    budget.require(outcome or starts)

    def make_model() -> DistanceModel:
        genome = outcome.genome if outcome else starts[0]
        trees, k = objective.trees(genome), objective.k(genome)
        others = [*(outcome.contenders if outcome else ()), *starts]
        record = SearchRecord(
            history=outcome.evolution.logbook if outcome else new_logbook(),
            fitness=(outcome.score if outcome else objective(genome))[0],
            front=Front(tuner.fitness, trees, k, list(map(objective.trees, others))),
            genome=genome,
            last_generation=outcome.evolution if outcome else None,
        )
        return DistanceModel(data, pset, trees, k, task, record).calibrated()

    return budget.finish(make_model)
