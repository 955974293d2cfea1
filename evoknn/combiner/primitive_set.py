"""The primitive set of combiners."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, check_names, check_table
from ..expression.nodes import Call, Node, Span
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet, check_operators
from ..expression.program import compile_tree
from ..expression.stages import write_stages
from ..expression.trees import Nodes, Tree
from .operators import PAPER_OPERATORS, Thresholded
from .outputs import outputs

CONSTANTS = Span("constant", -1, 1, float)


class CombinerSet(ExpressionSet):
    """A `deap.gp.PrimitiveSetTyped` whose trees combine the scores of the named `components`.

    `name(t)` is a component's score minus `t`. The leaves are the threshold `T` and constants, and
    a row is positive where the output is at least 0. `operators` is the complete list, by default
    `PAPER_OPERATORS`. Numbers are of type `float`, and comparisons of type `bool`.
    """

    def __init__(
        self, components: Iterable[str], *, operators: Iterable[Operator] | None = None
    ) -> None:
        self.components = check_names("component", components)
        self._functions = check_operators(PAPER_OPERATORS if operators is None else operators)
        for operator in self._functions:
            if operator.name in self.components:
                raise ValueError(
                    f"The component {operator.name!r} has an operator's name: rename it."
                )
        self._scores = [Thresholded(name, 1 + i) for i, name in enumerate(self.components)]
        super().__init__(float, ["T"], [*self._functions, *self._scores], [CONSTANTS])

    def to_numexpr(self, tree: Nodes) -> str:
        """The tree as a numexpr string over `T` and the components' scores, `c0`, `c1`, ...

        A tree past numexpr's limits has earlier lines, `s0 = ...`, to be evaluated in order.
        """
        self._check(tree)
        return write_stages(compile_tree(tree), lambda column: f"c{column - 1}" if column else "T")

    def evaluate(
        self, tree: Nodes, scores: ArrayLike, T: ArrayLike = 0.5, *, engine: str = "auto"
    ) -> Floats:
        """The output for each row of `scores`; given several `T`, a row of outputs for each."""
        self._check(tree)
        columns = np.array(check_table(scores, self.components).T, order="C")
        thresholds = np.asarray(T, dtype=float)
        largest = max(np.abs(columns).max(initial=0), np.abs(thresholds).max())
        found = outputs(tree, columns, thresholds.ravel(), largest, engine)
        return found.reshape(*thresholds.shape, -1)

    def _is_foreign(self, node: Node) -> bool:
        if isinstance(node, Call) and isinstance(node.operator, Thresholded):
            return node.operator not in self._scores[node.operator.column - 1 :][:1]
        return super()._is_foreign(node)

    def _component(self, index: int) -> Tree:
        """The tree `name(T)`."""
        return Tree([self._call(self._scores[index], 1), self.variables[0]])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(CombinerSet, operators=self._functions), (self.components,)
