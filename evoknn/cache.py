"""A cache of arrays, bounded in bytes."""

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")

_MOST_BYTES = 32 * 2**20
_MOST_ENTRIES = 4096


class Cache(Generic[Value]):
    """Keeps the values that were used last. Threads may share it, and it pickles empty."""

    def __init__(self, most_bytes: int | None = None) -> None:
        self._most = most_bytes or _MOST_BYTES
        self._entries = LRUCache[Hashable, tuple[Value, int]](self._most, itemgetter(1))
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: Hashable, value: Value, size: int) -> Value:
        """Keep a value that takes `size` bytes, if it can fit, and return it."""
        if size <= self._most:
            with self._lock:
                # A least charge for each entry makes the bound on bytes bound their number too.
                self._entries[key] = value, max(size, self._most // _MOST_ENTRIES)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._most,)
