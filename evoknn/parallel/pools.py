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


class Workers:
    """A user's `concurrent.futures` executor, which stays theirs to shut down."""

    fatal: tuple[type[Exception], ...] = (BrokenExecutor,)  # what a worker's death is raised as

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def capacity(self) -> int:
        """How many tasks to hold at once, unless the user says."""
        return int(loky.cpu_count())

    def offer(self, digest: bytes, pickled: bytes) -> None:
        """Hear of the function that the next tasks will run. Most workers ask for it themselves."""

    def submit(self, task: worker.Task) -> Future[worker.Reply | None]:
        future: Future[worker.Reply | None] = self.executor.submit(worker.run, task)
        return future

    def check(self) -> None:
        """Raise if a worker has died unnoticed. Executors notice for themselves."""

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
        fine = (None, 0) if self.executor._maxtasksperchild else (None,)  # 0 is then a retirement
        if any(process.exitcode not in fine for process in self.processes):
            raise BrokenExecutor("A process of the pool ended abruptly.")


class OwnWorkers(Workers):
    """A loky pool: unlike the standard ones, it needs no `__main__` guard and suits notebooks."""

    def __init__(self, count: int) -> None:
        context = get_context("loky")
        self.logs = Receiver(context)
        super().__init__(
            loky.ProcessPoolExecutor(
                count,
                context=context,
                initializer=worker.start,
                initargs=(self.logs.queue, os.getpid()),
            )
        )

    def close(self, kill: bool) -> None:
        queues = [self.executor._call_queue, self.logs.queue]
        self.executor.shutdown(kill_workers=kill)
        self.logs.finish()
        # loky does not wait for its queues' threads, and an exit that overtakes one warns.
        for queue in queues:
            if queue._thread is not None and not kill:
                queue._thread.join(1)
