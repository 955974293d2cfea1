"""A Dask cluster as the workers of `ProcessMap`."""

import pickle
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from uuid import uuid4

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from . import worker
from .pools import Workers


class _FunctionPlugin(WorkerPlugin):
    """Carries the pickled function to every Dask worker, including those that join later.

    `Client.scatter` would lose it when a worker dies, and send all tasks to the first to hold it.
    """

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled


class DaskWorkers(Workers):
    """A user's `Client`. Its scheduler runs a lost worker's tasks again."""

    death_errors = (BrokenExecutor, KilledWorker)

    def __init__(self, client: Client) -> None:
        if client.status in ("closing", "closed"):
            raise ValueError("executor is a Dask Client that has been closed.")
        super().__init__(client.get_executor(pure=False))
        self.client, self.digest, self.plugin = client, b"", ""

    def capacity(self) -> int:
        return int(sum(self.client.nthreads().values())) or 1

    def preload(self, digest: bytes, pickled: bytes) -> None:
        if digest != self.digest:
            self._remove_plugin()
            self.digest, self.plugin = digest, f"evoknn-{uuid4().hex}"
            with suppress(OSError):  # a worker was lost meanwhile; any that lacks it will ask
                self.client.register_plugin(_FunctionPlugin(pickled), name=self.plugin)

    def submit(self, task: worker.Task) -> Future[worker.Reply | None]:
        # As bytes, since Dask would search the task's lists and tuples for tasks of its own.
        future: Future[worker.Reply | None] = self.executor.submit(
            _run, self.plugin, cloudpickle.dumps(task)
        )
        return future

    def close(self, kill: bool) -> None:
        self.executor.shutdown(wait=False)  # which cancels what is left of our tasks
        self._remove_plugin()

    def _remove_plugin(self) -> None:
        if self.plugin and self.client.status == "running":
            with suppress(OSError, KeyError, ValueError):  # a worker is lost, or never had it
                self.client.unregister_worker_plugin(self.plugin)


def _run(plugin: str, message: bytes) -> worker.Reply | None:
    task, function = pickle.loads(message), get_worker().plugins.get(plugin)
    return worker.run(task if function is None else task._replace(pickled=function.pickled))
