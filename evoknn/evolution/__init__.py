"""The searches, the evolution loop, its parts and the parallel map.

Attributes
----------
MOVES : tuple of str
    The moves of `Refine`, in the order in which they take turns.
"""

from ..parallel.process_map import ProcessMap, WorkerError
from .gp import GP
from .grouping import GroupingGA
from .learner import Learner
from .loop import Evolution, evolve
from .refine import MOVES, Refine
from .selection import Tournament
from .variation import AdaptiveVariation, IntegerGenes, Variation

__all__ = [
    "GP",
    "MOVES",
    "AdaptiveVariation",
    "Evolution",
    "GroupingGA",
    "IntegerGenes",
    "Learner",
    "ProcessMap",
    "Refine",
    "Tournament",
    "Variation",
    "WorkerError",
    "evolve",
]
