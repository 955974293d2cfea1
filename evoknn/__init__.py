"""Evolve nearest-neighbour models that people can read."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .comparison import compare
    from .data import read_table
    from .distance import Difference, MatrixRule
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

__all__ = [
    "CompositeClassifier",
    "Difference",
    "DistanceForestClassifier",
    "DistanceForestRegressor",
    "DistanceTreeClassifier",
    "DistanceTreeRegressor",
    "KMeanClassifier",
    "MatrixRule",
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
    "MatrixRule": "distance",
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


def _modules() -> set[str]:
    return {module.name for module in iter_modules(__path__) if not module.name.startswith("_")}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in _modules():
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_modules()})
