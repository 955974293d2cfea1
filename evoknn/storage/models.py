"""What every estimator saves: its class, parameters, columns and rows. The rest is by its kind."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .. import estimators
from ..common import check_names, check_table
from ..data.encoding import Encoding
from ..estimators.base import TableEstimator
from ..estimators.forest import Forest
from ..fused import choose_engine
from ..json_values import (
    Unsavable,
    floats,
    integers,
    read_history,
    read_labels,
    read_value,
    write_history,
    write_labels,
    write_table,
    write_value,
)
from .composites import read_composite, write_composite
from .distances import read_forest, read_trees, write_forest, write_trees
from .regions import read_regions, write_regions

_CLASSES = {name: getattr(estimators, name) for name in estimators.__all__}
_LIVE = "executor", "callbacks"


def write_model(model: Any) -> dict[str, Any]:
    if type(model) not in _CLASSES.values():
        raise ValueError(
            f"save takes one of evoknn's own estimators, not {model!r:.80}: use pickle."
        )
    check_is_fitted(model)
    if isinstance(model, estimators.CompositeClassifier):
        own = write_composite(model, write_model)
    elif isinstance(model, estimators.RegionalClassifier):
        own = write_regions(model, write_model)
    else:
        own = write_forest(model) if isinstance(model, Forest) else write_trees(model)
    data = _write_settings(model) | own | {"columns": _write_columns(model)}
    if hasattr(model, "history_"):
        data["history"] = write_history(model.history_)
    if hasattr(model, "classes_"):
        data["classes"] = write_labels(model.classes_)
    return data | {"rows": write_table(model._rows), "row_classes": model._strata.tolist()}


def read_model(data: Any) -> Any:
    model = _read_settings(data)
    _read_columns(model, data["columns"])
    model._rows = check_table(floats(data["rows"]), model._features, allow_nan=True)
    model._strata = integers(data["row_classes"])
    if not 0 <= model._strata.min() <= model._strata.max() < len(model._rows) == len(model._strata):
        raise ValueError("the rows and their classes do not match")
    if "history" in data:
        model.history_ = read_history(data["history"])
    if "classes" in data:
        model.classes_ = read_labels(data["classes"])
    if isinstance(model, estimators.CompositeClassifier):
        read_composite(model, data, read_model)
    elif isinstance(model, estimators.RegionalClassifier):
        read_regions(model, data, read_model)
    else:
        (read_forest if isinstance(model, Forest) else read_trees)(model, data)
    return model


def _write_settings(model: TableEstimator) -> dict[str, Any]:
    parameters = {}
    for name, value in model.get_params(deep=False).items():
        if name == "estimator" and value is not None:
            parameters[name] = _write_settings(value)
        elif name not in (*_LIVE, "components"):  # a composite saves those itself
            try:
                parameters[name] = write_value(value)
            except Unsavable as error:
                warnings.warn(
                    f"The file leaves out {name}, as {error}. The model predicts the same, but set "
                    "it again before you fit.",
                    stacklevel=4,
                )
    return {"class": type(model).__name__, "parameters": parameters}


def _read_settings(data: Any) -> Any:
    parameters = {
        name: _read_settings(value) if name == "estimator" and value else read_value(value)
        for name, value in data["parameters"].items()
        if name not in _LIVE
    }
    if parameters.get("engine") == "fused" and choose_engine("auto") != "fused":
        parameters["engine"] = "auto"  # a model must open where numba is not installed
    return _CLASSES[data["class"]](**parameters)


def _write_columns(model: TableEstimator) -> dict[str, Any]:
    encoding = model._encoding
    return {
        "names": list(encoding.names),
        "named": hasattr(model, "feature_names_in_"),
        "categories": [
            {
                "column": place,
                "values": [None if pd.isna(value) else write_value(value) for value in values],
                "commonest": encoding.commonest[place],
            }
            for place, values in encoding.categories.items()
        ],
        "flags": [[name, *flag] for name, flag in encoding.indicators.items()],
    }


def _read_columns(model: TableEstimator, data: Any) -> None:
    names = model._features = check_names("column", data["names"])
    model.n_features_in_ = len(names)
    if data["named"]:
        model.feature_names_in_ = np.array(names, dtype=object)
    encoding = model._encoding = Encoding(names)
    for column in data["categories"]:
        values = [np.nan if value is None else read_value(value) for value in column["values"]]
        encoding.categories[column["column"]] = pd.Index(values, dtype=object)
        encoding.commonest[column["column"]] = column["commonest"]
    encoding.indicators = {name: (place, code) for name, place, code in data["flags"]}
