"""What an estimator's `rule` means: the task that a search scores, and the fit that ends it."""

from typing import Any, NamedTuple

from ..common import check_choice
from ..distance.classification import Classification
from ..distance.learning import Finish
from ..distance.model import DistanceModel
from ..distance.regression import Regression
from ..distance.rules import RULES
from ..distance.task import Task
from ..kernel.blending import blended
from ..kernel.model import KernelModel, centres_within
from ..training import TrainingSet
from ..views import chance_of_use


class Rule(NamedTuple):
    task: Task
    finish: Finish


def rule_of(estimator: Any, data: TrainingSet, blends: bool = False) -> Rule:
    """The estimator's rule. If it `blends`, a kernel's formula also gets the plain distance.

    A kernel would be too slow to score in a search, so the default rule stands in for it there.
    """
    rule, given = estimator.rule, estimator.get_params(deep=False)
    check_choice("rule", rule, [*(RULES if data.labels else ["plane"]), "kernel"])
    settings = {name: given[name] for name in ("scoring", "engine") if name in given}
    if rule in RULES:
        settings["rule"] = rule
    task = (Classification if data.labels else Regression)(**settings)

    def with_kernel(model: DistanceModel) -> DistanceModel:
        kernel = KernelModel.of(model, centres_within(given.get("max_time"), len(data)))
        if blends:
            weights = chance_of_use(model.index.data, model.pset.categorical)
            kernel = blended(kernel, weights[: data.features.shape[1]], given["max_size"])
        return kernel.calibrated()

    return Rule(task, with_kernel if rule == "kernel" else DistanceModel.calibrated)
