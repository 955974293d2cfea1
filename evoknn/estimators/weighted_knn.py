"""A neighbour classifier whose Euclidean distance has evolved weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, check_flag
from ..distance import Difference, MatrixRule
from ..distance.rules.scoring import Scoring
from ..distance.scaling import extent
from ..learning.fit import Recipe, learn_distance
from ..learning.thesis import THESIS_SETTINGS, WeightGA
from ..migration.endings import as_it_ended
from .base import Classifier, attach
from .by_distance import ByDistance
from .evolving import Evolving
from .parameters import with_shared_parameters
from .rows import Groups
from .rules import rule_of


@with_shared_parameters()
@dataclass(kw_only=True, repr=False, eq=False)
class WeightedKNNClassifier(Classifier, ByDistance, Evolving):
    """Evolve the weights w of the distance `sqrt(sum(w * d ** 2))`, by the thesis's GA.

    Parameters
    ----------
    scale : bool
        Divide each feature by its range. The formulas include the scaling.
    k : int or None
        The number of neighbours. None chooses it before the search.

    Attributes
    ----------
    weights_ : array
        Each feature's weight, from 0.05 to 1, on the scaled features.
    formulas_, k_, size_, beta_, fitness_, history_, feature_importances_, class_importances_
        As in `DistanceTreeClassifier`.

    Examples
    --------
    >>> from evoknn import WeightedKNNClassifier, read_table
    >>> WeightedKNNClassifier(generations=3, random_state=0).fit(*read_table("iris")).weights_.shape
    (4,)
    """

    scale: bool = True
    differences: Mapping[Any, Difference] | None = None
    k: int | None = 3
    rule: str | MatrixRule = "density"
    scoring: Scoring = None
    cv: Any = 10
    population_size: int = 30
    generations: int = 40
    sample_size: int | None = 3000

    @classmethod
    def thesis(cls, **overrides: Any) -> Self:
        """Make a classifier with the settings of the thesis's Table 4.3, which does not scale.

        Parameters
        ----------
        **overrides
            Parameters to set otherwise.
        """
        return cls(**(THESIS_SETTINGS | overrides))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Evolve the weights. Ctrl-C keeps the best model so far, and is raised again."""
        data = self._read(X, y, groups, sample_weight)
        check_flag("scale", self.scale)
        rule = rule_of(self.rule, self, data)
        learner = WeightGA().for_fit(self._distance_set(data, None), 1)
        spread = extent if self.scale else None
        recipe = Recipe(
            rule, learner, self.cv, self.scoring, 0, engine=self.engine, spread=spread, starts=None
        )
        with self._budget(data) as budget:
            model = as_it_ended(learn_distance(data, recipe, budget), recipe, budget)
            assert model.search is not None
            attach(
                self,
                replace(model, search=replace(model.search, genes=model.search.genome)),
            )
        return self

    @property
    def weights_(self) -> Floats:
        check_is_fitted(self)
        return np.array(WeightGA.weights(self.model_.search.genes))
