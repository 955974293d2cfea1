"""A classifier that is an evolved formula over other classifiers' scores."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd
from deap.tools import Logbook
from numpy.typing import ArrayLike, NDArray

from ..combiner import CombinerSet, hull_area
from ..combiner.calibration import preference
from ..combiner.model import Combiner
from ..combiner.prototypes import best_prototypes, check_sizes
from ..combiner.recipes import PaperRecipe, Recipe, ShortRecipe
from ..combiner.votes import default_votes
from ..common import Floats, Integers, Seed, check_choice, listing
from ..data.encoding import Imputer
from ..evolution.loop import Callback
from ..evolution.run import Outcome, Problem
from ..evolution.sampling import final_rows
from ..expression import Operator
from ..expression.trees import Panel
from ..folds import assign_folds
from ..labels import encode, encode_groups, positive_code
from ..parallel.process_map import in_blocks
from .base import TableClassifier
from .components import Tables, check_splittable, fit_on, name_components, out_of_fold, score_rows
from .evolving import EvolvingEstimator, Folder

_BLOCK_ROWS = 2048
_PAPER: dict[str, Any] = {
    "recipe": "paper",
    "population_size": 300,
    "generations": 55,
    "patience": None,
    "sample_size": None,
}
_RECIPES: dict[str, type[Recipe]] = {"short": ShortRecipe, "paper": PaperRecipe}


class CompositeClassifier(TableClassifier, EvolvingEstimator):
    """Evolve a formula over the scores of several classifiers, one class against the rest.

    The defaults are our best advice; `paper()` has the published recipe.

    Parameters
    ----------
    components : list or dict of classifiers, optional
        Any of scikit-learn's, or ours; a dict or (name, classifier) pairs name them. By default,
        varied neighbour votes, or for the paper's recipe its prototype classifiers.
    recipe : {"short", "paper"}
        A short formula over out-of-fold scores, or the paper's GP on half of the rows. `paper()`
        also sets the published size of the search.
    sizes : list of int
        The numbers of rows in the paper's prototype classifiers: three of each size. It has no
        effect on other components.
    operators : list of Operator, optional
        The complete list. By default `[ADD]`, or for the paper's recipe `PAPER_OPERATORS`.
    pos_label : optional
        The positive one of two classes, by default the last of `classes_`.
    max_fpr, min_sensitivity : float, optional
        Put the threshold where sensitivity is best within this false-positive rate, or where false
        positives are fewest at this sensitivity.
    costs : (float, float), optional
        Put the threshold where the total cost is least, given that of a false positive and that of
        a false negative. Any of these three centres the probabilities on its threshold.
    cv : int, "loo" or splitter
        The folds in which components are scored. The paper's recipe splits in two instead.
    {shared}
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
        a frame's own index, or an array's row numbers.
    best_component_ : dict
        The name of the component with the best AUC there.
    history_ : deap.tools.Logbook
        `label`, `gen`, `nevals`, and the `max` and `avg` score, for each class and generation.
    """

    components_: dict[str, Any]
    _incidental = EvolvingEstimator._incidental | {"max_fpr", "min_sensitivity", "costs"}

    def __init__(
        self,
        components: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        recipe: str = "short",
        sizes: Sequence[int] = (5, 7, 9),
        operators: Sequence[Operator] | None = None,
        pos_label: Any = None,
        max_fpr: float | None = None,
        min_sensitivity: float | None = None,
        costs: tuple[float, float] | None = None,
        cv: Any = 10,
        categorical_features: Any = None,
        population_size: int = 100,
        generations: int = 30,
        patience: int | None = 10,
        max_time: float | None = None,
        sample_size: int | None = 5000,
        checkpoint: Folder = None,
        engine: str = "auto",
        n_jobs: int | None = None,
        executor: Any = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.components = components
        self.recipe = recipe
        self.sizes = sizes
        self.operators = operators
        self.pos_label = pos_label
        self.max_fpr = max_fpr
        self.min_sensitivity = min_sensitivity
        self.costs = costs
        self.cv = cv
        self.categorical_features = categorical_features
        self.population_size = population_size
        self.generations = generations
        self.patience = patience
        self.max_time = max_time
        self.sample_size = sample_size
        self.checkpoint = checkpoint
        self.engine = engine
        self.n_jobs = n_jobs
        self.executor = executor
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def paper(cls, sizes: Sequence[int] = (5, 7, 9), **overrides: Any) -> Self:
        """The recipe of Majid, Khan and Mirza: homogeneous with one size, else heterogeneous."""
        return cls(sizes=sizes, **(_PAPER | overrides))

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the components and evolve the formulas. No component scores a group that it saw.

        Ctrl-C during evolution keeps the best model so far, and is raised again.
        """
        original, (X, y) = X, self._training_data(X, y)
        self._filling = Imputer.learn(self._encoding, X)
        check_choice("recipe", self.recipe, _RECIPES)
        prefer = preference(self.max_fpr, self.min_sensitivity, self.costs)
        self.classes_, codes = encode("y", y, len(y))
        self._rows, self._strata = X, codes
        targets = self._targets(binary_only=prefer is not None or self.pos_label is not None)
        group_codes = encode_groups(groups, len(y))
        checkpoint = self._open_checkpoint(X, y, groups)
        rows, scores = self._fit_components(
            self._tables(original, X), y, group_codes, Random(checkpoint.seed)
        )

        recipe = _RECIPES[self.recipe]
        operators = recipe.operators if self.operators is None else self.operators
        pset = CombinerSet(self.components_, operators=operators)
        recipes = {
            label: recipe(pset, scores[code], codes[rows] == code, self.engine)
            for label, code in targets.items()
        }

        def adopt(outcomes: list[Outcome[Any]]) -> None:
            runs = dict(zip(targets, outcomes, strict=False))  # Ctrl-C may have left classes out
            winners = {label: run.genome for label, run in runs.items()}
            shares = np.bincount(codes) / len(codes)
            self._combiners = {
                label: Combiner.fit(recipes[label], winners.get(label), prefer, shares[code])
                for label, code in targets.items()
            }
            self._describe(recipes, runs, _index(original, len(y))[rows])

        problems = [Problem(r, r.objective_on, r.positive, r.tree) for r in recipes.values()]
        self._evolve(problems, checkpoint, adopt)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each class in `classes_`."""
        tables = self._checked(X)

        def predict(block: Integers) -> Floats:
            scores = self._scores(tables[block], used_only=True)
            proba = np.zeros((len(block), len(self.classes_)))
            for label, combiner in self._combiners.items():
                proba[:, self._code(label)] = combiner.proba(scores[self._code(label)])
            if len(self._combiners) == 1:
                proba[:, 1 - self._code(label)] = 1 - proba[:, self._code(label)]
            return np.asarray(proba / proba.sum(axis=1, keepdims=True))

        return np.concatenate(in_blocks(predict, len(tables), _BLOCK_ROWS, self.n_jobs))

    def auch(self, X: ArrayLike, y: ArrayLike) -> float:
        """The area under the ROC convex hull on these rows, averaged over `formulas_`."""
        return float(np.mean([hull_area(points) for points in self.roc_points(X, y).values()]))

    def roc_points(self, X: ArrayLike, y: ArrayLike) -> dict[Any, Floats]:
        """Each formula's (FPR, TPR) points: one for each T in the paper's recipe, else a curve."""
        scores = self._scores(self._checked(X), used_only=True)
        found, codes = encode("y", y, scores.shape[1])
        if found.tolist() != self.classes_.tolist():
            raise ValueError(
                f"A ROC curve needs rows of each class, {listing(self.classes_.tolist())}, and no "
                f"others, but y has {listing(found.tolist())}."
            )
        return {
            label: combiner.roc_points(scores[self._code(label)], codes == self._code(label))
            for label, combiner in self._combiners.items()
        }

    def component_scores(self, X: ArrayLike) -> dict[Any, pd.DataFrame]:
        """For each of `formulas_`, every component's score for that class on these rows."""
        scores, names = self._scores(self._checked(X), used_only=False), list(self.components_)
        return {
            label: pd.DataFrame(scores[self._code(label)], _index(X, scores.shape[1]), names)
            for label in self.formulas_
        }

    def _add_rows(self, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
        """Keep the formulas, and fit the components again with these rows too."""
        self._rows = self._more_rows(X)
        self._strata = np.append(self._strata, np.searchsorted(self.classes_, y))
        tables, labels = self._checked(self._stored_table()), self.classes_[self._strata]
        self.components_ = fit_on(
            self.components_, tables, labels, None, np.full(len(labels), True)
        )

    def _panels(self) -> list[Panel]:
        note = "positive from {0.calibration.threshold:.4g}, at T = {0.T:g}"
        if len(self._combiners) > 1:
            note = "at T = {0.T:g}"
        combiners = self._combiners.items()
        return [Panel("Formula for", [str(k)], [1], c.tree, note.format(c)) for k, c in combiners]

    def _code(self, label: Any) -> int:
        return int(self.classes_.tolist().index(label))

    def _targets(self, binary_only: bool) -> dict[Any, int]:
        """The classes that get a formula, and their places in `classes_`."""
        labels = self.classes_.tolist()
        if len(labels) == 2:
            code = positive_code(labels, self.pos_label)
            return {labels[code]: code}
        if binary_only:
            raise ValueError(
                "pos_label, max_fpr, min_sensitivity and costs need 2 classes, but y has "
                f"{len(labels)}: fit on y == label to set one class against the rest."
            )
        return {label: code for code, label in enumerate(labels)}

    def _fit_components(
        self, table: Tables, y: NDArray[Any], groups: Integers | None, rng: Random
    ) -> tuple[Integers, Floats]:
        """The rows that evolution will use, and their scores by class, row and component."""
        check_sizes(self.sizes)
        X, codes, paper = (
            np.asarray(table.filled),
            encode("y", y, len(y))[1],
            self.recipe == "paper",
        )
        folds = assign_folds(2 if paper else self.cv, X, codes, groups, rng)
        check_splittable(y, groups, folds)
        given = {} if self.components is None else name_components(self.components, rng)
        if paper:
            first = folds == 0
            self.components_ = fit_on(given, table, y, groups, first) or best_prototypes(
                X[first], codes[first], self.sizes, rng
            )
            rows = np.flatnonzero(~first)
            return rows, score_rows(self.components_, table[rows], self.classes_)
        components = given or default_votes(self._filling.names, rng)
        self.components_ = fit_on(components, table, y, groups, np.full(len(y), True))
        rows = final_rows(codes, self.sample_size, rng)
        return rows, out_of_fold(components, table, y, groups, folds, rows)

    def _describe(
        self, recipes: Mapping[Any, Recipe], runs: Mapping[Any, Outcome[Any]], rows: Any
    ) -> None:
        names = list(self.components_)
        self.history_ = Logbook()
        for label, run in runs.items():
            self.history_.extend({"label": label, **record} for record in run.logbook)
        self.training_scores_ = {
            label: pd.DataFrame(recipe.scores, index=rows, columns=names)
            for label, recipe in recipes.items()
        }
        self.best_component_ = {label: names[r.ranking[0]] for label, r in recipes.items()}
        self._describe_combiners()

    def _describe_combiners(self) -> None:
        combiners = self._combiners.items()
        self.T_ = {label: combiner.T for label, combiner in combiners}
        self.thresholds_ = {label: c.calibration.threshold for label, c in combiners}
        self.formulas_ = {label: c.pset.format(c.tree) for label, c in combiners}

    def _tables(self, X: ArrayLike, codes: Floats) -> Tables:
        """The rows as components want them: a user's may know columns by name."""
        filled, named = self._filling(codes), hasattr(self, "feature_names_in_")
        if self.components is None:
            return Tables(filled, filled)
        given, frame = pd.DataFrame(codes), self._frame(X, reset=False)
        for place in self._encoding.categories:
            given[place] = pd.Categorical(frame.iloc[:, place])
        if named:
            given.columns = pd.Index(self._features)
            return Tables(given, pd.DataFrame(filled, columns=self._filling.names))
        return Tables(given if self._encoding.categories else codes, filled)

    def _checked(self, X: ArrayLike) -> Tables:
        return self._tables(X, self._codes(X))

    def _scores(self, X: Tables, *, used_only: bool) -> Floats:
        used = {name for combiner in self._combiners.values() for name in combiner.components}
        return score_rows(self.components_, X, self.classes_, used if used_only else None)


def _index(X: ArrayLike, rows: int) -> "pd.Index[Any]":
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(rows)
