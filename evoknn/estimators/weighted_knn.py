"""A neighbour classifier whose Euclidean distance has evolved weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, Integers, Seed
from ..distance import Difference, DistanceSet
from ..distance.scoring import Scoring
from ..distance.search import DistanceSearch
from ..distance.thesis import WeightGA
from ..distance.units import extent
from ..evolution.loop import Callback
from .evolved_distance import THESIS, EvolvedDistanceClassifier
from .evolving import Folder


class WeightedKNNClassifier(EvolvedDistanceClassifier):
    """Evolve the weights w of the distance `sqrt(sum(w * d ** 2))`, by the thesis's GA.

    Parameters
    ----------
    scale : bool
        Divide each feature by its range. The formulas include the scaling.
    {shared}
    """

    _spread = staticmethod(extent)

    def __init__(
        self,
        *,
        scale: bool = True,
        differences: Mapping[Any, Difference] | None = None,
        categorical_features: Any = None,
        k: int | None = 3,
        rule: str = "mean",
        scoring: Scoring = "brier",
        cv: Any = 10,
        population_size: int = 30,
        generations: int = 40,
        patience: int | None = None,
        max_time: float | None = None,
        sample_size: int | None = 3000,
        checkpoint: Folder = None,
        engine: str = "auto",
        n_jobs: int | None = None,
        executor: Any = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.scale = scale
        self.differences = differences
        self.categorical_features = categorical_features
        self.k = k
        self.rule = rule
        self.scoring = scoring
        self.cv = cv
        self.population_size = population_size
        self.generations = generations
        self.patience = patience
        self.max_time = max_time
        self.sample_size = sample_size
        self.checkpoint = checkpoint
        self.engine = engine
        self.n_jobs = n_jobs
        self.executor = executor
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def thesis(cls, **overrides: Any) -> Self:
        """The settings of the thesis's Table 4.3, which does not scale."""
        return cls(**(THESIS | overrides))

    @property
    def weights_(self) -> Floats:
        """Each feature's weight, from 0.05 to 1, on the scaled features."""
        check_is_fitted(self)
        return np.array(WeightGA.weights(self._genome))

    def _primitive_set(self) -> DistanceSet:
        return self._distance_set(None, flags=False)

    def _search(self, pset: DistanceSet, ks: Sequence[int], y: Integers) -> DistanceSearch[Any]:
        return WeightGA(pset)
