"""What a regional classifier saves: its splits, and a model for each region."""

from collections.abc import Callable
from typing import Any

from ..estimators import RegionalClassifier
from ..estimators.regions import Regions, Split
from .composites import read_filling, write_filling


def write_regions(model: RegionalClassifier, write_model: Callable[[Any], Any]) -> dict[str, Any]:
    def write(split: Split | None) -> Any:
        return split and split._asdict() | {"low": write(split.low), "high": write(split.high)}

    regions = [
        {"rule": rule, "model": write_model(part)}
        if rule in model.formulas_
        else {"rule": rule, "label": part}
        for rule, part in model.estimators_.items()
    ]
    filling, root = model._regions.filling, model._regions.root
    return {"splits": write(root), "regions": regions, "filling": write_filling(filling)}


def read_regions(model: RegionalClassifier, data: Any, read_model: Callable[[Any], Any]) -> None:
    def read(split: Any) -> Split | None:
        if split is None:
            return None
        return Split(split["column"], split["cut"], read(split["low"]), read(split["high"]))

    model._regions = Regions(read_filling(model._encoding, data["filling"]), read(data["splits"]))
    rules = model._regions.members(model._rows)
    model.estimators_ = {
        rule: read_model(region["model"]) if "model" in region else region["label"]
        for rule, region in zip(rules, data["regions"], strict=True)
    }
    parts = model.estimators_.items()
    model.formulas_ = {rule: part.formulas_ for rule, part in parts if hasattr(part, "formulas_")}
