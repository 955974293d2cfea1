"""A DEAP fitness function that reads a table as the estimators do, and can become one of them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import fields
from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..columns.kind import ColumnKind
from ..common import Seed, check_columns, check_flag, check_integer, seeded
from ..distance import POWER_MEANS, WEIGHT, Difference, DistanceSet, MatrixRule
from ..distance.fitness import TreeScore, in_folds
from ..distance.leaves import ABSOLUTE, deviation
from ..distance.rules.scoring import FOR_CLASSES, Scoring, check_scoring
from ..distance.scaling import Spreads
from ..expression import Operator
from ..expression.features import BRACKET
from ..expression.trees import Nodes
from ..fused import choose_engine
from ..labels import check_not_continuous, looks_continuous
from .kmean import KMeanClassifier, KMeanRegressor
from .rows import Groups
from .rules import rule_of


class KMeanFitness(TreeScore):
    """A DEAP fitness function: the cross-validated score of a distance, for classes or a number.

    Call it with one shared tree, or with a list that has a tree for each class in `classes`. It
    returns `(score,)`. A tree that gives NaN or a negative distance scores 0, or -1e30 for a number
    or under your own `scoring`: DEAP's crowding distances need a finite number.

    Parameters
    ----------
    X : array or DataFrame
        The rows, as an estimator takes them: numbers, categories, signals and missing values.
    y : array
        Their target. It is a number if its values are not whole or mostly differ, or if you give
        `rule="plane"` or `scoring="r2"`.
    pset : DistanceSet, optional
        The set that the trees belong to. By default one is made for the table.
    k : int, optional
        The number of neighbours: by default 3 for classes, and 32 for a number.
    rule : {"density", "mean", "vote", "plane", "kernel"} or MatrixRule, optional
        How distances become answers: by default "density" for classes, and "plane" for a number.
    cv : int, "loo" or splitter, default=10
        The folds, which are drawn once.
    groups : array or False, optional
        Rows of one group are never each other's neighbours. By default, a frame's id of subjects.
    sample_weight : array, optional
        How many rows each one counts as. Every weight must be above 0.
    scoring : str, callable or None, default="auto"
        As in the tree estimators, where None is the likelihood. "auto" is "accuracy" or "r2".
    scale : bool, default=False
        Divide each leaf by its spread, so that trees need no weights to undo the columns' units.
    operators : list of Operator, optional
        With no `pset`, the complete list: by default the power means, `WEIGHT`, and those of any
        signals and vectors.
    differences : dict, optional
        With no `pset`, a `Difference` by column name or position.
    columns : dict, optional
        With no `pset`, a `Signal`, `Place`, `Cycle` or `Vector` by name.
    engine : {"auto", "numexpr", "fused"}, default="auto"
        What computes the distances.
    random_state : int, optional
        Fixes the folds.

    Attributes
    ----------
    pset : DistanceSet
        The set to make trees from.
    classes : array or None
        The labels, sorted.
    folds : array
        Each row's fold.

    Methods
    -------
    predict, predict_proba

    Examples
    --------
    >>> import pandas as pd
    >>> from evoknn.distance import KMeanFitness
    >>> X = pd.DataFrame({"size": [0, 1, 8, 9], "colour": ["red", "blue", "red", "blue"]})
    >>> fitness = KMeanFitness(X, list("aabb"), k=1, cv="loo")
    >>> best = fitness.pset.parse("size")
    >>> fitness(best), fitness.to_estimator(best).predict(X[:1]).tolist()
    ((1.0,), ['a'])
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        pset: DistanceSet | None = None,
        *,
        k: int | None = None,
        rule: str | MatrixRule | None = None,
        cv: Any = 10,
        groups: Groups = None,
        sample_weight: ArrayLike | None = None,
        scoring: Scoring = "auto",
        scale: bool = False,
        operators: Sequence[Operator] | None = None,
        differences: Mapping[Any, Difference] | None = None,
        columns: Mapping[str, ColumnKind] | None = None,
        engine: str = "auto",
        random_state: Seed = None,
    ) -> None:
        check_flag("scale", scale)
        own: dict[str, Any] = {"operators": operators, "differences": differences}
        own |= {"columns": columns}
        if pset is not None:
            if given := [name for name, value in own.items() if value is not None]:
                raise ValueError(f"Give either a pset or {given[0]}: one is made from the other.")
            X, own = _under_names_of(pset, X), _settings_of(pset)
        own |= {name: value for name, value in [("k", k), ("rule", rule)] if value is not None}
        is_number = _is_number(y, rule, scoring)
        self._estimator = (KMeanRegressor if is_number else KMeanClassifier)(**own, engine=engine)
        self._table = deepcopy({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})

        reader = clone(self._estimator)
        data = reader._read(X, y, groups, sample_weight)
        if data.given_at is not None:
            raise ValueError("Every sample_weight must be above 0 here: leave the other rows out.")
        if scoring == "auto":
            scoring = "r2" if is_number else "accuracy"
        check_scoring(scoring, not is_number)
        check_integer("k", reader.k, 1)
        if (operators := reader.operators) is None and reader.encoding_.operators:
            operators = *POWER_MEANS, WEIGHT, *reader.encoding_.operators
        known, chosen = reader._distance_set(data, operators), rule_of(reader.rule, reader, data)
        data = in_folds(data, known, chosen, cv, seeded(random_state))
        spreads = Spreads.measure(data, known, deviation) if scale else None
        index = chosen.index(data, known, choose_engine(engine))
        super().__init__(pset or known, index, chosen, scoring, spreads)

    def to_estimator(self, trees: Nodes | Sequence[Nodes]) -> KMeanClassifier | KMeanRegressor:
        """Fit an estimator with this distance to all the rows, to predict, explain and save.

        Parameters
        ----------
        trees : tree or list of trees
            An individual, as the fitness takes it.

        Returns
        -------
        KMeanClassifier or KMeanRegressor
            Its formulas are in the data's own units.
        """
        formulas = list(map(self._index.pset.format, self.in_units(trees)))
        # A lone leaf goes in a mean, lest a column's name be read as that of a distance.
        formulas = [f"mean({f})" if f in ("euclidean", "manhattan") else f for f in formulas]
        distance = formulas if formulas[1:] else formulas[0]
        fitted: KMeanClassifier | KMeanRegressor = clone(self._estimator)
        return fitted.set_params(distance=distance).fit(**self._table)  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is never changed, and a copy by way of a pickle would lose the table

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle only scores, so that workers need neither the table nor scikit-learn."""
        return TreeScore, tuple(getattr(self, part.name) for part in fields(self))


def _is_number(y: ArrayLike, rule: Any, scoring: Scoring) -> bool:
    if rule == "plane" or scoring == "r2":
        return True
    if rule in ("density", "mean", "vote") or scoring in FOR_CLASSES:
        check_not_continuous(y, "that rule or scoring is for classes", "rule='plane'")
    return looks_continuous(y)


def _under_names_of(pset: DistanceSet, X: Any) -> Any:
    """A table with other names, or with none, goes by position."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).infer_objects()
    check_columns(table, pset.features)
    if pset.features == DistanceSet(len(pset.features)).features and not hasattr(X, "columns"):
        return X
    return table.set_axis(list(pset.features), axis="columns")


def _settings_of(pset: DistanceSet) -> dict[str, Any]:
    own = {name: kind for name, kind in pset.differences.items() if kind != ABSOLUTE}
    if made := [name for name, kind in own.items() if not isinstance(kind, Difference)]:
        raise ValueError(f"This pset holds another table's {made[0]!r}: leave pset out.")
    operators = [operator for operator in pset.readable if operator != BRACKET]
    return {"operators": operators, "differences": own, "keep": list(pset.features)}
