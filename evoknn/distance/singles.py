"""A table in single precision, for measuring its rows against one another at twice the speed."""

import math
from collections.abc import Sequence

import numpy as np

from ..common import Floats
from ..fused.instructions import FAR, Operand, Source
from .operators import MISMATCH, PLAIN, Difference

# Two singles hold 14 digits, so a column's closest values then differ to 5 digits or better.
_FINEST_STEP = 1e-9


class Singles:
    """Each column, less its median, as the sum of two `columns`: the nearest single and the rest.

    Categories and missing values are put `FAR` apart, which the interpreter reads as one gap.
    By column, `leaves` say how to read it, `extents` is the largest difference, and `decades`
    bounds the size of all differences. It is infinite where singles would not do.
    """

    def __init__(self, columns: Floats, kinds: Sequence[Difference], gaps: Sequence[float]) -> None:
        self.columns = np.zeros((2 * len(columns), columns.shape[1]), dtype=np.float32)
        self.leaves: list[Operand] = []
        self.extents: list[float] = []
        self.decades: list[float] = []
        with np.errstate(over="ignore", invalid="ignore"):
            for column, kind, gap in zip(columns, kinds, gaps, strict=True):
                self._add(column, kind, gap)

    def _add(self, column: Floats, kind: Difference, gap: float) -> None:
        place, missing = 2 * len(self.leaves), np.isnan(column)
        known = np.sort(column[~missing])
        if kind == MISMATCH or not known.size:
            values = FAR * np.unique(column, return_inverse=True)[1]
            steps, extent, far = np.array([gap]), gap, True
        else:
            values, far = column - known[len(known) // 2], bool(missing.any())
            steps, extent = np.diff(known), float(known[-1] - known[0])
            if far:
                values = np.where(missing, 2 * FAR, values / gap)
                steps, extent = np.append(steps, gap), max(extent, gap)
        self.columns[place] = values
        self.columns[place + 1] = values - self.columns[place]
        near = Source.SPLIT_DIFFERENCE if self.columns[place + 1].any() else Source.DIFFERENCE
        source, factor = (Source.FAR_DIFFERENCE, gap) if far else (near, 1.0)
        finest = float(steps.min(where=steps > 0, initial=np.inf))
        suits = kind in PLAIN and not (far and extent > gap * FAR / 4)
        self.leaves.append((source.value, place, factor))
        self.extents.append(extent)
        self.decades.append(_decades(finest, extent) if suits else math.inf)


def _decades(step: float, extent: float) -> float:
    if extent == 0:
        return 0
    return max(-math.log10(step), math.log10(extent)) if step > _FINEST_STEP * extent else math.inf
