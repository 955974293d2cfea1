"""Measure our models beside their rivals, and what each part adds, on real and made-up tables."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import loky
import numpy as np
import pandas as pd
import peers
import synthetic
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from evoknn import read_table
from evoknn.comparison.methods import CLASSIFIERS, REGRESSORS
from evoknn.distance import POWER_MEANS, WEIGHT
from evoknn.distance.breeding import MOVES, Breeding
from evoknn.evolution import ProcessMap
from evoknn.expression.features import columns_of
from evoknn.forest.members import KINDS
from evoknn.forest.shares import Shares

SHORT = 5
START = "start alone"
TREES: dict[str, dict[str, Any]] = {
    START: {"generations": 0},
    "default": {},
    "no features": {"operators": [*POWER_MEANS, WEIGHT]},
    "nsga2": {"selection": "nsga2"},
    "lexicase": {"selection": "lexicase"},
    f"max_size={SHORT}": {"max_size": SHORT},
    "kernel": {"rule": "kernel"},
    "kernel, unblended": {"rule": "kernel"},
    "kernel, start alone": {"rule": "kernel", "generations": 0},
}
FORESTS: dict[str, dict[str, Any]] = {
    "forest": {},
    "forest, no evolution": {"generations": 0},
    "forest, unblended": {},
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
RIVALS = "random-forest", "tuned-knn"
PEERS = "gplearn", "catboost", "xrfm"  # these must be installed by hand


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
    if method in PEERS:
        return (peers.catboost if method == "catboost" else peers.XRFM)(table.is_numeric, seed)
    if method in RIVALS:
        return rivals[method](seed, len(table.y) // 2)
    ours = rivals["forest" if method in FORESTS else "tree"](seed, len(table.y))
    return ours.set_params(**(TREES | FORESTS).get(method, {}))


def without_part(method: str) -> Any:
    """A context in which the part that the method's name leaves out is gone."""
    if words := LEFT_OUT.get(method):
        moves = [move for move in MOVES if not any(word in move.__name__ for word in words)]
        return patch.object(Breeding, "moves", moves)
    if "unblended" in method:
        user = "forest.growing" if method in FORESTS else "estimators.rules"
        return patch(f"evoknn.{user}.blended", lambda model, *_: model)
    return nullcontext()


def parts_left_out(forest: Any) -> Iterator[tuple[str, Any]]:
    """Copies of a fitted forest, in each of which a rule or a kind of member has no share."""
    shares = np.array(forest.model_.shares)
    rules, members = np.indices(shares.shape)
    parts = {"neighbours": rules == 0, "kernels": rules == 1, "repeats": members >= len(KINDS)}
    parts |= {f"kind {kind}": members % len(KINDS) == kind for kind in range(len(KINDS))}
    for name, part in parts.items():
        left, rest = np.where(part, 0, shares), copy(forest)
        left = left if left.any() else shares
        rest.model_ = replace(forest.model_, shares=Shares(*left / left.sum()))
        yield name, rest


def scores(model: Any, X: pd.DataFrame, y: Any) -> dict[str, float]:
    """Accuracy and half the Brier score, or R², in per cent."""
    if y.dtype.kind == "f":
        return {"score": 100 * r2_score(y, model.predict(X))}
    proba, truth = model.predict_proba(X), y[:, None] == model.classes_
    right = truth[np.arange(len(y)), proba.argmax(axis=1)]
    return {"score": 100 * right.mean(), "brier": 50 * ((proba - truth) ** 2).sum(axis=1).mean()}


def trial(method: str, table: Table, seed: int, train: Any, test: Any) -> dict[str, Any]:
    """One fit and prediction on one core, and what it scores on the test rows."""
    X, y, law = table
    model = model_for(method, table, seed)
    with threadpool_limits(1), without_part(method):
        began = time.process_time()
        model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        found = {"seconds": time.process_time() - began}
        found |= scores(model, X.iloc[test], y[test])
        for part, rest in parts_left_out(model) if method == "forest" else ():
            own = scores(rest, X.iloc[test], y[test])
            found |= {f"{name} without {part}": value for name, value in own.items()}
    if method not in TREES | LEFT_OUT:
        return found
    found |= {"size": model.size_, "has a feature": 100 * ("[" in str(model.formulas_))}
    if law:
        leaves = model.set_output(transform="pandas").transform(X)
        found["law found"] = 100 * synthetic.is_found(law, leaves, X)
    return found | {"columns": set().union(*map(columns_of, model.model_.trees))}


def folds(table: Table, split: int) -> list[Any]:
    kind = KFold if table.is_numeric else StratifiedKFold
    return list(kind(5, shuffle=True, random_state=split).split(table.X, table.y))


def measure(kind: str, options: argparse.Namespace, map: Any) -> pd.DataFrame:
    """A row for each fit. The methods take turns, so that a busy machine slows them alike."""
    names, jobs = [], []
    for seed in options.seeds:
        for name, table in tables(kind, options.data, seed):
            table = table._replace(X=synthetic.with_noise(table.X)) if options.noise else table
            for fold, method in product(
                folds(table, options.split)[: options.folds], options.methods
            ):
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
    known, usual = [*TREES, *LEFT_OUT, *FORESTS, *RIVALS, *PEERS], [START, "default", *RIVALS]
    add("--methods", nargs="+", choices=known, default=usual, help="some need other packages")
    add("--noise", action="store_true", help="add as many random columns as there are features")
    add("--out", type=Path, metavar="FOLDER", help="write a CSV file of every fit for each kind")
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
            fits = measure(kind, options, pmap)
            if options.out:
                options.out.mkdir(parents=True, exist_ok=True)
                fits.to_csv(options.out / f"{kind}.csv", index=False)
            show(kind, summary(fits).round(2).T.to_string())
            for value in "score", "brier", "seconds", "law found":
                if value in fits:
                    table = fits.pivot_table(value, "data", "method", sort=False)
                    show(value, table.round(2).to_string())
            if kind == "suite" and len(short := fits[fits["method"] == f"max_size={SHORT}"]):
                show("columns shared by folds", stability(short, options).round(2).to_string())


if __name__ == "__main__":
    main()
