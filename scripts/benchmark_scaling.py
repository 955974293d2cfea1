"""The benchmark's part on what larger tables and more workers cost."""

import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import loky
import numpy as np
from distributed import Client, LocalCluster
from numpy_baselines import Array
from sklearn.datasets import make_classification

from evoknn import DistanceTreeClassifier
from evoknn.evolution import ProcessMap


def fit_cost(X: Array, y: Array) -> tuple[float, float]:
    """The seconds of a default fit, and the most megabytes that this process has held."""
    DistanceTreeClassifier(generations=0).fit(X[:200], y[:200])  # loads the compiled kernel
    start = time.perf_counter()
    DistanceTreeClassifier(random_state=0).fit(X, y)
    return time.perf_counter() - start, peak_megabytes()


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def growth(X: Array, y: Array) -> None:
    """Fit ever larger tables, each in a new process, so that peak memory is its own."""
    synthetic = make_classification(200_000, 16, n_informative=8, n_classes=4, random_state=0)
    tables = [("letter", X[:2000], y[:2000]), ("letter", X, y), ("synthetic", *synthetic)]
    print("A default fit on one core")
    times = []
    for name, rows, labels in tables:
        with loky.ProcessPoolExecutor(1) as pool:
            seconds, megabytes = pool.submit(fit_cost, rows, labels).result()
        times.append(seconds)
        cost = f"{seconds / times[0]:5.2f}×{seconds:7.1f} s{megabytes:6.0f} MB"
        print(f"  {name:<10}{len(rows):>8,} rows  {cost}", flush=True)


def overhead() -> None:
    """What a map costs when its items cost nothing. Two items are one task for each worker."""
    print("Overhead on two workers, in ms: a round of tasks; a map of 100; the same with new data")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        for name, pmap in ("n_jobs=2", ProcessMap(2)), ("Dask", ProcessMap(executor=client)):
            with pmap:
                costs = [_milliseconds(pmap, *case) for case in ((2, 0), (100, 0), (100, 2**17))]
            print(f"  {name:<10}" + "".join(f"{cost:8.1f}" for cost in costs), flush=True)


def _milliseconds(pmap: ProcessMap, items: int, numbers: int) -> float:
    """With `numbers`, each map's function holds so many that the workers have not seen."""
    seconds = []
    for _ in range(31):
        function: Callable[[Any], Any] = np.random.default_rng().random(numbers).item
        start = time.perf_counter()
        pmap(function if numbers else abs, range(items))
        seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds[1:])
