"""`evoknn fit`: evolve on three quarters of a table, and report on the rest."""

from argparse import Namespace
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..common import Mask, check_integer, suggest
from ..comparison.methods import PLAIN_K, methods_for
from ..data.tables import is_numeric
from ..estimators import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    WeightedKNNClassifier,
)
from ..estimators.base import Estimator, add_rows
from ..roc import auc, auch
from ..storage import save
from .arguments import check_output, prepare_folder
from .reading import read_data
from .show import describe, write_pictures

_METHODS: dict[str, Callable[..., Estimator]] = {
    "tree": DistanceTreeClassifier,
    "gp": partial(DistanceTreeClassifier.thesis, search="gp"),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga"),
    "weights": WeightedKNNClassifier.thesis,
    "composite": CompositeClassifier,
    "forest": DistanceForestClassifier,
}
_REGRESSORS = {"tree": DistanceTreeRegressor, "forest": DistanceForestRegressor}


def fit(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    if arguments.pictures:
        prepare_folder(arguments.pictures)
    if arguments.out:
        check_output(arguments.out, arguments.data)
    X, y = read_data(arguments)
    test = _hold_out(y, arguments.seed)
    method = arguments.method or ("forest" if is_numeric(y) else "tree")
    model = _model(arguments, method, y)
    print(f"{test.sum()} rows held out", flush=True)
    try:
        model.fit(X[~test], y[~test])
    finally:
        if hasattr(model, "formulas_"):  # Ctrl-C too leaves a model
            _finish(arguments, model, method, X, y, test)


def _finish(
    arguments: Namespace, model: Any, method: str, X: pd.DataFrame, y: "pd.Series[Any]", test: Mask
) -> None:
    if arguments.out:  # first, so that a fault in a report cannot cost the model
        whole = deepcopy(model)
        add_rows(whole, X[test], y[test])
        save(whole, arguments.out)
    describe(model)
    report_scores(model, method, X, y, test)
    if arguments.out:
        print(f"\nSaved {arguments.out}, which holds all {len(X)} rows as neighbours")
    if arguments.pictures:
        write_pictures(model, arguments.pictures, arguments.format, (X[test], y[test]))


def _model(arguments: Namespace, method: str, y: "pd.Series[Any]") -> Estimator:
    if is_numeric(y) and method not in _REGRESSORS:
        raise ValueError(
            f"--method {method} predicts classes, but column {y.name!r} is read as numbers: "
            "give --method forest or tree, or --task classification."
        )
    if arguments.members is not None and method != "forest":
        raise ValueError("--members needs --method forest.")
    labels = {str(label): label for label in np.unique(y).tolist()}
    if arguments.positive not in (None, *labels):
        raise ValueError(f"No class {arguments.positive!r}; {suggest(arguments.positive, labels)}")
    composite = {
        "pos_label": labels.get(arguments.positive),
        "max_fpr": arguments.max_fpr,
        "min_sensitivity": arguments.min_sensitivity,
        "costs": arguments.costs,
    }
    if any(value is not None for value in composite.values()):
        flags = "--positive, --max-fpr, --min-sensitivity and --costs"
        if method != "composite":
            raise ValueError(f"{flags} need --method composite.")
        if len(labels) != 2:
            raise ValueError(f"{flags} need 2 classes, but column {y.name!r} has {len(labels)}.")
    options = composite | {
        "population_size": arguments.population_size,
        "n_estimators": arguments.members,
        "generations": arguments.generations,
        "max_time": arguments.max_time,
        "checkpoint": arguments.checkpoint,
        "engine": arguments.engine,
        "n_jobs": arguments.jobs,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if arguments.sample_size is not None:
        given["sample_size"] = arguments.sample_size or None
    make = _REGRESSORS[method] if is_numeric(y) else _METHODS[method]
    return make(random_state=arguments.seed, verbose=not arguments.quiet, **given)


def _hold_out(y: "pd.Series[Any]", seed: int) -> Mask:
    """Mark a random quarter of the rows of each class; a class of one or two stays in training."""
    strata = np.zeros(len(y)) if is_numeric(y) else y
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), codes))
    test = np.zeros(len(y), dtype=bool)
    test[order[sizes[codes[order]] > 2][1::4]] = True
    return test


def report_scores(
    model: Any, method: str, X: pd.DataFrame, y: "pd.Series[Any]", test: Mask
) -> None:
    if isinstance(model, CompositeClassifier):
        _report_curves(model, X[test], y[test])
    rows = int((~test).sum())
    plain = methods_for(y)["knn"](0, rows).fit(X[~test], y[~test])
    measure, form = ("R²", "7.3f") if is_numeric(y) else ("accuracy", "7.1%")
    print(f"\nHeld-out {measure}")
    ours = f"evolved ({method}, k={model.k_})" if hasattr(model, "k_") else f"evolved ({method})"
    for name, fitted in {ours: model, f"plain kNN (scaled, k={min(PLAIN_K, rows)})": plain}.items():
        print(f"  {name:<25}{fitted.score(X[test], y[test]):{form}}")


def _report_curves(model: CompositeClassifier, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
    proba = dict(zip(model.classes_.tolist(), model.predict_proba(X).T, strict=True))
    predicted, components = model.predict(X), model.component_scores(X)
    for label, best in model.best_component_.items():
        positive = (y == label).to_numpy()
        print(
            f"\nBest alone for {label}, on the training rows\n  {best}: {model.components_[best]}"
        )
        if positive.all() or not positive.any():
            print("Too few rows are held out for a ROC curve.")
            continue
        rivals = {"composite": proba[label], "best component": components[label][best]}
        width = max(map(len, rivals))
        print(f"{'Held out':<{width + 2}}     AUC    AUCH")
        for name, scores in rivals.items():
            areas = auc(positive, np.asarray(scores)), auch(positive, scores)
            print(f"  {name:<{width}}{areas[0]:8.4f}{areas[1]:8.4f}")
        called = predicted == label
        sensitivity, fpr = called[positive].mean(), called[~positive].mean()
        print(f"  sensitivity {sensitivity:.1%}, false-positive rate {fpr:.1%}")
