"""One method on one fold of one table."""

import warnings
from time import perf_counter
from typing import Any, NamedTuple

import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from ..common import Integers, check_integer
from ..data.tables import is_numeric
from .methods import methods_for


class Trial(NamedTuple):
    score: float  # accuracy in per cent, or R²
    seconds: float  # to fit and predict, on one core


def split(y: "pd.Series[Any]", folds: int, seed: int) -> list[tuple[Integers, Integers]]:
    check_integer("The number of folds", folds, 2)
    most = len(y) // 2 if is_numeric(y) else y.value_counts().max()
    if folds > most:
        raise ValueError(f"These {len(y)} rows can fill at most {most} folds, not {folds}.")
    splitter = KFold if is_numeric(y) else StratifiedKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in fewer folds
        return list(splitter(folds, shuffle=True, random_state=seed).split(y, y))


def run_trial(
    method: str, X: pd.DataFrame, y: "pd.Series[Any]", fold: tuple[Integers, Integers], seed: int
) -> Trial:
    train, test = fold
    model = methods_for(y)[method](seed, len(train))
    with threadpool_limits(1):
        began = perf_counter()
        predicted = model.fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
        seconds, truth = perf_counter() - began, y.iloc[test]
    # Not the model's own `score`, which for a tuned one is whatever it was tuned by.
    score = r2_score(truth, predicted) if is_numeric(y) else 100 * accuracy_score(truth, predicted)
    return Trial(float(score), seconds)
