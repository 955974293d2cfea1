"""`evoknn predict`: apply a saved model to a table, and write CSV or explain each row."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..data.frames import as_fitted
from ..distance.novelty import NOVEL
from ..explanation.display import plain
from ..prototypes.model import PrototypeModel
from .applying import open_model, open_table, write_csv
from .show import class_labels

# A row is far at so many times the greatest distance between prototypes. Those of a weak model
# almost coincide, so that span has a floor.
_FAR_SPANS, _LEAST_SPAN = 10, 3


def predict(arguments: Namespace) -> None:
    model = open_model(arguments)
    if arguments.proba and not hasattr(model, "classes_"):
        raise ValueError(
            "This model predicts numbers, which have no probabilities: leave out --proba."
        )
    if arguments.explain and not hasattr(model, "explain"):
        raise ValueError("A composite has no neighbours to show: leave out --explain.")
    if arguments.novelty and not hasattr(model, "score_samples"):
        raise ValueError("--novelty needs a model with a distance to its rows: a tree or a forest.")
    _, table, copied = open_table(arguments, model)
    if isinstance(model.model_, PrototypeModel):
        for note in _unlike_the_prototypes(model.model_, table):
            print(f"evoknn: {note}.", file=sys.stderr)
    X = as_fitted(model, table)
    if arguments.out or not arguments.explain:
        write_csv(arguments, copied, _predictions(arguments, model, X), "predictions")
    if arguments.explain:
        _print_explanations(model, X, copied, arguments.proba)


def _unlike_the_prototypes(model: PrototypeModel, table: pd.DataFrame) -> Iterator[str]:
    """Notes on likely slips. The model knows no ranges, and only the categories that it names."""
    encoding, codes = model.encoding, model.encoding.codes(table)
    for place, known in encoding.categories.items():
        spellings = {str(category).casefold(): category for category in known.dropna()}
        for value in table.iloc[codes[:, place] >= len(known), place].dropna().unique():
            if (twin := spellings.get(str(value).strip().casefold())) is not None:
                yield f"{encoding.names[place]!r} has {value!r}, which does not count as {twin!r}"
    span = model.to_prototypes(model.references).max()
    nearest = model.to_prototypes(encoding.add_indicator_columns(codes)).min(axis=1)
    if len(far := table.index[nearest > _FAR_SPANS * max(span, _LEAST_SPAN)]):
        yield (
            f"{len(far)} row(s) are far from every prototype, the first on line {far[0]}: check "
            "their units, and their marks for missing values"
        )


def _print_explanations(model: Any, X: Any, copied: pd.DataFrame, with_proba: bool) -> None:
    for at, (line, cells) in enumerate(copied.iterrows()):
        why = model.explain(X[at : at + 1])
        names = "".join(f", {name} {cell}" for name, cell in cells.dropna().items())
        print("\n" * (at > 0) + plain(f"== Line {line}{names}"), why, sep="\n")
        if with_proba:
            pairs = why.probabilities.items()
            print("", *(f"p({plain(label)}) = {p:.4g}" for label, p in pairs), sep="\n")


def _predictions(arguments: Namespace, model: Any, X: Any) -> pd.DataFrame:
    if arguments.proba:
        proba = model.predict_proba(X)
        result = pd.DataFrame(proba, columns=[f"p({label})" for label in class_labels(model)])
        result.insert(0, "prediction", model.classes_[proba.argmax(axis=1)])
    else:
        result = pd.DataFrame({"prediction": model.predict(X)})
    if arguments.novelty:
        p_values, strange = model.score_samples(X), np.full(len(X), "", object)
        if (novel := np.flatnonzero(p_values < NOVEL)).size:
            strange[novel] = list(map("; ".join, model.strange_columns(X.take(novel, axis=0))))
        result["novelty p"], result["strange in"] = p_values, strange
    return result
