import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics, model_selection
from sklearn.neighbors import KNeighborsClassifier

from evoknn import Difference, KMeanClassifier, Operator, auch
from evoknn.distance import POWER_MEANS, DistanceSet, KMeanFitness, scan

EUCLIDEAN = "rms(x0, x1, x2)"


def table(rows, seed=0, classes=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    return rng.normal(size=(rows, 3)) + y[:, None] / 2, y


@given(
    st.lists(reference.shapes(3), min_size=3, max_size=3),
    st.booleans(),
    st.integers(1, 7),
    st.sampled_from(["mean", "vote"]),
    st.sampled_from([2, 10, "loo"]),
    st.integers(0, 2**16),
)
def test_fitness_equals_a_naive_loop_over_folds(shapes, shared, k, rule, cv, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (30, 3)).astype(float)  # full of ties and duplicates
    y = rng.permutation([0] * 17 + [1] * (12 - seed % 3) + [2] * (1 + seed % 3))
    shapes, pset = shapes[:1] * 3 if shared else shapes, DistanceSet(3)
    trees = [pset.parse(reference.formula(shape)) for shape in shapes]
    fitness = KMeanFitness(X, y, pset, k=k, rule=rule, cv=cv, random_state=seed)
    expected = reference.cross_validate(shapes, X, y, fitness.folds, k, rule)
    assert fitness(trees[0] if shared else trees) == (np.mean(expected == y),)
    proba = fitness.predict_proba(trees)
    assert proba.argmax(axis=1).tolist() == expected.tolist()
    assert proba.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("shapes", [[("rms", 0, 1, 2)] * 3, [("max", 0, 1), 2, ("max", 0, 1)]])
def test_fitness_over_many_tiles_equals_the_naive_loop(shapes):
    (X, y), pset = table(1300), DistanceSet(3)
    fitness = KMeanFitness(X, y, pset, random_state=0)
    proba = fitness.predict_proba([pset.parse(reference.formula(shape)) for shape in shapes])
    expected = reference.cross_validate(shapes, X, y, fitness.folds, 3, "mean")
    assert (proba.argmax(axis=1) == expected).all()


def test_an_asymmetric_difference_is_measured_in_both_directions():
    X, y = table(600)
    options = {"differences": {0: Difference("where({a} > {b}, 9, 1) * abs({a} - {b})")}}
    pset, cv = DistanceSet(3, **options), model_selection.KFold(4)
    found = KMeanFitness(X, y, pset, cv=cv).predict_proba(pset.parse(EUCLIDEAN))
    expected = model_selection.cross_val_predict(KMeanClassifier(**options), X, y, cv=cv)
    assert (found.argmax(axis=1) == expected).all()


def test_the_vote_rule_equals_scikit_learns():
    (X, y), pset, cv = table(120, classes=2), DistanceSet(3), model_selection.StratifiedKFold(5)
    found = KMeanFitness(X, y, pset, k=5, rule="vote", cv=cv).predict_proba(pset.parse(EUCLIDEAN))
    expected = model_selection.cross_val_predict(
        KNeighborsClassifier(5), X, y, cv=cv, method="predict_proba"
    )
    assert found == pytest.approx(expected)


def test_default_folds_are_ten_stratified_and_seeded():
    (X, y), pset = table(90), DistanceSet(3)
    first, again, other = (KMeanFitness(X, y, pset, random_state=s).folds for s in (0, 0, 1))
    assert [np.bincount(first[y == code]).tolist() for code in range(3)] == [[3] * 10] * 3
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    "cv",
    [
        10,
        "loo",
        model_selection.GroupKFold(5),
        model_selection.KFold(5, shuffle=True, random_state=0),
    ],
)
def test_grouped_fitness_is_at_chance_on_random_labels(cv):
    rng, pset = np.random.default_rng(0), DistanceSet(3)
    patient = np.repeat(np.arange(400), 5)
    X = rng.normal(size=(400, 3))[patient] + rng.normal(scale=1e-3, size=(2000, 3))
    y, tree = rng.integers(0, 2, 400)[patient], pset.parse(EUCLIDEAN)
    assert KMeanFitness(X, y, pset, random_state=0)(tree)[0] > 0.99
    grouped = KMeanFitness(X, y, pset, cv=cv, groups=patient.astype(str), random_state=0)
    assert grouped(tree)[0] == pytest.approx(0.5, abs=0.07)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_groups_that_cross_folds_are_kept_apart_in_small_classes():
    (X, y), pset, groups = table(15), DistanceSet(3), np.arange(15) % 4
    fitness = KMeanFitness(X, y, pset, k=4, cv=model_selection.KFold(3), groups=groups)
    expected = []
    for row in range(15):
        others = (groups != groups[row]) & (fitness.folds != fitness.folds[row])
        trees = [("rms", 0, 1, 2)] * 3
        expected.extend(reference.predict(trees, X[others], y[others], X[[row]], 4, "mean"))
    assert fitness.predict_proba(pset.parse(EUCLIDEAN)).argmax(axis=1).tolist() == expected


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("balanced_accuracy", lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(axis=1))),
        ("brier", lambda y, p: 1 - metrics.brier_score_loss(y, p[:, 1])),
        ("auch", lambda y, p: auch(y, p[:, 1])),
        (lambda y, p: -metrics.log_loss(y, p), lambda y, p: -metrics.log_loss(y, p)),
    ],
)
def test_scorings(scoring, expected):
    (X, y), pset = table(90), DistanceSet(3)
    y, tree = np.minimum(y, 1), pset.parse(EUCLIDEAN)
    fitness = KMeanFitness(X, np.array(["a", "b"])[y], pset, scoring=scoring, random_state=0)
    assert fitness(tree)[0] == pytest.approx(expected(y, fitness.predict_proba(tree)))


@pytest.mark.filterwarnings("ignore:root")
@pytest.mark.parametrize("text", ["minus(x0, x1)", "root(x0, x1)", "min(x2, root(x0, x1))"])
def test_nan_and_negative_distances_get_the_worst_fitness(text):
    faulty = [Operator("minus", "{0} - {1}"), Operator("root", "sqrt({0} - {1})")]
    pset = DistanceSet(3, operators=[*POWER_MEANS, *faulty])
    fitness, good, bad = KMeanFitness(*table(30), pset), pset.parse("x0"), pset.parse(text)
    assert fitness(bad) == fitness([good, good, bad]) == (0,)
    with pytest.raises(ValueError, match=r"gives NaN or a negative distance"):
        fitness.predict_proba(bad)


def test_only_a_changed_class_is_measured_again(monkeypatch):
    pset, measured, answer = DistanceSet(3), [], scan.nearest_with_numexpr
    monkeypatch.setattr(
        scan,
        "nearest_with_numexpr",
        lambda asked, *how: measured.append(str(asked.tree)) or answer(asked, *how),
    )
    fitness = KMeanFitness(*table(30), pset, engine="numexpr", random_state=0)
    fresh = pickle.loads(pickle.dumps(fitness))
    fitness([pset.parse(text) for text in ("x0", "x1", "x2")])
    changed = [pset.parse(text) for text in ("x0", "x2", "x2")]
    proba = fitness.predict_proba(changed)
    assert measured == ["x0", "x1", "x2", "x2"]
    assert (proba == fresh.predict_proba(changed)).all()
    measured.clear()
    shared, own = pset.parse("max(x0, x1)"), pset.parse("min(x0, x1)")
    fitness(shared)
    proba = fitness.predict_proba([own, shared, shared])
    assert measured == [str(shared), str(own)]
    assert (proba == fresh.predict_proba([own, shared, shared])).all()


def test_the_cache_forgets_what_was_used_longest_ago(monkeypatch):
    pset, measured, answer = DistanceSet(3), [], scan.nearest_with_numexpr
    monkeypatch.setattr("evoknn.cache._MOST_ENTRIES", 2)
    monkeypatch.setattr(
        scan,
        "nearest_with_numexpr",
        lambda asked, *how: measured.append(str(asked.tree)) or answer(asked, *how),
    )
    fitness = KMeanFitness(*table(30), pset, engine="numexpr")
    for formula in "x0", "x1", "x0", "x2", "x0", "x1":
        fitness(pset.parse(formula))
    assert measured == ["x0", "x1", "x2", "x1"]


def test_no_array_of_rows_squared_is_made():
    pset, rows = DistanceSet(3), 5000
    tracemalloc.start()
    KMeanFitness(*table(rows), pset, cv="loo")(pset.parse("mean(x0, x1)"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * rows  # the size of even a matrix of booleans


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cv": 1}, "cv must be 2 or more folds"),
        ({"cv": "all"}, "cv must be 2 or more folds"),
        ({"cv": model_selection.ShuffleSplit(3, random_state=0)}, "ShuffleSplit does not"),
        ({"cv": model_selection.TimeSeriesSplit(3)}, "TimeSeriesSplit does not"),
        ({"groups": [0] * 30}, "at least 2 groups"),
        ({"groups": [0, 1]}, r"each of 30 rows, not \(2,\)"),
        ({"groups": [np.nan, 1] * 15}, "groups has missing values"),
        ({"scoring": "f1"}, "scoring must be one of"),
        ({"scoring": metrics.get_scorer("f1")}, r"function of \(y, proba\)"),
    ],
)
def test_bad_settings_name_their_cause(options, reason):
    with pytest.raises(ValueError, match=reason):
        KMeanFitness(*table(30), DistanceSet(3), **options)


def test_the_wrong_trees_are_refused():
    pset = DistanceSet(3)
    fitness = KMeanFitness(*table(30), pset)
    with pytest.raises(ValueError, match="each of 3 classes, not 2"):
        fitness([pset.parse("x0")] * 2)
    with pytest.raises(TypeError, match="parse"):
        fitness("x0")


def test_trees_and_frames_of_other_columns_are_refused():
    (X, y), pset = table(30), DistanceSet(["a", "b", "c"])
    for other in ["c", "a"], ["a", "b", "x", "c"]:
        with pytest.raises(ValueError, match="'c' is of a set with other columns"):
            KMeanFitness(X, y, pset)(DistanceSet(other).parse("c"))
    with pytest.raises(ValueError, match="must be 'a', 'b', 'c'"):
        KMeanFitness(pd.DataFrame(X, columns=["c", "B", "a"]), y, pset)


def test_cv_may_be_a_list_of_splits():
    X, y = table(6)
    splits = list(model_selection.KFold(3).split(X))
    assert KMeanFitness(X, y, DistanceSet(3), cv=splits).folds.tolist() == [0, 0, 1, 1, 2, 2]
