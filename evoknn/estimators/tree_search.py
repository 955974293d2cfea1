"""The search for one distance tree, which classifiers, regressors and matchers share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import settings
from ..common import check_flag, check_integer, check_number
from ..distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, Difference
from ..distance.leaves import deviation
from ..distance.model import DistanceModel
from ..distance.rules import Rule
from ..distance.rules.scoring import Scoring
from ..evolution import GP, GroupingGA, Learner, Refine
from ..expression import Operator
from ..learning.breeding import Breeding
from ..learning.fit import Recipe, learn_distance
from ..learning.formula import tunable_powers
from ..learning.starts import STARTS
from ..migration.endings import as_it_ended
from ..parallel.threads import one_thread
from ..training import TrainingSet
from .base import attach
from .evolving import Evolving
from .rules import rule_of

_SEARCHES: dict[str, Any] = {"refine": Refine, "gp": GP, "ga": GroupingGA}
TREE_PARAMETERS = """
search : {"refine", "gp", "ga"}, Refine, GP, GroupingGA or Learner
    Evolve features and weights from a tuned distance; or the thesis's genetic programming, its
    grouping GA, or your own learner. A name stands for that object with its defaults.
feature_groups : int
    The GA's number of groups, clipped to half the number of features.
max_size : int
    The most mentions of columns that the formulas may have. A tree that classes share counts once.
operators : list of Operator
    The complete list. By default the power means, `WEIGHT`, `FEATURE_OPERATORS` and those of any
    signals and vectors. The thesis's searches go without weights and features.
population_size : int
    The number of individuals in a generation: by default 8 for "refine", and else 20.
generations : int
    Stop after this generation. By default "refine" stops when 3 in a row bring nothing, or after
    30; on signals alone, it stops at its start. Other searches stop after 50.
k : int
    The number of neighbours. By default "refine" evolves it, and other searches choose it first.
"""


@dataclass(kw_only=True, repr=False, eq=False)
class TreeSearch(Evolving):
    """An estimator whose model is one evolved distance, read by its `_rule`."""

    search: str | Refine | Learner[Any] = "refine"
    max_size: int | None = None
    size_penalty: float | None = None
    scale: bool = True
    feature_groups: int = 5
    operators: Sequence[Operator] | None = None
    differences: Mapping[Any, Difference] | None = None
    scoring: Scoring = None
    selection: Any = "tournament"
    population_size: int | None = None
    generations: int | None = None

    def _rule(self, data: TrainingSet) -> Rule:
        return rule_of(self.rule, self, data)

    def _attach(self, model: DistanceModel) -> None:
        attach(self, model)

    def _evolve(self, given: Callable[..., TrainingSet], per_class: bool | str) -> None:
        """Read the rows that were `given`, and evolve a distance."""
        search = _search_of(self)
        is_published = isinstance(search, GP | GroupingGA)
        data = given(indicators=not is_published)
        check_flag("scale", self.scale)
        if (size_penalty := self.size_penalty) is None:
            size_penalty = 0 if is_published else 1 / settings.NATS_PER_ROW
        check_number("size_penalty", size_penalty, 0, 1e6)
        if self.max_size is not None:
            check_integer("max_size", self.max_size, 1)
        if (operators := self.operators) is None:
            operators = POWER_MEANS if is_published else (*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS)
            operators += () if isinstance(search, GroupingGA) else tuple(self.encoding_.operators)
        pset, rule = self._distance_set(data, operators), self._rule(data)
        if isinstance(search, GroupingGA) and (self.max_size or math.inf) < len(pset.features):
            raise ValueError(
                f"The grouping GA uses all {len(pset.features)} columns, so it cannot keep to "
                f"max_size={self.max_size}: use another search."
            )
        learner: Learner[Any]
        if isinstance(search, Refine):
            learner, starts = Breeding(pset, rule, search), STARTS.get(search.init)
        else:
            learner = search.for_fit(pset, data.n_outputs if per_class is True else 1)
            is_random = is_published and getattr(search, "init", None) != "tuned"
            starts = None if is_random else STARTS["tuned"]
        recipe = Recipe(
            rule,
            learner,
            cv=getattr(self, "cv", "loo"),
            scoring=self.scoring,
            size_penalty=size_penalty,
            max_size=self.max_size,
            per_class=per_class,
            engine=self.engine,
            spread=deviation if self.scale else None,
            starts=starts,
            with_front=hasattr(self, "select"),
        )
        is_screened = isinstance(search, Refine) and tunable_powers(pset.operators)
        usual = settings.SCREENED_SEARCH if is_screened else settings.BLIND_SEARCH
        with self._budget(data, usual=usual) as budget, one_thread():
            model = learn_distance(data, recipe, budget)
            self._attach(as_it_ended(model, recipe, budget))


def _search_of(tree: TreeSearch) -> Refine | Learner[Any]:
    check_integer("feature_groups", tree.feature_groups, 1)
    search = _SEARCHES[name]() if (name := str(tree.search)) in _SEARCHES else tree.search
    if not isinstance(search, Refine | Learner):
        raise ValueError(
            "search must be 'refine', 'gp', 'ga', or an instance of Refine, GP, GroupingGA or "
            f"another Learner, not {tree.search!r}."
        )
    if isinstance(search, GroupingGA) and search.groups is None:
        return replace(search, groups=tree.feature_groups)
    return search
