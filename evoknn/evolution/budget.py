"""What a fit may spend, where it runs, and how it ends early without losing its work."""

import math
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self, TypeVar

from ..common import check_integer
from ..expression.kernels import single_threaded
from ..parallel.process_map import ProcessMap, WorkerError
from .checkpoint import Checkpoint
from .loop import Callback, Limits
from .progress import progress_bar

Result = TypeVar("Result")

_SMALLEST_SAMPLE = 50
_SEARCH_SHARE = 0.8  # of `max_time`; the rest is for making the model
_OVERTIME_SECONDS = 1.0


class OutOfTime(Exception):
    """Ends a stage of a fit, and not the fit."""


@contextmanager
def on_ctrl_c(handle: Callable[[], None]) -> Iterator[None]:
    """Call `handle` in place of raising KeyboardInterrupt, unless someone else has a handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Budget:
    """The size of a fit's searches, with its workers, its checkpoint and its clock.

    Use it in a `with` block, and do the long work in `interruptible` stages. Ctrl-C, a dead worker
    or the end of the time ends only the stage, and the fit goes on to make a model of what it has.
    Once a stage has run, Ctrl-C between stages waits. The block raises the interruption as it ends.
    """

    population_size: int
    limits: Limits
    sample_size: int | None
    checkpoint: Checkpoint
    selection: Any = "tournament"
    callbacks: Sequence[Callback] = ()
    verbose: bool = False
    workers: ProcessMap = field(default_factory=ProcessMap)
    interruption: BaseException | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        check_integer("population_size", self.population_size, 2)
        if self.sample_size is not None:
            name = "sample_size, unless None for every row,"
            check_integer(name, self.sample_size, _SMALLEST_SAMPLE)
        max_time = self.limits.max_time
        self.began = monotonic()
        self._deadline = self.began + (math.inf if max_time is None else _SEARCH_SHARE * max_time)
        self._holds_ctrl_c = False

    @property
    def seed(self) -> int:
        return self.checkpoint.seed

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - monotonic())

    @property
    def seconds_spent(self) -> float:
        return monotonic() - self.began

    def check_time(self) -> None:
        if not self.seconds_left:
            raise OutOfTime

    def allow_overtime(self) -> None:
        """Give a last, short stage a little time, however the fit has fared."""
        reserve = 0 if self.interruption else (1 - _SEARCH_SHARE) * (self.limits.max_time or 0)
        extra = max(_OVERTIME_SECONDS, reserve / 2)
        self._deadline = max(self._deadline, monotonic() + extra)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            self._holds_ctrl_c = False
            yield
        except OutOfTime:
            pass
        except (KeyboardInterrupt, WorkerError) as interruption:
            self._interrupt(interruption)
        finally:
            self._holds_ctrl_c = True

    def _interrupt(self, interruption: BaseException) -> None:
        self.interruption, self._deadline = self.interruption or interruption, -math.inf

    def _hear_ctrl_c(self) -> None:
        if not self._holds_ctrl_c:
            self._holds_ctrl_c = True  # a second one must not break into the handling of the first
            raise KeyboardInterrupt
        self._interrupt(KeyboardInterrupt())

    def steps(
        self, results: Iterable[Result], stage: str, unit: str, total: int | None = None
    ) -> Iterator[Result]:
        """Pass on the results of a stage, showing progress, for as long as there is time."""
        total = len(results) if isinstance(results, Sized) else total
        with progress_bar(stage, unit, self.verbose, total) as show:
            for done, result in enumerate(results, start=1):
                yield result
                show(done)
                if done != total:
                    self.check_time()

    def map(self, function: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        """The workers' results in order, for as long as there is time; but at least one."""
        with closing(self.workers.stream(function, list(zip(items)), singly=False)) as results:
            for done, result in enumerate(results, start=1):
                yield result
                if done < len(items):
                    self.check_time()

    def require(self, progress: Result | None) -> Result:
        """Give up if the fit was interrupted before there was anything to make a model of."""
        if not progress:
            raise self.interruption or AssertionError("Only an interruption leaves nothing.")
        return progress

    def finish(self, step: Callable[[], Result]) -> Result:
        """Run a short last step to its end, even if Ctrl-C comes meanwhile."""
        while True:
            try:
                return step()
            except KeyboardInterrupt as interruption:  # only where another's handler raises it
                self._interrupt(interruption)

    def __enter__(self) -> Self:
        self._open = ExitStack()
        resources: list[Any] = [self.checkpoint, self.workers, single_threaded()]
        for resource in on_ctrl_c(self._hear_ctrl_c), *resources:
            self._open.enter_context(resource)
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()
        if self.interruption:
            raise self.interruption
