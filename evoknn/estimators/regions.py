"""Find the regions of a table in which different features matter."""

from collections.abc import Iterator
from random import Random

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from .._common import Floats, Integers
from ..data.encoding import Encoding
from ..data.filling import Filling
from ..distance import MISMATCH, DistanceSet, KMeanFitness
from ..distance.operators import MEAN, deviation
from ..distance.tuning import Plain, Tuner
from ..distance.units import spreads
from ..evolution.sampling import stratified

_SAMPLE, _K = 3000, 5
_FEWEST_ROWS = 20
_LARGEST = 1e30  # scikit-learn's trees work in single precision


class Regions:
    """At most `count` of them; `rules` has each one's text, by its number.

    Each row's gradient says which features should count for more around it, and a small decision
    tree finds where the gradients differ most.
    """

    def __init__(
        self,
        encoding: Encoding,
        codes: Floats,
        y: Integers,
        groups: Integers | None,
        count: int,
        engine: str,
        rng: Random,
    ) -> None:
        self._filling, rows = Filling(encoding, codes), stratified(y, _SAMPLE, rng)
        rows = rows[np.argsort(y[rows], kind="stable")]  # the order in which gradients come
        pset = DistanceSet(encoding.names, differences=dict.fromkeys(encoding.categories, MISMATCH))
        apart, width = None if groups is None else groups[rows], codes.shape[1]
        fitness = KMeanFitness(codes[rows], y[rows], pset, cv="loo", groups=apart, engine=engine)
        tuner = Tuner(fitness, pset, spreads(codes, pset, deviation), [_K], np.ones(len(rows)))
        even = Plain(MEAN, np.arange(width), np.ones((1, width)), np.ones(y.max() + 1), _K)
        gradients = tuner.gradients(even)[0][0].T
        for most in range(count, 0, -1):  # a region of one group could not be cross-validated
            fewest = max(_FEWEST_ROWS, len(rows) // (4 * most)) if most > 1 else len(rows)
            self._tree = DecisionTreeRegressor(
                max_leaf_nodes=max(most, 2), min_samples_leaf=fewest, random_state=0
            ).fit(self._inputs(codes[rows]), gradients / (gradients.std() or 1))
            if groups is None or pd.Series(groups).groupby(self.of(codes)).nunique().min() > 1:
                break
        self.rules = dict(self._leaves(0, {}))

    def of(self, codes: Floats) -> Integers:
        return np.asarray(self._tree.apply(self._inputs(codes)))

    def _inputs(self, codes: Floats) -> Floats:
        return self._filling(codes).clip(-_LARGEST, _LARGEST)

    def _leaves(self, node: int, known: dict[tuple[str, bool], str]) -> Iterator[tuple[int, str]]:
        """A later bound on one side of a feature takes the place of an earlier one."""
        tree = self._tree.tree_
        if tree.children_left[node] < 0:
            yield node, " and ".join(known.values()) or "everywhere"
            return
        name, cut = self._filling.names[tree.feature[node]], tree.threshold[node]
        is_flag = tree.feature[node] >= len(self._filling.numbers)
        low, high = (
            (f"not {name}", name) if is_flag else (f"{name} <= {cut:.7g}", f"{name} > {cut:.7g}")
        )
        yield from self._leaves(tree.children_left[node], known | {(name, False): low})
        yield from self._leaves(tree.children_right[node], known | {(name, True): high})
