"""A fitted distance that is read by the kernel rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..common import Floats, Integers
from ..distance.algebra import averaged, factor_out, simplify, unweighted
from ..distance.classification import Classification
from ..distance.model import DistanceModel, SearchRecord
from ..distance.operators import BUILT_IN_LEAVES
from ..distance.pairs import Rows
from ..distance.primitive_set import DistanceSet
from ..distance.regression import Regression
from ..distance.scan import all_distances
from ..expression.trees import Nodes
from ..json_values import floats, integers, pack, unpack
from ..parallel.process_map import in_blocks
from ..parallel.threads import one_thread
from ..training import TrainingSet
from .ridge import Solution, folds_of, out_of_fold, solve_exactly, solve_on_centres
from .settings import Choice, best_beta, choose_width_and_ridge, probabilities, similarity

MOST_CENTRES = 2000
_CHOOSING_ROWS = 500  # enough to choose a width and a ridge
_BLOCK_ROWS = 1024
_WORK_A_SECOND = 1e9  # of a whole fit's `max_time`, in rows times centres squared


class Kernel(NamedTuple):
    """All that the kernel rule learns."""

    width: float
    ridge: float
    centres: Integers  # among the training rows
    solution: Solution
    beta: float = 1  # how sharply probabilities rise with the classes' scores
    doubt: float = 0  # the share of each prediction that is spread evenly over the classes

    def read(self, scores: Floats) -> Floats:
        """A number is its score, and the scores of classes become probabilities."""
        return scores if scores.shape[1] == 1 else probabilities(scores, self.beta, self.doubt)

    def to_json(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in ("width", "ridge", "beta", "doubt")}
        lists = {"centres": self.centres.tolist(), "level": self.solution.level.tolist()}
        return numbers | lists | {"coefficients": pack(self.solution.coefficients)}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        solution = Solution(floats(saved["level"]), unpack(saved["coefficients"]))
        centres = integers(saved["centres"])
        return cls(saved["width"], saved["ridge"], centres, solution, saved["beta"], saved["doubt"])


@dataclass(frozen=True, repr=False, eq=False)
class KernelModel(DistanceModel):
    """It has one tree for all classes. Its `task` only lays out the rows, and merges equal ones."""

    kernel: Kernel = None  # type: ignore[assignment]  # until it is calibrated
    most_centres: int = MOST_CENTRES

    @classmethod
    def of(cls, model: DistanceModel, most_centres: int = MOST_CENTRES) -> Self:
        """The same distance under this rule, not yet calibrated."""
        parts = model.data, model.pset, [_one_tree(model.trees)], model.k, model.task, model.search
        made = cls(*parts, most_centres=most_centres)
        made.__dict__["index"] = model.index  # it would be built the same again
        return made

    def with_trees(self, trees: Sequence[Nodes], **changes: Any) -> Self:
        return self.changed(trees=[_one_tree(trees)], **changes)

    @cached_property
    def choice(self) -> Choice:
        """The width and the ridge that do best on a sample of the rows."""
        rows = self.index.spread_evenly(min(_CHOOSING_ROWS, self.most_centres))
        sample = self._stored(rows)
        with one_thread():
            distances = self._between(sample, sample)
            return choose_width_and_ridge(distances, self.index.data.take(rows))

    def calibrated(self) -> Self:
        """Solve for the coefficients, and fit the probabilities to rows that are held out."""
        (width, ridge, _), index, data = self.choice, self.index, self.index.data
        centres, rows = map(index.spread_evenly, (self.most_centres, self.task.calibration_rows))
        similarities, outputs = self._similarities_to(centres, width), data.outputs
        with one_thread():
            if len(centres) == len(data):
                solution, scores = solve_exactly(similarities(centres), outputs, data, ridge)
                scores = scores[rows]
            else:
                solution, by_fold = solve_on_centres(similarities, centres, data, ridge)
                scores = out_of_fold(by_fold, folds_of(data)[rows], similarities(rows))
        kernel = Kernel(width, ridge, data.before_merging(centres), solution)
        if data.labels:
            doubt = 1 / (data.evidence + 1)
            kernel = kernel._replace(beta=best_beta(scores, data.take(rows), doubt), doubt=doubt)
        misses = (kernel.read(scores) - outputs[rows]) / (np.ptp(outputs) or 1)
        return self.changed(kernel=kernel, errors=(misses**2).sum(axis=1))

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        """A row that is `held_out` gets coefficients that were fitted without its fold."""
        data, queries = self.index.data, self.index.queries(X)
        if held_out is not None:
            by_fold, folds = self._solutions_by_fold, folds_of(data)[data.after_merging(held_out)]

        def scores(block: Integers) -> Floats:
            similarities = self.similarities(queries.take(block))
            if held_out is None:
                return self.kernel.solution.predict(similarities)
            return out_of_fold(by_fold, folds[block], similarities)

        return self.kernel.read(np.concatenate(in_blocks(scores, len(X), _BLOCK_ROWS, n_jobs)))

    def similarities(self, queries: Rows) -> Floats:
        """By query and centre, `exp(-distance / width)`."""
        return similarity(self._between(queries, self._centres), self.kernel.width)

    @cached_property
    def _centres(self) -> Rows:
        return self._stored(self.index.data.after_merging(self.kernel.centres))

    @cached_property
    def _solutions_by_fold(self) -> list[Solution]:
        data, kernel = self.index.data, self.kernel
        centres = data.after_merging(kernel.centres)
        similarities = self._similarities_to(centres, kernel.width)
        with one_thread():
            return solve_on_centres(similarities, centres, data, kernel.ridge)[1]

    def _similarities_to(self, centres: Integers, width: float) -> Callable[[Integers], Floats]:
        references = self._stored(centres)
        return lambda rows: similarity(self._between(self._stored(rows), references), width)

    def _stored(self, rows: Integers) -> Rows:
        return self.index.references.take(self.index.places[rows])

    def _between(self, queries: Rows, references: Rows) -> Floats:
        """A kernel must be symmetric. A user's difference need not be, so it is taken both ways."""
        (tree,), engine = self.trees, self.task.engine
        found = all_distances(tree, queries, references, engine)
        if all(kind in BUILT_IN_LEAVES for kind in queries.kinds):
            return found
        return found / 2 + all_distances(tree, references, queries, engine).T / 2

    def attributes(self) -> dict[str, Any]:
        import pandas as pd  # workers, which load this module, do without it

        kernel, data = self.kernel, self.data
        rows = kernel.centres if data.given_at is None else data.given_at[kernel.centres]
        table = pd.DataFrame(kernel.solution.coefficients, rows, data.labels or ["target"])
        return {
            **super().attributes(),
            **({"beta_": kernel.beta} if data.labels else {}),
            "width_": kernel.width,
            "ridge_": kernel.ridge,
            "coefficients_": table.sort_index().rename_axis("row"),
            "intercept_": kernel.solution.level,
        }

    def rule_to_json(self) -> dict[str, Any]:
        return {"kernel": self.kernel.to_json()}

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, pset: DistanceSet, engine: str) -> Self:
        task = (Classification if data.labels else Regression)(engine=engine)
        trees, search = pset.parse_each(saved["formulas"]), SearchRecord.from_json(saved, pset)
        kernel = Kernel.from_json(saved["kernel"])
        return cls(data, pset, trees, saved["k"], task, search, kernel=kernel)


def read_distance_model(
    saved: Any, data: TrainingSet, pset: DistanceSet, engine: str
) -> DistanceModel:
    """A saved distance, under whichever rule it has."""
    return (KernelModel if "kernel" in saved else DistanceModel).from_json(
        saved, data, pset, engine
    )


def centres_within(max_time: float | None, rows: int, most: int = MOST_CENTRES) -> int:
    """So few centres that solving takes only a small part of a fit's `max_time`."""
    affordable = math.sqrt(_WORK_A_SECOND * max(max_time or 0, 1) / rows)
    return most if max_time is None else min(most, math.ceil(affordable))


def _one_tree(trees: Sequence[Nodes]) -> Nodes:
    """The mean of the classes' trees. A factor on it would only change the width."""
    if all(tree == trees[0] for tree in trees):
        return trees[0]
    shapes = factor_out(trees)[1]
    is_shared = all(shape is shapes[0] for shape in shapes)
    return shapes[0] if is_shared else unweighted(simplify(averaged(trees)))[1]
