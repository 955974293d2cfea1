"""What a search asks of a kind of genome."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from random import Random
from typing import Any, Generic, Self

from ..common import check_integer, suggest
from ..expression.trees import Tree
from .loop import Evolution, Genome


class Learner(ABC, Generic[Genome]):
    """A kind of genome: how it starts, how it varies, which trees it stands for, and its JSON.

    Subclass it, and give an instance to a tree estimator or a composite as `search`. Only `vary`
    is required: by default a genome is a list of trees, one for each class or one for all, and the
    search starts from the tuned distances, or from the best components. For another genome, also
    define `from_start`, `trees`, `to_json` and `from_json`. Draw random numbers from `rng` alone,
    so that a seed fixes the model.

    Trees are over scaled features, so a typical difference is about 1. The estimator turns them
    into the data's own units.

    Attributes
    ----------
    pset : DistanceSet
        The table's columns and the estimator's operators. `fit` sets it on a copy of the learner.
    n_rows : float
        The number of rows that are scored at a time. `fit` sets it too.
    n_trees : int
        How many trees a genome should have: one for each class, or one. `fit` sets it too.
    elite : int
        So many of the best survive each generation; 1 unless you set it.
    tournament_size : int
        How many compete for each place under `selection="tournament"`; 3 unless you set it.
    memory : dict
        Whatever the learner has learned about breeding, as JSON data. Checkpoints keep it.

    Methods
    -------
    vary, start, from_start, trees, k, cost, tie_break, observe, to_json, from_json

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table
    >>> from evoknn.evolution import Learner
    >>> from evoknn.expression import TreeVariation
    >>> class Nudge(Learner):
    ...     def vary(self, parents, rng):
    ...         edit = TreeVariation(self.pset).point_mutation
    ...         return [[edit(tree, rng) for tree in trees] for trees in parents]
    >>> model = DistanceTreeClassifier(search=Nudge(), generations=3, random_state=0)
    >>> len(model.fit(*read_table("iris")).history_)
    4
    """

    pset: Any
    n_rows: float
    n_trees: int
    elite = 1
    tournament_size = 3

    @abstractmethod
    def vary(self, parents: list[Genome], rng: Random) -> Sequence[Genome]:
        """Return one child for each parent. The parents are copies, so you may change them."""

    def start(self, starts: Sequence[Genome], size: int, rng: Random) -> list[Genome]:
        """Return the first `size` genomes: by default the best `starts`, and children of them."""
        best = list(starts[: math.ceil(size / 2)])
        parents = [deepcopy(genome) for genome in rng.choices(best, k=size - len(best))]
        return [*best, *self.vary(parents, rng)]

    def from_start(self, start: Any) -> Any:
        """Return the genome for a tuned distance, which has `start.trees` and `start.k`."""
        return start.trees

    def trees(self, genome: Any) -> list[Tree]:
        """Return the trees that a genome stands for: one for each class, or one for all."""
        return list(genome)

    def k(self, genome: Genome) -> int | None:
        """Return the genome's number of neighbours, or None to use that of the best start."""
        return None

    def cost(self, genome: Genome, size: int) -> float:
        """Return what `size_penalty` is charged on: by default the `size`, in leaves."""
        return size

    def tie_break(self, genome: Genome) -> tuple[float, ...]:
        """Return numbers to maximise among genomes of equal score."""
        return ()

    def observe(self, state: Evolution[Genome]) -> None:
        """Look at each generation once it is scored, perhaps to update `memory`."""

    def to_json(self, genome: Genome) -> Any:
        """Return a genome as JSON data, for a checkpoint: by default its formulas."""
        return [self.pset.format(tree) for tree in self.trees(genome)]

    def from_json(self, saved: Any) -> Any:
        """Return the genome that `to_json` wrote."""
        return [self.pset.parse(formula) for formula in saved]

    @cached_property
    def memory(self) -> dict[str, Any]:
        return {}

    def for_fit(self, pset: Any, n_trees: int) -> Self:
        """The copy that one fit uses, so that the user's own stays as it was given."""
        if isinstance(self, SearchSettings):
            self.check()
        learner = deepcopy(self)
        learner.pset, learner.n_trees = pset, n_trees
        return learner


@dataclass(kw_only=True)
class SearchSettings:
    """A dataclass whose fields are parameters to scikit-learn, which workers need not import."""

    elite: int = 1
    tournament_size: int = 3

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - (known := self.get_params()).keys():
            raise ValueError(f"{type(self).__name__} has no {name!r}; {suggest(name, known)}")
        vars(self).update(params)
        return self

    def changed_params(self) -> dict[str, Any]:
        defaults = {field.name: field.default for field in fields(self)}
        return {name: v for name, v in self.get_params().items() if v != defaults[name]}

    def check(self) -> None:
        """As in scikit-learn, settings are checked by `fit`, and not when they are given."""
        check_integer("elite", self.elite, 0)
        check_integer("tournament_size", self.tournament_size, 1)

    def __repr__(self) -> str:
        own = (f"{name}={value!r}" for name, value in self.changed_params().items())
        return f"{type(self).__name__}({', '.join(own)})"
