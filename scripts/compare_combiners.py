"""Compare `CompositeClassifier()` with simpler uses of its components, and ablate those."""

import argparse
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import loky
import numpy as np
import pandas as pd
import synthetic
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit

from evoknn import CompositeClassifier, compare, read_table
from evoknn.combiner import ADD, WHERE
from evoknn.combiner.defaults import default_components
from evoknn.comparison import Results
from evoknn.distance import FEATURE_OPERATORS
from evoknn.roc import auc

GREEDY_TERMS = 5
PLANTED = "age", "ratio", "site", "band", "nothing"
BLENDS = "best component", "soft vote", "greedy sum", "stacking"
ABLATED = [f"no {name}" for name in default_components(Random(0), "auto")]


class Composite(CompositeClassifier):
    """It keeps its training labels, on which the simpler blends make their choices."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> "Composite":
        super().fit(X, y, sample_weight, groups=groups)
        self.labels_ = pd.Series(y, X.index)
        return self


def greedy_sum(seen: pd.DataFrame, positive: Any) -> list[str]:
    """Add the component that helps most, with repeats allowed, five times."""
    chosen: list[str] = []
    for _ in range(GREEDY_TERMS):
        sums = seen.add(seen[chosen].sum(axis=1), axis=0)
        chosen.append(max(seen.columns, key=lambda name: auc(positive, sums[name].to_numpy())))
    return chosen


def blend(name: str, seen: pd.DataFrame, positive: Any, unseen: pd.DataFrame) -> Any:
    """A blend's output on the `unseen` scores. Every choice is made on those the composite saw.

    To ablate a component, the greedy sum stands in for the search, which it nearly equals.
    """
    if name == "best component":
        return unseen[max(seen.columns, key=lambda one: auc(positive, seen[one].to_numpy()))]
    if name == "soft vote":
        return unseen.mean(axis=1)
    if name == "stacking":
        grid = {"C": [0.01, 0.1, 1, 10]}
        stacking = GridSearchCV(LogisticRegression(max_iter=2000), grid, scoring="roc_auc")
        return stacking.fit(seen, positive).decision_function(unseen)
    left = seen.drop(columns=name.removeprefix("no ")) if name in ABLATED else seen
    return unseen[greedy_sum(left, positive)].sum(axis=1)


def blends(model: Any, X: Any, y: Any) -> dict[str, float] | None:
    """Each blend's AUC, and the formulas' components, as means over the classes that have one."""
    if not isinstance(model, Composite):
        return None
    lines = []
    for label, unseen in model.component_scores(X).items():
        if label in y:
            seen = model.training_scores_[label]
            positive = model.labels_[seen.index].to_numpy() == label
            outputs = {name: blend(name, seen, positive, unseen) for name in [*BLENDS, *ABLATED]}
            areas = {name: auc(y == label, np.asarray(own)) for name, own in outputs.items()}
            lines.append(areas | {"terms": model.formulas_[label].count("(T)")})
    return dict(pd.DataFrame(lines).mean())


def real_tables(options: argparse.Namespace) -> dict[str, Any]:
    tables = {}
    for path in sorted(options.folder.glob("*.csv")):
        X, labels = read_table(path)
        if path.stem in options.sets if options.sets else labels.nunique() == 2:
            X = synthetic.with_noise(X, options.fold_seed) if options.noise else X
            tables[path.stem] = X, pd.factorize(labels, sort=True)[0]
    return tables


def one_split(seed: int) -> Any:
    return StratifiedShuffleSplit(1, train_size=1000, random_state=seed)


def measure(real: dict[str, Any], options: argparse.Namespace) -> Results:
    """Made-up tables have 1,000 rows to learn from and 2,000 to test on."""
    data, cv = real, StratifiedKFold(options.folds, shuffle=True, random_state=options.fold_seed)
    if options.planted:
        data = {
            f"switched by {by}": partial(synthetic.switched, by=by, rows=3000) for by in PLANTED
        }
        cv = one_split
    methods: dict[str, Any] = {"composite": Composite()}
    if options.gates:
        methods["with gates"] = CompositeClassifier(operators=[ADD, WHERE, *FEATURE_OPERATORS])
    methods["random forest"] = RandomForestClassifier(300)
    how: dict[str, Any] = {"seeds": options.seeds, "scoring": "roc_auc", "n_jobs": options.jobs}
    return compare(methods, data, cv=cv, collect=blends, **how)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("folder", type=Path, nargs="?", help="CSV files")
    source("--planted", action="store_true", help="use made-up tables that have a gate")
    add("--sets", nargs="+", help="the files to use, without .csv (those of two classes)")
    add("--noise", action="store_true", help="add as many columns of noise as there are features")
    add("--folds", type=int, default=5)
    add("--fold-seed", type=int, default=0)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the models")
    add("--gates", action="store_true", help="also fit a composite with gates")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    real = {} if options.planted else real_tables(options)
    if not (real or options.planted):
        parser.error(f"{options.folder} has no such CSV file, or none of two classes")
    results = measure(real, options)
    own = results.collected.groupby("data")[[*BLENDS, *ABLATED, "terms"]].mean()
    table = results.means().join(own).assign(seconds=results.means("seconds")["composite"])
    table.loc["mean"] = table.mean(skipna=False)
    print("Test AUC; the components in the composite's formula, and its seconds to fit and predict")
    print(table.drop(columns=ABLATED).round(4).to_string())
    print("\nThe change in the greedy sum's AUC when a component is left out")
    print(table[ABLATED].sub(table["greedy sum"], axis=0).round(4).to_string())


if __name__ == "__main__":
    main()
