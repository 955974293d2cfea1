"""How much each model of an ensemble counts: the shares whose mean has the least held-out loss."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from .. import settings
from ..common import Floats
from ..distance.rules.loss import loss_of
from ..minimise import minimise
from ..training import TrainingSet


def share_out(held_out: Sequence[Floats], rows: TrainingSet) -> Floats:
    """Shares that add up to 1, from each model's predictions of the `rows`.

    A Dirichlet prior keeps them even, so a small table averages all, and a large one picks few.
    """
    outputs, credit = np.array(held_out), settings.MEMBER_CREDIT
    if rows.classes is None:
        outputs, rows = rows.within_fences(outputs), rows.winsorised()

    def loss(logarithms: Floats) -> tuple[float, Callable[[], Floats]]:
        shares = softmax(logarithms)
        nats, by_output = loss_of(np.tensordot(shares, outputs, 1), rows)
        slopes = shares * np.tensordot(outputs, by_output, 2) - credit
        return nats - credit * np.log(shares).sum(), lambda: slopes - shares * slopes.sum()

    return np.asarray(softmax(minimise(loss, np.zeros(len(outputs)), settings.START_STEPS)))
