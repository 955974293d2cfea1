"""Put off errors and Ctrl-C until a command has kept what it can."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any


@contextmanager
def putting_off_faults(of_streams_too: bool) -> Iterator[list[BaseException]]:
    """Yield a list for faults. As the block ends, the last is raised and the others are told."""
    faults: list[BaseException] = []
    with ExitStack() as stack:
        if of_streams_too and sys.stdout and sys.stderr:
            stack.enter_context(redirect_stdout(_Unfailing(sys.stdout, faults)))
            stack.enter_context(redirect_stderr(_Unfailing(sys.stderr, faults)))
        stack.enter_context(noting(faults))
        yield faults
    faults.sort(key=lambda fault: not isinstance(fault, BrokenPipeError))
    for fault in faults[:-1]:
        if not isinstance(fault, KeyboardInterrupt | BrokenPipeError):
            print(f"evoknn: {fault}", file=sys.stderr)
    if faults:
        raise faults[-1]


@contextmanager
def noting(faults: list[BaseException]) -> Iterator[None]:
    """Add an error or Ctrl-C to the `faults`, and go on after the block."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as fault:
        faults.append(fault)


@dataclass
class _Unfailing:
    """A stream that falls silent when it breaks, as after `| head`, so that files get written."""

    stream: Any
    faults: list[BaseException]
    is_broken: bool = False

    def write(self, text: str) -> int:
        try:
            if not self.is_broken:
                self.stream.write(text)
                self.stream.flush()
        except OSError as fault:
            self.is_broken = True
            self.faults.append(fault)
        return len(text)

    def flush(self) -> None:
        """`write` has done it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
