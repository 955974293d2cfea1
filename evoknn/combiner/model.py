"""A fitted composite: its components, and a formula over them for each class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from deap.tools import Logbook

from ..common import Floats, Integers
from ..data.encoding import Encoding, Imputer
from ..evolution.budget import Budget
from ..evolution.history import new_logbook, read_history, write_history
from ..evolution.search import Search
from ..expression import Operator
from ..expression.primitive_set import check_operators
from ..expression.trees import Panel
from ..json_values import pack, read_value, unpack, write_value
from ..model import Model
from ..parallel.process_map import in_blocks
from ..training import TrainingSet
from .calibration import Preference
from .classifiers import as_component
from .components import Component, Tables, score_all
from .formula import Combiner
from .gates import gate_columns
from .learners import ClassScores, Recipe
from .operators import WHERE
from .primitive_set import CombinerSet

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Components:
    """The fitted components, and how the table was filled for them."""

    by_name: Mapping[str, Component]
    imputer: Imputer
    are_users: bool  # then they may know columns by name

    @property
    def classifiers(self) -> dict[str, Any]:
        return {name: component.classifier for name, component in self.by_name.items()}


@dataclass(frozen=True, repr=False, eq=False)
class CompositeModel(Model):
    """The dicts are by class label. With two classes they have one entry, for the positive one."""

    data: TrainingSet
    components: Components
    combiners: Mapping[Any, Combiner]
    training_scores: Mapping[Any, pd.DataFrame]
    best_component: Mapping[Any, str]
    history: Logbook

    def with_data(self, data: TrainingSet, tables: Tables) -> Self:
        """The same formulas, over components that are fitted to other rows."""
        fitted = {name: part.fitted(data, tables) for name, part in self.components.by_name.items()}
        return replace(self, data=data, components=replace(self.components, by_name=fitted))

    @property
    def used(self) -> set[str]:
        """The names of the components that some formula uses."""
        return {name for combiner in self.combiners.values() for name in combiner.components}

    def scores(self, tables: Tables, used_only: bool) -> dict[Any, Floats]:
        """For each class that has a formula, the scores by row and component."""
        parts = self.components.by_name
        scores = score_all(parts, self.data, tables, self.used if used_only else parts)
        return {label: scores[self.data.labels.index(label)] for label in self.combiners}

    def predict(self, tables: Tables, n_jobs: int | None) -> Floats:
        labels = self.data.labels

        def predict(block: Integers) -> Floats:
            proba = np.zeros((len(block), len(labels)))
            rows = tables[block]
            for label, scores in self.scores(rows, used_only=True).items():
                proba[:, labels.index(label)] = self.combiners[label].proba(scores, rows.for_gates)
            if len(self.combiners) == 1:
                proba[:, 1 - labels.index(label)] = 1 - proba[:, labels.index(label)]
            return np.asarray(proba / proba.sum(axis=1, keepdims=True))

        return np.concatenate(in_blocks(predict, len(tables), _BLOCK_ROWS, n_jobs))

    def attributes(self) -> dict[str, Any]:
        combiners = self.combiners.items()
        return {
            "formulas_": {label: c.pset.format(c.tree) for label, c in combiners},
            "T_": {label: c.T for label, c in combiners},
            "thresholds_": {label: c.calibration.threshold for label, c in combiners},
            "components_": self.components.classifiers,
            "training_scores_": self.training_scores,
            "best_component_": self.best_component,
            "history_": self.history,
        }

    def panels(self) -> list[Panel]:
        return [c.panel(label, len(self.combiners) == 1) for label, c in self.combiners.items()]

    def to_json(self, write_component: Callable[[str, Any], Any]) -> dict[str, Any]:
        formulas = [
            {
                "class": write_value(label),
                **combiner.to_json(),
                "best_component": self.best_component[label],
            }
            for label, combiner in self.combiners.items()
        ]
        scores, parts = list(self.training_scores.values()), self.components
        return {
            "formulas": formulas,
            "operators": write_value(list(next(iter(self.combiners.values())).pset.functions)),
            "own_components": parts.are_users,
            "components": [
                {"name": name, **write_component(name, classifier)}
                for name, classifier in parts.classifiers.items()
            ],
            "filling": parts.imputer.to_json(),
            "scored_rows": [r if isinstance(r, int) else str(r) for r in scores[0].index.tolist()],
            "scores": [pack(table.to_numpy()) for table in scores],
            "history": write_history(self.history),
        }

    @classmethod
    def from_json(
        cls,
        saved: Any,
        data: TrainingSet,
        encoding: Encoding,
        engine: str,
        read_component: Callable[[Any, TrainingSet, Sequence[str]], Any],
    ) -> Self:
        imputer = Imputer.from_json(saved["filling"], encoding)
        filled = replace(data, X=imputer(data.X))
        parts = {
            part["name"]: as_component(part["name"], read_component(part, filled, imputer.names))
            for part in saved["components"]
        }
        components = Components(parts, imputer, saved["own_components"])
        pset = _vocabulary(components, read_value(saved["operators"]))
        entries = {read_value(entry["class"]): entry for entry in saved["formulas"]}
        tables = (
            pd.DataFrame(unpack(packed), saved["scored_rows"], list(parts))
            for packed in saved["scores"]
        )
        return cls(
            data,
            components,
            {label: Combiner.from_json(entry, pset, engine) for label, entry in entries.items()},
            dict(zip(entries, tables, strict=True)),
            {label: entry["best_component"] for label, entry in entries.items()},
            read_history(saved["history"]),
        )


def _vocabulary(components: Components, operators: Sequence[Operator]) -> CombinerSet:
    """The set of a composite's formulas, which knows the table's columns if it has gates."""
    operators = check_operators(operators, float)
    columns = components.imputer.names if WHERE in operators else None
    return CombinerSet(components.by_name, operators=operators, columns=columns)


def learn_composite(
    data: TrainingSet,
    components: Components,
    scores: Mapping[Any, pd.DataFrame],
    scored: TrainingSet,
    recipe: Callable[[ClassScores], Recipe],
    operators: Sequence[Operator],
    prefer: Preference | None,
    engine: str,
    budget: Budget,
) -> CompositeModel:
    """Evolve a formula for each class in `scores`, which are those of the rows `scored`."""
    pset = _vocabulary(components, operators)
    X = gate_columns(components.imputer, scored.X) if pset.features else None
    recipes, winners, history, are_stale = {}, {}, list[dict[str, Any]](), False
    for number, (label, table) in enumerate(scores.items()):
        positive = scored.y == data.labels.index(label)
        problem = ClassScores(
            pset, table.to_numpy(), positive, engine, scored.weights, X, scored.groups
        )
        own = recipes[label] = recipe(problem)
        search = Search(own.learner, own.objective(), positive.astype(np.intp), budget, number)
        if outcome := search.run(own.starts, time_share=1 / (len(scores) - number)):
            winners[label] = outcome.genome
            # Pruning by other scores than the saved search had would change its formula.
            are_stale = are_stale or search.scores_differently
            history.extend({"label": label, **record} for record in outcome.evolution.logbook)

    def make_model() -> CompositeModel:
        shares, combiners = np.bincount(data.y, data.counts) / data.counts.sum(), {}
        for label, own in recipes.items():
            if label in winners:
                tree = own.finish(winners[label], prune=budget.seconds_left > 0 and not are_stale)
            else:
                tree = pset.component(own.problem.ranking[0])
            combiners[label] = Combiner.fit(own, tree, prefer, shares[data.labels.index(label)])
        best = {label: pset.components[r.problem.ranking[0]] for label, r in recipes.items()}
        return CompositeModel(data, components, combiners, scores, best, new_logbook(history))

    budget.allow_overtime()
    return budget.finish(make_model)
