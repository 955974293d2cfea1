"""How the members of a forest differ: each has its own view of the table, and its own rule."""

from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from .. import settings
from ..common import Integers, fresh_name
from ..distance import DistanceSet
from ..distance.leaves import ABSOLUTE
from ..json_values import integers
from ..training import TrainingSet
from ..views import Ranks, Standardiser, View, informative, principal_axes

_FEWEST_ROWS = 50


class Kind(NamedTuple):
    """What a member sees of the table, and how it reads that."""

    by_kernel: bool  # or else by its neighbours
    is_ranked: bool = False
    has_axes: bool = False


# Members take turns at these.
KINDS = (
    Kind(by_kernel=True),
    Kind(by_kernel=False, has_axes=True),
    Kind(by_kernel=True, is_ranked=True, has_axes=True),
    Kind(by_kernel=False),
    Kind(by_kernel=True, has_axes=True),
    Kind(by_kernel=False, is_ranked=True),
)


def kind_of(number: int) -> Kind:
    return KINDS[number % len(KINDS)]


def input_names(view: View, pset: DistanceSet) -> list[str]:
    """The names of the table's columns, once they are ranked."""
    names = list(pset.features)
    for place in view.ranks.curves:
        names[place] = fresh_name(f"rank of {names[place]}", names)
    return names


def vocabulary(view: View, pset: DistanceSet) -> DistanceSet:
    """The set of a view's columns, given that of the table's."""
    names, kinds = input_names(view, pset), list(pset.differences.values())
    axes = (fresh_name(f"axis{number + 1}", names) for number in range(view.axes.shape[1]))
    leaves = {names[c]: kinds[c] for c in view.columns} | dict.fromkeys(axes, ABSOLUTE)
    return DistanceSet(leaves, operators=pset.operators, differences=leaves)


@dataclass(frozen=True)
class Plan:
    """What is settled about a member before its search. A checkpoint keeps it."""

    view: View
    rows: Integers  # those that its search scores
    by_kernel: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"view": self.view.to_json(), "rows": self.rows.tolist(), "kernel": self.by_kernel}

    @classmethod
    def from_json(cls, saved: Any, ranks: Ranks) -> Self:
        view = View.from_json(saved["view"], ranks)
        return cls(view, integers(saved["rows"]), saved.get("kernel", False))


class Planner:
    """Draws members' plans, from what it measures on the table once."""

    def __init__(self, data: TrainingSet, pset: DistanceSet, sample_size: int | None) -> None:
        self.data, self.pset, self.sample_size = data, pset, sample_size
        self.ranks = Ranks.learn(data.X, pset.numeric)
        self.useful = informative(data.X, pset.categorical)
        # A column of several categories is in axes through its indicators.
        linear = pset.numeric | (pset.categorical & (np.nan_to_num(data.X).max(axis=0) < 2))
        self.linear = self.useful[linear[self.useful]].tolist()

    def draw(self, number: int, rng: Random) -> Plan:
        data, kind, columns = self.data, kind_of(number), self.useful
        ranks = self.ranks if kind.is_ranked else Ranks({})
        view = View.of_columns(ranks, columns)
        if kind.has_axes and self.linear:
            values, own = ranks(data.X), columns[columns < data.features.shape[1]]
            # Axes owe nothing to the target, or the held-out rows would have helped to make them.
            most = min(len(self.linear), settings.AXIS_INPUTS)
            inputs = np.zeros(data.X.shape[1])
            inputs[rng.sample(self.linear, most)] = 1
            standardiser = Standardiser.learn(values, self.pset.categorical, inputs, most)
            axes = principal_axes(standardiser(values), data.counts, settings.AXIS_SHRINKAGE)
            view = View(ranks, own, standardiser, axes)
        # Members of one kind would come out alike, so a later one searches on half of the rows.
        most = self.sample_size or len(data)
        size = most if number < len(KINDS) else min(most, max(len(data) // 2, _FEWEST_ROWS))
        return Plan(view, data.sample(size, rng), kind.by_kernel)
