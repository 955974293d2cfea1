"""Neighbour models whose distance is an evolved tree."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .. import settings
from ..common import check_choice, check_flag, check_integer, check_number, listing
from ..distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, Difference, MatrixRule
from ..distance.leaves import deviation
from ..distance.rules.scoring import Scoring
from ..evolution import GP, GroupingGA, Learner, Refine
from ..expression import Operator
from ..learning.breeding import Breeding
from ..learning.fit import Recipe, learn_distance
from ..learning.formula import tunable_powers
from ..learning.starts import STARTS
from ..learning.thesis import THESIS_SETTINGS
from ..migration.endings import as_it_ended
from ..parallel.threads import one_thread
from ..training import TrainingSet
from . import embedding
from .base import Classifier, attach
from .by_distance import ByDistance
from .evolving import Evolving
from .parameters import with_shared_parameters
from .rows import Groups
from .rules import rule_of

_SEARCHES: dict[str, Any] = {"refine": Refine, "gp": GP, "ga": GroupingGA}
_TREE_PARAMETERS = """
search : {"refine", "gp", "ga"}, Refine, GP, GroupingGA or Learner
    Evolve features and weights from a tuned distance; or the thesis's genetic programming, its
    grouping GA, or your own learner. A name stands for that object with its defaults.
feature_groups : int
    The GA's number of groups, clipped to half the number of features.
max_size : int
    The most mentions of columns that the formulas may have. A tree that classes share counts once.
operators : list of Operator
    The complete list. By default the power means, `WEIGHT`, `FEATURE_OPERATORS` and those of any
    signals and vectors. The thesis's searches go without weights and features.
population_size : int
    The number of individuals in a generation: by default 8 for "refine", and else 20.
generations : int
    Stop after this generation. By default "refine" stops when 3 in a row bring nothing, or after
    30; on signals alone, it stops at its start. Other searches stop after 50.
k : int
    The number of neighbours. By default "refine" evolves it, and other searches choose it first.
"""


@dataclass(kw_only=True, repr=False, eq=False)
class _Tree(TransformerMixin, ByDistance, Evolving):
    """What the trees for classes and for numbers share."""

    search: str | Refine | Learner[Any] = "refine"
    max_size: int | None = None
    size_penalty: float | None = None
    scale: bool = True
    feature_groups: int = 5
    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    k: int | None = None
    cv: Any = 10
    selection: Any = "tournament"
    population_size: int | None = None
    generations: int | None = None

    transform = embedding.transform
    get_feature_names_out = embedding.get_feature_names_out

    @property
    def front_(self) -> pd.DataFrame:
        """The best `score` of each `size`, in mentions of columns, with its `k` and `formulas`."""
        check_is_fitted(self)
        write = self.model_.formulas
        rows = [
            (size, score, k, write(trees)) for size, score, k, trees in self.model_.search.front
        ]
        return pd.DataFrame(rows, columns=["size", "score", "k", "formulas"])

    def select(self, size: int | None = None, *, max_size: int | None = None) -> Self:
        """Choose another row of `front_`, such as a shorter formula. Give one of the two sizes.

        Parameters
        ----------
        size : int, optional
            Take the row with just this number of mentions of columns.
        max_size : int, optional
            Take the row with the best score among those with at most this number.

        Returns
        -------
        estimator
            A copy of this model that uses that row.
        """
        check_is_fitted(self)
        if (size is None) == (max_size is None):
            raise ValueError("select takes either size or max_size.")
        search = self.model_.search
        sizes = listing([entry.size for entry in search.front], 40)
        if max_size is None:
            if not (entries := [entry for entry in search.front if entry.size == size]):
                raise ValueError(f"size must be in front_ ({sizes}), not {size!r}.")
        else:
            check_integer("max_size", max_size, 1)
            if not (entries := [entry for entry in search.front if entry.size <= max_size]):
                raise ValueError(f"max_size is {max_size}, but the sizes in front_ are {sizes}.")
        chosen, (_, score, k, trees) = copy(self), max(entries, key=lambda entry: entry.score)
        rule, search = replace(self.model_.rule, k=k), replace(search, fitness=score)
        attach(chosen, self.model_.changed(trees=trees, rule=rule, search=search).fitted())
        return chosen


@with_shared_parameters(_TREE_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class DistanceTreeClassifier(Classifier, _Tree):
    """Evolve a distance for classes, as a tree of power means over feature differences.

    The defaults are our best advice; `thesis()` has the published settings.

    Parameters
    ----------
    per_class : bool or "auto"
        A tree for each class, or one that they share. With "auto", "refine" scales the shared tree
        for each class.

    Attributes
    ----------
    formulas_ : dict
        Each class's distance, as text, in the data's own units.
    k_, size_ : int
        The number of neighbours, and of mentions of columns. A tree that classes share counts once.
    beta_ : float
        How sharply probabilities fall with distance.
    width_, ridge_, coefficients_, intercept_ : float, float, DataFrame, array
        With `rule="kernel"`, a class's score is its intercept, plus each row's coefficient times
        `exp(-distance / width_)`. The coefficients are by position among the training rows.
    fitness_ : float
        The winner's score, less any size penalty. Evolution chose by it, so it flatters.
    front_ : DataFrame
        The best `score` found for each `size`, with its `k` and `formulas`.
    history_ : deap.tools.Logbook
        For each generation, its scores, sizes, diversity and variations, as `Evolution` lists.
    feature_importances_, class_importances_ : array, DataFrame
        Each feature's share of the error that swapping its values adds: in all, and by class.

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table
    >>> X, y = read_table("iris")
    >>> model = DistanceTreeClassifier(generations=5, random_state=0).fit(X, y)
    >>> model.select(1).score(X, y) > 0.9  # with a formula of one leaf
    True
    """

    per_class: bool | str = "auto"
    rule: str | MatrixRule = "density"
    scoring: Scoring = None
    sample_size: int | None = 3000

    @classmethod
    def thesis(cls, *, search: str | GP | GroupingGA = "gp", **overrides: Any) -> Self:
        """Make a classifier with the settings of the thesis's Table 4.3.

        Parameters
        ----------
        search : {"gp", "ga"}, GP or GroupingGA, default="gp"
            Its genetic programming, or its grouping GA.
        **overrides
            Parameters to set otherwise.
        """
        if not isinstance(search, GP | GroupingGA):
            check_choice("search", search, ["gp", "ga"])
        is_gp = search == "gp" or isinstance(search, GP)
        own: dict[str, Any] = {"per_class": True, "patience": 8 if is_gp else None}
        return cls(search=search, **(THESIS_SETTINGS | own | overrides))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Evolve the distance. Ctrl-C keeps the best model so far, and is raised again."""
        if not isinstance(self.per_class, bool | np.bool_) and self.per_class != "auto":
            raise ValueError(f"per_class must be True, False or 'auto', not {self.per_class!r}.")
        per_class = self.per_class if self.per_class == "auto" else bool(self.per_class)
        _fit(self, partial(self._read, X, y, groups, sample_weight), per_class)
        return self


@with_shared_parameters(_TREE_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class DistanceTreeRegressor(RegressorMixin, _Tree):
    """Evolve one readable distance for a number, and predict by a plane through the neighbours.

    Parameters
    ----------
    k : int
        The number of neighbours, by default 32. Nearer ones count for more.
    rule : {"plane", "kernel"} or MatrixRule
        Read a plane through the k nearest rows; or give every row a learned coefficient, by ridge
        regression on `exp(-distance / width)`.
    scoring : "r2" or callable
        What evolution maximises, by default the likelihood. A function takes `(y, predicted)`.

    Attributes
    ----------
    formulas_ : str
        The distance, as text, in the data's own units.
    k_, size_, fitness_, front_, history_, feature_importances_
        As in `DistanceTreeClassifier`.
    width_, ridge_, coefficients_, intercept_
        Likewise, with `rule="kernel"`.

    Examples
    --------
    >>> import numpy as np
    >>> from evoknn import DistanceTreeRegressor
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> DistanceTreeRegressor(generations=5, random_state=0).fit(X, np.sin(6 * X[:, 1])).size_
    1
    """

    rule: str | MatrixRule = "plane"
    scoring: Scoring = None
    sample_size: int | None = 1000

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Evolve the distance. Ctrl-C keeps the best model so far, and is raised again."""
        _fit(self, partial(self._read, X, y, groups, sample_weight), per_class=False)
        return self


def _fit(tree: _Tree, given: Callable[..., TrainingSet], per_class: bool | str) -> None:
    """Read the rows that were `given`, and evolve a distance."""
    search = _search_of(tree)
    is_thesiss = isinstance(search, GP | GroupingGA)
    data = given(indicators=not is_thesiss)
    check_flag("scale", tree.scale)
    if (size_penalty := tree.size_penalty) is None:
        size_penalty = 0 if is_thesiss else 1 / settings.NATS_PER_ROW
    check_number("size_penalty", size_penalty, 0, 1e6)
    if tree.max_size is not None:
        check_integer("max_size", tree.max_size, 1)
    if (operators := tree.operators) is None:
        operators = POWER_MEANS if is_thesiss else (*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS)
        operators += () if isinstance(search, GroupingGA) else tuple(tree.encoding_.operators)
    pset, rule = tree._distance_set(data, operators), rule_of(tree.rule, tree, data)
    if isinstance(search, GroupingGA) and (tree.max_size or math.inf) < len(pset.features):
        raise ValueError(
            f"The grouping GA uses all {len(pset.features)} columns, so it cannot keep to "
            f"max_size={tree.max_size}: use another search."
        )
    learner: Learner[Any]
    if isinstance(search, Refine):
        learner, starts = Breeding(pset, rule, search), STARTS.get(search.init)
    else:
        learner = search.for_fit(pset, data.n_outputs if per_class is True else 1)
        is_random = is_thesiss and getattr(search, "init", None) != "tuned"
        starts = None if is_random else STARTS["tuned"]
    recipe = Recipe(
        rule,
        learner,
        cv=tree.cv,
        scoring=tree.scoring,
        size_penalty=size_penalty,
        max_size=tree.max_size,
        per_class=per_class,
        engine=tree.engine,
        spread=deviation if tree.scale else None,
        starts=starts,
        with_front=True,
    )
    is_screened = isinstance(search, Refine) and tunable_powers(pset.operators)
    usual = settings.SCREENED_SEARCH if is_screened else settings.BLIND_SEARCH
    with tree._budget(data, usual=usual) as budget, one_thread():
        model = learn_distance(data, recipe, budget)
        attach(tree, as_it_ended(model, recipe, budget))


def _search_of(tree: _Tree) -> Refine | Learner[Any]:
    check_integer("feature_groups", tree.feature_groups, 1)
    search = _SEARCHES[name]() if (name := str(tree.search)) in _SEARCHES else tree.search
    if not isinstance(search, Refine | Learner):
        raise ValueError(
            "search must be 'refine', 'gp', 'ga', or an instance of Refine, GP, GroupingGA or "
            f"another Learner, not {tree.search!r}."
        )
    if isinstance(search, GroupingGA) and search.groups is None:
        return replace(search, groups=tree.feature_groups)
    return search
