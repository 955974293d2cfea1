"""Kernel ridge regression, with the predictions that rows get when they are held out.

The model is `level + similarities @ coefficients`. The level is free, and the ridge holds the
coefficients back. A formula's kernel may have negative eigenvalues, and then no ridge could: so
the penalty uses their absolute values.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from ..common import Floats, Integers
from ..training import TrainingSet

_FOLDS = 5
_BLOCK_ROWS = 512
_JITTER = 1e-10  # of a matrix's diagonal, so that equal centres leave it invertible


class Solution(NamedTuple):
    level: Floats  # by output
    coefficients: Floats  # by centre and output

    def predict(self, similarities: Floats) -> Floats:
        # einsum sums each row alike, however many there are, so equal rows stay equal.
        by_output = np.ascontiguousarray(self.coefficients.T)
        return np.asarray(self.level + np.einsum("ij,kj->ik", similarities, by_output))


def solve_exactly(
    kernel: Floats, outputs: Floats, data: TrainingSet, ridge: float
) -> tuple[Solution, Floats]:
    """Every row is a centre. Also predict each from the rows outside its group, by leave-one-out.

    Both come from a factor F of the inverse of `kernel + ridge`. Without a row, its residual grows
    by a factor that the diagonal of that inverse gives; and likewise a group's, by its block.
    """
    roots = np.sqrt(data.counts)[:, None]
    factor = _inverse_factor(kernel if data.weights is None else kernel * roots * roots.T, ridge)
    if factor is None:
        return _solve_indefinite(kernel, outputs, data, ridge)
    level, whitened, constant = _without_level(factor, roots, outputs)
    pulls, to_level = factor.T @ whitened, factor.T @ constant
    residuals = ridge * pulls
    if data.groups is None:
        unexplained = ridge * (np.einsum("ij,ij->j", factor, factor)[:, None] - to_level**2)
        leaving = 1 / data.observations[:, None]  # the share of the row that is held out
        residuals /= 1 - leaving + leaving * unexplained + _JITTER
    else:
        for rows in _members(data.groups):
            block = factor[:, rows].T @ factor[:, rows] - to_level[rows] * to_level[rows].T
            block = ridge * block + _JITTER * np.eye(len(rows))
            residuals[rows] = np.linalg.solve(block, residuals[rows])
    return Solution(level, roots * pulls), outputs - residuals / roots


def _inverse_factor(kernel: Floats, ridge: float) -> Floats | None:
    """F such that F.T @ F inverts `kernel + ridge`; None if the kernel is clearly indefinite."""
    held = kernel.copy()
    held.flat[:: len(held) + 1] += ridge
    lower, failed = lapack.dpotrf(held.T, lower=True, overwrite_a=True)
    if failed:
        return None
    factor: Floats = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
    # With no negative eigenvalue, the inverse's diagonal is at most 1 / ridge.
    return factor if ridge * np.einsum("ij,ij->j", factor, factor).max() < 1.01 else None


def _without_level(factor: Floats, roots: Floats, outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The best level; and as the factor maps them, the outputs less it, and a unit constant."""
    constant, whitened = factor @ roots, factor @ (roots * outputs)
    size = float(np.sum(constant**2))
    level = constant.T @ whitened / size
    return level[0], whitened - constant * level, constant / np.sqrt(size)


def _solve_indefinite(
    kernel: Floats, outputs: Floats, data: TrainingSet, ridge: float
) -> tuple[Solution, Floats]:
    """Leave-one-out's shortcut would flatter such a kernel, so each fold is truly left out."""

    def solve(rows: Integers) -> Solution:
        roots, coefficients = np.sqrt(data.counts[rows])[:, None], np.zeros(outputs.shape)
        values, vectors = np.linalg.eigh(kernel[np.ix_(rows, rows)] * roots * roots.T)
        factor = (vectors / np.sqrt(np.abs(values) + ridge)).T
        level, whitened, _ = _without_level(factor, roots, outputs[rows])
        coefficients[rows] = roots * (factor.T @ (np.sign(values)[:, None] * whitened))
        return Solution(level, coefficients)

    folds, whole = folds_of(data), solve(np.arange(len(data)))
    others = (np.flatnonzero(folds != fold) for fold in range(folds.max() + 1))
    by_fold = [solve(rows) if rows.size else whole for rows in others]
    return whole, out_of_fold(by_fold, folds, kernel)


def _members(ids: Integers) -> list[Integers]:
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)


def folds_of(data: TrainingSet) -> Integers:
    """Rows or whole groups, dealt out in turn."""
    return np.asarray(np.unique(data.group_ids, return_inverse=True)[1] % _FOLDS)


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
    count, folds, mean = len(centres) + 1, folds_of(data), data.outputs.mean(axis=0)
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
