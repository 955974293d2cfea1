"""Model files: versioned JSON, which loads without running any code."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from . import estimators
from .combiner.components import BuiltIn
from .combiner.defaults import DistanceComponent, PrototypeComponent
from .combiner.model import CompositeModel
from .combiner.prototypes import Prototypes
from .common import check_table
from .data.encoding import Encoding
from .data.row_labels import RowLabels
from .distance import DistanceSet
from .distance.matcher import MatcherModel
from .distance.model import DistanceModel
from .distance.rules.rule import Rule
from .estimators.base import Estimator, attach, stored_table
from .estimators.stored_rows import KeepsRows
from .evolution import GP, GroupingGA, Refine
from .expression.functions import FunctionError
from .files import check_writable, digest_of, write_atomically
from .forest.model import ForestModel
from .fused import choose_engine
from .json_values import (
    MissingCode,
    Unsavable,
    by_name,
    read_labels,
    read_value,
    with_functions,
    write_value,
)
from .labels import with_class_weights
from .migration import format1
from .model import Model
from .prototypes.model import PrototypeModel
from .regions import RegionalModel
from .training import TrainingSet
from .version import __version__

__all__ = ["ModelFileError", "load", "save"]

FORMAT, VERSION = "evoknn model", 3

_CLASSES = {name: getattr(estimators, name) for name in estimators.__all__}
_SEARCHES = {kind.__name__: kind for kind in (GP, GroupingGA, Refine)}
_LIVE = "executor", "callbacks"


class ModelFileError(ValueError):
    """A file that is no model, is damaged, or is from a newer evoknn.

    Examples
    --------
    >>> from pathlib import Path
    >>> from evoknn.storage import ModelFileError, load
    >>> _ = Path("other.json").write_text("[]")
    >>> try:
    ...     load("other.json")
    ... except ModelFileError as error:
    ...     print(error)
    other.json is not a model file: save, or fit --out, makes one.
    """


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model as JSON. Most files hold the training rows, which may be private.

    Parameters
    ----------
    model : estimator
        One of evoknn's, fitted.
    path : path
        The file, which is replaced atomically.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, save
    >>> save(KMeanClassifier().fit([[0], [9]], ["low", "high"]), "model.json")
    """
    check_writable(Path(path))
    content = _write_estimator(model)
    header = {"format": FORMAT, "version": VERSION, "evoknn": __version__}
    text = _layout(header | {"sha256": digest_of(content), "model": content})
    write_atomically(Path(path), text + "\n")


def load(path: str | PathLike[str], functions: Sequence[Any] = ()) -> Any:
    """Read the model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path
        The file. A bad one raises `ModelFileError`.
    functions : list, default=()
        The Python functions that the model was given, or the Differences and Operators made of
        them; and your own Steps and Measures. A file names them, and never holds their code.

    Returns
    -------
    estimator
        Fitted, as it was saved.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, load, save
    >>> save(KMeanClassifier().fit([[0], [9]], ["low", "high"]), "model.json")
    >>> load("model.json").predict([[1]]).tolist()
    ['low']
    """
    given = by_name(functions)
    if not Path(path).exists():
        raise FileNotFoundError(f"There is no model file {str(path)!r}.")
    try:
        file = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a model file, or is damaged: {error}.") from None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a model file: save, or fit --out, makes one.")
    if isinstance(version := file.get("version"), int) and version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than this evoknn's {VERSION}: "
            "upgrade evoknn."
        )
    if version not in range(1, VERSION + 1) or file.get("sha256") != digest_of(file.get("model")):
        raise ModelFileError(f"{path} is damaged: it has changed since it was written.")
    try:
        model = _read_estimator(file["version"], with_functions(file["model"], given))
        # Parts that do not fit together show here.
        if isinstance(model.model_, PrototypeModel):
            model.model_.predict(model.model_.references, None)
        elif isinstance(model.model_, MatcherModel):
            model.model_.distances(*np.full((2, 1, model.n_features_in_), np.nan))
        else:
            model.predict(stored_table(model)[:1])
    except (MissingCode, FunctionError) as error:
        raise ModelFileError(f"{path} cannot be opened yet. {error}") from None
    except Exception as error:  # whatever is wrong inside, the cause is the file
        raise ModelFileError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    return model


def _write_estimator(estimator: Any) -> dict[str, Any]:
    if type(estimator) not in _CLASSES.values():
        raise ValueError(
            f"save takes one of evoknn's own estimators, not {estimator!r:.80}: use pickle."
        )
    check_is_fitted(estimator)
    columns = estimator.encoding_.to_json() | {"named": hasattr(estimator, "feature_names_in_")}
    match model := estimator.model_:
        case PrototypeModel() | MatcherModel():
            return {**_write_settings(estimator), **model.to_json(), "columns": columns}
        case CompositeModel():
            own = model.to_json(_write_component)
        case RegionalModel():
            own = model.to_json(_write_estimator)
        case _:
            own = model.to_json() | {"uses_flags": bool(model.data.n_indicators)}
    saved = {**_write_settings(estimator), **own, "columns": columns, **model.data.to_json()}
    if isinstance(estimator, KeepsRows):
        saved["row_labels"] = estimator.row_labels_.to_json()
    _share_rows(saved)
    return saved


def _read_estimator(version: int, saved: Any) -> Any:
    estimator = _read_settings(saved)
    encoding = estimator.encoding_ = Encoding.from_json(saved["columns"])
    estimator.n_features_in_ = len(names := list(encoding.names))
    if saved["columns"]["named"]:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    if "prototypes" in saved:
        classes = read_labels(saved["classes"])
        attach(estimator, PrototypeModel.from_json(saved, classes, encoding, estimator.engine))
        return estimator
    if "gaps" in saved:
        pset = DistanceSet.from_json(saved, names, encoding.leaves)
        attach(estimator, MatcherModel.from_json(saved, pset))
        return estimator
    data = TrainingSet.from_json(saved)
    check_table(data.X, names, allow_nan=True)
    data = encoding.completed(data, with_indicators := bool(saved.get("uses_flags")))
    names = encoding.column_names(with_indicators)
    if isinstance(estimator, KeepsRows):
        estimator.row_labels_ = _read_row_labels(
            saved, data, getattr(estimator, "class_weight", None)
        )
    for inner in _inner_models(saved):
        if "rows_at" in inner:
            inner["rows"] = [saved["rows"][place] for place in inner["rows_at"]]
    if version == 1:
        saved = format1.upgrade_model(saved, data, names)
    model: Model
    if "regions" in saved:
        model = RegionalModel.from_json(saved, data, encoding, partial(_read_estimator, version))
    elif "components" in saved:
        read = partial(_read_component, version, estimator.engine)
        model = CompositeModel.from_json(saved, data, encoding, estimator.engine, read)
        if model.components.are_users:
            estimator.components = clone(model.components.classifiers, safe=False)
    else:
        read_model = (ForestModel if "members" in saved else DistanceModel).from_json
        model = read_model(
            saved, data, DistanceSet.from_json(saved, names, encoding.leaves), estimator.engine
        )
    attach(estimator, model)
    return estimator


def _read_row_labels(saved: Any, data: TrainingSet, class_weight: Any) -> RowLabels:
    if "row_labels" in saved:
        return RowLabels.from_json(saved["row_labels"], len(data))
    # Earlier files know rows only by position, and have the class weights within the rows'.
    weights = data.unbalanced().weights
    if class_weight is not None and data.class_weights is None:
        with suppress(ValueError):  # the parameter may have been set after the fit
            factors = with_class_weights(None, data.target, class_weight)
            weights = weights if factors is None or not factors.all() else data.counts / factors
    ids = np.arange(len(data)) if data.given_at is None else data.given_at
    return RowLabels(pd.Index(ids), None, weights)


def _inner_models(saved: Any) -> list[Any]:
    """The saved estimators that are a composite's components, or the models of regions."""
    parts = *saved.get("components", ()), *saved.get("regions", ())
    return [part["model"] for part in parts if "model" in part]


def _share_rows(saved: dict[str, Any]) -> None:
    """Replace the rows of inner models by their places among the outer one's, if they are there."""
    if inner_models := [inner for inner in _inner_models(saved) if "rows" in inner]:
        places = {tuple(row): place for place, row in enumerate(saved["rows"])}
        for inner in inner_models:
            if None not in (found := [places.get(tuple(row)) for row in inner["rows"]]):
                inner["rows_at"] = found
                del inner["rows"]


def _write_component(name: str, component: Any) -> dict[str, Any]:
    if isinstance(component, Estimator):
        return {"model": _write_estimator(component)}
    if isinstance(component, BuiltIn):
        return component.to_json()
    raise Unsavable(
        f"Component {name!r} is a {type(component).__name__}, from another library, and a model "
        "file cannot hold its code: save this composite with pickle or joblib."
    )


def _read_component(
    version: int, engine: str, saved: Any, filled: TrainingSet, names: Sequence[str]
) -> Any:
    match saved:
        case {"model": model}:
            return _read_estimator(version, model)
        case {"prototypes": papers}:
            return Prototypes.from_json(papers)
        case {"learned prototypes": learned}:
            return PrototypeComponent.from_json(learned)
        case {"distance": distance}:
            return DistanceComponent.from_json(distance, filled, names, engine)
    return format1.Vote.from_json(saved["vote"], filled, names)


def _write_settings(estimator: Any) -> dict[str, Any]:
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        if name == "estimator" and value is not None:
            parameters[name] = _write_settings(value)
        elif name not in (*_LIVE, "components"):  # a composite saves those itself
            try:
                parameters[name] = _write_parameter(value)
            except Unsavable as error:
                warnings.warn(
                    f"The file leaves out {name}, as {error}. The model predicts the same, but set "
                    "it again before you fit.",
                    stacklevel=4,
                )
    return {"class": type(estimator).__name__, "parameters": parameters}


def _read_settings(saved: Any) -> Any:
    parameters = {
        name: _read_settings(value) if name == "estimator" and value else _read_parameter(value)
        for name, value in saved["parameters"].items()
        if name not in _LIVE
    }
    if parameters.get("engine") == "fused" and choose_engine("auto") != "fused":
        parameters["engine"] = "auto"  # a model must open where numba is not installed
    return _CLASSES[saved["class"]](**parameters)


def _write_parameter(value: Any) -> Any:
    """A rule or a search is written as its class's name and its settings, and never as code."""
    if type(value) in _SEARCHES.values():
        own = {name: write_value(part) for name, part in value.changed_params().items()}
        return {"search": type(value).__name__, "settings": own}
    if not isinstance(value, Rule):
        return write_value(value)
    names = [field.name for field in fields(value) if field.compare]
    return {"rule": value.name, "settings": {n: write_value(getattr(value, n)) for n in names}}


def _read_parameter(saved: Any) -> Any:
    match saved:
        case {"rule": str(name), "settings": settings}:
            return Rule.named(name).of_settings(settings)
        case {"search": str(name), "settings": settings}:
            return _SEARCHES[name](**{key: read_value(part) for key, part in settings.items()})
    return read_value(saved)


def _layout(value: Any, indent: str = "\n") -> str:
    """JSON with a line for each entry or row, and not for each number."""
    inner = indent + " "
    if isinstance(value, dict) and any(isinstance(part, dict | list) for part in value.values()):
        parts = (f"{_layout(key)}: {_layout(part, inner)}" for key, part in value.items())
        return "{" + inner + f",{inner}".join(parts) + indent + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return "[" + inner + f",{inner}".join(_layout(part, inner) for part in value) + indent + "]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
