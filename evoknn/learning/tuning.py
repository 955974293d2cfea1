"""The one tuner: it follows the objective's gradient in a formula's weights, factors and constants.

Random edits need hundreds of tries for each weight, where one pass gives the slopes of them all.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import settings
from ..common import Floats
from ..distance.length import unevenness
from ..distance.scan import InvalidDistance
from ..expression.trees import identity
from ..minimise import minimise
from .formula import Formula
from .objective import Objective
from .slopes import Slopes

_BYTES = 1000  # about what a formula takes for each of its leaves


def slopes_of(objective: Objective, formula: Formula) -> Slopes:
    """Those of the likelihood, whatever score the user evolves for."""
    formula = replace(formula, rule=formula.rule.smooth)
    return Slopes(formula, objective.assess(formula).gradient(), objective.spreads)


def tuned(objective: Objective, formula: Formula, steps: int) -> Formula:
    """The formula after at most so many steps. A parent is often chosen again, so it is kept."""
    numbers = formula.weights.tobytes(), formula.factors.tobytes()  # the key has them rounded
    prices = objective.price, objective.shares_length
    key = formula.key, formula.power.name, *map(identity, formula.terms), numbers, prices, steps
    if (found := objective.tunings.get(key)) is None:
        found = objective.tunings.put(key, _tuned(objective, formula, steps), _BYTES * formula.size)
    return found


def _tuned(objective: Objective, formula: Formula, steps: int) -> Formula:
    """Each number is in units of its prior's spread."""
    used, price = formula.weights > 0, objective.price
    lines = len(used) if objective.shares_length else 1
    logarithms = np.log(formula.weights[used]), np.log(formula.factors)
    spreads = settings.WEIGHT_SPREAD, settings.FACTOR_SPREAD
    parts = [*map(np.divide, logarithms, spreads), formula.rule.constants]
    first, edges = np.concatenate(parts), np.cumsum(list(map(len, parts)))[:-1]

    def at(numbers: Floats) -> Formula:
        if numbers is first:
            return formula
        own, factors, constants = np.split(numbers, edges)
        weights, rule = np.zeros(used.shape), formula.rule.with_constants(constants)
        weights[used] = np.exp(own * settings.WEIGHT_SPREAD)
        factors = np.exp((factors - factors.max()) * settings.FACTOR_SPREAD)
        return replace(formula, factors=factors, rule=rule).with_weights(weights)

    def loss(numbers: Floats) -> tuple[float, Callable[[], Floats]]:
        objective.check_time()
        trial, by_weight = at(numbers), np.zeros(used.shape)
        length, by_factor = unevenness(np.log(trial.factors), settings.FACTOR_SPREAD)
        for weights, own, slopes in zip(trial.weights, used, by_weight, strict=True):
            more, slopes[own] = unevenness(np.log(weights[own]), settings.WEIGHT_SPREAD)
            length += more / lines

        def gradient() -> Floats:
            found = slopes_of(objective, trial)
            weights = (found.by_weight() + price / lines * by_weight)[used] * settings.WEIGHT_SPREAD
            factors = (found.by_factor() + price * by_factor) * settings.FACTOR_SPREAD
            constants = found.gradient.by_constant + price * trial.rule.constants
            slopes: Floats = np.concatenate([weights, factors, constants])
            return np.nan_to_num(slopes)

        return _likelihood(objective, trial) + price * (length + trial.rule.length), gradient

    return at(minimise(loss, first, steps))


def _likelihood(objective: Objective, formula: Formula) -> float:
    smooth = replace(formula, rule=formula.rule.smooth)
    try:
        found = objective.assess(smooth).loss
    except InvalidDistance:
        return math.inf
    objective.loss(smooth)  # which is then known, should this be the result
    return found
