"""Share a distance out among the leaves of its formula.

Each node hands its share down to its children, in proportion to `x * df/dx` for each child `x`.
Weights and power means are homogeneous of degree 1, so by Euler's theorem those terms add up to the
node's value, and a leaf's part is the slope of the whole distance in the logarithm of its weight.
For any other operator only their proportions are used, so the parts still add up.
"""

import math
from typing import TypeAlias

import numpy as np

from ..common import Floats, Integers
from ..distance.neighbours import TIE
from ..distance.operators import POWER_MEANS, Distance
from ..distance.pairs import Rows
from ..distance.precision import suit
from ..expression.features import is_leaf
from ..expression.grammar import format_tree
from ..expression.nodes import Constant, Node, Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes, branches

ByLeaf: TypeAlias = dict[str, Floats]  # by a leaf's text, a number for each of some rows

_POWERS = dict(zip(POWER_MEANS, (-math.inf, -1, 0, 1, 2, math.inf), strict=True))
_STEP = 1e-5  # relative, for the slopes of users' operators


def leaf_shares(tree: Nodes, query: Rows, references: Rows, places: Integers) -> ByLeaf:
    """Each leaf's share in the distances from one row to the references at `places`."""

    def visit(part: Nodes) -> tuple[Floats, ByLeaf]:
        if isinstance(node := part[0], Constant):
            return np.full(len(places), node.value), {}
        if is_leaf(part):
            ours, theirs = query.column(part), references.column(part)
            complete = ours.is_complete and theirs.is_complete
            kind = theirs.kind if complete else theirs.kind.with_missing(theirs.gap)
            differences = kind.between(ours.values, theirs.values[places])
            return differences, {format_tree(part): np.ones(len(places))}
        values, below = zip(*map(visit, branches(part, 0)), strict=True)
        inputs, heirs = np.array(values), [child for child, leaves in enumerate(below) if leaves]
        shares: ByLeaf = {}
        for child, share in zip(heirs, _child_shares(node, inputs, heirs), strict=True):
            for leaf, within in below[child].items():
                shares[leaf] = shares.get(leaf, 0) + share * within
        return _apply(node, inputs), shares

    with np.errstate(all="ignore"):
        return visit(tree)[1]


def _child_shares(node: Node, inputs: Floats, heirs: list[int]) -> Floats:
    """By child and row, the shares of the `heirs`, which are the children that have leaves."""
    values = inputs[heirs]
    if len(heirs) <= 1:
        return np.ones_like(values)
    if (power := _POWERS.get(node.operator)) is not None:
        # Relative to the child that counts most, so that no power overflows and a 0 does no harm.
        top = values.min(axis=0) if power < 0 else values.max(axis=0)
        pulls = np.where(np.isclose(values, top, TIE, 0), 1, (values / top) ** power)
    else:
        steps = _STEP * np.eye(len(inputs))[heirs, :, None] * inputs
        pulls = np.abs([_apply(node, inputs + s) - _apply(node, inputs - s) for s in steps])
    # Where an operator is flat, as a cap that has been reached is, the larger child counts more.
    for fallback in np.abs(values), np.ones_like(values):
        total = pulls.sum(axis=0)
        pulls = np.where((total > 0) & (total < np.inf), pulls, fallback)
    return np.asarray(pulls / pulls.sum(axis=0))


def _apply(node: Node, inputs: Floats) -> Floats:
    children = (Variable(place, "", Distance) for place in range(len(inputs)))
    program = compile_tree(suit([node, *children], math.inf, plain_leaves=False))
    return run(program, lambda place, _: inputs[place], inputs.shape[1:]).copy()
