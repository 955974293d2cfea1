"""Neighbour models whose distance is an evolved tree."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..common import check_choice, check_integer, listing
from ..distance import MatrixRule
from ..evolution import GP, GroupingGA
from ..learning.thesis import THESIS_SETTINGS
from . import embedding
from .base import Classifier, attach
from .by_distance import ByDistance
from .parameters import with_shared_parameters
from .rows import Groups
from .tree_search import TREE_PARAMETERS, TreeSearch


@dataclass(kw_only=True, repr=False, eq=False)
class _Tree(TransformerMixin, ByDistance, TreeSearch):
    """What the trees for classes and for numbers share."""

    k: int | None = None
    cv: Any = 10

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


@with_shared_parameters(TREE_PARAMETERS)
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
        self._evolve(partial(self._read, X, y, groups, sample_weight), per_class)
        return self


@with_shared_parameters(TREE_PARAMETERS)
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
        self._evolve(partial(self._read, X, y, groups, sample_weight), per_class=False)
        return self
