"""From an estimator's parameters to its rule."""

from typing import Any

from ..common import check_choice, check_integer
from ..distance.rules import Kernel, Rule
from ..distance.rules.scoring import check_scoring
from ..training import TrainingSet


def rule_of(rule: str | Rule, estimator: Any, data: TrainingSet, members: int = 1) -> Rule:
    """The rule of this name, or the user's own, with the estimator's k and within its time."""
    if not isinstance(rule, Rule):
        by_neighbours = ["density", "mean", "vote"] if data.labels else ["plane"]
        check_choice(
            "rule, unless it is an instance of a MatrixRule,", rule, [*by_neighbours, "kernel"]
        )
        rule = Rule.named(rule)()
    maker = next(kind for kind in type(rule).__mro__ if "__init__" in vars(kind))
    if "__dataclass_fields__" not in vars(maker):  # a fit copies a rule by its fields
        raise ValueError(
            f"The rule {maker.__name__} must not define __init__: declare its settings as the "
            "fields of a @dataclass(frozen=True)."
        )
    check_scoring(getattr(estimator, "scoring", None), bool(data.labels))
    if estimator.k is not None:
        check_integer("k", estimator.k, 1)
    if isinstance(rule, Kernel):
        rule = rule.within(getattr(estimator, "max_time", None), members * len(data))
    return rule.with_k(estimator.k)
