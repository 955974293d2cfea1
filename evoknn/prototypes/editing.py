"""The objective of the search, and the edits that make a design fitter."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import ClassVar, Self

import numpy as np

from ..common import Floats, Integers, Mask
from ..distance.length import Choices, term_length
from ..distance.primitive_set import DistanceSet
from ..distance.scaling import in_units
from ..evolution.history import described
from ..evolution.selection import Score
from ..expression.features import columns_of
from ..expression.trees import Nodes, Tree
from .design import Cases, Design
from .rounding import Rounding
from .tuning import Trial

# Lengths are in nats, as is the log loss summed over the rows.
_PROTOTYPE_PRICE, _VALUE_PRICE = 3.0, 0.25  # for a prototype, and for each of its values
_LEAST_SUPPORT = 3
_STEPS = 30


@dataclass(frozen=True)
class DesignObjective:
    """Judges and edits designs on some rows. Called, it gives the score that the search maximises.

    That is minus the sum of the tuning's cost and the price, for each observation.
    """

    cases: Cases
    max_size: int
    most_each: int  # the number of prototypes that a class may have
    is_count_fixed: bool  # whether it must have so many
    check_time: Callable[[], None] = lambda: None
    rounding: ClassVar[type[Rounding]] = Rounding

    def __call__(self, design: Design) -> Score:
        trial = Trial(self.cases, design)
        score = -self.cost(trial) / self.cases.data.counts.sum()
        return described([score], [design.tree], design.size, f"{trial.cost:.6g}")

    def cost(self, trial: Trial) -> float:
        return trial.cost + self.price(trial.design)

    def nats(self, design: Design) -> float:
        return self.cost(Trial(self.cases, design))

    def price(self, design: Design) -> float:
        """The description length of its leaves and prototypes. The tuning prices its weights."""
        # Each leaf is named alone, in any order. As a set, all the columns would be cheaper than
        # most of them, and a page has no room for one that does next to nothing.
        choices, orders = Choices.of(self.cases.data), math.lgamma(len(design.leaves) + 1)
        leaves = sum(term_length(leaf, choices) for leaf in design.leaves) - orders
        return leaves + (_PROTOTYPE_PRICE + _VALUE_PRICE * len(design.leaves)) * len(design.codes)

    @property
    def pset(self) -> DistanceSet:
        return self.cases.pset

    def on(self, rows: Integers) -> Self:
        return replace(self, cases=self.cases.on(rows))

    def trees(self, design: Design) -> list[Tree]:
        return [in_units(design.tree, self.cases.spreads)]

    def size(self, design: Design) -> int:
        return design.size

    def errors(self, design: Design) -> Floats:
        return Trial(self.cases, design).pulls.errors.astype(float)

    def tuned(self, design: Design, steps: int = _STEPS) -> Trial:
        """Tune a design, and drop any prototype that is left with hardly a row to stand for."""
        trial = Trial(self.cases, Trial(self.cases, design).tuned(steps, self.check_time))
        supports = trial.members.sum(axis=1)
        idle = (supports < _LEAST_SUPPORT) & (trial.design.siblings > 0)
        if self.is_count_fixed or not idle.any():
            return trial
        dropped = one_of_each_class(design.codes, np.argsort(supports), idle)
        return self.tuned(trial.design.without_prototypes(dropped), steps)

    # Fewer leaves and prototypes

    def within_size(self, trial: Trial, protects_last: bool = False) -> Trial:
        """Drop the least needed leaves, a few at a time, until the formula is short enough."""
        while (design := trial.design).size > self.max_size:
            order, count = _leaves_by_need(trial), 1 + (design.size - self.max_size) // 3
            if protects_last:
                order, count = [place for place in order if place < len(order) - 1], 1
            trial = self.tuned(design.without_leaves(order[:count]), _STEPS // 2)
        return trial

    def fewer_leaves(self, trial: Trial) -> Trial:
        """Drop the least needed leaf, for as long as that pays."""
        while len(trial.design.leaves) > 1:
            shorter = self.tuned(trial.design.without_leaves(_leaves_by_need(trial)[:1]))
            if not self.cost(shorter) < self.cost(trial):
                break
            trial = shorter
        return trial

    def fewer_prototypes(self, trial: Trial) -> Trial:
        """The same for prototypes. Where there are many, it first tries several at a time."""
        count = 1 + len(trial.design.codes) // 5
        while count and trial.design.siblings.any() and not self.is_count_fixed:
            design = trial.design
            spare = one_of_each_class(design.codes, prototypes_by_need(trial), design.siblings > 0)
            fewer = self.tuned(design.without_prototypes(spare[:count]))
            if self.cost(fewer) < self.cost(trial):
                trial = fewer
            else:
                count = min(count, len(spare)) // 2
        return trial

    # More of them, and other categories

    def with_leaf(self, trial: Trial, leaf: Nodes, weight: float) -> Design:
        """One more leaf, last. In a new column, each prototype is typical of its rows."""
        design, rows = trial.design, self.cases.typical([leaf], trial.members)
        for column in design.columns:
            kept = self.cases.families[column][0] if column in self.cases.families else column
            rows[:, kept] = design.rows[:, kept]
        weights = np.append(design.weights, weight)
        return replace(design, leaves=[*design.leaves, leaf], weights=weights, rows=rows)

    def with_prototype(self, trial: Trial, allowed: Mask, rng: Random) -> Design:
        """One more prototype, last: around a row drawn by its error, of an `allowed` class."""
        cases, design, data = self.cases, trial.design, self.cases.data
        errors = (np.minimum(trial.pulls.errors, 2) + 1e-6) * data.counts
        (seed,) = rng.choices(range(len(data)), (errors * allowed[data.y]).tolist())
        parts = zip(design.weights, design.leaves, strict=True)
        squares = sum((w * cases.differences(leaf, data.X[[seed]])[0]) ** 2 for w, leaf in parts)
        own, peers = np.flatnonzero(data.y == data.y[seed]), design.codes == data.y[seed]
        count = 1 + len(own) // (2 * peers.sum() + 2)  # half of an equal share of the class
        near = own[np.argsort(np.asarray(squares)[own], kind="stable")[:count]]
        members = np.zeros((1, len(data)))
        members[0, near] = errors[near] + 0.1 * data.counts[near]
        return replace(
            design,
            rows=np.vstack([design.rows, cases.typical(design.leaves, members)]),
            codes=np.append(design.codes, data.y[seed]),
            biases=np.append(design.biases, design.biases[peers].mean() - 1),
        )

    def recategorised(self, trial: Trial) -> Trial:
        """Give each prototype the categories that the slopes favour, wherever that pays."""
        first = trial
        for column in self.cases.category_columns(trial.design.columns):
            for changed in self._other_categories(trial, column):
                rows = np.where(np.isnan(changed), trial.design.rows, changed)
                self.check_time()
                other = Trial(self.cases, replace(trial.design, rows=rows))
                trial = min(trial, other, key=lambda each: each.cost)
        return trial if trial is first else self.tuned(trial.design)

    def _other_categories(self, trial: Trial, column: int) -> Iterator[Floats]:
        """For each prototype that would change, rows that are NaN but for that change."""
        design, (family, _) = trial.design, self.cases.families[column]
        weights = {
            leaf[0].index: (weight / self.cases.spreads.of(leaf)) ** 2
            for leaf, weight in zip(design.leaves, design.weights.tolist(), strict=True)
            if columns_of(leaf) <= set(family)
        }
        wishes = trial.slopes(trial.pulls) / np.maximum(trial.pulls.distances, 1)
        best = self.cases.best_categories(column, weights, wishes)
        for place in np.flatnonzero(best[:, 0] != design.rows[:, column]):
            changed = np.full_like(design.rows, np.nan)
            changed[place, family] = best[place]
            yield changed


def _leaves_by_need(trial: Trial) -> list[int]:
    """The leaves, by how much the loss would grow without each, for each of its mentions."""
    weights, design = trial.design.weights, trial.design
    losses = [trial.loss(trial.pulls_with(weights * kept)) for kept in 1 - np.eye(len(weights))]
    sizes = [design.with_leaves([place]).size for place in range(len(weights))]
    return list(np.argsort((np.array(losses) - trial.loss(trial.pulls)) / sizes, kind="stable"))


def prototypes_by_need(trial: Trial) -> Integers:
    """The prototypes, by how much the loss would grow without each."""
    _, shares, own_shares, _ = trial.pulls
    growth = np.log(np.maximum(1 - shares, 1e-6) / np.maximum(1 - own_shares, 1e-6))
    return np.argsort(growth @ trial.counts, kind="stable")


def one_of_each_class(codes: Integers, order: Integers, allowed: Mask) -> Integers:
    """Each class's first `allowed` prototype in this `order`."""
    order = order[allowed[order]]
    return np.asarray(order[np.sort(np.unique(codes[order], return_index=True)[1])])
