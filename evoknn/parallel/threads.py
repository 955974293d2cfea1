"""Keep linear algebra on one thread, so that a model does not depend on the number of cores."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    """Sums round differently on more threads, and our matrices are too small to gain from them.

    The limit holds for the whole process. So set it around a pool of threads as well as in each,
    or they could undo one another.
    """
    return _libraries().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


@cache
def _libraries() -> Any:
    """Finding them takes milliseconds. NumPy's, which is the one that counts, is loaded by now."""
    return ThreadpoolController()
