"""A fitted prototype model: one formula and a few rows, and nothing of the training table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..common import Floats, Integers, fresh_name, listing
from ..data.encoding import Encoding
from ..distance.algebra import mentions
from ..distance.pairs import Rows
from ..distance.primitive_set import DistanceSet
from ..distance.scan import all_distances
from ..evolution.history import read_history, write_history
from ..expression.features import columns_of
from ..expression.trees import Nodes, Panel
from ..json_values import floats, integers, write_labels, write_table
from ..model import Model
from ..parallel.process_map import in_blocks
from ..training import TrainingSet
from ..values import bare_value

BLOCK_ROWS = 4096
LEAST_PEOPLE = 5  # that a prototype stands for, where its class has so many


@dataclass(frozen=True, repr=False, eq=False)
class PrototypeModel(Model):
    """Predicts a row in three steps, with just the numbers that it shows.

    1. A missing number is replaced by its column's entry in `fills`.
    2. `tree` gives the row's distance to each prototype. A column of numbers, or a feature in
       brackets, gives its absolute difference, and a cycle the shorter way round. A column of
       categories gives 0 for the same category and else 1; a missing one is a category like any
       other, and an unseen one matches no prototype. An indicator such as `colour=red` is 1 or 0.
    3. Each prototype pulls with `strength * exp(-distance)`. A class's probability is its
       prototypes' share of the total pull. Of equally probable classes, the first is predicted.
    """

    data: TrainingSet  # the classes, and no rows
    encoding: Encoding  # of the categories, only those that the formula or a prototype names
    pset: DistanceSet  # over the table's columns, and then `encoding.indicators`
    tree: Nodes
    rows: Floats  # by prototype and column of the table, as codes; NaN in a column not in use
    fills: Floats  # by column of the table; NaN for categories, and in a column not in use
    codes: Integers  # each prototype's position in `data.classes`, in order; every class has one
    strengths: Floats  # above 0
    supports: Floats  # the training rows of its class that each stands for; prediction ignores it
    people: Floats  # how many people those rows are
    history: Any = None  # a DEAP logbook
    engine: str = "auto"

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the table's columns that the formula reads, perhaps by an indicator."""
        return columns_read(self.tree, self.encoding)

    def filled(self, X: Floats) -> Floats:
        """Encoded rows, with their indicators, after step 1. Columns not in use may stay NaN."""
        fills = np.append(self.fills, np.zeros(self.data.n_indicators))
        return np.where(np.isnan(X), fills, X)

    @cached_property
    def references(self) -> Floats:
        """The prototypes as encoded rows with their indicators, and 0 in columns not in use."""
        return self.encoding.add_indicator_columns(np.nan_to_num(self.rows))

    def to_prototypes(self, X: Floats) -> Floats:
        """The distance from each encoded row to each prototype."""
        references = Rows.of(self.references, self.pset.differences)
        queries = Rows.of(np.nan_to_num(self.filled(X)), self.pset.differences, references.gaps)
        return all_distances(self.tree, queries, references, self.engine)

    def shares(self, X: Floats) -> Floats:
        """By encoded row, each prototype's share of the total pull."""
        distances = self.to_prototypes(X)
        # Shares are the same without the least distance, and then not every pull can underflow.
        pulls = self.strengths * np.exp(distances.min(axis=1, keepdims=True) - distances)
        # They are added in turn, as exported code adds them: the last bit can decide a tie.
        return np.asarray(pulls / pulls.cumsum(axis=1)[:, -1:])

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        """By row, a probability for each class."""
        firsts = np.unique(self.codes, return_index=True)[1]

        def predict(block: Integers) -> Floats:
            # A sum can round to just over 1, which scikit-learn's scores refuse.
            return np.minimum(np.add.reduceat(self.shares(X[block]), firsts, axis=1), 1)

        return np.concatenate(in_blocks(predict, len(X), BLOCK_ROWS, n_jobs))

    def take(self, places: Integers) -> Self:
        """The model of just these prototypes, in this order."""
        by_prototype = "rows", "codes", "strengths", "supports", "people"
        return replace(self, **{name: getattr(self, name)[places] for name in by_prototype})

    @property
    def caution(self) -> str:
        """What to tell whoever would share the model, if a prototype stands for too few people."""
        if not (codes := self.codes[self.people < LEAST_PEOPLE]).size:
            return ""
        labels = listing([self.data.labels[code] for code in np.unique(codes)])
        return (
            f"Before you share this model: {len(codes)} prototype(s), of {labels}, stand for fewer "
            f"than {LEAST_PEOPLE} people, and may be almost copies of them. Merge or leave out any "
            "class of so few, and fit again."
        )

    def table(self) -> pd.DataFrame:
        """A row for each prototype: its class, support and strength, and then its columns."""
        assert self.data.classes is not None
        table = self.encoding.decode(np.nan_to_num(self.rows), self.columns)
        is_whole = (self.supports % 1 == 0).all()
        own = {
            "class": self.data.classes[self.codes],
            "support": self.supports.astype(int) if is_whole else self.supports,
            "strength": self.strengths,
        }
        for place, (name, values) in enumerate(own.items()):
            table.insert(place, fresh_name(name, table.columns), values)
        return table

    def attributes(self) -> dict[str, Any]:
        numbers = [place for place in self.columns if place not in self.encoding.categories]
        return {
            "formulas_": dict.fromkeys(self.data.labels, self.pset.format(self.tree)),
            "prototypes_": self.table(),
            "fill_values_": {self.encoding.names[p]: float(self.fills[p]) for p in numbers},
            "size_": mentions(self.tree),
            "history_": self.history,
        }

    def panels(self) -> list[Panel]:
        return [Panel("Distance to a prototype", [], [], self.tree)]

    def to_json(self) -> dict[str, Any]:
        assert self.data.classes is not None
        return self.pset.to_json() | {
            "classes": write_labels(self.data.classes),
            "formula": self.pset.format(self.tree),
            "prototypes": write_table(self.rows[:, self.columns]),
            "prototype_classes": self.codes.tolist(),
            "strengths": self.strengths.tolist(),
            "supports": self.supports.tolist(),
            "people": self.people.tolist(),
            "fills": write_table(self.fills[self.columns]),
            "history": write_history(self.history or ()),
        }

    @classmethod
    def from_json(cls, saved: Any, classes: Any, encoding: Encoding, engine: str) -> Self:
        names, codes = encoding.column_names(True), integers(saved["prototype_classes"])
        tree = (pset := DistanceSet.from_json(saved, names)).parse(saved["formula"])
        rows = np.full((len(codes) + 1, len(encoding.names)), np.nan)
        rows[:, columns_read(tree, encoding)] = floats([*saved["prototypes"], saved["fills"]])
        no_rows = np.empty((0, len(names)))
        data = TrainingSet(no_rows, codes[:0], classes, n_indicators=len(encoding.indicators))
        people = saved.get("people", saved["supports"])  # older files counted only rows
        numbers = floats(saved["strengths"]), floats(saved["supports"]), floats(people)
        history = read_history(saved["history"])
        return cls(
            data, encoding, pset, tree, rows[:-1], rows[-1], codes, *numbers, history, engine
        )

    def without_the_rest(self) -> Self:
        """The same model, with no value and no category's name that prediction does not need.

        Otherwise the encoding would keep every entry of a column of names or ids.
        """
        old, width = self.encoding, len(self.encoding.names)
        named = columns_of(self.tree)
        indicators = [pair for at, pair in enumerate(old.indicators.items(), width) if at in named]
        unused = np.isin(range(width), self.columns, invert=True)
        rows, fills = np.where(unused, np.nan, self.rows), np.where(unused, np.nan, self.fills)
        encoding = replace(old, categories={}, commonest={}, indicators={}, coverage={})
        shares = self.data.counts / self.data.counts.sum()
        for place, categories in old.categories.items():
            own = [] if unused[place] else rows[:, place].astype(int).tolist()
            used = [*own, *(code for _, (at, code) in indicators if at == place)]
            # If "007" is kept then so is "7", which would otherwise be taken for it.
            bare = set(map(bare_value, categories[used]))
            kept = [code for code, value in enumerate(categories) if bare_value(value) in bare]
            encoding.categories[place], encoding.commonest[place] = categories[kept], []
            coverage = np.isin(self.data.X[:, place], kept) @ shares
            encoding.coverage[place] = round(float(coverage), 2)
            rows[:, place] = np.searchsorted(kept, own) if own else np.nan
            fills[place] = np.nan
            for name, (at, code) in indicators:
                if at == place:
                    encoding.indicators[name] = place, kept.index(code)
        names = encoding.column_names(True)
        kinds = {name: self.pset.differences[name] for name in old.names}
        pset = DistanceSet(names, operators=self.pset.operators, differences=kinds)
        no_rows, count = np.empty((0, len(names))), len(encoding.indicators)
        data = TrainingSet(no_rows, self.codes[:0], self.data.classes, n_indicators=count)
        tree = pset.parse(self.pset.format(self.tree))
        return replace(
            self, data=data, encoding=encoding, pset=pset, tree=tree, rows=rows, fills=fills
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.rows)} prototypes>"


def columns_read(tree: Nodes, encoding: Encoding) -> list[int]:
    owners = [*range(len(encoding.names)), *(place for place, _ in encoding.indicators.values())]
    return sorted({owners[column] for column in columns_of(tree)})
