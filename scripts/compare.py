"""Cross-validate methods on every table in a folder, and print the comparison as Markdown.

Each finished fold is added to a file of results, so a run that is stopped goes on from there.
"""

import argparse
import hashlib
import json
import sys
from concurrent.futures import as_completed
from itertools import product
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from tqdm import tqdm

from evoknn import read_table
from evoknn.comparison.methods import CLASSIFIERS, methods_for
from evoknn.comparison.trials import run_trial, split
from evoknn.data.tables import is_numeric

KEY = ["set", "data", "folds", "split", "fold", "method", "seed"]
Table = tuple[pd.DataFrame, "pd.Series[Any]"]


def load(path: Path, noise: bool) -> Table:
    X, y = read_table(path)
    if noise:
        values = np.random.default_rng(0).normal(size=X.shape)
        X = X.join(pd.DataFrame(values).add_prefix("noise "))
    return X, y


def digest(table: Table) -> str:
    """So that results for an edited file, or for one with noise added, are not mistaken."""
    text = "".join(part.to_csv(index=False, header=False, float_format="%.9g") for part in table)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def read_results(path: Path) -> dict[tuple[Any, ...], dict[str, Any]]:
    lines = path.read_text().splitlines() if path.exists() else []
    records = (json.loads(line) for line in lines if line.endswith("}"))  # a kill may cut one
    return {tuple(record[name] for name in KEY): record for record in records}


def measure(tables: dict[str, Table], options: argparse.Namespace) -> pd.DataFrame:
    done, tasks = read_results(options.results), {}
    folds = {name: split(y, options.folds, options.split) for name, (_, y) in tables.items()}
    digests = {name: digest(table) for name, table in tables.items()}
    for seed, name, method in product(options.seeds, tables, options.methods):
        for number, fold in enumerate(
            folds[name] if method in methods_for(tables[name][1]) else ()
        ):
            key = name, digests[name], options.folds, options.split, number, method, seed
            tasks[key] = method, *tables[name], fold, seed
    pool = loky.ProcessPoolExecutor(options.jobs)
    try:
        futures = {pool.submit(run_trial, *task): k for k, task in tasks.items() if k not in done}
        for future in tqdm(as_completed(futures), total=len(futures), unit="fit", disable=None):
            key = futures[future]
            done[key] = dict(zip(KEY, key, strict=True)) | future.result()._asdict()
            with options.results.open("a") as file:
                file.write("\n" + json.dumps(done[key]))
    finally:
        pool.shutdown(kill_workers=True)
    return pd.DataFrame([done[key] for key in tasks])


def versus(scores: pd.DataFrame, method: str) -> pd.DataFrame:
    """Sets won, tied and lost against each other method, and Wilcoxon's two-sided test."""
    rows = {}
    for rival in scores.columns.drop(method):
        gains = (scores[method] - scores[rival]).dropna()
        rows[rival] = {
            "wins": f"{(gains > 0).sum()}",
            "ties": f"{(gains == 0).sum()}",
            "losses": f"{(gains < 0).sum()}",
            "signed-rank p": f"{wilcoxon(gains.round(9)).pvalue if gains.any() else 1:.2g}",
        }
    return pd.DataFrame(rows)


def markdown(table: pd.DataFrame, corner: str) -> str:
    rows = [[corner, *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[str(name), *cells] for name, cells in table.iterrows()]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in rows)


def report(results: pd.DataFrame, peers: pd.DataFrame | None, digits: int) -> str:
    methods = list(results["method"].unique())
    scores = results.pivot_table("score", "set", "method")[methods]
    if peers is not None:
        scores = scores.join(peers.add_suffix("*"))
    table = pd.concat([scores, scores.mean(skipna=False).to_frame("**mean**").T])
    cells = table.map(lambda score: f"{score:.{digits}f}").astype(object)
    cells.loc["**mean**"] = table.loc["**mean**"].map(lambda score: f"{score:.{digits + 1}f}")
    cells.loc["seconds a fit"] = results.groupby("method")["seconds"].mean().map("{:.2f}".format)
    parts = [markdown(cells.fillna(""), "data")]
    by_seed = results.pivot_table("score", "seed", "method")[methods]
    parts.append(markdown(by_seed.map(lambda score: f"{score:.{digits + 1}f}"), "mean by seed"))
    if scores.shape[1] > 1:
        ours = [method for method in methods if method in ("tree", "forest")] or methods[:1]
        rounded = scores.round(digits)  # a tie is what the table shows as one
        parts += [markdown(versus(rounded, method), f"{method} against") for method in ours]
    return "\n\n".join(parts)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="tables whose target needs no flag; all classes, or all numbers")
    add("--sets", nargs="+", metavar="NAME", help="only these files, named without their suffix")
    usual = ["tree", "forest", "knn", "nca", "random-forest"]
    add("--methods", nargs="+", choices=CLASSIFIERS, default=usual)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the methods")
    add("--folds", type=int, default=5)
    add("--split", type=int, default=0, metavar="SEED", help="of the folds")
    add("--noise", action="store_true", help="add as many random columns as there are features")
    add("--peers", type=Path, metavar="CSV", help="scores to show too: a row for each set")
    add("--results", type=Path, default=Path("compare.jsonl"), help="delete it to start afresh")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    paths = {path.stem: path for path in sorted(options.folder.glob("[!.]*.*"))}
    paths = {name: path for name, path in paths.items() if path.suffix != ".jsonl"}
    if not paths or (absent := set(options.sets or ()) - paths.keys()):
        parser.error(f"{options.folder} has no table {', '.join(absent) if paths else 'at all'}")
    tables = {}
    for name in options.sets or paths:
        try:
            tables[name] = load(paths[name], options.noise)
        except ValueError as error:
            sys.exit(f"{paths[name]}: {error} Or choose other files with --sets.")
    if len(tasks := {is_numeric(y) for _, y in tables.values()}) > 1:
        parser.error("some targets are classes and some are numbers: choose with --sets")
    peers = options.peers and pd.read_csv(options.peers, index_col=0)
    print(report(measure(tables, options), peers, digits=3 if tasks.pop() else 1))


if __name__ == "__main__":
    main()
