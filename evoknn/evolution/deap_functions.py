"""Call operators that are written as DEAP's are, so that a seed still fixes the run."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np
from deap import gp

from ..expression.functions import name_of
from ..expression.nodes import Node
from ..expression.trees import Tree
from ..expression.variation import TreeVariation

_GLOBAL_GENERATORS = threading.RLock()


@contextmanager
def global_generators_seeded(rng: Random) -> Iterator[None]:
    """DEAP draws from Python's and NumPy's global generators: seed them, and put them back."""
    with _GLOBAL_GENERATORS:
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            random.seed(rng.getrandbits(64))
            np.random.seed(rng.getrandbits(32))  # noqa: NPY002
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


@dataclass(frozen=True)
class TreeFunction:
    """A user's or DEAP's function of `count` trees: a generator, a mutation or a crossover.

    It gets copies of the trees, and whichever of `pset`, `expr` and `rng` it asks for.
    """

    function: Callable[..., Any]
    count: int
    edits: TreeVariation

    def __post_init__(self) -> None:
        try:
            signature(self.function).bind(*[None] * self.count, **dict.fromkeys(self._wanted))
        except TypeError as error:
            raise ValueError(
                f"{self.name} is called with {self.count} trees, and with pset, expr and rng if it "
                f"takes those, but: {error}. Give any other arguments with functools.partial."
            ) from None

    @property
    def _inner(self) -> Any:
        return getattr(self.function, "func", self.function)  # that of a partial

    @property
    def name(self) -> str:
        return name_of(self.function)

    @cached_property
    def _wanted(self) -> list[str]:
        known = signature(self.function).parameters
        names = (name for name in ("pset", "expr", "rng") if name in known)
        return [name for name in names if known[name].default in (known[name].empty, None)]

    def __call__(self, *trees_and_rng: Any) -> Any:
        """One tree, or two for a crossover. A child that breaks a limit gives way to its parent."""
        *parents, rng = trees_and_rng

        def expr(pset: Any, type_: type | None = None) -> Tree:
            return self.edits.branch(type_ or pset.ret, rng)

        offered = {"pset": self.edits.pset, "expr": expr, "rng": rng}
        is_deaps_crossover = self._inner in (gp.cxOnePoint, gp.cxOnePointLeafBiased)
        given = _with_numbered_types(parents) if is_deaps_crossover else map(Tree, parents)
        with global_generators_seeded(rng):
            found = self.function(*given, **{name: offered[name] for name in self._wanted})
        if is_deaps_crossover:
            found = [[stand_in.node for stand_in in tree] for tree in found]
        children = self._checked(found)
        for place, parent in enumerate(parents):
            children[place] = children[place] if self.edits.allows(children[place]) else parent
        return tuple(children) if self.count == 2 else children[0]

    def _checked(self, found: Any) -> list[Tree]:
        children = [found] if _is_tree(found) else found
        count = max(self.count, 1)
        is_list = isinstance(children, list | tuple) and len(children) == count
        if not (is_list and all(map(_is_tree, children))):
            due = "two trees" if count == 2 else "a tree"
            raise ValueError(f"{self.name} must return {due}, not {found!r:.80}.")
        return list(map(Tree, children))


def _is_tree(nodes: Any) -> bool:
    is_nodes = isinstance(nodes, list) and all(isinstance(node, Node) for node in nodes)
    return is_nodes and sum(node.arity for node in nodes) == len(nodes) - 1


def _with_numbered_types(trees: list[Tree]) -> list[Tree]:
    """DEAP draws a type from a set, whose order depends on where the types lie in memory."""
    numbers: dict[type, int] = {}

    def stand_in(node: Node) -> Any:
        number = numbers.setdefault(node.ret, len(numbers))
        return SimpleNamespace(node=node, arity=node.arity, ret=number)

    return [Tree(map(stand_in, tree)) for tree in trees]
