"""The two ways to evolve a combiner: the paper's, and a search for a short sum."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import reduce
from random import Random
from typing import Any

import numpy as np

from ..common import Floats, Integers, Mask
from ..evolution import AdaptiveVariation, Tournament, Variation
from ..evolution.breeding import Score
from ..evolution.search import Search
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


class Recipe(Search[Tree]):
    """How to combine the columns of `scores` so as to find the `positive` rows."""

    curve: str
    operators: tuple[Operator, ...]  # unless the user gives others
    genes: ExpressionSet  # the set of the genomes

    def __init__(self, pset: CombinerSet, scores: Floats, positive: Mask, engine: str) -> None:
        self.pset, self.scores, self.positive, self.engine = pset, scores, positive, engine
        self.ranking = np.argsort([-auc(positive, column) for column in scores.T], kind="stable")

    @abstractmethod
    def objective_on(self, rows: Integers) -> Callable[[Tree], Score]:
        """The score of a genome on these rows."""

    def write(self, genome: Tree) -> str:
        return self.genes.format(genome)

    def read(self, data: Any) -> Tree:
        return self.genes.parse(data)

    def tree(self, genome: Tree) -> Tree:
        """The tree of `pset` that a genome stands for."""
        return genome

    def finish(self, genome: Tree) -> Tree:
        """The winner's tree, in its final form."""
        return self.tree(genome)


class PaperRecipe(Recipe):
    """Free-form trees, scored by the hull of their 11 thresholds."""

    curve = "thresholds"
    operators = PAPER_OPERATORS
    select = Tournament(7)  # the paper gives no size; 7 reaches a higher fitness than 3

    def __init__(self, pset: CombinerSet, scores: Floats, positive: Mask, engine: str) -> None:
        super().__init__(pset, scores, positive, engine)
        self.genes, self.trees = pset, TreeVariation(pset, max_operators=40, max_depth=10)
        self.adaptive = AdaptiveVariation(self.trees.crossover, self.trees.subtree_mutation)
        self.vary, self.callbacks = self.adaptive, [self.adaptive.observe]

    def objective_on(self, rows: Integers) -> AuchFitness:
        return AuchFitness(self.scores[rows], self.positive[rows], self.pset, engine=self.engine)

    def memory(self) -> dict[str, float]:
        return self.adaptive.credit

    def start(self, size: int, rng: Random) -> list[Tree]:
        return [self.trees.half_and_half(rng) for _ in range(size)]


class ShortRecipe(Recipe):
    """Small trees whose leaves are whole components, scored by AUC less a cost for each node.

    The best component starts in the population, so it wins unless combining pays that cost.
    """

    curve = "continuous"
    operators = (ADD,)
    select = Tournament(4)

    def __init__(self, pset: CombinerSet, scores: Floats, positive: Mask, engine: str) -> None:
        super().__init__(pset, scores, positive, engine)
        self.genes = ExpressionSet(float, pset.components, pset.functions, [])
        self.trees = TreeVariation(self.genes, max_operators=7, max_depth=7)
        self.vary = Variation(self.trees.crossover, self.trees.mutate, 0.5, mutation_rate=0.7)

    def objective_on(self, rows: Integers) -> Callable[[Tree], Score]:
        return _PenalisedAuc(self.pset, self.scores[rows], self.positive[rows], self.engine)

    def start(self, size: int, rng: Random) -> list[Tree]:
        singles = [Tree([self.genes.variables[index]]) for index in self.ranking[: size // 2]]
        return singles + [self.trees.half_and_half(rng, 2) for _ in range(size - len(singles))]

    def tree(self, genome: Tree) -> Tree:
        return _collect_terms(_expand(genome, self.pset))

    def finish(self, genome: Tree) -> Tree:
        objective = self.objective_on(np.arange(len(self.positive)))
        while (smaller := max(_pruned(genome), key=objective, default=None)) is not None:
            if objective(smaller) < objective(genome):
                break
            genome = smaller
        return self.tree(genome)


class _PenalisedAuc:
    NODE_COST = 1e-4

    def __init__(self, pset: CombinerSet, scores: Floats, positive: Mask, engine: str) -> None:
        self.pset, self.positive, self.engine = pset, positive, choose_engine(engine)
        self.columns = np.array(scores.T, order="C")

    def __call__(self, genome: Tree) -> Score:
        tree = _expand(genome, self.pset)
        (found,) = outputs(tree, self.columns, THRESHOLDS["continuous"], 1.0, self.engine)
        if not np.isfinite(found).all():
            return (-math.inf,)
        return (auc(self.positive, merge_ties(found)) - self.NODE_COST * len(genome),)


def _expand(genome: Nodes, pset: CombinerSet) -> Tree:
    """Write each leaf as `component(T)`."""
    return Tree(
        part
        for node in genome
        for part in (pset._component(node.index) if isinstance(node, Variable) else [node])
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
