"""Give the formulas that a search gave when an earlier release finished it.

A checkpoint holds the search's leaders, but not the last steps that made a model of them. A run
that goes on needs none of this.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..distance.metric import Metric
from ..distance.model import DistanceModel
from ..distance.rules import Density, Kernel, KMean, Plane, Rule
from ..distance.rules.loss import Assessment
from ..distance.rules.plane import LEVEL
from ..evolution.budget import Budget
from ..evolution.checkpoint import VERSION
from ..evolution.search import Search
from ..expression.features import is_bracket
from ..learning.breeding import Breeding
from ..learning.fit import Recipe, objective_of
from ..prototypes.design import Design
from ..prototypes.editing import DesignObjective
from ..prototypes.rounding import Rounding, rounded_at
from ..prototypes.tuning import Trial
from .blending import blended


class _DensityOfFormat2(Density):
    """Its searches fitted the sharpness by the Brier score."""

    def assess(self, metric: Metric) -> Assessment:
        found, data = super().assess(metric), metric.data

        def brier(beta: float) -> float:
            return float(
                ((found.reading.proba(beta) - data.outputs) ** 2).sum(axis=1) @ data.counts
            )

        found.__dict__["beta"] = min(2.0 ** np.arange(-1, 7, 0.5), key=brier)
        return found


class _RoundingOfFormat2(Rounding):
    """It rounded only the prototypes' values, a column at a time, and then calibrated."""

    rows = 20_000

    def shrunk(self, design: Design, factor_of: Callable[[Design], float]) -> Design:
        trial, columns = Trial(self.cases, design), self.cases.numeric_columns(design)
        for column, scale in zip(columns, self.cases.scales(columns).tolist(), strict=True):
            allowed = 1.002 * trial.loss(trial.pulls) + 0.05
            values, rows = trial.design.rows[:, column].tolist(), trial.design.rows.copy()
            for digits in range(1, 6):
                rows[:, column] = [rounded_at(value, scale, digits) for value in values]
                trial = Trial(self.cases, replace(design, rows=rows))
                if trial.loss(trial.pulls) <= allowed:
                    break
        return trial.design.times(factor_of(trial.design))

    def with_round_strengths(self, design: Design) -> Design:
        return design


class _ObjectiveOfFormat2(DesignObjective):
    """Its prices decided how far a prototype model's distance was shrunk."""

    rounding = _RoundingOfFormat2

    def price(self, design: Design) -> float:
        nodes = [node for leaf in design.leaves for node in leaf]
        indicators = sum(column >= self.cases.data.features.shape[1] for column in design.columns)
        features = 2 * sum(map(is_bracket, nodes)) + 0.6 * (len(nodes) - design.size)
        prototypes = (3 + 0.25 * len(design.leaves)) * len(design.codes)
        return 1.25 * design.size + indicators + features + prototypes


def design_objective_then(objective: DesignObjective) -> DesignObjective:
    return _ObjectiveOfFormat2(**vars(objective))


def as_it_ended(model: DistanceModel, recipe: Recipe, budget: Budget) -> DistanceModel:
    """The model with the formulas of that release; or as it is, if the search has gone on since."""
    if (version := budget.checkpoint.ended_in(0)) == VERSION:
        return model
    model = _after_the_final(model, recipe, budget, version)
    was_blended = isinstance(recipe.rule, Kernel) and isinstance(recipe.learner, Breeding)
    return blended(model, recipe.max_size) if was_blended and recipe.spread else model


def _after_the_final(
    model: DistanceModel, recipe: Recipe, budget: Budget, version: int
) -> DistanceModel:
    """On a large table, some leaders met on a larger sample.

    Each one's saved fitness has the penalty of that release in it. It is moved by as much as that
    release's score moves from the leader's own sample to the larger one.
    """
    if len(model.data) <= (budget.sample_size or len(model.data)) or model.search is None:
        return model
    rule = _rule_then(recipe.rule, version, bool(model.data.labels))
    scoring = recipe.scoring or ("brier" if model.data.labels else "r2")
    then = replace(recipe, rule=rule, scoring=scoring)
    objective = objective_of(model.data, then, budget.seed)
    objective = replace(objective, rule=replace(rule, k=model.rule.k))
    search = Search(recipe.learner, objective, objective.data.strata, budget)
    if not search.is_sampled or search.latest is None:
        return model

    def score(genome: Any, on: Any) -> float:
        k = objective.rule_of(genome).k
        is_formula = isinstance(recipe.learner, Breeding)
        return float(on.score(replace(genome, rule=replace(rule, k=k)) if is_formula else genome))

    end, final = len(model.search.history) - 1, search.final_objective()
    finalists = search.finalists([each for each in search.latest.leaders if each.generation <= end])
    fitnesses = [
        saved[0] + score(genome, final) - score(genome, search.objective_at(generation))
        for generation, genome, saved in finalists
    ]
    genome = finalists[fitnesses.index(max(fitnesses))].genome
    record = replace(model.search, genome=genome, fitness=max(fitnesses))
    own = replace(model.rule, k=objective.rule_of(genome).k)
    return model.changed(trees=objective.trees(genome), rule=own, search=record).fitted()


def _rule_then(rule: Rule, version: int, has_classes: bool) -> Rule:
    if not has_classes:
        return Plane(ridge=LEVEL)
    if not rule.counts_ties:
        return rule
    return KMean() if version == 1 else _DensityOfFormat2(factors_part_ties=True)
