"""Combiners: expressions over classifiers' scores, judged by the ROC convex hull."""

from ..roc import hull_area, roc_hull
from .fitness import AuchFitness
from .operators import ADD, PAPER_OPERATORS
from .primitive_set import CombinerSet

__all__ = ["ADD", "PAPER_OPERATORS", "AuchFitness", "CombinerSet", "hull_area", "roc_hull"]
