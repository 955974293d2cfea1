"""Evolve nearest-neighbour models that people can read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .comparison import compare
    from .data import read_table
    from .distance import Difference
    from .estimators import (
        CompositeClassifier,
        DistanceForestClassifier,
        DistanceForestRegressor,
        DistanceTreeClassifier,
        DistanceTreeRegressor,
        KMeanClassifier,
        PrototypeClassifier,
        RegionalClassifier,
        WeightedKNNClassifier,
    )
    from .expression import Operator
    from .roc import auch
    from .storage import load, save

__version__ = "0.1.0"

__all__ = [
    "CompositeClassifier",
    "Difference",
    "DistanceForestClassifier",
    "DistanceForestRegressor",
    "DistanceTreeClassifier",
    "DistanceTreeRegressor",
    "KMeanClassifier",
    "Operator",
    "PrototypeClassifier",
    "RegionalClassifier",
    "WeightedKNNClassifier",
    "auch",
    "compare",
    "load",
    "read_table",
    "save",
]

# Imported on first use, so that worker processes start without scikit-learn or pandas.
_HOMES = {
    "CompositeClassifier": "estimators",
    "Difference": "distance",
    "DistanceForestClassifier": "estimators",
    "DistanceForestRegressor": "estimators",
    "DistanceTreeClassifier": "estimators",
    "DistanceTreeRegressor": "estimators",
    "KMeanClassifier": "estimators",
    "Operator": "expression",
    "PrototypeClassifier": "estimators",
    "RegionalClassifier": "estimators",
    "WeightedKNNClassifier": "estimators",
    "auch": "roc",
    "compare": "comparison",
    "load": "storage",
    "read_table": "data",
    "save": "storage",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
