import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import (
    CompositeClassifier,
    DistanceTreeClassifier,
    KMeanClassifier,
    Operator,
    auch,
    report,
)
from evoknn.cli.show import print_formulas
from evoknn.combiner import ADD, WHERE, AuchFitness, CombinerSet
from evoknn.expression.grammar import format_tree

QUICK = {"population_size": 30, "generations": 3, "random_state": 0}
short = partial(CompositeClassifier, cv=3, **QUICK)
paper = partial(CompositeClassifier.paper, **QUICK)
each_recipe = pytest.mark.parametrize("make", [short, paper], ids=["short", "paper"])


def noisy(rows, seed=0):
    """Rows, labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    truth = expit(2 * X[:, 0] + X[:, 1] - 1.5)
    return X, rng.random(rows) < truth, truth


NOT_THE_PAPERS = {
    "check_sample_weight_equivalence_on_dense_data": "its halves and prototypes are drawn by row",
    "check_class_weight_classifiers": "its threshold ignores the sizes of the classes",
}


@parametrize_with_checks(
    [short(cv=2, generations=1, population_size=4), paper(generations=1, population_size=10)],
    expected_failed_checks=lambda model: NOT_THE_PAPERS if model.recipe == "paper" else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_recipe
def test_one_seed_gives_one_model_with_any_workers(make, wine, pool):
    wine = wine[0].iloc[:, :4], wine[1]
    before = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    with ThreadPoolExecutor(2) as threads:
        serial, *others = (make(executor=each).fit(*wine) for each in (None, pool, threads))
    assert (random.getstate(), pickle.dumps(np.random.get_state())) == before  # noqa: NPY002
    assert list(serial.formulas_) == sorted(set(serial.history_.select("label"))) == [0, 1, 2]
    for other in others:
        assert (other.formulas_, other.history_) == (serial.formulas_, serial.history_)
        assert other.training_scores_[0].equals(serial.training_scores_[0])
        assert (other.predict_proba(wine[0]) == serial.predict_proba(wine[0])).all()


@each_recipe
def test_shuffled_labels_give_chance(make):
    X, y, _ = noisy(3000)
    y = np.random.default_rng(1).permutation(y)
    model = make().fit(X[:400], y[:400])
    assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) == pytest.approx(
        0.5, abs=0.04
    )


@pytest.mark.parametrize(("make", "rows"), [(partial(short, cv=5), 200), (paper, 100)])
def test_no_label_leaks_into_the_training_scores(make, rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 100)), np.arange(200) % 2
    scores = make().fit(X, y).training_scores_[1]
    assert len(scores) == rows
    assert scores.apply(partial(roc_auc_score, y[scores.index])).max() < 0.65


def test_a_rows_label_has_no_part_in_its_folds_scores():
    (X, y, _), cv = noisy(60), KFold(2)
    changed = np.append(~y[:10], y[10:])
    first, second = (short(cv=cv).fit(X, labels).training_scores_[True] for labels in (y, changed))
    assert first[:30].equals(second[:30])
    assert (first[30:] != second[30:]).any().all()


def test_copies_of_a_row_are_held_out_with_it():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(80, 5)), (3, 1)), np.tile(rng.integers(0, 2, 80), 3)
    assert short().fit(X, y).training_scores_[1].apply(partial(roc_auc_score, y)).max() < 0.7


def test_the_default_components_hold_out_whole_groups():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(80), 3)
    X = rng.normal(size=(80, 20))[patient] + rng.normal(size=(240, 20)) / 100
    y = rng.integers(0, 2, 80)[patient]
    leaked, grouped = (
        short().fit(X, y, groups=groups).training_scores_[1] for groups in (None, patient)
    )
    assert leaked.apply(partial(roc_auc_score, y)).min() > 0.75
    assert grouped.apply(partial(roc_auc_score, y)).max() < 0.65


def test_workers_fit_the_default_components_and_stay_light(run_script):
    done = run_script("""
        import sys, loky
        from evoknn import CompositeClassifier, read_table

        def loaded():
            names = "evoknn.combiner.defaults", "sklearn", "pandas", "matplotlib"
            return [name for name in names if name in sys.modules]

        with loky.ProcessPoolExecutor(1) as pool:
            model = CompositeClassifier(cv=2, population_size=4, generations=0, executor=pool)
            model.fit(*read_table("iris"))
            print(pool.submit(loaded).result())
    """)
    assert done.stdout.strip() == "['evoknn.combiner.defaults']"


@each_recipe
def test_groups_do_not_leak(make):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(150), 6)
    X, y = rng.normal(size=(150, 3))[patient], rng.integers(0, 2, 150)[patient]
    X += rng.normal(scale=1e-3, size=X.shape)  # exact copies would be kept together anyway
    areas = []
    for groups in None, patient:
        scores = (
            make(components=[KNeighborsClassifier(1)]).fit(X, y, groups=groups).training_scores_[1]
        )
        areas.append(roc_auc_score(y[scores.index], scores))
    assert areas[0] > 0.9
    assert areas[1] < 0.65


@each_recipe
def test_the_formula_is_the_model(make):
    X, y, _ = noisy(400)
    model = make().fit(X[:200], y[:200])
    pset, scores = CombinerSet(model.components_), model.component_scores(X)[True]
    tree = pset.parse(model.formulas_[True])
    output = pset.evaluate(tree, scores, model.T_[True])
    assert (model.predict(X) == (output >= model.thresholds_[True])).all()
    curve = "thresholds" if make is paper else "continuous"
    assert model.auch(X, y) == AuchFitness(scores, y, pset, curve=curve)(tree)[0]


def test_the_papers_recipe():
    model = CompositeClassifier.paper()
    assert (model.population_size, model.generations, model.sizes) == (300, 55, (5, 7, 9))
    X, y, _ = noisy(400)
    model = paper(sizes=(9,), population_size=100, generations=15).fit(X, y)
    assert list(model.components_) == ["knn9_1", "knn9_2", "knn9_3"]
    second_half = model.training_scores_[True].index
    assert (len(second_half), model.thresholds_) == (200, {True: 0})
    stored = {row[0] for c in model.components_.values() for row in c.samples[0].rows}
    assert not stored & set(X[second_half, 0])
    assert model.auch(X[second_half], y[second_half]) == model.history_[-1]["max"]
    best, rates = model.history_.select("max", "crossover_rate")
    assert best[-1] > best[0]
    assert len(set(rates)) > 1


def test_the_default_is_short_and_calibrated():
    X, y, truth = noisy(4000)
    model = CompositeClassifier(cv=3, random_state=0).fit(X[:800], y[:800])
    proba = model.predict_proba(X[2000:])[:, 1]
    assert model.formulas_[True].count("(T)") <= 8
    assert np.abs(proba - truth[2000:]).mean() < 0.08
    assert proba.mean() == pytest.approx(truth[2000:].mean(), abs=0.02)
    assert model.auch(X[2000:], y[2000:]) == pytest.approx(auch(y[2000:], proba), abs=1e-4)


class Column(ClassifierMixin, BaseEstimator):
    """Scores rows by one feature, and notes how many it is asked about."""

    asked = []  # noqa: RUF012

    def __init__(self, index=0):
        self.index = index

    def fit(self, X, y):
        return self

    def decision_function(self, X):
        self.asked.append(len(X))
        return X[:, self.index]


def test_it_combines_when_that_helps_and_falls_back_when_not():
    X = np.random.default_rng(0).normal(size=(500, 3))
    components = {name: Column(index) for index, name in enumerate("abc")}
    assert short(components).fit(X, X[:, 1] > 0).formulas_ == {True: "b(T)"}
    both = short(components).fit(X, X[:, 0] + X[:, 1] > 0).formulas_[True]
    assert sorted(both.split(" + ")) == ["a(T)", "b(T)"]


@pytest.mark.parametrize(("make", "rows"), [(short, 90), (paper, 45)])
def test_a_component_scores_each_row_once(make, rows):
    Column.asked.clear()
    make(components=[Column()]).fit(*noisy(90)[:2])
    assert sum(Column.asked) == rows


def test_any_classifier_is_a_component(wine):
    components = [
        KNeighborsClassifier(3),
        KNeighborsClassifier(9),
        RidgeClassifier(),
        ExtraTreesClassifier(5),
        ("by hand", KMeanClassifier(distance="mean(flavanoids, alcohol)")),
        DistanceTreeClassifier(population_size=2, generations=0),
    ]
    cv = KFold(3, shuffle=True, random_state=0)
    model, again = (short(components, cv=cv).fit(*wine) for _ in range(2))
    assert list(model.components_)[1:5] == [
        "kneighborsclassifier_2",
        "ridgeclassifier",
        "extratreesclassifier",
        "by hand",
    ]
    expected = cross_val_predict(components[0], *wine, cv=cv, method="predict_proba")
    assert model.training_scores_[2]["kneighborsclassifier_1"].tolist() == expected[:, 2].tolist()
    assert model.training_scores_[0].equals(again.training_scores_[0])
    assert model.score(*wine) > 0.95
    assert not hasattr(components[0], "classes_")


@each_recipe
def test_a_users_operator_evolves(make, pool):
    both, seen = Operator("both", "minimum({0}, {1}) + {c}", constants={"c": (-1, 1)}), []
    model = make(operators=[both, ADD], executor=pool, callbacks=[seen.append]).fit(*noisy(100)[:2])
    assert any("both(" in str(tree) for tree in seen[-1].population)
    assert model.history_[-1]["max"] > 0.7


def rates(model, X, y):
    called = model.predict(X) == next(iter(model.formulas_))
    return called[~y].mean(), called[y].mean()


@pytest.mark.filterwarnings("ignore:The operating point calls")
@pytest.mark.parametrize("pos_label", [True, False])
def test_operating_points_are_the_best_on_the_curve(pos_label):
    X, y, _ = noisy(500)
    positive = y == pos_label
    fpr, tpr, _ = roc_curve(positive, X[:, 0] if pos_label else -X[:, 0], drop_intermediate=False)

    def reached(**wish):
        return rates(short([Column()], pos_label=pos_label, **wish).fit(X, y), X, positive)

    for limit in 0, 0.05, 1:
        false, true = reached(max_fpr=limit)
        assert false <= limit
        assert true == tpr[fpr <= limit].max()
    for least in 0, 0.9, 1:
        false, true = reached(min_sensitivity=least)
        assert true >= least
        assert false == fpr[tpr >= least].min()

    def cost(false, true):
        return false * (~positive).sum() + 7 * (1 - true) * positive.sum()

    assert cost(*reached(costs=(1, 7))) == pytest.approx(cost(fpr, tpr).min())


def test_the_papers_recipe_keeps_an_operating_point_on_its_second_half():
    X, y, _ = noisy(600)
    model = paper(max_fpr=0.1).fit(X, y)
    rows = model.training_scores_[True].index
    false, true = rates(model, X[rows], y[rows])
    assert false <= 0.1 < true


@each_recipe
def test_awkward_tables_simply_work(make):
    X, y = [[0, 5], [0, 5], [9, 5], [9, 5]], ["a", "a", "b", "b"]
    assert make().fit(X, y).predict(X).tolist() == y
    assert make().fit(np.ones((4, 1)), y).predict_proba([[1]])[0] == pytest.approx(
        [0.5] * 2, abs=0.3
    )


def test_an_interrupt_leaves_a_model_for_every_class(wine):
    def interrupt(state):
        raise KeyboardInterrupt

    model = short(callbacks=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wine)
    assert model.formulas_[2] == f"{model.best_component_[2]}(T)"
    assert model.score(*wine) > 0.9


@each_recipe
def test_a_rare_class_says_how_many_rows_it_needs(make):
    X = np.arange(8.0)[:, None]
    with pytest.raises(ValueError, match=r"'b' is too rare .* has 1 row.* at least 2 rows"):
        make().fit(X, list("aaaaaaab"))
    with pytest.raises(ValueError, match="at least 2 groups"):
        make().fit(X, list("aaaaaabb"), groups=np.arange(8) // 2)


def test_every_bad_parameter_is_named():
    for name in short().get_params():
        with pytest.raises(ValueError, match=name):
            short(**{name: -1.5}).fit(*noisy(20)[:2])


@pytest.mark.parametrize(
    ("options", "classes", "reason"),
    [
        ({"max_fpr": 0.1, "costs": (1, 2)}, 2, "at most one of"),
        ({"max_fpr": 0.1}, 3, "need 2 classes"),
        ({"components": [LinearRegression()]}, 2, "must be scikit-learn classifiers"),
        ({"components": [LogisticRegression]}, 2, "must be scikit-learn classifiers"),
        ({"components": [("a", Column()), ("a", Column())]}, 2, "repeated: 'a'"),
    ],
)
def test_settings_that_do_not_suit_name_their_cause(options, classes, reason):
    with pytest.raises(ValueError, match=reason):
        short(**options).fit(noisy(30)[0], np.arange(30) % classes)


def test_scores_keep_a_frames_index(wine):
    X, y = (part[::-2] for part in wine)
    model = short([KNeighborsClassifier()]).fit(X, y)
    assert model.training_scores_[0].index.equals(X.index)
    assert model.component_scores(X[3:])[0].index.equals(X.index[3:])


def test_wide_margins_keep_their_order():
    X, y, _ = noisy(200)
    scores = short([Column()]).fit(1e4 * X, y).training_scores_[True]
    assert roc_auc_score(y, scores) == roc_auc_score(y, X[:, 0])


def test_pairwise_margins_frozen_models_and_default_components_are_components(wine):
    X, y = (wine[0] - wine[0].mean()) / wine[0].std(), wine[1]
    components = {
        "svm": SVC(decision_function_shape="ovo"),
        "frozen": FrozenEstimator(LogisticRegression().fit(X, y)),
        "default": short(cv=2).fit(X, y).components_["tuned_neighbours"],
    }
    model = short(components).fit(X, y)
    assert "tuned weights" in repr(model.components_["default"])
    for label, scores in model.training_scores_.items():
        assert scores.apply(partial(roc_auc_score, y == label)).min() > 0.95


def test_a_class_in_two_mixed_groups_is_always_split():
    y, groups = np.isin(np.arange(30), [0, 29]), np.arange(30) // 3
    for seed in range(15):
        scores = (
            paper(generations=0, random_state=seed)
            .fit(noisy(30)[0], y, groups=groups)
            .training_scores_
        )
        assert y[scores[True].index].sum() == 1


def test_an_operating_point_that_decides_nothing_warns():
    with pytest.warns(UserWarning, match="calls every training row positive"):
        short([Column()], min_sensitivity=1).fit(np.arange(6.0)[:, None], [1, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("spelled_out", "short_form"),
    [
        ('2 * a(T) + "b c"(T)', '2 * a + "b c"'),
        ("where([a] > 60, a(T), 3 * T(T))", "where([a] > 60, a, 3 * T(T))"),
        ("a(a(T)) + a(0.2)", "a(a) + a(0.2)"),
    ],
)
def test_a_name_alone_is_the_component_at_t(spelled_out, short_form):
    pset = CombinerSet(["a", "b c", "T"], operators=[ADD, WHERE], columns=["a"])
    assert format_tree(pset.shortened(pset.parse(spelled_out))) == short_form
    assert pset.format(pset.parse(short_form)) == spelled_out


@each_recipe
def test_the_printed_formula_parses_to_the_model(make, capsys):
    X, y, _ = noisy(120)
    model = make().fit(X, y)
    print_formulas(model)
    printed, pset = capsys.readouterr().out.splitlines()[2].strip(), CombinerSet(model.components_)
    assert pset.format(pset.parse(printed)) == model.formulas_[True]
    if make is paper:  # its T is chosen, and may stand anywhere
        assert printed == model.formulas_[True]
    else:
        assert printed == model.formulas_[True].replace("(T)", "")
        assert r"\text{T}" not in report.to_latex(model)
        assert 'label="T"' not in report.to_dot(model)
