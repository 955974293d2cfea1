"""Find what each kind of model compared a row with: the winner's neighbours, and a rival's."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import logsumexp, softmax

from ..common import Floats, Integers, Mask
from ..distance.model import DistanceModel
from ..distance.neighbours import TIE
from ..distance.pairs import Rows
from ..distance.primitive_set import DistanceSet
from ..distance.rules import Kernel, KMean, Plane
from ..distance.rules.rule import Support
from ..expression.arrays import is_measure
from ..expression.features import columns_of
from ..forest.model import ForestModel, Member
from ..fused.instructions import FARTHEST
from ..prototypes.model import PrototypeModel
from ..training import TrainingSet
from .parts import Measured, Parts, Terms, measure_leaves, share_out, weighted_sum

Explainable: TypeAlias = DistanceModel | ForestModel | PrototypeModel

_ROWS_AT_LARGE = 1000  # so many distinct rows stand for all


class Side(NamedTuple):
    """Some training rows or prototypes, and their distances from the row in question."""

    rows: Integers
    shares: Floats  # they add up to 1
    distances: Floats
    votes: float = 0  # the probability that their class got by a count of rows
    pulls: Floats | None = None  # under the kernel rule, what each adds to the prediction's score

    @property
    def distance(self) -> float:
        return float(self.shares @ self.distances)

    def heaviest_first(self) -> Integers:
        """An order of the rows. Of equally heavy ones, the nearer comes first."""
        return np.lexsort((self.distances, -self.shares.round(12)))


class Contrast(NamedTuple):
    """The rows that speak for the prediction and for a rival, and the parts of the lead."""

    near: Side
    far: Side
    leaves: Parts
    others: Parts  # that belong to no leaf

    @property
    def lead(self) -> float:
        return self.far.distance - self.near.distance

    def largest_first(self) -> list[tuple[str, float]]:
        """Each leaf's text and its part, for or against."""
        return sorted(self.leaves.items(), key=lambda item: -abs(item[1]))

    def leaves_that_share(self, gap: "Gap", pset: DistanceSet) -> list[str]:
        """The leaves that read a column, if all rows on both sides lack it and others have it."""
        rows = np.append(self.near.rows, self.far.rows)
        if gap.is_shared.all() or not gap.is_shared[rows].all():
            return []
        return [leaf for leaf in self.leaves if columns_of(pset.parse(leaf)) & set(gap.columns)]


_MeasuredSide: TypeAlias = tuple[Side, Measured]
_Pair: TypeAlias = tuple[_MeasuredSide, _MeasuredSide]  # the near side and a far one


class Gap(NamedTuple):
    """A column of the table that the row in question lacks."""

    columns: list[int]  # it, and then any indicators of its categories
    is_shared: Mask  # whether each training row lacks it too


def contrasts(
    model: Explainable, row: Floats, codes: Sequence[int], gaps: Sequence[Gap] = ()
) -> list[Contrast]:
    """Set the first class of `codes` against each of the others. With `gaps`, there is one other.

    A number has no classes. Its neighbours are set against the training rows at large.
    """
    if isinstance(model, PrototypeModel):
        return _of_prototypes(model, row, codes)
    if isinstance(model, ForestModel):
        return _of_forest(model, list(model.in_use), row, codes, gaps)

    def measure(X: Floats) -> list[Contrast]:
        seen = model if X is model.data.X else _with_values(model, X)
        return [_contrast(*pair) for pair in _pairs(seen, row, codes, model.data)]

    return _crediting_gaps(measure, model, row, gaps)


def _contrast(first: _MeasuredSide, second: _MeasuredSide) -> Contrast:
    (near, ours), (far, theirs) = first, second
    parts = share_out(ours, theirs)
    rest = far.distance - near.distance - sum(parts.values())
    is_rounding = abs(rest) <= TIE * (far.distance + near.distance)
    return Contrast(near, far, parts, {} if is_rounding else {"formulas": rest})


def _pairs(
    model: DistanceModel, row: Floats, codes: Sequence[int], data: TrainingSet
) -> list[_Pair]:
    """What its rule relied on. The index merges equal rows, which are given here as in `data`."""
    index, query = model.index, model.index.queries(row)
    stored = index.data.after_merging(np.arange(len(data)))
    parts = data.counts / np.bincount(stored, data.counts)[stored]  # of the row that stands for it

    def measured(support: Support) -> _MeasuredSide:
        tree, weights = index.for_each_class(model.trees)[support.code], support.weights[stored]
        weights = weights * parts if weights.any() else data.counts
        places = index.places[stored[rows := np.flatnonzero(weights)]]
        distances = model.metric.between(query, index.references, support.code)[0, places]
        pulls = None if support.pulls is None else (support.pulls[stored] * parts)[rows]
        shares, distances = weights[rows] / weights.sum(), distances.clip(max=FARTHEST)
        leaves = measure_leaves(tree, query, index.references, places)
        return Side(rows, shares, distances, support.votes, pulls), Measured(
            tree, shares, distances, leaves
        )

    sides = model.rule.sides(model.metric, query, codes)
    if not codes:
        is_chosen = np.isin(np.arange(len(index.data)), index.spread_evenly(_ROWS_AT_LARGE))
        sides[0].append(Support(index.data.counts * is_chosen))
    return [(measured(near), measured(far)) for near, far in sides]


# Missing values


def _crediting_gaps(
    measure: Callable[[Floats], list[Contrast]],
    model: DistanceModel | ForestModel,
    row: Floats,
    gaps: Sequence[Gap],
) -> list[Contrast]:
    """What `measure` finds in the training rows, with a part for each gap that chose the sides.

    Where both sides lack a column as the row does, they do not differ in it. Yet it kept all other
    rows away. So the parts are those found if no row had the column, and it gets the rest of the
    lead.
    """
    found, *_ = unchanged = measure(model.data.X)
    shared = [(gap, own) for gap in gaps if (own := found.leaves_that_share(gap, model.pset))]
    if not shared:
        return unchanged

    def without(columns: list[int]) -> Contrast:
        X = model.data.X.copy()
        X[:, columns] = row[0, columns]
        return measure(X)[0]

    rest = without([column for gap, _ in shared for column in gap.columns])
    alone = [rest] if len(shared) == 1 else [without(gap.columns) for gap, _ in shared]
    effects = found.lead - np.array([contrast.lead for contrast in alone])
    # What the gaps do only together is shared by the sizes of their effects.
    sizes = np.abs(effects) if effects.any() else np.ones(len(effects))
    effects += (found.lead - rest.lead - effects.sum()) * sizes / sizes.sum()
    credits = [
        (effect / len(own), dict.fromkeys(own, 1.0))
        for effect, (_, own) in zip(effects.tolist(), shared, strict=True)
    ]
    return [found._replace(leaves=weighted_sum([(1, rest.leaves), *credits]), others=rest.others)]


def _with_values(model: DistanceModel, X: Floats) -> DistanceModel:
    """The model, measuring to other values of its training rows. They are not merged anew."""
    index, other = copy(model.index), replace(model)
    rows = index.queries(X[index.data.before_merging(index.sources)])
    index.references = replace(rows, exclusions=index.references.exclusions)
    other.__dict__["index"] = index
    return other


# Prototypes


def _of_prototypes(model: PrototypeModel, row: Floats, codes: Sequence[int]) -> list[Contrast]:
    """A prototype counts by its share of its class's pull. The strengths complete the log odds."""
    references = Rows.of(model.references, model.pset.differences)
    query = Rows.of(np.nan_to_num(model.filled(row)), model.pset.differences, references.gaps)
    distances, sides, strengths = model.to_prototypes(row)[0].clip(max=FARTHEST), [], []
    for code in codes:
        rows = np.flatnonzero(model.codes == code)
        beyond = distances[rows] - distances[rows].min()  # or a wild row would lose the strengths
        log_pulls = np.log(model.strengths[rows]) - beyond
        side = Side(rows, softmax(log_pulls), distances[rows])
        leaves = measure_leaves(model.tree, query, references, rows)
        sides.append((side, Measured(model.tree, side.shares, side.distances, leaves)))
        strengths.append(float(logsumexp(log_pulls) + side.shares @ beyond))
    found = (_contrast(sides[0], far) for far in sides[1:])
    return [
        contrast._replace(others=contrast.others | {"strengths": strengths[0] - strength})
        for contrast, strength in zip(found, strengths[1:], strict=True)
    ]


# Forests


def contrast_of_member(
    model: ForestModel, number: int, row: Floats, codes: Sequence[int], gaps: Sequence[Gap]
) -> Contrast:
    """One member's own sides, and what its leaves add to the parts of the forest's."""
    return _of_forest(model, [number], row, codes, gaps)[0]


def _of_forest(
    model: ForestModel, numbers: list[int], row: Floats, codes: Sequence[int], gaps: Sequence[Gap]
) -> list[Contrast]:
    """The weighted sum of the contrasts of some of its members."""

    def measure(member: Member, X: Floats) -> list[Contrast]:
        own = _by_neighbours(member.distance)
        seen = own if X is model.data.X else _with_values(own, member.view(X))
        pairs = _pairs(seen, member.view(row), codes, model.data)
        in_table = partial(_in_table, member=member, pset=model.pset, X=X, row=row)
        return [_contrast(in_table(near), in_table(far)) for near, far in pairs]

    members = [model.in_use[number] for number in numbers]
    by_member = [_crediting_gaps(partial(measure, m), model, row, gaps) for m in members]
    shares, reaches = model.shares[numbers], np.array([m.reach for m in members])
    return [_pooled(own, shares, reaches) for own in zip(*by_member, strict=True)]


def _by_neighbours(model: DistanceModel) -> DistanceModel:
    """A kernel's sides hold rows of any class, so in a summary its nearest rows stand for it."""
    if not isinstance(model.rule, Kernel):
        return model
    return model.changed(rule=(KMean if model.data.labels else Plane)(k=model.rule.k))


def _in_table(
    found: _MeasuredSide, member: Member, pset: DistanceSet, X: Floats, row: Floats
) -> _MeasuredSide:
    """A member's side, with each leaf as a sum of terms of the table's own columns."""
    (side, measured), view, leaves = found, member.view, {}
    ours, theirs = (view.standardiser(view.ranks(part)) for part in (row, X[side.rows]))
    for leaf, (_, differences) in measured.leaves.items():
        if is_measure((nodes := member.distance.pset.parse(leaf))[0]):
            leaves[leaf] = measured.leaves[leaf]  # arrays are never ranked or in axes
            continue
        terms: dict[int, Floats] = {}
        for own in (read := sorted(columns_of(nodes))):
            if (axis := own - len(view.columns)) < 0:
                columns, fractions = view.columns[[own]], np.ones_like(differences)
            else:
                steps = ((ours - theirs) * view.axes[:, axis]).T
                steps[:, steps.sum(axis=0) == 0] = 1
                columns, fractions = view.standardiser.columns, steps / steps.sum(axis=0)
            for column, values in zip(columns, fractions * differences / len(read), strict=True):
                terms[column] = terms.get(column, 0) + values
        names = [pset.variables[column].format() for column in terms]
        leaves[leaf] = Terms(names, np.array(list(terms.values())))
    return side, measured._replace(leaves=leaves)


def _pooled(own: Sequence[Contrast], shares: Floats, reaches: Floats) -> Contrast:
    """Each member measures in units of its reach. A row's distance is its mean where it counts."""

    def pool(sides: Sequence[Side]) -> Side:
        rows, which = np.unique(np.concatenate([side.rows for side in sides]), return_inverse=True)
        weights = np.concatenate([w * side.shares for w, side in zip(shares, sides, strict=True)])
        distances = np.concatenate([s.distances / r for r, s in zip(reaches, sides, strict=True)])
        totals, sums = (np.bincount(which, x).astype(float) for x in (weights, weights * distances))
        return Side(rows, totals, sums / totals, float(shares @ [side.votes for side in sides]))

    near, far, *parts = zip(*own, strict=True)
    factors = (shares / reaches).tolist()
    leaves, others = (weighted_sum(list(zip(factors, each, strict=True))) for each in parts)
    return Contrast(pool(near), pool(far), leaves, others)
