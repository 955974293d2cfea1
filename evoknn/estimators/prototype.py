"""A classifier that fits on one page: an evolved formula and a few typical cases."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ..columns.kind import ArrayKind
from ..common import check_integer, listing
from ..distance import FEATURE_OPERATORS, POWER_MEANS, WEIGHT, Feature
from ..distance.operators import RMS
from ..expression import Operator
from ..fused import choose_engine
from ..migration.endings import design_objective_then
from ..prototypes.learning import learn_prototypes
from ..training import TrainingSet
from .base import Classifier, attach
from .evolving import Evolving
from .parameters import with_shared_parameters
from .rows import Groups

logger = logging.getLogger(__name__)


@with_shared_parameters()
@dataclass(kw_only=True, repr=False, eq=False)
class PrototypeClassifier(Classifier, Evolving):
    """Learn a short formula and a few typical cases, which are the whole model.

    Each prototype pulls a row with `strength * exp(-distance)`, and a class's probability is its
    prototypes' share of the total pull. No training row is kept, and each prototype stands for at
    least 5 people, where its class has 5: groups, or else independent rows.

    Parameters
    ----------
    prototypes : int or "auto"
        The most for each class, which gets fewer if one would stand for under 5 people.
        "auto" gives a class up to 8, wherever one more pays.
    max_size : int
        The most mentions of columns that the formula may have.
    operators : list of Operator
        The complete list. By default the power means, `WEIGHT` and `FEATURE_OPERATORS`. The
        distance is always an `rms` of weighted leaves, so of your own only those on features count.
    sample_size : int, "auto" or None
        The search sees one sample of this many rows; the last tuning sees far more. "auto" is 20
        times the root of the number of rows, and at least 5,000. None is every row.
    engine : {"auto", "numexpr", "fused"}
        What computes the formula in prediction; "auto" is the fused engine where numba works.

    Attributes
    ----------
    formulas_ : dict
        The distance, as text, in the data's own units. It is the same for each class.
    prototypes_ : DataFrame
        A row for each: its `class`, its `support` in training rows, its `strength`, and its value
        in each column that the formula reads. Supports count `sample_weight`, not `class_weight`.
    fill_values_ : dict
        For each of those columns that holds numbers, what a missing value is taken for.
    size_ : int
        The number of mentions of columns.
    history_ : deap.tools.Logbook
        `gen`, `nevals`, and the `max` and `avg` score, for each generation.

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
    selection: Any = "tournament"
    population_size: int = 8
    generations: int = 30
    patience: int | None = 3
    sample_size: int | str | None = "auto"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Learn the model. Ctrl-C keeps the best one so far, and is raised again."""
        data = self._read(X, y, groups, sample_weight, indicators=True)
        self.encoding_.gathering.refuse("A prototype model", "use a tree or a forest", ArrayKind)
        check_integer("max_size", self.max_size, 1)
        if not (is_auto := isinstance(self.prototypes, str) and self.prototypes == "auto"):
            check_integer("prototypes, unless 'auto',", self.prototypes, 1)
        count = None if is_auto else int(self.prototypes)
        choose_engine(self.engine)
        usual = *POWER_MEANS, WEIGHT, *FEATURE_OPERATORS
        pset = self._distance_set(data, usual if self.operators is None else self.operators)
        pset = self._distance_set(data, _usable(pset.operators))
        # With more threads, sums would be rounded differently from one machine to the next.
        with self._budget(data) as budget, threadpool_limits(1):
            model = learn_prototypes(
                data, self.encoding_, pset, count, self.max_size, budget, design_objective_then
            )
            if model.caution:
                logger.warning(model.caution)
            self.encoding_ = model.encoding
            attach(self, replace(model, engine=self.engine))
        return self

    def _learns_unbalanced(self, data: TrainingSet) -> bool:
        """Even an old run counts people without class weights, or two could show as a hundred."""
        return True

    def _sample_size(self, data: TrainingSet) -> Any:
        """A larger table can afford a larger sample, and has more to show."""
        return (
            max(5000, round(20 * len(data) ** 0.5))
            if self.sample_size == "auto"
            else self.sample_size
        )


def _usable(operators: Sequence[Operator]) -> list[Operator]:
    if RMS not in operators or WEIGHT not in operators:
        raise ValueError(
            "The distance to a prototype is an rms of weighted leaves, so operators must hold "
            "both, as in [*POWER_MEANS, WEIGHT, *FEATURE_OPERATORS]."
        )
    known = *POWER_MEANS, WEIGHT
    if unused := [o.name for o in operators if o.returns is not Feature and o not in known]:
        warnings.warn(
            f"PrototypeClassifier does not use {listing(unused)}: of your own operators, it takes "
            "only those on features.",
            stacklevel=3,
        )
    return [operator for operator in operators if operator.returns is Feature or operator in known]
