"""Find what each kind of model compared a row with: the winner's neighbours, and its rival's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import softmax

from ..common import Floats, Integers
from ..distance.model import DistanceModel
from ..distance.pairs import Rows
from ..distance.scan import all_distances
from ..expression.features import columns_of
from ..expression.trees import Nodes
from ..forest.model import ForestModel, Member
from ..fused.instructions import FARTHEST
from ..prototypes.model import PrototypeModel
from ..training import TrainingSet
from .parts import ByLeaf, leaf_shares

HasSides: TypeAlias = DistanceModel | ForestModel | PrototypeModel

_MOST_ROWS = 1000  # that stand for the rows at large


class Side(NamedTuple):
    """Some rows or prototypes, and a weighted mean of their distances from the row in question."""

    rows: Integers
    shares: Floats  # they add up to 1
    distances: Floats
    parts: ByLeaf  # of each distance
    votes: float = 0  # the probability that its class got by a count of rows

    @property
    def mean_distance(self) -> float:
        return float(self.shares @ self.distances)

    @property
    def mean_parts(self) -> dict[str, float]:
        return {leaf: float(self.shares @ part) for leaf, part in self.parts.items()}


def sides_of(model: HasSides, row: Floats, codes: Sequence[int]) -> list[Side]:
    """A side for each class of `codes`. A number has two: the neighbours, and the rows at large."""
    if isinstance(model, PrototypeModel):
        return _of_prototypes(model, row, codes)
    if isinstance(model, ForestModel):
        return _of_forest(model, row, codes)
    return _of_neighbours(model, row, codes, model.data)


def _of_neighbours(
    model: DistanceModel, row: Floats, codes: Sequence[int], data: TrainingSet
) -> list[Side]:
    """The model's index merges equal rows. They are given one by one, as they are in `data`."""
    index, task, query = model.index, model.task, model.index.queries(row)
    found, trees = task.find(index, model.trees, model.k, query), index.for_each_class(model.trees)
    weights, votes = task.reliance(found, model.k, index.data)
    merged_into = index.data.merged_into
    places = index.places if merged_into is None else index.places[merged_into]
    sides = []
    for code in codes:
        distances = _distances(trees[code], query, index.references, task.engine)[places]
        counts = data.counts if data.classes is None else data.counts * (data.y == code)
        shares = np.zeros(len(data))
        for distance, weight in zip(found.distances[code, :, 0], weights[code, :, 0], strict=False):
            if weight > 0:  # rows that are equally near share a place, so their order cannot matter
                tied = counts * (np.abs(distances - distance) <= found.tie * distance)
                shares += weight * tied / tied.sum()
        groups = [shares]
        if data.classes is None:
            groups.append(counts * (np.arange(len(data)) % math.ceil(len(data) / _MOST_ROWS) == 0))
        for group in groups:
            rows = np.flatnonzero(group)
            by_leaf = leaf_shares(trees[code], query, index.references, places[rows])
            sides.append(_side(rows, group[rows], distances[rows], by_leaf, votes[code, 0]))
    return sides


def _of_prototypes(model: PrototypeModel, row: Floats, codes: Sequence[int]) -> list[Side]:
    """The prototypes of each class of `codes`, by their shares in that class's pull."""
    references = Rows.of(model.references, model.pset.differences)
    query = Rows.of(np.nan_to_num(model.filled(row)), model.pset.differences, references.gaps)
    distances, sides = model.to_prototypes(row)[0], []
    for code in codes:
        rows = np.flatnonzero(model.codes == code)
        shares = softmax(np.log(model.strengths[rows]) - distances[rows])
        by_leaf = leaf_shares(model.tree, query, references, rows)
        sides.append(_side(rows, shares, distances[rows], by_leaf, 0))
    return sides


def _of_forest(model: ForestModel, row: Floats, codes: Sequence[int]) -> list[Side]:
    """The members' sides, pooled. Each measures in units of its typical distance."""
    by_member = []
    for share, member in zip(model.shares, model.members, strict=True):
        if share:
            sides = _of_neighbours(member.on(model.rows), member.view(row), codes, model.data)
            by_member.append([(share, _in_table(side, member, model, row)) for side in sides])
    return [_pooled(sides) for sides in zip(*by_member, strict=True)]


def _distances(tree: Nodes, query: Rows, references: Rows, engine: str) -> Floats:
    return np.minimum(all_distances(tree, query, references, engine)[0], FARTHEST)


def _side(
    rows: Integers, weights: Floats, distances: Floats, by_leaf: ByLeaf, votes: float
) -> Side:
    parts = {leaf: shares * distances for leaf, shares in by_leaf.items()}
    return Side(rows, weights / weights.sum(), distances, parts, votes)


def _in_table(side: Side, member: Member, model: ForestModel, row: Floats) -> Side:
    """A member's side with a part for each column of the table, in place of its own leaves.

    An axis is a sum of terms, one for each column, and its part is shared out as they are.
    """
    view, parts = member.view, np.zeros((row.shape[1], len(side.rows)))
    ours, theirs = (view.standardiser(view.ranks(X)) for X in (row, model.data.X[side.rows]))
    for leaf, part in side.parts.items():
        columns = columns_of(member.distance.pset.parse(leaf))
        for column in columns:
            if (axis := column - len(view.columns)) < 0:
                parts[view.columns[column]] += part / len(columns)
            else:
                terms = ((ours - theirs) * view.axes[:, axis]).T
                terms = np.where(terms.sum(axis=0) == 0, 1, terms)
                parts[view.standardiser.columns] += terms / terms.sum(axis=0) * part / len(columns)
    used = np.flatnonzero(parts.any(axis=1))
    by_column = {model.pset.variables[c].format(): parts[c] / member.reach for c in used}
    return side._replace(distances=side.distances / member.reach, parts=by_column)


def _pooled(sides: Sequence[tuple[float, Side]]) -> Side:
    """The weighted mean of sides. A row's distance is its mean on the sides that have it."""
    rows = np.unique(np.concatenate([side.rows for _, side in sides]))
    shares, distances = np.zeros((2, len(rows)))
    parts: ByLeaf = defaultdict(lambda: np.zeros(len(rows)))
    for weight, side in sides:
        places, own = rows.searchsorted(side.rows), weight * side.shares
        shares[places] += own
        distances[places] += own * side.distances
        for leaf, part in side.parts.items():
            parts[leaf][places] += own * part
    means = {leaf: part / shares for leaf, part in parts.items()}
    return Side(rows, shares, distances / shares, means, sum(w * side.votes for w, side in sides))
