"""What differs between predicting classes and predicting numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from numbers import Integral
from random import Random
from typing import Any, NamedTuple, Protocol, Self

from ..common import Floats, check_integer
from ..expression.trees import Nodes
from ..repeats import merge_repeats, with_spares
from ..training import TrainingSet
from .neighbours import NeighbourIndex, Neighbours
from .pairs import Rows
from .primitive_set import DistanceSet


class Slopes(NamedTuple):
    """How the error would change if distances grew."""

    by_neighbour: Floats  # in the logarithm of each distance, by class, rank and row
    scale_steps: Floats  # by class, a step downhill in the logarithm of its scale


class Assessment(Protocol):
    """How well the training rows are predicted. Each part is computed on request."""

    @property
    def score(self) -> float:
        """What evolution maximises."""

    @property
    def errors(self) -> Floats:
        """Each row's squared error, in units such that the default score is 1 less their mean."""

    @property
    def error_of_guessing(self) -> float:
        """The mean of those errors if every row were given the same prediction."""

    def slopes(self, emphasis: Floats) -> Slopes:
        """The slopes of the squared error, in which each row counts by its `emphasis`."""


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A way to predict from neighbours, with its score and the slopes of its error."""

    ks: Sequence[int] = ()  # the numbers of neighbours that a search chooses among
    scoring: Any = None
    engine: str = "auto"
    calibration_rows: int = 4000  # enough to choose a setting or two

    def with_k(self, k: int | None) -> Self:
        """The same task with one number of neighbours, if the user has given one."""
        if k is not None:
            check_integer("k", k, 1)
        return self if k is None else replace(self, ks=[k])

    @property
    @abstractmethod
    def counts_ties(self) -> bool:
        """Whether every row that ties with the last neighbour counts."""

    def prepare(self, data: TrainingSet, pset: DistanceSet) -> TrainingSet:
        """The rows as this task stores them: merged where they are equal, if ties count."""
        if data.spare is not None:
            return data
        return merge_repeats(data, pset.categorical) if self.counts_ties else with_spares(data)

    def with_folds(self, data: TrainingSet, pset: DistanceSet, cv: Any, rng: Random) -> TrainingSet:
        """The rows as a search scores them. A splitter is shown them as the user gave them."""
        # So is a scoring function, which may know them by their positions.
        prepare = with_spares if callable(self.scoring) else partial(self.prepare, pset=pset)
        if isinstance(cv, str | Integral):
            return prepare(data).with_folds(cv, rng)
        return prepare(data.with_folds(cv, rng))

    def index(self, data: TrainingSet, pset: DistanceSet) -> NeighbourIndex:
        return NeighbourIndex(self.prepare(data, pset), pset, self.engine)

    def find(
        self, index: NeighbourIndex, trees: Any, k: int, queries: Rows | None, traced: bool = False
    ) -> Neighbours:
        """The neighbours that the other methods need, for any number up to k."""
        return index.find(trees, k, queries, traced, self.counts_ties)

    def call_scoring(self, data: TrainingSet, predicted: Floats) -> float:
        """The answer of the user's own scoring function."""
        if data.weights is None:
            return float(self.scoring(data.y, predicted))
        try:
            signature(self.scoring).bind(data.y, predicted, sample_weight=data.weights)
        except TypeError:
            raise ValueError("The rows have weights, so scoring must take sample_weight.") from None
        return float(self.scoring(data.y, predicted, sample_weight=data.weights))

    @abstractmethod
    def assess(self, found: Neighbours, k: int, data: TrainingSet) -> Assessment:
        """Predict every training row from the neighbours that it has when it is held out."""

    @abstractmethod
    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        """Choose the settings that prediction needs, and give the held-out rows' squared errors."""

    @abstractmethod
    def predict(self, found: Neighbours, k: int, queries: Rows, data: TrainingSet) -> Floats:
        """By query, a probability for each class, or one number."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """The settings that `calibrate` chose."""
