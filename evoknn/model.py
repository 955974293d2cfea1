"""What every fitted model offers to the estimator that holds it, to reports and to files."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from .expression.trees import Panel
from .training import TrainingSet


class Model(ABC):
    """A fitted model. Each kind also has `predict`, `to_json` and `from_json`."""

    data: TrainingSet

    @abstractmethod
    def attributes(self) -> dict[str, Any]:
        """What users read on the estimator, such as `formulas_`."""

    @abstractmethod
    def panels(self) -> list[Panel]:
        """The trees that show this model."""

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Costly results about this model, kept once they have been asked for."""
        return {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.data)} rows>"
