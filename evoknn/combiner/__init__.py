"""Combiners: expressions over classifiers' scores, judged by the ROC convex hull.

Attributes
----------
PAPER_OPERATORS : tuple of Operator
    The paper's: the four below, `exp`, `log`, `abs`, `sin`, `cos`, `gt`, `lt`, `le` and `number`.
ADD : Operator
    `a + b`.
SUBTRACT : Operator
    `a - b`.
MULTIPLY : Operator
    `a * b`, which stops at ±1e100.
DIVIDE : Operator
    `a / b`, in which a divisor within 1e-9 of 0 counts as 1.
WHERE : Operator
    A gate, as in `where([age] > 60, a(T), b(T))`. It brings the comparisons `>` and `<` with it.
PAPER_GP : GP
    The search of the paper's recipe. To vary it, `clone` it and call `set_params`.
SHORT_GP : GP
    The search of the default recipe.
"""

from ..roc import hull_area, roc_hull
from .fitness import AuchFitness
from .learners import PAPER_GP, SHORT_GP
from .operators import ADD, DIVIDE, MULTIPLY, PAPER_OPERATORS, SUBTRACT, WHERE
from .primitive_set import CombinerSet

__all__ = [
    "ADD",
    "DIVIDE",
    "MULTIPLY",
    "PAPER_GP",
    "PAPER_OPERATORS",
    "SHORT_GP",
    "SUBTRACT",
    "WHERE",
    "AuchFitness",
    "CombinerSet",
    "hull_area",
    "roc_hull",
]
