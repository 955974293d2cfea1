"""The ways to make a child of a formula: add a screened term, drop some, or adjust what it has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, Generic

import numpy as np

from .. import settings
from ..distance.algebra import mentions
from ..distance.length import term_length
from ..distance.operators import MEAN, RMS
from ..evolution.loop import Genome
from ..expression.arrays import is_measure
from ..expression.features import columns_of, is_bracket, is_leaf, pieces
from ..expression.trees import Nodes, Tree, identity
from .edits import Edits, edited_feature, snapped
from .formula import Formula, tunable_powers
from .leaf_pool import LeafPool
from .objective import Objective
from .proposals import Proposal, Proposer, leaf_of, tidied
from .slopes import Slopes
from .tuning import tuned


class ScreenedMoves(ABC, Generic[Genome]):
    """Makes children of one parent, by adding the best of many terms, under any rule.

    Each move gives None where it has nothing to try, and the parent where it found nothing.
    """

    def __init__(self, objective: Any, parent: Genome, mate: Genome, rng: Random) -> None:
        self.objective, self.parent, self.mate, self.rng = objective, parent, mate, rng
        self.operators, self.edits = objective.pset.operators, Edits(objective.pset)
        self.max_size = objective.max_size or math.inf

    @staticmethod
    @abstractmethod
    def terms_of(genome: Genome) -> Sequence[Nodes]: ...

    @cached_property
    @abstractmethod
    def proposer(self) -> Proposer:
        """It has the slopes of the parent's loss."""

    @abstractmethod
    def _with_term(self, term: Nodes) -> Genome:
        """The parent with one more term, placed and tuned."""

    @property
    def known_features(self) -> list[Nodes]:
        return list(_features([*self.terms_of(self.parent), *self.terms_of(self.mate)]).values())

    def apply_operators(self) -> Genome | None:
        """Add a feature that the operators build from columns and from known features."""
        return self._with_best(self.proposer.by_operators())

    def sum_for_neighbours(self) -> Genome | None:
        """Add a weighted sum that parts the neighbours of different classes."""
        return self._with_best(self.proposer.by_directions(logarithms=False, local=True))

    def product_for_neighbours(self) -> Genome | None:
        """Add a product of powers that does so."""
        return self._with_best(self.proposer.by_directions(logarithms=True, local=True))

    def sum_for_classes(self) -> Genome | None:
        """Add a weighted sum that parts whole classes."""
        return self._with_best(self.proposer.by_directions(logarithms=False, local=False))

    def product_for_classes(self) -> Genome | None:
        """Add a product of powers that does so."""
        return self._with_best(self.proposer.by_directions(logarithms=True, local=False))

    def add_term(self) -> Genome | None:
        """Add a column that the parent lacks, or a user's operator over some of its terms.

        It may pass over the best, which its siblings are likely to try.
        """
        return self._with_best(self.proposer.of_distances(self.edits)[self.rng.randrange(2) :])

    def cross(self) -> Genome | None:
        """Add the mate's term that would help most."""
        return self._with_best(self.proposer.screened(self.terms_of(self.mate)))

    def _with_best(self, proposals: Sequence[Proposal]) -> Genome | None:
        """The parent with the first proposal that is new, and whose slope is steep enough."""
        present = set(map(identity, self.terms_of(self.parent)))
        for term, slope, _ in proposals:
            new = tidied(term, self.operators) if slope > settings.LEAST_SLOPE else None
            if new and identity(new) not in present and mentions(new) <= self.max_size:
                return self._with_term(new)
        return self.parent if proposals else None


class Moves(ScreenedMoves[Formula]):
    """The moves of a formula that a rule reads on the training rows."""

    objective: Objective

    @staticmethod
    def terms_of(genome: Formula) -> Sequence[Nodes]:
        return genome.terms

    def _best(self, *formulas: Formula) -> Formula:
        return min(formulas, key=self.objective.nats)

    def _tuned(self, formula: Formula) -> Formula:
        return self._best(formula, tuned(self.objective, formula, settings.CHILD_STEPS))

    # Adding a term

    @cached_property
    def proposer(self) -> Proposer:
        rule = self.rng.choice(self.parent.rule.screening(self.objective.data))
        formula = replace(self.parent, rule=rule)
        gradient = self.objective.screening_gradient(formula)
        slopes = Slopes(formula, gradient, self.objective.spreads)
        useful, price = self.objective.informative, self.objective.price
        return Proposer(slopes, useful, self.known_features, self.max_size, price, self.rng)

    def _with_term(self, term: Nodes) -> Formula:
        objective, child = self.objective, self._best(*self._placements(term))
        length = objective.price * term_length(term, objective.choices)
        if objective.nats(child) > objective.nats(self.parent) + settings.SHORTFALL * length:
            return child  # tuning would hardly make it pay
        child = self._pruned(self._tuned(child))
        if objective.nats(child) < objective.nats(self.parent):
            child = self._adjusted(objective.with_best_k(child))
        return child

    def _placements(self, term: Nodes) -> Iterator[Formula]:
        """The term beside the others; and in place of those whose columns it has, or the likest."""
        parent, columns = self.parent, columns_of(term)
        yield self._within_size(parent.with_term(term, parent.top_weights.max()))
        covered = [place for place, old in enumerate(parent.terms) if columns_of(old) <= columns]
        covered = covered or [self.proposer.slopes.likest(term)]
        weight = float(np.linalg.norm(parent.top_weights[covered], parent.exponent))
        kept = np.delete(np.arange(len(parent.terms) + 1), covered)
        yield self._within_size(parent.with_term(term, weight).only(kept))

    def _within_size(self, formula: Formula) -> Formula:
        """Drop the lightest terms, but not the last."""
        while (count := len(formula.terms)) > 1 and formula.size > self.max_size:
            formula = formula.only(np.delete(range(count), formula.top_weights[:-1].argmin()))
        return formula

    # Moves that shorten

    def cut(self) -> Formula | None:
        """Keep some number of the terms: as a rule, the heaviest for their size."""
        parent, rng = self.parent, self.rng
        if (count := len(parent.terms)) == 1:
            return None
        odds = [rng.lognormvariate(0, 0.3) / math.sqrt(mentions(term)) for term in parent.terms]
        order = np.argsort(-parent.top_weights * odds, kind="stable")
        sizes = {count - 1, rng.randrange(1, count)}
        return self._tuned(self._best(*(parent.only(np.sort(order[:n])) for n in sorted(sizes))))

    def _pruned(self, formula: Formula) -> Formula:
        """Drop the lightest terms for as long as that pays: many at a time, and then fewer."""
        count = len(formula.terms) // 2
        while count:
            shorter = formula.heaviest(len(formula.terms) - count)
            if self.objective.nats(shorter) < self.objective.nats(formula):
                formula, count = shorter, min(count, len(shorter.terms) - 1)
            else:
                count //= 3
        return formula

    # Moves that adjust

    def retune(self) -> Formula | None:
        """Tune the weights further, or afresh from even ones; and choose k again."""
        even = self.parent.with_weights(np.sign(self.parent.weights))
        return self.objective.with_best_k(self._tuned(self._best(self.parent, even)))

    def other_power(self) -> Formula | None:
        """Try the Euclidean mean for the Manhattan, or the reverse."""
        if len(tunable_powers(self.operators)) < 2 or len(self.parent.terms) < 2:
            return None
        return self._tuned(replace(self.parent, power=RMS if self.parent.power == MEAN else MEAN))

    def enclose_terms(self) -> Formula | None:
        """Put one of the user's operators over every term. A cap, say, does little for just one."""
        if not (unary := [operator for operator in self.edits.own if operator.arity == 1]):
            return None
        seed = self.rng.random()
        terms = [self.edits.enclose([t], Random(seed), unary) or t for t in self.parent.terms]
        return self._tuned(replace(self.parent, terms=terms))

    def measure_anew(self) -> Formula | None:
        """Breed a leaf for a signal or a vector: one more, or in place of one that it has."""
        if not self.objective.pset.arrays:
            return None
        parent, arrays, terms = self.parent, set(self.objective.pset.arrays), self.parent.terms
        own = [at for at, term in enumerate(terms) if is_leaf(term) and columns_of(term) <= arrays]
        pool, new = LeafPool.of(self.objective, self.rng), len(terms)
        has_room = pool.has_room([terms[at] for at in own]) and parent.size < self.max_size
        replaced = self.rng.choice([*own, new] if has_room or not own else own)
        others = [term for at, term in enumerate(terms) if at not in own]
        if not (
            leaf := pool.best_beside([terms[at] for at in own if at != replaced], others, terms)
        ):
            return None
        child = parent.with_term(leaf, float(parent.top_weights[own or slice(None)].mean()))
        child = child.only([at for at in range(new + 1) if at == new or at != replaced])
        return self._tuned(self._within_size(child))

    def adjust_feature(self) -> Formula | None:
        """Change a feature's constants and drop parts of it, keeping each change that pays."""
        return self._adjusted(self.parent) if _features(self.parent.terms) else None

    def _adjusted(self, child: Formula) -> Formula:
        for turn in range(settings.CHILD_STEPS):
            terms = list(child.terms)
            if not (places := [place for place, term in enumerate(terms) if is_bracket(term[0])]):
                break
            old = terms[place := self.rng.choice(places)][1:]
            term = tidied(
                leaf_of(edited_feature(old, self.rng) if turn else snapped(old)), self.operators
            )
            if term and identity(term) not in set(map(identity, terms)):
                terms[place] = term
                child = self._best(child, replace(child, terms=terms))
        return child

    def edit_at_random(self) -> Formula | None:
        """Make any small edit to a tree, which may nest its means."""
        parent, child = self.parent, self.edited(self.edits.edit)
        # Where features can be screened, one that was not is almost never of use.
        has_new_feature = _features(child.terms).keys() - _features(parent.terms).keys()
        # Nor is a leaf of arrays, which may also take long.
        is_unscreened = has_new_feature or _measures(child) - _measures(parent)
        return None if is_unscreened and tunable_powers(self.operators) else child

    def edited(self, edit: Callable[[Tree, Random], Tree]) -> Formula:
        """The parent with one of its trees edited."""
        parent, powers = self.parent, tunable_powers(self.operators)
        shapes, place = list(parent.shapes), self.rng.randrange(len(parent.shapes))
        shapes[place] = edit(shapes[place], self.rng)
        rule = parent.rule if powers else self.rng.choice([parent.rule, *parent.rule.choices()])
        return Formula.of_shapes(shapes, parent.factors, rule, powers)


def _measures(formula: Formula) -> set[Hashable]:
    return {
        identity(leaf) for term in formula.terms for leaf in pieces(term) if is_measure(leaf[0])
    }


def _features(terms: Sequence[Nodes]) -> dict[Hashable, Nodes]:
    """What stands in each of their brackets."""
    parts = (piece for term in terms for piece in pieces(term))
    return {identity(piece): piece[1:] for piece in parts if is_bracket(piece[0])}
