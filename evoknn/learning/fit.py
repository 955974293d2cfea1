"""A whole fit of one distance: for a tree, a region, or a member of an ensemble."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from .. import settings
from ..common import Integers
from ..distance.leaves import Spread, deviation
from ..distance.model import DistanceModel, SearchRecord
from ..distance.operators import MEAN, RMS
from ..distance.rules import Rule
from ..distance.rules.scoring import Scoring
from ..distance.scaling import Spreads
from ..evolution.budget import Budget
from ..evolution.history import first_generation
from ..evolution.learner import Learner
from ..evolution.search import Outcome, Search
from ..fused import choose_engine
from ..held_out import with_own_folds
from ..repeats import with_spares
from ..training import TrainingSet
from .formula import Formula
from .front import front_of
from .objective import Objective
from .starts import starts


@dataclass(frozen=True)
class Recipe:
    """How a distance is to be learned. The names are those of the estimators' parameters."""

    rule: Rule
    learner: Learner[Any]
    cv: Any = "loo"
    scoring: Scoring = None
    size_penalty: float = 1 / settings.NATS_PER_ROW
    max_size: int | None = None
    per_class: bool | str = "auto"
    engine: str = "auto"
    spread: Spread | None = deviation  # what each column is divided by
    # The first formulas. None is for a learner that starts at random.
    starts: Callable[[Objective, bool | str, Random], Iterable[Formula]] | None = starts
    with_front: bool = False
    rows: Integers | None = None  # the stored rows that the search scores, if not all


def learn_distance(data: TrainingSet, recipe: Recipe, budget: Budget) -> DistanceModel:
    """Tune some starts, evolve from them, and fit the winner's rule to all the rows."""
    learner = recipe.learner
    data = with_own_folds(data, recipe.cv, Random(budget.seed), learner.pset.as_amounts)
    objective = objective_of(data, recipe, budget.seed)

    rng = Random(f"{budget.seed}/k")
    if budget.sample_size and not objective.index.references.has_kernels:
        # Arrays are costly to compare, so the search keeps to rows whose matrices can be kept.
        objective = objective.on(objective.data.sample(settings.ARRAY_MATRIX_ROWS, rng))
    sample = objective.on(objective.data.sample(budget.sample_size, rng))
    learner.n_rows = sample.data.effective_size
    rule, first = _begin(sample, recipe, rng, budget)
    objective, sample = (replace(each, rule=rule) for each in (objective, sample))

    # A checkpoint keeps the best start of each size, for the front.
    shortlist = list({sample.size(start): start for start in reversed(first)}.values())
    notes = {"k": rule.k, "starts": list(map(learner.to_json, shortlist))}
    outcome = Search(learner, objective, objective.data.strata, budget).run(first, notes=notes)
    budget.require(outcome or first)

    def make_model() -> DistanceModel:
        genome = outcome.genome if outcome else first[0]
        is_searched_in_part = isinstance(genome, Formula) and rule.at_full_size != rule
        if is_searched_in_part and shortlist and budget.seconds_left:
            rivals = min(shortlist, key=sample.nats), max(shortlist, key=sample.size)
            genome = _best_at_full_size([genome, *rivals], objective)
        record = _record(genome, outcome, sample, budget)
        if recipe.with_front:
            record = replace(record, front=front_of(genome, shortlist, outcome, sample, budget))
        trees, own = objective.trees(genome), objective.rule_of(genome)
        return DistanceModel(data, learner.pset, trees, own, recipe.engine, record).fitted()

    return budget.finish(make_model)


def objective_of(data: TrainingSet, recipe: Recipe, seed: int) -> Objective:
    """The objective on the rows as the rule stores them, in folds."""
    rule, pset = recipe.rule, recipe.learner.pset
    # A scoring function may know the rows by their positions, so for it they are not merged.
    is_as_given = callable(recipe.scoring) and data.spare is None
    rows = with_spares(data) if is_as_given else rule.stored(data, pset)
    if rows.folds is None:
        rows = rows.with_folds(recipe.cv, Random(seed))
    spreads = None if recipe.spread is None else Spreads.measure(rows, pset, recipe.spread)
    # The engine is settled here, so that every worker uses the same.
    index = rule.index(rows.winsorised(), pset, choose_engine(recipe.engine))
    penalties = recipe.size_penalty, recipe.max_size, recipe.per_class is True
    objective = Objective(index, spreads, rule, recipe.learner, recipe.scoring, *penalties)
    return objective if recipe.rows is None else objective.on(recipe.rows)


def _begin(
    objective: Objective, recipe: Recipe, rng: Random, budget: Budget
) -> tuple[Rule, list[Any]]:
    """The rule for genomes that have none of their own, and the starts, the best first."""
    learner, rule = recipe.learner, recipe.rule
    saved = budget.checkpoint.saved(0) or {}
    first = list(map(learner.from_json, saved.get("starts", ())))
    if saved.get("k"):  # tuning again would only spend the time
        return replace(rule, k=saved["k"]), first
    if saved or recipe.starts is None:
        columns = range(len(objective.pset.features))
        plain = (Formula.of_columns(p, objective.pset, columns, 1, rule) for p in (MEAN, RMS))
        best = min(map(objective.with_best_k, plain), key=objective.loss) if rule.ks else None
        return best.rule if best else rule, first

    found: list[Formula] = []
    with budget.interruptible():
        tuning = recipe.starts(
            replace(objective, check_time=budget.check_time), recipe.per_class, rng
        )
        found.extend(budget.steps(tuning, "tuning", "start"))
    limit = recipe.max_size or math.inf
    last = budget.require(found)[-1]
    found = [start for start in found if start.size <= limit] or [_cut_to(last, limit)]
    found.sort(key=objective.nats)
    return replace(rule, k=found[0].k), list(map(learner.from_start, found))


def _best_at_full_size(formulas: list[Formula], objective: Objective) -> Formula:
    """A kernel is searched within blocks, where a cut or a feature may gain what it loses among all
    the rows. So its winner meets the best start and the longest again there.
    """
    distinct = list(dict.fromkeys(formulas))
    if len(objective.data) <= settings.BLOCK_ROWS or not distinct[1:]:
        return formulas[0]
    whole = objective.on(objective.index.spread_evenly(settings.TUNING_ROWS))
    nats = np.array([whole.nats(replace(each, rule=each.rule.at_full_size)) for each in distinct])
    nats[1:] += settings.CHILD_GAIN  # as in the search, a slight gain changes nothing
    return distinct[int(nats.argmin())]


def _cut_to(formula: Formula, size: float) -> Formula:
    """A start for a fit whose time ran out before any was short enough."""
    shared = replace(formula, weights=formula.weights[:1])
    return shared.heaviest(int(size))


def _record(
    genome: Any, outcome: Outcome[Any] | None, objective: Objective, budget: Budget
) -> SearchRecord:
    if outcome is None:
        score = objective(genome)
        history = first_generation([score], budget.seconds_spent)
        return SearchRecord(history, score[0], genome=genome)
    last, score = (
        outcome.evolution,
        outcome.score if genome is outcome.genome else objective(genome),
    )
    return SearchRecord(last.logbook, score[0], genome=genome, last_generation=last)
