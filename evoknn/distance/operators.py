"""The vocabulary of distance trees: differences at the leaves, power means and weights above."""

import math
from copy import copy
from typing import Self

import numpy as np

from ..common import Floats
from ..expression.kernels import Kernel
from ..expression.nodes import Span
from ..expression.operators import Infix, Operator, Reduction, try_kernel
from ..expression.template import refuse, translate
from ..json_values import BUILT_IN


class Distance:
    """The type of a tree, a subtree or a leaf: how far apart two rows are.

    Examples
    --------
    >>> from evoknn import Operator
    >>> from evoknn.distance import Distance
    >>> pick = Operator("pick", "where({0}, {1}, {2})", takes=[bool, Distance, Distance])
    """


class Weight:
    """The type of a number that scales a distance. It evolves from 0.01 to 100.

    Examples
    --------
    >>> from evoknn import Operator
    >>> from evoknn.distance import Distance, Weight
    >>> shrink = Operator("shrink", "{1} / (1 + {0})", takes=[Weight, Distance])
    """


# A zero child needs no test: 1/0 and log(0) are infinite, and the mean comes back as exactly 0.
MIN = Reduction("min", join="minimum({0}, {1})")
HARMONIC = Reduction("harmonic", term="1 / {0}", join="{0} + {1}", finish="{n} / ({0})")
GEOMETRIC = Reduction("geometric", term="log({0})", join="{0} + {1}", finish="exp(({0}) / {n})")
MEAN = Reduction("mean", join="{0} + {1}", finish="({0}) / {n}")
RMS = Reduction("rms", term="{0} ** 2", join="{0} + {1}", finish="sqrt(({0}) / {n})")
MAX = Reduction("max", join="maximum({0}, {1})")
POWER_MEANS = (MIN, HARMONIC, GEOMETRIC, MEAN, RMS, MAX)

WEIGHT = Infix("*", "{0} * {1}", takes=(Weight, Distance))
WEIGHTS = Span("weight", 0.01, 100, Weight, log=True)

# Near when its child is far: 1 for equal rows, and falling towards 0.
NOT = Operator("not", "1 / (1 + {0})")

_QUANTILES = 1024


def deviation(column: Floats, weights: Floats | None = None) -> float:
    if not np.ptp(column):
        return 0.0
    values = column / (largest := float(np.abs(column).max()))  # so that no square overflows
    weights = np.ones(len(values)) if weights is None else weights
    offsets = values - (values * weights).sum() / (total := weights.sum())
    return largest * math.sqrt((offsets**2 * weights).sum() / total)


class Difference:
    """A kind of leaf: how two rows' values in one column differ.

    Parameters
    ----------
    template : str
        A numexpr template over the raw values: `{a}` of the row being predicted, and `{b}` of its
        candidate neighbour.

    Examples
    --------
    >>> from evoknn import Difference, KMeanClassifier
    >>> angle = Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")
    >>> model = KMeanClassifier(1, differences={0: angle}).fit([[5], [180]], ["north", "south"])
    >>> model.predict([[350]]).tolist()
    ['north']
    """

    def __init__(self, template: str) -> None:
        self.template = template
        self.kernel = Kernel(translate(template, ["a", "b"]), 2)
        # A column's range is not known yet, so only what no range would excuse is refused.
        values = np.array([0.25, 0.5, 1.0, 2.0, 100.0])
        results = try_kernel(template, self.kernel, values[:, None], values)
        if not np.isfinite(results).any():
            refuse(template, "it gives NaN or infinity for every pair of values tried.")
        if (negative := np.argwhere(results[:3, :3] < 0)).size:
            a, b = values[negative[0]]
            refuse(template, f"it is negative for a = {a:g}, b = {b:g}; wrap it in abs(...).")

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        """The differences of values in arrays that broadcast together."""
        if self == ABSOLUTE:  # most of a tree's work; numexpr's abs is not vectorised
            return np.abs(np.subtract(a, b, out=out), out=out)
        return self.kernel(a, b, out=out)

    def among_quantiles(self, known: Floats, weights: Floats) -> Floats:
        """The differences between evenly spread quantiles of a column's known values."""
        order, total = np.argsort(known), weights.sum()
        count = min(math.ceil(total), _QUANTILES)
        places = (np.arange(count) + 0.5) * total / max(count, 1)
        values = known[order[np.searchsorted(weights[order].cumsum(), places, "right")]]
        return self.between(values[:, None], values)

    def missing_gap(self, column: Floats, weights: Floats) -> float:
        """How far a missing value is from a known one: the rms difference of two known ones.

        Their mean difference would be too near: in a wide table, nearer than any real neighbour.
        """
        if self == MISMATCH:
            return 1.0
        known, weights = column[~np.isnan(column)], weights[~np.isnan(column)]
        if self == ABSOLUTE:
            return (math.sqrt(2) * deviation(known, weights) if known.size else 0) or 1.0
        differences = self.among_quantiles(known, weights)
        valid = differences[np.isfinite(differences)]
        return (deviation(np.append(valid, -valid)) if valid.size else 0) or 1.0

    def with_missing(self, gap: float) -> Self:
        """The same, with NaN at `gap` from any number, and at 0 from NaN."""
        known, other = self.kernel.source, copy(self)
        source = f"where({{0}} == {{0}}, where({{1}} == {{1}}, {known}, {gap!r}), "
        other.kernel = Kernel(source + f"where({{1}} == {{1}}, {gap!r}, 0.0))", 2)
        return other

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Difference) and self.kernel == other.kernel)

    def __hash__(self) -> int:
        return hash(self.kernel)

    def __repr__(self) -> str:
        return f"Difference({self.template!r})"


ABSOLUTE = Difference("abs({a} - {b})")
MISMATCH = Difference("{a} != {b}")  # for the codes of categories
BUILT_IN_LEAVES = frozenset([ABSOLUTE, MISMATCH])  # known to be symmetric, and of moderate size

BUILT_IN.update({mean.name: mean for mean in POWER_MEANS}, weight=WEIGHT)
BUILT_IN.update(Distance=Distance, Weight=Weight, Difference=Difference)
