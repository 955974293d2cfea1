"""What a search for a distance asks of its fitness, for classes or for a numeric target."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from ..common import Floats, Integers
from ..expression.trees import Nodes
from .pairs import Rows


class Slopes(NamedTuple):
    """How the error grows with the logarithm of the distance from each row to each neighbour."""

    rows: Rows
    distances: Floats  # these three are by class, rank and row
    places: Integers
    slopes: Floats
    scale_steps: Floats  # by class, a step downhill in the logarithm of its scale


class Fitness(Protocol):
    """The methods begin with `_` to keep them out of the public face of `KMeanFitness`."""

    def __call__(self, trees: Sequence[Nodes]) -> tuple[float]: ...

    def _on(self, rows: Integers) -> Self: ...

    def _at(self, k: int) -> Self: ...

    def _scores(self, trees: Sequence[Nodes], ks: Sequence[int]) -> list[float]: ...

    def _slopes(self, trees: Sequence[Nodes], scales: Floats, emphasis: Floats) -> Slopes: ...
