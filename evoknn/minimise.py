"""A few steps of L-BFGS on a loss in nats."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from . import settings
from .common import Floats

# From some numbers, their loss, and a function for its gradient, which a failed step never needs.
Loss: TypeAlias = Callable[[Floats], tuple[float, Callable[[], Floats]]]

_LONGEST_STEP = 1.0  # in any one number; they are scaled so that this is a large change


def minimise(loss: Loss, numbers: Floats, steps: int) -> Floats:
    """The best numbers that so many more evaluations find. It stops sooner once little is gained.

    SciPy's L-BFGS has no firm limit on evaluations, and asks for a gradient with each.
    """
    value, gradient_at = loss(numbers)
    if not (math.isfinite(value) and numbers.size):
        return numbers
    gradient = gradient_at()
    history: list[tuple[Floats, Floats]] = []
    step = _step(gradient, history)
    for left in reversed(range(steps)):
        if not (foreseen := -float(gradient @ step)) > settings.LEAST_GAIN:
            break
        new_value, gradient_at = loss(numbers + step)
        if not new_value < value:  # go back to the bottom of a parabola through the two points
            rise = new_value - value + foreseen
            step = step * (max(foreseen / rise / 2, 0.2) if math.isfinite(rise) else 0.2)
            continue
        numbers, value = numbers + step, new_value
        if left:
            change = gradient_at() - gradient
            gradient = gradient + change
            history += [(step, change)] if step @ change > 0 else []
            step = _step(gradient, history)
    return numbers


def _step(gradient: Floats, history: list[tuple[Floats, Floats]]) -> Floats:
    """Nocedal's two loops over the earlier steps and their changes in the gradient."""
    step, factors = -gradient, []
    for before, change in reversed(history):
        factors.append(before @ step / (before @ change))
        step = step - factors[-1] * change
    if history:
        before, change = history[-1]
        step = step * (before @ change / (change @ change))
    for (before, change), factor in zip(history, reversed(factors), strict=True):
        step = step + before * (factor - change @ step / (before @ change))
    return np.asarray(step / max(np.abs(step).max() / _LONGEST_STEP, 1))
