"""`evoknn predict`: apply a saved model to a table, and write CSV or explain each row."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from io import TextIOWrapper
from typing import Any

import pandas as pd

from ..data.files import PARQUET, WORKBOOKS
from ..data.matching import match_columns
from ..data.tables import find_column
from ..explanation.display import as_printed, plain
from ..files import write_atomically
from ..prototypes.model import PrototypeModel
from ..storage import load
from .arguments import check_output
from .reading import open_data
from .show import class_labels

_PLAIN_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-\d+,\d+")
# A row is far at so many times the greatest distance between prototypes. Those of a weak model
# almost coincide, so that span has a floor.
_FAR_SPANS, _LEAST_SPAN = 10, 3


def predict(arguments: Namespace) -> None:
    if arguments.out:
        check_output(arguments.out, arguments.model, arguments.data)
        if arguments.out.suffix.lower() in (*WORKBOOKS, *PARQUET):
            raise ValueError(f"Predictions are CSV: name the file .csv, not {arguments.out}.")
    model = load(arguments.model)
    if arguments.proba and not hasattr(model, "classes_"):
        raise ValueError(
            "This model predicts numbers, which have no probabilities: leave out --proba."
        )
    if arguments.explain and not hasattr(model, "explain"):
        raise ValueError("A composite has no neighbours to show: leave out --explain.")
    encoding, training = model.encoding_, model.model_.data.features
    typical = model.model_.rows if isinstance(model.model_, PrototypeModel) else training
    sheet = open_data(arguments, arguments.data, encoding)
    table, notes = match_columns(sheet, encoding, training, typical)
    copied = sheet.cells[[find_column(list(sheet.cells.columns), name) for name in arguments.copy]]
    if arrays := [name for name in copied.columns if name in sheet.arrays]:
        raise ValueError(f"Column {arrays[0]!r} holds arrays, which --copy cannot write as CSV.")
    if isinstance(model.model_, PrototypeModel):
        notes += _unlike_the_prototypes(model.model_, table)
    for note in notes:
        print(f"evoknn: {note}.", file=sys.stderr)
    X: Any = table if hasattr(model, "feature_names_in_") else table.to_numpy()
    if arguments.out or not arguments.explain:
        _write_csv(arguments, model, X, copied)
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


def _write_csv(arguments: Namespace, model: Any, X: Any, copied: pd.DataFrame) -> None:
    if arguments.proba:
        proba = model.predict_proba(X)
        result = pd.DataFrame(proba, columns=[f"p({label})" for label in class_labels(model)])
        result.insert(0, "prediction", model.classes_[proba.argmax(axis=1)])
    else:
        result = pd.DataFrame({"prediction": model.predict(X)})
    result["prediction"] = result["prediction"].map(_escape_formula)
    copied = copied.map(_escape_formula).rename(columns=_escape_formula).reset_index(drop=True)
    result = pd.concat([copied, result], axis=1)
    text = result.to_csv(index=False, lineterminator="\r\n" if arguments.out else "\n")
    if arguments.out:
        # Without a byte-order mark, a spreadsheet takes the file for one in its own code page.
        write_atomically(arguments.out, text, "utf-8" if text.isascii() else "utf-8-sig")
        print(f"Wrote {len(result)} predictions to {arguments.out}", file=sys.stderr)
    else:
        if isinstance(sys.stdout, TextIOWrapper) and as_printed(text) != text:
            sys.stdout.reconfigure(encoding="utf-8")  # an escaped label would be another label
        print(text, end="")


def _escape_formula(label: Any) -> Any:
    """The label, after an apostrophe if a spreadsheet would run it as a formula, as `=A1`."""
    risky = isinstance(label, str) and len(label) > 1 and label.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{label}" if risky and not _PLAIN_NUMBER.fullmatch(label) else label
