"""The neighbours from which a number is predicted, and their weights."""

from typing import NamedTuple, Self

import numpy as np

from ..common import Floats, Integers
from ..expression.trees import Nodes
from .engines import answer
from .pairs import Rows
from .scan import Scan

SHARPNESSES = 1, 2, 4, 8
FLOOR = 1e-6  # so that equally distant neighbours count alike


class Window(NamedTuple):
    """By rank and row, k neighbours, and the next one, whose distance is the radius."""

    distances: Floats
    places: Integers

    @classmethod
    def of(
        cls, tree: Nodes, queries: Rows, references: Rows, k: int, engine: str, single: bool = False
    ) -> Self:
        edges = np.array([0, len(references)])
        scan = Scan(tree, queries, references, edges, min(k, len(references)) + 1, traced=True)
        distances, places = answer(scan, engine, single)
        return cls(distances[0].astype(float), places[0])

    def closeness(self) -> tuple[Floats, Floats]:
        """From 1 at the row to 0 at the radius, where no tie matters; and distance / radius."""
        real = np.isfinite(self.distances)
        known = np.where(real, self.distances, 0)
        radius = known.max(axis=0)
        ratios = np.divide(known, radius, out=np.ones_like(known), where=radius > 0)
        real[0] = True  # a user's distance may be infinite to every row
        return np.where(real, np.maximum(1 - ratios, FLOOR), 0), ratios

    def weights(self, sharpness: float) -> Floats:
        weights = self.closeness()[0] ** sharpness
        return np.asarray(weights / weights.sum(axis=0))
