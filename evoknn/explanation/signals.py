"""A row's signals and its neighbours', as each leaf compares them: what an explanation draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..columns.paths import DTW, warping_path
from ..common import Floats, Integers
from ..distance.arrays import ArrayLeaf
from ..distance.leaves import column_of
from ..distance.primitive_set import DistanceSet
from .contrasts import Contrast, Side

_MOST_DRAWN = 3  # of each side; more would hide one another


@dataclass(frozen=True, repr=False, eq=False)
class SeenSignals:
    """Some signals after one leaf's steps. They are copies, so they outlive the row's table."""

    leaf: str
    part: float
    row: Floats | None  # None if the row lacks the signal
    near: pd.DataFrame  # by training row, the nearest first, and by point
    far: pd.DataFrame
    band: float | None  # of a leaf that warps

    @cached_property
    def path(self) -> Integers | None:
        """The pairs of points that DTW matches, in the row and in the first of `near`."""
        if self.band is None or self.row is None or self.near.empty:
            return None
        return warping_path(self.row, self.near.to_numpy()[0], self.band)

    def renumbered(self, numbers: Callable[[Any], Any]) -> Self:
        near, far = (side.set_axis(numbers(side.index)) for side in (self.near, self.far))
        return replace(self, near=near, far=far)

    def __repr__(self) -> str:
        return f"<the signals as {self.leaf} sees them>"


def seen_signals(
    contrast: Contrast, pset: DistanceSet, X: Floats, row: Floats, is_number: bool
) -> Iterator[SeenSignals]:
    """For each leaf that reads a signal, the largest part first. Rows are numbered as in `X`."""
    for text, part in contrast.largest_first():
        kind = pset.kind_of(leaf := pset.parse(text))
        if not (isinstance(kind, ArrayLeaf) and kind.is_signal):
            continue
        codes, own = X[:, column_of(leaf)], row[:, column_of(leaf)]
        near = _drawn(contrast.near, codes, at_large=False)
        far = _drawn(contrast.far, codes, at_large=is_number)
        seen = kind.seen(np.concatenate([own, codes[near], codes[far]])).copy()
        yield SeenSignals(
            text if len(leaf) > 1 else leaf[0].name,
            part,
            None if np.isnan(own[0]) else seen[0],
            pd.DataFrame(seen[1 : 1 + len(near)], near),
            pd.DataFrame(seen[1 + len(near) :], far),
            kind.constants[0] if kind.measure == DTW else None,
        )


def _drawn(side: Side, codes: Floats, at_large: bool) -> Integers:
    """A few rows that have the signal, from near to far: the nearest, and the heaviest others.

    The rows at large are all as heavy, so theirs are evenly spread.
    """
    heaviest = side.heaviest_first()
    heaviest = heaviest[~np.isnan(codes[side.rows[heaviest]])]
    nearest = heaviest[np.argsort(side.distances[heaviest], kind="stable")]
    if len(nearest) <= _MOST_DRAWN:
        return side.rows[nearest]
    if at_large:
        return side.rows[[part[len(part) // 2] for part in np.array_split(nearest, _MOST_DRAWN)]]
    chosen = [nearest[0], *heaviest[heaviest != nearest[0]][: _MOST_DRAWN - 1]]
    return side.rows[nearest[np.isin(nearest, chosen)]]
