"""Choose how to compute power means, by how large or small their children can be.

Sizes are in decades: a value has `d` of them if it is 0 or lies between 10**-d and 10**d.
"""

import math
from itertools import pairwise

import numpy as np

from ..common import Floats
from ..expression.nodes import Call, Constant, Node, Variable, call
from ..expression.operators import Reduction
from ..expression.trees import Nodes, fold
from .operators import GEOMETRIC, POWER_MEANS, RMS, WEIGHT, Distance
from .singles import Singles

_DOUBLE_DECADES, _SINGLE_DECADES = 295, 33  # with room for sums
_DIGITS = 17  # two floats can differ by this many decades less than either
# Past this ratio between its leaves' extents, a single would round the smaller leaves away.
_WIDEST_RATIO = 1e4
_BUILT_IN = frozenset([WEIGHT, *POWER_MEANS])

# Seven times slower than squaring, but it neither overflows nor vanishes.
_CAREFUL_RMS = Reduction("rms", join="hypot({0}, {1})", finish="{0} / sqrt({n})")
# Saves a logarithm for each child, where the product fits in a float.
_QUICK_GEOMETRIC = Reduction("geometric", join="{0} * {1}", finish="({0}) ** (1 / {n})")


def difference_decades(values: Floats) -> float:
    """The size of any difference between two of `values`."""
    return _DIGITS + float(np.abs(np.log10(np.abs(values[np.abs(values) > 0]))).max(initial=0))


def suit(tree: Nodes, leaf_decades: float, *, plain_leaves: bool) -> list[Node]:
    """The same distance, with each mean in its quickest form that is safe."""
    decades = leaf_decades + fold(tree, _weight_decades)
    # What a user's template makes of its inputs is unknown, so it earns no shortcut.
    return _forms(tree, decades, _DOUBLE_DECADES, plain_leaves and _is_built_in(tree))


def suit_single(tree: Nodes, singles: Singles) -> list[Node] | None:
    """Like `suit`, for single precision; or None where that is not safe."""
    leaves = [
        (node.index, before.value if isinstance(before, Constant) else 1)
        for before, node in pairwise([None, *tree])
        if isinstance(node, Variable)
    ]
    if not _is_built_in(tree):
        return None
    decades = max(singles.decades[column] for column, _ in leaves) + fold(tree, _weight_decades)
    extents = [extent for column, weight in leaves if (extent := weight * singles.extents[column])]
    if (
        2 * decades > _SINGLE_DECADES
        or max(extents, default=0) > _WIDEST_RATIO * min(extents, default=0)
        or any(node.value < 0 for node in tree if isinstance(node, Constant))
    ):
        return None
    return _forms(tree, decades, _SINGLE_DECADES, bounded=True)


def _is_built_in(tree: Nodes) -> bool:
    return all(node.operator in _BUILT_IN for node in tree if isinstance(node, Call))


def _forms(tree: Nodes, decades: float, limit: float, bounded: bool) -> list[Node]:
    def form(node: Node) -> Node:
        if isinstance(node, Call):
            if 2 * decades > limit and node.operator == RMS:
                return call(_CAREFUL_RMS, Distance, node.arity)
            if bounded and node.arity * decades < limit and node.operator == GEOMETRIC:
                return call(_QUICK_GEOMETRIC, Distance, node.arity)
        return node

    return [form(node) for node in tree]


def _weight_decades(node: Node, children: list[float]) -> float:
    if isinstance(node, Constant):
        return abs(math.log10(abs(node.value) or 1))
    is_mean = isinstance(node, Call) and node.operator.variadic
    return max(children) if is_mean else sum(children)
