"""How far a design's distance must shrink, for its probabilities to hold on new rows.

Prototypes are tuned on the very rows that score them, so their loss is not held out.
"""

from dataclasses import replace
from random import Random

import numpy as np
from scipy.special import entr

from ..common import Floats
from ..training import TrainingSet
from .design import Design
from .editing import DesignObjective
from .starts import tuned_start
from .tuning import Trial

_FOLDS = 3
_FACTORS = np.geomspace(0.01, 1, 21)


def factor_by_price(objective: DesignObjective, design: Design) -> float:
    """As if the design had gained its price, of its gain over guessing, by chance."""
    trial, data = Trial(objective.cases, design), objective.cases.data
    totals = np.bincount(data.y, data.counts)
    gain = max(totals.sum() * entr(totals / totals.sum()).sum() - trial.loss(trial.pulls), 0)
    return float(max(gain / (gain + objective.price(design)), _FACTORS[0]))


def factor_by_folds(
    objective: DesignObjective, design: Design, stored: TrainingSet, rng: Random
) -> float:
    """The best factor for designs of the same build that are learned without each fold.

    A price cannot tell how well many prototypes can memorise rows, but this can. `stored` has
    the objective's rows as a rule stores them, and so says what is held out with each.
    """
    cases, data, folds = objective.cases, objective.cases.data, stored.with_folds(_FOLDS, rng).folds
    spare = data.counts * np.asarray(stored.spare) / stored.counts
    losses: Floats = np.zeros(len(_FACTORS))
    for fold in range(_FOLDS):
        left = np.where(is_held := folds == fold, spare, data.counts)
        # A class that lies in this fold alone stays, or it would have no prototype.
        is_held &= (np.bincount(data.y, left) > 0)[data.y]
        if not is_held.any():
            continue
        left = np.where(is_held, spare, data.counts)
        rest = replace(cases, data=replace(data, weights=left).take(np.flatnonzero(left)))
        own = replace(objective, cases=rest, max_size=design.size)
        trial = tuned_start(own, np.bincount(design.codes), rng)
        held = Trial(replace(cases, data=data.take(np.flatnonzero(is_held))), trial.design)
        shares = trial.members.sum(axis=1) + 1e-9
        losses += [held.loss(held.pulls_if_shrunk(factor, np.log(shares))) for factor in _FACTORS]
    return float(_FACTORS[::-1][losses[::-1].argmin()])
