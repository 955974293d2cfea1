"""The description length of a formula: what it costs to name it, in nats.

Each node costs the logarithm of the number of choices at that place. So a column picked from 500
costs more than one picked from 5, and a feature more than a column.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .. import settings
from ..common import Floats
from ..expression.features import FEATURE_OPERATORS, is_bracket, is_leaf
from ..expression.nodes import Constant, Variable
from ..expression.trees import Nodes, branches
from ..training import TrainingSet
from .algebra import factor_out, unweighted
from .leaves import column_of
from .operators import POWER_MEANS
from .scaling import Spreads


class Choices(NamedTuple):
    """How many columns a formula chooses from: the table's own, and then their indicators."""

    columns: int
    indicators: int
    signals: Collection[int] = ()  # which of the columns are signals

    @classmethod
    def of(cls, data: TrainingSet) -> "Choices":
        return cls(data.features.shape[1], data.n_indicators, data.signals)


def description_length(
    trees: Sequence[Nodes], choices: Choices, spreads: Spreads | None = None
) -> float:
    """The length of one tree, or of one for each class. A tree that classes share counts once.

    Trees in the data's own units need the `spreads`, beside which their weights are judged.
    """
    factors, shapes = factor_out(trees)
    distinct = {id(shape): shape for shape in shapes}.values()
    own = sum(term_length(shape, choices, spreads) for shape in distinct)
    return own + unevenness(np.log(factors), settings.FACTOR_SPREAD)[0]


def unevenness(logarithms: Floats, spread: float) -> tuple[float, Floats]:
    """The length of some weights under a normal prior about their mean, and its gradient."""
    deviations = (logarithms - logarithms.mean()) / spread
    return float(deviations @ deviations / 2), deviations / spread


def term_length(tree: Nodes, choices: Choices, spreads: Spreads | None = None) -> float:
    """The length of one tree or any part of it."""
    if is_leaf(tree):
        if is_bracket(tree[0]):
            return _feature_length(tree, choices)
        return _whole_columns_length([tree], choices)
    if isinstance(root := tree[0], Constant):
        return math.log(settings.CONSTANTS)
    children, own = branches(tree, 0), math.log(len(POWER_MEANS))
    if not root.operator.variadic:
        return own + sum(term_length(child, choices, spreads) for child in children)

    weights, terms = zip(*map(unweighted, children), strict=True)
    scales = [spreads.of(term) if spreads and is_leaf(term) else 1 for term in terms]
    own += unevenness(np.log(np.multiply(weights, scales)), settings.WEIGHT_SPREAD)[0]
    own += math.log(len(terms))
    own += _whole_columns_length(list(filter(_reads_a_column, terms)), choices)
    return own + sum(term_length(t, choices, spreads) for t in terms if not _reads_a_column(t))


def _reads_a_column(term: Nodes) -> bool:
    return is_leaf(term) and not is_bracket(term[0])


def _whole_columns_length(leaves: Sequence[Nodes], choices: Choices) -> float:
    """That of leaves that each compare one column, by a measure or as it is.

    Signals have one price, and their steps and measures none: see `settings.LEAF_OPTIMISM`.
    """
    has_signal = any(column_of(leaf) in choices.signals for leaf in leaves)
    length = _columns_length([node for leaf in leaves for node in leaf], choices)
    return length + settings.LEAF_OPTIMISM * has_signal


def _feature_length(leaf: Nodes, choices: Choices) -> float:
    """An operator is named once, and each use is then a choice among those few, or a leaf."""
    operators = [node.operator for node in leaf[1:] if node.arity]
    kinds = len(set(operators))
    length = kinds * math.log(len(FEATURE_OPERATORS)) + len(operators) * math.log(kinds + 1)
    for node in leaf:
        if isinstance(node, Constant):
            length += math.log(settings.CONSTANTS) / (1 + node.value.is_integer())
    return length + _columns_length(leaf, choices)


def _columns_length(nodes: Nodes, choices: Choices) -> float:
    """The columns among some nodes are named as a set, since their order says next to nothing."""
    mentions = [node.index for node in nodes if isinstance(node, Variable)]
    own = sum(column < choices.columns for column in set(mentions))
    sets = math.comb(choices.columns, own) * math.comb(choices.indicators, len(set(mentions)) - own)
    return math.log(sets) + settings.LEAF_LENGTH * len(mentions)
