"""Weights and groups follow scikit-learn's conventions, inside its wrappers too."""

from functools import partial

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    PrototypeClassifier,
    compare,
    estimators,
)

X, y = (part[::2] for part in load_iris(return_X_y=True))
WEIGHTS, GROUPS = np.arange(75) % 3 + 1.0, np.arange(75) // 3
QUICK = {"generations": 0, "random_state": 0}


@pytest.mark.parametrize("name", sorted({*estimators.__all__} - {"DistanceTreeMatcher"}))
def test_the_third_argument_is_the_weights_and_groups_go_by_name(name):
    model = getattr(estimators, name)()
    model.set_params(**{key: QUICK[key] for key in QUICK.keys() & model.get_params()})
    data = model.fit(X[20:60], y[20:60], WEIGHTS[20:60]).model_.data
    if name == "PrototypeClassifier":
        assert model.prototypes_["support"].sum() == WEIGHTS[20:60].sum()
    else:
        assert (data.weights.tolist(), data.groups) == (WEIGHTS[20:60].tolist(), None)
    with pytest.raises(TypeError, match="positional"):
        model.fit(X, y, None, GROUPS)
    with pytest.raises(ValueError, match="as groups="):
        model.fit(X, y, [f"patient {group}" for group in GROUPS])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        KMeanClassifier(),
        DistanceTreeClassifier(**QUICK),
        DistanceTreeRegressor(**QUICK),
        DistanceForestClassifier(1, **QUICK),
        PrototypeClassifier(**QUICK),
        CompositeClassifier([KMeanClassifier()], cv=2, **QUICK),
    ],
    ids=lambda model: type(model).__name__,
)
def test_shares_give_one_model_whatever_they_add_up_to(model):
    def answers(weights):
        return getattr(model.fit(X, y, weights), "predict_proba", model.predict)(X + 0.03)

    assert answers(np.full(75, 1 / 75)) == pytest.approx(answers(None))
    for scale in 1 / WEIGHTS.sum(), 1e-30, 0.4:
        assert answers(WEIGHTS * scale) == pytest.approx(answers(WEIGHTS / 2), abs=1e-6)


def test_small_class_weights_do_not_shrink_the_table():
    small, large = ({0: scale, 1: scale, 2: 4 * scale} for scale in (0.001, 0.5))
    found = [
        KMeanClassifier(class_weight=w).fit(X, y).predict_proba(X + 0.03) for w in (small, large)
    ]
    assert found[0] == pytest.approx(found[1])


def test_boosting_begins_with_the_plain_model():
    labels = np.where(np.arange(75) % 10, y, (y + 1) % 3)
    boosted = AdaBoostClassifier(KMeanClassifier(5), n_estimators=2).fit(X, labels)
    plain = KMeanClassifier(5).fit(X, labels)
    assert boosted.estimators_[0].predict_proba(X) == pytest.approx(plain.predict_proba(X))


class Strict(ClassifierMixin, BaseEstimator):
    """Fails unless the weights arrive with their own rows, which the first column tells."""

    def fit(self, X, y, sample_weight=None):
        assert np.corrcoef(X[:, 0], sample_weight)[0, 1] == pytest.approx(1)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[np.zeros(len(X), int)]

    def predict_proba(self, X):
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))


def voting(*parts):
    return VotingClassifier([(f"m{at}", part) for at, part in enumerate(parts)], voting="soft")


def requested(model, wish=True):
    with config_context(enable_metadata_routing=True):
        return model.set_fit_request(sample_weight=wish)


WRAPPED = {
    "alone": Strict(),
    "voting": voting(Strict(), KMeanClassifier()),
    "stacking": StackingClassifier([("a", Strict())], LogisticRegression(), cv=2),
    "pipeline": make_pipeline(StandardScaler(), Strict()),
    "pipeline of voting": make_pipeline(StandardScaler(), voting(Strict())),
    "search": GridSearchCV(Strict(), {}, cv=2),
    "routed": voting(make_pipeline(requested(StandardScaler(), False), requested(Strict()))),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_routing", [False, True])
@pytest.mark.parametrize("name", WRAPPED)
def test_weights_arrive_through_wrappers(name, is_routing):
    weights = 1 + np.random.default_rng(0).random(75)
    table = np.c_[weights, X]
    with config_context(enable_metadata_routing=is_routing):
        results = compare({name: WRAPPED[name]}, {"iris": (table, y, None, weights)}, cv=2)
        assert results.failures.empty
        CompositeClassifier([WRAPPED[name]], cv=2, **QUICK).fit(table, y, weights)


def test_a_part_that_declines_the_weights_does_not_get_them():
    plain = LogisticRegression(max_iter=500)
    with (
        config_context(enable_metadata_routing=True),
        pytest.warns(UserWarning, match="'no' cannot"),
    ):
        compare({"no": requested(clone(plain), False)}, {"iris": (X, y, None, WEIGHTS)}, cv=2)


@pytest.mark.parametrize("is_routing", [False, True])
def test_groups_reach_our_models_within_a_component(is_routing):
    with config_context(enable_metadata_routing=is_routing):
        model = CompositeClassifier({"v": voting(KMeanClassifier())}, cv=2, **QUICK)
        model.fit(X, y, WEIGHTS, groups=GROUPS)
    data = model.components_["v"].estimators_[0].model_.data
    assert (data.groups.tolist(), data.weights.tolist()) == (GROUPS.tolist(), WEIGHTS.tolist())


@pytest.mark.parametrize("wrap", [voting, partial(make_pipeline, "passthrough")])
def test_scikit_learn_routes_to_our_models_unasked(wrap):
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            wrap(KMeanClassifier()),
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": GROUPS},
            return_estimator=True,
        )
        whole = wrap(KMeanClassifier()).fit(X, y, sample_weight=WEIGHTS)
    inner = [(m.estimators_ if wrap is voting else m)[-1] for m in (found["estimator"][0], whole)]
    assert set(np.bincount(inner[0].model_.data.groups)) == {3}
    assert inner[1].model_.data.weights.tolist() == WEIGHTS.tolist()


@pytest.mark.parametrize("model", [KMeanClassifier(), DistanceTreeRegressor(**QUICK)])
def test_a_search_routes_the_weights_to_the_fit_and_the_score(model):
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"k": [3]}, cv=2).fit(X, y, sample_weight=WEIGHTS)
    assert search.best_estimator_.model_.data.weights.tolist() == WEIGHTS.tolist()


def test_groups_reach_our_model_within_a_search():
    search = GridSearchCV(KMeanClassifier(), {"k": [1, 3]}, cv=GroupKFold(2))
    model = CompositeClassifier({"s": search}, cv=2, **QUICK).fit(X, y, groups=GROUPS)
    assert model.components_["s"].best_estimator_.model_.data.groups.tolist() == GROUPS.tolist()


@pytest.mark.skipif(
    "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"],
    reason="this NumPy has another BLAS",
)
def test_threadpoolctl_can_limit_numpys_own_blas(run_script):
    """Before 3.5 it could not, so fits on several workers fought over the cores."""
    source = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info())"
    assert "openblas" in run_script(source).stdout
