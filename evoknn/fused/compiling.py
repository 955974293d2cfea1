"""Compile the engine's entry points on first use, and keep the result on disk."""

import hashlib
import logging
import multiprocessing
import pickletools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event

logger = logging.getLogger(__package__)  # whose filter lets one notice through

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCES).hexdigest()[:12]
_cache_folders: set[Path] = set()


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and cache the result on disk."""
    # numba's cache misses changes to the other files, so put a hash of them all in its name.
    function.__qualname__ += "_" + _SOURCE_HASH
    dispatcher: Any = njit(
        nogil=True, error_model="numpy", no_rewrites=True, no_cfunc_wrapper=True
    )(function)
    cure = "set NUMBA_CACHE_DIR to a writable folder to keep the result"
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher.enable_caching()
        _cache_folders.add(Path(dispatcher.stats.cache_path))
        cure = "later runs will reuse it"
    compile_and_save = dispatcher.compile

    def compile_even_if_disk_is_full(signature: Any) -> Any:
        with event.install_listener("numba:compile", _Notice(dispatcher, cure)), suppress(OSError):
            return compile_and_save(signature)
        return compile_and_save(signature)  # finds the code in memory, and saves nothing

    dispatcher.compile = compile_even_if_disk_is_full
    return dispatcher  # type: ignore[no-any-return]


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait. numba calls it only when the cache lacks the code."""

    def __init__(self, dispatcher: Any, cure: str) -> None:
        self.dispatcher, self.cure = dispatcher, cure

    def on_start(self, started: Any) -> None:
        # Our own workers send their records to the parent. Any others would each print theirs.
        is_heard = multiprocessing.parent_process() is None or logger.hasHandlers()
        if started.data["dispatcher"] is self.dispatcher and is_heard:
            logger.warning("Compiling evoknn's fused engine takes some seconds; %s.", self.cure)

    def on_end(self, ended: Any) -> None:
        pass


def damaged_cache_folder() -> Path | None:
    """The folder of any cache file of ours that is unreadable, or is not made of whole pickles."""
    for folder in _cache_folders:
        for path in folder.glob(f"*_{_SOURCE_HASH}-*.nb[ic]"):
            try:
                with path.open("rb") as file:
                    for _ in range(2 if path.suffix == ".nbi" else 1):  # an index has a header
                        list(pickletools.genops(file))  # parses without running anything
            except (OSError, ValueError, MemoryError):
                return folder
    return None
