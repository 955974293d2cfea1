"""Distance trees: their vocabulary, their fitness, and how one is learned.

Attributes
----------
POWER_MEANS : tuple of Operator
    `min`, `harmonic`, `geometric`, `mean`, `rms` and `max`, each of any number of children.
WEIGHT : Operator
    A weight times a distance, written `0.5 * hue`.
FEATURE_OPERATORS : tuple of Operator
    What a feature in square brackets is made of: `+`, `-`, `*`, `/`, `**`, `log`, `sqrt`, `abs`,
    `min` and `max`.
NOT : Operator
    `1 / (1 + d)`: two rows are near when `d` says that they differ.
MISMATCH : Difference
    The leaf for codes of categories: 0 if they are equal, and else 1.
"""

from importlib import import_module
from typing import Any

from ..expression.features import FEATURE_OPERATORS, Feature
from .leaves import MISMATCH, Difference
from .operators import NOT, POWER_MEANS, WEIGHT, Distance, Weight
from .primitive_set import DistanceSet
from .rules import MatrixRule

__all__ = [
    "FEATURE_OPERATORS",
    "MISMATCH",
    "NOT",
    "POWER_MEANS",
    "WEIGHT",
    "Difference",
    "Distance",
    "DistanceSet",
    "Feature",
    "KMeanFitness",
    "MatrixRule",
    "Weight",
]


def __getattr__(name: str) -> Any:
    """The fitness reads tables as the estimators do, and workers must start without those."""
    if name == "KMeanFitness":
        return import_module("evoknn.estimators.fitness").KMeanFitness
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
