"""Genetic programming on trees, with the settings that a study of it would vary."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random
from typing import Any, Self, TypeAlias, TypeVar

from ..common import check_choice, check_distinct, check_integer, check_number
from ..expression.trees import Tree
from ..expression.variation import TreeVariation
from .deap_functions import TreeFunction
from .history import Children
from .learner import Learner, SearchSettings
from .loop import Evolution
from .variation import AdaptiveVariation

Function: TypeAlias = Callable[..., Any]
Choice = TypeVar("Choice")

_THESIS_LIMITS = 3, 5  # levels and inner nodes
_WIDE_LIMITS = 17, 200  # Koza's depth, and a size that is still quick to score
_INITS = "grow", "full", "half_and_half", "tuned"
_TRIES = 100  # to draw a first tree that keeps the limits


@dataclass(kw_only=True, repr=False)
class GP(SearchSettings, Learner[Any]):
    """Genetic programming, as a `search` for a tree estimator or a composite.

    The defaults are the thesis's. In a grid, its settings are `search__crossover` and so on. With a
    tree for each class, a crossover acts on a random subset of the classes, each within its class.

    Parameters
    ----------
    crossover : float or "adaptive", default=0.9
        The chance that a pair of parents is crossed. With "adaptive", each child comes from either
        crossover or mutation, at odds that follow their success, and `mutation` is not used.
    mutation : float, default=0.1
        The chance that a tree is then mutated.
    mate : "subtree", callable or a list of these, default="subtree"
        The crossover: a swap of subtrees, or a function of two trees, such as DEAP's `cxOnePoint`.
    mutate : {"point", "subtree", "edit"}, callable or a list of these, default="point"
        The mutation: redraw a tenth of the nodes, regrow a subtree, or make one small edit; or a
        function of a tree, such as DEAP's `mutUniform`. A function that takes `pset`, `expr` or
        `rng` is given those. Of a list, one is drawn each time, and the history names each,
        unless `crossover` is "adaptive".
    max_depth : int, optional
        The most levels below a tree's root. A child that breaks a limit gives way to its parent.
    max_operators : int, optional
        The most inner nodes in a tree. With neither limit they are the thesis's, 3 levels and 5
        nodes. With just one, the other is wide: 17 levels, or 200 nodes.
    max_children : int, optional
        The most children of a mean. By default, the number of columns.
    init : {"grow", "full", "half_and_half", "tuned"} or callable, default="grow"
        How the first trees are made: by one of Koza's methods, or by a function such as
        `partial(gp.genFull, min_=1, max_=2)`. With "tuned", up to half are the tuned distances or
        the best components, as far as those keep the limits, and the rest are half and half.
    init_depth : int, default=3
        The most levels in a first tree that is made by one of the named methods.
    elite : int, default=1
        So many of the best survive each generation. The model is the best of all in any case.
    tournament_size : int, default=3
        How many compete for each place, under `selection="tournament"`.

    Examples
    --------
    >>> from deap import gp
    >>> from evoknn import DistanceTreeClassifier, read_table
    >>> from evoknn.evolution import GP
    >>> search = GP(crossover=0.7, mutation=0.3, mutate=["point", gp.mutShrink], max_depth=4)
    >>> model = DistanceTreeClassifier(search=search, generations=3, random_state=0)
    >>> sum(model.fit(*read_table("iris")).history_.select("mutShrink_tries")) > 0
    True
    """

    crossover: float | str = 0.9
    mutation: float = 0.1
    mate: str | Function | Sequence[str | Function] = "subtree"
    mutate: str | Function | Sequence[str | Function] = "point"
    max_depth: int | None = None
    max_operators: int | None = None
    max_children: int | None = None
    init: str | Function = "grow"
    init_depth: int = 3

    is_single = False  # whether a genome is one tree, as a combiner is, and not a list of them

    def check(self) -> None:
        super().check()
        if self.crossover != "adaptive":
            check_number("crossover, unless it is 'adaptive',", self.crossover, 0, 1)
        check_number("mutation", self.mutation, 0, 1)
        check_integer("init_depth", self.init_depth, 1)
        if not callable(self.init):
            check_choice("init, unless it is a function,", self.init, _INITS)

    def for_fit(self, pset: Any, n_trees: int) -> Self:
        search = super().for_fit(pset, n_trees)
        search._prepare()
        return search

    def _prepare(self) -> None:
        given = self.max_depth, self.max_operators
        usual = _THESIS_LIMITS if given == (None, None) else _WIDE_LIMITS
        depth, operators = (u if own is None else own for own, u in zip(given, usual, strict=True))
        limits: dict[str, Any] = {"max_operators": operators, "max_children": self.max_children}
        edits = self.edits = TreeVariation(self.pset, max_depth=depth, **limits)
        self._first = TreeVariation(self.pset, max_depth=min(depth, self.init_depth), **limits)
        self._mates = self._named("mate", "crossover", {"subtree": edits.crossover}, 2)
        mutations: dict[str, Function] = {
            "point": edits.point_mutation,
            "subtree": edits.subtree_mutation,
            "edit": edits.mutate,
        }
        self._mutations = self._named("mutate", "mutation", mutations, 1)
        self._adaptive = AdaptiveVariation(self._any_crossover, self._any_mutation)
        if self.crossover == "adaptive":
            self.memory = self._adaptive.credit

    def _named(
        self, setting: str, kind: str, built_in: dict[str, Function], parents: int
    ) -> dict[str, Function]:
        """The variations of one `kind`, under their names in the history."""
        given, named = getattr(self, setting), []
        for each in given if isinstance(given, list | tuple) and given else [given]:
            if callable(each):
                named.append(((own := TreeFunction(each, parents, self.edits)).name, own))
            else:
                check_choice(f"{setting}, unless it is a function,", each, built_in)
                named.append((f"{each}_{kind}", built_in[each]))  # type: ignore[arg-type]
        check_distinct(f"function in {setting}", (name for name, _ in named))
        return dict(named) if named[1:] else {kind: named[0][1]}

    # The first population

    def start(self, starts: Sequence[Any], size: int, rng: Random) -> list[Any]:
        fitting = (own for own in starts if all(map(self.edits.allows, self.trees(own))))
        kept = list(fitting)[: size // 2] if self.init == "tuned" else []
        drawn = ([self._draw(rng) for _ in range(self.n_trees)] for _ in range(size - len(kept)))
        return [*kept, *map(self._genome, drawn)]

    def from_start(self, start: Any) -> Any:
        return self._genome(list(islice(cycle(start.trees), self.n_trees)))

    def _draw(self, rng: Random) -> Tree:
        if self.init in ("grow", "full"):
            return self._first.grow(rng) if self.init == "grow" else self._first.full(rng)
        if not callable(self.init):
            return self._first.half_and_half(rng, self.init_depth)
        generator = TreeFunction(self.init, 0, self.edits)
        for _ in range(_TRIES):
            if self.edits.allows(tree := generator(rng)):
                return tree
        raise ValueError(f"{generator.name} makes no tree within max_depth and max_operators.")

    # Children

    def vary(self, parents: list[Any], rng: Random) -> Children[Any]:
        if self.crossover == "adaptive":
            return self._adaptive(parents, rng)
        children = Children(parents, [*self._mates, *self._mutations])
        for second in range(1, len(children), 2):
            if rng.random() < float(self.crossover):
                name = _one_of(self._mates, rng)
                pair = self._crossed(self._mates[name], children[second - 1 : second + 1], rng)
                for place, child in enumerate(pair, second - 1):
                    children.vary(place, copy(child), name)
        for place, genome in enumerate(children):
            if not self.is_single:
                rng.random()  # the published runs drew for the whole genome too
            trees = self.trees(genome)
            for code, tree in enumerate(trees):
                if rng.random() < self.mutation:
                    trees[code] = self._mutations[name := _one_of(self._mutations, rng)](tree, rng)
                    children.vary(place, copy(self._genome(trees)), name)
        return children

    def _crossed(self, mate: Function, pair: Sequence[Any], rng: Random) -> tuple[Any, Any]:
        first, second = map(self.trees, pair)
        count = len(first)
        for code in [0] if self.is_single else rng.sample(range(count), rng.randint(1, count)):
            first[code], second[code] = mate(first[code], second[code], rng)
        return self._genome(first), self._genome(second)

    def _any_crossover(self, first: Any, second: Any, rng: Random) -> tuple[Any, Any]:
        return self._crossed(self._mates[_one_of(self._mates, rng)], [first, second], rng)

    def _any_mutation(self, genome: Any, rng: Random) -> Any:
        trees = self.trees(genome)
        code = _one_of(range(len(trees)), rng)
        trees[code] = self._mutations[_one_of(self._mutations, rng)](trees[code], rng)
        return self._genome(trees)

    def observe(self, state: Evolution[Any]) -> None:
        if self.crossover == "adaptive":
            self._adaptive.observe(state)

    # Genomes

    def _genome(self, trees: list[Tree]) -> Any:
        return trees[0] if self.is_single else trees

    def trees(self, genome: Any) -> list[Tree]:
        return [genome] if self.is_single else list(genome)

    def to_json(self, genome: Any) -> Any:
        return self._genome(super().to_json(genome))

    def from_json(self, saved: Any) -> Any:
        return self._genome(super().from_json(self.trees(saved)))


def _one_of(choices: Iterable[Choice], rng: Random) -> Choice:
    """No number is drawn where there is no choice."""
    first, *others = choices
    return rng.choice([first, *others]) if others else first
