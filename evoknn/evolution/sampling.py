"""Which rows of a large table a search scores, generation by generation."""

from collections.abc import Callable
from functools import lru_cache
from random import Random
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from ..common import Integers, check_integer
from .breeding import Genome
from .loop import Evaluate

# Generations to a sample: long enough to repay sending it, and too short to learn it by heart.
EPOCH = 5
_FINAL_FACTOR = 4
_SMALLEST_SAMPLE = 50
_CLASS_FLOOR = 20  # a rare class needs neighbours of its own, whatever its share


class Samples(Generic[Genome]):
    """Objectives on samples of `size` rows, stratified by `strata`, which has a label for each row.

    A sample depends on `seed` and the generation alone, so a resumed run sees the same ones.
    """

    def __init__(
        self,
        objective_on: Callable[[Integers], Evaluate[Genome]],
        strata: NDArray[Any],
        size: int | None,
        seed: str,
    ) -> None:
        _check_size(size)
        self.objective_on, self.size, self.seed = objective_on, size, seed
        self.codes = np.unique(strata, return_inverse=True)[1]
        self.changing = size is not None and size < len(strata)
        self._of_epoch = lru_cache(maxsize=1)(self._draw)

    def objective(self, generation: int) -> Evaluate[Genome]:
        """One function throughout an epoch, which is how `Loop` knows that its scores hold."""
        return self._of_epoch(generation // EPOCH if self.changing else 0)

    def final_objective(self) -> Evaluate[Genome]:
        return self.objective_on(final_rows(self.codes, self.size, Random(f"{self.seed}/final")))

    def _draw(self, epoch: int) -> Evaluate[Genome]:
        return self.objective_on(stratified(self.codes, self.size, Random(f"{self.seed}/{epoch}")))


def final_rows(codes: Integers, size: int | None, rng: Random) -> Integers:
    """The larger sample, on which finalists are compared."""
    _check_size(size)
    return stratified(codes, size and size * _FINAL_FACTOR, rng)


def stratified(codes: Integers, size: int | None, rng: Random) -> Integers:
    """`size` row numbers, in order. Classes keep their shares, but rare ones get a few more."""
    _check_size(size)
    if size is None or size >= len(codes):
        return np.arange(len(codes))
    sizes = np.bincount(codes)
    floors = np.minimum(sizes, np.clip(size // (2 * len(sizes)), 2, _CLASS_FLOOR))
    # The rest is shared out in proportion to what each class lacks of its due.
    lack = np.maximum(sizes * size / len(codes) - floors, 0)
    spare = max(size - floors.sum(), 0) / max(lack.sum(), 1)
    counts = floors + np.diff((lack.cumsum() * spare).round(), prepend=0).astype(int)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    drawn = [
        rows[rng.sample(range(len(rows)), min(count, len(rows)))]
        for rows, count in zip(members, counts.tolist(), strict=True)
    ]
    return np.sort(np.concatenate(drawn))


def _check_size(size: int | None) -> None:
    if size is not None:
        check_integer("sample_size, unless None for every row,", size, _SMALLEST_SAMPLE)
