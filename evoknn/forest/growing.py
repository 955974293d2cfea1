"""Grow a forest: learn a distance for each member, in parallel, and give each its share."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from deap.tools import Logbook
from threadpoolctl import threadpool_limits

from ..common import Floats
from ..distance import WEIGHT, DistanceSet
from ..distance.learning import learn_distance, task_of_run
from ..distance.model import SearchRecord
from ..distance.refinement import Candidate, Refinement
from ..distance.starts import random_starts
from ..distance.task import Task
from ..distance.tuning import Tuner, WeightedMean
from ..evolution.budget import Budget
from ..evolution.checkpoint import Checkpoint
from ..evolution.loop import Limits, stops
from ..evolution.progress import progress_bar
from ..fused import choose_engine
from ..training import TrainingSet
from .members import Plan, Planner
from .model import ForestModel, Member

_PROBE_ROWS = 64
_HURRIED_LEAVES = 32
_LEAST_SECONDS = 1  # for the first member, however little time is left
_JUDGED_ROWS = 2000  # enough to weigh the members
_TOLERANCE = 2  # standard errors behind the best, at which a member's share falls to 1 / e
_SLIGHTEST = 0.01  # of the best one's share: less does not repay the time of asking


def grow_forest(
    data: TrainingSet, pset: DistanceSet, task: Task, size: int, cv: Any, budget: Budget
) -> ForestModel:
    """Grow `size` members, or as many as there is time for."""
    began, limits = monotonic(), budget.limits
    # The engine is settled here, so that every worker uses the same.
    settled = replace(task, engine=choose_engine(task.engine), calibration_rows=_JUDGED_ROWS)
    rows = task_of_run(task, budget).with_folds(data, pset, cv, Random(budget.seed))
    planner = Planner(rows, pset, budget.sample_size)
    if limits.max_time is not None:
        # Not `budget.seconds_left`: a member's own budget keeps back the time to make its model.
        left = limits.max_time - (monotonic() - began)
        limits = replace(limits, max_time=max(left, _LEAST_SECONDS))
    grow = _Grower(planner, settled, budget.population_size, limits)
    jobs = [(number, budget.checkpoint.detach(number)) for number in range(size)]
    grown: list[_Grown] = []
    with (
        budget.interruptible(),
        threadpool_limits(1),  # so that threads that set it too cannot undo one another
        closing(budget.workers.stream(grow, jobs, singly=True)) as results,
        progress_bar("growing", "member", budget.verbose, size) as show,
    ):
        for number, result in enumerate(results):
            grown.append(result)
            if result.saved is None:
                break
            budget.checkpoint.update(number, result.saved.copy)
            show(len(grown), max(each.search.history[-1]["max"] for each in grown))
            last_generation = budget.require(result.search.last_generation)
            if stops(budget.callbacks, last_generation) or not budget.seconds_left:
                break
    budget.require(grown)

    def make_model() -> ForestModel:
        history, members = Logbook(), []
        for number, (member, _, search, _) in enumerate(grown):
            history.extend({"member": number, **record} for record in search.history)
            own_task = replace(member.distance.task, engine=task.engine)
            members.append(replace(member, distance=replace(member.distance, task=own_task)))
        return ForestModel(data, pset, members, weigh(np.array([g.errors for g in grown])), history)

    return budget.finish(make_model)


def weigh(errors: Floats) -> Floats:
    """Each member's share, given `errors` by member and row.

    Members that the rows cannot tell from the best count alike, and clearly worse ones fade. So a
    small table averages many, and a large one picks few.
    """
    behind = errors - errors[errors.mean(axis=1).argmin()]
    standard_error = np.sqrt(np.mean(behind**2) / behind.shape[1]) or 1
    weights = np.exp(-behind.mean(axis=1) / standard_error / _TOLERANCE)
    weights[weights < _SLIGHTEST] = 0
    return np.asarray(weights / weights.sum())


class _Grown(NamedTuple):
    member: Member
    errors: Floats  # of some training rows, each held out
    search: SearchRecord
    saved: dict[str, Any] | None  # for the checkpoint; None if the time ran out


@dataclass(frozen=True)
class _Grower:
    """The work that a worker process is sent."""

    planner: Planner
    task: Task
    population_size: int
    limits: Limits

    def __call__(self, number: int, checkpoint: Checkpoint) -> _Grown:
        """Member `number`, whose seed and earlier progress are in a `checkpoint` of its own."""
        # Only the first has a deadline. If it ends in time, the others are about as quick.
        limits = replace(self.limits, max_time=None) if number else self.limits
        # Linear algebra rounds differently on more threads, and the model must not depend on them.
        with (
            threadpool_limits(1),
            Budget(self.population_size, limits, None, checkpoint) as budget,
        ):
            if saved := checkpoint.saved(0):
                return self._grow(Plan.from_json(saved["plan"], self.planner.ranks), budget)
            return self._grow(self.planner.draw(number, Random(checkpoint.seed)), budget)

    def _grow(self, plan: Plan, budget: Budget) -> _Grown:
        whole, task = self.planner.data, self.task
        data = plan.view.of(whole)
        learner = Refinement(plan.view.vocabulary(self.planner.pset), task.ks)
        relevance = self.planner.relevance[plan.view.columns]
        start = partial(_start, plan, relevance, budget.limits.max_time is not None)
        model = learn_distance(data, task, learner, budget, find_starts=start, rows=plan.rows)
        probe = data.X[:: math.ceil(len(data) / _PROBE_ROWS)]
        reach = float(model.distances(probe, probe, None).mean()) or 1
        bare = replace(model, data=data.emptied(), search=None, errors=model.errors[:0])
        member, search = Member(plan.view, bare, reach), budget.require(model.search)
        if not budget.seconds_left:
            return _Grown(member, model.errors, search, None)
        saved = budget.require(budget.checkpoint.saved(0)) | {"plan": plan.to_json()}
        return _Grown(member, model.errors, search, saved)


def _start(
    plan: Plan, relevance: Floats, has_deadline: bool, tuner: Tuner, rng: Random, price: float
) -> Iterator[list[Candidate]]:
    """A member's one start: the weighted mean of its plan, tuned."""
    count, width = len(tuner.fitness.data.labels) or 1, len(tuner.pset.features)
    if plan.power is None or plan.weights is None:
        yield random_starts(tuner, count, rng)
        return
    has_weights, tuner = WEIGHT in tuner.pset.operators, replace(tuner, emphasis=plan.emphasis)
    weights = plan.weights if has_weights else np.ones(width)
    mean = WeightedMean.of_columns(plan.power, tuner.pset, range(width), weights, count)
    mean = tuner.with_best_k(mean, is_first=True)
    if has_weights and has_deadline:
        # In case the time runs out, the columns' relevance stands in for tuning.
        guess = np.append(relevance / relevance.mean(), weights[len(relevance) :])
        yield [replace(mean, weights=guess[None]).heaviest(_HURRIED_LEAVES).candidate]
    if has_weights:
        mean = tuner.with_best_k(tuner.tune(mean))
    yield [mean.heaviest(width).candidate]
