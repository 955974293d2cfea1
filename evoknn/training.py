"""The rows that a model learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .common import Floats, Integers
from .folds import assign_folds, stratified
from .json_values import floats, integers, read_labels, write_labels, write_table
from .labels import check_classes, check_numbers, encode, encode_groups, ranges_of


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded rows with their target, and which of them may not vouch for one another."""

    X: Floats  # a category is its code, and a missing number is NaN
    y: NDArray[Any]  # each row's position in `classes`, or its number
    classes: NDArray[Any] | None  # None where the target is a number
    groups: Integers | None = None
    folds: Integers | None = None
    n_indicators: int = 0  # so many of the last columns each mark one category of an earlier one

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
    def features(self) -> Floats:
        """The table's own columns, without the indicators."""
        return self.X[:, : self.X.shape[1] - self.n_indicators]

    @property
    def labels(self) -> list[Any]:
        """The classes as plain values; none for a numeric target."""
        return [] if self.classes is None else list(self.classes.tolist())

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
        first, last = self.exclusions[0], self.exclusions[-1]
        both = np.unique(first * (last.max() + 1) + last, return_inverse=True)[1]
        sharing = [np.bincount(ids)[ids] for ids in (first, last, both)]
        return bool((sharing[0] + sharing[1] - sharing[2] < len(self)).all())

    def with_folds(self, cv: Any, rng: Random) -> Self:
        return replace(self, folds=assign_folds(cv, self.X, self.strata, self.groups, rng))

    def sample(self, size: int | None, rng: Random) -> Integers:
        """The numbers of `size` rows, with every class among them. None means all the rows."""
        return stratified(self.strata, size, rng)

    def take(self, rows: Integers) -> Self:
        """Some of the rows, which keep their folds and groups."""
        groups, folds = (None if ids is None else ids[rows] for ids in (self.groups, self.folds))
        return replace(self, X=self.X[rows], y=self.y[rows], groups=groups, folds=folds)

    def emptied(self) -> Self:
        """No rows, but the same classes."""
        return self.take(np.arange(0))

    def to_json(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"rows": write_table(self.features)}
        if self.groups is not None:
            saved["row_groups"] = self.groups.tolist()
        if self.classes is None:
            return saved | {"row_values": self.y.tolist()}
        return saved | {"classes": write_labels(self.classes), "row_classes": self.y.tolist()}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        X, groups = floats(saved["rows"]), saved.get("row_groups")
        if "row_values" in saved:
            return cls.of_numbers(X, floats(saved["row_values"]), groups)
        labels = read_labels(saved["classes"])
        return cls.of_classes(X, labels[integers(saved["row_classes"])], groups)
