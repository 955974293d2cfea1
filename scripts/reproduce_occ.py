"""Repeat the thyroid study of Majid, Khan and Mirza, beside our default and a random forest."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import loky
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neighbors import KDTree
from uci import add_source_options, locate

from evoknn import CompositeClassifier, compare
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


def shuffled(table: Array, features: int, seed: int) -> tuple[Array, Array, bool]:
    """As in the paper, every row counts as independent."""
    rows = np.random.default_rng(seed).permutation(table)
    return rows[:, -1 - features : -1], rows[:, -1] < 3, False


def curves(table: Array, model: Any, X: Array, y: Array) -> Iterator[tuple[str, Array, Array]]:
    """A name, ROC points and scores on the test rows: the model's, and those of its baselines."""
    scores = model.predict_proba(X)[:, 1]
    if getattr(model, "recipe", None) != "paper":
        yield "", full_curve(y, scores), scores
        return
    yield "", model.roc_points(X, y)[True], scores
    if len(model.sizes) == 1:
        return
    # This model has every component, and 1-NN gets the rows that they were drawn from.
    best = model.component_scores(X)[True][model.best_component_[True]].to_numpy()
    rows, labels, _ = shuffled(table, X.shape[1], model.random_state)
    first = np.setdiff1d(np.arange(len(rows) - len(X)), model.training_scores_[True].index)
    negative, positive = (
        KDTree(rows[first][labels[first] == label]).query(X)[0][:, 0] for label in (False, True)
    )
    total, alone = negative + positive, CombinerSet(["score"])
    nearest = np.divide(negative, total, out=np.full(len(X), 0.5), where=total > 0)
    for name, scores in ("best component", best), ("1-NN", nearest):
        yield (
            name,
            AuchFitness(scores[:, None], y, alone).roc_points(alone.parse("score(T)")),
            scores,
        )
        # GP can stretch T to suit the scores, so a lone score on 11 fixed thresholds is at a loss.
        yield f"{name}{FULL}", full_curve(y, scores), scores


def full_curve(y: Array, scores: Array) -> Array:
    return np.column_stack(roc_curve(y, scores)[:2])


def areas(table: Array, model: Any, X: Array, y: Array) -> pd.DataFrame:
    lines = (
        (X.shape[1], name, hull_area(points), roc_auc_score(y, scores), roc_hull(points).tolist())
        for name, points, scores in curves(table, model, X, y)
    )
    return pd.DataFrame(lines, columns=["features", "model", "AUCH", "AUC", "hull"])


def study(table: Array, options: argparse.Namespace) -> pd.DataFrame:
    """Train on the first two thirds of the rows, and test on the last."""
    paper = partial(CompositeClassifier.paper, generations=options.generations)
    methods = {name: paper(sizes) for name, sizes in COMBINATIONS.items()} | {
        f"our default{FULL}": CompositeClassifier(),
        f"random forest{FULL}": RandomForestClassifier(300),
    }
    found = compare(
        methods,
        {f"{count} features": partial(shuffled, table, count) for count in (3, 5)},
        cv=[np.split(np.arange(len(table)), [2 * len(table) // 3])],
        seeds=range(options.splits),
        collect=partial(areas, table),
        n_jobs=options.jobs,
    ).collected
    return found.assign(model=found["model"].where(found["model"] != "", found["method"]))


def print_tables(results: pd.DataFrame) -> None:
    table = results.groupby(["features", "model"])[["AUCH", "AUC"]].agg(["mean", "std"])
    others = [name + FULL for name in ("1-NN", "best component", "our default", "random forest")]
    print(table.reindex([*PAPER, *others], level="model").round(4))
    for area in "AUCH", "AUC":
        by_split = results.pivot(index=["features", "seed"], columns="model", values=area)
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
            tpr = np.mean([np.interp(fpr, *np.transpose(hull)) for hull in own["hull"]], axis=0)
            ax.plot(fpr, tpr, label=f"{name} (AUCH {own['AUCH'].mean():.3f})")
        ax.plot([0, 1], [0, 1], ":", color="grey")
        ax.set(title=f"{features} features: mean test hull", xlabel="false positive rate")
        ax.legend(loc="lower right")
    axes[0].set_ylabel("true positive rate")
    figure.savefig(path, dpi=100)


def draw_areas(results: pd.DataFrame, path: Path) -> None:
    """The paper's Figure 6, with the deviation over splits."""
    cells = results.groupby(["model", "features"])["AUCH"]
    means, deviations = (table.unstack().loc[PAPER] for table in (cells.mean(), cells.std()))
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
    print_tables(results := study(table, options))
    draw_hulls(results, options.out / "occ_hulls.png")
    draw_areas(results, options.out / "occ_areas.png")
    print(f"\nThe figures are in {options.out}. [{time.perf_counter() - start:.0f} s]")


if __name__ == "__main__":
    main()
