"""What the commands print about a model itself."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .._common import listing
from ..estimators import CompositeClassifier, DistanceTreeClassifier
from ..estimators.forest import Forest
from ..expression.grammar import format_tree

_MOST_FEATURES, _MOST_NAMES = 10, 30


def describe(model: Any) -> None:
    if isinstance(model, Forest):
        print(f"\nA forest of {len(model.weights_)} distances, {(model.weights_ > 0).sum()} in use")
    for panel in model._panels():
        print(f"\n{panel.title}\n  {format_tree(panel.tree)}")
        if panel.footnote:
            print(f"  {panel.footnote}")
    if isinstance(model, CompositeClassifier):
        _print_components(model)
    if hasattr(model, "feature_importances_"):
        shares = pd.Series(model.feature_importances_, model._features).nlargest(_MOST_FEATURES)
        print("\nMost important features")
        for name, share in shares[shares >= 0.005].items():
            print(f"  {share:4.0%}  {name}")


def print_front(model: DistanceTreeClassifier) -> None:
    print("\nThe best cross-validated score at each size\n  leaves   score   k")
    for size, score, k, formulas in model.front_.itertuples(index=False):
        print(f"  {size:6}{score:8.4f}{k:4}" + "  this model" * (formulas == model.formulas_))


def _print_components(model: CompositeClassifier) -> None:
    used = {name for combiner in model._combiners.values() for name in combiner.components}
    print("\nComponents")
    for name, component in model.components_.items():
        if name in used:
            print(f"  {name}: {component}")


def print_columns(names: Sequence[str], categorical: Sequence[str]) -> None:
    numeric = [name for name in names if name not in categorical]
    for kind, found in ("numeric", numeric), ("categorical", categorical):
        if found:
            print(f"  {len(found)} {kind}: {listing(found, _MOST_NAMES)}")
