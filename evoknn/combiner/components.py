"""A composite's components: the classifiers whose scores its formulas combine."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers
from ..training import TrainingSet


@dataclass(frozen=True)
class Tables:
    """The same rows in the three forms that a component may want, and as gates read them."""

    given: Any  # as the user gave them
    typed: Any  # each column as floats, or as a pandas Categorical
    filled: Any  # as finite numbers
    for_gates: Floats  # the same numbers, but NaN where one is missing
    names: Sequence[str]  # of the columns of those two
    has_codes: bool = False  # whether some categories were given as numbers

    def __getitem__(self, rows: Integers) -> Self:
        forms = ("given", "typed", "filled", "for_gates")
        return replace(self, **{form: getattr(self, form).take(rows, axis=0) for form in forms})

    def __len__(self) -> int:
        return len(self.filled)


class Component(ABC):
    """In its methods, `data` has the target and the classes, and `tables` has the rows."""

    @abstractmethod
    def fitted(self, data: TrainingSet, tables: Tables) -> Self:
        """A copy that has learned from these rows."""

    @abstractmethod
    def scores(self, data: TrainingSet, tables: Tables) -> Floats:
        """Scores from 0 to 1, by class and row."""

    @property
    def classifier(self) -> Any:
        """What users find in `components_`."""
        return self


class BuiltIn(Component):
    """A component that a recipe supplies. It reads finite numbers, and a model file can hold it."""

    @abstractmethod
    def learn(self, data: TrainingSet, names: Sequence[str]) -> Self:
        """A copy that has learned from `data`, whose columns have these `names`."""

    @abstractmethod
    def predict_proba(self, X: ArrayLike) -> Floats:
        """A score for each row and class."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """One key, for its kind. The composite saves the training rows."""

    def fitted(self, data: TrainingSet, tables: Tables) -> Self:
        return self.learn(replace(data, X=np.asarray(tables.filled)), tables.names)

    def scores(self, data: TrainingSet, tables: Tables) -> Floats:
        if not np.isfinite(scores := self.predict_proba(tables.filled).T).all():
            raise ValueError(f"The component '{self!r}' gives NaN: are some values too large?")
        return scores


def score_all(
    components: Mapping[str, Component], data: TrainingSet, tables: Tables, asked: Collection[str]
) -> Floats:
    """Scores by class, row and component, with zeros for the components that are not `asked`."""
    scores = np.zeros((len(data.labels), len(tables), len(components)))
    for place, (name, component) in enumerate(components.items()):
        if name in asked:
            scores[:, :, place] = component.scores(data, tables)
    return scores
