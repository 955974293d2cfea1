"""`transform`: plain metrics on its columns are the learned distance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from evoknn import Difference, DistanceTreeClassifier, DistanceTreeRegressor, KMeanClassifier
from evoknn.distance import MISMATCH

QUICK = {"population_size": 4, "generations": 1, "random_state": 0}
METRICS = {"mean": "cityblock", "rms": "euclidean", "max": "chebyshev"}


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.normal(75, 15, rows),
            "height": rng.normal(1.7, 0.1, rows),
            "colour": np.resize(np.array(["red", "blue", None, "green"], object), rows),
            "smokes": rng.choice(["yes", "no"], rows),
        }
    )


X, NEW = people(90), people(20, seed=1)
BMI = X.weight / X.height**2
Y = np.digitize(BMI + 4 * (X.colour == "red"), [24, 29])


def between(model, A, B, mean):
    return cdist(model.transform(A), model.transform(B), METRICS[mean])


@pytest.mark.parametrize("mean", METRICS)
@pytest.mark.parametrize(
    "formula",
    [
        "M(0.4 * [weight / height ** 2], 3 * height, 2 * colour, smokes)",
        'M(colour, 5 * "colour=red", "colour=?", ["colour=blue" * weight])',
        "7 * M(height, 2 * M(3 * height, colour, 0 * weight), 2 * (3 * colour))",
        "M(colour)",
    ],
    ids=["flat", "indicators", "nested and repeated", "one leaf"],
)
def test_a_plain_metric_is_the_distance(mean, formula):
    model = KMeanClassifier(distance=formula.replace("M", mean)).fit(X, Y)
    assert_allclose(between(model, NEW, X, mean), model.pairwise(NEW, X), atol=1e-12)


@pytest.mark.parametrize(
    ("mean", "formulas"),
    [
        ("rms", [f"{factor} * rms(height, colour)" for factor in (0.5, 1, 4)]),
        ("mean", ["mean(height, colour)", "3 * mean([log(weight)], colour)", "smokes"]),
    ],
    ids=["class scales", "a tree for each class"],
)
def test_classes_formulas_are_averaged_as_in_pairwise(mean, formulas):
    model = KMeanClassifier(distance=formulas).fit(X, Y)
    assert_allclose(between(model, NEW, X, mean), model.pairwise(NEW, X), atol=1e-12)


def test_columns_are_named_and_weighted():
    formula = 'mean(4 * [weight / height ** 2], 8 * colour, 4 * "colour=red", 2 * height)'
    model = KMeanClassifier(distance=formula).fit(X, Y).set_output(transform="pandas")
    colours = {f"colour={c}": 1.0 * (X.colour.fillna("?") == c) for c in X.colour.fillna("?")}
    colours["colour=red"] *= 2
    expected = pd.DataFrame({"weight / height ** 2": BMI, **colours, "height": X.height / 2})
    pd.testing.assert_frame_equal(model.transform(X), expected, check_column_type=False)


def test_other_operators_count_as_a_mean_and_a_users_difference_as_absolute():
    plain = KMeanClassifier(distance="mean(height, mean(3 * weight, smokes))").fit(X, Y)
    other = KMeanClassifier(
        distance="min(height, geometric(3 * weight, not(smokes)))",
        differences={"height": Difference("({a} - {b}) ** 2")},
    )
    assert_array_equal(other.fit_transform(X, Y), plain.transform(X))


def test_codes_with_the_leaf_mismatch_are_categories():
    codes = np.array([[10.0], [2.5], [np.nan], [10], [2.5], [np.nan]])
    model = KMeanClassifier(distance="x0", differences={0: MISMATCH}).fit(codes, [0, 1] * 3)
    assert model.get_feature_names_out(["zip"]).tolist() == ["zip=2.5", "zip=10", "zip=?"]
    assert_allclose(between(model, codes, codes, "mean"), model.pairwise(codes))


@pytest.mark.parametrize(("mean", "power"), [("mean", 1), ("rms", 2)])
def test_an_unseen_category_keeps_the_order_of_the_training_rows(mean, power):
    model = KMeanClassifier(distance=f"{mean}(height, colour)").fit(X, Y)
    pink = NEW.assign(colour="pink")
    assert_allclose(model.pairwise(pink, X) ** power - between(model, pink, X, mean) ** power, 0.25)


@pytest.mark.parametrize(("mean", "power"), [("mean", 1), ("rms", 2)])
def test_a_missing_number_is_on_average_as_far_as_the_model_has_it(mean, power):
    holes, weights = X.assign(weight=X.weight.mask(X.index < 9)), 1 + np.arange(90) % 3
    model = KMeanClassifier(distance=f"{mean}(2 * [weight / height], weight)")
    model.fit(holes, Y, sample_weight=weights)
    names = ["weight / height", "(weight / height)=?", "weight", "weight=?"]
    assert model.get_feature_names_out().tolist() == names
    found = between(model, holes[:1], holes, mean)[0]
    assert not found[:9].any()
    average = np.average(found[9:] ** power, weights=weights[9:])
    assert average == pytest.approx(model.pairwise(holes[:1], holes[9:10]).item() ** power)


def test_a_number_that_was_never_missing_becomes_the_mean():
    model = KMeanClassifier(distance="weight").fit(X, Y)
    assert_allclose(model.transform(NEW.assign(weight=np.nan)), np.full((20, 1), X.weight.mean()))


def test_a_column_with_no_known_number_is_finite():
    model = KMeanClassifier(distance="mean(weight, height)").fit(X.assign(weight=np.nan), Y)
    assert np.isfinite(model.transform(pd.concat([NEW, NEW.assign(weight=np.nan)]))).all()


def test_names_are_distinct_and_follow_those_given():
    model = KMeanClassifier(distance="mean(x0, [x0], [x0 / x1])").fit(X.to_numpy(), Y)
    assert model.get_feature_names_out().tolist() == ["x0", "x0'", "x0 / x1"]
    assert model.get_feature_names_out(["a", "b c", "d", "e"])[2] == 'a / "b c"'


@pytest.mark.parametrize(
    ("tree", "last", "y"),
    [
        (DistanceTreeClassifier(**QUICK), LogisticRegression(), Y),
        (DistanceTreeRegressor(**QUICK), LinearRegression(), BMI),
    ],
    ids=["classifier", "regressor"],
)
def test_a_tree_feeds_a_pipeline(tree, last, y):
    holes = X.assign(height=X.height.mask(X.index % 15 == 0))
    pipeline = clone(make_pipeline(tree, last).set_output(transform="pandas")).fit(holes, y)
    assert pipeline.score(holes, y) > 0.75
    names = pipeline[:-1].get_feature_names_out()
    assert_array_equal(pipeline[-1].feature_names_in_, names)
    assert pipeline[0].select(1).transform(holes).shape[1] < len(names)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names_and_containers(check):
    least = {"search": "gp", "k": 3, "population_size": 2, "generations": 0, "random_state": 0}
    for model in DistanceTreeClassifier(**least), DistanceTreeRegressor(**least), KMeanClassifier():
        check(type(model).__name__, model)
