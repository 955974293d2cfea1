"""What the forests share: growing members in parallel, and describing them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from random import Random
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from deap.tools import Logbook
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from ..common import Floats, Integers, Seed, check_integer
from ..distance import Difference, DistanceSet
from ..distance.starts import plain_powers
from ..distance.weights import panels
from ..evolution import ProcessMap
from ..evolution.checkpoint import Checkpoint
from ..evolution.limits import Limits
from ..evolution.loop import Callback, check_callbacks, stops
from ..evolution.progress import progress_bar
from ..expression import Operator
from ..expression.trees import Panel
from ..folds import keep_apart
from ..forest.ensemble import Ensemble, weigh
from ..forest.growing import Grower, Grown, Member
from ..forest.styles import Stylist
from ..forest.targets import Fitted, Target
from ..fused import choose_engine
from ..labels import units_of
from .base import CATEGORICAL_PARAMETER
from .evolving import WHERE_PARAMETERS, EvolvingEstimator, Folder
from .metric import MetricEstimator

_SHARED_DOCS = f"""\
n_estimators : int
    The number of members. With a checkpoint, raising it adds to those already grown.
operators : list of Operator, optional
    The complete list. By default the power means and `WEIGHT`.
differences : dict, optional
    A `Difference` by column name or position. Such a column is neither ranked nor put into axes.
{CATEGORICAL_PARAMETER}\
cv : int, "loo" or splitter
    The folds of each member's fitness.
population_size, generations : int
    The size of each member's search.
patience : int, optional
    End a member's search after this many generations with no improvement.
max_time : float, optional
    Stop with the first member that is finished after this many seconds.
sample_size : int or None
    In a larger table, each member's search scores its own sample of this many rows.
callbacks : list of callable, optional
    Each is given every member's last `Evolution`, and ends the forest there by returning True.
{WHERE_PARAMETERS}
Attributes
----------
formulas_ : list
    Each member's distance as text; in a classifier, a dict of them by class.
axes_ : list of DataFrame
    The axes that each member's formulas may name: a row of coefficients for each.
weights_ : array
    Each member's share in the predictions.
history_ : deap.tools.Logbook
    `member`, `gen`, `nevals`, and the `max` and `avg` score, for each member and generation.
"""


class Forest(MetricEstimator, EvolvingEstimator):
    """A subclass supplies the target, and says how a member's trees are written."""

    _shared_docs = _SHARED_DOCS
    _incidental = EvolvingEstimator._incidental | {"n_estimators"}

    def __init__(
        self,
        n_estimators: int = 48,
        *,
        k: int | None = None,
        scoring: Any = None,
        operators: Sequence[Operator] | None = None,
        differences: Mapping[Any, Difference] | None = None,
        categorical_features: Any = None,
        cv: Any = "loo",
        population_size: int = 4,
        generations: int = 2,
        patience: int | None = None,
        max_time: float | None = None,
        sample_size: int | None = 800,
        checkpoint: Folder = None,
        engine: str = "auto",
        n_jobs: int | None = None,
        executor: Any = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.k = k
        self.scoring = scoring
        self.operators = operators
        self.differences = differences
        self.categorical_features = categorical_features
        self.cv = cv
        self.population_size = population_size
        self.generations = generations
        self.patience = patience
        self.max_time = max_time
        self.sample_size = sample_size
        self.checkpoint = checkpoint
        self.engine = engine
        self.n_jobs = n_jobs
        self.executor = executor
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    def _write(self, fitted: Fitted) -> Any:
        raise NotImplementedError

    def _grow(
        self,
        codes: Floats,
        y: NDArray[Any],
        strata: Integers,
        groups: ArrayLike | None,
        ks: Sequence[int],
        make_target: Callable[..., Target],
    ) -> None:
        """`ks` are the choices where `k` is None. On Ctrl-C, the members so far are the model."""
        check_integer("n_estimators", self.n_estimators, 1)
        check_integer("population_size", self.population_size, 2)
        check_integer("k", 1 if self.k is None else self.k, 1)
        limits = Limits(self.generations, self.patience, self.max_time)
        pset = self._distance_set(self.operators, flags=True)
        checkpoint, X = self._open_checkpoint(codes, y, groups), self._widen(codes)
        apart = keep_apart(self.cv, codes, strata, groups, Random(checkpoint.seed))
        ks = ks if self.k is None else [self.k]
        target = make_target(strata, units_of(groups, len(y)), apart, ks, self.engine)
        stylist = Stylist(X, pset.differences, codes.shape[1], strata, plain_powers(pset.operators))
        settled = replace(target, engine=choose_engine(self.engine))  # for every worker alike
        each = replace(limits, max_time=None)  # the time is the whole forest's
        grower = Grower(
            stylist, settled, pset.operators, self.sample_size, self.population_size, each
        )
        grown: list[Grown] = []
        try:
            self._gather(grower, checkpoint, grown)
        except KeyboardInterrupt:
            if grown:
                self._adopt_grown(grown, target, pset, codes)
            raise
        self._adopt_grown(grown, target, pset, codes)

    def _gather(self, grower: Grower, checkpoint: Checkpoint, grown: list[Grown]) -> None:
        callbacks, best = check_callbacks(self.callbacks), -math.inf
        deadline = monotonic() + (math.inf if self.max_time is None else self.max_time)
        tasks = [(number, checkpoint.detach(number)) for number in range(self.n_estimators)]
        with (
            checkpoint,
            threadpool_limits(1),  # so that threads that set it too cannot undo one another
            ProcessMap(self.n_jobs, executor=self.executor) as pmap,
            closing(pmap.stream(grower, tasks, singly=True)) as results,
            progress_bar(0, self.n_estimators, self.verbose, "member") as show,
        ):
            for number, result in enumerate(results):
                grown.append(result)
                checkpoint.update(number, result.saved.copy)
                show(number + 1, best := max(best, result.state.best_score[0]))
                if stops(callbacks, result.state) or monotonic() >= deadline:
                    return

    def _adopt_grown(
        self, grown: list[Grown], target: Target, pset: DistanceSet, codes: Floats
    ) -> None:
        self.history_ = Logbook()
        for number, result in enumerate(grown):
            self.history_.extend({"member": number, **record} for record in result.state.logbook)
        weights = weigh(np.array([result.errors for result in grown]))
        self._adopt([result.member for result in grown], weights, target, pset, codes)

    def _adopt(
        self,
        members: Sequence[Member],
        weights: Floats,
        target: Target,
        pset: DistanceSet,
        codes: Floats,
    ) -> None:
        self._ensemble, self._pset = Ensemble(self._widen(codes), target, members, weights), pset
        self._keep(self._ensemble, codes, target.strata)
        self.weights_, self.axes_ = weights, []
        for member in members:
            view, inputs = member.view, np.array(member.view.inputs(pset.differences))
            names = member.fitted.pset.features[len(view.columns) :]
            coefficients = view.axes.T * view.coordinates.weights
            self.axes_.append(pd.DataFrame(coefficients, names, inputs[view.coordinates.columns]))
        self.formulas_ = [self._write(member.fitted) for member in members]

    def _add_rows(self, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
        """Keep the members, and make these rows neighbours too, with no groups or new class."""
        codes, target = self._more_rows(X), self._longer_target(np.asarray(y))
        target = replace(target, units=np.arange(len(codes)))
        self._adopt(self._ensemble.members, self.weights_, target, self._pset, codes)

    def _longer_target(self, y: NDArray[Any]) -> Target:
        raise NotImplementedError

    def _panels(self) -> list[Panel]:
        best = int(self.weights_.argmax())
        heading = (
            f"The heaviest of {len(self.weights_)} members ({self.weights_[best]:.0%}): distance"
        )
        trees = self._ensemble.members[best].fitted.trees
        found = [Panel(heading, [], [], trees[0])]
        if hasattr(self, "classes_"):
            found = panels(f"{heading} to", self.classes_.tolist(), trees)
        note = f"an axis is a weighted sum of features, as in axes_[{best}]"
        return [panel._replace(note=note) for panel in found] if len(self.axes_[best]) else found
