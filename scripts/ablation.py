"""Measure our models beside their rivals, and what each part adds, on real and made-up tables."""

import argparse
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import loky
import numpy as np
import pandas as pd
import peers
import synthetic
from runs import joined
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from evoknn import compare, read_table, settings
from evoknn.comparison import Results
from evoknn.comparison.methods import CLASSIFIERS, REGRESSORS
from evoknn.comparison.scores import Scorer, scorers_for
from evoknn.distance import POWER_MEANS, WEIGHT
from evoknn.expression.features import columns_of
from evoknn.forest.members import KINDS
from evoknn.learning.breeding import MOVES, Breeding

SHORT = 5
SHORT_TREE, COLUMNS = f"max_size={SHORT}", [f"column {place}" for place in range(SHORT)]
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
}
FORESTS: dict[str, dict[str, Any]] = {
    "forest": {},
    "forest, no evolution": {"generations": 0},
}
# Each of these leaves out the moves that have one of these words in their names.
LEFT_OUT = {
    "no operators": ["operators"],
    "no directions for neighbours": ["neighbours"],
    "no directions for classes": ["classes"],
    "no crossover": ["cross"],
    "no cuts": ["cut"],
    "no adjusting": ["adjust", "retune", "power"],
    "no other terms or edits": ["add_term", "random"],
}
# Each of these sets one of the default learning's settings otherwise.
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
PARTS = "neighbours", "kernels", *(f"kind {kind}" for kind in range(len(KINDS)))
# The measure behind each figure, and the offset and factor that show it in our units.
CLASS_SCORES = {
    "score": ("accuracy", 0, 100),
    "brier": ("brier", 100, -100),
    "log loss": ("neg_log_loss", 0, -1),
}
NUMBER_SCORES = {"score": ("r2", 0, 100)}

Table = tuple[pd.DataFrame, Any]


def files(kind: str, roots: Sequence[Path]) -> list[Path]:
    return [path for root in roots for path in sorted((root / kind).glob("*.csv"))]


def tables(kind: str, roots: Sequence[Path], seed: int) -> Iterator[tuple[str, Table]]:
    """Real tables are the same for every seed, and made-up ones are drawn from it."""
    if kind in FOLDERS:
        for path in files(kind, roots):
            X, y = read_table(path)
            values = y.to_numpy(float) if kind.endswith(NUMERIC) else pd.factorize(y, sort=True)[0]
            yield path.stem, (X, values)
    elif kind == "noise":
        for rows in 100, 300, 1000:
            X, _ = synthetic.planted(synthetic.LAWS[0], seed, rows)
            yield f"{rows} rows", (X, np.random.default_rng([seed, 1]).integers(0, 2, rows))
    elif kind == "large":
        X, values = synthetic.planted(synthetic.OTHER_LAWS[1], seed, 12_500, columns=20)
        noisy = values + np.random.default_rng([seed, 1]).normal(size=len(X))
        yield "a noisy law", (X, (noisy > 0).astype(int))
        (points, classes), _ = synthetic.blobs(12_500, 20, 4)
        yield "blobs", (pd.DataFrame(points).add_prefix("x"), classes)
    else:
        for law in synthetic.OTHER_LAWS if kind.startswith("other") else synthetic.LAWS:
            X, values = synthetic.planted(law, seed)
            target = values if kind.endswith(NUMERIC) else 1 * (values > np.median(values))
            yield law.value, (X, pd.Series(target, name=law.value))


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
    """One named step. Its fit is timed, and lacks the part that the name leaves out."""

    def fit(self, X: Any, y: Any) -> Any:
        with without_part(self.steps[0][0]):
            began = time.process_time()
            super().fit(X, y)
            self.seconds_ = time.process_time() - began
        return self


def model_for(method: str, is_numeric: bool, rows: int, seed: int) -> Any:
    known = REGRESSORS if is_numeric else CLASSIFIERS
    if method == "gplearn":
        from gplearn.genetic import SymbolicTransformer

        # Its own defaults breed seven times as many, and this takes longer than our search.
        evolved = SymbolicTransformer(population_size=300, generations=10, random_state=seed)
        both = make_union(FunctionTransformer(), evolved)
        return make_pipeline(both, StandardScaler(), known["tuned-knn"](seed, rows)[-1])
    if method in PEERS:
        return (peers.catboost if method == "catboost" else peers.XRFM)(is_numeric, seed)
    if method in RIVALS:
        return known[method](seed, rows)
    ours = known["forest" if method in FORESTS else "tree"](seed, rows)
    return ours.set_params(**(TREES | FORESTS).get(method, {}))


def without_part(method: str) -> Any:
    """A context in which the part that the method's name leaves out is gone."""
    if words := LEFT_OUT.get(method):
        moves = [move for move in MOVES if not any(word in move.__name__ for word in words)]
        return patch.object(Breeding, "moves", moves)
    return patch.multiple(settings, **CHANGED[method]) if method in CHANGED else nullcontext()


def without_share(part: str, scorer: Scorer, forest: Any, X: Any, y: Any) -> float:
    """The score of a fitted forest in which a rule or a kind of member has no share."""
    places, kernels = np.arange(len(members := forest.model_.members)), forest.kernel_weights_ > 0
    kinds = [places % len(KINDS) == kind for kind in range(len(KINDS))]
    masks = dict(zip(PARTS, [~kernels, kernels, *kinds], strict=True))
    left, rest = np.where(masks[part], 0, forest.weights_), copy(forest)
    shares = (left / left.sum()).tolist()
    members = [replace(member, shares=[s]) for member, s in zip(members, shares, strict=True)]
    rest.model_ = replace(forest.model_, members=members)
    return scorer(rest, X, y)


def shown(name: str, offset: int, factor: int, model: Any, X: Any, y: Any) -> float:
    return offset + factor * scorers_for(name)[name](model, X, y)


def cpu_seconds(method: Any, X: Any, y: Any) -> float:
    """The processor's time to fit and predict. Unlike the clock's, other work hardly moves it."""
    began = time.process_time()
    method.predict(X)
    return float(method.seconds_ + time.process_time() - began)


def law_found(seed: int, tree: Any, X: Any, y: Any) -> float:
    """Whether the formula holds the law that `y` is named after, on all of the table's rows."""
    (law,) = (law for law in synthetic.LAWS + synthetic.OTHER_LAWS if law.value == y.name)
    whole = synthetic.with_noise(synthetic.planted(law, seed)[0])[X.columns]
    leaves = tree.set_output(transform="pandas").transform(whole)
    return 100 * synthetic.is_found(law, leaves, whole)


def nth_column(place: int, tree: Any, *_: Any) -> float:
    """The number of one of a formula's columns, since a scorer cannot return a set."""
    columns = sorted(set().union(*map(columns_of, tree.model_.trees)))
    return columns[place] if place < len(columns) else np.nan


def only(names: Container[str], scorer: Scorer, method: Any, X: Any, y: Any) -> float:
    return scorer(method[0], X, y) if method.steps[0][0] in names else np.nan


def scoring(kind: str, seed: int) -> dict[str, Scorer]:
    """They do not depend on the methods, so that a resumed run may add one."""
    scores = NUMBER_SCORES if kind.endswith(NUMERIC) else CLASS_SCORES
    found: dict[str, Scorer] = {name: partial(shown, *how) for name, how in scores.items()}
    for part, name in product(PARTS, scores):
        scorer = partial(without_share, part, found[name])
        found[f"{name} without {part}"] = partial(only, ["forest"], scorer)
    for place, name in enumerate(COLUMNS):
        found[name] = partial(only, [SHORT_TREE], partial(nth_column, place))
    trees = [*TREES, *LEFT_OUT, *CHANGED]
    found["has a feature"] = partial(only, trees, lambda t, *_: 100 * ("[" in str(t.formulas_)))
    if kind in LAWS:
        found["law found"] = partial(only, trees, partial(law_found, seed))
    return found | {"CPU seconds": cpu_seconds}


def measure(kind: str, options: argparse.Namespace, seed: int) -> Results:
    """Each seed has a call of its own, since it also draws the made-up tables."""
    data = {
        name: (synthetic.with_noise(X) if options.noise else X, y)
        for name, (X, y) in tables(kind, options.data, seed)
    }
    is_numeric, rows = kind.endswith(NUMERIC), min(len(y) for _, y in data.values()) // 2
    return compare(
        {
            name: Method([(name, model_for(name, is_numeric, rows, seed))])
            for name in options.methods
        },
        data,
        cv=Folds(options.folds, options.split),
        seeds=[seed],
        scoring=scoring(kind, seed),
        checkpoint=options.results,
        n_jobs=options.jobs,
    )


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


def stability(results: Results, options: argparse.Namespace) -> pd.DataFrame:
    """How far the folds agree on their columns, in the sets that have more than ten."""
    fits = results.scores[results.scores["method"] == SHORT_TREE].set_index(["data", "seed"])
    columns = fits[COLUMNS].apply(lambda row: set(row.dropna()), axis=1)
    ours = columns.groupby(["data", "seed"]).agg(overlap).groupby("data").mean()
    folds = Folds(5, options.split)
    theirs = {
        name: overlap([lasso_columns(X.iloc[train], y[train]) for train, _ in folds.split(X, y)])
        for name, (X, y) in tables("suite", options.data, 0)
        if X.shape[1] > 10
    }
    table = pd.DataFrame({"L1 logistic": theirs}).assign(ours=ours)
    return pd.concat([table, table.mean().to_frame("mean").T])


def summary(results: Results, methods: Sequence[str]) -> pd.DataFrame:
    """Each method's means and record, and on how many sets its Brier score is below the start's."""
    table = results.summary(against=BASELINE if BASELINE in methods else None)
    if "brier" in table and START in methods:
        tests = results.tests("brier", against=START).set_index("method")
        table["lower"], table["higher"] = tests["losses"], tests["wins"]
    if BASELINE in methods:
        table["time ratio"] = table["CPU seconds"] / table["CPU seconds"][BASELINE]
    return table.drop(columns=COLUMNS).dropna(axis=1, how="all").astype(float)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="+", choices=[*FOLDERS, *LAWS, "noise", "large"])
    add("--data", type=Path, nargs="+", default=[Path()], help="where suite/ and the others are")
    known, usual = (
        [*TREES, *LEFT_OUT, *CHANGED, *FORESTS, *RIVALS, *PEERS],
        [START, "default", *RIVALS],
    )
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
        results = joined(measure(kind, options, seed) for seed in options.seeds)
        if options.out:
            (path := options.out / f"{kind}.csv").parent.mkdir(parents=True, exist_ok=True)
            results.scores.to_csv(path, index=False)
        summaries[kind] = summary(results, options.methods)
        show(kind, summaries[kind].round(4).T.to_string())
        for value in "score", "brier", "CPU seconds", "law found":
            if value in summaries[kind]:
                show(value, results.means(value).round(2).to_string())
        if kind == "suite" and SHORT_TREE in options.methods:
            show("columns shared by folds", stability(results, options).round(2).to_string())
    overview = pd.concat(summaries).filter(["score", "log loss", "time ratio"])
    show("means", overview.round(3).to_string())


if __name__ == "__main__":
    main()
