"""What the classifiers that evolve a distance share."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, check_flag
from ..distance import DistanceSet, KMeanFitness
from ..distance.front import Front
from ..distance.rules import KS
from ..distance.scoring import Scoring, signature
from ..distance.search import DistanceSearch, Objective
from ..distance.tuning import Tuner
from ..distance.units import spreads
from ..evolution.loop import new_logbook
from ..evolution.run import Outcome, Problem
from ..evolution.sampling import stratified
from ..labels import units_of
from .evolving import LOOP_PARAMETERS, EvolvingEstimator
from .neighbour import NeighbourClassifier

THESIS: dict[str, Any] = {
    "k": 3,
    "rule": "mean",
    "scale": False,
    "scoring": "accuracy",
    "cv": 10,
    "population_size": 100,
    "generations": 100,
    "patience": None,
    "sample_size": None,
}

_SHARED_DOCS = f"""\
differences : dict, optional
    A `Difference` by column name or position, in place of the absolute difference.
k : int or None
    The number of neighbours. None evolves it in the "refine" search, and otherwise chooses it
    beforehand, by a plain distance's fitness.
rule : {{"mean", "vote"}}
    The class whose k nearest rows are nearest on average, or a vote of the k nearest rows.
scoring : {{"accuracy", "balanced_accuracy", "brier", "auch"}} or callable
    What evolution maximises, out of fold. A function takes `(y, proba)`, where `y` holds each
    row's column in `proba`.
cv : int, "loo" or splitter
    The folds of that score.
{LOOP_PARAMETERS}
Attributes
----------
formulas_ : dict
    Each class's distance, as text, in the data's own units.
k_ : int
    The number of neighbours.
beta_ : float
    The k-Mean rule's probabilities are proportional to `distance ** -beta_`.
fitness_ : float
    The winner's score, less any size penalty. Evolution chose by it, so it flatters.
history_ : deap.tools.Logbook
    `gen`, `nevals`, and the `max` and `avg` score, for each generation.
"""


class EvolvedDistanceClassifier(NeighbourClassifier, EvolvingEstimator):
    """A subclass supplies the primitive set and the search."""

    k: int | None
    scale: bool
    scoring: Scoring
    _spread: Callable[[Floats], float]  # what `scale` divides a column by
    _shared_docs = _SHARED_DOCS

    def _primitive_set(self) -> DistanceSet:
        raise NotImplementedError

    def _search(self, pset: DistanceSet, ks: Sequence[int], y: Integers) -> DistanceSearch[Any]:
        """`y` has the classes of as many rows as are scored at a time."""
        raise NotImplementedError

    def _start(self, search: Any, tuner: Tuner, X: Floats, y: Integers, rng: Random) -> None:
        """Whatever comes before the first generation. `tuner` works on the sample `X` and `y`."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Evolve the distance. Rows of one of the `groups` are not neighbours while it is scored.

        Ctrl-C keeps the best model so far, and is raised again.
        """
        codes, y = self._training_data(X, y)
        check_flag("scale", self.scale)
        pset, checkpoint = self._primitive_set(), self._open_checkpoint(codes, y, groups)
        table = self._widen(codes)
        fitness = KMeanFitness(
            table,
            y,
            pset,
            k=1 if self.k is None else self.k,
            rule=self.rule,
            cv=self.cv,
            groups=groups,
            scoring=self.scoring,
            engine=self.engine,
            random_state=checkpoint.seed,
        )
        divisors = spreads(table, pset, self._spread) if self.scale else None
        rng = Random(f"{checkpoint.seed}/k")
        rows = stratified(fitness._y, self.sample_size, rng)
        ks = KS if self.k is None else [self.k]
        tuner = Tuner(fitness._on(rows), pset, divisors, ks, np.ones(len(rows)))
        search = self._search(pset, ks, fitness._y[rows])
        k = self.k or tuner.plain_k()
        objective = Objective(search, fitness._at(k), divisors)

        def adopt(outcomes: list[Outcome[Any]]) -> None:
            (outcome,) = outcomes
            self._genome, self.history_ = outcome.genome, outcome.logbook
            self.fitness_, trees = outcome.score[0], objective.trees(outcome.genome)
            own_k = search.k(outcome.genome) or k
            others = list(map(objective.trees, [*outcome.leaders, *search.starts]))
            self._front = Front(tuner.fitness, ks, trees, own_k, others)
            units = units_of(groups, len(y))
            self._adopt(trees, pset, own_k, codes, y, units)

        try:
            self._start(search, tuner, table[rows], fitness._y[rows], rng)
        except KeyboardInterrupt:
            if search.starts:
                adopt([Outcome(search.starts[0], objective(search.starts[0]), new_logbook(), [])])
            raise
        self._evolve([Problem(search, objective.on, y, objective.trees)], checkpoint, adopt)
        return self

    def _settings(self, y: Integers) -> dict[str, Any]:
        return super()._settings(y) | {"scoring": signature(self.scoring, y)}
