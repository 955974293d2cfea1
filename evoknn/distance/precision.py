"""Choose the precision and the form in which to compute a tree, by how large its values can be.

Sizes are in decades: a value has `d` of them if it is 0 or lies between 10**-d and 10**d.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common import Floats
from ..expression.nodes import Call, Constant, Node, Variable, call
from ..expression.operators import Reduction
from ..expression.trees import Nodes, fold
from ..fused.instructions import FAR, Operand, Source
from .leaves import Leaf
from .operators import GEOMETRIC, POWER_MEANS, RMS, WEIGHT, Distance

# Two singles hold 14 digits, so a column's closest values then differ to 5 digits or better.
_FINEST_STEP = 1e-9


class SingleColumn(NamedTuple):
    """A column in single precision, for measuring its rows against one another at twice the speed.

    The column, less its median, is the sum of two `lines`: the nearest single and the rest.
    Categories and missing values are put `FAR` apart, which the interpreter reads as one gap.
    """

    lines: NDArray[np.float32]
    source: Source  # how to read a difference
    factor: float  # and what to multiply it by
    extent: float  # the largest difference
    decades: float  # a bound on the size of all differences; infinite where singles would not do


@np.errstate(over="ignore", invalid="ignore")
def to_single(column: Floats, kind: Leaf, gap: float) -> SingleColumn:
    missing = np.isnan(column)
    known = np.sort(column[~missing])
    if kind.source is Source.FAR_DIFFERENCE or not known.size:
        values = FAR * np.unique(column, return_inverse=True)[1]
        steps, extent, far = np.array([gap]), gap, True
    else:
        values, far = column - known[len(known) // 2], bool(missing.any())
        steps, extent = np.diff(known), float(known[-1] - known[0])
        if far:
            values = np.where(missing, 2 * FAR, values / gap)
            steps, extent = np.append(steps, gap), max(extent, gap)
    lines = np.empty((2, len(column)), dtype=np.float32)
    lines[0] = values
    lines[1] = values - lines[0]
    near = Source.SPLIT_DIFFERENCE if lines[1].any() else Source.DIFFERENCE
    source, factor = (Source.FAR_DIFFERENCE, gap) if far else (near, 1.0)
    finest = float(steps.min(where=steps > kind.resolution * extent, initial=np.inf))
    suits = kind.source is not None and not (far and extent > gap * FAR / 4)
    return SingleColumn(
        lines, source, factor, extent, _decades(finest, extent) if suits else math.inf
    )


class Singles:
    """A table of such columns. `leaves` has the operand by which the interpreter reads each."""

    def __init__(self, parts: Sequence[SingleColumn]) -> None:
        self.parts, self.columns = parts, np.concatenate([part.lines for part in parts])
        self.leaves: list[Operand] = [
            (part.source.value, 2 * place, part.factor) for place, part in enumerate(parts)
        ]


def _decades(step: float, extent: float) -> float:
    if extent == 0:
        return 0
    return max(-math.log10(step), math.log10(extent)) if step > _FINEST_STEP * extent else math.inf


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
    decades = leaf_decades + _weight_decades(tree)
    # What a user's template makes of its inputs is unknown, so it earns no shortcut.
    return _forms(tree, decades, _DOUBLE_DECADES, plain_leaves and _is_built_in(tree))


def suit_single(tree: Nodes, singles: Singles) -> list[Node] | None:
    """Like `suit`, for single precision; or None where that is not safe."""
    parts, extents, decades, weight = singles.parts, [], 0.0, 1.0
    for node in tree:
        if isinstance(node, Variable):
            decades = max(decades, parts[node.index].decades)
            if extent := weight * parts[node.index].extent:
                extents.append(extent)
        if (weight := node.value if isinstance(node, Constant) else 1) < 0:
            return None
    decades += _weight_decades(tree)
    is_even = max(extents, default=0) <= _WIDEST_RATIO * min(extents, default=0)
    if 2 * decades > _SINGLE_DECADES or not is_even or not _is_built_in(tree):
        return None
    return _forms(tree, decades, _SINGLE_DECADES, bounded=True)


def _is_built_in(tree: Nodes) -> bool:
    return {node.operator for node in tree if node.arity} <= _BUILT_IN


def _forms(tree: Nodes, decades: float, limit: float, bounded: bool) -> list[Node]:
    def form(node: Call) -> Call:
        if 2 * decades > limit and node.operator == RMS:
            return call(_CAREFUL_RMS, Distance, node.arity)
        if bounded and node.arity * decades < limit and node.operator == GEOMETRIC:
            return call(_QUICK_GEOMETRIC, Distance, node.arity)
        return node

    return [form(node) if node.arity and node.operator.variadic else node for node in tree]


def _weight_decades(tree: Nodes) -> float:
    """The most that the constants above a leaf can add to its size."""

    def visit(node: Node, children: list[float]) -> float:
        if isinstance(node, Constant):
            return abs(math.log10(abs(node.value) or 1))
        return max(children) if children and node.operator.variadic else sum(children)

    return fold(tree, visit) if any(isinstance(node, Constant) for node in tree) else 0
