"""What a kind of column says: which columns make it, how it is read, and how two values differ."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np

from ..common import Floats
from ..distance.arrays import ArrayLeaf, Arrays
from ..distance.leaves import Leaf
from ..distance.store import Store
from ..expression import Operator
from ..expression.arrays import Measure
from ..json_values import BUILT_IN, pack, unpack


class ColumnKind:
    """A user's description of one column of a model. It is a parameter, and is never changed.

    Its `sources` are names, positions or patterns. With none, it is the column of its own name.
    """

    operators: ClassVar[Sequence[Operator]] = ()  # what the default formulas may then use

    def __init__(self, *sources: Any) -> None:
        is_listed = len(sources) == 1 and np.ndim(sources[0]) == 1
        self.sources = [
            s if isinstance(s, str) else _position(s)
            for s in (sources[0] if is_listed else sources)
        ]

    def __init_subclass__(cls) -> None:
        BUILT_IN.setdefault(cls.__name__, cls)
        for operator in cls.operators:
            operator.token = operator.name  # type: ignore[attr-defined]  # alike in every process
            BUILT_IN[f"{operator.name}(array)"] = operator

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in vars(self).items() if name != "sources")
        return f"{type(self).__name__}({', '.join([*map(repr, self.sources), *options])})"

    def as_arguments(self) -> list[Any]:
        """For a model file: its class's name, its sources and its options."""
        options = dict(vars(self))
        return [type(self).__name__, options.pop("sources"), options]


def _position(source: Any) -> int:
    if isinstance(source, bool) or not isinstance(source, int | np.integer):
        raise TypeError(
            f"A column is given by a name, a pattern or a position, not {source!r:.80}."
        )
    return int(source)


class NumberKind(ColumnKind, ABC):
    """One number in each row, with a difference of its own."""

    @property
    @abstractmethod
    def leaf(self) -> Leaf: ...


class ArrayKind(ColumnKind, ABC):
    """An array in each row: from several columns, or from one that holds arrays."""

    measure: ClassVar[Measure]  # what the column's bare name means in a formula
    unit: ClassVar[str] = "numbers"  # what an array's length counts, in messages

    def usual_length(self, given: Sequence[Floats]) -> tuple[int, bool]:
        """From the training rows' arrays, their usual length, and whether others are allowed."""
        return len(given[0]), False

    def cleaned(self, given: Floats, lengths_vary: bool) -> Floats | None:
        """An array with no NaN; or None, if it counts as missing."""
        return None if np.isnan(given).any() else given

    def ideas(self, length: int, lengths_vary: bool) -> Sequence[str]:
        """The leaves that a search tries first, with `{0}` for the column."""
        return ()


class StoredColumn(ABC):
    """A fitted column of codes: it reads the values, stores the training rows', and has a leaf."""

    name: str
    store: Store[Any]
    leaf: Leaf

    @abstractmethod
    def _read(self, cells: Iterable[Any]) -> list[Any]:
        """A copy of each cell's value, which the user cannot change later; or None for missing."""

    def keep(self, cells: Iterable[Any]) -> None:
        self.store.keep(self._read(cells))

    def codes(self, cells: Iterable[Any]) -> Floats:
        return self.store.codes(self._read(cells))

    def cells(self, codes: Floats) -> Any:
        """The inverse of `codes`, with None for a missing value."""
        values = (deepcopy(self.store[code]) if code == code else None for code in codes.tolist())
        return np.fromiter(values, object, len(codes))


class ArrayColumn(StoredColumn):
    """A fitted column of arrays."""

    leaf: ArrayLeaf

    def __init__(self, name: str, kind: ArrayKind, length: int, lengths_vary: bool) -> None:
        self.name, self.kind, self.lengths_vary = name, kind, lengths_vary
        self.store = self.arrays = Arrays(length)
        self.leaf = ArrayLeaf(
            self.arrays, kind.measure, kind.operators, kind.ideas(length, lengths_vary)
        )

    @classmethod
    def learn(cls, name: str, kind: ArrayKind, cells: Iterable[Any]) -> Self:
        given = [_as_array(name, row, cell) for row, cell in enumerate(cells)]
        if not (known := [array for array in given if array is not None]):
            raise ValueError(f"Column {name!r} is missing in every row.")
        column = cls(name, kind, *kind.usual_length(known))
        column.keep(given)
        return column

    def _read(self, cells: Iterable[Any]) -> list[Floats | None]:
        found, usual = [], self.arrays.length
        for row, cell in enumerate(cells):
            if (array := _as_array(self.name, row, cell)) is not None:
                if len(array) != usual and not self.lengths_vary:
                    raise ValueError(
                        f"Column {self.name!r} has {len(array)} {self.kind.unit} in row {row} "
                        f"(counting from 0), but the model takes {usual}."
                    )
                try:
                    array = self.kind.cleaned(array, self.lengths_vary)
                except ValueError as error:
                    raise ValueError(f"Column {self.name!r}, row {row}: {error}") from None
            found.append(array)
        return found

    def to_json(self) -> dict[str, Any]:
        kept = list(self.arrays.kept.values())
        return {
            "length": self.arrays.length,
            "lengths_vary": self.lengths_vary,
            "lengths": list(map(len, kept)),
            "values": pack(np.concatenate(kept or [np.empty(0)])),
        }

    @classmethod
    def from_json(cls, saved: Any, name: str, kind: ArrayKind) -> Self:
        column = cls(name, kind, saved["length"], saved["lengths_vary"])
        column.arrays.keep(
            np.split(unpack(saved["values"]), np.cumsum(saved["lengths"], dtype=int))[:-1]
        )
        return column


def _as_array(name: str, row: int, cell: Any) -> Floats | None:
    """A copy of a cell's numbers, which the user cannot change later; or None, if it has none."""
    where = f"in row {row} (counting from 0)"
    if np.iscomplexobj(cell):
        raise ValueError(f"Column {name!r} has complex numbers {where}.")
    if isinstance(cell, np.ma.MaskedArray):
        cell = np.ma.filled(cell.astype(float), np.nan)
    try:
        array = np.array(cell, float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} must hold arrays of numbers, but {where}: {error}."
        ) from None
    if np.isnan(array).all():
        return None
    if array.ndim != 1:
        advice = ": give each channel a column" * (array.ndim > 1)
        raise ValueError(
            f"Column {name!r} must hold arrays of one dimension, but has shape {array.shape} "
            f"{where}{advice}."
        )
    if np.isinf(array).any():
        raise ValueError(f"Column {name!r} contains infinity {where}: drop or fill such values.")
    return array
