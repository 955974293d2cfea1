"""What learning lowers: the rule's loss on held-out rows, plus the formula's length, in nats."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .. import settings
from ..cache import Cache
from ..common import Floats, Integers
from ..distance.algebra import size_of
from ..distance.length import Choices, description_length
from ..distance.metric import Gradient, Metric
from ..distance.neighbours import NeighbourIndex
from ..distance.primitive_set import DistanceSet
from ..distance.rules import Rule
from ..distance.rules.loss import Assessment, as_score
from ..distance.rules.scoring import Scoring, behaviour_of, score_of
from ..distance.scaling import Spreads, in_units
from ..distance.scan import InvalidDistance
from ..evolution.history import described
from ..evolution.learner import Learner
from ..evolution.selection import Score
from ..expression.features import columns_of
from ..expression.trees import Tree
from ..training import TrainingSet
from ..views import informative
from .formula import Formula

_RECENT = 3  # assessments: a parent's, and those of a new term's two places


class _HeldOut(NamedTuple):
    loss: float  # in nats, or minus the user's score
    behaviour: Hashable


_INVALID = _HeldOut(math.inf, None)


def _recent() -> Cache[Assessment]:
    return Cache(_RECENT)


def _no_deadline() -> None:
    pass


@dataclass(frozen=True)
class Objective:
    """A pure function of a formula, its rule and the rows. It judges trees as they will be printed.

    Under a user's `scoring`, that score stands in for the loss, counted in rows.
    """

    index: NeighbourIndex  # the rows, with their folds
    spreads: Spreads | None  # what a genome's trees take each leaf to be divided by
    rule: Rule  # for genomes that have none of their own
    learner: Learner[Any] | None = None  # of any genomes that are not formulas
    scoring: Scoring = None
    size_penalty: float = 1 / settings.NATS_PER_ROW
    max_size: int | None = None
    shares_length: bool = False  # whether a tree for each class costs only as much as one
    check_time: Callable[[], None] = _no_deadline  # raises when there is no time left
    _losses: Cache[_HeldOut] = field(default_factory=Cache)
    _gradients: Cache[Gradient] = field(default_factory=Cache)
    _assessments: Cache[Assessment] = field(default_factory=_recent)
    _lengths: Cache[float] = field(default_factory=Cache)
    tunings: Cache[Formula] = field(default_factory=Cache)  # what the tuner has made of formulas

    def __post_init__(self) -> None:
        if not self.data.has_neighbours():
            raise ValueError("cv and groups leave a row with no neighbours.")

    def nats(self, genome: Any) -> float:
        """The objective itself. It is infinite for what is no distance, or is too long."""
        if self.size(genome) > (self.max_size or math.inf):
            return math.inf
        return self.loss(genome) + self.length(genome)

    def __call__(self, genome: Any) -> Score:
        """The objective as a fitness, of which more is better, and what breaks its ties."""
        tie_break = self.learner.tie_break(genome) if self.learner else ()
        trees = genome.trees if isinstance(genome, Formula) else self._own_trees(genome)
        size = genome.size if isinstance(genome, Formula) else size_of(trees)
        if size > (self.max_size or math.inf):
            return described((-math.inf, *tie_break), trees, size, None)
        loss, behaviour = self._held_out(genome)
        score = self._as_score(loss, self.length(genome))
        return described((score, *tie_break), trees, size, behaviour)

    # The loss

    def assess(self, genome: Any) -> Assessment:
        """The last few are kept, since the gradient of the best is often wanted next."""
        if not isinstance(genome, Formula):
            metric = Metric(self.index, self.trees(genome), traced=False)
            return self.rule_of(genome).assess(metric)
        if (found := self._assessments.get(genome.key)) is None:
            found = genome.rule.assess(Metric(self.index, self.trees(genome)))
            self._assessments.put(genome.key, found, 1)
        return found

    def screening_gradient(self, formula: Formula) -> Gradient:
        """That of the likelihood, on a sample of the pairs. A parent's children all ask for it."""
        if (found := self._gradients.get(formula.key)) is None:
            found = self.assess(formula).gradient().thinned()
            self._gradients.put(formula.key, found, 5 * found.slopes.nbytes)
        return found

    def loss(self, genome: Any) -> float:
        return self._nats_each * self._held_out(genome).loss

    def score(self, genome: Any) -> float:
        """The loss alone, on the scale of a fitness."""
        return self._as_score(self._held_out(genome).loss, 0)

    def _held_out(self, genome: Any) -> _HeldOut:
        key = genome.key if isinstance(genome, Formula) else None
        if key is None or (found := self._losses.get(key)) is None:
            try:
                found = self._judged(self.assess(genome))
            except InvalidDistance:
                found = _INVALID
            self._losses.put(key, found, 0)
        return found

    def _judged(self, assessment: Assessment) -> _HeldOut:
        found = assessment.loss if self.scoring is None else -score_of(assessment, self.scoring)
        behaviour = behaviour_of(assessment, self.scoring)
        return _INVALID if math.isnan(found) else _HeldOut(found, behaviour)

    @property
    def _nats_each(self) -> float:
        return 1 if self.scoring is None else settings.NATS_PER_ROW * self.data.effective_size

    def _as_score(self, held_out: float, length: float) -> float:
        if self.scoring is None and held_out < math.inf:
            return as_score(held_out + length, self.data)
        return -held_out - length / self._nats_each

    def with_best_k(self, formula: Formula) -> Formula:
        """The formula with the number of neighbours that has the least loss."""
        if len(rules := formula.rule.choices()) == 1:
            return formula
        metric = Metric(self.index, self.trees(formula), traced=False)
        try:
            losses = [self._judged(rule.assess(metric)) for rule in rules]
        except InvalidDistance:
            return formula
        # Of equally good numbers, the smallest is the quickest.
        loss, rule = min(zip(losses[::-1], rules[::-1], strict=True), key=lambda pair: pair[0].loss)
        self._losses.put((formula := replace(formula, rule=rule)).key, loss, 0)
        return formula

    def errors(self, genome: Any) -> Floats:
        try:
            return self.assess(genome).errors
        except InvalidDistance:
            return np.full(len(self.data), np.inf)

    # The length

    @property
    def price(self) -> float:
        """What a nat of length costs: 1, unless `size_penalty` is below its default."""
        return min(self.size_penalty * settings.NATS_PER_ROW, 1)

    def length(self, genome: Any) -> float:
        """What a genome costs: a formula's description length, or what its learner says.

        A larger `size_penalty` is charged on each mention of a column, so that it always shortens.
        """
        each = self.size_penalty * settings.NATS_PER_ROW
        if not isinstance(genome, Formula):
            assert self.learner is not None
            return each and each * self.learner.cost(genome, self.size(genome))
        copies = len(set(map(id, genome.shapes))) if self.shares_length else 1
        if (length := self._lengths.get(genome.key)) is None:
            length = description_length(genome.trees, self.choices) + self._unused_leaves(genome)
            self._lengths.put(genome.key, length, 0)
        own = self.price * genome.rule.length
        return (self.price * length + (each - self.price) * genome.size) / copies + own

    def _unused_leaves(self, formula: Formula) -> float:
        """What a formula pays for seeing its signals in fewer ways than it has room for."""
        signals = set(self.data.signals)
        if not (
            count := signals and sum(bool(signals & columns_of(term)) for term in formula.terms)
        ):
            return 0
        room = (self.max_size or math.inf) - formula.size
        return settings.LEAF_OPTIMISM * max(min(settings.SIGNAL_LEAVES - count, room), 0)

    @cached_property
    def choices(self) -> Choices:
        return Choices.of(self.data)

    # What a search asks

    def on(self, rows: Integers) -> Self:
        """The same objective on a sample of the rows."""
        if len(rows) == len(self.data):
            return self
        try:
            return replace(
                self,
                index=self.index.take(rows),
                _losses=Cache(),
                _gradients=Cache(),
                _assessments=_recent(),
                tunings=Cache(),
            )
        except ValueError as error:
            raise ValueError(f"In a sample of {len(rows)}, {error} Raise sample_size.") from None

    def trees(self, genome: Any) -> list[Tree]:
        """The genome's trees in the data's own units."""
        if isinstance(genome, Formula):
            return genome.in_units(self.spreads)
        return [in_units(tree, self.spreads) for tree in self._own_trees(genome)]

    def _own_trees(self, genome: Any) -> list[Tree]:
        assert self.learner is not None
        return self.learner.trees(genome)

    def rule_of(self, genome: Any) -> Rule:
        if isinstance(genome, Formula):
            return genome.rule
        return self.rule.with_k(self.learner.k(genome) if self.learner else None)

    def size(self, genome: Any) -> int:
        return genome.size if isinstance(genome, Formula) else size_of(self._own_trees(genome))

    @property
    def data(self) -> TrainingSet:
        return self.index.data

    @property
    def pset(self) -> DistanceSet:
        return self.index.pset

    @cached_property
    def informative(self) -> Integers:
        """The columns that could tell rows apart."""
        return informative(*self.index.predictors)

    def __getstate__(self) -> dict[str, Any]:
        """What it has worked out stays behind, as its caches' contents do."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}
