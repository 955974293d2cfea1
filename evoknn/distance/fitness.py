"""The cross-validated score of distance trees."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Seed, check_choice, check_integer, seeded
from ..expression.trees import Nodes
from ..folds import assign_folds, check_classes, count_neighbours, encode
from .cache import ArrayCache
from .neighbours import InvalidDistance, Neighbourhood
from .pairs import Rows
from .primitive_set import DistanceSet
from .rules import RULES, Decision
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
        check_integer("k", k, 1)
        check_choice("rule", rule, RULES)
        self._rule, self._scorer = RULES[rule], scorer(scoring)
        rows = Rows.of(X, pset.features)
        self.classes, self._y = encode("y", y, len(rows))
        check_classes(self.classes.tolist())
        group_codes = None if groups is None else encode("groups", groups, len(rows))[1]
        self.folds = assign_folds(cv, rows.columns.T, self._y, group_codes, seeded(random_state))

        # A splitter may ignore the groups, so they are kept apart in their own right.
        apart = [self.folds] if group_codes is None else [self.folds, group_codes]
        self._counts = count_neighbours(self._y, apart)
        if not self._counts.any(axis=0).all():
            raise ValueError("cv and groups together leave a row with no neighbours.")
        self._neighbourhood = Neighbourhood(rows, self._y, pset.differences, k)
        self._apart = [labels[self._neighbourhood.order] for labels in apart]
        self._restore = np.argsort(self._neighbourhood.order)
        column_bytes = 8 * len(rows) * self._neighbourhood.k
        self._cache = ArrayCache(min(_CACHE_ENTRIES, _CACHE_BYTES // column_bytes))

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

    def _decide(self, trees: Nodes | Sequence[Nodes]) -> Decision:
        neighbourhood = self._neighbourhood
        distances = neighbourhood.nearest(trees, neighbourhood.rows, self._apart, self._cache)
        return self._rule(distances[:, self._restore], self._counts)
