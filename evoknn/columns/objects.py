"""Columns of text, sets or other objects, which a user's function compares."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, Self

from ..distance.leaves import FunctionDifference
from ..distance.store import Objects
from ..json_values import Unsavable, read_value, write_value
from .kind import StoredColumn


class ObjectColumn(StoredColumn):
    """A fitted column of objects. A missing one is NaN."""

    store: Objects

    def __init__(self, name: str, difference: FunctionDifference) -> None:
        self.name, self.store = name, Objects()
        self.leaf: FunctionDifference = difference.over(self.store)

    def _read(self, cells: Iterable[Any]) -> list[Any]:
        try:
            return [None if isinstance(c, float) and c != c else deepcopy(c) for c in cells]
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} must hold values that can be copied, but: {error}."
            ) from None

    def to_json(self) -> dict[str, Any]:
        values = [self._written(code, value) for code, value in self.store.kept.items()]
        return {"difference": write_value(self.leaf), "values": values}

    def _written(self, code: float, value: Any) -> Any:
        """The function must get back just what it had, and not a list for an array, say."""
        try:
            if self.store.code(read_value(written := write_value(value))) == code:
                return written
        except (ValueError, LookupError, RecursionError):
            pass
        raise Unsavable(
            f"Column {self.name!r} holds {value!r:.80}, but a model file holds only text, numbers, "
            "dates, and plain sets, tuples, lists and dicts of those: convert it, or use pickle."
        )

    @classmethod
    def from_json(cls, saved: Any, name: str) -> Self:
        column = cls(name, read_value(saved["difference"]))
        column.store.keep(read_value(saved["values"]))
        return column
