"""How unlike the training rows a row is, as a conformal p-value.

A row's strangeness has three parts, which see different things:

- Under the learned distance, its distance to the nearest class over that to the next. A new class
  often lies between the known ones. For a numeric target, it is the distance itself.
- Its Manhattan distance over all columns, since a formula ignores those that part no known classes.
- The farthest that any one of its values is from its column's, which a wide table would hide.

Each distance is the mean to a class's three nearest rows. Whatever this score is, its rank among
those of held-out training rows is a p-value.
"""

from dataclasses import replace

import numpy as np

from .. import settings
from ..common import Floats, Integers
from ..expression.trees import Nodes, over
from ..repeats import stored_rows
from ..training import fences
from .algebra import weighted
from .leaves import deviation
from .neighbours import TIE, NeighbourIndex, Neighbours
from .operators import MEAN
from .pairs import Rows
from .scaling import column_spreads
from .scan import Scan
from .space import HasDistance, nearest_in_blocks

NOVEL = 0.05  # the p-value below which `explain` and the command say why
_NEIGHBOURS, _MOST_NAMED = 3, 3


def _tame_deviation(values: Floats, weights: Floats | None = None) -> float:
    """One slip such as -999 in the training rows must not make all other values look alike."""
    return deviation(np.clip(values, *fences(values, weights)), weights)


class Novelty:
    """The strangeness of a model's training rows, each held out with its group and its copies."""

    def __init__(self, model: HasDistance, n_jobs: int | None) -> None:
        data = stored_rows(model.data.unbalanced(), model.pset.categorical, None)
        self.model, self.index = model, NeighbourIndex(data, model.pset, model.space().engine)
        width = data.features.shape[1]
        self.leaves: list[Nodes] = [[variable] for variable in model.pset.variables[:width]]
        self.spreads = np.array(column_spreads(data, model.pset, _tame_deviation)[:width])
        rows = self.index.spread_evenly(settings.CALIBRATION_ROWS)
        parts = self._parts(data.X[rows], rows, n_jobs)
        # The first two have no unit of their own, and count as one between them.
        self.units = np.array([*(2 * _tame_deviation(part) or 1 for part in parts[:2]), 1])
        scores = (parts.T / self.units).sum(axis=1)
        order = np.argsort(scores)
        self.scores, weights = scores[order], data.counts[rows][order]
        self.at_least = np.append(weights[::-1].cumsum()[::-1], 0)  # the weight from each score up

    def p_values(self, X: Floats, n_jobs: int | None) -> Floats:
        scores = (self._parts(X, None, n_jobs).T / self.units).sum(axis=1)
        stranger = self.at_least[self.scores.searchsorted(scores * (1 - TIE))]
        return np.asarray((1 + stranger) / (1 + self.at_least[0]))

    def strange_columns(self, X: Floats, n_jobs: int | None) -> list[list[int]]:
        """For each row, the few columns that set it apart most, the strangest first.

        A column counts by how far the row is there from its nearest rows, and from any rows.
        """
        queries, references = self.index.queries(X), self.index.references
        whole = Scan(self._manhattan, queries, references, self.index.edges[[0, -1]])
        count = min(_NEIGHBOURS, len(references))
        places = nearest_in_blocks(whole, count, self.index.engine, n_jobs).positions[0]
        sizes = self._gaps(queries, n_jobs)
        for column, kind in enumerate(references.leaves(queries)[: len(self.leaves)]):
            ours, theirs = queries.columns[column], references.columns[column]
            steps = np.mean([kind.between(ours, theirs[rank]) for rank in places], axis=0)
            sizes[column] += self._in_spreads(steps, column)
        orders = np.argsort(-sizes.T, axis=1, kind="stable")[:, :_MOST_NAMED].tolist()
        return [
            [column for column in order if 2 * own[column] > own[order[0]]]
            for own, order in zip(sizes.T, orders, strict=True)
        ]

    def _parts(self, X: Floats, held_out: Integers | None, n_jobs: int | None) -> Floats:
        """The three parts, by row."""
        index, space = self.index, self.model.space()
        queries = index.queries(X, held_out)
        ours = replace(space.rows(X), exclusions=queries.exclusions)
        theirs = space.rows(index.data.X[index.sources])
        theirs = replace(theirs, exclusions=index.references.exclusions)
        learned, *others = np.sort(self._by_class(space.tree, ours, theirs, n_jobs), axis=0)
        if others:
            learned = np.divide(learned, others[0], out=0 * learned, where=learned > 0)
        plain = self._by_class(self._manhattan, queries, index.references, n_jobs).min(axis=0)
        return np.array([learned, plain, self._gaps(queries, n_jobs).max(axis=0)])

    @property
    def _manhattan(self) -> Nodes:
        spreads = zip(self.leaves, self.spreads.tolist(), strict=True)
        terms = [weighted(1 / spread, leaf) for leaf, spread in spreads if spread]
        return list(over(MEAN, terms or self.leaves))

    def _gaps(self, queries: Rows, n_jobs: int | None) -> Floats:
        """By column and row, how many spreads a value is from the nearest training values."""
        gaps, first = [], self.leaves[0]
        for column, leaf in enumerate(self.leaves):
            ours, theirs = (rows.of_leaves([leaf]) for rows in (queries, self.index.references))
            distances = self._by_class(first, ours, theirs, n_jobs).min(axis=0)
            gaps.append(self._in_spreads(distances, column))
        return np.array(gaps)

    @np.errstate(over="ignore")
    def _in_spreads(self, distances: Floats, column: int) -> Floats:
        """An unseen category, or a change in a constant column, has no size of its own.

        It is as far as a normal number that is as unlikely. By Good and Turing, that chance is the
        share of the training rows whose value is their own.
        """
        data, spread = self.index.data, float(self.spreads[column])
        if spread and not self.index.pset.categorical[column]:
            return distances / spread
        sizes = np.bincount(np.unique(data.X[:, column], return_inverse=True)[1], data.observations)
        chance = (np.count_nonzero(sizes == 1) + 1) / (sizes.sum() + 1)
        return np.where(distances > (1 - TIE if spread else 0), np.sqrt(-2 * np.log(chance)), 0)

    def _by_class(self, tree: Nodes, queries: Rows, references: Rows, n_jobs: int | None) -> Floats:
        """By class and query, the mean distance to the nearest rows; infinite if there are none."""
        index = self.index
        scan = Scan(tree, queries, references, index.edges)
        distances, places = nearest_in_blocks(scan, _NEIGHBOURS, index.engine, n_jobs)
        weights = index.weights[places] * (distances < np.inf)
        distances, counted = Neighbours(distances, places, weights, weights).counted(_NEIGHBOURS)
        sums, sizes = (distances * counted).sum(axis=1), counted.sum(axis=1)
        return np.asarray(np.divide(sums, sizes, out=np.full(sums.shape, np.inf), where=sizes > 0))
