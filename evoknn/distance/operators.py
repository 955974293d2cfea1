"""The vocabulary of distance trees: power means and weights, above the leaves."""

from ..expression.nodes import Span
from ..expression.operators import Infix, Operator, Reduction
from ..json_values import BUILT_IN
from .leaves import Difference


class Distance:
    """The type of a tree, a subtree or a leaf: how far apart two rows are.

    Examples
    --------
    >>> from evoknn import Operator
    >>> from evoknn.distance import Distance
    >>> pick = Operator("pick", "where({0}, {1}, {2})", takes=[bool, Distance, Distance])
    """

    is_never_negative = True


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

BUILT_IN.update({mean.name: mean for mean in POWER_MEANS}, weight=WEIGHT)
BUILT_IN.update(Distance=Distance, Weight=Weight, Difference=Difference)
