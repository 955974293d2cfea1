"""From the arguments of `fit` to the rows that a model learns from."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..common import Floats, check_table, listing
from ..data.encoding import Encoding
from ..data.gathering import Gathering
from ..data.identifiers import find_identifiers, find_subjects
from ..data.notation import TIME_TYPES
from ..data.row_labels import RowLabels, column_or_level
from ..distance.leaves import FunctionDifference
from ..labels import as_counts, check_weights, encode, encode_groups, unified
from ..training import TrainingSet

Groups: TypeAlias = ArrayLike | Literal[False] | None
Encoded: TypeAlias = tuple[Encoding, TrainingSet, RowLabels]


@dataclass(frozen=True)
class GivenRows:
    """A table with its checked target and weights, which include any class weights."""

    table: pd.DataFrame
    names: Sequence[str]
    is_frame: bool  # or else an array, whose columns have no types or names of their own
    target: NDArray[Any]
    has_classes: bool
    groups: Groups
    weights: Floats | None
    marked: Collection[int]  # the columns that hold categories, whatever their type
    gathering: Gathering  # that made the table
    labels: RowLabels
    identifiers: Collection[int] = ()
    functions: Mapping[int, FunctionDifference] = field(default_factory=dict)  # by column

    def judged(self, kept: Collection[int]) -> Self:
        """The rows with their weights as counts, and with a frame's identifiers and subjects found.

        The `kept` columns, and the marked ones, are features whatever they look like.
        """
        rows, kept = replace(self, weights=as_counts(self.weights)), {*kept, *self.marked}
        kept |= {self.names.index(name) for name in self.gathering.columns}
        if not self.is_frame:
            return rows
        if identifiers := find_identifiers(self.table, kept):
            rows = replace(rows, identifiers=identifiers)
            warnings.warn(
                f"The model leaves out {listing([self.names[p] for p in identifiers])}, as such a "
                "column names its rows and does not describe them. To learn from it, give keep=.",
                stacklevel=5,
            )
        if self.groups is None and (subjects := find_subjects(self.table, kept)) is not None:
            names = column_or_level(self.table, subjects.name)
            rows = replace(rows, groups=subjects, labels=replace(self.labels, groups=names))
            warnings.warn(
                f"Rows with the same {subjects.name!r} are taken for one subject's, and are held "
                "out together. If they are independent, give fit groups=False.",
                stacklevel=5,
            )
        return rows

    def as_in_format_2(self) -> Self:
        """The rows as saved runs of formats 1 and 2 had them: unjudged, and all text categories."""
        kinds = map(infer_dtype, (column for _, column in self.table.items() if self.is_frame))
        texts = [
            place
            for place, kind in enumerate(kinds)
            if kind == "string" and self.names[place] not in self.gathering.columns
            if place not in self.functions
        ]
        return replace(self, marked={*self.marked, *texts})

    def encoded(self, with_indicators: bool) -> Encoded:
        table, target, weights = self.table, self.target, self.weights
        groups = None if self.groups is False else encode_groups(self.groups, len(table))
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        if weights is not None and kept is not None:
            # A row of no weight is as if it had not been given.
            table, target = table.iloc[kept], target[kept]
            weights = check_weights(weights[kept], len(kept))
            groups = None if groups is None else groups[kept]
        encoding = Encoding.learn(
            table,
            self.names,
            self.marked,
            self.is_frame,
            weights,
            self.identifiers,
            self.gathering,
            self.functions,
        )
        codes = check_table(encoding.codes(table), self.names, allow_nan=True)
        make = TrainingSet.of_classes if self.has_classes else TrainingSet.of_numbers
        data = replace(make(codes, target, groups), weights=weights, given_at=kept)
        labels = self.labels if kept is None else self.labels.take(kept)
        return encoding, encoding.completed(data, with_indicators), labels


def class_labels(y: Any, rows: int) -> NDArray[Any]:
    """The labels as an array of their own type. Numbers that are not whole are no classes."""
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    is_nullable = hasattr(getattr(y, "dtype", None), "numpy_dtype")  # one of pandas' own types
    if is_nullable and y.dtype.kind in "biu" and not y.isna().any():
        y = np.asarray(y, y.dtype.numpy_dtype)
    times = infer_dtype(np.ravel(np.asarray(y))) in TIME_TYPES
    given = np.ravel(y) if times else column_or_1d(y, warn=True)
    classes, codes = encode("y", labels := unified(given), rows)
    if labels is not given and (differs := np.flatnonzero(labels != given)).size:
        spellings = given.tolist()[differs[0]], labels.tolist()[differs[0]]
        warnings.warn(
            f"y spells one class in several ways, such as {listing(spellings)}.", stacklevel=4
        )
    if classes.dtype == object and not isinstance(classes[0], str) and not times:
        classes = np.array(classes.tolist())  # numbers that pandas held as objects
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y contains infinity, which is not a class.")
    if not times:
        check_classification_targets(classes[codes])
    return np.asarray(classes[codes])
