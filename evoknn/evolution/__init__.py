"""The evolution loop and the parallel map. Nothing here knows about neighbours."""

from ..parallel.process_map import ProcessMap, WorkerError
from .adaptive import AdaptiveVariation
from .breeding import IntegerGenes, Tournament, Variation
from .loop import Evolution, evolve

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
