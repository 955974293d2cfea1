"""The cross-validated score of distance trees."""

import logging
import math
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

from numpy.typing import ArrayLike

from .._common import Floats, Integers, Seed, seeded
from ..expression.trees import Nodes
from ..folds import assign_folds
from ..fused import choose_engine
from ..labels import encode_groups
from .cache import ArrayCache
from .model import OutOfFold
from .neighbours import InvalidDistance, Neighbourhood
from .primitive_set import DistanceSet
from .rules import Decision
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
    `"numexpr"`, `"fused"`, or `"auto"` for the fused one where numba is installed.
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
        units = encode_groups(groups, len(neighbourhood.y))
        folds = assign_folds(cv, X, neighbourhood.y, units, seeded(random_state))
        # A splitter may ignore the groups, so they are kept apart in their own right.
        self._use(neighbourhood, [folds] if units is None else [folds, units])

    def _use(self, neighbourhood: Neighbourhood, apart: list[Integers]) -> None:
        self._y, self._apart, self.folds = neighbourhood.y, apart, apart[0]
        self._out_of_fold = OutOfFold(neighbourhood, self._rule, apart)
        column_bytes = 8 * len(self._y) * neighbourhood.k
        self._cache = ArrayCache(min(_CACHE_ENTRIES, _CACHE_BYTES // column_bytes))

    def _on(self, rows: Integers) -> Self:
        """The same fitness on some of the rows, which keep their folds and include every class."""
        whole, part = self._out_of_fold.neighbourhood, copy(self)
        X = whole.rows.columns.T[self._out_of_fold.restore[rows]]
        neighbourhood = Neighbourhood(X, self._y[rows], whole.pset, whole.k, whole.engine)
        try:
            part._use(neighbourhood, [labels[rows] for labels in self._apart])
        except ValueError as error:
            raise ValueError(f"In a sample of {len(rows)}, {error} Raise sample_size.") from None
        return part

    def _with(self, pset: DistanceSet, k: int) -> Self:
        """The same rows and folds, for trees from `pset` and for `k` neighbours."""
        neighbourhood, other = copy(self._out_of_fold.neighbourhood), copy(self)
        neighbourhood.pset, neighbourhood.k = pset, min(k, len(self._y))
        other._use(neighbourhood, self._apart)
        return other

    def _decide(self, trees: Nodes | Sequence[Nodes]) -> Decision:
        return self._out_of_fold.decide(trees, self._cache, allow_single=True)

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> tuple[float]:
        """The score, as DEAP wants it. NaN or a negative distance scores minus infinity."""
        try:
            score = self._scorer(self._y, self._decide(trees))
        except InvalidDistance as error:
            logger.debug("worst fitness: %s", error)
            return (-math.inf,)
        return (-math.inf if math.isnan(score) else score,)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Each row's class probabilities, from its neighbours in the other folds."""
        decision = self._decide(trees)
        return decision.proba(decision.fit_beta(self._y))
