"""`transform`: a formula's leaves as weighted columns, on which a plain metric is the distance."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, fresh_name
from ..data.encoding import Encoding
from ..distance.algebra import averaged, is_weight
from ..distance.arrays import ArrayLeaf
from ..distance.leaves import ABSOLUTE, MISMATCH, column_of
from ..distance.model import DistanceModel
from ..distance.operators import MAX, RMS
from ..expression.features import compute, is_bracket, is_leaf
from ..expression.grammar import format_tree
from ..expression.nodes import Call, Constant, Node, Variable
from ..expression.operators import Operator
from ..expression.trees import Nodes, branches, identity, with_names
from .base import Estimator

_POWERS: dict[Operator, float] = {RMS: 2, MAX: math.inf}


def transform(self: Estimator, X: ArrayLike) -> Floats:
    """Give each distinct leaf of the formula as a column, times its weight.

    If the formula is a weighted `mean`, the Manhattan distance between the new rows is `pairwise`;
    if it is an `rms`, the Euclidean is. That holds for rows with no missing number or unseen
    category, and for leaves with no `Cycle` and no `Difference` of your own. A formula that reads
    a signal, a place or a vector is refused.

    Parameters
    ----------
    X : array or DataFrame
        Rows with the columns that `fit` was given.

    Returns
    -------
    array
        A column for each of `get_feature_names_out()`. A leaf of categories has one for each
        category. A missing number becomes the training mean, and if the training rows had any,
        one more column marks it.

    Examples
    --------
    >>> from evoknn import KMeanClassifier
    >>> model = KMeanClassifier(1, distance="mean([x0 / x1], 4 * x1)")
    >>> model.fit([[1, 1], [8, 2]], ["low", "high"]).transform([[12, 3]]).tolist()
    [[2.0, 6.0]]
    """
    columns = self._encode(X).T
    return np.column_stack([axis(columns) for axis in _axes(self)])


def get_feature_names_out(self: Estimator, input_features: ArrayLike | None = None) -> NDArray[Any]:
    """Name the columns of `transform`, as in `age`, `weight / height ** 2` or `colour=red`.

    Parameters
    ----------
    input_features : list of str, optional
        The names of the table's columns. If `fit` was given names, these must be the same.

    Returns
    -------
    array of str
    """
    check_is_fitted(self)
    given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
    encoding = replace(self.encoding_, names=tuple(map(str, given)))
    columns = [
        *encoding.names,
        *(encoding.describe(*pair) for pair in encoding.indicators.values()),
    ]
    names: dict[str, None] = {}
    for axis in _axes(self):
        names[fresh_name(axis.name(columns, encoding), names)] = None
    return np.array(list(names), dtype=object)


class _Axis(NamedTuple):
    """One column of the result: a leaf's values, or else a mark on the rows with one value."""

    leaf: Nodes
    weight: float
    marks: float | None = None  # a category's code, or NaN for the missing values
    mean: float = 0  # what stands in for a missing number

    def __call__(self, columns: Floats) -> Floats:
        values = _values(self.leaf, columns)
        if self.marks is None:
            return self.weight * np.where(np.isnan(values), self.mean, values)
        marked = np.isnan(values) if math.isnan(self.marks) else values == self.marks
        return np.where(marked, self.weight, 0.0)

    def name(self, columns: Sequence[str], encoding: Encoding) -> str:
        if is_bracket(self.leaf[0]):
            name = format_tree(with_names(self.leaf[1:], columns))
            return name if self.marks is None else f"({name})=?"
        place = self.leaf[0].index
        if self.marks is None:
            return columns[place]
        if place in encoding.categories:
            return encoding.describe(place, int(self.marks))
        return f"{columns[place]}={'?' if math.isnan(self.marks) else format(self.marks, '.15g')}"


def _values(leaf: Nodes, columns: Floats) -> Floats:
    return compute(leaf[1:], columns) if is_bracket(leaf[0]) else columns[leaf[0].index]


def _axes(estimator: Estimator) -> list[_Axis]:
    model = estimator.model_
    if "axes" not in model.memo:
        tree = averaged(model.index.for_each_class(model.trees))  # as `pairwise` has it
        embedding = _Embedding.of(tree, model, estimator.encoding_)
        model.memo["axes"] = list(embedding.axes(tree).values())
    return list(model.memo["axes"])


def _power(node: Node) -> float:
    """The power of the Minkowski metric that a node is. One that is none counts as a `mean`."""
    return _POWERS.get(node.operator, 1)


@dataclass(frozen=True)
class _Embedding:
    """Lays a tree's leaves out as axes, for the Minkowski metric of this `power`."""

    power: float
    model: DistanceModel
    indicators: Sequence[tuple[int, int]]  # the column and the code of each

    @classmethod
    def of(cls, tree: Nodes, model: DistanceModel, encoding: Encoding) -> Self:
        """The metric is that of the outermost operator."""
        root = next(node for node in tree if not (is_weight(node) or isinstance(node, Constant)))
        power = _power(root) if isinstance(root, Call) else 1
        return cls(power, model, list(encoding.indicators.values()))

    def axes(self, tree: Nodes) -> dict[Hashable, _Axis]:
        """Each distinct axis. Its weight is the tree's mean of the weights in its branches."""
        if is_leaf(tree):
            return {(identity(a.leaf), repr(a.marks)): a for a in self._leaf_axes(tree)}
        children = branches(tree, 0)
        factor = tree[1].value if is_weight(tree[0]) and isinstance(tree[1], Constant) else 1
        parts = [self.axes(child) for child in children if child[0].ret is self.model.pset.ret]
        power, merged = _power(tree[0]), {}
        for key, axis in (item for part in parts for item in part.items()):
            weights = [part[key].weight if key in part else 0 for part in parts]
            merged[key] = axis._replace(weight=factor * _power_mean(weights, power))
        return merged

    def _leaf_axes(self, leaf: Nodes) -> list[_Axis]:
        pset, data = self.model.pset, self.model.data
        if not (kind := pset.kind_of(leaf)).kernel:
            cause = "holds an array in each row" if isinstance(kind, ArrayLeaf) else f"has {kind!r}"
            raise ValueError(
                f"Column {pset.features[column_of(leaf)]!r} {cause}, so the "
                f"leaf {format_tree(leaf)} is a distance between rows and no coordinate of one: "
                "use pairwise or kneighbors."
            )
        values = _values(leaf, data.X.T)
        if isinstance(variable := leaf[0], Variable):
            if (indicator := variable.index - data.features.shape[1]) >= 0:
                place, code = self.indicators[indicator]
                return [_Axis([pset.variables[place]], 1, float(code))]
            if pset.differences[variable.name] == MISMATCH:
                weight = 2 ** (-1 / self.power)  # two rows of different categories differ twice
                return [_Axis(leaf, weight, code) for code in np.unique(values).tolist()]
        known = ~np.isnan(values)
        shares = data.counts[known] / data.counts[known].sum()
        axis = _Axis(leaf, 1, mean=float(shares @ values[known]))
        if known.all():
            return [axis]
        # The mean is near every row. The mark adds what it lacks, on average, of the learned gap.
        gap = ABSOLUTE.missing_gap(values, data.counts)
        offsets = np.abs(values[known] - axis.mean) / gap
        covered = 0 if self.power == math.inf else shares @ offsets**self.power
        return [axis, _Axis(leaf, gap * (1 - covered) ** (1 / self.power), math.nan)]


def _power_mean(values: Sequence[float], power: float) -> float:
    largest = max(values)  # the unit, so that no power overflows
    return largest and largest * float(np.mean(np.divide(values, largest) ** power) ** (1 / power))
