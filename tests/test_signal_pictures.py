"""Signals, places, cycles and vectors in explanations, pictures, the page and exports."""

import gc
import re
from base64 import b64decode
from functools import cache
from io import BytesIO
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from evoknn import (
    Cycle,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Measure,
    Place,
    PrototypeClassifier,
    Signal,
    Vector,
    report,
)
from evoknn.report.page import Evidence, to_page

POINTS = [f"t{time}" for time in range(24)]
COLUMNS = {
    "ecg": Signal("t*"),
    "where": Place("lat", "lon"),
    "hour": Cycle("clock", period=24),
    "topic": Vector("e*"),
}
WARPED, SORTED = "dtw(diff(ecg), 0.25)", "manhattan(sort(ecg, 1))"
FORMULA = f"mean(3 * {WARPED}, 0.1 * {SORTED}, 0.001 * where, 0.1 * hour, cosine(topic), age)"
QUICK = {"generations": 0, "random_state": 0, "columns": COLUMNS}


def patients(count, seed):
    """The places straddle the date line, and the hours midnight."""
    rng, is_fast = np.random.default_rng(seed), np.arange(count) % 2
    phases = np.outer(0.4 + 0.3 * is_fast, range(24)) + rng.uniform(0, 2, (count, 1))
    table = pd.DataFrame(np.sin(phases) + rng.normal(0, 0.1, phases.shape), columns=POINTS)
    table["lat"], table["lon"] = rng.normal(-17, 1, count), rng.uniform(359, 361, count) % 360 - 180
    table["clock"] = rng.uniform(-2, 2, count) % 24
    table[["e0", "e1", "e2", "age", "dose"]] = rng.normal(size=(count, 5)) / 10
    return table, np.where(is_fast, "fast", "slow")


X, y = patients(30, 0)
NEW, TRUTH = patients(8, 1)
ROW = NEW.iloc[0]
CASES = np.stack([X[POINTS], X[POINTS] ** 2], axis=1)


@cache
def fixed(formula=FORMULA):
    return KMeanClassifier(3, distance=formula, columns=COLUMNS).fit(X, y)


@cache
def learned(name):
    """Some of the training signals are missing."""
    model = {
        "tree": DistanceTreeClassifier(**QUICK),
        "kernel": DistanceTreeClassifier(rule="kernel", **QUICK),
        "forest": DistanceForestClassifier(n_estimators=3, **QUICK),
        "regressor": DistanceTreeRegressor(**QUICK),
        "forest regressor": DistanceForestRegressor(n_estimators=3, **QUICK),
    }[name]
    table = X.copy()
    table.loc[:3, POINTS] = np.nan
    return model.fit(table, (y == "fast") + X["age"] / 10 if "regressor" in name else y)


LEARNED = ["tree", "kernel", "forest", "regressor", "forest regressor"]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def plain_dtw(a, b, radius):
    costs = np.full((len(a) + 1, len(b) + 1), np.inf)
    costs[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        if abs(i - j) <= radius:
            before = min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
            costs[i + 1, j + 1] = (a[i] - b[j]) ** 2 + before
    return np.sqrt(costs[-1, -1])


def points(rows):
    return np.asarray(rows[POINTS], float)


def side(why, name):
    return why.neighbours.index[why.neighbours["side"] == name]


def lines(panel, name):
    return np.array([line.get_ydata() for line in panel.lines if line.get_gid() == name])


def words(ax):
    return " ".join(text.get_text() for text in [*ax.texts, *ax.get_legend().get_texts()])


# Tables


def test_a_signals_leaf_shows_its_distances_from_the_row():
    why = fixed().explain(ROW)
    assert set(why.leaves.index) == {WARPED, SORTED, "where", "hour", "cosine(topic)", "age"}
    assert set(why.arrays) == {WARPED, SORTED, "cosine(topic)"}
    slopes = np.diff(points(X))
    distances = np.array([plain_dtw(np.diff(points(ROW)), other, 5) for other in slopes])
    near, far = (distances[side(why, name)].mean() for name in ("near", "far"))
    assert why.leaves.loc[WARPED].tolist() == pytest.approx(
        ["24 points", near, far, 3 * (far - near) / 6]
    )
    np.testing.assert_allclose(why.values[WARPED], distances[why.values.index])
    assert why.leaves.loc["cosine(topic)", "value"] == "3 numbers"
    assert f"{near:.4g} away" in str(why)
    assert max(map(len, str(why).splitlines())) <= 100


def test_places_and_cycles_have_their_own_values_and_means():
    model = KMeanClassifier(8, distance="mean(0.001 * where, hour)", columns=COLUMNS).fit(X, y)
    why = model.explain(ROW.to_dict() | {"clock": 0.0})
    near = X.loc[side(why, "near")]
    assert why.leaves.loc["where", "value"] == (ROW["lat"], ROW["lon"])
    assert f"{ROW['lat']:.3f}, {ROW['lon']:.3f}" in str(why)
    assert why.values["where"].iloc[0] == tuple(near[["lat", "lon"]].iloc[0])
    assert min(np.ptp(near["lon"]) - 300, np.ptp(near["clock"]) - 20) > 0  # both wrap round
    north, east = why.leaves.loc["where", "near"]
    assert (north, east % 360) == pytest.approx(
        (near["lat"].mean(), (near["lon"] % 360).mean()), abs=0.02
    )
    mean = ((near["clock"] + 12) % 24).mean() - 12
    assert why.leaves.loc["hour", "near"] == pytest.approx(mean % 24, abs=0.02)
    assert why.signals == ()
    assert "<img" not in why._repr_html_()


def test_a_cycle_of_dates_shows_its_place_in_the_turn():
    table = pd.DataFrame({"seen": pd.to_datetime(["2020-01-01 06:00", "2021-05-05 18:00"])})
    model = KMeanClassifier(1, columns={"seen": Cycle(period=1)}).fit(table, ["am", "pm"])
    why = model.explain({"seen": pd.Timestamp("2024-03-03 09:00")})
    assert why.leaves.loc["seen"].tolist()[:3] == pytest.approx([0.375, 0.25, 0.75])


def test_a_row_may_come_in_any_form():
    gathered = {"ecg": points(ROW), "where": (ROW["lat"], ROW["lon"]), "hour": ROW["clock"]}
    gathered |= {"topic": ROW[["e0", "e1", "e2"]].tolist(), **ROW[["age", "dose"]]}
    for row in ROW.to_dict(), ROW[::-1], NEW[:1], gathered, list(gathered.values()):
        assert str(fixed().explain(row)) == str(fixed().explain(ROW))
    model = KMeanClassifier(2, distance="mean(dtw(x0, 0.2), x1)").fit(CASES[1:], y[1:])
    case = CASES[0]
    for row in case.tolist(), list(case), CASES[:1], [case], {"x1": case[1], "x0": case[0]}:
        assert str(model.explain(row)) == str(model.explain(case))
    one = KMeanClassifier(2).fit(CASES[:, :1], y)
    for row in points(ROW), points(ROW)[None], points(ROW)[None, None]:
        assert str(one.explain(row)) == str(one.explain({"x0": points(ROW)}))
    flat = KMeanClassifier(2, columns={"ecg": Signal(range(24))}).fit(X.to_numpy(), y)
    assert str(flat.explain(ROW.to_numpy())) == str(flat.explain(NEW[:1].to_numpy()))


def test_what_is_not_one_row_is_refused():
    model = KMeanClassifier(2).fit(CASES, y)
    for row in CASES[:2], 3, "text":
        with pytest.raises(ValueError, match="explain takes one row"):
            model.explain(row)
    for row in CASES[0, :1], CASES[:1, :1]:
        with pytest.raises(ValueError, match=r"1 channel.* takes 2"):
            model.explain(row)
    with pytest.raises(ValueError, match="explain takes one row"):
        fixed().explain(NEW)


@pytest.mark.parametrize("is_missing", [False, True])
@pytest.mark.parametrize("name", LEARNED)
def test_every_model_explains_and_draws(name, is_missing):
    model, row = learned(name), NEW[:1].copy()
    if is_missing:
        row[[*POINTS, "lat", "e0"]] = np.nan
    why = model.explain(row)
    assert why.prediction == model.predict(row)[0]
    assert why.lead == pytest.approx(why.distances[1] - why.distances[0])
    assert why.signals
    for seen in why.signals:
        assert seen.leaf in why.arrays
        assert pd.isna(why.leaves.loc[seen.leaf, "value"]) == (seen.row is None) == is_missing
        assert set(seen.near.index) <= set(side(why, "near")) - set(range(4))
    panels = report.plot_explanation(why).child_axes
    assert [len(lines(panel, "row")) for panel in panels] == [not is_missing] * len(panels)
    assert all(("missing" in str(panel.texts[:])) == is_missing for panel in panels)
    panels[0].figure.canvas.draw()
    assert "nan" not in str(why)


# The picture


def test_each_panel_has_the_rows_as_its_leaf_sees_them():
    why = fixed().explain(ROW)
    gc.collect()  # the row's arrays have left the model by now
    ax = report.plot_explanation(why)
    steps = {WARPED: np.diff, SORTED: np.sort}
    order = [leaf for leaf in why.leaves["part"].abs().nlargest(6).index if leaf in steps]
    assert [panel.get_title("left") for panel in ax.child_axes] == order
    for panel, leaf in zip(ax.child_axes, order, strict=True):
        np.testing.assert_allclose(lines(panel, "row"), [steps[leaf](points(ROW))])
        for name in "near", "far":
            expected = steps[leaf](points(X.loc[side(why, name)]))
            np.testing.assert_allclose(lines(panel, name), expected)
        part = float(panel.get_title("right").replace("−", "-"))
        assert part == pytest.approx(why.leaves.loc[leaf, "part"], rel=0.01)
        assert len(panel.collections) == (leaf == WARPED)
    assert f"nearest of {why.prediction} nearest of {why.rival}" in words(ax)


@pytest.mark.parametrize("band", [0, 0.25, 1])
def test_the_links_are_a_least_warping_path_to_the_nearest_neighbour(band):
    why = fixed(f"dtw(ecg, {band})").explain(ROW)
    (panel,) = report.plot_explanation(why).child_axes
    ours, theirs = points(ROW), points(X.loc[side(why, "near")[0]])
    (lowered,), links = lines(panel, "lowered"), np.array(panel.collections[0].get_segments())
    np.testing.assert_allclose(np.diff(lowered), np.diff(theirs), atol=1e-12)
    assert (lowered < ours).all()
    i, j = links[:, :, 0].astype(int).T
    np.testing.assert_allclose(links[:, :, 1].T, [ours[i], lowered[j]])
    assert (i[0], j[0], i[-1], j[-1]) == (0, 0, 23, 23)
    assert set(zip(np.diff(i), np.diff(j), strict=True)) <= {(0, 1), (1, 0), (1, 1)}
    cost = np.linalg.norm(ours[i] - theirs[j])
    assert cost == pytest.approx(plain_dtw(ours, theirs, int(24 * band)))


def test_a_forest_draws_its_heaviest_member_and_says_so():
    model = learned("forest")
    why, best = model.explain(ROW), model.weights_.argmax()
    formulas = " ".join(model.formulas_[best].values())
    assert all(seen.leaf in formulas for seen in why.signals)
    assert f"heaviest member ({model.weights_[best]:.0%}" in words(report.plot_explanation(why))


def test_rows_keep_their_numbers_when_some_have_no_weight():
    model = KMeanClassifier(3, distance="ecg", columns=COLUMNS)
    (seen,) = model.fit(X, y, sample_weight=np.arange(30) > 9).explain(ROW).signals
    np.testing.assert_array_equal(seen.near, points(X.loc[seen.near.index]))


def test_signals_of_unequal_length_are_drawn_as_they_are_compared():
    cases = [np.linspace(0, 1, length)[None] for length in (4, 5, 8, 9, 10)]
    model = KMeanClassifier(1, distance="mean(dtw(x0, 1), manhattan(length(x0)))")
    why = model.fit(cases, list("aabbb")).explain(np.linspace(0, 1, 3))
    length, shape = report.plot_explanation(why).child_axes
    assert [lines(length, name).item() for name in ("row", "near", "far")] == [3, 4, 8]
    np.testing.assert_allclose(lines(shape, "row"), [np.linspace(0, 1, 8)])


def test_the_picture_takes_axes_and_a_limit_and_says_why_it_cannot_draw():
    why, ax = fixed().explain(ROW), plt.subplots(figsize=(4, 2))[1]
    assert report.plot_explanation(why, ax, most=1) is ax
    assert len(ax.child_axes) == 1
    assert "1 of 2 leaves" in words(ax)
    with pytest.raises(ValueError, match="reads a signal"):
        report.plot_explanation(fixed("cosine(topic)").explain(ROW))
    with pytest.raises(ValueError, match=r"explain\(row\)"):
        report.plot_explanation(fixed())


def test_a_long_formula_keeps_clear_of_its_part():
    long = "manhattan(" + "diff(" * 12 + "ecg" + ")" * 13
    longish = "manhattan(smooth(spectrum(diff(resample(ecg, 20))), 3))"
    ax = report.plot_explanation(fixed(f"mean({long}, {longish})").explain(ROW))
    ax.figure.canvas.draw()
    assert longish in [panel.get_title("left") for panel in ax.child_axes]
    for panel in ax.child_axes:
        titles = panel._left_title, panel._right_title
        assert titles[0].get_window_extent().x1 < titles[1].get_window_extent().x0


def test_a_notebook_shows_the_picture_once():
    html = fixed().explain(ROW)._repr_html_()
    (picture,) = re.findall(r'src="data:image/png;base64,([^"]*)"', html)
    assert plt.imread(BytesIO(b64decode(picture))).std() > 0
    assert not plt.get_fignums()


# The page


def page_of(model, held_out=(NEW, TRUTH)):
    evidence = Evidence("", {"ours": {}}, [], (held_out[0], pd.Series(held_out[1])), {}, "")
    page = ElementTree.fromstring(to_page(model, evidence))
    found = [image.get("src") for image in page.iterfind(".//figure[@class='signals']/img")]
    pictures = [ElementTree.fromstring(b64decode(source.split(",")[1])) for source in found]
    texts = [" ".join("".join(part.itertext()).split()) for part in (page, *pictures)]
    return page, *texts


def test_the_page_defines_the_leaves_and_draws_a_row_that_has_its_signal():
    held_out = NEW.copy()
    held_out.loc[0, POINTS] = np.nan
    page, text, picture = page_of(fixed(), (held_out, TRUTH))
    leaves = [row for row in page.iter("mrow") if row[0].text == "Δ"]
    assert ["".join(row.itertext()) for row in leaves] == [
        f"Δ{leaf.replace(' ', '')}"
        for leaf in (WARPED, SORTED, "where", "hour", "cosine(topic)", "age")
    ]
    for phrase in "ecg is a signal.", "kilometres", "period 24", "dtw(s, b) is", "few signals":
        assert phrase in text
    assert "spectrum" not in text
    assert WARPED in picture
    assert str(fixed().explain(NEW[1:2])).splitlines()[0].rstrip(".") in picture


def test_a_page_shows_no_row_unless_its_formula_reads_a_signal():
    _, text = page_of(fixed("mean(where, topic)"))
    assert "which are not on this page." in text
    assert "topic is a vector, and Δ of it alone is the Euclidean distance." in text


@pytest.mark.parametrize("name", ["kernel", "forest regressor"])
def test_learned_models_have_pages(name):
    *_, picture = page_of(learned(name), (NEW, NEW["age"] if "regressor" in name else TRUTH))
    assert ("heaviest member" in picture) == ("forest" in name)


def test_a_users_names_stay_text():
    name, label = "_$a$ <b>&", "_$\\x$ <i>"
    dtw = Measure("dtw", lambda a, b: abs(a - b).max(axis=-1))
    columns, labels = {name: Signal("t*")}, np.where(y == "fast", label, "slow")
    model = KMeanClassifier(3, distance=f'dtw("{name}")', columns=columns, operators=[dtw])
    why = model.fit(X, labels).explain(ROW)
    assert why.signals[0].path is None  # it only shares the name
    assert not re.search("<i>|<b>&", why._repr_html_())
    page, text, picture = page_of(model, (NEW, np.where(TRUTH == "fast", label, "slow")))
    assert page.find(".//b") is None
    assert f"{name} is a signal." in text
    assert "dtw(s, b)" not in text
    assert name in picture
    assert label in picture


# Other pictures, and exports


def test_a_measure_with_its_steps_is_one_leaf():
    model = fixed()
    leaves = [f"3 × {WARPED}", f"0.1 × {SORTED}", "0.001 × where", "0.1 × hour"]
    leaves += ["cosine(topic)", "age"]
    assert re.findall(r'label="(.*)", shape=box', report.to_dot(model)) == leaves
    assert [text.get_text() for text in report.plot_trees(model).texts][1:] == [*leaves, "mean"]
    assert WARPED in model._repr_mimebundle_()["text/html"]
    assert r"\text{dtw}(\text{diff}(\text{ecg}),\allowbreak 0.25)" in report.to_latex(model)


def test_a_signal_is_one_column_in_the_importances():
    ax = report.plot_importances(fixed())
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names[0] == "ecg"
    assert sorted(names) == sorted([*COLUMNS, "age", "dose"])


def test_decision_regions_hold_a_signal_at_the_most_central_one():
    model = fixed("mean(0.01 * ecg, age, dose)")
    mesh = report.plot_decision_regions(model, ["age", "dose"]).collections[0]
    signals, corners = points(X), mesh.get_coordinates()
    central = np.linalg.norm(signals[:, None] - signals, axis=2).sum(axis=1).argmin()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    grid = X.loc[[central] * len(centres)].assign(age=centres[:, 0], dose=centres[:, 1])
    assert model.classes_[mesh.get_array().ravel()].tolist() == model.predict(grid).tolist()
    with pytest.raises(ValueError, match=r"'ecg'.* cannot lie along an axis"):
        report.plot_decision_regions(model, ["ecg", "age"])


@pytest.mark.parametrize("name", LEARNED)
def test_learned_models_have_the_other_pictures(name):
    model = learned(name)
    for show in report.plot_trees, report.plot_history, report.to_dot, report.to_latex:
        show(model)
    if "regressor" not in name:
        report.plot_roc(model, NEW, TRUTH)
        report.plot_reliability(model, NEW, TRUTH)


@pytest.mark.parametrize(
    ("leaf", "column"),
    [(WARPED, "ecg"), ("ecg", "ecg"), ("where", "where"), ("cosine(topic)", "topic")],
)
def test_what_cannot_take_an_array_names_its_column(leaf, column):
    model = fixed(f"mean(age, {leaf})")
    for export in report.to_sympy, lambda m: m.transform(X), lambda m: m.get_feature_names_out():
        with pytest.raises(ValueError, match=f"Column '{column}' holds an array"):
            export(model)
    with pytest.raises(ValueError, match=f"an array in each row of .*'{column}'"):
        report.to_code(model, "c")


def test_a_formula_that_reads_no_array_is_exported_as_ever():
    model = fixed("mean(hour, age)")
    np.testing.assert_allclose(model.transform(X), X[["clock", "age"]] / 2)
    assert model.get_feature_names_out().tolist() == ["hour", "age"]
    formula = report.to_sympy(model)["fast"]
    values = {"hour_a": 23, "hour_b": 2, "age_a": 0, "age_b": 1}
    assert float(formula.subs({s: values[s.name] for s in formula.free_symbols})) == 2


def test_code_reads_a_cycle_from_the_tables_own_column():
    table = pd.DataFrame({"clock": np.arange(48) / 2})
    labels = np.where(abs(table["clock"] - 12) < 6, "day", "night")
    model = PrototypeClassifier(prototypes=1, max_size=1, random_state=0)
    model.set_params(columns={"hour": COLUMNS["hour"]}).fit(table, labels)
    exec(report.to_code(model, "python"), exported := {})
    found = [exported["predict_proba"](row) for row in table.to_dict("records")]
    np.testing.assert_allclose(found, model.predict_proba(table), atol=1e-9)
    assert "the shorter way round" in page_of(model, (table, labels))[1]
