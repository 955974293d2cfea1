import base64
import re
from functools import partial
from io import BytesIO
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from deap import tools
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    RegionalClassifier,
)
from evoknn.combiner import CombinerSet
from evoknn.distance import DistanceSet
from evoknn.report import (
    plot_decision_regions,
    plot_front,
    plot_history,
    plot_importances,
    plot_reliability,
    plot_roc,
    plot_trees,
    to_dot,
    to_latex,
)

QUICK = {"population_size": 6, "generations": 2, "random_state": 0}
NAMES, LABELS = ["$a_{1$ <b>&", r'"\frac%'], ["$5 to $10", "_low", "<script>"]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=NAMES)
Y = np.array(LABELS)[np.where(X[NAMES[0]] > 0.5, 0, 1 + (X[NAMES[1]] > 0))]


@pytest.fixture(scope="module")
def model():
    return DistanceTreeClassifier(**QUICK).fit(X, Y)


def shown(ax):
    """The text of the picture, as a reader of its SVG gets it."""
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image := BytesIO(), format="svg")
    texts = ElementTree.fromstring(image.getvalue()).iterfind(".//{*}text")
    return " ".join(text.text or "" for text in texts)


@pytest.mark.parametrize(
    ("plot", "words"),
    [
        (plot_trees, NAMES + LABELS),
        (plot_importances, NAMES + LABELS),
        (plot_decision_regions, NAMES + LABELS),
        (partial(plot_roc, X=X, y=Y), [*LABELS, "operating point"]),
        (plot_front, ["this model"]),
        (plot_history, ["population mean"]),
    ],
)
def test_names_stay_text_on_the_given_axes(plot, words, model):
    _, ax = plt.subplots()
    assert plot(model, ax=ax) is ax
    assert plt.get_fignums() == [ax.figure.number]
    text = shown(ax)
    assert [word for word in words if word not in text] == []


def test_the_roc_curve_and_its_operating_point():
    positive = LABELS[1] == Y
    fitted = KMeanClassifier().fit(X[:20], positive[:20])
    curve, hull, point = plot_roc(fitted, X[20:], positive[20:]).lines[:3]
    area = roc_auc_score(positive[20:], fitted.predict_proba(X[20:])[:, 1])
    assert np.trapezoid(*curve.get_data()[::-1]) == pytest.approx(area)
    assert np.trapezoid(*hull.get_data()[::-1]) >= area - 1e-12
    called, truth = fitted.predict(X[20:]), positive[20:]
    assert point.get_xydata().tolist() == [[called[~truth].mean(), called[truth].mean()]]


def test_the_regions_are_the_predictions(model):
    mesh = plot_decision_regions(model, NAMES[::-1]).collections[0]
    corners = mesh.get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    expected = model.predict(pd.DataFrame(centres[:, ::-1], columns=NAMES))
    assert (model.classes_[mesh.get_array().ravel()] == expected).all()
    with pytest.raises(ValueError, match="two of the numeric"):
        plot_decision_regions(model, ["a", "b"])


def test_no_two_texts_overlap_with_many_classes_and_long_names():
    names = [f"a very long name of a measurement, number {i}" for i in range(4)]
    formulas = [f'max({i + 2} * "{names[0]}", min("{names[1]}", "{names[3]}"))' for i in range(26)]
    fitted = KMeanClassifier(distance=formulas).fit(
        pd.DataFrame(np.eye(78, 4), columns=names), [*range(26)] * 3
    )
    ax = plot_trees(fitted)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 and box.x1 <= ax.figure.bbox.x1 for box in boxes)
    assert min(text.get_size() for text in ax.texts) > 8


@pytest.mark.parametrize(
    "other",
    [
        DistanceTreeClassifier(**QUICK),
        DistanceForestClassifier(2, **QUICK),
        DistanceForestRegressor(2, **QUICK),
        CompositeClassifier(cv=2, **QUICK),
        RegionalClassifier(DistanceTreeClassifier(**QUICK)),
    ],
    ids=lambda other: type(other).__name__,
)
def test_a_fitted_model_draws_itself_in_a_notebook(other):
    assert "image/png" not in other._repr_mimebundle_()
    assert "<img" not in other._repr_html_()
    other.fit(X, X.sum(axis=1) if isinstance(other, DistanceForestRegressor) else Y)
    bundle = other._repr_mimebundle_()
    assert base64.b64decode(bundle["image/png"]).startswith(b"\x89PNG")
    assert not re.search("<script>|<b>", bundle["text/html"])
    assert bundle["text/html"] == other._repr_html_()
    assert plt.get_fignums() == []


def test_showing_a_model_computes_no_importances(wine, monkeypatch):
    calls = []
    monkeypatch.setattr("evoknn.estimators.by_distance.error_growth", lambda *_: calls.append(1))
    model, regressor = KMeanClassifier(), DistanceTreeRegressor(generations=0, random_state=0)
    assert not {"feature_importances_", "class_importances_"} & set(dir(model))
    search = GridSearchCV(KMeanClassifier(), {"k": [1]}, cv=2)
    for shown in model, regressor, make_pipeline(KMeanClassifier()), search:
        assert "text/html" in shown.fit(*wine)._repr_mimebundle_()
        assert type(shown).__name__ in estimator_html_repr(shown)
    assert {"feature_importances_", "class_importances_", "predict_proba"} <= set(dir(model))
    assert "feature_importances_" in dir(regressor)
    assert not {"class_importances_", "predict_proba"} & set(dir(regressor))
    assert calls == []


def test_latex():
    tree = DistanceSet(NAMES).parse(r'max(2e-07 * "$a_{1$ <b>&", "\"\\frac%")')
    assert to_latex(tree) == (
        r"$\text{max}(2 \times 10^{-7} \cdot \text{\$a\_\{1\$ \textless{}b\textgreater{}\&},"
        r"\allowbreak \text{\texttt{\char34}\textbackslash{}frac\%})$" + "\n"
    )
    sums = CombinerSet(["a"]).parse("(T + -1) * (T - (T - T)) / T")
    assert (
        to_latex(sums).replace(r"\text{T}", "T") == "$\\frac{(T + (-1)) \\cdot (T - (T - T))}{T}$\n"
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("0.4 * [a / b ** 2]", r"0.4 \cdot \left[\frac{a}{b^{2}}\right]"),
        ("[(a / b) ** -0.5]", r"\left[\left(\frac{a}{b}\right)^{-0.5}\right]"),
        ("[(a * b) ** 2 - (a ** 2) ** 3]", r"[(a \cdot b)^{2} - (a^{2})^{3}]"),
        ("[(-2) ** 2 + 1e-07 ** 2]", r"[(-2)^{2} + (1 \times 10^{-7})^{2}]"),
        ("[sqrt(a + b) * abs(a - b) ** 2]", r"[\sqrt{a + b} \cdot \left|a - b\right|^{2}]"),
        ("[log(a / b)]", r"\left[\text{log}\left(\frac{a}{b}\right)\right]"),
    ],
)
def test_latex_sets_features_as_mathematics(formula, expected):
    written = to_latex(DistanceSet(["a", "b"]).parse(formula))
    assert re.sub(r"\\text\{(.)\}", r"\1", written) == f"${expected}$\n"


def test_a_bracket_is_one_box_with_its_whole_formula():
    name = r'"$a_{1$ <b>&"'
    feature = f"[sqrt({name}) / ({name} + 1) ** 2 - 2 * {name}]"
    model = KMeanClassifier(distance=f"max(0.5 * {feature}, {name})").fit(X, Y)
    ax = plot_trees(model)
    assert len([text for text in ax.texts if text.get_bbox_patch()]) == 3
    assert f"0.5 × {feature}" in shown(ax)
    boxes = re.findall(r'label="(.*)", shape=box', to_dot(model))
    assert boxes[0] == "0.5 × " + feature.replace('"', r"\"").replace("&", "&amp;")
    assert len(boxes) == 2


def test_latex_joins_no_signs_of_a_name():
    tree = DistanceSet(["a-b---c,,d?`'"]).parse('"a-b---c,,d?`\'"')
    assert (
        to_latex(tree)
        == r"$\text{a-b-\kern0pt -\kern0pt -c,\kern0pt ,d?\textasciigrave{}\textquotesingle{}}$"
        + "\n"
    )


def test_dot():
    text = to_dot(DistanceSet(NAMES).parse(r'max(2 * "$a_{1$ <b>&", "\"\\frac%")'))
    assert re.findall(r"n\d \[label=(.*), shape", text) == [
        '"max"',
        '"2 × $a_{1$ <b>&amp;"',
        r'"\"\\frac%"',
    ]
    assert re.findall(r"n\d -> n\d", text) == ["n0 -> n1", "n0 -> n2"]


def test_the_history_plot_shows_the_logbook(model):
    best, mean = plot_history(model.history_).lines
    assert (list(best.get_ydata()), list(mean.get_ydata())) == model.history_.select("max", "avg")


@pytest.mark.parametrize("value", [lambda x: x, lambda x: (x, -1.0)], ids=["one", "two objectives"])
def test_the_history_plot_finds_the_fitness_among_deaps_chapters(value):
    statistics = tools.MultiStatistics(size=tools.Statistics(abs), fitness=tools.Statistics(value))
    statistics.register("min", np.min, axis=0)
    statistics.register("avg", np.mean, axis=0)
    logbook = tools.Logbook()
    logbook.record(gen=3, **statistics.compile([-4.0, 2.0]))
    logbook.record(gen=4, **statistics.compile([-6.0, 0.0]))
    assert {
        line.get_label(): line.get_xydata().tolist() for line in plot_history(logbook).lines
    } == {
        "minimum": [[3, -4], [4, -6]],
        "population mean": [[3, -1], [4, -3]],
    }


def test_a_logbook_needs_statistics_but_no_generations():
    logbook = tools.Logbook()
    with pytest.raises(ValueError, match="none of the statistics 'max'"):
        plot_history(logbook)
    logbook.record(max=7)
    assert plot_history(logbook).lines[0].get_xydata().tolist() == [[0, 7]]


@pytest.mark.parametrize("y", [Y, LABELS[1] == Y], ids=["three classes", "two"])
def test_reliability_is_scikit_learns_calibration_curve(y):
    models = {"_ours $1$": KMeanClassifier(), "logistic": LogisticRegression()}
    ax = plot_reliability({name: m.fit(X[:30], y[:30]) for name, m in models.items()}, X, y)
    first, areas, counts = int(y.dtype == bool), [], []
    for fitted, line, dots in zip(models.values(), ax.lines, ax.collections, strict=False):
        proba = fitted.predict_proba(X)[:, first:].ravel()
        occurs = (y[:, None] == fitted.classes_[first:]).ravel()
        observed, predicted = calibration_curve(occurs, proba, n_bins=10)
        np.testing.assert_allclose(line.get_data(), [predicted, observed])
        areas += list(dots.get_sizes())
        counts += [count for count in np.histogram(proba, 10, (0, 1))[0] if count]
    np.testing.assert_allclose(np.divide(areas, max(areas)), np.divide(counts, max(counts)))
    assert "_ours $1$ logistic" in shown(ax)


def test_reliability_explains_what_it_cannot_draw(model):
    other = LogisticRegression().fit(X, LABELS[0] == Y)
    for models, y, reason in [
        (KMeanClassifier(), Y, "not a fitted classifier"),
        ({}, Y, "empty"),
        ({"a": model, "b": other}, Y, "classes differ"),
        (model, Y[1:], "each of 90 rows"),
        (model, np.arange(90), "none of the model's classes"),
        (model, [None, *Y[1:]], "missing labels"),
    ]:
        with pytest.raises(ValueError, match=reason):
            plot_reliability(models, X, y)
