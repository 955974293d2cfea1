"""Kernel ridge regression, with the predictions that rows get when they are held out.

The model is `level + similarities @ coefficients`. The level is free, and the ridge holds the
coefficients back. A formula's kernel may have negative eigenvalues, and then no ridge could: so
the penalty uses their absolute values.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from ...common import Floats, Integers
from ...training import TrainingSet

_FOLDS = 5
_BLOCK_ROWS = 512
_SMALL_TRIANGLE = 48
_JITTER = 1e-10  # of a matrix's diagonal, so that equal centres leave it invertible


class Solution(NamedTuple):
    level: Floats  # by output
    coefficients: Floats  # by centre and output

    def predict(self, similarities: Floats) -> Floats:
        # einsum sums each row alike, however many there are, so equal rows stay equal.
        by_output = np.ascontiguousarray(self.coefficients.T)
        return np.asarray(self.level + np.einsum("ij,kj->ik", similarities, by_output))


class Ridge:
    """A regression in which every row is a centre. One inverse also holds out each row or group.

    With A the inverse of `kernel + ridge`, less the part that the level explains, the residuals
    are `ridge * A @ y`. Without a group, its own grow by the inverse of its block of `ridge * A`.
    """

    def __init__(self, kernel: Floats, data: TrainingSet, ridge: float) -> None:
        """The inverse has the precision of the kernel."""
        self.data, self.ridge, self.roots = data, ridge, np.sqrt(data.counts)[:, None]
        roots = self.roots.astype(kernel.dtype)
        held = kernel.copy() if data.weights is None else kernel * roots * roots.T
        held.flat[:: len(held) + 1] += ridge
        inverse, self.is_definite = _inverse(held, ridge)
        to_level, self.outputs = inverse @ roots, self.roots * data.outputs
        size = float(np.sum(roots * to_level))
        mean = np.average(data.outputs, axis=0, weights=data.weights)
        centred = self.outputs - self.roots * mean
        self.scale = float(np.abs(centred).max()) or 1.0  # single precision has a narrow range
        centred = (centred / self.scale).astype(held.dtype)
        self.level = mean + self.scale * (to_level.T @ centred / size)[0].astype(float)
        inverse -= to_level * (to_level.T / size)
        self.inverse, self.pulls = inverse, self.scale * (inverse @ centred).astype(float)
        # The share of each row that is held out.
        self.leaving = 1 - (0 if data.spare is None else data.spare) / data.counts

    @property
    def solution(self) -> Solution:
        return Solution(self.level, self.roots * self.pulls)

    @cached_property
    def _sets(self) -> list[tuple[Integers, Floats, Floats]]:
        """For the groups of each size: their rows, blocks of A, and what shrinks residuals."""
        found: list[tuple[Integers, Any, Any]] = []
        for rows in self.data.held_out_sets:
            unit, leaving = np.eye(rows.shape[1]), self.leaving[rows][:, None]
            block = self.inverse.take(rows[:, :, None] * len(self.inverse) + rows[:, None])
            shrinking = (1 + _JITTER) * unit - (unit - self.ridge * block.astype(float)) * leaving
            found.append((rows, block, shrinking))
        return found

    @cached_property
    def _residuals(self) -> Floats:
        residuals: Floats = self.ridge * self.pulls
        for rows, _, shrinking in self._sets:
            residuals[rows] = np.linalg.solve(shrinking, residuals[rows])
        return residuals

    @property
    def held_out(self) -> Floats:
        """By row and output, the prediction from the rows that are not held out with it."""
        return np.asarray((self.outputs - self._residuals) / self.roots)

    def gradient(self, by_prediction: Floats) -> tuple[Floats, float]:
        """From slopes in `held_out`, those in the kernel and in the logarithm of the ridge.

        By the chain rule the slope in the hat matrix is S, and that in the kernel ridge * A S A.
        A group's block of S has no more rank than there are outputs, so it stays in two factors.
        """
        inverse, kind, pulls = self.inverse, self.inverse.dtype, self.pulls / self.scale
        slopes = by_prediction * (-self.scale / self.roots)
        left = self._residuals * self.leaving[:, None] / self.scale
        firsts, seconds, trace = list[Floats](), list[Floats](), 0.0
        for rows, block, shrinking in self._sets:
            slopes[rows] = own = np.linalg.solve(shrinking.swapaxes(1, 2), slopes[rows])
            trace += np.sum(own * (block @ left[rows]))
            lines, theirs = inverse[rows], left[rows].swapaxes(1, 2)
            if own.shape[2] < own.shape[1]:
                firsts.extend(own.swapaxes(1, 2).astype(kind) @ lines)
                seconds.extend(theirs.astype(kind) @ lines)
            else:
                firsts.extend(lines)
                seconds.extend((own @ theirs).astype(kind) @ lines)
        first = np.concatenate([*firsts, slopes.T.astype(kind) @ inverse])
        by_kernel = first.T @ (self.ridge * np.concatenate([*seconds, -pulls.T], dtype=kind))
        by_ridge = self.ridge * (by_kernel.trace() - trace + np.sum(slopes * pulls))
        if self.data.weights is not None:
            by_kernel *= (roots := self.roots.astype(kind)) * roots.T
        return by_kernel, float(by_ridge)


def _inverse(held: Floats, ridge: float) -> tuple[Floats, bool]:
    """The inverse of `kernel + ridge`, and whether the kernel seems positive definite."""
    factorise, square = lapack.get_lapack_funcs(("potrf", "lauum"), (held,))
    lower, failed = factorise(held.T, lower=True)
    if failed:
        return np.linalg.pinv(held.astype(float), hermitian=True).astype(held.dtype), False
    _invert_triangle(lower)
    half: Floats = square(lower, lower=True, overwrite_c=True)[0]
    inverse = np.add(half, half.T, out=held)
    inverse.flat[:: len(held) + 1] /= 2
    # With no negative eigenvalue, the inverse's diagonal is at most 1 / ridge.
    return inverse, bool(ridge * inverse.diagonal().max() < 1.01)


def _invert_triangle(lower: Floats) -> None:
    """Invert in place, by halves. On a few hundred rows, LAPACK's own takes three times as long."""
    if len(lower) <= _SMALL_TRIANGLE:
        lower[:] = lapack.get_lapack_funcs("trtri", (lower,))(lower, lower=True)[0]
        return
    half = len(lower) // 2
    first, last, corner = lower[:half, :half], lower[half:, half:], lower[half:, :half]
    _invert_triangle(first)
    _invert_triangle(last)
    corner[:] = -last @ corner @ first


def solve_exactly(kernel: Floats, data: TrainingSet, ridge: float) -> tuple[Solution, Floats]:
    """Every row is a centre. Also predict each from the rows that are not held out with it."""
    if (found := Ridge(kernel, data, ridge)).is_definite:
        return found.solution, found.held_out

    def solve(rows: Integers) -> Solution:
        roots, outputs = np.sqrt(data.counts[rows])[:, None], data.outputs[rows]
        values, vectors = np.linalg.eigh(kernel[np.ix_(rows, rows)] * roots * roots.T)
        factor = (vectors / np.sqrt(np.abs(values) + ridge)).T
        constant, whitened = factor @ roots, factor @ (roots * outputs)
        level, coefficients = constant.T @ whitened / np.sum(constant**2), 0 * data.outputs
        signed = np.sign(values)[:, None] * (whitened - constant * level)
        coefficients[rows] = roots * (factor.T @ signed)
        return Solution(level[0], coefficients)

    # The shortcut does not hold for absolute eigenvalues, so each fold is truly left out.
    folds, whole = folds_of(data, data.exclusions), solve(np.arange(len(data)))
    others = (np.flatnonzero(folds != fold) for fold in range(folds.max() + 1))
    by_fold = [solve(rows) if rows.size else whole for rows in others]
    return whole, out_of_fold(by_fold, folds, kernel)


def folds_of(data: TrainingSet, exclusions: Integers) -> Integers:
    """A few folds for rows with these `exclusions`: what is held out together, dealt in turn."""
    return np.asarray(
        np.unique(data.sets_of(data.exclusions)).searchsorted(data.sets_of(exclusions)) % _FOLDS
    )


def solve_on_centres(
    similarities: Callable[[Integers], Floats],
    centres: Integers,
    data: TrainingSet,
    ridge: float,
) -> tuple[Solution, list[Solution]]:
    """Only some rows are centres, but all are fitted. Also solve without each of `folds_of`.

    `similarities` gives those of some rows to the centres. The rows pass by in blocks, so time is
    linear in their number, and memory does not depend on it.
    """
    count, folds, mean = (
        len(centres) + 1,
        folds_of(data, data.exclusions),
        data.outputs.mean(axis=0),
    )
    outputs = data.outputs - mean
    gram = np.pad(ridge * _absolute(similarities(centres)), (1, 0))  # the level is free
    grams, sums = np.zeros((_FOLDS, count, count)), np.zeros((_FOLDS, count, outputs.shape[1]))
    for fold in range(_FOLDS):
        for rows in _blocks(np.flatnonzero(folds == fold)):
            roots = np.sqrt(data.counts[rows])[:, None]
            design = np.hstack([roots, roots * similarities(rows)])
            grams[fold] += design.T @ design
            sums[fold] += design.T @ (roots * outputs[rows])
        gram += grams[fold]
    total = sums.sum(axis=0)
    gram.flat[:: count + 1] += _JITTER * gram.diagonal().mean()

    def solution(gram: Floats, total: Floats) -> Solution:
        found = cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), total)
        return Solution(mean + found[0], found[1:])

    by_fold = [solution(gram - grams[fold], total - sums[fold]) for fold in range(_FOLDS)]
    return solution(gram, total), by_fold


def out_of_fold(by_fold: Sequence[Solution], folds: Integers, similarities: Floats) -> Floats:
    """Predict each row by the solution that was found without its fold."""
    scores = np.empty((len(folds), len(by_fold[0].level)))
    for fold, solution in enumerate(by_fold):
        scores[folds == fold] = solution.predict(similarities[folds == fold])
    return scores


def _blocks(rows: Integers) -> Iterator[Integers]:
    return (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))


def _absolute(kernel: Floats) -> Floats:
    """The matrix with the absolute values of its eigenvalues."""
    if not lapack.dpotrf(kernel + 1e-8 * np.eye(len(kernel)), overwrite_a=True)[1]:
        return kernel
    values, vectors = np.linalg.eigh(kernel)
    return np.asarray((vectors * np.abs(values)) @ vectors.T)
