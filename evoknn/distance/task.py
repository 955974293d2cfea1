"""What differs between predicting classes and predicting numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ..common import Floats, check_integer
from ..expression.trees import Nodes
from ..training import TrainingSet
from .neighbours import NeighbourIndex
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Found


class Slopes(NamedTuple):
    """How the error would change if distances grew."""

    by_neighbour: Floats  # in the logarithm of each distance, by class, rank and row
    scale_steps: Floats  # by class, a step downhill in the logarithm of its scale


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A way to predict from neighbours, with its score and the slopes of its error.

    The methods that take `found` and `data` are given every training row's neighbours, held out.
    """

    ks: Sequence[int] = ()  # the numbers of neighbours that a search chooses among
    engine: str = "auto"
    calibration_rows: int = 4000  # enough to choose a setting or two

    def with_k(self, k: int | None) -> Self:
        """The same task with one number of neighbours, if the user has given one."""
        if k is not None:
            check_integer("k", k, 1)
        return self if k is None else replace(self, ks=[k])

    def index(self, data: TrainingSet, pset: DistanceSet) -> NeighbourIndex:
        return NeighbourIndex(data, pset, self.engine)

    def find(
        self, index: NeighbourIndex, trees: Any, k: int, queries: Rows | None, traced: bool = False
    ) -> Found:
        """The neighbours that the other methods need, for any number up to k."""
        return index.find(trees, k, queries, traced)

    @abstractmethod
    def score(self, found: Found, k: int, data: TrainingSet) -> float:
        """What evolution maximises."""

    @abstractmethod
    def errors(self, found: Found, data: TrainingSet) -> Floats:
        """Each row's squared error."""

    @abstractmethod
    def slopes(self, found: Found, data: TrainingSet, scales: Floats, emphasis: Floats) -> Slopes:
        """The slopes of the squared error, in which each row counts by its `emphasis`."""

    @abstractmethod
    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        """Choose the settings that prediction needs, and give the held-out rows' squared errors."""

    @abstractmethod
    def predict(self, found: Found, queries: Rows, data: TrainingSet) -> Floats:
        """By query, a probability for each class, or one number."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """The settings that `calibrate` chose."""
