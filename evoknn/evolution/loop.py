"""The generational loop that every learner runs on."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from time import monotonic
from typing import Any, Generic, TypeAlias

import numpy as np
from deap import tools

from ..common import Seed, check_integer, seeded
from .breeding import Genome, Score, Tournament
from .limits import Limits
from .progress import progress_bar

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evolution(Generic[Genome]):
    """A run after `generation` generations: what callbacks are shown and `evolve` returns."""

    generation: int
    population: list[Genome]
    scores: list[Score]
    best: Genome  # of all generations; the earliest wins a tie
    best_score: Score
    improved_at: int  # the generation in which `best` took the lead
    logbook: tools.Logbook
    stopped_by: str | None = None  # "callback", "generations", "patience" or "max_time"


Callback: TypeAlias = Callable[[Evolution[Any]], object]
Evaluate: TypeAlias = Callable[[Genome], Score | float]
Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def evolve(
    population: Iterable[Genome],
    evaluate: Callable[[Genome], Score | float],
    vary: Callable[[list[Genome], Random], Sequence[Genome]],
    *,
    select: Callable[[Sequence[Score], int, Random], Sequence[int]] = Tournament(),
    elite: int = 1,
    generations: int = 100,
    patience: int | None = None,
    max_time: float | None = None,
    callbacks: Sequence[Callback] | None = None,
    map: Map = map,
    verbose: bool = False,
    random_state: Seed = None,
) -> Evolution[Genome]:
    """Maximise `evaluate`, starting from `population`, which is generation 0.

    A genome is any value that can be deep-copied and compared with `==`. Scores are numbers, or
    tuples compared from the left; NaN is the worst. Each generation keeps the `elite` best and
    replaces the rest with `vary(parents, rng)`, one child for each parent, where the parents are
    copies of those at the indices `select(scores, count, rng)`. A child equal to its parent keeps
    the parent's score.

    The run ends after `generations`, after `patience` generations with no better score, with the
    first generation to finish after `max_time` seconds, or when a callback, called with the
    `Evolution` after each generation, returns True.
    """
    loop = Loop(lambda generation: evaluate, vary, select, elite, map, seeded(random_state))
    limits = Limits(generations, patience, max_time)
    return loop.run(list(population), limits, check_callbacks(callbacks), verbose)


@dataclass(frozen=True)
class Loop(Generic[Genome]):
    """`evolve`, able to go on from an earlier state, and to change what it maximises.

    Where `objective(generation)` is a new function, everyone is scored afresh, and the best so
    far is whoever scores highest then. Callbacks see an earlier state again, so that one which
    stopped the run there does so once more.
    """

    objective: Callable[[int], Evaluate[Genome]]
    vary: Callable[[list[Genome], Random], Sequence[Genome]]
    select: Callable[[Sequence[Score], int, Random], Sequence[int]]
    elite: int
    map: Map
    rng: Random

    def run(
        self,
        start: list[Genome] | Evolution[Genome],
        limits: Limits,
        callbacks: Sequence[Callback],
        verbose: bool,
    ) -> Evolution[Genome]:
        began, done = monotonic(), start.generation if isinstance(start, Evolution) else 0
        with progress_bar(done, limits.generations, verbose) as show:
            state = start if isinstance(start, Evolution) else self._first(start)
            while True:
                logger.debug("generation %d: best score %s", state.generation, state.best_score)
                show(state.generation, state.best_score[0])
                if stops(callbacks, state):
                    return replace(state, stopped_by="callback")
                if limit := limits.reached(
                    state.generation, state.improved_at, monotonic() - began
                ):
                    return replace(state, stopped_by=limit)
                state = self._next(state)

    def _first(self, population: list[Genome]) -> Evolution[Genome]:
        check_integer("elite", self.elite, 0)
        if (size := len(population)) <= self.elite:
            raise ValueError(
                f"A population of {size} leaves no room beside an elite of {self.elite}."
            )
        unborn = Evolution(-1, [], [], population[0], Score(), 0, new_logbook())
        return self._after(unborn, population, [None] * size, self.objective(0))

    def _next(self, state: Evolution[Genome]) -> Evolution[Genome]:
        population, scores = state.population, state.scores
        elite = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)[: self.elite]
        chosen = self.select(scores, len(population) - self.elite, self.rng)
        children = self.vary([deepcopy(population[index]) for index in chosen], self.rng)
        if len(children) != len(chosen):
            raise ValueError(f"vary gave {len(children)} children for {len(chosen)} parents.")
        known: list[Score | None] = [scores[index] for index in elite]
        known += [
            scores[index] if (child == population[index]) is True else None
            for child, index in zip(children, chosen, strict=True)
        ]
        before, evaluate = self.objective(state.generation), self.objective(state.generation + 1)
        if evaluate is not before:
            state, known = replace(state, best_score=Score()), [None] * len(known)
        return self._after(state, [*(population[i] for i in elite), *children], known, evaluate)

    def _after(
        self,
        state: Evolution[Genome],
        population: list[Genome],
        known: list[Score | None],
        evaluate: Evaluate[Genome],
    ) -> Evolution[Genome]:
        """The generation after `state`: this population, with the scores that are not `known`."""
        new = [genome for genome, score in zip(population, known, strict=True) if score is None]
        results = iter(self.map(evaluate, new))
        scores = [comparable(next(results)) if score is None else score for score in known]
        generation, top = state.generation + 1, scores.index(max(scores))
        state.logbook.record(gen=generation, nevals=len(new), **_statistics(scores))
        state = replace(state, generation=generation, population=population, scores=scores)
        if scores[top] <= state.best_score:
            return state
        improved_at = generation if top >= self.elite else state.improved_at
        return replace(state, best=population[top], best_score=scores[top], improved_at=improved_at)


def new_logbook(records: Iterable[dict[str, Any]] = ()) -> tools.Logbook:
    logbook = tools.Logbook()
    logbook.header = ["gen", "nevals", "max", "avg"]
    logbook.extend(records)
    return logbook


def check_callbacks(callbacks: Sequence[Callback] | None) -> Sequence[Callback]:
    if callbacks is None:
        return ()
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}.")
    return callbacks


def stops(callbacks: Sequence[Callback], state: Evolution[Any]) -> bool:
    """Call every one, and say whether any has asked to stop."""
    answers = [callback(state) for callback in callbacks]
    return any(answer is True or answer is np.True_ for answer in answers)


def comparable(result: Score | float) -> Score:
    return tuple(-math.inf if math.isnan(part) else float(part) for part in np.ravel(result))


def _statistics(scores: list[Score]) -> dict[str, float]:
    valid = [score[0] for score in scores if score[0] > -math.inf] or [-math.inf]
    return {"max": max(valid), "avg": fmean(valid)}
