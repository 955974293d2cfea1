"""The cross-validated score of a distance for a numeric target."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import numpy as np

from ..common import Floats, Integers
from ..expression.trees import Nodes
from .criterion import Slopes
from .engines import InvalidDistance
from .pairs import Rows
from .window import FLOOR, SHARPNESSES, Window


class LocalFitness:
    """Scores a tree by the weighted mean of each row's neighbours that share none of its labels."""

    def __init__(
        self, rows: Rows, y: Floats, score: Callable[[Floats, Floats], float], k: int, engine: str
    ) -> None:
        self.rows, self.y, self.score, self.k, self.engine = rows, y, score, k, engine

    def __call__(self, trees: Sequence[Nodes]) -> tuple[float]:
        try:
            window = self._window(trees[0])
        except InvalidDistance:
            return (-math.inf,)
        return (float(self.score(self.y, self._best_mean(window)[1])),)

    def _on(self, rows: Integers) -> Self:
        return type(self)(self.rows.take(rows), self.y[rows], self.score, self.k, self.engine)

    def _at(self, k: int) -> Self:
        other = copy(self)
        other.k = k
        return other

    def _scores(self, trees: Sequence[Nodes], ks: Sequence[int]) -> list[float]:
        return [self._at(k)(trees)[0] for k in ks]

    def _slopes(self, trees: Sequence[Nodes], scales: Floats, emphasis: Floats) -> Slopes:
        window = self._window(trees[0])
        sharpness, means = self._best_mean(window)
        (closeness, ratios), unit = window.closeness(), np.abs(self.y).max() or 1
        pulls = window.weights(sharpness) * (self.y[window.places] - means) / unit
        fading = np.divide(ratios, closeness, out=np.zeros_like(ratios), where=closeness > FLOOR)
        slopes = emphasis * (self.y - means) / unit * pulls * fading
        # A wider radius brings every neighbour closer.
        edge = np.maximum(np.isfinite(window.distances).sum(axis=0) - 1, 0)
        slopes[edge, np.arange(len(edge))] -= slopes.sum(axis=0)
        return Slopes(
            self.rows, window.distances[None], window.places[None], slopes[None], 0 * scales
        )

    def _window(self, tree: Nodes) -> Window:
        return Window.of(tree, self.rows, self.rows, self.k, self.engine, single=True)

    def _best_mean(self, window: Window) -> tuple[int, Floats]:
        values = self.y[window.places]
        means = {s: (window.weights(s) * values).sum(axis=0) for s in SHARPNESSES}
        return min(means.items(), key=lambda entry: math.hypot(*(entry[1] - self.y).tolist()))
