"""`DistanceTreeMatcher` learns from pairs, and its file and its SQL answer as it does."""

import pickle
import sqlite3
from contextlib import closing
from functools import cache, partial

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from evoknn import Difference, DistanceTreeMatcher, load, read_table, report, save
from evoknn.cli import main
from evoknn.distance.rules.match import Line
from evoknn.evolution import GP
from evoknn.training import TrainingSet

quick = partial(DistanceTreeMatcher, generations=0, random_state=0)


def unshared(a, b):
    return len(set(a) ^ set(b)) / len(set(a + b))


def people(count, seed):
    """Every second pair is one person, with a slip in the name and perhaps a gap."""
    rng = np.random.default_rng(seed)

    def drawn():
        names = ["".join(rng.choice(list("abcdefghijkl"), 5)) for _ in range(count)]
        own = {"born": rng.integers(1930, 2000, count) * 1.0, "noise": rng.normal(size=count)}
        return pd.DataFrame({"name": names, "town": rng.choice(list("UVWXYZ"), count), **own})

    A, B, same = drawn(), drawn(), np.arange(count) % 2 == 0
    B.loc[same, "name"] = A["name"].str[:3] + B["name"].str[:2]
    B.loc[same, "born"] = A["born"] + rng.normal(scale=12, size=count).round()
    B.loc[same & (rng.random(count) < 0.7), "town"] = A["town"]
    return A.mask(rng.random(A.shape) < 0.05), B.mask(rng.random(A.shape) < 0.05), same


@cache
def matcher():
    return quick(differences={"name": Difference(function=unshared)}).fit(*people(300, 0))


NEW = people(1000, 1)


def test_the_formula_threshold_and_slope_are_the_whole_model():
    model, (A, B, same) = matcher(), NEW
    assert set(model.gaps_) == {"name", "town", "born"}
    pairs = zip(A["name"], B["name"], strict=True)
    steps = {"name": [unshared(a, b) if a == a and b == b else 0 for a, b in pairs]}
    steps |= {"town": A["town"] != B["town"], "born": abs(A["born"] - B["born"])}
    leaves = {c: np.where(A[c].isna() | B[c].isna(), model.gaps_[c], steps[c]) for c in steps}
    means = {"mean": lambda *x: np.mean(x, 0), "rms": lambda *x: np.sqrt(np.mean(np.square(x), 0))}
    distances = eval(model.formulas_, means | leaves)
    assert_allclose(model.distances(A, B), distances)
    assert_array_equal(model.predict(A, B), distances <= model.threshold_)
    proba = model.predict_proba(A, B)[:, 1]
    assert_allclose(proba, expit(model.slope_ * (model.threshold_ - distances)))
    assert roc_auc_score(same, proba) > 0.9
    assert np.maximum(proba, 1 - proba).mean() == pytest.approx(
        np.mean((proba > 0.5) == same), abs=0.04
    )
    assert_allclose(model.pairwise(A[:70], B[:80]).diagonal(), distances[:70])


def test_two_empty_records_are_no_sure_match():
    empty = NEW[0][:1].mask(np.ones((1, 4), bool))
    blank = empty.assign(name=" ", town="")
    assert 0.3 < matcher().predict_proba(empty, empty)[0, 1] < 0.7
    assert matcher().distances(blank, blank.iloc[:, ::-1]) == matcher().distances(empty, empty)


def test_labels_the_wrong_way_round_draw_a_warning():
    A, B, same = people(200, 0)
    with pytest.warns(UserWarning, match="Is same True for the matches"):
        quick().fit(A[["born", "town"]], B[["born", "town"]], ~same)


def test_the_line_is_scikit_learns_logistic_regression():
    rng = np.random.default_rng(0)
    distances = rng.exponential(size=300)
    y = 1 * (rng.random(300) < expit(2 - 3 * distances))
    line = Line.fit(distances, TrainingSet(distances[:, None], y, np.arange(2)))
    scaled = distances[:, None] / distances.mean()
    expected = LogisticRegression(C=2.5**2, tol=1e-9).fit(scaled, y).decision_function(scaled)
    assert_allclose(line(distances), expected, atol=1e-3)


def test_it_finds_the_feature_that_a_match_keeps():
    rng = np.random.default_rng(0)
    A, B, same = *rng.uniform(1, 5, (2, 400, 4)), np.arange(400) % 2 == 0
    B[same, 0] = (A[:, 0] / A[:, 2] * B[:, 2])[same]
    model = DistanceTreeMatcher(random_state=0).fit(A[:300], B[:300], same[:300])
    assert (model.size_, "[" in model.formulas_) == (2, True)
    assert np.mean(model.predict(A[300:], B[300:]) == same[300:]) > 0.9


def test_it_breeds_leaves_for_signals(tmp_path):
    X, y = read_table("cbf")
    a, b = np.random.default_rng(0).integers(60, size=(2, 400)) + 60 * (np.arange(400) >= 200)
    A, B, same = X.iloc[a], X.iloc[b], y.to_numpy()[a] == y.to_numpy()[b]
    model = DistanceTreeMatcher(max_size=3, random_state=0).fit(A[:200], B[:200], same[:200])
    plain = [np.linalg.norm(p - q) for p, q in zip(A["x0"][200:], B["x0"][200:], strict=True)]
    found = model.distances(A[200:], B[200:])
    assert roc_auc_score(~same[200:], found) > roc_auc_score(~same[200:], plain) + 0.1
    save(model, tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 9000
    assert_array_equal(load(tmp_path / "m.json").distances(A[200:], B[200:]), found)
    assert model.explain(A.iloc[0], B.iloc[0]).leaves["a"].iloc[0] == "128 points"


def test_on_noise_the_probabilities_stay_near_the_share_of_matches():
    rng = np.random.default_rng(0)
    (A, B, C), same = rng.normal(size=(3, 200, 10)), rng.random(200) < 0.3
    proba = DistanceTreeMatcher(random_state=0).fit(A, B, same).predict_proba(A, C)[:, 1]
    assert_allclose(proba, same.mean(), atol=0.05)


def test_held_out_pairs_share_no_record_with_their_training_pairs(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    X = np.column_stack([np.arange(80), rng.normal(size=80)])
    a, b = rng.integers(80, size=(2, 200))
    same, real = X[a, 1] * X[b, 1] > 0, DistanceTreeMatcher.fit

    def fit(self, A, B, *rest, **options):
        self.known = {*A[:, 0], *B[:, 0]}
        return real(self, A, B, *rest, **options)

    def predict_proba(self, A, B):
        seen.extend(zip(A[:, 0], B[:, 0], strict=True))
        assert not self.known & {*A[:, 0], *B[:, 0]}
        return np.full((len(A), 2), 0.5)

    assert roc_auc_score(same, quick().held_out_proba(X[a], X[b], same, ids=(a, b))) > 0.7
    monkeypatch.setattr(DistanceTreeMatcher, "fit", fit)
    monkeypatch.setattr(DistanceTreeMatcher, "predict_proba", predict_proba)
    for ids in (a, b), None:
        quick().held_out_proba(X[a], X[b], same, ids=ids)
    assert sorted(seen) == sorted(2 * [*zip(a, b, strict=True)])


def test_pairs_of_few_people_are_less_evidence():
    A, B, same = people(200, 0)
    few = np.arange(200) % 4, np.arange(200) % 3
    assert quick().fit(A, B, same, ids=few).slope_ < quick().fit(A, B, same).slope_ * 0.7


def test_a_pair_of_no_weight_is_absent():
    A, B, same = people(200, 0)
    weighted = quick().fit(A, B, same, np.arange(200) < 150)
    assert weighted.formulas_ == quick().fit(A[:150], B[:150], same[:150]).formulas_


def test_a_row_number_is_left_out_but_a_name_is_not():
    A, B, same = people(200, 0)
    B.loc[same, "name"] = A["name"]
    with pytest.warns(UserWarning, match="leaves out 'rec_id', as"):
        model = quick().fit(A.assign(rec_id=range(200)), B.assign(rec_id=range(200)), same)
    assert "name" in model.gaps_


@pytest.mark.parametrize("search", ["refine", GP(), "ga"], ids=["refine", "gp", "ga"])
def test_workers_and_a_checkpoint_change_nothing(search, pool, tmp_path):
    pairs, model = people(100, 0), quick(search=search, generations=2, population_size=6)
    expected = clone(model).fit(*pairs).formulas_
    clone(model).set_params(generations=1, checkpoint=tmp_path).fit(*pairs)
    assert model.set_params(executor=pool, checkpoint=tmp_path).fit(*pairs).formulas_ == expected
    model.fit(pairs[0], pairs[1][::-1], pairs[2])
    assert len(list(tmp_path.glob("*.json"))) == 2


def test_a_file_and_a_pickle_hold_no_record(tmp_path, capsys):
    model, (A, B, _) = matcher(), NEW
    save(model, path := tmp_path / "m.json")
    content = path.read_bytes() + pickle.dumps(model)
    assert not [name for name in people(300, 0)[0]["name"].dropna() if name.encode() in content]
    for other in load(path, functions=[unshared]), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict_proba(A, B), model.predict_proba(A, B))
    save(quick().fit(*people(100, 0)), path)
    assert [main(["show", str(path)]), main(["export", str(path), "--to", "sql"])] == [0, 0]
    assert main(["predict", str(path), "iris"]) == 1
    assert "takes pairs" in capsys.readouterr().err


def test_an_explanations_parts_add_up_to_the_distance():
    model, (A, B, _) = matcher(), NEW
    why = model.explain(A.iloc[1], dict(B.iloc[1]))
    assert why.leaves["part"].sum() == pytest.approx(model.distances(A[1:2], B[1:2]).item())
    assert why.leaves.loc["name", ["a", "b"]].tolist() == [A["name"][1], B["name"][1]]
    assert str(why).startswith("A match" if why.prediction else "No match")
    assert "<table" in why._repr_html_()


def queried(model, A, B, database):
    pairs, query = A.add_suffix("_a").join(B.add_suffix("_b")), report.to_code(model, "sql")
    if database == "duckdb":
        with duckdb.connect() as connection:
            connection.create_function("unshared", unshared, [str, str], float)
            connection.register("pairs", pairs)
            return connection.execute(query).df()
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.create_function("unshared", 2, unshared)
        pairs.to_sql("pairs", connection, index=False)
        return pd.read_sql(query, connection)


@pytest.mark.parametrize("database", ["sqlite", "duckdb"])
def test_sql_answers_as_the_model_does(database):
    model, (A, B) = matcher(), (table[:200].copy() for table in NEW[:2])
    A.loc[:1, "name"] = ["", " "]
    A.loc[:7, "town"] = ["new", "7", "007", " U", "?", "1.50", "true", "1e3"]
    B.loc[:7, "town"] = ["new", "7.0", "7", "U", "?", "1.5", "1", "1000"]
    found = queried(model, A, B, database)
    assert_allclose(found["probability"], model.predict_proba(A, B)[:, 1], atol=1e-9)
    assert_array_equal(found["match"].astype(bool), model.predict(A, B))


@pytest.mark.parametrize("database", ["sqlite", "duckdb"])
def test_sql_has_features_and_their_gaps(database):
    A, B = (
        pd.DataFrame(own, columns=["p", "q"])
        for own in np.random.default_rng(0).uniform(1, 5, (2, 300, 2))
    )
    B.loc[(same := np.arange(300) % 2 == 0), "p"] = A["p"] / A["q"] * B["q"]
    model = DistanceTreeMatcher(random_state=0).fit(A, B, same)
    A.loc[:9, "q"] = np.nan
    assert "[" in model.formulas_
    assert_allclose(queried(model, A, B, database)["distance"], model.distances(A, B), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda A, B, same: (A, B[1:], same), "A has 40 rows and B has 39"),
        (lambda A, B, same: (A, B.drop(columns="town"), same), "only one has 'town'"),
        (lambda A, B, same: (A.assign(born=pd.Timestamp(0)), B, same), "dates in only one"),
        (lambda A, B, same: (A, B.to_numpy(), same), "both be frames"),
        (lambda A, B, same: (A, B, same * 2), "same must be True or False"),
        (lambda A, B, same: (A, B, same | True), "some that are none"),
    ],
)
def test_bad_pairs_are_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        quick().fit(*change(*people(40, 0)))
