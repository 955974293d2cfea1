"""A fitted distance: trees, a number of neighbours, and the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers
from ..evolution.loop import Evolution
from ..expression.trees import Nodes, Panel
from ..json_values import read_history, read_value, write_history, write_value
from ..model import Model
from ..parallel.process_map import in_blocks
from ..training import TrainingSet
from .algebra import averaged, factor_out, size_of
from .classification import Classification
from .front import Entry
from .neighbours import NeighbourIndex
from .pairs import block_size
from .primitive_set import DistanceSet
from .regression import Regression
from .scan import all_distances
from .task import Task


@dataclass(frozen=True)
class SearchRecord:
    """What evolution leaves besides the trees."""

    history: Any  # a DEAP logbook
    fitness: float
    front: Sequence[Entry] = ()
    genes: Sequence[int] = ()  # the winner's, where they mean something to users
    # These two are not saved.
    genome: Any = None
    last_generation: Evolution[Any] | None = None

    def to_json(self, pset: DistanceSet) -> dict[str, Any]:
        return {
            "fitness": write_value(self.fitness),
            "front": [entry.to_json(pset) for entry in self.front],
            "genes": list(self.genes),
            "history": write_history(self.history),
        }

    @classmethod
    def from_json(cls, saved: Any, pset: DistanceSet) -> Self | None:
        if "fitness" not in saved:
            return None
        history, fitness = read_history(saved["history"]), read_value(saved["fitness"])
        front = [Entry.from_json(entry, pset) for entry in saved["front"]]
        return cls(history, fitness, front, saved["genes"])


@dataclass(frozen=True, repr=False, eq=False)
class DistanceModel(Model):
    data: TrainingSet
    pset: DistanceSet
    trees: Sequence[Nodes]  # one for each class, or one for all
    k: int
    task: Task
    search: SearchRecord | None = None
    errors: Floats = field(default_factory=lambda: np.empty(0))  # of rows held out to calibrate

    def calibrated(self) -> Self:
        """The same trees, with the task's settings chosen by leaving out each row or group."""
        task, errors = self.task.calibrate(self.index, self.trees, self.k)
        return self.changed(task=task, errors=errors)

    def changed(self, **changes: Any) -> Self:
        """A copy that keeps the rows, and so their index."""
        model = replace(self, **changes)
        model.__dict__["index"] = self.index
        return model

    def with_trees(self, trees: Sequence[Nodes], **changes: Any) -> Self:
        """Another distance between the same rows, not yet calibrated."""
        return self.changed(trees=trees, **changes)

    def with_data(self, data: TrainingSet) -> Self:
        return replace(self, data=data).calibrated()

    @cached_property
    def index(self) -> NeighbourIndex:
        return self.task.index(replace(self.data, folds=None), self.pset)

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        """By row, a probability for each class, or one number.

        If the rows are versions of the training rows `held_out`, they do not see those.
        """
        stored = self.index.data
        queries = self.index.queries(
            X, None if held_out is None else stored.after_merging(held_out)
        )

        def predict(block: Integers) -> Floats:
            part = queries.take(block)
            found = self.task.find(self.index, self.trees, self.k, part)
            return self.task.predict(found, self.k, part, stored)

        return np.concatenate(in_blocks(predict, len(X), block_size(self.index.references), n_jobs))

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats:
        """Between all rows of A and B, by the tree of one class or else the mean of them all."""
        trees = self.index.for_each_class(self.trees)
        tree = averaged(trees) if code is None else trees[code]
        return all_distances(tree, self.index.queries(A), self.index.queries(B), self.task.engine)

    def formulas(self, trees: Sequence[Nodes] | None = None) -> Any:
        """The text of these trees or its own: by class, or for a numeric target just the one."""
        texts = [self.pset.format(tree) for tree in trees or self.trees]
        return dict(zip(self.data.labels, cycle(texts), strict=False)) or texts[0]

    def attributes(self) -> dict[str, Any]:
        found = {"formulas_": self.formulas(), "k_": self.k, "size_": size_of(self.trees)}
        if isinstance(self.task, Classification):
            found["beta_"] = self.task.beta
        if self.search is not None:
            found |= {"history_": self.search.history, "fitness_": self.search.fitness}
        return found

    def panels(self, heading: str = "Distance") -> list[Panel]:
        """A tree that classes share but for a factor is shown once."""
        if not self.data.labels:
            return [Panel(heading, [], [], self.trees[0])]
        shared: dict[int, tuple[list[str], list[float], Nodes]] = {}
        factors, shapes = factor_out(self.trees)
        for label, factor, shape in zip(self.data.labels, cycle(factors), cycle(shapes)):
            names, own_factors, _ = shared.setdefault(id(shape), ([], [], shape))
            names.append(str(label))
            own_factors.append(factor)
        return [Panel(f"{heading} to", *group) for group in shared.values()]

    def distance_to_json(self) -> dict[str, Any]:
        """The distance alone, without its vocabulary or rows."""
        formulas = list(map(self.pset.format, self.trees))
        return {"formulas": formulas, "k": int(self.k), **self.rule_to_json()}

    def rule_to_json(self) -> dict[str, Any]:
        return self.task.to_json()

    def to_json(self) -> dict[str, Any]:
        saved = self.distance_to_json() | self.pset.to_json()
        return saved | (self.search.to_json(self.pset) if self.search else {})

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, pset: DistanceSet, engine: str) -> Self:
        trees = pset.parse_each(saved["formulas"])
        task: Task
        if data.classes is None:
            task = Regression.from_json(saved, engine).for_trees(trees)
        else:
            task = Classification.from_json(saved, engine)
        return cls(data, pset, trees, saved["k"], task, SearchRecord.from_json(saved, pset))
