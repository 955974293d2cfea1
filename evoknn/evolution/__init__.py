"""The evolution loop and the parallel map. Nothing here knows about neighbours."""

from .adaptive import AdaptiveVariation
from .breeding import IntegerGenes, Tournament, Variation
from .loop import Evolution, evolve
from .parallel import ProcessMap, WorkerError

__all__ = [
    "AdaptiveVariation",
    "Evolution",
    "IntegerGenes",
    "ProcessMap",
    "Tournament",
    "Variation",
    "WorkerError",
    "evolve",
]
