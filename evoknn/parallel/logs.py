"""Carry workers' log records to the parent's handlers, leaving its logging set-up alone."""

import logging
import multiprocessing
import pickle
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import QueueHandler
from typing import Any

from multiprocessing_logging import MultiProcessingHandler

_DRAIN_TIMEOUT = 2.0  # seconds; a worker that died while logging blocks the queue for ever


def deliver(record: logging.LogRecord) -> None:
    """Handle a worker's record as if it had been logged here."""
    logger = logging.getLogger(record.name)
    if logger.isEnabledFor(record.levelno):
        logger.handle(record)


def levels() -> dict[str, int]:
    return {logger.name: logger.level for logger in _loggers() if logger.level or not logger.parent}


@contextmanager
def redirected(queue: Any, parent_levels: Mapping[str, int]) -> Iterator[None]:
    """In a worker, send records only to `queue`: handlers inherited by fork would repeat them."""
    for name in parent_levels:
        logging.getLogger(name)
    saved = [(logger, logger.handlers, logger.propagate, logger.level) for logger in _loggers()]
    for logger, _, _, level in saved:
        _configure(logger, [], True, parent_levels.get(logger.name, level))
    logging.root.handlers = [_Sender(queue)]
    try:
        yield
    finally:
        for settings in saved:
            _configure(*settings)


class _Sender(QueueHandler):
    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        copy: logging.LogRecord = super().prepare(record)
        for name, value in vars(copy).items():
            try:
                pickle.dumps(value)
            except Exception:  # `extra` may hold anything, and a log call must not end a run
                setattr(copy, name, repr(value))
        return copy


def _configure(
    logger: logging.Logger, handlers: list[logging.Handler], propagate: bool, level: int
) -> None:
    logger.handlers, logger.propagate = handlers, propagate
    if logger.level != level:  # setLevel visits every logger
        logger.setLevel(level)


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]


class Receiver(MultiProcessingHandler):
    """Delivers the records that workers put on `queue`. It is attached to no logger.

    `install_mp_handler` is no use here: it insists on fork, and replaces the user's handlers.
    """

    def __init__(self, context: Any) -> None:
        self._delivery = _Delivery()
        self._queue = context.Queue()
        method = multiprocessing.get_start_method(allow_none=True)
        super().__init__("evoknn-worker-logs", self._delivery)
        # The base class's queue set the global start method as a side effect, so restore it.
        multiprocessing.set_start_method(method, force=True)

    @property
    def queue(self) -> Any:
        return self._queue

    @queue.setter
    def queue(self, default: Any) -> None:
        default.close()  # discard the base class's queue, which loky's workers cannot inherit

    def finish(self) -> None:
        """Deliver what the workers, which have exited, left on the queue."""
        self.queue.cancel_join_thread()
        self.queue.put(None)
        seen = -1
        while seen < self._delivery.count:
            seen = self._delivery.count
            if self._delivery.finished.wait(_DRAIN_TIMEOUT):
                break
        self.close()


class _Delivery(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.finished = threading.Event()

    def emit(self, record: logging.LogRecord | None) -> None:
        if record is None:
            self.finished.set()
            raise EOFError  # ends the receiving thread, whose own test of the queue fails on macOS
        self.count += 1
        deliver(record)
