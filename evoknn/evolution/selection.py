"""Who survives a generation, and who breeds."""

import sys
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from deap import base, tools

from ..common import Floats, check_integer
from .deap_functions import global_generators_seeded

Score: TypeAlias = tuple[float, ...]

_WHEELS = tools.selRoulette.__code__, tools.selStochasticUniversalSampling.__code__


class Choice(NamedTuple):
    """Positions in a population. Together there are as many as it has. Any elite is first."""

    survivors: list[int]
    parents: list[int]


class Population(Protocol):
    """What a selection may ask of a generation. All but the scores is computed on request."""

    @property
    def scores(self) -> Sequence[Score]: ...
    @property
    def sizes(self) -> Sequence[int]: ...
    @property
    def trees(self) -> Sequence[Any]: ...
    @property
    def errors(self) -> Floats: ...  # by individual and row


Selection: TypeAlias = Callable[[Population, Random], Choice]


@dataclass(frozen=True)
class Tournament:
    """Choose each parent as the best of a few individuals drawn at random.

    Give it to `evolve` as `select`, or to an estimator as `selection`.

    Parameters
    ----------
    size : int, default=3
        How many individuals compete for each place.

    Examples
    --------
    >>> from random import Random
    >>> from evoknn.evolution import Tournament
    >>> Tournament(50)([(0.1,), (0.9,), (0.5,)], 2, Random(0))
    [1, 1]
    """

    size: int = 3

    def __post_init__(self) -> None:
        check_integer("size", self.size, 1)

    def __call__(self, scores: Sequence[Score], count: int, rng: Random) -> list[int]:
        everyone = range(len(scores))
        return [
            max(rng.choices(everyone, k=self.size), key=scores.__getitem__) for _ in range(count)
        ]


def best_first(scores: Sequence[Score]) -> list[int]:
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)


def find_selection(selection: Any, tournament_size: int, elite: int = 1) -> Selection:
    """The scheme that an estimator's `selection` parameter stands for."""
    if isinstance(selection, Tournament):
        return partial(_by_tournament, selection, elite)
    if callable(selection):
        try:
            signature(selection).bind([], 1)
        except TypeError as error:
            raise ValueError(
                f"selection is called with (individuals, k), but: {error}. Give any other "
                "arguments with functools.partial."
            ) from None
        return partial(_by_function, selection, elite)
    named: dict[str, Selection] = {
        "tournament": partial(_by_tournament, Tournament(tournament_size), elite),
        "nsga2": partial(_by_function, tools.selNSGA2, elite),
        "lexicase": partial(_by_lexicase, elite),
    }
    if not isinstance(selection, str) or selection not in named:
        raise ValueError(
            f"selection must be one of {', '.join(map(repr, named))} or a function like DEAP's, "
            f"not {selection!r}."
        )
    return named[selection]


def _by_tournament(
    tournament: Tournament, elite: int, population: Population, rng: Random
) -> Choice:
    scores = population.scores
    return Choice(best_first(scores)[:elite], tournament(scores, len(scores) - elite, rng))


def _by_lexicase(elite: int, population: Population, rng: Random) -> Choice:
    """ε-lexicase: take the rows in a random order, and keep whoever is near the best on each.

    Near means within the population's median absolute deviation on that row. So an individual
    that is right where most others are wrong gets to breed, even if its total is poor.
    """
    ranking = np.array(best_first(population.scores))
    # Of equal individuals the fittest stands for all, so that the filtering can end early.
    distinct = {population.errors[place].tobytes(): place for place in ranking[::-1]}
    entrants = ranking[np.isin(ranking, list(distinct.values()))]
    errors = np.minimum(population.errors[entrants].T, 1e300)  # an invalid tree's are infinite
    epsilon = np.median(np.abs(errors - np.median(errors, axis=1, keepdims=True)), axis=1)
    telling = np.flatnonzero(np.ptp(errors, axis=1) > epsilon)
    generator = np.random.default_rng(rng.getrandbits(64))

    def choose() -> int:
        left = np.arange(len(entrants))
        for row in generator.permutation(telling):
            left = left[errors[row, left] <= errors[row, left].min() + epsilon[row]]
            if len(left) == 1:
                break
        return int(entrants[left[0]])

    return Choice(ranking[:elite].tolist(), [choose() for _ in ranking[elite:]])


class _Fitness(base.Fitness):  # type: ignore[misc]
    """A score and a size. DEAP's roulette wheels alone see the score as a positive `slice`."""

    weights = (1.0, -1.0)
    slice: float

    def _values(self) -> tuple[float, ...]:
        values: tuple[float, ...] = self.getValues()
        # A user's function may call a wheel, and must itself see the true score. So only the code
        # that reads the values can tell which is wanted.
        reader = sys._getframe(1).f_code
        is_wheel = any(reader is wheel or reader in wheel.co_consts for wheel in _WHEELS)
        return (self.slice, *values[1:]) if is_wheel else values

    values = property(_values, base.Fitness.setValues, base.Fitness.delValues)

    def __deepcopy__(self, memo: object) -> Self:
        return copy(self)


def _slices(scores: Floats) -> Floats:
    """Each individual's slice of a roulette wheel: its score, unless a wheel cannot use those.

    They are then measured from a little below the worst, which so keeps a small chance.
    """
    if scores.min() >= 0 and scores.any():
        return scores
    return np.asarray(scores - scores.min() + (np.ptp(scores) or 1) / len(scores))


class Individual:
    """What a DEAP selection function is given. Its `fitness` holds its score, then its size."""

    def __init__(self, population: Population, place: int, score: float, slice: float) -> None:
        self.population, self.place = population, place
        self.fitness = _Fitness((score, len(self)))
        self.fitness.slice = slice

    def __len__(self) -> int:
        return self.population.sizes[self.place]

    @property
    def trees(self) -> Any:
        return self.population.trees[self.place]

    @property
    def errors(self) -> Floats:
        return np.asarray(self.population.errors[self.place])


def _by_function(
    select: Callable[..., Any], elite: int, population: Population, rng: Random
) -> Choice:
    """Let `select` choose half of the population. They survive, and breed to fill the rest.

    This is the (μ + λ) scheme of NSGA-II and SPEA2, which only rank. It also suits a function that
    draws with repeats: whoever is drawn twice survives once, and breeds twice as often.
    """
    scores = np.array([score[0] for score in population.scores])
    valid = scores[np.isfinite(scores)] if np.isfinite(scores).any() else np.zeros(1)
    # Infinity would make crowding distances NaN.
    scores = np.nan_to_num(scores, neginf=valid.min() - (np.ptp(valid) or 1), posinf=valid.max())
    entries = zip(range(len(scores)), scores.tolist(), _slices(scores).tolist(), strict=True)
    individuals = [Individual(population, *entry) for entry in entries]
    tools.emo.assignCrowdingDist(individuals)  # selTournamentDCD expects it
    with global_generators_seeded(rng):
        chosen = select(individuals, max(1, (len(individuals) - 1) // 2))
    chosen = list(chosen) if isinstance(chosen, Sequence | Iterator) else []
    if not chosen or not all(isinstance(individual, Individual) for individual in chosen):
        raise ValueError("selection must return a list of some of the individuals it is given.")
    places = [individual.place for individual in chosen]
    best = best_first(population.scores)[:elite]
    survivors = list(dict.fromkeys([*best, *places]))[: len(scores) - 1]
    rng.shuffle(places)  # neighbours in the list become mates
    return Choice(survivors, list(islice(cycle(places), len(scores) - len(survivors))))
