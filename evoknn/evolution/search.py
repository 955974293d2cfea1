"""One search of a fit: a learner in the loop, on samples of a large table, saved as it goes."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from random import Random
from typing import Any, Generic, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from ..common import Floats, Integers
from ..training import stratified
from .budget import Budget
from .checkpoint import VERSION, Leader, Snapshot
from .history import first_generation, new_logbook, with_traits_of
from .learner import Learner
from .loop import Callback, Evolution, Genome, Loop, Map, comparable
from .selection import Choice, Score, find_selection

logger = logging.getLogger(__name__)

# Generations to a sample: long enough to repay sending it, and too short to learn it by heart.
_EPOCH = 5
_FINALISTS = 8
_BEFORE_FINAL = 0.8  # of the time, where a final must follow
FINAL_SAMPLE_FACTOR = 4


class Objective(Protocol):
    """What a search maximises. Workers are sent it."""

    def __call__(self, genome: Any, /) -> Score: ...

    def on(self, rows: Integers) -> Self:
        """The same objective on some of its rows."""

    def trees(self, genome: Any, /) -> Any:
        """What users see of a genome."""

    def size(self, genome: Any, /) -> int: ...

    def errors(self, genome: Any, /) -> Floats:
        """The error on each row."""


@runtime_checkable
class Breeds(Protocol):
    """A learner that looks at the rows as it makes children, and so makes them in the workers."""

    def breed(
        self, parents: list[Any], state: Evolution[Any], objective: Any, map: Map, rng: Random
    ) -> Sequence[Any]:
        """Return one child for each parent. It takes the place of `vary`."""


class Outcome(NamedTuple, Generic[Genome]):
    genome: Genome
    score: Score
    contenders: list[Genome]  # each that has been in the lead, and the last population
    evolution: Evolution[Any]  # the end of the search, as callbacks see it
    memory: dict[str, Any]  # the learner's


class Search(Generic[Genome]):
    """Search `number` of a fit. It has its own generator, so each can be resumed separately.

    `strata` has each row's class, by which samples are drawn.
    """

    def __init__(
        self,
        learner: Learner[Genome],
        objective: Objective,
        strata: Integers,
        budget: Budget,
        number: int = 0,
    ) -> None:
        self.learner, self.objective, self.strata = learner, objective, strata
        self.budget, self.number, self.seed = budget, number, f"{budget.seed}/{number}"
        if learner.elite >= budget.population_size:
            raise ValueError(
                f"A population of {budget.population_size} leaves no room beside an elite of "
                f"{learner.elite}."
            )
        self.select = find_selection(budget.selection, learner.tournament_size, learner.elite)
        self.rng = Random(self.seed)
        self.is_sampled = budget.sample_size is not None and budget.sample_size < len(strata)
        self._on_sample = lru_cache(maxsize=1)(self._draw_sample)
        self._first_scores: list[tuple[Genome, Score]] = []
        self.scores_differently = False  # than when the checkpoint was saved
        saved = budget.checkpoint.saved(number)
        self.latest = None if saved is None else Snapshot.from_json(saved, learner)

    def run(
        self,
        starts: Sequence[Genome] = (),
        time_share: float = 1,
        notes: dict[str, Any] | None = None,
    ) -> Outcome[Genome] | None:
        """Evolve, and return the winner; or None if the fit was stopped before there was any.

        The `notes` go into the checkpoint with the search.
        """
        budget, self._notes = self.budget, notes or {}
        # With no time left, a search is begun only if nothing else could give a model.
        if not budget.interruption and (budget.seconds_left or not (starts or self.number)):
            with budget.interruptible():
                self._evolve(
                    starts,
                    budget.seconds_left * time_share * (_BEFORE_FINAL if self.is_sampled else 1),
                )
        if self.latest is None and not self._first_scores:
            return None
        outcome = budget.finish(partial(self._outcome, self.latest or self._unfinished()))
        if outcome.score[0] > -math.inf:
            return outcome
        if budget.interruption or self.latest is None:
            return None
        raise ValueError(
            "Every tree gave NaN or a negative distance, scored NaN, or was too long: "
            "check the operators, the scoring and any max_size."
        )

    def _evolve(self, starts: Sequence[Genome], seconds: float) -> None:
        learner, budget, began = self.learner, self.budget, self.budget.began
        start: list[Genome] | Evolution[Genome]
        if self.latest is None:
            start = learner.start(starts, budget.population_size, self.rng)
            self._check_start(start)
        else:
            self.latest = replace(self.latest, state=(start := self._rescored(self.latest.state)))
            if self._last_generation(self.latest) is not None:
                return
            self.rng.setstate(self.latest.random)
            learner.memory.update(self.latest.memory)
            began -= start.logbook[-1].get("seconds", 0)
        loop = Loop(self.objective_at, self._vary, self._choose, self._map, self.rng, began)
        callbacks: list[Callback] = [self._remember]
        callbacks += (partial(self._call, callback) for callback in budget.callbacks)
        loop.run(start, replace(budget.limits, max_time=seconds), callbacks, budget.verbose)

    def _vary(self, parents: list[Genome], rng: Random) -> Sequence[Genome]:
        state = self.budget.require(self.latest).state
        objective = self.objective_at(state.generation)
        if isinstance(self.learner, Breeds):
            return self.learner.breed(parents, state, objective, self.budget.map, rng)
        return self.learner.vary(parents, rng)

    def _map(
        self, objective: Callable[[Genome], Score], genomes: Sequence[Genome]
    ) -> Iterator[Score]:
        for score, genome in zip(self.budget.map(objective, genomes), genomes, strict=True):
            if self.latest is None:
                self._first_scores.append((genome, comparable(score)))
            yield score

    def _unfinished(self) -> Snapshot[Genome]:
        """What was scored of a first generation that was cut short. It is never saved."""
        genomes, scores = map(list, zip(*self._first_scores, strict=True))
        best = genomes[scores.index(max(scores))]
        logbook = first_generation(scores, self.budget.seconds_spent)
        state = Evolution(0, genomes, scores, best, max(scores), 0, logbook)
        return Snapshot(state, (Leader(0, best, max(scores)),), (), {})

    def objective_at(self, generation: int) -> Objective:
        """One function throughout an epoch, which is how the loop knows that its scores hold."""
        return self._on_sample(generation // _EPOCH) if self.is_sampled else self.objective

    def _draw_sample(self, name: object, factor: int = 1) -> Objective:
        """It depends on the seed and the name alone, so a resumed run sees the same samples."""
        size = factor * (self.budget.sample_size or len(self.strata))
        return self.objective.on(stratified(self.strata, size, Random(f"{self.seed}/{name}")))

    def _choose(self, state: Evolution[Genome]) -> Choice:
        objective = self.objective_at(state.generation)
        population = _Population(state.population, state.scores, objective, self.budget.map)
        return self.select(population, self.rng)

    def _remember(self, state: Evolution[Genome]) -> None:
        if self.latest is not None and state is self.latest.state:  # the one that was resumed
            return
        self.learner.observe(state)
        leaders = () if self.latest is None else self.latest.leaders
        if state.improved_at == state.generation:
            leaders += (Leader(state.generation, state.best, state.best_score),)
        self.latest = Snapshot(state, leaders, self.rng.getstate(), deepcopy(self.learner.memory))
        write = partial(self.latest.to_json, self.learner)
        self.budget.checkpoint.update(self.number, lambda: write() | self._notes)

    def _call(self, callback: Callback, state: Evolution[Genome]) -> object:
        return callback(self._as_trees(state))

    def _as_trees(self, state: Evolution[Genome]) -> Evolution[Any]:
        trees: Callable[[Genome], Any] = self.objective.trees
        return replace(state, best=trees(state.best), population=list(map(trees, state.population)))

    def _outcome(self, latest: Snapshot[Genome]) -> Outcome[Genome]:
        """The winner within the limits, which may be lower than those of a saved run."""
        end = self._last_generation(latest)
        end = latest.state.generation if end is None else end
        leaders = [leader for leader in latest.leaders if leader.generation <= end]
        _, genome, score = leaders[-1]
        if self.is_sampled and self.budget.seconds_left:
            with self.budget.interruptible():
                genome, score = self._final(leaders)
        state = replace(
            latest.state, best=genome, logbook=new_logbook(latest.state.logbook[: end + 1])
        )
        contenders = [leader.genome for leader in leaders]
        contenders += state.population if end == state.generation else []
        return Outcome(genome, score, contenders, self._as_trees(state), latest.memory)

    @staticmethod
    def finalists(leaders: list[Leader[Genome]]) -> list[Leader[Genome]]:
        """The first leader, and the last of each of the latest samples."""
        champions = {leader.generation // _EPOCH: leader for leader in leaders}
        return [leaders[0], *list(champions.values())[-_FINALISTS:]]

    def final_objective(self) -> Objective:
        return self._draw_sample("final", FINAL_SAMPLE_FACTOR)

    def _final(self, leaders: list[Leader[Genome]]) -> tuple[Genome, Score]:
        """The best of the finalists on a larger sample."""
        finalists = [leader.genome for leader in self.finalists(leaders)]
        objective = self.final_objective()
        found = self.budget.steps(
            self.budget.map(objective, finalists), "final", "formula", len(finalists)
        )
        scores = list(map(comparable, found))
        return finalists[scores.index(max(scores))], max(scores)

    def _last_generation(self, latest: Snapshot[Genome]) -> int | None:
        """The generation with which the limits end this run, if it has come so far."""
        improvements, improved_at = {leader.generation for leader in latest.leaders}, 0
        for generation in range(latest.state.generation + 1):
            improved_at = generation if generation in improvements else improved_at
            if self.budget.limits.reached(generation, improved_at):
                return generation
        return None

    def _check_start(self, population: list[Genome]) -> None:
        """Find a fault in a user's learner now, and not when a long run is resumed."""
        learner, name = self.learner, type(self.learner).__name__
        if len(population) != (size := self.budget.population_size):
            raise ValueError(f"{name} began with {len(population)} genomes, not {size}.")
        if self.budget.checkpoint.path is not None:
            try:
                restored = learner.from_json(learner.to_json(population[-1]))
                if learner.trees(restored) != learner.trees(population[-1]):
                    raise ValueError("it gives other trees")
            except Exception as error:  # a genome of the wrong kind may fail in any way
                raise ValueError(
                    f"A checkpoint needs {name}'s from_json to undo its to_json, but: {error}."
                ) from error

    def _rescored(self, saved: Evolution[Genome]) -> Evolution[Genome]:
        """A saved generation under today's objective. If that differs, the lead is open again.

        A fingerprint cannot see all that a user's function reads, but its effect shows here.
        """
        checkpoint, objective = self.budget.checkpoint, self.objective_at(saved.generation)
        scores = list(map(comparable, self.budget.map(objective, saved.population)))
        if np.shape(scores) == np.shape(saved.scores) and np.allclose(scores, saved.scores, 1e-4):
            return replace(saved, scores=list(map(with_traits_of, scores, saved.scores)))
        self.scores_differently = True
        if checkpoint.ended_in(self.number) == VERSION:
            logger.warning(
                "The trees in %s score differently now. If the scoring or a component has changed, "
                "and not just the engine, this model is out of date: use a new folder.",
                checkpoint.path or "the checkpoint",
            )
        return replace(saved, scores=scores, best_score=(-math.inf,))


@dataclass
class _Population:
    """A generation as a selection sees it."""

    genomes: Sequence[Any]
    scores: Sequence[Score]
    objective: Objective
    map: Map

    @cached_property
    def sizes(self) -> list[int]:
        return [self.objective.size(genome) for genome in self.genomes]

    @cached_property
    def trees(self) -> list[Any]:
        return [self.objective.trees(genome) for genome in self.genomes]

    @cached_property
    def errors(self) -> Floats:
        return np.array(list(self.map(self.objective.errors, self.genomes)))
