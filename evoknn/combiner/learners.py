"""The two ways to evolve a combiner: the paper's, and a search for a short formula."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from random import Random
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers, Mask, check_choice
from ..evolution import AdaptiveVariation, Evolution, Learner, Variation
from ..evolution.selection import Score
from ..expression.features import Feature, is_bracket, map_leaves
from ..expression.nodes import Call, Node, Variable
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet, check_operators
from ..expression.trees import Nodes, Tree, branches, fold, graft, identity, join, over, subtree
from ..expression.variation import TreeVariation
from ..fused import choose_engine
from ..roc import auc
from .fitness import THRESHOLDS, AuchFitness, merge_ties
from .gates import TERMS, Condition, Screen, is_gate, places, random_feature
from .operators import ADD, GREATER, LESS, MULTIPLY, PAPER_OPERATORS, WHERE
from .primitive_set import CONSTANTS, CombinerSet, outputs, with_features

_NODE_COST = 1e-4
_MOST_NESTED_GATES = 3
_FIRST_FEATURES, _LATER_FEATURES = 500, 50  # screened at the start, and in each generation


@dataclass(frozen=True)
class ClassScores:
    """The components' `scores` for one class, by row and component, and which rows are of it."""

    pset: CombinerSet
    scores: Floats
    positive: Mask
    engine: str
    weights: Floats | None = None
    X: Floats | None = None  # the same rows of the set's columns, if it has gates
    groups: Integers | None = None

    def take(self, rows: Integers) -> Self:
        by_row = {n: getattr(self, n) for n in ("scores", "positive", "weights", "X", "groups")}
        return replace(self, **{n: part[rows] for n, part in by_row.items() if part is not None})

    @cached_property
    def columns(self) -> Floats | None:
        return self.pset.by_column(self.X, len(self.scores))

    @cached_property
    def screen(self) -> Screen:
        assert self.columns is not None
        weights = np.ones(len(self.scores)) if self.weights is None else self.weights
        groups = np.arange(len(self.scores)) if self.groups is None else self.groups
        return Screen(self.scores, self.positive, self.columns, weights, groups)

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
        on_scores = [o for o in problem.pset.functions if not _is_for_gates(o)]
        self.pset = ExpressionSet(float, problem.pset.components, on_scores, [])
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


class GatedRecipe(ShortRecipe):
    """The short recipe, in which gates may choose among several short formulas.

    Crossover and mutation work on the branches. A gate enters the population only by screening,
    and on evidence. Screening draws on a copy of the generator, so a search that finds no gate
    is just the short recipe's.
    """

    def __init__(self, problem: ClassScores) -> None:
        super().__init__(problem)
        whole = problem.pset
        operators, columns = [*whole.functions, GREATER, LESS], dict(enumerate(whole.features))
        on_features = [operator for operator in whole.readable if operator.returns is Feature]
        self.pset = ExpressionSet(
            float, whole.components, operators, [CONSTANTS], columns, on_features
        )
        self.columns = [[column] for column in whole.columns.values()]
        self.most_terms = TERMS if ADD in whole.functions else 1

    def start(self, starts: Sequence[Tree], size: int, rng: Random) -> list[Tree]:
        population, screen = super().start(starts, size, rng), self.problem.screen
        if found := self._condition(screen, None, self.columns, _FIRST_FEATURES, copy(rng)):
            counts = range(1, min(self.most_terms, size // 2) + 1)
            population[size - len(counts) :] = [self._gate(screen, found, n) for n in counts]
        return population

    def vary(self, parents: list[Tree], rng: Random) -> list[Tree]:
        spare = copy(rng)
        starts = [
            spare.choice([start for start, _ in places(parent) if not is_gate(parent[start])])
            for parent in parents
        ]
        varied = super().vary(list(map(Tree, map(subtree, parents, starts))), rng)
        children = list(map(graft, parents, starts, varied))
        if parents:
            children[-1] = self._screened(parents[-1], spare) or children[-1]
        return children

    def _screened(self, parent: Tree, rng: Random) -> Tree | None:
        """The parent with a branch split by a new gate, or with a better condition in a gate."""
        start, path = rng.choice(list(places(parent)))
        if len(path) == _MOST_NESTED_GATES:
            return None
        screen, old = self.problem.screen.along(path), subtree(parent, start)
        rival = Condition.of(old) if is_gate(old[0]) else None
        columns = rng.sample(self.columns, min(len(self.columns), _LATER_FEATURES))
        found = self._condition(screen, rival, columns, _LATER_FEATURES, rng)
        if found is None or found is rival:
            return None
        # Sums of as many terms as before stay on the scale of the branches beside them.
        last = subtree(old, max(place for place, _ in places(old)))
        terms = sum(isinstance(node, Variable) for node in last) if self.most_terms > 1 else 1
        return graft(parent, start, self._gate(screen, found, terms))

    def _condition(
        self,
        screen: Screen,
        rival: Condition | None,
        columns: Sequence[Nodes],
        features: int,
        rng: Random,
    ) -> Condition | None:
        """The `rival`, or one on a column, or one on a feature: each must beat those before it."""
        on_column = screen.best(columns, rival)
        leader = screen.choose(on_column, rival)
        on_feature = screen.best(self._features(leader or on_column, features, rng), leader)
        return screen.choose(on_feature, leader)

    def _features(self, best: Condition | None, count: int, rng: Random) -> list[Nodes]:
        """Random features of a few columns. Half of them build on the `best` so far."""
        if not self.problem.pset.evolves_features:
            return []
        firsts: list[Nodes] = list(rng.choices(self.columns, k=count))
        if best is not None:
            firsts[::2] = [best.feature] * len(firsts[::2])
        pset, columns = self.problem.pset, self.problem.screen.columns
        made = (random_feature(pset, first, columns, rng) for first in firsts)
        return list({identity(feature): feature for feature in made}.values())

    def _gate(self, screen: Screen, condition: Condition, terms: int) -> Tree:
        """A gate between the best sum of so many `terms` for each side."""
        holds = condition.holds(screen.columns)
        yes, no = (
            _sum([Tree([self.pset.variables[i]]) for i in screen.best_terms(side, terms)])
            for side in (holds, ~holds)
        )
        return condition.gate(yes, no)


RECIPES: dict[str, type[Recipe]] = {"short": ShortRecipe, "paper": PaperRecipe}


def find_recipe(name: str, operators: Sequence[Operator] | None) -> type[Recipe]:
    """The recipe of that name, in the form that can evolve these operators."""
    check_choice("recipe", name, RECIPES)
    if operators is None or not any(map(_is_for_gates, check_operators(operators, float))):
        return RECIPES[name]
    if name != "short" or WHERE not in operators or all(map(_is_for_gates, operators)):
        raise ValueError(
            "Gates, and operators on features, need recipe='short', and operators with WHERE and "
            "one for its branches, as in [ADD, WHERE]."
        )
    return GatedRecipe


def _is_for_gates(operator: Operator) -> bool:
    return operator == WHERE or operator.returns is Feature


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
        plain, columns, largest = with_features(tree, columns, 1.0, problem.columns)
        (found,) = outputs(plain, columns, THRESHOLDS["continuous"], largest, problem.engine)
        if not np.isfinite(found).all():
            return (-math.inf,)
        return (problem.auc(merge_ties(found)) - _NODE_COST * len(genome),)

    def trees(self, genome: Tree) -> Tree:
        return _collect_terms(_expand(genome, self.problem.pset))


def _expand(genome: Nodes, pset: CombinerSet) -> Tree:
    """Write each leaf outside square brackets as `component(T)`."""
    return Tree(
        map_leaves(
            genome, lambda leaf: leaf if is_bracket(leaf[0]) else pset.component(leaf[0].index)
        )
    )


def _sum(terms: Sequence[Tree]) -> Tree:
    return reduce(lambda left, right: over(ADD, [left, right]), terms)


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
        return _sum(parts)

    def terms(node: Node, children: list[list[Tree]]) -> list[Tree]:
        if isinstance(node, Call) and node.operator == ADD:
            return children[0] + children[1]
        return [join(node, [write(child) for child in children])]

    return write(fold(tree, terms))
