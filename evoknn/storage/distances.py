"""What models made of distances save: one tree for each class, or a forest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common import Integers
from ..distance import DistanceSet
from ..distance.front import Entry, ScoredFront
from ..distance.operators import ABSOLUTE
from ..distance.regression_model import Smoothing
from ..distance.scoring import numeric_scorer
from ..estimators import DistanceTreeClassifier, WeightedKNNClassifier
from ..expression.trees import Nodes, Tree
from ..forest.growing import Member
from ..forest.targets import Classes, Fitted, Numbers, Target
from ..forest.views import Coordinates, Ranks, View
from ..json_values import floats, integers, read_value, write_value


def _write_language(model: Any) -> dict[str, Any]:
    pset = model._pset
    return {
        "operators": write_value(list(pset.operators)),
        "differences": write_value(
            {n: kind for n, kind in pset.differences.items() if kind != ABSOLUTE}
        ),
        "uses_flags": model._flagged,
    }


def _read_language(model: Any, data: Any) -> DistanceSet:
    model._flagged = data["uses_flags"]
    names = [*model._features, *(model._encoding.indicators if model._flagged else ())]
    operators, differences = read_value(data["operators"]), read_value(data["differences"])
    return DistanceSet(names, operators=operators, differences=differences)


def _formulas(pset: DistanceSet, trees: Sequence[Nodes]) -> list[str]:
    return list(map(pset.format, trees))


def _trees(pset: DistanceSet, formulas: Sequence[str]) -> list[Tree]:
    parsed = {formula: pset.parse(formula) for formula in set(formulas)}
    return [parsed[formula] for formula in formulas]


def _groups(data: Any) -> Integers:
    return np.unique(integers(data["row_groups"]), return_inverse=True)[1]


def write_trees(model: Any) -> dict[str, Any]:
    pset = model._pset
    data = {
        "formulas": list(model.formulas_.values()),
        "k": int(model.k_),
        "beta": model.beta_,
        "rule": model._rule,
    }
    data |= _write_language(model)
    if hasattr(model, "fitness_"):
        data["fitness"] = write_value(model.fitness_)
    if isinstance(model, WeightedKNNClassifier):
        data["genes"] = list(model._genome)
    if isinstance(model, DistanceTreeClassifier):
        data["front"] = [
            {
                "size": size,
                "score": write_value(score),
                "k": int(k),
                "formulas": _formulas(pset, trees),
            }
            for size, score, k, trees in model._front.entries
        ]
    return data | {"row_groups": model._units.tolist()}


def read_trees(model: Any, data: Any) -> None:
    pset, y = _read_language(model, data), model.classes_[model._strata]
    trees, model.rule = _trees(pset, data["formulas"]), data["rule"]
    model._adopt(trees, pset, data["k"], model._rows, y, _groups(data), float(data["beta"]))
    if "fitness" in data:
        model.fitness_ = read_value(data["fitness"])
    if "genes" in data:
        model._genome = tuple(data["genes"])
    if "front" in data:
        entries = [
            Entry(row["size"], read_value(row["score"]), row["k"], _trees(pset, row["formulas"]))
            for row in data["front"]
        ]
        model._front = ScoredFront(entries)


def write_forest(model: Any) -> dict[str, Any]:
    ensemble = model._ensemble
    curves = max((member.view.ranks.curves for member in ensemble.members), key=len)  # one for all
    data = {
        "members": list(map(_write_member, ensemble.members, ensemble.weights.tolist())),
        **_write_language(model),
        "ranks": [
            {"column": c, "values": v.tolist(), "ranks": r.tolist()} for c, (v, r) in curves.items()
        ],
        "row_groups": ensemble.target.units.tolist(),
    }
    return data | (
        {"row_values": model._y.tolist()} if isinstance(ensemble.target, Numbers) else {}
    )


def read_forest(model: Any, data: Any) -> None:
    pset, rows = _read_language(model, data), (model._strata, _groups(data))
    ranks = Ranks({c["column"]: (floats(c["values"]), floats(c["ranks"])) for c in data["ranks"]})
    members = [_read_member(member, pset, ranks) for member in data["members"]]
    target: Target  # with no folds or choices of k, which only a search needs
    if "row_values" in data:
        model._y = floats(data["row_values"])
        target = Numbers(*rows, [], [], model.engine, model._y, numeric_scorer("r2"))
    else:
        target = Classes(*rows, [], [], model.engine, "brier")
    shares = floats([member["share"] for member in data["members"]])
    model._adopt(members, shares, target, pset, model._rows)


def _write_member(member: Member, share: float) -> dict[str, Any]:
    view, fitted, setting = member.view, member.fitted, member.fitted.setting
    return {
        "formulas": _formulas(fitted.pset, fitted.trees),
        "share": share,
        "k": int(fitted.k),
        **(
            {"smoothing": setting._asdict()}
            if isinstance(setting, Smoothing)
            else {"beta": setting}
        ),
        "ranked": bool(view.ranks.curves),
        "columns": view.columns.tolist(),
        "coordinates": {name: part.tolist() for name, part in vars(view.coordinates).items()},
        "axes": view.axes.T.tolist(),
        "weights": fitted.weights.tolist(),
        "seed": fitted.seed,
        "reach": member.reach,
    }


def _read_member(data: Any, whole: DistanceSet, ranks: Ranks) -> Member:
    parts = data["coordinates"]
    coordinates = Coordinates(
        integers(parts["columns"]),
        np.array(parts["coded"], bool),
        floats(parts["centres"]),
        floats(parts["weights"]),
    )
    axes = floats(data["axes"]).reshape(-1, len(coordinates.columns)).T
    view = View(
        ranks if data["ranked"] else Ranks({}), integers(data["columns"]), coordinates, axes
    )
    kinds = view.differences(whole.differences)
    pset = DistanceSet(kinds, operators=whole.operators, differences=kinds)
    setting = Smoothing(**data["smoothing"]) if "smoothing" in data else float(data["beta"])
    trees, weights = _trees(pset, data["formulas"]), floats(data["weights"])
    return Member(
        view, Fitted(pset, trees, data["k"], weights, data["seed"], setting), data["reach"]
    )
