"""Cross-validate methods on every table in a folder, and print the comparison as Markdown.

Each finished fold is kept in a folder of results, so a run that is stopped goes on from there.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import loky
import pandas as pd
import synthetic
from sklearn.model_selection import KFold, StratifiedKFold

from evoknn import compare, read_table
from evoknn.comparison import Results
from evoknn.comparison.methods import CLASSIFIERS, REGRESSORS
from evoknn.data.tables import is_numeric

Table = tuple[pd.DataFrame, "pd.Series[Any]"]


def measure(tables: dict[str, Table], has_numbers: bool, options: argparse.Namespace) -> Results:
    """The folds are those on which the peers were scored. The rivals' k suits the least table."""
    splitter = (KFold if has_numbers else StratifiedKFold)(
        options.folds, shuffle=True, random_state=options.split
    )
    folds = {name: list(splitter.split(*table)) for name, table in tables.items()}
    rows = min(len(train) for own in folds.values() for train, _ in own)
    known = REGRESSORS if has_numbers else CLASSIFIERS
    return compare(
        {method: known[method](None, rows) for method in options.methods if method in known},
        tables,
        cv=folds,
        seeds=options.seeds,
        scoring={"score": "r2" if has_numbers else "accuracy"},
        checkpoint=options.results,
        n_jobs=options.jobs,
        verbose=sys.stderr.isatty(),
    )


def versus(results: Results, method: str) -> pd.DataFrame:
    """Sets won, tied and lost against each other method, and Wilcoxon's test with Holm's p."""
    tests = results.tests(against=method).set_index("method")
    record = {"wins": tests["losses"], "ties": tests["ties"], "losses": tests["wins"]}
    return pd.DataFrame(record | {"corrected p": tests["p"].map("{:.2g}".format)}).astype(str).T


def markdown(table: pd.DataFrame, corner: str) -> str:
    rows = [[corner, *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[str(name), *cells] for name, cells in table.iterrows()]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in rows)


def report(results: Results, peers: pd.DataFrame | None, factor: int, digits: int) -> str:
    scores = factor * results.means()
    methods = list(scores.columns)
    if peers is not None:
        scores = scores.join(peers.add_suffix("*"))
    table = pd.concat([scores, scores.mean(skipna=False).to_frame("**mean**").T])
    cells = table.map(lambda score: f"{score:.{digits}f}").astype(object)
    cells.loc["**mean**"] = table.loc["**mean**"].map(lambda score: f"{score:.{digits + 1}f}")
    cells.loc["seconds a fit"] = results.means("seconds").mean().map("{:.2f}".format)
    parts = [markdown(cells.fillna(""), "data")]
    by_seed = factor * results.scores.pivot_table("score", "seed", "method")[methods]
    parts.append(markdown(by_seed.map(lambda score: f"{score:.{digits + 1}f}"), "mean by seed"))
    if scores.shape[1] > 1:
        ours = [method for method in methods if method in ("tree", "forest")] or methods[:1]
        # A tie is what the table shows as one. A peer that lacks some set is not tested.
        shown = scores.dropna(axis=1).round(digits).rename_axis("data").reset_index()
        fits = shown.melt("data", var_name="method", value_name="score").assign(seed=0, fold=0)
        rounded = Results(fits, results.failures)
        parts += [markdown(versus(rounded, method), f"{method} against") for method in ours]
    return "\n\n".join(parts)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="tables whose target needs no flag; all classes, or all numbers")
    add("--sets", nargs="+", metavar="NAME", help="only these files, named without their suffix")
    usual = ["tree", "forest", "knn", "nca", "random-forest"]
    add("--methods", nargs="+", choices=CLASSIFIERS | REGRESSORS, default=usual)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the methods")
    add("--folds", type=int, default=5)
    add("--split", type=int, default=0, metavar="SEED", help="of the folds")
    add("--noise", action="store_true", help="add as many random columns as there are features")
    add("--peers", type=Path, metavar="CSV", help="scores to show too: a row for each set")
    add(
        "--results", type=Path, default=Path("compared"), help="a folder; delete it to start afresh"
    )
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    files = filter(Path.is_file, sorted(options.folder.glob("[!.]*.*")))
    paths = {path.stem: path for path in files if path.suffix != ".jsonl"}
    if not paths or (absent := set(options.sets or ()) - paths.keys()):
        parser.error(f"{options.folder} has no table {', '.join(absent) if paths else 'at all'}")
    tables = {}
    for name in options.sets or paths:
        try:
            X, y = read_table(paths[name])
        except ValueError as error:
            sys.exit(f"{paths[name]}: {error} Or choose other files with --sets.")
        tables[name] = synthetic.with_noise(X) if options.noise else X, y
    if len(tasks := {is_numeric(y) for _, y in tables.values()}) > 1:
        parser.error("some targets are classes and some are numbers: choose with --sets")
    peers = options.peers and pd.read_csv(options.peers, index_col=0)
    results = measure(tables, has_numbers := tasks.pop(), options)
    if len(results.failures):
        sys.exit(
            "A method failed, as said above. The other results are kept: run again without it."
        )
    print(report(results, peers, *((1, 3) if has_numbers else (100, 1))))


if __name__ == "__main__":
    main()
