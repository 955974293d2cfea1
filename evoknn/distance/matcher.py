"""A fitted matcher: a formula, a threshold and a slope. It holds none of the records."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..common import Floats
from ..expression.features import is_leaf, pieces
from ..expression.grammar import format_tree
from ..expression.trees import Nodes, Panel
from ..model import Model
from ..training import TrainingSet
from .algebra import size_of
from .metric import combined
from .model import DistanceModel, SearchRecord
from .partners import PartnerIndex, differences_or
from .primitive_set import DistanceSet
from .rules.match import Match
from .scan import InvalidDistance

_BLOCK_PAIRS = 2**16


@dataclass(frozen=True, repr=False, eq=False)
class MatcherModel(Model):
    pset: DistanceSet
    tree: Nodes
    gaps: Mapping[str, float]  # by leaf, its difference where either value is missing
    rule: Match
    search: SearchRecord

    @classmethod
    def of(cls, model: DistanceModel) -> Self:
        """What is left of a model of pairs without them."""
        index, rule, (tree,) = model.index, model.rule, model.trees
        assert isinstance(index, PartnerIndex)
        assert isinstance(rule, Match)
        assert model.search
        gaps = {
            format_tree(leaf): index.measured(leaf)[1] for leaf in pieces(tree) if is_leaf(leaf)
        }
        search = replace(model.search, genome=None, last_generation=None)
        return cls(model.pset, tree, gaps, rule, search)

    @property
    def data(self) -> TrainingSet:  # type: ignore[override]
        return TrainingSet(np.empty((0, len(self.pset.features))), np.empty(0), None)

    @property
    def trees(self) -> list[Nodes]:
        return [self.tree]

    def differences(self, leaf: Nodes, A: Floats, B: Floats, all_pairs: bool = False) -> Floats:
        """Between each row of A and the same row of B, or every row of B."""
        kind = self.pset.kind_of(leaf)
        a, b = kind.values(leaf, A.T), kind.values(leaf, B.T)
        return differences_or(self.gaps[format_tree(leaf)], kind, a[:, None] if all_pairs else a, b)

    def distances(self, A: Floats, B: Floats, all_pairs: bool = False) -> Floats:
        found = combined(self.tree, lambda leaf: self.differences(leaf, A, B, all_pairs))
        if not found.min(initial=0) >= 0:
            raise InvalidDistance.of(self.tree)
        return found

    def all_distances(self, A: Floats, B: Floats) -> Floats:
        """A block at a time, so that only the result is a whole matrix."""
        found, step = np.empty((len(A), len(B))), max(_BLOCK_PAIRS // len(B), 64)
        for first in range(0, len(A), step):
            found[first : first + step] = self.distances(A[first : first + step], B, True)
        return found

    def attributes(self) -> dict[str, Any]:
        return {
            "classes_": np.array([False, True]),
            "formulas_": self.pset.format(self.tree),
            "size_": size_of([self.tree]),
            "gaps_": dict(self.gaps),
            "history_": self.search.history,
            "fitness_": self.search.fitness,
            **self.rule.attributes(self.data),
        }

    def panels(self) -> list[Panel]:
        return [Panel(f"A match is at most {self.rule.threshold:g} apart by", [], [], self.tree)]

    def to_json(self) -> dict[str, Any]:
        own = {"formulas": [self.pset.format(self.tree)], "gaps": dict(self.gaps)}
        return own | self.rule.to_json() | self.pset.to_json() | self.search.to_json(self.pset)

    @classmethod
    def from_json(cls, saved: Any, pset: DistanceSet) -> Self:
        search, (tree,) = SearchRecord.from_json(saved, pset), pset.parse_each(saved["formulas"])
        assert search is not None
        return cls(pset, tree, saved["gaps"], Match.from_json(saved), search)
