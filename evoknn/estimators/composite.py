"""A classifier that is an evolved formula over other classifiers' scores."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype

from ..combiner import hull_area
from ..combiner.calibration import preference
from ..combiner.classifiers import as_component, named, nested_parameters, prepare_classifiers
from ..combiner.components import Component, Tables
from ..combiner.defaults import default_components
from ..combiner.gates import gate_columns
from ..combiner.learners import find_recipe
from ..combiner.model import Components, learn_composite
from ..combiner.out_of_fold import Folds, Scorer, score_components
from ..combiner.prototypes import KEPT, best_prototypes, check_sizes
from ..combiner.scoring import Criterion
from ..common import Floats, Integers, listing
from ..data.encoding import Imputer
from ..distance.leaves import FunctionDifference
from ..distance.rules.scoring import Scoring
from ..evolution import GP, GroupingGA, Learner
from ..evolution.budget import Budget
from ..evolution.checkpoint import Checkpoint
from ..evolution.search import FINAL_SAMPLE_FACTOR
from ..expression import Operator
from ..labels import encode, positive_code, unified
from ..migration import format1
from ..model import Model
from ..parallel.process_map import ProcessMap
from ..parallel.threads import one_thread
from ..training import TrainingSet
from ..values import finder
from .base import Classifier, Estimator, attach, stored_table
from .distance_tree import DistanceTreeClassifier
from .evolving import Evolving
from .parameters import with_shared_parameters
from .rows import Groups
from .stored_rows import KeepsRows

logger = logging.getLogger(__name__)

_DEFAULTS_FOLDS, _OTHERS_FOLDS = 5, 10  # for the default components, and for any others
_PAPER: dict[str, Any] = {
    "recipe": "paper",
    "population_size": 300,
    "generations": 55,
    "patience": None,
    "sample_size": None,
}


@with_shared_parameters()
@dataclass(repr=False, eq=False)
class CompositeClassifier(Classifier, KeepsRows, Evolving):
    """Evolve a formula over the scores of several classifiers, one class against the rest.

    The defaults are our best advice; `paper()` has the published recipe.

    Parameters
    ----------
    components : list or dict of classifiers
        Any of scikit-learn's, or ours; a dict or (name, classifier) pairs name them. By default,
        learned distances, kernels and prototypes; or the paper's own, for its recipe.
    recipe : {"short", "paper"}
        A short formula over out-of-fold scores, or the paper's GP on half of the rows. `paper()`
        also sets the published size of the search.
    search : GP or Learner
        By default the recipe's: `evoknn.combiner.SHORT_GP` or `PAPER_GP`.
    scoring : {"auc", "auch", "partial_auc"} or callable
        What evolution maximises: by default AUC, or for the paper's recipe AUCH. The partial area
        is that within `max_fpr` or `min_sensitivity`, or else up to a false-positive rate of 0.1. A
        function takes `(y, output)`, where `y` is 1 for the positive rows, and `output` ranks them.
    sizes : list of int
        The numbers of rows in the paper's prototype classifiers: three of each size. It has no
        effect on other components.
    operators : list of Operator
        The complete list. By default `[ADD]`, or for the paper's recipe `PAPER_OPERATORS`.
        `[ADD, WHERE]` also looks for gates on a column, as in `where([age] > 60, a(T), b(T))`, and
        with `FEATURE_OPERATORS` for gates on a feature of several.
    pos_label : label
        The positive one of two classes, by default the last of `classes_`.
    max_fpr : float
        Put the threshold where sensitivity is best within this false-positive rate.
    min_sensitivity : float
        Put the threshold where false positives are fewest at this sensitivity.
    costs : (float, float)
        Put the threshold where the total cost is least, given that of a false positive and that of
        a false negative. Any of these three centres the probabilities on its threshold.
    cv : int, "loo" or splitter
        The folds in which components are scored: by default 5, or 10 for your own. The paper's
        recipe splits in two instead.
    selection : {"tournament", "nsga2"}, Tournament or callable
        Who breeds and who survives: by score alone, or by score against the number of nodes. A
        function takes `(individuals, k)`, as DEAP's do.

    Attributes
    ----------
    components_ : dict
        The fitted components, by name.
    formulas_ : dict
        The combiner of each class, as text. With two classes, this and the dicts below have one
        entry, for the positive class.
    T_, thresholds_ : dict
        A row is positive where the formula, with T at `T_`, gives at least `thresholds_`.
    training_scores_ : dict of DataFrame
        What evolution saw: each component's scores on rows that it had not learned from, under
        a frame's own index, or an array's row numbers. A row whose count was spread over several
        folds appears once for each.
    best_component_ : dict
        The name of the component with the best AUC there.
    history_ : deap.tools.Logbook
        For each class's `label` and each generation, what `Evolution` lists. Sizes are in nodes.

    Examples
    --------
    >>> from evoknn import CompositeClassifier, read_table
    >>> X, y = read_table("wine")
    >>> model = CompositeClassifier(cv=3, generations=3, random_state=0).fit(X, y == "class_1")
    >>> list(model.formulas_)
    [True]
    """

    components: Sequence[Any] | Mapping[str, Any] | None = None
    _: KW_ONLY
    recipe: str = "short"
    search: Learner[Any] | None = None
    scoring: Scoring = None
    sizes: Sequence[int] = (5, 7, 9)
    operators: Sequence[Operator] | None = None
    pos_label: Any = None
    max_fpr: float | None = None
    min_sensitivity: float | None = None
    costs: tuple[float, float] | None = None
    cv: Any = None
    selection: Any = "tournament"
    population_size: int = 100
    generations: int = 30
    patience: int | None = 10
    sample_size: int | None = 5000

    @classmethod
    def paper(cls, sizes: Sequence[int] = (5, 7, 9), **overrides: Any) -> Self:
        """Make a classifier with the recipe of Majid, Khan and Mirza.

        Parameters
        ----------
        sizes : list of int, default=(5, 7, 9)
            One size makes the paper's homogeneous composite, and several its heterogeneous one.
        **overrides
            Parameters to set otherwise.
        """
        return cls(sizes=sizes, **(_PAPER | overrides))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Groups = None,
    ) -> Self:
        """Fit the components and evolve the formulas.

        Once a component has been scored, Ctrl-C keeps the best model so far, and is raised again.
        """
        data = self._read(X, y, groups, sample_weight)
        recipe = find_recipe(self.recipe, self.operators)
        check_sizes(self.sizes)
        if not isinstance(self.search, Learner | None) or isinstance(self.search, GroupingGA):
            raise ValueError(f"search must be a GP or your own Learner, not {self.search!r}.")
        if isinstance(self.search, GP):  # before the components take their time
            self.search.check()
        if self.selection == "lexicase":
            raise ValueError(
                "selection='lexicase' needs an error for each row, which a ROC curve lacks."
            )
        prefer = preference(self.max_fpr, self.min_sensitivity, self.costs)
        criterion = Criterion(self.scoring, self.max_fpr, self.min_sensitivity)
        targets = self._targets(data.labels, prefer is not None or self.pos_label is not None)
        with self._budget(data) as budget:
            components, scored, rows, scores = self._fit_components(X, data, budget)
            index, names = _index(X, rows), list(components.by_name)
            frames = {
                data.labels[code]: pd.DataFrame(scores[code], index, names) for code in targets
            }
            model = learn_composite(
                data,
                components,
                frames,
                scored,
                partial(recipe, search=self.search, criterion=criterion),
                recipe.operators if self.operators is None else self.operators,
                prefer,
                self.engine,
                budget,
            )
            attach(self, model)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, and with `deep` the components' too, as `components__svm__C`."""
        nested = nested_parameters(self.components) if deep else {}
        own: dict[str, Any] = super().get_params(deep)
        return own | {f"components__{name}": value for name, value in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, a component's as `components__svm__C`, or all of `components__svm`."""
        nested = sorted(key for key in params if key.startswith("components__"))
        super().set_params(**{key: value for key, value in params.items() if key not in nested})
        for key in nested:
            parts = dict(named(self.components))
            name, _, inner = key.removeprefix("components__").partition("__")
            if name not in parts:
                raise ValueError(f"{key} names none of the components: {listing(parts) or 'None'}.")
            if inner:
                parts[name].set_params(**{inner: params[key]})
            else:
                parts[name] = params[key]
                is_dict = isinstance(self.components, Mapping)
                self.components = parts if is_dict else list(parts.items())
        return self

    def auch(self, X: ArrayLike, y: ArrayLike) -> float:
        """Measure the area under the ROC convex hull.

        Parameters
        ----------
        X, y : array or DataFrame
            Rows, and their labels.

        Returns
        -------
        float
            The mean over `formulas_`.
        """
        return float(np.mean([hull_area(points) for points in self.roc_points(X, y).values()]))

    def roc_points(self, X: ArrayLike, y: ArrayLike) -> dict[Any, Floats]:
        """Find each formula's ROC points: one for each T in the paper's recipe, else a curve.

        Parameters
        ----------
        X, y : array or DataFrame
            Rows, and their labels.

        Returns
        -------
        dict
            By class, an array of (FPR, TPR).
        """
        tables = self._new_tables(X)
        (found, which), labels = encode("y", unified(y), len(tables)), self.classes_.tolist()
        places = list(map(finder(labels), found.tolist()))
        if sorted(places) != list(range(len(labels))):
            raise ValueError(
                f"A ROC curve needs rows of each class, {listing(labels)}, and no others, but y "
                f"has {listing(found.tolist())}."
            )
        return {
            label: self.model_.combiners[label].roc_points(
                scores, tables.for_gates, which == places.index(labels.index(label))
            )
            for label, scores in self.model_.scores(tables, used_only=True).items()
        }

    def component_scores(self, X: ArrayLike) -> dict[Any, pd.DataFrame]:
        """Ask every component about some rows.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        dict
            For each class in `formulas_`, a frame with a column of scores for each component.
        """
        tables = self._new_tables(X)
        return {
            label: pd.DataFrame(scores, _index(X, np.arange(len(tables))), list(self.components_))
            for label, scores in self.model_.scores(tables, used_only=False).items()
        }

    def _differences(self) -> Mapping[Any, Any]:
        """A column that some component compares by a function may hold anything."""
        return {
            column: difference
            for _, part in named(self.components)
            if isinstance(part, Estimator)
            for column, difference in part._differences().items()
            if isinstance(difference, FunctionDifference)
        }

    def _targets(self, labels: list[Any], needs_two: bool) -> Sequence[int]:
        """The positions of the classes that get a formula."""
        if len(labels) == 2:
            return [positive_code(labels, self.pos_label)]
        if needs_two:
            raise ValueError(
                "pos_label, max_fpr, min_sensitivity and costs need 2 classes, but y has "
                f"{len(labels)}: fit on y == label to set one class against the rest."
            )
        return range(len(labels))

    def _fit_components(
        self, X: ArrayLike, data: TrainingSet, budget: Budget
    ) -> tuple[Components, TrainingSet, Integers, Floats]:
        """The components; and the rows that evolution will use, their places in X, and scores."""
        # A saved formula names its components, so a run of format 1 keeps those that it had.
        rng, has_votes = Random(budget.seed), budget.checkpoint.began_in == 1
        paper, gathering = self.recipe == "paper", self.encoding_.gathering
        if paper:
            gathering.refuse("The paper's recipe", "use the default one")
        are_users = self.components is not None or bool(gathering.columns)
        are_default = not (paper or are_users or has_votes)
        imputer = Imputer.learn(self.encoding_, data.X, data.counts)
        tables = self._tables(X, data.X, imputer, are_users, data.given_at)
        categorical = np.isin(np.arange(data.X.shape[1]), list(self.encoding_.categories))
        cv = (
            (_DEFAULTS_FOLDS if self.components is None and not has_votes else _OTHERS_FOLDS)
            if self.cv is None
            else self.cv
        )
        folds = Folds.deal(data, categorical, 2 if paper else cv, rng, not (paper or has_votes))
        given = self._unfitted_components(imputer.names, rng, has_votes)
        if paper:
            rows = np.flatnonzero(folds.parts.exclusions[0])
        else:
            size = self.sample_size and self.sample_size * FINAL_SAMPLE_FACTOR
            rows = folds.parts.sample(size, rng)

        batches = [given] if given else self._prototypes(folds, tables, rng)
        total = len(given) or KEPT * len(set(self.sizes))
        scorer = Scorer(folds, tables, rows, refit=not paper)
        if are_default:
            with one_thread():
                found = score_components(batches, total, scorer, budget.workers, budget)
        else:  # a user's classifier may not pickle, and may have workers of its own
            found = score_components(batches, total, scorer, ProcessMap(), budget)

        # Half precision is enough to choose by, and is a quarter as much to save.
        precision = np.float16 if are_default else float
        scores = np.stack(
            [each.scores.astype(precision) for each in found.values()], 2, dtype=float
        )
        done = ~np.isnan(scores[0, :, 0])
        if len(found) < total or not done.all():
            logger.warning("Only %d of %d components were scored in time.", len(found), total)
            # A saved search is over all the components, so this one is another search.
            budget.checkpoint = Checkpoint(None, budget.seed)
            if len(found) > 1:  # there is something to combine
                budget.allow_overtime()
        fitted = {name: each.component for name, each in found.items()}
        sources = folds.sources[rows[done]]
        places = sources if data.given_at is None else data.given_at[sources]
        components = Components(fitted, imputer, are_users)
        return components, folds.parts.take(rows[done]), places, scores[:, done]

    def _unfitted_components(
        self, names: Sequence[str], rng: Random, has_votes: bool
    ) -> Mapping[str, Component]:
        """The user's, or the default; none for the paper's recipe, which draws its own later."""
        kinds = self.encoding_.gathering.kinds
        if self.components is not None or kinds:
            chosen = _trees(self.engine) if self.components is None else self.components
            given = prepare_classifiers(chosen, rng)
            for name, part in given.items():
                if isinstance(part, Estimator) and kinds:
                    part.columns = {**(part.columns or {}), **kinds}
                elif not names:
                    raise ValueError(
                        f"Component {name!r} is given only numbers and categories, but this table "
                        "has none: signals, places and vectors need one of evoknn's models."
                    )
            return {name: as_component(name, part) for name, part in given.items()}
        if self.recipe == "paper":
            return {}
        return format1.votes(names, rng) if has_votes else default_components(rng, self.engine)

    def _prototypes(
        self, folds: Folds, tables: Tables, rng: Random
    ) -> Iterator[Mapping[str, Component]]:
        """The paper's components, from the first half of the rows, a size at a time."""
        half, rows = folds.outside(1)
        for size in dict.fromkeys(self.sizes):
            yield best_prototypes(tables.filled[rows], half.y, [size], copy(rng), half.weights)

    def _tables(
        self,
        X: ArrayLike,
        codes: Floats,
        imputer: Imputer,
        for_users: bool,
        kept: Integers | None = None,
    ) -> Tables:
        """The rows as components want them. `codes` are those of the `kept` rows of X, or all."""
        filled: Any = imputer(codes)
        for_gates, categories = gate_columns(imputer, codes), self.encoding_.categories
        if not for_users:
            return Tables(filled, filled, filled, for_gates, imputer.names)
        typed: Any = pd.DataFrame(codes)
        frame = self._frame(X)
        frame = frame if kept is None else frame.iloc[kept]
        for place in categories:
            typed[place] = pd.Categorical(frame.iloc[:, place])
        for place, stored in self.encoding_.stored.items():
            typed[place] = stored.cells(codes[:, place])
        if hasattr(self, "feature_names_in_"):
            typed.columns = pd.Index(self.encoding_.names)
            filled = pd.DataFrame(filled, columns=imputer.names)
        elif not categories:
            typed = codes
        given = typed
        if hasattr(X, "columns"):
            # A pipeline may make something of text, but a row's number would mislead any model.
            texts = [
                p for p in self.encoding_.identifiers if not is_numeric_dtype(frame.iloc[:, p])
            ]
            given = self.encoding_.handed_on(frame, spared=texts)
            if typed is not codes:
                typed = self.encoding_.marked_as_read(typed)
        has_codes = any(_are_numbers(known) for known in categories.values())
        return Tables(given, typed, filled, for_gates, imputer.names, has_codes)

    def _new_tables(self, X: ArrayLike) -> Tables:
        codes, components = self._encode(X), self.model_.components
        return self._tables(X, codes, components.imputer, components.are_users)

    def _outputs(self, X: ArrayLike) -> Floats:
        tables = self._new_tables(X)
        return np.asarray(self.model_.predict(tables, self.n_jobs))

    def _with_data(self, data: TrainingSet) -> Model:
        if new := [label for label in data.labels if label not in self.model_.data.labels]:
            raise ValueError(f"A composite has no formula for the class {listing(new)}: fit again.")
        model: Model = self.model_.with_data(data, self._new_tables(stored_table(self, data)))
        return model


def _trees(engine: str) -> dict[str, Estimator]:
    """The default components where a column is more than a number. Each breeds its own leaves."""
    rules = {"kernel": "kernel", "neighbours": "density", "other_kernel": "kernel"}
    return {
        name: DistanceTreeClassifier(rule=rule, generations=0, engine=engine)
        for name, rule in rules.items()
    }


def _are_numbers(categories: "pd.Index[Any]") -> bool:
    kind = pd.api.types.infer_dtype(categories.dropna().tolist())
    return kind in ("integer", "floating", "mixed-integer-float")


def _index(X: ArrayLike, rows: Integers) -> "pd.Index[Any]":
    return X.index[rows] if isinstance(X, pd.DataFrame) else pd.Index(rows)
