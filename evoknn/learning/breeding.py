"""The default learner: a population whose children are made with a look at the rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any, ClassVar, NamedTuple, TypeAlias

from .. import settings
from ..distance.primitive_set import DistanceSet
from ..distance.rules import Rule
from ..distance.scan import InvalidDistance
from ..evolution.deap_functions import TreeFunction
from ..evolution.history import Children
from ..evolution.learner import Learner
from ..evolution.loop import Evolution, Genome, Map
from ..evolution.refine import MOVES, Refine
from ..evolution.search import Outcome
from ..expression.trees import Tree
from ..parallel.threads import one_thread
from .edits import Edits
from .formula import Formula, tunable_powers
from .moves import Moves, ScreenedMoves

Move: TypeAlias = Callable[[Any], Any]  # from a `ScreenedMoves`, a child or None

_SPARES = 4  # how many others are drawn, in case the first has nothing to try


class Job(NamedTuple):
    """All that one child is made from. It is drawn beforehand, so workers cannot matter."""

    parent: Any
    mate: Any
    moves: Sequence[Move]
    seed: int


class ScreenedSearch(Learner[Genome]):
    """Makes each child in the workers, by one of its `moves`, which are methods of `family`."""

    family: ClassVar[type[ScreenedMoves[Any]]]
    moves: Sequence[Move]

    def from_start(self, start: Genome) -> Genome:
        return start

    def start(self, starts: Sequence[Genome], size: int, rng: Random) -> list[Genome]:
        return [starts[place % len(starts)] for place in range(size)]

    def breed(
        self, parents: list[Genome], state: Evolution[Genome], objective: Any, map: Map, rng: Random
    ) -> list[Genome]:
        """Each parent gets the move whose turn it is, and some spares at random."""
        jobs = []
        for turn, parent in enumerate(parents, state.generation * len(parents)):
            moves = [self.moves[turn % len(self.moves)], *rng.choices(self.moves, k=_SPARES)]
            jobs.append(Job(parent, rng.choice(state.population), moves, rng.getrandbits(64)))
        made = list(map(partial(_child, self.family, objective), jobs))
        children = Children([child for child, _ in made], [move.__name__ for move in self.moves])
        for place, (_, name) in enumerate(made):
            if name is not None:
                children.made_by[name].append(place)
        return children

    def vary(self, parents: list[Genome], rng: Random) -> list[Genome]:
        raise TypeError("These children are made with a look at the rows: use breed.")


class Breeding(ScreenedSearch[Formula]):
    """The search for formulas. It notes the best of each size, for the front."""

    family = Moves

    def __init__(self, pset: DistanceSet, rule: Rule, search: Refine | None = None) -> None:
        (search := search or Refine()).check()
        self.pset, self.rule = pset, rule
        self.elite, self.tournament_size = search.elite, search.tournament_size
        usual: Sequence[str] = ("measure_anew", *MOVES) if pset.arrays else MOVES
        if not tunable_powers(pset.operators):  # there are no weights, and so no slopes
            usual = ["edit_at_random"]
            if blind := {move for move in search.moves or () if not callable(move)} - {*usual}:
                raise ValueError(
                    f"The move {min(blind)!r} needs WEIGHT, and mean or rms, among the operators."
                )
        self.moves = [
            _Mutation(move, pset) if callable(move) else getattr(Moves, move)
            for move in search.moves or usual
        ]

    def trees(self, genome: Formula) -> list[Tree]:
        return genome.trees

    def to_json(self, genome: Formula) -> dict[str, Any]:
        return genome.to_json(self.pset)

    def from_json(self, saved: Any) -> Formula:
        return Formula.from_json(saved, self.pset, self.rule)

    def observe(self, state: Evolution[Formula]) -> None:
        """Note each formula that is the fittest of its size so far."""
        records = self.memory.setdefault("fittest", [])
        best = {record["size"]: record["fitness"] for record in records}
        for formula, (fitness, *_) in zip(state.population, state.scores, strict=True):
            if fitness > best.get(formula.size, -math.inf):
                best[formula.size] = fitness
                facts = {"generation": state.generation, "size": formula.size, "fitness": fitness}
                records.append(facts | {"genome": self.to_json(formula)})

    def fittest_of_each_size(self, outcome: Outcome[Formula]) -> list[Formula]:
        """Those that `observe` noted, up to the generation with which the search ended."""
        end = len(outcome.evolution.logbook) - 1
        best = {r["size"]: r for r in outcome.memory.get("fittest", ()) if r["generation"] <= end}
        return [self.from_json(record["genome"]) for record in best.values()]


class _Mutation:
    """A user's function of a tree, as a move."""

    def __init__(self, function: Callable[..., Any], pset: DistanceSet) -> None:
        self.function = TreeFunction(function, 1, Edits(pset))
        self.__name__ = self.function.name

    def __call__(self, moves: Moves) -> Formula | None:
        return moves.edited(self.function)


def _child(family: type[ScreenedMoves[Any]], objective: Any, job: Job) -> tuple[Any, str | None]:
    """The child of the first move that finds something to try, and its name; or else the parent."""
    moves = family(objective, job.parent, job.mate, Random(job.seed))
    for move in job.moves:
        try:
            with one_thread():
                child = move(moves)
        except InvalidDistance:
            continue
        if child is not None:
            # A little more tuning is no reason for the search to go on.
            gain = objective.nats(job.parent) - objective.nats(child)
            is_slight = 0 <= gain < settings.CHILD_GAIN and child.size >= job.parent.size
            return (job.parent if is_slight else child), move.__name__
    return job.parent, None
