"""Run the interpreter over all pairs of a query row and a reference row.

A table is a C-ordered array of shape (columns, rows). Its dtype sets the precision.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Integers
from .compiling import compiled
from .instructions import FARTHEST, Code
from .interpreter import LINES, copy_line, evaluate, lines_needed, load_queries, prepare
from .lanes import (
    BYTES,
    address,
    count,
    every,
    inlined,
    is_single,
    load,
    smaller,
    store,
    where,
    width,
    zeros,
)
from .nearest import add_within, exclude, keep_smallest, transpose

Table = NDArray[np.floating[Any]]

_STEPS_PER_CALL = 2**31  # instructions times pairs; Ctrl-C is only noticed between calls


def all_values(code: Code, queries: Floats, references: Floats) -> Floats:
    """The result for every pair, with shape (references, queries)."""
    found, program = _padded((references.shape[1],), queries), _with_memory(code, queries)
    for batch in _batches(queries, len(code.rows) * references.shape[1]):
        _all_values(*program, queries, references, *batch, found)
    return found[:, : queries.shape[1]]


def count_signs(code: Code, queries: Floats, references: Floats, split: int) -> Integers | None:
    """Count each reference's results >= 0 before query `split`, and from it on; None if NaN."""
    counts, program = np.zeros((references.shape[1], 2), np.intp), _with_memory(code, queries)
    return counts if _count_signs(*program, queries, references, split, counts) else None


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
) -> tuple[Table, Table] | None:
    """By bin, rank and query, the k smallest results, and if `traced` the references that gave
    them; or None if any result is NaN or negative. Of equal results the first comes first.
    Both arrays are of the tables' type, and have some spare places after the last query.

    A bin is the references from one of the `edges` to the next. `labels` are more columns of the
    queries and of the references: a pair that agrees in any of them is left out.
    If `mirrored`, the two tables are one, the bins cover it, and a result serves both of its rows.
    """
    bins = np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])
    found = _padded((1 + traced, len(edges) - 1, k), queries)
    best, places = found[0], found[1] if traced else found[0, :, :0]  # singles count to 2**24
    best.fill(np.inf)
    places.fill(0)
    references = np.require(references, requirements="W")  # numba would compile anew for read-only
    given = *_with_memory(code, queries), queries, references, *labels
    for batch in _batches(queries, len(code.rows) * len(bins)):
        if not _smallest_values(
            *given, *batch, edges[0], bins, mirrored, best, places, queries[:0]
        ):
            return None
    return best, places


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
    found = _padded((1, 2 + len(amounts)), queries)
    found.fill(0)
    limits, totals = found[:, :2], found[:, 2:]
    limits[0, :, : queries.shape[1]] = bounds
    references, amounts = (np.require(table, requirements="W") for table in (references, amounts))
    bins = np.zeros(span[1] - span[0], np.intp)
    given = *_with_memory(code, queries), queries, references, *labels
    for batch in _batches(queries, len(code.rows) * len(bins)):
        _smallest_values(*given, *batch, span[0], bins, False, limits, totals, amounts)
    return totals[0, :, : queries.shape[1]]


def _with_memory(code: Code, queries: Table) -> tuple[Floats, int, Table]:
    """The arguments of `prepare`."""
    return (
        code.rows,
        code.once,
        np.empty(lines_needed(code) * BYTES // queries.itemsize, queries.dtype),
    )


def _padded(shape: tuple[int, ...], queries: Table) -> NDArray[Any]:
    """An aligned array whose last axis has room for the queries, in whole lines.

    Their number is odd, or lines above one another would compete for one place in the cache.
    """
    lanes = BYTES // queries.itemsize
    shape = *shape, (math.ceil(queries.shape[1] / lanes) | 1) * lanes
    memory = np.empty(math.prod(shape) * queries.itemsize + BYTES, np.uint8)
    return np.ndarray(shape, queries.dtype, memory, -memory.ctypes.data % BYTES)


def _batches(queries: Table, steps_per_query: int) -> Iterator[tuple[int, int]]:
    lanes, total = BYTES // queries.itemsize, queries.shape[1]
    size = lanes * max(1, _STEPS_PER_CALL // (lanes * steps_per_query))
    return ((first, min(first + size, total)) for first in range(0, total, size))


@compiled
def _all_values(
    code: Any,
    once: int,
    memory: Any,
    queries: Any,
    references: Any,
    first: int,
    last: int,
    found: Any,
) -> None:
    machine, block, _ = prepare(code, once, memory)
    zero, stride = zeros(block), references.shape[1]
    for start in range(first, last, width(zero)):
        load_queries(machine, address(queries, 0), queries.shape[1], start)
        for top in range(0, stride, LINES):
            for line in range(evaluate(machine, address(references, top), stride, stride - top)):
                values = load(block, line * width(zero), zero)
                store(address(found, (top + line) * found.shape[1]), start, values)


@compiled
def _count_signs(
    code: Any, once: int, memory: Any, queries: Any, references: Any, split: int, counts: Any
) -> bool:
    machine, block, spare = prepare(code, once, memory)
    zero, stride, total = zeros(block), references.shape[1], queries.shape[1]
    for lane in range(width(zero)):
        spare[lane] = lane
    places = load(spare, 0, zero)
    for start in range(0, total, width(zero)):
        load_queries(machine, address(queries, 0), total, start)
        for top in range(0, stride, LINES):
            for line in range(evaluate(machine, address(references, top), stride, stride - top)):
                values = load(block, line * width(zero), zero)
                if not every(values == values):
                    return False
                reached = where(values >= 0.0, places, math.inf)
                before = count(reached < split - start)
                counts[top + line, 0] += before
                counts[top + line, 1] += count(reached < total - start) - before
    return True


@compiled
def _smallest_values(
    code: Any,
    once: int,
    memory: Any,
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
) -> bool:
    """With `amounts`, `best` holds bounds and `places` totals: one pass is compiled for both."""
    machine, block, spare = prepare(code, once, memory)
    zero, stride, total, high = zeros(block), references.shape[1], queries.shape[1], low + len(bins)
    lanes, padded = width(zero), best.shape[2]
    kept = address(best, 0), address(places, 0), places.size > 0, best.shape[1], padded
    for start in range(first, last, lanes):
        load_queries(machine, address(queries, 0), total, start)
        for top in range(start if mirrored else low, high, LINES):
            lines = evaluate(machine, address(references, top), stride, high - top)
            if not (is_single(zero) or _are_distances(block, lines)):
                return False
            for kind in range(len(query_labels)):
                copy_line(spare, address(query_labels, kind * total), total, start)
                theirs = address(reference_labels, kind * stride + top)
                exclude(block, lines, load(spare, 0, zero), theirs)
            for kind in range(len(amounts)):
                totals, own = (
                    address(places, kind * padded + start),
                    address(amounts, kind * stride + top),
                )
                add_within(totals, address(best, start), padded, block, lines, own)
            if not len(amounts):
                keep_smallest(kept, block, lines, address(bins, top - low), top, start)
            if mirrored:  # the square on the diagonal is whole, and needs no mirror image
                for corner in range(top + lanes * (top == start), top + lines, lanes):
                    transpose(address(block, (corner - top) * lanes), spare)
                    keep_smallest(kept, spare, lanes, address(bins, start), start, corner)
    return True


@inlined
def _are_distances(block: Any, lines: int) -> bool:
    """Whether no result is NaN or negative. Those that are infinite become `FARTHEST`."""
    zero = zeros(block)
    for line in range(lines):
        values = load(block, line * width(zero), zero)
        if not every(values >= 0.0):
            return False
        store(block, line * width(zero), smaller(values, FARTHEST))
    return True
