"""Keep what a scan needs of each block of results: the smallest, or a total within bounds.

What is kept lies in lines too, one above another and `stride` apart, with a lane for each query.
"""

import math
from typing import Any

from .lanes import (
    BYTES,
    SIDE_BYTES,
    address,
    bits,
    count,
    inlined,
    larger,
    load,
    lowest_bit,
    smaller,
    spread,
    store,
    transpose_square,
    where,
    width,
    zeros,
)

_RANKS_PER_LANE = 5  # moving this many ranks in all lanes costs about as much as one lane alone


@inlined
def exclude(block: Any, lines: int, ours: Any, theirs: Any) -> None:
    """Put at infinity each pair whose labels agree. `ours` is a line, and `theirs` a column."""
    for line in range(lines):
        at = line * width(ours)
        store(block, at, where(ours == theirs[line], math.inf, load(block, at, ours)))


@inlined
def keep_smallest(kept: Any, block: Any, lines: int, bins: Any, top: int, start: int) -> None:
    """Merge a block into each bin's k sorted results. Its first pair is of `top` and `start`."""
    best, places, traced, k, stride = kept
    zero = zeros(block)
    for line in range(lines):
        at, values = bins[line] * k * stride + start, load(block, line * width(zero), zero)
        nearer = values < load(best, at + (k - 1) * stride, zero)
        lanes = bits(nearer)
        if not lanes:
            continue
        if not traced:
            _insert(address(best, at), k, stride, values)
        elif count(nearer) * _RANKS_PER_LANE > k:
            _insert_traced(address(best, at), address(places, at), k, stride, values, top + line)
        else:
            while lanes:
                lane = lowest_bit(lanes)
                value, own = block[line * width(zero) + lane], at + lane
                _insert_one(address(best, own), address(places, own), k, stride, value, top + line)
                lanes &= lanes - 1


@inlined
def _insert(best: Any, k: int, stride: int, values: Any) -> None:
    for rank in range(k):
        others = load(best, rank * stride, values)
        store(best, rank * stride, smaller(values, others))
        values = larger(values, others)


@inlined
def _insert_traced(best: Any, places: Any, k: int, stride: int, values: Any, row: int) -> None:
    moving, rows = values, spread(row, values)
    for rank in range(k):
        others, their_rows = load(best, rank * stride, values), load(places, rank * stride, values)
        yields = values < others  # not `moving`, which would fall behind its equals
        store(places, rank * stride, where(yields, rows, their_rows))
        store(best, rank * stride, smaller(moving, others))
        moving, rows = larger(moving, others), where(yields, their_rows, rows)


@inlined
def _insert_one(best: Any, places: Any, k: int, stride: int, value: float, row: int) -> None:
    at = (k - 1) * stride
    while at and value < best[at - stride]:
        best[at], places[at] = best[at - stride], places[at - stride]
        at -= stride
    best[at], places[at] = value, row


@inlined
def add_within(totals: Any, bounds: Any, stride: int, block: Any, lines: int, amounts: Any) -> None:
    """Add each line's amount to the total of each lane whose result lies within its bounds."""
    zero = zeros(block)
    total, lowest, highest = (
        load(totals, 0, zero),
        load(bounds, 0, zero),
        load(bounds, stride, zero),
    )
    for line in range(lines):
        values = load(block, line * width(zero), zero)
        inside = where(values >= lowest, values, math.inf) <= highest
        total = where(inside, total + amounts[line], total)
    store(totals, 0, total)


@inlined
def transpose(source: Any, target: Any) -> None:
    """Transpose as many lines as there are lanes."""
    lanes, parts = width(zeros(source)), BYTES // SIDE_BYTES
    for square in range(parts * parts):
        i, j = square // parts * (lanes // parts), square % parts * (lanes // parts)
        transpose_square(address(source, i * lanes + j), address(target, j * lanes + i))
