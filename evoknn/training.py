"""The rows that a model learns from."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .common import Floats, Integers
from .json_values import floats, integers, read_labels, write_labels, write_table
from .labels import (
    check_classes,
    check_numbers,
    check_weights,
    encode,
    encode_groups,
    plain_labels,
    ranges_of,
)

_BY_ROW = "X", "y", "groups", "folds", "weights", "given_at", "spare"
_RARE_CLASS_ROWS = 20  # a rare class needs neighbours of its own, whatever its share


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows with their target, and the folds and groups that are held out together."""

    X: Floats  # a category is its code, and a missing number is NaN
    y: NDArray[Any]  # each row's position in `classes`, or its number
    classes: NDArray[Any] | None  # None where the target is a number
    groups: Integers | None = None
    folds: Integers | None = None
    n_indicators: int = 0  # so many of the last columns each mark one category of an earlier one
    n_hidden: int = 0  # columns of the table that a forest's member was not given
    weights: Floats | None = None  # how many rows each one counts as, if not all as one
    given_at: Integers | None = None  # positions in the user's table, if rows were dropped
    # `repeats` sets these two.
    spare: Floats | None = None  # the part of each weight that stays when its row is held out
    merged_into: Integers | None = None  # for each row before merging, the row that stands for it

    @classmethod
    def of_classes(cls, X: Floats, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        classes, codes = encode("y", y, len(X))
        check_classes(classes.tolist())
        return cls(X, codes, classes, encode_groups(groups, len(X)))

    @classmethod
    def of_numbers(cls, X: Floats, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        return cls(X, check_numbers(y, len(X)), None, encode_groups(groups, len(X)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def counts(self) -> Floats:
        """The weights, spelled out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def observations(self) -> Floats:
        """How many independent observations each row is. Copies held out together count once."""
        if self.spare is None:
            return np.ones(len(self))
        return self.counts / (self.counts - self.spare)

    @property
    def evidence(self) -> float:
        """The number of independent observations."""
        return float(self.observations.sum())

    @property
    def design_effect(self) -> float:
        """How many rows say as much as one independent row does of how columns bear on the target.

        This is Moulton's factor. It is 1 unless a group's rows are alike both in a column and in
        their target, as a patient's visits are. A search may pick any column, so the one that
        varies least within groups counts.
        """
        if self.groups is None:
            return 1
        _, members, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        fellows = sizes @ sizes / len(self) - 1

        def likeness(columns: Floats) -> Floats:
            """For each column that varies, the correlation of two rows of one group."""
            found = []
            for column in columns.T:
                values = column[known := ~np.isnan(column)]
                if values.size and np.ptp(values):
                    values = (values - values.mean()) / np.ptp(values)
                    sums = np.bincount(members[known], values)
                    found.append((sums @ sums / (values @ values) - 1) / (fellows or 1))
            return np.array(found or [0.0]).clip(0, 1)

        alike = likeness(self.features).max() * likeness(self.outputs).mean()
        return float(1 + fellows * alike)

    @property
    def features(self) -> Floats:
        """The table's own columns, without the indicators."""
        return self.X[:, : self.X.shape[1] - self.n_indicators]

    @property
    def labels(self) -> list[Any]:
        """The classes as plain values; none for a numeric target."""
        return [] if self.classes is None else plain_labels(self.classes)

    @property
    def target(self) -> NDArray[Any]:
        """Each row's label or number, as the user gave it."""
        return self.y if self.classes is None else self.classes[self.y]

    @property
    def outputs(self) -> Floats:
        """What a perfect model would predict: a column for each class, or one of numbers."""
        return self.y[:, None] if self.classes is None else np.eye(len(self.classes))[self.y]

    @cached_property
    def strata(self) -> Integers:
        """Each row's class; for a numeric target, which of a few ranges its value lies in."""
        return ranges_of(self.y) if self.classes is None else self.y

    @property
    def group_ids(self) -> Integers:
        """Each row's group. Where there are none, each row is a group of its own."""
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def exclusions(self) -> Integers:
        """The folds and groups, a line for each. Rows that share either are not neighbours."""
        given = [ids for ids in (self.folds, self.groups) if ids is not None]
        return np.array(given or [self.group_ids])

    def has_neighbours(self) -> bool:
        """Whether every row has some other outside its fold and group."""
        has_spares = self.spare is not None and self.spare.any()
        first, last = self.exclusions[0], self.exclusions[-1]
        both = np.unique(first * (last.max() + 1) + last, return_inverse=True)[1]
        sharing = [np.bincount(ids)[ids] for ids in (first, last, both)]
        return bool((sharing[0] + sharing[1] - sharing[2] < len(self)).all() or has_spares)

    def with_folds(self, cv: Any, rng: Random) -> Self:
        if self.given_at is not None and (isinstance(cv, list) or hasattr(cv, "test_fold")):
            splits = cv if isinstance(cv, list) else cv.split()  # they name rows of the whole table
            cv = [[np.flatnonzero(np.isin(self.given_at, rows)) for rows in s] for s in splits]
        return replace(self, folds=assign_folds(cv, self.X, self.strata, self.groups, rng))

    def sample(self, size: int | None, rng: Random) -> Integers:
        """The numbers of `size` rows, with every class among them. None means all the rows."""
        return stratified(self.strata, size, rng)

    def take(self, rows: Integers) -> Self:
        """Some of the rows, which keep their folds and groups."""
        parts = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, **taken, merged_into=None)

    def after_merging(self, rows: Integers) -> Integers:
        """Which of these rows stand for some of the given ones, if equal rows were merged."""
        return rows if self.merged_into is None else self.merged_into[rows]

    def before_merging(self, rows: Integers) -> Integers:
        """For some of these rows, the first given row that each stands for."""
        if self.merged_into is None:
            return rows
        return np.asarray(np.unique(self.merged_into, return_index=True)[1][rows])

    def as_observations(self) -> Self:
        """The same rows, with weights that add up to the number of independent observations."""
        total = self.evidence / self.design_effect
        return replace(self, weights=self.counts / self.counts.sum() * total, spare=None)

    def emptied(self) -> Self:
        """No rows, but the same classes."""
        return self.take(np.arange(0))

    def to_json(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"rows": write_table(self.features)}
        optional = {
            "row_groups": self.groups,
            "row_weights": self.weights,
            "row_positions": self.given_at,
        }
        saved |= {key: part.tolist() for key, part in optional.items() if part is not None}
        if self.classes is None:
            return saved | {"row_values": self.y.tolist()}
        return saved | {"classes": write_labels(self.classes), "row_classes": self.y.tolist()}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        X, groups = floats(saved["rows"]), saved.get("row_groups")
        if "row_values" in saved:
            data = cls.of_numbers(X, floats(saved["row_values"]), groups)
        else:
            labels = read_labels(saved["classes"])
            data = cls.of_classes(X, labels[integers(saved["row_classes"])], groups)
        weights, given_at = (
            check_weights(saved.get("row_weights"), len(X)),
            saved.get("row_positions"),
        )
        return replace(data, weights=weights, given_at=given_at and integers(given_at))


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
    """Draw `size` row numbers, in order. Classes keep their shares, but rare ones get more."""
    if size is None or size >= len(strata):
        return np.arange(len(strata))
    sizes = np.bincount(strata)
    floors = np.minimum(sizes, np.clip(size // (2 * len(sizes)), 2, _RARE_CLASS_ROWS))
    # The rest is shared out in proportion to what each class lacks of its due.
    lack = np.maximum(sizes * size / len(strata) - floors, 0)
    share = max(size - floors.sum(), 0) / max(lack.sum(), 1)
    counts = floors + np.diff((lack.cumsum() * share).round(), prepend=0).astype(int)
    members = np.split(np.argsort(strata, kind="stable"), sizes.cumsum()[:-1])
    drawn = [
        rows[rng.sample(range(len(rows)), min(count, len(rows)))]
        for rows, count in zip(members, counts.tolist(), strict=True)
    ]
    return np.sort(np.concatenate(drawn))
