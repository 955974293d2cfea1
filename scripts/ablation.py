"""Measure our models beside their rivals, and what each part adds, on real and made-up tables."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest.mock import patch

import loky
import numpy as np
import pandas as pd
import peers
import synthetic
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from evoknn import compare, read_table, settings
from evoknn.comparison import Results
from evoknn.comparison.methods import CLASSIFIERS, REGRESSORS
from evoknn.distance import POWER_MEANS, WEIGHT
from evoknn.evolution import MOVES, Refine


def without(*words: str) -> dict[str, Any]:
    """The default search, less the moves that have one of these words in their names."""
    return {"search": Refine(moves=[m for m in MOVES if not any(word in m for word in words)])}


SHORT = 5
SHORT_TREE = f"max_size={SHORT}"
START = "start alone"
TREES: dict[str, dict[str, Any]] = {
    START: {"generations": 0},
    "default": {},
    "no features": {"operators": [*POWER_MEANS, WEIGHT]},
    "nsga2": {"selection": "nsga2"},
    "lexicase": {"selection": "lexicase"},
    SHORT_TREE: {"max_size": SHORT},
    "kernel": {"rule": "kernel"},
    "kernel, start alone": {"rule": "kernel", "generations": 0},
    "no operators": without("operators"),
    "no directions for neighbours": without("neighbours"),
    "no directions for classes": without("classes"),
    "no crossover": without("cross"),
    "no cuts": without("cut"),
    "no adjusting": without("adjust", "retune", "power"),
    "no other terms or edits": without("add_term", "random"),
}
FORESTS: dict[str, dict[str, Any]] = {
    "forest": {},
    "forest, no evolution": {"generations": 0},
    "forest, only kernels": {"rule": "kernel"},
}
# Each of these changes a constant of the default learning, which is no parameter.
CHANGED: dict[str, dict[str, Any]] = {
    "free leaves": {"LEAF_LENGTH": 0},
    "dear leaves": {"LEAF_LENGTH": 1},
    "loose weights": {"WEIGHT_SPREAD": 1},
    "no class factors": {"FACTOR_SPREAD": 1e-6},
}
# The last two are written by fetch_other_sets.py.
FOLDERS = "suite", "regression", "check/classes", "check/numbers", "classes", "numbers"
LAWS = "laws", "law-values", "other-laws", "other-law-values"
NUMERIC = "regression", "numbers", "values"  # how the kinds with numeric targets end
BASELINE = "random-forest"
RIVALS = BASELINE, "tuned-knn"
PEERS = "gplearn", "catboost", "xrfm"  # these must be installed by hand

Table = tuple[pd.DataFrame, Any]


def files(kind: str, roots: Sequence[Path]) -> list[Path]:
    return [path for root in roots for path in sorted((root / kind).glob("*.csv"))]


def tables(kind: str, options: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    """Real tables are the same for every seed, and a made-up one is a function of it."""
    if kind in FOLDERS:
        for path in files(kind, options.data):
            X, y = read_table(path)
            values = y.to_numpy(float) if kind.endswith(NUMERIC) else pd.factorize(y, sort=True)[0]
            yield path.stem, (synthetic.with_noise(X) if options.noise else X, values)
    elif kind == "noise":
        yield from ((f"{rows} rows", partial(noise, rows)) for rows in (100, 300, 1000))
    elif kind == "large":
        (points, classes), _ = synthetic.blobs(12_500, 20, 4)
        yield "a noisy law", noisy_law
        yield "blobs", (pd.DataFrame(points).add_prefix("x"), classes)
    else:
        for law in synthetic.OTHER_LAWS if kind.startswith("other") else synthetic.LAWS:
            yield law.value, partial(planted, law, kind.endswith(NUMERIC), options.noise)


def noise(rows: int, seed: int) -> Table:
    X, _ = synthetic.planted(synthetic.LAWS[0], seed, rows)
    return X, np.random.default_rng([seed, 1]).integers(0, 2, rows)


def noisy_law(seed: int) -> Table:
    X, values = synthetic.planted(synthetic.OTHER_LAWS[1], seed, 12_500, columns=20)
    return X, 1 * (values + np.random.default_rng([seed, 1]).normal(size=len(X)) > 0)


def planted(law: Any, is_numeric: bool, with_noise: bool, seed: int) -> Table:
    X, values = synthetic.planted(law, seed)
    target = values if is_numeric else 1 * (values > np.median(values))
    return synthetic.with_noise(X) if with_noise else X, pd.Series(target, name=law.value)


@dataclass
class Folds:
    """The first few of five shuffled folds, which are stratified for classes."""

    count: int
    random_state: int

    def get_n_splits(self, *_: Any) -> int:
        return self.count

    def split(self, X: Any, y: Any, groups: Any = None) -> list[Any]:
        kind = KFold if y.dtype.kind == "f" else StratifiedKFold
        return list(kind(5, shuffle=True, random_state=self.random_state).split(X, y))[: self.count]


class Method(Pipeline):  # type: ignore[misc]
    """One named step, whose fit is timed."""

    def fit(self, X: Any, y: Any) -> Any:
        changed = CHANGED.get(self.steps[0][0])
        with patch.multiple(settings, **changed) if changed else nullcontext():
            began = time.process_time()
            super().fit(X, y)
            self.seconds_ = time.process_time() - began
        return self


def model_for(method: str, is_numeric: bool, rows: int) -> Any:
    known = REGRESSORS if is_numeric else CLASSIFIERS
    if method == "gplearn":
        from gplearn.genetic import SymbolicTransformer

        # Its own defaults breed seven times as many, and this takes longer than our search.
        evolved = SymbolicTransformer(population_size=300, generations=10)
        both = make_union(FunctionTransformer(), evolved)
        return make_pipeline(both, StandardScaler(), known["tuned-knn"](None, rows)[-1])
    if method in PEERS:  # they keep one seed
        return (peers.catboost if method == "catboost" else peers.XRFM)(is_numeric, 0)
    if method in RIVALS:
        return known[method](None, rows)
    ours = known["forest" if method in FORESTS else "tree"](None, rows)
    return ours.set_params(**(TREES | FORESTS).get(method, {}))


def cpu_seconds(method: Any, X: Any, y: Any) -> float:
    """The processor's time to fit and predict. Unlike the clock's, other work hardly moves it."""
    began = time.process_time()
    method.predict(X)
    return float(method.seconds_ + time.process_time() - began)


def law_found(method: Any, X: Any, y: Any) -> dict[str, bool] | None:
    """Whether a tree holds the law that `y` is named after, on all of the table's rows."""
    if not hasattr(tree := method[0], "front_"):
        return None
    (law,) = (law for law in synthetic.LAWS + synthetic.OTHER_LAWS if law.value == y.name)
    whole = synthetic.with_noise(synthetic.planted(law, tree.random_state)[0])[X.columns]
    leaves = tree.set_output(transform="pandas").transform(whole)
    return {"found": bool(synthetic.is_found(law, leaves, whole))}


def measure(kind: str, options: argparse.Namespace) -> Results:
    data, is_numeric = dict(tables(kind, options)), kind.endswith(NUMERIC)
    rows = min(len((each(0) if callable(each) else each)[1]) for each in data.values()) // 2
    scores = {"score": "r2" if is_numeric else "accuracy", "CPU seconds": cpu_seconds}
    return compare(
        {name: Method([(name, model_for(name, is_numeric, rows))]) for name in options.methods},
        data,
        cv=Folds(options.folds, options.split),
        seeds=options.seeds,
        scoring=scores | ({} if is_numeric else {"brier": "brier", "-log loss": "neg_log_loss"}),
        collect=law_found if kind in LAWS else None,
        checkpoint=options.results,
        n_jobs=options.jobs,
    )


def overlap(sets: Sequence[set[Any]]) -> float:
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


def stability(results: Results, options: argparse.Namespace) -> pd.DataFrame:
    """How far the folds agree on their columns, in the sets that have more than ten."""
    used = results.leaves.query("method == @SHORT_TREE and kind == 'column'")
    columns = used.groupby(["data", "seed", "fold"])["name"].agg(set)
    ours = columns.groupby(["data", "seed"]).agg(overlap).groupby("data").mean()
    folds = Folds(5, options.split)
    theirs = {
        name: overlap([lasso_columns(X.iloc[train], y[train]) for train, _ in folds.split(X, y)])
        for name, (X, y) in tables("suite", options)
        if X.shape[1] > 10
    }
    table = pd.DataFrame({"L1 logistic": theirs}).assign(ours=ours)
    return pd.concat([table, table.mean().to_frame("mean").T])


def summary(results: Results, methods: Sequence[str]) -> pd.DataFrame:
    """Each method's means and record, and on how many sets its Brier score beats the start's."""
    table = results.summary(against=BASELINE if BASELINE in methods else None)
    if "brier" in table and START in methods:
        tests = results.tests("brier", against=START).set_index("method")
        table["better"], table["worse"] = tests["wins"], tests["losses"]
    if BASELINE in methods:
        table["time ratio"] = table["CPU seconds"] / table["CPU seconds"][BASELINE]
    if len(results.collected):
        table["law found"] = results.collected.groupby("method")["found"].mean()
    return table.dropna(axis=1, how="all").astype(float)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="+", choices=[*FOLDERS, *LAWS, "noise", "large"])
    add("--data", type=Path, nargs="+", default=[Path()], help="where suite/ and the others are")
    known, usual = [*TREES, *CHANGED, *FORESTS, *RIVALS, *PEERS], [START, "default", *RIVALS]
    add("--methods", nargs="+", choices=known, default=usual, help="some need other packages")
    add("--noise", action="store_true", help="add as many random columns as there are features")
    add("--out", type=Path, metavar="FOLDER", help="write a CSV file of every fit for each kind")
    add("--results", type=Path, metavar="FOLDER", help="to resume from; use a new one for new code")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--split", type=int, default=0, metavar="SEED", help="of the five folds")
    add("--folds", type=int, default=5, help="how many of them to use")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)
    show: Callable[..., None] = partial(print, sep="\n", end="\n\n", flush=True)
    for kind in options.kinds:
        if kind in FOLDERS and not files(kind, options.data):
            parser.error(f"{kind}/ has no CSV file: give --data")

    summaries = {}
    for kind in options.kinds:
        results = measure(kind, options)
        if options.out:
            (path := options.out / f"{kind}.csv").parent.mkdir(parents=True, exist_ok=True)
            results.scores.to_csv(path, index=False)
        summaries[kind] = summary(results, options.methods)
        show(kind, summaries[kind].round(4).T.to_string())
        for value in results.scores.filter(["score", "brier", "CPU seconds"]):
            show(value, results.means(str(value)).round(4).to_string())
        if kind == "suite" and SHORT_TREE in options.methods:
            show("columns shared by folds", stability(results, options).round(2).to_string())
    overview = pd.concat(summaries).filter(["score", "-log loss", "time ratio"])
    show("means", overview.round(4).to_string())


if __name__ == "__main__":
    main()
