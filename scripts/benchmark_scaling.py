"""Show how each estimator's time, memory and file grow with the rows, columns and classes.

Each is fitted with its defaults to a usual table, and to one that is ten times as large in one of
those ways. It then predicts as many new rows as ever, so every job is ten times the usual one.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_regression
from threadpoolctl import threadpool_limits

import evoknn
from evoknn import estimators

GROWTH, NEW_ROWS = 10, 2000
USUAL = {"rows": 1000, "columns": 10, "classes": 5}
LEAST_MEGABYTES = 10  # a smaller rise in peak memory is lost among the allocator's own reserves


class Cost(NamedTuple):
    fit: float  # seconds of the processor's time
    predict: float
    memory: float  # megabytes by which the two raised the process's peak
    file: float  # megabytes


def table(model: Any, rows: int, columns: int, classes: int) -> Any:
    """Six columns in ten bear on the target, so a wider table needs a longer formula."""
    common = {"n_informative": columns * 6 // 10, "random_state": 0}
    if is_classifier(model):
        return make_classification(
            rows, columns, n_classes=classes, n_clusters_per_class=1, **common
        )
    return make_regression(rows, columns, noise=10, **common)


def measure(model: Any, size: dict[str, int]) -> Cost:
    X, y = table(model, **size | {"rows": size["rows"] + NEW_ROWS})
    load_engine()
    before = peak_megabytes()
    with threadpool_limits(1):
        fit = seconds(model.fit, X[NEW_ROWS:], y[NEW_ROWS:])
        predict = min(seconds(model.predict, X[:NEW_ROWS]) for _ in range(3))
    memory = max(peak_megabytes() - before, LEAST_MEGABYTES)
    with TemporaryDirectory() as folder:
        evoknn.save(model, path := Path(folder) / "model.json")
        return Cost(fit, predict, memory, path.stat().st_size / 2**20)


def load_engine() -> None:
    X, y = make_classification(30, 4, random_state=0)
    evoknn.DistanceTreeClassifier(generations=0).fit(X, y).pairwise(X)


def seconds(function: Any, *arguments: Any) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure_apart(model: Any, size: dict[str, int]) -> Cost:
    """In a new process, so that the peak of memory is this fit's own."""
    context = get_context("forkserver")
    context.set_forkserver_preload([estimators.__name__])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure, model, size).result()


def report(name: str, model: Any, usual: dict[str, int], ways: list[str]) -> None:
    """Print the usual costs, and the ratios to them. A ! marks one that outgrew the job."""
    base = measure_apart(model, usual)
    cells = (
        f"{base.fit:.3g} s",
        f"{base.predict:.3g} s",
        f"{base.memory:.0f} MB",
        f"{base.file:.3g} MB",
    )
    print(f"| `{name}` | usual | {' | '.join(cells)} |", flush=True)
    for way in ways:
        if way != "classes" or is_classifier(model):
            cost = measure_apart(model, usual | {way: GROWTH * usual[way]})
            ratios = [large / small for large, small in zip(cost, base, strict=True)]
            marked = (f"{ratio:.1f}×" + " !" * (ratio > GROWTH) for ratio in ratios)
            print(f"| | {GROWTH}× {way} | {' | '.join(marked)} |", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--estimators", nargs="+", choices=estimators.__all__, default=estimators.__all__)
    add("--grow", nargs="+", choices=USUAL, default=list(USUAL), help="the ways to grow the table")
    add("--rule", help="for the estimators that have one, in place of their default")
    for way, number in USUAL.items():
        add(f"--{way}", type=int, default=number, help=f"of the usual table; by default {number}")
    options = parser.parse_args(argv)

    load_engine()  # so that no measured process has to compile it
    print("| estimator | table | fit | prediction | memory | file |\n" + "| --- " * 6 + "|")
    for name in options.estimators:
        model = getattr(estimators, name)()
        settings = {"random_state": 0} | ({"rule": options.rule} if options.rule else {})
        model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
        report(name, model, {way: getattr(options, way) for way in USUAL}, options.grow)


if __name__ == "__main__":
    main()
