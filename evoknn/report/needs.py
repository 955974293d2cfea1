"""Ask a model for what a picture shows."""

from typing import Any


class NothingToDraw(ValueError):
    """The model, or the data, lacks what a picture shows."""


def needing(model: Any, attribute: str, what: str) -> Any:
    if not hasattr(model, "formulas_"):
        raise ValueError(f"Expected a fitted model of evoknn, not {model!r:.80}.")
    if not hasattr(model, attribute):
        raise NothingToDraw(f"A {type(model).__name__} has no {what}.")
    return getattr(model, attribute)
