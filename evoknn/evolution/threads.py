"""Work through rows in blocks, on several cores. Both engines release Python's lock."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from .._common import Integers
from .parallel import count_workers

Result = TypeVar("Result")


def in_blocks(
    function: Callable[[Integers], Result], rows: int, size: int, n_jobs: int | None
) -> list[Result]:
    """`function` of each block's row numbers. The blocks do not depend on `n_jobs`."""
    blocks = [np.arange(start, min(start + size, rows)) for start in range(0, rows, size)]
    threads = min(count_workers(n_jobs), len(blocks))
    if threads < 2:
        return list(map(function, blocks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, blocks))
