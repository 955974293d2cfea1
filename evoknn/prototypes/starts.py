"""The first designs: clusters of each class, over columns that are cut down to the best few."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np

from ..common import Integers
from ..views import relevance
from .design import Cases, Design
from .editing import DesignObjective
from .tuning import Trial

_COUNTS = 1, 2, 4, 8  # of prototypes for each class, that "auto" tries
_ROWS_EACH = 8  # and the least number of a class's rows for each
_SPARE_COLUMNS = 32  # how many more the first formula has than the last may
_ROUNDS = 6  # of k-means


def rough_start(objective: DesignObjective, rng: Random) -> Design:
    """A design that takes next to no time, for a fit that is stopped at once."""
    return _clustered(objective.cases, _ladder(objective)[0], objective.max_size, rng)


def tuned_start(objective: DesignObjective, counts: Integers, rng: Random) -> Trial:
    """So many prototypes for each class, tuned on many columns, which are then cut down."""
    wide = _clustered(objective.cases, counts, objective.max_size + _SPARE_COLUMNS, rng)
    return objective.recategorised(objective.within_size(objective.tuned(wide)))


def tuned_starts(objective: DesignObjective, rng: Random) -> Iterator[Design]:
    """Designs with ever more prototypes, for as long as that pays."""
    best = np.inf
    for counts in _ladder(objective):
        trial = tuned_start(objective, counts, rng)
        trial = objective.fewer_leaves(objective.fewer_prototypes(objective.tuned(trial.design)))
        yield trial.design
        if objective.cost(trial) > best:
            return
        best = objective.cost(trial)


def _ladder(objective: DesignObjective) -> Integers:
    """For each start, the number of prototypes of each class."""
    sizes = np.bincount(objective.cases.data.y)
    if objective.is_count_fixed:
        return np.full((1, len(sizes)), objective.most_each)
    affordable = np.clip(sizes // _ROWS_EACH, 1, objective.most_each)
    return np.unique(np.minimum.outer(_COUNTS, affordable), axis=0)


def _clustered(cases: Cases, counts: Integers, width: int, rng: Random) -> Design:
    """k-means in each class, on the `width` most relevant columns."""
    data, useful = cases.data, cases.useful
    merits = relevance(data.X[:, useful], cases.pset.categorical[useful], data.y, data.weights)
    order = np.argsort(-merits, kind="stable")[:width]
    leaves = [[cases.pset.variables[column]] for column in useful[order]]
    weights = 2 * merits[order] / np.linalg.norm(merits[order])
    seeds = [
        row
        for code, count in enumerate(counts.tolist())
        for own in [np.flatnonzero(data.y == code).tolist()]
        for row in rng.sample(own, min(count, len(own)))
    ]
    design = Design(leaves, weights, data.X[seeds], data.y[seeds], np.zeros(len(seeds)))
    for _ in range(_ROUNDS if counts.max() > 1 else 1):
        members = Trial(cases, replace(design, weights=5 * weights)).members
        design = replace(design, rows=cases.typical(leaves, members))
    biases = np.log(members.sum(axis=1) + 0.1)
    return replace(design, biases=biases - biases.mean())
