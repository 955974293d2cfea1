"""Find gates: conditions on a row, on the two sides of which different components are best.

Conditions are screened by the squared error of the stored scores, which adds up over rows, so one
matrix product tries every threshold of a feature with every pair of components.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..common import Floats, Integers, Mask
from ..expression.features import ABS, BRACKET, NUMBERS, SUBTRACT, Feature, compute
from ..expression.nodes import Call, Node, call, rounded
from ..expression.operators import Operator
from ..expression.trees import Nodes, Tree, branches, join, over
from ..expression.variation import TreeVariation
from .operators import GREATER, LESS, WHERE
from .primitive_set import CONSTANTS, CombinerSet

if TYPE_CHECKING:  # it loads pandas, which workers do without
    from ..data.encoding import Imputer

TERMS = 4  # components in the sums by which a gate is judged
_FOLDS = 5
_FEWEST_ROWS = 20  # on either side of a gate
_ROUGH_CUTS, _FINE_CUTS = 15, 127  # thresholds tried on every feature, and on the best
# Standard errors by which a gate must lower the error. It is the best of thousands, so the usual 2
# would let many through by chance; that is enough to prefer one real gate to another.
_TO_ADD, _TO_REPLACE = 4, 2


def gate_columns(imputer: "Imputer", codes: Floats) -> Floats:
    """What a gate can read: the columns of `imputer.names`, with missing numbers left missing."""
    columns = imputer(codes)
    columns[:, : len(imputer.numbers)] = codes[:, imputer.numbers]
    return columns


class Condition(NamedTuple):
    """`[feature] > threshold`, or the same with `<`. Neither holds where the feature is missing."""

    feature: Nodes
    comparison: Operator
    threshold: float

    @classmethod
    def of(cls, gate: Nodes) -> Self:
        comparison, _, *feature, threshold = branches(gate, 0)[0]
        return cls(feature, comparison.operator, threshold.value)

    def holds(self, columns: Floats) -> Mask:
        return _compare(compute(self.feature, columns), self.comparison, self.threshold)

    def gate(self, yes: Nodes, no: Nodes) -> Tree:
        sides = [[call(BRACKET, float, 1), *self.feature], [CONSTANTS.node(self.threshold)]]
        return join(call(WHERE, float, 3), [join(call(self.comparison, float, 2), sides), yes, no])


def is_gate(node: Node) -> bool:
    return isinstance(node, Call) and node.operator == WHERE


# The conditions on the way to a subtree, each with whether it must hold.
Path = tuple[tuple[Condition, bool], ...]


def places(genome: Nodes, start: int = 0, path: Path = ()) -> Iterator[tuple[int, Path]]:
    """Where each gate and each gate-free branch begins, and the way to it from the root."""
    yield start, path
    if is_gate(genome[start]):
        test, yes, _ = branches(genome, start)
        condition, first = Condition.of(genome[start:]), start + 1 + len(test)
        yield from places(genome, first, (*path, (condition, True)))
        yield from places(genome, first + len(yes), (*path, (condition, False)))


def random_feature(pset: CombinerSet, first: Nodes, columns: Floats, rng: Random) -> Tree:
    """One of the set's operators on features, over `first` and random columns or constants."""
    operator = rng.choice([o for o in pset.functions if o.returns is Feature])
    if operator == ABS and SUBTRACT in pset.functions:
        # The distance from some row's value, on which a threshold picks out a band.
        (centre,) = np.nan_to_num(compute(first, columns[:, [rng.randrange(columns.shape[1])]]))
        first = over(SUBTRACT, [first, [NUMBERS.node(rounded(centre))]])
    root, edits = call(operator, float, 2), TreeVariation(pset)
    children: list[Nodes] = [[edits.random_leaf(kind, rng)] for kind in root.args]
    if slots := [slot for slot, kind in enumerate(root.args) if kind is Feature]:
        children[rng.choice(slots)] = first
    return join(root, children)


@dataclass(frozen=True)
class Screen:
    """The rows on which conditions are tried."""

    scores: Floats  # by row and component
    positive: Mask
    columns: Floats  # by column and row
    weights: Floats
    groups: Integers  # the rows of one group are one piece of evidence

    def take(self, rows: Mask) -> Self:
        by_row = "scores", "positive", "weights", "groups"
        parts = {name: getattr(self, name)[rows] for name in by_row}
        return replace(self, columns=self.columns[:, rows], **parts)

    def along(self, path: Path) -> Self:
        """The rows that come this way."""
        for condition, holds in path:
            self = self.take(condition.holds(self.columns) == holds)
        return self

    @cached_property
    def _misses(self) -> Floats:
        return np.asarray(self.scores - self.positive[:, None])

    def best_terms(self, rows: Mask, count: int = TERMS) -> list[int]:
        """Components, chosen one by one, whose mean has the least squared error on these rows."""
        misses, weights = self._misses[rows], self.weights[rows]
        alone, total, chosen = weights @ misses**2, np.zeros(len(misses)), []
        for _ in range(count):
            chosen.append(int(np.argmin(alone + 2 * (weights * total) @ misses)))
            total += misses[:, chosen[-1]]
        return chosen

    def best(self, features: Sequence[Nodes], rival: Condition | None) -> Condition | None:
        """The best condition on these features, if any leaves enough rows on both sides.

        The features are tried with each pair of components, and the sums that suit the `rival`.
        """
        misses = self._misses
        if rival is not None:
            misses = np.column_stack([misses, self._branch_misses(rival)])
        if (rough := self._best_cut(features, misses, _ROUGH_CUTS)) is None:
            return None
        fine = self._best_cut([rough.feature], self._branch_misses(rough), _FINE_CUTS)
        return self._rounded(fine or rough)

    def choose(self, new: Condition | None, rival: Condition | None) -> Condition | None:
        """The `new` condition if it is clearly better, or else the `rival`. None is no gate."""
        if new is None:
            return rival
        gains = self.weights * (self._held_out_errors(rival) - self._held_out_errors(new))
        # Measured about 0 and not about the mean, so that a few groups that agree prove nothing.
        standard_error = np.linalg.norm(np.bincount(self.groups, gains))
        needed = _TO_ADD if rival is None else _TO_REPLACE
        return new if gains.sum() > needed * standard_error else rival

    def _branch_misses(self, condition: Condition) -> Floats:
        """On every row, the misses of the best sum for each side of a condition."""
        holds = condition.holds(self.columns)
        sums = [self._misses[:, self.best_terms(side)].mean(axis=1) for side in (holds, ~holds)]
        return np.column_stack(sums)

    def _best_cut(self, features: Sequence[Nodes], misses: Floats, cuts: int) -> Condition | None:
        """The condition with the least error, if each side takes its best column of `misses`."""
        errors = self.weights[:, None] * misses**2
        totals, least, best = errors.sum(axis=0), np.inf, None
        for feature in features:
            values = compute(feature, self.columns)
            known = np.sort(values[~np.isnan(values)])
            if not len(known):
                continue
            thresholds = np.unique(known[len(known) * np.arange(1, cuts + 1) // (cuts + 1)])
            # The two comparisons differ only in the side to which they send missing values.
            for comparison in [GREATER, LESS][: 1 + (len(known) < len(values))]:
                holds = _compare(values, comparison, thresholds[:, None])
                inside, counts = holds.astype(float) @ errors, holds.sum(axis=1)
                error = inside.min(axis=1) + (totals - inside).min(axis=1)
                error[np.minimum(counts, len(values) - counts) < _FEWEST_ROWS] = np.inf
                if error.min() < least:
                    least = error.min()
                    best = Condition(feature, comparison, float(thresholds[error.argmin()]))
        return best

    def _held_out_errors(self, condition: Condition | None) -> Floats:
        """Each row's squared error under a sum that was chosen on other rows of its side."""
        errors, folds = np.empty(len(self.scores)), self.groups % _FOLDS
        holds = np.ones(len(errors), bool) if condition is None else condition.holds(self.columns)
        for side in holds, ~holds:
            for fold in np.unique(folds[side]):
                terms, held = self.best_terms(side & (folds != fold)), side & (folds == fold)
                errors[held] = self._misses[np.ix_(held, terms)].mean(axis=1) ** 2
        return errors

    def _rounded(self, condition: Condition) -> Condition:
        """The condition with the shortest threshold that divides these rows in the same way."""
        values, holds = compute(condition.feature, self.columns), condition.holds(self.columns)
        known = values[~np.isnan(values)]
        below = _compare(known, condition.comparison, condition.threshold)
        below = ~below if condition.comparison == GREATER else below
        if below.all() or not below.any():  # it only tells missing values from the rest
            return condition
        middle = known[below].max() / 2 + known[~below].min() / 2
        for digits in range(1, 17):
            threshold = float(f"{middle:.{digits}g}")
            if np.array_equal(_compare(values, condition.comparison, threshold), holds):
                return condition._replace(threshold=threshold)
        return condition


def _compare(values: Floats, comparison: Operator, threshold: float | Floats) -> Mask:
    return values > threshold if comparison == GREATER else values < threshold
