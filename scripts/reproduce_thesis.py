"""Repeat the experiments of Fosseng's thesis, and print them beside the published figures."""

import argparse
import time
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import loky
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import RepeatedStratifiedKFold
from uci import add_source_options, locate

from evoknn import DistanceTreeClassifier, KMeanClassifier, Operator, WeightedKNNClassifier, compare
from evoknn.comparison import Results
from evoknn.distance import POWER_MEANS, KMeanFitness

THESIS_3_1 = {(1, 1): 84.3, (1, 2): 77.0, (3, 1): 79.2, (3, 2): 74.2}
# Mean, deviation and maximum: with one tree, then with one for each class.
THESIS_4_1 = {
    1: [(96.99, 0.49, 98.15), (97.38, 5.98, 99.54)],
    2: [(78.40, 1.58, 80.55), (79.73, 3.50, 82.87)],
    3: [(95.05, 1.11, 95.60), (97.41, 1.49, 100.0)],
}
THESIS_Z = {1: -0.747, 2: -1.732, 3: -5.667}
THESIS_RUNS = 20
THESIS_4_2 = {1: 83.10, 2: 70.14, 3: 85.65}
# Test, then training.
THESIS_4_3 = {
    "wine": {"kNN": (71.0, 71.0), "GA": (87.3, 94.7), "GP": (90.6, 97.4), "WKNN": (96.7, 99.5)},
    "iris": {"kNN": (96.1, 96.0), "GA": (94.7, 97.8), "GP": (94.9, 98.4), "WKNN": (94.7, 96.7)},
}

Line = dict[str, object]


class Table(NamedTuple):
    X: NDArray[Any]
    y: NDArray[Any]


def load(name: str, options: argparse.Namespace) -> Table:
    monks = name.startswith("monks")
    table = pd.read_csv(locate(name, options), header=None, sep=r"\s+" if monks else ",")
    y = table.pop(table.columns[-1 if name == "iris.data" else 0])
    return Table((table.iloc[:, :-1] if monks else table).to_numpy(float), y.to_numpy())


def run(learners: Any, table: Table, cv: Any, runs: int, options: argparse.Namespace) -> Results:
    """Test accuracy and training fitness."""
    scoring = {"test": "accuracy", "training": lambda model, *_: model.fitness_}
    # MONK's test rows are meant to repeat its training rows, so copies are not grouped.
    data = {"table": (*table, False)}
    return compare(learners, data, cv=cv, seeds=range(runs), scoring=scoring, n_jobs=options.jobs)


class PlainKNN(KMeanClassifier):
    """The thesis's baseline, with the training score that the learners have."""

    def __init__(self, random_state: int | None = None) -> None:
        super().__init__(k=3, distance="euclidean", rule="mean")
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> "PlainKNN":
        super().fit(X, y)
        fitness = KMeanFitness(X, y, rule="mean", random_state=self.random_state)
        (self.fitness_,) = fitness(list(map(fitness.pset.parse, self.formulas_.values())))
        return self


def table_3_1(options: argparse.Namespace) -> Iterator[Line]:
    """Wine, leave-one-out, majority vote"""
    X, y = load("wine.data", options)
    for (k, p), published in THESIS_3_1.items():
        total = " + ".join(f"{{{i}}} ** {p}" for i in range(X.shape[1]))
        minkowski = Operator("minkowski", f"({total}) ** (1 / {p})")
        fitness = KMeanFitness(
            X, y, operators=[*POWER_MEANS, minkowski], k=k, rule="vote", cv="loo"
        )
        pset = fitness.pset
        mean, distance = (
            100 * fitness(pset.parse(f"{name}({', '.join(pset.features)})"))[0]
            for name in ("mean" if p == 1 else "rms", "minkowski")
        )
        yield {
            "k": k,
            "p": p,
            "power mean": f"{mean:.1f} ({published})",
            "Minkowski": f"{distance:.1f} ({published})",
        }


def table_4_1(options: argparse.Namespace) -> Iterator[Line]:
    """MONK's problems, GA, test accuracy; z tests "one tree for each class is better" """
    own = {"feature_groups": 3, "population_size": 50, "generations": options.generations}
    for problem, published in THESIS_4_1.items():
        train, test = (load(f"monks-{problem}.{part}", options) for part in ("train", "test"))
        table = Table(*map(np.concatenate, zip(train, test, strict=True)))
        fold, summaries = np.split(np.arange(len(table.y)), [len(train.y)]), []
        for per_class, theirs in zip((False, True), published, strict=True):
            learner = DistanceTreeClassifier.thesis(search="ga", per_class=per_class, **own)
            runs = run({"GA": learner}, table, [fold], options.runs, options).scores
            ours = tuple(100 * runs["test"].agg(["mean", "std", "max"], skipna=False))
            summaries.append(ours)
            line: Line = {"MONK": problem, "trees": 2 if per_class else 1}
            for name, value, figure in zip(("mean", "deviation", "max"), ours, theirs, strict=True):
                line[name] = f"{value:.2f} ({figure:.2f})"
            line["s/run"] = f"{runs['seconds'].mean():.1f}"
            if per_class:
                z = z_score(summaries, options.runs)
                line["z"] = f"{z:.2f} ({z_score(published, THESIS_RUNS):.2f})"
                line["p"] = f"{1 - NormalDist().cdf(z):.3f}"
                line["z as printed"] = f"({THESIS_Z[problem]})"
            yield line


def z_score(summaries: Sequence[tuple[float, ...]], runs: int) -> float:
    """From two samples' means and deviations; positive where the second is better."""
    one, two = summaries
    error = float(np.sqrt((one[1] ** 2 + two[1] ** 2) / runs))
    return (two[0] - one[0]) / error if error else np.nan


def table_4_2(options: argparse.Namespace) -> Iterator[Line]:
    """MONK's problems, Euclidean k-Mean, k = 3"""
    for problem, published in THESIS_4_2.items():
        train, test = (load(f"monks-{problem}.{part}", options) for part in ("train", "test"))
        accuracy = 100 * KMeanClassifier(k=3, rule="mean").fit(*train).score(*test)
        yield {"MONK": problem, "accuracy": f"{accuracy:.2f} ({published:.2f})"}


def table_4_3(options: argparse.Namespace) -> Iterator[Line]:
    """Wine and iris, 3 runs of 3-fold cross-validation"""
    length = {"generations": options.generations}
    learners = {
        "kNN": PlainKNN(),
        "GA": DistanceTreeClassifier.thesis(search="ga", **length),
        "GP": DistanceTreeClassifier.thesis(search="gp", **length),
        "WKNN": WeightedKNNClassifier.thesis(**length),
        "WKNN scaled": WeightedKNNClassifier.thesis(scale=True, **length),
    }
    for name, published in THESIS_4_3.items():
        table = load(f"{name}.data", options)
        splitter = RepeatedStratifiedKFold(n_splits=3, n_repeats=3, random_state=0)
        by_seed = [[fold] for fold in splitter.split(*table)]  # each has a seed of its own
        means = run(learners, table, by_seed.__getitem__, len(by_seed), options).summary()
        for label in learners:
            test, training, seconds = (means[one][label] for one in ("test", "training", "seconds"))
            theirs = published[label.split()[0]]
            yield {
                "data": name,
                "learner": label,
                "test": f"{100 * test:.1f} ({theirs[0]})",
                "training": f"{100 * training:.1f} ({theirs[1]})",
                "s/run": f"{seconds:.1f}",
            }


TABLES = {"3.1": table_3_1, "4.1": table_4_1, "4.2": table_4_2, "4.3": table_4_3}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_options(parser)
    add = parser.add_argument
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    add("--runs", type=int, default=THESIS_RUNS, help="for each line of Table 4.1")
    add("--generations", type=int, default=100)
    add("--jobs", type=int, default=loky.cpu_count(), help="runs at once; each uses one core")
    options = parser.parse_args(argv)
    if options.runs < 2 or options.jobs < 1 or options.generations < 0:
        parser.error("--runs must be at least 2, --jobs at least 1 and --generations at least 0")

    print("Accuracy in percent, with the thesis's figures in brackets.")
    for number in options.tables:
        start = time.perf_counter()
        lines = pd.DataFrame(TABLES[number](options)).fillna("")
        title = str(TABLES[number].__doc__).strip()
        print(f"\nTable {number}. {title} [{time.perf_counter() - start:.1f} s]")
        print(lines.to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
