"""What a learner tells the evolution loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from random import Random
from typing import Generic

from .breeding import Genome, Tournament
from .loop import Callback


class Search(ABC, Generic[Genome]):
    """A kind of genome: where it starts, and how it breeds."""

    select = Tournament(3)
    vary: Callable[[list[Genome], Random], Sequence[Genome]]
    callbacks: Sequence[Callback] = ()

    @abstractmethod
    def start(self, size: int, rng: Random) -> list[Genome]:
        """The first population."""
