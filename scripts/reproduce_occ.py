"""Repeat the thyroid study of Majid, Khan and Mirza, beside our default and a random forest."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import loky
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neighbors import KDTree
from uci import add_source_options, locate

from evoknn import CompositeClassifier
from evoknn.combiner import AuchFitness, CombinerSet, hull_area, roc_hull

Array = NDArray[Any]

FULL = ", full curve"
HETEROGENEOUS = "heterogeneous"
COMBINATIONS = {f"homogeneous {size}": (size,) for size in (5, 7, 9)} | {HETEROGENEOUS: (5, 7, 9)}
PAPER = ["1-NN", "best component", *COMBINATIONS]
CLAIMS = [
    *((HETEROGENEOUS, name) for name in COMBINATIONS if name != HETEROGENEOUS),
    *product(COMBINATIONS, ["best component", f"best component{FULL}", "1-NN", f"1-NN{FULL}"]),
]


class Result(NamedTuple):
    model: str
    points: Array  # on the test rows
    scores: Array


def contestants(X: Array, y: Array, seed: int, generations: int) -> Iterator[Result]:
    """Train on the first two thirds of the rows, and give each model's results on the last."""
    train, test = np.split(np.arange(len(y)), [2 * len(y) // 3])
    for name, sizes in COMBINATIONS.items():
        model = CompositeClassifier.paper(sizes, generations=generations, random_state=seed)
        model.fit(X[train], y[train])
        points = model.roc_points(X[test], y[test])[True]
        yield Result(name, points, model.predict_proba(X[test])[:, 1])

    # The last model has every component, and 1-NN gets the rows that they were drawn from.
    best = model.component_scores(X[test])[True][model.best_component_[True]].to_numpy()
    first = np.setdiff1d(train, model.training_scores_[True].index)
    negative, positive = (
        KDTree(X[first][y[first] == label]).query(X[test])[0][:, 0] for label in (False, True)
    )
    total = negative + positive
    nearest = np.divide(negative, total, out=np.full(len(test), 0.5), where=total > 0)
    alone = CombinerSet(["score"])
    for name, scores in ("best component", best), ("1-NN", nearest):
        points = AuchFitness(scores[:, None], y[test], alone).roc_points(alone.parse("score(T)"))
        yield Result(name, points, scores)
        # GP can stretch T to suit the scores, so a lone score on 11 fixed thresholds is at a loss.
        yield Result(f"{name}{FULL}", full_curve(y[test], scores), scores)

    for name, other in {
        "our default": CompositeClassifier(random_state=seed),
        "random forest": RandomForestClassifier(300, random_state=seed),
    }.items():
        scores = other.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
        yield Result(f"{name}{FULL}", full_curve(y[test], scores), scores)


def full_curve(y: Array, scores: Array) -> Array:
    return np.column_stack(roc_curve(y, scores)[:2])


def study(table: Array, generations: int, case: tuple[int, int]) -> list[dict[str, Any]]:
    features, seed = case
    shuffled = np.random.default_rng(seed).permutation(table)
    X, y = shuffled[:, -1 - features : -1], shuffled[:, -1] < 3
    return [
        {
            "features": features,
            "split": seed,
            "model": result.model,
            "AUCH": hull_area(result.points),
            "AUC": roc_auc_score(y[-len(result.scores) :], result.scores),
            "hull": roc_hull(result.points),
        }
        for result in contestants(X, y, seed, generations)
    ]


def print_tables(results: pd.DataFrame) -> None:
    areas = results.groupby(["features", "model"])[["AUCH", "AUC"]].agg(["mean", "std"])
    others = [name + FULL for name in ("1-NN", "best component", "our default", "random forest")]
    print(areas.reindex([*PAPER, *others], level="model").round(4))
    for area in "AUCH", "AUC":
        by_split = results.pivot(index=["features", "split"], columns="model", values=area)
        gains = pd.DataFrame({f"{a} over {b}": by_split[a] - by_split[b] for a, b in CLAIMS})
        summary = gains.groupby("features").agg(_summarise).T
        print(f"\nGain in {area}: mean ± deviation (splits won)\n{summary.to_string()}")
        more = (by_split.loc[5] - by_split.loc[3])[PAPER].apply(_summarise)
        print(f"\nGain in {area} of five features over three\n{more.to_string()}")


def _summarise(gains: "pd.Series[float]") -> str:
    return f"{gains.mean():+.3f} ± {gains.std():.3f} ({(gains > 0).sum()}/{len(gains)})"


def draw_hulls(results: pd.DataFrame, path: Path) -> None:
    """The paper's Figure 5, with five features beside its three."""
    figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained", sharey=True)
    fpr = np.linspace(0, 1, 201)
    for ax, (features, runs) in zip(axes, results.groupby("features"), strict=True):
        for name in COMBINATIONS:
            own = runs[runs["model"] == name]
            tpr = np.mean([np.interp(fpr, *hull.T) for hull in own["hull"]], axis=0)
            ax.plot(fpr, tpr, label=f"{name} (AUCH {own['AUCH'].mean():.3f})")
        ax.plot([0, 1], [0, 1], ":", color="grey")
        ax.set(title=f"{features} features: mean test hull", xlabel="false positive rate")
        ax.legend(loc="lower right")
    axes[0].set_ylabel("true positive rate")
    figure.savefig(path, dpi=100)


def draw_areas(results: pd.DataFrame, path: Path) -> None:
    """The paper's Figure 6, with the deviation over splits."""
    areas = results.groupby(["model", "features"])["AUCH"]
    means, deviations = (table.unstack().loc[PAPER] for table in (areas.mean(), areas.std()))
    figure, ax = plt.subplots(figsize=(9, 3.8), layout="constrained")
    means.plot.bar(ax=ax, yerr=deviations, capsize=3, rot=0)
    ax.set(xlabel="", ylabel="test AUCH (0.5 is chance)", ylim=(0.5, 1))
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_options(parser)
    add = parser.add_argument
    add("--out", type=Path, default=Path(), metavar="DIR", help="where the two figures go")
    add("--splits", type=int, default=10)
    add("--generations", type=int, default=55)
    add("--jobs", type=int, default=loky.cpu_count(), help="splits at once; each uses one core")
    options = parser.parse_args(argv)
    if options.splits < 2 or options.jobs < 1 or options.generations < 0:
        parser.error("--splits must be at least 2, --jobs at least 1 and --generations at least 0")
    options.out.mkdir(parents=True, exist_ok=True)

    start = time.perf_counter()
    table = np.vstack(
        [np.loadtxt(locate(f"ann-{part}.data", options)) for part in ("train", "test")]
    )
    cases = product((3, 5), range(options.splits))
    with loky.ProcessPoolExecutor(options.jobs) as pool:
        runs = pool.map(partial(study, table, options.generations), cases)
        results = pd.DataFrame([line for run in runs for line in run])
    print_tables(results)
    draw_hulls(results, options.out / "occ_hulls.png")
    draw_areas(results, options.out / "occ_areas.png")
    print(f"\nThe figures are in {options.out}. [{time.perf_counter() - start:.0f} s]")


if __name__ == "__main__":
    main()
