"""A model is a formula and a rule, with the training rows that the rule reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple, Self

import numpy as np

from .. import settings
from ..common import Floats, Integers
from ..evolution.history import read_history, write_history
from ..evolution.loop import Evolution
from ..expression.trees import Nodes, Panel, Tree, with_names
from ..json_values import read_value, write_value
from ..model import Model
from ..parallel.process_map import in_blocks
from ..parallel.threads import one_thread
from ..training import TrainingSet
from ..twins import Twins, agreement_of
from .algebra import averaged, factor_out, scaled, simplify, size_of, unweighted
from .leaves import deviation
from .length import Choices, description_length
from .metric import Metric
from .neighbours import NeighbourIndex
from .pairs import block_size
from .primitive_set import DistanceSet
from .rules import Rule
from .rules.loss import Assessment
from .scaling import Spreads
from .space import Space


class Entry(NamedTuple):
    """A row of `front_`."""

    size: int
    score: float
    k: int
    trees: list[Tree]

    def to_json(self, pset: DistanceSet) -> dict[str, Any]:
        score, formulas = write_value(self.score), list(map(pset.format, self.trees))
        return {"size": self.size, "score": score, "k": int(self.k), "formulas": formulas}

    @classmethod
    def from_json(cls, saved: Any, pset: DistanceSet) -> Self:
        trees = pset.parse_each(saved["formulas"])
        return cls(saved["size"], read_value(saved["score"]), saved["k"], trees)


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
    """Its `data` has folds only if the user chose them. It predicts once it is `fitted`."""

    data: TrainingSet
    pset: DistanceSet
    trees: Sequence[Nodes]  # one for each class, or one for all
    rule: Rule
    engine: str = "auto"
    search: SearchRecord | None = None
    agreement: float = 0  # of equal training rows, beyond what the rule foresees
    row_weight: float | None = None  # that k counts as one row; by default, an observation's
    # What it predicted for the rows that were held out to calibrate it. This is not saved.
    held_out: Floats = field(default_factory=lambda: np.empty(0))

    def fitted(self) -> Self:
        """Fit the rule to the rows, and calibrate it on those that it holds out."""
        model = self if self.rule.has_class_trees else self.changed(trees=[_one_tree(self.trees)])
        stored, rows = self.index.data, self.calibration_rows
        with one_thread():
            rule, reading = self.rule.fit(model.metric, rows)
        part = stored.take(rows)
        if stored.labels:
            spreads = Spreads.measure(stored, self.pset, deviation)
            length = description_length(model.trees, Choices.of(stored), spreads)
            # On a sample of the rows, the gain that the length is set against is as much smaller.
            length *= part.effective_size / stored.effective_size
            rule = rule.calibrated(Assessment(reading, part), length)
        outputs = rule.outputs(reading)
        agreement = agreement_of(part, outputs) if rule.counts_ties else 0
        return model.changed(rule=rule, agreement=agreement, held_out=outputs)

    @property
    def calibration_rows(self) -> Integers:
        return self.index.spread_evenly(settings.CALIBRATION_ROWS)

    def changed(self, **changes: Any) -> Self:
        """A copy that keeps the rows, and so their index."""
        model = replace(self, **changes)
        model.__dict__["index"] = self.index
        return model

    def with_data(self, data: TrainingSet, pset: DistanceSet) -> Self:
        """The same formulas on other rows, of other classes perhaps, under this set's names."""

        def carried(trees: Sequence[Nodes]) -> list[Tree]:
            if len(trees) > 1:
                own, usual = dict(zip(self.data.labels, trees, strict=True)), averaged(trees)
                trees = [own.get(label) or scaled(1, usual) for label in data.labels]
            return [with_names(tree, pset.features) for tree in trees]

        if (search := self.search) is not None:
            front = [entry._replace(trees=carried(entry.trees)) for entry in search.front]
            search = replace(search, front=front, genome=None, last_generation=None)
        changes: dict[str, Any] = {"trees": carried(self.trees), "search": search}
        return replace(self, data=data, pset=pset, row_weight=None, **changes).fitted()

    def without_traces_of_others(self, kept: TrainingSet) -> Self:
        """Beyond its formula, it has nothing of any row that `with_data` would not replace."""
        return self

    @cached_property
    def index(self) -> NeighbourIndex:
        stored = self.rule.stored(self.data, self.pset, self.row_weight)
        return self.rule.index(stored, self.pset, self.engine)

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.index, self.trees, traced=False)

    @cached_property
    def twins(self) -> Twins:
        return Twins(self.index.data, self.agreement)

    def predict(self, X: Floats, n_jobs: int | None, held_out: Integers | None = None) -> Floats:
        """By row, a probability for each class, or one number.

        If the rows are versions of the training rows `held_out`, they do not see those.
        """
        index, metric = self.index, self.metric
        queries = index.queries(X, None if held_out is None else index.data.after_merging(held_out))

        def predict(block: Integers) -> Floats:
            return self.rule.outputs(self.rule.read(metric, queries.take(block)))

        size = block_size(index.references)
        outputs = np.concatenate(in_blocks(predict, len(X), size, n_jobs))
        if self.agreement and held_out is None:
            outputs = self.twins.followed(X, outputs)
        if index.data.class_weights is not None:
            outputs = outputs * index.data.class_weights
            outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    def twins_share(self, row: Floats) -> float:
        """The part that equal training rows have in one row's prediction."""
        return float(self.twins.find(row)[1][0]) if self.agreement else 0

    def space(self, code: int | None = None) -> Space:
        """The distance by the tree of one class, or else by the mean of them all."""
        return Space(self.metric.tree_of(code), self.index.queries, self.engine)

    def formulas(self, trees: Sequence[Nodes] | None = None) -> Any:
        """The text of these trees or its own: by class, or for a numeric target just the one."""
        texts = [self.pset.format(tree) for tree in trees or self.trees]
        return dict(zip(self.data.labels, cycle(texts), strict=False)) or texts[0]

    def attributes(self) -> dict[str, Any]:
        found = {"formulas_": self.formulas(), "size_": size_of(self.trees)}
        if self.search is not None:
            found |= {"history_": self.search.history, "fitness_": self.search.fitness}
        return found | self.rule.attributes(self.data)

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
        """The formula and the rule, without their vocabulary or rows."""
        own = {"agreement": self.agreement, "row_weight": self.row_weight}
        return {"formulas": list(map(self.pset.format, self.trees)), **self.rule.to_json(), **own}

    def to_json(self) -> dict[str, Any]:
        saved = self.distance_to_json() | self.pset.to_json()
        return saved | (self.search.to_json(self.pset) if self.search else {})

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, pset: DistanceSet, engine: str) -> Self:
        # Formats 1 and 2 name only the rules for classes, and take weights as they are.
        name = "kernel" if "kernel" in saved else "plane" if "plane" in saved else saved["rule"]
        rule, search = Rule.named(name).from_json(saved), SearchRecord.from_json(saved, pset)
        own = saved.get("agreement", 0), saved.get("row_weight", 1)
        return cls(data, pset, pset.parse_each(saved["formulas"]), rule, engine, search, *own)


def _one_tree(trees: Sequence[Nodes]) -> Nodes:
    """The mean of the classes' trees, for a rule that would make nothing of a factor on it."""
    if all(tree == trees[0] for tree in trees):
        return trees[0]
    shapes = factor_out(trees)[1]
    is_shared = all(shape is shapes[0] for shape in shapes)
    return shapes[0] if is_shared else unweighted(simplify(averaged(trees)))[1]
