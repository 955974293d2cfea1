"""Kernels: small numexpr expressions, each compiled once and shared by all trees."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numexpr
import numpy as np

from ..common import Floats


class Kernel(NamedTuple):
    """numexpr source in which `{0}`, `{1}`, ... stand for `arity` float arrays."""

    source: str
    arity: int

    def __call__(self, *inputs: Floats, out: Floats | None = None) -> Floats:
        return _compile(self, threading.get_ident())(*inputs, out=out)


class Load(NamedTuple):
    """A step of a program that fetches one input column."""

    column: int


@lru_cache(maxsize=4096)
def _compile(kernel: Kernel, thread: int) -> Callable[..., Floats]:
    """Compile once for each `thread`, since sharing a numexpr program corrupts memory."""
    names = [f"v{index}" for index in range(kernel.arity)]
    source = kernel.source.format(*names)
    for extreme in (np.minimum, np.maximum) if kernel.arity > 1 else ():
        if source == reduce(f"{extreme.__name__}({{}}, {{}})".format, names):
            return partial(_extreme_of, extreme)
    program = numexpr.NumExpr(source, [(name, np.float64) for name in names], truediv=True)
    return partial(program, ex_uses_vml=False)


def _extreme_of(extreme: np.ufunc, *inputs: Floats, out: Floats | None) -> Floats:
    """NumPy's minimum and maximum are vectorised, and seven times as fast as numexpr's."""
    return np.asarray(reduce(partial(extreme, out=out), inputs))


class _ThreadLimit:
    """Holds numexpr's process-wide thread count at 1 until the last caller has finished."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._previous = 1

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._callers == 0:
                self._previous = numexpr.set_num_threads(1)
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if self._callers == 0:
                    numexpr.set_num_threads(self._previous)


# Our arrays are too small to gain from numexpr's threads, and `n_jobs` already uses the cores.
single_threaded = _ThreadLimit()
