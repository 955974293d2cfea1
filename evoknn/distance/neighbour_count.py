"""Choose the number of neighbours before a search."""

from collections.abc import Sequence

from .._common import Integers
from ..expression.trees import over
from .fitness import KMeanFitness
from .operators import MEAN, RMS
from .primitive_set import DistanceSet
from .units import in_units

_CHOICES = 1, 2, 3, 5, 8, 13, 21


def choose_k(
    fitness: KMeanFitness, rows: Integers, pset: DistanceSet, spreads: Sequence[float] | None
) -> int:
    """The k at which the Manhattan or Euclidean distance is fittest on `rows`."""
    plain = DistanceSet(pset.features, differences=pset.differences)  # `pset` may lack both
    leaves = [[variable] for variable in plain.variables]
    trees = [in_units(over(power, leaves), spreads) for power in (MEAN, RMS)]
    sample = fitness._on(rows)
    return max(_CHOICES, key=lambda k: max(map(sample._with(plain, k), trees)))
