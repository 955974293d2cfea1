"""The interpreter's memory: decoded instructions, a tile of query rows, and slots for results."""

from typing import Any

import numpy as np

from .instructions import Op, Source
from .lanes import ALIGNMENT, address, inlined, load, store, width, zeros


@inlined
def aligned(size: int, like: Any) -> Any:
    memory = np.empty(size + ALIGNMENT, like.dtype)
    return memory[(-np.intp(memory.ctypes.data) % ALIGNMENT) // memory.itemsize :]


@inlined
def prepare(code: Any, queries: Any) -> Any:
    """The pointers that `evaluate` takes, the columns used, the tile, and all that to `hold`."""
    steps, numbers = np.empty(3 * len(code), np.intp), np.empty(len(code), queries.dtype)
    used = np.zeros(len(queries), np.bool_)
    low = high = 0
    for step in range(len(code)):
        op, source, index = int(code[step, 0]), int(code[step, 1]), int(code[step, 2])
        steps[3 * step], steps[3 * step + 1], steps[3 * step + 2] = op, source, index
        numbers[step] = code[step, 3]
        if op == Op.STORE:
            low, high = min(low, index), max(high, index)
        elif source in (Source.DIFFERENCE.value, Source.QUERY.value):
            used[index] = True
        elif source in (Source.SPLIT_DIFFERENCE.value, Source.FAR_DIFFERENCE.value):
            used[index] = used[index + 1] = True
    lanes = width(zeros(queries))
    tile = aligned(len(queries) * lanes, queries)
    slots = aligned((high - low + 3) * lanes, queries)  # the first two are spare
    machine = (
        address(steps, 0),
        address(numbers, 0),
        len(code),
        address(tile, 0),
        address(slots, (2 - low) * lanes),
        address(slots, 0),
    )
    return machine, used, tile, (steps, numbers, tile, slots)


@inlined
def hold(memory: Any) -> bool:
    """numba frees an array after its last mention, whatever still points into it.

    So a scan ends with `return hold(memory)`. That is True, which is how it reports success.
    """
    return len(memory[0]) > 0


@inlined
def fill(tile: Any, used: Any, table: Any, first: int) -> None:
    """Copy a tile's worth of the `used` columns. Spare lanes repeat the last row."""
    zero, rows = zeros(table), table.shape[1]
    lanes = width(zero)
    for column in range(len(used)):
        if used[column] and first + lanes <= rows:
            store(
                address(tile, 0), column * lanes, load(address(table, column * rows), first, zero)
            )
        elif used[column]:
            for lane in range(lanes):
                tile[column * lanes + lane] = table[column, min(first + lane, rows - 1)]
