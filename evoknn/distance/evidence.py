"""What a formula must earn: its score, less a price for its length and for the luck in its making.

A search that tries thousands of ideas on the same rows finds some that gain by chance. So a change
must gain more than a share of its standard error, and a short formula may lose as much and win.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..common import Floats, Integers
from ..evolution.selection import Score
from ..expression.features import columns_of
from ..expression.trees import Tree
from ..views import leading_columns
from .algebra import size_of
from .fitness import Fitness
from .refinement import Candidate, Refinement, intricacy, length
from .scan import InvalidDistance
from .tuning import Tuner

_USUAL_PENALTY = 0.1  # the default `size_penalty`; the charge for luck moves with it
_LUCK = 0.25  # standard errors that a change must gain
_TUNING_COST = 0.7  # in leaves, of each weight that a change tunes again
_BREVITY = 2.8  # over its size, the standard errors that a shorter formula is let off
_MOST_CREDIT = 10  # in leaves; or else adding a term and dropping it would earn without end
_USUAL_ERROR, _LEAST_ERROR = 0.1, 1e-4  # a leaf has its plain price at the first of these
_PRICE_EXPONENT = 0.75
_OUTSIDER_COST = 12  # in leaves, of each column that is not among the favourites
_MOST_GAIN = 0.1  # the share of the error that trees for each class can be hoped to remove
_CHANCE_ROWS = 25  # the rows' worth of error that a search can explain where there is no signal


@dataclass(frozen=True)
class Evidence:
    """The objective of the default search. It gives the fitness, a tie-break and the bare score."""

    learner: Refinement
    tuner: Tuner
    price: float  # of a leaf
    max_size: int | None = None
    favourites: frozenset[int] | None = None  # the columns that cost no more than a leaf

    def __call__(self, candidate: Candidate) -> Score:
        size, tie_break = self.size(candidate), self.learner.tie_break(candidate)
        score = self.tuner.score(candidate)
        if score == -math.inf or size > (self.max_size or math.inf):
            return -math.inf, *tie_break, score
        cost = self.learner.cost(candidate, size)
        if self.favourites is not None:
            columns = set().union(*map(columns_of, candidate.distinct_shapes))
            cost += _OUTSIDER_COST * len(columns - self.favourites)
        return score - self.price * self._markup(score) * cost, *tie_break, score

    def _markup(self, score: float) -> float:
        """The factor on the price: the more error is left, the more a leaf can gain by chance."""
        fitness = self.tuner.fitness
        if callable(fitness.task.scoring):  # its scale is unknown
            return 1
        factor = math.pow(max(1 - score, _LEAST_ERROR) / _USUAL_ERROR, _PRICE_EXPONENT)
        # Between classes, a leaf can always move a row or two over the border.
        return max(factor, 1) if fitness.data.labels else factor

    def charged(self, parent: Candidate, child: Candidate, tuned: int = 0) -> Candidate:
        """The child with its parent's luck, and that of a step which `tuned` so many weights."""
        luck = _LUCK * self._standard_error(parent, child) + _TUNING_COST * tuned
        return replace(child, luck=parent.luck + luck)

    def credited(self, parent: Candidate, child: Candidate) -> Candidate:
        """The child of a step that tuned nothing, with credit if it is simpler than its parent.

        The credit falls with its size: of the many cuts of a long formula, some look harmless by
        chance, and a column fewer does little for a reader.
        """
        old, new = ((self.size(each), intricacy(each.shapes[0])) for each in (parent, child))
        credit = _BREVITY / self.size(child) if new < old else 0
        luck = parent.luck + (_LUCK - credit) * self._standard_error(parent, child)
        return replace(child, luck=max(luck, -_MOST_CREDIT))

    def _standard_error(self, parent: Candidate, child: Candidate) -> float:
        """That of the difference in their errors, row by row, as a number of leaves."""
        data, errors = self.tuner.fitness.data, [self.errors(parent), self.errors(child)]
        if not np.isfinite(errors).all():
            return 0
        gains = errors[0] - errors[1]
        gains -= np.average(gains, weights=data.weights)
        rows = math.sqrt(np.average(gains**2, weights=data.weights) * self.learner.n_rows)
        return rows / _USUAL_PENALTY / self._markup(self.tuner.score(child))

    def could_afford(self, candidate: Candidate, copies: int) -> bool:
        """Whether so many trees of its size could be worth their price."""
        if self.size(candidate) * copies > (self.max_size or math.inf):
            return False
        if self.learner.per_class is True:
            return True
        score, (shape, *_) = self.tuner.score(candidate), candidate.shapes
        price = self.price * self._markup(score) * length(shape) * (copies - 1)
        return price < _MOST_GAIN * (1 - score)

    def beats_guessing(self, candidate: Candidate) -> bool:
        """Whether, after its penalty, it predicts clearly better than the mean of the rows does.

        As in Fisher's protected test, no single feature is believed until the whole model is.
        """
        fitness, *_, score = self(candidate)
        if fitness == -math.inf:
            return False
        data, assessment = self.tuner.fitness.data, self.tuner.trial(candidate).assessment
        error = np.average(assessment.errors, weights=data.weights) + score - fitness
        chance = min(_CHANCE_ROWS * self.price / _USUAL_PENALTY, 0.5)
        return bool(error < (1 - chance) * assessment.error_of_guessing)

    def on(self, rows: Integers) -> Self:
        return replace(self, tuner=Tuner(self.tuner.fitness.on(rows), self.tuner.spreads))

    def trees(self, candidate: Candidate) -> list[Tree]:
        return candidate.in_units(self.tuner.spreads)

    def k(self, candidate: Candidate) -> int:
        return candidate.k

    def size(self, candidate: Candidate) -> int:
        return size_of(list(candidate.distinct_shapes))

    def errors(self, candidate: Candidate) -> Floats:
        try:
            return self.tuner.trial(candidate).assessment.errors
        except InvalidDistance:
            return np.full(len(self.tuner.fitness.data), np.inf)


def favourites_of(fitness: Fitness, max_size: int | None) -> frozenset[int] | None:
    """The columns to prefer, where `max_size` has no room for them all.

    Of the many ways to choose a few columns, some score well by chance, and other rows would give
    other winners. A lasso's choice is far steadier, so it stands unless the rows clearly object.
    """
    data, useful = fitness.data, fitness.informative
    if max_size is None or max_size >= np.sum(useful < data.features.shape[1]):
        return None
    if not (numbers := useful[~fitness.index.pset.categorical[useful]]).size:
        return None
    leading = leading_columns(data.X[:, numbers], data.outputs, data.counts, max_size)
    return frozenset(numbers[leading].tolist())
