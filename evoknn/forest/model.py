"""A fitted forest: the weighted mean of its members' predictions, and of their distances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from ..common import Floats, Integers
from ..distance import DistanceSet
from ..distance.model import DistanceModel
from ..expression.trees import Panel
from ..json_values import floats, read_history, write_history
from ..kernel.model import KernelModel
from ..model import Model
from ..training import TrainingSet
from ..views import Ranks, View
from .members import input_names, vocabulary
from .shares import Shares

Distance = TypeVar("Distance", bound=DistanceModel)

_PROBE_ROWS = 64


@dataclass(frozen=True)
class Member:
    """A distance, read by two rules. Its models hold no rows: the forest stores those once."""

    view: View
    distance: DistanceModel
    kernel: KernelModel | None  # whose formula also has the plain distance in it
    reach: float  # its typical distance between two rows

    @classmethod
    def of(cls, view: View, distance: DistanceModel, kernel: KernelModel | None) -> Self:
        probe = distance.data.X[:: math.ceil(len(distance.data) / _PROBE_ROWS)]
        reach = float(distance.distances(probe, probe, None).mean()) or 1
        return cls(view, _emptied(distance), kernel and _emptied(kernel), reach)

    def in_forest(self, engine: str, keeps_kernel: bool) -> Self:
        """With the engine that the user asked for, in place of the one that was chosen here."""
        task = replace(self.distance.task, engine=engine)
        kernel = replace(self.kernel, task=task) if self.kernel and keeps_kernel else None
        return replace(self, distance=replace(self.distance, task=task), kernel=kernel)

    def on(self, data: TrainingSet) -> Self:
        """The same member, with the forest's rows in its models."""
        seen = self.view.of(data)
        kernel = self.kernel and replace(self.kernel, data=seen)
        return replace(self, distance=replace(self.distance, data=seen), kernel=kernel)

    def to_json(self) -> dict[str, Any]:
        saved = self.distance.distance_to_json() | {"reach": self.reach} | self.view.to_json()
        return saved | ({"by_kernel": self.kernel.distance_to_json()} if self.kernel else {})

    @classmethod
    def from_json(
        cls, saved: Any, data: TrainingSet, pset: DistanceSet, ranks: Ranks, engine: str
    ) -> Self:
        view = View.from_json(saved, ranks)
        parts = data.emptied(), vocabulary(view, pset), engine
        kernel = KernelModel.from_json(saved["by_kernel"], *parts) if "by_kernel" in saved else None
        return cls(view, DistanceModel.from_json(saved, *parts), kernel, saved["reach"])


def _emptied(model: Distance) -> Distance:
    return replace(model, data=model.data.emptied(), search=None, errors=np.empty(0))


@dataclass(frozen=True, repr=False, eq=False)
class ForestModel(Model):
    data: TrainingSet
    pset: DistanceSet
    members: Sequence[Member]
    shares: Shares
    history: Any  # a DEAP logbook

    def with_data(self, data: TrainingSet) -> Self:
        """The kernels need coefficients for the new rows."""
        rows = self._prepared(data)
        members = [
            replace(member, kernel=kernel and _emptied(kernel.calibrated()))
            for member in self.members
            for kernel in [member.on(rows).kernel]
        ]
        return replace(self, data=data, members=members)

    def _prepared(self, data: TrainingSet) -> TrainingSet:
        """The rows as every member stores them."""
        return self.members[0].distance.task.prepare(replace(data, folds=None), self.pset)

    @cached_property
    def in_use(self) -> dict[int, Member]:
        """By number, the members that have a share, with their rows."""
        rows, numbers = self._prepared(self.data), np.flatnonzero(self.shares.totals).tolist()
        return {number: self.members[number].on(rows) for number in numbers}

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        total = np.zeros(1)
        for number, member in self.in_use.items():
            seen = member.view(X)
            for shares, model in zip(self.shares, (member.distance, member.kernel), strict=True):
                if model and shares[number]:
                    total = total + shares[number] * model.predict(seen, n_jobs, held_out)
        return total

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats:
        """Each member's counts in units of its typical distance."""
        parts = (
            self.shares.totals[number]
            / member.reach
            * member.distance.distances(member.view(A), member.view(B), code)
            for number, member in self.in_use.items()
        )
        return sum(parts, np.zeros(1))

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
            "weights_": self.shares.totals,
            "kernel_formulas_": [
                m.kernel and m.kernel.pset.format(m.kernel.trees[0]) for m in self.members
            ],
            "kernel_weights_": self.shares.kernels,
            "history_": self.history,
        }

    def panels(self) -> list[Panel]:
        shares, count = self.shares.totals, len(self.members)
        member = self.members[best := int(shares.argmax())]
        heading = f"The heaviest of {count} members ({shares[best]:.0%}): distance"
        note = f"an axis is a weighted sum of features, as in axes_[{best}]"
        panels = member.distance.panels(heading)
        return [panel._replace(note=note) for panel in panels] if member.view.axes.size else panels

    def to_json(self) -> dict[str, Any]:
        members = [
            member.to_json() | {"share": float(share), "kernel_share": float(kernel_share)}
            for member, share, kernel_share in zip(self.members, *self.shares, strict=True)
        ]
        ranks = max((member.view.ranks for member in self.members), key=lambda r: len(r.curves))
        return {
            "members": members,
            **self.pset.to_json(),
            "ranks": ranks.to_json(),
            "history": write_history(self.history),
        }

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, pset: DistanceSet, engine: str) -> Self:
        ranks, parts = Ranks.from_json(saved["ranks"]), saved["members"]
        members = [Member.from_json(part, data, pset, ranks, engine) for part in parts]
        shares = Shares(*floats([[part["share"], part["kernel_share"]] for part in parts]).T)
        return cls(data, pset, members, shares, read_history(saved["history"]))
