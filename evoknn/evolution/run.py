"""One search of an estimator: on samples of a large table, and saved as it goes."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any, Generic, NamedTuple

import numpy as np
from deap.tools import Logbook
from numpy.typing import NDArray

from ..common import Integers
from .breeding import Genome, Score
from .checkpoint import Checkpoint
from .limits import Limits
from .loop import Callback, Evaluate, Evolution, Loop, Map, comparable, new_logbook
from .sampling import EPOCH, Samples
from .search import Search
from .snapshot import Leader, Snapshot

logger = logging.getLogger(__name__)

_FINALISTS = 8


@dataclass(frozen=True)
class Problem(Generic[Genome]):
    search: Search[Genome]
    objective_on: Callable[[Integers], Evaluate[Genome]]  # given the rows to score
    strata: NDArray[Any]  # each row's class
    decode: Callable[[Genome], Any]  # what users' callbacks see of a genome


class Outcome(NamedTuple, Generic[Genome]):
    genome: Genome
    score: Score
    logbook: Logbook
    leaders: list[Genome]  # each that has been in the lead


class Run(Generic[Genome]):
    """Search `number` of a checkpoint. It has its own generator, so each can go on separately."""

    def __init__(
        self, problem: Problem[Genome], sample_size: int | None, checkpoint: Checkpoint, number: int
    ) -> None:
        self.problem, self.checkpoint, self.number = problem, checkpoint, number
        seed, saved = f"{checkpoint.seed}/{number}", checkpoint.saved(number)
        self.samples = Samples(problem.objective_on, problem.strata, sample_size, seed)
        self.rng = Random(seed)
        self.latest = None if saved is None else Snapshot.read(saved, problem.search)

    @property
    def begun(self) -> bool:
        return self.latest is not None

    def advance(
        self, size: int, limits: Limits, callbacks: Sequence[Callback], map: Map, verbose: bool
    ) -> None:
        """Evolve up to the `limits`, unless a saved run has reached them already."""
        search = self.problem.search
        start: list[Genome] | Evolution[Genome]
        if self.latest is None:
            start = search.start(size, self.rng)
        else:
            start = self.latest.state
            self._check_scores(start, map)
            if _end(self.latest, limits) is not None:
                return
            self.rng.setstate(self.latest.random)
            search.memory().update(self.latest.memory)
        loop = Loop(
            self.samples.objective, search.vary, search.select, elite=1, map=map, rng=self.rng
        )
        shown = [partial(self._show, callback) for callback in callbacks]
        loop.run(start, limits, [self._remember, *shown], verbose)

    def outcome(self, limits: Limits, map: Map | None = None) -> Outcome[Genome]:
        """The winner within the `limits`. With no `map` there is no time for a final."""
        assert self.latest is not None
        end = _end(self.latest, limits)
        end = self.latest.state.generation if end is None else end
        leaders = [leader for leader in self.latest.leaders if leader.generation <= end]
        _, genome, score = leaders[-1]
        if self.samples.changing and map is not None:
            genome, score = self._final(leaders, map)
        logbook = new_logbook(self.latest.state.logbook[: end + 1])
        return Outcome(genome, score, logbook, [leader.genome for leader in leaders])

    def _check_scores(self, saved: Evolution[Genome], map: Map) -> None:
        """A fingerprint cannot see all that a user's function reads, but its effect shows."""
        found = map(self.samples.objective(saved.generation), saved.population)
        if not np.allclose([comparable(score) for score in found], saved.scores, rtol=1e-4):
            logger.warning(
                "The trees in %s score differently now. If the scoring or a component has changed, "
                "and not just the engine, this model is out of date: use a new folder.",
                self.checkpoint.path or "the checkpoint",
            )

    def _final(self, leaders: list[Leader[Genome]], map: Map) -> tuple[Genome, Score]:
        """The best, on a larger sample, of the first leader and those of the latest samples."""
        champions = {leader.generation // EPOCH: leader.genome for leader in leaders}
        finalists = [leaders[0].genome, *list(champions.values())[-_FINALISTS:]]
        scores = [comparable(found) for found in map(self.samples.final_objective(), finalists)]
        return finalists[scores.index(max(scores))], max(scores)

    def _remember(self, state: Evolution[Genome]) -> None:
        if self.latest is not None and state is self.latest.state:  # the one that was resumed
            return
        search = self.problem.search
        for callback in search.callbacks:
            callback(state)
        leaders = () if self.latest is None else self.latest.leaders
        if state.improved_at == state.generation:
            leaders += (Leader(state.generation, state.best, state.best_score),)
        self.latest = Snapshot(state, leaders, self.rng.getstate(), dict(search.memory()))
        self.checkpoint.update(self.number, partial(self.latest.write, search))

    def shown(self, state: Evolution[Genome]) -> Evolution[Any]:
        """The state as users' callbacks see it."""
        decode = self.problem.decode
        population = [decode(genome) for genome in state.population]
        return replace(state, best=decode(state.best), population=population)

    def _show(self, callback: Callback, state: Evolution[Genome]) -> object:
        return callback(self.shown(state))


def check_outcome(outcome: Outcome[Genome]) -> Outcome[Genome]:
    if outcome.score[0] == -math.inf:
        raise ValueError(
            "Every tree gave NaN or a negative distance, or scored NaN: "
            "check the operators and the scoring."
        )
    return outcome


def _end(snapshot: Snapshot[Any], limits: Limits) -> int | None:
    """The generation so far, if any, with which the `limits` end the run."""
    improvements, improved_at = {leader.generation for leader in snapshot.leaders}, 0
    for generation in range(snapshot.state.generation + 1):
        improved_at = generation if generation in improvements else improved_at
        if limits.reached(generation, improved_at):
            return generation
    return None
