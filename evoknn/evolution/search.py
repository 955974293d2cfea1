"""What a learner tells the evolution loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, Generic

from .breeding import Genome, Tournament
from .loop import Callback


class Search(ABC, Generic[Genome]):
    """A kind of genome: where it starts, how it breeds, and how it is saved."""

    select = Tournament(3)
    vary: Callable[[list[Genome], Random], Sequence[Genome]]
    callbacks: Sequence[Callback] = ()

    @abstractmethod
    def start(self, size: int, rng: Random) -> list[Genome]:
        """The first population."""

    @abstractmethod
    def write(self, genome: Genome) -> Any:
        """A genome as JSON data, for a checkpoint."""

    @abstractmethod
    def read(self, data: Any) -> Genome:
        """The genome that `write` gave this data for."""

    def memory(self) -> dict[str, float]:
        """What the search has learned about breeding. A checkpoint restores it in place."""
        return {}
