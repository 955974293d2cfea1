"""`--threshold` and `--units`: how a model is to be used, for its page or its export."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier

from ..data.tables import Table, find_column, is_numeric
from ..labels import class_code


def check_use(arguments: Namespace, table: Table) -> None:
    """Refuse, before a fit, what its page would refuse after it."""
    if (arguments.threshold or arguments.units) and not arguments.report:
        raise ValueError("--threshold and --units are for the page: give --report too.")
    if arguments.threshold:
        _positive(arguments.threshold, [] if is_numeric(table.y) else np.unique(table.y).tolist())
    gathered = arguments.signal + arguments.place + arguments.vector
    made = (given.partition("=")[0] for given in gathered)
    units_of(arguments, [*table.X.columns, *made])


def with_threshold(model: Any, arguments: Namespace) -> Any:
    """The model, within the threshold if there is one."""
    if not (given := arguments.threshold):
        return model
    label = _positive(given, np.asarray(getattr(model, "classes_", [])).tolist())
    least = float(given.rpartition("=")[2])
    return FixedThresholdClassifier(model, threshold=least, pos_label=label)


def _positive(given: str, classes: list[Any]) -> Any:
    if len(classes) != 2:
        raise ValueError(f"--threshold needs two classes, but there are {len(classes) or 'none'}.")
    return classes[class_code("The name in --threshold", given.rpartition("=")[0], classes)]


def units_of(arguments: Namespace, names: Sequence[str]) -> dict[str, str]:
    parts = (given.rpartition("=") for given in arguments.units)
    return {find_column(list(names), name): unit for name, _, unit in parts}
