"""The cross-validated score of distance trees."""

import logging
import math
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

from numpy.typing import ArrayLike

from ..common import Floats, Integers, Seed, seeded
from ..expression.trees import Nodes
from ..folds import keep_apart
from ..fused import choose_engine
from .cache import ArrayCache
from .criterion import Slopes
from .engines import InvalidDistance
from .model import OutOfFold
from .neighbours import Neighbourhood
from .primitive_set import DistanceSet
from .rules import KS, Decision
from .scoring import Scoring, scorer

logger = logging.getLogger(__name__)

_CACHE_BYTES = 32 * 2**20
_CACHE_ENTRIES = 4096


class KMeanFitness:
    """Scores one shared tree, or a list with a tree for each class in `classes`, on every row.

    `cv` is a number of stratified folds, `"loo"` or a splitter; `folds` holds each row's fold,
    drawn once. Rows of one of the `groups` are never each other's neighbours. `rule` is `"mean"`
    or `"vote"`. `scoring` is `"accuracy"`, `"balanced_accuracy"`, `"brier"`, `"auch"` or a function
    of `(y, proba)` to maximise, where `y` holds each row's column in `proba`. `engine` is
    `"numexpr"`, `"fused"`, or `"auto"` for the fused one where numba is installed. NaN in `X` is a
    missing value.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        pset: DistanceSet,
        *,
        k: int = 3,
        rule: str = "mean",
        cv: Any = 10,
        groups: ArrayLike | None = None,
        scoring: Scoring = "accuracy",
        engine: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self._scorer = scorer(scoring)
        # The engine is settled here, so that every worker uses the same.
        neighbourhood = Neighbourhood(X, y, pset, k, choose_engine(engine))
        self.classes, self._rule = neighbourhood.classes, rule
        self._use(neighbourhood, keep_apart(cv, X, neighbourhood.y, groups, seeded(random_state)))

    def _use(self, neighbourhood: Neighbourhood, apart: list[Integers]) -> None:
        self._y, self._apart, self.folds = neighbourhood.y, apart, apart[0]
        self._out_of_fold = OutOfFold(neighbourhood, self._rule, apart)
        column_bytes = 8 * len(self._y) * max(neighbourhood.k, KS[-1])
        self._cache = ArrayCache(min(_CACHE_ENTRIES, _CACHE_BYTES // column_bytes))

    def _on(self, rows: Integers) -> Self:
        """The same fitness on some of the rows, which keep their folds and include every class."""
        part = copy(self)
        try:
            neighbourhood = self._out_of_fold.neighbourhood.take(rows)
            part._use(neighbourhood, [labels[rows] for labels in self._apart])
        except ValueError as error:
            raise ValueError(f"In a sample of {len(rows)}, {error} Raise sample_size.") from None
        return part

    def _apart_by(self, labels: list[Integers]) -> Self:
        """The same, with other folds, and perhaps groups."""
        other = copy(self)
        other._use(self._out_of_fold.neighbourhood, labels)
        return other

    def _at(self, k: int) -> Self:
        """The same rows, folds and cache, for `k` neighbours."""
        other = copy(self)
        other._out_of_fold = self._out_of_fold.at(k)
        return other

    def _decide(self, trees: Nodes | Sequence[Nodes]) -> Decision:
        return self._out_of_fold.decide(trees, self._cache, allow_single=True)

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> tuple[float]:
        """The score, as DEAP wants it. NaN or a negative distance scores minus infinity."""
        return (self._scores(trees, [self._out_of_fold.neighbourhood.k])[0],)

    def _scores(self, trees: Nodes | Sequence[Nodes], ks: Sequence[int]) -> list[float]:
        """The score with each number of neighbours, from one pass over the rows."""
        widest = self._out_of_fold.at(max(ks))
        try:
            nearest = widest.nearest(trees, self._cache, allow_single=True)
        except InvalidDistance as error:
            logger.debug("worst fitness: %s", error)
            return [-math.inf] * len(ks)
        decisions = (widest.rule([part[:k] for part in nearest], widest.counts) for k in ks)
        scores = (self._scorer(self._y, decision) for decision in decisions)
        return [-math.inf if math.isnan(score) else score for score in scores]

    def _slopes(self, trees: Sequence[Nodes], scales: Floats, emphasis: Floats) -> Slopes:
        return self._out_of_fold.slopes(trees, scales, emphasis)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Each row's class probabilities, from its neighbours in the other folds."""
        decision = self._decide(trees)
        return decision.proba(decision.fit_beta(self._y))
