"""Fit tables that are full of ties, and tables too large to finish in the time allowed."""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import synthetic
from threadpoolctl import threadpool_limits

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    KMeanClassifier,
)

MODELS = {
    "tree": DistanceTreeClassifier,
    "forest": DistanceForestClassifier,
    "composite": CompositeClassifier,
}
CATEGORIES: dict[str, dict[str, Any]] = {
    "3 × 3 × 2 categories": {"levels": (3, 3, 2)},
    "4 × 3 × 3": {"levels": (4, 3, 3)},
    "4 × 3 × 3, three classes": {"levels": (4, 3, 3), "classes": 3},
    "3 × 3, and three useless columns": {"levels": (3, 3), "useless": 3},
}
LARGE = (1000, 2000, 3), (3000, 20, 500), (100_000, 20, 4), (1000, 20, 50)  # rows, columns, classes
MAX_TIME = 5


def categories(seeds: list[int]) -> None:
    print("Points below the best possible accuracy, on 1,500 rows: " + ", ".join(MODELS))
    for name, shape in CATEGORIES.items():
        losses = []
        for seed in seeds:
            (X, y), (new, chances) = synthetic.categories(seed, **shape)
            answers = (make(random_state=seed).fit(X, y).predict(new) for make in MODELS.values())
            right = [chances[np.arange(len(new)), answer].mean() for answer in answers]
            losses.append(100 * (chances.max(axis=1).mean() - np.array(right)))
        cells = zip(np.mean(losses, axis=0), np.max(losses, axis=0), strict=True)
        print(f"  {name:<34}" + "".join(f"{a:6.1f} (worst {b:.1f})" for a, b in cells), flush=True)


def deadlines() -> None:
    print(f"A fit's time over max_time={MAX_TIME}, and its accuracy on new rows")
    KMeanClassifier().fit(*synthetic.blobs(100, 8, 2)[0])  # compiling is not counted
    for make in MODELS.values():
        make().fit(*synthetic.blobs(100, 8, 2)[0])
    for shape in LARGE:
        train, test = synthetic.blobs(*shape)
        for name, make in MODELS.items():
            began = time.perf_counter()
            model = make(max_time=MAX_TIME, random_state=0).fit(*train)
            ratio, accuracy = (time.perf_counter() - began) / MAX_TIME, model.score(*test)
            size = "{:,} rows, {:,} columns, {} classes".format(*shape)
            print(f"  {size:<40}{name:<10}{ratio:5.2f}×{accuracy:8.1%}", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["categories", "deadlines"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="for categories")
    options = parser.parse_args(argv)
    parts = {"categories": partial(categories, options.seeds), "deadlines": partial(deadlines)}
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
