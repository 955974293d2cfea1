"""Gather a table's columns into the signals, places and others that a user has named."""

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..columns import Signal
from ..columns.kind import ArrayKind, ColumnKind
from ..common import Floats, check_distinct, listing, suggest
from ..json_values import read_value, write_value
from .frames import holds_arrays


class Gathered(NamedTuple):
    kind: ColumnKind
    sources: list[str]  # the training table's columns that made it, in order


@dataclass(frozen=True)
class Gathering:
    """By name, each column that is more than a number or a category.

    It turns a table into one with a single column for each, in the place of its first source.
    """

    columns: Mapping[str, Gathered] = field(default_factory=dict)

    @classmethod
    def learn(cls, table: pd.DataFrame, given: Any, spared: Collection[Any] = ()) -> Self:
        """From the user's `columns`. Any other column that holds arrays is a signal, unless it is
        `spared`, by its name or by its position in the gathered table.
        """
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not all(
            isinstance(name, str) and isinstance(kind, ColumnKind) for name, kind in given.items()
        ):
            raise ValueError(
                "columns must map names to Signal, Place, Cycle or Vector, as in "
                f"{{'ecg': Signal('t*')}}, not {given!r:.80}."
            )
        table = _with_names(table)
        found = {name: Gathered(kind, _sources(name, kind, table)) for name, kind in given.items()}
        used = {source for _, sources in found.values() for source in sources}
        check_distinct("column", [*found, *(name for name in table.columns if name not in used)])
        if spared:
            names = enumerate(cls(found)(table[:1]).columns)
            used |= {name for place, name in names if place in spared or name in spared}
        for name in table.columns[table.dtypes.map(lambda kind: kind.kind == "O")]:
            if name not in used and holds_arrays(table[name]):
                found[name] = Gathered(Signal(), [name])
        return cls(found)

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        """The gathered table. One that is gathered already stays as it is."""
        if not self.columns:
            return table
        table = _with_names(table)
        sources = {name: self._present(name, table) for name in self.columns}
        used = {source for own in sources.values() for source in own}
        found = {}
        for column in table.columns:
            for name in (name for name, own in sources.items() if own[0] == column):
                found[name] = _cells(name, self.columns[name].kind, table[sources[name]])
            if column not in used:
                found.setdefault(column, table[column].array)
        gathered = pd.DataFrame(found, table.index)
        gathered.attrs = table.attrs
        return gathered

    @property
    def kinds(self) -> dict[str, ColumnKind]:
        """The `columns` of a model within this one, which is given the gathered table."""
        kinds = {name: copy(kind) for name, (kind, _) in self.columns.items()}
        for kind in kinds.values():
            kind.sources = []
        return kinds

    def refuse(self, taker: str, advice: str, refused: type = ColumnKind) -> None:
        """Raise an error if a column is of a kind that the `taker` cannot take."""
        for name, (kind, _) in self.columns.items():
            if isinstance(kind, refused):
                raise ValueError(
                    f"{taker} cannot take {name!r}, which is a {type(kind).__name__}: {advice}."
                )

    def _present(self, name: str, table: pd.DataFrame) -> list[str]:
        """Its sources in this table. A pattern may now match more or fewer, at the end."""
        kind, sources = self.columns[name]
        present = [source for source in sources if source in table]
        if name in table and (not present or holds_arrays(table[name])):
            return [name]
        patterns = [s for s in kind.sources if isinstance(s, str) and s not in sources]
        if present != (sources[: len(present) or 1] if patterns else sources):
            absent = [source for source in sources if source not in table]
            raise ValueError(
                f"The table lacks {listing(absent)}: the model makes {name!r} of {len(sources)} "
                f"column(s), and it has {len(present)} of them."
            )
        known = {*self.columns, *(s for _, own in self.columns.values() for s in own)}
        others = (column for column in table.columns if patterns and column not in known)
        return present + [column for column in others if continues(sources, column)]

    def to_json(self) -> list[Any]:
        return [[name, write_value(kind), own] for name, (kind, own) in self.columns.items()]

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        return cls({name: Gathered(read_value(kind), own) for name, kind, own in saved})


def continues(sources: Sequence[str], name: str) -> bool:
    """Whether a column's name is the last source's but for its number, as `t9` is beside `t8`."""
    return bool(re.search(r"\d", name)) and re.sub(r"\d", "", name) == re.sub(
        r"\d", "", sources[-1]
    )


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    if all(isinstance(name, str) for name in table.columns):
        return table
    names = [name if isinstance(name, str) else f"x{at}" for at, name in enumerate(table.columns)]
    return table.set_axis(names, axis="columns")


def _sources(name: str, kind: ColumnKind, table: pd.DataFrame) -> list[str]:
    names, found = list(table.columns), list[str]()
    for source in kind.sources or [name]:
        if isinstance(source, int):
            own: Sequence[str] = [names[source]] if -len(names) <= source < len(names) else []
        else:
            own = [source] if source in table else [n for n in names if fnmatchcase(n, source)]
        if not own:
            raise ValueError(
                f"columns makes {name!r} of {source!r}, but the table has no such column; "
                + suggest(str(source), names)
            )
        found += own
    return found


def _cells(name: str, kind: ColumnKind, sources: pd.DataFrame) -> Any:
    first = sources.iloc[:, 0]
    if not isinstance(kind, ArrayKind):
        if sources.shape[1] > 1:
            raise ValueError(f"{name!r} is one number, and not {listing(sources.columns)}.")
        # The time of day is the local one, whatever the season.
        return (first.dt.tz_localize(None) if hasattr(first.dtype, "tz") else first).array
    if sources.shape[1] == 1 and (holds_arrays(first) or first.isna().all()):
        return np.where(first.isna(), np.array(None), first.to_numpy(object))
    return np.fromiter(_numbers(name, sources), object, len(sources))


def _numbers(name: str, sources: pd.DataFrame) -> Floats:
    for column in sources.columns[sources.dtypes.map(lambda kind: kind.kind not in "biuf")]:
        cells = sources[column].dropna()
        is_number = cells.dtype.kind == "O" and pd.to_numeric(cells, errors="coerce").notna()
        if len(cells) and not np.all(is_number):
            fault = cells.iloc[int(np.argmin(is_number))]
            raise ValueError(
                f"{name!r} is made of numbers, but column {column!r} has {fault!r:.60}."
            )
    return sources.to_numpy(float, na_value=np.nan)
