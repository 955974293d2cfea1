"""Give a seed to every part of an estimator or splitter that has none."""

from collections.abc import Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator


def set_seed(value: Any, seed: int) -> None:
    for part in parts_of(value):
        if getattr(part, "random_state", seed) is None:
            part.random_state = seed


def parts_of(value: Any) -> list[Any]:
    """`value` and all that is nested in it: parameters, steps, grids and splitters."""
    if isinstance(value, type | FrozenEstimator):  # `clone` shares these with the original
        return []
    inner = value.get_params(deep=False) if hasattr(value, "get_params") else value
    inner = list(inner.values()) if isinstance(inner, Mapping) else inner
    nested = inner if isinstance(inner, list | tuple) else []
    return [value, *(part for item in nested for part in parts_of(item))]
