"""What a user says of rows besides their values and target: their ids, groups and weights."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ..common import Floats, Integers, Mask
from ..json_values import floats, read_value, write_or_text
from ..labels import unified
from .frames import as_frame


@dataclass(frozen=True, eq=False)
class RowLabels:
    """These are kept only beside the rows themselves, so a prototype model has none."""

    ids: "pd.Index[Any]"  # a frame's index, or else positions
    groups: "pd.Index[Any] | None" = None  # a row with none is a group of its own
    weights: Floats | None = None  # as they were given, without any class weights

    @classmethod
    def of(cls, X: Any, count: int, groups: Any, weights: Floats | None) -> Self:
        ids = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(count)
        return cls(_own(ids), None if groups is None else as_groups(groups, count), weights)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def counts(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Integers | Mask) -> Self:
        groups, weights = self.groups, self.weights
        return type(self)(
            _own(self.ids[rows]),
            None if groups is None else groups[rows],
            None if weights is None else weights[rows],
        )

    def followed_by(self, more: Self) -> Self:
        """New ids that only count from 0 go on from the largest so far, if they would clash."""
        ids, groups, weights = more.ids, None, None
        is_counting = ids.name is None and ids.equals(pd.RangeIndex(len(ids)))
        if is_counting and self.ids.to_flat_index().isin(ids).any():
            numbers: list[Any] = [each for each in self.ids if isinstance(each, Real)]
            ids = ids + int(max(numbers)) + 1
        if named := [part.groups for part in (self, more) if part.groups is not None]:
            names = [
                [None] * len(part) if part.groups is None else part.groups for part in (self, more)
            ]
            groups = _as_index([*names[0], *names[1]], named[0].name)
        if self.weights is not None or more.weights is not None:
            weights = np.append(self.counts, more.counts)
        return type(self)(self.ids.append(ids), groups, weights)

    def to_json(self) -> dict[str, Any]:
        saved = {} if self.weights is None else {"weights": self.weights.tolist()}
        if not self.ids.identical(pd.RangeIndex(len(self))):
            saved["ids"] = _write_index(self.ids)
        return saved | ({} if self.groups is None else {"groups": _write_index(self.groups)})

    @classmethod
    def from_json(cls, saved: Any, count: int) -> Self:
        return cls(
            _read_index(saved["ids"]) if "ids" in saved else pd.RangeIndex(count),
            _read_index(saved["groups"]) if "groups" in saved else None,
            floats(saved["weights"]) if "weights" in saved else None,
        )


def as_groups(groups: Any, count: int) -> "pd.Index[Any]":
    if np.shape(groups) != (count,):
        raise ValueError(
            f"groups must have one value for each of {count} rows, not {np.shape(groups)}."
        )
    return _as_index(np.asarray(groups, object), getattr(groups, "name", None))


def column_or_level(X: Any, name: Any) -> "pd.Index[Any] | None":
    """The values of a frame's column, or of a level of its index, if it has one of that name."""
    if name is None or (table := as_frame(X)) is None or name not in (*table, *table.index.names):
        return None
    return as_groups(
        table[name] if name in table else table.index.get_level_values(name), len(table)
    )


def group_codes(names: "pd.Index[Any]", own: Integers) -> Integers:
    """A number for each group, however it is spelled. A row with no name keeps its `own` group."""
    codes = pd.factorize(unified(names.to_numpy(object)))[0]
    return np.unique(np.where(codes < 0, -1 - own, codes), return_inverse=True)[1]


def _as_index(values: Any, name: Any) -> "pd.Index[Any]":
    return pd.Index(values, dtype=object, name=name, tupleize_cols=False, copy=True)


def _own(ids: "pd.Index[Any]") -> "pd.Index[Any]":
    """A copy with no trace of other rows, which a slice, levels or categories would keep."""
    if isinstance(ids, pd.MultiIndex | pd.CategoricalIndex):
        return _index_of(list(ids), list(ids.names))
    return ids.copy(deep=True)


def _index_of(values: list[Any], names: list[Any]) -> "pd.Index[Any]":
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(values, names=names)
    index: pd.Index[Any] = pd.Index(values, name=names[0], tupleize_cols=False)
    return index


def _write_index(index: "pd.Index[Any]") -> Any:
    return {"names": list(map(_written, index.names)), "values": list(map(_written, index))}


def _read_index(saved: Any) -> "pd.Index[Any]":
    return _index_of(read_value(saved["values"]), read_value(saved["names"]))


def _written(value: Any) -> Any:
    """An id that JSON has no form for, such as a UUID, becomes its text."""
    if isinstance(value, tuple):
        return {"tuple": list(map(_written, value))}
    return None if pd.isna(value) is True else write_or_text(value)
