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
    held = HeldOut(data, categorical)
    totals = np.bincount(held.records, data.counts).astype(float)
    ids = [True for part in (data.groups, data.folds) if part is not None]
    nominal = [*held.categorical, data.classes is not None, *ids]
    order = np.argsort(_scrambled(held.codes, nominal, totals), kind="stable")
    weights = None if (totals == 1).all() else totals[order]
    merged = replace(data.take(held.firsts[order]), weights=weights)
    merged = with_spares(merged, held.is_divisible[order])
    return replace(merged, given_at=None, merged_into=np.argsort(order)[held.records])


def with_spares(data: TrainingSet, believed: Mask | bool = True) -> TrainingSet:
    """Say how much of each row stays behind when it is held out: all but one observation.

    One observation is the lightest row of its class, so that a weight on a whole class leaves
    nothing behind. Nor does anything stay of a row in a group, or in a fold that the user chose.
    """
    weights = data.counts
    if data.groups is not None or data.folds is not None:
        return replace(data, spare=0 * weights)
    classes = np.zeros(len(data), np.intp) if data.classes is None else data.y
    lightest = np.full(classes.max() + 1, np.inf)
    np.minimum.at(lightest, classes, weights)
    sharing = np.bincount(classes, weights == lightest[classes])
    is_usual = (sharing >= _MANY) & (sharing > np.bincount(classes) / 2)
    is_unit = np.where((lightest > _LARGE) & (lightest % 1 == 0), is_usual, sharing >= _FEW)
    unit = np.where(is_unit, np.maximum(lightest, 1), 1)[classes]
    return replace(data, spare=np.where(believed, np.maximum(weights - unit, 0), 0))


def _scrambled(codes: NDArray[np.int32], nominal: list[bool], weights: Floats) -> Integers:
    """A hash of each row. The codes of `nominal` columns mean nothing, so their counts stand in."""
    keys = np.zeros(codes.shape[1], np.uint64)
    for line, is_nominal in zip(codes, nominal, strict=True):
        counts = np.bincount(line, weights).astype(np.float32).view(np.uint32)
        keys = (keys ^ (counts[line] if is_nominal else line).astype(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return keys.astype(np.intp)
