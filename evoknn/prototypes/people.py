"""Count the people behind a prototype or a value, so that a model publishes no one person."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..common import Floats, Integers, fresh_name
from ..data.encoding import Encoding
from ..expression.features import columns_of
from ..training import TrainingSet
from .design import Cases, Design
from .model import LEAST_PEOPLE

_OTHER = "(other)"
_TOLERANCE = 1e-6  # of a count of people, and of a column's deviation


@dataclass(frozen=True)
class People:
    """Who the training rows are. A person is a group, or else an independent observation."""

    data: TrainingSet  # with equal rows merged, no missing number, and no class weights

    def count(self, parts: Integers, size: int = 0) -> Integers:
        """For each number in `parts`, which has one for each row, how many people have it."""
        if self.data.groups is None:
            totals = np.bincount(parts, self.data.observations, size)
            return np.asarray(totals + _TOLERANCE).astype(np.intp)
        distinct = np.unique(np.column_stack([parts, self.data.groups]), axis=0)
        return np.bincount(distinct[:, 0], minlength=size)

    @cached_property
    def by_class(self) -> Integers:
        return self.count(self.data.y)

    def without_rare_categories(self, design: Design, cases: Cases, encoding: Encoding) -> Design:
        """The design, naming no category of fewer than `LEAST_PEOPLE`, such as a person's name.

        A prototype gets the last category of `with_other_categories` instead, which no row has.
        """
        # Where every class is smaller than that, so are the categories that tell them apart.
        least = np.clip(self.by_class.max(), 2, LEAST_PEOPLE)
        rows, barred = design.rows.copy(), set()
        places = [p for p in cases.category_columns(design.columns) if p in encoding.categories]
        for place in places:
            size, (_, *indicators) = len(encoding.categories[place]), cases.families[place][0]
            is_common = self.count(self.data.X[:, place].astype(np.intp), size) >= least
            is_rare = ~is_common[rows[:, place].astype(np.intp)]
            rows[is_rare, place], rows[np.ix_(is_rare, indicators)] = size - 1, 0
            codes = [code for owner, code in encoding.indicators.values() if owner == place]
            barred |= {
                at for at, code in zip(indicators, codes, strict=True) if not is_common[code]
            }
            if is_rare.all():
                barred.add(place)
        design = replace(design, rows=rows)
        if kept := [at for at, leaf in enumerate(design.leaves) if not barred & columns_of(leaf)]:
            return design.with_leaves(kept)
        # A formula needs a leaf, although this one may tell no prototype from another.
        return replace(design.with_leaves([0]), leaves=[[cases.pset.variables[places[0]]]])

    def without_extremes(self, design: Design, cases: Cases) -> Design:
        """Move a prototype off a column's least or greatest value, which may be one person's.

        It goes to the mean of the `LEAST_PEOPLE` most extreme people. A class of fewer stays, since
        that mean could lie in another class.
        """
        rows, columns = design.rows.copy(), cases.numeric_columns(design)
        may_move = self.by_class[design.codes] >= LEAST_PEOPLE
        for column, scale in zip(columns, cases.scales(columns), strict=True):
            for sign, bound in zip((1, -1), cases.bounds[:, column], strict=True):
                is_there = may_move & (abs(design.rows[:, column] - bound) <= _TOLERANCE * scale)
                if is_there.any():
                    rows[is_there, column] = sign * self._mean_of_least(
                        sign * self.data.X[:, column]
                    )
        return replace(design, rows=rows)

    def _mean_of_least(self, values: Floats) -> float:
        """The mean of the `LEAST_PEOPLE` least values, with no two from one person."""
        order = np.argsort(values, kind="stable")
        order = order[np.sort(np.unique(self.data.group_ids[order], return_index=True)[1])]
        reached = np.minimum(self.data.observations[order].cumsum(), LEAST_PEOPLE)
        return float(np.average(values[order], weights=np.diff(reached, prepend=0)))


def with_other_categories(encoding: Encoding) -> Encoding:
    """The encoding, with one more category in each column, which no training row has."""
    categories = {
        place: known.insert(len(known), fresh_name(_OTHER, list(map(str, known))))
        for place, known in encoding.categories.items()
    }
    return replace(encoding, categories=categories)
