"""From the winning design to the page: a last tuning, calibration, and rounding for reading."""

import math
from dataclasses import replace
from random import Random

import numpy as np
from scipy.special import entr

from ..common import Floats
from ..data.encoding import Encoding
from ..distance.operators import deviation
from ..distance.scaling import in_units
from ..evolution.budget import Budget
from ..expression.nodes import rounded
from ..training import TrainingSet
from .design import Cases, Design
from .editing import Editor
from .model import BLOCK_ROWS, PrototypeModel
from .tuning import Trial

_MOST_PAIRS = 2**23  # of a row and a prototype, in the last tuning: 32 MB to an array
_STEPS = 60
_LEAST_FACTOR = 0.01
_ROUNDING_ROWS = 20_000
_ROUNDING_LOSS, _ROUNDING_NATS = 0.002, 0.05  # what one column may add: a share, and a little more
_MOST_DIGITS = 5  # counting from the first of the column's deviation


def finished(editor: Editor, design: Design, budget: Budget) -> Design:
    """Tune on as many rows as memory allows, round the prototypes, and calibrate."""
    rng = Random(f"{budget.seed}/final")
    rows = _MOST_PAIRS // len(design.codes) if budget.seconds_left else budget.sample_size
    editor = replace(editor.on(editor.cases.data.sample(rows, rng)), check_time=budget.check_time)
    cases = editor.cases
    budget.allow_overtime()
    with budget.interruptible():
        design = editor.tuned(design, _STEPS).design
    design = _with_round_rows(cases.on(cases.data.sample(_ROUNDING_ROWS, rng)), design)
    design = _tempered(editor, design)
    with budget.interruptible():
        return Trial(cases, design).tuned(_STEPS, budget.check_time, biases_only=True)
    return design


def _tempered(editor: Editor, design: Design) -> Design:
    """Shrink the distance as if it had gained its price, of its gain over guessing, by chance."""
    trial, data = Trial(editor.cases, design), editor.cases.data
    totals = np.bincount(data.y, data.counts)
    gain = max(totals.sum() * entr(totals / totals.sum()).sum() - trial.loss(trial.pulls), 0)
    factor = max(gain / (gain + editor.price(design)), _LEAST_FACTOR)
    return replace(design, weights=factor * design.weights, biases=factor * design.biases)


def _with_round_rows(cases: Cases, design: Design) -> Design:
    """Give each column of the prototypes the fewest digits that cost next to nothing."""
    trial, columns = Trial(cases, design), cases.numeric_columns(design)
    for column, scale in zip(columns, cases.scales(columns).tolist(), strict=True):
        allowed = (1 + _ROUNDING_LOSS) * trial.loss(trial.pulls) + _ROUNDING_NATS
        values, rows = trial.design.rows[:, column].tolist(), trial.design.rows.copy()
        for digits in range(1, _MOST_DIGITS + 1):
            rows[:, column] = [_rounded_at(value, scale, digits) for value in values]
            trial = Trial(cases, replace(design, rows=rows))
            if trial.loss(trial.pulls) <= allowed:
                break
    return trial.design


def _rounded_at(value: float, scale: float, digits: int) -> float:
    """Round at the place of so many significant digits of `scale`. Never give -0.0."""
    return round(value, digits - 1 - math.floor(math.log10(scale))) + 0.0


def fill_value(column: Floats, weights: Floats) -> float:
    """The median of the known values, rounded at the second digit of it or of their deviation."""
    if not (known := ~np.isnan(column)).any():
        return 0.0
    values, weights = column[known], weights[known]
    median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    scale = min(deviation(values, weights) or math.inf, abs(median))
    return _rounded_at(median, scale, 2) if median else 0.0


def model_of(
    design: Design, cases: Cases, data: TrainingSet, encoding: Encoding, fills: Floats
) -> PrototypeModel:
    """The model in the data's own units. A row of `data` supports its class's strongest pull."""
    width, tree = len(encoding.names), in_units(design.tree, cases.spreads)
    strengths = np.array(list(map(rounded, np.exp(design.biases - design.biases.max()))))
    rows, supports = design.rows[:, :width], np.zeros(len(strengths))
    numbers = rows, fills[:width], design.codes, strengths, supports
    model = PrototypeModel(data, encoding, cases.pset, tree, *numbers)
    for start in range(0, len(data), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        logits = np.log(strengths) - model.to_prototypes(data.X[block])
        strongest = np.where(design.codes == data.y[block, None], logits, -np.inf).argmax(axis=1)
        supports += np.bincount(strongest, data.counts[block], len(supports))
    order = np.lexsort((-supports, design.codes))
    model = replace(model, rows=rows[order], codes=design.codes[order], strengths=strengths[order])
    return replace(model, supports=supports[order].round(2)).without_the_rest()
