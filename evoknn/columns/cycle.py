"""Cycles: numbers that come round again, such as hours and angles."""

import math
from numbers import Real
from typing import Any

from ..distance.leaves import Difference
from .kind import NumberKind


class _AroundCircle(Difference):
    is_symmetric = True


class Cycle(NumberKind):
    """A column of numbers on a circle. Two differ by the shorter way round, so 23 is next to 0.

    Parameters
    ----------
    *sources : str or int
        The column; by default, the one of its own name.
    period : float
        The length of one turn. Dates count in days, so for them 1 is the time of day.

    Examples
    --------
    >>> from evoknn import Cycle, KMeanClassifier
    >>> model = KMeanClassifier(1, distance="hour", columns={"hour": Cycle(0, period=24)})
    >>> model.fit([[1], [15]], ["night", "day"]).predict([[23]]).tolist()
    ['night']
    """

    def __init__(self, *sources: Any, period: float) -> None:
        if isinstance(period, bool) or not isinstance(period, Real) or not 0 < period < math.inf:
            raise ValueError(f"A Cycle's period must be a positive number, not {period!r}.")
        super().__init__(*sources)
        self.period: float = period

    @property
    def leaf(self) -> Difference:
        gap, period = "abs({a} - {b})", float(self.period)
        return _AroundCircle(f"abs({gap} - {period!r} * floor({gap} / {period!r} + 0.5))")
