"""The fused engine: one interpreter, compiled once by numba, that runs any tree on vectors of rows.

`routines` and `assembly` turn a program into `instructions`. `scans` runs them on the
`interpreter`, which is written in `lanes`; only these, and what they import, need numba.
"""

from importlib.util import find_spec

from ..common import check_choice

__all__: list[str] = []


def choose_engine(engine: str) -> str:
    """Settle "auto" as "fused" or "numexpr"."""
    check_choice("engine", engine, ("auto", "numexpr", "fused"))
    installed = find_spec("numba") is not None
    if engine == "fused" and not installed:
        raise ImportError(
            "The fused engine needs numba: install it with pip install numba, or with evoknn's "
            "extra, pip install '.[fast]' in a clone."
        )
    return "fused" if installed and engine != "numexpr" else "numexpr"
