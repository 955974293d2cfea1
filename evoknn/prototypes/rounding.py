"""Give a design's numbers as few digits as its cost allows, so that people can check the model."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import TypeAlias

import numpy as np

from .. import settings
from ..common import Floats
from ..expression.nodes import Constant
from ..expression.trees import Nodes, identity
from ..learning.proposals import tidied
from .design import Cases, Design
from .tuning import Trial

_MOST_DIGITS = 5  # of a prototype's value, counting from the first of its column's deviation
_UNTRIED = -math.inf

Numbers: TypeAlias = Sequence[tuple[float, ...]]  # each is one number, or a column of them


class Rounding:
    """Rounds designs, and judges them on a sample of the `cases`."""

    rows = 5000  # the usual sample of the search, on which a gain is slight or not

    def __init__(self, cases: Cases, rng: Random) -> None:
        self.cases = cases.on(cases.data.sample(self.rows, rng))

    def shrunk(self, design: Design, factor_of: Callable[[Design], float]) -> Design:
        """The design times its factor of calibration, with round weights, constants and values.

        Together they cost no more than a slight gain. Weights are round as the formula shows them,
        but are judged without the factor, or rounding would gain by undoing the calibration.
        """
        cases, factor = self.cases, factor_of(design)
        columns = cases.numeric_columns(design)
        constants = [node for leaf in design.leaves for node in leaf if isinstance(node, Constant)]

        def units(leaves: Sequence[Nodes]) -> Floats:
            """What takes a design's weights to the formula's."""
            spreads = list(map(cases.spreads.of, leaves))
            return np.divide(factor * math.sqrt(len(leaves)), spreads)

        def build(numbers: Numbers) -> Design:
            rest, rows = iter(numbers), design.rows.copy()
            weights = np.array([next(rest)[0] for _ in design.leaves])
            leaves = [self._with_constants(leaf, rest) for leaf in design.leaves]
            for column in columns:
                rows[:, column] = next(rest)
            return replace(design, leaves=leaves, weights=weights / units(leaves), rows=rows)

        options = [
            *map(_significant, design.weights * units(design.leaves)),
            *map(_of_constant, constants),
            *map(_of_column, design.rows[:, columns].T.tolist(), cases.scales(columns).tolist()),
        ]
        return self._roundest(options, build, settings.CHILD_GAIN).times(factor)

    def with_round_strengths(self, design: Design) -> Design:
        """Strengths are tuned last, and may lose as little as would end a tuning."""
        strongest = design.biases.max()

        def build(numbers: Numbers) -> Design:
            return replace(design, biases=np.log(numbers)[:, 0] + strongest)

        options = list(map(_significant, np.exp(design.biases - strongest)))
        return self._roundest(options, build, settings.LEAST_GAIN)

    def _roundest(
        self, options: Sequence[Numbers], build: Callable[[Numbers], Design], allowance: float
    ) -> Design:
        """Drop the cheapest digit again and again, while the cost has risen within `allowance`.

        Each of the `options` is one number or column, with fewer and fewer digits. A digit waits
        in line by its cost when it was first tried, and is tried again when its turn comes.
        """
        places = [0] * len(options)

        def design_with(shorter: int | None = None) -> Design:
            return build([own[places[at] + (at == shorter)] for at, own in enumerate(options)])

        cost = Trial(self.cases, design_with()).cost
        allowed = cost + allowance
        line = [(_UNTRIED, at) for at, own in enumerate(options) if len(own) > 1]
        while line:
            rise, at = heapq.heappop(line)
            new = Trial(self.cases, design_with(at)).cost
            if rise == _UNTRIED:
                heapq.heappush(line, (new - cost, at))
            elif new <= allowed:
                cost, places[at] = new, places[at] + 1
                if places[at] + 1 < len(options[at]):
                    heapq.heappush(line, (_UNTRIED, at))
        return design_with()

    def _with_constants(self, leaf: Nodes, numbers: Iterator[tuple[float, ...]]) -> Nodes:
        """The leaf with the next constants, but for any that then does nothing, as in `1 * x`."""
        new = [n.span.node(next(numbers)[0]) if isinstance(n, Constant) else n for n in leaf]
        if identity(new) == identity(leaf):
            return leaf
        return tidied(new, self.cases.pset.operators) or new


def _significant(value: float) -> Numbers:
    return list(dict.fromkeys((float(f"{value:.{digits}g}"),) for digits in (3, 2, 1)))


def _of_constant(node: Constant) -> Numbers:
    """A constant that is within its operator's range stays there."""
    low, high = node.span.low, node.span.high
    is_free = not low <= node.value <= high
    shorter = [(value,) for (value,) in _significant(node.value) if is_free or low <= value <= high]
    return list(dict.fromkeys([(node.value,), *shorter]))


def _of_column(values: Sequence[float], scale: float) -> Numbers:
    """A column's values all end at one decimal place."""
    return list(
        dict.fromkeys(
            tuple(rounded_at(value, scale, digits) for value in values)
            for digits in range(_MOST_DIGITS, 0, -1)
        )
    )


def rounded_at(value: float, scale: float, digits: int) -> float:
    """Round at the place of so many significant digits of `scale`. Never give -0.0."""
    return round(value, digits - 1 - math.floor(math.log10(scale))) + 0.0
