"""Values that are no numbers, such as signals or names, behind a column of codes.

A table holds only numbers, so in it such a value is a code: a hash of its content. Rows are then
sampled, merged, swapped and fingerprinted as any others are. The column's store has the values.
"""

import hashlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from ..common import Floats

Value = TypeVar("Value")


def keeping_alive(owner: Floats, needed: object) -> Floats:
    """The `owner`, whose codes stand for values that only `needed` holds."""
    weakref.finalize(owner, id, needed)  # it holds its arguments until the owner goes; id is idle
    return owner


@dataclass
class _Visitor(Generic[Value]):
    """Text and tuples cannot have weak references of their own."""

    value: Value


class Store(ABC, Generic[Value]):
    """One column's values by their codes.

    It keeps those of training rows. A new row's lasts as long as the table that has its code.
    """

    def __init__(self) -> None:
        self.kept: dict[float, Value] = {}
        self._visiting = weakref.WeakValueDictionary[float, _Visitor[Value]]()

    @abstractmethod
    def content(self, value: Value) -> bytes:
        """What tells a value from others. Model files hold its hash, so it must never change."""

    def code(self, value: Value) -> float:
        digest = hashlib.sha256(self.content(value)).digest()
        return (int.from_bytes(digest[:7]) >> 4) / 2**52

    def __getitem__(self, code: float) -> Value:
        return self.kept[code] if code in self.kept else self._visiting[code].value

    def keep(self, values: Iterable[Value | None]) -> None:
        self.kept.update((self.code(value), value) for value in values if value is not None)

    def keep_only(self, codes: Floats) -> None:
        self.kept = {code: self.kept[code] for code in codes.tolist() if code in self.kept}

    def codes(self, values: Sequence[Value | None]) -> Floats:
        """A code for each, or NaN for None. They can be looked up while the result exists."""
        codes, needed = np.full(len(values), np.nan), []
        for row, value in enumerate(values):
            if value is not None:
                codes[row] = code = self.code(value)
                if code not in self.kept:
                    needed.append(self._visiting.setdefault(code, _Visitor(value)))
        return keeping_alive(codes, needed)


class Objects(Store[Any]):
    """A store of any values that pickle could save."""

    def content(self, value: Any) -> bytes:
        return _spelled(value, ()).encode()

    def __getstate__(self) -> bytes:
        """Plain pickle cannot take an object whose class was defined in a notebook."""
        return bytes(cloudpickle.dumps(self.kept))

    def __setstate__(self, state: bytes) -> None:
        super().__init__()
        self.kept = cloudpickle.loads(state)


def _spelled(value: Any, within: tuple[int, ...]) -> str:
    """A value's type and content, alike in every process. A pickle has sets in any order."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or type(value) in (str, int, float, bool, bytes):
        return ascii(value)
    if id(value) in within:
        return f"^{within.index(id(value))}"
    parts: Iterable[Any]
    match value:
        case type() | BuiltinFunctionType():
            return value.__qualname__
        case FunctionType():
            return ascii(cloudpickle.dumps(value))
        case list() | tuple() | Set():
            parts = value
        case Mapping():
            parts = value.items()
        case np.ndarray():
            parts = value.dtype.name, value.tolist()
        case _:  # what pickle would save
            recipe = value.__reduce_ex__(2)
            parts = [recipe] if isinstance(recipe, str) else [*recipe[1:3], *_items(recipe)]
    texts = [_spelled(part, (*within, id(value))) for part in parts]
    return f"{type(value).__name__}({','.join(sorted(texts) if isinstance(value, Set) else texts)})"


def _items(recipe: Any) -> list[Any]:
    return [list(items or ()) for items in recipe[3:5]]
