"""Evolve the leaves that compare signals and vectors, such as `dtw(diff(ecg), 0.1)`.

No gradient leads from one such leaf to another, so they are bred. Each is costly, and a few dozen
rows are often all told apart by the first that is tried. So they are chosen by a quick score that
goes on improving: a kernel's squared error on held-out rows. The objective judges the result.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from random import Random

import numpy as np

from .. import settings
from ..common import Floats, Integers
from ..distance.arrays import ArrayLeaf
from ..distance.leaves import column_of
from ..distance.metric import Metric
from ..distance.operators import MEAN, Distance
from ..distance.rules.kernel import similarity
from ..distance.rules.matrix import both_ways
from ..distance.rules.ridge import Ridge
from ..distance.scaling import in_units
from ..expression import FormulaError
from ..expression.arrays import Array, is_measure
from ..expression.nodes import Call, Constant, Node
from ..expression.trees import Nodes, branches, graft, identity, join, over, subtree
from ..json_values import integers
from .objective import Objective


def first_leaves(objective: Objective, rng: Random) -> tuple[list[Nodes], Integers]:
    """Leaves for the signals and vectors, and those of the other columns that they plainly need.

    Leaves that were chosen beside a useless column make it look useful. So they are chosen again,
    beside only the needed ones.
    """
    if not (pset := objective.pset).arrays:
        return [], objective.informative
    measuring, columns = Measuring(objective, rng), objective.informative
    others: list[Nodes] = [[pset.variables[c]] for c in columns if c not in pset.arrays]
    leaves = measuring.chosen_beside(others)
    needed = measuring.needed(others, leaves) if leaves else others
    leaves = leaves if needed == others else measuring.chosen_beside(needed)
    return leaves, integers(list(map(column_of, needed)))


class Measuring:
    """A pool of leaves, with their distances on a sample of the rows in units of their mean."""

    def __init__(self, objective: Objective, rng: Random) -> None:
        index, pset = objective.index, objective.pset
        self.objective, self.pset, self.rng = objective, pset, rng
        sample = objective.data.sample(settings.BLOCK_ROWS, rng)
        self.data, self.rows = (
            objective.data.take(sample),
            index.references.take(index.places[sample]),
        )
        self.pool: dict[Hashable, tuple[Nodes, Floats | None]] = {}
        self.steps = pset.calls(Array, 1)
        self.columns = [column for column in pset.arrays if column in objective.informative]

    def has_room(self, leaves: Sequence[Nodes]) -> bool:
        """Several signals have more leaves than one has, but fewer for each."""
        read = [column for column in map(column_of, leaves) if column in self.pset.signals]
        return len(read) < round(settings.SIGNAL_LEAVES * math.sqrt(len(set(read)) or 1))

    def chosen_beside(self, others: Sequence[Nodes]) -> list[Nodes]:
        """As many leaves as there is room for, each the best beside those before it."""
        leaves: list[Nodes] = []
        while len(leaves) < (self.objective.max_size or math.inf) and self.has_room(leaves):
            if (leaf := self.best_beside(leaves, others)) is None:
                break
            leaves.append(leaf)
        return leaves

    def needed(self, others: Sequence[Nodes], leaves: Sequence[Nodes]) -> list[Nodes]:
        """Those of the `others` without which the loss rises by more than choosing can flatter."""
        if not (chosen := self._add(leaves)) or (total := self._distances_by(others)) is None:
            return []

        def loss(rest: Floats | None) -> float:
            self.objective.check_time()
            return self._loss(_blended(np.mean(chosen, axis=0), rest))

        def without(term: Nodes) -> Floats | None:
            return (
                np.maximum(total - self._distances_by([term]) / len(others), 0)
                if others[1:]
                else None
            )

        most = loss(total) + settings.SIGNAL_LENGTH
        return [term for term in others if loss(without(term)) > most]

    def best_beside(
        self, leaves: Sequence[Nodes], others: Sequence[Nodes], known: Sequence[Nodes] = ()
    ) -> Nodes | None:
        """The best leaf to join these `leaves`, which together count as much as the `others` do.

        It is none of the `known` terms.
        """
        if not self.pool:
            self._add(self._first_ideas())
        uses, taken = Counter(map(column_of, leaves)), set(map(identity, [*leaves, *known]))
        most = dict.fromkeys(self.pset.signals, settings.SIGNAL_LEAVES)
        taken_before = set(taken)
        unread = set(self.columns) - uses.keys()

        def untried() -> Iterator[tuple[Nodes, Floats]]:
            for key, (leaf, distances) in self.pool.items():
                if (
                    key not in taken
                    and distances is not None
                    and uses[column_of(leaf)] < most.get(column_of(leaf), 1)
                ):
                    yield leaf, distances

        if not (ideas := list(untried())):
            return None
        chosen, rest = self._add(leaves), self._distances_by(others)
        total = sum(chosen)

        start = chosen or [distances for _, distances in ideas]
        slopes, errors = (
            self._slopes(_blended(np.asarray(sum(start)) / len(start), rest)),
            list[tuple[float, Nodes]](),
        )
        for is_last in False, True:
            ranked = sorted(untried(), key=lambda idea: np.vdot(idea[1], slopes))
            # Those of columns that are read already cost less, so they are ranked apart.
            apart = (
                [idea for idea in ranked if (column_of(idea[0]) in unread) == is_new]
                for is_new in (False, True)
            )
            for leaf, distances in (
                idea for own in apart for idea in own[: settings.SCORED_LEAVES]
            ):
                taken.add(identity(leaf))
                loss = self._loss(_blended((total + distances) / (len(chosen) + 1), rest))
                price = settings.SIGNAL_LENGTH * (column_of(leaf) in unread)
                errors.append((loss + price, leaf))
            errors.sort(key=lambda entry: entry[0])
            if not is_last:
                parents = [leaf for _, leaf in errors if column_of(leaf) in most]
                self._add(self._child(parents) for _ in range(settings.BRED_LEAVES * bool(parents)))
        return self._shortened(errors[0][1], taken_before)

    def _shortened(self, leaf: Nodes, taken: Collection[Hashable]) -> Nodes:
        """The leaf without any step that hardly changes its distances."""
        for place in (place for place, node in enumerate(leaf) if place and node.arity):
            shorter = list(graft(leaf, place, branches(leaf, place)[0]))
            if self._affordable(shorter) == shorter and identity(shorter) not in taken:
                found = self._add([leaf, shorter])
                if found[1:] and np.abs(found[0] - found[1]).mean() < settings.LEAST_STEP:
                    return self._shortened(shorter, taken)
        return leaf

    # Scoring

    def _add(self, leaves: Iterable[Nodes | None]) -> list[Floats]:
        """Put leaves in the pool, and give the distances of those that tell some rows apart."""
        found = []
        for leaf in filter(None, leaves):
            if (key := identity(leaf)) not in self.pool:
                self.objective.check_time()
                kind, codes = self.pset.kind_of(leaf), self.rows.columns[column_of(leaf)]
                distances = kind.among(codes).between(codes[:, None], codes)
                if not (known := ~np.isnan(codes)).all():
                    gap = distances[known][:, known].mean() if known.any() else 1
                    distances = np.where(
                        known[:, None] & known, distances, gap * (known[:, None] != known)
                    )
                self.pool[key] = leaf, _in_means(distances)
            found.append(self.pool[key][1])
        return [distances for distances in found if distances is not None]

    def _distances_by(self, terms: Sequence[Nodes]) -> Floats | None:
        if not terms:
            return None
        tree = in_units(over(MEAN, terms), self.objective.spreads)
        return both_ways(Metric(self.objective.index, [tree]), self.rows, self.rows)

    def _fit(self, distances: Floats) -> tuple[Ridge, Floats]:
        kernel = similarity(distances.astype(float), settings.LEAF_WIDTH)
        return Ridge(kernel, self.data, settings.LEAF_RIDGE), kernel

    def _misses(self, fit: Ridge) -> Floats:
        return np.asarray((fit.held_out - self.data.outputs) / self.data.deviation)

    def _loss(self, distances: Floats) -> float:
        """In nats, if the errors are normal. Classes' outputs are far from independent."""
        error = self.data.loss_weights @ (self._misses(self._fit(distances)[0]) ** 2).sum(axis=1)
        outputs = math.sqrt(max(self.data.n_outputs - 1, 1))
        return outputs * self.data.effective_size / 2 * math.log(error + 1e-300)

    def _slopes(self, distances: Floats) -> Floats:
        """Those of the squared error, in each pair's distance."""
        fit, kernel = self._fit(distances)
        by_kernel = (
            fit.gradient(self.data.counts[:, None] * self._misses(fit))[0] / self.data.deviation
        )
        return np.asarray(-by_kernel * kernel, np.float32)

    # Breeding

    def _first_ideas(self) -> list[Nodes | None]:
        """Each column's own ideas; and for a signal, every operator that they leave out."""
        ideas: list[Nodes] = []
        for column in self.columns:
            for text in self._kind([self.pset.variables[column]]).ideas:
                with suppress(FormulaError):  # the user has left one of its operators out
                    ideas.append(
                        list(self.pset.parse(text.format(self.pset.arrays[column].format())))
                    )
        ideas = self.rng.sample(ideas, min(len(ideas), settings.MOST_IDEAS))
        used = {node.operator for leaf in ideas for node in leaf if node.arity}
        more: list[Nodes | None] = []
        for column in self.columns:
            array = [self.pset.arrays[column]]
            steps = [
                s for s in self.steps if s.operator not in used and column in self.pset.signals
            ]
            measures = self._measures(column)
            more += [self._leaf(m, array) for m in measures if m.operator not in used]
            more += [self._leaf(m, self._applied(s, array)) for s in steps for m in measures[:1]]
        bare = [[self.pset.variables[column]] for column in self.columns if not ideas]
        return [*ideas, *more, *bare]

    def _child(self, parents: Sequence[Nodes]) -> Nodes | None:
        """A parent with a step more or less, another constant or measure, or a mate's steps."""
        rng, parent = self.rng, self.rng.choice(parents)
        if len(parent) == 1:
            return None
        arrays = [index for index, node in enumerate(parent) if node.ret is Array]
        constants = [index for index, node in enumerate(parent) if isinstance(node, Constant)]
        place, child = rng.choice(arrays), parent
        match rng.choice(["add", "add", "drop", "nudge", "measure", "cross"]):
            case "drop" if parent[place].arity:
                child = graft(parent, place, branches(parent, place)[0])
            case "nudge" if constants:
                node = parent[place := rng.choice(constants)]
                child = graft(parent, place, [node.span.nudge(node.value, rng)])
            case "measure":
                child = self._applied(
                    rng.choice(self._measures(column_of(parent))), subtree(parent, 1)
                )
            case "cross" if len(mate := rng.choice(parents)) > 1:
                starts = [index for index, node in enumerate(mate) if node.ret is Array]
                child = graft(parent, place, subtree(mate, rng.choice(starts)))
            case _ if self.steps:
                part = self._applied(rng.choice(self.steps), subtree(parent, place))
                child = graft(parent, place, part)
        return self._affordable(list(child))

    def _measures(self, column: int) -> list[Call]:
        """Those of the set, but for any that another kind of column brought."""
        kinds = (self._kind([self.pset.variables[own]]) for own in self.pset.arrays)
        foreign = {o for kind in kinds for o in kind.operators}
        foreign -= set(self._kind([self.pset.variables[column]]).operators)
        calls = self.pset.calls(Distance, 2)
        return [call for call in calls if is_measure(call) and call.operator not in foreign]

    def _applied(self, call: Call, array: Nodes) -> list[Node]:
        constants = [self.pset.draw_constant(kind, self.rng) for kind in call.args[1:]]
        return list(join(call, [array, *([node] for node in constants)]))

    def _leaf(self, measure: Call, array: Nodes) -> Nodes | None:
        return self._affordable(self._applied(measure, array))

    def _affordable(self, leaf: Nodes) -> Nodes | None:
        """The leaf, on a shortened signal if its measure is costly; or None if it is too long."""
        kind = self._kind(leaf)
        most = kind.measure.most_points
        if most and kind.arrays.width(kind.steps) > most:
            if not (shortening := [step for step in self.steps if step.name == "resample"]):
                return leaf
            points = shortening[0].args[1](most)
            leaf = list(graft(leaf, 1, [shortening[0], *subtree(leaf, 1), points]))
        return leaf if sum(node.arity > 0 for node in leaf[1:]) <= settings.MOST_STEPS else None

    def _kind(self, leaf: Nodes) -> ArrayLeaf:
        kind = self.pset.kind_of(leaf)
        assert isinstance(kind, ArrayLeaf)
        return kind


def _blended(by_leaves: Floats, by_others: Floats | None) -> Floats:
    """The leaves together count as much as all the other columns."""
    scaled = None if by_others is None else _in_means(by_others)
    return by_leaves if scaled is None else (by_leaves + scaled) / 2


def _in_means(distances: Floats) -> Floats | None:
    """None for what is no distance, or tells no rows apart."""
    mean = distances.mean()
    if not (0 < mean < np.inf and distances.min() >= 0):
        return None
    return np.asarray(distances / mean, np.float32)
