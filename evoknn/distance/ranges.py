"""Choose how to compute power means, by how large or small their children can be.

Sizes are in decades: a value has `d` of them if it is 0 or lies between 10**-d and 10**d.
"""

import math

import numpy as np

from .._common import Floats
from ..expression.nodes import Call, Constant, Node, call
from ..expression.operators import Reduction
from ..expression.trees import Nodes, fold
from .operators import GEOMETRIC, POWER_MEANS, RMS, WEIGHT, Distance

_FLOAT_DECADES = 295
_DIGITS = 17  # two floats can differ by this many decades less than either

# Seven times slower than squaring, but it neither overflows nor vanishes.
_CAREFUL_RMS = Reduction("rms", join="hypot({0}, {1})", finish="{0} / sqrt({n})")
# Saves a logarithm for each child, where the product fits in a float.
_QUICK_GEOMETRIC = Reduction("geometric", join="{0} * {1}", finish="({0}) ** (1 / {n})")


def difference_decades(values: Floats) -> float:
    """The size of any difference between two of `values`."""
    return _DIGITS + float(np.abs(np.log10(np.abs(values[values != 0]))).max(initial=0))


def suit(tree: Nodes, leaf_decades: float, *, absolute_leaves: bool) -> list[Node]:
    """The same distance, with each mean in its quickest form that is safe."""
    decades = leaf_decades + fold(tree, _weight_decades)
    # What a user's template makes of its inputs is unknown, so it earns no shortcut.
    bounded = absolute_leaves and all(
        node.operator in (WEIGHT, *POWER_MEANS) for node in tree if isinstance(node, Call)
    )

    def form(node: Node) -> Node:
        if isinstance(node, Call):
            if 2 * decades > _FLOAT_DECADES and node.operator == RMS:
                return call(_CAREFUL_RMS, Distance, node.arity)
            if bounded and node.arity * decades < _FLOAT_DECADES and node.operator == GEOMETRIC:
                return call(_QUICK_GEOMETRIC, Distance, node.arity)
        return node

    return [form(node) for node in tree]


def _weight_decades(node: Node, children: list[float]) -> float:
    if isinstance(node, Constant):
        return abs(math.log10(abs(node.value) or 1))
    is_mean = isinstance(node, Call) and node.operator.variadic
    return max(children) if is_mean else sum(children)
