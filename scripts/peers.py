"""CatBoost and xRFM with their defaults, for benchmarks only. Each must be installed by hand."""

from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler


def catboost(is_numeric: bool, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    make = CatBoostRegressor if is_numeric else CatBoostClassifier
    return make(random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False)


class XRFM(BaseEstimator):  # type: ignore[misc]
    """It wants standardised columns, and a fifth of the rows to choose its iteration on."""

    def __init__(self, is_numeric: bool, seed: int) -> None:
        from xrfm import xRFM  # slow to import, which should not count as fitting

        self.is_numeric, self.seed = is_numeric, seed
        metric = "mse" if is_numeric else "brier"
        self.model = xRFM(
            device="cpu", tuning_metric=metric, n_threads=1, random_state=seed, verbose=False
        )

    def __sklearn_tags__(self) -> Any:
        kind = "regressor" if self.is_numeric else "classifier"
        return replace(super().__sklearn_tags__(), estimator_type=kind)

    def fit(self, X: Any, y: Any) -> Self:
        self.columns_, y = StandardScaler().fit(X), np.asarray(y)
        if self.is_numeric:
            self.target = StandardScaler().fit(y[:, None])
            y = self.target.transform(y[:, None]).astype(np.float32)
        else:
            self.classes_, y = np.unique(y, return_inverse=True)
        strata = None if self.is_numeric else y
        first, second, y_first, y_second = train_test_split(
            self._scaled(X), y, test_size=0.2, random_state=self.seed, stratify=strata
        )
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            self.model.fit(first, y_first, second, y_second)
        return self

    def predict(self, X: Any) -> Any:
        found = self.model.predict(self._scaled(X))
        if self.is_numeric:
            return self.target.inverse_transform(found.reshape(-1, 1))[:, 0]
        return self.classes_[found.ravel()]

    def predict_proba(self, X: Any) -> Any:
        return self.model.predict_proba(self._scaled(X))

    def _scaled(self, X: Any) -> Any:
        return self.columns_.transform(X).astype(np.float32)
