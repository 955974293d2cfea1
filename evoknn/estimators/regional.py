"""A classifier with a separate distance for each region of the data."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..common import Floats, Seed, check_integer, seeded
from ..expression.trees import Panel
from ..labels import encode, encode_groups
from .base import TableClassifier
from .distance_tree import DistanceTreeClassifier
from .evolving import EvolvingEstimator
from .regions import find_regions


class RegionalClassifier(TableClassifier):
    """Split the rows by a few thresholds, and evolve a separate model for each region.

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
        if isinstance(template.cv, list):
            raise ValueError(
                "The estimator's cv lists rows of the whole table: give it a splitter."
            )
        check_integer("regions", self.regions, 1)
        codes, y = self._training_data(X, y)
        template = clone(template).set_params(categorical_features=list(self._encoding.categories))
        if self.random_state is not None:
            template.set_params(random_state=self.random_state)
        self.classes_, strata = encode("y", y, len(y))
        self._rows, self._strata, units = codes, strata, encode_groups(groups, len(y))
        # With no seed it is fixed all the same, so that a checkpoint's regions are found again.
        rng, engine = seeded(template.random_state or 0), template.engine
        self._regions = find_regions(
            self._encoding, codes, strata, units, self.regions, engine, rng
        )

        table = self._given(X)
        self.estimators_: dict[str, Any] = {}
        interrupted = False
        for rule, rows in self._regions.members(codes).items():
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
        codes, table = self._codes(X), self._given(X)
        proba = np.zeros((len(codes), len(self.classes_)))
        for rule, rows in self._regions.members(codes).items():
            model = self.estimators_[rule]
            if rule not in self.formulas_:
                proba[rows] = self.classes_ == model
            elif rows.size:
                known = np.searchsorted(self.classes_, model.classes_)
                proba[np.ix_(rows, known)] = model.predict_proba(table.take(rows, axis=0))
        return proba

    def _panels(self) -> list[Panel]:
        return [
            panel._replace(heading=f"Where {rule}: {panel.heading.lower()}")
            for rule in self.formulas_
            for panel in self.estimators_[rule]._panels()
        ]

    def _marked(self) -> Any:
        own = self.categorical_features
        return getattr(self.estimator, "categorical_features", None) if own is None else own

    def _given(self, X: ArrayLike) -> Any:
        return X if isinstance(X, pd.DataFrame) else self._frame(X, reset=False).to_numpy()
