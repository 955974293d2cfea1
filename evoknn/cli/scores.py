"""Print a model's scores on held-out rows, beside a plain kNN's."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from ..comparison.methods import PLAIN_K, methods_for
from ..comparison.scores import scorers_for
from ..data.tables import Table, is_numeric
from ..estimators import CompositeClassifier
from ..roc import auc, hull_area, roc_curve
from .show import rule_text
from .splitting import counts_of

_FEW_ROWS = 1000
_RESAMPLES = 400


class Scorecard(NamedTuple):
    """Scores as they are shown, by name: a model's, and a plain kNN's."""

    test: Table
    ours: dict[str, str]
    plain: dict[str, str]
    uncertainty: str


def scorecard(model: Any, train: Table, test: Table, independent: int) -> Scorecard:
    plain = methods_for(train.y)["knn"](0, len(train.y)).fit(train.X, train.y)
    scores = held_out_scores(model, test), held_out_scores(plain, test)
    return Scorecard(test, *scores, _uncertainty(model, test, independent))


def held_out_scores(model: Any, test: Table) -> dict[str, str]:
    return (_class_scores if is_classifier(model) else _number_scores)(model, test)


def print_scores(model: Any, method: str, train: Table, card: Scorecard) -> None:
    test, ours, theirs, uncertainty = card
    if isinstance(model, CompositeClassifier):
        _print_curves(model, test)
    rows = len(train.y)
    first, *others = ours
    name = f"evolved ({method}, {rule})" if (rule := rule_text(model)) else f"evolved ({method})"
    print(f"\nHeld-out {first}\n  {name:<25}{ours[first]:>7}")
    print(f"  {f'plain kNN (scaled, k={min(PLAIN_K, rows)})':<25}{theirs[first]:>7}")
    if uncertainty:
        print(uncertainty)
    if others:
        width = max(23, *map(len, others))
        print(f"\n{'Other held-out scores':<{width + 2}}  evolved  plain kNN")
        for score in others:
            print(f"  {score:<{width}}{ours[score]:>9}{theirs[score]:>11}")
    if "-" in ours.values():
        print("A dash marks a score for which too few rows or classes are held out.")
    if train.weights is not None:
        print("The scores are weighted, but the plain kNN learns without the weights.")
    if getattr(model, "class_weight", None):
        print("--balanced changes neither the plain kNN nor how the scores are counted.")


def _uncertainty(model: Any, test: Table, count: int) -> str:
    """Where the `count` of independent rows is small, a 95% interval for the first score."""
    if not 1 < count < _FEW_ROWS:
        return ""
    y, predicted, weights = test.y.to_numpy(), model.predict(test.X), counts_of(test)
    if is_numeric(test.y):
        draws = np.random.default_rng(0).integers(len(y), size=(_RESAMPLES, count))
        scores = [r2_score(y[rows], predicted[rows], sample_weight=weights[rows]) for rows in draws]
        low, high = (f"{end:.2f}" for end in np.quantile(scores, [0.025, 0.975]))
    else:
        right = round(count * np.average(predicted == y, weights=weights))
        low, high = (f"{end:.0%}" for end in binomtest(right, count).proportion_ci(method="wilson"))
    unit = "rows" if count >= len(y) else "different rows"
    unit = unit if test.groups is None else "groups"
    return (
        f"With {count} {unit} held out, the evolved model's could be from {low} to {high} "
        "(95% interval).\nevoknn compare gives a surer answer, by cross-validation."
    )


def _shown(score: float, form: str) -> str:
    return "-" if np.isnan(score) else format(score, form)


def _number_scores(model: Any, test: Table) -> dict[str, str]:
    if len(test.y) < 2:
        return {"R²": "-"}
    return {"R²": f"{r2_score(test.y, model.predict(test.X), sample_weight=test.weights):.3f}"}


def _class_scores(model: Any, test: Table) -> dict[str, str]:
    y, counts, proba = test.y.to_numpy(), counts_of(test), model.predict_proba(test.X)
    # Predicting is the slow part, so every scorer gets the same answers.
    answers = SimpleNamespace(classes_=model.classes_, predict_proba=lambda X: proba)
    area, neg_log_loss = (
        scorer(answers, test.X, y, sample_weight=counts)
        for scorer in scorers_for(["roc_auc", "neg_log_loss"]).values()
    )
    right = counts * (model.classes_[proba.argmax(axis=1)] == y)
    sums = pd.DataFrame({"right": right, "all": counts}).groupby(y).sum().reindex(model.classes_)
    recalls = sums["right"] / sums["all"]
    return {
        "accuracy": f"{right.sum() / counts.sum():.1%}",
        "balanced accuracy": f"{recalls.mean():.1%}",
        "AUC": _shown(area, ".3f"),
        "log loss": f"{abs(neg_log_loss):.3f}",
        **{f"recall of {label}": _shown(recall, ".1%") for label, recall in recalls.items()},
    }


def _print_curves(model: CompositeClassifier, test: Table) -> None:
    counts, proba = counts_of(test), model.predict_proba(test.X)
    components = model.component_scores(test.X)
    for label, best in model.best_component_.items():
        positive, code = (test.y == label).to_numpy(), model.classes_.tolist().index(label)
        print(
            f"\nBest alone for {label}, on the training rows\n  {best}: {model.components_[best]}"
        )
        if positive.all() or not positive.any():
            print("Too few rows are held out for a ROC curve.")
            continue
        rivals = {"composite": proba[:, code], "best component": components[label][best].to_numpy()}
        width = max(map(len, rivals))
        print(f"{'Held out':<{width + 2}}     AUC    AUCH")
        for name, scores in rivals.items():
            hull = hull_area(roc_curve(positive, scores, counts)[0])
            print(f"  {name:<{width}}{auc(positive, scores, counts):8.4f}{hull:8.4f}")
        called = proba.argmax(axis=1) == code
        sensitivity, fpr = (np.average(called, weights=counts * s) for s in (positive, ~positive))
        print(f"  sensitivity {sensitivity:.1%}, false-positive rate {fpr:.1%}")
