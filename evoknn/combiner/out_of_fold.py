"""Score a composite's components on rows that they have not learned from, while there is time."""

import math
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, product
from numbers import Integral
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from ..common import Floats, Integers, Mask
from ..evolution.budget import Budget, OutOfTime
from ..parallel.process_map import ProcessMap, WorkerError
from ..repeats import merge_repeats, with_spares
from ..training import TrainingSet
from .components import Component, Tables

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
    def deal(
        cls, data: TrainingSet, categorical: Mask, cv: Any, rng: Random, joins_copies: bool
    ) -> Self:
        parts, sources = data.with_folds(cv, rng), np.arange(len(data))
        is_ours = data.groups is None and isinstance(cv, Integral | str)
        if is_ours and joins_copies:
            parts = _with_copies_together(parts, merge_repeats(data, categorical))
        if is_ours and data.weights is not None:
            count = max(len(data), _FEWEST_LOO_FOLDS) if isinstance(cv, str) else int(cv)
            parts, sources = _spread(parts, _observation_weights(data, categorical), count)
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


def _with_copies_together(data: TrainingSet, merged: TrainingSet) -> TrainingSet:
    """Move each copy of a row to that row's fold, unless a class would then lie in just one."""
    assert merged.spare is not None
    stored, own = merged.after_merging(np.arange(len(data))), data.exclusions[0]
    joined = np.where(merged.spare[stored] > 0, own, own[merged.before_merging(stored)])
    spans = np.bincount(np.unique([data.y, joined], axis=1)[0])
    return replace(data, folds=np.where(spans[data.y] > 1, joined, own))


def _observation_weights(data: TrainingSet, categorical: Mask) -> Floats:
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
    component: Component  # fitted
    scores: Floats  # by class and row, with NaN for rows that there was no time for


class _Piece(NamedTuple):
    """The result of one fit of a component."""

    component: Component | None  # if the model will keep it
    places: Integers  # among the rows to be scored
    scores: Floats  # by class and place


@dataclass(frozen=True)
class Scorer:
    """Fits components and scores these `rows` of `folds.parts`. Workers are sent it.

    With `refit`, the model's components learn from all the data. Otherwise the rows must lie in
    one fold, and the model keeps the components that scored it.
    """

    folds: Folds
    tables: Tables
    rows: Integers
    refit: bool
    deadline: float = math.inf  # by the wall clock, which other machines share

    @property
    def fits(self) -> list[int | None]:
        """For each fit of a component, the fold that is held out, or None for no fold."""
        numbers = np.unique(self.folds.parts.exclusions[0][self.rows]).tolist()
        return [None, *numbers] if self.refit else numbers

    def __call__(self, component: Component, fold: int | None) -> _Piece:
        data, parts = self.folds.data, self.folds.parts
        if fold is None:
            return _Piece(component.fitted(data, self.tables), self.rows[:0], np.empty(0))
        left, kept = self.folds.outside(fold)
        fitted = component.fitted(left, self.tables[kept])
        scores, done = [], self.rows[:0]
        for block in self._blocks(np.flatnonzero(parts.exclusions[0][self.rows] == fold)):
            scores.append(fitted.scores(data, self.tables[self.folds.sources[self.rows[block]]]))
            done = np.append(done, block)
            if time.time() >= self.deadline and self.suffice(done):
                break
        return _Piece(None if self.refit else fitted, done, np.hstack(scores))

    def suffice(self, places: Integers) -> bool:
        """Whether a model could be calibrated on just these of the rows."""
        parts = self.folds.parts
        classes = np.unique(parts.y[self.rows[places]])
        return len(places) >= _FEWEST_ROWS and len(classes) == len(parts.labels)

    def _blocks(self, places: Integers) -> Iterator[Integers]:
        """Shuffled, and led by a row of each class, so that the first blocks are a fair sample."""
        size = _BLOCK_ROWS if math.isinf(self.deadline) else _TIMED_BLOCK_ROWS
        places = np.random.default_rng(0).permutation(places)
        firsts = np.unique(self.folds.parts.y[self.rows[places]], return_index=True)[1]
        places = np.append(places[firsts], np.delete(places, firsts))
        return map(np.sort, np.array_split(places, math.ceil(len(places) / size)))


def score_components(
    batches: Iterable[Mapping[str, Component]],
    total: int,
    scorer: Scorer,
    workers: ProcessMap,
    budget: Budget,
) -> dict[str, Scored]:
    """Fit and score the `total` components in order, until the fit must end.

    Each fit of each component in a batch is a task for the `workers`. Only the first component is
    kept if it is unfinished, since a model needs one.
    """
    scorer, fits = replace(scorer, deadline=time.time() + budget.seconds_left), scorer.fits
    found: dict[str, Scored] = {}

    def gather(pieces: Iterable[_Piece]) -> Scored:
        scores, kept = np.full((len(scorer.folds.data.labels), len(scorer.rows)), np.nan), None
        for component, places, piece in pieces:
            scores[:, places], kept = piece, component or kept
            done = np.flatnonzero(~np.isnan(scores[0]))
            if not budget.seconds_left and (found or scorer.suffice(done)):
                break
        if found and len(done) < len(scorer.rows):
            raise OutOfTime
        return Scored(budget.require(kept), scores)

    def in_turn() -> Generator[tuple[str, Scored], None, None]:
        for batch in batches:
            tasks = list(product(batch.values(), fits))
            with closing(workers.stream(scorer, tasks, singly=True)) as pieces:
                for name in batch:
                    yield name, (scored := gather(islice(pieces, len(fits))))
                    if np.isnan(scored.scores).any():
                        return
                next(pieces, None)  # to close a stream before its end would stop the workers

    with budget.interruptible(), closing(in_turn()) as results:
        try:
            for name, scored in budget.steps(results, "components", "component", total):
                found[name] = scored
        except BrokenExecutor as error:  # from a component's own n_jobs
            raise WorkerError(str(error)) from error
    return budget.require(found)
