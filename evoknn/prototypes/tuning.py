"""Judge a design by its log loss, and tune its numbers by the gradient.

The squared distances from all prototypes to all rows are one product of matrices, and so are the
slopes. A step therefore costs little, and every new formula can be tuned before it is judged.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from ..common import Floats
from ..expression.features import finite, is_bracket
from ..expression.program import compile_tree, run
from .design import Cases, Design, values_of

# Costs are in nats, as is the log loss summed over the rows.
_WEIGHT_COST, _BIAS_COST = 0.12, 0.03  # of a square
_STEEP = 25  # past this square a weight's cost grows only slowly, so that a sharp law can be sharp
# Of a prototype that lies one deviation from the mean of its rows, and for each of those rows.
_STRAYING_COST, _STRAYING_ROW = 0.5, 0.02
_SMOOTHING = 1e-3  # added to a squared distance, whose root has no slope at 0
_LEAST_LOGIT = -60  # single precision holds its exponential
_FARTHEST = 1e4  # in deviations
_NUDGE = 1e-5  # in deviations: the step that measures a feature's slope
_LOG_WEIGHTS = -8, 7
_BLOCK_PAIRS = 2**16  # of a row and a prototype: their arrays stay in the cache
_SETTLED = 0.02  # a step that gains less ends the tuning


class Pulls(NamedTuple):
    """How the prototypes pull the rows. All but the last are by prototype and row."""

    distances: Floats
    shares: Floats  # of the total pull
    own_shares: Floats  # of the pull of the row's own class
    errors: Floats  # each row's log loss


class _Squares:
    """The squared distances as a product: factors of the prototypes, times `terms` of the rows.

    For a leaf of numbers, (z - c)² is z² - 2cz + c². A leaf of categories has a line of mismatches
    for each value that some prototype has, and a cycle a line of squared differences. The last
    line of `terms` is all ones.
    """

    def __init__(self, cases: Cases, design: Design) -> None:
        X, numeric = (
            cases.data.X,
            [p for p, leaf in enumerate(design.leaves) if cases.is_numeric(leaf)],
        )
        self.numeric, self.leaves = numeric, [design.leaves[place] for place in numeric]
        self.columns = cases.numeric_columns(design)
        self.scales = cases.scales(self.columns)
        self.programs = [is_bracket(leaf[0]) and compile_tree(leaf[1:]) for leaf in self.leaves]
        self.spreads = np.array(list(map(cases.spreads.of, self.leaves)), float)[:, None]
        Z = np.array([values_of(leaf, X) for leaf in self.leaves]).reshape(-1, len(X))
        # Single precision needs the origin among the rows, and not at an outlier.
        self.origins = np.sort(Z[:, :15], axis=1)[:, [min(7, len(X) // 2)]]
        Z = self._scaled(Z).astype(np.float32)

        mismatches, holders, self.owners = [], [], 2 * numeric  # the leaf of each line
        for place, leaf in enumerate(design.leaves):
            for value in () if place in numeric else np.unique(values_of(leaf, design.rows)):
                mismatches.append(cases.apart(leaf[0].index, np.array(value)) ** 2)
                holders.append(
                    (values_of(leaf, design.rows) == value) / cases.spreads.of(leaf) ** 2
                )
                self.owners.append(place)
        self.holders = np.reshape(holders, (-1, len(design.codes)))
        self.terms = np.vstack([Z**2, Z, *mismatches, np.ones(len(X))], dtype=np.float32)

    def _scaled(self, values: Floats) -> Floats:
        return np.asarray(((values - self.origins) / self.spreads).clip(-_FARTHEST, _FARTHEST))

    def centres(self, values: Floats) -> tuple[Floats, Floats]:
        """From the prototypes' numbers, their scaled leaves; and the slopes of those by column."""
        count = len(self.columns)
        nudges = np.eye(count, count + 1, 1) * _NUDGE * self.scales[:, None]
        points = dict(zip(self.columns, values.T[:, None] + nudges[..., None], strict=True))
        found = np.empty((len(self.leaves), count + 1, len(values)))
        for line, leaf, program in zip(found, self.leaves, self.programs, strict=True):
            if program:
                line[:] = finite(run(program, lambda column, _: points[column], line.shape))
            else:
                line[:] = points[leaf[0].index]
        slopes = (found[:, 1:] - found[:, :1]) / (_NUDGE * self.spreads[..., None])
        return self._scaled(found[:, 0]), slopes.clip(-_FARTHEST, _FARTHEST)

    def factors(self, weights: Floats, centres: Floats) -> Floats:
        """By line and prototype."""
        lines = np.concatenate([np.ones_like(centres), -2 * centres, self.holders])
        constants = weights[self.numeric] ** 2 @ centres**2 + _SMOOTHING
        return np.vstack([lines * weights[self.owners, None] ** 2, constants])

    def gradient(self, weights: Floats, centres: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Slopes in the weights' logarithms and the centres, given twice those in the factors."""
        by_line = (self.factors(weights, centres) * sums)[:-1].sum(axis=1)
        by_weight = np.bincount(self.owners, by_line).astype(float)
        by_weight[self.numeric] += weights[self.numeric] ** 2 * (centres**2 @ sums[-1])
        firsts = sums[len(centres) : 2 * len(centres)]
        return by_weight, weights[self.numeric, None] ** 2 * (centres * sums[-1] - firsts)


class Trial:
    """A design on some rows."""

    def __init__(self, cases: Cases, design: Design) -> None:
        self.cases, self.design, self.counts = cases, design, cases.data.counts.astype(np.float32)
        self._own = (design.codes[:, None] == cases.data.y).astype(np.float32)
        self._squares = _Squares(cases, design)
        self._columns, self._scales = self._squares.columns, self._squares.scales

    def _pulls(self, factors: Floats, biases: Floats, rows: slice = slice(None)) -> Pulls:
        distances: Any = factors.T.astype(np.float32) @ self._squares.terms[:, rows]
        np.sqrt(np.abs(distances, out=distances), out=distances)
        pulls = biases[:, None].astype(np.float32) - distances
        pulls -= pulls.max(axis=0)
        np.exp(np.maximum(pulls, _LEAST_LOGIT, out=pulls), out=pulls)
        own = pulls * self._own[:, rows]
        totals, own_totals = pulls.sum(axis=0), own.sum(axis=0)
        pulls /= totals
        own /= own_totals
        return Pulls(distances, pulls, own, np.log(totals / own_totals))

    def pulls_with(self, weights: Floats) -> Pulls:
        return self._pulls(
            self._squares.factors(weights, self._first_centres[0]), self.design.biases
        )

    def pulls_if_shrunk(self, factor: float, flat_biases: Floats) -> Pulls:
        """With all distances times a factor, and the biases as far towards those of no distance."""
        factors = self._squares.factors(factor * self.design.weights, self._first_centres[0])
        return self._pulls(factors, factor * self.design.biases + (1 - factor) * flat_biases)

    @cached_property
    def _first_centres(self) -> tuple[Floats, Floats]:
        return self._squares.centres(self.design.rows[:, self._columns])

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
        steepness = _STEEP * np.log1p(weights**2 / _STEEP).sum()
        return float(_WEIGHT_COST * steepness + _BIAS_COST * biases @ biases + straying)

    @cached_property
    def cost(self) -> float:
        """The log loss, with the costs of steep weights and of prototypes that are not typical."""
        design = self.design
        strayed = (design.rows[:, self._columns] - self._anchors) / self._scales
        return self.loss(self.pulls) + self._penalty(design.weights, design.biases, strayed)

    def cost_and_gradient(self, numbers: Floats) -> tuple[float, Floats]:
        """In the logarithms of the weights, the biases, and the scaled steps from the anchors."""
        weights, biases, strayed = self._unpacked(numbers)
        centres, jacobian = self._squares.centres(self._anchors + strayed * self._scales)
        factors = self._squares.factors(weights, centres)
        cost, by_bias = self._penalty(weights, biases, strayed), 2 * _BIAS_COST * biases
        sums, step = np.zeros(factors.shape), 1 + _BLOCK_PAIRS // len(biases)
        for rows in (slice(start, start + step) for start in range(0, len(self.counts), step)):
            distances, shares, slopes, errors = self._pulls(factors, biases, rows)
            cost += float(errors @ self.cases.data.counts[rows])
            slopes -= shares
            by_bias -= slopes @ self.counts[rows]
            slopes /= distances
            sums += (self._squares.terms[:, rows] * self.counts[rows]) @ slopes.T
        by_weight, by_centre = self._squares.gradient(weights, centres, sums)
        by_weight += 2 * _WEIGHT_COST * weights**2 / (1 + weights**2 / _STEEP)
        by_step = np.einsum("lp,lcp->pc", by_centre, jacobian) + 2 * self._stiffness * strayed
        return cost, np.concatenate([by_weight, by_bias, by_step.ravel()])

    def _unpacked(self, numbers: Floats) -> tuple[Floats, Floats, Floats]:
        leaves, count = len(self.design.leaves), len(self.design.codes)
        strayed = numbers[leaves + count :].reshape(count, len(self._columns))
        return np.exp(numbers[:leaves]), numbers[leaves : leaves + count], strayed

    def _packed(self, log_weights: Floats | float, biases: Floats | float, rows: Floats) -> Floats:
        strayed = (rows[..., self._columns] - self._anchors) / self._scales
        log_weights = np.broadcast_to(log_weights, len(self.design.leaves))
        return np.concatenate([log_weights, np.broadcast_to(biases, len(strayed)), strayed.ravel()])

    def _units(self) -> Floats:
        """Steps of about equal effect in each number, without which tuning takes far longer."""
        squares, pulls = self.design.weights**2, self.pulls
        doubt = (pulls.shares * (np.abs(pulls.own_shares - pulls.shares) + 1e-3)) @ self.counts
        steepness = np.einsum(
            "l,lcp->pc", squares[self._squares.numeric], self._first_centres[1] ** 2
        )
        parts = squares / squares.sum()
        by_step = doubt[:, None] * steepness * np.sqrt(parts.max()) / 2 + 2 * self._stiffness
        curvatures = np.r_[doubt.sum() * parts + 1, doubt + 0.3, by_step.ravel()]
        return np.asarray(curvatures**-0.5)

    def tuned(
        self, steps: int, check_time: Callable[[], None], biases_only: bool = False
    ) -> Design:
        """The design after at most so many steps of L-BFGS. Prototypes keep to the rows' range."""
        design, logs = self.design, np.log(self.design.weights)
        ends: Sequence[Any] = [logs] * 2 if biases_only else _LOG_WEIGHTS
        corners = np.array([design.rows] * 2) if biases_only else self.cases.bounds
        lows, highs = map(self._packed, ends, (-np.inf, np.inf), corners)
        first = self._packed(logs, design.biases, design.rows).clip(lows, highs)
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
        if biases_only:
            return replace(design, biases=biases)
        rows = design.rows.copy()
        rows[:, self._columns] = self._anchors + strayed * self._scales
        return replace(design, weights=weights, biases=biases, rows=rows)
