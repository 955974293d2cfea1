"""From a table of numbers, categories and gaps to an array of numbers."""

import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from .._common import Floats, fresh_name, suggest

_MOST_FLAGS = 16  # for one column
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


class Encoding:
    """Learns from `table` which columns are categories, and numbers their values as they appear.

    Codes thus owe nothing to what categories are called. A missing category is one more of them,
    and a missing number is NaN. `marked` columns are categories whatever their type.

    A column of three or more categories also has `flags`, named as `colour=red`, that are 1 in the
    rows of one category. With them, a formula can care for some categories and not for others.
    """

    def __init__(self, table: pd.DataFrame, names: Sequence[str], marked: Any, typed: bool) -> None:
        self.names = tuple(names)
        chosen = _positions(marked, self.names)
        self.categories: dict[int, pd.Index[Any]] = {}
        self.commonest: dict[int, list[int]] = {}
        self.flags: dict[str, tuple[int, int]] = {}  # each one's column and code
        for place, (_, column) in enumerate(table.items()):
            if place in chosen or _holds_categories(column, typed):
                self._learn(place, column)
                if place not in chosen and not isinstance(column.dtype, pd.CategoricalDtype):
                    _warn_of_numbers(self.names[place], self.categories[place])

    def _learn(self, place: int, column: "pd.Series[Any]") -> None:
        codes, found = pd.factorize(_plain(column), use_na_sentinel=False)
        counts, self.categories[place] = np.bincount(codes), pd.Index(found, dtype=object)
        self.commonest[place] = sorted(np.argsort(-counts, kind="stable")[:_MOST_FLAGS].tolist())
        for code in self.commonest[place]:
            if len(counts) > 2 and counts[code] > 1:
                name = fresh_name(self.describe(place, code), [*self.names, *self.flags])
                self.flags[name] = place, code

    def extend(self, table: pd.DataFrame) -> None:
        """Give codes to new categories. Those so far, and the flags, stay as they are."""
        for place, known in self.categories.items():
            column = table.iloc[:, place]
            unseen = pd.unique(_plain(column)[_codes(column, known) >= len(known)])
            self.categories[place] = pd.Index([*known, *unseen], dtype=object)

    def decode(self, codes: Floats) -> pd.DataFrame:
        """The table that has these codes, none of them unseen."""
        table = pd.DataFrame(codes, columns=list(self.names))
        for place, known in self.categories.items():
            table[self.names[place]] = known.to_numpy()[codes[:, place].astype(int)]
        return table

    def describe(self, place: int, code: int) -> str:
        value = self.categories[place][code]
        return f"{self.names[place]}={'?' if pd.isna(value) else value}"

    def codes(self, table: pd.DataFrame) -> Floats:
        """A column of numbers for each of the table's."""
        values = np.empty(table.shape)
        for place, (_, column) in enumerate(table.items()):
            known = self.categories.get(place)
            name = self.names[place]
            values[:, place] = _numbers(name, column) if known is None else _codes(column, known)
        return values

    def flagged(self, codes: Floats) -> Floats:
        """The same columns, and then the flags."""
        flags = [codes[:, place] == code for place, code in self.flags.values()]
        return np.column_stack([codes, *flags]) if flags else codes


def _positions(marked: Any, names: tuple[str, ...]) -> set[int]:
    if marked is None:
        return set()
    if isinstance(marked, str) or not isinstance(marked, Iterable):
        raise ValueError(
            "categorical_features must be a list of names or positions, or a mask of True and "
            f"False, not {marked!r}."
        )
    columns = list(marked)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(columns)}, for {len(names)} columns."
            )
        return set(np.flatnonzero(columns).tolist())
    for column in columns:
        if column not in (range(len(names)) if isinstance(column, Integral) else names):
            hint = suggest(str(column), names)
            raise ValueError(f"categorical_features has no column {column!r}; {hint}")
    return {int(c) if isinstance(c, Integral) else names.index(c) for c in columns}


def _holds_categories(column: "pd.Series[Any]", typed: bool) -> bool:
    """A frame's column is `typed`. An array's may hold numbers as text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or types.infer_dtype(column.dropna()) in _NUMBERS:
        return False
    if not any(isinstance(value, str | bytes) for value in column):
        return False  # dates and the like, which `_numbers` refuses
    return typed or bool(pd.to_numeric(column.dropna(), errors="coerce").isna().any())


def _warn_of_numbers(name: str, values: "pd.Index[Any]") -> None:
    numeric = pd.to_numeric(values.dropna().to_series(), errors="coerce").notna()
    if numeric.sum() > max(_MOST_FLAGS, len(numeric) / 2):
        stray = "" if numeric.all() else f", such as {numeric.index[~numeric][0]!r}"
        warnings.warn(
            f"Column {name!r} looks like numbers, but holds text{stray}, and so is read as "
            "categories. Convert it with pandas.to_numeric, or list it in categorical_features.",
            stacklevel=2,
        )


def _objects(column: "pd.Series[Any]") -> Any:
    return column.astype(object).where(column.notna(), np.nan).to_numpy(dtype=object)


def _plain(column: "pd.Series[Any]") -> Any:
    """Categories as values that a model file can hold: an interval or a date becomes its text."""
    values = (v.item() if isinstance(v, np.generic) else v for v in _objects(column))
    return np.array([v if isinstance(v, str | int | float) else str(v) for v in values], object)


def _codes(column: "pd.Series[Any]", known: "pd.Index[Any]") -> Any:
    values = _plain(column)
    codes = known.get_indexer(pd.Index(values, dtype=object))
    if (codes < 0).any():  # one reader gives the text "10" where another gives the number
        twins = {
            _as_number(value): code for code, value in enumerate(known) if isinstance(value, str)
        }
        numbers = {value: code for code, value in enumerate(known) if not isinstance(value, str)}
        codes[codes < 0] = [
            numbers.get(_as_number(value), -1) if isinstance(value, str) else twins.get(value, -1)
            for value in values[codes < 0]
        ]
    # An unseen category matches only itself, in whichever table it comes.
    unseen = values[codes < 0].astype(str).astype(object)
    codes[codes < 0] = len(known) + (pd.util.hash_array(unseen) >> 16).astype(np.int64)
    return codes


def _as_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _numbers(name: str, column: "pd.Series[Any]") -> Floats:
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} holds times: turn them into numbers, or leave it out.")
    try:
        if types.is_numeric_dtype(column):
            return column.to_numpy(dtype=float, na_value=np.nan)
        return np.array(_objects(column), dtype=float)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {name!r} must hold numbers, but: {error}.") from None
