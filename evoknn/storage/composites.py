"""What a composite saves: its formulas, and components that are evoknn's own."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..combiner import MULTIPLY, CombinerSet, views
from ..combiner.calibration import Calibration
from ..combiner.model import Combiner
from ..combiner.prototypes import Prototypes, Sample
from ..combiner.votes import NeighbourVote
from ..data.encoding import Encoding, Imputer
from ..estimators.base import TableEstimator
from ..json_values import Unsavable, floats, read_value, write_value

_SCALINGS: dict[str, Any] = {
    "standardised": views.Standardised,
    "ranked": views.Ranked,
    "class shares": views.ClassShares,
}
_PROJECTIONS: dict[str, Any] = {
    "everything": views.everything,
    "chosen": views.chosen,
    "most relevant": views.most_relevant,
    "weighted": views.weighted,
    "discriminants": views.discriminants,
}


def write_filling(filling: Imputer) -> dict[str, Any]:
    return {"means": filling.means.tolist(), "incomplete": filling.incomplete}


def read_filling(encoding: Encoding, data: Any) -> Imputer:
    return Imputer(encoding, floats(data["means"]), data["incomplete"])


def write_composite(model: Any, write_model: Callable[[Any], Any]) -> dict[str, Any]:
    formulas = [
        {
            "class": label,
            "formula": model.formulas_[label],
            "T": combiner.T,
            "curve": combiner.curve,
            "calibration": asdict(combiner.calibration),
            "best_component": model.best_component_[label],
        }
        for label, combiner in model._combiners.items()
    ]
    scores = list(model.training_scores_.values())
    return {
        "formulas": formulas,
        "operators": write_value(list(next(iter(model._combiners.values())).pset.functions)),
        "own_components": model.components is not None,
        "components": [
            {"name": name, **_write_component(name, part, write_model)}
            for name, part in model.components_.items()
        ],
        "filling": write_filling(model._filling),
        "scored_rows": [
            row if isinstance(row, int) else str(row) for row in scores[0].index.tolist()
        ],
        "scores": [table.to_numpy().tolist() for table in scores],
    }


def read_composite(model: Any, data: Any, read_model: Callable[[Any], Any]) -> None:
    model._filling = read_filling(model._encoding, data["filling"])
    model.components_ = {
        part["name"]: read_model(part["model"]) if "model" in part else _read_component(part, model)
        for part in data["components"]
    }
    if data["own_components"]:
        model.components = {
            name: clone(part, safe=False) for name, part in model.components_.items()
        }
    pset = CombinerSet(model.components_, operators=read_value(data["operators"]))
    # A repeated term is written as a multiple, whichever operators evolved.
    reader = CombinerSet(model.components_, operators={*pset.functions, MULTIPLY})
    entries = {entry["class"]: entry for entry in data["formulas"]}
    model._combiners = {
        label: Combiner(
            pset,
            reader.parse(e["formula"]),
            e["curve"],
            e["T"],
            Calibration(**e["calibration"]),
            model.engine,
        )
        for label, e in entries.items()
    }
    model.training_scores_ = {
        label: pd.DataFrame(floats(scores), data["scored_rows"], list(model.components_))
        for label, scores in zip(entries, data["scores"], strict=True)
    }
    model.best_component_ = {label: entry["best_component"] for label, entry in entries.items()}
    model._describe_combiners()


def _write_component(name: str, part: Any, write_model: Callable[[Any], Any]) -> dict[str, Any]:
    if isinstance(part, TableEstimator):
        return {"model": write_model(part)}
    if isinstance(part, Prototypes):
        samples = [{"rows": s.rows.tolist(), "positive": s.positive.tolist()} for s in part.samples]
        return {"prototypes": {"size": int(part.size), "rank": part.rank, "samples": samples}}
    if not isinstance(part, NeighbourVote):
        raise Unsavable(
            f"Component {name!r} is a {type(part).__name__}, from another library, and a model "
            "file cannot hold its code: save this composite with pickle or joblib."
        )
    projection = partial(part.projection)
    vote = {
        "k": part.k,
        "scaling": next(name for name, kind in _SCALINGS.items() if kind is part.scaling),
        "projection": next(name for name, kind in _PROJECTIONS.items() if kind is projection.func),
        "arguments": list(projection.args),
        "description": part.description,
        "seed": part.seed,
    }
    return {"vote": vote}


def _read_component(data: Any, model: Any) -> Any:
    """A vote is fitted again on the stored rows, which gives what it was."""
    if "prototypes" in data:
        part = data["prototypes"]
        samples = [
            Sample(floats(s["rows"]), np.array(s["positive"], bool)) for s in part["samples"]
        ]
        return Prototypes(part["size"], part["rank"], samples)
    part, filling = data["vote"], model._filling
    projection = partial(_PROJECTIONS[part["projection"]], *part["arguments"])
    vote = NeighbourVote(
        part["k"],
        _SCALINGS[part["scaling"]],
        projection,
        part["description"],
        part["seed"],
        filling.names,
    )
    return vote.fit(filling(model._rows), model._strata)
