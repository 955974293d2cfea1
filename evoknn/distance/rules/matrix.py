"""Rules that read the distances to all the training rows. This is the class for users to extend."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ... import settings
from ...cache import Cache
from ...common import Floats, Integers
from ...json_values import write_value
from ...training import TrainingSet
from ..metric import Gradient, Metric, Pairs
from ..neighbours import NeighbourIndex
from ..pairs import Rows
from ..scan import distances_within
from .loss import Reading
from .rule import Rule, Support

_CACHE_BYTES = 2**28  # for the leaves' differences on the pairs of the blocks


class Blocks:
    """The training rows dealt into blocks, each with its share of every class and fold.

    A search scores each row against its own block alone, so its time is linear in the rows.
    """

    def __init__(self, index: NeighbourIndex, most_rows: int) -> None:
        data = index.data
        count = -(-len(data) // most_rows)
        order = np.lexsort((data.exclusions[0], data.strata))
        self.index, self.members = index, [np.sort(order[b::count]) for b in range(count)]
        self.rows = index.references.take(index.places[np.concatenate(self.members)])
        self.edges = np.cumsum([0, *map(len, self.members)])
        self.data = list(map(data.take, self.members))

    @classmethod
    def of(cls, index: NeighbourIndex, most_rows: int = settings.BLOCK_ROWS) -> "Blocks":
        """An index keeps its blocks, and with them the differences that they have measured."""
        blocks: Blocks | None = index.memo.get(key := ("blocks", most_rows))
        return blocks or index.memo.put(key, cls(index, most_rows), 0)

    def distances(self, metric: Metric) -> list[Floats]:
        """Within each block, in units of their mean."""
        if self not in metric.memo:
            found = distances_within(metric.shared_tree, self.rows, self.edges, self.index.engine)
            total = sum(float(part.sum()) for part in found) / sum(part.size for part in found)
            unit = total if 0 < total < np.inf else 1.0
            metric.memo[self] = [part / unit for part in found], unit
        return list(metric.memo[self][0])

    def unit(self, metric: Metric) -> float:
        """The mean distance between two rows."""
        self.distances(metric)
        return float(metric.memo[self][1])

    @cached_property
    def _halves(self) -> list[tuple[Integers, ...]]:
        """Each pair once, and about as many for each row."""
        offsets = (np.subtract.outer(*[np.arange(len(rows))] * 2) for rows in self.members)
        return [
            np.nonzero((offset != 0) & ((offset % 2 == 0) == (offset > 0))) for offset in offsets
        ]

    @cached_property
    def _places(self) -> list[Integers]:
        """Where those pairs lie in their block's flattened matrix."""
        parts = zip(self.members, self._halves, strict=True)
        return [rows * len(members) + others for members, (rows, others) in parts]

    @cached_property
    def _pairs(self) -> Pairs:
        parts = zip(self.members, self._halves, strict=True)
        rows, others = np.hstack([members[np.array(half)] for members, half in parts])
        return Pairs(self.index, rows, others, Cache(_CACHE_BYTES))

    def gradient(self, metric: Metric, by_distance: Sequence[Floats]) -> Gradient:
        """From each block's slopes in its `distances`, whose unit moves with them all."""
        blocks = zip(by_distance, self.distances(metric), self._places, strict=True)
        parts = [((slopes + slopes.T).take(at), own.take(at)) for slopes, own, at in blocks]
        slopes, distances = (np.concatenate(own, dtype=float) for own in zip(*parts, strict=True))
        slopes *= distances
        slopes -= slopes.sum() / (distances.sum() or 1) * distances
        return Gradient(self._pairs, distances * self.unit(metric), slopes)


def both_ways(metric: Metric, queries: Rows, references: Rows) -> Floats:
    """Symmetric distances. A user's difference need not be, so it is taken both ways."""
    found = metric.between(queries, references)
    return found if queries.is_symmetric else found / 2 + metric.between(references, queries).T / 2


@dataclass(frozen=True, kw_only=True)
class MatrixRule(Rule):
    """A rule of your own: from the distances to the training rows, a score for each output.

    Subclass it, define `scores` and `gradient`, and give an instance to an estimator as `rule`. It
    is then searched, calibrated, explained and saved as the built-in rules are. For settings of its
    own, make it a frozen dataclass.

    Both methods are given the same three arrays. `distances` is by query and training row, in units
    of the mean distance between two rows. `weights` has the same shape: each training row's weight,
    or 0 where it is held out with the query. `targets` is by training row and output: a 0 or 1 for
    each class, or one number.

    Attributes
    ----------
    beta, doubt, unit : float
        Set in fitting: the factor on the scores, the share of each prediction that is spread evenly
        over the classes, and the mean distance.
    k, ks : int, list of int
        For a rule that counts neighbours: their number, and those that a search may choose among.

    Methods
    -------
    scores, gradient

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, MatrixRule, read_table
    >>> class Average(MatrixRule):  # the class whose rows are nearest on average
    ...     def scores(self, distances, weights, targets):
    ...         return -(weights * distances) @ targets / (weights @ targets)
    ...     def gradient(self, distances, weights, targets, by_score):
    ...         return -weights * ((by_score / (weights @ targets)) @ targets.T)
    >>> X, y = read_table("iris")
    >>> DistanceTreeClassifier(rule=Average(), generations=0).fit(X, y).score(X, y) > 0.9
    True
    """

    unit: float = 1.0  # the mean distance between two training rows, once it is fitted

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A script's class comes back from a worker by way of an empty one, which took its name."""
        vars(self).update(state)
        Rule.by_name[self.name] = type(self)

    @abstractmethod
    def scores(self, distances: Floats, weights: Floats, targets: Floats) -> Floats:
        """Return, by query and output, a class's log odds up to a factor, or the number itself."""

    @abstractmethod
    def gradient(
        self, distances: Floats, weights: Floats, targets: Floats, by_score: Floats
    ) -> Floats:
        """Return the gradient of `(by_score * scores).sum()` in the distances."""

    def read(self, metric: Metric, queries: Rows | None = None) -> Reading:
        if queries is None:
            return _HeldOut(self, metric)
        return Scores(self._checked_scores(*self._arrays(metric, queries)).T)

    def _arrays(self, metric: Metric, queries: Rows) -> tuple[Floats, Floats, Floats]:
        data, index = metric.data, metric.index
        distances = both_ways(metric, queries, index.references.take(index.places)) / self.unit
        return distances, _weights(queries.exclusions, data), data.outputs

    def _checked_scores(self, distances: Floats, weights: Floats, targets: Floats) -> Floats:
        with np.errstate(all="ignore"):
            scores = np.array(self.scores(distances, weights, targets), float)
        if scores.shape != (shape := (len(distances), targets.shape[1])):
            raise ValueError(f"{self.name}.scores must have shape {shape}, not {scores.shape}.")
        if targets.shape[1] > 1:  # a class whose every row is held out has no chance
            is_absent = weights @ targets == 0
            scores[is_absent & ~is_absent.all(axis=1, keepdims=True)] = -np.inf
            scores[is_absent.all(axis=1)] = 0
        if not np.isfinite(scores.max(axis=1)).all():
            raise ValueError(f"{self.name}.scores gives NaN or infinity on these rows.")
        return scores

    def _checked_gradient(self, *arrays: Floats) -> Floats:
        with np.errstate(all="ignore"):
            slopes = np.asarray(self.gradient(*arrays), float)
        if slopes.shape != (shape := arrays[0].shape):
            raise ValueError(f"{self.name}.gradient must have shape {shape}, not {slopes.shape}.")
        # A slope may be undefined at a distance of 0, or where a whole class is held out.
        (distances, weights, targets, _), is_finite = arrays, np.isfinite(slopes)
        if not is_finite.all():
            is_due = (distances * weights > 0) & (weights @ targets).all(axis=1, keepdims=True)
            if is_due.any() and not is_finite[is_due].any():
                raise ValueError(f"{self.name}.gradient gives NaN or infinity on these rows.")
        return np.where(is_finite, slopes, 0)

    def fit(self, metric: Metric, rows: Integers) -> tuple[Self, Reading]:
        return Rule.fit(replace(self, unit=Blocks.of(metric.index).unit(metric)), metric, rows)

    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        """A row speaks for a class as far as that class would gain by the row's coming nearer."""
        arrays, outputs = self._arrays(metric, query), np.eye(metric.data.n_outputs)

        def gains(by_score: Floats) -> Floats:
            return np.asarray(-self._checked_gradient(*arrays, by_score[None])[0])

        if not codes:
            return [[Support(np.abs(gains(outputs[0])))]]
        by_rival = (gains(outputs[codes[0]] - outputs[rival]) for rival in codes[1:])
        return [[Support(lead.clip(0)), Support((-lead).clip(0))] for lead in by_rival]

    def to_json(self) -> dict[str, Any]:
        own = {field.name: write_value(getattr(self, field.name)) for field in fields(self)}
        return super().to_json() | {"settings": own}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        return cls.of_settings(saved["settings"])


class Scores(Reading):
    """Scores that are only to be read, as those of new rows are."""

    def __init__(self, scores: Floats) -> None:
        self.scores = scores

    def gradient(self, by_score: Floats) -> Gradient:
        raise TypeError("Only a reading of all the training rows has a gradient.")


class _HeldOut(Reading):
    def __init__(self, rule: MatrixRule, metric: Metric) -> None:
        self.rule, self.metric, self.blocks = rule, metric, Blocks.of(metric.index)
        self.arrays = [
            (distances.astype(float), _weights(data.exclusions, data), data.outputs)
            for distances, data in zip(self.blocks.distances(metric), self.blocks.data, strict=True)
        ]
        self.scores = np.empty((metric.data.n_outputs, len(metric.data)))
        for members, arrays in zip(self.blocks.members, self.arrays, strict=True):
            self.scores[:, members] = rule._checked_scores(*arrays).T

    def gradient(self, by_score: Floats) -> Gradient:
        slopes = [
            self.rule._checked_gradient(*arrays, by_score[:, members].T)
            for members, arrays in zip(self.blocks.members, self.arrays, strict=True)
        ]
        return self.blocks.gradient(self.metric, slopes)


def _weights(exclusions: Integers, data: TrainingSet) -> Floats:
    """By query and training row, the row's weight; or its spare, if they are held out together."""
    together = np.zeros((exclusions.shape[1], len(data)), bool)
    for ours, theirs in zip(exclusions, data.exclusions, strict=False):
        together |= ours[:, None] == theirs
    return np.where(together, 0 if data.spare is None else data.spare, data.counts)
