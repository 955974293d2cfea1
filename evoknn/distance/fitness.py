"""The cross-validated score of distance trees, for a loop of one's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from random import Random
from typing import Any

from numpy.typing import NDArray

from ..common import Floats, Integers
from ..evolution.history import described
from ..evolution.selection import Score
from ..expression.nodes import Node
from ..expression.trees import Nodes, Tree
from ..held_out import HeldOut
from ..repeats import with_spares
from ..training import TrainingSet, assign_folds
from .algebra import size_of
from .metric import Metric
from .neighbours import NeighbourIndex
from .primitive_set import DistanceSet
from .rules import Rule
from .rules.loss import Assessment
from .rules.scoring import Scoring, behaviour_of, score_of
from .scaling import Spreads, in_units
from .scan import InvalidDistance


@dataclass(repr=False, eq=False)
class TreeScore:
    """All of a `KMeanFitness` that workers need. It knows nothing of tables or estimators."""

    pset: DistanceSet
    _index: NeighbourIndex
    _rule: Rule
    _scoring: Scoring
    _spreads: Spreads | None

    @property
    def classes(self) -> NDArray[Any] | None:
        return self._index.data.classes

    @property
    def folds(self) -> Integers:
        return self._index.data.exclusions[0]  # type: ignore[no-any-return]

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> Score:
        try:
            found = self._assess(trees)
            score, behaviour = score_of(found, self._scoring), behaviour_of(found, self._scoring)
        except InvalidDistance:
            score, behaviour = math.nan, ""
        worst = -1e30 if callable(self._scoring) or self.classes is None else 0.0
        own = _listed(trees)
        return described([score if score > worst else worst], own, size_of(own), behaviour)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Return each row's class probabilities, from its neighbours in the other folds."""
        if self.classes is None:
            raise ValueError("The target is a number, so there are no probabilities: use predict.")
        return self._assess(trees).outputs

    def predict(self, trees: Nodes | Sequence[Nodes]) -> NDArray[Any]:
        """Return each row's class or number, from its neighbours in the other folds."""
        found = self._assess(trees)
        return found.outputs[:, 0] if self.classes is None else self.classes[found.winners]

    def in_units(self, trees: Nodes | Sequence[Nodes]) -> Sequence[Nodes]:
        """One tree for all classes or one for each, with any scaling as weights."""
        self._index.for_each_class(trees)  # which checks them
        return [in_units(t, self._spreads) if self._spreads else t for t in _listed(trees)]

    def _assess(self, trees: Nodes | Sequence[Nodes]) -> Assessment:
        return self._rule.assess(Metric(self._index, self.in_units(trees), traced=False))


def _listed(trees: Any) -> list[Tree]:
    listed = [trees] if isinstance(trees[0], Node) else trees
    return list(map(Tree, listed))


def in_folds(data: TrainingSet, pset: DistanceSet, rule: Rule, cv: Any, rng: Random) -> TrainingSet:
    """The rows in folds. Unlike in a fit, equal rows are not merged, so each keeps its place."""
    together = data.groups
    if isinstance(cv, str | Integral) and rule.counts_ties:
        held = HeldOut(data, pset.categorical)
        together = held.units if together is None else together
        data = with_spares(data, held.is_divisible[held.records])
    elif isinstance(cv, str | Integral):
        data = with_spares(data)
    data = replace(data, folds=assign_folds(cv, data.features, data.strata, together, rng))
    if not data.has_neighbours():
        raise ValueError("cv and groups leave a row with no neighbours.")
    return data
