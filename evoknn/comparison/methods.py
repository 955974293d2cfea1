"""The methods that are compared, each with its defaults or its usual tuning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NeighborhoodComponentsAnalysis,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ..data.tables import is_numeric
from ..estimators import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    PrototypeClassifier,
    RegionalClassifier,
)
from .points import Points
from .scores import neg_log_loss

PLAIN_K = 5
TAKE_NO_ARRAYS = ("prototypes",)
_KS = 1, 3, 5, 9, 15, 25
_PENALTIES = 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3
_TREES, _NCA_ROWS, _MOST_CATEGORIES = 300, 3000, 100

# From a seed and the number of training rows to an unfitted model.
Method = Callable[[int | None, int], Any]


class _SampledNCA(NeighborhoodComponentsAnalysis):  # type: ignore[misc]
    """It holds several arrays of all pairs of rows, so on a large table it learns from a sample."""

    def fit(self, X: Any, y: Any) -> Self:
        rows = np.sort(np.random.default_rng(self.random_state).permutation(len(X))[:_NCA_ROWS])
        super().fit(X[rows], np.asarray(y)[rows])
        return self


@dataclass
class _InnerFolds:
    """Up to five folds for tuning. They keep groups whole, or a leak would choose one neighbour."""

    random_state: int | None

    def get_n_splits(self, X: Any, y: Any = None, groups: Any = None) -> int:
        return min(5, len(X if groups is None else np.unique(groups)))

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        kind = KFold if groups is None else GroupKFold
        folds = kind(self.get_n_splits(X, y, groups), shuffle=True, random_state=self.random_state)
        return folds.split(X, y, groups)


def _prepared(*steps: Any) -> Any:
    """What the rivals need: signals as points, numbers imputed and scaled, categories one-hot."""
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=one_hot,
        sparse_threshold=0,
    )
    return make_pipeline(Points(), columns, *steps)


def plain_linear(y: "pd.Series[Any]") -> Any:
    """Ridge or logistic regression with its usual penalty, which costs only one fit."""
    return _prepared(Ridge() if is_numeric(y) else LogisticRegression(max_iter=2000))


def _tuned(neighbours: Any, seed: int | None, rows: int, **grid: Any) -> Any:
    folds = _InnerFolds(seed)
    ks = [k for k in _KS if k <= max(1, rows // 2)]
    scoring = "accuracy" if neighbours is KNeighborsClassifier else "neg_mean_squared_error"
    return GridSearchCV(neighbours(), {"n_neighbors": ks, **grid}, cv=folds, scoring=scoring)


def _linear(model: Any, penalty: str, scoring: Any) -> Method:
    return lambda seed, rows: _prepared(
        GridSearchCV(clone(model), {penalty: _PENALTIES}, cv=_InnerFolds(seed), scoring=scoring)
    )


def _rivals(neighbours: Any, forest: Any) -> dict[str, Method]:
    grid = {"p": [1, 2], "weights": ["uniform", "distance"]}
    return {
        "knn": lambda seed, rows: _prepared(neighbours(min(PLAIN_K, rows))),
        "tuned-knn": lambda seed, rows: _prepared(_tuned(neighbours, seed, rows, **grid)),
        "random-forest": lambda seed, rows: _prepared(forest(_TREES, random_state=seed)),
    }


def _ours(estimator: Any, **settings: Any) -> Method:
    return lambda seed, rows: estimator(random_state=seed, **settings)


CLASSIFIERS: dict[str, Method] = {
    "tree": _ours(DistanceTreeClassifier),
    "kernel": _ours(DistanceTreeClassifier, rule="kernel"),
    "forest": _ours(DistanceForestClassifier),
    "prototypes": _ours(PrototypeClassifier),
    "composite": _ours(CompositeClassifier),
    "regions": _ours(RegionalClassifier),
    "nca": lambda seed, rows: _prepared(
        _SampledNCA(random_state=seed), _tuned(KNeighborsClassifier, seed, rows)
    ),
    **_rivals(KNeighborsClassifier, RandomForestClassifier),
    "logistic": _linear(LogisticRegression(max_iter=2000), "C", neg_log_loss),
}
REGRESSORS: dict[str, Method] = {
    "tree": _ours(DistanceTreeRegressor),
    "kernel": _ours(DistanceTreeRegressor, rule="kernel"),
    "forest": _ours(DistanceForestRegressor),
    **_rivals(KNeighborsRegressor, RandomForestRegressor),
    "ridge": _linear(Ridge(), "alpha", "neg_mean_squared_error"),
}


def methods_for(y: "pd.Series[Any]") -> Mapping[str, Method]:
    return REGRESSORS if is_numeric(y) else CLASSIFIERS
