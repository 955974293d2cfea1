"""Models that average several evolved distances."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .. import settings
from ..common import check_integer
from ..distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, Difference, MatrixRule
from ..expression import Operator
from ..forest.growing import grow_forest
from ..learning.breeding import Breeding
from ..learning.fit import Recipe
from ..migration import format1
from ..training import TrainingSet
from .base import Classifier, attach
from .by_distance import ByDistance
from .evolving import Evolving
from .parameters import with_shared_parameters
from .rows import Groups
from .rules import rule_of

_MEMBERS = 6
_FOREST_PARAMETERS = """
n_estimators : int
    The number of members. With a checkpoint, raising it adds to those already grown.
rule : str or MatrixRule
    The rule of every member, as for a tree. By default half have a kernel, and half neighbours.
differences : dict
    A `Difference` by column name or position. Such a column is neither ranked nor put into axes.
operators : list of Operator
    The complete list. By default the power means, `WEIGHT`, `FEATURE_OPERATORS` and those of any
    signals and vectors.
population_size : int
    The number of individuals in each member's search.
generations : int
    The length of each member's search. By default it stops at the first generation that brings
    nothing, or after 6; on signals alone, at its start.
patience : int
    End a member's search after this many generations with no improvement.
sample_size : int or None
    In a larger table, each member's search scores its own sample of this many rows.
callbacks : list of callable
    Each is given every member's last `Evolution`, and ends the forest there by returning True.
"""


@dataclass(repr=False, eq=False)
class _Forest(ByDistance, Evolving):
    """What the forests for classes and for numbers share."""

    n_estimators: int = _MEMBERS
    _: KW_ONLY
    rule: str | MatrixRule | None = None
    k: int | None = None
    scoring: Any = None
    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    cv: Any = "loo"
    population_size: int = 4
    generations: int | None = None
    sample_size: int | None = 800

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Grow the members. Ctrl-C keeps those so far, and is raised again."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        _grow(self, data)
        return self


@with_shared_parameters(_FOREST_PARAMETERS)
@dataclass(repr=False, eq=False)
class DistanceForestClassifier(Classifier, _Forest):
    """Average several evolved distances, each read by its neighbours or by a kernel.

    Parameters
    ----------
    k : int
        The number of neighbours. By default each member chooses its own.
    scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable
        What each search maximises, by default the likelihood. A function takes `(y, proba)`.

    Attributes
    ----------
    formulas_ : list of dict
        Each member's distances as text, by class.
    axes_ : list of DataFrame
        The axes that each member's formulas may name: a row of coefficients for each.
    weights_ : array
        Each member's share in the predictions.
    kernel_formulas_ : list of str or None
        The distance that each member's kernel reads, if it has one.
    kernel_weights_ : array
        The share of each member that has a kernel, and 0 for the others.
    history_ : deap.tools.Logbook
        `member`, `gen`, `nevals`, and the `max` and `avg` score, for each member and generation.
    feature_importances_, class_importances_
        As in `DistanceTreeClassifier`.

    Examples
    --------
    >>> from evoknn import DistanceForestClassifier, read_table
    >>> X, y = read_table("wine")
    >>> forest = DistanceForestClassifier(2, random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.9
    True
    """


@with_shared_parameters(_FOREST_PARAMETERS)
@dataclass(repr=False, eq=False)
class DistanceForestRegressor(RegressorMixin, _Forest):
    """Average several evolved distances, each read by a local plane or by a kernel.

    Parameters
    ----------
    k : int
        The number of neighbours, by default 32. Nearer ones count for more.
    scoring : "r2" or callable
        What each search maximises, by default the likelihood. A function takes `(y, predicted)`.

    Attributes
    ----------
    formulas_ : list of str
        Each member's distance as text.
    axes_, weights_, kernel_formulas_, kernel_weights_, history_, feature_importances_
        As in `DistanceForestClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from evoknn import DistanceForestRegressor
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> y = X[:, 0] * X[:, 1]
    >>> forest = DistanceForestRegressor(2, random_state=0).fit(X[:150], y[:150])
    >>> forest.score(X[150:], y[150:]) > 0.9
    True
    """


def _grow(forest: _Forest, data: TrainingSet) -> None:
    check_integer("n_estimators", size := forest.n_estimators, 1)
    usual = *POWER_MEANS, WEIGHT, *FEATURE_OPERATORS, *forest.encoding_.operators
    pset = forest._distance_set(data, usual if forest.operators is None else forest.operators)
    names = ["density" if data.labels else "plane", "kernel"]
    rule, kernel = (rule_of(forest.rule or name, forest, data, size) for name in names)
    with forest._budget(data, settings.MEMBER_SEARCH) as budget:
        if (saved := budget.checkpoint).began_in == 1:
            format1.add_plans(saved, data, pset, forest.sample_size)
            rule = format1.forest_rule(data).with_k(forest.k)
            # A forest then had more members by default.
            size = max(size, len(saved.searches)) if size == _MEMBERS else size
        recipe = Recipe(rule, Breeding(pset, rule), forest.cv, forest.scoring, engine=forest.engine)
        attach(forest, grow_forest(data, recipe, kernel, size, budget))
