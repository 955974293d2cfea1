"""A fitted forest: the weighted mean of its members' predictions, and of their distances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers
from ..distance import DistanceSet
from ..distance.model import DistanceModel
from ..expression.trees import Panel
from ..json_values import floats, read_history, write_history
from ..model import Model
from ..training import TrainingSet
from ..views import Ranks
from .members import View


@dataclass(frozen=True)
class Member:
    view: View
    distance: DistanceModel  # without its rows, which the forest stores once for all members
    reach: float  # its typical distance between two rows

    def on(self, data: TrainingSet) -> DistanceModel:
        """This member's model of the forest's rows."""
        return replace(self.distance, data=self.view.of(data))


@dataclass(frozen=True, repr=False, eq=False)
class ForestModel(Model):
    data: TrainingSet
    pset: DistanceSet
    members: Sequence[Member]
    shares: Floats
    history: Any  # a DEAP logbook

    def with_data(self, data: TrainingSet) -> Self:
        return replace(self, data=data)

    @cached_property
    def rows(self) -> TrainingSet:
        """The training rows as every member stores them."""
        return self.members[0].distance.task.prepare(replace(self.data, folds=None), self.pset)

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        parts = (
            share * member.on(self.rows).predict(member.view(X), n_jobs, held_out)
            for share, member in self._in_use()
        )
        return sum(parts, np.zeros(1))

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats:
        """Each member's counts in units of its typical distance."""
        parts = (
            share
            / member.reach
            * member.on(self.rows).distances(member.view(A), member.view(B), code)
            for share, member in self._in_use()
        )
        return sum(parts, np.zeros(1))

    def _in_use(self) -> Iterator[tuple[float, Member]]:
        pairs = zip(self.shares.tolist(), self.members, strict=True)
        return ((share, member) for share, member in pairs if share)

    def attributes(self) -> dict[str, Any]:
        import pandas as pd  # workers, which load this module, do without it

        def axes_of(member: Member) -> pd.DataFrame:
            view, names = member.view, member.distance.pset.features
            inputs = np.array(view.input_names(self.pset))[view.standardiser.columns]
            coefficients = view.axes.T * view.standardiser.weights
            return pd.DataFrame(coefficients, names[len(view.columns) :], inputs)

        return {
            "formulas_": [member.distance.formulas() for member in self.members],
            "axes_": list(map(axes_of, self.members)),
            "weights_": self.shares,
            "history_": self.history,
        }

    def panels(self) -> list[Panel]:
        member, count = self.members[best := int(self.shares.argmax())], len(self.members)
        heading = f"The heaviest of {count} members ({self.shares[best]:.0%}): distance"
        note = f"an axis is a weighted sum of features, as in axes_[{best}]"
        panels = member.distance.panels(heading)
        return [panel._replace(note=note) for panel in panels] if member.view.axes.size else panels

    def to_json(self) -> dict[str, Any]:
        members = [
            m.distance.distance_to_json() | {"share": share, "reach": m.reach} | m.view.to_json()
            for share, m in zip(self.shares.tolist(), self.members, strict=True)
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
        ranks, members = Ranks.from_json(saved["ranks"]), []
        for member in saved["members"]:
            view = View.from_json(member, ranks)
            distance = DistanceModel.from_json(
                member, data.emptied(), view.vocabulary(pset), engine
            )
            members.append(Member(view, distance, member["reach"]))
        shares = floats([member["share"] for member in saved["members"]])
        return cls(data, pset, members, shares, read_history(saved["history"]))
