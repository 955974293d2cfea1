"""A classifier with a separate distance for each region of the data."""

from collections.abc import Iterator
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from .._common import Floats, Integers, Seed, check_integer, seeded
from ..data.filling import Filling
from ..distance import MISMATCH, DistanceSet, KMeanFitness
from ..distance.operators import MEAN, deviation
from ..distance.tuning import Plain, Tuner
from ..distance.units import spreads
from ..evolution.sampling import stratified
from ..labels import encode, encode_groups
from .base import TableClassifier
from .distance_tree import DistanceTreeClassifier
from .evolving import EvolvingEstimator

_SAMPLE, _K = 3000, 5
_FEWEST_ROWS = 20
_LARGEST = 1e30  # scikit-learn's trees work in single precision


class RegionalClassifier(TableClassifier):
    """Split the rows by a few thresholds, and evolve a separate model for each region.

    The splits part rows that want different weights: each row's gradient says which features should
    count for more around it, and a small decision tree finds where the gradients differ most.

    Parameters
    ----------
    estimator : one of evoknn's evolving classifiers, optional
        What each region gets a copy of, by default `DistanceTreeClassifier()`. Its `engine`,
        `n_jobs`, `checkpoint` and so on apply.
    regions : int
        At most so many. Each has at least 20 rows, and a quarter of an even share.
    categorical_features : list, optional
        Columns whose numbers are codes of categories, by default the estimator's.
    random_state : int, optional
        Fixes the split and the searches. By default it is the estimator's.

    Attributes
    ----------
    estimators_ : dict
        Each region's fitted model, by its rule as text; or its label, if it has only one.
    formulas_ : dict
        The `formulas_` of each region that has a model, by its rule.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        regions: int = 2,
        categorical_features: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.regions = regions
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Find the regions, and fit each one's model on its rows.

        Ctrl-C keeps the models so far, gives the rest their first generation, and is raised again.
        """
        template = DistanceTreeClassifier() if self.estimator is None else self.estimator
        if not (isinstance(template, EvolvingEstimator) and isinstance(template, TableClassifier)):
            raise ValueError(
                f"estimator must be an evolving classifier of evoknn, not {template!r}."
            )
        check_integer("regions", self.regions, 1)
        codes, y = self._training_data(X, y)
        template = clone(template).set_params(categorical_features=list(self._encoding.categories))
        if self.random_state is not None:
            template.set_params(random_state=self.random_state)
        self.classes_, strata = encode("y", y, len(y))
        units, self._filling = encode_groups(groups, len(y)), Filling(self._encoding, codes)
        # With no seed it is fixed all the same, so that a checkpoint's regions are found again.
        rng = seeded(template.random_state or 0)
        self._split(codes, strata, units, template.engine, rng)

        table, regions = self._given(X), self._regions(codes)
        self.estimators_: dict[str, Any] = {}
        interrupted = False
        for node, rule in self._rules.items():
            rows = np.flatnonzero(regions == node)
            data = table.take(rows, axis=0), y[rows], None if units is None else units[rows]
            if len(set(strata[rows])) == 1:
                self.estimators_[rule] = y[rows].tolist()[0]
                continue
            model = self.estimators_[rule] = clone(template)
            try:
                if not interrupted:
                    model.fit(*data)
            except KeyboardInterrupt:
                interrupted = True
            if not hasattr(model, "formulas_"):
                model.set_params(max_time=0, callbacks=None).fit(*data)
        models = self.estimators_.items()
        self.formulas_ = {rule: m.formulas_ for rule, m in models if hasattr(m, "formulas_")}
        if interrupted:
            raise KeyboardInterrupt
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each class in `classes_`, from its region's model."""
        regions, table = self._regions(self._codes(X)), self._given(X)
        proba = np.zeros((len(regions), len(self.classes_)))
        for node, rule in self._rules.items():
            model, rows = self.estimators_[rule], np.flatnonzero(regions == node)
            if rule not in self.formulas_:
                proba[rows] = self.classes_ == model
            elif rows.size:
                known = np.searchsorted(self.classes_, model.classes_)
                proba[np.ix_(rows, known)] = model.predict_proba(table.take(rows, axis=0))
        return proba

    def _marked(self) -> Any:
        own = self.categorical_features
        return getattr(self.estimator, "categorical_features", None) if own is None else own

    def _given(self, X: ArrayLike) -> Any:
        return X if isinstance(X, pd.DataFrame) else self._frame(X, reset=False).to_numpy()

    def _split(
        self, codes: Floats, y: Integers, units: Integers | None, engine: str, rng: Random
    ) -> None:
        rows = stratified(y, _SAMPLE, rng)
        rows = rows[np.argsort(y[rows], kind="stable")]  # the order in which gradients come
        pset = DistanceSet(
            self._features, differences=dict.fromkeys(self._encoding.categories, MISMATCH)
        )
        groups = None if units is None else units[rows]
        fitness = KMeanFitness(codes[rows], y[rows], pset, cv="loo", groups=groups, engine=engine)
        tuner = Tuner(fitness, pset, spreads(codes, pset, deviation), [_K], np.ones(len(rows)))
        width = codes.shape[1]
        even = Plain(MEAN, np.arange(width), np.ones((1, width)), np.ones(len(self.classes_)), _K)
        gradients = tuner.gradients(even)[0][0].T
        fewest = max(_FEWEST_ROWS, len(rows) // (4 * self.regions)) if self.regions > 1 else len(y)
        self._tree = DecisionTreeRegressor(
            max_leaf_nodes=max(self.regions, 2), min_samples_leaf=fewest, random_state=0
        ).fit(self._inputs(codes[rows]), gradients / (gradients.std() or 1))
        self._rules = dict(self._leaves(0, []))

    def _inputs(self, codes: Floats) -> Floats:
        return self._filling(codes).clip(-_LARGEST, _LARGEST)

    def _regions(self, codes: Floats) -> NDArray[Any]:
        return np.asarray(self._tree.apply(self._inputs(codes)))

    def _leaves(self, node: int, conditions: list[str]) -> Iterator[tuple[int, str]]:
        tree = self._tree.tree_
        if tree.children_left[node] < 0:
            yield node, " and ".join(conditions) or "everywhere"
            return
        name, cut = self._filling.names[tree.feature[node]], tree.threshold[node]
        is_flag = tree.feature[node] >= len(self._filling.numbers)
        low, high = (
            (f"not {name}", name) if is_flag else (f"{name} <= {cut:.7g}", f"{name} > {cut:.7g}")
        )
        yield from self._leaves(tree.children_left[node], [*conditions, low])
        yield from self._leaves(tree.children_right[node], [*conditions, high])
