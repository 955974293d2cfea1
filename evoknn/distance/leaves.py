"""The kinds of leaf: what each reads of a row, and how two rows then differ.

A leaf of a tree is a variable, or a subtree under a bracket or a `Measure`. Its nodes name the
columns that it reads, and its kind, a `Leaf`, knows the rest.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, update_wrapper
from typing import Any, Self, TypeAlias

import numpy as np

from .. import settings
from ..common import Floats, Integers
from ..expression.features import compute, is_bracket
from ..expression.functions import UserFunction
from ..expression.kernels import Kernel
from ..expression.nodes import Variable
from ..expression.operators import try_kernel
from ..expression.template import refuse, translate
from ..expression.trees import Nodes
from ..fused.instructions import Source
from .calls import Calls
from .store import Objects

Spread: TypeAlias = Callable[[Floats, Floats], float]  # of values, and their rows' weights
_ROUNDING = 1e-12  # of a feature's value: one so close differs only by how it was computed


def deviation(column: Floats, weights: Floats | None = None) -> float:
    if not np.ptp(column):
        return 0.0
    values = column / (largest := float(np.abs(column).max()))  # so that no square overflows
    weights = np.ones(len(values)) if weights is None else weights
    offsets = values - (values * weights).sum() / (total := weights.sum())
    return largest * math.sqrt((offsets**2 * weights).sum() / total)


class Leaf(ABC):
    """A kind of leaf. A new one must say how two rows differ; the rest has defaults.

    Each row has one number, or NaN. With a `kernel`, either engine can compare them. Without one,
    only `between` can, and the numbers may stand for anything.
    """

    kernel: Kernel | None = None
    # How the fused engine reads it with no kernel, if it can. Such a leaf is of moderate size too.
    source: Source | None = None
    is_symmetric = False  # no trial could prove it, so a kind must declare it
    resolution = 0.0  # steps of less than this share of the values' extent need not be told from 0
    sample_size = 64  # how many rows measure the gap and the spread, each against each

    def values(self, nodes: Nodes, table: Floats) -> Floats:
        """What the leaf `nodes` reads of each row of a table that is stored column by column."""
        return np.asarray(table[column_of(nodes)])

    def under(self, nodes: Nodes) -> "Leaf":
        """The kind of a leaf that reads a column of this kind."""
        return self

    def among(self, values: Floats) -> "Leaf":
        """The same, told which values it will compare again and again."""
        return self

    @abstractmethod
    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        """The differences of values in arrays that broadcast together. It may write to `out`."""

    def with_missing(self, gap: float) -> "Leaf":
        """The same, with a missing value at `gap` from a known one, and at 0 from another."""
        return _WithMissing(self, gap)

    def with_ties(self, values: Floats, seen: Floats) -> Floats:
        """The values, each made equal to one `seen` in training, if only rounding parts them."""
        return values

    def missing_gap(self, values: Floats, weights: Floats) -> float:
        """How far a missing value is from a known one: the rms difference of two known ones.

        Their mean difference would be too near: in a wide table, nearer than any real neighbour.
        """
        known = ~np.isnan(values)
        return (self._gap(values[known], weights[known]) if known.any() else 0) or 1.0

    def _gap(self, known: Floats, weights: Floats) -> float:
        differences = self._among_quantiles(known, weights)
        valid = differences[np.isfinite(differences)]
        return deviation(np.append(valid, -valid)) if valid.size else 0

    def spread(self, known: Floats, weights: Floats, statistic: Spread) -> float:
        """What to divide the leaf by; or NaN, if a difference is negative or not finite.

        The `statistic` is for plain numbers. Other kinds give the counterpart of a deviation.
        """
        differences = self._among_quantiles(known, weights)
        is_valid = 0 <= differences.min() <= differences.max() < np.inf
        return float(np.sqrt(np.mean(differences**2) / 2)) if is_valid else math.nan

    def _among_quantiles(self, known: Floats, weights: Floats) -> Floats:
        """The differences between evenly spread quantiles."""
        order, total = np.argsort(known), weights.sum()
        count = min(math.ceil(total), self.sample_size)
        places = (np.arange(count) + 0.5) * total / max(count, 1)
        values = known[order[np.searchsorted(weights[order].cumsum(), places, "right")]]
        return self.between(values[:, None], values)


class _WithMissing(Leaf):
    def __init__(self, kind: Leaf, gap: float) -> None:
        self.kind, self.gap = kind, gap

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        ours, theirs = np.isnan(a), np.isnan(b)
        return np.where(ours | theirs, self.gap * (ours != theirs), self.kind.between(a, b, out))


class Difference(Leaf):
    """A kind of leaf: how two rows' values in one column differ.

    Parameters
    ----------
    template : str
        A numexpr template over the raw values: `{a}` of the row being predicted, and `{b}` of its
        candidate neighbour.
    function : callable, optional
        In place of a template, any function of those two values that gives a distance. They may be
        text, sets or other objects, and are never missing. It is called once for each pair.
    symmetric : bool, default=False
        Whether the function is the same both ways, which then halves the calls.
    name : str, optional
        What model files and messages call the function, if not by its own name.

    Examples
    --------
    >>> from evoknn import Difference, KMeanClassifier
    >>> angle = Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")
    >>> model = KMeanClassifier(1, differences={0: angle}).fit([[5], [180]], ["north", "south"])
    >>> model.predict([[350]]).tolist()
    ['north']
    >>> unshared = Difference(function=lambda a, b: len(set(a) ^ set(b)), symmetric=True)
    >>> model = KMeanClassifier(1, differences={0: unshared}).fit([["Ann"], ["Bob"]], ["f", "m"])
    >>> model.predict([["Anna"]]).tolist()
    ['f']
    """

    kernel: Kernel
    sample_size = 1024

    def __init__(
        self,
        template: str = "",
        *,
        function: Callable[[Any, Any], float] | None = None,
        symmetric: bool = False,
        name: str | None = None,
    ) -> None:
        if callable(template) or symmetric or name:
            raise TypeError("Give a Python function by keyword, as in Difference(function=f).")
        self.template = template
        self.kernel = Kernel(translate(template, ["a", "b"]), 2)
        # A column's range is not known yet, so only what no range would excuse is refused.
        values = np.array([0.25, 0.5, 1.0, 2.0, 100.0])
        results = try_kernel(template, self.kernel, values[:, None], values)
        if not np.isfinite(results).any():
            refuse(template, "it gives NaN or infinity for every pair of values tried.")
        if (negative := np.argwhere(results[:3, :3] < 0)).size:
            a, b = values[negative[0]]
            refuse(template, f"it is negative for a = {a:g}, b = {b:g}; wrap it in abs(...).")

    def __new__(cls, *template: Any, function: Any = None, **options: Any) -> "Difference":
        return super().__new__(cls if function is None else FunctionDifference)

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        return self.kernel(a, b, out=out)

    def with_missing(self, gap: float) -> Leaf:
        # Not a copy, since a subclass's shortcuts would skip the test for NaN.
        known, other = self.kernel.source, object.__new__(Difference)
        source = f"where({{0}} == {{0}}, where({{1}} == {{1}}, {known}, {gap!r}), "
        other.kernel = Kernel(source + f"where({{1}} == {{1}}, {gap!r}, 0.0))", 2)
        other.template = self.template
        return other

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Difference) and self.kernel == other.kernel)

    def __hash__(self) -> int:
        return hash(self.kernel)

    def __repr__(self) -> str:
        return f"Difference({self.template!r})"


update_wrapper(Difference.__new__, Difference.__init__, ())  # so that help shows this signature


class FunctionDifference(Difference):
    """What `Difference(function=...)` makes. It compares numbers, unless it is `over` a store."""

    kernel = None  # type: ignore[assignment]
    sample_size = Leaf.sample_size
    _usual = np.empty(0)  # the codes that it will compare again and again

    def __init__(
        self,
        template: str = "",
        *,
        function: Callable[[Any, Any], float],
        symmetric: bool = False,
        name: str | None = None,
    ) -> None:
        if template:
            raise TypeError("Give a Difference a template or a function, and not both.")
        self.code = UserFunction(function, None if name is None else str(name))
        self.is_symmetric = bool(symmetric)
        self._calls = Calls(self.code, self.is_symmetric, None)

    def over(self, store: Objects) -> Self:
        """The same function, of the values that this store has for codes."""
        other = copy(self)
        other._calls = Calls(self.code, self.is_symmetric, store)
        return other

    def among(self, values: Floats) -> Self:
        """The same, with a matrix for these values if they are few. It is quicker to look in."""
        if len(usual := np.unique(values)) > settings.ARRAY_MATRIX_ROWS:
            return self
        other = copy(self)
        other._usual = usual
        vars(other).pop("_matrix", None)
        return other

    @cached_property
    def _matrix(self) -> Floats:
        """Each entry is negative until its pair is asked for."""
        return np.full((len(self._usual),) * 2, -1.0)

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        if (places := places_among(self._usual, a, b)) is None:
            return self._calls.between(a, b)
        entries = places[0] * len(self._usual) + places[1]
        if (is_new := (found := self._matrix.take(entries)) < 0).any():
            firsts, seconds = self._usual[np.array(np.divmod(entries[is_new], len(self._usual)))]
            found[is_new] = self._matrix.flat[entries[is_new]] = self._calls.between(
                firsts, seconds
            )
        return np.asarray(found)

    def with_missing(self, gap: float) -> Leaf:
        return _WithMissing(self, gap)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionDifference) and self._calls.token == other._calls.token

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"Difference(function={self.code.name}{', symmetric=True' * self.is_symmetric})"


def places_among(usual: Floats, a: Floats, b: Floats) -> tuple[Integers, Integers] | None:
    """Where two arrays' codes lie among some that are in order; or None, if any is not there."""
    if not len(usual):
        return None
    ours, theirs = (np.minimum(usual.searchsorted(codes), len(usual) - 1) for codes in (a, b))
    is_known = all(
        np.array_equal(usual[places], codes, equal_nan=True)
        for places, codes in [(ours, a), (theirs, b)]
    )
    return (ours, theirs) if is_known else None


class Number(Difference):
    """The absolute difference of plain numbers."""

    source, is_symmetric = Source.DIFFERENCE, True

    def between(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        # This is most of a tree's work, and numexpr's abs is not vectorised.
        return np.abs(np.subtract(a, b, out=out), out=out)

    def _gap(self, known: Floats, weights: Floats) -> float:
        return math.sqrt(2) * deviation(known, weights)

    def spread(self, known: Floats, weights: Floats, statistic: Spread) -> float:
        return statistic(known, weights)


class Category(Difference):
    """Whether the codes of two categories differ."""

    source, is_symmetric = Source.FAR_DIFFERENCE, True

    def missing_gap(self, values: Floats, weights: Floats) -> float:
        return 1.0

    def spread(self, known: Floats, weights: Floats, statistic: Spread) -> float:
        totals = np.bincount(np.unique(known, return_inverse=True)[1], weights)
        shares = totals / totals.sum()  # by their own sum, so that a lone category's is exactly 1
        return float(np.sqrt((shares * (1 - shares)).sum() / 2))


class Bracketed(Number):
    """The absolute difference of a feature in square brackets."""

    resolution = 1e-9  # a ratio has outliers, and should still suit single precision

    def values(self, nodes: Nodes, table: Floats) -> Floats:
        return compute(nodes[1:], table)

    def with_ties(self, values: Floats, seen: Floats) -> Floats:
        """Otherwise the rows with 0.1 + 0.2 would not count as tied with those with 0.3 + 0."""
        known = np.sort(seen[~np.isnan(seen)])
        if not known.size:
            return values
        slack = _ROUNDING * np.minimum(np.abs(values), known[-1] - known[0])
        lowest = known.take(known.searchsorted(values - slack), mode="clip")
        return np.where(np.abs(lowest - values) <= slack, lowest, values)


ABSOLUTE: Difference = Number("abs({a} - {b})")
MISMATCH: Difference = Category("{a} != {b}")
BUILT_IN_LEAVES = frozenset([ABSOLUTE, MISMATCH])
_BRACKETED = Bracketed(ABSOLUTE.template)


def as_built_in(difference: Leaf) -> Leaf:
    """The built-in kind that computes the same, if there is one. A file holds only a template."""
    return next((kind for kind in BUILT_IN_LEAVES if kind == difference), difference)


def column_of(leaf: Nodes) -> int:
    """The column of a leaf that reads just one."""
    return next(node.index for node in leaf if isinstance(node, Variable))


def kind_of(leaf: Nodes, by_column: Sequence[Leaf]) -> Leaf:
    return _BRACKETED if is_bracket(leaf[0]) else by_column[column_of(leaf)].under(leaf)
