"""The evolution loop, its parts and the parallel map. Nothing here knows about neighbours."""

from ..parallel.process_map import ProcessMap, WorkerError
from .learner import Learner
from .loop import Evolution, evolve
from .selection import Tournament
from .variation import AdaptiveVariation, IntegerGenes, Variation

__all__ = [
    "AdaptiveVariation",
    "Evolution",
    "IntegerGenes",
    "Learner",
    "ProcessMap",
    "Tournament",
    "Variation",
    "WorkerError",
    "evolve",
]
