"""What the classifiers that evolve a distance share."""

from collections.abc import Callable
from random import Random
from typing import Any, Self

from numpy.typing import ArrayLike

from .._common import Floats, Integers, check_flag
from ..distance import DistanceSet, KMeanFitness
from ..distance.neighbour_count import choose_k
from ..distance.scoring import Scoring, signature
from ..distance.search import DistanceSearch, Objective
from ..distance.units import spreads
from ..evolution.run import Outcome, Problem
from ..evolution.sampling import stratified
from .evolving import LOOP_PARAMETERS, EvolvingClassifier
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
    The number of neighbours. None chooses it before the search, by a plain distance's fitness.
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
    The winner's score. Evolution chose by it, so it flatters.
history_ : deap.tools.Logbook
    `gen`, `nevals`, and the `max` and `avg` score, for each generation.
"""


class EvolvedDistanceClassifier(EvolvingClassifier, NeighbourClassifier):
    """A subclass supplies the primitive set and the search."""

    k: int | None
    scale: bool
    scoring: Scoring
    _spread: Callable[[Floats], float]  # what `scale` divides a column by
    _shared_docs = _SHARED_DOCS

    def _primitive_set(self) -> DistanceSet:
        raise NotImplementedError

    def _search(self, pset: DistanceSet, X: Floats, classes: int) -> DistanceSearch[Any]:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Evolve the distance. Rows of one of the `groups` are not neighbours while it is scored.

        Ctrl-C keeps the best model so far, and is raised again.
        """
        X, y = self._training_data(X, y)
        check_flag("scale", self.scale)
        pset, checkpoint = self._primitive_set(), self._open_checkpoint(X, y, groups)
        fitness = KMeanFitness(
            X,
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
        search = self._search(pset, X, len(fitness.classes))
        scales, k = spreads(X, pset, self._spread) if self.scale else None, self.k
        if k is None:
            rows = stratified(fitness._y, self.sample_size, Random(f"{checkpoint.seed}/k"))
            k = choose_k(fitness, rows, pset, scales)
        objective = Objective(search, fitness._with(pset, k), scales)

        def adopt(outcomes: list[Outcome[Any]]) -> None:
            ((self._genome, score, self.history_),) = outcomes
            self.fitness_ = score[0]
            self._adopt(objective.trees(self._genome), pset, k, X, y, groups)

        self._evolve([Problem(search, objective.on, y, objective.trees)], checkpoint, adopt)
        return self

    def _settings(self, y: Integers) -> dict[str, Any]:
        return super()._settings(y) | {"scoring": signature(self.scoring, y)}
