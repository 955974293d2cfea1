"""The learner of designs: each child has one screened or random edit, and is tuned after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from random import Random
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..common import Floats
from ..distance.algebra import mentions
from ..distance.neighbours import Neighbours
from ..distance.primitive_set import DistanceSet
from ..distance.proposals import Proposal, Proposer, tidied
from ..distance.slopes import NeighbourPairs
from ..distance.task import Slopes
from ..evolution.jobs import Job, deal_jobs
from ..evolution.learner import Learner
from ..evolution.loop import Evolution, Map
from ..expression.features import columns_of, is_bracket
from ..expression.trees import Nodes, Tree, branches, graft, identity
from ..json_values import floats, integers, write_table
from ..parallel.threads import one_thread
from .design import Design
from .editing import Editor, prototypes_by_need
from .tuning import Trial

_SCREENED_COLUMNS = 48
_LEAST_PROMISE = 1  # in standard errors
_FIRST_WEIGHT = 0.5  # of a new leaf, beside that of the heaviest
_LEAST_GAIN = 0.5  # in nats: a little more tuning is no reason for the search to go on


class _Norm(NamedTuple):
    """A design's distance as screening takes it, with a line of weights for each prototype."""

    terms: Sequence[Nodes]
    weights: Floats
    top_weights: Floats
    exponent: int = 2


class PrototypePairs(NeighbourPairs):
    """Each row with each prototype, so that features are screened as they are for neighbours.

    A prototype has no value yet for a new feature, so it takes the mean of its members.
    """

    def __init__(self, trial: Trial) -> None:
        design, distances, nothing = trial.design, trial.pulls.distances[:, None], np.empty(0)
        self.trial = trial
        self._members = trial.members / (trial.members.sum(axis=1, keepdims=True) + 1e-300)
        # Where screening asks for a neighbour's class, one of the members answers.
        members = np.broadcast_to(trial.members.argmax(axis=1)[:, None, None], distances.shape)
        found = Neighbours(distances, members, nothing, nothing)
        slopes = Slopes((trial.slopes(trial.pulls)[:, None] * distances).astype(float), nothing)
        norm = _Norm(design.leaves, np.tile(design.weights, (len(distances), 1)), design.weights)
        super().__init__(trial.cases.index, trial.cases.spreads, found, slopes, norm)

    def differences(self, term: Nodes) -> Floats:
        cases, design = self.trial.cases, self.trial.design
        is_placed = columns_of(term) <= set(design.columns)
        prototypes = design.rows if is_placed else cases.typical([term], self.trial.members)
        return np.asarray(cases.differences(term, prototypes)[self.trees, self.rows])

    def between(self, values: Floats) -> Floats:
        centres = self._members.astype(values.dtype) @ values.take(self.index.places, axis=0)
        return np.asarray(values.take(self.ours, axis=0) - centres.take(self.trees, axis=0))


class Breeder:
    """Makes children of one parent. Each move gives None where it has nothing to try."""

    def __init__(self, editor: Editor, parent: Design, mate: Design, rng: Random) -> None:
        self.editor, self.mate, self.rng = editor, mate, rng
        self.cases, self.parent, self.trial = editor.cases, parent, Trial(editor.cases, parent)

    @cached_property
    def proposer(self) -> Proposer:
        leaves = *self.parent.leaves, *self.mate.leaves
        known = [leaf[1:] for leaf in leaves if is_bracket(leaf[0])]
        pairs, most = PrototypePairs(self.trial), self.editor.max_size
        return Proposer(pairs, self.cases.useful, known, most, self.rng)

    def add_column(self) -> Trial | None:
        """Add one of the three most promising columns, since siblings would all try the first."""
        useful = self.cases.useful.tolist()
        columns = self.rng.sample(useful, min(len(useful), _SCREENED_COLUMNS))
        proposals = self.proposer.screened([[self.cases.pset.variables[c]] for c in columns])
        return self._with_best(proposals[self.rng.randrange(3) :])

    def apply_operators(self) -> Trial | None:
        """Add a feature that the operators build from columns and from known features."""
        return self._with_best(self.proposer.by_operators())

    def add_sum(self) -> Trial | None:
        """Add a weighted sum that parts whole classes, or rows from other classes' prototypes."""
        return self._with_best(self.proposer.by_directions(False, local=self.rng.random() < 0.5))

    def add_product(self) -> Trial | None:
        """Add a product of powers that does so."""
        return self._with_best(self.proposer.by_directions(True, local=self.rng.random() < 0.5))

    def cross(self) -> Trial | None:
        """Add the mate's leaf that would help most."""
        return self._with_best(self.proposer.screened(self.mate.leaves))

    def _with_best(self, proposals: Sequence[Proposal]) -> Trial | None:
        present = set(map(identity, self.parent.leaves))
        for term, promise in proposals:
            leaf = tidied(term, self.cases.pset.operators) if promise > _LEAST_PROMISE else None
            if leaf and identity(leaf) not in present and mentions(leaf) <= self.editor.max_size:
                return self._with_leaf(leaf)
        return None

    def _with_leaf(self, leaf: Nodes) -> Trial:
        """The leaf beside the others, or in place of those whose columns it has."""
        editor, weights = self.editor, self.parent.weights
        longer = editor.with_leaf(self.trial, leaf, _FIRST_WEIGHT * weights.max())
        columns = map(columns_of, self.parent.leaves)
        covered = [place for place, old in enumerate(columns) if old <= columns_of(leaf)]
        if covered and (longer.size > editor.max_size or self.rng.random() < 0.5):
            longer = replace(longer, weights=np.append(weights, np.linalg.norm(weights[covered])))
            longer = longer.without_leaves(covered)
        child = editor.within_size(editor.tuned(longer), protects_last=True)
        is_fitter = editor.cost(child) < editor.cost(self.trial)
        return editor.fewer_leaves(child) if is_fitter else child

    def trim_feature(self) -> Trial | None:
        """Put a branch of a feature in its operator's place."""
        leaves, rng = list(self.parent.leaves), self.rng
        calls = [
            (place, index)
            for place, leaf in enumerate(leaves)
            for index, node in enumerate(leaf)
            if node.arity and not is_bracket(node)
        ]
        if not calls:
            return None
        place, index = rng.choice(calls)
        branch = max(branches(leaves[place], index), key=lambda b: mentions(b) * rng.random())
        leaf = tidied(graft(leaves[place], index, branch), self.cases.pset.operators)
        if not leaf or identity(leaf) in set(map(identity, leaves)):
            return None
        leaves[place] = leaf
        return self.editor.tuned(replace(self.parent, leaves=leaves))

    def add_prototype(self) -> Trial | None:
        """Add one where a class has room; or else move one."""
        room = self.editor.most_each > np.bincount(self.parent.codes)
        if self.editor.is_count_fixed or not room.any():
            return self.move_prototype()
        return self.editor.tuned(self.editor.with_prototype(self.trial, room, self.rng))

    def move_prototype(self) -> Trial | None:
        """Add one to a class that has several, in place of its least needed."""
        if not (several := np.bincount(self.parent.codes) > 1).any():
            return None
        more = self.editor.with_prototype(self.trial, several, self.rng)
        order = prototypes_by_need(self.trial)
        least_needed = order[self.parent.codes[order] == more.codes[-1]][:1]
        return self.editor.tuned(more.without_prototypes(least_needed))

    def simplify(self) -> Trial | None:
        """Choose the categories again, and drop the prototypes and leaves that do not pay."""
        editor = self.editor
        trial = editor.recategorised(editor.tuned(self.parent))
        return editor.fewer_leaves(editor.fewer_prototypes(trial))


Move: TypeAlias = Callable[[Breeder], Trial | None]

# They take turns in this order, so that any two generations try them all.
MOVES: tuple[Move, ...] = (
    Breeder.add_product,
    Breeder.add_prototype,
    Breeder.apply_operators,
    Breeder.add_column,
    Breeder.add_sum,
    Breeder.add_prototype,
    Breeder.cross,
    Breeder.apply_operators,
    Breeder.move_prototype,
    Breeder.add_column,
    Breeder.simplify,
    Breeder.trim_feature,
)
_SPARE_MOVES = 3  # how many others are drawn, in case the first has nothing to try


class DesignLearner(Learner[Design]):
    """Breeds designs in the workers."""

    def __init__(self, pset: DistanceSet) -> None:
        self.pset = pset

    def start(self, starts: Sequence[Design], size: int, rng: Random) -> list[Design]:
        return [starts[place % len(starts)] for place in range(size)]

    def breed(
        self,
        parents: list[Design],
        state: Evolution[Design],
        editor: Editor,
        map: Map,
        rng: Random,
    ) -> list[Design]:
        jobs = deal_jobs(parents, state, MOVES, _SPARE_MOVES, rng)
        return list(map(partial(_child, editor), jobs))

    def vary(self, parents: list[Design], rng: Random) -> list[Design]:
        raise TypeError("A design changes only with a look at the rows: use breed.")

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


def _child(editor: Editor, job: Job[Design, Move]) -> Design:
    """The child of the first move that finds something to try, if it is fitter; or the parent."""
    breeder = Breeder(editor, job.parent, job.mate, Random(job.seed))
    with one_thread():
        child = next(filter(None, (move(breeder) for move in job.moves)), breeder.trial)
        is_fitter = editor.cost(child) < editor.cost(breeder.trial) - _LEAST_GAIN
    return child.design if is_fitter else job.parent
