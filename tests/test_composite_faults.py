"""A composite on weighted and tied rows, with awkward components, and short of time."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from evoknn import CompositeClassifier, load, save
from evoknn.combiner import AuchFitness, CombinerSet
from evoknn.combiner.calibration import Calibration

QUICK = {"population_size": 10, "generations": 2, "random_state": 0}
short = partial(CompositeClassifier, cv=3, **QUICK)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 2))
Y = (X[:, 0] + RNG.normal(size=150) / 2 > 0).astype(int)
COUNTS = RNG.integers(0, 4, 150)


class Spy(ClassifierMixin, BaseEstimator):
    """Scores by the first column, keeps what it is given, and may fail."""

    def __init__(self, error=None):
        self.error = error

    def fit(self, X, y, groups=None, sample_weight=None):
        if self.error:
            raise self.error
        self.classes_, self.groups_, self.weights_ = pd.unique(y), groups, sample_weight
        return self

    def decision_function(self, X):
        return X[:, 0] if self.classes_[1] else -X[:, 0]


@pytest.mark.parametrize("components", [None, [KNeighborsClassifier(300, weights="distance")]])
def test_a_table_of_counts_gives_its_shares(components):
    rows = pd.DataFrame({"smokes": ["no", "no", "yes", "yes"]})
    model = short(components, cv=5).fit(rows, [0, 1, 0, 1], sample_weight=[160, 40, 40, 160])
    assert model.predict_proba(rows)[:, 1] == pytest.approx([0.2, 0.2, 0.8, 0.8], abs=0.01)


def test_the_papers_recipe_takes_a_table_of_counts():
    rows, y = [[0], [0], [1], [1]], [0, 1, 0, 1]
    model = CompositeClassifier.paper(**QUICK).fit(rows, y, sample_weight=[160, 40, 40, 160])
    assert model.predict(rows).tolist() == [0, 0, 1, 1]
    assert model.history_[-1]["max"] == pytest.approx(0.8)


def test_weighted_components_come_back_from_a_file(tmp_path):
    model = short().fit(X, Y, sample_weight=COUNTS)
    save(model, tmp_path / "model.json")
    assert load(tmp_path / "model.json").component_scores(X)[1].equals(model.component_scores(X)[1])


@pytest.mark.parametrize("weights", [1 + 6 * Y, RNG.uniform(50, 900, 150), COUNTS])
def test_a_weight_does_not_make_a_row_its_own_neighbour(weights):
    noise = np.random.default_rng(1).normal(size=(150, 1))
    scores = short().fit(noise, Y, sample_weight=weights).training_scores_[1]
    assert scores.index.tolist() == np.flatnonzero(weights).tolist()
    assert scores.apply(partial(roc_auc_score, Y[scores.index])).max() < 0.7


@pytest.mark.parametrize("wish", [{}, {"max_fpr": 0.1}, {"costs": (1, 3)}])
def test_weights_are_repeated_rows_in_calibration_and_operating_points(wish):
    weighted = short([Spy()], **wish).fit(X, Y, sample_weight=COUNTS)
    repeated = short([Spy()], **wish).fit(X.repeat(COUNTS, axis=0), Y.repeat(COUNTS))
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("curve", ["thresholds", "continuous"])
def test_weights_are_repeated_rows_in_the_fitness(curve):
    pset, scores = CombinerSet(["a"]), 1 / (1 + np.exp(-X[:, :1]))
    weighted = AuchFitness(scores, Y, pset, curve=curve, sample_weight=COUNTS)
    repeated = AuchFitness(scores.repeat(COUNTS, axis=0), Y.repeat(COUNTS), pset, curve=curve)
    assert weighted(pset.parse("a(T)")) == pytest.approx(repeated(pset.parse("a(T)")))


def test_a_table_of_categories_nears_the_best_accuracy():
    rng = np.random.default_rng(2)
    codes, truth = rng.integers(0, 3, (1500, 3)), rng.uniform(0.1, 0.9, (3, 3, 3))
    rows, p = pd.DataFrame(np.array(list("abc"))[codes], columns=list("uvw")), truth[tuple(codes.T)]
    called = short().fit(rows, rng.random(1500) < p).predict(rows)
    assert np.where(called, p, 1 - p).mean() > np.maximum(p, 1 - p).mean() - 0.02


def test_weights_and_groups_reach_components():
    search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=GroupKFold(2))
    parts = {"spy": make_pipeline(StandardScaler(), Spy()), "search": search}
    model = short(parts).fit(X, Y, COUNTS, groups=np.arange(150) // 5)
    spy = model.components_["spy"][-1]
    assert spy.weights_.tolist() == COUNTS[COUNTS > 0].tolist()
    assert len(set(spy.groups_)) == 30
    with pytest.raises(ValueError, match="'knn' takes no sample_weight"):
        short({"knn": KNeighborsClassifier()}, class_weight={0: 1, 1: 1.5}).fit(X, Y)


def test_a_frozen_components_labels_are_matched():
    for order in slice(None), np.argsort(-Y), np.argsort(Y):
        frozen = FrozenEstimator(Spy().fit(X[order], Y[order]))
        assert short([frozen], class_weight="balanced").fit(X, Y).score(X, Y) > 0.8
    other = FrozenEstimator(GaussianNB().fit(X, np.where(Y, "ill", "well")))
    with pytest.raises(ValueError, match=r"'ill', 'well', but y has 0, 1"):
        short([other]).fit(X, Y)


def test_components_that_handle_missing_values_get_them():
    holed = pd.DataFrame(np.where(RNG.random(X.shape) < 0.1, np.nan, X), columns=["a", "b"])
    own = make_pipeline(StandardScaler(), SimpleImputer(), LogisticRegression()).fit(holed, Y)
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    model = short({"frozen": FrozenEstimator(own), "own": own, "scaled": scaled}).fit(holed, Y)
    scores = model.component_scores(holed)[1]
    for name in "frozen", "own":
        assert scores[name].to_numpy() == pytest.approx(own.predict_proba(holed)[:, 1])
    with_text = holed.assign(c=np.where(Y, "p", "q"))
    assert short([RandomForestClassifier(5)]).fit(with_text, Y).score(with_text, Y) == 1


@pytest.mark.parametrize("dtype", [object, bool, int])
def test_a_column_selector_sees_the_users_dtypes(dtype):
    table = pd.DataFrame({"noise": X[:, 1], "sign": pd.Series(Y).astype(dtype)})
    picks = make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include=dtype)))
    search = GridSearchCV(make_pipeline(picks, LogisticRegression()), {}, cv=2)
    assert short([search]).fit(table, Y).score(table, Y) == 1


@pytest.mark.parametrize("wrap", [lambda c: {"svc": c}, lambda c: [("svc", c)], lambda c: [c]])
def test_components_parameters_can_be_searched(wrap):
    model = short(wrap(SVC())).set_params(components__svc__C=3)
    assert model.get_params()["components__svc__C"] == 3
    search = GridSearchCV(model, {"components__svc__gamma": [1e6, 0.1]}, cv=2).fit(X, Y)
    assert search.best_estimator_.components_["svc"].gamma == 0.1
    model.set_params(components__svc__C=2, components__svc=LogisticRegression())
    assert (
        model.get_params()["components__svc"].get_params() == LogisticRegression(C=2).get_params()
    )
    with pytest.raises(ValueError, match=r"components__svm__C names none .* 'svc'"):
        model.set_params(components__svm__C=1)


def test_a_fit_that_drops_components_leaves_the_checkpoint_alone(tmp_path):
    model = short({"a": Spy(), "b": GaussianNB()}, checkpoint=tmp_path, max_time=0).fit(X, Y)
    assert (list(model.components_), list(tmp_path.iterdir())) == (["a"], [])
    model.set_params(max_time=None).fit(X, Y)
    (file,) = tmp_path.iterdir()
    saved = file.read_bytes()
    assert model.set_params(max_time=0, generations=9).fit(X, Y).score(X, Y) > 0.8
    assert file.read_bytes() == saved


def test_even_the_first_component_stops_when_time_is_up():
    rows = np.random.default_rng(3).normal(size=(3000, 1))
    model = short([Spy()], cv=10, max_time=0).fit(rows, rows[:, 0] > 0)
    assert len(model.training_scores_[True]) == 100
    assert model.score(rows, rows[:, 0] > 0) > 0.95


def test_the_one_component_there_is_time_for_sees_past_useless_columns():
    rows, y = np.random.default_rng(4).normal(size=(600, 400)), np.arange(600) % 2
    rows[:, -3:] += 2.5 * y[:, None]
    model = short(max_time=0).fit(rows[:400], y[:400])
    assert len(model.components_) == 1
    assert model.score(rows[400:], y[400:]) > 0.9


def test_ctrl_c_among_the_components_leaves_a_model(capsys):
    model = short({"a": Spy(), "b": Spy(error=KeyboardInterrupt)}, verbose=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert model.formulas_ == {1: "a(T)"}
    assert "components" in capsys.readouterr().err


def test_a_probability_is_never_0_or_1():
    low, high = Calibration(1, 500, 0)(np.array([-9.0, 9.0]))
    assert 0 < low < high < 1


def test_a_share_of_the_features_is_another_run_than_a_number_of_them(tmp_path):
    for most in 1, 1.0:
        short([RandomForestClassifier(2, max_features=most)], checkpoint=tmp_path).fit(X, Y)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_saved_formula_is_not_pruned_by_scores_that_have_changed(tmp_path, monkeypatch):
    """As a release's trees would be, which today's search learns differently."""
    y, make = (
        X.sum(axis=1) > 0,
        partial(short, {"a": Spy(), "b": GaussianNB()}, checkpoint=tmp_path),
    )
    monkeypatch.setattr(
        GaussianNB, "predict_proba", lambda _, rows: 0.5 + rows[:, [1]] * [-0.2, 0.2]
    )
    saved = make().fit(X, y).formulas_
    assert saved[True].count("(T)") == 2
    monkeypatch.setattr(GaussianNB, "predict_proba", lambda _, rows: np.full((len(rows), 2), 0.5))
    assert make().fit(X, y).formulas_ == saved
    assert make(checkpoint=None).fit(X, y).formulas_ == {True: "a(T)"}


def test_default_components_name_the_same_checkpoint_once_they_have_predicted(tmp_path):
    first = short(cv=2).fit(X, Y)
    for _ in range(2):
        short(first.components_, cv=2, checkpoint=tmp_path).fit(X, Y)
        first.component_scores(X)
    assert len(list(tmp_path.iterdir())) == 1
