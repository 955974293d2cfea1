"""Compile an entry point once for all processes, where there is a folder to keep it in."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def compiled(function: Function) -> Function:
    # numba notices changes to the function's own file only, but names its cache after the function.
    function.__qualname__ += "_" + hashlib.sha256(_SOURCES).hexdigest()[:12]
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher.enable_caching()
    return dispatcher  # type: ignore[no-any-return]
