"""Score a composite's components on rows that they have not learned from, while there is time."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from numbers import Integral
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from ..common import Floats, Integers, Mask
from ..evolution.budget import Budget
from ..parallel.process_map import WorkerError
from ..repeats import merge_repeats, with_spares
from ..training import TrainingSet
from .components import Components, Tables

_BLOCK_ROWS, _TIMED_BLOCK_ROWS = 2048, 50  # scored between two looks at the clock
_FEWEST_ROWS = 100  # on which to calibrate, however short the time
_FEWEST_LOO_FOLDS = 10


@dataclass(frozen=True)
class Folds:
    """The rows of `data` in folds. One that counts as many observations has `parts` in several."""

    data: TrainingSet
    parts: TrainingSet
    sources: Integers  # each part's row in `data`

    @classmethod
    def deal(cls, data: TrainingSet, categorical: Mask, cv: Any, rng: Random) -> Self:
        parts, sources = data.with_folds(cv, rng), np.arange(len(data))
        if data.weights is not None and data.groups is None and isinstance(cv, Integral | str):
            count = max(len(data), _FEWEST_LOO_FOLDS) if isinstance(cv, str) else int(cv)
            parts, sources = _spread(parts, _units(data, categorical), count)
        folds = cls(data, parts, sources)
        folds._check_classes()
        return folds

    def outside(self, fold: int) -> tuple[TrainingSet, Integers]:
        """What is left to learn from when a fold is held out, and its rows in `data`."""
        kept = self._outside(fold)
        weights = np.bincount(self.sources[kept], self.parts.counts[kept]).astype(float)
        left = self.data.take(rows := np.flatnonzero(weights))
        return left if left.weights is None else replace(left, weights=weights[rows]), rows

    def _outside(self, fold: int) -> Mask:
        """The parts that share no group with a fold."""
        ids = self.parts.group_ids
        return ~np.isin(ids, ids[self.parts.folds == fold])

    def _check_classes(self) -> None:
        """Every class must be left to learn from, whichever fold is held out."""
        parts = self.parts
        for fold in np.unique(parts.exclusions[0]):
            for code in np.setdiff1d(parts.y, parts.y[self._outside(fold)]).tolist():
                count = len(np.unique(parts.group_ids[parts.y == code]))
                noun = "row" if parts.groups is None else "group"
                raise ValueError(
                    f"Class {parts.labels[code]!r} is too rare to split: it has {count} "
                    f"{noun}{'s' * (count > 1)}, and needs at least 2 {noun}s that fall in "
                    "different folds."
                )


def _units(data: TrainingSet, categorical: Mask) -> Floats:
    """The weight of one observation of each row: all of it, unless its repeats are believed."""
    merged = merge_repeats(data, categorical)
    assert merged.spare is not None
    spare = with_spares(data, (merged.spare > 0)[merged.merged_into]).spare
    assert spare is not None
    return np.maximum(data.counts - spare, np.minimum(data.counts, 1))


def _spread(data: TrainingSet, units: Floats, count: int) -> tuple[TrainingSet, Integers]:
    """Deal each row's observations out to `count` folds, beginning with its own."""
    observations = np.floor(data.counts / units + 1e-9)
    sources = np.arange(len(data)).repeat(np.minimum(observations, count).astype(int))
    turns = np.arange(len(sources)) - sources.searchsorted(sources)
    weights = np.ceil((observations[sources] - turns) / count) * units[sources]
    weights[turns == 0] += data.counts - observations * units
    folds = (data.exclusions[0][sources] + turns) % count
    return replace(data.take(sources), weights=weights, folds=folds), sources


class Scored(NamedTuple):
    component: Components  # a single one, fitted
    scores: Floats  # by class and row, with NaN for rows that there was no time for


def score_in_turn(
    candidates: Iterable[Components],
    total: int,
    folds: Folds,
    tables: Tables,
    rows: Integers,
    refit: bool,
    budget: Budget,
) -> dict[str, Scored]:
    """Fit single components, and score these `rows` of `folds.parts`, until the fit must end.

    Only the first is kept if it is unfinished, since a model needs one. With `refit`, each learns
    from all the data, and otherwise the rows must lie in one fold.
    """
    data, y, found = folds.data, folds.parts.y[rows], dict[str, Scored]()
    size = _BLOCK_ROWS if budget.limits.max_time is None else _TIMED_BLOCK_ROWS

    def score(component: Components) -> Scored:
        whole = component.fit(data, tables) if refit else None
        scores = np.full((len(data.labels), len(rows)), np.nan)
        for fitted, block in _blocks(whole or component, folds, tables, rows, size):
            scores[:, block] = fitted.score(tables[folds.sources[rows[block]]], data)[:, :, 0]
            if not budget.seconds_left and not (done := ~np.isnan(scores[0])).all():
                if found:
                    budget.check_time()
                if done.sum() >= _FEWEST_ROWS and len(set(y[done])) == len(data.labels):
                    break
        return Scored(whole or fitted, scores)

    with budget.interruptible():
        try:
            for result in budget.steps(map(score, candidates), "components", "component", total):
                found |= dict.fromkeys(result.component.by_name, result)
        except BrokenExecutor as error:  # from a component's own n_jobs
            raise WorkerError(str(error)) from error
    return budget.require(found)


def _blocks(
    component: Components, folds: Folds, tables: Tables, rows: Integers, size: int
) -> Iterator[tuple[Components, Integers]]:
    """Places among `rows`, a few at a time, with a copy of the component that never saw them."""
    numbers, y = folds.parts.exclusions[0][rows], folds.parts.y[rows]
    for fold in np.unique(numbers):
        left, kept = folds.outside(fold)
        fitted = component.fit(left, tables[kept])
        # Shuffled, and led by a row of each class, so that the first blocks are a fair sample.
        places = np.random.default_rng(0).permutation(np.flatnonzero(numbers == fold))
        firsts = np.unique(y[places], return_index=True)[1]
        places = np.append(places[firsts], np.delete(places, firsts))
        for block in np.array_split(places, math.ceil(len(places) / size)):
            yield fitted, np.sort(block)
