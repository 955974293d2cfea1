"""The best formulas of each size: those that a search met, and cuts of its winner."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from .. import settings
from ..distance.algebra import leaf_weights, simplify, size_of, without
from ..distance.leaves import deviation
from ..distance.metric import Metric
from ..distance.model import Entry
from ..distance.rules import Rule
from ..distance.rules.scoring import score_of
from ..distance.scaling import Spreads
from ..distance.scan import InvalidDistance
from ..evolution.budget import Budget
from ..evolution.search import Outcome
from ..expression.features import columns_of
from ..expression.trees import Tree, identity
from .breeding import Breeding
from .objective import Objective

Trees: TypeAlias = list[Tree]


def front_of(
    winner: Any,
    starts: Sequence[Any],
    outcome: Outcome[Any] | None,
    objective: Objective,
    budget: Budget,
) -> list[Entry]:
    """The default search has met formulas of every size. Another's winner is cut to each."""
    learner, size = objective.learner, objective.size
    if not (isinstance(learner, Breeding) and 1 in map(size, starts)):  # tuning was cut short
        met = [*starts, *(outcome.contenders if outcome else ())]
        short = (other for other in met if size(other) <= (objective.max_size or math.inf))
        return _by_cutting(winner, map(objective.trees, short), objective, budget)
    met = [*starts, *(learner.fittest_of_each_size(outcome) if outcome else ())]
    best = {size(each): each for each in [*sorted(met, key=objective), winner]}
    return [
        Entry(own, objective.score(formula), formula.k, objective.trees(formula))
        for own, formula in sorted(best.items())
        if objective.nats(formula) < math.inf
    ]


def _entry(trees: Trees, rules: Sequence[Rule], objective: Objective) -> Entry:
    """The trees under the best of these rules, which have the most neighbours first."""
    metric = Metric(objective.index, trees, traced=False)
    try:
        scores = [(score_of(rule.assess(metric), objective.scoring), -rule.k) for rule in rules]
    except InvalidDistance:
        scores = []
    score, minus_k = max((s for s in scores if not math.isnan(s[0])), default=(-math.inf, -1))
    return Entry(size_of(trees), score, -minus_k, trees)


def _by_cutting(
    winner: Any, others: Iterable[Trees], objective: Objective, budget: Budget
) -> list[Entry]:
    """Score the `winner` at its k; and as time allows, its cuts and `others` at their best."""
    rule, best, seen = objective.rule_of(winner), dict[int, Entry](), set()
    own = _entry(objective.trees(winner), [rule], objective)
    rules = objective.rule.choices() if budget.seconds_left else [rule]
    budget.allow_overtime()
    with budget.interruptible():
        cuts = _cuts(own.trees, rule, objective, budget)
        for trees in budget.steps(chain(others, cuts), "shortening", "formula"):
            if (key := tuple(map(identity, trees))) not in seen and size_of(trees) != own.size:
                seen.add(key)
                entry = _entry(trees, rules, objective)
                if entry.score > (best[entry.size].score if entry.size in best else -math.inf):
                    best[entry.size] = entry
    return sorted([own, *best.values()], key=lambda entry: entry.size)


def _cuts(trees: Trees, rule: Rule, objective: Objective, budget: Budget) -> Iterator[Trees]:
    """Drop the columns that are missed least, until each class has one left."""
    spreads = Spreads.measure(objective.data, objective.pset, deviation)

    def score_without(column: int) -> float:
        budget.check_time()
        return _entry(_cut(trees, column), [rule], objective).score

    while columns := _columns(trees):
        if len(columns) > 2 * settings.SHORT:  # in a wide formula, the lightest leaves simply go
            weights = np.zeros(objective.data.X.shape[1])
            for leaf, weight in chain.from_iterable(map(leaf_weights, trees)):
                own = list(columns_of(leaf))
                weights[own] = np.maximum(weights[own], weight * spreads.of(leaf))
            order = sorted(columns, key=weights.__getitem__)
        else:
            order = sorted(columns, key=score_without, reverse=True)
        count = max(1, round(len(columns) * (1 - settings.CUT_SHARE)))
        step = math.ceil(len(columns) / settings.SHORT)
        for first in range(0, count, step):
            trees = _cut(trees, *order[first : min(first + step, count)])
            yield trees
        if _columns(trees) == columns:
            return


def _columns(trees: Trees) -> list[int]:
    """Those that some tree could do without."""
    used = map(columns_of, trees)
    return sorted({column for columns in used if len(columns) > 1 for column in columns})


def _cut(trees: Trees, *columns: int) -> Trees:
    cut = (without(tree, *columns) for tree in trees)
    return [
        Tree(simplify(new, weights=False)) if new else old
        for new, old in zip(cut, trees, strict=True)
    ]
