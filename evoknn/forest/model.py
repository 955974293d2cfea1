"""A fitted forest: the weighted mean of its members' predictions, and of their distances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers
from ..distance import DistanceSet
from ..distance.model import DistanceModel
from ..distance.rules import Kernel
from ..distance.space import Space
from ..evolution.history import read_history, write_history
from ..expression.nodes import rounded
from ..expression.trees import Panel
from ..model import Model
from ..training import TrainingSet
from ..views import Ranks, View
from .members import input_names, vocabulary

_PROBE_ROWS = 64


@dataclass(frozen=True)
class Member:
    """A view of the table, and its model. That holds no rows: the forest stores those once.

    A member of format 2 has a second model, a kernel. Distances are always the first model's.
    """

    view: View
    models: Sequence[DistanceModel]
    shares: Sequence[float]
    reach: float  # its typical distance between two rows

    @classmethod
    def of(cls, view: View, model: DistanceModel) -> Self:
        probe = model.data.X[:: math.ceil(len(model.data) / _PROBE_ROWS)]
        return cls(
            view, [_emptied(model)], [1], float(model.space().between(probe, probe).mean()) or 1
        )

    @property
    def distance(self) -> DistanceModel:
        return self.models[0]

    def in_forest(self, pset: DistanceSet, engine: str, share: float) -> Self:
        """With its share, the engine that the user asked for, and the forest's own leaves.

        A worker had copies of those, which would not find the arrays and objects of new rows.
        """
        model = replace(self.distance, pset=vocabulary(self.view, pset), engine=engine)
        return replace(self, models=[model], shares=[share])

    def on(self, data: TrainingSet) -> Self:
        """The same member, with the forest's rows in its models."""
        seen = self.view.of(data)
        return replace(self, models=[replace(model, data=seen) for model in self.models])

    def with_data(self, data: TrainingSet, pset: DistanceSet) -> Self:
        """The same member, with its rules fitted to other rows of the forest's."""
        seen, own = self.view.of(data), vocabulary(self.view, pset)
        return replace(self, models=[_emptied(model.with_data(seen, own)) for model in self.models])

    def space(self, code: int | None) -> Space:
        """Its distance between the forest's rows."""
        own = self.distance.space(code)
        return replace(own, rows=lambda X: own.rows(self.view(X)))

    @property
    def kernel(self) -> tuple[str | None, float]:
        """The formula that a kernel reads, if any does, and that kernel's share."""
        if not isinstance((last := self.models[-1]).rule, Kernel):
            return None, 0
        return last.pset.format(last.trees[0]), self.shares[-1]

    def to_json(self) -> dict[str, Any]:
        saved = self.distance.distance_to_json() | self.view.to_json()
        for model, share in zip(self.models[1:], self.shares[1:], strict=True):
            saved |= {"by_kernel": model.distance_to_json(), "kernel_share": share}
        return saved | {"reach": self.reach, "share": self.shares[0]}

    @classmethod
    def from_json(
        cls, saved: Any, data: TrainingSet, pset: DistanceSet, ranks: Ranks, engine: str
    ) -> Self:
        view, parts = View.from_json(saved, ranks), [(saved, saved["share"])]
        parts += [(saved["by_kernel"], saved["kernel_share"])] if "by_kernel" in saved else []
        rest = data.emptied(), vocabulary(view, pset), engine
        models = [DistanceModel.from_json(part, *rest) for part, _ in parts]
        return cls(view, models, [float(share) for _, share in parts], saved["reach"])


def _emptied(model: DistanceModel) -> DistanceModel:
    return replace(model, data=model.data.emptied(), search=None, held_out=np.empty(0))


@dataclass(frozen=True, repr=False, eq=False)
class ForestModel(Model):
    data: TrainingSet
    pset: DistanceSet
    members: Sequence[Member]
    history: Any  # a DEAP logbook

    @property
    def shares(self) -> Floats:
        return np.array([sum(member.shares) for member in self.members])

    def with_data(self, data: TrainingSet, pset: DistanceSet) -> Self:
        """The same formulas and shares, with each rule fitted to other rows."""
        rows = self.members[0].distance.rule.stored(data, pset)
        members = [member.with_data(rows, pset) for member in self.members]
        return replace(self, data=data, pset=pset, members=members)

    def without_traces_of_others(self, kept: TrainingSet) -> Self:
        """Ranks list values, and exact statistics would give a row away beside all the others."""
        members = [
            replace(member, view=member.view.from_only(kept.X), reach=rounded(member.reach))
            for member in self.members
        ]
        return replace(self, members=members)

    def _stored(self, data: TrainingSet) -> TrainingSet:
        """The rows as every member stores them."""
        first = self.members[0].distance
        return first.rule.stored(data, self.pset, first.row_weight)

    @cached_property
    def in_use(self) -> dict[int, Member]:
        """By number, the members that have a share, with their rows."""
        rows, numbers = self._stored(self.data), np.flatnonzero(self.shares).tolist()
        return {number: self.members[number].on(rows) for number in numbers}

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        total = np.zeros(1)
        for member in self.in_use.values():
            seen = member.view(X)
            for share, model in zip(member.shares, member.models, strict=True):
                total = total + (share and share * model.predict(seen, n_jobs, held_out))
        return total

    def space(self, code: int | None = None) -> Space:
        """Each member's distance counts in units of its typical one."""
        members = self.in_use.values()
        return Space.sum_of([(sum(m.shares) / m.reach, m.space(code)) for m in members])

    def attributes(self) -> dict[str, Any]:
        import pandas as pd  # workers, which load this module, do without it

        def axes_of(member: Member) -> pd.DataFrame:
            view, names = member.view, member.distance.pset.features
            inputs = np.array(input_names(view, self.pset))[view.standardiser.columns]
            coefficients = view.axes.T * view.standardiser.weights
            return pd.DataFrame(coefficients, names[len(view.columns) :], inputs)

        return {
            "formulas_": [member.distance.formulas() for member in self.members],
            "axes_": list(map(axes_of, self.members)),
            "weights_": self.shares,
            "kernel_formulas_": [member.kernel[0] for member in self.members],
            "kernel_weights_": np.array([member.kernel[1] for member in self.members], float),
            "history_": self.history,
        }

    def panels(self) -> list[Panel]:
        shares, count = self.shares, len(self.members)
        member = self.members[best := int(shares.argmax())]
        heading = f"The heaviest of {count} members ({shares[best]:.0%}): distance"
        note = f"an axis is a weighted sum of features, as in axes_[{best}]"
        panels = member.distance.panels(heading)
        return [panel._replace(note=note) for panel in panels] if member.view.axes.size else panels

    def to_json(self) -> dict[str, Any]:
        ranks = max((member.view.ranks for member in self.members), key=lambda r: len(r.curves))
        return {
            "members": [member.to_json() for member in self.members],
            **self.pset.to_json(),
            "ranks": ranks.to_json(),
            "history": write_history(self.history),
        }

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, pset: DistanceSet, engine: str) -> Self:
        ranks, parts = Ranks.from_json(saved["ranks"]), saved["members"]
        members = [Member.from_json(part, data, pset, ranks, engine) for part in parts]
        return cls(data, pset, members, read_history(saved["history"]))
