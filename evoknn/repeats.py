"""Merge equal rows into weighted ones, and say how much of each stays when it is held out."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .common import Floats, Integers, Mask
from .held_out import HeldOut
from .training import TrainingSet

# A class's least weight is one observation if a few rows have it. A large whole number is more
# likely a count, so many rows must have that, and most of the class.
_FEW, _MANY, _LARGE = 3, 8, 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def merge_repeats(data: TrainingSet, categorical: Mask) -> TrainingSet:
    """Make one weighted row of all that agree in their values, target, group and fold.

    The rows come in an order that looks random, and owes nothing to their first order, to units,
    or to the names of categories and classes. So a weight of 2 and a repeated row end up the same.
    """
    return _merged(HeldOut(data, categorical))[0]


def stored_rows(data: TrainingSet, categorical: Mask, row_weight: float | None) -> TrainingSet:
    """The merged rows as a rule reads them.

    Copies that differ in their target are held out together, as a group. The weights are divided
    by `row_weight`, by default that of one observation, so that k counts observations.
    """
    return merged_and_stored(data, categorical, row_weight)[1]


def merged_and_stored(
    data: TrainingSet, categorical: Mask, row_weight: float | None
) -> tuple[TrainingSet, TrainingSet]:
    """Both `merge_repeats` and `stored_rows`, from one merging."""
    merged, firsts = _merged(held := HeldOut(data, categorical))
    stored = merged
    if merged.weights is not None:
        usual = float(merged.weights.sum() / merged.observations.sum())
        # A few copies should leave the other rows whole, and k a count of them.
        usual = usual if (merged.weights % 1).any() else round(usual)
        weights = merged.weights / (row_weight or usual)
        spare = weights * np.asarray(merged.spare) / merged.weights
        stored = replace(merged, weights=None if (weights == 1).all() else weights, spare=spare)
    units = np.unique(held.copied_records[firsts], return_inverse=True)[1]
    is_of_use = units.max() + 1 < len(np.unique(merged.group_ids))
    # Copies may chain most of the groups into one, which would leave its rows no neighbours.
    if is_of_use and 2 * np.bincount(units).max() <= len(units):
        stored = replace(stored, groups=units)
    return merged, stored


def _merged(held: HeldOut) -> tuple[TrainingSet, Integers]:
    """The merged rows, and the first given row of each."""
    data = held.data
    totals = np.bincount(held.records, data.counts).astype(float)
    ids = [True for part in (data.groups, data.folds) if part is not None]
    nominal = [*held.categorical, data.classes is not None, *ids]
    order = np.argsort(_scrambled(held.codes, nominal, totals), kind="stable")
    merged = replace(data.take(held.firsts), weights=None if (totals == 1).all() else totals)
    repeats = _repeats(merged, np.bincount(held.records))
    independent = np.where(held.is_divisible, np.ceil(repeats / held.times_copied(repeats)), 1)
    merged = _with_observations(replace(merged, repeats=repeats), independent).take(order)
    merged_into = np.argsort(order)[held.records]
    return replace(merged, given_at=None, merged_into=merged_into), held.firsts[order]


def with_spares(data: TrainingSet, believed: Mask | bool = True) -> TrainingSet:
    """The rows unmerged. Those that are `believed` count as many observations as they weigh."""
    return _with_observations(data, np.where(believed, _repeats(data, np.ones(len(data))), 1))


def _with_observations(data: TrainingSet, independent: Floats) -> TrainingSet:
    """All but one observation stays behind when a row is held out.

    Nothing stays of a row in a group, or in a fold that the user chose.
    """
    leaves_whole = data.groups is not None or data.folds is not None
    spare = data.counts * (0 if leaves_whole else 1 - 1 / independent)
    is_whole = np.isclose(spare, spare.round(), rtol=1e-12)
    return replace(data, independent=independent, spare=np.where(is_whole, spare.round(), spare))


def _repeats(data: TrainingSet, rows: Floats | Integers) -> Floats:
    """How many rows each weight counts. Weights that are no counts leave the `rows` that exist.

    One row weighs as the lightest of its class, so that a weight on a whole class repeats nothing.
    """
    weights = data.counts
    classes = np.zeros(len(data), np.intp) if data.classes is None else data.y
    lightest = np.full(classes.max() + 1, np.inf)
    np.minimum.at(lightest, classes, weights)
    sharing = np.bincount(classes, weights == lightest[classes])
    is_usual = (sharing >= _MANY) & (sharing > np.bincount(classes) / 2)
    is_whole = lightest % 1 == 0
    is_unit = np.where(is_whole & (lightest > _LARGE), is_usual, ~is_whole | (sharing >= _FEW))
    for units in np.where(is_unit, lightest, 1)[classes], 1:
        if np.allclose(counts := weights / units, counts.round(), atol=0, rtol=1e-9):
            return np.asarray(counts.round())
    return np.asarray(rows, float)


def _scrambled(codes: NDArray[np.int32], nominal: list[bool], weights: Floats) -> Integers:
    """A hash of each row. The codes of `nominal` columns mean nothing, so their counts stand in."""
    keys = np.zeros(codes.shape[1], np.uint64)
    for line, is_nominal in zip(codes, nominal, strict=True):
        counts = np.bincount(line, weights).astype(np.float32).view(np.uint32)
        keys = (keys ^ (counts[line] if is_nominal else line).astype(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return keys.astype(np.intp)
