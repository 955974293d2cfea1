"""Divide rows into cross-validation folds, and draw samples of them."""

from collections.abc import Iterable, Sized
from numbers import Integral
from random import Random
from typing import Any

import numpy as np

from .common import Integers

_RARE_CLASS_ROWS = 20  # a rare class needs neighbours of its own, whatever its share


def assign_folds(cv: Any, X: Any, y: Integers, groups: Integers | None, rng: Random) -> Integers:
    """Number each row's fold. A group lies in one fold, unless a splitter ignores groups."""
    group_ids = np.arange(len(y)) if groups is None else groups
    if isinstance(cv, str):
        if cv == "loo":
            return group_ids
    elif isinstance(cv, Integral):
        if int(cv) >= 2:
            return _deal(int(cv), y, group_ids, rng)
    elif hasattr(cv, "split"):
        return _from_splits(cv.split(X, y, groups), len(y), type(cv).__name__)
    elif isinstance(cv, list) and all(isinstance(split, Sized) and len(split) == 2 for split in cv):
        return _from_splits(cv, len(y), "this list")
    raise ValueError(f"cv must be 2 or more folds, 'loo' or a splitter, not {cv!r:.80}.")


def _deal(count: int, y: Integers, group_ids: Integers, rng: Random) -> Integers:
    """Shuffle rows or whole groups, and deal them out class by class."""
    tally = np.zeros((group_ids.max() + 1, y.max() + 1), dtype=int)
    np.add.at(tally, (group_ids, y), 1)
    # A mixed group goes with its rarest class, which most needs to be spread over the folds.
    rarest = np.where(tally > 0, (tally > 0).sum(axis=0), np.inf).argmin(axis=1)
    order = np.lexsort(([rng.random() for _ in tally], rarest))
    return (np.argsort(order) % count)[group_ids]


def _from_splits(splits: Iterable[Any], rows: int, name: str) -> Integers:
    folds = np.full(rows, -1)
    for number, (train, test) in enumerate(splits):
        if (folds[test] >= 0).any() or len(train) + len(test) != rows or len(train) == 0:
            break
        folds[test] = number
    else:
        if (folds >= 0).all():
            return folds
    raise ValueError(
        "cv must hold out each row exactly once and train on all the others, as KFold, "
        f"StratifiedKFold and GroupKFold do; {name} does not."
    )


def stratified(strata: Integers, size: int | None, rng: Random) -> Integers:
    """Draw `size` row numbers, in order. Classes keep their shares, but rare ones get a few more."""
    if size is None or size >= len(strata):
        return np.arange(len(strata))
    sizes = np.bincount(strata)
    floors = np.minimum(sizes, np.clip(size // (2 * len(sizes)), 2, _RARE_CLASS_ROWS))
    # The rest is shared out in proportion to what each class lacks of its due.
    lack = np.maximum(sizes * size / len(strata) - floors, 0)
    spare = max(size - floors.sum(), 0) / max(lack.sum(), 1)
    counts = floors + np.diff((lack.cumsum() * spare).round(), prepend=0).astype(int)
    members = np.split(np.argsort(strata, kind="stable"), sizes.cumsum()[:-1])
    drawn = [
        rows[rng.sample(range(len(rows)), min(count, len(rows)))]
        for rows, count in zip(members, counts.tolist(), strict=True)
    ]
    return np.sort(np.concatenate(drawn))
