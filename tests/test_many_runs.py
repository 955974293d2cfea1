"""What `compare` keeps of each fit, and the tests, plots and tables of a study."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from deap import tools
from scipy.stats import mannwhitneyu, wilcoxon
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evoknn
from evoknn import KMeanClassifier, compare, report
from evoknn.comparison import Results
from evoknn.comparison.results import FIT

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(1, 2, (60, 3)), columns=["a", "b", "c d"])
Y = (X["a"] > X["b"]).astype(int)
DATA, TRAIN, TEST = {"d": (X, Y)}, np.arange(40), np.arange(40, 60)
SPLIT = [(TRAIN, TEST)]
GP = evoknn.DistanceTreeClassifier.thesis(population_size=6, generations=2)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def alone(method, seed=0, y=Y):
    return clone(method).set_params(random_state=seed).fit(X.iloc[TRAIN], y[TRAIN])


def results_of(scores, **frames):
    return Results(scores, scores[:0].assign(score="", error=""), **frames)


def test_histories_and_formulas_are_each_fits_own_through_pipelines_and_searches():
    unscaled = StandardScaler(with_mean=False, with_std=False).set_output(transform="pandas")
    nested = GridSearchCV(make_pipeline(unscaled, GP), {}, cv=2)
    results = compare(
        {"nb": GaussianNB(), "gp": GP, "nested": nested}, DATA, cv=SPLIT, seeds=[3, 4]
    )
    histories, formulas = (
        frame.set_index(["method", "seed"]).sort_index()
        for frame in (results.histories, results.formulas)
    )
    assert set(results.histories["method"]) == set(results.formulas["method"]) == {"gp", "nested"}
    for key in histories.index.unique():
        model = alone(GP, seed=key[1])
        for column in "gen", "max", "avg":
            assert list(histories.loc[key, column]) == model.history_.select(column)
        assert dict(formulas.loc[key, ["label", "formula"]].to_numpy()) == model.formulas_


def test_a_resumed_comparison_has_every_frame(tmp_path):
    def run():
        options = {"cv": SPLIT, "seeds": [0, 1], "checkpoint": tmp_path}
        return compare({"gp": GP}, DATA, collect=lambda m, X, y: {"y": y, "no": np.nan}, **options)

    first, second = run(), run()
    for name in "scores", "histories", "formulas", "leaves", "collected":
        assert len(getattr(first, name))
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name))
    assert (second.histories.groupby("seed")["seconds"].diff().dropna() > 0).sum() == 4


def test_a_fit_that_was_saved_with_only_its_scores_is_kept(tmp_path, caplog):
    def run(**options):
        return compare({"gp": GP}, DATA, cv=SPLIT, checkpoint=tmp_path, **options)

    first, (file,) = run(), tmp_path.iterdir()
    saved = json.loads(file.read_text())
    file.write_text(json.dumps({k: v for k, v in saved.items() if isinstance(v, float)}))
    second = run(seeds=[0, 1])
    assert second.scores[:1].equals(first.scores)  # with the same seconds
    assert set(second.histories["seed"]) == {1}
    assert "An earlier release saved 1 of these fits" in caplog.text
    assert list(run(collect=lambda m, X, y: {"n": len(X)}).collected["n"]) == [20]


def test_callbacks_reach_the_workers():
    callbacks = [lambda state: {"twice": 2 * state.generation}, lambda state: state.generation == 1]
    method = clone(GP).set_params(callbacks=callbacks)
    methods = {"plain": GP, "own": method, "nested": GridSearchCV(make_pipeline(method), {}, cv=2)}
    one, two = (compare(methods, DATA, cv=SPLIT, seeds=[0, 1], n_jobs=n) for n in (1, 2))
    for name in "scores", "histories", "formulas":
        ours, theirs = (
            getattr(r, name).drop(columns="seconds", errors="ignore") for r in (one, two)
        )
        pd.testing.assert_frame_equal(ours, theirs)
    last = two.histories.groupby("method")[["gen", "twice"]].max().fillna(-1)
    assert last.T.to_dict("list") == {"plain": [2, -1], "own": [1, 2], "nested": [1, 2]}


def test_a_forest_counts_by_its_members_weights():
    forest = evoknn.DistanceForestRegressor(n_estimators=3)
    methods = {"forest": forest, "tree": evoknn.DistanceTreeRegressor(generations=0)}
    y = X["a"] + X["b"] - X["c d"]
    results, model = compare(methods, {"d": (X, y)}, cv=SPLIT), alone(forest, y=y)
    assert list(results.formulas["member"]) == [0, 1, 2, None]
    assert list(results.formulas["formula"][:3]) == model.formulas_
    assert list(results.histories["member"].unique()) == [0, 1, 2, None]
    shares = results.stability().loc["d", "forest"]
    has_axis = ["axis" in formula for formula in model.formulas_]
    assert shares["axis"] == pytest.approx(model.weights_ @ has_axis)
    assert 0 < shares["axis"] < 1
    assert list(results.stability("column").loc["d", "a"]) == pytest.approx([1, 1])
    assert len(report.plot_history(results).lines) == 2


def test_composites_prototypes_and_regions():
    methods = {
        "composite": evoknn.CompositeClassifier(components={"nb": GaussianNB()}, generations=1),
        "prototypes": evoknn.PrototypeClassifier(generations=0),
        "regions": evoknn.RegionalClassifier(evoknn.DistanceTreeClassifier(generations=0)),
    }
    results = compare(methods, DATA, cv=SPLIT)
    assert list(results.histories["label"].unique()) == [1, None]
    regional = results.formulas.query("method == 'regions'")
    assert list(regional["region"].unique()) == list(alone(methods["regions"]).formulas_)
    assert list(results.stability()) == ["composite", "prototypes"]
    assert list(results.stability().loc["d", "nb"]) == [1, 0]
    assert results.stability("column").loc["d"].to_dict() == {"prototypes": {"a": 1, "b": 1}}


class Scripted(KMeanClassifier):
    """Its seed chooses its formula, and the last fails."""

    def __init__(self, formulas=(), random_state=None):
        super().__init__()
        self.formulas, self.random_state = formulas, random_state

    def fit(self, X, y):
        self.distance = self.formulas[self.random_state]
        return super().fit(X, y)


def test_leaves_that_differ_only_in_constants_or_order_are_the_same():
    formulas = [
        'mean(2 * [a / b ** 2], "c d", "c d")',
        "max([a / b ** 2.1], dtw(diff(s), 0.1))",
        'mean([a * "c d"], dtw(diff(s), 0.3), [a / b ** 3])',
        'mean([3 * "c d" * a + 1], a)',
    ]
    table = X.assign(s=list(RNG.normal(size=(60, 8))))
    methods = {"m": Scripted(formulas), "nb": Scripted(["b"] * 5)}
    with pytest.warns(UserWarning, match="'m' failed"):
        results = compare(methods, {"d": (table, Y)}, cv=SPLIT, seeds=range(5))
    assert results.stability().loc["d", "m"].to_dict() == {
        "b": 0,
        "[a / b ** _]": 0.75,
        '[a * "c d"]': 0.5,
        "dtw(diff(s), _)": 0.5,
        "a": 0.25,
        "c d": 0.25,
    }
    columns = results.stability("column").loc["d", "m"]
    assert list(columns.items()) == [("b", 0.75), ("a", 1), ("c d", 0.75), ("s", 0.5)]


def test_an_indicator_counts_for_its_column():
    table = X.assign(kind=np.resize(["p", "q", "r"], 60))
    tree = evoknn.DistanceTreeClassifier(generations=0)
    results = compare({"tree": tree}, {"d": (table, table["kind"] == "q")}, cv=SPLIT)
    assert list(results.stability().loc["d"].index) == ["kind=q"]
    assert list(results.stability("column").loc["d"].index) == ["kind"]


def test_without_formulas_or_histories_there_are_no_rows():
    results = compare({"nb": GaussianNB()}, DATA, cv=2)
    assert [len(f) for f in (results.histories, results.formulas, results.stability())] == [0] * 3
    with pytest.raises(ValueError, match="None of these fits has a history"):
        report.plot_history(results)
    with pytest.raises(ValueError, match="No fit has its size"):
        results.tests("size")


def test_collect_keeps_held_out_predictions_and_its_failure_costs_no_score():
    def collect(model, X, y):
        return {"row": X.index, "p": model.predict_proba(X)[:, 1], "seed": "mine"}

    folds = StratifiedKFold(3)
    rows = compare({"nb": GaussianNB()}, DATA, cv=folds, collect=collect).collected
    expected = cross_val_predict(GaussianNB(), X, Y, cv=folds, method="predict_proba")[:, 1]
    assert list(rows.sort_values("row")["p"]) == list(expected)
    assert set(zip(rows["seed"], rows["seed'"], strict=True)) == {(0, "mine")}
    single = compare({"nb": GaussianNB()}, DATA, cv=2, collect=lambda m, X, y: {"n": len(X)})
    assert list(single.collected["n"]) == [30, 30]
    with pytest.warns(UserWarning, match="collect must return a dict or a frame"):
        results = compare({"nb": GaussianNB()}, DATA, cv=2, collect=lambda *_: 3)
    assert list(results.failures["score"]) == ["collect"] * 2
    assert results.means().notna().all(axis=None)


def test_each_data_set_may_have_its_own_fixed_or_repeated_splits():
    data, repeated = {"fixed": (X, Y), "repeated": (X, Y)}, ShuffleSplit(4, random_state=1)
    cv = {"fixed": [(range(40), range(40, 60))], "repeated": repeated}
    results = compare({"nb": GaussianNB()}, data, cv=cv, collect=lambda m, X, y: {"row": X.index})
    tested = results.collected.groupby(["data", "fold"])["row"].agg(list)
    assert list(tested) == [list(test) for _, test in [*SPLIT, *repeated.split(X)]]
    with pytest.raises(ValueError, match="cv has no folds for 'repeated'"):
        compare({"nb": GaussianNB()}, data, cv={"fixed": 2})


def test_each_seed_may_draw_its_own_table_or_split(tmp_path):
    def run(shift):
        data = {"split": (X, Y), "table": lambda seed: (X[seed + shift :], Y[seed + shift :])}
        cv = {"split": lambda seed: ShuffleSplit(1, random_state=seed)}
        cv["table"] = [(range(30), range(30, 32))]
        options = {"seeds": [2, 5], "checkpoint": tmp_path, "cv": cv}
        results = compare(
            {"nb": GaussianNB()}, data, collect=lambda m, X, y: {"row": X.index}, **options
        )
        return list(results.collected.groupby(["data", "seed"])["row"].agg(list))

    splits = [list(next(ShuffleSplit(random_state=seed).split(X))[1]) for seed in (2, 5)]
    assert run(0) == [*splits, [32, 33], [35, 36]]
    assert run(1) == [*splits, [33, 34], [36, 37]]
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize(("score", "sign"), [("r2", 1), ("size", -1), ("seconds", -1)])
def test_tests_and_effect_sizes_over_seeds_and_over_data_sets(score, sign):
    values = np.random.default_rng(1).integers(0, 8, (2, 2, 12)) + np.array([[3], [0]])
    fits = pd.MultiIndex.from_product([["z", "y"], ["big", "small"], range(12), [0]], names=FIT)
    results = results_of(pd.DataFrame({score: values.ravel() * 1.0}, fits).reset_index())
    table, (ours, theirs) = results.tests(score, over="seeds"), sign * values.swapaxes(0, 1)
    assert table[["data", "method"]].to_numpy().tolist() == [["z", "big"], ["y", "big"]]
    assert list(table["wins"]) == list((ours > theirs).sum(axis=1))
    effects = mannwhitneyu(ours, theirs, axis=1).statistic / 12**2
    assert list(table["A"]) == pytest.approx(effects)
    low, high = sorted(wilcoxon(*pair).pvalue for pair in zip(ours, theirs, strict=True))
    assert sorted(table["p"]) == pytest.approx([2 * low, max(2 * low, high)])
    (overall,) = results.tests(score).itertuples()
    assert (overall.wins, overall.A) == (1 + sign, pytest.approx(effects.mean()))
    assert results.ranks(score).mean().idxmin() == ("big" if sign > 0 else "small")
    assert results.runs(score).loc["y", "small"].tolist() == values[1, 1].tolist()


def test_a_method_with_no_size_neither_loses_nor_fails_on_it():
    methods = {"nb": GaussianNB(), "3": KMeanClassifier(), "1": KMeanClassifier(distance="a")}
    results = compare(methods, DATA, cv=2)
    assert results.ranks("size").loc["d"].to_dict() == {"3": 2, "1": 1}
    summary = results.summary("size")
    assert (summary.loc["1", "wins"], summary["failed"].sum()) == (1, 0)


def histories(runs, data="d", method="m"):
    """From each seed's pairs of seconds and size."""
    return pd.DataFrame(
        {"data": data, "method": method, "seed": seed, "fold": 0, "gen": gen}
        | {"seconds": seconds, "size": size}
        for seed, run in enumerate(runs)
        for gen, (seconds, size) in enumerate(run)
    )


RUNS = [[(1, 9)], [(0.5, 1), (2, 8)], [(1.5, 2), (2.5, 3), (4, 4)]]


def test_a_run_that_stops_early_keeps_its_last_value():
    results = results_of(table := histories(RUNS), histories=table)
    ax = report.plot_history(results, statistic="size")
    assert ax.lines[0].get_xydata().tolist() == [[0, 2], [1, 8], [2, 8]]
    corners = {tuple(point) for point in ax.collections[0].get_paths()[0].vertices}
    assert {(0, 1.5), (0, 5.5), (2, 6), (2, 8.5)} <= corners
    ax = report.plot_history(results, statistic="size", x="seconds")
    assert ax.lines[0].get_xydata().tolist() == [[1.5, 2], [2, 8], [2.5, 8], [4, 8]]


def test_each_data_set_has_a_panel_and_each_method_one_colour():
    parts = [("d", "_first"), ("d", "$2$"), ("e", "$2$")]
    table = pd.concat([histories(RUNS, *part) for part in parts], ignore_index=True)
    results = results_of(table, histories=table)
    d, e = report.plot_history(results, statistic="size").figure.axes
    assert (d.get_title(), e.get_title()) == ("d", "e")
    assert d.lines[0].get_color() != d.lines[1].get_color() == e.lines[0].get_color()
    assert [text.get_text() for text in e.get_legend().get_texts()] == ["_first", r"\$2\$"]
    _, axes = plt.subplots(3)
    assert report.plot_history(results, axes[:2], statistic="size") is axes[0]
    report.plot_history(results, axes[2], statistic="size", data="e")
    assert [len(ax.lines) for ax in axes] == [2, 1, 1]
    for options, message in (
        ({"ax": axes[0]}, "ax has 1 axes, but 'd', 'e' need 2"),
        ({"statistic": "sise"}, "did you mean 'size'"),
        ({"statistic": "method"}, "not a number"),
        ({"x": "time"}, "x must be one of"),
        ({"data": "f"}, "data must be one of 'd', 'e'"),
    ):
        with pytest.raises(ValueError, match=message):
            report.plot_history(results, **{"statistic": "size", **options})


def test_one_logbook_takes_the_same_arguments():
    logbook = tools.Logbook()
    logbook.record(gen=0, evaluations=5, mine=3, depth={"avg": 2})
    logbook.record(gen=1, evaluations=8, depth={"avg": 4})
    logbook.record(gen=2, evaluations=9, mine=1, depth={"avg": 5})
    for statistic, points in ("mine", [[5, 3], [9, 1]]), ("depth", [[5, 2], [8, 4], [9, 5]]):
        ax = report.plot_history(logbook, statistic=statistic, x="evaluations")
        assert [line.get_xydata().tolist() for line in ax.lines] == [points]
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("evaluations", statistic)


def test_a_latex_table_escapes_rounds_and_marks_the_best():
    index = pd.Index(["[a_b]", "50%"], name="R&D")
    table = pd.DataFrame({"$x$": [0.9504, -2], "y": [0.9496, np.nan], "n": [0, -3]}, index)
    spread = pd.DataFrame({"y": [0.1, 0.02]}, index[::-1])
    assert report.latex_table(table, spread=spread, bold="max", digits=2).splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"R\&D & \$x\$ & y & n \\",
        r"\midrule",
        r"{}[a\_b] & \textbf{0.95} & \textbf{0.95} $\pm$ 0.02 & 0 \\",
        r"50\% & \textbf{\boldmath$-$2.00} & -- & $-$3 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    tests = pd.DataFrame({"method": ["a#"], "wins": pd.array([None], "Int64"), "p": [1.86e-9]})
    assert r"a\# & -- & $1.9 \times 10^{-9}$ \\" in report.latex_table(tests).splitlines()
    with pytest.raises(ValueError, match="spread has no number"):
        report.latex_table(table, spread=tests)
