"""Features: expressions of one row, which formulas write in square brackets.

They are computed once for each row, so an engine sees each as one more column.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..common import Floats
from .nodes import Node, Span, Variable
from .operators import Bracket, Infix, LeafRoot, Operator, Reduction
from .program import compile_tree, run
from .trees import Nodes, end_of

LARGEST = 1e100  # a feature stops here, so that its differences and their squares are finite


class Feature:
    """The type of an expression of one row, such as `weight / height ** 2`.

    A formula writes it in square brackets. The leaf is then its difference between two rows.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Operator
    >>> from evoknn.distance import Feature
    >>> norm = Operator("norm", "hypot({0}, {1})", takes=[Feature, Feature], returns=Feature)
    >>> model = KMeanClassifier(1, distance="[norm(x0, x1)]", operators=[norm])
    >>> model.fit([[0, 1], [6, 8]], ["near", "far"]).pairwise([[3, 4]], [[0, 1]]).tolist()
    [[4.0]]
    """

    is_made_finite = True  # by `compute`, so an operator's template need not guard against 0


class Exponent:
    """The type of the number to which a feature is raised."""


NUMBERS = Span("number", -4, 4, Feature)
EXPONENTS = Span("exponent", -3, 3, Exponent)

BRACKET = Bracket(Feature)

_ONE, _TWO = (Feature,), (Feature, Feature)
ADD = Infix("+", "{0} + {1}", _TWO, Feature)
SUBTRACT = Infix("-", "{0} - {1}", _TWO, Feature)
MULTIPLY = Infix("*", "{0} * {1}", _TWO, Feature)
# The next four are protected, since a new row may lie outside the range of the training rows.
DIVIDE = Infix("/", "{0} / where({1} == 0, 1, {1})", _TWO, Feature)
POWER = Infix(
    "**",
    "where({0} == 0, 0, where({1} == floor({1}), {0}, abs({0})) ** {1})",
    (Feature, Exponent),
    Feature,
)
LOG = Operator("log", "log(maximum({0}, 1e-300))", takes=_ONE, returns=Feature)
SQRT = Operator("sqrt", "sqrt(maximum({0}, 0))", takes=_ONE, returns=Feature)
ABS = Operator("abs", "abs({0})", takes=_ONE, returns=Feature)
SMALLER = Reduction("min", join="minimum({0}, {1})", returns=Feature)
LARGER = Reduction("max", join="maximum({0}, {1})", returns=Feature)
FEATURE_OPERATORS = (ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LOG, SQRT, ABS, SMALLER, LARGER)


def is_bracket(node: Node) -> bool:
    return node.arity == 1 and isinstance(node.operator, Bracket)


def is_leaf_root(node: Node) -> bool:
    """Whether the node and all below it are one leaf, as a bracket and its feature are."""
    return node.arity > 0 and isinstance(node.operator, LeafRoot)


def compute(feature: Nodes, columns: Floats) -> Floats:
    """A feature's value on each row of a table that is stored column by column.

    It is missing where any of its columns is, and finite everywhere else.
    """
    with np.errstate(all="ignore"):
        values = finite(
            run(compile_tree(feature), lambda index, _: columns[index], columns.shape[1:])
        )
    for index in columns_of(feature):
        values[np.isnan(columns[index])] = np.nan
    return values


def finite(values: Floats) -> Floats:
    """A copy with 0 in place of NaN, which a user's operator may give, and nothing too large."""
    bounded = np.asarray(values.clip(-LARGEST, LARGEST))
    bounded[np.isnan(bounded)] = 0
    return bounded


def columns_of(tree: Nodes) -> set[int]:
    return {node.index for node in tree if isinstance(node, Variable)}


def pieces(tree: Nodes) -> Iterator[Nodes]:
    """Each node on its own, but each leaf whole, such as a bracket with all that it holds."""
    start = 0
    while start < len(tree):
        end = end_of(tree, start) if is_leaf_root(tree[start]) else start + 1
        yield tree[start:end]
        start = end


def is_leaf(piece: Nodes) -> bool:
    return isinstance(piece[0], Variable) or is_leaf_root(piece[0])


def map_leaves(tree: Nodes, replace: Callable[[Nodes], Nodes]) -> list[Node]:
    """The tree with something else in place of each leaf."""
    return [node for part in pieces(tree) for node in (replace(part) if is_leaf(part) else part)]


def check_feature_operator(operator: Operator) -> None:
    """Features are computed before any two rows are compared, so only a leaf mixes the types."""
    if isinstance(operator, LeafRoot):
        return
    takes = set(operator.takes or [operator.returns if operator.variadic else None])
    if Feature in (*takes, operator.returns) and (
        operator.returns is not Feature or not takes <= {Feature, Exponent}
    ):
        raise ValueError(
            f"{operator.name} mixes Feature with another type: an operator on features needs "
            f"takes=[{', '.join(['Feature'] * operator.arity)}] and returns=Feature."
        )
