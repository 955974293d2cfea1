"""What a forest predicts, classes or numbers, and how one tree is scored and used for each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common import Floats, Integers
from ..distance import DistanceSet, KMeanFitness
from ..distance.criterion import Fitness
from ..distance.model import NeighbourModel, OutOfFold
from ..distance.neighbours import Neighbourhood
from ..distance.pairs import Rows
from ..distance.regression_fitness import LocalFitness
from ..distance.regression_model import SMOOTHINGS, LocalModel
from ..distance.scoring import Scoring
from ..distance.search import Trees
from .views import Coordinates

_JUDGED_ROWS = 2000  # enough to weigh the members
_SLOPES = 32


@dataclass(frozen=True)
class Fitted:
    """A member's trees on its own table, with all that it needs to predict."""

    pset: DistanceSet
    trees: Trees
    k: int
    weights: Floats  # what tuning made of each column
    seed: int
    setting: Any = None  # a classifier's beta, or a regressor's smoothing


@dataclass(frozen=True)
class Target(ABC):
    strata: Integers  # each row's class, or its range of values
    units: Integers  # what is left out together
    apart: list[Integers]  # in fitness, rows that share any of these are not neighbours
    ks: Sequence[int]
    engine: str

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of classes, or 1."""

    @abstractmethod
    def fitness(self, X: Floats, pset: DistanceSet) -> Fitness: ...

    @abstractmethod
    def settle(self, X: Floats, fitted: Fitted) -> tuple[Fitted, Floats]:
        """Choose the setting by leaving out each unit, and give some rows' squared errors."""

    @abstractmethod
    def model(self, X: Floats, fitted: Fitted) -> NeighbourModel | LocalModel: ...


@dataclass(frozen=True)
class Classes(Target):
    scoring: Scoring

    @property
    def outputs(self) -> int:
        return int(self.strata.max()) + 1

    def fitness(self, X: Floats, pset: DistanceSet) -> Fitness:
        fitness = KMeanFitness(
            X, self.strata, pset, cv="loo", scoring=self.scoring, engine=self.engine
        )
        return fitness._apart_by(self.apart)

    def settle(self, X: Floats, fitted: Fitted) -> tuple[Fitted, Floats]:
        held_out = OutOfFold(self._stored(X, fitted), "mean", [self.units], _JUDGED_ROWS)
        decision = held_out.decide(fitted.trees, allow_single=True)
        beta = decision.fit_beta(held_out.y)
        errors = decision.proba(beta) - np.eye(self.outputs)[held_out.y]
        return replace(fitted, setting=beta), (errors**2).sum(axis=1)

    def model(self, X: Floats, fitted: Fitted) -> NeighbourModel:
        stored = self._stored(X, fitted)
        return NeighbourModel(stored, fitted.trees, "mean", self.units, fitted.setting)

    def _stored(self, X: Floats, fitted: Fitted) -> Neighbourhood:
        return Neighbourhood(X, self.strata, fitted.pset, fitted.k, self.engine)


@dataclass(frozen=True)
class Numbers(Target):
    y: Floats
    score: Callable[[Floats, Floats], float]

    @property
    def outputs(self) -> int:
        return 1

    def fitness(self, X: Floats, pset: DistanceSet) -> Fitness:
        rows = replace(Rows.of(X, pset.differences), labels=np.array(self.apart))
        return LocalFitness(rows, self.y, self.score, self.ks[0], self.engine)

    def settle(self, X: Floats, fitted: Fitted) -> tuple[Fitted, Floats]:
        count = min(len(X), _JUDGED_ROWS)
        rows = np.arange(count) * len(X) // count
        found = self.model(X, fitted).predict_each(SMOOTHINGS, X[rows], None, rows)[..., 0]
        errors = ((found - self.y[rows]) / (np.ptp(self.y) or 1)) ** 2
        best = int(errors.sum(axis=1).argmin())
        return replace(fitted, setting=SMOOTHINGS[best]), errors[best]

    def model(self, X: Floats, fitted: Fitted) -> LocalModel:
        # Each member has its own order, so that together they see all of many equal rows. A saved
        # model has only the seed, and NumPy never changes what RandomState makes of one.
        order = np.random.RandomState(fitted.seed).permutation(len(X))
        coordinates = Coordinates.of(X, fitted.pset.differences, fitted.weights, _SLOPES)
        return LocalModel(
            fitted.pset,
            fitted.trees[0],
            fitted.k,
            self.engine,
            X=X,
            y=self.y[:, None],
            units=self.units,
            order=order,
            coordinates=coordinates,
            smoothing=fitted.setting,
        )
