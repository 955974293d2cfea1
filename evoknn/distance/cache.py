"""A bounded memory of recent results."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from ..common import Floats


class ArrayCache:
    """Keeps the `capacity` arrays used last. Threads may share it, and it pickles empty."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._arrays: OrderedDict[Hashable, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Floats | None:
        with self._lock:
            if key in self._arrays:
                self._arrays.move_to_end(key)
            return self._arrays.get(key)

    def put(self, key: Hashable, array: Floats) -> None:
        with self._lock:
            self._arrays[key] = array
            if len(self._arrays) > self.capacity:
                self._arrays.popitem(last=False)

    def __len__(self) -> int:
        return len(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayCache, (self.capacity,)
