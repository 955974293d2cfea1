"""Learn a formula and its prototypes for each other."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from ..common import Floats
from ..data.encoding import Encoding
from ..distance.primitive_set import DistanceSet
from ..evolution.budget import Budget
from ..evolution.checkpoint import VERSION
from ..evolution.history import first_generation
from ..evolution.search import Search
from ..expression.nodes import rounded
from ..repeats import merge_repeats, merged_and_stored
from ..training import TrainingSet
from .breeding import DesignSearch
from .calibration import factor_by_folds
from .design import Cases, Design
from .editing import DesignObjective
from .finishing import fill_value, finished
from .model import PrototypeModel
from .people import People
from .starts import rough_start, tuned_starts

_MOST_EACH, _MOST_IN_ALL = 8, 60  # the prototypes that "auto" may give a class, and a page


def learn_prototypes(
    data: TrainingSet,
    encoding: Encoding,
    pset: DistanceSet,
    count: int | None,
    max_size: int,
    budget: Budget,
    as_it_ended: Callable[[DesignObjective], DesignObjective],
) -> PrototypeModel:
    """Tune some starts, evolve from them, and make a model of the winner.

    Each class gets at most `count` prototypes, or with None as many as pay their price.
    Class weights only scale the classes' strengths in the end, which moves the threshold and no
    more. A run of an earlier format learned with them, and if it has ended, is finished by the
    objective that `as_it_ended` gives.
    """
    is_old, class_weights = budget.checkpoint.began_in < VERSION, data.class_weights
    unbalanced = data if class_weights is None else replace(data.unbalanced(), class_weights=None)
    data = replace(data, class_weights=None) if is_old and class_weights is not None else unbalanced
    merged, stored = merged_and_stored(data, pset.categorical, 1)
    counted = merged if unbalanced is data else merge_repeats(unbalanced, pset.categorical)
    fills = np.array([fill_value(column, merged.counts) for column in merged.X.T])
    data = _filled(merged, fills)
    people = People(data if counted is merged else _filled(counted, fills))
    cases = replace(Cases.of(data, encoding, pset), data=data.as_observations())
    most = count or int(np.clip(_MOST_IN_ALL // len(data.labels), 2, _MOST_EACH))
    objective = DesignObjective(cases, max_size, most, is_count_fixed=count is not None)

    rng = Random(f"{budget.seed}/starts")
    # The sample never changes: on a new one, any child would beat its parent just by being tuned.
    sample = objective.on(rows := data.sample(budget.sample_size, rng))
    is_resumed = budget.checkpoint.saved(0) is not None
    starts = [] if is_resumed else _starts(sample, rng, budget)
    search = Search(DesignSearch(pset), sample, sample.cases.data.strata, budget)
    outcome = search.run(starts) if starts or is_resumed else None

    def make_model() -> PrototypeModel:
        if outcome:
            design, history = outcome.genome, outcome.evolution.logbook
        else:
            design = starts[0] if starts else rough_start(sample, rng)
            history = first_generation([sample(design)], budget.seconds_spent)
        factor, own = 1.0, objective
        if budget.checkpoint.ended_in(0) < VERSION:
            own = as_it_ended(objective)
        elif budget.seconds_left:
            with budget.interruptible():
                timed = replace(sample, check_time=budget.check_time)
                factor = factor_by_folds(timed, design, stored.take(rows), Random(budget.seed))
        model = finished(own, design, people, encoding, fills, factor, budget)
        strengths = model.strengths
        if class_weights is not None and not is_old:
            strengths = strengths * class_weights[model.codes]
        strengths = np.array(list(map(rounded, strengths / strengths.max())))
        return replace(model, strengths=strengths, history=history)

    return budget.finish(make_model)


def _filled(data: TrainingSet, fills: Floats) -> TrainingSet:
    return replace(data, X=np.where(np.isnan(data.X), fills, data.X))


def _starts(objective: DesignObjective, rng: Random, budget: Budget) -> list[Design]:
    """As many tuned designs as there is time for, the best first."""
    starts: list[Design] = []
    with budget.interruptible():
        found = tuned_starts(replace(objective, check_time=budget.check_time), rng)
        starts.extend(budget.steps(found, "tuning", "start"))
    if budget.interruption:
        budget.require(starts)
    return sorted(starts, key=objective, reverse=True)
