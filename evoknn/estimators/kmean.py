"""Neighbour models with a distance of the user's choosing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, TransformerMixin

from .. import settings
from ..common import check_integer, listing
from ..distance import (
    FEATURE_OPERATORS,
    NOT,
    POWER_MEANS,
    WEIGHT,
    Difference,
    Distance,
    DistanceSet,
    MatrixRule,
)
from ..distance.model import DistanceModel
from ..distance.operators import MEAN, RMS
from ..expression import Operator
from ..expression.primitive_set import check_operators
from ..expression.trees import Tree, over
from ..values import finder
from . import embedding
from .base import Classifier, attach
from .by_distance import ByDistance
from .parameters import with_shared_parameters
from .rows import Groups
from .rules import rule_of

_NAMED = {"euclidean": RMS, "manhattan": MEAN}
_PARAMETERS = """
operators : list of Operator
    Operators that the formulas use, besides the power means, weights, `not` and
    `FEATURE_OPERATORS`.
n_jobs : int
    Threads that predict; -1 is one for each core.
"""


@dataclass(kw_only=True, repr=False, eq=False)
class _Fixed(TransformerMixin, ByDistance):
    """What the models for classes and for numbers share."""

    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    engine: str = "auto"
    n_jobs: int | None = None

    transform = embedding.transform
    get_feature_names_out = embedding.get_feature_names_out

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Store the rows, and calibrate the rule by leaving out each row or group."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        check_integer("k", self.k, 1)
        own = check_operators(self.operators, Distance) if self.operators else ()
        known = *POWER_MEANS, WEIGHT, NOT, *FEATURE_OPERATORS, *self.encoding_.operators
        operators = {(o.name, o.returns or Distance): o for o in (*known, *own)}
        pset = self._distance_set(data, operators.values())
        trees = [_tree(text, pset, self.n_features_in_) for text in self._formulas(data.labels)]
        rule = rule_of(self.rule, self, data)
        attach(self, DistanceModel(data, pset, trees, rule, self.engine).fitted())
        return self

    def _prune_parameters(self, before: Any) -> None:
        super()._prune_parameters(before)
        if not isinstance(self._setting("distance"), str):
            self.distance: Any = self.formulas_
        elif self.model_.pset.features != before.pset.features and self.distance not in _NAMED:
            self.distance = self.model_.pset.format(self.model_.trees[0])

    def _kept_columns(self, names: list[str]) -> set[int]:
        text = str(self.distance)
        named = [p for p, n in enumerate(names) if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text)]
        return {*named, *super()._kept_columns(names)}

    def _formulas(self, classes: list[Any]) -> Sequence[str]:
        if not classes and not isinstance(self.distance, str):
            raise ValueError(
                f"distance must be {listing(_NAMED)} or a formula, not {self.distance!r}."
            )
        if isinstance(self.distance, Mapping):
            places = list(map(finder(list(self.distance)), classes))
            if missing := [label for label, at in zip(classes, places, strict=True) if at < 0]:
                raise ValueError(
                    f"distance has no formula for class {listing(missing)}; "
                    f"it has them for {listing(self.distance)}."
                )
            formulas: Any = [list(self.distance.values())[place] for place in places]
        else:
            formulas = [self.distance] if isinstance(self.distance, str) else self.distance
        if not isinstance(formulas, Sequence) or not all(isinstance(f, str) for f in formulas):
            raise ValueError(
                f"distance must be {listing(_NAMED)}, a formula, or one for each class, "
                f"not {self.distance!r}."
            )
        return formulas


@with_shared_parameters(_PARAMETERS)
@dataclass(repr=False, eq=False)
class KMeanClassifier(Classifier, _Fixed):
    """Classify by a fixed distance, on the features as they are given: it never scales.

    Parameters
    ----------
    k : int
        The number of neighbours.
    distance : str, dict or list
        "euclidean", "manhattan" or a formula; or one of these for each class, by label or in the
        order of `classes_`.

    Attributes
    ----------
    formulas_, k_, size_, beta_, feature_importances_, class_importances_
        As in `DistanceTreeClassifier`.
    width_, ridge_, coefficients_, intercept_
        Likewise, with `rule="kernel"`.

    Examples
    --------
    >>> from evoknn import KMeanClassifier
    >>> model = KMeanClassifier(1, distance="max(x0, 0.1 * x1)").fit([[0, 9], [3, 0]], ["a", "b"])
    >>> model.predict([[1, 0]]).tolist()
    ['a']
    """

    k: int = 3
    _: KW_ONLY
    distance: str | Mapping[Any, str] | Sequence[str] = "euclidean"
    rule: str | MatrixRule = "density"


@with_shared_parameters(_PARAMETERS)
@dataclass(repr=False, eq=False)
class KMeanRegressor(RegressorMixin, _Fixed):
    """Predict a number by a fixed distance, on the features as they are given: it never scales.

    Parameters
    ----------
    k : int
        The number of neighbours. Nearer ones count for more.
    distance : str
        "euclidean", "manhattan" or a formula.
    rule : {"plane", "kernel"} or MatrixRule
        As in `DistanceTreeRegressor`.

    Attributes
    ----------
    formulas_, k_, size_, feature_importances_, width_, ridge_, coefficients_, intercept_
        As in `DistanceTreeRegressor`.

    Examples
    --------
    >>> from evoknn import KMeanRegressor
    >>> X = [[area, floor] for area in range(20, 120, 5) for floor in range(3)]
    >>> model = KMeanRegressor(distance="mean(x0, 3 * x1)").fit(X, [2 * a + 9 * f for a, f in X])
    >>> round(model.predict([[62, 1]]).item())
    133
    """

    k: int = settings.PLANE_NEIGHBOURS
    _: KW_ONLY
    distance: str = "euclidean"
    rule: str | MatrixRule = "plane"


def _tree(formula: str, pset: DistanceSet, width: int) -> Tree:
    if formula not in _NAMED:
        return pset.parse(formula)
    return over(_NAMED[formula], [[variable] for variable in pset.variables[:width]])
