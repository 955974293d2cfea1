"""The cross-validated score of distance trees."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, Seed, check_integer, check_table, seeded
from ..evolution.learner import Learner
from ..evolution.selection import Score
from ..expression.trees import Nodes, Tree
from ..fused import choose_engine
from ..held_out import HeldOut
from ..labels import as_counts, check_not_continuous, check_weights
from ..repeats import with_spares
from ..training import TrainingSet, assign_folds
from ..views import informative
from .algebra import size_of
from .classification import Classification, Scoring
from .neighbours import NeighbourIndex, Neighbours
from .primitive_set import DistanceSet
from .refinement import Candidate, Refinement
from .scaling import Spreads, in_units
from .scan import InvalidDistance
from .task import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitness:
    """Scores trees by predicting each training row from those outside its fold and group."""

    task: Task
    index: NeighbourIndex

    def __post_init__(self) -> None:
        if not self.data.has_neighbours():
            raise ValueError("cv and groups leave a row with no neighbours.")

    @classmethod
    def of(cls, data: TrainingSet, pset: DistanceSet, task: Task) -> Self:
        # The engine is settled here, so that every worker uses the same.
        return cls(task, NeighbourIndex(data, pset, choose_engine(task.engine)))

    @property
    def data(self) -> TrainingSet:
        return self.index.data

    @cached_property
    def informative(self) -> Integers:
        """The columns that could tell rows apart."""
        return informative(self.data.X, self.index.pset.categorical)

    def on(self, rows: Integers) -> Self:
        """The same fitness on a sample of the rows."""
        if len(rows) == len(self.data):
            return self
        try:
            return replace(self, index=self.index.take(rows))
        except ValueError as error:
            raise ValueError(f"In a sample of {len(rows)}, {error} Raise sample_size.") from None

    def neighbours(self, trees: Any, k: int, traced: bool = False) -> Neighbours:
        return self.task.find(self.index, trees, k, None, traced)

    def scores(
        self, trees: Any, ks: Sequence[int], check_time: Callable[[], None] = lambda: None
    ) -> list[float]:
        """The score with each number of neighbours, from one pass over the rows."""
        try:
            found = self.neighbours(trees, max(ks))
        except InvalidDistance as error:
            logger.debug("worst fitness: %s", error)
            return [-math.inf] * len(ks)
        scores = []
        for k in ks:
            check_time()  # with hundreds of classes, scoring takes longer than the pass
            scores.append(self.task.assess(found, k, self.data).score)
        return [-math.inf if math.isnan(score) else score for score in scores]


@dataclass(frozen=True)
class GenomeFitness:
    """The objective of a search: a genome's score, less the `price` of each leaf that it costs.

    It scores the trees exactly as their formulas will be printed.
    """

    learner: Learner[Any]
    fitness: Fitness
    spreads: Spreads | None  # what the learner's trees take each leaf to be divided by
    default_k: int
    price: float = 0
    max_size: int | None = None

    def __call__(self, genome: Any) -> Score:
        trees = self.trees(genome)
        if (size := size_of(trees)) > (self.max_size or math.inf):
            return -math.inf, *self.learner.tie_break(genome)
        (score,) = self.fitness.scores(trees, [self.k(genome)])
        penalty = self.price and self.price * self.learner.cost(genome, size)
        return score - penalty, *self.learner.tie_break(genome)

    def on(self, rows: Integers) -> Self:
        return replace(self, fitness=self.fitness.on(rows))

    def trees(self, genome: Any) -> list[Tree]:
        """The genome's trees in the data's own units."""
        if isinstance(self.learner, Refinement):
            return Candidate.in_units(genome, self.spreads)
        return [in_units(tree, self.spreads) for tree in self.learner.trees(genome)]

    def k(self, genome: Any) -> int:
        return self.learner.k(genome) or self.default_k

    def size(self, genome: Any) -> int:
        return size_of(self.learner.trees(genome))

    def errors(self, genome: Any) -> Floats:
        try:
            found = self.fitness.neighbours(self.trees(genome), self.k(genome))
        except InvalidDistance:
            return np.full(len(self.fitness.data), np.inf)
        return self.fitness.task.assess(found, self.k(genome), self.fitness.data).errors


class KMeanFitness:
    """A DEAP fitness function: the cross-validated score of a distance for classes.

    Call it with one shared tree, or with a list that has a tree for each class in `classes`. It
    returns `(score,)`. A tree that gives NaN or a negative distance scores 0, or -1e30 under your
    own `scoring`: DEAP's crowding distances need a finite number.

    Parameters
    ----------
    X : array or DataFrame
        The rows, as numbers. NaN is a missing value.
    y : array
        Their labels. Numbers must be whole, and mostly repeat.
    pset : DistanceSet
        The set that the trees belong to.
    k : int, default=3
        The number of neighbours.
    rule : {"density", "mean", "vote"}, default="density"
        How neighbours decide a class.
    cv : int, "loo" or splitter, default=10
        The folds, which are drawn once.
    groups : array, optional
        Rows of one group are never each other's neighbours.
    sample_weight : array, optional
        How many rows each one counts as. Every weight must be above 0.
    scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable, default="accuracy"
        A function takes `(y, proba)`, where `y` holds each row's column in `proba`.
    engine : {"auto", "numexpr", "fused"}, default="auto"
        What computes the distances.
    random_state : int, optional
        Fixes the folds.

    Attributes
    ----------
    classes : array
        The labels, sorted.
    folds : array
        Each row's fold.

    Methods
    -------
    predict_proba

    Examples
    --------
    >>> from evoknn.distance import DistanceSet, KMeanFitness
    >>> pset = DistanceSet(["signal", "noise"])
    >>> fitness = KMeanFitness([[0, 0], [1, 9], [8, 1], [9, 8]], list("aabb"), pset, k=1, cv="loo")
    >>> fitness(pset.parse("signal")), fitness(pset.parse("noise"))
    ((1.0,), (0.0,))
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        pset: DistanceSet,
        *,
        k: int = 3,
        rule: str = "density",
        cv: Any = 10,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        scoring: Scoring = "accuracy",
        engine: str = "auto",
        random_state: Seed = None,
    ) -> None:
        check_integer("k", k, 1)
        check_not_continuous(y, "KMeanFitness scores classes", "DistanceTreeRegressor")
        self._k, self._task = k, Classification(rule=rule, scoring=scoring, engine=engine)
        data = TrainingSet.of_classes(check_table(X, pset.features, allow_nan=True), y, groups)
        data = replace(data, weights=as_counts(check_weights(sample_weight, len(data))))
        if not data.counts.all():
            raise ValueError("Every sample_weight must be above 0 here: leave the other rows out.")
        together = data.groups
        if isinstance(cv, str | Integral) and self._task.counts_ties:
            held = HeldOut(data, pset.categorical)
            together = held.units if together is None else together
            data = with_spares(data, held.is_divisible[held.records])
        elif isinstance(cv, str | Integral):
            data = with_spares(data)
        data = replace(data, folds=assign_folds(cv, X, data.y, together, seeded(random_state)))
        self._fitness = Fitness.of(data, pset, self._task)
        self.classes, self.folds = data.classes, data.exclusions[0]

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> tuple[float]:
        worst = -1e30 if callable(self._task.scoring) else 0.0
        return (max(self._fitness.scores(trees, [self._k])[0], worst),)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Return each row's class probabilities, from its neighbours in the other folds."""
        found = self._fitness.neighbours(trees, self._k)
        return self._task.assess(found, self._k, self._fitness.data).proba
