"""A classifier that averages many evolved distances."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common import Integers
from ..distance.rules import KS
from ..distance.scoring import Scoring, scorer, signature
from ..forest.targets import Classes, Fitted, Target
from ..labels import encode
from .forest import Forest
from .metric import MetricClassifier


class DistanceForestClassifier(MetricClassifier, Forest):
    """Average the k-Mean probabilities of many short, diverse searches for a distance.

    Parameters
    ----------
    k : int, optional
        The number of neighbours. By default each member evolves its own.
    scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable, optional
        What each search maximises, by default "brier". A function takes `(y, proba)`.
    {shared}
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Grow the members. Rows of one of the `groups` are not neighbours while they are scored.

        Ctrl-C keeps the members so far, and is raised again.
        """
        codes, y = self._training_data(X, y)
        self.classes_, strata = encode("y", y, len(y))
        scorer(self._scoring)
        self._grow(codes, y, strata, groups, KS, partial(Classes, scoring=self._scoring))
        return self

    @property
    def _scoring(self) -> Scoring:
        return "brier" if self.scoring is None else self.scoring

    def _settings(self, y: Integers) -> dict[str, Any]:
        return super()._settings(y) | {"scoring": signature(self._scoring, y)}

    def _longer_target(self, y: NDArray[Any]) -> Target:
        strata = np.append(self._strata, np.searchsorted(self.classes_, y))
        return replace(self._ensemble.target, strata=strata)

    def _write(self, fitted: Fitted) -> dict[Any, str]:
        formulas = map(fitted.pset.format, cycle(fitted.trees))
        return dict(zip(self.classes_.tolist(), formulas, strict=False))
