import re
from argparse import Namespace

import compare as compare_script
import compare_combiners
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_diabetes, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from evoknn import auch, compare, read_table, report
from evoknn.cli import main
from evoknn.comparison import Results

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FITS = []


class Spy(ClassifierMixin, BaseEstimator):
    """Records its fits, and raises `error` at the fit numbered `at`."""

    error, at, size_ = None, None, 7

    def __init__(self, share=1, cv=None, random_state=None):
        self.share, self.cv, self.random_state = share, cv, random_state

    def fit(self, X, y, groups=None, sample_weight=None):
        FITS.append(Namespace(model=self, X=X, groups=groups, weights=sample_weight))
        if len(FITS) == self.at:
            raise self.error
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[[0] * len(X)]


@pytest.fixture(autouse=True)
def _no_fits_yet():
    FITS.clear()


@pytest.mark.parametrize("binary", [True, False])
def test_scores_are_scikit_learns(wine, binary):
    X, y = wine[0].iloc[:, 2:5], (wine[1] == 1 if binary else wine[1]).astype(str)
    theirs = ["accuracy", "roc_auc" if binary else "roc_auc_ovr", "neg_log_loss", "f1_macro"]
    ours = ["accuracy", "roc_auc", "neg_log_loss", metrics.get_scorer("f1_macro")]
    scores = compare({"nb": GaussianNB()}, {"wine": (X, y)}, cv=3, scoring=ours).scores
    expected = cross_validate(GaussianNB(), X, y, cv=FOLDS, scoring=theirs)
    assert list(scores)[:7] == ["data", "method", "seed", "fold", *ours[:3]]
    assert list(scores)[8:] == ["size", "seconds"]
    assert np.allclose(scores.iloc[:, 4:8].T, [expected[f"test_{name}"] for name in theirs])


def test_a_weight_scores_as_repeated_rows_even_where_a_fold_lacks_a_class(wine):
    X, y = wine[0].to_numpy()[:, 2:5], wine[1].to_numpy()
    train, test = np.arange(0, 178, 2), np.arange(1, 130, 2)
    weights, names = np.arange(178) % 3, ["accuracy", "brier", "auch", "neg_log_loss"]
    data = {"wine": (X, y, None, weights)}
    row = compare({"nb": GaussianNB()}, data, cv=[(train, test)], scoring=names).scores.iloc[0]
    test = test.repeat(weights[test])
    proba = GaussianNB().fit(X[train], y[train], weights[train]).predict_proba(X[test])
    assert list(row[names]) == pytest.approx(
        [
            np.mean(proba.argmax(axis=1) == y[test]),
            1 - np.mean((proba - np.eye(3)[y[test]]) ** 2) * 3 / 2,
            np.mean([auch(y[test] == c, proba[:, c]) for c in (0, 1)]),
            -metrics.log_loss(y[test], proba, labels=[0, 1, 2]),
        ]
    )


def test_a_class_never_seen_has_probability_0_and_an_undefined_auc_is_left_out():
    data = {"rare": (np.zeros((6, 1)), list("bcacbb"))}
    folds, names = [([0, 1], [2, 3]), ([0, 1], [4, 5])], ["roc_auc", "brier", "neg_log_loss"]
    with pytest.warns(UserWarning, match="roc_auc is undefined on some folds of 'rare'"):
        results = compare({"guess": DummyClassifier()}, data, cv=folds, scoring=names)
    assert list(results.scores.loc[0, names]) == pytest.approx([0.5, 0.5, -53 * np.log(2) / 2])
    assert list(results.summary().loc["guess", ["roc_auc", "failed"]]) == [0.5, 0]


@pytest.mark.parametrize("groups", [None, np.arange(442) // 4])
def test_regressors_get_r2_on_unstratified_folds(groups):
    X, y = load_diabetes(return_X_y=True)
    folds = (KFold if groups is None else GroupKFold)(5, shuffle=True, random_state=0)
    scores = compare({"ridge": Ridge()}, {"diabetes": (X, y, groups)}).scores
    assert np.allclose(scores["r2"], cross_val_score(Ridge(), X, y, groups=groups, cv=folds))


def test_groups_weights_and_seeds_reach_a_pipelines_last_step(wine):
    groups, weights = np.arange(178) // 3, np.arange(178) + 1.0
    open_seeds = make_pipeline(StandardScaler(), Spy(cv=KFold(shuffle=True)))
    methods = {"open": open_seeds, "fixed": Spy(random_state=9), "knn": KNeighborsClassifier()}
    with pytest.warns(UserWarning, match="^'knn' cannot take row weights"):
        results = compare(methods, {"wine": (*wine, groups, weights)}, cv=2, seeds=[3, 4])
    folds = list(StratifiedGroupKFold(2, shuffle=True, random_state=0).split(*wine, groups))
    for fit, (train, _) in zip(FITS, folds * 4, strict=True):
        assert np.array_equal([fit.groups, fit.weights], [groups[train], weights[train]])
    assert [fit.model.random_state for fit in FITS] == [3, 3, 4, 4, 9, 9, 9, 9]
    assert [fit.model.cv.random_state for fit in FITS[:4]] == [3, 3, 4, 4]
    assert open_seeds[-1].random_state is open_seeds[-1].cv.random_state is None
    assert list(results.summary()["size"].fillna(0)) == [7, 7, 0]


def test_a_search_passes_weights_on(wine):
    search = GridSearchCV(Spy(), {"share": [1]}, cv=GroupKFold(2))
    results = compare({"search": search}, {"wine": (*wine, np.arange(178), np.ones(178))}, cv=2)
    assert [len(fit.weights) for fit in FITS] == [len(fit.X) for fit in FITS]
    assert list(results.scores["size"]) == [7, 7]


def test_a_checkpoint_does_only_the_fits_that_it_lacks(wine, tmp_path, monkeypatch):
    X, y = wine

    def new_fits(methods=None, parts=wine, **options):
        FITS.clear()
        compare(
            methods or {"a": Spy()}, {"wine": parts}, **{"cv": 2, **options}, checkpoint=tmp_path
        )
        return len(FITS)

    with monkeypatch.context() as patch:
        patch.setattr(Spy, "error", KeyboardInterrupt)
        patch.setattr(Spy, "at", 2)
        with pytest.raises(KeyboardInterrupt):
            new_fits()
    assert [new_fits(), new_fits(parts=(X.copy().set_axis(X.index + 5), y))] == [1, 0]
    assert new_fits({"b": Spy(), "a": Spy()}) == new_fits(seeds=[1, 0]) == 2
    assert new_fits({"a": Spy(share=2)}) == new_fits({"a": Spy(share=1.0)}) == 2
    assert [new_fits(cv=KFold(2, shuffle=True)) for _ in range(2)] == [2, 0]
    assert new_fits(scoring={"accuracy": "f1_macro"}) == 2
    assert new_fits() == 0
    for parts in (
        (X + np.eye(*X.shape) * 1e-9, y),
        (X.add_prefix("x"), y),
        (X.astype({"magnesium": "category"}), y),
        (X, y + 1),
        (X, y, None, np.full(178, 2)),
    ):
        assert [new_fits(parts=parts), new_fits(parts=parts)] == [2, 0]


def test_workers_and_other_processes_share_results(run_script, tmp_path):
    source = """
        import sys, evoknn
        assert not {"sklearn", "pandas"} & sys.modules.keys()
        from sklearn.tree import ExtraTreeClassifier
        methods, data = {"tree": ExtraTreeClassifier()}, {"iris": evoknn.read_table("iris")}
        results = evoknn.compare(methods, data, seeds=range(2), checkpoint="runs", n_jobs=2)
        print(results.scores.to_csv(), end="")
    """
    printed, methods = run_script(source).stdout, {"tree": ExtraTreeClassifier()}
    saved, alone = (
        compare(methods, {"iris": read_table("iris")}, seeds=range(2), checkpoint=folder).scores
        for folder in (tmp_path / "runs", None)
    )
    assert saved.to_csv() == printed  # with the same seconds
    assert alone["accuracy"].equals(saved["accuracy"])
    assert len(list((tmp_path / "runs").iterdir())) == 10


def test_a_failure_is_reported_ranked_last_and_tried_again(wine, tmp_path, monkeypatch):
    methods = {"spy": Spy(), "worse": DummyClassifier(strategy="constant", constant=2)}
    data = {"wine": wine, "less": (wine[0][9:], wine[1][9:])}
    monkeypatch.setattr(Spy, "error", KeyError("oh"))
    monkeypatch.setattr(Spy, "at", 2)
    with pytest.warns(UserWarning, match="'spy' failed on 'wine': KeyError: 'oh'"):
        results = compare(methods, data, cv=3, checkpoint=tmp_path)
    assert results.failures.to_numpy().tolist() == [
        ["wine", "spy", 0, 1, "accuracy", "KeyError: 'oh'"]
    ]
    assert list(results.ranks()["spy"]) == [2, 1]
    summary = results.summary()
    assert list(summary["accuracy"].isna()) == list(summary["failed"]) == [1, 0]
    assert list(summary.loc["worse", ["wins", "losses"]]) == [1, 1]
    assert compare(methods, data, cv=3, checkpoint=tmp_path).failures.empty
    assert len(FITS) == 7


def test_a_score_that_fails_costs_no_other(wine):
    svm, names = make_pipeline(StandardScaler(), LinearSVC()), ["roc_auc", "brier"]
    with pytest.warns(UserWarning, match="predict_proba"):
        results = compare({"svm": svm}, {"wine": wine}, cv=2, scoring=names)
    assert results.summary().loc["svm", "roc_auc"] > 0.99
    assert results.summary("brier").loc["svm", "failed"] == 1


def test_ranks_tests_and_their_picture():
    steps = np.arange(1, 11) / 100
    means = {"a": steps * 0, "b": steps * np.resize([1, -1, -1], 10), "$c$": steps - 1}
    scores = pd.concat(
        pd.DataFrame({"data": list("qwertyuiop"), "method": name, "seed": 0, "fold": 0, "r2": r2})
        for name, r2 in means.items()
    )
    results = Results(scores, scores[:0].assign(score="", error=""))
    summary = results.summary()
    assert list(summary["rank"]) == [1.4, 1.6, 3]
    assert summary[["wins", "ties", "losses"]][1:].to_numpy().tolist() == [[4, 0, 6], [0, 0, 10]]
    assert list(summary["p"][1:]) == pytest.approx([wilcoxon(means["b"]).pvalue, 2 * 2 / 2**10])
    assert list(results.tests()["p"][1:]) == pytest.approx([3 * 2 / 2**10] * 2)
    for alpha, bar in (0.05, [1.4, 1.6]), (0.001, [1.4, 3]):
        lines = report.plot_ranks(results, alpha=alpha).lines
        assert [list(line.get_xdata()) for line in lines] == [[1.4, 1.6, 3], bar]
    plt.close("all")


def test_on_one_data_set_the_tests_are_over_runs():
    luck = np.arange(1, 11) / 1000
    runs = {
        "fixed": 0.7,
        "also fixed": 0.8,
        "lucky": 0.7 + luck * (-1) ** np.arange(10),
        "good": 0.9 + luck,
    }
    scores = pd.concat(
        pd.DataFrame(
            {"data": "d", "method": name, "seed": range(10), "fold": fold, "r2": r2 + fold}
        )
        for name, r2 in runs.items()
        for fold in range(3)
    )
    results = Results(scores, scores[:0].assign(score="", error=""))
    summary = results.summary()[1:]
    records = summary[["wins", "ties", "losses"]].to_numpy().tolist()
    assert records == [[1, 0, 0], [5, 0, 5], [10, 0, 0]]
    assert list(summary["p"]) == pytest.approx([1, 1, 3 * 2 / 2**10])
    ax = report.plot_ranks(results)
    assert ax.get_title().endswith("over 10 seeds")
    assert [list(line.get_xdata()) for line in ax.lines[1:]] == [[2, 3], [3, 4]]
    plt.close("all")


def test_only_seeds_that_change_a_score_are_evidence():
    methods = {"guess": DummyClassifier(), "bayes": GaussianNB(), "tree": ExtraTreeClassifier()}
    results = compare(methods, {"wine": read_table("wine")}, cv=2, seeds=range(8))
    found = results.tests(against="guess")[["wins", "p"]].to_numpy(float)
    assert found == pytest.approx(np.array([[1, 1], [8, 2 * 2 / 2**8]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": [Spy()]}, "methods must be a dict"),
        ({"methods": {"a": DecisionTreeClassifier}}, "'a' must be a scikit-learn estimator"),
        ({"methods": {"a": Spy(), "b": Ridge()}}, "classifiers and regressors apart"),
        ({"data": {"d": np.eye(3)}}, r"'d' must be \(X, y\)"),
        ({"data": {"d": (np.eye(3), [0, 1])}}, "'d'.*inconsistent numbers"),
        ({"data": {"d": (np.eye(2), [0, 1], None, [1, -1])}}, "sample_weight is -1.0 in row 1"),
        ({"cv": 3}, "2 groups can fill at most 2 folds"),
        ({"cv": KFold(2)}, "one group among both"),
        ({"seeds": 3}, r"range\(3\)"),
        ({"scoring": "acuracy"}, "did you mean 'accuracy'"),
        ({"scoring": {"size": "accuracy"}}, "repeated: 'size'"),
        ({"checkpoint": __file__}, "must be a folder"),
    ],
)
def test_mistakes_are_named_before_any_fit(change, message):
    data = {"d": (np.eye(8), [0, 0, 1, 1] * 2, [0, 1] * 4)}
    with pytest.raises(ValueError, match=message):
        compare(**{"methods": {"a": Spy()}, "data": data, "cv": 2, **change})
    assert not FITS


def test_the_commands_table_with_groups_weights_and_balance(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=80).repeat(3)})
    y = pd.Series(np.where(X["a"] + rng.normal(size=80).repeat(3) > 1.5, "ill", "well"))
    X.assign(family=np.arange(240) // 3, n=1, target=y).to_csv(tmp_path / "t.csv", index=False)
    command = ["compare", str(tmp_path / "t.csv"), "--methods", "knn", "logistic", "--folds", "2"]
    command += ["--groups", "family", "--quiet"]
    assert main([*command, "--weights", "n", "--scoring", "balanced_accuracy"]) == 0
    out, err = capsys.readouterr()
    assert "evoknn: 'knn' cannot take row weights" in err
    plain = re.search(r"logistic +([\d.]+)", out)[1]
    assert main([*command, "--ignore", "n", "--scoring", "brier", "--balanced"]) == 0
    out, err = capsys.readouterr()
    assert "--balanced does not change how 'knn' learn" in err
    assert re.search(r"brier over 2 folds of whole groups\n +mean +sd +Balanced accuracy", out)
    assert float(re.search(r"logistic( +[\d.]+){3}", out)[1]) > float(plain) + 5


def test_compare_gives_scikit_learns_own_figures(capsys):
    assert main(["compare", "wine", "--methods", "knn", "nca", "--seed", "4", "--folds", "3"]) == 0
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier())
    folds = StratifiedKFold(3, shuffle=True, random_state=4)
    scores = 100 * cross_val_score(knn, *read_table("wine"), cv=folds)
    auc, loss = (
        abs(cross_val_score(knn, *read_table("wine"), cv=folds, scoring=name).mean())
        for name in ("roc_auc_ovr", "neg_log_loss")
    )
    row = rf"knn +{scores.mean():.1f} +{scores.std(ddof=1):.1f} +{auc:.3f} +{loss:.3f} +[\d.]+"
    row += r"\n  nca +9"
    assert re.search(row, capsys.readouterr().out)


def test_compare_on_numbers_and_with_a_method_that_fails(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("evoknn.comparison.methods._TREES", 20)
    prices, area = str(tmp_path / "prices.csv"), np.random.default_rng(0).uniform(1, 9, 80)
    town = np.resize(["Ayr", "Ely", ""], 80)
    pd.DataFrame({"area": area, "town": town, "target": 10 * area + 20 * (town == "Ely")}).to_csv(
        prices
    )
    assert (
        main(
            ["compare", prices, "--folds", "2", "--methods", "tuned-knn", "random-forest", "ridge"]
        )
        == 0
    )
    assert re.search(
        r"R².*tuned-knn +0\.9.*random-forest +0\.9.*ridge +1\.000", capsys.readouterr().out, re.S
    )
    assert main(["compare", prices, "--methods", "nca"]) == 1
    (tmp_path / "rare.csv").write_text("a,class\n" + "0,x\n1,x\n8,y\n9,y\n" * 3 + "30,z\n")
    flags = ["--folds", "2", "--methods", "composite", "tree"]
    assert main(["compare", str(tmp_path / "rare.csv"), *flags]) == 0
    assert re.search(r"composite +failed: Class 'z'.*\n  tree +9", capsys.readouterr().out)


def test_combiners_are_compared_on_two_class_files_only(tmp_path, capsys):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.assign(target=y).to_csv(tmp_path / "three.csv")
    X[["alcohol"]].assign(target=y == 0).to_csv(tmp_path / "two.csv")
    compare_combiners.main([str(tmp_path), "--seeds", "0", "--folds", "2", "--jobs", "1"])
    areas, _ = capsys.readouterr().out.split("\n\n")  # the ablation follows
    _, _, two, mean = map(str.split, areas.splitlines())
    assert (two[0], two[1:]) == ("two", mean[1:])
    assert all(0.7 < float(area) <= 1 for area in two[1:-2])


def test_a_comparison_resumes_and_counts_wins(tmp_path, capsys):
    for name in "iris", "wine":
        X, y = read_table(name)
        X.assign(target=y).to_csv(tmp_path / f"{name}.csv", index=False)
    results, peers = tmp_path / "done.v1", tmp_path / ".peers"
    peers.write_text("name,guess\niris,33\nwine,100\n")
    flags = ["--methods", "knn", "nca", "--folds", "2", "--seeds", "0", "--jobs", "1"]
    command = [str(tmp_path), *flags, "--results", str(results), "--peers", str(peers)]
    compare_script.main(command)
    whole, saved = capsys.readouterr().out, sorted(results.iterdir())
    assert re.search(
        r"knn against \| nca \| guess\*.*wins.* 1 \|\n.* 0 \|\n.*losses.* 1 \|", whole, re.S
    )
    saved[0].write_text(saved[0].read_text()[:-20])
    written = [file.stat().st_mtime_ns for file in saved]
    compare_script.main(command)
    assert [file.stat().st_mtime_ns != old for file, old in zip(saved, written, strict=True)] == [
        True
    ] + [False] * 7
    assert capsys.readouterr().out.split("seconds")[0] == whole.split("seconds")[0]
    compare_script.main([*command[:-2], "--methods", "knn"])
    clean = capsys.readouterr().out
    assert "| data | knn |\n" in clean
    compare_script.main([*command[:-2], "--methods", "knn", "--noise"])
    clean_mean, noisy_mean = (
        float(re.search(r"mean\*\* \| ([\d.]+)", out)[1])
        for out in (clean, capsys.readouterr().out)
    )
    assert noisy_mean < clean_mean
