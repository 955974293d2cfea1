"""Choose a point on a ROC curve, for the trade-off that the user asks for."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._common import Floats, check_number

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
