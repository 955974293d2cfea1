"""Number each row's cross-validation fold. Rows of one fold are not each other's neighbours."""

from collections.abc import Iterable, Sized
from numbers import Integral
from random import Random
from typing import Any

import numpy as np

from .common import Integers
from .labels import encode_groups


def keep_apart(cv: Any, X: Any, y: Integers, groups: Any, rng: Random) -> list[Integers]:
    """The folds, and then any groups, since a splitter may ignore those."""
    units = encode_groups(groups, len(y))
    folds = assign_folds(cv, X, y, units, rng)
    return [folds] if units is None else [folds, units]


def assign_folds(cv: Any, X: Any, y: Integers, groups: Integers | None, rng: Random) -> Integers:
    units = np.arange(len(y)) if groups is None else groups
    if isinstance(cv, str):
        if cv == "loo":
            return units
    elif isinstance(cv, Integral):
        if int(cv) >= 2:
            return _deal(int(cv), y, units, rng)
    elif hasattr(cv, "split"):
        return _from_splits(cv.split(X, y, groups), len(y), type(cv).__name__)
    elif isinstance(cv, list) and all(isinstance(split, Sized) and len(split) == 2 for split in cv):
        return _from_splits(cv, len(y), "this list")
    raise ValueError(f"cv must be 2 or more folds, 'loo' or a splitter, not {cv!r:.80}.")


def _deal(count: int, y: Integers, units: Integers, rng: Random) -> Integers:
    """Shuffle rows or whole groups, and deal them out class by class."""
    tally = np.zeros((units.max() + 1, y.max() + 1), dtype=int)
    np.add.at(tally, (units, y), 1)
    # A mixed group goes with its rarest class, which most needs to be spread over the folds.
    rarest = np.where(tally > 0, (tally > 0).sum(axis=0), np.inf).argmin(axis=1)
    order = np.lexsort(([rng.random() for _ in tally], rarest))
    return (np.argsort(order) % count)[units]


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


def count_neighbours(y: Integers, apart: list[Integers]) -> Integers:
    """By class and row, how many rows share no label of `apart`, one array or two, with it."""

    def sharing(labels: Integers) -> Integers:
        tally = np.zeros((y.max() + 1, labels.max() + 1), dtype=np.intp)
        np.add.at(tally, (y, labels), 1)
        return tally[:, labels]

    counts = np.bincount(y)[:, None] - np.sum([sharing(labels) for labels in apart], axis=0)
    if len(apart) == 2:  # rows that share both labels were taken away twice
        both = apart[0] * (apart[1].max() + 1) + apart[1]
        counts += sharing(np.unique(both, return_inverse=True)[1])
    return np.asarray(counts)
