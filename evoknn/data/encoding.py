"""From a table of numbers, categories and gaps to an array of numbers."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import time
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from ..columns.kind import ArrayColumn, ArrayKind, NumberKind, StoredColumn
from ..columns.objects import ObjectColumn
from ..common import Floats, Integers, check_names, fresh_name, suggest
from ..distance.leaves import FunctionDifference, Leaf
from ..distance.store import keeping_alive
from ..expression import Operator
from ..json_values import Unsavable, read_value, write_value
from ..labels import unified
from ..training import TrainingSet
from ..values import MISSING, TRUTHS, finder, identity
from .frames import Reading, holds_arrays
from .gathering import Gathering
from .notation import (
    NUMBER_TYPES,
    TIME_TYPES,
    are_codes,
    as_days,
    day_order,
    decimal_mark,
    is_date,
    is_missing_number,
    is_number,
    to_days,
    to_numbers,
)

_MOST_INDICATORS = 16  # for one column


@dataclass
class Encoding:
    """Turns a table into numbers: a category, signal or object into its code, a time into days.

    Categories are numbered as they first appear, so their names do not matter. A missing category
    is one more of them. A column of three or more categories also has indicator columns, named as
    `colour=red`, with which a formula can care for some categories and not for others.
    """

    names: tuple[str, ...]
    categories: "dict[int, pd.Index[Any]]" = field(default_factory=dict)  # by column
    commonest: dict[int, list[int]] = field(default_factory=dict)  # their codes, by column
    indicators: dict[str, tuple[int, int]] = field(default_factory=dict)  # column and code
    times: list[int] = field(default_factory=list)  # the columns that held dates or durations
    identifiers: list[int] = field(default_factory=list)  # these become 0, so that none is used
    reading: Reading = field(default_factory=Reading)
    # Where only some of a column's categories are kept, their share of the training rows.
    coverage: dict[int, float] = field(default_factory=dict)
    gathering: Gathering = field(default_factory=Gathering)  # it made the table that `names` are of
    arrays: dict[int, ArrayColumn] = field(default_factory=dict)  # by column
    objects: dict[int, ObjectColumn] = field(default_factory=dict)  # those that functions compare

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        names: Sequence[str],
        marked: Collection[int],
        typed: bool,
        weights: Floats | None = None,
        identifiers: Collection[int] = (),
        gathering: Gathering | None = None,
        functions: Mapping[int, FunctionDifference] | None = None,
    ) -> Self:
        """Find the categories in `table`. The `marked` columns hold them whatever their type."""
        reading = Reading.of(table)
        encoding = cls(
            tuple(names), identifiers=sorted(identifiers), gathering=gathering or Gathering()
        )
        encoding.reading = replace(reading, features=(), dates=())
        for place, (name, column) in enumerate(table.items()):
            if place in identifiers:
                continue
            kind, _ = encoding.gathering.columns.get(names[place], (None, None))
            function = (functions or {}).get(place)
            if (own := kind or function) and place in marked:
                raise ValueError(f"{names[place]!r} is {own!r}, so it cannot hold categories too.")
            if kind and function:
                raise ValueError(
                    f"{names[place]!r} cannot be in differences: its kind has its own."
                )
            if isinstance(kind, ArrayKind):
                encoding.arrays[place] = ArrayColumn.learn(names[place], kind, column.to_numpy())
            elif function:
                encoding.objects[place] = ObjectColumn(names[place], function)
                encoding.objects[place].keep(_objects(column))
            elif kind is None and (place in marked or _holds_categories(column, typed)):
                encoding._learn_categories(place, column, weights)
                if place not in marked and not isinstance(column.dtype, pd.CategoricalDtype):
                    _warn_of_numbers(names[place], encoding.categories[place])
            elif name in reading.dates or types.infer_dtype(column) in TIME_TYPES:
                encoding.times.append(place)
        return encoding

    @property
    def stored(self) -> dict[int, StoredColumn]:
        """The columns whose numbers are only hashes of their values."""
        return {**self.arrays, **self.objects}

    def completed(self, data: TrainingSet, with_indicators: bool) -> TrainingSet:
        """Rows of codes, told which of their columns are hashes; and with indicators, if wanted."""
        data = replace(data, arrays=list(self.stored), signals=self.signals)
        if not with_indicators:
            return data
        X = self.add_indicator_columns(data.X)
        return replace(data, X=X, n_indicators=len(self.indicators))

    @property
    def leaves(self) -> dict[str, Leaf]:
        """By name, how the columns differ that are more than a number or a category."""
        kinds = ((name, kind) for name, (kind, _) in self.gathering.columns.items())
        numbers = {name: kind.leaf for name, kind in kinds if isinstance(kind, NumberKind)}
        return numbers | {column.name: column.leaf for column in self.stored.values()}

    @property
    def signals(self) -> list[int]:
        return [place for place, column in self.arrays.items() if column.leaf.is_signal]

    @property
    def operators(self) -> list[Operator]:
        """Those that these kinds of column bring."""
        kinds = (kind for kind, _ in self.gathering.columns.values())
        return list(dict.fromkeys(operator for kind in kinds for operator in kind.operators))

    @property
    def marks(self) -> tuple[str, ...]:
        """What stood for a missing value in the training file, besides the usual marks."""
        return self.reading.marks or ()

    def _learn_categories(
        self, place: int, column: "pd.Series[Any]", weights: Floats | None
    ) -> None:
        codes, found = pd.factorize(unified(_plain(column)), use_na_sentinel=False)
        counts, self.categories[place] = np.bincount(codes, weights), pd.Index(found, dtype=object)
        ranked = np.argsort(-counts, kind="stable")
        self.commonest[place] = sorted(ranked[:_MOST_INDICATORS].tolist())
        for code in self.commonest[place]:
            if len(counts) > 2 and counts[code] > 1:
                name = fresh_name(self.describe(place, code), [*self.names, *self.indicators])
                self.indicators[name] = place, code

    def extend(self, table: pd.DataFrame) -> None:
        """Give codes to new categories. Those so far, and the indicators, stay as they are."""
        for place, stored in self.stored.items():
            stored.keep(_objects(table.iloc[:, place]))
        for place, known in self.categories.items():
            column = table.iloc[:, place]
            unseen = unified(_plain(column)[self._category_codes(place, column) >= len(known)])
            self.categories[place] = pd.Index([*known, *pd.unique(unseen)], dtype=object)

    def forget_all_but(self, codes: Floats) -> None:
        """Drop the categories and stored values that these rows lack.

        A category leaves a blank in its place, since formulas and axes know the others by position.
        """
        for place, stored in self.stored.items():
            stored.store.keep_only(codes[:, place])
        blanked = set()
        for place, known in self.categories.items():
            values = list(known)
            for code in sorted(set(range(len(known))) - set(codes[:, place].tolist())):
                values[code] = fresh_name(f"(removed {code})", known.astype(str))
                blanked.add((place, code))
            self.categories[place] = pd.Index(values, dtype=object)
        self.indicators = {
            self.describe(*own) if own in blanked else name: own
            for name, own in self.indicators.items()
        }

    def forget_categories(self) -> None:
        """Every category is then an unseen one, which matches only itself."""
        self.categories = dict.fromkeys(self.categories, pd.Index([], dtype=object))
        self.commonest, self.indicators = {place: [] for place in self.categories}, {}

    def source_of(self, name: str) -> str:
        """What a user's table calls a column of numbers, such as a cycle that was given a name."""
        gathered = self.gathering.columns.get(name)
        return name if gathered is None else str(gathered.sources[0])

    def column_names(self, with_indicators: bool) -> list[str]:
        return [*self.names, *(self.indicators if with_indicators else ())]

    def as_channels(self, table: pd.DataFrame) -> pd.DataFrame:
        """An array's table, for a model of signals alone. One signal may come by case and time."""
        if len(self.arrays) < len(self.names):
            return table
        if not holds_arrays(table.iloc[:, 0]):
            if any(own != [name] for name, (_, own) in self.gathering.columns.items()):
                return table  # it is gathered, as the training table was
            table = pd.DataFrame({"x0": np.fromiter(table.to_numpy(), object, len(table))})
        if table.shape[1] != len(self.names):
            raise ValueError(
                f"X has {table.shape[1]} channel(s), but the model takes {len(self.names)}."
            )
        return table.set_axis(list(self.names), axis="columns")

    def aligned(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table under the model's spelling of its names. What it left out may come or not."""
        if self.gathering.columns:  # or a pattern such as t* would take in the target
            table = table.loc[:, ~table.columns.isin(set(self.reading.left_out) - set(self.names))]
        table = self.gathering(table)
        if tuple(table.columns) == self.names or not all(isinstance(n, str) for n in table):
            return table
        known = [*self.names, *self.reading.left_out]
        places = np.array(list(map(finder(known), table.columns)))
        names = [known[at] if at >= 0 else name for at, name in zip(places, table, strict=True)]
        table = table.set_axis(names, axis="columns").iloc[:, places < len(self.names)]
        for place in self.identifiers:
            if place not in places:
                table.insert(min(place, table.shape[1]), self.names[place], 0)
        return table

    def handed_on(self, table: pd.DataFrame, spared: Collection[int] = ()) -> pd.DataFrame:
        """The table for a model within this one, which then reads it as this one does.

        Its marks have become NaN, and its identifiers 0, unless they are `spared`.
        """
        changed = set(self.identifiers) - set(spared)
        if len(self._marks_in(table)):
            changed |= set(range(len(self.names))) - {*self.categories, *self.stored, *spared}
        codes = self.codes(table) if changed else np.empty(0)
        table = self.marked_as_read(table)
        for place in changed:
            table.isetitem(place, codes[:, place])
        return table

    def marked_as_read(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with a note that its columns are features, and its marks have been read."""
        return replace(self.reading, features=self.names).attached_to(table)

    def decode(self, codes: Floats, places: Sequence[int] | None = None) -> pd.DataFrame:
        """The inverse of `codes`, for rows with no unseen category; or just some of its columns."""
        table = pd.DataFrame(codes, columns=list(self.names))
        for place, known in self.categories.items():
            if places is None or place in places:
                table[self.names[place]] = known.to_numpy()[codes[:, place].astype(int)]
        for place, stored in self.stored.items():
            table[self.names[place]] = pd.Series(stored.cells(codes[:, place]), dtype=object)
        return table if places is None else table.iloc[:, list(places)]

    def describe(self, place: int, code: int) -> str:
        value = self.categories[place][code]
        return f"{self.names[place]}={'?' if pd.isna(value) else value}"

    def codes(self, table: pd.DataFrame) -> Floats:
        """The table as floats: each category's code, each time's days, and each number as it is."""
        values, marks, stored = np.zeros(table.shape), self._marks_in(table), self.stored
        for place, (_, column) in enumerate(table.items()):
            if place in self.categories:
                values[:, place] = self._category_codes(place, column)
            elif place in stored:
                values[:, place] = own = stored[place].codes(_objects(column))
                keeping_alive(values, own)
            elif place not in self.identifiers:
                values[:, place] = self._amounts(place, column, marks)
        return values

    def _marks_in(self, table: pd.DataFrame) -> Floats:
        """The numbers that stand for missing ones. A table that was read with them has none left,
        and its columns may since have been rescaled.
        """
        if not self.marks:
            return np.empty(0)
        marks = sorted(set(self.marks) - set(Reading.of(table).marks or ()))
        return np.asarray(to_numbers(pd.Series(marks, dtype=object), self.reading.decimal or "."))

    def _category_codes(self, place: int, column: "pd.Series[Any]") -> Integers:
        known, values = self.categories[place], _plain(column)
        codes = known.get_indexer(pd.Index(values, dtype=object))
        if (codes < 0).any():
            which, others = pd.factorize(values[codes < 0], use_na_sentinel=False)
            found = np.array(list(map(finder(list(known), self.marks), others)))
            # An unseen category matches only itself, in whichever table it comes.
            hashes = pd.util.hash_array(np.array([repr(identity(v)) for v in others], object))
            unseen = len(known) + (hashes >> 16).astype(np.int64)
            codes[codes < 0] = np.where(found < 0, unseen, found)[which]
        return codes

    def _amounts(self, place: int, column: "pd.Series[Any]", marks: Floats) -> Floats:
        name = self.names[place]
        if types.is_complex_dtype(column):
            raise ValueError(f"Complex data not supported, as in column {name!r}.")
        if types.is_numeric_dtype(column):
            values = column.to_numpy(dtype=float, na_value=np.nan)
        elif types.infer_dtype(column) in TIME_TYPES:
            if place not in self.times and column.notna().any():
                warnings.warn(
                    f"Column {name!r} holds times, which are read as days, but the model was "
                    "fitted on plain numbers there.",
                    stacklevel=3,
                )
            return as_days(column)
        else:
            try:
                values = np.array(self._with_text_read(place, _objects(column)), dtype=float)
            except (TypeError, ValueError) as error:
                cause = str(error).rstrip(".")
                raise type(error)(f"Column {name!r} must hold numbers, but: {cause}.") from None
        if len(marks) and types.infer_dtype(column) != "boolean":
            values = np.where(np.isin(values, marks), np.nan, values)
        return values

    def _with_text_read(self, place: int, values: Any) -> Any:
        """Text is read as the cells of the training file were. What cannot be stays text."""
        is_text, reading = np.array([isinstance(v, str) for v in values], bool), self.reading
        cells = pd.Series(values[is_text], np.flatnonzero(is_text) + 1, object, self.names[place])
        cells = cells.map(str.strip).astype(object)
        is_blank = cells.isin([*filter(is_missing_number, cells.unique()), *self.marks])
        if place in self.times and any(map(is_date, cells.unique())):
            found = to_days(cells, day_order(cells, reading.date_order))
        else:
            decimal = decimal_mark(cells[~is_blank].to_frame(), False, reading.decimal)
            found = to_numbers(cells, decimal or reading.decimal or ".")
        values = values.copy()
        values[is_text] = np.where(is_blank, np.nan, np.where(found.isna(), cells, found))
        return values

    def add_indicator_columns(self, codes: Floats) -> Floats:
        columns = [codes[:, place] == code for place, code in self.indicators.values()]
        if not columns:
            return codes
        widened = np.column_stack([codes, *columns])
        return keeping_alive(widened, codes) if self.stored else widened

    def to_json(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for code in (column.leaf.code for column in self.objects.values()):
            if named.setdefault(code.name, code.function) != code.function:
                raise Unsavable(
                    f"Two functions in differences are called {code.name}, and a model file knows "
                    "them only by name: give each Difference a name= of its own."
                )
        categories = [
            {
                "column": place,
                "values": [None if pd.isna(value) else write_value(value) for value in values],
                "commonest": self.commonest[place],
            }
            | ({"coverage": self.coverage[place]} if place in self.coverage else {})
            for place, values in self.categories.items()
        ]
        return {
            "names": list(self.names),
            "categories": categories,
            "flags": [[name, place, code] for name, (place, code) in self.indicators.items()],
            "times": self.times,
            "identifiers": self.identifiers,
            "reading": self.reading.to_json(),
            "gathered": self.gathering.to_json(),
            "arrays": [{"column": place, **own.to_json()} for place, own in self.arrays.items()],
            "objects": [{"column": at, **own.to_json()} for at, own in self.objects.items()],
        }

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        encoding = cls(check_names("column", saved["names"]), times=saved.get("times", []))
        encoding.identifiers = saved.get("identifiers", [])
        encoding.reading = Reading.from_json(saved.get("reading", {}))
        for column in saved["categories"]:
            values = [np.nan if value is None else read_value(value) for value in column["values"]]
            encoding.categories[column["column"]] = pd.Index(values, dtype=object)
            encoding.commonest[column["column"]] = column["commonest"]
            if not column["commonest"]:  # a prototype model, which in format 2 gave no coverage
                encoding.coverage[column["column"]] = column.get("coverage", 0)
        encoding.gathering = Gathering.from_json(saved.get("gathered", ()))
        for column in saved.get("arrays", ()):
            kind: Any = encoding.gathering.columns[name := encoding.names[column["column"]]].kind
            encoding.arrays[column["column"]] = ArrayColumn.from_json(column, name, kind)
        for column in saved.get("objects", ()):
            name = encoding.names[column["column"]]
            encoding.objects[column["column"]] = ObjectColumn.from_json(column, name)
        encoding.indicators = {name: (place, code) for name, place, code in saved["flags"]}
        return encoding


def places_of(parameter: str, marked: Any, names: Sequence[str]) -> set[int]:
    """The places of the columns that a parameter lists."""
    if marked is None:
        return set()
    if isinstance(marked, str) or not isinstance(marked, Iterable):
        raise ValueError(
            f"{parameter} must be a list of names or positions, or a mask of True and "
            f"False, not {marked!r}."
        )
    columns = list(marked)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != len(names):
            raise ValueError(f"{parameter} is a mask of {len(columns)}, for {len(names)} columns.")
        return set(np.flatnonzero(columns).tolist())
    for column in columns:
        if column not in (range(len(names)) if isinstance(column, Integral) else names):
            hint = suggest(str(column), names)
            raise ValueError(f"{parameter} has no column {column!r}; {hint}")
    return {int(c) if isinstance(c, Integral) else names.index(c) for c in columns}


def _holds_categories(column: "pd.Series[Any]", typed: bool) -> bool:
    """Whether a column is categories. In an array, which is not `typed`, text may be numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if types.is_numeric_dtype(column) or types.infer_dtype(column.dropna()) in NUMBER_TYPES:
        return False
    if not any(isinstance(value, str | bytes | time) for value in column):
        return False  # dates, or objects that are refused later
    if _are_numbers_with_marks(column):
        return False
    return typed or bool(pd.to_numeric(column.dropna().astype(str), errors="coerce").isna().any())


def _are_numbers_with_marks(column: "pd.Series[Any]") -> bool:
    """Whether it is text only because its reader did not know a mark, such as "?", for missing."""
    cells = {cell.strip() for cell in column.dropna().astype(str).unique()}
    others = cells - set(MISSING)
    # The text "nan" is what a conversion to text leaves, and that was done on purpose.
    if not others or cells - {"nan"} == others or are_codes(others):
        return False
    return all(is_number(cell) or cell.lower() in TRUTHS for cell in others)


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


class Imputer:
    """Turns codes into finite numbers, for methods that know no categories or missing values.

    Each of the commonest categories gets a column of 0 and 1, so an unseen one matches none. A
    missing number becomes its column's mean. That would be near every row, so a column that is
    `incomplete` in the training rows gets another that marks where. Hashes are left out.
    """

    def __init__(self, encoding: Encoding, means: Floats, incomplete: list[int]) -> None:
        self.means, self.incomplete = means, incomplete
        others = {*encoding.categories, *encoding.stored}
        self.numbers = [place for place in range(len(means)) if place not in others]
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
