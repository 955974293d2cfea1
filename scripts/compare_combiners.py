"""Compare `CompositeClassifier()` with simpler uses of its components, and ablate those."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np
import pandas as pd
import synthetic
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit

from evoknn import CompositeClassifier, read_table
from evoknn.combiner import ADD, WHERE
from evoknn.distance import FEATURE_OPERATORS
from evoknn.evolution import ProcessMap
from evoknn.roc import auc

GREEDY_TERMS = 5
PLANTED = "age", "ratio", "site", "band", "nothing"


class Split(NamedTuple):
    name: str
    X: pd.DataFrame
    y: Any  # the classes, as 0, 1, ...
    rows: tuple[Any, Any]  # to train on, and to test on
    seed: int


def greedy_sum(seen: pd.DataFrame, positive: Any) -> list[str]:
    """Add the component that helps most, with repeats allowed, five times."""
    chosen: list[str] = []
    for _ in range(GREEDY_TERMS):
        sums = seen.add(seen[chosen].sum(axis=1), axis=0)
        chosen.append(max(seen.columns, key=lambda name: auc(positive, sums[name].to_numpy())))
    return chosen


def blends(seen: pd.DataFrame, positive: Any, unseen: pd.DataFrame) -> dict[str, Any]:
    """Outputs on the `unseen` scores. Every choice is made on those that the composite saw.

    To ablate a component, the greedy sum stands in for the search, which it nearly equals.
    """
    without = {f"no {name}": greedy_sum(seen.drop(columns=name), positive) for name in seen.columns}
    best = max(seen.columns, key=lambda name: auc(positive, seen[name].to_numpy()))
    stacking = GridSearchCV(
        LogisticRegression(max_iter=2000), {"C": [0.01, 0.1, 1, 10]}, scoring="roc_auc"
    )
    return {
        "best component": unseen[best],
        "soft vote": unseen.mean(axis=1),
        "greedy sum": unseen[greedy_sum(seen, positive)].sum(axis=1),
        "stacking": stacking.fit(seen, positive).decision_function(unseen),
        **{name: unseen[terms].sum(axis=1) for name, terms in without.items()},
    }


def measure(split: Split, gates: bool) -> dict[str, Any]:
    """Each method's test AUC. With several classes it is the mean of each against the rest."""
    _, X, y, (train, test), seed = split
    began = time.process_time()
    model = CompositeClassifier(random_state=seed).fit(X.iloc[train], y[train])
    seconds = time.process_time() - began
    models = {"composite": model}
    if gates:
        gated = clone(model).set_params(operators=[ADD, WHERE, *FEATURE_OPERATORS])
        models["with gates"] = gated.fit(X.iloc[train], y[train])
    forest = RandomForestClassifier(300, random_state=seed)
    models["random forest"] = forest.fit(X.iloc[train], y[train])
    proba = {name: each.predict_proba(X.iloc[test]) for name, each in models.items()}
    by_class = []
    for label, unseen in model.component_scores(X.iloc[test]).items():
        seen = model.training_scores_[label]
        outputs = {name: columns[:, label] for name, columns in proba.items()}
        outputs |= blends(seen, y[seen.index] == label, unseen)
        if (positive := y[test] == label).any():
            areas = {name: auc(positive, np.asarray(output)) for name, output in outputs.items()}
            by_class.append(areas | {"terms": model.formulas_[label].count("(T)")})
    return {"data": split.name, **pd.DataFrame(by_class).mean(), "seconds": seconds}


def planted_splits(seed: int) -> Iterator[Split]:
    """Made-up tables, of 1,000 rows to learn from and 2,000 to test on."""
    for by in PLANTED:
        X, y = synthetic.switched(seed, by, 3000)
        (rows,) = StratifiedShuffleSplit(1, train_size=1000, random_state=seed).split(X, y)
        yield Split(f"switched by {by}", X, np.asarray(y, int), rows, seed)


def real_splits(options: argparse.Namespace, seed: int) -> Iterator[Split]:
    folds = StratifiedKFold(options.folds, shuffle=True, random_state=options.fold_seed)
    for path in sorted(options.folder.glob("*.csv")):
        X, labels = read_table(path)
        if path.stem in options.sets if options.sets else labels.nunique() == 2:
            if options.noise:
                X = synthetic.with_noise(X, options.fold_seed)
            y = pd.factorize(labels, sort=True)[0]
            yield from (Split(path.stem, X, y, rows, seed) for rows in folds.split(X, y))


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

    find_splits = planted_splits if options.planted else partial(real_splits, options)
    if not (splits := [split for seed in options.seeds for split in find_splits(seed)]):
        parser.error(f"{options.folder} has no such CSV file, or none of two classes")
    with ProcessMap(options.jobs) as pmap:
        results = pmap(partial(measure, gates=options.gates), splits)
    table = pd.DataFrame(results).groupby("data", sort=False).mean()
    table.loc["mean"] = table.mean()
    ablated = table.filter(regex="^no ")
    print("Test AUC; the components in the composite's formula, and the CPU time of its fit")
    print(table.drop(columns=ablated.columns).round(4).to_string(index_names=False))
    print("\nThe change in the greedy sum's AUC when a component is left out")
    print(ablated.sub(table["greedy sum"], axis=0).round(4).to_string(index_names=False))


if __name__ == "__main__":
    main()
