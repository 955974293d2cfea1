"""The page of `fit --report` is read as a colleague would read it, with no help from evoknn."""

import math
import re
import shlex
import statistics
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from prototype_models import ODD, QUOTED, awkward_table, with_formula
from reference import quarter
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evoknn import load, read_table
from evoknn.cli import main
from evoknn.report.page import Evidence, to_page

QUICK = ["--generations", "1", "--population-size", "6", "--quiet"]


def text(element):
    return "".join(element.itertext())


def tables(page):
    return [[list(line) for line in table.iter("tr")] for table in page.iter("table")]


def scores(page):
    (_, *models), *lines = ([text(cell) for cell in line] for line in tables(page)[-1])
    return {model: {line[0]: line[at] for line in lines} for at, model in enumerate(models, 1)}


def facts(page):
    cells = list(map(text, page.findall(".//dl")[-1]))
    return dict(zip(cells[::2], cells[1::2], strict=True))


def category(cell):
    return None if cell.find("i") is not None else text(cell)


SIGNS = {"·": "*", "×": "*", "−": "-", "[": "(", "]": ")"}
FUNCTIONS = {
    "mean": lambda *terms: statistics.fmean(terms),
    "rms": lambda *terms: math.hypot(*terms) / math.sqrt(len(terms)),
    "harmonic": lambda *terms: statistics.harmonic_mean(terms),
    "geometric": lambda *terms: math.prod(terms) ** (1 / len(terms)),
    "log": lambda x: math.log(max(x, 1e-300)),
    "mfrac": lambda x, y: x / (y or 1),
    "msup": lambda x, y: (abs(x) if y % 1 else x) ** y if x else 0,
    "msqrt": lambda x: math.sqrt(max(x, 0)),
    "delta": lambda a, b: abs(a - b) if isinstance(a, float | int) else float(a != b),
}


def as_python(element, row=None):
    """Typeset mathematics as an expression over two rows, `a` and `b`."""
    parts = list(element)
    if element.tag == "mtext":
        return f"{row}[{element.text!r}]"
    if not parts:
        return "".join(SIGNS.get(sign, sign) for sign in element.text)
    if parts[0].text == "Δ":
        a, b = ("".join(as_python(part, side) for part in parts[1:]) for side in "ab")
        return f"delta({a}, {b})"
    inner = [as_python(part, row) for part in parts]
    if element.tag in FUNCTIONS:
        return f"{element.tag}({', '.join(inner)})"
    return f"abs({''.join(inner[1:-1])})" if inner[0] == "|" else "".join(inner)


def predict_from_page(page, table):
    """The classes' probabilities, by the steps that the page lists."""
    formula = compile("".join(map(as_python, page.iter("math"))), "page", "eval")
    prototypes, fills = {}, {}
    for headings, *lines in tables(page)[:-1]:
        for name, *cells in lines:
            by_column = dict(zip(map(text, headings[1:]), cells, strict=True))
            if name.text == "if missing":
                fills |= {column: float(c.text) for column, c in by_column.items() if c.text}
            else:
                prototypes.setdefault(name.text, {}).update(by_column)
    names = {element.text for element in page.iter("mtext")} - set(table)
    indicators = {name: name.split("=") for name in names}
    indicators = {n: (of, None if c == "?" else c) for n, (of, c) in indicators.items()}
    for name, of, value in page.iterfind(".//span[@class='but']"):
        indicators[name.text] = of.text, category(value)

    def completed(values):
        numbers = {n: fill if values[n] is None else float(values[n]) for n, fill in fills.items()}
        flags = {name: float(values[of] == c) for name, (of, c) in indicators.items()}
        return values | numbers | flags

    answers = []
    for row in table.to_dict("records"):
        a = completed(
            {n: None if pd.isna(v) else str(v).removesuffix(".0") for n, v in row.items()}
        )
        logs = {}
        for cells in prototypes.values():
            b = completed({name: category(cell) for name, cell in cells.items()})
            distance = eval(formula, FUNCTIONS | {"a": a, "b": b})
            logs.setdefault(b["class"], []).append(math.log(float(b["strength"])) - distance)
        totals = pd.Series({label: np.logaddexp.reduce(own) for label, own in logs.items()})
        answers.append(np.exp(totals - np.logaddexp.reduce(totals.to_numpy())))
    return pd.DataFrame(answers)


X, y = awkward_table(90, 0)
NEW = awkward_table(40, 1)[0]
NEW.loc[:1, "colour"], NEW.loc[2, "row"], NEW.loc[3] = ["green", "missing"], 7, None


@pytest.mark.parametrize(
    "formula",
    [
        f'mean(0.7 * x, 2 * {QUOTED}, 3 * colour, 1.5e-05 * row, "colour=?", 2 * "row=2.5")',
        "rms(x, max(select, colour), harmonic(x, row), geometric(select, 2 * x), min(x, select))",
        f"mean([select / x ** 2], [(x - 1) ** -0.5], [x - (select - {QUOTED})], 0.01 * [log(x)])",
        'mean([sqrt(select) * -2], [abs(x - select) ** 2], [max(x / 3, "colour=red") * (x + 1)])',
    ],
)
def test_the_typeset_formula_and_the_tables_are_the_whole_model(formula, monkeypatch):
    monkeypatch.setattr("evoknn.report.page._TABLE_WIDTH", 70)  # so that some tables are split
    model = with_formula(formula, X, y)
    evidence = Evidence(ODD, {ODD: {ODD: "1"}}, [ODD], (X, pd.Series(y)), {ODD: ODD}, ODD)
    page = ElementTree.fromstring(to_page(model, evidence))
    found = predict_from_page(page, NEW)
    assert list(found) == model.classes_.tolist()
    np.testing.assert_allclose(found, model.predict_proba(NEW), atol=1e-9)
    assert page.find(".//b") is None
    assert text(page.find(".//h1")) == facts(page)[ODD] == ODD
    assert ("A divisor of 0 counts as 1" in text(page)) == (" / " in formula.replace(QUOTED, ""))

    check = page.findall(".//li")[-1]
    first = model.prototypes_[:1].reindex(columns=X.columns)
    expected = predict_from_page(page, first).loc[0, check.find("i").text]
    assert f"probability {expected:.4g} for" in text(check)


def test_a_question_mark_is_told_from_a_missing_category():
    table, labels = pd.DataFrame({"c": ["?", None, "a"] * 2}), pd.Series(list("xyzxyz"))
    model = with_formula("""mean("c=?", 3 * "c=?'")""", table, labels)
    page = to_page(model, Evidence("", {"ours": {}}, [], (table, labels), {}, ""))
    found = predict_from_page(ElementTree.fromstring(page), table)
    np.testing.assert_allclose(found, model.predict_proba(table), atol=1e-9)


def fit(folder, *arguments):
    assert main(["fit", *map(str, arguments), "--report", str(folder / "page.html")]) == 0
    return ElementTree.parse(folder / "page.html").getroot()


def test_a_learned_model_is_recomputed_from_its_page_and_made_again_by_its_command(
    tmp_path, monkeypatch
):
    table, _ = awkward_table(160, 2)
    table["outcome"] = np.where((table["x"] > 0) ^ (table["colour"] == "red"), "<ill>", "well")
    table["seen"] = pd.date_range("2020-01-01", periods=7).repeat(23)[:160]
    table["patient"] = [f"Zed-{at // 2}" for at in range(len(table))]
    table.to_csv(tmp_path / "my visits.csv", index=False, na_rep="-999")
    flags = "--target outcome --groups patient --categorical row --missing -999 --balanced --seed 3"
    flags += " --keep seen"
    flags += (
        f" --method prototypes --max-size 4 --out {tmp_path}/model.json --checkpoint {tmp_path}"
    )
    page = fit(tmp_path, tmp_path / "my visits.csv", *flags.split(), *QUICK)
    model, new = load(tmp_path / "model.json"), table[list(X)].assign(seen=18264.0)
    np.testing.assert_allclose(predict_from_page(page, new), model.predict_proba(new), atol=1e-9)
    assert "'seen' as days since 1970" in facts(page)["Data"]
    assert "60 groups by patient" in facts(page)["Learned"]

    written = (tmp_path / "page.html").read_text("utf-8")
    assert not re.search(rf"Zed|{re.escape(str(tmp_path))}|<script|<link|href=|url\(", written)
    (image,) = page.iterfind(".//*[@src]")
    assert b"observed frequency" in b64decode(image.get("src").partition(";base64,")[2])
    monkeypatch.chdir(tmp_path)
    fit(tmp_path, *shlex.split(facts(page)["Command"])[2:], "--quiet")
    assert (tmp_path / "page.html").read_text("utf-8") == written


def test_the_scores_are_those_printed_and_those_of_scikit_learn(tmp_path, capsys):
    page, printed = fit(tmp_path, "wine", *QUICK), capsys.readouterr().out
    ours, plain, linear = scores(page).values()
    assert re.search(rf"log loss +{ours['log loss']} +{plain['log loss']}\n", printed)
    wines, kinds = read_table("wine")
    test = quarter(kinds, 0)
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(wines[~test], kinds[~test])
    assert linear["log loss"] == f"{log_loss(kinds[test], rival.predict_proba(wines[test])):.3f}"
    assert text(page.find(".//p/code")) in printed
    assert f"{test.sum()} rows held out" in facts(page)["Tested"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--method composite", "score minus the threshold"),
        ("--method weights", "nearest training rows (k ="),
        ("--method forest --members 2 --target 0 --task regression", "ridge regression"),
    ],
)
def test_other_methods_get_a_page_that_says_what_it_lacks(tmp_path, few_flowers, flags, expected):
    page = fit(tmp_path, few_flowers, *flags.split(), *QUICK)
    assert expected in text(page)
    assert "needs its training rows" in text(page)
    assert all(page.find(f".//{part}") is not None for part in ("math", "img"))


def test_an_interrupted_search_is_owned_up_to(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("evoknn.evolution.Tournament.__call__", interrupt)
    assert main(["fit", "iris", *QUICK, "--report", str(tmp_path / "page.html")]) == 130
    assert "cut short" in facts(ElementTree.parse(tmp_path / "page.html"))["Learned"]


def test_a_time_limit_is_owned_up_to(tmp_path):
    page = fit(tmp_path, "iris", "--method", "prototypes", "--max-time", "0.001", *QUICK)
    assert "a repeat may find another model" in facts(page)["Learned"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--report table.csv", "--report would overwrite table.csv"),
        ("--report absent/page.html", "there is no folder absent"),
        ("--report page.html --out ./page.html", "--out and --report are both"),
    ],
)
def test_a_page_that_cannot_be_written_is_refused_before_the_fit(
    flags, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    X.to_csv("table.csv")
    assert main(["fit", "table.csv", *flags.split()]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
