"""Measure how well the default tree's probabilities hold, beside a tuned logistic regression."""

import argparse
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from evoknn import DistanceTreeClassifier, compare, read_table, report
from evoknn.comparison.methods import CLASSIFIERS

MESSY = "breast-cancer.arff", "credit-g.arff", "crx.data", "vote.arff"
MODELS = "tree", "5 leaves", "logistic"


def risks(model: Any, X: Any, y: Any) -> dict[str, Any]:
    """Each held-out row's class and probability: by a tree, also that of its short formula."""
    models = {"logistic": model}
    if isinstance(model, DistanceTreeClassifier):
        models = {"tree": model, "5 leaves": model.select(max_size=5)}
    columns = {name: each.predict_proba(X)[:, 1] for name, each in models.items()}
    return {"row": X.index.get_level_values(0), "y": y, **columns}


def coded(path: Path) -> tuple[pd.DataFrame, Any, bool]:
    """A data set whose classes are 0, 1, ..., and whose rows are held out one by one."""
    X, labels = read_table(path)
    return X, np.unique(labels, return_inverse=True)[1], False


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
    data = {path.stem: coded(path) for path in paths if path.exists()}
    if not (data := {name: parts for name, parts in data.items() if parts[1].max() == 1}):
        parser.error(f"{options.data} has no table of two classes in suite/ or messy/")
    methods = {"tree": DistanceTreeClassifier(), "logistic": CLASSIFIERS["logistic"](None, 0)}
    results = compare(methods, data, seeds=options.seeds, collect=risks, n_jobs=options.jobs)
    if len(results.failures):
        parser.exit(1, "A method failed, as said above.\n")
    rows = results.collected.groupby(["data", "seed", "row"], sort=False).first()
    measures = {"log loss": log_loss, "slope": slope}
    lines = {
        key: {(name, m): how(run["y"], run[m]) for name, how in measures.items() for m in MODELS}
        for key, run in rows.groupby(["data", "seed"], sort=False)
    }
    table = pd.DataFrame(lines).T.groupby(level=0, sort=False).mean()
    print(pd.concat([table, table.agg(["mean", "median"])]).round(3).to_string())
    if options.picture:
        ax = report.plot_reliability({name: Recorded(name) for name in MODELS}, rows, rows["y"])
        ax.get_figure(root=True).savefig(options.picture, dpi=110)  # type: ignore[union-attr]


if __name__ == "__main__":
    main()
