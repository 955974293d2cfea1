"""The screened search over designs: its moves for a formula, and more for the prototypes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers
from ..distance.metric import Gradient, Pairs
from ..distance.operators import RMS
from ..distance.primitive_set import DistanceSet
from ..distance.rules import KMean
from ..distance.scaling import Spreads
from ..expression.features import columns_of, is_bracket
from ..expression.trees import Nodes, Tree, identity
from ..json_values import floats, integers, write_table
from ..learning.breeding import ScreenedSearch
from ..learning.edits import edited_feature
from ..learning.formula import Formula
from ..learning.moves import ScreenedMoves
from ..learning.proposals import Proposer, leaf_of, tidied
from ..learning.slopes import Slopes
from .design import Design
from .editing import DesignObjective, prototypes_by_need
from .tuning import Trial


@dataclass(frozen=True, eq=False, kw_only=True)
class _PrototypePairs(Pairs):
    """Rows with prototypes, so that features are screened as they are for neighbours.

    A prototype has no value yet for a new feature, so it takes the mean of its members.
    """

    trial: Trial
    prototypes: Integers

    def take(self, places: Integers) -> Self:
        return replace(super().take(places), prototypes=self.prototypes[places])

    def differences(self, tree: Nodes, spreads: Spreads | None) -> Floats:
        cases, design = self.trial.cases, self.trial.design
        is_placed = columns_of(tree) <= set(design.columns)
        prototypes = design.rows if is_placed else cases.typical([tree], self.trial.members)
        return np.asarray(cases.differences(tree, prototypes)[self.prototypes, self.rows])

    def steps(self, values: Floats) -> Floats:
        members, own = self.trial.members, values.take(self.index.places, axis=0)
        centres = (members / (members.sum(axis=1, keepdims=True) + 1e-300)).astype(own.dtype) @ own
        return np.asarray(own.take(self.rows, axis=0) - centres.take(self.prototypes, axis=0))


def _slopes(trial: Trial) -> Slopes:
    design, distances = trial.design, trial.pulls.distances.T
    rows, prototypes = np.indices(distances.shape).reshape(2, -1)
    # Where screening asks for the class at a pair's far end, one of the members answers.
    members = trial.members.argmax(axis=1)[prototypes]
    pairs = _PrototypePairs(trial.cases.index, rows, members, trial=trial, prototypes=prototypes)
    slopes = (trial.slopes(trial.pulls).T * distances).astype(float)
    formula = Formula(RMS, design.leaves, design.weights[None], np.ones(1), KMean())
    return Slopes(formula, Gradient(pairs, distances.ravel(), slopes.ravel()).thinned(), None)


class DesignMoves(ScreenedMoves[Design]):
    """The moves of a design. Every child is tuned, since prototypes must follow their formula."""

    objective: DesignObjective

    @staticmethod
    def terms_of(genome: Design) -> Sequence[Nodes]:
        return genome.leaves

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.objective.cases, self.parent)

    @cached_property
    def proposer(self) -> Proposer:
        useful, known = self.objective.cases.useful, self.known_features
        return Proposer(_slopes(self.trial), useful, known, self.max_size, 1, self.rng, False)

    def _with_term(self, term: Nodes) -> Design:
        """The leaf beside the others, or in place of those whose columns it has."""
        objective, weights = self.objective, self.parent.weights
        longer = objective.with_leaf(self.trial, term, weights.max() / 2)
        columns = map(columns_of, self.parent.leaves)
        covered = [place for place, old in enumerate(columns) if old <= columns_of(term)]
        if covered and (longer.size > objective.max_size or self.rng.random() < 0.5):
            longer = replace(longer, weights=np.append(weights, np.linalg.norm(weights[covered])))
            longer = longer.without_leaves(covered)
        child = objective.within_size(objective.tuned(longer), protects_last=True)
        is_fitter = objective.cost(child) < objective.cost(self.trial)
        return (objective.fewer_leaves(child) if is_fitter else child).design

    def adjust_feature(self) -> Design | None:
        """Change a feature's constant, or drop a part of it."""
        leaves = list(self.parent.leaves)
        if not (places := [place for place, leaf in enumerate(leaves) if is_bracket(leaf[0])]):
            return None
        old = leaves[place := self.rng.choice(places)]
        leaf = tidied(leaf_of(edited_feature(old[1:], self.rng)), self.operators)
        if not leaf or identity(leaf) in set(map(identity, leaves)):
            return None
        leaves[place] = leaf
        return self.objective.tuned(replace(self.parent, leaves=leaves)).design

    def add_prototype(self) -> Design | None:
        """Add one where a class has room; or else move one."""
        room = self.objective.most_each > np.bincount(self.parent.codes)
        if self.objective.is_count_fixed or not room.any():
            return self.move_prototype()
        return self.objective.tuned(
            self.objective.with_prototype(self.trial, room, self.rng)
        ).design

    def move_prototype(self) -> Design | None:
        """Add one to a class that has several, in place of its least needed."""
        if not (several := np.bincount(self.parent.codes) > 1).any():
            return None
        more = self.objective.with_prototype(self.trial, several, self.rng)
        order = prototypes_by_need(self.trial)
        least_needed = order[self.parent.codes[order] == more.codes[-1]][:1]
        return self.objective.tuned(more.without_prototypes(least_needed)).design

    def simplify(self) -> Design | None:
        """Choose the categories again, and drop the prototypes and leaves that do not pay."""
        objective = self.objective
        trial = objective.recategorised(objective.tuned(self.parent))
        return objective.fewer_leaves(objective.fewer_prototypes(trial)).design


class DesignSearch(ScreenedSearch[Design]):
    family = DesignMoves
    # They take turns in this order, so that any two generations try them all.
    moves = (
        DesignMoves.product_for_classes,
        DesignMoves.add_prototype,
        DesignMoves.apply_operators,
        DesignMoves.add_term,
        DesignMoves.sum_for_classes,
        DesignMoves.add_prototype,
        DesignMoves.product_for_neighbours,
        DesignMoves.sum_for_neighbours,
        DesignMoves.cross,
        DesignMoves.apply_operators,
        DesignMoves.move_prototype,
        DesignMoves.add_term,
        DesignMoves.simplify,
        DesignMoves.adjust_feature,
    )

    def __init__(self, pset: DistanceSet) -> None:
        self.pset = pset

    def trees(self, design: Design) -> list[Tree]:
        return [design.tree]

    def to_json(self, design: Design) -> Any:
        placed = np.flatnonzero(~np.isnan(design.rows).all(axis=0))
        return {
            "leaves": list(map(self.pset.format, design.leaves)),
            "weights": design.weights.tolist(),
            "columns": placed.tolist(),
            "prototypes": write_table(design.rows[:, placed]),
            "classes": design.codes.tolist(),
            "biases": design.biases.tolist(),
        }

    def from_json(self, saved: Any) -> Design:
        rows = np.full((len(saved["classes"]), len(self.pset.features)), np.nan)
        rows[:, saved["columns"]] = floats(saved["prototypes"])
        leaves = [list(self.pset.parse(leaf)) for leaf in saved["leaves"]]
        codes, biases = integers(saved["classes"]), floats(saved["biases"])
        return Design(leaves, floats(saved["weights"]), rows, codes, biases)
