"""The ways to make a child of a formula: add a screened term, drop some, or adjust what it has."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

import numpy as np

from ..expression.features import columns_of, is_bracket, pieces
from ..expression.nodes import Constant
from ..expression.trees import Nodes, Tree, branches, graft, identity
from .algebra import mentions, size_of
from .evidence import Evidence
from .operators import MEAN, RMS
from .proposals import Proposal, Proposer, leaf_of, tidied
from .refinement import Candidate
from .tuning import WeightedMean, tunable_powers

# With few neighbours, only the rows on a border have slopes. So screening may look at more.
_SCREENING_KS = 1, 8, 21
_LEAST_PROMISE = 1  # in standard errors
_FIRST_WEIGHT = 0.7  # of a new term, beside that of the heaviest or of those that it replaces
_RAISES, _RAISE = 3, 2.5  # how often, and by what factor, that weight is then raised
_HOPELESS = 10  # leaves' worth of loss, past which a new term is not tuned
_STEPS, _RETUNING_STEPS = 2, 3
_LIGHT, _DROPS = 0.25, 3  # pruning tries the terms below this share of the heaviest, then so many
_NEAR = 0.15  # the share by which a constant may move to become a round number
_OTHER_POWER_RATE, _OTHER_K_RATE = 0.3, 0.25
_POLISHED_NODES, _POLISHES, _ADJUSTMENTS = 30, 3, 5


class Moves:
    """Makes children of one parent. Each move gives None where it has nothing to try."""

    def __init__(
        self, objective: Evidence, parent: Candidate, mate: Candidate, rng: Random
    ) -> None:
        self.objective, self.parent, self.mate, self.rng = objective, parent, mate, rng
        self.tuner, self.operators = objective.tuner, objective.tuner.pset.operators
        self.powers = tunable_powers(self.operators)
        self.mean = WeightedMean.of(parent, self.powers)
        self.max_size = objective.max_size or math.inf
        self._fitnesses: dict[WeightedMean, float] = {}

    @cached_property
    def proposer(self) -> Proposer:
        known = _features(self.parent) | _features(self.mate)
        k = max(self.mean.k, self.rng.choice(_SCREENING_KS))
        pairs, useful = self.tuner.pairs(replace(self.mean, k=k)), self.tuner.fitness.informative
        return Proposer(pairs, useful, list(known.values()), self.max_size, self.rng)

    def _fitness(self, mean: WeightedMean) -> float:
        """With no charge for luck, which would be much the same for the variants of one child."""
        if mean not in self._fitnesses:
            self._fitnesses[mean] = self.objective(mean.candidate)[0]
        return self._fitnesses[mean]

    def _better(self, old: Candidate, new: WeightedMean) -> Candidate:
        """The fitter of the two, once the step between them is paid for."""
        return max(old, self.objective.credited(old, new.candidate), key=self.objective)

    # Moves that add a term

    def apply_operators(self) -> Candidate | None:
        """Add a feature that the operators build from columns and from known features."""
        return self._with_best(self.proposer.by_operators())

    def sum_for_neighbours(self) -> Candidate | None:
        """Add a weighted sum that parts the neighbours of different classes."""
        return self._with_best(self.proposer.by_directions(logarithms=False, local=True))

    def product_for_neighbours(self) -> Candidate | None:
        """Add a product of powers that does so."""
        return self._with_best(self.proposer.by_directions(logarithms=True, local=True))

    def sum_for_classes(self) -> Candidate | None:
        """Add a weighted sum that parts whole classes."""
        return self._with_best(self.proposer.by_directions(logarithms=False, local=False))

    def product_for_classes(self) -> Candidate | None:
        """Add a product of powers that does so."""
        return self._with_best(self.proposer.by_directions(logarithms=True, local=False))

    def add_term(self) -> Candidate | None:
        """Add a column that the parent lacks, or a user's operator over some of its terms."""
        return self._with_best(self.proposer.of_distances(self.objective.learner.edits))

    def cross(self) -> Candidate | None:
        """Add the mate's term that would help most."""
        terms = WeightedMean.of(self.mate, self.powers).terms
        return self._with_best(self.proposer.screened(terms))

    def _with_best(self, proposals: Sequence[Proposal]) -> Candidate | None:
        """The parent with the first proposal that is new and promising."""
        present = set(map(identity, self.mean.terms))
        for term, promise in proposals:
            new = tidied(term, self.operators) if promise > _LEAST_PROMISE else None
            if new and identity(new) not in present and mentions(new) <= self.max_size:
                child = self._with_term(new)
                is_believed = not _features(child) or self.objective.beats_guessing(child)
                return child if is_believed else None
        return None

    def _with_term(self, term: Nodes) -> Candidate:
        objective, placed = self.objective, max(self._placements(term), key=self._fitness)
        if self._fitness(placed) < self._fitness(self.mean) - _HOPELESS * objective.price:
            return objective.charged(self.parent, placed.candidate)
        tuned = self._tuned(placed)
        child = self._pruned(objective.charged(self.parent, tuned.candidate, tuned.weights.size))
        if objective(child) > objective(self.parent) and len(child.shapes[0]) < _POLISHED_NODES:
            return self._adjusted(child, _POLISHES)
        return child

    def _placements(self, term: Nodes) -> Iterator[WeightedMean]:
        """The term beside the others, and in place of those whose columns it has."""
        mean, columns = self.mean, columns_of(term)
        yield self._within_size(mean.with_term(term, _FIRST_WEIGHT * mean.top_weights.max()))
        others = [place for place, old in enumerate(mean.terms) if not columns_of(old) <= columns]
        if len(others) < len(mean.terms):
            replaced = float(np.linalg.norm(np.delete(mean.top_weights, others), mean.exponent))
            longer = mean.with_term(term, _FIRST_WEIGHT * replaced)
            yield self._within_size(longer.only([*others, len(mean.terms)]))

    def _within_size(self, mean: WeightedMean) -> WeightedMean:
        """Drop the lightest terms, but not the last."""
        while len(mean.terms) > 1 and self.objective.size(mean.candidate) > self.max_size:
            mean = mean.without(int(mean.top_weights[:-1].argmin()))
        return mean

    def _tuned(self, mean: WeightedMean) -> WeightedMean:
        """Raise the last weight for as long as that pays; then tune them all, and k."""
        for _ in range(_RAISES if len(mean.terms) > 1 else 0):
            weights = mean.weights.copy()
            weights[:, -1] *= _RAISE
            if self._fitness(heavier := replace(mean, weights=weights)) <= self._fitness(mean):
                break
            mean = heavier
        mean = max(mean, self.tuner.tune(mean, _STEPS), key=self._fitness)
        return max(mean, self.tuner.with_best_k(mean), key=self._fitness)

    # Moves that shorten

    def cut(self) -> Candidate | None:
        """Keep some number of the terms: as a rule, the heaviest for their size."""
        mean, rng = self.mean, self.rng
        if (count := len(mean.terms)) == 1:
            return None
        odds = [rng.lognormvariate(0, 0.3) / math.sqrt(size_of([term])) for term in mean.terms]
        order = np.argsort(-mean.top_weights * odds, kind="stable")
        sizes = {count - 1, round(count * 0.7), round(count * rng.uniform(0.2, 0.6))} - {0, count}
        cuts = (mean.only(np.sort(order[:size])).candidate for size in sorted(sizes))
        return max((self.objective.credited(self.parent, cut) for cut in cuts), key=self.objective)

    def _pruned(self, candidate: Candidate) -> Candidate:
        """Drop the light terms together, and then the lightest for as long as that pays."""
        mean = WeightedMean.of(candidate, self.powers)
        if not (heavy := mean.top_weights > _LIGHT * mean.top_weights.max()).all():
            candidate = self._better(candidate, mean.only(np.flatnonzero(heavy)))
        for _ in range(_DROPS):
            mean = WeightedMean.of(before := candidate, self.powers)
            if len(mean.terms) > 1:
                candidate = self._better(before, mean.without(int(mean.top_weights.argmin())))
            if candidate is before:
                break
        return candidate

    # Moves that adjust

    def retune(self) -> Candidate | None:
        """Try the other power, or choose k again, or tune the weights further."""
        mean, chance = self.mean, self.rng.random()
        if chance < _OTHER_POWER_RATE and len(self.powers) > 1 and len(mean.terms) > 1:
            mean = replace(mean, power=RMS if mean.power == MEAN else MEAN)
        elif chance < _OTHER_POWER_RATE + _OTHER_K_RATE:
            mean = self.tuner.with_best_k(mean)
        else:
            tuned = self.tuner.tune(mean, _RETUNING_STEPS)
            return self.objective.charged(self.parent, tuned.candidate, tuned.weights.size)
        return self.objective.credited(self.parent, mean.candidate)

    def tune_each_class(self) -> Candidate | None:
        """Give every class weights of its own, and so a tree of its own."""
        mean, objective = self.mean, self.objective
        if len(mean.weights) == len(mean.scales) or len(mean.terms) == 1:
            return None
        if not objective.could_afford(self.parent, copies=len(mean.scales)):
            return None
        mean = replace(mean, weights=mean.weights.repeat(len(mean.scales), axis=0))
        return objective.charged(self.parent, self.tuner.tune(mean).candidate, mean.weights.size)

    def enclose_terms(self) -> Candidate | None:
        """Put one of the user's operators over every term. A cap, say, does little for just one."""
        edits, seed = self.objective.learner.edits, self.rng.random()
        if not (unary := [operator for operator in edits.own if operator.arity == 1]):
            return None
        terms = [edits.enclose([term], Random(seed), unary) or term for term in self.mean.terms]
        tuned = self.tuner.tune(replace(self.mean, terms=terms), _STEPS)
        return self.objective.charged(self.parent, tuned.candidate, tuned.weights.size)

    def adjust_feature(self) -> Candidate | None:
        """Change a feature's constants and drop parts of it, keeping each change that pays."""
        return self._adjusted(self.parent, _ADJUSTMENTS)

    def _adjusted(self, child: Candidate, tries: int) -> Candidate:
        for turn in range(tries + 1):
            mean = WeightedMean.of(child, self.powers)
            terms = list(mean.terms)
            if not (places := [place for place, term in enumerate(terms) if is_bracket(term[0])]):
                break
            place = self.rng.choice(places)
            feature = _edited(terms[place][1:], self.rng) if turn else _snapped(terms[place][1:])
            term = tidied(leaf_of(feature), self.operators)
            if term and identity(term) not in set(map(identity, terms)):
                terms[place] = term
                child = self._better(child, replace(mean, terms=terms))
        return child

    def edit_at_random(self) -> Candidate | None:
        """Make any small edit, which may nest means, or give one class a tree of its own."""
        (child,) = self.objective.learner.vary([self.parent], self.rng)
        if not _features(child).keys() <= _features(self.parent).keys():
            return None  # a feature that was not screened is almost never of use
        return self.objective.credited(self.parent, replace(child, edits=self.parent.edits))


def _features(candidate: Candidate) -> dict[Hashable, Nodes]:
    """What stands in each of its brackets."""
    parts = (piece for shape in candidate.distinct_shapes for piece in pieces(shape))
    return {identity(piece): piece[1:] for piece in parts if is_bracket(piece[0])}


def _snapped(feature: Nodes) -> Nodes:
    """The feature with each constant that is near a whole or a half number made that number."""

    def snap(node: Constant) -> Constant:
        near = round(2 * node.value) / 2
        return node.span.node(near) if math.isclose(node.value, near, rel_tol=_NEAR) else node

    return [snap(node) if isinstance(node, Constant) else node for node in feature]


def _edited(feature: Nodes, rng: Random) -> Tree:
    """The feature with a constant nudged or rounded, or with a branch in its operator's place."""
    constants = [index for index, node in enumerate(feature) if isinstance(node, Constant)]
    if constants and rng.random() < 0.5:
        node = feature[index := rng.choice(constants)]
        nudged = node.value * rng.lognormvariate(0, rng.choice([0.05, 0.15, 0.4]))
        value = float(f"{nudged:.2g}" if rng.random() < 0.6 else f"{node.value:.1g}")
        return graft(feature, index, [node.span.node(value)])
    if not (calls := [index for index, node in enumerate(feature) if node.arity]):
        return Tree(feature)
    parts = branches(feature, index := rng.choice(calls))
    return graft(feature, index, rng.choice([part for part in parts if columns_of(part)] or parts))
