"""What a fit may spend, where it runs, and how it ends early without losing its work."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self, TypeVar

from ..common import check_integer
from ..expression.kernels import single_threaded
from ..parallel.process_map import ProcessMap
from .checkpoint import Checkpoint
from .loop import Callback, Limits

Result = TypeVar("Result")

_SMALLEST_SAMPLE = 50


@dataclass
class Budget:
    """The size of a fit's searches, with its workers, its checkpoint and its clock.

    Use it in a `with` block. Ctrl-C in an `interruptible` stage ends only that stage, and the fit
    goes on to make a model of what it has. The block raises the interruption again as it ends.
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
        self._deadline = monotonic() + (math.inf if max_time is None else max_time)

    @property
    def seed(self) -> int:
        return self.checkpoint.seed

    @property
    def seconds_left(self) -> float:
        return 0 if self.interruption else max(0, self._deadline - monotonic())

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt as interruption:
            self.interruption = interruption

    def require(self, progress: Result | None) -> Result:
        """Give up if the fit was interrupted before there was anything to make a model of."""
        if not progress:
            raise self.interruption or AssertionError("Only an interruption leaves nothing.")
        return progress

    def finish(self, step: Callable[[], Result]) -> Result:
        """Run a short last step to its end, even if Ctrl-C comes meanwhile."""
        while True:
            with self.interruptible():
                return step()

    def __enter__(self) -> Self:
        self._open = ExitStack()
        for resource in self.checkpoint, self.workers, single_threaded():
            self._open.enter_context(resource)
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()
        if self.interruption:
            raise self.interruption
