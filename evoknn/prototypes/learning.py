"""Learn a formula and its prototypes for each other, and round them for the page."""

import math
from dataclasses import replace
from random import Random

import numpy as np

from ..common import Floats, Integers
from ..data.encoding import Encoding
from ..distance.operators import deviation
from ..distance.primitive_set import DistanceSet
from ..distance.scaling import in_units
from ..evolution.budget import Budget
from ..evolution.loop import new_logbook, statistics
from ..evolution.search import Search
from ..expression.nodes import rounded
from ..repeats import merge_repeats
from ..training import TrainingSet
from .breeding import DesignLearner
from .design import Cases, Design
from .editing import Evidence
from .model import PrototypeModel
from .starts import rough_start, tuned_starts
from .tuning import Trial

_MOST_EACH, _MOST_IN_ALL = 8, 60  # the prototypes that "auto" may give a class, and a page
_FINAL_PAIRS = 2**24  # of a row and a prototype, in the last tuning: 64 MB to an array
_FINAL_STEPS = 60
_ROUNDING_ROWS = 20_000
_ROUNDING_LOSS = 0.002  # the share of the loss that rounding one column may add
_FINEST = 5  # digits past the first of a column's deviation
_SHRINK = 1.0


def learn_prototypes(
    data: TrainingSet,
    encoding: Encoding,
    pset: DistanceSet,
    count: int | None,
    max_size: int,
    budget: Budget,
) -> PrototypeModel:
    """Tune some starts, evolve from them, and make a model of the winner.

    Each class gets `count` prototypes, or with None as many as pay their price.
    """
    data = merge_repeats(data, pset.categorical)
    fills = np.array([_fill(column, data.counts) for column in data.X.T])
    X = np.where(np.isnan(data.X), fills, data.X)
    cases = Cases.of(replace(data, X=X, weights=_observations(data), spare=None), encoding, pset)
    classes = len(data.labels)
    limits = np.full(classes, count or np.clip(_MOST_IN_ALL // classes, 2, _MOST_EACH))
    objective, learner = Evidence(cases, max_size, count is not None), DesignLearner(pset, limits)

    rng = Random(f"{budget.seed}/starts")
    sample = objective.on(data.sample(budget.sample_size, rng))
    starts = [] if budget.checkpoint.saved(0) else _starts(sample, limits, rng, budget)
    outcome = None
    if starts or budget.checkpoint.saved(0):
        outcome = Search(learner, objective, data.strata, budget).run(starts)
    design = (
        outcome.genome
        if outcome
        else (starts or [rough_start(sample, limits if count else limits * 0 + 1, rng)])[0]
    )
    first = [{"gen": 0, "nevals": 1, **statistics([sample(design)])}]
    history = outcome.evolution.logbook if outcome else new_logbook(first)

    def make_model() -> PrototypeModel:
        page = _for_reading(objective, design, budget)
        page = page.with_prototypes(np.argsort(page.codes, kind="stable"))
        tree, width = in_units(page.tree, cases.spreads), len(encoding.names)
        strengths = np.array(list(map(rounded, np.exp(page.biases - page.biases.max()))))
        model = PrototypeModel(
            data,
            encoding,
            pset,
            tree,
            page.rows[:, :width],
            fills[:width],
            page.codes,
            strengths,
            strengths,
            history,
        )
        return _with_supports(model, data).without_the_rest()

    return budget.finish(make_model)


def _starts(objective: Evidence, limits: Integers, rng: Random, budget: Budget) -> list[Design]:
    """As many tuned designs as there is time for, the best first."""
    starts: list[Design] = []
    with budget.interruptible():
        found = tuned_starts(replace(objective, check_time=budget.check_time), limits, rng)
        starts.extend(budget.steps(found, "tuning", "start"))
    if budget.interruption:
        budget.require(starts)
    return sorted(starts, key=objective, reverse=True)


def _fill(column: Floats, weights: Floats) -> float:
    """The median of the known values, rounded to about a tenth of their deviation."""
    if not (known := ~np.isnan(column)).any():
        return 0
    values, weights = column[known], weights[known]
    median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    return round(median, _first_decimal(deviation(values, weights) or abs(median) or 1) + 1)


def _first_decimal(spread: float) -> int:
    """The decimal place of a number's first digit."""
    return -math.floor(math.log10(spread))


def _observations(data: TrainingSet) -> Floats:
    """The weights, scaled to add up to the number of independent observations.

    Rows of a group that tend to share a class say less than as many separate rows would. The design
    effect measures that: how much the grouping inflates the variance of the classes' shares.
    """
    weights, effect = data.counts / data.counts.sum(), 1.0
    if data.groups is not None:
        residuals = (data.outputs - weights @ data.outputs) * weights[:, None]
        by_group = np.array([np.bincount(data.groups, line) for line in residuals.T])
        effect = max(1, (by_group**2).sum() / (residuals**2).sum())
    return np.asarray(weights * data.evidence / effect)


def _for_reading(objective: Evidence, design: Design, budget: Budget) -> Design:
    """Tune on all the rows that memory allows, round the prototypes, and tune the rest to suit."""
    rng, data = Random(f"{budget.seed}/final"), objective.cases.data
    rows = _FINAL_PAIRS // len(design.codes) if budget.seconds_left else budget.sample_size
    objective = replace(objective.on(data.sample(rows, rng)), check_time=budget.check_time)
    cases = objective.cases
    budget.allow_overtime()
    with budget.interruptible():
        design = objective.tuned(design, _FINAL_STEPS).design
    design = _with_round_rows(cases.on(cases.data.sample(_ROUNDING_ROWS, rng)), design)
    with budget.interruptible():
        design = Trial(cases, design).tuned(_FINAL_STEPS, budget.check_time, moves_rows=False)
    return replace(design, weights=design.weights * _SHRINK, biases=design.biases * _SHRINK)


def _with_round_rows(cases: Cases, design: Design) -> Design:
    """Give each column of the prototypes the fewest digits that cost next to nothing."""
    columns = cases.numeric_columns(design)
    for column, scale in zip(columns, cases.scales(columns).tolist(), strict=True):
        trial, rows = Trial(cases, design), design.rows.copy()
        allowed = (1 + _ROUNDING_LOSS) * trial.loss(trial.pulls) + 0.05
        for decimals in range(first := _first_decimal(scale), first + _FINEST):
            rows[:, column] = [round(v, decimals) + 0.0 for v in design.rows[:, column].tolist()]
            trial = Trial(cases, replace(design, rows=rows))
            if trial.loss(trial.pulls) <= allowed:
                break
        design = trial.design
    return design


def _with_supports(model: PrototypeModel, data: TrainingSet) -> PrototypeModel:
    """Count each row for the prototype of its class that pulls it most; the best supported first."""
    supports = np.zeros(len(model.codes))
    for start in range(0, len(data), 8192):
        block = slice(start, start + 8192)
        logits = np.log(model.strengths) - model.to_prototypes(data.X[block])
        chosen = np.where(model.codes == data.y[block, None], logits, -np.inf).argmax(axis=1)
        supports += np.bincount(chosen, data.counts[block], len(supports))
    order = np.lexsort((-supports, model.codes))
    rows, strengths = model.rows[order], model.strengths[order]
    return replace(model, rows=rows, strengths=strengths, supports=supports[order].round(2))
