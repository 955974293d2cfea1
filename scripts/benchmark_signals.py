"""Score and time our models on signals, beside MiniROCKET and other libraries' DTW.

The peers must be installed by hand: pip install aeon dtaidistance. Without them, only ours run.
"""

import argparse
import re
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score

from evoknn import (
    Cycle,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    read_table,
    settings,
)
from evoknn.columns.paths import DTW
from evoknn.distance.arrays import resampled

STOCK, BASELINE, PEER = "best stock leaf", "1-NN DTW", "MiniROCKET"
METHODS = "forest", "kernel", "tree", STOCK, BASELINE, PEER
# Each of these is the kernel tree with some of the default learning's settings otherwise.
CHANGED: dict[str, dict[str, Any]] = {
    STOCK: {"SIGNAL_LEAVES": 1, "BRED_LEAVES": 0, "SCORED_LEAVES": 100},
    "no breeding": {"BRED_LEAVES": 0},
    "no price on unused leaves": {"LEAF_OPTIMISM": 0},
}


def model_for(method: str, is_numeric: bool, seed: int) -> Any:
    if method == PEER:
        from aeon.classification.convolution_based import MiniRocketClassifier
        from aeon.regression.convolution_based import MiniRocketRegressor

        return (MiniRocketRegressor if is_numeric else MiniRocketClassifier)(random_state=seed)
    if method == BASELINE:
        return KMeanClassifier(1, distance="dtw(x0, 1)")
    if method == "forest":
        return (DistanceForestRegressor if is_numeric else DistanceForestClassifier)(
            random_state=seed
        )
    rule: dict[str, Any] = {} if method == "tree" else {"rule": "kernel"}
    return (DistanceTreeRegressor if is_numeric else DistanceTreeClassifier)(
        random_state=seed, **rule
    )


def as_cases(X: pd.DataFrame, length: int) -> Any:
    """By case, channel and time. MiniROCKET takes one length, so others are stretched to it."""
    return np.array([[resampled(cell[None], length)[0] for cell in row] for row in X.to_numpy()])


def scored(method: str, seed: int, train: Any, test: Any) -> dict[str, float]:
    (X, y), (new, truth) = train, test
    is_numeric = y.dtype.kind == "f"
    if method == PEER:
        length = max(map(len, X.iloc[:, 0]))
        X, new = as_cases(X, length), as_cases(new, length)
    model, began = model_for(method, is_numeric, seed), time.process_time()
    with patch.dict(vars(settings), CHANGED.get(method, {})):
        predicted = model.fit(X, y.to_numpy()).predict(new)
    seconds = time.process_time() - began
    score = (r2_score if is_numeric else accuracy_score)(truth, predicted)
    return {"score": 100 * score, "seconds": seconds, "leaves": getattr(model, "size_", np.nan)}


def splits(options: argparse.Namespace, pattern: str) -> Iterator[dict[str, Any]]:
    """Each method's result on the published split of each set."""
    methods = [m for m in options.methods if m != PEER or find_spec("aeon")]
    for number, path in enumerate(sorted(options.data.glob(pattern))):
        train, test = map(read_table, [path, path.with_name(path.name.replace("_TRAIN", "_TEST"))])
        for method in (m for m in methods if m != BASELINE or ".tsv" in pattern):
            if not number:  # so that nothing is compiled while it is timed
                scored(method, 0, train, train)
            for seed in options.seeds[: 1 if method == BASELINE else None]:
                name = path.name.split("_")[0]
                yield {"set": name, "method": method, **scored(method, seed, train, test)}


def show_splits(options: argparse.Namespace, pattern: str) -> None:
    means = pd.DataFrame(splits(options, pattern)).groupby(["set", "method"], sort=False).mean()
    scores = means["score"].unstack()
    if options.published and ".tsv" in pattern:
        scores = scores.join(pd.read_csv(options.published, index_col=0).add_prefix("published "))
    print(pd.concat([scores, scores.mean().to_frame("mean").T]).round(2).to_string())
    print(means.groupby("method").agg({"seconds": "sum", "leaves": "max"}).round(2).to_string())


def least_seconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(4):  # the first may compile
        began = time.process_time()
        run()
        times.append(time.process_time() - began)
    return min(times)


def show_dtw(options: argparse.Namespace) -> None:
    A, B = np.random.default_rng(0).normal(size=(2, 200, 256))
    runs: dict[str, Callable[[], Any]] = {"evoknn": lambda: DTW.matrix(A, B, 0.1)}
    if find_spec("aeon") and find_spec("dtaidistance"):
        from aeon.distances import dtw_pairwise_distance
        from dtaidistance.dtw import distance_matrix_fast

        how = {"block": ((0, 200), (200, 400)), "window": 26, "parallel": False, "compact": True}
        runs["aeon"] = lambda: np.sqrt(dtw_pairwise_distance(A, B, window=0.1))
        runs["dtaidistance"] = lambda: distance_matrix_fast(np.vstack([A, B]), **how)
    ours = least_seconds(runs["evoknn"])
    for name, run in runs.items():
        seconds, gap = least_seconds(run), np.abs(np.ravel(run()) - runs["evoknn"]().ravel()).max()
        print(f"{name}: {seconds:.3f} s, {seconds / ours:.0f} times ours; it differs by {gap:.0e}")


def bursts(rows: int, seed: int) -> tuple[Any, Any]:
    """Noisy bursts of 1,000 points, whose width and pitch depend on their class."""
    rng, times = np.random.default_rng(seed), np.arange(1000) / 1000
    y = rng.integers(3, size=(rows, 1))
    envelopes = np.exp(-(((times - rng.uniform(0.3, 0.7, (rows, 1))) / (0.05 + 0.01 * y)) ** 2))
    waves = envelopes * np.sin(2 * np.pi * (20 + y) * (times + rng.random((rows, 1))))
    return (waves + 0.4 * rng.normal(size=waves.shape))[:, None], y[:, 0]


def growth(method: str) -> str:
    seconds = []
    for rows in 50, 500, 5000:  # the first only loads the code
        model, data = model_for(method, False, 0), bursts(rows, 0)
        began = time.process_time()
        model.fit(*data)
        seconds.append(time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # in GB, on Linux
    ratio = seconds[2] / seconds[1]
    return f"{method}: {seconds[2]:.1f} s, {ratio:.1f} times that of 500 rows; {peak:.2f} GB"


def show_growth(options: argparse.Namespace) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(*pool.map(growth, ["tree", "kernel", "forest"]), sep="\n")


def planted(seed: int, rows: int = 300) -> tuple[pd.DataFrame, Any]:
    """The label is a high hum at night. The other signal and three columns are of no use."""
    rng, times = np.random.default_rng([seed, 1]), np.arange(96) / 96
    pitches, hours = rng.uniform(3, 12, (rows, 1)), rng.uniform(0, 24, rows)
    hums = np.sin(2 * np.pi * (pitches * times + rng.random((rows, 1))))
    hums = hums * rng.uniform(0.5, 2, (rows, 1)) + 0.3 * rng.normal(size=hums.shape)
    X = pd.DataFrame({"hum": list(hums), "drift": list(rng.normal(size=hums.shape).cumsum(axis=1))})
    X = X.assign(hour=hours, age=rng.normal(size=rows), load=rng.normal(size=rows))
    is_night = (hours > 20) | (hours < 8)
    return X.assign(site=rng.choice(list("abc"), rows)), (pitches[:, 0] > 6) & is_night


def show_planted(options: argparse.Namespace) -> None:
    for method in "tree", "kernel":
        exact, scores = 0, []
        for seed in range(10):
            model = model_for(method, False, seed).set_params(columns={"hour": Cycle(period=24)})
            words = set(re.findall(r"\w+", str(model.fit(*planted(seed)).formulas_)))
            exact += words & set(model.feature_names_in_) == {"hum", "hour"}
            scores.append(model.score(*planted(seed + 10)))
        print(f"{method}: just hum and hour in {exact} of 10; accuracy {100 * np.mean(scores):.1f}")


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "ucr": lambda options: show_splits(options, "*_TRAIN.tsv*"),
    "ts": lambda options: show_splits(options, "*_TRAIN.ts.gz"),
    "dtw": show_dtw,
    "growth": show_growth,
    "planted": show_planted,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder of NAME_TRAIN and NAME_TEST files, as .tsv or .ts.gz")
    add("--published", type=Path, help="a CSV file of published scores, with a line for each set")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--methods", nargs="+", choices=[*METHODS, *CHANGED], default=METHODS)
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args(argv)
    for part in options.parts:
        print(f"\n{part}", flush=True)
        PARTS[part](options)


if __name__ == "__main__":
    main()
