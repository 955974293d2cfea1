"""The primitive set of combiners."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, check_names, check_table
from ..expression.kernels import single_threaded
from ..expression.nodes import Call, Node, Span, call
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet, check_operators
from ..expression.program import Program, compile_tree, run, write_stages
from ..expression.trees import Nodes, Tree
from ..fused import choose_engine
from ..fused.assembly import assemble
from ..fused.instructions import Operand, Source
from .operators import PAPER_OPERATORS, Thresholded, unclipped

CONSTANTS = Span("constant", -1, 1, float)


class CombinerSet(ExpressionSet):
    """A `deap.gp.PrimitiveSetTyped` whose trees combine the scores of the named `components`.

    `name(t)` is a component's score minus `t`. The leaves are the threshold `T` and constants, and
    a row is positive where the output is at least 0. Numbers are of type `float`, and comparisons
    of type `bool`.

    Parameters
    ----------
    components : list of str
        The components' names.
    operators : list of Operator, optional
        The complete list, by default `PAPER_OPERATORS`.

    Methods
    -------
    parse, format, evaluate, to_numexpr

    Examples
    --------
    >>> from evoknn.combiner import CombinerSet
    >>> pset = CombinerSet(["knn", "bayes"])
    >>> pset.evaluate(pset.parse("knn(T) + bayes(T)"), [[1, 0.75]], T=0.5)
    array([0.75])
    """

    def __init__(
        self, components: Iterable[str], *, operators: Iterable[Operator] | None = None
    ) -> None:
        self.components = check_names("component", components)
        self.functions = check_operators(PAPER_OPERATORS if operators is None else operators, float)
        for operator in self.functions:
            if operator.name in self.components:
                raise ValueError(
                    f"The component {operator.name!r} has an operator's name: rename it."
                )
        self._scores = [Thresholded(name, 1 + i) for i, name in enumerate(self.components)]
        super().__init__(float, ["T"], [*self.functions, *self._scores], [CONSTANTS])

    def to_numexpr(self, tree: Nodes) -> str:
        """The tree as a numexpr string over `T` and the components' scores, `c0`, `c1`, ...

        A tree past numexpr's limits has earlier lines, `s0 = ...`, to be evaluated in order.
        """
        self.check(tree)
        lines: list[str] = []
        last = write_stages(compile_tree(tree), lambda i: f"c{i - 1}" if i else "T", lines)
        return "\n".join([*lines, last])

    def evaluate(
        self, tree: Nodes, scores: ArrayLike, T: ArrayLike = 0.5, *, engine: str = "auto"
    ) -> Floats:
        """The output for each row of `scores`; given several `T`, a row of outputs for each."""
        self.check(tree)
        columns = np.array(check_table(scores, self.components).T, order="C")
        thresholds = np.asarray(T, dtype=float)
        largest = max(np.abs(columns).max(initial=0), np.abs(thresholds).max())
        found = outputs(tree, columns, thresholds.ravel(), largest, engine)
        return found.reshape(*thresholds.shape, -1)

    def is_foreign(self, node: Node) -> bool:
        if isinstance(node, Call) and isinstance(node.operator, Thresholded):
            return node.operator not in self._scores[node.operator.column - 1 :][:1]
        return super().is_foreign(node)

    def component(self, index: int) -> Tree:
        """The tree `name(T)`."""
        return Tree([call(self._scores[index], float, 1), self.variables[0]])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(CombinerSet, operators=self.functions), (self.components,)


_BLOCK = 2**16  # outputs that numexpr computes at once
_QUERY, _REFERENCE = Source.QUERY.value, Source.REFERENCE.value


def outputs(
    tree: Nodes, columns: Floats, thresholds: Floats, largest: float, engine: str
) -> Floats:
    """A tree's output, by threshold and row, on `columns` of scores by component and row.

    No score or threshold may be larger than `largest`.
    """
    program = _program(tree, largest)
    if choose_engine(engine) == "fused":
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
    if choose_engine(engine) == "fused":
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
