"""No score flatters: copies, subjects and the future stay out of training, and ids are unused."""

import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from evoknn import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    KMeanClassifier,
    PrototypeClassifier,
    RegionalClassifier,
    compare,
    load,
    read_table,
    save,
)
from evoknn.cli import main
from evoknn.comparison.folds import ONE_SPLIT, hold_out
from evoknn.distance import DistanceSet, KMeanFitness

tree = partial(DistanceTreeClassifier, generations=0, random_state=0)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command on a table, and give what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(table, *flags, name="fit", status=0):
        table.to_csv("t.csv", index=False)
        own = ["--generations", "0", "--out", "m.json"] if name == "fit" else ["--methods", "knn"]
        assert main([name, "t.csv", "--quiet", *own, *flags]) == status
        return capsys.readouterr()[status]

    return run


def accuracy(out):
    return float(re.search(r"(?:Held-out accuracy\n.*\)|\n  knn) +([\d.]+)", out)[1])


def by_heart(*data, **options):
    """The accuracy that `compare` finds for a model that learns its rows by heart."""
    results = compare({"memory": DecisionTreeClassifier()}, {"table": data}, **options)
    return results.means().iloc[0, 0]


def noise(rows, kind, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) if kind == "measured" else rng.integers(5, size=(rows, 4))
    return pd.DataFrame(X).add_prefix("x"), pd.Series(rng.choice(["a", "b"], rows), name="label")


# Copies


@pytest.mark.parametrize("kind", ["measured", "discrete"])
@pytest.mark.parametrize(("copies", "more"), [(2, 0), (2, 6), (3, 1), (10, 0)])
def test_noise_whose_rows_repeat_scores_as_noise(kind, copies, more):
    X, y = noise(400, kind)
    rows = np.random.default_rng(0).permutation([*range(400)] * copies + [*range(more)])
    X, y = X.iloc[rows].reset_index(drop=True), y.iloc[rows]
    assert by_heart(X, y) == pytest.approx(0.5, abs=0.06)
    assert by_heart(X.to_numpy(), y.to_numpy()) == pytest.approx(0.5, abs=0.06)
    assert by_heart(X, y, False) > 0.75


def test_the_command_keeps_copies_together_whatever_their_ids(command):
    X, y = noise(400, "measured")
    table = pd.concat([X.assign(label=y)] * 2).assign(id=range(800))
    out = command(table)
    assert "200 rows held out at random, with no copy in training\n" in out
    assert "With 100 different rows held out" in out
    assert accuracy(out) < 60
    assert len(load("m.json").model_.data) == 800
    assert "5 folds is held out at random, with no copy" in (out := command(table, name="compare"))
    assert accuracy(out) < 57 < accuracy(command(table, "--no-groups", name="compare"))


def test_an_oversampled_class_does_not_flatter():
    X, _ = noise(300, "measured")
    rows = [*range(30, 300), *np.random.default_rng(0).integers(30, size=270)]
    assert by_heart(X.iloc[rows], np.repeat(["common", "rare"], 270)) < 0.6


def test_a_copy_or_two_go_unscored_and_leave_the_training_rows_as_they_were():
    X, y = noise(200, "measured")
    X.iloc[1], y.iloc[1] = X.iloc[0], y.iloc[0]
    folds = hold_out(X, y, cv=5, classification=True, seed=0).folds
    plain = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    assert [train.tolist() for train, _ in folds] == [train.tolist() for train, _ in plain]
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(2, 200))


@pytest.mark.parametrize("form", ["drawn", "designed", "one-hot", "doubled"])
def test_a_discrete_table_keeps_its_honest_score(form):
    """Each cell has a label of its own, so a model is right only where it has seen the cell."""
    rng = np.random.default_rng(0)
    cells = np.tile(range(64), 6) if form == "designed" else rng.integers(64, size=500)
    cells = np.tile(cells, 2) if form == "doubled" else cells
    X = pd.DataFrame({"a": cells % 4, "b": cells // 4 % 4, "c": cells // 16})
    X = pd.get_dummies(X.astype(str)) if form == "one-hot" else X
    assert by_heart(X, rng.integers(2, size=64)[cells]) > 0.97


def test_a_splitter_is_taken_as_it_is_with_a_warning():
    X, y = (pd.concat([part] * 2) for part in noise(100, "measured"))
    with pytest.warns(UserWarning, match="cv puts copies"):
        assert by_heart(X, y, cv=KFold(2)) == 1


@pytest.mark.parametrize("as_weights", [False, True])
def test_a_fitness_for_deap_holds_copies_out_together(as_weights):
    (X, y), pset = noise(300, "measured"), DistanceSet(["x0", "x1", "x2", "x3"])
    given = (X, y) if as_weights else (pd.concat([part] * 2) for part in (X, y))
    weights = np.arange(300) % 3 + 1 if as_weights else None
    fitness = KMeanFitness(*given, pset, k=1, sample_weight=weights, random_state=0)
    assert fitness(pset.parse("rms(x0, x1, x2, x3)"))[0] < 0.58


# Subjects


def visits(name, ids=None):
    """Four visits of each of 100 patients, whose labels are noise."""
    X, y = noise(100, "measured")
    rows = np.random.default_rng(0).permutation(400) % 100
    X = X.iloc[rows].reset_index(drop=True) + noise(400, "measured", seed=1)[0] / 100
    return X.assign(**{name: rows + 500 if ids is None else np.array(ids)[rows]}), y[
        rows
    ].to_numpy()


@pytest.mark.parametrize(
    ("name", "flags"),
    [("patient_id", []), ("patient_id", ["--ignore", "patient_id"]), ("Subject", []), ("cow", [])],
)
@pytest.mark.parametrize("which", ["fit", "compare"])
def test_the_command_groups_by_a_repeated_id_and_says_so(name, flags, which, command):
    X, y = visits(name)
    out = command(X.assign(label=y), *flags, name=which)
    flag = "--keep 'cow'" if name == "cow" else "--no-groups"
    assert f"at random, in whole groups by '{name}' ({flag} turns that off)\n" in out
    leaky = command(X.assign(label=y), "--no-groups", name=which)
    assert "groups" not in leaky
    assert accuracy(out) < 70 < accuracy(leaky)


def test_a_patient_comes_before_a_visit_and_a_row_with_no_id_stands_alone(command):
    X, y = visits("patient_id", [None, *(f"P{i}" for i in range(99))])
    out = command(X.assign(visit_id=np.arange(400) // 2 * 3, label=y))
    assert "in whole groups by 'patient_id'" in out
    sizes = np.unique(load("m.json").model_.data.groups, return_counts=True)[1]
    assert sorted(sizes) == [1] * 4 + [4] * 99


@pytest.mark.parametrize(
    ("name", "values"),
    [("site_id", [1, 2, 3, 4]), ("subject", ["maths", "art", "music"]), ("age", range(20, 60))],
)
def test_a_category_or_a_measurement_is_no_subject(name, values, command):
    X, y = noise(200, "measured")
    X[name] = np.sort(np.random.default_rng(0).choice(values, 200))
    assert "50 rows held out at random\n" in command(X.assign(label=y))
    assert name in load("m.json").feature_names_in_


def test_compare_and_fit_find_the_subjects_of_a_frame_and_of_a_file(tmp_path, caplog):
    X, y = visits("patient_id")
    X.assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    explicit = tree().fit(X.drop(columns="patient_id"), y, groups=X["patient_id"])
    for table in X, pl.from_pandas(X), X.set_index("patient_id"), read_table(tmp_path / "t.csv")[0]:
        caplog.clear()
        assert by_heart(table, y) < 0.65
        assert "in whole groups by 'patient_id'" in caplog.text
        with pytest.warns(UserWarning, match="patient_id"):
            model = tree().fit(table, y)
        assert model.model_.data.groups.tolist() == explicit.model_.data.groups.tolist()
        assert model.fitness_ < 0.8
    assert by_heart(table, y, False) > 0.8
    assert tree().fit(table, y, groups=False).fitness_ > 0.9


# Time


def drifting(rows=600):
    """The border between the classes moves, and `gauge` wears with time."""
    rng, day = np.random.default_rng(0), np.arange(rows) // 2
    table = pd.DataFrame({"x": rng.normal(size=rows), "gauge": day + rng.random(rows)})
    label = np.where(table["x"] * np.cos(day / 75) ** 3 > 0, "up", "down")
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y")
    return table.assign(when=dates, label=label).sample(frac=1, random_state=0)


def test_the_command_holds_out_the_latest_rows(command):
    table = drifting()
    out = command(table, "--time", "when")
    assert "150 rows held out as the latest by 'when'\n" in out
    model = load("m.json")
    assert list(model.feature_names_in_) == ["x", "gauge"]
    assert model.model_.data.X[:450, 1].max() < 225 <= model.model_.data.X[450:, 1].min()
    out = command(table, "--time", "when", name="compare")
    assert "5 folds is held out as the latest by 'when'\n" in out
    assert accuracy(out) < accuracy(command(table, name="compare")) - 10
    command(table, "--time", "when", "--keep", "when")
    assert "when" in load("m.json").feature_names_in_


@pytest.mark.parametrize("cv", [ONE_SPLIT, 3])
@pytest.mark.parametrize("seed", range(5))
def test_no_fold_trains_on_its_future_its_subjects_or_its_copies(cv, seed):
    rng = np.random.default_rng(seed)
    (X, y), rows, time = (
        noise(90, "measured"),
        rng.integers(90, size=300),
        rng.integers(40, size=300),
    )
    groups = rows // 2 if seed % 2 else None
    data = hold_out(
        X.iloc[rows], y[rows], groups, None, time, cv=cv, classification=True, seed=seed
    )
    assert len(data.folds) == (1 if cv is ONE_SPLIT else cv)
    for train, test in data.folds:
        assert time[train].max() < time[test].min()
        assert not set(rows[train] // (1 + seed % 2)) & set(rows[test] // (1 + seed % 2))


def test_a_class_that_comes_late_is_scored_as_missed_and_joins_no_other(command):
    X, _ = noise(80, "measured")
    label = ["a", "c"] * 30 + ["b"] * 20
    out = command(
        X.assign(year=np.arange(80) + 1900, label=label),
        "--time",
        "year",
        "--pictures",
        "p",
        "--report",
        "p.html",
    )
    assert accuracy(out) == 0
    assert "; training has no row of 'b'\n" in out
    assert "all 80 rows but the 20 of classes that training lacked" in out
    assert load("m.json").model_.data.target.tolist() == label[:60]


@pytest.mark.parametrize(
    ("times", "reason"),
    [([1, None], "'t' is empty on line 3"), (["x", "y"], "needs a date"), ([5, 5], "must vary")],
)
def test_a_bad_time_is_named(times, reason, command):
    X, y = noise(20, "measured")
    assert reason in command(X.assign(t=times * 10, label=y), "--time", "t", status=1)


# Identifiers


def sorted_by_class(name, rows=120):
    X, _ = noise(rows, "measured")
    y = np.arange(rows) >= rows // 2
    return X.assign(x0=X["x0"] + 3 * y, **{name: np.arange(rows) + 1}), y


@pytest.mark.parametrize(
    "model",
    [
        tree(),
        KMeanClassifier(),
        DistanceForestClassifier(1, generations=0, random_state=0),
        PrototypeClassifier(generations=0, random_state=0),
        RegionalClassifier(tree()),
        CompositeClassifier([KMeanClassifier(), KNeighborsClassifier()], generations=0, cv=2),
        CompositeClassifier([DecisionTreeClassifier()], generations=0, cv=2, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_rows_number_is_left_out_of_a_frame(model):
    X, y = sorted_by_class("n")
    with pytest.warns(UserWarning, match="leaves out 'n'") as caught:
        model.fit(X, y)
    assert len(caught) == 1
    assert (model.predict_proba(X) == model.predict_proba(X.assign(n=X["n"][::-1].values))).all()
    assert model.score(X.assign(n=0), y) > 0.85


@pytest.mark.filterwarnings("ignore:The model leaves out")
@pytest.mark.parametrize("name", ["n", "Unnamed: 0", "index", "row", "SampleID"])
def test_a_rows_number_is_known_in_a_part_of_the_frame(name, tmp_path):
    X, y = sorted_by_class(name)
    X["x0"] = 0
    assert (
        cross_val_score(KMeanClassifier(), X, y, cv=KFold(3, shuffle=True, random_state=0)).mean()
        < 0.65
    )
    X, _, y, _ = train_test_split(X, y, random_state=0)
    save(KMeanClassifier().fit(X, y), tmp_path / "m.json")
    assert not load(tmp_path / "m.json").pairwise(X, X.assign(**{name: "new"})).diagonal().any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "change"),
    [
        (KMeanClassifier(keep=["n"]), {}),
        (KMeanClassifier(distance="mean(n, x1)"), {}),
        (RegionalClassifier(tree(keep=["n"])), {}),
        (CompositeClassifier([KMeanClassifier()], keep=["n"], generations=0), {}),
        (KMeanClassifier(), {"n": np.arange(120) + 1900}),
        (KMeanClassifier(), {"n": np.arange(120) / 2}),
    ],
)
def test_a_column_that_is_kept_or_is_no_count_is_learned_from(model, change):
    X, y = sorted_by_class("n")
    X = X.assign(x0=0, **change)
    assert model.fit(X, y).score(X + 0.01, y) > 0.97


def test_a_run_that_began_with_an_identifier_carries_on_with_it(tmp_path, caplog, monkeypatch):
    X, y = sorted_by_class("n")
    with monkeypatch.context() as earlier:
        earlier.setattr("evoknn.estimators.rows.find_identifiers", lambda *_: [])
        formulas = tree(checkpoint=tmp_path).fit(X, y).formulas_
    assert tree(checkpoint=tmp_path).fit(X, y).formulas_ == formulas
    assert "Resuming" in caplog.text


# More ways for a copy to hide, and for a feature to pass for subjects


@pytest.mark.parametrize("groups", [None, np.arange(800) // 2])
def test_copies_stay_together_across_groups(groups):
    X, y = (pd.concat([part] * 2, ignore_index=True) for part in noise(400, "measured"))
    X["id"] = [0, *range(799)]  # one id repeats
    order = np.random.default_rng(0).permutation(800)
    assert by_heart(X.iloc[order], y.iloc[order], None if groups is None else groups[order]) < 0.57


def test_rows_that_agree_in_a_moment_are_copies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"at": pd.to_datetime(rng.integers(10**9, size=300), unit="s"), "on": True})
    rows = rng.integers(300, size=900)
    data = hold_out(X.iloc[rows], rows % 2, cv=3, classification=True, seed=0)
    assert not any(set(rows[train]) & set(rows[test]) for train, test in data.folds)


@pytest.mark.parametrize("kind", ["sorted", "panel", "lookup"])
def test_a_feature_of_many_values_makes_no_groups(kind):
    (X, y), rng = noise(600, "measured"), np.random.default_rng(0)
    codes = np.arange(600) // 20 if kind == "panel" else np.sort(rng.integers(30, size=600))
    X["state"] = codes if kind == "panel" else [f"s{code}" for code in codes]
    y = rng.integers(2, size=30)[codes] if kind == "lookup" else y
    assert hold_out(X, y, cv=3, classification=True, seed=0).how == "at random"


def test_a_time_may_be_dates_as_text():
    (X, y), days = noise(28, "measured"), [f"2024-02-{day:02}" for day in range(28, 0, -1)]
    data = hold_out(X, y, time=days, cv=ONE_SPLIT, classification=True, seed=0)
    assert data.folds[0][1].tolist() == list(range(7))


def test_copies_that_differ_in_their_source_stay_together():
    X, y = noise(400, "measured")
    assert by_heart(pd.concat([X.assign(source=n) for n in (1, 2)]), pd.concat([y, y])) < 0.57


@pytest.mark.parametrize("name", ["USUBJID", "PatNr", "name"])
def test_subjects_of_a_numeric_target_are_found(name):
    (X, _), rng = visits(name, [f"s{i}" for i in range(100)]), np.random.default_rng(0)
    y = rng.normal(size=100)[X[name].factorize()[0]] + rng.normal(size=400) / 20
    assert hold_out(X, y, cv=3, classification=False, seed=0).groups.name == name


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_person_with_a_survey_weight_is_not_divided(has_ids, command):
    X, y = noise(40 if has_ids else 300, "discrete")
    table = X.assign(label=y, w=np.random.default_rng(0).integers(500, 3000, len(y)))
    table = table.drop_duplicates(list(X)).assign(person_id=lambda t: t.index) if has_ids else table
    out = command(table, "--weights", "w")
    assert "from each count" not in out
    assert accuracy(out) < 75


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_no_method_is_shown_a_shuffled_row_number(make, command, caplog):
    X, _ = noise(200, "measured")
    X["n"] = np.random.default_rng(0).permutation(200)
    assert by_heart(make(X.to_dict("list")), X["n"] < 100) < 0.62
    assert "no method sees 'n'" in caplog.text
    assert by_heart(X, X["n"] < 100, False) > 0.97
    assert "left out 'n' (identifier)" in command(X.assign(label=X["n"] < 100))


@pytest.mark.filterwarnings("ignore:The model leaves out")
def test_an_identifier_need_not_be_given_again(tmp_path):
    X, y = sorted_by_class("n")
    save(model := KMeanClassifier().fit(X[["x0", "n", "x1"]], y), tmp_path / "m.json")
    assert model.score(X[["x0", "x1"]], y) > 0.9
    X[["x0", "x1"]].to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "m.json"), str(tmp_path / "new.csv")]) == 0


def test_one_specimen_at_several_ages_is_no_copy():
    X = pd.concat([noise(100, "measured")[0].assign(age=age) for age in (1, 7, 28)])
    assert hold_out(X, X["x0"] + X["age"], cv=3, classification=False, seed=0).how == "at random"
