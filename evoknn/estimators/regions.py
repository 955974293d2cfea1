"""Find the regions of a table in which different features matter."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ..common import Floats, Integers
from ..data.encoding import Encoding, Imputer
from ..distance import MISMATCH, DistanceSet, KMeanFitness
from ..distance.operators import MEAN, deviation
from ..distance.tuning import Plain, Tuner
from ..distance.units import spreads
from ..evolution.sampling import stratified
from ..labels import units_of

_SAMPLE, _K = 3000, 5
_FEWEST_ROWS = 20
_LARGEST = 1e30  # scikit-learn's trees work in single precision


class Split(NamedTuple):
    """Rows whose `column` is at most `cut` are `low`. None is a region."""

    column: int
    cut: float
    low: "Split | None"
    high: "Split | None"


@dataclass(frozen=True)
class Regions:
    filling: Imputer
    root: Split | None

    def members(self, codes: Floats) -> dict[str, Integers]:
        """Each region's rule, and its rows."""
        return dict(self._walk(self.root, self.filling(codes), np.arange(len(codes)), {}))

    def _walk(
        self, split: Split | None, X: Floats, rows: Integers, known: dict[tuple[str, bool], str]
    ) -> Iterator[tuple[str, Integers]]:
        """A later bound on one side of a feature takes the place of an earlier one."""
        if split is None:
            yield " and ".join(known.values()) or "everywhere", rows
            return
        name, below = self.filling.names[split.column], X[rows, split.column] <= split.cut
        low, high = f"{name} <= {split.cut:.8g}", f"{name} > {split.cut:.8g}"
        if split.column >= len(self.filling.numbers):
            low, high = f"not {name}", name
        yield from self._walk(split.low, X, rows[below], known | {(name, False): low})
        yield from self._walk(split.high, X, rows[~below], known | {(name, True): high})


def find_regions(
    encoding: Encoding,
    codes: Floats,
    y: Integers,
    groups: Integers | None,
    count: int,
    engine: str,
    rng: Random,
) -> Regions:
    """At most `count`. Each row's gradient says which features should count for more around it,
    and a small decision tree finds where the gradients differ most.
    """
    filling, rows = Imputer.learn(encoding, codes), stratified(y, _SAMPLE, rng)
    rows = rows[np.argsort(y[rows], kind="stable")]  # the order in which gradients come
    pset = DistanceSet(encoding.names, differences=dict.fromkeys(encoding.categories, MISMATCH))
    apart, width = None if groups is None else groups[rows], codes.shape[1]
    fitness = KMeanFitness(codes[rows], y[rows], pset, cv="loo", groups=apart, engine=engine)
    tuner = Tuner(fitness, pset, spreads(codes, pset, deviation), [_K], np.ones(len(rows)))
    even = Plain(MEAN, np.arange(width), np.ones((1, width)), np.ones(y.max() + 1), _K)
    gradients = tuner.gradients(even)[0][0].T
    inputs, units = filling(codes[rows]).clip(-_LARGEST, _LARGEST), units_of(groups, len(y))
    for most in range(count, 1, -1):
        fewest = max(_FEWEST_ROWS, len(rows) // (4 * most))
        tree = DecisionTreeRegressor(max_leaf_nodes=most, min_samples_leaf=fewest, random_state=0)
        tree.fit(inputs, gradients / (gradients.std() or 1))
        regions = Regions(filling, _splits(tree.tree_, 0))
        # A region of one group could not be cross-validated.
        if all(len(set(units[part])) > 1 for part in regions.members(codes).values()):
            return regions
    return Regions(filling, None)


def _splits(tree: Any, node: int) -> Split | None:
    if tree.children_left[node] < 0:
        return None
    sides = (_splits(tree, side[node]) for side in (tree.children_left, tree.children_right))
    return Split(int(tree.feature[node]), float(f"{tree.threshold[node]:.8g}"), *sides)
