"""`evoknn fit`: evolve on three quarters of a table, and report on the rest."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._common import Mask, check_integer, listing
from ..data import read_table
from ..estimators import DistanceTreeClassifier, WeightedKNNClassifier
from ..estimators.evolving import EvolvingClassifier

_METHODS: dict[str, Callable[..., EvolvingClassifier]] = {
    "tree": DistanceTreeClassifier,
    "gp": partial(DistanceTreeClassifier.thesis, search="gp"),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga"),
    "weights": WeightedKNNClassifier.thesis,
}
_PLAIN_K = 5


def fit(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    X, y = read_table(arguments.data, arguments.target)
    test = _hold_out(y, arguments.seed)
    train = ~test
    print(
        f"{len(X)} rows, {X.shape[1]} features, {y.nunique()} classes in column {y.name!r}; "
        f"{test.sum()} rows held out",
        flush=True,
    )
    options = {
        "population_size": arguments.population_size,
        "generations": arguments.generations,
        "max_time": arguments.max_time,
        "n_jobs": arguments.jobs,
    }
    model = _METHODS[arguments.method](
        random_state=arguments.seed,
        verbose=not arguments.quiet,
        **{name: value for name, value in options.items() if value is not None},
    ).fit(X[train], y[train])
    k = min(_PLAIN_K, int(train.sum()))
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(X[train], y[train])

    _print_formulas(model.formulas_)
    print("\nHeld-out accuracy")
    for name, fitted in {
        f"evolved ({arguments.method}, k={model.k_})": model,
        f"plain kNN (scaled, k={k})": plain,
    }.items():
        print(f"  {name:<25}{fitted.score(X[test], y[test]):7.1%}")


def _hold_out(y: "pd.Series[Any]", seed: int) -> Mask:
    """Mark a random quarter of each class; the only row of a class stays in training."""
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) == 1:
        raise ValueError(f"Column {y.name!r} has one class: choose another with --target.")
    if len(classes) > len(y) / 2:
        raise ValueError(
            f"Column {y.name!r} has {len(classes)} different values in {len(y)} rows "
            f"({listing(classes.tolist(), 3)}): choose a column of classes with --target."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), codes))
    test = np.zeros(len(y), dtype=bool)
    test[order[sizes[codes[order]] > 1][1::4]] = True
    return test


def _print_formulas(formulas: Mapping[Any, str]) -> None:
    sharing = defaultdict(list)
    for label, formula in formulas.items():
        sharing[formula].append(str(label))
    for formula, labels in sharing.items():
        print(f"\nDistance to {', '.join(labels)}\n  {formula}")
