"""The cheapest warping path between two arrays, with one pair of arrays in each vector lane.

A path's cost is a chain of dependent additions, so one pair cannot fill a processor. Many can.
No multiplication is fused with its addition, so NumPy gets the same answers to the last bit.
"""

from typing import Any

import numpy as np

from ..common import Floats
from .compiling import compiled
from .lanes import BYTES, address, inlined, load, smaller, spread, store, zeros

_LANES = BYTES // 8
_TOGETHER = 4  # rows that meet each block of lanes at once, so that their chains overlap


def all_path_costs(A: Floats, B: Floats, radius: int, squared: bool) -> Floats:
    """By row of A and row of B, the least sum of absolute or `squared` differences along a path.

    The path stays within `radius` points of the diagonal. Only a radius of 0 may be unsquared.
    """
    if _LANES < len(B) < len(A) or len(A) < min(_LANES, len(B)):  # fill the lanes, but copy little
        return all_path_costs(B, A, radius, squared).T
    length, blocks = A.shape[1], -(-len(A) // _LANES)
    lanes = _aligned(blocks, length, _LANES)
    rows = A.take(np.arange(blocks * _LANES), axis=0, mode="clip")
    lanes[:] = rows.reshape(blocks, _LANES, length).swapaxes(1, 2)
    costs, line = np.empty((len(B), blocks * _LANES)), _aligned(length + 1, _TOGETHER, _LANES)
    _fill(costs, lanes, np.require(B, float, ["C", "W"]), radius, squared, A is B, line)
    return costs[:, : len(A)].T


def _aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line. A vector that straddles two is twice as slow."""
    size = int(np.prod(shape))
    room = np.empty(size + _LANES)
    return room[-room.ctypes.data % BYTES // 8 :][:size].reshape(shape)


@compiled
def _fill(
    costs: Any, lanes: Any, rows: Any, radius: int, squared: bool, mirrored: bool, line: Any
) -> None:
    count, length = rows.shape
    for block in range(len(lanes)):
        first, ours = block * _LANES, address(lanes, block * length * _LANES)
        for row in range(first if mirrored else 0, count, _TOGETHER):
            # Past the last row, that one is simply measured again.
            last = count - 1
            places = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
            a, b = address(rows, places[0] * length), address(rows, places[1] * length)
            c, d = address(rows, places[2] * length), address(rows, places[3] * length)
            if radius:
                found = _warped(ours, (a, b, c, d), length, radius, address(line, 0), zeros(rows))
            else:
                found = _in_step(ours, (a, b, c, d), length, squared, zeros(rows))
            for turn in range(_TOGETHER):
                store(address(costs, places[turn] * costs.shape[1]), first, found[turn])
    if mirrored:
        for row in range(count):
            for other in range((row // _LANES + 1) * _LANES, count):
                costs[row, other] = costs[other, row]


@inlined
def _in_step(ours: Any, theirs: Any, length: int, squared: bool, zero: Any) -> Any:
    a = b = c = d = zero
    for time in range(length):
        values = load(ours, time * _LANES, zero)
        a = a + _cost(values - theirs[0][time], squared)
        b = b + _cost(values - theirs[1][time], squared)
        c = c + _cost(values - theirs[2][time], squared)
        d = d + _cost(values - theirs[3][time], squared)
    return a, b, c, d


@inlined
def _cost(difference: Any, squared: bool) -> Any:
    return difference * difference if squared else abs(difference)


@inlined
def _warped(ours: Any, theirs: Any, length: int, radius: int, line: Any, zero: Any) -> Any:
    """`line` holds one line of the table of least costs, for each of `theirs` in turn.

    Each place has the lesser of its cell and the one before: the next line comes from either.
    """
    far, stride = spread(np.inf, zero), _TOGETHER * _LANES
    for place in range(0, length * stride, _LANES):
        store(line, place, zero if place < stride else far)
    a = b = c = d = far
    for time in range(length):
        a = b = c = d = far
        w, x, y, z = theirs[0][time], theirs[1][time], theirs[2][time], theirs[3][time]
        end = min(time + radius + 1, length)
        for other in range(max(time - radius, 0), end):
            values, place = load(ours, other * _LANES, zero), other * stride
            a = _cell(line, place, a, values - w)
            b = _cell(line, place + _LANES, b, values - x)
            c = _cell(line, place + 2 * _LANES, c, values - y)
            d = _cell(line, place + 3 * _LANES, d, values - z)
        store(line, end * stride, a)
        store(line, end * stride + _LANES, b)
        store(line, end * stride + 2 * _LANES, c)
        store(line, end * stride + 3 * _LANES, d)
    return a, b, c, d


@inlined
def _cell(line: Any, place: int, before: Any, difference: Any) -> Any:
    least = difference * difference + smaller(load(line, place, before), before)
    store(line, place, smaller(least, before))
    return least
