"""Time both engines against plain NumPy and scikit-learn, and whole fits too."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, pairwise
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import numpy as np
from numpy_baselines import POWER_MEANS, Array, CompiledAuch, K, numpy_fitness
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from evoknn import DistanceTreeClassifier, KMeanClassifier, read_table
from evoknn.combiner import AuchFitness, CombinerSet
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.evolution import ProcessMap, loop
from evoknn.evolution.history import Children
from evoknn.expression import TreeVariation
from evoknn.learning import objective

PARTS = "fitness", "workers", "combiners", "prediction", "fits", "history", "overhead"
VEHICLE, THYROID, LETTER = "suite/vehicle.csv", "uci/ann-train.data", "large/letter.csv"
ENGINES = "numexpr", "fused"
SIX_POWERS = """mean(rms(x0, x1, x2, x3), max(x4, x5, x6), geometric(x7, x8), harmonic(x9, x10),
    min(x11, x12), x13, x14, x15)"""
# With these, glibc keeps the memory that is freed. So the first round warms the allocator, and the
# baseline's large arrays then cost it no page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
KEEP_HISTORY = {
    objective: ["described", "behaviour_of"],
    loop: ["tallies", "record_generation"],
    Children: ["vary"],
}


def random_formula(leaves: int, features: int, rng: Random) -> str:
    """Nodes of 2 to 4 children, with all six powers equally likely."""
    if leaves == 1:
        return f"x{rng.randrange(features)}"
    cuts = sorted(rng.sample(range(1, leaves), rng.randint(1, min(3, leaves - 1))))
    parts = [random_formula(b - a, features, rng) for a, b in pairwise([0, *cuts, leaves])]
    return f"{rng.choice(list(POWER_MEANS))}({', '.join(parts)})"


class Problem:
    """A table, and an endless supply of trees that nothing has seen before."""

    def __init__(self, name: str, X: Array, labels: Array) -> None:
        self.name, self.X = name, np.asfortranarray(X, dtype=float)
        self.y = np.unique(labels, return_inverse=True)[1]
        self.pset, self.rng = DistanceSet(X.shape[1]), Random(0)

    def fitness(self, engine: str) -> Any:
        return KMeanFitness(self.X, self.y, self.pset, k=K, engine=engine, random_state=0)

    def trees(self, count: int) -> list[Any]:
        return [
            self.pset.parse(random_formula(self.rng.randint(8, 12), self.X.shape[1], self.rng))
            for _ in range(count)
        ]


def race(
    title: str,
    rounds: Iterable[Mapping[str, Callable[[], object]]],
    units: float,
    clock: Callable[[], float] = time.process_time,
) -> None:
    """In each round the contestants take turns at the same new work; the first is the baseline.

    The first round, which compiles, starts workers and warms the allocator, is not counted.
    """
    seconds = defaultdict(list)
    for contestants in rounds:
        for name, work in contestants.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    print(title)
    for name, times in seconds.items():
        ratios = np.divide(next(iter(seconds.values())), times)[1:]
        spread = f"{median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"
        print(f"  {name:<24}{spread:<28}{1e9 * median(times[1:]) / units:7.3f} ns", flush=True)


def against_numpy(problem: Problem, trees: int, rounds: int) -> None:
    ours = {engine: problem.fitness(engine) for engine in ENGINES}
    folds = ours["numexpr"].folds
    baseline = partial(numpy_fitness, problem.X, problem.y, folds[:, None] == folds)
    functions: dict[str, Any] = {"NumPy": baseline, **ours}
    contests = (
        {name: partial(ProcessMap(), function, batch) for name, function in functions.items()}
        for batch in map(problem.trees, [trees] * (rounds + 1))
    )
    race(f"Fitness on one core, {problem.name}", contests, trees * len(problem.y) ** 2)


def against_one_worker(problem: Problem, engine: str, trees: int, rounds: int) -> None:
    fitness = problem.fitness(engine)
    with ProcessMap(1) as one, ProcessMap(2) as two:
        contests: Iterable[dict[str, Any]] = (
            {
                "one worker": partial(one, fitness, batch),
                "two workers": partial(two, fitness, batch),
            }
            for batch in map(problem.trees, [4] + [trees] * rounds)
        )
        pairs = trees * len(problem.y) ** 2
        race(f"Workers, {problem.name}, {engine}", contests, pairs, time.perf_counter)


def random_combiners(pset: CombinerSet, nodes: int, count: int, rng: Random) -> list[Any]:
    """Ramped half-and-half trees, kept if their size is within a fifth of `nodes`."""
    variation = TreeVariation(pset, max_operators=nodes, max_depth=12)
    trees = iter(partial(variation.half_and_half, rng, 12), None)
    return list(islice((tree for tree in trees if abs(len(tree) - nodes) <= nodes / 5), count))


def against_gp_compile(nodes: int, trees: int, rounds: int, rows: int = 2400) -> None:
    names = [f"knn{size}_{rank}" for size in (5, 7, 9) for rank in (1, 2, 3)]
    generator, rng, pset = np.random.default_rng(0), Random(0), CombinerSet(names)
    scores, positive = generator.random((rows, len(names))), generator.random(rows) < 0.075
    baseline, serial = CompiledAuch(scores, positive, names), ProcessMap()
    ours = {engine: AuchFitness(scores, positive, pset, engine=engine) for engine in ENGINES}
    contests: Iterable[Mapping[str, Callable[[], object]]] = (
        {
            "gp.compile": partial(serial, baseline, list(map(baseline.translate, batch))),
            **{engine: partial(serial, fitness, batch) for engine, fitness in ours.items()},
        }
        for batch in (random_combiners(pset, nodes, trees, rng) for _ in range(rounds + 1))
    )
    race(f"AuchFitness, {nodes} nodes", contests, trees * rows * 11)


def against_scikit_learn(X: Array, y: Array, rounds: int) -> None:
    """Predict the last fifth of the rows from the rest, on one thread."""
    train, test = slice(cut := len(y) * 4 // 5), slice(cut, None)
    models = {
        f"scikit-learn, {metric}": KNeighborsClassifier(K, algorithm="brute", metric=metric)
        for metric in ("manhattan", "euclidean")
    }
    tree = ", ".join(f"{1 + column / 10} * x{column}" for column in range(X.shape[1]))
    models["fused, weighted mean"] = KMeanClassifier(K, distance=f"mean({tree})", engine="fused")
    models["fused, six powers"] = KMeanClassifier(K, distance=SIX_POWERS, engine="fused")
    contest = {
        name: partial(model.fit(X[train], y[train]).predict, X[test])
        for name, model in models.items()
    }
    with threadpool_limits(1):
        race("Prediction, letter", [contest] * (rounds + 1), cut * (len(y) - cut))


def against_random_forest(title: str, paths: list[Path]) -> None:
    """Fit four fifths of each table with the defaults, and predict the rest."""
    models = {
        "300-tree random forest": RandomForestClassifier(300, random_state=0),
        "DistanceTreeClassifier": DistanceTreeClassifier(random_state=0),
    }
    DistanceTreeClassifier(generations=0).fit(*read_table("iris"))  # loads the compiled engine
    seconds = np.zeros((len(models), len(paths)))
    for place, path in enumerate(paths):
        X, y = read_table(path)
        known, new, labels, _ = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
        for times, model in zip(seconds, models.values(), strict=True):
            start = time.process_time()
            with threadpool_limits(1):
                model.fit(known, labels).predict(new)
            times[place] = time.process_time() - start
    print(f"Fit and prediction, {title}: the total time over the first's, and the median seconds")
    for name, times in zip(models, seconds, strict=True):
        print(
            f"  {name:<24}{times.sum() / seconds[0].sum():.2f}×{median(times):8.2f} s", flush=True
        )


def history(paths: list[Path]) -> None:
    """Time the functions that keep a history, within whole fits."""
    spent = [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, found = time.thread_time(), function(*arguments)
            spent[0] += time.thread_time() - start
            return found

        return call

    for module, names in KEEP_HISTORY.items():
        for name in names:
            setattr(module, name, timed(getattr(module, name)))
    DistanceTreeClassifier(generations=0).fit(*read_table("iris"))  # loads the compiled engine
    print("The history's share of a fit: the median table's, and the largest")
    for search in "refine", "gp", "ga":
        shares = []
        for X, y in map(read_table, paths):
            start, spent[0] = time.thread_time(), 0
            DistanceTreeClassifier(search=search, random_state=0).fit(X, y)
            shares.append(spent[0] / (time.thread_time() - start))
        print(f"  {search:<10}{median(shares):8.1%}{max(shares):8.1%}", flush=True)


def overhead() -> None:
    """What a map costs when its items cost nothing. Two items are one task for each worker."""
    from distributed import Client, LocalCluster  # only this part needs Dask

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


def run_part(part: str, data: Path, rounds: int) -> None:
    if part in ("fitness", "workers"):
        table = np.loadtxt(data / THYROID)
        thyroid = Problem("thyroid", table[:, :-1], table[:, -1])
    if part == "fitness":
        against_numpy(Problem("vehicle", *_arrays(data / VEHICLE)), 50, rounds)
        against_numpy(thyroid, 8, rounds)
    elif part == "workers":
        against_one_worker(thyroid, "numexpr", 40, rounds)
        against_one_worker(thyroid, "fused", 400, rounds)
    elif part == "combiners":
        for nodes in 15, 60:
            against_gp_compile(nodes, 300, rounds)
    elif part == "prediction":
        against_scikit_learn(*_arrays(data / LETTER), rounds)
    elif part == "fits":
        against_random_forest("suite", sorted((data / VEHICLE).parent.glob("*.csv")))
        against_random_forest("letter", [data / LETTER])
    elif part == "history":
        history(sorted((data / VEHICLE).parent.glob("*.csv")))
    else:
        overhead()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help=f"holds {VEHICLE}, {THYROID} and {LETTER}")
    add("--rounds", type=int, default=5, help="the median round is reported, with the range")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args(argv)
    for name in VEHICLE, THYROID, LETTER:
        if not (options.data / name).is_file():
            parser.error(f"{options.data} has no {name}")

    print("Speed ratios, then ns for each pair of rows, or each row and threshold.", flush=True)
    os.environ.update(KEEP_MEMORY)
    for part in options.parts:  # in a new process, since the allocator reads those at the start
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(run_part, part, options.data, options.rounds).result()


def _arrays(path: Path) -> tuple[Array, Array]:
    X, y = read_table(path)
    return X.to_numpy(float), y.to_numpy()


if __name__ == "__main__":
    main()
