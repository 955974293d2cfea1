"""A table in single precision, for measuring its rows against one another at twice the speed."""

import math

import numpy as np

from .._common import Floats

# Two singles hold 14 digits, so a column's closest values then differ to 5 digits or better.
_FINEST_GAP = 1e-9


class Singles:
    """Each column, less its median, as the sum of two `columns`: the nearest single and the rest.

    By column, `split` says whether that rest is needed, `extents` is the largest difference, and
    `decades` bounds the size of all differences. It is infinite where singles would not do.
    """

    def __init__(self, columns: Floats) -> None:
        ordered = np.sort(columns)
        with np.errstate(over="ignore", invalid="ignore"):
            centred = columns - ordered[:, ordered.shape[1] // 2, None]
            high = centred.astype(np.float32)
            low = (centred - high).astype(np.float32)
            gaps = np.diff(ordered)
            self.extents: list[float] = np.ptp(ordered, axis=1).tolist()
        self.columns = np.stack([high, low], axis=1).reshape(2 * len(columns), -1)
        self.split: list[bool] = [bool(column.any()) for column in low]
        finest = gaps.min(axis=1, where=gaps > 0, initial=np.inf).tolist()
        self.decades = list(map(_decades, finest, self.extents))


def _decades(gap: float, extent: float) -> float:
    if extent == 0:
        return 0
    return max(-math.log10(gap), math.log10(extent)) if gap > _FINEST_GAP * extent else math.inf
