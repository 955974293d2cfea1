"""Members together: the weighted mean of their predictions, and of their distances."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..common import Floats, Integers
from ..distance.model import NeighbourModel
from ..distance.regression_model import LocalModel
from .growing import Member
from .targets import Target

_TOLERANCE = 2  # standard errors behind the best, at which a member's weight falls to 1 / e
_SLIGHTEST = 0.01  # of the best one's weight: less does not repay the time of asking


def weigh(errors: Floats) -> Floats:
    """Members that the rows cannot tell from the best count alike, and clearly worse ones fade.

    So a small table averages many, and a large one picks few. `errors` are by member and row.
    """
    behind = errors - errors[errors.mean(axis=1).argmin()]
    standard_error = np.sqrt(np.mean(behind**2) / behind.shape[1]) or 1
    weights = np.exp(-behind.mean(axis=1) / standard_error / _TOLERANCE)
    weights[weights < _SLIGHTEST] = 0
    return np.asarray(weights / weights.sum())


class Ensemble:
    """It stores the rows once, and makes each member's view of them when it is asked."""

    def __init__(
        self, X: Floats, target: Target, members: Sequence[Member], weights: Floats
    ) -> None:
        self.X, self.target, self.members, self.weights = X, target, members, weights

    def predict(self, X: Floats, n_jobs: int | None, stand_for: Integers | None = None) -> Floats:
        parts = (w * model.predict(m.view(X), n_jobs, stand_for) for w, m, model in self._voters())
        return sum(parts, np.zeros(1))

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats:
        """Each member's is in units of its typical distance."""
        parts = (
            weight / member.reach * model.distances(member.view(A), member.view(B), code)
            for weight, member, model in self._voters()
        )
        return sum(parts, np.zeros(1))

    def model_of(self, member: Member) -> NeighbourModel | LocalModel:
        return self.target.model(member.view(self.X), member.fitted)

    def _voters(self) -> Iterator[tuple[float, Member, NeighbourModel | LocalModel]]:
        for weight, member in zip(self.weights.tolist(), self.members, strict=True):
            if weight:
                yield weight, member, self.model_of(member)
