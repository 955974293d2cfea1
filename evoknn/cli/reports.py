"""What `evoknn fit` prints about a model."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from .._common import Mask
from ..comparison.methods import PLAIN_K, is_numeric, methods_for
from ..distance.weights import unweighted
from ..estimators import CompositeClassifier
from ..estimators.forest import Forest
from ..roc import auc, auch

_MOST_FEATURES = 10


def report_distance(
    model: Any, method: str, X: pd.DataFrame, y: "pd.Series[Any]", test: Mask
) -> None:
    if isinstance(model, Forest):
        print(f"\nA forest of {len(model.weights_)} distances, {(model.weights_ > 0).sum()} in use")
    else:
        _print_formulas(model)
        method += f", k={model.k_}"
    shares = pd.Series(model.feature_importances_, X.columns).nlargest(_MOST_FEATURES)
    print("\nMost important features")
    for name, share in shares[shares >= 0.005].items():
        print(f"  {share:4.0%}  {name}")

    rows = int((~test).sum())
    plain = methods_for(y)["knn"](0, rows).fit(X[~test], y[~test])
    measure, form = ("R²", "7.3f") if is_numeric(y) else ("accuracy", "7.1%")
    print(f"\nHeld-out {measure}")
    rivals = {f"evolved ({method})": model, f"plain kNN (scaled, k={min(PLAIN_K, rows)})": plain}
    for name, fitted in rivals.items():
        print(f"  {name:<25}{fitted.score(X[test], y[test]):{form}}")


def _print_formulas(model: Any) -> None:
    """A formula that classes share but for a factor is printed once."""
    sharing = defaultdict(list)
    for label, formula in model.formulas_.items():
        factor, rest = unweighted(model._pset.parse(formula))
        sharing[model._pset.format(rest)].append((str(label), factor))
    for formula, classes in sharing.items():
        print(f"\nDistance to {', '.join(label for label, _ in classes)}\n  {formula}")
        if any(factor != 1 for _, factor in classes):
            print("  times " + ", ".join(f"{factor:g} for {label}" for label, factor in classes))


def report_composite(model: CompositeClassifier, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
    """`X` and `y` are the held-out rows."""
    proba = dict(zip(model.classes_.tolist(), model.predict_proba(X).T, strict=True))
    predicted, components = model.predict(X), model.component_scores(X)
    for label, formula in model.formulas_.items():
        best, positive = model.best_component_[label], (y == label).to_numpy()
        print(f"\nFormula for {label}\n  {formula}")
        if len(model.formulas_) == 1:
            print(f"  positive from {model.thresholds_[label]:.4g}, at T = {model.T_[label]:g}")
        print("Components")
        for name, component in model.components_.items():
            if f"{name}(" in formula:
                print(f"  {name}: {component}")
        print(f"Best alone on the training rows\n  {best}: {model.components_[best]}")
        if positive.all() or not positive.any():
            print("Too few rows are held out for a ROC curve.")
            continue
        rivals = {"composite": proba[label], "best component": components[label][best]}
        width = max(map(len, rivals))
        print(f"{'Held out':<{width + 2}}     AUC    AUCH")
        for name, scores in rivals.items():
            areas = auc(positive, np.asarray(scores)), auch(positive, scores)
            print(f"  {name:<{width}}{areas[0]:8.4f}{areas[1]:8.4f}")
        called = predicted == label
        sensitivity, fpr = called[positive].mean(), called[~positive].mean()
        print(f"  sensitivity {sensitivity:.1%}, false-positive rate {fpr:.1%}")
    print(f"\nHeld-out accuracy {model.score(X, y):.1%}")
