import gc
import multiprocessing
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings
from sklearn.datasets import load_iris, load_wine

from evoknn import KMeanClassifier
from evoknn.combiner import AuchFitness, CombinerSet
from evoknn.distance import DistanceSet, KMeanFitness

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through every imported library


@pytest.fixture(scope="session")
def pool():
    """Worker processes to give as `executor`. Those of `n_jobs` take seconds to start each time."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data_folder(root):
    folder = root.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data, ../shared/data, is not here")
    return folder


@pytest.fixture(scope="session", autouse=True)
def compiled_engine():
    """Compile first, or the notice of it would turn up in the output of whichever test did."""
    X, y, distances, combiners = [[0], [1]] * 2, [0, 1] * 2, DistanceSet(1), CombinerSet(["a"])
    KMeanFitness(X, y, distances, cv="loo")(distances.parse("x0"))
    KMeanClassifier(1).fit(X, y).pairwise(X)
    AuchFitness(X, y, combiners)(combiners.parse("a(T)"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wine():
    return load_wine(return_X_y=True, as_frame=True)


@pytest.fixture
def few_flowers(tmp_path):
    """A file with 36 rows of iris, and only the petals."""
    table = load_iris(as_frame=True).frame.iloc[:144:4, 2:]
    table.to_csv(path := tmp_path / "flowers.csv", index=False)
    return str(path)


@pytest.fixture
def run_script(tmp_path):
    """Run source as a script of its own, and return what it printed."""

    def run(source, *arguments):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, script, *arguments],
            capture_output=True,
            text=True,
            timeout=120,
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
