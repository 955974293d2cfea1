"""What runs in a worker of `ProcessMap`."""

import logging
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Any, NamedTuple

import numexpr

from .logs import redirected

RECORDS = "_log_records"  # the attribute in which a task's exception carries its records
_KEPT_FUNCTIONS = 4


class Task(NamedTuple):
    digest: bytes  # of the pickled function
    pickled: bytes | None  # left out until a worker asks for it
    items: Sequence[tuple[Any, ...]]
    log_levels: dict[str, int]
    parent: int  # the id of the process that sent the task


class Reply(NamedTuple):
    results: list[Any]
    records: list[logging.LogRecord]


class _WorkerState(threading.local):
    def __init__(self) -> None:
        self.functions: dict[bytes, Callable[..., Any]] = {}
        self.log_queue: Any = None


_state = _WorkerState()


def start(log_queue: Any, parent: int) -> None:
    """Prepare a worker of our own pool."""
    _state.log_queue = log_queue
    numexpr.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops us
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def run(task: Task) -> Reply | None:
    """Apply the task's function to its items, or return None to ask for the function."""
    functions = _state.functions
    if task.digest not in functions:
        if task.pickled is None:
            return None
        if len(functions) >= _KEPT_FUNCTIONS:
            del functions[next(iter(functions))]
        functions[task.digest] = pickle.loads(task.pickled)

    # A user's pool has no queue to the parent, so its records travel with the results.
    # A worker that is only a thread shares its log handlers with others, so leave those alone.
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    is_thread = os.getpid() == task.parent or threading.current_thread() != threading.main_thread()
    queue: Any = _state.log_queue or records
    try:
        with nullcontext() if is_thread else redirected(queue, task.log_levels):
            results = [functions[task.digest](*arguments) for arguments in task.items]
    except Exception as error:
        if queue is not records:  # the parent will kill this worker, so its records must leave now
            _state.log_queue = None
            queue.close()
            queue.join_thread()
        vars(error)[RECORDS] = [records.get() for _ in range(records.qsize())]
        raise
    return Reply(results, [records.get() for _ in range(records.qsize())])
