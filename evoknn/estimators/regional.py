"""A classifier with a separate distance for each region of the data."""

from dataclasses import KW_ONLY, dataclass
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from ..common import Floats, Seed, check_integer, check_number, seeded
from ..evolution import WorkerError
from ..explanation import Explanation
from ..explanation.account import explain_in_region
from ..regions import RegionalModel, find_regions
from .base import Classifier, Estimator, attach
from .distance_tree import DistanceTreeClassifier
from .parameters import with_shared_parameters
from .rows import Groups


@with_shared_parameters()
@dataclass(repr=False, eq=False)
class RegionalClassifier(Classifier):
    """Split the rows by a few thresholds, and evolve a separate model for each region.

    Parameters
    ----------
    estimator : one of evoknn's evolving classifiers
        What each region gets a copy of, by default `DistanceTreeClassifier()`. Its `engine`,
        `n_jobs`, `checkpoint` and so on apply.
    regions : int
        At most so many. Each has at least 20 rows, and a quarter of an even share.
    categorical_features : list
        Columns whose numbers are codes of categories, by default the estimator's.
    keep : list
        Columns to learn from though they look like identifiers, by default the estimator's.
    class_weight : "balanced" or dict
        A factor on the weights of each class's rows, by default the estimator's.
    random_state : int
        Fixes the split and the searches. By default it is the estimator's.

    Attributes
    ----------
    estimators_ : dict
        Each region's fitted model, by its rule as text; or its label, if it has only one.
    formulas_ : dict
        The `formulas_` of each region that has a model, by its rule.

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, RegionalClassifier, read_table
    >>> quick = DistanceTreeClassifier(generations=2, random_state=0)
    >>> len(RegionalClassifier(quick).fit(*read_table("wine")).estimators_)
    2
    """

    estimator: Any = None
    _: KW_ONLY
    regions: int = 2
    random_state: Seed = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Find the regions, and fit each one's model on its rows.

        Ctrl-C keeps the models so far, gives the rest their first start, and is raised again.
        """
        check_integer("regions", self.regions, 1)
        began = monotonic()
        data, template = self._read(X, y, groups, sample_weight), self._template()
        # With no seed it is fixed all the same, so that a checkpoint's regions are found again.
        rng = seeded(template.random_state or 0)
        regions = find_regions(data, self.encoding_, self.regions, template.engine, rng)
        table, models, interruption = self._given(X), {}, None
        for rule, rows in (members := regions.members(data.X)).items():
            part = data.take(rows)
            if len(np.unique(part.y)) == 1:
                models[rule] = data.labels[part.y[0]]
                continue
            model = models[rule] = clone(template)
            if template.max_time is not None:  # it is for all the regions together
                left = max(0, template.max_time - (monotonic() - began))
                model.set_params(max_time=left / (len(members) - len(models) + 1))
            places = rows if part.given_at is None else part.given_at
            arguments = table.take(places, axis=0), part.target, part.weights
            within = False if part.groups is None else part.groups
            try:
                if interruption is None:
                    model.fit(*arguments, groups=within)
            except (KeyboardInterrupt, WorkerError) as error:
                interruption = error
            if not hasattr(model, "model_"):
                model.set_params(max_time=0, callbacks=None, n_jobs=None, executor=None).fit(
                    *arguments, groups=within
                )
        attach(self, RegionalModel(data, regions, models))
        if interruption is not None:
            raise interruption
        return self

    def _template(self) -> Any:
        given = DistanceTreeClassifier() if self.estimator is None else self.estimator
        if not (isinstance(given, Estimator) and is_classifier(given) and hasattr(given, "cv")):
            raise ValueError(f"estimator must be an evolving classifier of evoknn, not {given!r}.")
        if given.max_time is not None:
            check_number("max_time", given.max_time, 0)
        if isinstance(given.cv, list):
            raise ValueError(
                "The estimator's cv lists rows of the whole table: give it a splitter."
            )
        seed = {} if self.random_state is None else {"random_state": self.random_state}
        marked = list(self.encoding_.categories)  # the classes' weights are in the rows' by now
        kinds = self.encoding_.gathering.kinds or None
        own = {"columns": kinds, "categorical_features": marked, "class_weight": None}
        return clone(given).set_params(**own, **seed)

    def _outputs(self, X: ArrayLike) -> Floats:
        codes = self._encode(X)
        return np.asarray(self.model_.predict(codes, self._given(X)))

    def _explain(self, X: Any) -> Explanation:
        return explain_in_region(self.model_, self._encode(X), self._given(X))

    def _setting(self, name: str) -> Any:
        own = getattr(self, name, None)
        return getattr(self.estimator, name, None) if own is None else own

    def _given(self, X: ArrayLike) -> Any:
        table = self._frame(X)
        is_named = hasattr(X, "columns") or self.encoding_.gathering.columns
        return self.encoding_.handed_on(table) if is_named else table.to_numpy()
