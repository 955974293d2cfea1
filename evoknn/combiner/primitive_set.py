"""The primitive set of combiners."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, check_names, check_table
from ..expression.features import FEATURE_OPERATORS, Feature, compute, is_bracket, map_leaves
from ..expression.grammar import format_tree
from ..expression.kernels import single_threaded
from ..expression.nodes import Call, Node, Span, Variable, call
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet, check_operators
from ..expression.program import Program, compile_tree, run, write_stages
from ..expression.trees import Nodes, Tree, fold, join
from ..fused import runs_fused
from ..fused.assembly import assemble
from ..fused.instructions import Operand, Source
from .operators import GREATER, LESS, MULTIPLY, PAPER_OPERATORS, WHERE, Thresholded, unclipped

CONSTANTS = Span("constant", -1, 1, float)


class CombinerSet(ExpressionSet):
    """A `deap.gp.PrimitiveSetTyped` whose trees combine the scores of the named `components`.

    `name(t)` is a component's score minus `t`, and a name alone is read as `name(T)`. The leaves
    are the threshold `T` and constants, and a row is positive where the output is at least 0.
    Numbers are of type `float`, and comparisons of type `bool`.

    Parameters
    ----------
    components : list of str
        The components' names.
    operators : list of Operator, optional
        The complete list, by default `PAPER_OPERATORS`, and `WHERE` if there are `columns`.
    columns : list of str, optional
        The names of the table's columns, which a formula may then use in square brackets.

    Methods
    -------
    parse, format, evaluate, to_numexpr

    Examples
    --------
    >>> from evoknn.combiner import CombinerSet
    >>> pset = CombinerSet(["knn", "bayes"])
    >>> pset.evaluate(pset.parse("knn(T) + bayes(T)"), [[1, 0.75]], T=0.5)
    array([0.75])
    >>> pset = CombinerSet(["knn", "bayes"], columns=["age"])
    >>> gate = pset.parse("where([age] > 60, knn(T), bayes(T))")
    >>> pset.evaluate(gate, [[1, 0.75], [1, 0.75]], X=[[70], [50]]).tolist()
    [0.5, 0.25]
    """

    def __init__(
        self,
        components: Iterable[str],
        *,
        operators: Iterable[Operator] | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        self.components = check_names("component", components)
        self.features = () if columns is None else check_names("column", columns)
        default = (*PAPER_OPERATORS, WHERE) if self.features else PAPER_OPERATORS
        self.functions = check_operators(default if operators is None else operators, float)
        for operator in self.functions:
            if operator.name in self.components and operator.returns is not Feature:
                raise ValueError(
                    f"The component {operator.name!r} has an operator's name: rename it."
                )
        self._scores = [Thresholded(name, 1 + i) for i, name in enumerate(self.components)]
        comparisons = [GREATER, LESS] if WHERE in self.functions else []
        own = {operator.name for operator in self.functions if operator.returns is Feature}
        super().__init__(
            float,
            ["T"],
            [*self.functions, *comparisons, *self._scores],
            [CONSTANTS],
            dict(enumerate(self.features)),
            [o for o in FEATURE_OPERATORS if self.features and o.name not in own],
        )
        self.shorthands = {n: self.component(i) for i, n in enumerate(self.components) if n != "T"}
        if not any(o.name == "*" and o.returns is not Feature for o in self.functions):
            self.readable += (MULTIPLY,)  # a repeated term is written as a multiple

    def shortened(self, tree: Nodes) -> Tree:
        """For display, the tree with each `name(T)` as its name alone, which `parse` reads back."""

        def shorten(node: Node, children: list[Tree]) -> Tree:
            is_component = isinstance(node, Call) and isinstance(node.operator, Thresholded)
            if is_component and node.name in self.shorthands and format_tree(children[0]) == "T":
                return Tree([Variable(0, node.name, float)])
            return join(node, children)

        return fold(tree, shorten)

    def to_numexpr(self, tree: Nodes) -> str:
        """The tree as a numexpr string over `T` and the components' scores, `c0`, `c1`, ...

        The table's columns are `a0`, `a1`, ... A tree past numexpr's limits has earlier lines,
        `s0 = ...`, to be evaluated in order.
        """
        self.check(tree)
        lines: list[str] = []
        sources = ["T", *(f"c{index}" for index in range(len(self.components)))]
        plain, features = _without_brackets(tree, len(sources))
        sources += [write_stages(compile_tree(part), "a{}".format, lines) for part in features]
        last = write_stages(compile_tree(plain), sources.__getitem__, lines)
        return "\n".join([*lines, last])

    def evaluate(
        self,
        tree: Nodes,
        scores: ArrayLike,
        T: ArrayLike = 0.5,
        *,
        X: ArrayLike | None = None,
        engine: str = "auto",
    ) -> Floats:
        """The output for each row of `scores`; given several `T`, a row of outputs for each.

        A tree with square brackets also needs `X`, the same rows of the set's `columns`.
        """
        self.check(tree)
        columns = np.array(check_table(scores, self.components).T, order="C")
        thresholds = np.asarray(T, dtype=float)
        largest = max(np.abs(columns).max(initial=0), np.abs(thresholds).max())
        tree, columns, largest = with_features(
            tree, columns, largest, self.by_column(X, columns.shape[1])
        )
        found = outputs(tree, columns, thresholds.ravel(), largest, engine)
        return found.reshape(*thresholds.shape, -1)

    def by_column(self, X: ArrayLike | None, rows: int) -> Floats | None:
        """A table of the set's columns, checked, and stored column by column."""
        if X is None:
            return None
        if len(table := check_table(X, self.features, allow_nan=True)) != rows:
            raise ValueError(f"X has {len(table)} rows, but scores has {rows}.")
        return np.array(table.T, order="C")

    def is_foreign(self, node: Node) -> bool:
        if isinstance(node, Call) and isinstance(node.operator, Thresholded):
            return node.operator not in self._scores[node.operator.column - 1 :][:1]
        return super().is_foreign(node)

    def component(self, index: int) -> Tree:
        """The tree `name(T)`."""
        return Tree([call(self._scores[index], float, 1), self.variables[0]])

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(CombinerSet, operators=self.functions, columns=self.features or None)
        return make, (self.components,)


def with_features(
    tree: Nodes, columns: Floats, largest: float, table: Floats | None
) -> tuple[Nodes, Floats, float]:
    """The arguments for `outputs`, with each feature of the `table` as one more column."""
    if not any(map(is_bracket, tree)):
        return tree, columns, largest
    if table is None:
        raise ValueError("A formula with square brackets needs X, the rows of the table.")
    plain, features = _without_brackets(tree, 1 + len(columns))
    values = np.array([compute(feature, table) for feature in features])
    return plain, np.vstack([columns, values]), np.nanmax(np.abs(values), initial=largest)


def _without_brackets(tree: Nodes, first: int) -> tuple[Nodes, list[Nodes]]:
    """The tree with inputs numbered from `first` in place of its features, and those features."""
    features: list[Nodes] = []

    def replace(leaf: Nodes) -> Nodes:
        if not is_bracket(leaf[0]):
            return leaf
        features.append(leaf[1:])
        return [Variable(first + len(features) - 1, "", float)]

    return map_leaves(tree, replace), features


_BLOCK = 2**16  # outputs that numexpr computes at once
_QUERY, _REFERENCE = Source.QUERY.value, Source.REFERENCE.value


def outputs(
    tree: Nodes, columns: Floats, thresholds: Floats, largest: float, engine: str
) -> Floats:
    """A tree's output, by threshold and row, on `columns` of scores by component and row.

    No score or threshold may be larger than `largest`.
    """
    program = _program(tree, largest)
    if runs_fused(engine, tree):
        from ..fused.scans import all_values  # needs numba

        return all_values(assemble(program, _operand), columns, np.array([thresholds]))
    found = np.empty((len(thresholds), columns.shape[1]))
    step = max(1, _BLOCK // len(thresholds))
    with single_threaded():
        for start in range(0, columns.shape[1], step):
            block, out = columns[:, start : start + step], found[:, start : start + step]
            out[:] = run(program, partial(_load, thresholds, block), out.shape)
    return found


def count_positives(
    tree: Nodes, columns: Floats, thresholds: Floats, largest: float, engine: str, split: int
) -> Integers | None:
    """By threshold, the outputs of at least 0 before row `split` and from it; None on NaN."""
    if runs_fused(engine, tree):
        from ..fused.scans import count_signs

        code = assemble(_program(tree, largest), _operand)
        return count_signs(code, columns, np.array([thresholds]), split)
    found = outputs(tree, columns, thresholds, largest, engine)
    if np.isnan(found.min()):
        return None
    sides = np.split(found >= 0, [split], axis=1)
    return np.array([[np.count_nonzero(row) for row in side] for side in sides]).T


def _program(tree: Nodes, largest: float) -> Program:
    return compile_tree(unclipped(tree, float(largest)))


def _operand(column: int) -> Operand:
    """To the fused engine, rows of scores are the queries and thresholds are the references."""
    return (_QUERY, column - 1, 0.0) if column else (_REFERENCE, 0, 0.0)


def _load(thresholds: Floats, block: Floats, column: int, out: Floats) -> Floats:
    return block[column - 1] if column else thresholds[:, None]
