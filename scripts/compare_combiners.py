"""Compare `CompositeClassifier()` with simpler uses of its components, on two-class CSV files."""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from evoknn import CompositeClassifier, read_table

GREEDY_TERMS = 5


def greedy_sum(scores: pd.DataFrame, y: NDArray[Any]) -> list[str]:
    """Add the component that helps most, with repeats allowed, five times."""
    chosen: list[str] = []
    for _ in range(GREEDY_TERMS):
        total = scores[chosen].to_numpy().sum(axis=1)
        chosen.append(max(scores.columns, key=lambda name: roc_auc_score(y, total + scores[name])))
    return chosen


def compare(case: tuple[Path, int]) -> pd.DataFrame:
    """Test AUC in each of five folds. Every choice is made on the training rows' scores."""
    path, seed = case
    X, labels = read_table(path)
    y, lines = np.unique(labels, return_inverse=True)[1], []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        model = CompositeClassifier(random_state=seed).fit(X.iloc[train], y[train])
        forest = RandomForestClassifier(300, random_state=seed).fit(X.iloc[train], y[train])
        stacking = GridSearchCV(
            LogisticRegression(max_iter=2000), {"C": [0.01, 0.1, 1, 10]}, scoring="roc_auc"
        )
        seen, unseen = model.training_scores_[1], model.component_scores(X.iloc[test])[1]
        scores = {
            "composite": model.predict_proba(X.iloc[test])[:, 1],
            "best component": unseen[model.best_component_[1]],
            "soft vote": unseen.mean(axis=1),
            "greedy sum": unseen[greedy_sum(seen, y[train])].sum(axis=1),
            "stacking": stacking.fit(seen, y[train]).decision_function(unseen),
            "random forest": forest.predict_proba(X.iloc[test])[:, 1],
        }
        lines.append({name: roc_auc_score(y[test], score) for name, score in scores.items()})
        lines[-1]["components"] = model.formulas_[1].count("(T)")
    return pd.DataFrame(lines, index=[path.stem] * len(lines))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="CSV files with a target column; those of two classes are used")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each gives five folds")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    paths = [
        path for path in sorted(options.folder.glob("*.csv")) if read_table(path)[1].nunique() == 2
    ]
    if not paths:
        parser.error(f"{options.folder} has no CSV file of two classes")
    with loky.ProcessPoolExecutor(options.jobs) as pool:
        folds = pd.concat(pool.map(compare, product(paths, options.seeds)))
    table = folds.groupby(level=0).mean()
    table.loc["mean"] = table.mean()
    print(f"Test AUC, and the composite's number of components\n{table.round(4).to_string()}")


if __name__ == "__main__":
    main()
