"""How much each member of a forest counts, and each of its two rules, by their held-out errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common import Floats

_TOLERANCE = 4  # standard errors behind the best, at which a share falls to 1 / e
# The kernels start ahead of the neighbours, whose errors flatter them: the distances were tuned for
# the neighbours, on the same rows.
_RULE_ODDS = 1, 2
_SLIGHTEST = 0.01  # of the best one's share: less does not repay the time of asking


class Shares(NamedTuple):
    """By member. The two arrays together add up to 1."""

    neighbours: Floats
    kernels: Floats

    @property
    def totals(self) -> Floats:
        return self.neighbours + self.kernels


def share_out(errors: Sequence[Sequence[Floats]]) -> Shares:
    """Weigh the members under each rule, and then the rules. `errors` go by member and rule."""
    by_rule = [np.array(each) for each in zip(*errors, strict=True)]
    within = list(map(_weigh, by_rule))
    if len(by_rule) == 1:
        return Shares(within[0], 0 * within[0])
    pooled = np.array([shares @ each for shares, each in zip(within, by_rule, strict=True)])
    between = _weigh(pooled) * _RULE_ODDS
    return Shares(*(np.array(within) * between[:, None] / between.sum()))


def _weigh(errors: Floats) -> Floats:
    """Each predictor's share, given `errors` by predictor and row.

    Those that the rows cannot tell from the best count alike, and clearly worse ones fade. So a
    small table averages them all, and a large one picks few.
    """
    behind = errors - errors[errors.mean(axis=1).argmin()]
    standard_error = np.sqrt(np.mean(behind**2) / behind.shape[1]) or 1
    weights = np.exp(-behind.mean(axis=1) / standard_error / _TOLERANCE)
    weights[weights < _SLIGHTEST] = 0
    return np.asarray(weights / weights.sum())
