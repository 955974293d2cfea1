"""Rules, the optimiser and twins against independent references; and a user's own rule."""

import pickle
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit

from evoknn import (
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    MatrixRule,
    load,
    save,
    settings,
)
from evoknn.distance import DistanceSet
from evoknn.distance.metric import Metric
from evoknn.distance.rules import Density, Kernel, KMean, Plane, Rule, Vote
from evoknn.distance.rules.loss import loss_of
from evoknn.distance.rules.plane import LEVEL
from evoknn.expression.trees import identity
from evoknn.minimise import minimise
from evoknn.storage import ModelFileError
from evoknn.training import TrainingSet
from evoknn.twins import agreement_of

QUICK = {"generations": 1, "population_size": 4, "random_state": 0}


class Centroid(MatrixRule):
    """The mean squared distance to a class: that to its centroid, plus its scatter."""

    def scores(self, distances, weights, targets):
        return -(weights * distances**2) @ targets / (weights @ targets)

    def gradient(self, distances, weights, targets, by_score):
        return -2 * distances * weights * ((by_score / (weights @ targets)) @ targets.T)


@dataclass(frozen=True)
class WeightedMean(MatrixRule):
    """Nadaraya and Watson's estimate."""

    decay: float = 4.0

    def shares(self, distances, weights):
        return softmax(np.log(weights) - self.decay * distances, axis=1)

    def scores(self, distances, weights, targets):
        return self.shares(distances, weights) @ targets

    def gradient(self, distances, weights, targets, by_score):
        shares, gains = self.shares(distances, weights), by_score @ targets.T
        return -self.decay * shares * (gains - (shares * gains).sum(axis=1, keepdims=True))


def table(rows, seed=0):
    """Three columns, of which the last is noise; a number, and three classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    number = X[:, 0] + X[:, 1] + rng.normal(size=rows) * 0.2
    return X, number, np.digitize(number, [-0.7, 0.7])


X, NUMBER, CLASS = table(90)
NEW, NEW_NUMBER, NEW_CLASS = table(200, 1)


def output(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


# Gradients

WEIGHTS, STEP = np.array([1, 0.7, 1.4]), 1e-6
# A plane's gradient takes its ridge as fixed, and so is exact only for a level or a free plane.
GRADIENT_CASES = [
    *((rule, True) for rule in (Density(), KMean(), Kernel(), Centroid(), WeightedMean())),
    *((rule, False) for rule in (Plane(ridge=LEVEL), Plane(ridge=1e-9), Kernel(), WeightedMean())),
]
each_gradient = pytest.mark.parametrize(
    ("rule", "has_classes"),
    GRADIENT_CASES,
    ids=[f"{rule.name} of {'classes' if has else 'numbers'}" for rule, has in GRADIENT_CASES],
)


@pytest.fixture
def every_pair(monkeypatch):
    monkeypatch.setattr("evoknn.distance.metric._NEGLIGIBLE", 0)


@pytest.fixture
def double_precision(monkeypatch):
    """Finite differences need more digits than a kernel's search keeps."""
    monkeypatch.setattr("evoknn.distance.rules.kernel._SINGLE_CONDITION", 0)


def metric_of(rule, data, weights=WEIGHTS, mean="mean"):
    pset, terms = DistanceSet(3), (f"{w!r} * x{at}" for at, w in enumerate(weights.tolist()))
    return Metric(rule.index(data, pset, "numexpr"), [pset.parse(f"{mean}({', '.join(terms)})")])


def training_set(has_classes, kind="plain"):
    data = TrainingSet.of_classes(X, CLASS) if has_classes else TrainingSet.of_numbers(X, NUMBER)
    weights, rows = np.random.default_rng(0).uniform(1, 2, len(X)), np.arange(len(X))
    changes = {
        "weights": {"weights": weights},
        "counts": {"weights": 1.0 + rows % 3, "spare": 1.0 * (rows % 3)},
        "groups": {"groups": rows % 37, "weights": weights},
        "folds": {"folds": rows % 4},
    }
    return replace(data, **changes.get(kind, {}))


def by_log_weight(found, power=1):
    """The chain rule, from the logarithms of the pairs' distances to those of the weights."""
    terms = (WEIGHTS * np.abs(X[found.pairs.rows] - X[found.pairs.others])) ** power
    return found.slopes @ (terms / terms.sum(axis=1, keepdims=True))


def central_differences(function, count):
    steps = STEP * np.eye(count)
    return np.array([function(step) - function(-step) for step in steps]) / (2 * STEP)


@each_gradient
@pytest.mark.parametrize("kind", ["plain", "weights", "counts", "groups", "folds", "blocks"])
@pytest.mark.parametrize(("mean", "power"), [("mean", 1), ("rms", 2)])
def test_a_gradient_is_that_of_finite_differences(
    rule, has_classes, kind, mean, power, monkeypatch, every_pair, double_precision
):
    monkeypatch.setattr(settings, "BLOCK_ROWS", 40 if kind == "blocks" else 300)
    data = training_set(has_classes, kind)
    by_score = np.random.default_rng(1).normal(size=(data.n_outputs, len(data)))
    by_score -= by_score.mean(axis=0) * has_classes  # only the differences of classes count

    def total(rule, weights):
        return np.sum(by_score * rule.read(metric_of(rule, data, weights, mean)).scores)

    found = rule.read(metric_of(rule, data, WEIGHTS, mean)).gradient(by_score)
    expected = central_differences(lambda step: total(rule, WEIGHTS * np.exp(step)), 3)
    assert_allclose(by_log_weight(found, power), expected, atol=1e-3 * np.abs(expected).max())
    expected = central_differences(
        lambda step: total(rule.with_constants(rule.constants + step), WEIGHTS), len(rule.constants)
    )
    assert_allclose(found.by_constant, expected, rtol=1e-3)


@each_gradient
def test_a_loss_has_the_gradient_of_finite_differences(
    rule, has_classes, every_pair, double_precision
):
    data = training_set(has_classes, "weights")
    assessment = rule.assess(metric_of(rule, data))

    def loss(step):
        reading = rule.read(metric_of(rule, data, WEIGHTS * np.exp(step)))
        return loss_of(reading.proba(assessment.beta) if has_classes else reading.scores.T, data)[0]

    found, expected = assessment.gradient(), central_differences(loss, 3)
    assert_allclose(by_log_weight(found), expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("has_classes", [True, False])
@pytest.mark.parametrize("kind", ["plain", "counts", "groups", "folds"])
@pytest.mark.parametrize("ridge", [0.1, 1e-3, 1e-8])
@pytest.mark.parametrize("engine", ["numexpr", "auto"])
def test_a_kernels_search_loses_little_by_single_precision(
    has_classes, kind, ridge, engine, request
):
    rule = Kernel(ridge=ridge)
    exact = metric_of(rule, data := training_set(has_classes, kind))
    found = rule.assess(Metric(rule.index(data, exact.index.pset, engine), exact.trees))
    request.getfixturevalue("double_precision")
    expected = rule.assess(exact)
    assert found.loss == pytest.approx(expected.loss, abs=0.01)
    ours, theirs = found.gradient(), expected.gradient()
    assert_allclose(by_log_weight(ours), by_log_weight(theirs), atol=0.02)
    assert_allclose(ours.by_constant, theirs.by_constant, atol=0.02)


def test_a_planes_gradient_also_follows_its_coordinates(every_pair):
    rule, data = Plane(), training_set(False)
    gradient = rule.assess(metric := metric_of(rule, data)).gradient()
    direct = [gradient.by_leaf[identity([leaf])] for leaf in metric.index.pset.variables]
    expected = central_differences(
        lambda step: rule.assess(metric_of(rule, data, WEIGHTS * np.exp(step))).loss, 3
    )
    assert_allclose(by_log_weight(gradient) + direct, expected, atol=0.02 * np.abs(expected).max())


def test_a_vote_is_tuned_by_a_smooth_rule_with_as_many_neighbours():
    smooth = Vote(k=8).smooth
    assert (type(smooth) in (Density, KMean), smooth.k) == (True, 8)


# The kernel's held-out predictions

HOLDING_OUT = {
    "rows": np.arange(len(X)),
    "groups": np.arange(len(X)) % 37,
    "folds": np.arange(len(X)) % 4,
}


def refitted(kernel, y, weights, ridge, sets):
    """Predict each set of rows by solving the regression, with a free level, on all the others."""
    predicted = np.empty(len(y))
    for held in np.unique(sets)[:, None] == sets:
        ones = np.ones((np.sum(~held), 1))
        own = kernel[np.ix_(~held, ~held)] + np.diag(ridge / weights[~held])
        solution = np.linalg.solve(np.block([[own, ones], [ones.T, 0]]), np.append(y[~held], 0))
        predicted[held] = kernel[np.ix_(held, ~held)] @ solution[:-1] + solution[-1]
    return predicted


@pytest.mark.parametrize("kind", HOLDING_OUT)
def test_a_kernel_is_searched_on_what_real_refits_predict(kind):
    rule, data = Kernel(width=0.7, ridge=0.3), training_set(False, kind)
    distances = cdist(X * WEIGHTS, X * WEIGHTS, "cityblock")
    kernel = np.exp(-distances / distances.mean() / 0.7)
    expected = refitted(kernel, NUMBER, data.counts, 0.3, HOLDING_OUT[kind])
    assert_allclose(rule.read(metric_of(rule, data)).scores[0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", HOLDING_OUT)
def test_a_fitted_kernel_is_judged_on_what_real_refits_predict(kind):
    sets = HOLDING_OUT[kind]
    cv = PredefinedSplit(sets) if kind == "folds" else 10
    model = DistanceTreeRegressor(rule="kernel", cv=cv, engine="numexpr", **QUICK)
    model.fit(X, NUMBER, groups=sets if kind == "groups" else None)
    kernel = np.exp(-model.pairwise(X) / model.width_)
    expected = refitted(kernel, NUMBER, np.ones(len(X)), model.ridge_, sets)
    places = model.model_.index.data.after_merging(np.arange(len(X)))
    assert_allclose(model.model_.held_out[places, 0], expected, atol=1e-4)


# The optimiser


class Bowl:
    """A quadratic with unlike and slanted axes, which counts what is asked of it."""

    def __init__(self):
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
        self.bends = turn * [100, 300, 1000, 3000] @ turn.T
        self.bottom, self.tried, self.gradients = np.array([2, -1, 0.5, 0]), [], 0

    def height(self, numbers):
        return (numbers - self.bottom) @ self.bends @ (numbers - self.bottom) / 2

    def __call__(self, numbers):
        def gradient():
            self.gradients += 1
            return self.bends @ (numbers - self.bottom)

        self.tried.append(numbers)
        return self.height(numbers), gradient


def test_it_finds_the_bottom_of_a_bowl_and_stops_there(monkeypatch):
    bowl = Bowl()
    assert bowl.height(minimise(bowl, np.zeros(4), 100)) < 10 * settings.LEAST_GAIN
    assert len(bowl.tried) < 20
    monkeypatch.setattr(settings, "LEAST_GAIN", 1e-12)
    assert_allclose(minimise(bowl, np.zeros(4), 30), bowl.bottom, atol=1e-6)


@pytest.mark.parametrize("steps", range(7))
def test_it_keeps_to_its_evaluations_and_returns_the_best(steps):
    found = minimise(bowl := Bowl(), np.zeros(4), steps)
    assert len(bowl.tried) == steps + 1
    assert bowl.gradients <= max(steps, 1)
    assert bowl.height(found) == min(map(bowl.height, bowl.tried))


@pytest.mark.parametrize("beyond", [np.inf, np.nan])
def test_it_backs_away_from_numbers_that_have_no_loss(beyond):
    def loss(numbers):
        return (beyond if numbers[0] > 0.5 else -100 * numbers[0]), lambda: np.array([-100.0])

    assert 0.3 < minimise(loss, np.zeros(1), 10)[0] <= 0.5
    assert minimise(loss, np.ones(1), 10).tolist() == [1]


def test_it_leaves_alone_what_has_no_numbers_or_no_usable_gradient():
    assert minimise(lambda numbers: (1.0, lambda: numbers), np.empty(0), 5).size == 0
    assert minimise(lambda numbers: (1.0, lambda: numbers * np.nan), np.ones(1), 5).tolist() == [1]


# Twins


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_agreement_is_the_correlation_of_equal_rows_errors(correlation):
    cases, count = np.repeat(np.arange(2500), 2), 5000
    common, own = np.random.default_rng(0).normal(size=(2, count))
    y = np.sqrt(correlation) * common[cases] + np.sqrt(1 - correlation) * own
    rows = replace(TrainingSet.of_numbers(1.0 * cases[:, None], y), repeats=np.ones(count))
    expected = max(np.corrcoef(y[::2], y[1::2])[0, 1] - 2 / np.sqrt(2500), 0)
    assert agreement_of(rows, np.zeros((count, 1))) == pytest.approx(expected, abs=0.005)


TWIN_MODELS = {
    "fixed": KMeanClassifier,
    "kernel": partial(KMeanClassifier, rule="kernel"),
    "tree": partial(DistanceTreeClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, 2, **QUICK),
    "regressor": partial(DistanceTreeRegressor, **QUICK),
    "kernel regressor": partial(DistanceTreeRegressor, rule="kernel", **QUICK),
    "regression forest": partial(DistanceForestRegressor, 2, **QUICK),
}
COIN = np.random.default_rng(2).integers(0, 2, len(X))
# Most rows are entered twice. If all were, that would only be a weight on the whole table.
ENTRIES = np.append(np.arange(len(X)), np.arange(70))


def twins_note(model, row):
    return [note for note in model.explain(row).notes if "equal this one" in note]


@pytest.mark.parametrize("name", TWIN_MODELS)
def test_a_row_follows_equal_training_rows_if_such_rows_agreed(name, tmp_path):
    """The target is noise, so only a case's own rows can tell it."""
    model = TWIN_MODELS[name]().fit(X[ENTRIES], COIN[ENTRIES])
    assert np.abs(output(model, X).reshape(len(X), -1)[:, -1] - COIN).max() < 0.25
    assert np.abs(output(model, NEW).reshape(len(NEW), -1)[:, -1] - 0.5).mean() < 0.25
    assert twins_note(model, X[0])
    assert not twins_note(model, NEW[0])
    save(model, tmp_path / "model.json")
    for other in load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(output(other, X), output(model, X))
        assert str(other.explain(X[0])) == str(model.explain(X[0]))


@pytest.mark.parametrize("name", TWIN_MODELS)
def test_equal_rows_that_agreed_only_by_chance_are_not_followed(name):
    model = TWIN_MODELS[name]().fit(X[ENTRIES], np.append(COIN, COIN[1:71]))
    assert_allclose(output(model, X), output(model, X + 1e-12), atol=1e-5)
    assert not twins_note(model, X[0])


def test_the_share_of_equal_rows_is_that_of_a_random_effect():
    rng, cases = np.random.default_rng(0), np.repeat(np.arange(len(X)), 1 + np.arange(len(X)) % 3)
    y = rng.normal(size=len(X))[cases] + 0.5 * rng.normal(size=len(cases))
    model = DistanceTreeRegressor(rule="kernel", **QUICK).fit(X[cases], y)
    agreement, sizes = model.model_.agreement, np.bincount(cases)
    assert 0.4 < agreement < 0.8
    shares = agreement / (agreement + (1 - agreement) / sizes)
    expected = shares * np.bincount(cases, y) / sizes + (1 - shares) * model.predict(X + 1e-12)
    assert_allclose(model.predict(X), expected, atol=1e-6)
    why = model.explain(X[2])
    assert f"make {shares[2]:.1%} of the prediction" in why.notes[-1]
    assert why.prediction == pytest.approx(expected[2], abs=1e-6)


@pytest.mark.parametrize("name", [name for name in TWIN_MODELS if "regress" in name])
def test_an_explanation_does_not_credit_the_rule_with_what_equal_rows_did(name):
    model = TWIN_MODELS[name]().fit(X[ENTRIES], COIN[ENTRIES])
    equal, near = model.explain(X[0]), model.explain(X[0] + 1e-12)
    assert abs(equal.prediction - near.prediction) > 0.1
    assert equal.notes[:-1] == near.notes


def test_missing_values_and_zeros_of_either_sign_are_equal():
    rows = np.column_stack([X, np.where(X[:, 0] > 0, np.nan, 0)])
    model = KMeanClassifier().fit(rows[ENTRIES], COIN[ENTRIES])
    other = rows * [1, 1, 1, -1]
    other[:, 3] = np.copysign(other[:, 3], -1)
    assert_array_equal(model.predict_proba(other), model.predict_proba(rows))
    assert_array_equal(model.predict(other), COIN)


# A user's own rule

OWN_MODELS = {
    "fixed": partial(KMeanClassifier, rule=Centroid()),
    "fixed, with settings": partial(KMeanClassifier, rule=WeightedMean(8)),
    "tree": partial(DistanceTreeClassifier, rule=Centroid(), **QUICK),
    "forest": partial(DistanceForestClassifier, 2, rule=Centroid(), **QUICK),
    "regressor": partial(DistanceTreeRegressor, rule=WeightedMean(8), **QUICK),
    "regression forest": partial(DistanceForestRegressor, 2, rule=WeightedMean(8), **QUICK),
}
each_own = pytest.mark.parametrize("name", OWN_MODELS)
each_search = pytest.mark.parametrize("name", list(OWN_MODELS)[2:])


def fit(model):
    return model.fit(X, CLASS if is_classifier(model) else NUMBER)


@pytest.fixture(scope="module")
def own():
    class Fitted(dict):
        def __missing__(self, name):
            return self.setdefault(name, fit(OWN_MODELS[name]()))

    return Fitted()


def test_a_rule_for_classes_predicts_as_by_hand():
    weights = np.random.default_rng(0).uniform(1, 2, len(X))
    model = KMeanClassifier(rule=Centroid()).fit(X, CLASS, sample_weight=weights)
    squares = []
    for members in np.arange(3)[:, None] == CLASS:
        centroid = np.average(X[members], 0, weights[members])
        scatter = np.average(((X[members] - centroid) ** 2).sum(axis=1), 0, weights[members])
        squares.append(((NEW - centroid) ** 2).sum(axis=1) + scatter)
    assert_array_equal(model.predict(NEW), np.argmin(squares, axis=0))
    assert_array_equal(np.argsort(-model.predict_proba(NEW)), np.argsort(squares, axis=0).T)


def test_a_rule_for_numbers_predicts_as_by_hand_with_its_settings(own):
    model = own["regressor"]
    distances = model.pairwise(NEW, X) / model.pairwise(X).mean()
    assert_allclose(model.predict(NEW), softmax(-8 * distances, axis=1) @ NUMBER, atol=1e-5)


def test_a_rule_is_given_no_weight_for_what_is_held_out():
    groups = HOLDING_OUT["groups"]
    model = OWN_MODELS["regressor"]().fit(X, NUMBER, groups=groups)
    distances = model.pairwise(X) / model.pairwise(X).mean()
    distances[groups[:, None] == groups] = np.inf
    places = model.model_.index.data.after_merging(np.arange(len(X)))
    expected = softmax(-8 * distances, axis=1) @ NUMBER
    assert_allclose(model.model_.held_out[places, 0], expected, atol=1e-5)


@each_search
def test_a_search_follows_a_users_rule(name, own):
    model = own[name]
    assert model.score(NEW, NEW_CLASS if is_classifier(model) else NEW_NUMBER) > 0.8
    assert model.feature_importances_[:2].min() > 5 * model.feature_importances_[2]
    parts = [m.distance for m in model.model_.members] if "forest" in name else [model.model_]
    assert {type(part.rule) for part in parts} == {type(model.rule)}


@each_own
def test_a_users_rule_explains(name, own):
    model = own[name]
    for row, prediction in zip(NEW[:5], model.predict(NEW), strict=False):
        why = model.explain(row)
        assert why.prediction == pytest.approx(prediction)
        assert why.lead == pytest.approx(why.distances[1] - why.distances[0])
        assert why.neighbours.groupby("side").share.sum().to_numpy() == pytest.approx(1)
        assert not any(word in str(why) for word in ("nan", "plane", "ernel"))
        if isinstance(model.rule, Centroid):
            sides = why.neighbours.groupby("side").target.agg(set).to_dict()
            assert sides == {"near": {why.prediction}, "far": {why.rival}}


@each_own
@pytest.mark.filterwarnings("error")
def test_a_users_rule_is_cloned_pickled_and_saved(name, own, tmp_path):
    save(model := own[name], tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    for other in loaded, pickle.loads(pickle.dumps(model)), fit(clone(model)), fit(clone(loaded)):
        assert other.rule == model.rule
        assert_array_equal(output(other, NEW), output(model, NEW))
        assert str(other.explain(NEW[0])) == str(model.explain(NEW[0]))


@pytest.mark.filterwarnings("error")
def test_a_built_in_rule_with_settings_is_saved_as_a_parameter(tmp_path):
    save(fit(KMeanClassifier(rule=Kernel(most_centres=20))), tmp_path / "model.json")
    assert load(tmp_path / "model.json").rule == Kernel(most_centres=20)


@each_own
def test_a_file_whose_rule_is_unknown_says_what_to_define(name, own, tmp_path, monkeypatch):
    save(own[name], tmp_path / "model.json")
    monkeypatch.delitem(Rule.by_name, rule := own[name].rule.name)
    with pytest.raises(ModelFileError, match=f"Its rule is {rule}: define or import that class"):
        load(tmp_path / "model.json")


@each_search
def test_a_search_under_a_users_rule_resumes(name, tmp_path, caplog):
    make = partial(OWN_MODELS[name], generations=2)
    fit(make(generations=1, checkpoint=tmp_path))
    resumed, whole = fit(make(checkpoint=tmp_path)), fit(make())
    assert "Resuming" in caplog.text
    assert "score differently" not in caplog.text
    assert resumed.formulas_ == whole.formulas_
    assert_array_equal(output(resumed, NEW), output(whole, NEW))


def test_another_rule_or_other_settings_make_another_checkpoint(tmp_path):
    for rule in Centroid(), WeightedMean(), WeightedMean(2), WeightedMean(2):
        fit(OWN_MODELS["tree"](rule=rule, checkpoint=tmp_path))
    assert len(list(tmp_path.iterdir())) == 3


def test_a_scripts_own_rule_goes_to_workers_and_its_model_is_saved(run_script):
    """Workers cannot import such a class, so it travels to them and back by value."""
    run_script(
        """
        from dataclasses import dataclass
        from functools import partial
        import numpy as np
        from evoknn import *

        class Average(MatrixRule):
            def scores(self, distances, weights, targets):
                return -(weights * distances) @ targets / (weights @ targets)
            def gradient(self, distances, weights, targets, by_score):
                return -weights * ((by_score / (weights @ targets)) @ targets.T)

        @dataclass(frozen=True)
        class Scaled(Average):
            factor: float = 1
            def scores(self, *arrays):
                return self.factor * super().scores(*arrays)
            def gradient(self, *arrays):
                return self.factor * super().gradient(*arrays)

        X, y = read_table("iris")
        quick = {"generations": 1, "population_size": 4, "random_state": 0, "engine": "numexpr"}
        for make in (
            partial(DistanceTreeClassifier, rule=Average(), **quick),
            partial(DistanceForestClassifier, 2, rule=Scaled(3), **quick),
        ):
            serial, parallel = make().fit(X, y), make(n_jobs=2).fit(X, y)
            save(parallel, "model.json")
            for other in parallel, load("model.json"):
                assert other.rule == serial.rule
                assert np.array_equal(other.predict_proba(X), serial.predict_proba(X))
        """
    )


def test_a_class_of_one_row_is_no_error():
    y = np.append(3, CLASS[1:])
    for name in "fixed", "tree", "forest":
        assert np.isfinite(OWN_MODELS[name]().fit(X, y).predict_proba(NEW)).all()


@dataclass(frozen=True)
class Faulty(WeightedMean):
    fault: str = ""

    def scores(self, *arrays):
        found = super().scores(*arrays)
        faults = {"flat": found[:, 0], "nan": found * np.nan, "inf": found + np.inf, "none": None}
        return (faults | {"-inf": found - np.inf}).get(self.fault, found)

    def gradient(self, *arrays):
        found = super().gradient(*arrays)
        return {"flat slopes": found[0], "nan slopes": found * np.nan}.get(self.fault, found)


@each_own
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("flat", r"must have shape \(90, \d\), not \(90,\)"),
        ("none", r"must have shape \(90, \d\), not \(\)"),
        ("nan", "gives NaN or infinity"),
        ("inf", "gives NaN or infinity"),
        ("-inf", "gives NaN or infinity"),
    ],
)
def test_bad_scores_are_named(name, fault, reason):
    with pytest.raises(ValueError, match=rf"Faulty\.scores {reason}"):
        fit(OWN_MODELS[name](rule=Faulty(fault=fault)))


@each_search
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("flat slopes", r"must have shape \(90, 90\), not \(90,\)"), ("nan slopes", "gives NaN")],
)
def test_a_bad_gradient_is_named(name, fault, reason):
    with pytest.raises(ValueError, match=rf"Faulty\.gradient {reason}"):
        fit(OWN_MODELS[name](rule=Faulty(fault=fault)))


def test_settings_outside_a_dataclass_are_refused():
    class Plain(Centroid):
        def __init__(self, power=2):
            self.power = power

    with pytest.raises(ValueError, match=r"Plain .* @dataclass\(frozen=True\)"):
        fit(KMeanClassifier(rule=Plain()))


def test_a_class_in_place_of_an_instance_is_refused():
    with pytest.raises(ValueError, match="an instance of a MatrixRule"):
        fit(KMeanClassifier(rule=Centroid))


def test_a_rule_whose_settings_have_changed_is_named(tmp_path, monkeypatch):
    model = DistanceTreeRegressor(rule=WeightedMean(), generations=0).fit(X, NUMBER)
    save(model, tmp_path / "model.json")
    monkeypatch.setitem(Rule.by_name, "WeightedMean", Centroid)
    with pytest.raises(ModelFileError, match=r"cannot be opened yet.*lacks: 'decay'"):
        load(tmp_path / "model.json")
