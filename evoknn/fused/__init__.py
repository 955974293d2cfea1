"""The fused engine: one interpreter, compiled once by numba, that runs any tree on many rows.

It is "fused" because it picks the nearest neighbours as it computes, and stores no distance matrix.
`assembly` translates a tree's program into `instructions`, and `scans` runs the `interpreter` on
them for all pairs of rows. `nearest` keeps the smallest results. `lanes` and `elementary` are the
SIMD arithmetic, and `compiling` turns it all into machine code.
Only `assembly` and `instructions` can be imported without numba.
"""

import logging
import warnings
from functools import cache
from importlib.util import find_spec

from ..common import check_choice
from ..expression.program import calls_python
from ..expression.trees import Nodes

__all__: list[str] = []


class _Once(logging.Filter):
    """Passes one notice of compiling, though this process and each worker may log theirs."""

    has_passed = False

    def filter(self, record: logging.LogRecord) -> bool:
        is_first, self.has_passed = not self.has_passed, True
        return is_first


logging.getLogger(__name__).addFilter(_Once())


class _AutoFused(str):
    """The answer "fused" to "auto". A worker that is sent it may still fall back on numexpr."""


def runs_fused(engine: str, tree: Nodes) -> bool:
    """The fused engine runs only templates, so a Python function leaves its tree to numexpr."""
    return choose_engine(engine) == "fused" and not calls_python(tree)


def choose_engine(engine: str) -> str:
    """The engine that will run: "fused" or "numexpr". "auto" is fused wherever numba works."""
    check_choice("engine", engine, ("auto", "numexpr", "fused"))
    if engine == "numexpr":
        return engine
    if engine == "auto" or isinstance(engine, _AutoFused):
        return _automatic_engine()
    if find_spec("numba") is None:
        raise ImportError(
            "The fused engine needs numba: install it with pip install numba, or with evoknn's "
            "extra, pip install '.[fast]' in a clone."
        )
    if fault := _numba_fault():
        raise ImportError(f'The fused engine cannot run: {fault}. Or use engine="numexpr".')
    return engine


@cache
def _automatic_engine() -> str:
    if find_spec("numba") is None:
        return "numexpr"
    if fault := _numba_fault():
        warnings.warn(f"Using numexpr instead of the faster fused engine: {fault}.", stacklevel=3)
        return "numexpr"
    return _AutoFused("fused")


@cache
def _numba_fault() -> str:
    """Why the installed numba is unusable and what to do, or "". This compiles nothing."""
    try:
        from numba import config

        if config.DISABLE_JIT:
            return "numba is disabled, so unset NUMBA_DISABLE_JIT"
        from . import scans  # noqa: F401
        from .compiling import damaged_cache_folder
    except Exception as error:  # a broken install can raise anything
        return f"numba fails to load ({type(error).__name__}: {error}), so reinstall it"
    if folder := damaged_cache_folder():
        return f"numba's cache is damaged, so delete the .nbi and .nbc files in {folder}"
    return ""
