"""All that a search needs in order to go on from the end of a generation, and its form in JSON."""

import math
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self

from .breeding import Genome, Score
from .loop import Evolution, new_logbook
from .search import Search


class Leader(NamedTuple, Generic[Genome]):
    """A genome, as it was when it took the lead."""

    generation: int
    genome: Genome
    score: Score


@dataclass(frozen=True)
class Snapshot(Generic[Genome]):
    state: Evolution[Genome]
    leaders: tuple[Leader[Genome], ...]
    random: tuple[Any, ...]  # the generator's state
    memory: dict[str, float]  # the search's

    def write(self, search: Search[Genome]) -> dict[str, Any]:
        state = self.state
        return {
            "generation": state.generation,
            "leaders": [
                [generation, search.write(genome), _write(score)]
                for generation, genome, score in self.leaders
            ],
            "population": list(map(search.write, state.population)),
            "scores": list(map(_write, state.scores)),
            # Ctrl-C may have come when the logbook was one generation ahead.
            "logbook": [
                record | {name: _write([record[name]])[0] for name in ("max", "avg")}
                for record in state.logbook[: state.generation + 1]
            ],
            "memory": self.memory,
            "random": self.random,
        }

    @classmethod
    def read(cls, data: dict[str, Any], search: Search[Genome]) -> Self:
        leaders = tuple(
            Leader(generation, search.read(genome), _read(score))
            for generation, genome, score in data["leaders"]
        )
        scores = list(map(_read, data["scores"]))
        state = Evolution(
            generation=data["generation"],
            population=list(map(search.read, data["population"])),
            scores=scores,
            best=leaders[-1].genome,
            best_score=max(scores),  # the best is never lost, being the elite
            improved_at=leaders[-1].generation,
            logbook=new_logbook(
                record | {name: float(record[name]) for name in ("max", "avg")}
                for record in data["logbook"]
            ),
        )
        version, words, spare = data["random"]
        return cls(state, leaders, (version, tuple(words), spare), data["memory"])


def _write(score: Score | list[float]) -> list[float | str]:
    """JSON has no infinity."""
    return [part if math.isfinite(part) else str(part) for part in score]


def _read(parts: list[float | str]) -> Score:
    return tuple(map(float, parts))
