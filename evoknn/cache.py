"""A cache of arrays, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_MOST_BYTES = 32 * 2**20
_MOST_ENTRIES = 4096


class Cache(Generic[Value]):
    """Keeps the values that were used last. Threads may share it, and it pickles empty."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Value, size: int) -> Value:
        """Keep a value that takes `size` bytes, and return it."""
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size
                self._bytes += size
            while self._bytes > _MOST_BYTES or len(self._entries) > _MOST_ENTRIES:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()
