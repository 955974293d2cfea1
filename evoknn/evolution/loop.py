"""The generational loop that every learner runs on."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from statistics import fmean
from time import monotonic
from typing import Any, Generic, TypeAlias

import numpy as np
from deap import tools

from .._common import Seed, check_integer, check_number, seeded
from .breeding import Genome, Score, Tournament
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
    logbook: tools.Logbook
    stopped_by: str | None = None  # "callback", "generations", "patience" or "max_time"


Callback: TypeAlias = Callable[[Evolution[Any]], object]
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
    population = list(population)
    callbacks = check_callbacks(callbacks)
    _check_settings(len(population), elite, generations, patience, max_time)
    if not isinstance(verbose, bool):  # scikit-learn's users write verbose=1
        check_integer("verbose", verbose, 0)
    rng = seeded(random_state)
    deadline = monotonic() + (math.inf if max_time is None else max_time)
    logbook = tools.Logbook()
    logbook.header = ["gen", "nevals", "max", "avg"]
    known: list[Score | None] = [None] * len(population)
    best, best_score, improved_at = population[0], Score(), 0

    with progress_bar(generations, verbose) as show:
        for generation in count():
            scores = _score(population, known, evaluate, map)
            ranking = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
            if scores[ranking[0]] > best_score:
                best, best_score = population[ranking[0]], scores[ranking[0]]
                improved_at = generation
            logbook.record(gen=generation, nevals=known.count(None), **_statistics(scores))
            logger.debug("generation %d: best score %s", generation, best_score)
            show(generation, best_score[0])

            state = Evolution(generation, population, scores, best, best_score, logbook)
            answers = [callback(state) for callback in callbacks]
            reasons = {
                "callback": any(answer is True or answer is np.True_ for answer in answers),
                "generations": generation >= generations,
                "patience": patience is not None and generation - improved_at >= patience,
                "max_time": monotonic() >= deadline,
            }
            if any(reasons.values()):
                break

            chosen = select(scores, len(population) - elite, rng)
            children = vary([deepcopy(population[index]) for index in chosen], rng)
            if len(children) != len(chosen):
                raise ValueError(f"vary gave {len(children)} children for {len(chosen)} parents.")
            known = [scores[index] for index in ranking[:elite]]
            known += [
                scores[index] if (child == population[index]) is True else None
                for child, index in zip(children, chosen, strict=True)
            ]
            population = [*(population[index] for index in ranking[:elite]), *children]
    return replace(state, stopped_by=next(reason for reason, met in reasons.items() if met))


def check_callbacks(callbacks: Sequence[Callback] | None) -> Sequence[Callback]:
    if callbacks is None:
        return ()
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}.")
    return callbacks


def _check_settings(
    size: int, elite: int, generations: int, patience: int | None, max_time: float | None
) -> None:
    check_integer("elite", elite, 0)
    if size <= elite:
        raise ValueError(f"A population of {size} leaves no room beside an elite of {elite}.")
    check_integer("generations", generations, 0)
    if patience is not None:
        check_integer("patience", patience, 1)
    if max_time is not None:
        check_number("max_time", max_time, 0)


def _score(
    population: list[Genome],
    known: list[Score | None],
    evaluate: Callable[[Genome], Score | float],
    mapper: Map,
) -> list[Score]:
    new = [genome for genome, score in zip(population, known, strict=True) if score is None]
    results = iter(mapper(evaluate, new))
    return [_comparable(next(results)) if score is None else score for score in known]


def _comparable(result: Score | float) -> Score:
    return tuple(-math.inf if math.isnan(part) else float(part) for part in np.ravel(result))


def _statistics(scores: list[Score]) -> dict[str, float]:
    valid = [score[0] for score in scores if score[0] > -math.inf] or [-math.inf]
    return {"max": max(valid), "avg": fmean(valid)}
