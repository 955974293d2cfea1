import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import (
    Difference,
    DistanceTreeClassifier,
    KMeanClassifier,
    KMeanRegressor,
    Operator,
    WeightedKNNClassifier,
)
from evoknn.distance import POWER_MEANS, WEIGHT

QUICK = {"population_size": 6, "generations": 3, "random_state": 0}
LEARNERS = {
    "tree": partial(DistanceTreeClassifier, **QUICK),
    "tree per class": partial(DistanceTreeClassifier, per_class=True, **QUICK),
    "gp": partial(DistanceTreeClassifier.thesis, **QUICK),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga", **QUICK),
    "weights": partial(WeightedKNNClassifier, **QUICK),
}
ALL = {**LEARNERS, "fixed": KMeanClassifier, "vote": partial(KMeanClassifier, rule="vote")}
each_learner = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)
each_estimator = pytest.mark.parametrize("make", ALL.values(), ids=ALL)


@parametrize_with_checks(
    [ALL["fixed"](), ALL["vote"](), KMeanRegressor()]
    + [
        LEARNERS[name](population_size=size, generations=1)
        for name, size in {"tree": 2, "gp": 4, "ga": 4, "weights": 4}.items()
    ],
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["mean", "vote"])
def test_predictions_equal_the_reference_in_any_row_order(rule):
    rng = np.random.default_rng(0)
    X, queries, y = rng.integers(0, 4, (60, 3)), rng.integers(0, 4, (200, 3)), np.arange(60) % 3
    shapes = [("mean", 0, 1, 2), ("max", 0, ("min", 1, 2)), ("rms", 0, ("*", 0.5, 1))]
    model = KMeanClassifier(4, distance=dict(enumerate(map(reference.formula, shapes))), rule=rule)
    expected = reference.predict(shapes, X, y, queries, 4, rule)
    for order in np.arange(60), rng.permutation(60):
        assert (model.fit(X[order], y[order]).predict(queries) == expected).all()


def test_ties_go_to_the_nearest_row_and_then_to_the_first_class():
    X, y = [[-2], [2], [1], [3]], ["a", "a", "b", "b"]
    assert KMeanClassifier(2).fit(X, y).predict([[0]]).tolist() == ["b"]
    assert KMeanClassifier(4, rule="vote").fit(X, y).predict([[0]]).tolist() == ["b"]
    # In floating point, 0.3 - 0.2 is less than 0.2 - 0.1.
    assert KMeanClassifier(1).fit([[0.1], [0.3]], ["a", "b"]).predict([[0.2]]).tolist() == ["a"]


def test_probabilities_follow_the_distances_and_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    clean = KMeanClassifier(1, rule="mean").fit(X, X[:, 0] > 0)
    noisy = KMeanClassifier(1, rule="mean").fit(X, rng.random(300) > 0.5)
    assert noisy.beta_ < 1 < clean.beta_
    nearest = np.array([np.abs(side - 0.5).min() for side in (X[X <= 0], X[X > 0])])
    odds = nearest**-clean.beta_
    assert clean.predict_proba([[0.5]])[0] == pytest.approx(odds / odds.sum())


def test_many_rows_are_predicted_block_by_block():
    queries = np.linspace(-1, 1, 20_000)[:, None]
    assert (KMeanClassifier().fit([[-1], [1]], [0, 1]).predict(queries) == (queries.T > 0)).all()


@each_learner
def test_the_formulas_are_the_model(make, wine):
    X, y = wine
    model = make().fit(X[::2], y[::2])
    rebuilt = KMeanClassifier(model.k_, distance=model.formulas_, rule=model.rule)
    rebuilt.fit(X[::2], y[::2])
    assert list(model.formulas_) == [0, 1, 2]
    assert (rebuilt.predict_proba(X) == model.predict_proba(X)).all()
    assert model.fitness_ == model.history_[-1]["max"]


@pytest.mark.parametrize("name", ["tree", "weights"])
def test_the_defaults_do_not_care_about_units(name, wine):
    X, y = wine
    other = X * 10.0 ** np.arange(-6, 7)
    first, second = ALL[name]().fit(X[::2], y[::2]), ALL[name]().fit(other[::2], y[::2])
    assert first.predict_proba(X) == pytest.approx(second.predict_proba(other))


@pytest.mark.parametrize("make", [DistanceTreeClassifier, WeightedKNNClassifier])
def test_evolution_learns_to_ignore_noise(make):
    X = np.random.default_rng(0).normal(size=(600, 8))
    y = X[:, 0] * X[:, 1] > 0
    model, plain = (
        make(random_state=0).fit(X[:150], y[:150]),
        KMeanClassifier().fit(X[:150], y[:150]),
    )
    assert model.score(X[150:], y[150:]) > plain.score(X[150:], y[150:]) + 0.08
    if make is WeightedKNNClassifier:
        assert set(np.argsort(model.weights_)[-2:]) == {0, 1}


@each_learner
def test_one_seed_gives_one_model_and_leaves_the_global_generators(make, wine, pool):
    def generators():
        return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before = generators()
    with ThreadPoolExecutor(3) as threads:
        options = [{}, {"executor": pool}, {"executor": threads}]
        serial, *others = [make(**option).fit(*wine) for option in options]
    unseeded = make(random_state=None).fit(*wine)
    assert generators() == before
    for other in others:
        assert (other.formulas_, other.history_) == (serial.formulas_, serial.history_)
    assert unseeded.history_ != serial.history_


def test_a_seed_gives_the_same_model_in_another_process(run_script, wine):
    done = run_script("""
        from sklearn.datasets import load_wine
        unrelated = [type("T", (), {}) for _ in range(1000)]  # moves the types' addresses
        from evoknn import DistanceTreeClassifier
        model = DistanceTreeClassifier(population_size=6, generations=3, random_state=0)
        model.set_params(n_jobs=2, engine="numexpr")  # whose workers start sooner
        print(model.fit(*load_wine(return_X_y=True, as_frame=True)).formulas_)
    """)
    assert done.stdout.strip() == str(LEARNERS["tree"](engine="numexpr").fit(*wine).formulas_)


def test_workers_run_inside_parallel_cross_validation(wine):
    make = partial(LEARNERS["ga"], engine="numexpr")  # whose workers start soonest
    nested = cross_val_score(make(n_jobs=2), *wine, cv=2, n_jobs=2, error_score="raise")
    assert nested.tolist() == cross_val_score(make(), *wine, cv=2).tolist()


@pytest.mark.parametrize("name", ["tree", "weights"])
def test_grid_search_shares_an_executor_and_callbacks_and_pickling_drops_them(name, wine):
    seen = []
    with ThreadPoolExecutor(2) as executor:
        model = LEARNERS[name](
            executor=executor, callbacks=[lambda state: seen.append(state)], generations=1
        )
        best = GridSearchCV(model, {"k": [1, 3]}, cv=2, error_score="raise").fit(*wine)
    assert len(seen) == 5 * 2
    assert best.best_estimator_.executor is model.executor is executor
    restored = pickle.loads(pickle.dumps(best.best_estimator_))
    assert (restored.executor, restored.callbacks) == (None, None)
    assert (restored.predict_proba(wine[0]) == best.predict_proba(wine[0])).all()


def test_grid_search_on_a_fixed_distance(wine):
    grid = {"distance": ["proline", "mean(flavanoids, alcohol, 0.005 * proline)"]}
    assert GridSearchCV(KMeanClassifier(), grid).fit(*wine).best_index_ == 1


@pytest.mark.parametrize("search", ["refine", "gp"])
def test_a_users_operators_and_leaves_evolve_in_workers(search, pool):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heading": rng.uniform(0, 360, 90), "noise": rng.normal(size=90)})
    y = np.cos(np.radians(X["heading"])) > 0.3
    own = {
        "operators": [
            Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)"),
            Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)}),
        ],
        "differences": {"heading": Difference("minimum(abs({a} - {b}), 360 - abs({a} - {b}))")},
    }
    seen = []
    model = DistanceTreeClassifier(
        search=search, executor=pool, callbacks=[seen.append], **own, **QUICK
    )
    model = clone(model).set_params(population_size=8).fit(X, y)
    assert model.score(X, y) > 0.9
    assert {node.name for (tree,) in seen[0].population for node in tree} > {"soft_or", "cap"}
    assert min(seen[0].scores)[0] > 0
    rebuilt = KMeanClassifier(k=model.k_, distance=model.formulas_, **own).fit(X, y)
    assert (rebuilt.predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("operators", [None, [Operator("sum2", "{0} + {1}")]])
def test_k_is_the_one_that_suits_a_plain_distance(noise, operators):
    rng = np.random.default_rng(0)
    X = rng.random((150, 2))
    y = (X[:, 0] > 0.5) ^ (rng.random(150) < noise)

    def accuracy(k, metric):
        return KNeighborsClassifier(k, metric=metric).fit(X, y).score(None, y)  # leave one out

    settings = {"rule": "vote", "cv": "loo", "scoring": "accuracy", "scale": False}
    model = DistanceTreeClassifier(search="gp", operators=operators, **settings, **QUICK).fit(X, y)
    # Odd k only: scikit-learn breaks a tied vote differently.
    best = {k: max(accuracy(k, "l1"), accuracy(k, "l2")) for k in (1, 3, 5, 13, 21)}
    assert best[model.k_] == max(best.values()) > min(best.values())
    given = clone(model).set_params(k=model.k_).fit(X, y)
    assert (given.formulas_, given.fitness_) == (model.formulas_, model.fitness_)


def test_an_invalid_tree_never_wins(wine):
    negate = Operator("negate", "-{0} - 1")
    seen = []
    model = LEARNERS["gp"](operators=[*POWER_MEANS, negate], callbacks=[seen.append]).fit(*wine)
    assert (-np.inf,) in seen[0].scores
    assert model.fitness_ > 0
    with pytest.raises(ValueError, match="Every tree gave NaN or a negative distance"):
        LEARNERS["gp"](operators=[Operator("bad", "-1 - abs({0})")]).fit(*wine)


def test_an_operator_left_out_is_never_used(wine):
    model = DistanceTreeClassifier(
        operators=[POWER_MEANS[-1], WEIGHT], generations=5, random_state=0
    ).fit(*wine)
    assert model.formulas_[0].count("(") == model.formulas_[0].count("max(") > 0


def test_groups_reach_the_fitness():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 3))[patient], rng.integers(0, 2, 60)[patient]
    assert LEARNERS["ga"]().fit(X, y).fitness_ > 0.95
    assert LEARNERS["ga"]().fit(X, y, groups=patient).fitness_ < 0.75


def test_an_interrupt_keeps_the_best_model_so_far(wine):
    def interrupt(state):
        if state.generation == 2:
            raise KeyboardInterrupt

    model = LEARNERS["tree"](callbacks=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wine)
    assert model.formulas_ == LEARNERS["tree"](generations=2).fit(*wine).formulas_


def test_the_thesiss_settings():
    gp, ga = DistanceTreeClassifier.thesis(), DistanceTreeClassifier.thesis(search="ga", k=5)
    assert (gp.search, gp.per_class, gp.k, gp.patience, gp.feature_groups) == ("gp", True, 3, 8, 5)
    assert (ga.search, ga.k, ga.patience) == ("ga", 5, None)
    for model in gp, ga, WeightedKNNClassifier.thesis():
        assert (model.population_size, model.generations) == (100, 100)
        assert (model.scale, model.scoring, model.cv) == (False, "accuracy", 10)


@each_estimator
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [8], [9]], [0, 0, 1, 1]),
        ([[0, 5], [0, 5], [0, 5], [9, 5], [9, 5], [9, 5]], [0, 0, 0, 1, 1, 1]),
        ([[0, 1], [9, 8]], [0, 1]),
    ],
    ids=["one feature", "duplicates and a constant", "a row in each class"],
)
def test_awkward_tables_simply_work(make, X, y):
    assert make().fit(X, y).predict(X).tolist() == y


@each_estimator
def test_a_table_of_equal_rows_gives_even_odds(make):
    proba = make(k=50).fit(np.ones((4, 2)), [0, 1, 0, 1]).predict_proba([[1, 1]])
    assert proba[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    "y",
    [
        ["no", "no", "yes", "yes"],
        [True, True, False, False],
        [-7.0, -7.0, 3.0, 3.0],
        pd.Series([5, 5, 2, 2], dtype=object),
        pd.Series([5, 5, 2, 2], dtype="Int64"),
        pd.Series(list("bbaa"), dtype="category"),
    ],
)
def test_any_labels(y):
    X = [[0], [1], [8], [9]]
    model = LEARNERS["tree"](generations=1).fit(X, y)
    assert model.predict(X).tolist() == list(y)
    assert set(model.formulas_) == set(y)


FRAME = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 1, 0]})


@pytest.mark.parametrize("make", [KMeanClassifier, partial(LEARNERS["tree"], generations=0)])
@pytest.mark.parametrize(
    ("X", "y", "reason"),
    [
        (FRAME, ["x"] * 4, "1 class, 'x'"),
        (FRAME, [0, 1, 0], "each of 4 rows"),
        (FRAME, ["x", None, "y", "y"], "y has missing values"),
        (FRAME, [0.5, 1.5, 2.5, 0.1], "continuous"),
        (FRAME.assign(b=[0, 1, np.inf, 1]), [0, 1] * 2, "'b' contains infinity in row 2"),
        (FRAME.set_axis(["a", "a"], axis=1), [0, 1] * 2, "repeated: 'a'"),
    ],
)
def test_bad_data_names_its_cause(make, X, y, reason):
    model = make().fit(FRAME, [0, 0, 1, 1])
    with pytest.raises(ValueError, match=reason):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(FRAME)


@pytest.mark.parametrize(
    ("X", "reason"),
    [(FRAME[["a"]], "missing:\n- b"), (FRAME[["b", "a"]], "same order"), (FRAME + np.inf, "inf")],
)
def test_bad_rows_to_predict_name_their_cause(X, reason):
    with pytest.raises(ValueError, match=reason):
        KMeanClassifier().fit(FRAME, [0, 0, 1, 1]).predict(X)


@pytest.mark.parametrize("make", [KMeanClassifier, LEARNERS["tree"], LEARNERS["weights"]])
def test_every_bad_parameter_is_named(make):
    for name in make().get_params():
        with pytest.raises(ValueError, match=name):
            make(**{name: -1.5}).fit(FRAME, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KMeanClassifier(distance={0: "a"}), "no formula for class 1"),
        (KMeanClassifier(distance="euclidian"), "euclidian"),
        (KMeanClassifier(distance="f(a)", operators=[Operator("f", "-{0}")]), "negative distance"),
        (DistanceTreeClassifier(search="ga", operators=[WEIGHT]), "use search='gp'"),
        (DistanceTreeClassifier(differences={"a": Difference("abs({a} / {b})")}), "on column 'a'"),
    ],
)
def test_settings_that_do_not_suit_name_their_cause(model, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(FRAME, [0, 0, 1, 1])


@each_learner
def test_callbacks_see_the_trees_as_they_will_be_printed(make, wine):
    seen = []
    model = make(callbacks=[seen.append]).fit(*wine)
    shown = KMeanClassifier(distance=list(map(str, seen[-1].best))).fit(*wine)
    assert shown.formulas_ == model.formulas_


def test_an_operator_may_be_called_weight():
    model = KMeanClassifier(distance="2 * weight(a)", operators=[Operator("weight", "{0} ** 2")])
    assert model.fit(FRAME, [0, 0, 1, 1]).score(FRAME, [0, 0, 1, 1]) == 1
