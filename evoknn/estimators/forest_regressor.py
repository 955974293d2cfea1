"""A regressor that averages many evolved distances."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from ..common import Floats, Integers
from ..distance.scoring import numeric_scorer
from ..forest.targets import Fitted, Numbers, Target
from ..labels import check_numbers, ranges_of
from .forest import Forest

_K = 32


class DistanceForestRegressor(RegressorMixin, Forest):
    """Average many local planes, each through the neighbours that one evolved distance finds.

    Parameters
    ----------
    k : int, optional
        The number of neighbours, by default 32. Nearer ones count for more.
    scoring : "r2" or callable, optional
        What each search maximises, by default "r2". A function takes `(y, predicted)`.
    {shared}
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Grow the members. Rows of one of the `groups` are not neighbours while they are scored.

        Ctrl-C keeps the members so far, and is raised again.
        """
        codes, values = self._learn_columns(X, y)
        self._y = check_numbers(values, len(codes))
        target = partial(Numbers, y=self._y, score=numeric_scorer(self.scoring))
        self._grow(codes, self._y, ranges_of(self._y), groups, [_K], target)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's value."""
        table = self._table(X)
        return self._model.predict(table, self.n_jobs)[:, 0]

    def _truth(self) -> Floats:
        return self._y[:, None]

    def _settings(self, y: Integers) -> dict[str, Any]:
        """A scoring function is known by its answers, whatever variables they rest on."""
        score, other = numeric_scorer(self.scoring), np.roll(self._y, 1)
        trials = (share * self._y + (1 - share) * other for share in (0, 0.3, 0.6, 0.9))
        answers = [f"{float(score(self._y, trial)):.9g}" for trial in trials]
        return super()._settings(y) | {"scoring": answers}

    def _longer_target(self, y: NDArray[Any]) -> Target:
        self._y, target = np.append(self._y, y), self._ensemble.target
        assert isinstance(target, Numbers)
        return replace(target, y=self._y, strata=ranges_of(self._y))

    def _write(self, fitted: Fitted) -> str:
        return fitted.pset.format(fitted.trees[0])
