"""Grow a forest: learn a distance for each member, in parallel, and give each its share."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from time import monotonic, time
from typing import Any, NamedTuple

from ..common import Floats, Integers
from ..distance.model import SearchRecord
from ..distance.rules import Rule
from ..evolution.budget import Budget
from ..evolution.checkpoint import Checkpoint
from ..evolution.history import new_logbook
from ..evolution.loop import Limits, stops
from ..evolution.progress import progress_bar
from ..fused import choose_engine
from ..held_out import with_own_folds
from ..learning.breeding import Breeding
from ..learning.fit import Recipe, learn_distance
from ..learning.starts import starts
from ..parallel.threads import one_thread
from ..training import TrainingSet
from .members import Plan, Planner, vocabulary
from .model import ForestModel, Member
from .shares import share_out

_LEAST_SECONDS = 1  # for the first member, however little time is left


def grow_forest(
    data: TrainingSet, recipe: Recipe, kernel: Rule, size: int, budget: Budget
) -> ForestModel:
    """Grow `size` members, or as many as there is time for. Each has the recipe's rule or this."""
    began, limits, pset = monotonic(), budget.limits, recipe.learner.pset
    data = with_own_folds(data, recipe.cv, Random(budget.seed), pset.as_amounts)
    rows = recipe.rule.stored(data, pset)
    planner = Planner(rows, pset, budget.sample_size)
    if limits.max_time is not None:
        # Not `budget.seconds_left`: a member's own budget keeps back the time to make its model.
        left = limits.max_time - (monotonic() - began)
        limits = replace(limits, max_time=max(left, _LEAST_SECONDS))
    # The engine is settled here, so that every worker uses the same.
    own = replace(
        recipe, engine=choose_engine(recipe.engine), starts=partial(starts, every_size=False)
    )
    grow = _Grower(planner, own, kernel, budget.population_size, limits)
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
        history = new_logbook(
            {"member": number, **record}
            for number, each in enumerate(grown)
            for record in each.search.history
        )
        shares = share_out([each.held_out for each in grown], rows.take(grown[0].rows))
        members = [
            each.member.in_forest(pset, recipe.engine, share)
            for each, share in zip(grown, shares.tolist(), strict=True)
        ]
        return ForestModel(data, pset, members, history)

    return budget.finish(make_model)


class _Grown(NamedTuple):
    member: Member
    rows: Integers
    held_out: Floats  # its predictions of those rows
    search: SearchRecord
    saved: dict[str, Any] | None  # for the checkpoint; None if the time ran out


@dataclass(frozen=True)
class _Grower:
    """The work that a worker process is sent."""

    planner: Planner
    recipe: Recipe
    kernel: Rule
    population_size: int
    limits: Limits
    began: float = field(default_factory=time)  # by the clock that workers share

    def __call__(self, number: int, checkpoint: Checkpoint) -> _Grown:
        """Member `number`, whose seed and earlier progress are in a `checkpoint` of its own."""
        limits, planner = self.limits, self.planner
        if number and limits.max_time is not None:  # the first has it all, however late it starts
            left = limits.max_time - (time() - self.began)  # more, if this worker's clock is slow
            limits = replace(limits, max_time=min(max(left, 0), limits.max_time))
        with one_thread(), Budget(self.population_size, limits, None, checkpoint) as budget:
            if saved := checkpoint.saved(0):
                plan = Plan.from_json(saved["plan"], planner.ranks)
            else:
                plan = planner.draw(number, Random(checkpoint.seed))
            rule = self.kernel if plan.by_kernel else self.recipe.rule
            learner = Breeding(vocabulary(plan.view, planner.pset), rule)
            recipe = replace(self.recipe, rule=rule, learner=learner, rows=plan.rows)
            model, saved = learn_distance(plan.view.of(planner.data), recipe, budget), None
            if budget.seconds_left:
                saved = budget.require(checkpoint.saved(0)) | {"plan": plan.to_json()}
            member, search = Member.of(plan.view, model), budget.require(model.search)
            return _Grown(member, model.calibration_rows, model.held_out, search, saved)
