"""Make leaves for signals and vectors, such as `dtw(diff(ecg), 0.1)`: first ideas, and children."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random

from .. import settings
from ..distance.arrays import ArrayLeaf
from ..distance.leaves import column_of
from ..distance.operators import Distance
from ..distance.primitive_set import DistanceSet
from ..expression import FormulaError
from ..expression.arrays import Array, is_measure
from ..expression.nodes import Call, Constant, Node
from ..expression.trees import Nodes, branches, graft, join, subtree


class LeafIdeas:
    """It looks at no row. No leaf that it makes is longer or costlier than a search can afford."""

    def __init__(self, pset: DistanceSet, rng: Random) -> None:
        self.pset, self.rng, self.steps = pset, rng, pset.calls(Array, 1)

    def first(self, columns: Sequence[int]) -> list[Nodes]:
        """The columns' own ideas, and a leaf for each operator that those leave out."""
        ideas = [leaf for column in columns for leaf in self._own_ideas(column)]
        ideas = self.rng.sample(ideas, min(len(ideas), settings.MOST_IDEAS))
        used, more = {node.operator for leaf in ideas for node in leaf if node.arity}, []
        for column in columns:
            array, measures = [self.pset.arrays[column]], self._measures(column)
            steps = [
                s for s in self.steps if s.operator not in used and self._kind(array).is_signal
            ]
            more += [self._applied(m, array) for m in measures if m.operator not in used]
            more += [self._applied(m, self._applied(s, array)) for s in steps for m in measures[:1]]
        bare = [[self.pset.variables[column]] for column in columns if not ideas]
        return [*ideas, *map(self._shrunk, more), *bare]

    def _own_ideas(self, column: int) -> Iterator[Nodes]:
        array = self.pset.arrays[column]
        for text in self._kind([array]).ideas:
            with suppress(FormulaError):  # the user has left one of its operators out
                yield list(self.pset.parse(text.format(array.format())))

    def children(self, leaves: Sequence[Nodes], count: int) -> list[Nodes]:
        """At most so many, from those of the `leaves` that measure a signal."""
        parents = [leaf for leaf in leaves if len(leaf) > 1 and self._kind(leaf).is_signal]
        children = (self._shrunk(self._child(parents)) for _ in range(count if parents else 0))
        return [child for child in children if len(_steps(child)) <= settings.MOST_STEPS]

    def _child(self, parents: Sequence[Nodes]) -> Nodes:
        """A parent with a step more or less, another constant or measure, or a mate's steps."""
        rng, parent = self.rng, self.rng.choice(parents)
        constants = [place for place, node in enumerate(parent) if isinstance(node, Constant)]
        place = rng.choice(_arrays(parent))
        match rng.choice(["add", "add", "drop", "nudge", "measure", "cross"]):
            case "drop" if parent[place].arity:
                return _without_step(parent, place)
            case "nudge" if constants:
                node = parent[place := rng.choice(constants)]
                return list(graft(parent, place, [node.span.nudge(node.value, rng)]))
            case "measure":
                measure = rng.choice(self._measures(column_of(parent)))
                return self._applied(measure, subtree(parent, 1))
            case "cross":
                mate = rng.choice(parents)
                return list(graft(parent, place, subtree(mate, rng.choice(_arrays(mate)))))
            case _ if self.steps:
                part = self._applied(rng.choice(self.steps), subtree(parent, place))
                return list(graft(parent, place, part))
        return parent

    def shorter(self, leaf: Nodes) -> Iterator[Nodes]:
        """The leaf without each of its steps in turn."""
        shorter = (_without_step(leaf, place) for place in _steps(leaf))
        return (each for each in shorter if self._shrunk(each) is each)

    def _measures(self, column: int) -> list[Call]:
        """Those of the set, but for any that only another kind of column brought."""
        brought = {at: self._kind([array]).operators for at, array in self.pset.arrays.items()}
        foreign = {operator for own in brought.values() for operator in own} - {*brought[column]}
        calls = self.pset.calls(Distance, 2)
        return [call for call in calls if is_measure(call) and call.operator not in foreign]

    def _applied(self, call: Call, array: Nodes) -> list[Node]:
        constants = ([self.pset.draw_constant(kind, self.rng)] for kind in call.args[1:])
        return list(join(call, [array, *constants]))

    def _shrunk(self, leaf: Nodes) -> Nodes:
        """The leaf, on a resampled signal if that has more points than its measure should get."""
        kind = self._kind(leaf)
        most = kind.measure.most_points
        resample = next((step for step in self.steps if step.name == "resample"), None)
        if not (most and resample and kind.arrays.width(kind.steps) > most):
            return leaf
        return list(graft(leaf, 1, [resample, *subtree(leaf, 1), resample.args[1](most)]))

    def _kind(self, leaf: Nodes) -> ArrayLeaf:
        kind = self.pset.differences[self.pset.features[column_of(leaf)]]
        assert isinstance(kind, ArrayLeaf)
        return kind.under(leaf)


def _arrays(leaf: Nodes) -> list[int]:
    return [place for place, node in enumerate(leaf) if node.ret is Array]


def _steps(leaf: Nodes) -> list[int]:
    return [place for place in _arrays(leaf) if leaf[place].arity]


def _without_step(leaf: Nodes, place: int) -> Nodes:
    return list(graft(leaf, place, branches(leaf, place)[0]))
