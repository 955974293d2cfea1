"""Measure what each part of the default search adds, on real tables and on planted laws."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import loky
import numpy as np
import pandas as pd
import synthetic
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from evoknn import DistanceTreeClassifier, DistanceTreeRegressor, read_table
from evoknn.comparison.methods import CLASSIFIERS, REGRESSORS
from evoknn.distance import POWER_MEANS, WEIGHT
from evoknn.distance.breeding import MOVES, Breeding
from evoknn.evolution import ProcessMap
from evoknn.expression.features import columns_of

SHORT = 5
START = "start alone"
SETTINGS: dict[str, dict[str, Any]] = {
    START: {"generations": 0},
    "default": {},
    "no features": {"operators": [*POWER_MEANS, WEIGHT]},
    "nsga2": {"selection": "nsga2"},
    "lexicase": {"selection": "lexicase"},
    f"max_size={SHORT}": {"max_size": SHORT},
}
# Each of these leaves out the moves that have one of these words in their names.
LEFT_OUT = {
    "no operators": ["operators"],
    "no directions for neighbours": ["neighbours"],
    "no directions for classes": ["classes"],
    "no crossover": ["cross"],
    "no cuts": ["cut"],
    "no adjusting": ["adjust", "retune"],
    "no other terms or edits": ["add_term", "random"],
}
# Whether each holds numeric targets. The last two are written by fetch_other_sets.py.
FOLDERS = {"suite": False, "regression": True, "classes": False, "numbers": True}
RIVALS = "random-forest", "tuned-knn", "gplearn"


class Table(NamedTuple):
    X: pd.DataFrame
    y: Any
    law: synthetic.Law | None = None

    @property
    def is_numeric(self) -> bool:
        return bool(self.y.dtype.kind == "f")


def tables(kind: str, data: Path, seed: int) -> Iterator[tuple[str, Table]]:
    """Real tables are the same for every seed, and made-up ones are drawn from it."""
    if kind in FOLDERS:
        for path in sorted((data / kind).glob("*.csv")):
            X, y = read_table(path)
            values = y.to_numpy(float) if FOLDERS[kind] else pd.factorize(y, sort=True)[0]
            yield path.stem, Table(X, values)
    elif kind == "noise":
        for rows in 100, 300, 1000:
            X, _ = synthetic.planted(synthetic.LAWS[0], seed, rows)
            yield f"{rows} rows", Table(X, np.random.default_rng([seed, 1]).integers(0, 2, rows))
    elif kind == "large":
        X, values = synthetic.planted(synthetic.OTHER_LAWS[1], seed, 12_500, columns=20)
        noisy = values + np.random.default_rng([seed, 1]).normal(size=len(X))
        yield "a noisy law", Table(X, (noisy > 0).astype(int))
        (points, classes), _ = synthetic.blobs(12_500, 20, 4)
        yield "blobs", Table(pd.DataFrame(points).add_prefix("x"), classes)
    else:
        for law in synthetic.OTHER_LAWS if kind.startswith("other") else synthetic.LAWS:
            X, values = synthetic.planted(law, seed)
            high = (values > np.median(values)).astype(int)
            yield law.value, Table(X, values if kind.endswith("values") else high, law)


def model_for(method: str, table: Table, seed: int) -> Any:
    rivals = REGRESSORS if table.is_numeric else CLASSIFIERS
    if method == "gplearn":
        from gplearn.genetic import SymbolicTransformer

        # Its own defaults breed seven times as many, and this takes longer than our search.
        evolved = SymbolicTransformer(population_size=300, generations=10, random_state=seed)
        both = make_union(FunctionTransformer(), evolved)
        knn = rivals["tuned-knn"](seed, len(table.y) // 2)[-1]
        return make_pipeline(both, StandardScaler(), knn)
    if method in RIVALS:
        return rivals[method](seed, len(table.y) // 2)
    tree = DistanceTreeRegressor if table.is_numeric else DistanceTreeClassifier
    return tree(random_state=seed, **SETTINGS.get(method, {}))


def trial(method: str, table: Table, seed: int, train: Any, test: Any) -> dict[str, Any]:
    """One fit on one core, and what it scores on the test rows."""
    X, y, law = table
    model, words = model_for(method, table, seed), LEFT_OUT.get(method, [])
    moves = [move for move in MOVES if not any(word in move.__name__ for word in words)]
    with threadpool_limits(1), patch.object(Breeding, "moves", moves):
        began = time.process_time()
        model.fit(X.iloc[train], y[train])
        found = {"seconds": time.process_time() - began}
        score = r2_score if table.is_numeric else accuracy_score
        found["score"] = 100 * score(y[test], model.predict(X.iloc[test]))
        if not table.is_numeric:
            misses = model.predict_proba(X.iloc[test]) - (y[test, None] == model.classes_)
            found["brier"] = 50 * (misses**2).sum(axis=1).mean()
    if method in RIVALS:
        return found
    found |= {"size": model.size_, "has a feature": 100 * ("[" in str(model.formulas_))}
    if law:
        leaves = model.set_output(transform="pandas").transform(X)
        found["law found"] = 100 * synthetic.is_found(law, leaves, X)
    return found | {"columns": set().union(*map(columns_of, model.model_.trees))}


def folds(table: Table, split: int) -> list[Any]:
    kind = KFold if table.is_numeric else StratifiedKFold
    return list(kind(5, shuffle=True, random_state=split).split(table.X, table.y))


def measure(kind: str, method: str, options: argparse.Namespace, map: Any) -> pd.DataFrame:
    """A row for each fit."""
    names, jobs = [], []
    for seed in options.seeds:
        for name, table in tables(kind, options.data, seed):
            for fold in folds(table, options.split)[: options.folds]:
                names.append({"method": method, "data": name, "seed": seed})
                jobs.append((method, table, seed, *fold))
    return pd.DataFrame(names).join(pd.DataFrame(map(trial, *zip(*jobs, strict=True))))


def overlap(sets: Sequence[set[int]]) -> float:
    """The mean Jaccard index of every two of the sets."""
    return float(np.mean([len(a & b) / len(a | b) for a, b in combinations(sets, 2)]))


def lasso_columns(X: pd.DataFrame, y: Any) -> set[int]:
    """The heaviest columns of the first L1 logistic regression on its path that has enough."""
    Z = StandardScaler().fit_transform(X)
    for C in np.geomspace(1e-3, 10, 40):
        lasso = LogisticRegression(
            C=C, l1_ratio=1, solver="saga", tol=1e-3, max_iter=1000, random_state=0
        )
        chosen = SelectFromModel(lasso, threshold=1e-9, max_features=SHORT).fit(Z, y)
        if len(columns := chosen.get_support(indices=True)) == SHORT:
            break
    return set(columns)


def stability(fits: pd.DataFrame, options: argparse.Namespace) -> pd.DataFrame:
    """How far the folds agree on their columns, in the sets that have more than ten."""
    ours = fits.groupby(["data", "seed"])["columns"].agg(overlap).groupby("data").mean()
    theirs = {
        name: overlap([lasso_columns(t.X.iloc[a], t.y[a]) for a, _ in folds(t, options.split)])
        for name, t in tables("suite", options.data, 0)
        if t.X.shape[1] > 10
    }
    table = pd.DataFrame({"L1 logistic": theirs}).assign(ours=ours)
    return pd.concat([table, table.mean().to_frame("mean").T])


def summary(fits: pd.DataFrame) -> pd.DataFrame:
    """Each method's means, and on how many sets its Brier score is below the start's."""
    by_set = fits.drop(columns="seed").groupby(["method", "data"], sort=False)
    means = by_set.mean(numeric_only=True)
    table = means.groupby("method", sort=False).mean()
    if "brier" in means and START in table.index:
        gains = means["brier"].unstack("method").rsub(means["brier"][START], axis=0)
        table["lower"], table["higher"] = (gains > 1e-9).sum(), (gains < -1e-9).sum()
    return table


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    laws = ["laws", "law-values", "other-laws", "other-law-values"]
    add("kinds", nargs="+", choices=[*FOLDERS, *laws, "noise", "large"])
    add("--data", type=Path, default=Path(), help="where suite/ and the other folders are")
    known = [*SETTINGS, *LEFT_OUT, *RIVALS]
    add("--methods", nargs="+", choices=known, default=known, help="gplearn must be installed")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--split", type=int, default=0, metavar="SEED", help="of the five folds")
    add("--folds", type=int, default=5, help="how many of them to use")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)
    show: Callable[..., None] = partial(print, sep="\n", end="\n\n", flush=True)

    with ProcessMap(options.jobs) as pmap:
        for kind in options.kinds:
            if not next(tables(kind, options.data, 0), None):
                parser.error(f"{options.data / kind} has no CSV file: give --data")
            found = {method: measure(kind, method, options, pmap) for method in options.methods}
            fits = pd.concat(found.values())
            show(kind, summary(fits).round(2).to_string())
            for value in "score", "brier", "seconds", "law found":
                if value in fits:
                    table = fits.pivot_table(value, "data", "method", sort=False)
                    show(value, table.round(2).to_string())
            if kind == "suite" and (short := found.get(f"max_size={SHORT}")) is not None:
                show("columns shared by folds", stability(short, options).round(2).to_string())


if __name__ == "__main__":
    main()
