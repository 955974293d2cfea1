"""The thesis's published settings, and its GA for weights. `evolution` has its other searches."""

import math
from typing import Any

from ..distance.algebra import weighted
from ..distance.operators import RMS
from ..evolution.grouping import GeneticAlgorithm
from ..evolution.variation import Genes
from ..expression.trees import Tree, over

# Those of Table 4.3, as the estimators' parameters.
THESIS_SETTINGS: dict[str, Any] = {
    "k": 3,
    "rule": "mean",
    "scale": False,
    "scoring": "accuracy",
    "cv": 10,
    "population_size": 100,
    "generations": 100,
    "patience": None,
    "sample_size": None,
}


class WeightGA(GeneticAlgorithm):
    """A weight w of 1/20 to 20/20 for each feature, in the distance `sqrt(sum(w * d ** 2))`."""

    LEVELS = 20

    @property
    def sizes(self) -> list[int]:
        return [self.LEVELS] * len(self.pset.features)

    @classmethod
    def weights(cls, genome: Genes) -> list[float]:
        return [(gene + 1) / cls.LEVELS for gene in genome]

    def trees(self, genome: Genes) -> list[Tree]:
        leaves = [
            weighted(math.sqrt(len(genome) * weight), [variable])  # rms divides by the count
            for weight, variable in zip(self.weights(genome), self.pset.variables, strict=True)
        ]
        return [over(RMS, leaves)]
