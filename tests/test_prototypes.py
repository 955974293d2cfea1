import ast
import itertools
import pickle
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import benchmark_prototypes
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoknn import Operator, PrototypeClassifier, load, read_table, save
from evoknn.cli import main
from evoknn.distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, Feature
from evoknn.evolution import budget
from evoknn.prototypes import tuning
from evoknn.prototypes.design import Cases, Design

quick = partial(PrototypeClassifier, population_size=4, generations=2, random_state=0)
start_alone = partial(PrototypeClassifier, generations=0, random_state=0)


def patients(count, seed=0, has_band=False):
    """A mixed table with gaps, and each row's true risk."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "weight": rng.uniform(45, 130, count),
            "height": rng.uniform(1.3, 2.1, count),
            "blood sugar": rng.normal(6, 1, count),
            "ward": rng.choice(["east", "west", "north wing", None], count),
            "noise": rng.normal(size=count),
            "name": [f"patient {number}" for number in rng.permutation(count)],
        }
    )
    ward = 3 * (X["ward"] == "north wing") - 3 * X["ward"].isna()
    build = np.log(X["weight"] / X["height"] ** 2 / 29)
    # A narrow band of healthy builds is too curved for weight and height to follow apart.
    build = 3 * (np.abs(build) - 0.15) if has_band else build
    risk = expit(20 * build + 2 * X["blood sugar"] - 12 + ward)
    X.loc[rng.random(count) < 0.05, "blood sugar"] = np.nan
    return X, np.where(rng.random(count) < risk, "ill", "well"), risk.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = patients(1000, has_band=True)
    return PrototypeClassifier(random_state=0).fit(X, y), X, y


def page(model):
    return model.formulas_, model.prototypes_.to_dict("split"), model.fill_values_


@parametrize_with_checks([quick(population_size=2, generations=1, engine="numexpr")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def by_hand(printed, row):
    """Each class's probability, from what `fit` or `show` printed and plain Python."""
    formula = re.search(r"Distance to a prototype\n  (.*)", printed)[1]
    head, *lines = re.search(r"Prototypes\n(.*?)\n\n", printed, re.DOTALL)[1].splitlines()
    names = [name.strip("'") for name in re.split(r"\s{2,}", head.strip())]
    fills = re.findall(r"'(.*?)' ([-\d.e]+)", re.search(r"is taken for (.*)", printed)[1])
    row = {name: None if pd.isna(value) else value for name, value in row.items()}
    row |= {name: float(fill) for name, fill in fills if row[name] is None}

    def value(text, case):
        if text.startswith("["):
            source = re.sub(r'"(.*?)"', r"case['\1']", text[1:-1])
            return eval(source, {"log": np.log, "sqrt": np.sqrt, "case": case}, case)
        column, _, category = text.strip('"').partition("=")
        return (case[column] or "?") == category if category else case[column]

    pulls = {}
    for line in lines:
        cells = re.split(r"\s{2,}", line.strip())
        cells = [None if cell == "missing" else ast.literal_eval(cell) for cell in cells]
        prototype, squares = dict(zip(names, cells, strict=True)), []
        for weight, leaf in re.findall(r'(?:([\d.e-]+) \* )?(\[.*?\]|".*?"|\b(?!rms)\w+)', formula):
            a, b = value(leaf, row), value(leaf, prototype)
            difference = a - b if isinstance(a, float) else a != b
            squares.append((float(weight or 1) * difference) ** 2)
        pull = prototype["strength"] * np.exp(-np.sqrt(np.mean(squares)))
        pulls[prototype["class"]] = pulls.get(prototype["class"], 0) + pull
    return [pull / sum(pulls.values()) for pull in pulls.values()]


def test_the_printed_numbers_alone_give_every_probability(fitted, tmp_path, capsys):
    save(model := fitted[0], tmp_path / "model.json")
    assert main(["show", str(tmp_path / "model.json")]) == 0
    printed, new = capsys.readouterr().out, patients(100, seed=1)[0]
    new.loc[::7, "ward"], new.loc[::9, "height"] = "never seen", np.nan
    assert all(part in model.formulas_["ill"] for part in ("[", "ward", "blood sugar"))
    expected = [by_hand(printed, row) for row in new.to_dict("records")]
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-12)


def test_it_finds_the_feature_and_the_true_risks(fitted):
    model, (X, y, risk) = fitted[0], patients(3000, seed=1, has_band=True)
    assert re.search(
        r"\[[^\]]*weight[^\]]*height|\[[^\]]*height[^\]]*weight", model.formulas_["ill"]
    )
    assert "noise" not in model.prototypes_
    assert log_loss(y, model.predict_proba(X)) < log_loss(y == "ill", risk) + 0.05


def test_prototypes_are_short_rows_with_their_supports(fitted):
    model, X, y = fitted
    table = model.prototypes_
    assert (
        table.groupby("class")["support"].sum().to_dict() == pd.Series(y).value_counts().to_dict()
    )
    assert set(table["ward"].dropna()) <= set(X["ward"])
    assert table["weight"].between(45, 130).all()
    assert (table["weight"] == table["weight"].round(1)).all()


def test_no_row_is_in_the_model_its_file_or_its_pickle(fitted, tmp_path):
    model, X, _ = fitted
    save(model, tmp_path / "model.json")
    text, pickled = (tmp_path / "model.json").read_text(), pickle.dumps(model)
    assert "patient" not in text
    assert b"patient" not in pickled
    for value in X.select_dtypes("number").stack().dropna():
        assert repr(value)[:9] not in text
        assert np.float64(value).tobytes() not in pickled
    for copy in load(tmp_path / "model.json"), pickle.loads(pickled):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
        pd.testing.assert_frame_equal(copy.prototypes_, model.prototypes_)


def test_a_class_gets_a_prototype_for_each_of_its_clusters():
    rng, centres = np.random.default_rng(0), np.array([[0, 0], [9, 0], [-5, 8], [-5, -8]])
    X, y = centres.repeat(80, axis=0) + 2 * rng.normal(size=(320, 2)), np.arange(320) >= 80
    assert start_alone().fit(X, y).prototypes_["class"].tolist() == [False, True, True, True]
    assert quick(prototypes=2).fit(X, y).prototypes_["class"].tolist() == [False] * 2 + [True] * 2


def test_noise_gets_one_prototype_for_each_class_and_the_base_rate():
    X, y = np.random.default_rng(0).normal(size=(1300, 6)), np.arange(300) % 4 == 0
    model = quick().fit(X[:300], y)
    assert len(model.prototypes_) == 2
    assert np.abs(model.predict_proba(X[300:])[:, 1] - 0.25).mean() < 0.06


@pytest.mark.parametrize("size", [1, 3])
def test_max_size_counts_the_mentions_in_brackets_too(size, wine):
    model = quick(max_size=size).fit(*wine)
    mentions = sum(len(re.findall(rf"\b{name}\b", model.formulas_[0])) for name in wine[0])
    assert mentions == model.size_ <= size


def test_a_table_of_counts_gives_its_shares():
    X, y = [["new"], ["new"], ["old"], ["old"]], ["stay", "leave"] * 2
    model = quick().fit(X, y, sample_weight=[1600, 400, 300, 700])
    np.testing.assert_allclose(model.predict_proba(X[1:3])[:, 1], [0.8, 0.3], atol=0.01)
    assert model.prototypes_["support"].tolist() == [1100, 1900]


@pytest.mark.parametrize(
    ("weights", "expected"), [(None, [37, 3]), ([0] * 10 + [2] * 29 + [0.5], [54, 4.5])]
)
def test_class_weights_do_not_hide_how_few_rows_a_prototype_stands_for(weights, expected):
    X, y = np.arange(40.0)[:, None], ["common"] * 37 + ["rare"] * 3
    model = start_alone(class_weight="balanced").fit(X, y, sample_weight=weights)
    assert model.prototypes_.groupby("class")["support"].sum().tolist() == expected


def test_the_command_notes_other_units_and_spellings(tmp_path, capsys):
    X = pd.DataFrame({"share": np.linspace(0.2, 0.7, 80), "smoker": ["yes", "no"] * 40})
    save(start_alone().fit(X, (X["share"] > 0.45) & (X["smoker"] == "yes")), tmp_path / "m.json")
    command = ["predict", str(tmp_path / "m.json"), str(tmp_path / "new.csv")]
    X.to_csv(command[-1], index=False)
    assert main(command) == 0
    assert not capsys.readouterr().err
    (tmp_path / "new.csv").write_text("share,smoker\n0.3,Yes\n30,no\n")
    assert main(command) == 0
    notes = capsys.readouterr().err
    assert "'smoker' has 'Yes', which does not count as 'yes'" in notes
    assert "1 row(s) are far from every prototype, the first on line 3" in notes


def test_a_weight_is_a_count_of_rows():
    X, y, _ = patients(120)
    counts = np.random.default_rng(0).integers(3, size=120)
    rows = np.arange(120).repeat(counts)
    weighted = quick().fit(X, y, sample_weight=counts)
    repeated = quick().fit(X.iloc[rows], y[rows])
    assert (weighted.predict_proba(X) == repeated.predict_proba(X)).all()


def test_rows_of_one_group_count_as_one_piece_of_evidence():
    rng = np.random.default_rng(0)
    groups = np.arange(40).repeat(10)
    X, y = rng.normal(size=(40, 5))[groups] + 0.05 * rng.normal(size=(400, 5)), groups % 2
    new = rng.normal(size=(500, 5))
    claims = [
        np.abs(start_alone().fit(X, y, groups=given).predict_proba(new) - 0.5).mean()
        for given in (groups, None)
    ]
    assert claims[0] < claims[1] / 2


def test_a_users_feature_operator_is_used():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    norm = Operator("norm", "hypot({0}, {1})", takes=[Feature, Feature], returns=Feature)
    model = quick(operators=[*POWER_MEANS, WEIGHT, norm], generations=4)
    assert "norm(" in model.fit(X, np.hypot(X[:, 0], X[:, 1]) > 0.8).formulas_[True]


def test_the_cost_and_its_gradient_agree_with_plain_arithmetic(monkeypatch):
    monkeypatch.setattr(tuning, "_SMOOTHING", 1e-9)
    (X, y, _), model = patients(60), quick()
    data = model._read(X.fillna({"blood sugar": 6}), y, None, np.arange(60) % 3 + 1, True)
    pset = model._distance_set(data, [*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS])
    cases = Cases.of(data, model.encoding_, pset)
    leaves = [list(pset.parse(t)) for t in ("ward", "[weight / height]", '"ward=east"', "height")]
    rows = cases.typical(leaves, np.random.default_rng(0).random((3, 60)) ** 9)
    design = Design(leaves, np.array([0.5, 1, 0.3, 0.7]), rows, np.array([0, 1, 1]), np.arange(3.0))
    trial = tuning.Trial(cases, design)

    parts = zip(design.weights, leaves, strict=True)
    squares = sum(
        (w * pset.pairwise(leaf, data.X, np.nan_to_num(rows)) / cases.spreads.of(leaf)) ** 2
        for w, leaf in parts
    )
    pulls = np.exp(design.biases - np.sqrt(squares))
    expected = log_loss(y, pulls[:, 1:].sum(axis=1) / pulls.sum(axis=1), sample_weight=data.counts)
    assert trial.loss(trial.pulls) / data.counts.sum() == pytest.approx(expected, 1e-4)

    numbers, step = np.random.default_rng(1).normal(size=4 + 3 + 3 * 2) / 2, 0.01
    slopes = [
        approx_fprime(numbers, lambda n: trial.cost_and_gradient(n)[0], s) for s in (step, -step)
    ]
    np.testing.assert_allclose(trial.cost_and_gradient(numbers)[1], np.mean(slopes, 0), atol=0.02)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"prototypes": 0}, "prototypes, unless 'auto', must be an integer"),
        ({"prototypes": "many"}, "prototypes, unless 'auto', must be an integer"),
        ({"max_size": 0}, "max_size must be"),
        ({"operators": FEATURE_OPERATORS}, "operators must hold both"),
        ({"engine": "steam"}, "engine must be"),
    ],
)
def test_a_bad_setting_is_named(settings, reason, wine):
    with pytest.raises(ValueError, match=reason):
        quick(**settings).fit(*wine)


def test_an_operator_that_cannot_be_used_draws_a_warning(wine):
    with pytest.warns(UserWarning, match="does not use 'half'"):
        start_alone(operators=[*POWER_MEANS, WEIGHT, Operator("half", "{0} / 2")]).fit(*wine)


@pytest.mark.parametrize(
    "column",
    [[3.0] * 6, [np.nan] * 6, [1e-200, 2e-200, 3e-200, 7e-200, 8e-200, 9e-200], list("abcdef")]
    + [
        [offset + 1e150 * scale * v for v in (1, 2, 3, 7, 8, 9)]
        for offset, scale in [(0, 1), (1e9, 1e-151)]
    ],
)
def test_odd_columns_and_a_class_of_one_row_give_a_model(column):
    X, y = pd.DataFrame({"a": column}), list("xxxyyz")
    for model in quick().fit(X, y), quick(prototypes=3).fit(X, y):
        assert set(model.prototypes_["class"]) == set(y)
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_the_seed_fixes_the_model_whatever_the_workers(wine, pool):
    make = partial(quick, sample_size=100)
    expected = page(make().fit(*wine))
    assert page(make(executor=pool).fit(*wine)) == expected
    with ThreadPoolExecutor(2) as threads:
        assert page(clone(make(executor=threads)).fit(*wine)) == expected


@pytest.mark.parametrize("selection", ["nsga2", "lexicase"])
def test_other_selections_apply(selection, wine):
    assert quick(selection=selection).fit(*wine).score(*wine) > 0.9


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, caplog):
    X, y, _ = patients(150)
    quick(checkpoint=tmp_path, generations=1).fit(X, y)
    resumed, whole = quick(checkpoint=tmp_path, generations=3), quick(generations=3)
    assert (resumed.fit(X, y).predict_proba(X) == whole.fit(X, y).predict_proba(X)).all()
    assert resumed.history_ == whole.history_
    assert [message.split()[0] for message in caplog.messages] == ["Resuming"]


def test_ctrl_c_in_any_stage_keeps_a_model(wine, monkeypatch):
    gradient, calls, stop = tuning.Trial.cost_and_gradient, itertools.count(1), 0

    def counted(*arguments):
        if next(calls) == stop:
            signal.raise_signal(signal.SIGINT)
        return gradient(*arguments)

    monkeypatch.setattr(tuning.Trial, "cost_and_gradient", counted)
    quick().fit(*wine)
    total = next(calls) - 1
    for stop in total // 3, 4 * total // 5, total:  # noqa: B007
        calls = itertools.count(1)
        with pytest.raises(KeyboardInterrupt):
            (model := quick()).fit(*wine)
        assert model.score(*wine) > 0.9


@pytest.mark.parametrize("seconds", [0, 50, 1000])
def test_max_time_bounds_every_stage(seconds, wine, monkeypatch):
    """The clock moves by one second for each pass over the rows."""
    clock, gradient = [0], tuning.Trial.cost_and_gradient

    def slow(*arguments):
        clock[0] += 1
        return gradient(*arguments)

    monkeypatch.setattr(tuning.Trial, "cost_and_gradient", slow)
    monkeypatch.setattr(budget, "monotonic", lambda: clock[0])
    model = quick(max_time=seconds, generations=10**6, patience=None).fit(*wine)
    assert 0.8 * seconds <= clock[0] <= 1.1 * seconds + 2
    assert model.score(*wine) > 0.9


def test_the_command_saves_the_model_that_it_printed(tmp_path, capsys):
    X, y, _ = patients(120)
    X.assign(target=y).to_csv(table := str(tmp_path / "t.csv"), index=False)
    flags = ["--method", "prototypes", "--prototypes", "2", "--max-size", "4", "--generations", "1"]
    out = str(tmp_path / "m.json")
    assert main(["fit", table, *flags, "--quiet", "--out", out]) == 0
    printed, model = capsys.readouterr().out, load(out)
    assert len(model.prototypes_) == 4
    assert main(["predict", out, table, "--proba"]) == 0
    lines, notes = capsys.readouterr()
    expected = [by_hand(printed, row)[0] for row in read_table(table)[0].to_dict("records")]
    np.testing.assert_allclose([float(n.split(",")[1]) for n in lines.split()[1:]], expected)
    assert notes == ""


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--prototypes", "2"], "needs --method prototypes"),
        (["--method", "prototypes", "--scoring", "brier"], "has no --scoring"),
    ],
)
def test_a_flag_of_another_method_is_refused(flags, reason, capsys):
    assert main(["fit", "iris", *flags]) == 1
    assert reason in capsys.readouterr().err


def test_compare_and_the_benchmark_score_it(tmp_path, capsys):
    assert main(["compare", "iris", "--methods", "prototypes", "--folds", "2", "--quiet"]) == 0
    assert float(re.search(r"prototypes +([\d.]+)", capsys.readouterr().out)[1]) > 90
    (tmp_path / "suite").mkdir()
    load_wine(as_frame=True).frame.query("target < 2").to_csv(tmp_path / "suite/w.csv", index=False)
    flags = ["--parts", "accuracy", "--methods", "start alone", "--seeds", "0"]
    benchmark_prototypes.main([str(tmp_path), *flags])
    accuracy, loss, _ = map(float, re.findall(r"\nw +([\d.]+)", capsys.readouterr().out))
    assert accuracy > 90
    assert loss < 0.25


def test_a_worker_loads_neither_pandas_nor_scikit_learn(run_script):
    script = "import sys, evoknn.prototypes.breeding; print({'pandas', 'sklearn'} & {*sys.modules})"
    assert run_script(script).stdout == "set()\n"
