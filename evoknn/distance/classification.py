"""Predict classes: apply a rule to each class's nearest rows, and score the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from ..common import Floats, Integers, check_choice, listing
from ..expression.trees import Nodes
from ..roc import area_under_hull, roc_curve
from ..training import TrainingSet
from .calibration import freedom_of, honest_beta, with_doubt
from .neighbours import NeighbourIndex, Neighbours
from .pairs import Rows
from .rules import RULES, SOFTENING, Density, KMean
from .task import Slopes, Task

Scoring: TypeAlias = str | Callable[[Integers, Floats], float]

_SCORINGS = "accuracy", "balanced_accuracy", "brier", "auch"
_ODDS_STEP = 0.1  # the most that one step of the scales moves a class's log odds
_HALF_STEP_SLOPE = 0.01  # the slope that earns half of that


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    ks: Sequence[int] = (1, 2, 3, 5, 8, 13, 21)
    rule: str = "density"
    scoring: Scoring = "brier"
    calibration_rows: int = 3000  # they choose one number, and each is a pass over the table
    beta: float = 1.0  # how sharply probabilities fall with distance
    doubt: float = 0.0  # the share of each prediction that is spread evenly over the classes

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        # A scikit-learn scorer is callable too, but wants an estimator.
        is_function = callable(self.scoring) and not hasattr(self.scoring, "get_metadata_routing")
        if not (is_function or (isinstance(self.scoring, str) and self.scoring in _SCORINGS)):
            raise ValueError(
                f"scoring must be one of {listing(_SCORINGS)} or a function of (y, proba), "
                f"not {self.scoring!r}."
            )

    @property
    def counts_ties(self) -> bool:
        return RULES[self.rule].counts_ties

    def assess(self, found: Neighbours, k: int, data: TrainingSet) -> "HeldOutClasses":
        return HeldOutClasses(self, found, k, data)

    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        data, rows = index.data, index.spread_evenly(self.calibration_rows)
        part = data.take(rows)
        decision = RULES[self.rule](self.find(index, trees, k, index.queries(part.X, rows)), k)
        if isinstance(decision, Density):
            freedom = freedom_of(trees, data.X.shape[1] + data.n_hidden)
            beta = honest_beta(decision, part, data.evidence, freedom)
            task = replace(self, beta=beta, doubt=1 / (data.evidence + 1))
        else:
            task = replace(self, beta=decision.fit_beta(part.y, part.weights))
        return task, _squared_errors(decision.proba(task.beta), part.y)

    def predict(self, found: Neighbours, k: int, queries: Rows, data: TrainingSet) -> Floats:
        return with_doubt(RULES[self.rule](found, k).proba(self.beta), self.doubt)

    def to_json(self) -> dict[str, Any]:
        return {"rule": self.rule, "beta": self.beta, "doubt": self.doubt}

    @classmethod
    def from_json(cls, saved: Any, engine: str) -> Self:
        beta, doubt = float(saved["beta"]), float(saved["doubt"])
        return cls(rule=saved["rule"], beta=beta, doubt=doubt, engine=engine)


class HeldOutClasses:
    """The `Assessment` of a classification."""

    def __init__(self, task: Classification, found: Neighbours, k: int, data: TrainingSet) -> None:
        self.task, self.found, self.data = task, found, data
        self.decision = RULES[task.rule](found, k)

    @cached_property
    def beta(self) -> float:
        return self.decision.fit_beta(self.data.y, self.data.weights)

    @cached_property
    def proba(self) -> Floats:
        return self.decision.proba(self.beta)

    @cached_property
    def errors(self) -> Floats:
        return _squared_errors(self.proba, self.data.y) / 2

    @property
    def error_of_guessing(self) -> float:
        shares = np.bincount(self.data.y, self.data.counts) / self.data.counts.sum()
        return float(1 - shares @ shares) / 2

    @cached_property
    def score(self) -> float:
        scoring, data, y, weights = self.task.scoring, self.data, self.data.y, self.data.weights
        if scoring == "brier":
            return float(1 - np.average(self.errors, weights=weights))
        if scoring == "auch":
            curves = (roc_curve(y == code, p, weights)[0] for code, p in enumerate(self.proba.T))
            return float(np.mean(list(map(area_under_hull, curves))))
        if callable(scoring):
            return self.task.call_scoring(data, self.proba)
        right = self.decision.winners(y, weights) == y
        if scoring == "accuracy" and weights is None:
            return float(np.count_nonzero(right) / len(y))
        if scoring == "accuracy":
            return float(np.average(right, weights=weights))
        return float(np.mean(np.bincount(y, right * data.counts) / np.bincount(y, weights)))

    def slopes(self, emphasis: Floats) -> Slopes:
        if not isinstance(decision := self.decision, KMean):  # a vote has no slopes
            stand_in = replace(self.task, rule="mean").assess(self.found, decision.k, self.data)
            return stand_in.slopes(emphasis)
        slopes = decision.slopes(self.data.y, self.beta) * (emphasis / emphasis.sum())
        by_scale = slopes.sum(axis=(1, 2))
        steps = -_ODDS_STEP / self.beta * by_scale / (np.abs(by_scale).max() + _HALF_STEP_SLOPE)
        return Slopes(slopes, steps * (1 + decision.counts_ties * SOFTENING))


def _squared_errors(proba: Floats, y: Integers) -> Floats:
    return np.asarray(((proba - (y[:, None] == np.arange(proba.shape[1]))) ** 2).sum(axis=1))
