"""numexpr is the definition, and the fused engine must agree with it."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from evoknn import Difference, KMeanClassifier, Operator
from evoknn.combiner import PAPER_OPERATORS, AuchFitness, CombinerSet
from evoknn.distance import POWER_MEANS, WEIGHT, DistanceSet, KMeanFitness
from evoknn.distance.neighbours import NeighbourIndex
from evoknn.distance.scan import InvalidDistance
from evoknn.expression import TreeVariation
from evoknn.expression.template import _FUNCTIONS
from evoknn.training import TrainingSet

ENGINES = "numexpr", "fused"
SINGLE, DOUBLE = 1e-5, 1e-10  # the relative tolerances that the manual states
COMPARISONS = "<", "<=", ">", ">=", "==", "!="
SEEDS = st.integers(0, 2**16)
OWN = [
    Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)"),
    Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)}),
    Operator("gate", "where({0} > {c}, {1} ** 1.5, tanh({0}))", constants={"c": (0.1, 2)}),
]


def nearest(engine, tree, pset, X, y, k=3, queries=None):
    """By class, rank and row; a table meets itself in five folds, as it does in fitness."""
    data = replace(TrainingSet.of_classes(np.asarray(X, float), y), folds=np.arange(len(y)) % 5)
    index = NeighbourIndex(data, pset, engine)
    return index.find(tree, k, None if queries is None else index.queries(queries)).distances


def agree(tree, pset, X, y, **options):
    expected, found = (nearest(engine, tree, pset, X, y, **options) for engine in ENGINES)
    assert_allclose(found, expected, rtol=SINGLE if found.dtype == np.float32 else DOUBLE)
    return found


@given(reference.shapes(4), st.integers(6, 400), st.integers(1, 9), st.booleans(), SEEDS)
def test_engines_find_the_same_neighbours(shape, rows, k, ties, seed):
    rng, pset = np.random.default_rng(seed), DistanceSet(4)
    X = rng.integers(0, 4, (rows, 4)) / 3 if ties else rng.normal(size=(rows, 4))
    y, tree = rng.permutation(np.arange(rows) % 7 % 3), pset.parse(reference.formula(shape))
    agree(tree, pset, X, y, k=k)
    assert agree(tree, pset, X, y, k=k, queries=X[::2] + 0.25).dtype == np.float64


@pytest.mark.parametrize("k", [1, 4, 40])
@pytest.mark.parametrize("held_out", [False, True])
def test_traced_neighbours_are_the_first_of_equals(k, held_out):
    X, y = np.random.default_rng(0).integers(0, 40, (1500, 2)), np.arange(1500) // 1000
    data, pset = TrainingSet.of_classes(X.astype(float), y), DistanceSet(2)
    index, distances = NeighbourIndex(data, pset, "fused"), np.abs(X[:, None] - X).max(axis=2)
    found = index.find(pset.parse("max(x0, x1)"), k, None if held_out else index.queries(X), True)
    np.fill_diagonal(distances, 99 if held_out else 0)
    for code, first in enumerate([0, 1000]):
        expected = first + distances[y == code].argsort(axis=0, kind="stable")[:k]
        assert (found.positions[code] == expected).all()


@pytest.mark.parametrize("name", reference.POWERS)
@pytest.mark.parametrize("width", [2, 7, 130])
def test_plain_tables_run_in_single_precision(name, width):
    X, pset = np.random.default_rng(0).integers(0, 99, (150, width)) / 10, DistanceSet(width)
    tree = pset.parse(reference.formula((name, *range(width))))
    assert agree(tree, pset, X, np.arange(150) % 2).dtype == np.float32


@given(
    reference.shapes(3),
    st.lists(st.integers(-250, 250) | st.integers(-14, 14), min_size=3, max_size=3),
    st.sampled_from([0, 1.7e9, 1.7e15]),
    st.booleans(),
    SEEDS,
)
def test_offsets_outliers_and_scales_lose_no_neighbours(shape, exponents, offset, apart, seed):
    rng, pset = np.random.default_rng(seed), DistanceSet(3)
    X = rng.integers(0, 1000, (70, 3)) + offset * (rng.random((70, 3)) < 0.6 if apart else 1)
    tree = pset.parse(reference.formula(shape))
    agree(tree, pset, X * 10.0 ** np.array(exponents), np.arange(70) % 2)


@pytest.mark.parametrize("engine", ENGINES)
def test_seconds_tell_timestamps_apart_across_years(engine):
    days = 86_400 * np.random.default_rng(0).permutation(2000)[:200]
    X = 1.7e9 + (days[:, None] + [0, 1, 3, 4]).reshape(-1, 1)
    pset, y = DistanceSet(1), np.tile([0, 0, 1, 1], 200)
    assert KMeanFitness(X, y, pset, k=1, cv="loo", engine=engine)(pset.parse("x0")) == (1,)


@given(SEEDS)
def test_users_operators_and_differences_run_on_both_engines(seed):
    differences = {
        0: Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))"),
        1: Difference("where({a} > {b}, 9, 1) * abs({a} - {b})"),
    }
    pset = DistanceSet(4, operators=[*POWER_MEANS, WEIGHT, *OWN], differences=differences)
    X = np.random.default_rng(seed).random((90, 4)) * [360, 1, 3, 3]
    agree(TreeVariation(pset, max_operators=12).grow(Random(seed)), pset, X, np.arange(90) % 3)


@pytest.mark.parametrize(
    "template",
    [
        *(f"{name}({{0}}) + 0 * ({{1}} > 0)" for name, count in _FUNCTIONS.items() if count == 1),
        *(f"{name}({{0}}, {{1}})" for name, count in _FUNCTIONS.items() if count == 2),
        *(f"{{0}} {sign} {{1}}" for sign in ["+", "-", "*", "/", "%", "**", *COMPARISONS]),
        *(f"({{0}} {sign} abs({{1}})) + 2 * (1 {sign} -{{0}})" for sign in COMPARISONS),
        "1 * {1} + {0} * {0} + ({0} + 1) * ({0} + {1})",
        "where({0} < {1}, where({0} > 1, {1}, 3), where({1}, 1, 0) + 5)",
        *(f"{{0}} ** {p} * ({{1}} > 0)" for p in [0, 1, 2, 7, 40, -1, -2, 0.5, 0.25, -0.5, 1.7]),
        "where(({0} > 1) & ~({1} >= 2) | ({0} < -3), -{0}, where({1}, 1 / {1}, +2))",
        "2 / ({0} + 1 / {1}) - (3 - {0} ** 2) / 4 + 2 ** {1} + (1 + 2) * 3",
    ],
)
def test_every_part_of_a_template_agrees(template, monkeypatch):
    monkeypatch.setattr(Operator, "_check_finite", lambda self: None)  # to compare NaN too
    values = [0, 1e-310, 1e-200, 1e-7, 0.3, 1, 1.5, 2, 7, 100, 705, 1e8, 1e15]
    signed = np.array([*values, *np.negative(values[1:])])
    pairs = np.array(np.meshgrid(signed, signed)).reshape(2, -1).T
    pset = CombinerSet(["a", "b"], operators=[Operator("f", template)])
    tree = pset.parse("f(a(T), b(T))")
    expected, found = (pset.evaluate(tree, pairs, 0, engine=engine) for engine in ENGINES)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-320)


@pytest.mark.filterwarnings("ignore:.*(NaN|negative)")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("template", ["{0} - {1} + 5", "sqrt({0} - {1} + 5)"])
def test_one_bad_pair_is_noticed(engine, template):
    X, pset = np.zeros((300, 2)), DistanceSet(2, operators=[Operator("bad", template)])
    X[[17, 298], 1] = -3, 3
    with pytest.raises(InvalidDistance):
        nearest(engine, pset.parse("bad(x0, x1)"), pset, X, np.arange(300) % 2)


@given(st.integers(2, 300), SEEDS)
def test_engines_agree_on_combiners(rows, seed):
    pset = CombinerSet(["a", "b", "c"], operators=[*PAPER_OPERATORS, *OWN[:2]])
    tree = TreeVariation(pset, max_operators=30, max_depth=6).half_and_half(Random(seed), 6)
    scores, y = np.random.default_rng(seed).random((rows, 3)), np.arange(rows) % 3 == 0
    expected, found = (pset.evaluate(tree, scores, [0, 0.3, 1], engine=e) for e in ENGINES)
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    expected, found = (AuchFitness(scores, y, pset, engine=e).roc_points(tree) for e in ENGINES)
    assert_allclose(found, expected)


def test_prediction_is_the_same_in_any_blocks_threads_and_engine():
    rng = np.random.default_rng(0)
    X, y, queries = rng.random((200, 3)), np.arange(200) % 3, rng.random((20_000, 3))
    expected = KMeanClassifier(engine="numexpr").fit(X, y).predict_proba(queries)
    model = KMeanClassifier(engine="fused", n_jobs=2).fit(X, y)
    assert_allclose(model.predict_proba(queries), expected, rtol=1e-9)
    assert (model.predict_proba(queries[-5:]) == model.predict_proba(queries)[-5:]).all()


def test_without_numba_auto_works_and_fused_says_how_to_install(run_script):
    done = run_script("""
        import sys
        sys.modules["numba"] = None
        from evoknn import KMeanClassifier
        X, y = [[0], [1], [5], [6]], list("aabb")
        print(*KMeanClassifier().fit(X, y).predict([[4]]))
        try:
            KMeanClassifier(engine="fused").fit(X, y)
        except ImportError as error:
            print(error)
    """)
    assert done.stdout.startswith("b\nThe fused engine needs numba: install it with pip install")


PROBE = """
import numpy as np
from evoknn.distance import DistanceSet, KMeanFitness
from evoknn.fused import scans
X, pset = np.random.default_rng(0).integers(0, 999, (333, 3)), DistanceSet(3)
tree = pset.parse("harmonic(x0, geometric(x0, x1, x2), rms(x1, x2))")
expected, found = (
    KMeanFitness(X, X[:, 0] % 3, pset, engine=engine, random_state=0).predict_proba(tree)
    for engine in ("numexpr", "fused")
)
print(np.allclose(found, expected, atol=1e-4), len(scans._smallest_values.stats.cache_hits))
"""


def probe(folder, **environment):
    command, environment = [sys.executable, "-c", PROBE], os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr


def test_a_later_process_reuses_the_compiled_engine_in_silence(tmp_path):
    assert probe(tmp_path) == (["True", "1"], "")  # conftest has compiled it


def test_the_plainest_processor_with_nowhere_to_cache_works(tmp_path, root):
    # Files stand where the folders would go, which stops an administrator too.
    package, blocked = tmp_path / "evoknn", tmp_path / "blocked"
    shutil.copytree(root / "evoknn", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "fused" / "__pycache__").touch()
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    printed, notice = probe(tmp_path, NUMBA_CPU_NAME="generic", **homes)
    assert printed == ["True", "0"]
    assert re.fullmatch("Compiling .* set NUMBA_CACHE_DIR .*\n", notice)
    assert not list(tmp_path.rglob("*.nbi"))


def test_compiling_is_announced_once_for_all_workers(run_script, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tiny.py").write_text(
        "from evoknn.fused.compiling import compiled\n"
        "double = compiled(lambda x: 2 * x)\n"
        "def work(x): return double(x)"
    )
    done = run_script("""
        import loky, numpy as np, tiny
        from evoknn.evolution import ProcessMap
        with ProcessMap(n_jobs=2) as pmap:
            print(*pmap(tiny.work, [1, 1.5, 1j, True]))
        print(loky.ProcessPoolExecutor(1).submit(tiny.work, np.float32(4)).result(), tiny.work(2))
    """)
    assert done.stdout == "2 3.0 2j 2\n8.0 4\n"
    assert re.fullmatch("Compiling .* later runs will reuse it.\n", done.stderr)


FALLING_BACK = """
    import sys, warnings
    from evoknn import DistanceTreeClassifier, KMeanClassifier
    warnings.simplefilter("always")
    X, y = [[row] for row in range(20)], ["low"] * 10 + ["high"] * 10
    model = DistanceTreeClassifier(population_size=4, generations=1, random_state=0)
    model.set_params(n_jobs=int(sys.argv[1]))
    print(*model.fit(X, y).predict([[2], [17]]))
    try:
        KMeanClassifier(engine="fused").fit(X, y)
    except ImportError as error:
        print(error)
"""


@pytest.mark.parametrize(("fault", "jobs"), [("disabled", "2"), ("fails to load", "1")])
def test_an_unusable_numba_gives_one_warning_or_a_clear_error(
    fault, jobs, run_script, tmp_path, monkeypatch
):
    if fault == "disabled":
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    else:
        (tmp_path / "numba.py").write_text("raise OSError('no libllvmlite')")
    done = run_script(FALLING_BACK, jobs)
    assert re.match(f"low high\nThe fused engine cannot run: numba (is )?{fault}", done.stdout)
    assert done.stderr.count("Warning: ") == done.stderr.count("Warning: Using numexpr") == 1


def test_a_damaged_cache_is_found_and_a_full_disk_is_survived(run_script, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    done = run_script("""
        import os
        from pathlib import Path
        from unittest.mock import patch
        from evoknn.fused import choose_engine, compiling

        @compiling.compiled
        def double(x):
            return 2 * x

        assert double(1) == 2
        with patch("os.replace", side_effect=OSError(28, "No space left on device")):
            assert double(1.5) == 3
        files = list(Path("cache").rglob("*.nb?"))
        assert {path.suffix for path in files} == {".nbi", ".nbc"}
        for path in files:
            assert compiling.damaged_cache_folder() is None
            whole = path.read_bytes()
            for damaged in b"", whole[:30], whole[:-1], b"no pickle", bytes(len(whole)):
                path.write_bytes(damaged)
                assert compiling.damaged_cache_folder().samefile(path.parent)
            path.write_bytes(whole)
        path.write_bytes(b"")
        print(choose_engine("auto"), choose_engine("auto"))
    """)
    assert done.stdout == "numexpr numexpr\n"
    assert done.stderr.count(f"delete the .nbi and .nbc files in {tmp_path / 'cache'}") == 1


def test_a_worker_whose_own_numba_is_unusable_falls_back(run_script):
    done = run_script("""
        import os, sys
        import evoknn
        from evoknn.evolution import ProcessMap
        from evoknn.fused import choose_engine
        assert choose_engine("numexpr") == "numexpr" and "numba" not in sys.modules
        chosen = choose_engine("auto")
        os.environ["NUMBA_DISABLE_JIT"] = "1"
        with ProcessMap(n_jobs=2) as pmap:
            print(chosen, *pmap(choose_engine, [chosen]))
    """)
    assert done.stdout == "fused numexpr\n"
