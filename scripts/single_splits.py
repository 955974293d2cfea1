"""Measure the default tree and forest on the sets that have one customary split."""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any

import loky
import numpy as np
import synthetic
from benchmark_scaling import peak_megabytes
from sklearn.ensemble import RandomForestClassifier
from synthetic import Rows
from threadpoolctl import threadpool_limits

from evoknn import DistanceForestClassifier, DistanceTreeClassifier, RegionalClassifier, read_table
from evoknn.distance import NOT, POWER_MEANS, WEIGHT

FORESTS = {
    "forest": DistanceForestClassifier,
    "random forest": partial(RandomForestClassifier, 300),
}
TREE = {"tree": DistanceTreeClassifier}
MONK = {
    "tree": partial(DistanceTreeClassifier, categorical_features=range(6)),
    "forest": partial(DistanceForestClassifier, categorical_features=range(6)),
}
WITH_NOT = partial(DistanceTreeClassifier, operators=[*POWER_MEANS, WEIGHT, NOT])
MODELS: dict[str, dict[str, Any]] = {
    **{f"monks-{number}": MONK for number in (1, 2, 3)},
    "thyroid": TREE | FORESTS,
    "letter": TREE | FORESTS,
    "negatives": TREE | {"tree with not": WITH_NOT},
    "regions": TREE | {"two regions": RegionalClassifier},
}


def load(name: str, data: Path, seed: int) -> tuple[Rows, Rows]:
    if name == "letter":
        X, y = (part.to_numpy() for part in read_table(data / "large" / "letter.csv"))
        return (X[:16000], y[:16000]), (X[16000:], y[16000:])
    if name == "thyroid":
        a, b = (np.loadtxt(data / "uci" / f"ann-{part}.data") for part in ("train", "test"))
        return (a[:, :-1], a[:, -1]), (b[:, :-1], b[:, -1])
    if name.startswith("monks"):
        paths = (data / "uci" / f"{name}.{part}" for part in ("train", "test"))
        a, b = (np.loadtxt(path, usecols=range(7), dtype=int) for path in paths)
        return (a[:, 1:], a[:, 0]), (b[:, 1:], b[:, 0])
    return (synthetic.negatives if name == "negatives" else synthetic.regions)(seed)


def trial(name: str, make: Any, data: Path, seed: int) -> tuple[float, float, float]:
    """Accuracy, seconds of the processor, and this process's peak megabytes."""
    train, test = load(name, data, seed)
    with threadpool_limits(1):
        began = time.process_time()
        accuracy = make(random_state=seed).fit(*train).score(*test)
    return 100 * accuracy, time.process_time() - began, peak_megabytes()


def trial_apart(*arguments: Any) -> Any:
    """In a new process, so that the peak of memory is this fit's own."""
    with loky.ProcessPoolExecutor(1) as pool:
        return pool.submit(trial, *arguments).result()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds uci/ and large/")
    parser.add_argument("--sets", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", metavar="NAME", help="by default all for each set")
    options = parser.parse_args(argv)
    for name in options.sets:
        for method, make in MODELS[name].items():
            if method not in (options.methods or [method]):
                continue
            found = [trial_apart(name, make, options.data, seed) for seed in options.seeds]
            scores, seconds, megabytes = np.array(found).T
            cost = f"{seconds.mean():6.1f} s{megabytes.max():6.0f} MB"
            print(
                f"{name:<10}{method:<14}{scores.mean():7.2f}{cost}  {scores.round(1)}", flush=True
            )


if __name__ == "__main__":
    main()
