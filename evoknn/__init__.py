"""Evolve nearest-neighbour models that people can read."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .columns import Cycle, Place, Signal, Vector
    from .comparison import compare
    from .data import read_table
    from .distance import Difference, MatrixRule
    from .estimators import (
        CompositeClassifier,
        DistanceForestClassifier,
        DistanceForestRegressor,
        DistanceTreeClassifier,
        DistanceTreeMatcher,
        DistanceTreeRegressor,
        KMeanClassifier,
        KMeanRegressor,
        PrototypeClassifier,
        RegionalClassifier,
        WeightedKNNClassifier,
    )
    from .expression import Measure, Operator, Step
    from .roc import auch
    from .storage import load, save

__all__ = [
    "CompositeClassifier",
    "Cycle",
    "Difference",
    "DistanceForestClassifier",
    "DistanceForestRegressor",
    "DistanceTreeClassifier",
    "DistanceTreeMatcher",
    "DistanceTreeRegressor",
    "KMeanClassifier",
    "KMeanRegressor",
    "MatrixRule",
    "Measure",
    "Operator",
    "Place",
    "PrototypeClassifier",
    "RegionalClassifier",
    "Signal",
    "Step",
    "Vector",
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
    "Cycle": "columns",
    "Difference": "distance",
    "DistanceForestClassifier": "estimators",
    "DistanceForestRegressor": "estimators",
    "DistanceTreeClassifier": "estimators",
    "DistanceTreeMatcher": "estimators",
    "DistanceTreeRegressor": "estimators",
    "KMeanClassifier": "estimators",
    "KMeanRegressor": "estimators",
    "MatrixRule": "distance",
    "Measure": "expression",
    "Operator": "expression",
    "Place": "columns",
    "PrototypeClassifier": "estimators",
    "RegionalClassifier": "estimators",
    "Signal": "columns",
    "Step": "expression",
    "Vector": "columns",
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
