"""The rows that a model learns from."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import settings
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

_BY_ROW = (
    *("X", "partners", "y", "weights", "given_at"),
    *("groups", "folds", "clusters"),
    *("spare", "repeats", "independent"),
)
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
    weights: Floats | None = None  # how many rows each one counts as, if not all as one
    given_at: Integers | None = None  # positions in the user's table, if rows were dropped
    class_weights: Floats | None = None  # by class, the part of `weights` that is only a cost
    arrays: Sequence[int] = ()  # the columns whose numbers are only hashes, of arrays or objects
    signals: Sequence[int] = ()  # those of them that are signals
    clusters: Integers | None = None  # rows that seem to be one subject's, by the user's folds
    partners: Floats | None = None  # where each row is half of a pair, the other halves
    # `repeats.py` sets the rest.
    repeats: Floats | None = None  # how many equal rows each one stands for
    independent: Floats | None = None  # how many of those are separate observations, not copies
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
        """How many separate observations each row is. Copies count once."""
        return np.ones(len(self)) if self.independent is None else self.independent

    @cached_property
    def effective_size(self) -> float:
        """How many independent rows of equal weight would say as much as these do.

        This is Kish's effective size of the sample, over the groups' design effect.
        """
        shares = self.counts / self.counts.sum()
        return float(1 / (shares**2 / self.observations).sum() / self._design_effect())

    @cached_property
    def loss_weights(self) -> Floats:
        """What each row's loss counts for: the weights, made to add up to the evidence."""
        return np.asarray(self.counts / self.counts.sum() * self.effective_size)

    def _design_effect(self) -> float:
        """How many rows say as much as one independent row does of how columns bear on the target.

        This is Moulton's factor. It is 1 unless a group's rows are alike both in a column and in
        their target, as a patient's visits are. A search may pick any column, so the one that
        varies least within groups counts.
        """
        if (ids := self.clusters if self.groups is None else self.groups) is None:
            return 1
        members, rows = np.unique(ids, return_inverse=True)[1], self.observations
        sizes = np.bincount(members, rows)
        fellows = sizes @ sizes / sizes.sum() - 1

        def likeness(column: Floats) -> float:
            """The correlation of two rows of one group. For what may be codes, Cohen's kappa."""
            known = ~np.isnan(column)
            values, own, groups = column[known], rows[known], members[known]
            if not (values.size and np.ptp(values) and fellows):
                return 0
            if np.isin(values, np.arange(len(self))).all():
                codes = values.astype(np.intp)
                cells = np.unique(groups * len(self) + codes, return_inverse=True)[1]
                equal, pairs = (
                    np.sum(np.bincount(ids, own) ** 2) - own.sum() for ids in (cells, groups)
                )
                chance = np.sum((np.bincount(codes, own) / own.sum()) ** 2)
                return float(np.clip((equal / (pairs or 1) - chance) / (1 - chance), 0, 1))
            values = (values - np.average(values, weights=own)) / np.ptp(values)
            sums = np.bincount(groups, own * values)
            return float(np.clip((sums @ sums / (own @ values**2) - 1) / fellows, 0, 1))

        # A hash hides how alike a subject's arrays are, and some leaf is likely to show it.
        most = 1 if self.arrays else max(map(likeness, self.features.T))
        alike = most * likeness(self.y.astype(float))
        return float(1 + fellows * alike)

    @cached_property
    def deviation(self) -> float:
        """That of a numeric target; or 1, if it is constant."""
        unit = np.ptp(self.y) or 1  # so that no square overflows
        offsets = (self.y - np.average(self.y, weights=self.weights)) / unit
        return float(unit * np.sqrt(np.average(offsets**2, weights=self.weights))) or 1.0

    def within_fences(self, values: Floats) -> Floats:
        """Values of a numeric target, with the wild ones brought back to a fence."""
        return np.asarray(np.clip(values, *fences(self.y, self.weights)))

    def winsorised(self) -> Self:
        """The rows as choices are made on them, so that one wild target cannot make those alone."""
        is_tame = self.classes is not None or (self.within_fences(self.y) == self.y).all()
        return self if is_tame else replace(self, y=self.within_fences(self.y))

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
    def n_outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @cached_property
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

    def sets_of(self, exclusions: Integers) -> Integers:
        """For rows with these exclusions, one number that says what is held out with each.

        It is the fold, or else the group. A group that a splitter parts goes with its first row.
        """
        if self.folds is None or self.groups is None:
            return np.asarray(exclusions[0])
        groups, firsts = np.unique(self.groups, return_index=True)
        return np.asarray(self.folds[firsts][groups.searchsorted(exclusions[1])])

    @cached_property
    def held_out_sets(self) -> list[Integers]:
        """What is held out together: for each size, a table with one set of rows on a line."""
        ids = self.sets_of(self.exclusions)
        sizes = np.bincount(ids)[ids]
        order = np.argsort(ids, kind="stable")
        return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]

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
        """The same rows, with their `loss_weights` as weights."""
        return replace(self, weights=self.loss_weights, spare=None, independent=None)

    def with_class_weights_apart(self, own: Floats | None) -> Self:
        """Note which part of the weights is the classes', given the rows' `own` part."""
        totals = np.bincount(self.y, self.counts)
        return replace(self, class_weights=totals / np.bincount(self.y, own))

    def unbalanced(self) -> Self:
        """The rows without their class weights, which then only move the threshold."""
        if self.class_weights is None:
            return self
        weights = self.counts / self.class_weights[self.y]
        weights = np.where(np.isclose(weights, weights.round(), atol=0), weights.round(), weights)
        return replace(self, weights=None if (weights == 1).all() else weights)

    def emptied(self) -> Self:
        """No rows, but the same classes."""
        return self.take(np.arange(0))

    def to_json(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"rows": write_table(self.features)}
        optional = {
            "row_groups": self.groups,
            "row_folds": self.folds,
            "row_clusters": self.clusters,
            "class_weights": self.class_weights,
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
        weights = check_weights(saved.get("row_weights"), len(X))
        keys = "row_positions", "row_folds", "row_clusters"
        given_at, folds, clusters = (saved.get(key) and integers(saved[key]) for key in keys)
        data = replace(data, class_weights=(own := saved.get("class_weights")) and floats(own))
        return replace(data, weights=weights, given_at=given_at, folds=folds, clusters=clusters)


def fences(values: Floats, weights: Floats | None) -> tuple[float, float]:
    """The bounds beyond which a value is wild."""
    low, high = np.quantile(values, [0.02, 0.98], weights=weights, method="inverted_cdf")
    margin = settings.FENCE * (high - low) or np.inf
    return low - margin, high + margin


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
