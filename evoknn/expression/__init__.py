"""The expression language: operators, typed trees, their text, their code and their variation."""

from .grammar import FormulaError
from .operators import Operator
from .variation import TreeVariation

__all__ = ["FormulaError", "Operator", "TreeVariation"]
