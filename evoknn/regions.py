"""Regions of a table in which different features matter, and a model for each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .common import Floats, Integers
from .data.encoding import Encoding, Imputer
from .distance import MISMATCH, DistanceSet
from .distance.algebra import weighted
from .distance.leaves import deviation
from .distance.metric import Metric
from .distance.neighbours import NeighbourIndex
from .distance.operators import MEAN
from .distance.rules import KMean
from .distance.scaling import Spreads
from .expression.trees import Panel, over
from .json_values import read_value, write_value
from .model import Model
from .repeats import with_spares
from .training import TrainingSet

_SAMPLE, _K = 3000, 5
_FEWEST_ROWS = 20
_LARGEST = 1e30  # scikit-learn's trees work in single precision


class Split(NamedTuple):
    """Rows whose `column` is at most `cut` are `low`. None is a region."""

    column: int
    cut: float
    low: "Split | None"
    high: "Split | None"

    def to_json(self) -> dict[str, Any]:
        low, high = (side and side.to_json() for side in (self.low, self.high))
        return {"column": self.column, "cut": self.cut, "low": low, "high": high}

    @classmethod
    def from_json(cls, saved: Any) -> Self | None:
        if saved is None:
            return None
        return cls(
            saved["column"], saved["cut"], *map(cls.from_json, (saved["low"], saved["high"]))
        )


@dataclass(frozen=True)
class Regions:
    imputer: Imputer
    root: Split | None

    def members(self, codes: Floats) -> dict[str, Integers]:
        """Each region's rule, and its rows."""
        return dict(self._walk(self.root, self.imputer(codes), np.arange(len(codes)), {}))

    def _walk(
        self, split: Split | None, X: Floats, rows: Integers, known: dict[tuple[str, bool], str]
    ) -> Iterator[tuple[str, Integers]]:
        """A later bound on one side of a feature takes the place of an earlier one."""
        if split is None:
            yield " and ".join(known.values()) or "everywhere", rows
            return
        name, below = self.imputer.names[split.column], X[rows, split.column] <= split.cut
        low, high = f"{name} <= {split.cut:.8g}", f"{name} > {split.cut:.8g}"
        if split.column >= len(self.imputer.numbers):
            low, high = f"not {name}", name
        yield from self._walk(split.low, X, rows[below], known | {(name, False): low})
        yield from self._walk(split.high, X, rows[~below], known | {(name, True): high})


@dataclass(frozen=True, repr=False, eq=False)
class RegionalModel(Model):
    data: TrainingSet
    regions: Regions
    estimators: dict[str, Any]  # by rule; a region of one class has just its label

    @property
    def fitted(self) -> dict[str, Any]:
        """The regions that have a model."""
        return {rule: part for rule, part in self.estimators.items() if hasattr(part, "model_")}

    def predict(self, codes: Floats, table: Any) -> Floats:
        """The probabilities of rows that are given both as `codes` and as the user's `table`."""
        labels = self.data.labels
        proba = np.zeros((len(codes), len(labels)))
        for rule, rows in self.regions.members(codes).items():
            part = self.estimators[rule]
            if rule not in self.fitted:
                proba[rows, labels.index(part)] = 1
            elif rows.size:
                known = np.array(list(map(labels.index, part.model_.data.labels)))
                proba[np.ix_(rows, known)] = part.predict_proba(table.take(rows, axis=0))
        return proba

    def attributes(self) -> dict[str, Any]:
        formulas = {rule: part.formulas_ for rule, part in self.fitted.items()}
        return {"formulas_": formulas, "estimators_": self.estimators}

    def panels(self) -> list[Panel]:
        return [
            panel._replace(heading=f"Where {rule}: {panel.heading.lower()}")
            for rule, part in self.fitted.items()
            for panel in part.model_.panels()
        ]

    def to_json(self, write_estimator: Callable[[Any], Any]) -> dict[str, Any]:
        regions = [
            {
                "rule": rule,
                **(
                    {"model": write_estimator(p)}
                    if rule in self.fitted
                    else {"label": write_value(p)}
                ),
            }
            for rule, p in self.estimators.items()
        ]
        root, imputer = self.regions.root, self.regions.imputer
        return {"splits": root and root.to_json(), "regions": regions, "filling": imputer.to_json()}

    @classmethod
    def from_json(
        cls, saved: Any, data: TrainingSet, encoding: Encoding, read_estimator: Callable[[Any], Any]
    ) -> Self:
        imputer = Imputer.from_json(saved["filling"], encoding)
        regions = Regions(imputer, Split.from_json(saved["splits"]))
        parts = (
            read_estimator(r["model"]) if "model" in r else read_value(r["label"])
            for r in saved["regions"]
        )
        return cls(data, regions, dict(zip(regions.members(data.X), parts, strict=True)))


def find_regions(
    data: TrainingSet, encoding: Encoding, count: int, engine: str, rng: Random
) -> Regions:
    """Find at most `count` regions.

    Each row's gradient says which features should count for more around it, and a small decision
    tree finds where the gradients differ most.
    """
    imputer, rows = Imputer.learn(encoding, data.X, data.counts), data.sample(_SAMPLE, rng)
    sample = data.take(rows[np.argsort(data.y[rows], kind="stable")])
    if not imputer.names:  # a threshold cannot cut signals
        return Regions(imputer, None)
    kinds = dict.fromkeys(encoding.categories, MISMATCH) | encoding.leaves
    pset = DistanceSet(encoding.names, differences=kinds)
    # A checkpoint finds its regions again by these gradients, so their rule must not change.
    index = NeighbourIndex(with_spares(sample), pset, engine)
    gradients = _gradients(index, Spreads.measure(data, pset, deviation))
    inputs = imputer(sample.X).clip(-_LARGEST, _LARGEST)
    for most in range(count, 1, -1):
        fewest = max(_FEWEST_ROWS, len(rows) // (4 * most))
        tree = DecisionTreeRegressor(max_leaf_nodes=most, min_samples_leaf=fewest, random_state=0)
        tree.fit(inputs, gradients / (gradients.std() or 1))
        regions = Regions(imputer, _splits(tree.tree_, 0))
        # A region of one group could not be cross-validated.
        if all(len(set(data.group_ids[part])) > 1 for part in regions.members(data.X).values()):
            return regions
    return Regions(imputer, None)


def _gradients(index: NeighbourIndex, spreads: Spreads) -> Floats:
    """By row and column, the slope of the row's Brier score in that column's weight, if even."""
    data, leaves = index.data, [[variable] for variable in index.pset.variables]
    if not data.has_neighbours():
        raise ValueError("cv and groups leave a row with no neighbours.")
    tree = over(MEAN, [weighted(1 / spreads.of(leaf), leaf) for leaf in leaves])
    held_out = KMean(k=_K).assess(Metric(index, [tree]))
    found = held_out.gradient((held_out.outputs - data.outputs) * data.counts[:, None])
    parts = np.array([found.pairs.differences(leaf, spreads) for leaf in leaves])
    parts *= found.slopes / parts.sum(axis=0)
    return np.column_stack([np.bincount(found.pairs.rows, line, len(data)) for line in parts])


def _splits(tree: Any, node: int) -> Split | None:
    if tree.children_left[node] < 0:
        return None
    sides = (_splits(tree, side[node]) for side in (tree.children_left, tree.children_right))
    return Split(int(tree.feature[node]), float(f"{tree.threshold[node]:.8g}"), *sides)
