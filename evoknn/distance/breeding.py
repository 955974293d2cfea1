"""The default learner: a population whose children are made with a look at the rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import TypeAlias

from ..evolution.jobs import Job, deal_jobs
from ..evolution.loop import Evolution, Map
from ..evolution.search import Outcome
from ..evolution.selection import Score
from ..parallel.threads import one_thread
from .algebra import size_of
from .evidence import Evidence
from .moves import Moves
from .refinement import Candidate, Refinement
from .scan import InvalidDistance

Move: TypeAlias = Callable[[Moves], Candidate | None]

# They take turns in this order, so that any three generations try them all.
MOVES: tuple[Move, ...] = (
    Moves.product_for_neighbours,
    Moves.apply_operators,
    Moves.sum_for_neighbours,
    Moves.cut,
    Moves.sum_for_classes,
    Moves.product_for_classes,
    Moves.adjust_feature,
    Moves.retune,
    Moves.apply_operators,
    Moves.add_term,
    Moves.cross,
    Moves.cut,
    Moves.edit_at_random,
    Moves.tune_each_class,
    Moves.enclose_terms,
)
_SPARE_MOVES = 4  # how many others are drawn, in case the first has nothing to try


class Breeding(Refinement):
    """Makes each child by one of its `moves`, in the workers, and notes the best of each size."""

    moves: Sequence[Move] = MOVES

    def start(self, starts: Sequence[Candidate], size: int, rng: Random) -> list[Candidate]:
        return [starts[place % len(starts)] for place in range(size)]

    def breed(
        self,
        parents: list[Candidate],
        state: Evolution[Candidate],
        objective: Evidence,
        map: Map,
        rng: Random,
    ) -> list[Candidate]:
        jobs = deal_jobs(parents, state, self.moves, _SPARE_MOVES, rng)
        return list(map(partial(_child, objective), jobs))

    def observe(self, state: Evolution[Candidate]) -> None:
        """Note each candidate that is the fittest of its size so far."""
        records = self.memory.setdefault("records", [])
        best = {record["size"]: record["score"][0] for record in records}
        for candidate, score in zip(state.population, state.scores, strict=True):
            if score[0] > best.get(size := size_of(candidate.shapes), -math.inf):
                best[size] = score[0]
                facts = {"generation": state.generation, "size": size, "score": score}
                records.append(facts | {"genome": self.to_json(candidate)})

    def fittest_of_each_size(self, outcome: Outcome[Candidate]) -> list[tuple[Candidate, Score]]:
        """Those that `observe` noted, up to the generation with which the search ended."""
        end = len(outcome.evolution.logbook) - 1
        best = {r["size"]: r for r in outcome.memory.get("records", ()) if r["generation"] <= end}
        return [(self.from_json(r["genome"]), tuple(r["score"])) for r in best.values()]


def _child(objective: Evidence, job: Job[Candidate, Move]) -> Candidate:
    """The child of the first move that finds something to try; or else the parent itself."""
    family = Moves(objective, job.parent, job.mate, Random(job.seed))
    for move in job.moves:
        try:
            with one_thread():
                child = move(family)
        except InvalidDistance:
            continue
        if child is not None and child.key != job.parent.key:
            return child
    return job.parent
