"""Trees and a rule applied to stored rows: to those rows out of fold, and to new ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, Integers, check_choice
from ..evolution.threads import in_blocks
from ..expression.trees import Nodes
from ..folds import count_neighbours
from ..labels import encode_groups
from .cache import ArrayCache
from .neighbours import Neighbourhood
from .pairs import Rows
from .rules import RULES, Decision

_BETA_ROWS = 4000  # enough to choose one number
_BLOCK_PAIRS = 2**25


class OutOfFold:
    """Decides stored rows from those that share none of their labels in `apart`.

    It decides every row, or at `most` that many, evenly spaced in each class; `y` is their classes.
    """

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        rule: str,
        apart: list[Integers],
        most: int | None = None,
    ) -> None:
        check_choice("rule", rule, RULES)
        self.neighbourhood, self.rule = neighbourhood, RULES[rule]
        counts, order = count_neighbours(neighbourhood.y, apart), neighbourhood.order
        if not counts.any(axis=0).all():
            raise ValueError("cv and groups leave a row with no neighbours.")
        labels = np.array(apart).take(order, axis=1)
        self.queries = self.references = replace(neighbourhood.rows, labels=labels)
        if most is not None and most < len(order):
            places = np.arange(most) * len(order) // most
            self.queries, order = self.references.take(places), order[places]
        self.restore = np.argsort(order)
        self.y, self.counts = neighbourhood.y[np.sort(order)], counts[:, np.sort(order)]

    def decide(
        self,
        trees: Nodes | Sequence[Nodes],
        cache: ArrayCache | None = None,
        allow_single: bool = False,
    ) -> Decision:
        rows = self.queries, self.references
        found = self.neighbourhood.nearest(trees, *rows, cache, allow_single)
        return self.rule([part.take(self.restore, axis=1) for part in found], self.counts)


class NeighbourModel:
    """A fitted classifier. Its `beta` is fitted by leaving out each row, or each group."""

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        trees: Sequence[Nodes],
        rule: str,
        groups: ArrayLike | None = None,
    ) -> None:
        count = len(neighbourhood.y)
        units = encode_groups(groups, count)
        apart = [np.arange(count) if units is None else units]
        held_out = OutOfFold(neighbourhood, rule, apart, _BETA_ROWS)
        self.neighbourhood, self.rule = neighbourhood, held_out.rule
        self.trees = neighbourhood.for_each_class(trees)
        self.beta = held_out.decide(trees).fit_beta(held_out.y) if rule == "mean" else 1.0

    def predict_proba(self, X: ArrayLike, n_jobs: int | None = None) -> Floats:
        stored = self.neighbourhood
        queries = Rows.of(X, stored.pset.features)

        def predict(block: Integers) -> Floats:
            found = stored.nearest(self.trees, queries.take(block), stored.rows)
            return self.rule(found, stored.sizes[:, None]).proba(self.beta)

        size = min(max(_BLOCK_PAIRS // len(stored.rows), 256), 8192)
        return np.concatenate(in_blocks(predict, len(queries), size, n_jobs))
