"""The two ways to evolve a combiner: the paper's, and a search for a short sum."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from random import Random
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers, Mask
from ..evolution import AdaptiveVariation, Evolution, Learner, Variation
from ..evolution.selection import Score
from ..expression.nodes import Call, Node, Variable
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet
from ..expression.trees import Nodes, Tree, branches, fold, graft, identity, join, over
from ..expression.variation import TreeVariation
from ..fused import choose_engine
from ..roc import auc
from .fitness import THRESHOLDS, AuchFitness, merge_ties
from .operators import ADD, MULTIPLY, PAPER_OPERATORS
from .primitive_set import CONSTANTS, CombinerSet, outputs

_NODE_COST = 1e-4


@dataclass(frozen=True)
class ClassScores:
    """The components' `scores` for one class, by row and component, and which rows are of it."""

    pset: CombinerSet
    scores: Floats
    positive: Mask
    engine: str
    weights: Floats | None = None

    def take(self, rows: Integers) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, scores=self.scores[rows], positive=self.positive[rows], weights=weights
        )

    def auc(self, output: Floats) -> float:
        return auc(self.positive, output, self.weights)

    @cached_property
    def auch(self) -> AuchFitness:
        """The paper's fitness."""
        return AuchFitness(
            self.scores, self.positive, self.pset, sample_weight=self.weights, engine=self.engine
        )

    def settled(self) -> Self:
        """The same, ready for workers: one engine for them all, and scores column by column."""
        return replace(
            self, scores=np.asfortranarray(self.scores), engine=choose_engine(self.engine)
        )

    @cached_property
    def ranking(self) -> Integers:
        """The components, by their AUC alone."""
        return np.argsort([-self.auc(column) for column in self.scores.T], kind="stable")


class Recipe(Learner[Tree]):
    """A way to evolve a combiner. A genome is one tree."""

    curve: str
    operators: tuple[Operator, ...]  # unless the user gives others

    def __init__(self, problem: ClassScores) -> None:
        self.problem = problem

    @abstractmethod
    def objective(self) -> "_Objective": ...

    def to_json(self, genome: Tree) -> str:
        return str(self.pset.format(genome))

    def from_json(self, saved: Any) -> Tree:
        return self.pset.parse(saved)

    def finish(self, genome: Tree, prune: bool = True) -> Tree:
        """The winner's tree, in its final form."""
        return genome


class PaperRecipe(Recipe):
    """Free-form trees, scored by the hull of their 11 thresholds."""

    curve = "thresholds"
    operators = PAPER_OPERATORS
    tournament_size = 7  # the paper gives none; 7 reaches a higher fitness than 3

    def __init__(self, problem: ClassScores) -> None:
        super().__init__(problem)
        self.pset = problem.pset
        self.edits = TreeVariation(self.pset, max_operators=40, max_depth=10)
        self.adaptive = AdaptiveVariation(self.edits.crossover, self.edits.subtree_mutation)
        self.memory = self.adaptive.credit

    def objective(self) -> "_Objective":
        return _HullArea(self.problem.settled())

    def start(self, starts: Sequence[Tree], size: int, rng: Random) -> list[Tree]:
        return [self.edits.half_and_half(rng) for _ in range(size)]

    def vary(self, parents: list[Tree], rng: Random) -> list[Tree]:
        return self.adaptive(parents, rng)

    def observe(self, state: Evolution[Tree]) -> None:
        self.adaptive.observe(state)


class ShortRecipe(Recipe):
    """Small trees whose leaves are whole components, scored by AUC less a cost for each node.

    The best component starts in the population, so it wins unless combining pays that cost.
    """

    curve = "continuous"
    operators = (ADD,)
    tournament_size = 4

    def __init__(self, problem: ClassScores) -> None:
        super().__init__(problem)
        self.pset = ExpressionSet(float, problem.pset.components, problem.pset.functions, [])
        self.edits = TreeVariation(self.pset, max_operators=7, max_depth=7)

    def objective(self) -> "_Objective":
        return _PenalisedAuc(self.problem.settled())

    def start(self, starts: Sequence[Tree], size: int, rng: Random) -> list[Tree]:
        best = [Tree([self.pset.variables[index]]) for index in self.problem.ranking[: size // 2]]
        return best + [self.edits.half_and_half(rng, 2) for _ in range(size - len(best))]

    def vary(self, parents: list[Tree], rng: Random) -> list[Tree]:
        return Variation(self.edits.crossover, self.edits.mutate, 0.5, 0.7)(parents, rng)

    def finish(self, genome: Tree, prune: bool = True) -> Tree:
        objective = self.objective()
        while prune and (smaller := max(_pruned(genome), key=objective, default=None)) is not None:
            if objective(smaller) < objective(genome):
                break
            genome = smaller
        return objective.trees(genome)


RECIPES: dict[str, type[Recipe]] = {"short": ShortRecipe, "paper": PaperRecipe}


@dataclass(frozen=True)
class _Objective(ABC):
    problem: ClassScores

    @abstractmethod
    def __call__(self, genome: Tree) -> Score: ...

    def on(self, rows: Integers) -> Self:
        return type(self)(self.problem.take(rows).settled())

    def trees(self, genome: Tree) -> Tree:
        return genome

    def size(self, genome: Tree) -> int:
        return len(genome)

    def errors(self, genome: Tree) -> Floats:
        raise ValueError(
            "A composite is scored by a ROC curve, which has no error for each row: choose a "
            "selection other than 'lexicase', that does not read errors."
        )


class _HullArea(_Objective):
    """The area under the hull of a tree's 11 thresholds."""

    def __call__(self, genome: Tree) -> Score:
        (area,) = self.problem.auch(genome)
        return (area or -math.inf,)  # which is how a search knows an invalid tree


class _PenalisedAuc(_Objective):
    """The area under the whole curve, less a cost for each node."""

    def __call__(self, genome: Tree) -> Score:
        problem, tree = self.problem, _expand(genome, self.problem.pset)
        columns = np.ascontiguousarray(problem.scores.T)
        (found,) = outputs(tree, columns, THRESHOLDS["continuous"], 1.0, problem.engine)
        if not np.isfinite(found).all():
            return (-math.inf,)
        return (problem.auc(merge_ties(found)) - _NODE_COST * len(genome),)

    def trees(self, genome: Tree) -> Tree:
        return _collect_terms(_expand(genome, self.problem.pset))


def _expand(genome: Nodes, pset: CombinerSet) -> Tree:
    """Write each leaf as `component(T)`."""
    return Tree(
        part
        for node in genome
        for part in (pset.component(node.index) if isinstance(node, Variable) else [node])
    )


def _pruned(tree: Tree) -> list[Tree]:
    """Every tree in which one child has taken its parent's place."""
    return [
        graft(tree, index, branch)
        for index, node in enumerate(tree)
        for branch in branches(tree, index)
        if branch[0].ret is node.ret
    ]


def _collect_terms(tree: Tree) -> Tree:
    """Flatten each sum, and write a term that it repeats as a multiple."""

    def write(terms: list[Tree]) -> Tree:
        distinct = {identity(term): term for term in terms}
        parts = [
            over(MULTIPLY, [[CONSTANTS.node(count)], distinct[key]]) if count > 1 else distinct[key]
            for key, count in Counter(map(identity, terms)).most_common()
        ]
        return reduce(lambda left, right: over(ADD, [left, right]), parts)

    def terms(node: Node, children: list[list[Tree]]) -> list[Tree]:
        if isinstance(node, Call) and node.operator == ADD:
            return children[0] + children[1]
        return [join(node, [write(child) for child in children])]

    return write(fold(tree, terms))
