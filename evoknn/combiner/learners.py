"""The two ways to evolve a combiner: the paper's, and a search for a short formula."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from random import Random
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from ..common import Floats, Integers, Mask, check_choice
from ..evolution import GP, Evolution, Learner
from ..evolution.history import described
from ..evolution.selection import Score
from ..expression.features import Feature, is_bracket, map_leaves
from ..expression.nodes import Call, Node, Variable
from ..expression.operators import Operator
from ..expression.primitive_set import ExpressionSet, check_operators
from ..expression.trees import Nodes, Tree, branches, fold, graft, identity, join, over, subtree
from ..fused import choose_engine
from ..roc import area_under_hull, auc, roc_curve
from .fitness import THRESHOLDS, AuchFitness, merge_ties
from .gates import TERMS, Condition, Screen, is_gate, places, random_feature
from .operators import ADD, GREATER, LESS, MULTIPLY, PAPER_OPERATORS, WHERE
from .primitive_set import CONSTANTS, CombinerSet, outputs, with_features
from .scoring import Criterion

PAPER_GP = GP(
    crossover="adaptive",
    mutate="subtree",
    max_depth=10,
    max_operators=40,
    init="half_and_half",
    init_depth=6,
    tournament_size=7,  # the paper gives none; 7 reaches a higher fitness than 3
)
SHORT_GP = GP(
    crossover=0.5,
    mutation=0.7,
    mutate="edit",
    max_depth=7,
    max_operators=7,
    init="tuned",
    init_depth=2,
    tournament_size=4,
)
_AUC = Criterion()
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
        areas = [auc(self.positive, column, self.weights) for column in self.scores.T]
        return np.argsort(np.negative(areas), kind="stable")


class _Start(NamedTuple):
    """A component alone, in the form that a learner starts from."""

    trees: list[Tree]
    k: None = None


class Recipe(ABC):
    """A way to evolve a combiner: what its trees are made of, how they are scored, and a search."""

    operators: tuple[Operator, ...]  # unless the user gives others
    search: GP  # likewise
    node_cost: float
    curve = "continuous"

    def __init__(
        self, problem: ClassScores, search: Learner[Any] | None = None, criterion: Criterion = _AUC
    ) -> None:
        self.problem, self.criterion = problem, criterion
        pset, leaves = self._vocabulary()
        self.learner: Learner[Any] = (search or self.search).for_fit(pset, 1)
        if isinstance(self.learner, GP):
            self.learner.is_single = True
        self.starts = [self.learner.from_start(_Start([leaves[i]])) for i in problem.ranking]

    @abstractmethod
    def _vocabulary(self) -> tuple[ExpressionSet, list[Tree]]:
        """The set that the search builds from, and in it each component alone."""

    def objective(self) -> "_Objective":
        own = None if isinstance(self.learner, GP | _Gating) else self.learner
        return _Objective(type(self), self.curve, self.criterion, self.problem.settled(), own)

    @staticmethod
    def formula(tree: Tree, pset: CombinerSet) -> Tree:
        """A tree of the search, as one over the components and T."""
        return tree

    @staticmethod
    def tidied(formula: Tree) -> Tree:
        """A formula as users see it."""
        return formula

    def finish(self, genome: Any, prune: bool = True) -> Tree:
        """The winner's tree, in its final form."""
        return self.objective().trees(genome)


class PaperRecipe(Recipe):
    """Free-form trees, scored by the hull of their 11 thresholds."""

    operators, node_cost = PAPER_OPERATORS, 0
    search = PAPER_GP

    @property
    def curve(self) -> str:  # type: ignore[override]
        """Only a hull makes sense of 11 points that may come in any order."""
        return "thresholds" if self.criterion.scoring in (None, "auch") else "continuous"

    def _vocabulary(self) -> tuple[ExpressionSet, list[Tree]]:
        pset = self.problem.pset
        return pset, list(map(pset.component, range(len(pset.components))))


class ShortRecipe(Recipe):
    """Small trees whose leaves are whole components, scored by AUC less a cost for each node.

    The best component starts in the population, so it wins unless combining pays that cost.
    """

    operators, node_cost = (ADD,), 1e-4
    search = SHORT_GP

    def _vocabulary(self) -> tuple[ExpressionSet, list[Tree]]:
        whole = self.problem.pset
        on_scores = [operator for operator in whole.functions if not _is_for_gates(operator)]
        pset = ExpressionSet(float, whole.components, on_scores, [])
        return pset, [Tree([variable]) for variable in pset.variables]

    @staticmethod
    def formula(tree: Tree, pset: CombinerSet) -> Tree:
        return _expand(tree, pset)

    @staticmethod
    def tidied(formula: Tree) -> Tree:
        return _collect_terms(formula)

    def finish(self, genome: Any, prune: bool = True) -> Tree:
        (tree,), objective = self.learner.trees(genome), replace(self.objective(), learner=None)
        while prune and (smaller := max(_pruned(tree), key=objective, default=None)) is not None:
            if objective(smaller) < objective(tree):
                break
            tree = smaller
        return objective.trees(tree)


class GatedRecipe(ShortRecipe):
    """The short recipe, in which gates may choose among several short formulas."""

    def __init__(
        self, problem: ClassScores, search: Learner[Any] | None = None, criterion: Criterion = _AUC
    ) -> None:
        super().__init__(problem, search, criterion)
        if not isinstance(self.learner, GP):
            raise ValueError("With WHERE among the operators, search must be a GP.")
        self.learner = _Gating(problem, self.learner)


class _Gating(Learner[Tree]):
    """A GP that works on the branches of gates.

    A gate enters the population only by screening, and on evidence. Screening draws on a copy of
    the generator, so a search that finds no gate is just the GP's.
    """

    def __init__(self, problem: ClassScores, gp: GP) -> None:
        self.problem, self.gp, whole = problem, gp, problem.pset
        self.elite, self.tournament_size, self.memory = gp.elite, gp.tournament_size, gp.memory
        operators, columns = [*whole.functions, GREATER, LESS], dict(enumerate(whole.features))
        on_features = [operator for operator in whole.readable if operator.returns is Feature]
        self.pset = ExpressionSet(
            float, whole.components, operators, [CONSTANTS], columns, on_features
        )
        self.columns = [[column] for column in whole.columns.values()]
        self.most_terms = TERMS if ADD in whole.functions else 1

    def trees(self, genome: Tree) -> list[Tree]:
        return [genome]

    def to_json(self, genome: Tree) -> str:
        return str(self.pset.format(genome))

    def from_json(self, saved: Any) -> Tree:
        return self.pset.parse(saved)

    def observe(self, state: Evolution[Tree]) -> None:
        self.gp.observe(state)

    def start(self, starts: Sequence[Tree], size: int, rng: Random) -> list[Tree]:
        population, screen = self.gp.start(starts, size, rng), self.problem.screen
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
        children = self.gp.vary(list(map(Tree, map(subtree, parents, starts))), rng)
        children[:] = map(graft, parents, starts, children)
        children.made_by["gate"] = []
        if gated := self._screened(parents[-1], spare):
            children.replace(len(parents) - 1, gated, "gate")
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
class _Objective:
    """A recipe's score on some rows, less its cost for each node."""

    kind: type[Recipe]
    curve: str
    criterion: Criterion
    problem: ClassScores
    learner: Learner[Any] | None  # of any genomes that are not trees

    def __call__(self, genome: Any) -> Score:
        tree = self._tree(genome)
        score, points = self._measure(self.kind.formula(tree, self.problem.pset))
        score -= self.kind.node_cost * len(tree)
        return described([score], [tree], len(tree), crc32(points.tobytes()))

    def _measure(self, tree: Tree) -> tuple[float, Floats]:
        """The score and the ROC points. Minus infinity is how a search knows an invalid tree."""
        problem, invalid = self.problem, (-math.inf, np.empty(0))
        if self.curve == "thresholds":
            points = problem.auch.points_unless_invalid(tree)
            return invalid if points is None else (area_under_hull(points), points)
        columns = np.ascontiguousarray(problem.scores.T)
        plain, columns, largest = with_features(tree, columns, 1.0, problem.columns)
        (found,) = outputs(plain, columns, THRESHOLDS["continuous"], largest, problem.engine)
        if not np.isfinite(found).all():
            return invalid
        rows = problem.positive, merge_ties(found), problem.weights
        return self.criterion(points := roc_curve(*rows)[0], *rows), points

    def _tree(self, genome: Any) -> Tree:
        return genome if self.learner is None else self.learner.trees(genome)[0]

    def on(self, rows: Integers) -> Self:
        return replace(self, problem=self.problem.take(rows).settled())

    def trees(self, genome: Any) -> Tree:
        return self.kind.tidied(self.kind.formula(self._tree(genome), self.problem.pset))

    def size(self, genome: Any) -> int:
        return len(self._tree(genome))

    def errors(self, genome: Any) -> Floats:
        raise ValueError(
            "A composite is scored by a ROC curve, which has no error for each row: choose a "
            "selection other than 'lexicase', that does not read errors."
        )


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
