"""The methods that are compared, each with its defaults or its usual tuning."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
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
    RegionalClassifier,
)

PLAIN_K = 5
_KS = 1, 3, 5, 9, 15, 25
_TREES, _NCA_ROWS, _MOST_CATEGORIES = 300, 3000, 100

# From a seed and the number of training rows to an unfitted model.
Method = Callable[[int, int], Any]


class _SampledNCA(NeighborhoodComponentsAnalysis):  # type: ignore[misc]
    """It holds several arrays of all pairs of rows, so on a large table it learns from a sample."""

    def fit(self, X: Any, y: Any) -> Self:
        rows = np.sort(np.random.default_rng(self.random_state).permutation(len(X))[:_NCA_ROWS])
        super().fit(X[rows], np.asarray(y)[rows])
        return self


def _prepared(*steps: Any) -> Any:
    """Numbers imputed and standardised, and categories one-hot: what the rivals need."""
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=one_hot,
        sparse_threshold=0,
    )
    return make_pipeline(columns, *steps)


def _tuned(neighbours: Any, seed: int, rows: int, **grid: Any) -> Any:
    folds = KFold(min(5, rows), shuffle=True, random_state=seed)
    ks = [k for k in _KS if k <= max(1, rows // 2)]
    scoring = "accuracy" if neighbours is KNeighborsClassifier else "neg_mean_squared_error"
    return GridSearchCV(neighbours(), {"n_neighbors": ks, **grid}, cv=folds, scoring=scoring)


def _rivals(neighbours: Any, forest: Any) -> dict[str, Method]:
    grid = {"p": [1, 2], "weights": ["uniform", "distance"]}
    return {
        "knn": lambda seed, rows: _prepared(neighbours(min(PLAIN_K, rows))),
        "tuned-knn": lambda seed, rows: _prepared(_tuned(neighbours, seed, rows, **grid)),
        "random-forest": lambda seed, rows: _prepared(forest(_TREES, random_state=seed)),
    }


def _ours(estimator: Any) -> Method:
    return lambda seed, rows: estimator(random_state=seed)


CLASSIFIERS: dict[str, Method] = {
    "tree": _ours(DistanceTreeClassifier),
    "forest": _ours(DistanceForestClassifier),
    "composite": _ours(CompositeClassifier),
    "regions": _ours(RegionalClassifier),
    "nca": lambda seed, rows: _prepared(
        _SampledNCA(random_state=seed), _tuned(KNeighborsClassifier, seed, rows)
    ),
    **_rivals(KNeighborsClassifier, RandomForestClassifier),
}
REGRESSORS: dict[str, Method] = {
    "forest": _ours(DistanceForestRegressor),
    **_rivals(KNeighborsRegressor, RandomForestRegressor),
}


def methods_for(y: "pd.Series[Any]") -> Mapping[str, Method]:
    return REGRESSORS if is_numeric(y) else CLASSIFIERS
