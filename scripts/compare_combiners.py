"""Compare `CompositeClassifier()` with simpler uses of its components, on two-class CSV files."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, Self

import loky
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from evoknn import CompositeClassifier, compare, read_table

GREEDY_TERMS = 5
BLENDS = "best component", "soft vote", "greedy sum", "stacking"


def greedy_sum(scores: pd.DataFrame, y: Any) -> list[str]:
    """Add the component that helps most, with repeats allowed, five times."""
    chosen: list[str] = []
    for _ in range(GREEDY_TERMS):
        total = scores[chosen].to_numpy().sum(axis=1)
        chosen.append(max(scores.columns, key=lambda name: roc_auc_score(y, total + scores[name])))
    return chosen


class Blended(CompositeClassifier):
    """A composite that also blends its components in simpler ways, so that one fit serves all."""

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        seen = super().fit(X, y, groups).training_scores_[1]
        self.greedy_ = greedy_sum(seen, y)
        self.stacking_ = GridSearchCV(
            LogisticRegression(max_iter=2000), {"C": [0.01, 0.1, 1, 10]}, scoring="roc_auc"
        ).fit(seen, y)
        return self


def blend_auc(blend: str, model: Blended, X: pd.DataFrame, y: Any) -> float:
    unseen = model.component_scores(X)[1]
    scores = {
        "best component": unseen[model.best_component_[1]],
        "soft vote": unseen.mean(axis=1),
        "greedy sum": unseen[model.greedy_].sum(axis=1),
        "stacking": model.stacking_.decision_function(unseen),
    }
    return float(roc_auc_score(y, scores[blend]))


def measure(data: dict[str, Any], seed: int, jobs: int) -> pd.DataFrame:
    """Mean test AUC over five folds. Every choice is made on the training rows' scores."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    run = partial(compare, data=data, cv=folds, seeds=[seed], n_jobs=jobs)
    scoring = {"composite": "roc_auc", **{blend: partial(blend_auc, blend) for blend in BLENDS}}
    scoring["components"] = lambda model, X, y: model.formulas_[1].count("(T)")
    ours = run({"ours": Blended()}, scoring=scoring)
    forest = run({"random forest": RandomForestClassifier(300)}, scoring="roc_auc")
    table = pd.DataFrame({name: ours.means(name)["ours"] for name in scoring})
    components = table.pop("components")
    return table.join(forest.means()).join(components)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="CSV files with a target column; those of two classes are used")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each gives five folds")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    tables = {path.stem: read_table(path) for path in sorted(options.folder.glob("*.csv"))}
    data = {
        name: (X, pd.factorize(y, sort=True)[0])
        for name, (X, y) in tables.items()
        if y.nunique() == 2
    }
    if not data:
        parser.error(f"{options.folder} has no CSV file of two classes")
    first, *others = (measure(data, seed, options.jobs) for seed in options.seeds)
    table = sum(others, first) / len(options.seeds)
    table.loc["mean"] = table.mean(skipna=False)
    print("Test AUC, and the composite's number of components")
    print(table.round(4).to_string(index_names=False))


if __name__ == "__main__":
    main()
