"""The `evoknn` command. It turns a user's mistake into one sentence."""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from io import TextIOWrapper

from .arguments import parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a name must not cost the result of a long run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Loaded late, since scikit-learn takes a second that --help should not cost.
        from ..evolution import WorkerError

        command = getattr(import_module(f".{arguments.command}", __package__), arguments.command)
        try:
            with warnings.catch_warnings():
                # Every fold of a comparison may give the same warning.
                tell_once = cache(partial(print, file=sys.stderr))
                warnings.showwarning = lambda text, *_: tell_once(f"evoknn: {text}")
                command(arguments)
            print(end="", flush=True)  # so that a closed pipe shows here
        except BrokenPipeError:  # as from `| head`; Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (ValueError, OSError, ImportError, WorkerError) as error:
            print(f"evoknn: {error}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        print("evoknn: interrupted.", file=sys.stderr)
        return 130
    return 0
