"""Models that average many evolved distances."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from ..common import Seed, check_integer
from ..distance import Difference
from ..distance.classification import Classification
from ..distance.regression import Regression
from ..distance.task import Task
from ..evolution.loop import Callback
from ..expression import Operator
from ..forest.growing import grow_forest
from ..training import TrainingSet
from .base import Estimator, Folder, attach
from .parameters import with_shared_parameters

_FOREST_PARAMETERS = """
n_estimators : int
    The number of members. With a checkpoint, raising it adds to those already grown.
differences : dict
    A `Difference` by column name or position. Such a column is neither ranked nor put into axes.
population_size : int
    The number of individuals in each member's search.
generations : int
    The length of each member's search.
patience : int
    End a member's search after this many generations with no improvement.
sample_size : int or None
    In a larger table, each member's search scores its own sample of this many rows.
callbacks : list of callable
    Each is given every member's last `Evolution`, and ends the forest there by returning True.
"""


@with_shared_parameters(_FOREST_PARAMETERS)
@dataclass(repr=False, eq=False)
class DistanceForestClassifier(ClassifierMixin, Estimator):
    """Average the probabilities of many short, diverse searches for a distance.

    Parameters
    ----------
    k : int
        The number of neighbours. By default each member evolves its own.
    scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable
        What each search maximises, by default "brier". A function takes `(y, proba)`.

    Attributes
    ----------
    formulas_ : list of dict
        Each member's distances as text, by class.
    axes_ : list of DataFrame
        The axes that each member's formulas may name: a row of coefficients for each.
    weights_ : array
        Each member's share in the predictions.
    history_ : deap.tools.Logbook
        `member`, `gen`, `nevals`, and the `max` and `avg` score, for each member and generation.
    feature_importances_, class_importances_
        As in `DistanceTreeClassifier`.

    Examples
    --------
    >>> from evoknn import DistanceForestClassifier, read_table
    >>> X, y = read_table("wine")
    >>> forest = DistanceForestClassifier(6, random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_estimators: int = 48
    _: KW_ONLY
    k: int | None = None
    class_weight: Any = None
    scoring: Any = None
    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    categorical_features: Any = None
    cv: Any = "loo"
    population_size: int = 4
    generations: int = 2
    patience: int | None = None
    max_time: float | None = None
    sample_size: int | None = 800
    checkpoint: Folder = None
    engine: str = "auto"
    n_jobs: int | None = None
    executor: Any = None
    callbacks: Sequence[Callback] | None = None
    verbose: bool = False
    random_state: Seed = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Grow the members. Ctrl-C keeps those so far, and is raised again."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        scoring = "brier" if self.scoring is None else self.scoring
        _grow(self, data, Classification(scoring=scoring, engine=self.engine))
        return self


@with_shared_parameters(_FOREST_PARAMETERS)
@dataclass(repr=False, eq=False)
class DistanceForestRegressor(RegressorMixin, Estimator):
    """Average many local planes, each through the neighbours that one evolved distance finds.

    Parameters
    ----------
    k : int
        The number of neighbours, by default 32. Nearer ones count for more.
    scoring : "r2" or callable
        What each search maximises, by default "r2". A function takes `(y, predicted)`.

    Attributes
    ----------
    formulas_ : list of str
        Each member's distance as text.
    axes_, weights_, history_, feature_importances_
        As in `DistanceForestClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from evoknn import DistanceForestRegressor
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> y = X[:, 0] * X[:, 1]
    >>> forest = DistanceForestRegressor(6, random_state=0).fit(X[:150], y[:150])
    >>> forest.score(X[150:], y[150:]) > 0.9
    True
    """

    n_estimators: int = 48
    _: KW_ONLY
    k: int | None = None
    scoring: Any = None
    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    categorical_features: Any = None
    cv: Any = "loo"
    population_size: int = 4
    generations: int = 2
    patience: int | None = None
    max_time: float | None = None
    sample_size: int | None = 800
    checkpoint: Folder = None
    engine: str = "auto"
    n_jobs: int | None = None
    executor: Any = None
    callbacks: Sequence[Callback] | None = None
    verbose: bool = False
    random_state: Seed = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Grow the members. Ctrl-C keeps those so far, and is raised again."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        _grow(self, data, Regression(scoring=self.scoring, engine=self.engine))
        return self


def _grow(
    forest: DistanceForestClassifier | DistanceForestRegressor, data: TrainingSet, task: Task
) -> None:
    check_integer("n_estimators", forest.n_estimators, 1)
    pset, task = forest._distance_set(data, forest.operators), task.with_k(forest.k)
    with forest._budget(data, forest._checkpoint(data, pset)) as budget:
        attach(forest, grow_forest(data, pset, task, forest.n_estimators, forest.cv, budget))
