"""The one loss: minus the log likelihood of held-out rows, in nats."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...common import Floats, Integers
from ...training import TrainingSet
from ..metric import Gradient

_LOG_SHARPNESSES = math.log(1 / 16), math.log(128)
_NEWTON_STEPS, _SETTLED = 12, 0.05  # a step so short leaves an error of about its square
_LEAST_EXPONENT = -60  # products of tinier numbers would be subnormal, and so slow
_LEAST_ERROR = 1e-12  # of a numeric target's variance; below it there is only rounding


class Reading(ABC):
    """What a rule makes of some rows' distances. Its arrays are by output and row.

    For a number, the one line of `scores` is the prediction. For classes, a probability is
    `softmax_share * softmax(beta * scores) + votes`. Held-out rows set the sharpness beta.
    """

    scores: Floats
    softmax_share: Floats | float = 1.0
    votes: Floats | float = 0.0
    usual_beta = 1.0  # the centre of a weak prior, which matters where no row is wrong

    @abstractmethod
    def gradient(self, by_score: Floats) -> Gradient:
        """Carry a loss's slopes in the scores of the training rows back to their distances."""

    @cached_property
    def _margins(self) -> Floats:
        least = _LEAST_EXPONENT / math.exp(_LOG_SHARPNESSES[0])
        return np.asarray(np.maximum(self.scores - self.scores.max(axis=0), least))

    def support(self, beta: float) -> Floats:
        """The softmax before it is divided by its sum."""
        return np.asarray(np.exp(np.maximum(beta * self._margins, _LEAST_EXPONENT)))

    def proba(self, beta: float) -> Floats:
        """By row and class."""
        support = self.support(beta)
        return np.asarray((self.softmax_share * support / support.sum(axis=0) + self.votes).T)

    def fit_beta(self, data: TrainingSet) -> float:
        """The sharpness with the least loss on these rows, by Newton's method in its logarithm."""
        own, margins, doubt = (data.y, np.arange(len(data))), self._margins, doubt_of(data)
        votes = np.broadcast_to(self.votes, margins.shape)[own]
        floors, share = with_doubt(votes, doubt, len(margins)), (1 - doubt) * self.softmax_share
        log_beta = usual = math.log(self.usual_beta)
        own_margins, limit, before = margins[own], 1.0, 0.0
        for _ in range(_NEWTON_STEPS):
            support = self.support(beta := math.exp(log_beta))
            totals = support.sum(axis=0)
            parts = share * support[own] / totals
            parts /= parts + floors  # of each row's probability, that which the sharpness moves
            means = (support := support * margins).sum(axis=0) / totals
            variances = np.einsum("cr,cr->r", support, margins) / totals - means**2
            leads, weights = own_margins - means, data.loss_weights * parts
            slope = -beta * float(weights @ leads)
            bend = beta**2 * float(weights @ (variances - (1 - parts) * leads**2)) + slope
            step = (usual - log_beta - slope) / (max(bend, 0) + 1)
            limit /= 1 + (step * before < 0)  # or it could leap to and fro
            before = min(max(step, -limit), limit)
            log_beta = min(max(log_beta + before, _LOG_SHARPNESSES[0]), _LOG_SHARPNESSES[1])
            if abs(step) < _SETTLED or log_beta in _LOG_SHARPNESSES:
                break
        return math.exp(log_beta)

    def winners(self, beta: Callable[[], float]) -> Integers:
        """Each row's class. The sharpness is asked for only if it matters."""
        by_class = self.proba(beta()).T if np.any(self.votes) else self.scores
        return np.asarray(by_class.argmax(axis=0))


def doubt_of(data: TrainingSet) -> float:
    """The share of each prediction that is spread evenly, as in Laplace's rule of succession."""
    return 1 / (data.effective_size + 1)


def with_doubt(proba: Floats, doubt: float, classes: int) -> Floats:
    return np.asarray((1 - doubt) * proba + doubt / classes)


def _surprise(own_proba: Floats, data: TrainingSet) -> Floats:
    return np.asarray(-np.log(with_doubt(own_proba, doubt_of(data), data.n_outputs)))


def loss_of(outputs: Floats, data: TrainingSet) -> tuple[float, Floats]:
    """The loss of predictions by row and output, and its gradient in them.

    A number's errors are taken as normal, of the variance that they have. Its loss is counted from
    that of guessing the mean.
    """
    if data.classes is not None:
        own, gradient, doubt = (np.arange(len(data)), data.y), 0 * outputs, doubt_of(data)
        surprises = _surprise(outputs[own], data)
        gradient[own] = -data.loss_weights * (1 - doubt) * np.exp(surprises)
        return float(data.loss_weights @ surprises), gradient
    misses = (outputs[:, 0] - data.y) / data.deviation
    error = data.loss_weights @ misses**2 / data.effective_size + _LEAST_ERROR
    gradient = (data.loss_weights * misses / error / data.deviation)[:, None]
    return data.effective_size / 2 * math.log(error), gradient


def as_score(nats: float, data: TrainingSet) -> float:
    """A loss on a familiar scale: the geometric mean of the true class's probability, or R²."""
    each = min(nats / data.effective_size, 300)
    return math.exp(-each) if data.classes is not None else 1 - math.exp(2 * each)


@dataclass(frozen=True, eq=False)
class Assessment:
    """How well a reading predicts the rows that it held out. Each part is computed on request."""

    reading: Reading
    data: TrainingSet

    @cached_property
    def beta(self) -> float:
        return self.reading.fit_beta(self.data)

    @cached_property
    def outputs(self) -> Floats:
        """By row, a probability for each class, or one number."""
        return self.reading.scores.T if self.data.classes is None else self.reading.proba(self.beta)

    @cached_property
    def winners(self) -> Integers:
        return self.reading.winners(lambda: self.beta)

    @cached_property
    def _loss(self) -> tuple[float, Floats]:
        return loss_of(self.outputs, self.data)

    @property
    def loss(self) -> float:
        return self._loss[0]

    @cached_property
    def errors(self) -> Floats:
        """By row, half the Brier score; or the squared error over the target's variance."""
        misses = self.outputs - self.data.outputs
        if self.data.classes is None:
            return np.asarray((misses[:, 0] / self.data.deviation) ** 2)
        return np.asarray((misses**2).sum(axis=1) / 2)

    def gradient(self, by_output: Any = None) -> Gradient:
        """That of the loss in the distances; or of another loss, given its slopes `by_output`."""
        return self.reading.gradient(self.by_score(by_output))

    def by_score(self, by_output: Any = None) -> Floats:
        """The same, carried back only as far as the reading's scores."""
        slopes = (self._loss[1] if by_output is None else by_output).T
        if self.data.classes is not None:
            shares = self.reading.support(self.beta)
            shares /= shares.sum(axis=0)
            slopes = slopes - (slopes * shares).sum(axis=0)
            slopes *= self.beta * self.reading.softmax_share * shares
        return np.asarray(slopes)
