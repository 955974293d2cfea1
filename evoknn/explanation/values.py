"""Read the leaves' values off encoded rows, as a user writes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..columns import Cycle, Place
from ..columns.kind import ArrayKind, ColumnKind
from ..common import Floats, Integers
from ..data.encoding import Encoding
from ..distance.leaves import ABSOLUTE, column_of
from ..distance.primitive_set import DistanceSet
from ..expression.features import compute, is_bracket
from ..expression.trees import Nodes
from .contrasts import Contrast
from .result import LEAF_COLUMNS


class LeafTables(NamedTuple):
    leaves: pd.DataFrame  # the largest part first
    values: pd.DataFrame
    arrays: tuple[str, ...]  # the leaves whose values are distances from the row


@dataclass(frozen=True)
class Reader:
    """Reads `X`, the encoded rows or prototypes, and the `row` in question.

    A signal or a vector is too long for a cell, so its value is the leaf's distance from the row.
    """

    pset: DistanceSet
    encoding: Encoding
    X: Floats
    row: Floats

    def tables(self, contrast: Contrast, rows: Integers, given: Sequence[Any]) -> LeafTables:
        """The table of leaves, and the values of `rows` on them."""
        sides = [(self.X[side.rows], side.shares) for side in (contrast.near, contrast.far)]
        names, records, values, arrays, listed = [], [], [], [], self.X[rows]
        for text, part in contrast.largest_first():
            leaf = self.pset.parse(text)
            names.append(text if len(leaf) > 1 else leaf[0].name)
            usual = (self._usual(leaf, *side) for side in sides)
            records.append([self._own(leaf, given), *usual, part])
            values.append(self._values(leaf, listed))
            arrays += names[-1:] * _is_long(self._kind(leaf))
        index = pd.Index(names, name="leaf")
        return LeafTables(
            pd.DataFrame(records, index, LEAF_COLUMNS, dtype=object).astype({"part": float}),
            pd.DataFrame(dict(enumerate(values))).set_axis(index, axis=1),
            tuple(arrays),
        )

    def _kind(self, leaf: Nodes) -> ColumnKind | None:
        if is_bracket(leaf[0]):
            return None
        gathered = self.encoding.gathering.columns.get(self.pset.features[column_of(leaf)])
        return gathered.kind if gathered else None

    def _categories(self, leaf: Nodes) -> "pd.Index[Any] | None":
        return None if is_bracket(leaf[0]) else self.encoding.categories.get(column_of(leaf))

    def _own(self, leaf: Nodes, given: Sequence[Any]) -> Any:
        if self._categories(leaf) is not None:
            return given[column_of(leaf)]
        if not _is_long(self._kind(leaf)):
            return self._values(leaf, self.row)[0]
        column = self.encoding.arrays[place := column_of(leaf)]
        (array,) = column.cells(self.row[:, place])
        return np.nan if array is None else f"{len(array)} {column.kind.unit}"

    def _values(self, leaf: Nodes, X: Floats) -> Any:
        if is_bracket(leaf[0]):
            return compute(leaf[1:], X.T)
        kind, codes = self._kind(leaf), X[:, place := column_of(leaf)]
        if place in self.encoding.objects:
            return self.encoding.objects[place].cells(codes)
        if isinstance(kind, Place):
            cells = self.encoding.arrays[place].cells(codes)
            pairs = (np.nan if cell is None else tuple(cell.tolist()) for cell in cells)
            return np.fromiter(pairs, object, len(cells))
        if _is_long(kind):
            own = self.row[:, place]
            distances = self.pset.kind_of(leaf).between(own, codes)
            return np.where(np.isnan(own + codes), np.nan, distances)
        if isinstance(kind, Cycle) and place in self.encoding.times:
            return codes % kind.period  # the days since 1970 would hide it
        known = self._categories(leaf)
        return codes if known is None else known.to_numpy()[codes.astype(int)]

    def _usual(self, leaf: Nodes, X: Floats, shares: Floats) -> Any:
        """The mean, unless most are missing. Where there is no mean, the commonest value."""
        values, kind, root = self._values(leaf, X), self._kind(leaf), leaf[0]
        is_column = len(leaf) == 1 and root.index < len(self.encoding.names)
        if is_column and kind is None and self.pset.differences[root.name] != ABSOLUTE:
            _, firsts, which = np.unique(X[:, root.index], return_index=True, return_inverse=True)
            return values[firsts[np.bincount(which, shares).argmax()]]
        if shares[known := ~pd.isna(values)].sum() < 0.5:
            return np.nan
        values, shares = values[known], shares[known]
        if isinstance(kind, Place):
            return _mean_place(np.array(values.tolist()), shares)
        if isinstance(kind, Cycle):
            is_signed = np.nanmin(self._values(leaf, self.X)) < 0  # as angles from -180 are
            return _mean_on_circle(values, shares, kind.period, -kind.period / 2 * is_signed)
        return float(np.average(values, weights=shares))


def _is_long(kind: ColumnKind | None) -> bool:
    return isinstance(kind, ArrayKind) and not isinstance(kind, Place)


def _mean_on_circle(values: Floats, shares: Floats, period: float, start: float) -> float:
    """The mean direction, within one turn from `start`: that of 23 and 1 o'clock is not noon."""
    direction = shares @ np.exp(2j * np.pi * (values - start) / period)
    return float(start + period * (np.round(np.angle(direction) / (2 * np.pi), 12) % 1))


def _mean_place(places: Floats, shares: Floats) -> tuple[float, float]:
    """The place above their centre of mass, which is right across the date line too."""
    north, east = np.radians(places).T
    across = shares @ (np.cos(north) * np.exp(1j * east))
    angles = np.arctan2(shares @ np.sin(north), abs(across)), np.angle(across)
    latitude, longitude = np.degrees(angles).round(10).tolist()
    return latitude, longitude
