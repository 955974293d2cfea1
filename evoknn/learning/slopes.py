"""Carry a rule's gradient in the distances back to a formula's weights, and to terms that it lacks.

Tuning follows the first. The second ranks hundreds of new terms for a few subtractions each.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ..common import Floats, Integers
from ..distance.metric import Gradient
from ..distance.scaling import Spreads
from ..expression.trees import Nodes, identity
from .formula import Formula

_RIDGE = 0.1  # keeps the projection on the present weights steady where terms are alike
_LARGEST = 1e18  # a scaled difference whose square single precision holds


class Slopes:
    """The chain rule through a weighted power mean. Arrays of differences are by pair and term."""

    def __init__(self, formula: Formula, gradient: Gradient, spreads: Spreads | None) -> None:
        self.formula, self.gradient, self.spreads = formula, gradient, spreads
        self.pairs = gradient.pairs

    def differences(self, term: Nodes) -> Floats:
        return self.pairs.differences(term, self.spreads)

    def _power(self, term: Nodes) -> Floats:
        """A term's differences to the mean's power, in single precision."""
        cache, key = self.pairs.cache, (identity(term), self.formula.exponent)
        if cache is not None and (known := cache.get(key)) is not None:
            return known
        values: Any = np.minimum(self.differences(term), _LARGEST).astype(np.float32) ** key[1]
        return np.asarray(values if cache is None else cache.put(key, values, values.nbytes))

    @cached_property
    def _powers(self) -> list[Floats]:
        return list(map(self._power, self.formula.terms))

    @cached_property
    def pulls(self) -> Floats:
        """The slope in the sum under the mean. It is positive where two rows should be nearer."""
        formula, distances = self.formula, self.gradient.distances
        if len(formula.factors) > 1:
            distances = distances / formula.factors[self.pairs.classes]
        counts = np.count_nonzero(formula.weights, axis=1)
        totals = distances**formula.exponent * counts[self.pairs.classes if len(counts) > 1 else 0]
        slopes = self.gradient.slopes
        return np.asarray(np.divide(slopes, totals, np.zeros_like(slopes), where=totals > 1e-30))

    def by_weight(self) -> Floats:
        """The slope in the logarithm of each weight."""
        weights, pulls = self.formula.weights, self.pulls.astype(np.float32)[None]
        if len(self.formula.terms) == 1:
            return 0 * weights
        if len(weights) > 1:
            pulls = pulls * (self.pairs.classes == np.arange(len(weights))[:, None])
        sums = np.array([pulls @ values for values in self._powers]).T
        by_leaf = self.gradient.by_leaf
        direct = [by_leaf.get(identity(term), 0) for term in self.formula.terms] if by_leaf else 0
        return np.asarray(sums * weights**self.formula.exponent + direct)

    def by_factor(self) -> Floats:
        """The slope in the logarithm of each class's factor."""
        if (count := len(self.formula.factors)) == 1:
            return np.zeros(1)
        return np.bincount(self.pairs.classes, self.gradient.slopes, count).astype(float)

    # Screening

    @cached_property
    def _firsts(self) -> Integers:
        return np.flatnonzero(np.diff(self.pairs.rows, prepend=-1))

    def _by_row(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._firsts) if len(values) else values

    @cached_property
    def _unit_pulls(self) -> Floats:
        return np.asarray(self.pulls / (np.abs(self.pulls).max(initial=0) or 1), np.float32)

    @cached_property
    def _explained(self) -> tuple[Floats, Floats]:
        """Two matrices whose product projects on the slopes of the present weights."""
        own = self._by_row((np.array(self._powers) * self._unit_pulls).T).astype(float)
        own /= np.linalg.norm(own, axis=0) + 1e-300
        return own, np.linalg.solve(own.T @ own + _RIDGE * np.eye(own.shape[1]), own.T)

    def likest(self, term: Nodes) -> int:
        """The place of the term whose differences are most like this one's."""
        own = np.array(self._powers, float)
        return int((own @ self._power(term) / (np.linalg.norm(own, axis=1) + 1e-300)).argmax())

    def score_test(self, differences: Floats) -> Floats:
        """For each new term, by how many standard errors the loss falls as its weight leaves 0.

        What other weights on the present terms could gain does not count. Half the square of the
        result is the gain that Rao's test predicts, in nats.
        """
        values = differences * differences if self.formula.exponent == 2 else differences.copy()
        values *= self._unit_pulls[:, None]
        slopes = self._by_row(values).astype(float)
        own, inverse = self._explained
        noise = 1e-3 * (slopes**2).sum(axis=0)
        slopes -= own @ (inverse @ slopes)
        # A row that stands for several has the slope of them all, and less noise than that.
        observations = self.pairs.index.data.observations[self.pairs.rows[self._firsts]]
        variance = (1 / observations) @ slopes**2 + noise
        return np.asarray(-slopes.sum(axis=0) / np.sqrt(variance + 1e-300))
