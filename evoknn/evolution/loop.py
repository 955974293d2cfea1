"""The generational loop that every learner runs on."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from random import Random
from time import monotonic
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from deap import tools

from ..common import Seed, check_integer, check_number, seeded
from .history import new_logbook, record_generation, record_statistics, tallies, with_traits_of
from .progress import progress_bar
from .selection import Choice, Score, Tournament, best_first

logger = logging.getLogger(__name__)

Genome = TypeVar("Genome")


@dataclass(frozen=True)
class Evolution(Generic[Genome]):
    """A run after some generations: what callbacks are shown, and what `evolve` returns.

    Parameters
    ----------
    generation : int
        The number of the latest generation, counting from 0.
    population : list
        Its genomes.
    scores : list of tuple
        Their scores.
    best : object
        The best genome of all generations. The earliest wins a tie.
    best_score : tuple
        Its score.
    improved_at : int
        The generation in which `best` took the lead.
    logbook : deap.tools.Logbook
        A record for each generation: `gen`; `nevals`; the `max` and `avg` score; `evaluations` and
        `seconds` so far; and each variation's `_tries` and `_successes`. With one of our fitnesses
        it also has the mean `size` and `depth`, the `best_size`, and the shares of distinct
        formulas and of distinct predictions, as `diversity` and `behaviours`.
    stopped_by : str or None, default=None
        Once the run is over: "callback", "generations", "patience" or "max_time".

    Examples
    --------
    >>> from evoknn.evolution import evolve
    >>> state = evolve([1, 2], float, lambda parents, rng: parents, patience=3)
    >>> state.generation, state.best, state.stopped_by
    (3, 2, 'patience')
    """

    generation: int
    population: list[Genome]
    scores: list[Score]
    best: Genome
    best_score: Score
    improved_at: int
    logbook: tools.Logbook
    stopped_by: str | None = None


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
    """Evolve any kind of genome, to maximise a function of it.

    Parameters
    ----------
    population : iterable
        Generation 0. A genome is any value that can be deep-copied and compared with `==`.
    evaluate : callable
        Gives a genome's score: a number, or a tuple compared from the left. NaN is the worst.
    vary : callable
        `vary(parents, rng)` gives one child for each parent. The parents are copies. A child
        that equals its parent keeps the parent's score.
    select : callable, default=Tournament(3)
        `select(scores, count, rng)` gives the positions of the parents.
    elite : int, default=1
        So many of the best survive each generation.
    generations : int, default=100
        Stop after this generation.
    patience : int, optional
        Stop after this many generations with no better score.
    max_time : float, optional
        Stop with the first generation that ends after this many seconds.
    callbacks : list of callable, optional
        Each is given the `Evolution` after every generation. It may return True to stop the run,
        or a dict of statistics for the logbook.
    map : callable, default=map
        What applies `evaluate` to a generation, such as a `ProcessMap`.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or generator, optional
        Fixes the run.

    Returns
    -------
    Evolution
        The last generation, and the best genome of all.

    Examples
    --------
    >>> from evoknn.evolution import evolve
    >>> def step(parents, rng):
    ...     return [number + rng.choice([-1, 1]) for number in parents]
    >>> evolve([0] * 10, lambda number: -abs(number - 7), step, random_state=0).best
    7
    """
    population, rng = list(population), seeded(random_state)
    limits = Limits(generations, patience, max_time)
    check_integer("elite", elite, 0)
    if (size := len(population)) <= elite:
        raise ValueError(f"A population of {size} leaves no room beside an elite of {elite}.")

    def choose(state: Evolution[Genome]) -> Choice:
        parents = select(state.scores, size - elite, rng)
        return Choice(best_first(state.scores)[:elite], list(parents))

    loop = Loop(lambda generation: evaluate, vary, choose, map, rng)
    return loop.run(population, limits, check_callbacks(callbacks), verbose)


@dataclass(frozen=True)
class Limits:
    """When a run ends."""

    generations: int
    patience: int | None
    max_time: float | None

    def __post_init__(self) -> None:
        check_integer("generations", self.generations, 0)
        if self.patience is not None:
            check_integer("patience", self.patience, 1)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 0)

    def reached(self, generation: int, improved_at: int, seconds: float = -math.inf) -> str | None:
        """The name of the limit that ends a run at this point, if any does."""
        if generation >= self.generations:
            return "generations"
        if self.patience is not None and generation - improved_at >= self.patience:
            return "patience"
        return "max_time" if self.max_time is not None and seconds >= self.max_time else None


@dataclass(frozen=True)
class Loop(Generic[Genome]):
    """Selects, varies and scores, generation after generation.

    Where `objective(generation)` is a new function, as on a new sample of rows, everyone is scored
    afresh, and the best so far is whoever scores highest then.
    """

    objective: Callable[[int], Evaluate[Genome]]
    vary: Callable[[list[Genome], Random], Sequence[Genome]]
    choose: Callable[[Evolution[Genome]], Choice]
    map: Map
    rng: Random
    began: float = field(default_factory=monotonic)  # the logbook's seconds count from here

    def run(
        self,
        start: list[Genome] | Evolution[Genome],
        limits: Limits,
        callbacks: Sequence[Callback],
        verbose: bool,
    ) -> Evolution[Genome]:
        """Go on from a population, or from an earlier state.

        Callbacks see that state again, so that one which stopped the run there does so once more.
        """
        began, done = monotonic(), start.generation if isinstance(start, Evolution) else 0
        with progress_bar("evolving", "gen", verbose, limits.generations, done) as show:
            state = start if isinstance(start, Evolution) else self._first(start)
            while True:
                logger.debug("generation %d: best score %s", state.generation, state.best_score)
                show(state.generation, state.best_score[0])
                if stops(callbacks, state):
                    return replace(state, stopped_by="callback")
                seconds = monotonic() - began
                if limit := limits.reached(state.generation, state.improved_at, seconds):
                    return replace(state, stopped_by=limit)
                state = self._next(state)

    def _first(self, population: list[Genome]) -> Evolution[Genome]:
        scores = self._scores(0, population, [None] * len(population))
        logbook = record_generation(new_logbook(), scores, len(scores), monotonic() - self.began)
        best = population[scores.index(max(scores))]
        return Evolution(0, population, scores, best, max(scores), 0, logbook)

    def _next(self, state: Evolution[Genome]) -> Evolution[Genome]:
        generation, old, before = state.generation + 1, state.population, state.scores
        survivors, parents = self.choose(state)
        children = self.vary([deepcopy(old[place]) for place in parents], self.rng)
        if len(children) != len(parents):
            raise ValueError(f"vary gave {len(children)} children for {len(parents)} parents.")
        population = [*(old[place] for place in survivors), *children]
        is_afresh = self.objective(state.generation) is not self.objective(generation)
        known = [
            before[place] if not is_afresh and _is_same(genome, old[place]) else None
            for genome, place in zip(population, [*survivors, *parents], strict=True)
        ]
        scores = self._scores(generation, population, known)
        # Scores by two objectives cannot tell whether a child has beaten its parent.
        pairs = () if is_afresh else zip(scores[len(survivors) :], parents, strict=True)
        counts = tallies(children, [score > before[place] for score, place in pairs])
        seconds = monotonic() - self.began
        record_generation(state.logbook, scores, known.count(None), seconds, counts)

        top = scores.index(max(scores))
        state = replace(state, generation=generation, population=population, scores=scores)
        if not is_afresh and scores[top] <= state.best_score:
            return state
        # A leader that is only scored afresh has not improved.
        improved_at = state.improved_at if is_afresh and survivors and top == 0 else generation
        return replace(state, best=population[top], best_score=scores[top], improved_at=improved_at)

    def _scores(
        self, generation: int, population: list[Genome], known: Sequence[Score | None]
    ) -> list[Score]:
        """The population's scores, of which those that are not `known` are computed."""
        new = [genome for genome, score in zip(population, known, strict=True) if score is None]
        results = iter(list(self.map(self.objective(generation), new)))
        return [comparable(next(results)) if score is None else score for score in known]


def _is_same(genome: object, other: object) -> bool:
    return genome is other or (genome == other) is True


def check_callbacks(callbacks: Sequence[Callback] | None) -> Sequence[Callback]:
    if callbacks is None:
        return ()
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}.")
    return callbacks


def stops(callbacks: Sequence[Callback], state: Evolution[Any]) -> bool:
    """Call every one, record the statistics that they give, and say whether any asked to stop."""
    answers = [callback(state) for callback in callbacks]
    for answer in answers:
        if isinstance(answer, Mapping):
            record_statistics(state.logbook, answer)
    return any(answer is True or answer is np.True_ for answer in answers)


def comparable(result: Score | float) -> Score:
    parts = (-math.inf if math.isnan(part) else float(part) for part in np.ravel(result))
    return with_traits_of(result, parts)
