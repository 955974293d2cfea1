"""Combiners: expressions over classifiers' scores, judged by the ROC convex hull."""

from ..roc import hull_area, roc_hull
from .fitness import AuchFitness
from .operators import ADD, DIVIDE, MULTIPLY, PAPER_OPERATORS, SUBTRACT
from .primitive_set import CombinerSet

__all__ = [
    "ADD",
    "DIVIDE",
    "MULTIPLY",
    "PAPER_OPERATORS",
    "SUBTRACT",
    "AuchFitness",
    "CombinerSet",
    "hull_area",
    "roc_hull",
]
