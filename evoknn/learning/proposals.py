"""Propose new terms for a distance by the hundred, and rank them without a scan."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from random import Random
from typing import NamedTuple, Self

import numpy as np

from .. import settings
from ..common import Floats, Integers, Mask, to_digits
from ..distance.algebra import mentions
from ..distance.length import Choices, term_length
from ..distance.operators import Distance
from ..expression.feature_algebra import product_of, simplify_feature, sum_of
from ..expression.features import (
    ABS,
    ADD,
    BRACKET,
    DIVIDE,
    EXPONENTS,
    LOG,
    MULTIPLY,
    POWER,
    SQRT,
    SUBTRACT,
    Feature,
    columns_of,
    compute,
    finite,
    is_bracket,
)
from ..expression.nodes import Call, Node, Variable, call
from ..expression.operators import Operator
from ..expression.trees import Nodes, identity, join, over, subtree
from .directions import class_scatters, neighbour_scatters, roundings, sparse_directions
from .edits import Edits
from .slopes import Slopes

# How ideas are drawn. These decide only what is tried: the objective alone decides what stays.
_OUTSIDER = 0.2  # the odds of a column that the parent lacks, beside one that it has
_EXPONENTS = -1.0, 2.0, 2.0, 3.0
_RARE = 0.02  # the share of zeros up to which a column may still be a factor or a divisor


class Proposal(NamedTuple):
    term: Nodes
    slope: float  # by how many standard errors the loss falls as the term's weight leaves 0
    predicted_gain: float  # in nats, less the term's length


class Features(NamedTuple):
    """Some features, and their values by feature and row."""

    trees: list[Nodes]
    values: Floats

    def take(self, places: Sequence[int] | Integers) -> Self:
        return type(self)([self.trees[place] for place in places], self.values[places])

    def plus(self, other: Self) -> Self:
        return type(self)(self.trees + other.trees, np.vstack([self.values, other.values]))


class _Draft(NamedTuple):
    """A feature whose tree is built only if its values are promising."""

    values: Floats
    build: Callable[[], Nodes]


def leaf_of(feature: Nodes) -> Nodes:
    """The leaf for a feature. That of a bare column needs no brackets."""
    if isinstance(node := feature[0], Variable):
        return [Variable(node.index, node.name, Distance)]
    return [call(BRACKET, Distance, 1), *feature]


class Proposer:
    """Proposes terms for the formula that has these `slopes`, the best first.

    It builds with the `useful` columns and with the features that are `known` already. A nat of
    length has this `price`.
    """

    def __init__(
        self,
        slopes: Slopes,
        useful: Integers,
        known: Sequence[Nodes],
        most_mentions: float,
        price: float,
        rng: Random,
        with_indicators: bool = True,
    ) -> None:
        self.slopes, self.useful, self.known = slopes, useful, known
        self.most_mentions, self.price, self.rng = most_mentions, price, rng
        self.index, self.generator = slopes.pairs.index, np.random.default_rng(rng.getrandbits(64))
        self.pset, self.choices = self.index.pset, Choices.of(self.index.data)
        # An indicator is a number too, but there are so many that only the parent's are offered.
        own = sorted(set().union(*map(columns_of, slopes.formula.terms))) if with_indicators else []
        is_offered = (useful < self.choices.columns) | np.isin(useful, own)
        self.numeric = useful[self.pset.numeric[useful] & is_offered]
        has_pairs = slopes.pairs.rows.size
        self.has_features = self.pset.evolves_features and self.numeric.size and has_pairs

    @cached_property
    def blocks(self) -> Features:
        """What to build with: columns, mostly the parent's heaviest; and some known features."""
        formula, rng = self.slopes.formula, self.rng
        weights = np.zeros(len(self.pset.features))
        for term, weight in zip(formula.terms, formula.top_weights, strict=True):
            weights[list(columns_of(term))] += weight
        own, counts = weights[self.numeric], settings.COLUMN_COUNTS
        if 1 < np.count_nonzero(own) <= settings.SHORT and rng.random() < 0.5:
            columns = self.numeric[own > 0]
        else:
            odds = own + _OUTSIDER * weights[weights > 0].mean()
            order = np.argsort(self.generator.exponential(size=len(odds)) / odds)
            columns = self.numeric[order[: rng.choice(counts)]]
        trees: list[Nodes] = [[self.pset.columns[column]] for column in columns]
        for feature in rng.sample(self.known, min(len(self.known), min(counts))):
            parts = [subtree(feature, index) for index, node in enumerate(feature) if node.arity]
            trees += feature, rng.choice(parts or [feature])
        distinct = list({identity(tree): tree for tree in trees}.values())
        return Features(distinct, np.array(list(map(self._values, distinct))))

    def _values(self, feature: Nodes) -> Floats:
        """A missing value is taken for the median here. The scan that follows is exact."""
        values = compute(feature, self.index.references.columns)
        if (missing := np.isnan(values)).any():
            values[missing] = 0 if missing.all() else np.median(values[~missing])
        return values

    def by_operators(self) -> list[Proposal]:
        """Apply each operator to random blocks; and then again, to the most promising results."""
        if not self.has_features:
            return []
        first, features = self._ranked(self._drafts(self.blocks, len(self.blocks.trees)))
        if not (count := min(len(first), min(settings.COLUMN_COUNTS))):
            return []
        second, _ = self._ranked(self._drafts(features.take(range(count)).plus(self.blocks), count))
        return _best_first([*first, *second])

    def _drafts(self, blocks: Features, favoured: int) -> list[_Draft]:
        operators = (o for o in self.pset.operators if o.returns is Feature)
        return [draft for o in operators for draft in self._applied(o, blocks, favoured)]

    def _applied(self, operator: Operator, blocks: Features, favoured: int) -> Iterable[_Draft]:
        """The operator on random blocks, of which one is among the first `favoured`."""
        root, generator = call(operator, Distance, 2), self.generator
        arity = root.args.count(Feature)
        count = settings.DRAWS * arity**2 * (1 + (operator in (MULTIPLY, DIVIDE))) // 2
        places = generator.integers(len(blocks.trees), size=(count, arity))
        places[np.arange(count), generator.integers(arity, size=count)] %= favoured
        places = places[_needs_no_protection(operator, blocks.values)[places[:, -1]]]
        if not len(places):
            return []
        factors, offsets = self._adjustments(operator, places, blocks.values)
        constants = [[self._constant(operator, kind) for kind in root.args[arity:]] for _ in places]
        inputs = blocks.values[places.T]
        inputs *= factors.T[..., None]
        inputs += offsets.T[..., None]
        numbers = np.array([[node.value for node in own] for own in constants])[..., None]
        with np.errstate(all="ignore"):
            values = finite(operator.kernel(*inputs, *numbers.swapaxes(0, 1)))

        def build(draw: int) -> Nodes:
            arguments = zip(
                places[draw], factors[draw].tolist(), offsets[draw].tolist(), strict=True
            )
            children = [sum_of([(blocks.trees[place], a)], b) for place, a, b in arguments]
            return list(join(root, [*children, *([node] for node in constants[draw])]))

        return (_Draft(row, partial(build, draw)) for draw, row in enumerate(values))

    def _adjustments(
        self, operator: Operator, places: Integers, values: Floats
    ) -> tuple[Floats, Floats]:
        """A factor and an offset for each argument: as a rule, 1 and 0."""
        factors, offsets = np.ones(places.shape), np.zeros(places.shape)
        if operator == LOG:  # counts and doses may be 0, so a typical small value is added
            for draw, own in enumerate(values[places[:, 0]]):
                if own.min() == 0:
                    offsets[draw] = to_digits(np.quantile(own[own > 0], [0.25]), 1)
        if places.shape[1] != 2:
            return factors, offsets
        (first, second), chances = places.T, self.generator.random(len(places))
        if operator in (ADD, SUBTRACT):  # terms in different units need a common scale
            deviations, scaled = values.std(axis=1) + 1e-150, chances < 0.5
            factors[scaled, 1] = to_digits(
                (deviations[first] / deviations[second])[scaled].clip(1e-50, 1e50), 1
            )
        if operator == MULTIPLY:  # an interaction is a product of centred values
            centred = chances < 0.25
            offsets[centred] = -to_digits(values.mean(axis=1), 2)[places[centred]]
        else:  # with itself, a block meets a threshold: one of its own values
            alone = first == second
            rows = self.generator.integers(values.shape[1], size=alone.sum())
            factors[alone, 1], offsets[alone, 1] = 0, to_digits(values[first[alone], rows], 2)
        return factors, offsets

    def _constant(self, operator: Operator, kind: type) -> Node:
        if operator == POWER:
            return EXPONENTS.node(self.rng.choice(_EXPONENTS))
        return self.pset.draw_constant(kind, self.rng)

    def by_directions(self, logarithms: bool, local: bool) -> list[Proposal]:
        """Sums of blocks or products of their powers, which part neighbours or whole classes."""
        if not self.has_features:
            return []
        trees, values = blocks = self.blocks
        usable = np.ptp(values, axis=1) > 1e-9 * np.abs(values).max(axis=1)
        usable &= _keeps_its_sign(values) if logarithms else True
        if self.rng.random() < 0.5:
            usable &= [len(tree) == 1 for tree in trees]
        if usable.sum() < 2:
            return []
        trees, values = blocks.take(np.flatnonzero(usable))
        zeros = (values == 0).sum(axis=1)
        if logarithms:
            trees = [
                t if v.max() > 0 else list(over(ABS, [t]))
                for t, v in zip(trees, values, strict=True)
            ]
            least = np.abs(values).min(axis=1, keepdims=True, where=values != 0, initial=np.inf)
            values = np.log(np.maximum(np.abs(values), least))
        values = values - values.mean(axis=1, keepdims=True)
        deviations = values.std(axis=1) + 1e-150
        Z, gradient = np.ascontiguousarray(values.T / deviations), self.slopes.gradient
        scatters = (
            neighbour_scatters(Z, gradient) if local else class_scatters(Z, gradient, self.rng)
        )
        drafts = []
        for places, direction in sparse_directions(
            scatters, int(min(self.most_mentions, settings.LONGEST_FEATURE))
        ):
            for coefficients in roundings(direction, deviations[places], logarithms):
                parts = [(trees[p], c) for p, c in zip(places, coefficients.tolist(), strict=True)]
                along = coefficients @ values[places]
                if logarithms:
                    drafts.append(_Draft(np.exp(along.clip(-200, 200)), partial(product_of, parts)))
                    if not zeros[places].any():
                        drafts.append(_Draft(along, partial(_log_of_product, parts)))
                else:
                    drafts.append(_Draft(along, partial(sum_of, parts)))
        return self._ranked(drafts)[0]

    def _ranked(self, drafts: Sequence[_Draft]) -> tuple[list[Proposal], Features]:
        """The most promising drafts, the best first: as leaves, and as blocks."""
        if not drafts:
            return [], self.blocks.take([])
        values = np.array([draft.values for draft in drafts])
        centred = values - values.mean(axis=1, keepdims=True)
        centred /= np.abs(centred).max(axis=1, keepdims=True) + 1e-300
        steps = self.slopes.pairs.steps(np.ascontiguousarray(centred.T, dtype=np.float32))
        slopes = self.slopes.score_test(np.abs(steps, out=steps))
        kept: list[tuple[Proposal, Nodes, int]] = []
        for place in np.argsort(-slopes, kind="stable").tolist():
            if len(kept) == settings.SHORT or (kept and slopes[place] < 0):
                break
            if 0 < mentions(tree := drafts[place].build()) <= self.most_mentions:
                kept.append((self._proposal(leaf_of(tree), slopes[place]), tree, place))
        kept.sort(key=lambda entry: entry[0].predicted_gain, reverse=True)
        trees, places = [tree for _, tree, _ in kept], [place for _, _, place in kept]
        return [proposal for proposal, _, _ in kept], Features(trees, values[places])

    def _proposal(self, term: Nodes, slope: float) -> Proposal:
        length = self.price * term_length(term, self.choices)
        return Proposal(term, slope, slope * abs(slope) / 2 - length)

    def of_distances(self, edits: Edits) -> list[Proposal]:
        """Columns that the parent lacks, and the user's own operators over its terms."""
        rng, terms, useful = self.rng, self.slopes.formula.terms, self.useful.tolist()
        count = 2 * max(settings.COLUMN_COUNTS)
        columns = [[self.pset.variables[c]] for c in rng.sample(useful, min(len(useful), count))]
        new: list[Nodes] = list(columns)
        for _ in range(count if edits.own else 0):
            parts = rng.sample([*terms, rng.choice(columns)], rng.randint(1, 2))
            new += filter(None, [edits.enclose(parts, rng, edits.own)])
        return self.screened(new)

    def screened(self, terms: Sequence[Nodes]) -> list[Proposal]:
        """Those of some finished terms that the parent lacks."""
        present = set(map(identity, self.slopes.formula.terms))
        new = [term for term in terms if identity(term) not in present]
        if not new or not self.slopes.pairs.rows.size:
            return []
        differences = np.array(list(map(self.slopes.differences, new))).T
        slopes = self.slopes.score_test(differences / (np.abs(differences).max(axis=0) + 1e-300))
        return _best_first(map(self._proposal, new, slopes.tolist()))


def tidied(term: Nodes, operators: Sequence[Operator]) -> Nodes | None:
    """A bracket simplified; or None if it is constant, or needs more than these `operators`."""
    if not is_bracket(term[0]):
        return term
    for feature in simplify_feature(term[1:], as_leaf=True), term[1:]:
        if not columns_of(feature):
            break
        if all(node.operator in operators for node in feature if isinstance(node, Call)):
            return leaf_of(feature)
    return None


def _best_first(proposals: Iterable[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda proposal: proposal.predicted_gain, reverse=True)


def _needs_no_protection(operator: Operator, values: Floats) -> Mask:
    """Whether each block is a safe last argument, on the training rows."""
    if operator == DIVIDE:
        return _keeps_its_sign(values)
    if operator in (LOG, SQRT):
        return np.asarray((values.min(axis=1) >= 0) & (values.any(axis=1) | (operator == SQRT)))
    return np.ones(len(values), bool)


def _keeps_its_sign(values: Floats) -> Mask:
    """Whether each block is all positive or all negative, but for a few zeros."""
    one_sided = (values.min(axis=1) >= 0) | (values.max(axis=1) <= 0)
    return np.asarray(one_sided & ((values == 0).mean(axis=1) <= _RARE))


def _log_of_product(factors: Iterable[tuple[Nodes, float]]) -> Nodes:
    return list(over(LOG, [product_of(factors)]))
