"""Signals, places, cycles and vectors: their distances, and every model on them."""

import gc
import math
import pickle
import random
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from deap import gp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GroupKFold, cross_val_score

import evoknn
from evoknn import (
    CompositeClassifier,
    Cycle,
    Difference,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Measure,
    Place,
    PrototypeClassifier,
    RegionalClassifier,
    Signal,
    Step,
    Vector,
    WeightedKNNClassifier,
)
from evoknn.cache import Cache
from evoknn.columns import SIGNAL_OPERATORS, paths
from evoknn.distance import POWER_MEANS, WEIGHT, arrays
from evoknn.distance.algebra import leaf_weights
from evoknn.expression import FormulaError, TreeVariation
from evoknn.storage import ModelFileError


def dtw(a, b, band):
    """By the definition, one cell at a time."""
    least = {(-1, -1): 0}
    for i, j in product(range(len(a)), repeat=2):
        if abs(i - j) <= math.floor(round(band * len(a), 6)):
            before = [least.get(c, math.inf) for c in [(i - 1, j), (i, j - 1), (i - 1, j - 1)]]
            least[i, j] = (a[i] - b[j]) ** 2 + min(before)
    return math.sqrt(least[len(a) - 1, len(a) - 1])


def distances(formula, A, B=None, **options):
    model = KMeanClassifier(1, distance=formula, **options).fit(A, np.arange(len(A)) % 2)
    return model.pairwise(A if B is None else B, A)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def hums(rows, seed=0, length=48):
    """Waves of any phase and loudness, and their frequencies."""
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.uniform(2, 8, (rows, 1)), rng.random((rows, 1))
    waves = np.sin(2 * np.pi * (frequencies * np.arange(length) / length + phases))
    waves = waves * rng.uniform(0.5, 2, (rows, 1)) + 0.2 * rng.normal(size=waves.shape)
    return waves[:, None], frequencies[:, 0]


def ward(rows, seed=0):
    """A label that needs both a signal's frequency and the hour, beside columns of no use."""
    (waves, frequencies), rng = hums(rows, seed), np.random.default_rng([seed, 1])
    X = pd.DataFrame(waves[:, 0]).add_prefix("t")
    X = X.assign(hour=rng.uniform(0, 24, rows), age=rng.normal(size=rows))
    X = X.assign(site=rng.choice(list("abc"), rows), drift=list(noise(rows, 20, seed=seed + 9)))
    X = X.assign(lat=rng.uniform(40, 60, rows), lon=rng.uniform(-9, 9, rows))
    X = X.assign(e0=rng.normal(size=rows), e1=rng.normal(size=rows), e2=rng.normal(size=rows))
    return X, ((frequencies > 4) & ((X["hour"] > 19) | (X["hour"] < 9))).to_numpy()


WARD = {
    "hum": Signal("t*"),
    "hour": Cycle("hour", period=24),
    "where": Place("lat", "lon"),
    "topic": Vector("e*"),
}


@pytest.fixture(params=["fused", "numexpr"])
def either_engine(request, monkeypatch):
    monkeypatch.setattr(paths, "choose_engine", lambda _: request.param)


# Measures and steps


@pytest.mark.parametrize("band", [0, 0.1, 0.3, 1])
@pytest.mark.parametrize(("rows", "others", "length"), [(19, 5, 10), (3, 35, 7), (2, 1, 1)])
def test_dtw_follows_its_definition(band, rows, others, length, either_engine):
    A, B = noise(rows, 1, length), noise(others, 1, length, seed=1)
    for queries in A, B:
        expected = [[dtw(b[0], a[0], band) for a in A] for b in queries]
        assert_allclose(distances(f"dtw(x0, {band})", A, queries), expected, rtol=1e-12)


@pytest.mark.parametrize("formula", ["dtw(x0, 0.2)", "manhattan(x0)", "euclidean(diff(x0))"])
def test_without_numba_the_distances_are_the_same_to_the_last_bit(formula, monkeypatch):
    A, B = noise(37, 1, 33), noise(21, 1, 33, seed=1)
    fused = distances(formula, A, B)
    monkeypatch.setattr(paths, "choose_engine", lambda _: "numexpr")
    assert_array_equal(distances(formula, A, B), fused)


@pytest.mark.parametrize("band", [0, 0.2, 1])
def test_the_warping_path_costs_the_distance(band):
    a, b = noise(2, 15)
    path = paths.warping_path(a, b, band)
    assert path[[0, -1]].tolist() == [[0, 0], [14, 14]]
    assert set(map(tuple, np.diff(path, axis=0).tolist())) <= {(0, 1), (1, 0), (1, 1)}
    assert np.linalg.norm(a[path[:, 0]] - b[path[:, 1]]) == pytest.approx(dtw(a, b, band))


def standard(s):
    return (s - s.mean()) / s.std()


STEPS = {
    "x0": lambda s: s,
    "diff(x0)": lambda s: s[1:] - s[:-1],
    "smooth(x0, 3)": lambda s: np.convolve(s, np.ones(3) / 3, "valid"),
    "smooth(x0, 99)": lambda s: [s.mean()],
    "resample(x0, 5)": lambda s: s.repeat(5).reshape(5, -1).mean(axis=1),
    "resample(x0, 23)": lambda s: np.interp(np.arange(23) / 2, np.arange(12), s),
    "window(x0, 0.25, 0.5)": lambda s: s[3:9],
    "window(x0, 1, 0.01)": lambda s: s[-1:],
    "abs(standard(x0))": lambda s: abs(standard(s)),
    "sort(x0, 2)": lambda s: [*sorted(s[:6]), *sorted(s[6:])],
    "sort(x0, 32)": lambda s: s,
    "spectrum(x0)": lambda s: [
        (abs(s @ np.exp(-2j * np.pi * f * np.arange(12) / 12)) / 12**0.5) ** 0.5 for f in range(7)
    ],
    "autocorrelation(x0)": lambda s: np.correlate(standard(s), standard(s), "full")[11:18] / 12,
}


@pytest.mark.parametrize("steps", STEPS)
def test_a_step_follows_its_definition(steps):
    A = noise(6, 1, 12)
    seen = [STEPS[steps](signal) for signal in A[:, 0]]
    assert_allclose(distances(f"manhattan({steps})", A), cdist(seen, seen, "cityblock"), atol=1e-9)


def test_a_constant_signal_has_no_shape():
    A = np.array([[[0.1] * 7], [[1e9 + 0.3] * 7]])
    for steps in "standard(x0)", "autocorrelation(x0)":
        assert not distances(f"euclidean({steps})", A).any()


def test_a_place_is_at_the_great_circles_kilometres():
    places = np.array([[0, 179.5], [0, -179.5], [90, 0], [90, 77], [-33.9, 151.2], [0, -0.5]])
    expected = 6371.0088 * haversine_distances(np.radians(places))
    assert_allclose(distances("at", places, columns={"at": Place(0, 1)}), expected, atol=1e-3)


def test_a_cycle_is_at_the_shorter_way_round():
    hours = np.array([[23.0], [1], [12], [-1], [49.5]])
    gaps = np.abs(hours - hours.T) % 24
    found = distances("hour", hours, columns={"hour": Cycle(0, period=24)})
    assert_allclose(found, np.minimum(gaps, 24 - gaps))


def test_a_cycle_of_dates_counts_days():
    X = pd.DataFrame({"at": pd.to_datetime(["2020-01-01 23:00", "2021-06-05 02:00"])})
    for table in X, X.assign(at=X["at"].dt.tz_localize("Europe/Oslo")):  # in winter and in summer
        assert distances("at", table, columns={"at": Cycle(period=1)})[0, 1] == pytest.approx(
            3 / 24
        )


@pytest.mark.parametrize(
    ("leaf", "metric"), [("v", "euclidean"), ("manhattan(v)", "cityblock"), ("cosine(v)", "cosine")]
)
def test_a_vectors_measures(leaf, metric):
    A = noise(9, 5)
    found = distances(leaf, A, columns={"v": Vector("x*")})
    assert_allclose(found, cdist(A, A, metric), atol=1e-12)


def test_a_vector_of_zeros_is_at_right_angles_to_the_others():
    found = distances("cosine(v)", [[0, 0], [1e-200, 0], [5, 0]], columns={"v": Vector(0, 1)})
    assert_allclose(found[:2], [[0, 1, 1], [1, 0, 0]])


def test_a_formula_mixes_the_kinds():
    X = ward(12)[0]
    parts = [distances(leaf, X, columns=WARD) for leaf in ("dtw(hum, 0.1)", "where", "hour")]
    found = distances("max(dtw(hum, 0.1), 0.01 * where, mean(hour, [2 * age]))", X, columns=WARD)
    ages = 2 * np.abs(X["age"].to_numpy() - X[["age"]].to_numpy())
    assert_allclose(found, np.max([parts[0], 0.01 * parts[1], (parts[2] + ages) / 2], axis=0))


def test_many_rows_are_measured_as_few_are(monkeypatch):
    (X, frequencies), new = hums(300, length=8), hums(70, 1, length=8)[0]
    model = DistanceTreeRegressor(generations=0, random_state=0)
    expected = clone(model).fit(X[:150], frequencies[:150]).predict(new)
    monkeypatch.setattr(arrays, "_WORTH_A_MATRIX", 0)
    monkeypatch.setattr(arrays, "_CACHE", Cache(10_000))
    assert_array_equal(model.fit(X[:150], frequencies[:150]).predict(new), expected)


# Reading


def test_every_form_of_the_same_signals_gives_the_same_distances():
    A, formula = noise(6, 2, 9), "mean(dtw(x0, 0.3), manhattan(x1))"
    frame = pd.DataFrame({"x0": list(A[:, 0]), "x1": A[:, 1].tolist()})
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    lists = {"x0": A[:, 0].tolist(), "x1": A[:, 1].tolist()}
    for X in list(A), A.tolist(), frame, polars.DataFrame(lists), arrow.table(lists):
        assert_array_equal(distances(formula, X), distances(formula, A))
    wide = pd.DataFrame(A.reshape(6, -1), columns=[f"{c}{t}" for c in "ab" for t in range(9)])
    columns = {"x0": Signal("a*"), "x1": Signal(list(wide.columns[9:]))}
    for new in wide, wide.iloc[:, [*range(8, -1, -1), *range(9, 18)]], frame:
        assert_array_equal(distances(formula, wide, new, columns=columns), distances(formula, A))


def test_one_signal_may_come_by_case_and_time():
    A = noise(5, 1, 9)
    assert_array_equal(distances("x0", A, A[:, 0]), distances("x0", A))


def test_a_gap_is_bridged_and_a_signal_of_nothing_is_missing():
    A = np.array([[[0, 1, 2, 2]], [[5, 5, 5, 5]], [[1, 0, 0, 0]]], float)
    new = [[[0, np.nan, 2, np.nan]], [[np.nan] * 4]]
    whole, (bridged, missing) = distances("x0", A), distances("x0", A, new)
    assert_array_equal(bridged, whole[0])
    assert_allclose(missing, np.sqrt(np.mean(whole**2)))


def test_unequal_lengths_take_their_steps_first_and_are_then_stretched():
    ramps = [np.arange(length, dtype=float)[None] for length in (4, 7, 7, 10)]
    padded = np.array(
        [np.pad(r, [(0, 0), (0, 10 - r.size)], constant_values=np.nan) for r in ramps]
    )
    for X in ramps, padded:
        assert not distances("euclidean(diff(x0))", X).any()
        assert distances("manhattan(x0)", X)[0, 1] == pytest.approx(np.arange(7).sum() / 2)
        assert distances("manhattan(length(x0))", X, [np.ones((1, 30))]).tolist() == [
            [26, 23, 23, 20]
        ]


def test_one_channel_of_unequal_lengths_may_be_a_list_a_series_or_padded():
    signals = [np.arange(length, dtype=float) for length in (9, 9, 9, 4)]
    padded = pd.DataFrame(signals).to_numpy()[:, None]
    for X in signals, pd.Series(signals), padded:
        assert distances("manhattan(length(x0))", X)[0].tolist() == [0, 0, 0, 5]


def test_a_pattern_takes_no_stranger_from_a_later_table():
    X = pd.DataFrame([[1, 2, 3], [4, 5, np.nan]], columns=["t0", "t1", "t2"])
    options = {"columns": {"s": Signal("t*")}}
    assert distances("manhattan(length(s))", X, X[:1].assign(t3=0), **options).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="trial"):
        distances("s", X, X.assign(trial=7), **options)


def test_a_model_keeps_its_own_copy_of_the_signals_and_no_new_ones():
    X, frequencies = hums(20)
    model = KMeanClassifier(distance="dtw(x0, 0.1)").fit(X, frequencies > 5)
    new, size = hums(9, 1)[0], len(pickle.dumps(model.encoding_))
    before, X[:] = model.predict_proba(new), 0
    assert_array_equal(model.predict_proba(new), before)
    gc.collect()
    assert len(model.encoding_.arrays[0].arrays._visiting) == 0
    assert len(pickle.dumps(model.encoding_)) == size


def test_the_order_of_the_rows_does_not_matter():
    (X, frequencies), order = hums(40), np.random.default_rng(0).permutation(40)
    tree = DistanceTreeClassifier(rule="kernel", random_state=0)
    found = [tree.fit(X[rows], frequencies[rows] > 5).formulas_ for rows in (order, sorted(order))]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (noise(3, 2, 8), r"8 points in row 0 .* takes 9"),
        (noise(3, 3, 9), r"3 channel\(s\), but the model takes 2"),
        (noise(3, 9), r"1 channel\(s\), but the model takes 2"),
        ([noise(2, 9), noise(1, 9)], r"Case 1 .* has 1 channel\(s\), but the first has 2"),
        (np.full((1, 2, 9), np.inf), "'x0' contains infinity in row 0"),
        (np.full((1, 2, 9), "a"), "'x0' must hold arrays of numbers"),
        (np.full((1, 2, 9), 1j), "'x0' has complex numbers"),
    ],
)
def test_signals_that_do_not_fit_are_refused(new, message):
    with pytest.raises(ValueError, match=message):
        distances("x0", noise(4, 2, 9), new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"hum": Signal("z*")}}, r"'hum' of 'z\*', but the table has no such column"),
        ({"columns": {"hum": Signal("t*", "site")}}, "made of numbers, but column 'site' has"),
        ({"columns": {"age": Signal("t*")}}, "repeated: 'age'"),
        ({"columns": {"at": Place("e0", "e1", "e2")}}, "3 numbers in row 0 .* takes 2"),
        ({"columns": {"at": Cycle("e*", period=1)}}, "'at' is one number"),
        ({"columns": {"hum": "t*"}}, "columns must map names to Signal"),
        ({"columns": WARD, "categorical_features": ["hum"]}, "cannot hold categories too"),
        ({"columns": WARD, "differences": {"hum": Difference("{a} != {b}")}}, "has its own"),
    ],
)
def test_bad_columns_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KMeanClassifier(**options).fit(*ward(12))


def test_a_table_that_lacks_points_or_has_more_is_refused():
    X = ward(12)[0]
    for new, message in [
        (X.drop(columns="t47"), "47 points .* takes 48"),
        (X.assign(t48=0), "49 points .* takes 48"),
        (X.drop(columns="t3"), "lacks 't3'"),
        (X.drop(columns="lon"), "lacks 'lon'"),
        (X.assign(lat=120), "120, .* is no latitude"),
    ]:
        with pytest.raises(ValueError, match=message):
            distances("hum", X, new, columns=WARD)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("diff(hum)", FormulaError, "goes in a measure"),
        ("dtw(age, 0.1)", FormulaError, "'age' is not a signal"),
        ("cosine(where)", FormulaError, "'where' is not a signal"),
        ("[hum + 1]", FormulaError, "not a column of numbers"),
        ("dtw(hum)", FormulaError, "takes 2 argument"),
        ("dtw(hum, -1)", ValueError, "cannot be negative"),
        ("manhattan(sort(hum, 0))", ValueError, "sort failed .* from 1"),
        ("manhattan(window(hum, 3, 9))", ValueError, "shares of the length"),
    ],
)
def test_bad_formulas_are_refused(formula, error, message):
    with pytest.raises(error, match=message):
        distances(formula, ward(12)[0], columns=WARD)


# Learning


@pytest.mark.parametrize("rule", ["density", "kernel"])
def test_a_planted_formula_names_just_the_signal_and_the_hour(rule):
    """About one draw in ten keeps a useless column too, so of three draws one may."""
    exact = 0
    for seed in range(3):
        tree = DistanceTreeClassifier(rule=rule, columns=WARD, generations=1, random_state=seed)
        words = re.findall(r"\w+", tree.fit(*ward(150, seed)).formulas_[True])
        named = set(words) & set(tree.feature_names_in_)
        assert named >= {"hum", "hour"}
        assert tree.score(*ward(200, 7)) > 0.9
        exact += len(named) == 2
    assert exact >= 2
    shares = pd.Series(tree.feature_importances_, tree.feature_names_in_)
    assert {"hum", "hour"} <= set(shares.index[shares > 0]) <= named


def test_a_copy_of_a_signal_does_not_vouch_for_it():
    X, y = noise(20, 1, 16), np.arange(20) % 2
    model = KMeanClassifier(1, distance="x0").fit(np.vstack([X, X[:12]]), np.append(y, y[:12]))
    assert not model.model_.index.data.spare.any()


def test_a_signal_has_six_leaves_unless_fewer_are_asked_for():
    (X, frequencies), (new, truth) = hums(60), hums(100, 1)
    tree = DistanceTreeClassifier(random_state=0).fit(X, frequencies > 5)
    assert (tree.size_, tree.front_["size"].tolist()) == (6, [1, 2, 3, 4, 5, 6])
    short = clone(tree).set_params(max_size=2).fit(X, frequencies > 5)
    assert short.size_ == 2
    assert min(model.score(new, truth > 5) for model in (tree, short, tree.select(1))) > 0.85


def test_a_vector_is_one_leaf_by_the_measure_that_suits():
    directions = noise(80, 4)
    X = directions * np.exp(2 * noise(80, 1, seed=1))
    tree = DistanceTreeClassifier(columns={"v": Vector("x*")}, random_state=0)
    assert tree.fit(X, directions[:, 0] > directions[:, 1]).formulas_[True].count("cosine(v)") == 1
    assert tree.size_ == 1


@pytest.mark.parametrize("rule", ["density", "kernel"])
def test_on_signals_of_noise_a_model_is_not_sure_of_itself(rule):
    y = np.arange(400) % 2
    losses = [
        log_loss(
            y,
            tree.fit(noise(60, 1, 64, seed=seed), y[:60]).predict_proba(noise(400, 1, 64, seed=9)),
        )
        for seed in range(3)
        for tree in [DistanceTreeClassifier(rule=rule, random_state=0)]
    ]
    assert np.mean(losses) < 1.1 * math.log(2)


@pytest.mark.parametrize("names_groups", [True, False])
def test_a_subjects_signals_are_no_separate_evidence(names_groups):
    groups, y = np.arange(20).repeat(6), np.arange(20).repeat(6) % 2
    X = noise(20, 1, 32)[groups] + 0.2 * noise(120, 1, 32, seed=1)
    cv = 10 if names_groups else list(GroupKFold(5).split(X, y, groups))
    tree = DistanceTreeClassifier(rule="kernel", cv=cv, random_state=0)
    tree.fit(X, y, groups=groups if names_groups else None)
    assert tree.model_.index.data.effective_size < 25  # of 120 rows
    assert tree.predict_proba(noise(200, 1, 32, seed=2)).max(axis=1).mean() < 0.62


@pytest.mark.parametrize("seconds", [0, 0.02])
def test_a_fit_with_no_time_still_gives_a_model(seconds):
    X, y = noise(60, 1, 200), np.arange(60) % 2
    X[y == 1] += 3
    assert DistanceTreeClassifier(max_time=seconds).fit(X, y).score(X + 0.1, y) > 0.9


def test_rounding_is_no_leaf():
    X = noise(60, 1, 2)
    tree = DistanceTreeClassifier(random_state=0).fit(X, np.arange(60) % 2)
    assert max(weight for _, weight in leaf_weights(tree.model_.trees[0])) < 1e4


QUICK = {"generations": 1, "random_state": 0}
MODELS = {
    "tree": DistanceTreeClassifier(**QUICK),
    "kernel": DistanceTreeClassifier(rule="kernel", **QUICK),
    "forest": DistanceForestClassifier(3, **QUICK),
    "regressor": DistanceTreeRegressor(**QUICK),
    "regression forest": DistanceForestRegressor(2, **QUICK),
    "composite": CompositeClassifier(population_size=10, cv=2, **QUICK),
    "regions": RegionalClassifier(DistanceTreeClassifier(generations=0, random_state=0)),
    "fixed": KMeanClassifier(distance="mean(manhattan(spectrum(hum)), hour, 0.001 * where)"),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_and_is_saved(name, tmp_path):
    (X, y), (new, truth) = ward(90), ward(60, 1)
    X.loc[0, "t0":"t47"] = X.loc[1, "lat"] = X.loc[2, "hour"] = X.loc[3, "t5"] = np.nan
    model = clone(MODELS[name]).set_params(columns=WARD).fit(X, y * 1)
    assert np.mean((model.predict(new) > 0.5) == truth) > 0.75
    evoknn.save(model, tmp_path / "model.json")
    answer = getattr(type(model), "predict_proba" if hasattr(model, "classes_") else "predict")
    for other in evoknn.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert other.columns == WARD
        assert_allclose(answer(other, pd.concat([new, X])), answer(model, pd.concat([new, X])))


@pytest.mark.parametrize(
    "model",
    [
        DistanceTreeClassifier(search="gp", generations=3, random_state=0),
        DistanceTreeClassifier(search="ga", generations=3, random_state=0),
        DistanceTreeClassifier(operators=POWER_MEANS, generations=3, random_state=0),
        DistanceTreeClassifier(operators=[*POWER_MEANS, WEIGHT], per_class=True, **QUICK),
        DistanceTreeClassifier(scale=False, per_class=True, selection="lexicase", **QUICK),
        WeightedKNNClassifier(generations=2, random_state=0),
        CompositeClassifier(population_size=10, cv=2, **QUICK),
    ],
)
def test_other_searches_find_the_channel_that_matters(model):
    X, y = noise(50, 2, 6), np.arange(50) % 2
    X[:, 1] += 3 * y[:, None]
    assert cross_val_score(model, X, y, cv=2, error_score="raise").mean() > 0.9


def test_a_composite_gives_signals_to_our_models_and_numbers_to_the_others():
    ours, theirs = KMeanClassifier(distance="where"), RandomForestClassifier(5)
    composite = CompositeClassifier({"ours": ours, "theirs": theirs}, columns=WARD, cv=2, **QUICK)
    X, y = ward(40)
    fitted = composite.fit(X, y).components_
    places = X[["lat", "lon"]].to_numpy()
    assert_allclose(
        fitted["ours"].model_.space().between(*[fitted["ours"].model_.data.X] * 2).max(),
        6371.0088 * haversine_distances(np.radians(places)).max(),
    )
    assert fitted["theirs"].feature_names_in_[:2].tolist() == ["hour", "age"]
    with pytest.raises(ValueError, match="'theirs' is given only numbers"):
        CompositeClassifier({"theirs": theirs}).fit(noise(40, 1, 5), y)


@pytest.mark.parametrize("model", [PrototypeClassifier(), CompositeClassifier(recipe="paper")])
def test_a_model_that_cannot_take_a_signal_says_so(model):
    with pytest.raises(ValueError, match="cannot take 'x0', which is a Signal"):
        model.fit(noise(20, 1, 5), np.arange(20) % 2)


def test_a_checkpoint_resumes_and_knows_its_signals(tmp_path):
    X, frequencies = hums(40)
    tree = DistanceTreeClassifier(generations=1, checkpoint=tmp_path, random_state=0)
    tree.fit(X, frequencies > 5).set_params(generations=3).fit(X, frequencies > 5)
    whole = clone(tree).set_params(checkpoint=None).fit(X, frequencies > 5)
    assert (tree.formulas_, list(tree.history_)) == (whole.formulas_, list(whole.history_))
    assert len(list(tmp_path.iterdir())) == 1
    X[7, 0, 7] += 1
    tree.fit(X, frequencies > 5)
    assert len(list(tmp_path.iterdir())) == 2


def test_deaps_own_operators_breed_leaves_that_parse_and_measure():
    X = ward(8)[0]
    model = KMeanClassifier(1, columns=WARD).fit(X, np.arange(8) % 2)
    pset, rows, names = model.model_.pset, model.model_.data.X, set()
    random.seed(0)
    for _ in range(60):
        a, b = (gp.PrimitiveTree(gp.genHalfAndHalf(pset, 1, 3)) for _ in "ab")
        a, b = gp.cxOnePoint(a, b)
        (a,) = gp.mutUniform(a, lambda pset, type_: gp.genGrow(pset, 0, 2, type_), pset)
        (b,) = gp.mutEphemeral(gp.mutNodeReplacement(gp.mutInsert(b, pset)[0], pset)[0], "all")
        for tree in a, b, TreeVariation(pset).grow(random.Random(random.random())):
            found = pset.pairwise(tree, rows)
            assert_array_equal(pset.pairwise(pset.parse(pset.format(tree)), rows), found)
            assert_allclose(found, found.T)
            names |= {node.name for node in tree}
    assert {operator.name for operator in SIGNAL_OPERATORS} <= names


# A user's own


def peaks(rows, seed=0):
    """Only the share of high points tells the classes apart, and only `count` can see it."""
    X = np.random.default_rng(seed).integers(0, 50, (rows, 1, 9)).astype(float)
    return X, (X[:, 0] % 2).sum(axis=1) > 4


ODD = Step("odd", lambda signals: (signals % 2).sum(axis=1, keepdims=True))
PARITY = Measure("parity", lambda a, b: abs((a % 2).sum(axis=-1) - (b % 2).sum(axis=-1)))


@pytest.mark.parametrize("own", [ODD, PARITY])
def test_a_users_operator_is_found_on_workers_and_is_named_in_a_file(own, pool, tmp_path):
    operators = [*POWER_MEANS, WEIGHT, *SIGNAL_OPERATORS, own]
    tree = DistanceTreeClassifier(operators=operators, max_size=1, generations=2, random_state=0)
    alone = clone(tree).fit(*peaks(60)).formulas_
    assert tree.set_params(executor=pool).fit(*peaks(60)).formulas_ == alone
    assert own.name in alone[True]
    evoknn.save(tree, path := tmp_path / "model.json")
    assert evoknn.load(path, functions=[own]).score(*peaks(50, 1)) == 1
    with pytest.raises(ModelFileError, match=f"your own {own.name}: give that to load"):
        evoknn.load(path)


def test_an_operator_is_tried_when_it_is_defined():
    with pytest.raises(ValueError, match="z lets rows affect one another"):
        Step("z", lambda s: s - s.mean())
    for function in lambda a, b: (a - b).sum(-1), lambda a, b: (a - b).clip(0).sum(-1):
        with pytest.raises(ValueError, match="own must never be negative, and be the same"):
            Measure("own", function)


def test_a_search_does_not_pass_over_an_operator_that_cannot_work():
    root = Measure("root", lambda a, b: abs(np.sqrt(a) - np.sqrt(b)).sum(-1))
    for own, message in (root, r"root\(x0\) gives NaN"), (ODD, "step odd but no measure"):
        with pytest.raises(ValueError, match=message):
            DistanceTreeClassifier(operators=[*POWER_MEANS, WEIGHT, own]).fit(
                noise(20, 1, 9), np.arange(20) % 2
            )


def test_a_step_is_computed_once_for_each_row():
    seen = []
    step = Step("same", lambda signals: seen.append(len(signals)) or signals)
    seen.clear()
    formula = "mean(dtw(same(x0), 0.1), manhattan(diff(same(x0))))"
    model = KMeanClassifier(distance=formula, operators=[step]).fit(
        noise(40, 1, 9), np.arange(40) % 2
    )
    assert sum(seen) == 40 + 1  # and one to learn the result's length
    assert model.score(noise(40, 1, 9), np.arange(40) % 2) > 0.5


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (Step("own", lambda s: s[0]), r"own must give some points for each row"),
        (Step("own", lambda s: s.nothing), r"own failed on arrays of 5 points: .*nothing"),
        (Step("own", lambda s: s.sort()), r"own failed .* read-only"),
        (Measure("own", lambda a, b: abs(a - b).max()), r"own must reduce the last axis alone"),
        (Measure("own", lambda a, b: np.sqrt(a * b).sum(-1)), r"own\(x0\) gives NaN or a negative"),
    ],
)
def test_a_faulty_operator_is_named(own, message):
    formula = "own(x0)" if isinstance(own, Measure) else "euclidean(own(x0))"
    with pytest.raises(ValueError, match=message):
        distances(formula, noise(4, 1, 5), operators=[own])


def test_a_forest_that_workers_grew_predicts_on_new_signals(pool):
    X, y = evoknn.read_table("cbf")
    forests = (
        evoknn.DistanceForestClassifier(2, executor=own, random_state=0) for own in (None, pool)
    )
    alone, shared = (forest.fit(X[:18], y[:18]).predict_proba(X[18:30]) for forest in forests)
    assert (alone == shared).all()
