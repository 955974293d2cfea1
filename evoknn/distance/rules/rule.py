"""The protocol of a rule: what a search, a model, a file and an explanation ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import entr

from ... import settings
from ...common import Floats, Integers, listing
from ...json_values import MissingCode, read_value
from ...repeats import stored_rows, with_spares
from ...training import TrainingSet
from ..metric import Metric
from ..neighbours import NeighbourIndex
from ..pairs import Rows
from ..primitive_set import DistanceSet
from .loss import Assessment, Reading, doubt_of, with_doubt


class Support(NamedTuple):
    """The training rows that speak for one answer."""

    weights: Floats  # of each stored row
    code: int = 0  # the class whose tree measures them
    votes: float = 0  # the probability that the class got by a count of rows
    pulls: Floats | None = None  # what each row adds to the score, where rows' parts add up


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """A way to turn distances into answers. It is never changed: `fit` gives a copy.

    `read` is all that a search needs, since a `Reading` has the loss's gradient in the distances.
    """

    k: int = 5  # the number of neighbours; to a rule that has none, how many to show
    ks: Sequence[int] = ()  # the numbers that a search may choose among
    beta: float = 1.0  # how sharply probabilities follow the scores
    doubt: float = 0.0  # the share of each prediction that is spread evenly over the classes

    name: ClassVar[str]
    by_name: ClassVar[dict[str, type["Rule"]]] = {}  # for model files
    has_class_trees: ClassVar[bool] = False  # whether each class may have a tree of its own

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        Rule.by_name[cls.name] = cls

    @staticmethod
    def named(name: str) -> type["Rule"]:
        if name not in Rule.by_name:
            raise MissingCode(
                f"Its rule is {name}: define or import that class, and load it again."
            )
        return Rule.by_name[name]

    @classmethod
    def of_settings(cls, saved: Any) -> Self:
        """The rule whose fields a file holds as JSON. The class may have changed since."""
        if unknown := saved.keys() - {field.name for field in fields(cls)}:
            raise MissingCode(f"Its rule {cls.name} now lacks: {listing(unknown)}.")
        return cls(**{name: read_value(value) for name, value in saved.items()})

    @abstractmethod
    def read(self, metric: Metric, queries: Rows | None = None) -> Reading:
        """Score the queries; or with none, each training row, from those not held out with it."""

    @abstractmethod
    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        """For each of `codes` after the first, the first's support and its own.

        A number has no codes, and gets one list with its one support.
        """

    # The rows that it keeps

    @property
    def counts_ties(self) -> bool:
        """Whether equal rows are merged, and every row that ties with a neighbour counts."""
        return True

    def stored(
        self, data: TrainingSet, pset: DistanceSet, row_weight: float | None = None
    ) -> TrainingSet:
        """The rows in the form that it reads."""
        if data.spare is not None:
            return data
        if self.counts_ties:
            return stored_rows(data.unbalanced(), pset.categorical, row_weight)
        return with_spares(replace(data, class_weights=None))

    def index(self, stored: TrainingSet, pset: DistanceSet, engine: str) -> NeighbourIndex:
        return NeighbourIndex(stored, pset, engine)

    # What a search may change

    def with_k(self, k: int | None) -> Self:
        """The same rule, held to one number of neighbours if one is given."""
        return self if k is None else replace(self, k=k, ks=())

    def choices(self) -> list[Self]:
        """The rule with each number of neighbours, the most first, so that one scan serves all."""
        return [replace(self, k=k) for k in sorted(self.ks, reverse=True)] or [self]

    @property
    def constants(self) -> Floats:
        """Numbers of its own that are tuned with the weights. Each has a standard normal prior."""
        return np.empty(0)

    def with_constants(self, constants: Floats) -> Self:
        return self

    @property
    def length(self) -> float:
        """What it costs to name its constants, in nats. The gradient is the constants."""
        return float(self.constants @ self.constants) / 2

    @property
    def smooth(self) -> "Rule":
        """The rule whose gradient is followed: itself, unless its loss is a staircase."""
        return self

    @property
    def at_full_size(self) -> "Rule":
        """The rule that scores as the fitted one predicts: itself, unless it takes shortcuts."""
        return self

    def screening(self, data: TrainingSet) -> list["Rule"]:
        """The rules by whose gradients new terms may be ranked.

        With few neighbours only the rows on a border have slopes, so screening may look at more.
        """
        return [rule.smooth for rule in self.choices() if rule.k >= self.k] or [self.smooth]

    def assess(self, metric: Metric) -> Assessment:
        return Assessment(self.read(metric), metric.data)

    # A fitted rule

    def fit(self, metric: Metric, rows: Integers) -> tuple[Self, Reading]:
        """Learn what prediction needs, and score the training `rows` as they are held out."""
        return self, self.read(metric, metric.index.queries(metric.data.X[rows], rows))

    def calibrated(self, held_out: Assessment, length: float) -> Self:
        """The rule with probabilities that hold on new rows, given the formula's `length`.

        The formula was chosen on the same rows, so as much of its gain over guessing as it is long
        may be chance. The sharpness shrinks by that part of its whole gain over even odds, much as
        the coefficients of a logistic regression do in van Houwelingen's heuristic.
        """
        data = held_out.data
        guessing = (
            data.effective_size
            * entr(np.bincount(data.y, data.loss_weights) / data.effective_size).sum()
        )
        chance = min(length, max(guessing - held_out.loss, 0) + 1)
        gain = max(data.effective_size * np.log(data.n_outputs) - held_out.loss, 0) + 1
        share = max(1 - chance / gain, settings.LEAST_SHARPNESS)
        return replace(self, beta=float(held_out.beta * share), doubt=doubt_of(data))

    def outputs(self, reading: Reading) -> Floats:
        """By row, a probability for each class, or one number."""
        if (count := len(reading.scores)) == 1:
            return reading.scores.T
        return with_doubt(reading.proba(self.beta), self.doubt, count)

    def attributes(self, data: TrainingSet) -> dict[str, Any]:
        """What users read on the estimator."""
        return {"k_": self.k} | ({"beta_": self.beta} if data.labels else {})

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.name, "k": int(self.k), "beta": self.beta, "doubt": self.doubt}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        return cls(k=saved["k"], beta=float(saved["beta"]), doubt=float(saved["doubt"]))


def nearest_support(
    metric: Metric, query: Rows, code: int, shares: Floats, rows: Integers
) -> Floats:
    """Weights on the stored rows, from the `shares` of some `rows` that are one class's nearest.

    Equally near rows share a place, whichever of them was found.
    """
    data, index, weights = metric.data, metric.index, np.zeros(len(metric.data))
    distances = metric.between(query, index.references, code)[0, index.places]
    counts = data.counts if data.classes is None else data.counts * (data.y == code)
    for share, row in zip(shares[shares > 0], rows[: len(shares)][shares > 0], strict=True):
        sharing = counts * np.isclose(distances, distances[row], 1e-9, 0)
        weights += share * sharing / sharing.sum()
    return weights
