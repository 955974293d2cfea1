"""What every evolving estimator shares: running the loop, and holding live objects."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from inspect import cleandoc
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Seed, check_flag, check_integer, seeded
from ..distance import DistanceSet, KMeanFitness
from ..distance.scoring import Scoring
from ..distance.search import Objective, Search
from ..distance.units import spreads
from ..evolution import Evolution, ProcessMap, evolve
from ..evolution.loop import Callback, check_callbacks
from ..expression.kernels import single_threaded
from .base import NeighbourClassifier

THESIS: dict[str, Any] = {
    "k": 3,
    "rule": "mean",
    "scale": False,
    "scoring": "accuracy",
    "cv": 10,
    "population_size": 100,
    "generations": 100,
    "patience": None,
}

_SHARED_DOCS = """\
differences : dict, optional
    A `Difference` by column name or position, in place of the absolute difference.
k : int
    The number of neighbours.
rule : {"mean", "vote"}
    The class whose k nearest rows are nearest on average, or a vote of the k nearest rows.
scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable
    What evolution maximises, out of fold. A function takes `(y, proba)`, where `y` holds each
    row's column in `proba`.
cv : int, "loo" or splitter
    The folds of that score.
population_size, generations : int
    The size of the search.
patience : int, optional
    Stop after this many generations with no improvement.
max_time : float, optional
    Stop with the first generation that ends after this many seconds.
n_jobs : int, optional
    Worker processes; -1 is one for each core. The model does not depend on it.
executor : Executor or multiprocessing.Pool, optional
    A pool to use instead. Clones share it, and pickling drops it.
callbacks : list of callable, optional
    Each is given the `Evolution` after every generation, and stops it by returning True.
    Clones share them, and pickling drops them.
verbose : bool
    Show a progress bar.
random_state : int, optional
    Fixes the folds and the search.

Attributes
----------
formulas_ : dict
    Each class's distance, as text, in the data's own units.
k_ : int
    The number of neighbours.
beta_ : float
    The k-Mean rule's probabilities are proportional to `distance ** -beta_`.
fitness_ : float
    The winner's score. Evolution chose by it, so it flatters.
history_ : deap.tools.Logbook
    `gen`, `nevals`, and the `max` and `avg` score, for each generation.
"""


class EvolvingClassifier(NeighbourClassifier):
    """A subclass supplies the primitive set and the search."""

    scale: bool
    scoring: Scoring
    cv: Any
    population_size: int
    generations: int
    patience: int | None
    max_time: float | None
    n_jobs: int | None
    executor: Any
    callbacks: Sequence[Callback] | None
    verbose: bool
    random_state: Seed

    _spread: Callable[[Floats], float]  # of a column's differences, which `scale` divides them by

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and cleandoc(cls.__doc__).replace("{shared}", _SHARED_DOCS)

    def _primitive_set(self) -> DistanceSet:
        raise NotImplementedError

    def _search(self, pset: DistanceSet, classes: int, varying: list[int]) -> Search[Any]:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Evolve the distance. Rows of one of the `groups` are not neighbours while it is scored.

        Ctrl-C keeps the best model so far, and is raised again.
        """
        X, y = self._training_data(X, y)
        check_flag("scale", self.scale)
        check_integer("population_size", self.population_size, 2)
        rng, pset = seeded(self.random_state), self._primitive_set()
        fitness = KMeanFitness(
            X,
            y,
            pset,
            k=self.k,
            rule=self.rule,
            cv=self.cv,
            groups=groups,
            scoring=self.scoring,
            random_state=rng,
        )
        rows = fitness._neighbourhood.rows
        varying = np.flatnonzero(np.ptp(rows.columns, axis=1)).tolist()
        search = self._search(pset, len(fitness.classes), varying)
        objective = Objective(
            search, fitness, spreads(rows, pset, self._spread) if self.scale else None
        )

        def keep(state: Evolution[Any]) -> None:
            self.history_, self.fitness_ = state.logbook, state.best_score[0]
            self._genome = state.best
            self._adopt(objective.trees(state.best), pset, X, y, groups)

        latest: deque[Evolution[Any]] = deque(maxlen=1)
        try:
            result = self._evolve(objective, latest.append, rng)
        except KeyboardInterrupt:
            if latest and latest[0].best_score[0] > -math.inf:
                keep(latest[0])
            raise
        if result.best_score[0] == -math.inf:
            raise ValueError(
                "Every tree gave NaN or a negative distance, or scored NaN: "
                "check operators, differences and scoring."
            )
        keep(result)
        return self

    def _evolve(self, objective: Objective[Any], watch: Callback, rng: Random) -> Evolution[Any]:
        with ProcessMap(self.n_jobs, executor=self.executor) as pmap, single_threaded():
            return evolve(
                objective.search.start(self.population_size, rng),
                objective,
                objective.search.vary,
                select=objective.search.select,
                generations=self.generations,
                patience=self.patience,
                max_time=self.max_time,
                callbacks=[watch, *check_callbacks(self.callbacks)],
                map=pmap,
                verbose=self.verbose,
                random_state=rng,
            )

    def __sklearn_clone__(self) -> Self:
        inert = copy(self)  # goes through __getstate__, and so has no live objects to copy
        clone: Self = NeighbourClassifier.__sklearn_clone__(inert)
        clone.executor, clone.callbacks = self.executor, self.callbacks
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "executor": None, "callbacks": None}
