"""Grow one member of a forest. This is the work that a worker process is sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ..common import Floats
from ..distance import DistanceSet
from ..distance.operators import deviation
from ..distance.refine import Candidate, Refinement
from ..distance.search import Objective, Trees
from ..distance.starts import random_starts
from ..distance.tuning import Plain, Tuner
from ..distance.units import spreads
from ..evolution.checkpoint import Checkpoint
from ..evolution.limits import Limits
from ..evolution.loop import Evolution
from ..evolution.run import Problem, Run, check_outcome
from ..evolution.sampling import stratified
from ..expression.kernels import single_threaded
from ..expression.operators import Operator
from .styles import Style, Stylist
from .targets import Fitted, Target
from .views import View

_PROBE_ROWS = 64


@dataclass(frozen=True)
class Member:
    view: View
    fitted: Fitted
    reach: float  # its typical distance between two rows


class Grown(NamedTuple):
    member: Member
    errors: Floats  # of some training rows, each left out
    state: Evolution[Trees]
    saved: dict[str, Any]  # for the checkpoint


@dataclass(frozen=True)
class Grower:
    stylist: Stylist
    target: Target
    operators: Sequence[Operator]
    sample_size: int | None
    population_size: int
    limits: Limits

    def __call__(self, number: int, checkpoint: Checkpoint) -> Grown:
        """Member `number`, whose seed and earlier progress are in a `checkpoint` of its own."""
        # Linear algebra rounds differently on more threads, and the model must not depend on them.
        with threadpool_limits(1), single_threaded():
            rng = Random(checkpoint.seed)
            return self._grow(self.stylist.draw(number, rng), checkpoint, rng)

    def _grow(self, style: Style, checkpoint: Checkpoint, rng: Random) -> Grown:
        target, X = self.target, style.view(self.stylist.X)
        kinds = style.view.differences(self.stylist.kinds)
        pset = DistanceSet(kinds, operators=self.operators, differences=kinds)
        rows = stratified(target.strata, self.sample_size, rng)
        divisors = spreads(X, pset, deviation)
        fitness = target.fitness(X, pset)._on(rows)
        search, weights = Refinement(pset, target.ks, len(rows)), style.weights
        if style.power is None:
            search.starts = random_starts(search, target.outputs, rng)
        else:
            tuner = Tuner(fitness, pset, divisors, target.ks, style.emphasis[rows])
            plain = Plain(
                style.power, np.arange(len(weights)), weights[None], np.ones(target.outputs)
            )
            if search.edits.weighs:
                plain = tuner.tune(tuner.best_k(plain))
            else:
                plain = tuner.best_k(replace(plain, weights=np.ones_like(plain.weights)))
            search.starts = [Candidate.of(plain.heaviest(len(weights)), pset)]
            weights = plain.weights[0]

        objective = Objective(search, fitness, divisors)
        run = Run(Problem(search, lambda _: objective, rows, objective.trees), None, checkpoint, 0)
        run.advance(self.population_size, self.limits, (), map, verbose=False)
        outcome = check_outcome(run.outcome(self.limits))
        trees, k = objective.trees(outcome.genome), outcome.genome.k
        fitted, errors = target.settle(X, Fitted(pset, trees, k, weights, rng.getrandbits(32)))
        probe = X[:: math.ceil(len(X) / _PROBE_ROWS)]
        reach = float(target.model(X, fitted).distances(probe, probe, None).mean())
        assert run.latest is not None
        state = replace(run.shown(run.latest.state), best=trees, logbook=outcome.logbook)
        return Grown(
            Member(style.view, fitted, reach or 1), errors, state, run.latest.write(search)
        )
