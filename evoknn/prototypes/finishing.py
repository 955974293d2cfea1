"""From the winning design to the page: a last tuning, calibration, and rounding for reading."""

import math
from dataclasses import replace
from random import Random

import numpy as np

from ..common import Floats, Integers
from ..data.encoding import Encoding
from ..distance.leaves import deviation
from ..distance.scaling import in_units
from ..evolution.budget import Budget
from ..expression.nodes import rounded
from .calibration import factor_by_price
from .design import Cases, Design
from .editing import DesignObjective, one_of_each_class
from .model import BLOCK_ROWS, LEAST_PEOPLE, PrototypeModel
from .people import People, with_other_categories
from .rounding import rounded_at
from .tuning import Trial

_MOST_PAIRS = 2**23  # of a row and a prototype, in the last tuning: 32 MB to an array
_STEPS = 60


def finished(
    objective: DesignObjective,
    design: Design,
    people: People,
    encoding: Encoding,
    fills: Floats,
    most_factor: float,
    budget: Budget,
) -> PrototypeModel:
    """Tune on as many rows as memory allows, calibrate, and round.

    Calibration shrinks the distance to at most `most_factor` of itself.

    Each of those can move rows between prototypes, so people are counted last. If some prototypes
    then stand for too few, they are dropped, and the rest are finished again.
    """
    rng, encoding = Random(f"{budget.seed}/final"), with_other_categories(encoding)
    rows = _MOST_PAIRS // len(design.codes) if budget.seconds_left else budget.sample_size
    objective = replace(
        objective.on(objective.cases.data.sample(rows, rng)), check_time=budget.check_time
    )
    cases = objective.cases
    rounding = objective.rounding(cases, rng)
    budget.allow_overtime()

    def factor_of(design: Design) -> float:
        return min(factor_by_price(objective, design), most_factor)

    while True:
        design = people.without_rare_categories(design, cases, encoding)
        with budget.interruptible():
            design = objective.tuned(design, _STEPS).design
        final = rounding.shrunk(people.without_extremes(design, cases), factor_of)
        with budget.interruptible():
            final = Trial(cases, final).tuned(_STEPS, budget.check_time, biases_only=True)
        model = _model_of(rounding.with_round_strengths(final), cases, people, encoding, fills)
        if len(kept := _well_supported(model, people)) == len(design.codes):
            return model.take(np.lexsort((-model.supports, model.codes))).without_the_rest()
        design = _merged(cases, design, kept)


def _well_supported(model: PrototypeModel, people: People) -> Integers:
    """The prototypes that are left, once all but a class's only one stand for enough people.

    A class loses one at a time, since its people may be enough to save another.
    """
    kept = np.arange(len(model.codes))
    while True:
        is_weak = (model.people < LEAST_PEOPLE) & (np.bincount(model.codes)[model.codes] > 1)
        if not is_weak.any():
            return kept
        weakest = one_of_each_class(model.codes, np.argsort(model.people, kind="stable"), is_weak)
        others = np.delete(np.arange(len(kept)), weakest)
        kept, model = kept[others], _counted(model.take(others), people)


def _merged(cases: Cases, design: Design, kept: Integers) -> Design:
    """Keep some prototypes, and centre those of a class that lost any on the rows they now have.

    Otherwise one could stay on its first person's values, if no time is left to tune it.
    """
    fewer = design.with_prototypes(kept)
    has_lost = np.isin(fewer.codes, np.delete(design.codes, kept))
    centres = cases.typical(fewer.leaves, Trial(cases, fewer).members)
    return replace(fewer, rows=np.where(has_lost[:, None], centres, fewer.rows))


def fill_value(column: Floats, weights: Floats) -> float:
    """The median of the known values, rounded at the second digit of it or of their deviation."""
    if not (known := ~np.isnan(column)).any():
        return 0.0
    values, weights = column[known], weights[known]
    median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    scale = min(deviation(values, weights) or math.inf, abs(median))
    return rounded_at(median, scale, 2) if median else 0.0


def _model_of(
    design: Design, cases: Cases, people: People, encoding: Encoding, fills: Floats
) -> PrototypeModel:
    """The model in the data's own units."""
    width, tree = len(encoding.names), in_units(design.tree, cases.spreads)
    strengths = np.array(list(map(rounded, np.exp(design.biases - design.biases.max()))))
    nobody = np.zeros(len(strengths))
    numbers = design.rows[:, :width], fills[:width], design.codes, strengths, nobody, nobody
    return _counted(PrototypeModel(people.data, encoding, cases.pset, tree, *numbers), people)


def _counted(model: PrototypeModel, people: People) -> PrototypeModel:
    """The model with its supports and people. A row supports its class's strongest pull."""
    data, size = people.data, len(model.codes)
    strongest = np.empty(len(data), np.intp)
    for start in range(0, len(data), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        logits = np.log(model.strengths) - model.to_prototypes(data.X[block])
        strongest[block] = np.where(model.codes == data.y[block, None], logits, -np.inf).argmax(1)
    supports = np.bincount(strongest, data.counts, size).astype(float).round(2)
    return replace(model, supports=supports, people=people.count(strongest, size).astype(float))
