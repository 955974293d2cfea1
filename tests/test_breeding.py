"""The default search: what it finds, what it leaves alone, and how short it keeps a formula."""

import re
from functools import partial

import ablation
import numpy as np
import pandas as pd
import pytest
import synthetic
from numpy.testing import assert_allclose
from sklearn.base import clone

from evoknn import DistanceTreeClassifier, DistanceTreeRegressor, KMeanClassifier, Operator
from evoknn.cli import main
from evoknn.distance import (
    FEATURE_OPERATORS,
    POWER_MEANS,
    WEIGHT,
    DistanceSet,
    Feature,
    KMeanFitness,
)
from evoknn.distance.operators import MEAN
from evoknn.distance.rules import Density
from evoknn.expression.feature_algebra import simplify_feature
from evoknn.expression.features import compute
from evoknn.learning.breeding import Breeding
from evoknn.learning.fit import Recipe, objective_of
from evoknn.learning.formula import Formula
from evoknn.learning.tuning import slopes_of
from evoknn.training import TrainingSet

tree = partial(DistanceTreeClassifier, random_state=0)
USUAL = [*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS]


def table(value, seed=0, columns=6):
    """400 rows to learn from and 400 to test on, with the value and whether it is a high one."""
    X, values = synthetic.planted(synthetic.Law(value, ()), seed, 800, columns)
    return X, values, values > np.median(values)


def mentions(model):
    return re.findall(r"x\d+", next(iter(model.formulas_.values())))


def test_most_planted_laws_are_printed_and_predicted():
    found, gains = [], []
    for law in synthetic.LAWS:
        X, _, y = table(law.value)
        model, start = (tree(generations=g).fit(X[:400], y[:400]) for g in (None, 0))
        found.append(synthetic.is_found(law, model.set_output(transform="pandas").transform(X), X))
        gains.append(model.score(X[400:], y[400:]) - start.score(X[400:], y[400:]))
    assert sum(found) >= 4
    assert np.mean(gains) > 0.02


def test_the_regressor_finds_a_product_of_powers():
    X, values, _ = table(synthetic.LAWS[2].value)
    model = DistanceTreeRegressor(random_state=0).fit(X[:400], values[:400])
    assert model.score(X[400:], values[400:]) > 0.99
    # A plane can read the law from two leaves as well as from one, so a power may stand apart.
    assert set(re.findall(r"x\d+", model.formulas_)) == {"x0", "x1", "x2"}
    assert re.search(r"\[.*(x0 [*/] x1|x1 [*/] x0).*\]", model.formulas_)


def test_noise_seldom_earns_a_feature():
    rng = np.random.default_rng(0)
    fits = (tree().fit(rng.uniform(1, 4, (200, 6)), rng.integers(0, 2, 200)) for _ in range(8))
    assert sum("[" in model.formulas_[0] for model in fits) <= 1


def test_a_patients_visits_do_not_pass_for_independent_evidence():
    rng, patients = np.random.default_rng(0), np.arange(400) // 10
    kept = 0
    for _ in range(4):
        X = rng.uniform(1, 5, (40, 5))[patients] + rng.uniform(0, 0.01, (400, 5))
        y = rng.integers(0, 2, 40)[patients]
        kept += "[" in tree().fit(X, y, groups=patients).formulas_[0]
        assert 400 / TrainingSet.of_classes(X, y, patients).effective_size == pytest.approx(
            10, abs=0.01
        )
    assert kept <= 1
    unalike = TrainingSet.of_classes(rng.random((400, 5)), y, patients)
    assert 400 / unalike.effective_size == pytest.approx(1, abs=0.3)
    one_alike = TrainingSet.of_classes(np.c_[unalike.X, X[:, 0]], y, patients)
    assert 400 / one_alike.effective_size == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("change", [lambda X: -X, lambda X: X.mask(np.eye(*X.shape) == 1, 0)])
def test_a_product_is_found_among_negative_columns_and_despite_a_zero(change):
    X, _, y = table("x0 * x1 / x2 ** 2", columns=4)
    models = [tree(random_state=seed).fit(change(X)[:400], y[:400]) for seed in range(3)]
    assert sum(sorted(mentions(model)) == ["x0", "x1", "x2"] for model in models) >= 2


def test_a_feature_operator_needs_no_guard():
    contrast = Operator(
        "contrast", "({0} - {1}) / ({0} + {1})", takes=[Feature] * 2, returns=Feature
    )
    model = KMeanClassifier(1, distance="[contrast(x0, x1)]", operators=[contrast])
    assert model.fit([[3, 1], [1, 3]], [0, 1]).pairwise([[0, 0]], [[3, 1]]).tolist() == [[0.5]]


def test_a_list_without_feature_operators_gets_no_brackets():
    X, _, y = (part[:400] for part in table("x0 / x1"))
    assert "[" in tree().fit(X, y).formulas_[True]
    assert "[" not in tree(operators=[*POWER_MEANS, WEIGHT]).fit(X, y).formulas_[True]


def test_an_evolved_formula_is_the_model_on_rows_with_gaps_and_far_outside():
    X, _, y = table("sin(x0 * x1)")
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.03)
    model = tree().fit(X[:400], y[:400])
    assert "[" in model.formulas_[True]
    same = KMeanClassifier(model.k_, distance=model.formulas_).fit(X[:400], y[:400])
    new = pd.concat([X[400:], 0 * X[:5], -1e30 * X[:5]])
    assert_allclose(model.predict_proba(new), same.predict_proba(new), equal_nan=False)


def test_a_users_feature_operator_is_found():
    norm = Operator("norm", "hypot({0}, {1})", takes=[Feature, Feature], returns=Feature)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4))).add_prefix("x")
    model = tree(operators=[*USUAL, norm]).fit(X, np.sin(5 * np.hypot(X.x0, X.x1)) > 0)
    assert re.search(r"norm\((x0, x1|x1, x0)\)", model.formulas_[True])


def test_a_users_distance_operator_survives_where_it_helps():
    """Each subject has four readings, of which either the first two or the last two are garbled."""
    soft_or = Operator("soft_or", "{0} * {1} / ({0} + {1} + 1e-12)")
    rng = np.random.default_rng(0)
    subjects = rng.integers(0, 15, 900)
    X = rng.random((15, 4))[subjects] + rng.normal(0, 0.01, (900, 4))
    X = np.where((rng.random((900, 1)) < 0.5) == (np.arange(4) < 2), rng.random(X.shape), X)
    model = tree(operators=[*USUAL, soft_or]).fit(X[:500], subjects[:500] % 2)
    assert "soft_or(" in model.formulas_[0]
    assert model.score(X[500:], subjects[500:] % 2) > 0.95


def test_a_cap_is_tried_on_every_column_at_once():
    cap = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 1)})
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    X = rng.normal(size=(1200, 8)) + 1.5 * y[:, None]
    X = np.where(rng.random(X.shape) < 0.3, rng.normal(0, 20, X.shape), X)
    plain, capped = (
        tree(operators=[*POWER_MEANS, WEIGHT, *own]).fit(X[:600], y[:600]) for own in ([], [cap])
    )
    assert capped.formulas_[0].count("cap(") >= 6
    assert capped.score(X[600:], y[600:]) > plain.score(X[600:], y[600:]) + 0.03


@pytest.mark.parametrize("search", ["refine", "gp"])
@pytest.mark.parametrize("size", [1, 3])
def test_max_size_bounds_the_mentions_of_columns(size, search):
    X, _, y = table("x0 * x1 + x2 * x3")
    model = clone(tree(max_size=size, search=search, per_class=False, generations=3)).fit(
        X[:400], y[:400]
    )
    assert len(mentions(model)) == model.size_ <= size
    assert model.front_["size"].max() <= size


def test_a_short_formula_picks_the_columns_that_matter_among_correlated_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12)) @ (np.eye(12) + 0.2 * rng.normal(size=(12, 12)))
    y = X[:, [1, 4, 7, 9]] / X.std(axis=0)[[1, 4, 7, 9]] @ [3, -2, 1.5, 1] + rng.normal(size=200)
    for columns in {"x1"}, {"x1", "x4", "x7", "x9"}:
        model = DistanceTreeRegressor(max_size=len(columns), random_state=0).fit(1e150 * X, y)
        assert set(re.findall(r"x\d+", model.formulas_)) == columns


def test_max_size_is_not_filled_with_useless_columns():
    X, _, y = table("sin(x0 * x1)", columns=10)
    assert set(mentions(tree(max_size=5).fit(X, y))) == {"x0", "x1"}


def test_the_command_takes_max_size(tmp_path, capsys):
    X, _, y = table("x0 + x1 + x2 + x3")
    X.assign(target=y)[:200].to_csv(tmp_path / "sum.csv", index=False)
    main(["fit", str(tmp_path / "sum.csv"), "--max-size", "2", "--quiet"])
    out = capsys.readouterr().out
    assert len(re.findall(r"x\d", out[out.index("Distance to") : out.index("Most important")])) == 2
    assert "(95% interval)" in out


def test_the_front_has_the_searchs_own_scores_and_the_winner():
    X, _, y = table("x0 * x1 / x2 ** 2")
    model = tree(cv="loo").fit(X[:300], y[:300])
    front, pset = model.front_, DistanceSet(X.columns)
    assert {1, model.size_} <= set(front["size"])
    assert model.select(model.size_).formulas_ == model.formulas_
    for row in front.itertuples():
        fitness = KMeanFitness(X[:300], y[:300], pset, k=row.k, cv="loo", scoring=None)
        trees = list(map(pset.parse, row.formulas.values()))
        assert fitness(trees) == pytest.approx((row.score,), abs=1e-4)


@pytest.fixture
def objective():
    X, _, y = table("sin(x0 * x1)", columns=4)
    learner = Breeding(DistanceSet(4, operators=USUAL), Density())
    recipe = Recipe(learner.rule, learner, spread=None)
    return objective_of(TrainingSet.of_classes(X.to_numpy(), y), recipe, seed=0)


def test_screening_ranks_terms_as_a_scan_does(objective):
    mean = Formula.of_columns(MEAN, objective.pset, range(2), 2, Density(k=5))
    terms = [objective.pset.parse(term) for term in ("[x0 * x1]", "[x0 + x1]", "[x0 - x1]", "x2")]
    slopes = slopes_of(objective, mean)
    predicted = slopes.score_test(np.column_stack(list(map(slopes.differences, terms))))
    gains = [objective.loss(mean) - objective.loss(mean.with_term(term, 0.5)) for term in terms]
    assert (predicted > 2).tolist() == [gain > 0 for gain in gains] == [True, True, False, False]
    assert predicted.argmax() == np.argmax(gains)


def test_adding_a_term_and_dropping_it_earns_nothing(objective):
    formula = Formula.of_columns(MEAN, objective.pset, range(2), 2, Density(k=5))
    before = objective.nats(formula)
    for _ in range(20):
        longer = formula.with_term(objective.pset.parse("x2"), 1)
        assert objective.nats(longer) > before
        formula = longer.only([0, 1])
        assert objective.nats(formula) == before


@pytest.mark.parametrize(
    ("feature", "simple"),
    [
        ("x0 * x1 / x0", "x1"),
        ("x1 + x0 + x1 - 2 * 3", "x0 + 2 * x1 - 6"),
        ("(x0 * x1) ** 2 / x1", "x0 ** 2 * x1"),
        ("abs(abs(x0 - x1))", "abs(x0 - x1)"),
        ("sqrt(x0 ** 2)", "sqrt(x0 ** 2)"),
        ("min(x1, x0, x1)", "min(x0, x1)"),
    ],
)
def test_features_are_simplified(feature, simple):
    pset = DistanceSet(2)
    bracket, *nodes = pset.parse(f"[{feature}]")
    assert pset.format([bracket, *simplify_feature(nodes)]) == f"[{simple}]"


def test_simplifying_keeps_a_random_features_values():
    rng, pset = np.random.default_rng(0), DistanceSet(3)
    forms = "({} + {})", "({} - {})", "({} * {})", "({} / (abs({}) + 1))", "max({}, {})", "abs({})"

    def draw(depth):
        if not depth:
            return rng.choice(["x0", "x1", "x2", "x0", "2", "0.5"])
        return rng.choice([*forms, "({}) ** 2"]).format(draw(depth - 1), draw(depth - 1))

    columns = rng.uniform(1, 2, (3, 20))
    for _ in range(100):
        text = f"x2 + {draw(3)}"
        expected = eval(text, {"max": np.maximum} | {f"x{i}": c for i, c in enumerate(columns)})
        found = compute(simplify_feature(pset.parse(f"[{text}]")[1:]), columns)
        assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())  # three digits


def test_the_ablation_sets_the_search_beside_its_start(capsys, monkeypatch):
    monkeypatch.setattr(synthetic, "LAWS", synthetic.LAWS[3:4])
    options = ["--seeds", "0", "--folds", "1", "--jobs", "1"]
    ablation.main(["laws", *options, "--methods", "start alone", "no cuts"])
    start, evolved = re.search(r"^score +(\S+) +(\S+)$", capsys.readouterr().out, re.M).groups()
    assert float(start) < 0.97 < float(evolved)
    assert ablation.overlap([{1, 2}, {2, 3}, {1, 2}]) == pytest.approx((1 / 3 + 1 + 1 / 3) / 3)


def test_a_constant_category_with_fractional_weights_has_no_spread():
    X = pd.DataFrame({"site": ["north"] * 60, "x": np.arange(60.0)})
    for seed in range(5):
        weights = np.random.default_rng(seed).uniform(0.5, 2, 60)
        model = tree(generations=0).fit(X, X.x > 30, sample_weight=weights)  # NumPy would warn
        assert "site" not in model.formulas_[True]
