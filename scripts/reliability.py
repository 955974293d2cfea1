"""Measure how well the default tree's probabilities hold, beside a tuned logistic regression."""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

from evoknn import DistanceTreeClassifier, read_table, report
from evoknn.comparison.methods import CLASSIFIERS

MESSY = "breast-cancer.arff", "credit-g.arff", "crx.data", "vote.arff"
MODELS = "tree", "5 leaves", "logistic"


def held_out(case: tuple[Path, int]) -> pd.DataFrame:
    """Each row's class, and each model's probability of it from the other four of five folds."""
    path, seed = case
    X, labels = read_table(path)
    y = np.unique(labels, return_inverse=True)[1]
    risks = np.empty((len(y), len(MODELS)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        tree = DistanceTreeClassifier(random_state=seed).fit(X.iloc[train], y[train])
        logistic = CLASSIFIERS["logistic"](seed, len(train)).fit(X.iloc[train], y[train])
        for place, model in enumerate([tree, tree.select(max_size=5), logistic]):
            risks[test, place] = model.predict_proba(X.iloc[test])[:, 1]
    return pd.DataFrame(risks, columns=list(MODELS)).assign(y=y, data=path.stem, seed=seed)


def slope(y: Any, risk: Any) -> float:
    """The slope of the outcome's log odds in the predicted ones: below 1 is overconfidence."""
    risk = np.clip(risk, 1e-12, 1 - 1e-12)
    return float(LogisticRegression(C=1e6).fit(np.c_[np.log(risk / (1 - risk))], y).coef_.item())


class Recorded:
    """Stands for a classifier whose predictions are a column of the table that it is given."""

    classes_ = np.arange(2)

    def __init__(self, column: str) -> None:
        self.column = column

    def predict_proba(self, table: pd.DataFrame) -> Any:
        return np.c_[1 - table[self.column], table[self.column]]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder that holds suite/ and messy/")
    add("--seeds", type=int, nargs="+", default=[0])
    add("--picture", type=Path, metavar="FILE", help="draw all the sets' rows together")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    paths = [
        *(options.data / "messy" / n for n in MESSY),
        *sorted(options.data.glob("suite/*.csv")),
    ]
    paths = [path for path in paths if path.exists() and read_table(path)[1].nunique() == 2]
    if not paths:
        parser.error(f"{options.data} has no table of two classes in suite/ or messy/")
    with loky.ProcessPoolExecutor(options.jobs) as pool:
        runs = list(pool.map(held_out, product(paths, options.seeds)))
    measures = {"log loss": log_loss, "slope": slope}
    lines = [
        {(name, m): measure(run["y"], run[m]) for name, measure in measures.items() for m in MODELS}
        for run in runs
    ]
    table = (
        pd.DataFrame(lines, [run["data"][0] for run in runs]).groupby(level=0, sort=False).mean()
    )
    print(pd.concat([table, table.agg(["mean", "median"])]).round(3).to_string())
    if options.picture:
        rows = pd.concat(runs)
        ax = report.plot_reliability({name: Recorded(name) for name in MODELS}, rows, rows["y"])
        ax.get_figure(root=True).savefig(options.picture, dpi=110)  # type: ignore[union-attr]


if __name__ == "__main__":
    main()
