"""What a clinician signs: round numbers, leaves in words and units, and a threshold."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import recall_score
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from test_export import in_c, in_python

from evoknn import Cycle, KMeanClassifier, PrototypeClassifier, report, save
from evoknn.cli import main


def patients(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, count), "bili (mg/dl)": rng.uniform(0, 9, count)})
    X["sex"] = rng.choice(["f", "m"], count)
    risk = (X["age"] - 50) / 10 + (X["bili (mg/dl)"] - 6) / 1.5 + rng.logistic(size=count)
    return X, np.where(risk > 0, "ill", "well")


(X, Y), (NEW, TRUTH) = patients(400, 0), patients(200, 1)


@cache
def fitted():
    return PrototypeClassifier(generations=0, random_state=0).fit(X, Y)


def wrappers():
    frozen = FrozenEstimator(fitted())
    return [
        FixedThresholdClassifier(frozen, threshold=0.2, pos_label="ill").fit(X, Y),
        FixedThresholdClassifier(frozen, threshold=0.9).fit(X, Y),
        TunedThresholdClassifierCV(frozen, cv="prefit", refit=False).fit(X, Y),
    ]


def page_text(*arguments, **options):
    page = ElementTree.fromstring(report.to_html(*arguments, **options))
    return " ".join(" ".join(page.find("body").itertext()).split())


def test_leaves_are_given_in_words_and_units():
    model = KMeanClassifier(distance='mean(0.13 * age, "bili (mg/dl)", 2 * sex)').fit(X, Y)
    text = page_text(model, NEW, TRUTH, units={"age": "years"})
    assert "1 mg/dl of bili counts as much as about 7.7 years of age." in text
    assert "A different sex counts as much as about 15 years of age." in text
    with pytest.raises(ValueError, match="weight"):
        report.to_html(model, NEW, TRUTH, units={"weight": "kg"})
    with pytest.raises(ValueError, match="in mg/dl, not in umol/l"):
        report.to_html(model, NEW, TRUTH, units={"bili (mg/dl)": "umol/l"})


def test_a_prototype_models_numbers_are_round_and_cost_little(monkeypatch):
    model = fitted()
    weights = re.findall(r"[\d.]+(?= \*)", model.formulas_["ill"])
    digits = [len(weight.replace(".", "").strip("0")) for weight in weights]
    assert 0 < max(digits) <= 2
    monkeypatch.setattr(
        "evoknn.prototypes.rounding.Rounding._roundest",
        lambda self, options, build, _: build([own[0] for own in options]),
    )
    exact = PrototypeClassifier(generations=0, random_state=0).fit(X, Y)
    assert exact.formulas_ != model.formulas_
    losses = [
        -np.log(m.predict_proba(X)[np.arange(400), 1 * (Y == "well")]).sum() for m in (model, exact)
    ]
    assert losses[0] < losses[1] + 3


def test_a_prototype_lies_on_a_cycle():
    hours = np.random.default_rng(0).uniform(0, 24, 300)
    table, y = pd.DataFrame({"hour": hours}), (hours > 21) | (hours < 3)
    own = {"columns": {"hour": Cycle("hour", period=24)}, "prototypes": 1, "generations": 0}
    model = PrototypeClassifier(**own, random_state=0).fit(table, y)
    assert model.score(table, y) > 0.9  # a straight line of hours would give at most 0.875


@pytest.mark.parametrize("place", range(3))
def test_every_export_predicts_by_the_threshold(place, tmp_path):
    wrapper = wrappers()[place]
    expected = wrapper.predict(NEW)
    assert (expected != fitted().predict(NEW)).any()
    for run in in_python, in_c:
        assert_array_equal(run(wrapper, NEW, tmp_path)[0], expected)
    with closing(sqlite3.connect(":memory:")) as database:
        NEW.to_sql("data", database, index=False)
        found = pd.read_sql(report.to_code(wrapper, "sql"), database)
    assert_array_equal(found["prediction"], expected)
    assert "or more" in report.to_latex(wrapper)


def test_the_page_states_the_threshold_and_scores_by_it():
    wrapper = wrappers()[0]
    text = page_text(wrapper, NEW, TRUTH)
    assert "Predict ill if its probability is 0.2 or more, and else well" in text
    assert f"sensitivity {recall_score(TRUTH, wrapper.predict(NEW), pos_label='ill'):.1%}" in text


def test_the_commands_take_a_threshold_and_units(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(target=Y).to_csv("t.csv", index=False)
    use = ["--threshold", "ill=0.2", "--units", "age=years"]
    fit = ["fit", "t.csv", "--method", "prototypes", "--generations", "0", "--quiet"]
    assert main([*fit, *use, "--report", "page.html"]) == 0
    assert re.search("(?s)years.*0.2\\s+or more.*specificity", (tmp_path / "page.html").read_text())
    save(fitted(), "m.json")
    assert main(["export", "m.json", "--to", "python", *use]) == 0
    assert ">= 0.2 else" in capsys.readouterr().out
    for flags, cause in (
        (use, "give --report"),
        (["--threshold", "dead=0.2", "--report", "p.html"], "must be a class"),
    ):
        assert main([*fit, *flags]) == 1
        assert cause in capsys.readouterr().err
