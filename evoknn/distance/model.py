"""Trees and a rule applied to stored rows: to those rows out of fold, and to new ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Integers, check_choice
from ..expression.trees import Nodes
from ..folds import count_neighbours
from ..labels import encode_groups
from .cache import ArrayCache
from .neighbours import Neighbourhood
from .pairs import Rows
from .rules import RULES, Decision

_PREDICTION_BLOCK = 8192


class OutOfFold:
    """Decides each stored row from the rows that share none of its labels in `apart`."""

    def __init__(self, neighbourhood: Neighbourhood, rule: str, apart: list[Integers]) -> None:
        check_choice("rule", rule, RULES)
        self.neighbourhood, self.rule = neighbourhood, RULES[rule]
        self.counts = count_neighbours(neighbourhood.y, apart)
        if not self.counts.any(axis=0).all():
            raise ValueError("cv and groups leave a row with no neighbours.")
        self.apart = [labels[neighbourhood.order] for labels in apart]
        self.restore = np.argsort(neighbourhood.order)

    def decide(self, trees: Nodes | Sequence[Nodes], cache: ArrayCache | None = None) -> Decision:
        distances = self.neighbourhood.nearest(trees, self.neighbourhood.rows, self.apart, cache)
        return self.rule(distances[:, self.restore], self.counts)


class NeighbourModel:
    """A fitted classifier. Its `beta` is fitted by leaving out each row, or each group."""

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        trees: Sequence[Nodes],
        rule: str,
        groups: ArrayLike | None = None,
    ) -> None:
        y = neighbourhood.y
        units = encode_groups(groups, len(y))
        held_out = OutOfFold(neighbourhood, rule, [np.arange(len(y)) if units is None else units])
        self.neighbourhood, self.rule = neighbourhood, held_out.rule
        self.trees = neighbourhood.for_each_class(trees)
        self.beta = held_out.decide(trees).fit_beta(y) if rule == "mean" else 1.0

    def predict_proba(self, X: ArrayLike) -> Floats:
        queries, blocks = Rows.of(X, self.neighbourhood.pset.features), []
        for start in range(0, len(queries), _PREDICTION_BLOCK):
            block = queries.take(np.arange(start, min(start + _PREDICTION_BLOCK, len(queries))))
            distances = self.neighbourhood.nearest(self.trees, block)
            blocks.append(self.rule(distances, self.neighbourhood.sizes[:, None]).proba(self.beta))
        return np.concatenate(blocks)
