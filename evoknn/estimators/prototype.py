"""A classifier that fits on one page: an evolved formula and a few typical cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from ..common import Seed, check_integer
from ..distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT
from ..expression import Operator
from ..prototypes.learning import learn_prototypes
from .base import Estimator, attach
from .parameters import with_shared_parameters


@with_shared_parameters()
@dataclass(kw_only=True, repr=False, eq=False)
class PrototypeClassifier(ClassifierMixin, Estimator):
    """Learn a short formula and a few typical cases, which are the whole model.

    Each prototype pulls a row with `strength * exp(-distance)`, and a class's probability is its
    prototypes' share of the total pull. No training row is kept.

    Parameters
    ----------
    prototypes : int or "auto"
        The number for each class. "auto" gives a class one more wherever that pays.
    max_size : int
        The most mentions of columns that the formula may have.

    Attributes
    ----------
    formulas_ : dict
        The distance, as text, in the data's own units. It is the same for each class.
    prototypes_ : DataFrame
        A row for each: its `class`, its `support` in training rows, its `strength`, and its value
        in each column that the formula reads.
    fill_values_ : dict
        For each of those columns that holds numbers, what a missing value is taken for.
    size_ : int
        The number of mentions of columns.

    Examples
    --------
    >>> from evoknn import PrototypeClassifier, read_table
    >>> X, y = read_table("iris")
    >>> len(PrototypeClassifier(prototypes=1, random_state=0).fit(X, y).prototypes_)
    3
    """

    prototypes: int | str = "auto"
    max_size: int = 8
    operators: Sequence[Operator] | None = None
    categorical_features: Any = None
    class_weight: Any = None
    n_jobs: int | None = None
    random_state: Seed = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the formula and the prototypes."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        check_integer("max_size", self.max_size, 1)
        pset = self._distance_set(
            data, self.operators or (*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS)
        )
        count = self.prototypes if isinstance(self.prototypes, int) else 2
        model = learn_prototypes(data, self.encoding_, pset, count, self.max_size)
        self.encoding_ = model.encoding
        attach(self, model)
        return self
