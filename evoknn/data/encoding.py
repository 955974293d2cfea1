"""From a table of numbers, categories and gaps to an array of numbers."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from ..common import Floats, check_names, fresh_name, suggest
from ..json_values import read_value, write_value

_MOST_INDICATORS = 16  # for one column
NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
TIME_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


@dataclass
class Encoding:
    """Turns a table into numbers: a category into its code, a time into days, a gap into NaN.

    Categories are numbered as they first appear, so their names do not matter. A missing category
    is one more of them. A column of three or more categories also has indicator columns, named as
    `colour=red`, with which a formula can care for some categories and not for others.
    """

    names: tuple[str, ...]
    categories: "dict[int, pd.Index[Any]]" = field(default_factory=dict)  # by column
    commonest: dict[int, list[int]] = field(default_factory=dict)  # their codes, by column
    indicators: dict[str, tuple[int, int]] = field(default_factory=dict)  # column and code
    times: list[int] = field(default_factory=list)  # the columns that held dates or durations
    marks: list[str] = field(default_factory=list)

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        names: Sequence[str],
        marked: Any,
        typed: bool,
        weights: Floats | None = None,
    ) -> Self:
        """Find the categories in `table`. The `marked` columns hold them whatever their type."""
        encoding = cls(tuple(names))
        chosen = _positions(marked, encoding.names)
        for place, (_, column) in enumerate(table.items()):
            if place in chosen or _holds_categories(column, typed):
                encoding._learn_categories(place, column, weights)
                if place not in chosen and not isinstance(column.dtype, pd.CategoricalDtype):
                    _warn_of_numbers(names[place], encoding.categories[place])
            elif types.infer_dtype(column) in TIME_TYPES:
                encoding.times.append(place)
        return encoding

    def _learn_categories(
        self, place: int, column: "pd.Series[Any]", weights: Floats | None
    ) -> None:
        codes, found = pd.factorize(_plain(column), use_na_sentinel=False)
        counts, self.categories[place] = np.bincount(codes, weights), pd.Index(found, dtype=object)
        ranked = np.argsort(-counts, kind="stable")
        self.commonest[place] = sorted(ranked[:_MOST_INDICATORS].tolist())
        for code in self.commonest[place]:
            if len(counts) > 2 and counts[code] > 1:
                name = fresh_name(self.describe(place, code), [*self.names, *self.indicators])
                self.indicators[name] = place, code

    def extend(self, table: pd.DataFrame) -> None:
        """Give codes to new categories. Those so far, and the indicators, stay as they are."""
        for place, known in self.categories.items():
            column = table.iloc[:, place]
            unseen = pd.unique(_plain(column)[_codes(column, known) >= len(known)])
            self.categories[place] = pd.Index([*known, *unseen], dtype=object)

    def decode(self, codes: Floats, places: Sequence[int] | None = None) -> pd.DataFrame:
        """The inverse of `codes`, for rows with no unseen category; or just some of its columns."""
        table = pd.DataFrame(codes, columns=list(self.names))
        for place, known in self.categories.items():
            if places is None or place in places:
                table[self.names[place]] = known.to_numpy()[codes[:, place].astype(int)]
        return table if places is None else table.iloc[:, list(places)]

    def describe(self, place: int, code: int) -> str:
        value = self.categories[place][code]
        return f"{self.names[place]}={'?' if pd.isna(value) else value}"

    def codes(self, table: pd.DataFrame) -> Floats:
        """The table as floats: each category's code, each time's days, and each number as it is."""
        values = np.empty(table.shape)
        for place, (_, column) in enumerate(table.items()):
            known = self.categories.get(place)
            name = self.names[place]
            if known is not None:
                values[:, place] = _codes(column, known)
            elif types.infer_dtype(column) in TIME_TYPES:
                values[:, place] = as_days(column)
                if place not in self.times and column.notna().any():
                    warnings.warn(
                        f"Column {name!r} holds times, which are read as days, but the model was "
                        "fitted on plain numbers there.",
                        stacklevel=2,
                    )
            else:
                values[:, place] = _numbers(name, column)
        return values

    def add_indicator_columns(self, codes: Floats) -> Floats:
        columns = [codes[:, place] == code for place, code in self.indicators.values()]
        return np.column_stack([codes, *columns]) if columns else codes

    def to_json(self) -> dict[str, Any]:
        categories = [
            {
                "column": place,
                "values": [None if pd.isna(value) else write_value(value) for value in values],
                "commonest": self.commonest[place],
            }
            for place, values in self.categories.items()
        ]
        flags = [[name, place, code] for name, (place, code) in self.indicators.items()]
        times = {"times": self.times} if self.times else {}
        return {"names": list(self.names), "categories": categories, "flags": flags} | times

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        encoding = cls(check_names("column", saved["names"]), times=saved.get("times", []))
        for column in saved["categories"]:
            values = [np.nan if value is None else read_value(value) for value in column["values"]]
            encoding.categories[column["column"]] = pd.Index(values, dtype=object)
            encoding.commonest[column["column"]] = column["commonest"]
        encoding.indicators = {name: (place, code) for name, place, code in saved["flags"]}
        return encoding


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
    """Whether a column is categories. In an array, which is not `typed`, text may be numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or types.infer_dtype(column.dropna()) in NUMBER_TYPES:
        return False
    if not any(isinstance(value, str | bytes) for value in column):
        return False  # times, or objects that `_numbers` refuses
    return typed or bool(pd.to_numeric(column.dropna(), errors="coerce").isna().any())


def _warn_of_numbers(name: str, values: "pd.Index[Any]") -> None:
    numeric = pd.to_numeric(values.dropna().to_series(), errors="coerce").notna()
    if numeric.sum() > max(_MOST_INDICATORS, len(numeric) / 2):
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


def as_days(column: "pd.Series[Any]") -> Floats:
    """Durations in days, or dates as days since 1970 began in UTC. A period is its start."""
    kind, day = types.infer_dtype(column), np.timedelta64(1, "D")
    if kind.startswith("timedelta"):
        return np.asarray(pd.TimedeltaIndex(column).as_unit("us").to_numpy() / day, float)
    starts = pd.PeriodIndex(column).to_timestamp() if kind == "period" else column
    times = pd.DatetimeIndex(pd.to_datetime(starts, utc=True)).tz_localize(None).as_unit("us")
    return np.asarray((times.to_numpy() - np.datetime64(0, "us")) / day, float)


def _numbers(name: str, column: "pd.Series[Any]") -> Floats:
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    try:
        if types.is_numeric_dtype(column):
            return column.to_numpy(dtype=float, na_value=np.nan)
        return np.array(_objects(column), dtype=float)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {name!r} must hold numbers, but: {error}.") from None


class Imputer:
    """Turns codes into finite numbers, for methods that know no categories or missing values.

    Each of the commonest categories gets a column of 0 and 1, so an unseen one matches none. A
    missing number becomes its column's mean. That would be near every row, so a column that is
    `incomplete` in the training rows gets another that marks where.
    """

    def __init__(self, encoding: Encoding, means: Floats, incomplete: list[int]) -> None:
        self.means, self.incomplete = means, incomplete
        self.numbers = [place for place in range(len(means)) if place not in encoding.categories]
        self.one_hot = [
            (place, code) for place in encoding.categories for code in encoding.commonest[place]
        ]
        self.names = [encoding.names[place] for place in self.numbers]
        marks = [f"{encoding.names[place]}=?" for place in self.incomplete]
        for name in *marks, *(encoding.describe(*category) for category in self.one_hot):
            self.names.append(fresh_name(name, self.names))

    @classmethod
    def learn(cls, encoding: Encoding, codes: Floats, weights: Floats) -> Self:
        missing = np.isnan(codes)
        totals = weights @ ~missing
        means = np.nansum(codes * weights[:, None] / np.where(totals > 0, totals, 1), axis=0)
        return cls(encoding, means, np.flatnonzero(missing.any(axis=0)).tolist())

    def __call__(self, codes: Floats) -> Floats:
        missing = np.isnan(codes)
        filled = np.where(missing, self.means, codes)[:, self.numbers]
        one_hot = [codes[:, place] == code for place, code in self.one_hot]
        columns = [filled, missing[:, self.incomplete], *one_hot]
        return np.ascontiguousarray(np.column_stack(columns))

    def to_json(self) -> dict[str, Any]:
        return {"means": self.means.tolist(), "incomplete": self.incomplete}

    @classmethod
    def from_json(cls, saved: Any, encoding: Encoding) -> Self:
        return cls(encoding, np.array(saved["means"], float), saved["incomplete"])
