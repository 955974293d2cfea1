"""The cross-validated score of distance trees, for a loop of one's own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from ..common import Floats, Seed, check_choice, check_integer, check_table, seeded
from ..expression.trees import Nodes
from ..fused import choose_engine
from ..held_out import HeldOut
from ..labels import as_counts, check_not_continuous, check_weights
from ..repeats import with_spares
from ..training import TrainingSet, assign_folds
from .metric import Metric
from .neighbours import NeighbourIndex
from .primitive_set import DistanceSet
from .rules import Rule
from .rules.loss import Assessment
from .rules.scoring import Scoring, check_scoring, score_of
from .scan import InvalidDistance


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
        check_choice("rule", rule, ["density", "mean", "vote"])
        check_scoring(scoring, has_classes=True)
        self._rule, self._scoring = Rule.named(rule)(k=k), scoring
        data = TrainingSet.of_classes(check_table(X, pset.features, allow_nan=True), y, groups)
        data = replace(data, weights=as_counts(check_weights(sample_weight, len(data))))
        if not data.counts.all():
            raise ValueError("Every sample_weight must be above 0 here: leave the other rows out.")
        together = data.groups
        if isinstance(cv, str | Integral) and self._rule.counts_ties:
            held = HeldOut(data, pset.categorical)
            together = held.units if together is None else together
            data = with_spares(data, held.is_divisible[held.records])
        elif isinstance(cv, str | Integral):
            data = with_spares(data)
        data = replace(data, folds=assign_folds(cv, X, data.y, together, seeded(random_state)))
        if not data.has_neighbours():
            raise ValueError("cv and groups leave a row with no neighbours.")
        self._index = NeighbourIndex(data, pset, choose_engine(engine))
        self.classes, self.folds = data.classes, data.exclusions[0]

    def __call__(self, trees: Nodes | Sequence[Nodes]) -> tuple[float]:
        try:
            score = score_of(self._assess(trees), self._scoring)
        except InvalidDistance:
            score = math.nan
        worst = -1e30 if callable(self._scoring) else 0.0
        return (score if score > worst else worst,)

    def predict_proba(self, trees: Nodes | Sequence[Nodes]) -> Floats:
        """Return each row's class probabilities, from its neighbours in the other folds."""
        return self._assess(trees).outputs

    def _assess(self, trees: Nodes | Sequence[Nodes]) -> Assessment:
        index = self._index
        return self._rule.assess(Metric(index, index.for_each_class(trees), traced=False))
