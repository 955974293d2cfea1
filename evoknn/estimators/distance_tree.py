"""A neighbour classifier whose distance is an evolved tree."""

from collections.abc import Mapping, Sequence
from copy import copy
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, Integers, Seed, check_choice, check_integer, check_number, listing
from ..distance import POWER_MEANS, Difference, DistanceSet
from ..distance.operators import deviation
from ..distance.refine import Refinement
from ..distance.scoring import Scoring
from ..distance.search import DistanceSearch
from ..distance.starts import find_starts
from ..distance.thesis import GroupingGA, TreeGP
from ..distance.tuning import Tuner
from ..evolution.loop import Callback
from ..expression import Operator
from .evolved_distance import THESIS, EvolvedDistanceClassifier
from .evolving import Folder


class DistanceTreeClassifier(EvolvedDistanceClassifier):
    """Evolve a distance, as a tree of power means over feature differences.

    The defaults are our best advice; `thesis()` has the published settings.

    Parameters
    ----------
    search : {"refine", "gp", "ga"}
        Small edits to a tuned distance, the thesis's genetic programming, or its grouping GA.
    per_class : bool or "auto"
        A tree for each class, or one that they share. With "auto", "refine" scales the shared tree
        for each class, and gives a class its own where that pays for its size.
    size_penalty : float
        What a leaf costs in "refine", in rows: the score loses this over the number of rows.
    scale : bool
        Divide each feature by its standard deviation. The formulas include the scaling.
    feature_groups : int
        The GA's number of groups, clipped to half the number of features.
    operators : list of Operator, optional
        The complete list. By default the power means, and for "refine" also `WEIGHT`.
    {shared}
    """

    _spread = staticmethod(deviation)

    def __init__(
        self,
        *,
        search: str = "refine",
        per_class: bool | str = "auto",
        size_penalty: float = 0.1,
        scale: bool = True,
        feature_groups: int = 5,
        operators: Sequence[Operator] | None = None,
        differences: Mapping[Any, Difference] | None = None,
        categorical_features: Any = None,
        k: int | None = None,
        rule: str = "mean",
        scoring: Scoring = "brier",
        cv: Any = 10,
        population_size: int = 20,
        generations: int = 50,
        patience: int | None = None,
        max_time: float | None = None,
        sample_size: int | None = 3000,
        checkpoint: Folder = None,
        engine: str = "auto",
        n_jobs: int | None = None,
        executor: Any = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.search = search
        self.per_class = per_class
        self.size_penalty = size_penalty
        self.scale = scale
        self.feature_groups = feature_groups
        self.operators = operators
        self.differences = differences
        self.categorical_features = categorical_features
        self.k = k
        self.rule = rule
        self.scoring = scoring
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

    @classmethod
    def thesis(cls, *, search: str = "gp", **overrides: Any) -> Self:
        """The settings of the thesis's Table 4.3, for `search` "gp" or "ga"."""
        check_choice("search", search, ("gp", "ga"))
        settings = {
            **THESIS,
            "per_class": True,
            "feature_groups": 5,
            "patience": 8 if search == "gp" else None,
        }
        return cls(search=search, **(settings | overrides))

    @property
    def front_(self) -> pd.DataFrame:
        """The best `score` found for each `size`, in leaves, with its `k` and `formulas`."""
        check_is_fitted(self)
        classes, write = self.classes_.tolist(), self._pset.format
        rows = [
            (size, score, k, {c: write(trees[i % len(trees)]) for i, c in enumerate(classes)})
            for size, score, k, trees in self._front.entries
        ]
        return pd.DataFrame(rows, columns=["size", "score", "k", "formulas"])

    def select(self, size: int) -> Self:
        """A copy of this model that uses the row of `front_` with that size."""
        check_is_fitted(self)
        entries = {entry.size: entry for entry in self._front.entries}
        if size not in entries:
            raise ValueError(f"size must be in front_ ({listing(entries, 40)}), not {size!r}.")
        chosen, y = copy(self), self.classes_[self._strata]
        _, chosen.fitness_, k, trees = entries[size]
        chosen._adopt(trees, self._pset, k, self._rows, y, self._units)
        return chosen

    def _primitive_set(self) -> DistanceSet:
        check_choice("search", self.search, ("refine", "gp", "ga"))
        refine = self.search == "refine"
        operators = POWER_MEANS if self.operators is None and not refine else self.operators
        return self._distance_set(operators, flags=refine)

    def _search(self, pset: DistanceSet, ks: Sequence[int], y: Integers) -> DistanceSearch[Any]:
        if not isinstance(self.per_class, bool | np.bool_) and self.per_class != "auto":
            raise ValueError(f"per_class must be True, False or 'auto', not {self.per_class!r}.")
        check_integer("feature_groups", self.feature_groups, 1)
        check_number("size_penalty", self.size_penalty, 0, 1e6)
        per_class = self.per_class if self.per_class == "auto" else bool(self.per_class)
        if self.search == "refine":
            return Refinement(pset, ks, len(y), penalty=self.size_penalty, per_class=per_class)
        count = int(y.max()) + 1 if per_class is True else 1
        return (
            GroupingGA(pset, count, self.feature_groups)
            if self.search == "ga"
            else TreeGP(pset, count)
        )

    def _start(self, search: Any, tuner: Tuner, X: Floats, y: Integers, rng: Random) -> None:
        if isinstance(search, Refinement):
            find_starts(search, tuner, X, y, len(self._features), rng)

    def _settings(self, y: Integers) -> dict[str, Any]:
        settings = super()._settings(y)
        if self.search != "refine":
            del settings["size_penalty"]
        return settings
