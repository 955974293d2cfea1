"""What `evoknn fit` prints about the held-out rows."""

from typing import Any

import numpy as np
import pandas as pd

from .._common import Mask
from ..comparison.methods import PLAIN_K, methods_for
from ..data.tables import is_numeric
from ..estimators import CompositeClassifier
from ..roc import auc, auch


def report_scores(
    model: Any, method: str, X: pd.DataFrame, y: "pd.Series[Any]", test: Mask
) -> None:
    if isinstance(model, CompositeClassifier):
        _report_curves(model, X[test], y[test])
    rows = int((~test).sum())
    plain = methods_for(y)["knn"](0, rows).fit(X[~test], y[~test])
    measure, form = ("R²", "7.3f") if is_numeric(y) else ("accuracy", "7.1%")
    print(f"\nHeld-out {measure}")
    ours = f"evolved ({method}, k={model.k_})" if hasattr(model, "k_") else f"evolved ({method})"
    for name, fitted in {ours: model, f"plain kNN (scaled, k={min(PLAIN_K, rows)})": plain}.items():
        print(f"  {name:<25}{fitted.score(X[test], y[test]):{form}}")


def _report_curves(model: CompositeClassifier, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
    proba = dict(zip(model.classes_.tolist(), model.predict_proba(X).T, strict=True))
    predicted, components = model.predict(X), model.component_scores(X)
    for label, best in model.best_component_.items():
        positive = (y == label).to_numpy()
        print(
            f"\nBest alone for {label}, on the training rows\n  {best}: {model.components_[best]}"
        )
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
