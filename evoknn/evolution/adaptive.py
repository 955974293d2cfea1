"""Variation whose rates follow success."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from random import Random
from typing import Generic

from ..common import check_number
from .breeding import Genome, Score
from .loop import Evolution

_MEMORY = 0.7  # the share of past credit that survives each generation
_PRIOR = 0.002  # credit that both always have, so that the odds return to even as success fades
_LEAST_RATE = 0.1


class AdaptiveVariation(Generic[Genome]):
    """Each child comes from replication, crossover or mutation, and never from two of them.

    The odds of crossover against mutation follow how often each has lately beaten the best score
    so far. Give `evolve` this as `vary`, and its `observe` among the callbacks.
    """

    def __init__(
        self,
        crossover: Callable[[Genome, Genome, Random], tuple[Genome, Genome]],
        mutate: Callable[[Genome, Random], Genome],
        replication_rate: float = 0.1,
    ) -> None:
        check_number("replication_rate", replication_rate, 0, 1)
        self.crossover, self.mutate, self.replication_rate = crossover, mutate, replication_rate
        self._origins: list[str] = []
        self._record: Score = ()
        self.credit = {"crossover": 0.0, "mutation": 0.0}

    @property
    def crossover_rate(self) -> float:
        """The share of crossover among the children that are not replicas."""
        share = (self.credit["crossover"] + _PRIOR) / (sum(self.credit.values()) + 2 * _PRIOR)
        return _LEAST_RATE + (1 - 2 * _LEAST_RATE) * share

    def __call__(self, parents: Sequence[Genome], rng: Random) -> list[Genome]:
        children, self._origins = [], []
        for parent in parents:
            if rng.random() < self.replication_rate:
                origin, child = "replication", parent
            elif rng.random() < self.crossover_rate:
                mate = deepcopy(rng.choice(parents))  # crossover may work in place
                origin, child = "crossover", self.crossover(parent, mate, rng)[0]
            else:
                origin, child = "mutation", self.mutate(parent, rng)
            children.append(child)
            self._origins.append(origin)
        return children

    def observe(self, state: Evolution[Genome]) -> None:
        """Adapt to the scores of the last children, and note the new rate in the logbook."""
        elite = len(state.scores) - len(self._origins)
        record, scores = max(state.scores[:elite], default=self._record), state.scores[elite:]
        for name in self.credit:
            wins = [
                score > record
                for origin, score in zip(self._origins, scores, strict=True)
                if origin == name
            ]
            self.credit[name] = _MEMORY * self.credit[name] + sum(wins) / max(1, len(wins))
        self._record = state.best_score
        state.logbook[-1]["crossover_rate"] = self.crossover_rate
