"""Turn a combiner's output into a probability, and choose the threshold that the user asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..common import Floats, Mask, check_number

_MARGIN = 1e-9  # keeps a probability off 0.5, where argmax would not follow the threshold
_LEAST = 1e-15  # and this keeps it off 0 and 1, to which a steep sigmoid would round


@dataclass(frozen=True)
class Calibration:
    """`p = sigmoid(slope * (asinh(output / scale) - centre))`, which rises with the output.

    asinh is nearly a straight line over ordinary outputs, and tames the huge ones that division
    and `exp` can give.
    """

    scale: float
    slope: float
    centre: float

    @classmethod
    def fit(cls, output: Floats, positive: Mask, counts: Floats, prevalence: float) -> Self:
        """Platt's method, whose softened targets keep the slope finite on separable classes.

        `prevalence` is the share of positives in the table that these rows were drawn from.
        """
        counts = counts / min(counts.mean(), 1)  # weights that add up to 1 still stand for rows
        used = output != 0
        scale = 4 * _median(np.abs(output[used]), counts[used]) if used.any() else 1.0
        x, ones, zeros = np.arcsinh(output / scale), counts @ positive, counts @ ~positive
        targets = np.where(positive, (ones + 1) / (ones + 2), 1 / (zeros + 2))

        def loss(line: Floats) -> tuple[float, Floats]:
            logits = line[0] * x + line[1]
            errors = counts * (expit(logits) - targets)
            total = (counts * np.logaddexp(0, logits)).sum() - (counts * targets) @ logits
            return float(total), np.array([errors @ x, errors.sum()])

        slope, intercept = minimize(loss, [1, 0], jac=True, bounds=[(0.01, None), (None, None)]).x
        intercept += logit(prevalence) - logit(ones / (ones + zeros))
        return cls(scale, float(slope), float(-intercept / slope))

    @property
    def threshold(self) -> float:
        """The output at which the probability is 0.5."""
        return self.scale * float(np.sinh(np.clip(self.centre, -300, 300)))

    def centred_on(self, threshold: float) -> Self:
        return replace(self, centre=float(np.arcsinh(threshold / self.scale)))

    def __call__(self, output: Floats) -> Floats:
        """The probability, which is above 0.5 just where the output reaches the threshold."""
        excess = np.arcsinh(output / self.scale) - self.centre
        margin = np.where(excess >= 0, _MARGIN, -_MARGIN)
        return np.asarray(_LEAST + (1 - 2 * _LEAST) * expit(self.slope * excess + margin))


def _median(values: Floats, counts: Floats) -> float:
    order = np.argsort(values)
    running = counts[order].cumsum()
    middle = [running.searchsorted(running[-1] / 2), running.searchsorted(running[-1] / 2, "right")]
    return float(values[order[middle]].mean())


# From FPR, TPR and the share of positive rows, the keys by which to sort points, best first.
Preference: TypeAlias = Callable[[Floats, Floats, float], tuple[Any, ...]]


def youden(fpr: Floats, tpr: Floats, prevalence: float) -> tuple[Any, ...]:
    return (fpr - tpr,)


def preference(
    max_fpr: float | None, min_sensitivity: float | None, costs: tuple[float, float] | None
) -> Preference | None:
    """The one trade-off that is given, if any."""
    if sum(wish is not None for wish in (max_fpr, min_sensitivity, costs)) > 1:
        raise ValueError("Give at most one of max_fpr, min_sensitivity and costs.")
    if max_fpr is not None:
        check_number("max_fpr", max_fpr, 0, 1)
        return lambda fpr, tpr, _: (fpr > max_fpr, -tpr, fpr)
    if min_sensitivity is not None:
        check_number("min_sensitivity", min_sensitivity, 0, 1)
        return lambda fpr, tpr, _: (tpr < min_sensitivity, fpr, -tpr)
    if costs is None:
        return None
    if np.shape(costs) != (2,):
        raise ValueError(
            f"costs must be (of a false positive, of a false negative), not {costs!r}."
        )
    for cost in costs:
        check_number("Each of costs", cost, 0, 1e300)
    if not any(costs):
        raise ValueError("At least one of costs must be above 0.")
    return lambda fpr, tpr, share: (
        costs[0] * fpr * (1 - share) + costs[1] * (1 - tpr) * share,
        fpr - tpr,
    )


def choose(points: Floats, prevalence: float, prefer: Preference) -> int:
    """The index of the best of the (FPR, TPR) `points`."""
    return int(np.lexsort(prefer(points[:, 0], points[:, 1], prevalence)[::-1])[0])
