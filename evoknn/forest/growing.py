"""Grow a forest: learn a distance for each member, in parallel, and give each its share."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from time import monotonic, time
from typing import Any, NamedTuple

import numpy as np
from deap.tools import Logbook

from ..common import Floats
from ..distance import WEIGHT, DistanceSet
from ..distance.breeding import Breeding
from ..distance.learning import learn_distance, task_of_run
from ..distance.model import DistanceModel, SearchRecord
from ..distance.moves import Moves
from ..distance.refinement import Candidate, Refinement
from ..distance.starts import random_starts
from ..distance.task import Task
from ..distance.tuning import Tuner, WeightedMean, tunable_powers
from ..evolution.budget import Budget
from ..evolution.checkpoint import Checkpoint
from ..evolution.loop import Limits, stops
from ..evolution.progress import progress_bar
from ..fused import choose_engine
from ..kernel.blending import blended
from ..kernel.model import KernelModel, centres_within
from ..parallel.threads import one_thread
from ..training import TrainingSet
from .members import Plan, Planner, kind_of, vocabulary
from .model import ForestModel, Member
from .shares import share_out

_HURRIED_LEAVES = 32
_LEAST_SECONDS = 1  # for the first member, however little time is left
_JUDGED_ROWS = 2000  # enough to weigh the members
_SIZE_PENALTY = 0.1  # as a tree's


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
    centres = centres_within(budget.limits.max_time, size * len(rows))
    is_format_1 = bool(budget.checkpoint.inherited)
    grow = _Grower(planner, settled, budget.population_size, limits, centres, is_format_1)
    jobs = [(number, budget.checkpoint.detach(number)) for number in range(size)]
    grown: list[_Grown] = []
    with (
        budget.interruptible(),
        one_thread(),
        closing(budget.workers.stream(grow, jobs, singly=True)) as results,
        progress_bar("growing", "member", budget.verbose, size) as show,
    ):
        for number, result in enumerate(results):
            if result.saved is None:  # cut short, and so of use only for want of any other
                grown = grown or [result]
                break
            grown.append(result)
            budget.checkpoint.update(number, result.saved.copy)
            show(len(grown), max(each.search.history[-1]["max"] for each in grown))
            last_generation = budget.require(result.search.last_generation)
            if stops(budget.callbacks, last_generation) or not budget.seconds_left:
                break
    budget.require(grown)

    def make_model() -> ForestModel:
        history = Logbook()
        for number, each in enumerate(grown):
            history.extend({"member": number, **record} for record in each.search.history)
        shares = share_out([each.errors for each in grown])
        members = [
            each.member.in_forest(task.engine, keeps_kernel=share > 0)
            for each, share in zip(grown, shares.kernels, strict=True)
        ]
        return ForestModel(data, pset, members, shares, history)

    return budget.finish(make_model)


class _FeatureBreeding(Breeding):
    """A member need not be short, so its moves all look for features."""

    moves = (
        Moves.product_for_neighbours,
        Moves.apply_operators,
        Moves.sum_for_neighbours,
        Moves.product_for_classes,
    )


class _Grown(NamedTuple):
    member: Member
    errors: list[Floats]  # by its neighbours and by any kernel, of some rows that are held out
    search: SearchRecord
    saved: dict[str, Any] | None  # for the checkpoint; None if the time ran out


@dataclass(frozen=True)
class _Grower:
    """The work that a worker process is sent."""

    planner: Planner
    task: Task
    population_size: int
    limits: Limits
    most_centres: int
    is_format_1: bool  # a checkpoint of release 0.1.0 goes on by random edits, with no kernels
    began: float = field(default_factory=time)  # by the clock that workers share

    def __call__(self, number: int, checkpoint: Checkpoint) -> _Grown:
        """Member `number`, whose seed and earlier progress are in a `checkpoint` of its own."""
        limits = self.limits
        if number and limits.max_time is not None:  # the first has it all, however late it starts
            left = limits.max_time - (time() - self.began)  # more, if this worker's clock is slow
            limits = replace(limits, max_time=min(max(left, 0), limits.max_time))
        with one_thread(), Budget(self.population_size, limits, None, checkpoint) as budget:
            if saved := checkpoint.saved(0):
                plan = Plan.from_json(saved["plan"], self.planner.ranks)
            else:
                plan = self.planner.draw(number, Random(checkpoint.seed))
            model, kernel = self._search(number, plan, budget), None
            saved = None
            if budget.seconds_left:
                saved = budget.require(checkpoint.saved(0)) | {"plan": plan.to_json()}
            if saved and not self.is_format_1:
                plain = self.planner.plain_weights(plan.view)
                kernel = blended(KernelModel.of(model, self.most_centres), plain).calibrated()
            counts = model.index.data.counts[model.index.spread_evenly(_JUDGED_ROWS)]
            errors = [each.errors * counts for each in (model, kernel) if each]
            member = Member.of(plan.view, model, kernel)
            return _Grown(member, errors, budget.require(model.search), saved)

    def _search(self, number: int, plan: Plan, budget: Budget) -> DistanceModel:
        data, pset = plan.view.of(self.planner.data), vocabulary(plan.view, self.planner.pset)
        can_breed = bool(tunable_powers(pset.operators)) and not self.is_format_1
        breeds = can_breed and kind_of(number).evolves_features
        return learn_distance(
            data,
            self.task,
            (_FeatureBreeding if breeds else Refinement)(pset, self.task.ks),
            budget,
            find_starts=partial(_start, plan, budget.limits.max_time is not None),
            size_penalty=0 if self.is_format_1 else _SIZE_PENALTY,
            rows=plan.rows,
        )


def _start(
    plan: Plan, has_deadline: bool, tuner: Tuner, rng: Random, price: float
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
        yield [mean.heaviest(_HURRIED_LEAVES).candidate]  # in case the time runs out in tuning
    if has_weights:
        mean = tuner.with_best_k(tuner.tune(mean))
    yield [mean.heaviest(width).candidate]
