"""A `map` over worker processes that sends its function, and so the data, once to each."""

import hashlib
import math
import multiprocessing
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from multiprocessing.pool import Pool
from numbers import Integral
from typing import Any, Self, TypeVar

import cloudpickle
import loky
import numpy as np

from ..common import Integers
from . import logs
from .pools import LokyWorkers, PoolWorkers, Workers
from .worker import RECORDS, Reply, Task

Result = TypeVar("Result")


class WorkerError(RuntimeError):
    """A `RuntimeError` for a worker process that died before it returned its results.

    Examples
    --------
    >>> import os
    >>> from evoknn.evolution import ProcessMap, WorkerError
    >>> with ProcessMap(n_jobs=2) as pmap:
    ...     try:
    ...         pmap(os._exit, [1])
    ...     except WorkerError as error:
    ...         print(str(error).split(":")[0])
    A worker process died
    """


class ProcessMap:
    """A parallel `map`: `pmap(function, items)` returns the list of results, in order.

    The function, with any data that it holds, is sent to each worker only once. Workers' log
    records reach this process's handlers. Use it in a `with` block, which stops the workers.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of workers: -1 for every core, -2 for all but one, and 1 or None to work in
        this process. With an `executor`, the number of tasks to run at once: by default one for
        each core here, or for each thread of Dask's workers.
    executor : Executor, multiprocessing.Pool or Dask Client, default=None
        A pool to use instead of starting one. It is left running.

    Methods
    -------
    close

    Examples
    --------
    >>> from evoknn.evolution import ProcessMap
    >>> with ProcessMap(n_jobs=2) as pmap:
    ...     pmap(lambda x: x * x, range(4))
    [0, 1, 4, 9]
    """

    def __init__(self, n_jobs: int | None = None, *, executor: Any = None) -> None:
        if not (executor is None or isinstance(executor, Pool) or hasattr(executor, "submit")):
            raise ValueError(
                "executor must be a concurrent.futures executor, a multiprocessing.Pool or a Dask "
                f"Client, not {executor!r}."
            )
        self._executor = executor
        self._count = count_workers(n_jobs)
        self._uses_all_workers = n_jobs is None and executor is not None
        self._workers: Workers | None = None
        if executor is None and self._count > 1 and multiprocessing.current_process().daemon:
            warnings.warn("A daemon process cannot start workers: using n_jobs=1.", stacklevel=2)
            self._count = 1

    def __call__(self, function: Callable[..., Result], *iterables: Iterable[Any]) -> list[Result]:
        return list(self.stream(function, list(zip(*iterables, strict=False)), singly=False))

    def stream(
        self, function: Callable[..., Result], items: Sequence[tuple[Any, ...]], singly: bool
    ) -> Generator[Result, None, None]:
        """Yield results in order, as they come. With `singly`, each item is a task of its own."""
        if self._executor is None and self._count == 1:
            yield from (function(*arguments) for arguments in items)
            return
        # Workers cache the function by a hash of its pickle, so changed data is sent again.
        pickled = cloudpickle.dumps(function)
        workers = self._workers = self._workers or self._connect()
        try:
            yield from self._gather(workers, pickled, items, singly)
        except workers.death_errors as error:
            self._release(kill=True)
            raise WorkerError(
                "A worker process died: it crashed, ran out of memory or was killed, or could not "
                "load its task. Use n_jobs=1 and no executor to see the fault in this process."
            ) from error
        except BaseException as error:
            for record in vars(error).pop(RECORDS, []):
                logs.deliver(record)
            self._release(kill=True)
            raise

    def _gather(
        self, workers: Workers, pickled: bytes, items: Sequence[Any], singly: bool
    ) -> Iterator[Any]:
        digest, log_levels = hashlib.sha256(pickled).digest(), logs.levels()
        workers.preload(digest, pickled)
        count = workers.capacity() if self._uses_all_workers else self._count
        results: dict[int, Any] = {}
        chunks, yielded = _chunks(len(items), len(items) if singly else count), 0
        running: dict[Future[Reply | None], slice] = {}

        def submit(chunk: slice, function: bytes | None) -> None:
            task = Task(digest, function, list(items[chunk]), log_levels, os.getpid())
            running[workers.submit(task)] = chunk

        while True:
            # One task per worker, so a resent task reaches the worker that lacked the function.
            for chunk in islice(chunks, count - len(running)):
                submit(chunk, None)
            while yielded in results:
                yield results.pop(yielded)
                yielded += 1
            if not running:
                return
            workers.check()
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                chunk = running.pop(future)
                if (reply := future.result()) is None:
                    submit(chunk, pickled)
                    continue
                results.update(enumerate(reply.results, start=chunk.start))
                for record in reply.records:
                    logs.deliver(record)

    def _connect(self) -> Workers:
        if self._executor is None:
            return LokyWorkers(self._count)
        if hasattr(self._executor, "scheduler_info"):
            from .cluster import DaskWorkers  # needs Dask

            return DaskWorkers(self._executor)
        return (PoolWorkers if isinstance(self._executor, Pool) else Workers)(self._executor)

    def _release(self, kill: bool) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            workers.close(kill)

    def close(self) -> None:
        """Stop the workers, once their last log records are delivered. A later call starts more."""
        self._release(kill=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def count_workers(n_jobs: int | None) -> int:
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs if n_jobs > 0 else max(1, loky.cpu_count() + 1 + n_jobs))


def _chunks(total: int, workers: int) -> Iterator[slice]:
    """Large slices first and small ones last: few messages, and the workers finish together."""
    start = 0
    while start < total:
        stop = start + math.ceil((total - start) / (2 * workers))
        yield slice(start, stop)
        start = stop


def in_blocks(
    function: Callable[[Integers], Result], rows: int, size: int, n_jobs: int | None
) -> list[Result]:
    """Apply `function` to each block of `size` row numbers, in `n_jobs` threads."""
    blocks = [np.arange(start, min(start + size, rows)) for start in range(0, rows, size)]
    threads = min(count_workers(n_jobs), len(blocks))
    if threads < 2:
        return list(map(function, blocks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, blocks))
