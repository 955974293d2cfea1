"""Similar cases under their own ids, the graph and the map, in Python and by command."""

import io
import uuid
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.neighbors import kneighbors_graph

from evoknn import (
    DistanceForestClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    PrototypeClassifier,
    load,
    report,
    save,
)
from evoknn.cli import main

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 3)), [f"case {n}" for n in range(90)], ["a", "b", "c"])
NEW = pd.DataFrame(RNG.normal(size=(7, 3)), list("tuvwxyz"), X.columns)
Y = np.where(X["a"] > 0, "ill", "well")
PATIENTS = pd.Series([f"p{n // 6}" for n in range(90)], name="patient")
manhattan = partial(KMeanClassifier, distance="manhattan")


@pytest.mark.parametrize("engine", ["numexpr", "fused"])
def test_similar_rows_are_those_of_scipys_distances(engine):
    found = manhattan(engine=engine).fit(X, Y).similar(NEW, 4)
    distances = cdist(NEW, X, "cityblock") / 3
    nearest = distances.argsort(axis=1)[:, :4].ravel()
    assert list(found) == ["query", "rank", "id", "target", "distance"]
    assert found["query"].tolist() == NEW.index.repeat(4).tolist()
    assert found["rank"].tolist() == [1, 2, 3, 4] * 7
    assert (found["id"].tolist(), list(found["target"])) == (
        list(X.index[nearest]),
        list(Y[nearest]),
    )
    assert_allclose(found["distance"], np.sort(distances)[:, :4].ravel())


def test_a_forests_and_a_regressors_are_those_of_pairwise():
    table = X.assign(kind=PATIENTS.str[-1].to_numpy(), b=X["b"].mask(X["c"] > 1))
    for model in (
        DistanceForestClassifier(3, generations=1, random_state=0).fit(table, Y),
        DistanceTreeRegressor(generations=0).fit(table, X["a"] * X["c"]),
    ):
        distances = model.pairwise(table) + np.diag(np.full(90, np.inf))
        assert_allclose(model.similar(n=3)["distance"], np.sort(distances)[:, :3].ravel())


def test_a_forests_distance_is_the_weighted_sum_of_its_members():
    forest = DistanceForestClassifier(3, generations=0, random_state=0).fit(X, Y)
    expected = 0
    for member in forest.model_.in_use.values():
        seen, own = member.view(X.to_numpy()), member.distance
        expected += (
            sum(member.shares) / member.reach * own.pset.pairwise(own.metric.shared_tree, seen)
        )
    assert_allclose(forest.pairwise(X), expected, atol=1e-12)


def test_one_row_for_each_group_and_none_of_its_own():
    model = manhattan().fit(X, Y, groups=PATIENTS)
    own = ["p0", "p1", "p2", "nobody", None, "p5", "p6"]
    found = model.similar(NEW, 20, one_per_group=True, skip_groups=own)
    by_patient = (
        pd.DataFrame(cdist(X, NEW, "cityblock") / 3, columns=NEW.index).groupby(PATIENTS).min()
    )
    for query, group in zip(NEW.index, own, strict=True):
        expected = by_patient[query].drop([group], errors="ignore").sort_values()
        rows = found[found["query"] == query]
        assert rows["group"].tolist() == expected.index.tolist()
        assert_allclose(rows["distance"], expected)
    stored = model.similar(n=8, skip_groups=True)
    assert (stored["group"] != PATIENTS.repeat(8).to_numpy()).all()


def test_a_frames_own_subjects_are_known_by_name():
    table = X.assign(patient_id=PATIENTS.to_numpy())
    with pytest.warns(UserWarning, match="patient_id"):
        model = manhattan().fit(table, Y)
    assert model.similar(table[:1], 1)["group"].item() == "p0"
    assert "p0" not in set(model.similar(table[:1], 90, skip_groups=True)["group"])


def test_a_label_and_rows_of_no_weight_narrow_the_choice():
    model = manhattan().fit(X, Y, np.arange(90) % 2)
    found = model.similar(NEW[:1], 90, label="ill")
    assert set(found["id"]) == set(X.index[1::2][Y[1::2] == "ill"])


@pytest.mark.parametrize(
    "index",
    [
        X.index,
        pd.RangeIndex(5, 95),
        pd.date_range("2024-01-01", periods=90, tz="UTC"),
        pd.MultiIndex.from_product([range(30), list("abc")], names=["day", "shift"]),
        pd.CategoricalIndex(X.index),
    ],
    ids=lambda index: type(index).__name__,
)
def test_ids_come_back_from_a_file(index, tmp_path):
    model = manhattan().fit(X.set_axis(index), Y, groups=PATIENTS)
    save(model, tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.ids_.tolist() == index.tolist()
    assert loaded.similar(NEW).values.tolist() == model.similar(NEW).values.tolist()


def test_an_id_with_no_form_in_json_is_saved_as_text(tmp_path):
    ids = [uuid.UUID(int=n) for n in range(90)]
    save(manhattan().fit(X.set_axis(ids), Y), tmp_path / "m.json")
    assert load(tmp_path / "m.json").ids_.tolist() == list(map(str, ids))


def test_a_model_with_no_rows_has_no_ids(tmp_path):
    model = PrototypeClassifier(generations=0).fit(X, Y, groups=PATIENTS)
    save(model, tmp_path / "m.json")
    assert "case " not in (tmp_path / "m.json").read_text() + repr(vars(model))
    assert not hasattr(model, "similar")


def test_a_released_file_knows_its_rows_by_position(root):
    paths = sorted((root / "tests/release_2").rglob("*.json"))
    models = [load(path) for path in paths if b'"evoknn model"' in path.read_bytes()[:60]]
    with_rows = [model for model in models if hasattr(model, "similar")]
    assert len(with_rows) > 3
    for model in with_rows:
        assert model.similar(n=2)["id"].tolist() == model.kneighbors(None, 2)[1].ravel().tolist()
        assert len(model.remove_rows(model.ids_[:1]).ids_) == len(model.ids_) - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 0}, "n must be"),
        ({"one_per_group": True}, "give fit the groups"),
        ({"skip_groups": list("abcdefg")}, "give fit the groups"),
        ({"label": "dead"}, "must be a class"),
    ],
)
def test_a_bad_request_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        manhattan().fit(X, Y).similar(NEW, **options)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_graph_is_scikit_learns(mode):
    graph = manhattan().fit(X, Y).kneighbors_graph(None, 6, mode)
    expected = kneighbors_graph(X / 3, 6, mode=mode, metric="manhattan")
    assert_allclose(graph.toarray(), expected.toarray())


@pytest.mark.filterwarnings("error")
def test_the_graph_feeds_a_clustering():
    table = X.assign(a=X["a"] + 100 * (Y == "ill"))
    graph = manhattan().fit(table, Y).kneighbors_graph(n_neighbors=30, mode="distance")
    assert_array_equal(
        DBSCAN(5, min_samples=2, metric="precomputed").fit_predict(graph) == 0, Y[0] == Y
    )


def test_the_map_keeps_classes_apart_and_marks_new_rows():
    table = X.assign(a=X["a"] + 100 * (Y == "ill"))
    ax = report.plot_map(manhattan().fit(table, Y), pd.concat([table[:1], NEW[:1] * 1000]))
    ill, well, usual, novel = (dots.get_offsets() for dots in ax.collections)
    assert cdist(ill, well).min() > np.median(cdist(ill, ill))
    assert (len(usual), len(novel)) == (1, 1)


def test_the_command_gives_the_files_own_ids_and_subjects(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    own = {"patient_id": PATIENTS.to_numpy(), "secret_id": X.index + "!", "target": Y}
    table = X.set_axis("=" + X.index).assign(**own)
    table.to_csv("t.csv", index_label="visit_id")
    quick = ["--generations", "0", "--quiet", "--ignore", "secret_id"]
    assert main(["fit", "t.csv", "--out", "m.json", *quick]) == 0
    assert "!" not in (tmp_path / "m.json").read_text().replace("!=", "")

    def similar(*flags):
        capsys.readouterr()
        assert main(["similar", "m.json", "t.csv", "--copy", "visit_id", *flags]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    found = similar("-n", "1")
    assert found["id"].tolist() == found["visit_id"].tolist() == ("'" + table.index).tolist()
    assert (found["group"].tolist(), found["target"].tolist()) == (list(PATIENTS), list(Y))
    found = similar("-n", "3", "--skip-own-group", "--one-per-group")
    assert (found["group"] != PATIENTS.repeat(3).to_numpy()).all()
    assert set(found.groupby("query")["group"].nunique()) == {3}


def test_one_row_may_be_a_series_and_its_explanation_has_the_ids():
    model = manhattan().fit(X, Y, np.arange(90) > 4, groups=PATIENTS)
    found = model.similar(NEW.iloc[0], skip_groups="p3")
    assert found.equals(model.similar(NEW[:1], skip_groups=["p3"]))
    why = model.explain(NEW.iloc[0])
    assert list(why.ids) == X.index[why.neighbours.index].tolist()
    assert f"{why.neighbours.index[0]}: {why.ids[0]}" in str(why)
