"""Measure the prototype classifier: accuracy and size, log loss, and speed beside its peers."""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from benchmark_scaling import peak_megabytes
from reliability import MESSY, coded, slope
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from evoknn import PrototypeClassifier, compare, read_table
from evoknn.comparison.methods import CLASSIFIERS
from evoknn.comparison.records import learner_of
from evoknn.comparison.results import FIT
from evoknn.distance import POWER_MEANS, WEIGHT

_TWO_CLASSES = *MESSY, "labor.arff"  # of the files in messy/
Make = Callable[[int | None], Any]  # from a seed to an unfitted model


def ours(seed: int | None, **settings: Any) -> PrototypeClassifier:
    return PrototypeClassifier(random_state=seed, **settings)


def decision_tree(seed: int | None) -> Any:
    sizes = {"max_leaf_nodes": [4, 8, 16, 32]}
    return GridSearchCV(DecisionTreeClassifier(random_state=seed), sizes)


def gmlvq(seed: int | None, each: int) -> Any:
    def predict(model: Any, X: Any) -> Any:  # sklvq's own fails on NumPy 2
        return model.classes_[model.predict_proba(X).argmax(axis=1)]

    kind = type("GMLVQ", (import_module("sklvq").GMLVQ,), {"predict": predict})
    model = kind(prototype_n_per_class=each, random_state=seed)
    cost = {"activation_type": "swish", "activation_params": {"beta": 2}}
    solver = {"solver_type": "lbfgs", "solver_params": {"options": {"maxiter": 100}}}
    return make_pipeline(StandardScaler(), model.set_params(**cost, **solver))


def figs(seed: int | None) -> Any:
    model = import_module("imodels").FIGSClassifier(random_state=seed)
    return GridSearchCV(model, {"max_rules": [4, 8, 16, 32]}, cv=3, error_score="raise")


METHODS: dict[str, Make] = {
    "prototypes": ours,
    "start alone": partial(ours, generations=0),
    "no features": partial(ours, operators=[*POWER_MEANS, WEIGHT]),
    "2 for each class": partial(ours, prototypes=2),
    "logistic": lambda seed: CLASSIFIERS["logistic"](seed, 0),
    "decision tree": decision_tree,
    "GMLVQ, 1 each": partial(gmlvq, each=1),
    "GMLVQ, 3 each": partial(gmlvq, each=3),
    "FIGS": figs,
}


def size_of(model: Any) -> dict[str, float]:
    """The mentions of columns in a model's formula or splits, and its prototypes for each class."""
    if hasattr(model, "prototypes_"):
        mentions = model.size_ if hasattr(model, "size_") else model.omega_.size
        return {"mentions": mentions, "each": len(model.prototypes_) / len(model.classes_)}
    if hasattr(model, "coef_"):
        return {"mentions": model.coef_.size}
    return {"mentions": model.complexity_ if hasattr(model, "trees_") else model.get_n_leaves() - 1}


def held_out(model: Any, X: Any, y: Any) -> dict[str, Any]:
    return {"y": y, "risk": model.predict_proba(X)[:, 1], **size_of(learner_of(model))}


def accuracy(options: argparse.Namespace) -> None:
    suite = {path.stem: coded(path) for path in sorted(options.data.glob("suite/*.csv"))}
    paths = (options.data / "messy" / name for name in _TWO_CLASSES)
    messy = {path.stem: coded(path) for path in paths if path.exists()}
    folds, runs = StratifiedKFold(5, shuffle=True, random_state=options.split), []
    for name in options.methods:
        data = suite | messy if name in ("prototypes", "logistic") else suite
        try:
            method = {name: METHODS[name](None)}
        except ImportError as error:
            print(f"{name} does not run here: {error}")
            continue
        run = compare(method, data, cv=folds, seeds=options.seeds, collect=held_out)
        runs += [run] * run.failures.empty  # as when a peer is too old for scikit-learn
    if not runs:
        return
    rows = pd.concat(run.collected for run in runs)
    fits = pd.concat(run.scores for run in runs).merge(rows.drop_duplicates(FIT))
    fits = fits[fits["data"].isin(suite)].assign(accuracy=lambda fits: 100 * fits["accuracy"])
    _show("Accuracy (%)", fits.pivot_table("accuracy", "data", "method", sort=False), 1)
    _show("By seed", fits.pivot_table("accuracy", "seed", "method", sort=False), 2)
    sizes = fits.groupby("method", sort=False)[["mentions", *{"each"} & {*fits}, "seconds"]]
    print(
        "\nSizes, and seconds a fit\n" + sizes.agg(["median", "max", "mean"]).round(2).to_string()
    )
    for score, measure in ("log loss", log_loss), ("slope", slope):  # of all five folds' rows
        values = [
            {"data": data, "method": method, score: measure(own["y"], own["risk"])}
            for (data, method, _), own in rows.groupby(FIT[:3], sort=False)
            if own["y"].max() == 1
        ]
        if values:
            table = pd.DataFrame(values).pivot_table(score, "data", "method", sort=False)
            _show(f"Two classes: {score}", table, 3)


def _show(title: str, table: pd.DataFrame, digits: int) -> None:
    summary = table.agg(["mean", "median"]).round(max(digits, 2))
    print(f"\n{title}\n{pd.concat([table.round(digits), summary]).to_string()}", flush=True)


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def prediction(options: argparse.Namespace) -> None:
    """Fit on 16,000 rows of letter, and predict the other 4,000, repeated to 100,000."""
    X, y = (part.to_numpy() for part in read_table(options.data / "large" / "letter.csv"))
    queries, times = np.tile(X[16_000:], (25, 1)).astype(float), []
    print("\nPredicting 100,000 rows of letter, from 16,000")
    for model in KNeighborsClassifier(), *map(ours, options.seeds):
        score = model.fit(X[:16_000], y[:16_000]).score(X[16_000:], y[16_000:])
        times.append(min(_seconds(partial(model.predict, queries)) for _ in range(2)))
        count = len(getattr(model, "prototypes_", X[:16_000]))
        print(
            f"  {type(model).__name__:<22}{count:>6} rows kept {times[-1]:7.3f} s"
            f"{times[0] / times[-1]:7.1f}× as fast, accuracy {score:.1%}",
            flush=True,
        )


def _fit_large(make: Make, seed: int, rows: int) -> tuple[float, float, float]:
    """The seconds of a fit, this process's peak megabytes, and the accuracy on other rows."""
    X, y = make_classification(1_200_000, 16, n_informative=8, n_classes=4, random_state=0)
    with threadpool_limits(1):
        seconds = _seconds(partial((model := make(seed)).fit, X[:rows], y[:rows]))
        return seconds, peak_megabytes(), model.score(X[1_000_000:], y[1_000_000:])


def _boosting(seed: int | None) -> Any:
    return HistGradientBoostingClassifier(random_state=seed)


def fitting(options: argparse.Namespace) -> None:
    """Each fit has a new process, so that the peak memory is its own and its table's."""
    runs: list[tuple[str, Make, int, int]] = [("boosting", _boosting, 0, 1_000_000)]
    runs += [("prototypes", ours, s, rows) for s in options.seeds for rows in (1_000_000, 50_000)]
    print("\nFitting 16 columns and 4 classes")
    times = []
    for name, make, seed, rows in runs:
        with loky.ProcessPoolExecutor(1) as pool:
            seconds, megabytes, score = pool.submit(_fit_large, make, seed, rows).result()
        times.append(seconds)
        print(
            f"  {name:<11}seed {seed}{rows:>11,} rows{seconds:7.1f} s{seconds / times[0]:6.2f}×"
            f"{megabytes:6.0f} MB, accuracy {score:.2%}",
            flush=True,
        )


PARTS = {part.__name__: part for part in (accuracy, prediction, fitting)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder that holds suite/, messy/ and large/letter.csv")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="for accuracy")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the methods")
    add("--split", type=int, default=0, metavar="SEED", help="of the folds")
    options = parser.parse_args(argv)
    if not any(options.data.glob("suite/*.csv")):
        parser.error(f"{options.data} has no tables in suite/")
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # of the peers, on small classes
        for part in options.parts:
            PARTS[part](options)


if __name__ == "__main__":
    main()
