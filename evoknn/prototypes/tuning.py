"""Judge a design by its log loss, and tune its numbers by the gradient.

The squared distances from all prototypes to all rows are one product of matrices, and so are the
slopes. A step therefore costs little, and every new formula can be tuned before it is judged.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from ..common import Floats
from ..expression.features import finite, is_bracket
from ..expression.program import compile_tree, run
from .design import Cases, Design, values_of

# Costs are in nats, as is the log loss summed over the rows.
_WEIGHT_COST = 0.5
_POWER = 1
_STRAYING_COST = 1.0  # of a prototype that lies one deviation from the mean of its rows
_STRAYING_ROW = 0.0
_BIAS_COST = 0.03
_SMOOTHING = 1e-3  # added to a squared distance, whose root has no slope at 0
_LEAST_LOGIT = -60  # single precision holds its exponential
_FARTHEST = 1e4  # in deviations
_NUDGE = 1e-5  # in deviations: the step that measures a feature's slope
_LOG_WEIGHTS = -8, 7
_SETTLED = 0.02  # a step that gains less ends the tuning


class Pulls(NamedTuple):
    """How the prototypes pull the rows. All but the last are by prototype and row."""

    distances: Floats
    shares: Floats  # of the total pull
    own_shares: Floats  # of the pull of the row's own class
    errors: Floats  # each row's log loss


class Trial:
    """A design on some rows."""

    def __init__(self, cases: Cases, design: Design) -> None:
        self.cases, self.design, data = cases, design, cases.data
        self.counts = data.counts.astype(np.float32)
        self._own = design.codes[:, None] == data.y
        self._numeric = np.array(list(map(cases.is_numeric, design.leaves)))
        self._columns = cases.numeric_columns(design)
        self._scales = cases.scales(self._columns)
        self._leaves = [leaf for leaf in design.leaves if cases.is_numeric(leaf)]
        self._programs = [is_bracket(leaf[0]) and compile_tree(leaf[1:]) for leaf in self._leaves]
        self._spreads = np.array(list(map(cases.spreads.of, self._leaves)), float)[:, None]
        Z = np.array([values_of(leaf, data.X) for leaf in self._leaves]).reshape(-1, len(data))
        self._origins = np.sort(Z[:, :15], axis=1)[:, [min(7, len(data) // 2)]]
        Z = self._scaled(Z).astype(np.float32)

        # A leaf of categories has a line of mismatches for each value that some prototype has.
        mismatches, holders, owners = [], [], []
        for place in np.flatnonzero(~self._numeric):
            leaf = design.leaves[place]
            for value in np.unique(own := values_of(leaf, design.rows)):
                mismatches.append(values_of(leaf, data.X) != value)
                holders.append((own == value) / cases.spreads.of(leaf) ** 2)
                owners.append(place)
        self._holders = np.reshape(holders, (-1, len(design.codes)))
        self._terms = np.vstack([Z**2, Z, np.ones(len(data)), *mismatches], dtype=np.float32)
        numeric = np.flatnonzero(self._numeric)
        self._owners = np.array([*numeric, *numeric, *numeric, *owners], int)
        count = len(numeric)  # the constant parts of all numeric leaves share the line of ones
        self._lines = np.r_[
            : 2 * count, [2 * count] * count, 2 * count + 1 : len(self._terms)
        ].astype(int)
        self._gather = np.eye(len(self._terms))[:, self._lines]

    def _scaled(self, values: Floats) -> Floats:
        return np.asarray(((values - self._origins) / self._spreads).clip(-_FARTHEST, _FARTHEST))

    def _centres(self, values: Floats) -> tuple[Floats, Floats]:
        """The prototypes' scaled leaves, by leaf; and their slopes, by leaf and scaled column."""
        count = len(self._columns)
        nudges = np.eye(count, count + 1, 1) * _NUDGE * self._scales[:, None]
        points = dict(zip(self._columns, values.T[:, None] + nudges[..., None], strict=True))
        found = np.empty((len(self._leaves), count + 1, len(values)))
        for line, leaf, program in zip(found, self._leaves, self._programs, strict=True):
            if program:
                line[:] = finite(run(program, lambda column, _: points[column], line.shape))
            else:
                line[:] = points[leaf[0].index]
        slopes = (found[:, 1:] - found[:, :1]) / (_NUDGE * self._spreads[..., None])
        return self._scaled(found[:, 0]), slopes.clip(-_FARTHEST, _FARTHEST)

    def _factors(self, weights: Floats, centres: Floats) -> Floats:
        """By line and prototype, what multiplies the rows' terms: (z - c)² is z² - 2cz + c²."""
        factors = np.concatenate([np.ones_like(centres), -2 * centres, centres**2, self._holders])
        return np.asarray(factors * weights[self._owners, None] ** 2)

    def _pulls(self, factors: Floats, biases: Floats) -> Pulls:
        distances = (self._gather @ factors).T.astype(np.float32) @ self._terms
        np.sqrt(np.abs(distances, out=distances) + np.float32(_SMOOTHING), out=distances)
        pulls = biases[:, None].astype(np.float32) - distances
        pulls -= pulls.max(axis=0)
        np.exp(np.maximum(pulls, _LEAST_LOGIT, out=pulls), out=pulls)
        own = pulls * self._own
        totals, own_totals = pulls.sum(axis=0), own.sum(axis=0)
        pulls /= totals
        own /= own_totals
        return Pulls(distances, pulls, own, np.log(totals / own_totals))

    def pulls_with(self, weights: Floats) -> Pulls:
        return self._pulls(self._factors(weights, self._first_centres[0]), self.design.biases)

    @cached_property
    def _first_centres(self) -> tuple[Floats, Floats]:
        return self._centres(self.design.rows[:, self._columns])

    @cached_property
    def pulls(self) -> Pulls:
        return self.pulls_with(self.design.weights)

    def loss(self, pulls: Pulls) -> float:
        return float(pulls.errors @ self.cases.data.counts)

    def slopes(self, pulls: Pulls) -> Floats:
        """Of the log loss in each distance, by prototype and row."""
        return np.asarray((pulls.own_shares - pulls.shares) * self.counts)

    @cached_property
    def members(self) -> Floats:
        """By prototype and row, how much of the row it stands for."""
        return np.asarray(self.pulls.own_shares * self.cases.data.counts)

    @cached_property
    def _anchors(self) -> Floats:
        numbers = [[self.cases.pset.variables[column]] for column in self._columns]
        return self.cases.typical(numbers, self.members)[:, self._columns]

    @cached_property
    def _stiffness(self) -> Floats:
        return np.asarray(_STRAYING_COST + _STRAYING_ROW * self.members.sum(axis=1, keepdims=True))

    def _penalty(self, weights: Floats, biases: Floats, strayed: Floats) -> float:
        straying = (self._stiffness * strayed**2).sum()
        return float(
            _WEIGHT_COST * (weights**_POWER).sum() + _BIAS_COST * biases @ biases + straying
        )

    @cached_property
    def cost(self) -> float:
        """The log loss, with the costs of steep weights and of prototypes that are not typical."""
        design = self.design
        strayed = (design.rows[:, self._columns] - self._anchors) / self._scales
        return self.loss(self.pulls) + self._penalty(design.weights, design.biases, strayed)

    def cost_and_gradient(self, numbers: Floats) -> tuple[float, Floats]:
        """In the logarithms of the weights, the biases, and the scaled steps from the anchors."""
        weights, biases, strayed = self._unpacked(numbers)
        centres, jacobian = self._centres(self._anchors + strayed * self._scales)
        factors = self._factors(weights, centres)
        pulls = self._pulls(factors, biases)
        slopes = self.slopes(pulls)
        by_bias = 2 * _BIAS_COST * biases - slopes.sum(axis=1)
        slopes /= pulls.distances
        sums = (self._terms @ slopes.T)[self._lines]
        by_weight = np.bincount(self._owners, (factors * sums).sum(axis=1))
        by_weight += _WEIGHT_COST * _POWER * weights**_POWER
        _, firsts, zeroths = sums[: 3 * len(centres)].reshape(3, *centres.shape)
        by_centre = weights[self._numeric, None] ** 2 * (centres * zeroths - firsts)
        by_step = np.einsum("lp,lcp->pc", by_centre, jacobian) + 2 * self._stiffness * strayed
        cost = self.loss(pulls) + self._penalty(weights, biases, strayed)
        return cost, np.concatenate([by_weight, by_bias, by_step.ravel()])

    def _unpacked(self, numbers: Floats) -> tuple[Floats, Floats, Floats]:
        leaves, count = len(self.design.leaves), len(self.design.codes)
        strayed = numbers[leaves + count :].reshape(count, len(self._columns))
        return np.exp(numbers[:leaves]), numbers[leaves : leaves + count], strayed

    def _packed(self, log_weights: Floats | float, biases: Floats | float, rows: Floats) -> Floats:
        strayed = (rows[..., self._columns] - self._anchors) / self._scales
        log_weights = np.broadcast_to(log_weights, len(self.design.leaves))
        return np.r_[log_weights, np.broadcast_to(biases, len(strayed)), strayed.ravel()]

    def _units(self) -> Floats:
        """Steps of about equal effect in each number, without which tuning takes far longer."""
        design, pulls = self.design, self.pulls
        doubt = (
            pulls.shares * np.abs(pulls.own_shares - pulls.shares) + 1e-3 * pulls.shares
        ) @ self.counts
        steepness = np.einsum(
            "l,lcp->pc", design.weights[self._numeric] ** 2, self._first_centres[1] ** 2
        )
        parts = design.weights**2 / (design.weights @ design.weights)
        by_step = doubt[:, None] * steepness * np.sqrt(parts.max()) / 2 + 2 * self._stiffness
        curvatures = np.r_[doubt.sum() * parts + 1, doubt + 0.3, by_step.ravel()]
        return np.asarray(curvatures**-0.5)

    def tuned(self, steps: int, check_time: Callable[[], None], moves_rows: bool = True) -> Design:
        """The design after at most so many steps of L-BFGS. Prototypes keep to the rows' range."""
        design = self.design
        least, greatest = self.cases.bounds if moves_rows else (design.rows, design.rows)
        lows = self._packed(_LOG_WEIGHTS[0], -np.inf, least)
        highs = self._packed(_LOG_WEIGHTS[1], np.inf, greatest)
        first = self._packed(np.log(design.weights), design.biases, design.rows).clip(lows, highs)
        units = self._units()

        def in_units(numbers: Floats) -> tuple[float, Floats]:
            check_time()
            cost, gradient = self.cost_and_gradient(numbers * units)
            return cost, gradient * units

        options = {"maxfun": steps, "maxiter": steps, "ftol": _SETTLED / max(self.cost, 20) / 2}
        with np.errstate(all="ignore"):
            bounds = Bounds(lows / units, highs / units)
            found = minimize(
                in_units, first / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
        weights, biases, strayed = self._unpacked(found.x * units)
        rows = design.rows.copy()
        if moves_rows:
            rows[:, self._columns] = self._anchors + strayed * self._scales
        return replace(design, weights=weights, biases=biases, rows=rows)
