"""Run small pieces of numexpr source, each compiled once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numexpr
import numpy as np

from ..common import Floats


class Kernel(NamedTuple):
    """numexpr source in which `{0}`, `{1}`, ... stand for `arity` float arrays."""

    source: str
    arity: int

    def __call__(self, *inputs: Floats, out: Floats | None = None) -> Floats:
        return _compile(self, threading.get_ident())(*inputs, out=out, ex_uses_vml=False)


class Load(NamedTuple):
    """Input number `column`."""

    column: int


@lru_cache(maxsize=4096)
def _compile(kernel: Kernel, thread: int) -> Callable[..., Floats]:
    """`thread` only keys the cache: a program that two threads share corrupts the heap."""
    names = [f"v{index}" for index in range(kernel.arity)]
    program: Callable[..., Floats] = numexpr.NumExpr(
        kernel.source.format(*names), [(name, np.float64) for name in names], truediv=True
    )
    return program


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


# Kernels run on blocks too small to repay waking numexpr's threads, and `n_jobs` owns the cores.
single_threaded = _ThreadLimit()
