"""The cross-validated score of distance trees."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from .._common import Floats, Seed, seeded
from ..expression.trees import Nodes
from ..folds import assign_folds
from ..labels import encode_groups
from .cache import ArrayCache
from .model import OutOfFold
from .neighbours import InvalidDistance, Neighbourhood
from .primitive_set import DistanceSet
from .scoring import Scoring, scorer

logger = logging.getLogger(__name__)

_CACHE_BYTES = 32 * 2**20
_CACHE_ENTRIES = 4096


class KMeanFitness:
    """Scores one shared tree, or a list with a tree for each class in `classes`, on every row.

    `cv` is a number of stratified folds, `"loo"` or a splitter; `folds` holds each row's fold,
    drawn once. Rows of one of the `groups` are never each other's neighbours. `rule` is `"mean"`
    or `"vote"`. `scoring` is `"accuracy"`, `"balanced_accuracy"`, `"brier"`, `"auch"` or a function
    of `(y, proba)` to maximise, where `y` holds each row's column in `proba`.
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
        random_state: Seed = None,
    ) -> None:
        self._scorer = scorer(scoring)
        neighbourhood = Neighbourhood(X, y, pset, k)
        self.classes, self._y = neighbourhood.classes, neighbourhood.y
        units = encode_groups(groups, len(self._y))
        self.folds = assign_folds(cv, X, self._y, units, seeded(random_state))
        # A splitter may ignore the groups, so they are kept apart in their own right.
        apart = [self.folds] if units is None else [self.folds, units]
        self._out_of_fold = OutOfFold(neighbourhood, rule, apart)
        column_bytes = 8 * len(self._y) * neighbourhood.k
        self._cache = ArrayCache(min(_CACHE_ENTRIES, _CACHE_BYTES // column_bytes))

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> tuple[float]:
        """The score, as DEAP wants it. NaN or a negative distance scores minus infinity."""
        try:
            score = self._scorer(self._y, self._out_of_fold.decide(trees, self._cache))
        except InvalidDistance as error:
            logger.debug("worst fitness: %s", error)
            return (-math.inf,)
        return (-math.inf if math.isnan(score) else score,)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Each row's class probabilities, from its neighbours in the other folds."""
        decision = self._out_of_fold.decide(trees, self._cache)
        return decision.proba(decision.fit_beta(self._y))
