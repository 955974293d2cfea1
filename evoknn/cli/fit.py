"""`evoknn fit`: evolve on three quarters of a table, and report on the rest."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._common import Mask, check_integer, listing, suggest
from ..data import read_table
from ..estimators import CompositeClassifier, DistanceTreeClassifier, WeightedKNNClassifier
from ..estimators.evolving import EvolvingClassifier
from .reports import report_composite, report_distance

_METHODS: dict[str, Callable[..., EvolvingClassifier]] = {
    "tree": DistanceTreeClassifier,
    "gp": partial(DistanceTreeClassifier.thesis, search="gp"),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga"),
    "weights": WeightedKNNClassifier.thesis,
    "composite": CompositeClassifier,
}


def fit(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    X, y = read_table(arguments.data, arguments.target, header=arguments.header)
    test = _hold_out(y, arguments.seed)
    model = _model(arguments, y)
    print(
        f"{len(X)} rows, {X.shape[1]} features, {y.nunique()} classes in column {y.name!r}; "
        f"{test.sum()} rows held out",
        flush=True,
    )
    try:
        model.fit(X[~test], y[~test])
    finally:
        if hasattr(model, "formulas_"):  # Ctrl-C too leaves a model
            if isinstance(model, CompositeClassifier):
                report_composite(model, X[test], y[test])
            else:
                report_distance(model, arguments.method, X, y, test)


def _model(arguments: Namespace, y: "pd.Series[Any]") -> EvolvingClassifier:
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
        if arguments.method != "composite":
            raise ValueError(f"{flags} need --method composite.")
        if len(labels) != 2:
            raise ValueError(f"{flags} need 2 classes, but column {y.name!r} has {len(labels)}.")
    options = composite | {
        "population_size": arguments.population_size,
        "generations": arguments.generations,
        "max_time": arguments.max_time,
        "checkpoint": arguments.checkpoint,
        "engine": arguments.engine,
        "n_jobs": arguments.jobs,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if arguments.sample_size is not None:
        given["sample_size"] = arguments.sample_size or None
    make = _METHODS[arguments.method]
    return make(random_state=arguments.seed, verbose=not arguments.quiet, **given)


def _hold_out(y: "pd.Series[Any]", seed: int) -> Mask:
    """Mark a random quarter of each class; a class of one or two rows stays in training."""
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) == 1:
        raise ValueError(f"Column {y.name!r} has one class: choose another with --target.")
    if len(classes) >= len(y) / 2:
        raise ValueError(
            f"Column {y.name!r} has {len(classes)} different values in {len(y)} rows "
            f"({listing(classes.tolist(), 3)}): choose a column of classes with --target."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), codes))
    test = np.zeros(len(y), dtype=bool)
    test[order[sizes[codes[order]] > 2][1::4]] = True
    return test
