"""The kinds of pool that `ProcessMap` can run on, each behind `submit` and `close`."""

import multiprocessing
import os
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.pool import Pool
from typing import Any

import loky
from loky.backend import get_context

from . import worker
from .logs import Receiver

_LEAK = "LOKY_MAX_MEMORY_LEAK_SIZE"


class Workers:
    """The base of all pools: a user's `concurrent.futures` executor, which we never shut down."""

    death_errors: tuple[type[Exception], ...] = (BrokenExecutor,)  # raised when a worker dies

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def capacity(self) -> int:
        """How many tasks to run at once if `n_jobs` is not given."""
        return int(loky.cpu_count())

    def preload(self, digest: bytes, pickled: bytes) -> None:
        """Send the function ahead of its tasks. By default, each worker asks for it instead."""

    def submit(self, task: worker.Task) -> Future[worker.Reply | None]:
        future: Future[worker.Reply | None] = self.executor.submit(worker.run, task)
        return future

    def check(self) -> None:
        """Raise if a worker has died. Only pools that cannot detect this need it."""

    def close(self, kill: bool) -> None:
        pass


class PoolWorkers(Workers):
    """A user's `multiprocessing.Pool`, which waits for ever for the result of a dead worker."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self.processes: set[multiprocessing.process.BaseProcess] = set()

    def submit(self, task: worker.Task) -> Future[worker.Reply | None]:
        self.check()
        future: Future[worker.Reply | None] = Future()
        future.set_running_or_notify_cancel()
        self.executor.apply_async(worker.run, (task,), {}, future.set_result, future.set_exception)
        return future

    def check(self) -> None:
        self.processes.update(self.executor._pool)  # the pool has no public list of its workers
        normal_exits = (None, 0) if self.executor._maxtasksperchild else (None,)
        if any(process.exitcode not in normal_exits for process in self.processes):
            raise BrokenExecutor("A process of the pool ended abruptly.")


class LokyWorkers(Workers):
    """Our own pool, from loky, which needs no `__main__` guard and works in notebooks."""

    def __init__(self, count: int) -> None:
        context = get_context("loky")
        self.logs = Receiver(context)
        super().__init__(
            loky.ProcessPoolExecutor(
                count,
                context=context,
                initializer=worker.start,
                initargs=(self.logs.queue, os.getpid()),
                # loky would take our caches for a leak at 300 MB, and restart the worker.
                env={_LEAK: os.environ.get(_LEAK, "2e9")},
            )
        )

    def close(self, kill: bool) -> None:
        queues = [self.executor._call_queue, self.logs.queue]
        self.executor.shutdown(kill_workers=kill)
        self.logs.finish()
        # loky does not wait for its queues' threads, and Python warns if it exits before they do.
        for queue in queues:
            if queue._thread is not None and not kill:
                queue._thread.join(1)
