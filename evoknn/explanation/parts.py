"""Share out among a formula's leaves how much farther some rows are than others.

Between a near row and a far one, each node's value changes by the sum of its children's changes,
each times a slope. The slopes are multiplied down the tree, as in the chain rule. So the leaves'
parts add up to the change in distance, and a leaf in which the two rows do not differ has no part.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..common import Floats, Integers
from ..distance.algebra import factor_out
from ..distance.neighbours import TIE
from ..distance.operators import MEAN, RMS, WEIGHT, Distance
from ..distance.pairs import Rows
from ..distance.precision import suit
from ..expression.features import is_leaf, pieces
from ..expression.grammar import format_tree
from ..expression.nodes import Constant, Node, Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes, branches
from ..fused.instructions import FARTHEST


class Terms(NamedTuple):
    """A leaf's differences as a sum of named terms. Only a forest's leaves have more than one."""

    names: list[str]
    values: Floats  # by term and row


class Measured(NamedTuple):
    """Some rows, as one formula compares them with the row in question."""

    tree: Nodes
    shares: Floats  # they add up to 1
    distances: Floats
    leaves: dict[str, Terms]  # by their text


Parts: TypeAlias = dict[str, float]


@np.errstate(over="ignore")
def measure_leaves(tree: Nodes, query: Rows, references: Rows, at: Integers) -> dict[str, Terms]:
    """Each leaf's differences between one row and the references `at` some places."""
    leaves = {}
    for leaf in filter(is_leaf, pieces(tree)):
        ours, theirs, text = query.column(leaf), references.column(leaf), format_tree(leaf)
        is_complete = ours.is_complete and theirs.is_complete
        kind = theirs.kind if is_complete else theirs.kind.with_missing(theirs.gap)
        differences = kind.between(ours.values, theirs.values[at]).clip(max=FARTHEST)
        leaves[text] = Terms([text], differences[None])
    return leaves


@np.errstate(all="ignore")
def share_out(near: Measured, far: Measured) -> Parts:
    """Each term's part in the far rows' mean distance less the near rows'.

    The parts leave out what different formulas add, as by a factor on one of them.
    """
    factors, (ours, theirs) = factor_out([near.tree, far.tree])
    if ours is theirs:
        changes = [(sum(factors) / 2, _changes(ours, near, far))]
    else:  # no leaf has a change to compare, so each side is set against an identical row
        changes = [
            (1, _changes(far.tree, identical(far), far)),
            (1, _changes(near.tree, near, identical(near))),
        ]
    return weighted_sum(changes)


def weighted_sum(weighted: list[tuple[float, Parts]]) -> Parts:
    totals: Parts = defaultdict(float)
    for weight, parts in weighted:
        for name, part in parts.items():
            totals[name] += weight * part
    return dict(totals)


def identical(side: Measured) -> Measured:
    """A row that differs in no leaf, under the same formula."""
    zeros = {
        leaf: Terms(names, np.zeros((len(names), 1))) for leaf, (names, _) in side.leaves.items()
    }
    return Measured(side.tree, np.ones(1), np.zeros(1), zeros)


def _changes(tree: Nodes, start: Measured, end: Measured) -> Parts:
    """Each term's part in the change of the tree's mean value, from some rows to others."""
    firsts, seconds, shares = _pair_by_rank(start, end)
    terms = {
        leaf: np.array([values[:, firsts], end.leaves[leaf].values[:, seconds]])
        for leaf, (_, values) in start.leaves.items()
    }

    def visit(part: Nodes) -> tuple[Floats, list[tuple[str, Floats]]]:
        """A subtree's values by side and pair, and its slope in each mention of a leaf."""
        if isinstance(node := part[0], Constant):
            return np.full((2, len(shares)), node.value), []
        if is_leaf(part):
            return terms[leaf := format_tree(part)].sum(axis=1), [(leaf, np.ones(len(shares)))]
        children, below = zip(*map(visit, branches(part, 0)), strict=True)
        operator, inputs = _as_function(node), np.array(children)
        slopes = zip(_slopes(node, operator, inputs), below, strict=True)
        return operator(inputs), [(leaf, s * own) for s, leaves in slopes for leaf, own in leaves]

    parts = []
    for leaf, slopes in visit(tree)[1]:
        by_term = _or_zero(slopes * (terms[leaf][1] - terms[leaf][0])) @ shares
        parts.append((1.0, dict(zip(start.leaves[leaf].names, by_term.tolist(), strict=True))))
    return weighted_sum(parts)


def _pair_by_rank(first: Measured, second: Measured) -> tuple[Integers, Integers, Floats]:
    """Pair the nearest with the nearest, and so on. A row's share may be spread over several pairs.

    Unlike all possible pairs, these are few even where thousands of rows are tied.
    """
    orders, ends = [], []
    for side in first, second:
        # The leaves settle ties, so that the order of the training rows cannot.
        keys = np.vstack([*(terms.values for terms in side.leaves.values()), side.distances])
        orders.append(np.lexsort(keys))
        ends.append(side.shares[orders[-1]].cumsum())
    cuts = np.unique([0, *ends[0], *ends[1]])
    middles = (cuts[:-1] + cuts[1:]) / 2
    firsts, seconds = (
        order.take(end.searchsorted(middles), mode="clip")
        for order, end in zip(orders, ends, strict=True)
    )
    return firsts, seconds, np.diff(cuts)


def _slopes(node: Node, operator: Callable[[Floats], Floats], inputs: Floats) -> Floats:
    """By child and pair, what turns the children's changes into parts of the node's change.

    The `inputs` are by child, side and pair.
    """
    if node.operator == WEIGHT:
        return np.asarray(inputs.mean(axis=1)[::-1])
    if node.operator == MEAN:
        return np.full(inputs[:, 0].shape, 1 / len(inputs))
    if node.operator == RMS:  # a² - b² is (a + b) * (a - b), for the node as for each child
        return _or_zero(inputs.sum(axis=1) / (len(inputs) * operator(inputs).sum(axis=0)))
    # No other is a sum. A child's effect is what its change does alone, if made first or last.
    (start, end), changes = operator(inputs), inputs[:, 1] - inputs[:, 0]
    changes[np.isclose(inputs[:, 1], inputs[:, 0], TIE, 0)] = 0
    effects, swapped = np.zeros_like(changes), inputs.copy()
    for child in np.flatnonzero(changes.any(axis=1)):
        swapped[child] = inputs[child, ::-1]
        only_it, all_but_it = operator(swapped)
        effects[child] = _or_zero((only_it - start) + (end - all_but_it)) / 2
        swapped[child] = inputs[child]
    # What the children do only together is shared by the sizes of their effects.
    sizes = np.abs(np.where(effects.any(axis=0), effects, changes))
    together = (end - start - effects.sum(axis=0)) * (sizes / sizes.sum(axis=0))
    return _or_zero((effects + together) / changes)


def _as_function(node: Node) -> Callable[[Floats], Floats]:
    children = (Variable(place, "", Distance) for place in range(node.arity))
    program = compile_tree(suit([node, *children], math.inf, plain_leaves=False))
    return lambda inputs: run(program, lambda place, _: inputs[place], inputs.shape[1:]).copy()


def _or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0)
