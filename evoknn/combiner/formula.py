"""A finished combiner for one class: its tree, its threshold and its probabilities."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..common import Floats, Mask
from ..expression.trees import Nodes, Panel, Tree
from ..roc import roc_curve
from .calibration import Calibration, Preference, choose, youden
from .fitness import THRESHOLDS, AuchFitness, merge_ties
from .learners import Recipe
from .operators import LARGEST, Thresholded, unclipped
from .primitive_set import CombinerSet


@dataclass(frozen=True)
class Combiner:
    """A row is positive where the `tree`'s output at `T` reaches the calibration's threshold."""

    pset: CombinerSet
    tree: Tree
    curve: str
    T: float
    calibration: Calibration
    engine: str

    @classmethod
    def fit(cls, recipe: Recipe, tree: Tree, prefer: Preference | None, prevalence: float) -> Self:
        """Choose T and the threshold on the recipe's rows.

        `prevalence` is the class's share of the whole table, which a sample may overstate.
        """
        problem = recipe.problem
        pset, scores, positive = problem.pset, problem.scores, problem.positive
        counts = np.ones(len(scores)) if problem.weights is None else problem.weights
        candidates = THRESHOLDS[recipe.curve]
        found = _evaluate(pset, tree, scores, problem.X, candidates, problem.engine)
        index, threshold = 0, None
        if prefer is not None:
            index, threshold = _operating_point(found, positive, counts, prevalence, prefer)
        elif recipe.curve == "thresholds":  # the paper's rule: positive from 0, at the best T
            points = problem.auch.roc_points(tree)
            index, threshold = choose(points, prevalence, youden), 0.0
        calibration = Calibration.fit(found[index], positive, counts, prevalence)
        if threshold is not None:
            calibration = calibration.centred_on(threshold)
        return cls(pset, tree, recipe.curve, float(candidates[index]), calibration, problem.engine)

    @property
    def components(self) -> set[str]:
        """The names of those that the tree uses."""
        calls = (node for node in self.tree if node.arity)
        return {node.name for node in calls if isinstance(node.operator, Thresholded)}

    @property
    def unguarded(self) -> Nodes:
        """The tree without the guards against overflow that scores from 0 to 1 can never need."""
        return unclipped(self.tree, largest_input=1)

    def panel(self, label: Any, is_only: bool) -> Panel:
        """The formula as it is shown. With several classes, its threshold decides nothing."""
        tree, note = self.tree, f"at T = {self.T:g}"
        if self.curve == "continuous":  # T never moves, so writing it would say nothing
            tree, note = self.pset.shortened(tree), f"with each component's score less {self.T:g}"
        threshold = f"positive from {self.calibration.threshold:.4g}, " * is_only
        return Panel("Formula for", [str(label)], [1], tree, threshold + note)

    def proba(self, scores: Floats, X: Floats) -> Floats:
        (output,) = _evaluate(self.pset, self.tree, scores, X, np.array([self.T]), self.engine)
        return self.calibration(output)

    def roc_points(self, scores: Floats, X: Floats, positive: Mask) -> Floats:
        table = X if self.pset.features else None
        fitness = AuchFitness(
            scores, positive, self.pset, X=table, curve=self.curve, engine=self.engine
        )
        return fitness.roc_points(self.tree)

    def to_json(self) -> dict[str, Any]:
        line = self.calibration
        return {
            "formula": self.pset.format(self.tree),
            "T": self.T,
            "curve": self.curve,
            "calibration": {"scale": line.scale, "slope": line.slope, "centre": line.centre},
        }

    @classmethod
    def from_json(cls, saved: Any, pset: CombinerSet, engine: str) -> Self:
        line = Calibration(*(saved["calibration"][key] for key in ("scale", "slope", "centre")))
        return cls(pset, pset.parse(saved["formula"]), saved["curve"], saved["T"], line, engine)


def _evaluate(
    pset: CombinerSet, tree: Tree, scores: Floats, X: Floats | None, thresholds: Floats, engine: str
) -> Floats:
    found = pset.evaluate(tree, scores, thresholds, X=X if pset.features else None, engine=engine)
    if np.isnan(found).any():
        raise ValueError(f"{pset.format(tree)} gives NaN on these rows.")
    return found.clip(-LARGEST, LARGEST)


def _operating_point(
    found: Floats, positive: Mask, counts: Floats, prevalence: float, prefer: Preference
) -> tuple[int, float]:
    """The best row of `found`, and the threshold on it: midway between two of its outputs."""
    candidates, points = [], []
    for index, output in enumerate(found):
        rates, least = roc_curve(positive, merge_ties(output), counts)
        beyond = 1 + np.abs(output).max()
        levels = np.array([least[1] + beyond, *least[1:], least[-1] - beyond])
        candidates += [(index, float(middle)) for middle in (levels[:-1] + levels[1:]) / 2]
        points.append(rates)
    best = choose(rates := np.concatenate(points), prevalence, prefer)
    if rates[best].tolist() in ([0, 0], [1, 1]):
        warnings.warn(
            f"The operating point calls {'every' if rates[best, 0] else 'no'} training row "
            "positive: ask for a milder one.",
            stacklevel=2,
        )
    return candidates[best]
