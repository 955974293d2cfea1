"""Distance trees: their operators, their primitive set and their fitness."""

from .fitness import KMeanFitness
from .operators import MISMATCH, NOT, POWER_MEANS, WEIGHT, Difference, Distance, Weight
from .primitive_set import DistanceSet

__all__ = [
    "MISMATCH",
    "NOT",
    "POWER_MEANS",
    "WEIGHT",
    "Difference",
    "Distance",
    "DistanceSet",
    "KMeanFitness",
    "Weight",
]
