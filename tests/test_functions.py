"""Differences and operators that are Python functions."""

import gc
import json
import pickle
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial

import numpy as np
import pandas as pd
import pytest
from cachetools import LRUCache
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import evoknn
from evoknn import (
    CompositeClassifier,
    Difference,
    DistanceForestClassifier,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    KMeanClassifier,
    Operator,
    PrototypeClassifier,
    RegionalClassifier,
    Signal,
    report,
)
from evoknn.combiner import PAPER_OPERATORS, AuchFitness, CombinerSet
from evoknn.distance import POWER_MEANS, WEIGHT, DistanceSet, Feature, calls
from evoknn.storage import ModelFileError

SOFT = Operator("soft", function=np.logaddexp)
OF_TWO = {"takes": [Feature, Feature], "returns": Feature}


def unlike(a, b):
    return 1 - SequenceMatcher(None, a, b).ratio()


def unshared(a, b):
    return len(set(a) ^ set(b))


def people(count, seed=0):
    """Misspelt names, nearly all distinct, whose true spelling is the class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["katherine", "christopher", "alexandra"], count)
    names = ["".join(rng.choice(list("wxyz")) if rng.random() < 0.3 else c for c in n) for n in y]
    return pd.DataFrame({"age": rng.normal(size=count), "name": names}), y


def on(cells, function=unshared, **options):
    """A plain model of one column, and its table."""
    X = pd.DataFrame({"v": pd.Series(cells, dtype=object)})
    model = KMeanClassifier(1, differences={"v": Difference(function=function, **options)})
    return model.fit(X, np.arange(len(X)) % 2), X


def counting(tally):
    return lambda a, b: tally.update([(a, b)]) or unshared(a, b)


@dataclass
class Point:
    tags: frozenset

    def __iter__(self):
        return iter(self.tags)


DATA = {
    "text": ["ab", "bc", "", "é\n"],
    "sets": [{"a", "b"}, frozenset("bc"), set(), {1, ("a", 2.5)}],
    "tuples": [(1, 2), (2, 3, 4), (), ("a", None)],
    "lists": [[1, 2], [2, 3], [3, 1], [2, 1]],
    "dicts": [{"a": [1]}, {"b": {2}, "a": 1}, {}, {1: 1}],
}
OTHERS = {
    "objects": [Point(frozenset(tags)) for tags in ("ab", "bc", "c", "d")],
    "arrays": [np.arange(count) for count in (1, 2, 3, 4)],
    "counters": [Counter(text) for text in ("ab", "bc", "c", "d")],
}


# Differences


@pytest.mark.parametrize("kind", DATA | OTHERS)
def test_any_values_are_compared_as_they_were_given(kind):
    cells = (DATA | OTHERS)[kind]
    model, X = on(cells[:3])
    new = pd.DataFrame({"v": pd.Series(cells, dtype=object)})
    expected = [[unshared(a, b) for b in cells[:3]] for a in cells]
    for same in model, deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_array_equal(same.pairwise(new, X), expected)
    why = model.explain(new.iloc[3])
    assert set(why.leaves.loc["v"].iloc[0]) == set(cells[3])
    assert "v" in str(why)


def test_numbers_keep_their_type_and_the_order_of_the_pair():
    excess = Difference(function=lambda a, b: (a & ~b).bit_count())
    model = KMeanClassifier(1, differences={0: excess}).fit([[2**60 + 1], [7]], ["a", "b"])
    assert model.pairwise([[2**60], [3]], [[2**60 + 1], [7]]).tolist() == [[0, 1], [1, 0]]
    pset = DistanceSet(1, differences={0: Difference(function=lambda a, b: max(a - b, 0))})
    assert pset.pairwise(pset.parse("x0"), [[1], [4]]).tolist() == [[0, 0], [3, 0]]


def test_a_position_counts_gathered_columns():
    X = pd.DataFrame({"t0": [0, 1], "t1": [0, 1], "tags": [["a"], ["b", "c"]]})
    own = {"columns": {"s": Signal("t?")}, "differences": {1: Difference(function=unshared)}}
    assert KMeanClassifier(1, distance="tags", **own).fit(X, [0, 1]).pairwise(X)[0, 1] == 3


@pytest.mark.parametrize("symmetric", [False, True])
def test_each_pair_is_asked_for_once_and_none_is_missing(symmetric):
    (X, y), new, tally = people(80), people(20, 1)[0], Counter()
    X.loc[::9, "name"], new.loc[::7, "name"] = None, None
    own = Difference(function=counting(tally), symmetric=symmetric)
    model = DistanceTreeClassifier(differences={"name": own}, generations=1, random_state=0)
    model.fit(X, y).predict(new), model.kneighbors(new), model.explain(new.iloc[1])
    assert set(tally.values()) == {1}
    assert all(type(a) is type(b) is str for a, b in tally)
    assert any(a != b and (b, a) in tally for a, b in tally) != symmetric


def test_listed_pairs_alone_are_asked_for():
    names, tally = [f"n{number}" for number in range(3000)], Counter()
    model, _ = on(names[:4], counting(tally))
    column = model.encoding_.objects[0]
    codes, (a, b) = column.codes(names), np.random.default_rng(0).integers(3000, size=(2, 5000))
    for leaf, most in (column.leaf.among(codes[:500]), 500), (column.leaf, 3000):
        before, pairs = (
            set(tally),
            [(names[i], names[j]) for i, j in zip(a % most, b % most, strict=True)],
        )
        found = leaf.between(codes[a % most], codes[b % most])
        assert found.tolist() == [unshared(*pair) for pair in pairs]
        assert set(tally) == before | set(pairs)
        assert set(tally.values()) == {1}


def test_past_the_bound_pairs_are_asked_for_again(monkeypatch):
    model, X = on(people(40)[0]["name"], counting(tally := Counter()))
    expected = model.pairwise(X)
    monkeypatch.setattr(calls, "_KNOWN", small := LRUCache(3000, calls._KNOWN.getsizeof))
    assert_array_equal(model.pairwise(X), expected)
    assert max(tally.values()) > 1
    assert 0 < small.currsize <= 3000


def test_a_model_keeps_its_own_copies_and_only_of_training_values():
    model, X = on([{"a"}, {"b"}])
    X.iloc[0, 0].add("z")
    assert model.kneighbors(X[:1])[0].item() == 1
    gc.collect()
    store = model.encoding_.objects[0].store
    assert (len(store.kept), len(store._visiting)) == (2, 0)
    model = model.add_rows(X[:1], [0])
    assert model.kneighbors(X[:1])[0].item() == 0


NAMES = {"differences": {"name": Difference(function=unshared)}, "random_state": 0}
BRIEF = {"generations": 1, **NAMES}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        DistanceTreeClassifier(**BRIEF),
        DistanceTreeClassifier(cv=KFold(3), **BRIEF),
        DistanceTreeClassifier(rule="kernel", **BRIEF),
        DistanceTreeClassifier(search="gp", population_size=10, **BRIEF),
        DistanceTreeClassifier(search="ga", population_size=10, **BRIEF),
        DistanceTreeRegressor(**BRIEF),
        DistanceForestClassifier(3, **BRIEF),
        RegionalClassifier(DistanceTreeClassifier(**BRIEF)),
    ],
    ids=["default", "folds", "kernel", "gp", "ga", "regressor", "forest", "regions"],
)
def test_every_model_learns_from_names_and_is_saved(model, tmp_path):
    (X, y), (new, truth) = people(90), people(40, 1)
    if isinstance(model, DistanceTreeRegressor):
        y, truth = (1.0 * (labels == "katherine") for labels in (y, truth))
    model = clone(model).fit(X, y)
    assert model.score(new, truth) > 0.7
    assert new["name"][0] in str(model.explain(new.iloc[0]))
    if hasattr(getattr(model, "cv", None), "split"):  # a file holds no splitter
        model.cv = 3
    evoknn.save(model, path := tmp_path / "model.json")
    assert_array_equal(evoknn.load(path, functions=[unshared]).predict(new), model.predict(new))
    with pytest.raises(ModelFileError, match="your own unshared: give that to load"):
        evoknn.load(path)


def test_compare_takes_sets():
    X, y = people(60)
    methods = {"own": KMeanClassifier(distance="name", differences=NAMES["differences"])}
    for column in X["name"], X["name"].map(set), X["name"].map(tuple):
        results = evoknn.compare(methods, {"people": (X.assign(name=column), y)}, cv=2)
        assert results.scores["accuracy"].mean() > 0.8


def test_a_checkpoint_is_found_by_the_function_and_the_values(tmp_path):
    X, y = people(40)
    for function, rows, files in (
        (unshared, X, 1),
        (unshared, X, 1),
        (unlike, X, 2),
        (unlike, X.replace(X["name"][0], "q"), 3),
    ):
        own = BRIEF | {"differences": {"name": Difference(function=function)}}
        DistanceTreeClassifier(checkpoint=tmp_path, **own).fit(rows, y)
        assert len(list(tmp_path.glob("*.json"))) == files


def test_codes_are_alike_in_every_process(run_script, monkeypatch):
    script = """
        from types import SimpleNamespace
        from evoknn.distance.store import Objects
        tags = set("abcdefgh")
        print(Objects().codes([tags, [frozenset(tags)], SimpleNamespace(tags=tags)]).tolist())
    """
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(run_script(script).stdout)
    assert len(printed) == 1
    assert len(set(json.loads(*printed))) == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "failed: ZeroDivisionError"),
        (lambda: np.nan, "gives nan"),
        (lambda: -1, "gives -1"),
        (lambda: None, "gives None"),
    ],
)
def test_a_faulty_difference_is_named_with_its_values(fault, message):
    own = lambda a, b: fault() if (a, b) == ("new", "b") else 1  # noqa: E731
    model, _ = on(["a", "b"], own, name="picky")
    with pytest.raises(ValueError, match=rf"picky\('new', 'b'\) {message}"):
        model.predict(pd.DataFrame({"v": ["new"]}))


def test_what_cannot_work_is_refused():
    model, X = on(["a", "b"])
    with pytest.raises(ValueError, match="v calls a function, and has no numexpr form"):
        model.model_.pset.to_numexpr(model.model_.trees[0])
    with pytest.raises(ValueError, match=r"'v' has Difference\(function=unshared\), so"):
        model.transform(X)
    with pytest.raises(ValueError, match="cannot hold categories too"):
        model.set_params(categorical_features=["v"]).fit(X, [0, 1])
    with pytest.raises(TypeError, match="by keyword"):
        Difference(unshared)
    with pytest.raises(TypeError, match="not both"):
        Difference("abs({a} - {b})", function=unshared)


# Files


@pytest.mark.parametrize("kind", DATA)
def test_a_file_gives_back_the_same_values(kind, tmp_path):
    model, X = on([*DATA[kind], None])
    evoknn.save(model, path := tmp_path / "model.json")
    loaded = evoknn.load(path, functions=[unshared])
    assert loaded.encoding_.objects[0].store.kept == model.encoding_.objects[0].store.kept
    assert_array_equal(loaded.kneighbors(X, 3), model.kneighbors(X, 3))


@pytest.mark.parametrize("kind", OTHERS)
def test_other_values_are_refused_and_the_old_file_stays(kind, tmp_path):
    (path := tmp_path / "model.json").write_text("old")
    with pytest.raises(ValueError, match=r"Column 'v' holds .* or use pickle"):
        evoknn.save(on(OTHERS[kind])[0], path)
    assert path.read_text() == "old"


def test_functions_of_one_name_are_never_mixed_up(tmp_path):
    X, path = [["a", "b"], ["b", "c"]], tmp_path / "model.json"
    functions = [partial(lambda n, a, b: n * (a != b), n) for n in (1, 5)]
    own = {n: Difference(function=f) for n, f in enumerate(functions)}
    with pytest.raises(ValueError, match="Two functions in differences are called <lambda>"):
        evoknn.save(KMeanClassifier(1, differences=own).fit(X, [0, 1]), path)
    own = {n: Difference(function=f, name=f"f{n}") for n, f in enumerate(functions)}
    evoknn.save(KMeanClassifier(1, distance="x1", differences=own).fit(X, [0, 1]), path)
    assert evoknn.load(path, functions=list(own.values())).pairwise(X)[0, 1] == 5

    twice, thrice = lambda d: 2 * d, lambda d: 3 * d
    own = [Operator("twice", function=twice), Operator("thrice", function=thrice)]
    model = KMeanClassifier(1, distance="twice(thrice(x0))", operators=own).fit([[0], [1]], [0, 1])
    evoknn.save(model, path)
    with pytest.raises(ModelFileError, match="your own operator thrice"):
        evoknn.load(path, functions=[twice])
    assert evoknn.load(path, functions=own).pairwise([[0]], [[1]]).item() == 6


# Operators


@pytest.mark.parametrize("engine", ["auto", "numexpr"])
def test_a_function_computes_what_numpy_does(engine, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 3))
    cap = Operator("cap", function=lambda d, c=1: np.minimum(d, c), constants={"c": (0.1, 5)})
    own = [SOFT, cap, Operator("angle", function=np.arctan2, **OF_TWO)]
    formula = "soft(cap(x0, 0.5), 2 * [angle(x1, x2)])"
    model = KMeanClassifier(distance=formula, operators=own, engine=engine).fit(X, X[:, 0] > 0)
    first, angles = (np.abs(v[:, None] - v) for v in (X[:, 0], np.arctan2(X[:, 1], X[:, 2])))
    expected = np.logaddexp(np.minimum(first, 0.5), 2 * angles)
    evoknn.save(model, path := tmp_path / "model.json")
    for same in model, evoknn.load(path, functions=[np.logaddexp, cap, np.arctan2]):
        assert_allclose(same.pairwise(X, X), expected)
    assert "soft" in report.to_latex(model)
    assert "angle" in str(model.explain(X[0]))
    with pytest.raises(ValueError, match="is a Python function, so it has no form"):
        report.to_sympy(model)


@pytest.mark.parametrize("search", [{}, {"search": "gp", "population_size": 20}])
def test_a_search_goes_as_with_the_same_template(search):
    X = np.random.default_rng(0).normal(size=(120, 3))
    y, found = np.hypot(X[:, 0], X[:, 1]) > 1.2, []
    for cap, norm in (
        ({"template": "minimum({0}, {c})"}, {"template": "hypot({0}, {1})"}),
        ({"function": np.minimum}, {"function": np.hypot}),
    ):
        own = Operator("cap", **cap, constants={"c": (0.1, 5)}), Operator("norm", **norm, **OF_TWO)
        model = DistanceTreeClassifier(operators=[*POWER_MEANS, WEIGHT, *own], **search)
        found.append(model.set_params(engine="numexpr", generations=3, random_state=0).fit(X, y))
    assert found[0].formulas_ == found[1].formulas_
    assert search or "norm" in found[1].formulas_[True]


def test_prototypes_take_a_function_of_features_but_export_none():
    X = np.random.default_rng(0).normal(size=(150, 2))
    own = [*POWER_MEANS, WEIGHT, Operator("norm", function=np.hypot, **OF_TWO)]
    model = PrototypeClassifier(operators=own, generations=2, random_state=0)
    assert "norm" in model.fit(X, np.hypot(*X.T) > 1.2).formulas_[True]
    for language in "python", "c", "sql":
        with pytest.raises(ValueError, match="norm is a Python function"):
            report.to_code(model, language)


@pytest.mark.parametrize("engine", ["auto", "numexpr"])
def test_a_combiner_takes_a_function_that_is_negative(engine):
    scores = np.random.default_rng(0).random((40, 2))
    own = [Operator("less", function=np.subtract), Operator("same", "{0} - {1}")]
    pset = CombinerSet(["a", "b"], operators=own)
    ours, theirs = (pset.parse(f"{operator.name}(a(T), b(0.5))") for operator in own)
    assert_allclose(pset.evaluate(ours, scores, engine=engine), scores[:, 0] - scores[:, 1])
    fitness = AuchFitness(scores, scores[:, 0] > 0.5, pset, engine=engine)
    assert fitness(ours) == fitness(theirs)


def test_a_composite_evolves_with_a_function_and_is_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = CompositeClassifier(operators=[*PAPER_OPERATORS[:2], SOFT], generations=2)
    evoknn.save(model.set_params(random_state=0).fit(X, X[:, 0] > 0), path := tmp_path / "m.json")
    loaded = evoknn.load(path, functions=[np.logaddexp])
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda *d: d[0], "list the children's types in takes"),
        (lambda d: max(d, 1), r"bad\(.*\) failed: ValueError"),
        (lambda d: d.sum(), "a number for each element"),
        (lambda d: d / d, r"bad\(0\) gives nan"),
        (lambda d: 1 / d, r"bad\(0\) gives inf"),
        (lambda d: d / (1 + d.max()), "depends on the others"),
        (lambda d: np.square(d, out=d), "read-only"),
    ],
)
def test_a_function_is_tried_when_it_is_defined(function, message):
    with pytest.raises(ValueError, match=message):
        Operator("bad", function=function)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: np.asarray_chkfinite(np.sqrt(25 - d)), "failed: ValueError"),
        (lambda d: np.sqrt(25 - d), "gives nan"),
        (lambda d: 25 - d, "gives -5, which is no distance"),
    ],
)
def test_a_faulty_operator_is_named_with_its_values(function, message):
    pset = DistanceSet(1, operators=[Operator("bad", function=function)])
    with pytest.raises(ValueError, match=rf"bad\(30\) {message}"):
        pset.pairwise(pset.parse("bad(x0)"), [[0]], [[1], [2], [30], [3]])


# Workers


@pytest.mark.parametrize(
    "estimator", [DistanceTreeClassifier, partial(DistanceForestClassifier, 2)]
)
def test_workers_take_closures_and_local_classes_and_change_nothing(estimator, pool):
    @dataclass
    class Word:
        letters: set

    (X, y), (new, _), power = people(60), people(20, 1), 0.5
    X["name"], new["name"] = ([Word(set(name)) for name in table["name"]] for table in (X, new))
    own = Difference(function=lambda a, b: len(a.letters ^ b.letters) ** power)
    operators = [*POWER_MEANS, WEIGHT, Operator("root", function=lambda d: d**power)]
    model = estimator(differences={"name": own}, operators=operators, generations=2, random_state=0)
    alone, shared = clone(model).fit(X, y), model.set_params(executor=pool).fit(X, y)
    assert alone.formulas_ == shared.formulas_
    assert_array_equal(alone.predict_proba(new), shared.predict_proba(new))


def test_a_fault_in_a_worker_ends_the_search(pool):
    X, y = people(60)
    operators = [*POWER_MEANS, WEIGHT, Operator("bad", function=lambda d: d - 1)]
    model = DistanceTreeClassifier(operators=operators, executor=pool, **NAMES)
    with pytest.raises(ValueError, match=r"bad\(0\S*\) gives -") as caught:
        model.fit(X, y)
    assert "RemoteTraceback" in type(caught.value.__cause__).__name__


def test_a_composite_hands_sets_to_the_component_that_compares_them():
    (X, y), (new, truth) = people(60), people(30, 1)
    X["name"], new["name"] = X["name"].map(set), new["name"].map(set)
    parts = {"near": KMeanClassifier(distance="name", differences=NAMES["differences"])}
    model = evoknn.CompositeClassifier(parts, generations=0, cv=2, random_state=0).fit(X, y)
    assert model.score(new, truth) > 0.8
    with pytest.raises(ValueError, match=r"Difference\(function=...\) for 'name'"):
        KMeanClassifier(differences={"name": unshared}).fit(X, y)


def test_prototypes_do_without_an_operator_on_distances():
    X, y = evoknn.read_table("iris")
    plain, own = [*POWER_MEANS, WEIGHT], Operator("hy", "hypot({0}, {1})")
    with pytest.warns(UserWarning, match="does not use 'hy'"):
        model = evoknn.PrototypeClassifier(operators=[own, *plain], random_state=0).fit(X, y)
    assert model.formulas_ == clone(model).set_params(operators=plain).fit(X, y).formulas_
