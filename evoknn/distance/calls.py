"""Call a user's function of two values once for each distinct pair, and remember its answers."""

import math
import threading
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
from cachetools import LRUCache

from .. import settings
from ..common import Floats
from ..expression.functions import FunctionError, UserFunction
from .store import Objects

_ENTRY_BYTES = 400  # what Python spends on a key and an array
# By token and first code: a line of second codes in order, and a line of their distances.
# It is one for all columns and models, so one bound.
_KNOWN = LRUCache[tuple[str, float], Floats](
    settings.ARRAY_CACHE_BYTES, lambda lines: lines.nbytes + _ENTRY_BYTES
)
_NOTHING = np.full((2, 1), np.inf)  # every line ends so, and a search never runs off it
_LOCK = threading.RLock()  # held during calls too, so that two threads do not make the same one


class Calls:
    """A function of the values in a `store`, given their codes; or with no store, of numbers."""

    def __init__(self, code: UserFunction, is_symmetric: bool, store: Objects | None) -> None:
        self.code, self.is_symmetric, self.store = code, is_symmetric, store
        self.token = uuid4().hex  # under which a process remembers the answers

    def between(self, a: Floats, b: Floats) -> Floats:
        """For codes that broadcast together. It is NaN where either is."""
        codes, which = np.unique(np.append(a, b), return_inverse=True)
        ours, theirs = which[: a.size].reshape(a.shape), which[a.size :].reshape(b.shape)
        if self.is_symmetric:
            ours, theirs = np.minimum(ours, theirs), np.maximum(ours, theirs)
        keys = ours * len(codes) + theirs
        pairs, places = np.unique(keys, return_inverse=True)
        firsts, seconds = codes[np.array(np.divmod(pairs, len(codes) or 1))]
        known, found = np.flatnonzero(~np.isnan(firsts + seconds)), np.full(len(pairs), np.nan)
        starts = np.unique(firsts[known], return_index=True)[1].tolist()
        with _LOCK:
            for start, end in pairwise([*starts, len(known)]):
                own = known[start:end]
                found[own] = self._from(float(firsts[own[0]]), seconds[own])
        return np.asarray(found[places].reshape(keys.shape))

    def _from(self, first: float, seconds: Floats) -> Floats:
        """From one code to some distinct others, which are in order."""
        lines = _KNOWN.get(key := (self.token, first), _NOTHING)
        places = lines[0].searchsorted(seconds)
        codes, found = lines[:, places]
        if (is_new := codes != seconds).any():
            value, new = self._value(first), seconds[is_new]
            found[is_new] = [self._call(value, self._value(code)) for code in new.tolist()]
            lines = np.insert(lines, places[is_new], [new, found[is_new]], axis=1)
            if _KNOWN.getsizeof(lines) <= _KNOWN.maxsize:
                _KNOWN[key] = lines
        return np.asarray(found)

    def _value(self, code: float) -> Any:
        return code if self.store is None else self.store[code]

    def _call(self, a: Any, b: Any) -> float:
        try:
            found = self.code.function(a, b)
        except Exception as error:  # a user's function may raise anything
            raise self._error(a, b, f"failed: {type(error).__name__}: {error}") from error
        try:
            if 0 <= found < math.inf:
                return float(found)
        except (TypeError, ValueError, ArithmeticError):
            pass
        raise self._error(
            a, b, f"gives {found!r:.80}, but a distance is a finite number from 0 up."
        )

    def _error(self, a: Any, b: Any, fault: str) -> FunctionError:
        return FunctionError(f"{self.code.name}({a!r:.200}, {b!r:.200}) {fault}")
