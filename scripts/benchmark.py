"""Time both engines against plain NumPy and scikit-learn, and measure how evoknn scales."""

import argparse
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
from benchmark_scaling import growth, overhead
from numpy_baselines import POWER_MEANS, Array, CompiledAuch, K, numpy_fitness
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from evoknn import KMeanClassifier, read_table
from evoknn.combiner import AuchFitness, CombinerSet
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.evolution import ProcessMap
from evoknn.expression import TreeVariation

PARTS = "fitness", "workers", "combiners", "prediction", "growth", "overhead"
VEHICLE, THYROID, LETTER = "suite/vehicle.csv", "uci/ann-train.data", "large/letter.csv"
ENGINES = "numexpr", "fused"
SIX_POWERS = """mean(rms(x0, x1, x2, x3), max(x4, x5, x6), geometric(x7, x8), harmonic(x9, x10),
    min(x11, x12), x13, x14, x15)"""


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

    def fitness(self, engine: str) -> KMeanFitness:
        return KMeanFitness(
            self.X, self.y, self.pset, k=K, rule="mean", engine=engine, random_state=0
        )

    def trees(self, count: int) -> list[Any]:
        return [
            self.pset.parse(random_formula(self.rng.randint(8, 12), self.X.shape[1], self.rng))
            for _ in range(count)
        ]


def race(title: str, rounds: Iterable[Mapping[str, Callable[[], object]]], units: float) -> None:
    """In each round the contestants take turns at the same new work; the first is the baseline.

    The first round, which compiles and starts workers, is not counted.
    """
    seconds = defaultdict(list)
    for contestants in rounds:
        for name, work in contestants.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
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
        contests = (
            {
                "one worker": partial(one, fitness, batch),
                "two workers": partial(two, fitness, batch),
            }
            for batch in map(problem.trees, [4] + [trees] * rounds)
        )
        race(f"Workers, {problem.name}, {engine}", contests, trees * len(problem.y) ** 2)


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
    contests = (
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
    elif part == "growth":
        growth(*_arrays(data / LETTER))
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
    for part in options.parts:
        # A new process for each: what one part has allocated would change the next one's speed,
        # and on Linux its children's peak memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(run_part, part, options.data, options.rounds).result()


def _arrays(path: Path) -> tuple[Array, Array]:
    X, y = read_table(path)
    return X.to_numpy(float), y.to_numpy()


if __name__ == "__main__":
    main()
