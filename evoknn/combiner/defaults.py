"""The default components: distances that are learned from the rows, and a prototype model.

Each learns everything in `learn`, so nothing of a held-out row reaches its own score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import softmax

from .. import settings
from ..common import Floats, Integers
from ..distance.leaves import deviation
from ..distance.model import DistanceModel
from ..distance.operators import MEAN, RMS
from ..distance.primitive_set import DistanceSet
from ..distance.rules import Density, Kernel, Rule
from ..distance.scaling import Spreads
from ..json_values import floats, integers
from ..learning.formula import Formula
from ..learning.objective import Objective
from ..learning.tuning import tuned
from ..parallel.threads import one_thread
from ..prototypes.design import Cases
from ..prototypes.editing import DesignObjective
from ..prototypes.starts import rough_start
from ..repeats import merge_repeats
from ..training import TrainingSet
from ..views import Ranks, Standardiser, View, between_neighbours, informative, relevance
from .components import BuiltIn

# Every component is fitted once for each fold, so these keep a fit cheap on a large table.
_SAMPLE_ROWS, _CENTRES, _PROTOTYPE_ROWS = 1000, 1000, 5000
_MOST_COLUMNS, _PROTOTYPE_COLUMNS = 100, 40  # the most relevant, where weights or axes are learned
_MOST_EACH, _MOST_IN_ALL = 3, 60  # prototypes
_SHRINKAGE = 0.1
_FARTHEST = 1e100  # a weighted value whose square does not overflow

_DISTANCES = {
    "even": "the Manhattan distance",
    "axes": "a Euclidean distance along the axes that best separate neighbours' classes",
    "tuned": "a Manhattan distance with tuned weights",
}


def default_components(rng: Random, engine: str) -> dict[str, BuiltIn]:
    """In the order in which to score them, in case the time runs out.

    The prototypes lead, since they are quick on any table and are not drowned by useless columns.
    """
    seed = rng.getrandbits(32)
    return {
        "prototypes": PrototypeComponent(seed),
        "rank_kernel": DistanceComponent("kernel", "even", True, seed, engine),
        "tuned_neighbours": DistanceComponent("density", "tuned", True, seed, engine),
        "kernel": DistanceComponent("kernel", "even", False, seed, engine),
        "axes_kernel": DistanceComponent("kernel", "axes", True, seed, engine),
    }


def _ranks(X: Floats, ranked: bool) -> Ranks:
    """They are not saved, since they would be the rows again, but found anew from those."""
    return Ranks.learn(np.unique(X, axis=0), np.full(X.shape[1], ranked))


def _view_of_axes(ranks: Ranks, data: TrainingSet, rng: Random) -> View:
    """Axes through the most relevant columns, in place of the columns."""
    values, plain = ranks(data.X), np.zeros(data.X.shape[1], bool)
    merits = relevance(values, plain, data.y, data.weights)
    chosen = np.isin(np.arange(len(merits)), np.argsort(-merits, kind="stable")[:_MOST_COLUMNS])
    standardiser = Standardiser.learn(values, plain, chosen.astype(float), _MOST_COLUMNS)
    rows = data.sample(_SAMPLE_ROWS, rng)
    Z = standardiser(values[rows])
    axes, lengths = between_neighbours(Z, data.y[rows], data.counts[rows], _SHRINKAGE)
    return View(ranks, np.arange(0), standardiser, axes * lengths)


def _vocabulary(view: View, names: Sequence[str]) -> DistanceSet:
    return DistanceSet([f"axis{number + 1}" for number in range(view.axes.shape[1])] or names)


@dataclass(frozen=True, repr=False, eq=False)
class DistanceComponent(BuiltIn):
    """A `rule` that reads one of `_DISTANCES` to the training rows, or to their ranks."""

    rule: str
    distance: str
    ranked: bool
    seed: int
    engine: str
    view: View | None = None
    model: DistanceModel | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Passed to another composite, it is cloned and names a checkpoint by just these."""
        return {key: getattr(self, key) for key in ("rule", "distance", "ranked", "seed", "engine")}

    def learn(self, data: TrainingSet, names: Sequence[str]) -> Self:
        rule = Kernel(most_centres=_CENTRES) if self.rule == "kernel" else Density()
        rng, data = Random(self.seed), _with_neighbours(data)
        merged, ranks = _merged(data), _ranks(data.X, self.ranked)
        with one_thread():
            view = (
                _view_of_axes(ranks, merged, rng)
                if self.distance == "axes"
                else View.of_columns(ranks, np.arange(len(names)))
            )
            seen, pset = replace(merged, X=view(merged.X)), _vocabulary(view, names)
            spreads = None if self.distance == "axes" else Spreads.measure(seen, pset, deviation)
            formula = self._untuned(seen, pset, rule)
            if self.distance == "tuned":
                sample = seen.take(seen.sample(_SAMPLE_ROWS, rng))
                objective = Objective(rule.index(sample, pset, self.engine), spreads, rule)
                formula = tuned(objective, objective.with_best_k(formula), settings.START_STEPS)
                formula = objective.with_best_k(formula)
            rows, trees = replace(data, X=view(data.X)), formula.in_units(spreads)
            model = DistanceModel(rows, pset, trees, formula.rule, self.engine)
            return replace(self, view=view, model=model.fitted())

    def _untuned(self, data: TrainingSet, pset: DistanceSet, rule: Rule) -> Formula:
        columns = informative(data.X, pset.categorical)
        even = Formula.of_columns(RMS if self.distance == "axes" else MEAN, pset, columns, 1, rule)
        if self.distance != "tuned":
            return even
        weights = relevance(data.X, pset.categorical, data.y, data.weights)[None, columns]
        return even.with_weights(weights).heaviest(_MOST_COLUMNS)

    def predict_proba(self, X: ArrayLike) -> Floats:
        assert self.view is not None
        assert self.model is not None
        return self.model.predict(self.view(np.asarray(X, float)), None)

    def to_json(self) -> dict[str, Any]:
        assert self.view is not None
        assert self.model is not None
        settings = {"kind": self.distance, "ranked": self.ranked, "seed": self.seed}
        return {"distance": self.view.to_json() | settings | self.model.distance_to_json()}

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, names: Sequence[str], engine: str) -> Self:
        view = View.from_json(saved, _ranks(data.X, saved["ranked"]))
        seen = replace(_with_neighbours(data), X=view(data.X))
        model = DistanceModel.from_json(saved, seen, _vocabulary(view, names), engine)
        return cls(
            model.rule.name, saved["kind"], saved["ranked"], saved["seed"], engine, view, model
        )

    def __repr__(self) -> str:
        rule = "a kernel on" if self.rule == "kernel" else "the nearest rows by"
        columns = "as ranks" if self.ranked else "standardised"
        return f"{rule} {_DISTANCES[self.distance]} ({columns})"


class _Prototypes(NamedTuple):
    columns: Integers
    weights: Floats
    rows: Floats
    biases: Floats  # the logarithms of the strengths
    codes: Integers  # each one's class, in order


@dataclass(frozen=True, repr=False, eq=False)
class PrototypeComponent(BuiltIn):
    """A few prototypes for each class, tuned with their distance as `PrototypeClassifier` does.

    It need not fit on a page, so it keeps more columns, and goes without the search.
    """

    seed: int
    found: _Prototypes | None = None

    def learn(self, data: TrainingSet, names: Sequence[str]) -> Self:
        rng, data = Random(self.seed), _merged(data)
        count = int(np.clip(_MOST_IN_ALL // len(data.labels), 1, _MOST_EACH))
        pset, bounds = DistanceSet(names), np.array([data.X.min(axis=0), data.X.max(axis=0)])
        observed = data.as_observations()  # against which the tuning's costs are set
        cases = Cases(observed, pset, Spreads.measure(data, pset, deviation), bounds, families={})
        objective = DesignObjective(cases, _PROTOTYPE_COLUMNS, count, is_count_fixed=True)
        objective = objective.on(data.sample(_PROTOTYPE_ROWS, rng))
        with one_thread():
            design = objective.tuned(rough_start(objective, rng)).design
        columns = integers([leaf.index for (leaf,) in design.leaves])
        weights, rows = design.weights / cases.scales(columns), design.rows[:, columns]
        return replace(self, found=_Prototypes(columns, weights, rows, design.biases, design.codes))

    def predict_proba(self, X: ArrayLike) -> Floats:
        assert self.found is not None
        columns, weights, rows, biases, codes = self.found
        with np.errstate(over="ignore"):
            queries = (np.asarray(X, float)[:, columns] * weights).clip(-_FARTHEST, _FARTHEST)
        shares = softmax(biases - cdist(queries, rows * weights), axis=1)
        return np.add.reduceat(shares, np.unique(codes, return_index=True)[1], axis=1)

    def to_json(self) -> dict[str, Any]:
        assert self.found is not None
        arrays = {key: array.tolist() for key, array in self.found._asdict().items()}
        return {"learned prototypes": {"seed": self.seed, **arrays}}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        weights, rows, biases = (floats(saved[key]) for key in ("weights", "rows", "biases"))
        found = _Prototypes(
            integers(saved["columns"]), weights, rows, biases, integers(saved["codes"])
        )
        return cls(saved["seed"], found)

    def __repr__(self) -> str:
        return "a few prototypes for each class, by a Euclidean distance with tuned weights"


def _merged(data: TrainingSet) -> TrainingSet:
    """Equal rows as one, in a fixed order, so that a weight and a repeated row come to the same."""
    return merge_repeats(data, np.zeros(data.X.shape[1], bool))


def _with_neighbours(data: TrainingSet) -> TrainingSet:
    """If a fold has left only one group, its rows must serve as one another's neighbours."""
    return data if data.has_neighbours() else replace(data, groups=None)
