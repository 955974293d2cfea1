"""From the flags of `evoknn fit` to the estimator that they describe."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import estimators
from ..common import suggest
from ..data.tables import Table, is_numeric
from ..estimators.base import Estimator
from ..values import finder

_METHODS: dict[str, Callable[..., Estimator]] = {
    "tree": estimators.DistanceTreeClassifier,
    "gp": partial(estimators.DistanceTreeClassifier.thesis, search="gp"),
    "ga": partial(estimators.DistanceTreeClassifier.thesis, search="ga"),
    "weights": estimators.WeightedKNNClassifier.thesis,
    "composite": estimators.CompositeClassifier,
    "forest": estimators.DistanceForestClassifier,
    "prototypes": estimators.PrototypeClassifier,
}
_REGRESSORS = {
    "tree": estimators.DistanceTreeRegressor,
    "forest": estimators.DistanceForestRegressor,
}
# Scores that `compare` reports and evolution cannot maximise, each with the nearest that it can.
_NEAREST_SCORING = {
    **dict.fromkeys(["roc_auc", "roc_auc_ovr", "roc_auc_ovo"], "auch, the area under the ROC hull"),
    "neg_brier_score": "brier",
    "neg_log_loss": "brier, or none at all for the log loss itself",
}


def choose_model(arguments: Namespace, table: Table) -> tuple[str, Estimator]:
    """The method's name and its unfitted estimator. A flag that cannot apply is an error."""
    y = table.y
    wants_forest = is_numeric(y) and arguments.max_size is None and not arguments.kernel
    method = arguments.method or ("forest" if wants_forest else "tree")
    _check_flags(arguments, method, y)
    options: dict[str, Any] = _composite_options(arguments, method, y) | {
        "columns": table.kinds or None,
        "scoring": arguments.scoring,
        "rule": "kernel" if arguments.kernel else None,
        "class_weight": "balanced" if arguments.balanced else None,
        "population_size": arguments.population_size,
        "max_size": arguments.max_size,
        "prototypes": arguments.prototypes,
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
    return method, make(random_state=arguments.seed, verbose=not arguments.quiet, **given)


def _check_flags(arguments: Namespace, method: str, y: "pd.Series[Any]") -> None:
    if is_numeric(y) and method not in _REGRESSORS:
        raise ValueError(
            f"--method {method} predicts classes, but column {y.name!r} is read as numbers: "
            "give --method forest or tree, or --task classification."
        )
    if arguments.members is not None and method != "forest":
        raise ValueError("--members needs --method forest.")
    if arguments.max_size is not None and method not in ("tree", "gp", "prototypes"):
        raise ValueError(
            "--max-size limits one formula, so it needs --method tree or gp, or prototypes."
        )
    if arguments.kernel and method != "tree":
        raise ValueError("--kernel needs --method tree.")
    if arguments.prototypes is not None and method != "prototypes":
        raise ValueError("--prototypes needs --method prototypes.")
    if arguments.scoring is not None and method == "prototypes":
        raise ValueError("--method prototypes has no --scoring: it minimises the log loss.")
    if arguments.scoring in _NEAREST_SCORING and not is_numeric(y) and method != "composite":
        raise ValueError(
            f"Evolution cannot maximise {arguments.scoring}: "
            f"give --scoring {_NEAREST_SCORING[arguments.scoring]}."
        )


def _composite_options(arguments: Namespace, method: str, y: "pd.Series[Any]") -> dict[str, Any]:
    labels, positive = np.unique(y).tolist(), arguments.positive
    if positive is not None and (place := finder(labels)(positive)) < 0:
        raise ValueError(f"No class {positive!r}; {suggest(positive, list(map(str, labels)))}")
    composite = {
        "pos_label": None if positive is None else labels[place],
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
    return composite
