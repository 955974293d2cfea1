"""Put a prediction and its two sides in the user's terms: labels, names, units and sentences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..common import Floats, Integers
from ..data.encoding import Encoding
from ..distance.operators import ABSOLUTE
from ..distance.primitive_set import DistanceSet
from ..expression.features import compute, is_bracket
from ..expression.trees import Nodes
from ..forest.model import ForestModel
from ..prototypes.model import PrototypeModel
from ..regions import RegionalModel
from ..training import TrainingSet
from .display import number, percent, plain
from .result import LEAF_COLUMNS, Explanation
from .sides import HasSides, Side, sides_of

_FOREST = "These distances are a summary: each member of the forest has its own neighbours."


def explain(model: HasSides, encoding: Encoding, row: Floats, given: Sequence[Any]) -> Explanation:
    """Explain one encoded row. Its values as `given` have the names of unseen categories."""
    data, outputs = model.data, model.predict(row, None)[0]
    if data.labels:
        codes, sides = _winner_and_rival(model, row, outputs)
        prediction, rival = (data.labels[code] for code in codes)
        notes, listed = _votes(sides, [prediction, rival]), sides
    else:
        prediction, rival, sides = float(outputs[0]), None, sides_of(model, row, [0])
        notes, listed = [_plane(data, sides[0], prediction)], sides[:1]
    rows, shares, distances = map(np.concatenate, zip(*map(_heaviest_first, listed), strict=True))
    if isinstance(model, PrototypeModel):
        notes += [_strengths(model, sides), *_filling(model, row)]
        row, X, index = model.filled(row), model.references, pd.Index(rows, name="prototype")
        targets = np.asarray(data.classes)[model.codes[rows]]
    else:
        notes += [_FOREST] * isinstance(model, ForestModel)
        X, index, targets = data.X, pd.Index(_positions(data)[rows], name="row"), data.target[rows]
    leaves, values = _Reader(model.pset, encoding, X).tables(sides, rows, row, given)
    neighbours = pd.DataFrame({"target": targets, "distance": distances, "share": shares}, index)
    probabilities = pd.Series(outputs[: len(data.labels)], data.labels)
    return Explanation(
        prediction, rival, probabilities, leaves, neighbours, values.set_axis(index), tuple(notes)
    )


def explain_in_region(model: RegionalModel, row: Floats, table: Any) -> Explanation:
    """The explanation of the row's own region. The row is also given as the user's `table`."""
    rule = next(rule for rule, rows in model.regions.members(row).items() if rows.size)
    data, part = model.data, model.estimators[rule]
    probabilities = pd.Series(model.predict(row, table)[0], data.labels)
    where = f"The row lies in the region where {plain(rule)}"
    if rule not in model.fitted:
        leaves = pd.DataFrame(columns=LEAF_COLUMNS)
        neighbours = pd.DataFrame(columns=["target", "distance", "share"])
        notes = (f"{where}, whose training rows are all of this class.",)
        return Explanation(part, None, probabilities, leaves, neighbours, pd.DataFrame(), notes)
    if not hasattr(part, "explain"):
        raise ValueError(f"A {type(part).__name__} has no distance, so it cannot explain a row.")
    inner: Explanation = part.explain(table)
    if (index := inner.neighbours.index).name == "row":
        index = pd.Index(_positions(data)[model.regions.members(data.X)[rule]][index], name="row")
    return replace(
        inner,
        probabilities=probabilities,
        neighbours=inner.neighbours.set_axis(index),
        values=inner.values.set_axis(index),
        notes=(f"{where}, which has a model of its own.", *inner.notes),
    )


def _winner_and_rival(model: HasSides, row: Floats, proba: Floats) -> tuple[list[int], list[Side]]:
    """Where several classes come second, as those with no vote do, the rival is the nearest."""
    winner, second = np.argsort(-proba, kind="stable")[:2].tolist()
    rivals = [code for code in range(len(proba)) if proba[code] == proba[second] and code != winner]
    near, *others = sides_of(model, row, [winner, *rivals])
    rival, far = min(zip(rivals, others, strict=True), key=lambda pair: pair[1].mean_distance)
    return [winner, rival], [near, far]


def _positions(data: TrainingSet) -> Integers:
    return np.arange(len(data)) if data.given_at is None else data.given_at


def _heaviest_first(side: Side) -> tuple[Integers, Floats, Floats]:
    order = np.lexsort((side.distances, -side.shares.round(12)))
    return side.rows[order], side.shares[order], side.distances[order]


@dataclass(frozen=True)
class _Reader:
    """Reads the leaves' values off `X`, the encoded rows or prototypes, as a user writes them."""

    pset: DistanceSet
    encoding: Encoding
    X: Floats

    def tables(
        self, sides: Sequence[Side], rows: Integers, row: Floats, given: Sequence[Any]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table of leaves, with the largest part first, and the values of `rows` on them."""
        near, far = (defaultdict(float, side.mean_parts) for side in sides)
        tables, listed = [self.X[side.rows] for side in sides], self.X[rows]
        names, records, values = [], [], []
        for text in sorted({**near, **far}, key=lambda text: -abs(far[text] - near[text])):
            leaf = self.pset.parse(text)
            is_number = self._categories(leaf) is None
            own = self._values(leaf, row)[0] if is_number else given[leaf[0].index]
            usual = (self._usual(leaf, X, s.shares) for X, s in zip(tables, sides, strict=True))
            names.append(text if is_bracket(leaf[0]) else leaf[0].name)
            records.append([own, *usual, near[text], far[text], far[text] - near[text]])
            values.append(self._values(leaf, listed))
        index = pd.Index(names, name="leaf")
        leaves = pd.DataFrame(records, index, LEAF_COLUMNS, dtype=object)
        return (
            leaves.astype(dict.fromkeys(LEAF_COLUMNS[3:], float)),
            pd.DataFrame(dict(enumerate(values)), range(len(rows))).set_axis(index, axis=1),
        )

    def _categories(self, leaf: Nodes) -> "pd.Index[Any] | None":
        return None if is_bracket(leaf[0]) else self.encoding.categories.get(leaf[0].index)

    def _values(self, leaf: Nodes, X: Floats) -> Any:
        codes = compute(leaf[1:], X.T) if is_bracket(leaf[0]) else X[:, leaf[0].index]
        known = self._categories(leaf)
        return codes if known is None else known.to_numpy()[codes.astype(int)]

    def _usual(self, leaf: Nodes, X: Floats, shares: Floats) -> Any:
        """The mean of plain numbers, unless most are missing. Of others, the commonest value."""
        values, column = self._values(leaf, X), leaf[0]
        is_indicator = not is_bracket(column) and column.index >= len(self.encoding.names)
        if is_bracket(column) or is_indicator or self.pset.differences[column.name] == ABSOLUTE:
            known = ~np.isnan(values)
            is_known = shares[known].sum() >= 0.5
            return float(np.average(values[known], weights=shares[known])) if is_known else np.nan
        _, firsts, which = np.unique(X[:, column.index], return_index=True, return_inverse=True)
        return values[firsts[np.bincount(which, shares).argmax()]]


def _plane(data: TrainingSet, near: Side, prediction: float) -> str:
    mean = near.shares @ data.y[near.rows]
    return (
        f"The neighbours' weighted mean is {number(mean)}, and the slope of a plane through them "
        f"adds {number(prediction - mean)}."
    )


def _votes(sides: Sequence[Side], labels: Sequence[Any]) -> list[str]:
    if not any(side.votes for side in sides):
        return []
    pairs = zip(sides, labels, strict=True)
    first, second = (f"{percent(side.votes)} to {plain(label)}" for side, label in pairs)
    return [f"The nearest rows count by their number, which gives {first} and {second}."]


def _strengths(model: PrototypeModel, sides: Sequence[Side]) -> str:
    near, far = (logsumexp(np.log(model.strengths[s.rows]) - s.distances) for s in sides)
    rest = near - far - (sides[1].mean_distance - sides[0].mean_distance)
    return (
        f"The prototypes' strengths add {number(round(rest, 9))} to the lead, which makes log odds "
        f"of {number(near - far)}."
    )


def _filling(model: PrototypeModel, row: Floats) -> list[str]:
    return [
        f"{plain(model.encoding.names[place])} is missing, and is taken as {number(fill)}."
        for place, fill in zip(model.columns, model.fills[model.columns], strict=True)
        if np.isnan(row[0, place])
    ]
