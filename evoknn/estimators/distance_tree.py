"""A neighbour classifier whose distance is an evolved tree."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._common import Floats, Seed, check_choice, check_flag, check_integer
from ..distance import POWER_MEANS, Difference, DistanceSet
from ..distance.refine import Refinement
from ..distance.scoring import Scoring
from ..distance.search import DistanceSearch
from ..distance.thesis import GroupingGA, TreeGP
from ..distance.units import deviation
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
        Small edits to a plain distance, the thesis's genetic programming, or its grouping GA.
    per_class : bool
        A tree for each class, or one that they share.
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
        per_class: bool = False,
        scale: bool = True,
        feature_groups: int = 5,
        operators: Sequence[Operator] | None = None,
        differences: Mapping[Any, Difference] | None = None,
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
        self.scale = scale
        self.feature_groups = feature_groups
        self.operators = operators
        self.differences = differences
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

    def _primitive_set(self) -> DistanceSet:
        check_choice("search", self.search, ("refine", "gp", "ga"))
        operators = self.operators
        if operators is None and self.search != "refine":
            operators = POWER_MEANS
        return DistanceSet(self._features, operators=operators, differences=self.differences)

    def _search(self, pset: DistanceSet, X: Floats, classes: int) -> DistanceSearch[Any]:
        check_flag("per_class", self.per_class)
        check_integer("feature_groups", self.feature_groups, 1)
        count = classes if self.per_class else 1
        if self.search == "ga":
            return GroupingGA(pset, count, self.feature_groups)
        return TreeGP(pset, count) if self.search == "gp" else Refinement(pset, count, X)
