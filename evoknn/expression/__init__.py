"""The expression language: operators, typed trees, their text, their code and their variation."""

from .arrays import Measure, Step
from .grammar import FormulaError
from .operators import Operator
from .variation import TreeVariation

__all__ = ["FormulaError", "Measure", "Operator", "Step", "TreeVariation"]
