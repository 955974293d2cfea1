"""What is held out with a row, so that no score flatters: its group, its copies, and its future.

On a table of a few categories, equal rows are separate observations, so when one is held out the
others must stay. Where values could hardly coincide, equal rows are copies, as from oversampling or
from joining a file to itself. If those stayed, a row would be its own nearest neighbour.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import prod
from numbers import Integral
from random import Random
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .common import Floats, Integers, Mask
from .training import TrainingSet

Fold: TypeAlias = tuple[Integers, Integers]  # the training rows and the test rows

_LEAST_EXPECTED = 0.02  # equal rows to expect of independent columns, for repeats to be believed
_LEVELS = 32  # a numeric column with more distinct values holds measurements
_ENOUGH_RECORDS = 20  # to tell by how often they occur that they were copied
_LARGEST_CLUSTER = 16  # neighbours that are looked at; a larger cluster is found by their links
_MOST_COPIES = 10**5  # bounds the tally's memory, where weights are huge
_FEW = 0.05  # the share of test rows that may go unscored, for having a copy in training


class HeldOut:
    """Knows which rows of a table belong together.

    The command and `compare` make their folds by it, and a fit merges its equal rows by it.
    A record is all the rows that agree in their values, target, group and fold.
    """

    def __init__(self, data: TrainingSet, categorical: Mask) -> None:
        self.data, self.categorical = data, categorical[: data.features.shape[1]]
        ids = [part for part in (data.groups, data.folds) if part is not None]
        columns = [*data.features.T, data.y, *ids]
        codes = np.array([np.unique(c, return_inverse=True)[1] for c in columns], np.int32)
        self.firsts, self.records = _distinct(codes)  # each record's first row; each row's record
        self.codes = codes[:, self.firsts]  # by column and record, the rank of its value

    @cached_property
    def is_divisible(self) -> Mask:
        """Whether each record has values so common that another row could equal it by chance.

        Then its rows, or what their weights count, are separate observations.
        """
        return self._could_coincide(np.arange(len(self.categorical)))

    @cached_property
    def _is_measured(self) -> Mask:
        levels = self.codes[: len(self.categorical)].max(axis=1)
        is_signal = np.isin(np.arange(len(levels)), self.data.signals)  # however few there are
        return np.asarray(~self.categorical & (levels >= _LEVELS) | is_signal)

    def _could_coincide(self, columns: Integers) -> Mask:
        count = len(self.firsts)
        expected = np.full(count, float(count))
        for line, is_measured in zip(self.codes[columns], self._is_measured[columns], strict=True):
            # A measurement's own row is no evidence that its value is common.
            expected *= (np.bincount(line)[line] - int(is_measured)) / count
        return np.asarray(expected >= _LEAST_EXPECTED)

    @cached_property
    def _cells(self) -> Integers:
        """For each record, a number that it shares with those of equal values."""
        return _distinct(self.codes[: len(self.categorical)])[1]

    @cached_property
    def copies(self) -> Integers:
        """For each row, a number that it shares with its copies."""
        if self.data.groups is not None:  # a copy may have been given an id of its own
            return HeldOut(replace(self.data, groups=None), self.categorical).copies
        order = np.argsort(self.records, kind="stable")
        turns = np.argsort(order) - self.records[order].searchsorted(self.records)
        times = self.times_copied(np.bincount(self.records))
        observations = [self.records, turns // times[self.records]]
        whole_cells = [-1 - self._cells[self.records], 0 * turns]
        labels = np.where(self.is_divisible[self.records], observations, whole_cells)
        equal, alike = _distinct(labels.astype(np.int32))[1], np.arange(len(order))
        # Several rare measurements and the target make a copy too, whatever else tells it apart.
        if len(measured := np.flatnonzero(self._is_measured)) > 1:
            specimens = _distinct(self.codes[[*measured, len(self.categorical)]])[1]
            is_rare = ~self._could_coincide(measured)[self.records]
            alike = np.where(is_rare, len(order) + specimens[self.records], alike)
        return _linked(equal, alike)

    @cached_property
    def units(self) -> Integers:
        """For each row, a number that it shares with all that groups and copies link it to."""
        return _linked(self.copies, self.data.group_ids)

    @cached_property
    def copied_records(self) -> Integers:
        """The same as `units`, but with each record whole, as a fit stores it."""
        return _linked(self.units, self.records)

    def times_copied(self, sizes: Floats | Integers) -> Integers:
        """How often each observation of a divisible record stands in the table, of so many rows.

        Let n[m] records occur m times. If rows are drawn independently, from any distribution,
        then n[m]² ≤ n[m - 1] n[m + 1] (m + 1) / m, but for chance. A peak at m is the mark of
        copying, unless the table is a design with every combination of values equally often.
        """
        cells, copies = self._cells, np.ones(len(self.firsts), np.intp)
        levels = [int(line.max()) + 1 for line in self.codes[: len(self.categorical)]]
        if prod(levels) == cells.max() + 1 and np.ptp(np.bincount(cells, sizes)) <= 1:
            return copies
        tally = np.bincount(sizes[sizes <= _MOST_COPIES].astype(np.intp))
        roots = np.sqrt(np.append(tally, 0))  # a count's root errs by about 1/2
        for m in np.flatnonzero(roots**2 >= _ENOUGH_RECORDS)[::-1]:
            most = (roots[m - 1] + 1) * (roots[m + 1] + 1) * np.sqrt(1 + 1 / m)
            if m > 1 and (roots[m] - 1) ** 2 > most:
                copies[sizes % m == 0] = m
        return copies

    def leaks(self, folds: Sequence[Fold]) -> bool:
        """Whether more than a few test rows have their group or a copy among the training rows."""
        leaked = np.concatenate([self._has_leaked(*fold) for fold in folds])
        return bool(leaked.size and leaked.mean() > _FEW)

    def _has_leaked(self, train: Integers, test: Integers) -> Mask:
        copies, groups = self.copies, self.data.group_ids
        return np.isin(copies[test], copies[train]) | np.isin(groups[test], groups[train])

    def at_random(self, deal: Callable[[Integers], list[Fold]]) -> list[Fold]:
        """The folds that `deal` makes, given a number for each row that says what stays together.

        It is given the groups. If that parts only a few copies, they go unscored, so that the
        training rows stay as they were dealt. If there are more, it is given the units; unless
        copies chain most of the groups into one.
        """
        folds = deal(self.data.group_ids)
        if self.leaks(folds) and 2 * np.bincount(self.units).max() <= len(self.units):
            return deal(self.units)
        return [(train, test[~self._has_leaked(train, test)]) for train, test in folds]

    def in_time(self, time: Floats, shares: Sequence[float], seed: int) -> list[Fold]:
        """Folds that test on later rows than they train on. Each tests from one share to the next.

        Rows of one moment stay together. A unit with rows on both sides of a cut is given to one
        side, the likelier the more of them lie there, and its other rows are left out.
        """
        moments, counts = np.unique(time, return_counts=True)
        before = counts.cumsum() - counts
        places = [np.abs(before[1:] - share * len(time)).argmin() + 1 for share in shares]
        cuts = [*moments[places], np.inf]
        draws, folds = np.random.default_rng(seed).random(len(time))[self.units], []
        for start, end in pairwise(cuts):
            is_early, is_late = time < start, (start <= time) & (time < end)
            early, late = (
                np.bincount(self.units, side)[self.units] for side in (is_early, is_late)
            )
            is_tested = draws * (early + late) < late
            folds.append(
                (np.flatnonzero(is_early & ~is_tested), np.flatnonzero(is_late & is_tested))
            )
        return folds


def with_own_folds(
    data: TrainingSet, cv: Any, rng: Random, as_amounts: Callable[[Floats], Floats]
) -> TrainingSet:
    """The rows with the folds of a user's splitter, which then hold for every stage of a fit.

    Such folds may keep subjects together without naming them. Their rows are no separate evidence,
    so each row is put in a cluster with those of its fold that are nearer than any other fold's.
    """
    if isinstance(cv, str | Integral) or data.folds is not None:
        return data
    data = data.with_folds(cv, rng)
    if data.groups is not None:
        return data
    Z = np.column_stack(
        [np.sort(column).searchsorted(column) for column in as_amounts(data.features).T]
    )
    nearest = KDTree(Z).query(Z, min(len(Z), _LARGEST_CLUSTER))[1]
    folds = data.exclusions[0]
    is_linked = np.cumprod(folds[nearest] == folds[:, None], axis=1)
    by_chance = np.sum(np.bincount(folds) ** 2) / len(folds)
    if is_linked[:, 1].sum() < by_chance + 3 * np.sqrt(by_chance):  # the folds were dealt at random
        return data
    rows, ranks = is_linked.nonzero()
    links = coo_array((np.ones(len(rows)), (rows, nearest[rows, ranks])), (len(Z), len(Z)))
    return replace(data, clusters=connected_components(links, directed=False)[1].astype(np.intp))


def _linked(first: Integers, second: Integers) -> Integers:
    """Number the sets of rows that either kind of id joins, from 0, in the order of the rows."""
    size, rows = len(first), np.arange(len(first))
    ids = [np.unique(each, return_index=True, return_inverse=True) for each in (first, second)]
    leaders = np.concatenate([firsts[which] for _, firsts, which in ids])
    links = coo_array((np.ones(2 * size), (np.tile(rows, 2), leaders)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _distinct(codes: NDArray[np.int32]) -> tuple[Integers, Integers]:
    """The first of each set of equal columns of `codes`, and each column's set."""
    keys = np.ascontiguousarray(codes.T).view(f"V{4 * len(codes)}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
