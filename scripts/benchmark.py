"""Time fitness on fresh random trees against plain NumPy, and two workers against one."""

import argparse
import time
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evoknn import read_table
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.evolution import ProcessMap

Array = NDArray[Any]
K = 3

POWER_MEANS: dict[str, Callable[[list[Array]], Any]] = {
    "min": lambda parts: reduce(np.minimum, parts),
    "harmonic": lambda parts: len(parts) / reduce(np.add, (1 / part for part in parts)),
    "geometric": lambda parts: np.exp(reduce(np.add, map(np.log, parts)) / len(parts)),
    "mean": lambda parts: reduce(np.add, parts) / len(parts),
    "rms": lambda parts: np.sqrt(reduce(np.add, map(np.square, parts)) / len(parts)),
    "max": lambda parts: reduce(np.maximum, parts),
}


def random_formula(leaves: int, features: int, rng: Random) -> str:
    """Nodes of 2 to 4 children, with all six powers equally likely."""
    if leaves == 1:
        return f"x{rng.randrange(features)}"
    cuts = sorted(rng.sample(range(1, leaves), rng.randint(1, min(3, leaves - 1))))
    parts = [random_formula(b - a, features, rng) for a, b in pairwise([0, *cuts, leaves])]
    return f"{rng.choice(list(POWER_MEANS))}({', '.join(parts)})"


def numpy_fitness(X: Array, y: Array, same_fold: Array, tree: Any) -> tuple[float]:
    """The baseline: broadcast node by node, then `partition`. Ties go to the first class."""
    nodes = iter(tree)

    def evaluate() -> Any:
        node = next(nodes)
        if node.arity == 0:
            return np.abs(X[:, node.index, None] - X[:, node.index])
        return POWER_MEANS[node.name]([evaluate() for _ in range(node.arity)])

    with np.errstate(divide="ignore"):
        distances = evaluate()
    distances[same_fold] = np.inf
    means = [
        np.partition(distances[:, y == code], K - 1)[:, :K].mean(axis=1)
        for code in range(y.max() + 1)
    ]
    return (float(np.mean(np.argmin(means, axis=0) == y)),)


class Problem:
    """A table, and an endless supply of trees that nothing has seen before."""

    def __init__(self, name: str, X: Array, labels: Array) -> None:
        self.name, self.X = name, np.asfortranarray(X, dtype=float)
        self.y = np.unique(labels, return_inverse=True)[1]
        self.pset, self.rng = DistanceSet(X.shape[1]), Random(0)
        self.fitness = KMeanFitness(self.X, self.y, self.pset, k=K, random_state=0)

    def trees(self, count: int) -> list[Any]:
        return [
            self.pset.parse(random_formula(self.rng.randint(8, 12), self.X.shape[1], self.rng))
            for _ in range(count)
        ]


def race(
    title: str,
    problem: Problem,
    contestants: dict[str, Callable[[list[Any]], object]],
    trees: int,
    rounds: int,
) -> None:
    """Two contestants take turns on the same new trees, after a round that is not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for count in [4] + [trees] * rounds:
        batch = problem.trees(count)
        for name, score in contestants.items():
            start = time.perf_counter()
            score(batch)
            seconds[name].append(time.perf_counter() - start)
    old, new = (np.array(times[1:]) for times in seconds.values())
    costs = ", ".join(
        f"{name} {1e9 * median(times[1:]) / trees / len(problem.y) ** 2:.1f}"
        for name, times in seconds.items()
    )
    ratios = old / new
    print(
        f"{title}, {problem.name}: {median(ratios):.2f}× "
        f"({ratios.min():.2f} to {ratios.max():.2f}); ns per pair: {costs}",
        flush=True,
    )


def against_numpy(problem: Problem, trees: int, rounds: int) -> None:
    folds = problem.fitness.folds
    baseline = partial(numpy_fitness, problem.X, problem.y, folds[:, None] == folds)
    serial = ProcessMap()
    contestants = {"NumPy": partial(serial, baseline), "evoknn": partial(serial, problem.fitness)}
    race("One core against NumPy", problem, dict(contestants), trees, rounds)


def against_one_worker(problem: Problem, trees: int, rounds: int) -> None:
    with ProcessMap(1) as one, ProcessMap(2) as two:
        contestants = {"one": partial(one, problem.fitness), "two": partial(two, problem.fitness)}
        race("Two workers against one", problem, dict(contestants), trees, rounds)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds suite/vehicle.csv and uci/ann-train.data")
    add("--rounds", type=int, default=5, help="the median round is reported, with the range")
    options = parser.parse_args(argv)

    try:
        X, y = read_table(options.data / "suite" / "vehicle.csv")
        table = np.loadtxt(options.data / "uci" / "ann-train.data")
    except OSError as error:
        parser.error(str(error))
    vehicle = Problem("vehicle", X.to_numpy(), y.to_numpy())
    thyroid = Problem("thyroid", table[:, :-1], table[:, -1])
    against_numpy(vehicle, 50, options.rounds)
    against_numpy(thyroid, 8, options.rounds)
    against_one_worker(thyroid, 40, options.rounds)


if __name__ == "__main__":
    main()
