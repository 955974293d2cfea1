"""Run the interpreter over all pairs of a query row and a reference row.

A table is a C-ordered array of shape (columns, rows). Its dtype sets the precision.
"""

import hashlib
import math
import pickletools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ..common import Floats, Integers
from .elementary import is_single, larger, smaller
from .instructions import FARTHEST, Code
from .interpreter import aligned, evaluate, fill, hold, prepare
from .lanes import (
    ALIGNMENT,
    BYTES,
    address,
    count,
    every,
    inlined,
    load,
    spread,
    store,
    transpose_block,
    where,
    width,
    zeros,
)

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCES).hexdigest()[:12]
_cache_folders: set[Path] = set()


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and cache the result on disk."""
    # numba's cache misses changes to the other files, so put a hash of them all in its name.
    function.__qualname__ += "_" + _SOURCE_HASH
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher.enable_caching()
        _cache_folders.add(Path(dispatcher.stats.cache_path))
    compile_and_save = dispatcher.compile

    def compile_even_if_disk_is_full(signature: Any) -> Any:
        with suppress(OSError):
            return compile_and_save(signature)
        return compile_and_save(signature)  # finds the code in memory, and saves nothing

    dispatcher.compile = compile_even_if_disk_is_full
    return dispatcher  # type: ignore[no-any-return]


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


Table = NDArray[np.floating[Any]]

_STEPS_PER_CALL = 2**31  # instructions times pairs; Ctrl-C is only noticed between calls


def all_values(code: Code, queries: Floats, references: Floats) -> Floats:
    """The result for every pair, with shape (references, queries)."""
    found = _padded((references.shape[1],), queries)
    for batch in _batches(found, len(code.rows) * references.shape[1]):
        _all_values(*code, queries, references, *batch, found)
    return found[:, : queries.shape[1]]


def count_signs(code: Code, queries: Floats, references: Floats, split: int) -> Integers | None:
    """Count each reference's results >= 0 before query `split`, and from it on; None if NaN."""
    counts = np.zeros((references.shape[1], 2), dtype=np.intp)
    return counts if _count_signs(*code, queries, references, split, counts) else None


def smallest_values(
    code: Code,
    queries: Table,
    references: Table,
    *,
    edges: Integers,
    labels: tuple[Table, Table],
    k: int,
    mirrored: bool,
    traced: bool,
) -> tuple[Table, Integers] | None:
    """By bin, rank and query, the k smallest results, and if `traced` the references that gave
    them; or None if any result is NaN or negative. Of equal results the first comes first.

    A bin is the references from one of the `edges` to the next. `labels` are more columns of the
    queries and of the references: a pair that agrees in any of them is left out.
    If `mirrored`, the two tables are one, the bins cover it, and a result serves both of its rows.
    """
    bins = np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])
    best = _padded((len(edges) - 1, k), queries)
    best.fill(np.inf)
    places = _padded((len(edges) - 1, k if traced else 0), queries)  # singles count to 2**24
    places.fill(0)
    for batch in _batches(best, len(code.rows) * len(bins)):
        tables, found = (queries, references, *labels), (best, places, references[:0])
        if not _smallest_values(code.rows, *tables, *batch, edges[0], bins, mirrored, *found):
            return None
    return best[:, :, : queries.shape[1]], places[:, :, : queries.shape[1]].astype(np.intp)


def totals_within(
    code: Code,
    queries: Table,
    references: Table,
    *,
    span: tuple[int, int],
    labels: tuple[Table, Table],
    bounds: Table,
    amounts: Table,
) -> Table:
    """By kind of amount and query, the sum over the references whose result is within its bounds.

    `bounds` has each query's lowest and highest result. Only the references in `span` count.
    """
    limits, totals = _padded((1, 2), queries), _padded((1, len(amounts)), queries)
    limits.fill(0)
    totals.fill(0)
    limits[0, :, : queries.shape[1]] = bounds
    bins = np.zeros(span[1] - span[0], np.intp)
    for batch in _batches(limits, len(code.rows) * len(bins)):
        tables, found = (queries, references, *labels), (limits, totals, amounts)
        _smallest_values(code.rows, *tables, *batch, span[0], bins, False, *found)
    return totals[0, :, : queries.shape[1]]


def _padded(shape: tuple[int, ...], queries: Table) -> NDArray[Any]:
    """An aligned array whose last axis has room for the queries, in whole tiles."""
    line = math.ceil(queries.shape[1] * queries.itemsize / BYTES) * BYTES
    size = math.prod(shape) * line
    memory = np.empty(size + ALIGNMENT, dtype=np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return (
        memory[start : start + size].view(queries.dtype).reshape(*shape, line // queries.itemsize)
    )


def _batches(padded: NDArray[Any], steps_per_query: int) -> Iterator[tuple[int, int]]:
    lanes, total = BYTES // padded.itemsize, padded.shape[-1]
    size = lanes * max(1, _STEPS_PER_CALL // (lanes * steps_per_query))
    return ((first, min(first + size, total)) for first in range(0, total, size))


@compiled
def _all_values(
    code: Any, once: int, queries: Any, references: Any, first: int, last: int, found: Any
) -> Any:
    zero, stride = zeros(queries), references.shape[1]
    machine, used, tile, memory = prepare(code, queries)
    for start in range(first, last, width(zero)):
        fill(tile, used, queries, start)
        for row in range(stride):
            values = evaluate(machine, once if row else 0, address(references, row), stride, zero)
            store(address(found, row * found.shape[1]), start, values)
    return hold(memory)


@compiled
def _count_signs(
    code: Any, once: int, queries: Any, references: Any, split: int, counts: Any
) -> Any:
    zero, stride, total = zeros(queries), references.shape[1], queries.shape[1]
    machine, used, tile, memory = prepare(code, queries)
    places = np.arange(float(width(zero)))
    for start in range(0, total, width(zero)):
        fill(tile, used, queries, start)
        for row in range(stride):
            values = evaluate(machine, once if row else 0, address(references, row), stride, zero)
            if not every(values == values):
                return False
            reached = where(values >= 0.0, load(address(places, 0), 0, zero), math.inf)
            before = count(reached < split - start)
            counts[row, 0] += before
            counts[row, 1] += count(reached < total - start) - before
    return hold(memory)


@compiled
def _smallest_values(
    code: Any,
    queries: Any,
    references: Any,
    query_labels: Any,
    reference_labels: Any,
    first: int,
    last: int,
    low: int,
    bins: Any,
    mirrored: bool,
    best: Any,
    places: Any,
    amounts: Any,
) -> Any:
    """With `amounts`, `best` holds bounds and `places` totals: one pass is compiled for both."""
    zero, stride, high = zeros(best), references.shape[1], low + len(bins)
    lanes, k, padded = width(zero), best.shape[1], best.shape[2]
    kept = address(best, 0), address(places, 0), places.size > 0, k, padded
    machine, used, tile, memory = prepare(code, queries)
    kinds = np.ones(len(query_labels), np.bool_)
    labels = aligned(len(kinds) * lanes, best)
    square, flipped = aligned(lanes * lanes, best), aligned(lanes * lanes, best)
    for start in range(first, last, lanes):
        fill(tile, used, queries, start)
        fill(labels, kinds, query_labels, start)
        for row in range(start if mirrored else low, high):
            values = evaluate(machine, 0, address(references, row), stride, zero)
            if not is_single(zero):
                if not every(values >= 0.0):
                    return False
                values = smaller(values, spread(FARTHEST, values))
            for kind in range(len(kinds)):
                same = load(address(labels, 0), kind * lanes, zero) == reference_labels[kind, row]
                values = where(same, math.inf, values)
            if len(amounts):
                _add_up(kept, start, values, amounts, row)
                continue
            _insert(kept, bins[row - low] * k * padded + start, values, row)
            if mirrored and row >= start + lanes:  # the square on the diagonal is whole
                store(address(square, 0), row % lanes * lanes, values)
                if row % lanes == lanes - 1 or row == high - 1:
                    _transpose(address(square, 0), address(flipped, 0), lanes, best.itemsize)
                    for lane in range(lanes):
                        at = bins[start + lane] * k * padded + row - row % lanes
                        values = load(address(flipped, 0), lane * lanes, zero)
                        _insert(kept, at, values, start + lane)
    return hold(memory)


@inlined
def _insert(kept: Any, at: int, values: Any, row: int) -> None:
    """Put each lane's value, which came from `row`, among that lane's k sorted ones."""
    best, places, traced, k, stride = kept
    last = at + (k - 1) * stride
    if every(load(best, last, values) <= values):
        return
    if not traced:
        for rank in range(at, last + 1, stride):
            others = load(best, rank, values)
            store(best, rank, smaller(values, others))
            values = larger(values, others)
        return
    # With positions to move too, it pays to start from the back and stop early.
    rows, rank = spread(row, values), last
    while rank > at and not every(load(best, rank - stride, values) <= values):
        before, others = load(best, rank - stride, values), load(best, rank, values)
        own = where(values < others, rows, load(places, rank, values))
        store(places, rank, where(values < before, load(places, rank - stride, values), own))
        store(best, rank, smaller(larger(values, before), others))
        rank -= stride
    others = load(best, rank, values)
    store(places, rank, where(values < others, rows, load(places, rank, values)))
    store(best, rank, smaller(values, others))


@inlined
def _add_up(kept: Any, start: int, values: Any, amounts: Any, row: int) -> None:
    """Add `row`'s amounts to the totals of each lane whose value lies within its two bounds."""
    bounds, totals, _, _, stride = kept
    inside = where(values >= load(bounds, start, values), values, math.inf)
    inside = inside <= load(bounds, start + stride, values)
    for kind in range(len(amounts)):
        total = load(totals, start + kind * stride, values)
        store(totals, start + kind * stride, where(inside, total + amounts[kind, row], total))


@inlined
def _transpose(source: Any, target: Any, side: int, itemsize: int) -> None:
    for i in range(0, side, ALIGNMENT // itemsize):
        for j in range(0, side, ALIGNMENT // itemsize):
            transpose_block(address(source, i * side + j), address(target, j * side + i))
