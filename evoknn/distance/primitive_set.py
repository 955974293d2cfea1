"""The primitive set of distance trees."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Mask, check_integer, check_names, suggest
from ..expression.arrays import Measure, reads_arrays
from ..expression.features import BRACKET, FEATURE_OPERATORS, map_leaves
from ..expression.kernels import Load
from ..expression.nodes import Variable
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet
from ..expression.program import Program, compile_tree, write_stages
from ..expression.trees import Nodes, Tree
from ..json_values import read_value, write_value
from .arrays import ArrayLeaf, resampled
from .leaves import ABSOLUTE, MISMATCH, FunctionDifference, Leaf, as_built_in, kind_of
from .operators import POWER_MEANS, WEIGHT, WEIGHTS, Distance
from .pairs import Rows, TreeOnTiles, features_as_columns

_POINTS = 16


class DistanceSet(ExpressionSet):
    """A `deap.gp.PrimitiveSetTyped` whose trees are distances between rows.

    Parameters
    ----------
    features : list of str, or int
        The columns' names, or their number for `x0`, `x1`, ...
    operators : list of Operator, optional
        The complete list, by default the power means and `WEIGHT`. With `FEATURE_OPERATORS` among
        them, random trees have features in brackets. The default reads those, but makes none.
    differences : dict, optional
        A `Difference` by column name or position. Other columns use the absolute difference.

    Attributes
    ----------
    features : tuple of str
        The columns' names.
    variables : list
        The leaf of each column.

    Methods
    -------
    parse, format, pairwise, to_numexpr

    Examples
    --------
    >>> from evoknn.distance import DistanceSet
    >>> pset = DistanceSet(["wheels", "windows"])
    >>> pset.pairwise(pset.parse("max(wheels, 0.5 * windows)"), [[4, 6]], [[4, 2], [2, 6]])
    array([[2., 2.]])
    """

    def __init__(
        self,
        features: int | Iterable[str],
        *,
        operators: Iterable[Operator] | None = None,
        differences: Mapping[Any, Leaf] | None = None,
    ) -> None:
        self.features = _names(features)
        self.differences = _by_name(differences, self.features)
        kinds = list(enumerate(self.differences.items()))
        self._is_default = operators is None
        super().__init__(
            Distance,
            self.features,
            (*POWER_MEANS, WEIGHT) if operators is None else operators,
            [WEIGHTS],
            columns={
                index: name for index, (name, kind) in kinds if kind.kernel and kind != MISMATCH
            },
            feature_operators=FEATURE_OPERATORS if operators is None else (),
            arrays={index: name for index, (name, kind) in kinds if _takes_measures(kind)},
        )
        own = list(filter(reads_arrays, self.operators))
        if self.arrays and own and not any(isinstance(operator, Measure) for operator in own):
            raise ValueError(
                f"operators has the step {own[0].name} but no measure to put over it: add "
                "evoknn.columns.SIGNAL_OPERATORS."
            )

    @property
    def numeric(self) -> Mask:
        """Which columns are plain numbers, and neither categories nor of a user's own kind."""
        return np.array([kind == ABSOLUTE for kind in self.differences.values()])

    @property
    def categorical(self) -> Mask:
        return np.array([kind == MISMATCH for kind in self.differences.values()])

    def as_amounts(self, X: Floats) -> Floats:
        """A table in which near rows have near numbers, as they do not have near codes."""
        columns = zip(X.T, self.differences.values(), strict=False)
        return np.column_stack([_amounts(x, kind) for x, kind in columns])

    def kind_of(self, leaf: Nodes) -> Leaf:
        return kind_of(leaf, list(self.differences.values()))

    def renamed(self, names: Sequence[str]) -> Self:
        """The same set, with other names for its columns."""
        if tuple(names) == self.features:
            return self
        kinds = dict(zip(names, self.differences.values(), strict=True))
        return type(self)(names, operators=self.operators, differences=kinds)

    def parse_each(self, formulas: Sequence[str]) -> list[Tree]:
        """Equal formulas become one object."""
        parsed = {formula: self.parse(formula) for formula in set(formulas)}
        return [parsed[formula] for formula in formulas]

    def to_json(self) -> dict[str, Any]:
        own = {
            name: kind
            for name, kind in self.differences.items()
            if kind.kernel and kind != ABSOLUTE
        }
        operators = _with_weights(operator for operator in self.readable if operator != BRACKET)
        return {"operators": write_value(operators), "differences": write_value(own)}

    @classmethod
    def from_json(
        cls, saved: Any, features: Sequence[str], leaves: Mapping[str, Leaf] | None = None
    ) -> Self:
        """The `leaves` are those of the columns whose kinds a file holds with their values."""
        operators, differences = read_value(saved["operators"]), read_value(saved["differences"])
        operators = _with_weights(operators)
        return cls(features, operators=operators, differences={**differences, **(leaves or {})})

    def to_numexpr(self, tree: Nodes) -> str:
        """The tree as a numexpr string over `a0`, `b0`, `a1`, ...: two rows' values by column.

        A tree past numexpr's limits has earlier lines, `s0 = ...`, to be evaluated in order. The
        string has no test for missing values, nor for a feature that overflows.
        """
        self.check(tree)
        leaves = [kind.kernel.source if kind.kernel else "" for kind in self.differences.values()]
        sources = [leaf.format(f"a{i}", f"b{i}") for i, leaf in enumerate(leaves)]
        lines: list[str] = []

        def write(leaf: Nodes) -> Nodes:
            if not (kind := self.kind_of(leaf)).kernel:
                does = "compares arrays" if isinstance(kind, ArrayLeaf) else "calls a function"
                raise ValueError(f"{self.format(leaf)} {does}, and has no numexpr form.")
            if isinstance(leaf[0], Variable):
                return leaf
            program = compile_tree(leaf[1:])
            rows = [write_stages(program, f"{row}{{}}".format, lines) for row in "ab"]
            difference: Program = [Load(0), Load(1), ABSOLUTE.kernel]
            sources.append(write_stages(difference, rows.__getitem__, lines))
            return [Variable(len(sources) - 1, "", Distance)]

        last = write_stages(compile_tree(map_leaves(tree, write)), sources.__getitem__, lines)
        return "\n".join([*lines, last])

    def pairwise(self, tree: Nodes, A: ArrayLike, B: ArrayLike | None = None) -> Floats:
        """The matrix of distances from each row of `A` to each row of `B`, by default `A`."""
        self.check(tree)
        references = Rows.of(A if B is None else B, self.differences)
        queries = references if B is None else Rows.of(A, self.differences, references.gaps)
        return TreeOnTiles(*features_as_columns(tree, queries, references)).matrix()

    def __reduce__(self) -> tuple[Any, ...]:
        # DEAP's tables hold ephemeral classes, which do not pickle; the definition does.
        operators = None if self._is_default else self.operators
        make = partial(DistanceSet, operators=operators, differences=self.differences)
        return make, (self.features,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """The leaves are copied too, so that a copied model's look in its own arrays."""
        make, arguments = self.__reduce__()
        return make(*arguments, differences=deepcopy(self.differences, memo))


def _with_weights(operators: Iterable[Operator]) -> list[Operator]:
    """Scaling writes weights into formulas, even where the search was to evolve none."""
    return list(dict.fromkeys([*operators, WEIGHT]))


def _amounts(column: Floats, kind: Leaf) -> Floats:
    """A few points stand for an array, and for an object its distances to a few others."""
    if isinstance(kind, FunctionDifference):
        return kind.between(column[:, None], np.unique(column)[:_POINTS])
    return resampled(kind.seen(column), _POINTS) if isinstance(kind, ArrayLeaf) else column


def _takes_measures(kind: Leaf) -> bool:
    """Whether measures may read the column. A place, say, has only its own."""
    return isinstance(kind, ArrayLeaf) and bool(kind.operators)


def _names(features: int | Iterable[str]) -> tuple[str, ...]:
    if isinstance(features, Iterable):
        return check_names("feature", features)
    check_integer("The number of features", features, 1)
    return tuple(f"x{index}" for index in range(features))


def _by_name(differences: Mapping[Any, Leaf] | None, names: tuple[str, ...]) -> dict[str, Leaf]:
    given = {} if differences is None else differences
    if not isinstance(given, Mapping) or not all(isinstance(d, Leaf) for d in given.values()):
        raise ValueError(f"differences must map columns to Differences, not {differences!r}.")
    chosen: dict[str, Leaf] = dict.fromkeys(names, ABSOLUTE)
    for column, difference in given.items():
        if isinstance(column, Integral) and 0 <= int(column) < len(names):
            column = names[int(column)]
        if column not in chosen:
            raise ValueError(f"differences has no column {column!r}; {suggest(str(column), names)}")
        chosen[column] = as_built_in(difference)
    return chosen
