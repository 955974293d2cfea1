"""`explain(row)`: its neighbours, and its parts against plain arithmetic."""

import pickle
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Operator,
    PrototypeClassifier,
    RegionalClassifier,
    WeightedKNNClassifier,
    load,
    read_table,
    save,
)
from evoknn.cli import main
from evoknn.distance import Distance, Feature
from evoknn.estimators.base import stored_table

QUICK = {"generations": 1, "population_size": 4, "random_state": 0}
close = partial(pytest.approx, abs=1e-9)


def patients(count, seed):
    """A mixed table with gaps, a class and a number."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 80, count).astype(float),
            "weight": rng.normal(75, 12, count).round(1),
            "height": rng.normal(1.7, 0.1, count).round(2),
            "ward": rng.choice(["north", "south", "east"], count),
        }
    )
    risk = X.age / 15 + X.weight / X.height**2 / 5 + (X.ward == "east") + rng.normal(0, 0.3, count)
    X.loc[::7, "age"], X.loc[::11, "ward"] = np.nan, None
    return X, pd.qcut(risk, 3, ["low", "mid", "high"]).astype(str), risk


X, Y, RISK = patients(120, 0)
NEW = patients(8, 1)[0].assign(ward=["unheard of", *X.ward[:7]])
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(X))
MODELS = {
    "fixed": KMeanClassifier,
    "tree": partial(DistanceTreeClassifier, **QUICK),
    "per class": partial(DistanceTreeClassifier.thesis, search="gp", **QUICK),
    "weights": partial(WeightedKNNClassifier, **QUICK),
    "forest": partial(DistanceForestClassifier, n_estimators=3, **QUICK),
    "regions": lambda: RegionalClassifier(DistanceTreeClassifier(**QUICK)),
    "prototypes": partial(PrototypeClassifier, prototypes=2, max_size=4, **QUICK),
    "regressor": partial(DistanceTreeRegressor, **QUICK),
    "regression forest": partial(DistanceForestRegressor, n_estimators=3, **QUICK),
}


@pytest.fixture(scope="module")
def fitted():
    class Fitted(dict):
        def __missing__(self, name):
            y = RISK if name.startswith("regress") else Y
            return self.setdefault(name, MODELS[name]().fit(X, y, sample_weight=WEIGHTS))

    return Fitted()


def side(why, name):
    return why.neighbours[why.neighbours.side == name]


def parts(why):
    return why.leaves.part.to_dict()


def of_two(formula, near, far, **options):
    """The explanation of the origin, between one row of each class."""
    model = KMeanClassifier(1, distance=formula, **options).fit([near, far], ["near", "far"])
    why = model.explain([0] * len(near))
    assert why.prediction == "near"
    return why


# Every kind of model


@pytest.mark.parametrize("name", MODELS)
def test_it_tells_the_models_own_answer_and_its_parts_add_up(name, fitted):
    model = fitted[name]
    for at, prediction in enumerate(model.predict(NEW)):
        why = model.explain(NEW.iloc[at])
        near, far = why.distances
        assert why.lead - why.other_parts.get("strengths", 0) == close(far - near)
        assert side(why, "near").share @ side(why, "near").distance == close(near)
        assert why.neighbours.groupby("side").share.sum().to_numpy() == close(1)
        assert why.leaves.part.abs().is_monotonic_decreasing
        if name.startswith("regress"):
            assert (why.prediction, why.rival, why.other_parts) == (close(prediction), None, {})
            continue
        proba = dict(zip(model.classes_, model.predict_proba(NEW[at : at + 1])[0], strict=True))
        assert (why.prediction, why.probabilities.to_dict()) == (prediction, proba)
        assert proba[why.rival] == sorted(proba.values())[-2]
        assert set(side(why, "near").target) == {prediction}
        assert set(side(why, "far").target) == {why.rival}


@pytest.mark.parametrize("name", [name for name in MODELS if name != "prototypes"])
def test_neighbours_are_named_by_their_places_in_the_users_table(name, fitted):
    why = fitted[name].explain(NEW.iloc[1])
    rows, y = why.neighbours.index, RISK if name.startswith("regress") else Y
    assert WEIGHTS[rows].all()
    assert why.neighbours.target.tolist() == y[rows].tolist()
    columns = [column for column in X if column in why.values]
    assert columns
    shown, given = why.values[columns], X.loc[rows, columns]
    assert ((shown == given) | (shown.isna() & given.isna())).all(axis=None)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_explains_alike(name, fitted, tmp_path):
    save(fitted[name], tmp_path / "model.json")
    why, again = (m.explain(NEW.iloc[0]) for m in (fitted[name], load(tmp_path / "model.json")))
    assert str(pickle.loads(pickle.dumps(again))) == str(why)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_a_blank_or_wild_row_has_finite_parts(name, value, fitted):
    why = fitted[name].explain({"age": value, "weight": value, "height": value, "ward": None})
    assert np.isfinite([why.lead, *why.distances, *why.neighbours.share]).all()
    assert "nan" not in str(why) + why._repr_html_()


@pytest.mark.parametrize("name", ["fixed", "tree", "gp", "weights", "forest", "regions"])
def test_a_released_classifier_explains(name):
    model = load(Path(__file__).parent / "models_v1" / f"{name}.json")
    why = model.explain(row := stored_table(model)[:1])
    assert why.prediction == model.predict(row)[0]
    assert why.lead == close(why.distances[1] - why.distances[0])


# The parts


@given(
    reference.shapes(3),
    reference.shapes(3),
    st.sampled_from("sfd"),
    st.integers(1, 4),
    st.randoms(),
)
def test_for_any_tree_the_parts_add_up_to_the_lead(first, second, kinship, k, random):
    """The classes have the same tree, or one but for a factor, or different ones."""
    trees = [first, {"s": first, "f": ("*", 0.5, first), "d": second}[kinship]]
    rng = np.random.default_rng(random.getrandbits(32))
    table, y = rng.integers(0, 4, (17, 3)).astype(float), np.arange(16) % 2
    table[1:, 2] = 1  # so the neighbours never differ in this column
    model = KMeanClassifier(k, distance=list(map(reference.formula, trees)), rule="mean")
    why = model.fit(table[1:], y).explain(table[0])
    means = [
        np.sort(reference.distances(tree, table[:1], table[1:][y == code])[0])[:k].mean()
        for code, tree in enumerate(trees)
    ]
    assert why.distances == close(sorted(means))
    assert why.leaves.part.sum() + why.other_parts.get("formulas", 0) == close(np.ptp(means))
    if kinship == "s":
        assert (why.other_parts, parts(why).get("x2", 0)) == ({}, 0)


@pytest.mark.parametrize("engine", ["numexpr", "auto"])
@pytest.mark.parametrize("rule", ["density", "mean"])
def test_a_weighted_mean_is_shared_out_as_by_hand(rule, engine):
    """With weights, ties, categories, missing values, an indicator and a bracket."""
    formula = 'mean(0.1 * age, 2 * mean(ward, "ward=east"), 0.3 * [round(weight / height ** 2)])'
    whole = Operator("round", "floor({0} + 0.5)", takes=[Feature], returns=Feature)
    table = X.assign(age=X.age.round(-1))
    model = KMeanClassifier(5, distance=formula, rule=rule, operators=[whole], engine=engine)
    model.fit(table, Y, sample_weight=WEIGHTS)
    # The density rule's k counts rows of the mean weight.
    known, k = table.age.notna(), 5 * (WEIGHTS[WEIGHTS > 0].mean() if rule == "density" else 1)
    gap = np.sqrt(2 * np.cov(table.age[known], aweights=WEIGHTS[known], ddof=0))
    for _, row in NEW.assign(age=NEW.age.round(-1)).iterrows():
        both_missing = table.age.isna() & pd.isna(row.age)
        mass = np.floor(table.weight / table.height**2 + 0.5)
        terms = pd.DataFrame(
            {
                "age": 0.1 * (table.age - row.age).abs().fillna(gap * ~both_missing),
                "ward": table.ward.fillna("?") != ("?" if pd.isna(row.ward) else row.ward),
                "ward=east": (table.ward == "east") != (row.ward == "east"),
                "[round(weight / height ** 2)]": 0.3
                * (mass - np.floor(row.weight / row.height**2 + 0.5)).abs(),
            }
        )
        terms, why, means = terms.astype(float) / 3, model.explain(row), []
        for name, label in ("near", why.prediction), ("far", why.rival):
            counts = pd.Series(WEIGHTS * (label == Y))
            level = terms.sum(axis=1).round(9)
            tied = counts.groupby(level).sum()
            places = np.clip(k - (tied.cumsum() - tied), 0, tied)
            shares = (counts * level.map(places / tied) / k).fillna(0)
            assert side(why, name).share.to_dict() == close(shares[shares > 0].to_dict())
            means.append(shares @ terms)
        assert parts(why) == close((means[1] - means[0]).to_dict())


def test_a_root_mean_square_is_shared_out_by_the_changes_in_squares():
    why = of_two("rms(x0, x1, 2 * x2)", [1, 5, 2], [9, 5, 1])
    lead = np.sqrt(110 / 3) - np.sqrt(42 / 3)
    assert parts(why) == close({"x0": lead * 80 / 68, "x1": 0, "x2": lead * -12 / 68})


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("max(x0, x1)", max),
        ("min(x0, x1)", min),
        ("geometric(x0, x1)", lambda a, b: np.sqrt(a * b)),
        ("harmonic(x0, x1)", lambda a, b: 2 * a * b / (a + b)),
        ("soft_or(x0, x1)", lambda a, b: a * b / (a + b + 1)),
        ("mean(cap(x0, 2), not(x1))", lambda a, b: (min(a, 2) + 1 / (1 + b)) / 2),
    ],
)
@pytest.mark.parametrize("near", [(1, 4), (0, 3), (1, 3)])
def test_two_children_get_their_shapley_values(formula, function, near):
    soft_or = Operator("soft_or", "{0} * {1} / ({0} + {1} + 1)")
    cap = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)})
    why, ((a, b), (c, d)) = of_two(formula, near, (7, 3), operators=[soft_or, cap]), (near, (7, 3))
    assert parts(why) == close(
        {
            "x0": (function(c, b) - function(a, b) + function(c, d) - function(a, d)) / 2,
            "x1": (function(a, d) - function(a, b) + function(c, d) - function(c, b)) / 2,
        }
    )


def test_what_several_children_do_only_together_is_shared():
    why = of_two("min(x0, x1, x2, x3)", [1, 1, 1, 8], [4, 4, 4, 8])
    assert parts(why) == close({"x0": 1, "x1": 1, "x2": 1, "x3": 0})


def test_a_leaf_that_flips_a_users_switch_gets_the_credit():
    wide = Operator("wide", "{0} > 1", returns=bool)
    pick = Operator("pick", "where({0}, {1}, {2})", takes=[bool, Distance, Distance])
    why = of_two("pick(wide(x0), x1, x2)", [0, 9, 2], [5, 9, 2], operators=[wide, pick])
    assert parts(why) == close({"x0": 7, "x1": 0, "x2": 0})


def test_a_users_difference_is_measured_from_the_row():
    above = Difference("maximum({b} - {a}, 0)")
    why = of_two("mean(x0, x1, x1)", [-8, 1], [6, 4], differences={0: above})
    assert parts(why) == close({"x0": 2, "x1": 2})


def test_a_factor_on_a_class_is_no_leafs_part():
    why = of_two({"near": "mean(x0, x1)", "far": "3 * mean(x0, x1)"}, [2, 4], [2, 6])
    assert (parts(why), why.other_parts) == (close({"x0": 0, "x1": 2}), close({"formulas": 7}))


def test_different_formulas_are_each_shared_out_whole():
    why = of_two({"near": "mean(x0, x1)", "far": "rms(x1, x2)"}, [2, 4, 50], [60, 1, 7])
    assert (parts(why), why.other_parts) == (close({"x0": -1, "x1": 0.1 - 2, "x2": 4.9}), {})
    why = of_two({"near": "x0", "far": "not(x1)"}, [0.1, 9], [9, 1])
    assert (parts(why), why.other_parts) == (close({"x0": -0.1, "x1": -0.5}), {"formulas": 1})


def test_the_order_of_rows_changes_nothing_and_a_weight_is_a_count():
    rng = np.random.default_rng(0)
    table, y, counts = rng.integers(0, 3, (40, 3)), np.arange(40) % 2, rng.integers(0, 4, 40)
    rows = rng.permutation(np.arange(40).repeat(counts))
    model = partial(KMeanClassifier, 7, distance="max(x0, rms(x1, x2))")
    weighted = model().fit(table, y, sample_weight=counts).explain([1, 1, 0])
    repeated = model().fit(table[rows], y[rows]).explain([1, 1, 0])
    assert (parts(repeated), repeated.notes) == (close(parts(weighted)), weighted.notes)
    shares = repeated.neighbours.share.groupby(rows[repeated.neighbours.index]).sum()
    assert shares.to_dict() == close(weighted.neighbours.share.to_dict())


# The rules


def test_it_says_when_tied_rows_outvote_the_nearer_class():
    model = KMeanClassifier(3).fit([[0], [1], [1]], list("aab"), sample_weight=[1, 4, 93])
    why = model.explain([0])
    assert (why.prediction, why.lead) == ("b", close(-1 / 3))
    # Of 98 rows and the rule's own 2, there are 90 and 2 for which k has no room.
    kept = 1 - model.model_.rule.doubt
    assert why.notes == (
        f"A count of the nearest rows gives {0.9 * kept:.1%} to b and {0.02 * kept:.1%} to a.",
    )


def test_a_vote_shows_the_winners_voters_and_as_many_of_the_nearest_rival():
    table = [[1], [2], [3], [4], [30], [40], [50], [7], [8], [9], [5]]
    model = KMeanClassifier(3, rule="vote").fit(table, list("aaaabbbccca"))
    why = model.explain([0])
    assert (why.rival, why.neighbours.index.tolist()) == ("c", [0, 1, 2, 7, 8, 9])
    why = model.explain([6.4])
    assert why.neighbours.index.tolist() == [7, 8, 10, 3]
    assert why.notes == ("A count of the nearest rows gives 66.7% to c and 33.3% to a.",)


def test_a_broken_tie_is_told():
    why = KMeanClassifier(1).fit([[0], [2]], [0, 1]).explain([1])
    assert str(why).startswith("Predicts class 0 (50.0%), ahead of class 1 (50.0%).")
    assert why.notes == ("The two classes are equally probable, so a tie was broken.",)


def test_a_prototype_models_lead_is_its_log_odds(fitted):
    model = fitted["prototypes"]
    for at, proba in enumerate(np.sort(model.predict_proba(NEW))):
        why = model.explain(NEW.iloc[at])
        assert why.lead == close(np.log(proba[-1] / proba[-2]))
        assert list(why.other_parts) == ["strengths"]
        shown = model.prototypes_.iloc[why.neighbours.index]
        assert shown["class"].tolist() == why.neighbours.target.tolist()
        pulls = shown.strength * np.exp(-why.neighbours.distance.to_numpy())
        shares = pulls / pulls.groupby(shown["class"]).transform("sum")
        assert_allclose(why.neighbours.share, shares)


def test_a_prototype_model_tells_what_it_takes_a_missing_value_for(fitted):
    model = fitted["prototypes"]
    name, fill = next(iter(model.fill_values_.items()))
    blank, filled = (model.explain(NEW[1:2].assign(**{name: value})) for value in (np.nan, fill))
    assert blank.notes == (f"{name} is missing, and is taken as {fill:.4g}.",)
    assert_frame_equal(blank.leaves, filled.leaves)


@pytest.mark.parametrize("make", [DistanceTreeRegressor, partial(DistanceForestRegressor, 3)])
def test_a_number_is_the_weighted_mean_of_all_its_tied_neighbours(make):
    table, counts = X[["ward"]].fillna("west"), WEIGHTS * 10
    why = make(**QUICK).fit(table, RISK, sample_weight=counts).explain({"ward": "east"})
    own = pd.Series(counts)[(table.ward == "east") & (counts > 0)]
    assert why.neighbours.share.to_dict() == close((own / own.sum()).to_dict())
    rest = why.prediction - why.neighbours.share @ why.neighbours.target
    if make is DistanceTreeRegressor:
        assert rest == close(0)
        assert why.notes[0].endswith("adds 0.")
    else:  # the ridge draws a kernel a little towards the other rows
        said = why.notes[0].split("and the kernels, add ")[1].rstrip(".").replace("\u2212", "-")
        assert float(said) == pytest.approx(rest, rel=0.01)
        assert abs(rest) < 0.01


def test_a_regressor_sets_its_neighbours_against_all_rows(fitted):
    model = fitted["regressor"]
    why, distances = model.explain(NEW[2:3]), model.pairwise(NEW[2:3], X)[0]
    assert_allclose(why.neighbours.distance, distances[why.neighbours.index])
    assert why.distances[1] == close(np.average(distances, weights=WEIGHTS))
    farther = np.delete(distances, why.neighbours.index)[
        np.delete(WEIGHTS, why.neighbours.index) > 0
    ]
    assert farther.min() >= why.neighbours.distance.max()


def test_a_regressor_of_format_1_takes_the_first_of_tied_rows_as_it_predicts():
    model = DistanceTreeRegressor(k=5, **QUICK).fit(X[["ward"]], RISK)
    model.model_ = replace(model.model_, rule=replace(model.model_.rule, seed=0))
    why = model.explain({"ward": "east"})
    assert len(why.neighbours) == 6
    assert why.prediction == close(why.neighbours.share @ why.neighbours.target)


def test_an_axis_is_shared_out_among_its_columns_as_by_hand():
    table = np.random.default_rng(0).normal(size=(100, 3))
    forest = DistanceForestClassifier(2, **QUICK).fit(table, table[:, :2].sum(axis=1) > table[:, 2])
    member, axis = forest.model_.members[1], forest.axes_[1].loc["axis1"].to_numpy()
    alone = replace(member.distance, trees=[member.distance.pset.parse("axis1")])
    forest.model_ = replace(forest.model_, members=[replace(member, models=[alone], shares=[1])])
    why = forest.explain(row := np.array([1, 0.5, -1]))
    steps = (row - table) * axis / member.reach
    terms = steps * np.sign(steps.sum(axis=1, keepdims=True))
    near, far = (side(why, s).share @ terms[side(why, s).index] for s in ("near", "far"))
    assert why.leaves.part.sort_index().to_numpy() == close(far - near)


def test_a_forest_credits_the_columns_in_its_axes():
    table = (rng := np.random.default_rng(0)).normal(size=(200, 5))
    table[:, [1, 3]] += rng.normal(size=(200, 1))  # so that their difference is a principal axis
    forest = DistanceForestClassifier(3, generations=0, random_state=0)
    forest.fit(table, table[:, 1] > table[:, 3])
    assert "axis" in str(forest.formulas_)
    why = forest.explain([0, 1.5, 0, -1.5, 0])
    parts = why.leaves.part.reindex([f"x{column}" for column in range(5)], fill_value=0)
    assert set(why.leaves.index) <= set(parts.index)
    assert parts[["x1", "x3"]].min() > 5 * parts[["x0", "x2", "x4"]].abs().max()


def test_a_region_is_named_and_one_of_a_single_class_needs_no_neighbours():
    table = np.random.default_rng(0).normal(size=(200, 2))
    model = RegionalClassifier(DistanceTreeClassifier(**QUICK), regions=4)
    model.fit(table, (table[:, 0] > 0.5) & (table[:, 1] > 0))
    found = {why.notes[0]: why for why in map(model.explain, table[::4])}
    for rule, part in model.estimators_.items():
        (why,) = (why for note, why in found.items() if f"where {rule}, " in note)
        assert why.neighbours.empty == (part is False)
    lone = next(why for why in found.values() if why.rival is None)
    assert str(lone).startswith("Predicts False (100.0%).\nThe row lies")
    assert "<table" not in lone._repr_html_()


# Input and output


def test_a_row_may_come_in_any_form(fitted):
    model, row = fitted["fixed"], NEW.iloc[3]
    forms = row, row[::-1], row.to_dict(), row.tolist(), tuple(row), row.to_numpy(), NEW[3:4]
    assert len({str(model.explain(form)) for form in forms}) == 1


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (NEW, r"one row, such as .* not a table of shape \(8, 4\)"),
        (NEW[:0], r"shape \(0, 4\)"),
        (3, "not 3"),
        (NEW.iloc[0].drop("ward"), "yet now missing:\n- ward"),
        (NEW.iloc[0].to_dict() | {"age": "old"}, "'age' must hold numbers"),
        ([1, 2], "takes 4 values, but the row has 2"),
    ],
)
def test_a_bad_row_is_refused(row, reason, fitted):
    with pytest.raises(ValueError, match=reason):
        fitted["fixed"].explain(row)


def test_only_a_fitted_distance_model_explains():
    assert not hasattr(CompositeClassifier(), "explain")
    with pytest.raises(NotFittedError):
        KMeanClassifier().explain([0])


def test_it_prints_as_sentences_and_tables():
    table = pd.DataFrame({"size": [1.0, 2, 8, np.nan], "colour": ["red", "red", "blue", None]})
    model = KMeanClassifier(1, distance="mean(size, 4 * colour)", rule="vote")
    assert str(model.fit(table, list("aabb")).explain({"size": 4.5, "colour": "red"})) == (
        "Predicts a (100.0%), ahead of b (0.0%).\n"
        "The mean distance is 1.25 to a and 3.75 to b.\n"
        "A count of the nearest rows gives 100.0% to a and 0.0% to b.\n\n"
        "leaf    this row    a     b   part\n"
        "colour       red  red  blue  +2.00\n"
        "size         4.5    2     8  +0.50\n"
        "(lead)                       +2.50\n\n"
        "row  class  distance   share  colour  size\n"
        "1        a      1.25  100.0%     red     2\n"
        "2        b      3.75  100.0%    blue     8"
    )


def test_long_tables_are_cut_and_still_add_up():
    table = np.vstack([np.zeros((30, 20)), np.tile(np.arange(1, 21) * 20, (30, 1))])
    why = KMeanClassifier(distance="manhattan").fit(table, [0] * 30 + [1] * 30).explain(table[0])
    lines = [line.split() for line in str(why).splitlines()]
    assert (len(why.leaves), len(why.neighbours)) == (20, 60)
    assert ["(10", "more)", "+55"] in lines
    assert ["(lead)", "+210"] in lines
    assert lines.count(["(25", "more)", "83.3%"]) == 2


def test_users_text_stays_text():
    name, label, value = '<b id="x">a & b</b>', "<script>1</script>", "</td>$x$\x1b[2J\nnext"
    model = KMeanClassifier(1).fit(pd.DataFrame({name: [value, "<i>"]}), [label, "<u>"])
    why, tags, texts = model.explain({name: value}), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(why._repr_html_())
    shown = r"</td>$x$\x1b[2J\nnext"
    assert tags == {"div", "p", "b", "br", "table", "thead", "tbody", "tr", "th", "td"}
    assert {name, label, shown, "<i>", "<u>"} <= set(texts)
    assert shown in str(why)
    assert "\x1b" not in str(why)
    assert (why.prediction, why.leaves.value[name]) == (label, value)


# The command


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(risk=Y).to_csv("old.csv", index=False)
    NEW[1:4].assign(id=["p1", "p\t2", "p3"]).to_csv("new.csv", index=False)


def test_the_command_explains_each_line_by_rows_of_the_training_file(files, capsys):
    assert main(["fit", "old.csv", "--generations", "1", "--quiet", "--out", "m.json"]) == 0
    capsys.readouterr()
    assert main(["predict", "m.json", "new.csv", "--explain", "--copy", "id"]) == 0
    whys = [load("m.json").explain(NEW.iloc[at]) for at in (1, 2, 3)]
    assert capsys.readouterr().out == (
        "== Line 2, id p1\n{}\n\n== Line 3, id p\\t2\n{}\n\n== Line 4, id p3\n{}\n".format(*whys)
    )
    table, y = read_table("old.csv")
    assert whys[0].neighbours.target.tolist() == y[whys[0].neighbours.index].tolist()
    near, label = side(whys[0], "near"), whys[0].prediction
    distances = load("m.json").pairwise(NEW[1:2], table.iloc[near.index], label=label)
    assert_allclose(near.distance, distances[0])


def test_the_command_can_also_give_probabilities_and_write_csv(files, fitted, capsys):
    save(model := fitted["prototypes"], "m.json")
    assert main(["predict", "m.json", "new.csv", "--explain", "--proba", "--out", "p.csv"]) == 0
    assert pd.read_csv("p.csv").prediction.tolist() == model.predict(NEW[1:4]).tolist()
    assert f"p(mid) = {model.predict_proba(NEW)[3, 2]:.4g}\n" in capsys.readouterr().out


def test_the_command_refuses_a_composite(files, capsys):
    composite = Path(__file__).parent / "models_v1" / "composite.json"
    assert main(["predict", str(composite), "new.csv", "--explain"]) == 1
    assert "leave out --explain" in capsys.readouterr().err


# A missing value that chooses the neighbours


def untested(known):
    """Among rows with no `lab`, the well lie far from x = 0. Among the others, they lie near."""
    X = pd.DataFrame({"x": [1.0, 9, 2, 3], "lab": [None, None, *known]})
    return X, ["ill", "well", "well", "ill"]


@pytest.mark.parametrize("rule", ["density", "mean", "vote"])
@pytest.mark.parametrize("known", [(50.0, 90.0), ("high", "low")])
def test_a_gap_that_all_neighbours_share_gets_what_it_adds_to_the_lead(known, rule):
    model = KMeanClassifier(1, distance="mean(x, 100 * lab)", rule=rule).fit(*untested(known))
    why = model.explain({"x": 0, "lab": np.nan})
    assert why.neighbours.index.tolist() == [0, 1]
    assert parts(why) == close({"lab": (9 - 2) / 2, "x": (2 - 1) / 2})
    assert why.notes[-1].startswith("lab is missing here and in all these neighbours.")


def test_of_two_shared_gaps_the_one_that_keeps_rows_away_gets_the_part():
    X, y = untested((50.0, 90.0))
    X["other"] = [np.nan, np.nan, np.nan, 7]
    model = KMeanClassifier(1, distance="mean(x, 100 * lab, 100 * other)").fit(X, y)
    why = model.explain({"x": 0, "lab": np.nan, "other": np.nan})
    assert parts(why) == close({"lab": (9 - 2) / 3, "x": (2 - 1) / 3, "other": 0})


def test_a_gap_that_decides_by_a_count_of_tied_rows_is_told():
    table = pd.DataFrame({"lab": [np.nan] * 12 + list(range(8))})
    model = KMeanClassifier(2).fit(table, ["ill"] * 10 + ["well"] * 10)
    why = model.explain({"lab": np.nan})
    assert (why.prediction, why.lead) == ("ill", 0)
    assert why.notes[0].startswith("A count of the nearest rows gives")
    assert why.notes[1].startswith("lab is missing here and in all these neighbours.")


@pytest.mark.parametrize("is_number", [True, False])
@pytest.mark.parametrize(
    "name", ["fixed", "kernel", "tree", "forest", "regressor", "regression forest"]
)
def test_every_model_credits_a_column_whose_gaps_tell_the_target(name, is_number):
    rng = np.random.default_rng(0)
    is_gap, table = (
        rng.random(200) < 0.4,
        pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"]),
    )
    table["lab"] = pd.Series(rng.normal(size=200) if is_number else rng.choice(list("uv"), 200))
    table["lab"] = table["lab"].mask(is_gap)
    # With a smaller k both classes' neighbours would all share the gap, and there would be no lead.
    own_models = {
        "kernel": partial(KMeanClassifier, rule="kernel"),
        "tree": partial(MODELS["tree"], k=13),
    }
    model = (MODELS | own_models)[name]().fit(table, is_gap ^ (rng.random(200) < 0.15))
    whys = [model.explain(row) for _, row in table[is_gap][:12].iterrows()]
    own = [why.leaves.part.filter(like="lab").sum() for why in whys if why.lead > 1e-9]
    assert all(own)
    assert sum(own) > 0
    assert [why.lead for why in whys] == close(
        [why.distances[1] - why.distances[0] for why in whys]
    )
