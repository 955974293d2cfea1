"""What `evoknn fit` prints about a model."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._common import Mask
from ..estimators import CompositeClassifier
from ..roc import auc, auch

_PLAIN_K = 5


def report_distance(
    model: Any, method: str, X: pd.DataFrame, y: "pd.Series[Any]", test: Mask
) -> None:
    sharing = defaultdict(list)
    for label, formula in model.formulas_.items():
        sharing[formula].append(str(label))
    for formula, labels in sharing.items():
        print(f"\nDistance to {', '.join(labels)}\n  {formula}")

    k = min(_PLAIN_K, int((~test).sum()))
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(X[~test], y[~test])
    print("\nHeld-out accuracy")
    rivals = {f"evolved ({method}, k={model.k_})": model, f"plain kNN (scaled, k={k})": plain}
    for name, fitted in rivals.items():
        print(f"  {name:<25}{fitted.score(X[test], y[test]):7.1%}")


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
