"""The fused engine: one interpreter, compiled once by numba, that runs any tree on many rows.

It is "fused" because it picks the nearest neighbours as it computes, and stores no distance matrix.
`assembly` translates a tree's program into `instructions`, and `scans` runs the `interpreter` on
them for all pairs of rows. `lanes` and `elementary` are the interpreter's SIMD arithmetic.
Only `assembly` and `instructions` can be imported without numba.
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
