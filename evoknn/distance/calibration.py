"""Choose how sharp the default rule's probabilities are, so that they hold on new rows."""

import math
from collections.abc import Sequence

import numpy as np

from ..common import Floats
from ..expression.features import Feature
from ..expression.nodes import Constant, Variable
from ..expression.trees import Nodes
from ..training import TrainingSet
from .algebra import factor_out
from .rules import BETAS, Density

_USUAL_BETA, _BETA_SPREAD = 8, 2  # a prior, in the logarithm, which matters on a handful of rows
# The deviance that each free number gains by luck. Theory says 1, but a search tries many formulas.
_LUCK = 3


def with_doubt(proba: Floats, doubt: float) -> Floats:
    """Spread a share of the probability evenly over the classes, so that none is 0 or 1."""
    return np.asarray((1 - doubt) * proba + doubt / proba.shape[1])


def freedom_of(trees: Sequence[Nodes], columns: int) -> float:
    """About how many numbers were chosen to make these trees: constants, columns and features."""
    factors, shapes = factor_out(trees)
    freedom = float(len(set(factors)) - 1)
    for shape in {id(shape): shape for shape in shapes}.values():
        used = len({node.index for node in shape if isinstance(node, Variable)})
        choices = math.lgamma(columns + 1) - math.lgamma(used + 1) - math.lgamma(columns - used + 1)
        constants = sum(isinstance(node, Constant) for node in shape)
        # A feature's operators were chosen too, and each from many.
        freedom += constants + choices + sum(node.ret is Feature for node in shape)
    return freedom


def honest_beta(decision: Density, rows: TrainingSet, evidence: float, freedom: float) -> float:
    """The sharpness with the best log loss on held-out `rows`, less what their use flattered.

    The formula was chosen on these same rows, so each number that was free in it has gained some
    deviance by luck. The sharpness shrinks by that luck's share of the whole gain, much as the
    coefficients of a logistic regression do in van Houwelingen's heuristic.
    """
    weights = rows.counts * evidence / rows.counts.sum()
    own = (decision.own_proba(rows.y) * evidence + 1 / len(rows.labels)) / (evidence + 1)
    losses = -np.log(own) @ weights
    totals = np.bincount(rows.y, weights)
    gain = 2 * (-weights @ np.log(totals[rows.y] / evidence) - losses.min())
    losses += (np.log(BETAS / _USUAL_BETA) / _BETA_SPREAD) ** 2 / 2
    place = int(np.clip(losses.argmin(), 1, len(BETAS) - 2))
    low, middle, high = losses[place - 1 : place + 2]
    # The bottom of the parabola through three points, or else the lowest of them.
    bend = low - 2 * middle + high
    step = np.clip((low - high) / (2 * bend), -1, 1) if bend > 0 else np.sign(low - high)
    beta = BETAS[place] * (BETAS[1] / BETAS[0]) ** step
    return float(beta * (max(gain, 0) + 1) / (max(gain, 0) + 1 + _LUCK * freedom))
