"""Measures that add up differences along a path through two arrays' times: DTW, and those in step.

The fused engine computes all pairs of rows, where numba works. NumPy computes the rest, with the
same sums in the same order, and so to the same last bit.
"""

from collections.abc import Iterator

import numpy as np

from ..common import Floats, Integers
from ..expression.arrays import Measure
from ..fused import choose_engine


class PathMeasure(Measure):
    """A built-in measure, whose function comes down to `path_costs`."""

    def matrix(self, A: Floats, B: Floats, *constants: float) -> Floats:
        if choose_engine("auto") != "fused":
            return super().matrix(A, B, *constants)
        return self.of_pairs(A[:, None], B[None], *constants)


def path_costs(a: Floats, b: Floats, radius: int = 0, squared: bool = True) -> Floats:
    """The least sum of differences along a path within `radius` points of the diagonal."""
    if a.ndim == 3 and choose_engine("auto") == "fused":
        from ..fused.paths import all_path_costs  # needs numba

        rows, others = a[:, 0], b[0]
        is_same = rows.shape == others.shape and np.array_equal(rows, others)
        return all_path_costs(rows, rows if is_same else others, radius, squared)
    if not radius:
        return np.asarray(((a - b) ** 2 if squared else np.abs(a - b)).cumsum(axis=-1)[..., -1])
    *_, (_, last) = _diagonals(a, b, radius)
    return np.asarray(last[0])


def _diagonals(a: Floats, b: Floats, radius: int) -> Iterator[tuple[int, Floats]]:
    """The table of least costs, by its antidiagonals: each one's first time in `a`, and its cells.

    The cells of one do not depend on one another. They are overwritten three turns later.
    """
    length, pairs = a.shape[-1], np.broadcast_shapes(a.shape, b.shape)[:-1]
    ours, theirs = (np.ascontiguousarray(np.moveaxis(x, -1, 0)) for x in (a, b))
    older, old, new = np.full((3, length + 2, *pairs), np.inf)  # time t is at place t + 1
    older[0] = 0
    for total in range(2 * length - 1):
        first = max(0, total - length + 1, -((radius - total) // 2))
        end = min(length - 1, total, (total + radius) // 2) + 1
        costs = (ours[first:end] - theirs[total - end + 1 : total - first + 1][::-1]) ** 2
        before = np.minimum(older[first:end], old[first:end])
        new[first + 1 : end + 1] = costs + np.minimum(before, old[first + 1 : end + 1])
        new[first] = new[end + 1] = np.inf
        yield first, new[first + 1 : end + 1]
        older, old, new = old, new, older


def radius_of(band: float, length: int) -> int:
    if band < 0:
        raise ValueError("its band is a share of the length, and cannot be negative.")
    return int(min(band, 1) * length + 1e-9)


def warping_path(a: Floats, b: Floats, band: float) -> Integers:
    """The pairs of times in `a` and `b` that DTW matches, from the first to the last."""
    cells: dict[int, tuple[int, Floats]] = {
        total: (first, own.copy())
        for total, (first, own) in enumerate(_diagonals(a, b, radius_of(band, len(a))))
    }

    def cost(times: tuple[int, int]) -> float:
        first, own = cells.get(sum(times), (0, np.empty(0)))
        return float(own[times[0] - first]) if 0 <= times[0] - first < len(own) else np.inf

    path = [(len(a) - 1, len(b) - 1)]
    while sum(path[-1]):
        i, j = path[-1]
        path.append(min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=cost))
    return np.array(path[::-1])


def _manhattan(a: Floats, b: Floats) -> Floats:
    return path_costs(a, b, squared=False)


def _euclidean(a: Floats, b: Floats) -> Floats:
    return np.sqrt(path_costs(a, b))


def _dtw(a: Floats, b: Floats, band: float) -> Floats:
    return np.sqrt(path_costs(a, b, radius_of(band, a.shape[-1])))


MANHATTAN = PathMeasure("manhattan", _manhattan)
EUCLIDEAN = PathMeasure("euclidean", _euclidean)
DTW = PathMeasure("dtw", _dtw, constants={"band": (0.0, 0.4)}, most_points=64)
