"""The genome of the default search: a formula, taken apart into terms and weights, and its rule."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers
from ..distance.algebra import scaled, size_of, unweighted
from ..distance.operators import MEAN, RMS, WEIGHT
from ..distance.primitive_set import DistanceSet
from ..distance.rules import Rule
from ..distance.scaling import Spreads, in_units
from ..expression.nodes import Call, rounded
from ..expression.operators import Operator
from ..expression.trees import Nodes, Tree, branches, identity, over
from ..json_values import floats


def tunable_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The means whose weights can be tuned, as far as the user allows them."""
    return [power for power in (MEAN, RMS) if {power, WEIGHT} <= set(operators)]


@dataclass(frozen=True, eq=False)
class Formula:
    """A `power` mean of weighted `terms`, times a factor for each class. A term is any tree.

    Its leaves are scaled, so that a typical difference is about 1.
    """

    power: Operator
    terms: Sequence[Nodes]
    weights: Floats  # one line for all classes, or one for each; 0 where a class lacks the term
    factors: Floats  # one for all classes, or one for each
    rule: Rule

    @classmethod
    def of_columns(
        cls, power: Operator, pset: DistanceSet, columns: Iterable[int], count: int, rule: Rule
    ) -> Self:
        """Their plain mean, with `count` factors."""
        terms = [[pset.variables[column]] for column in columns]
        return cls(power, terms, np.ones((1, len(terms))), np.ones(count), rule)

    @classmethod
    def of_shapes(
        cls, shapes: Sequence[Nodes], factors: Floats, rule: Rule, powers: Sequence[Operator]
    ) -> Self:
        """Take trees apart. One that is no mean of one of the `powers` is a single term."""
        roots = [shape[0].operator if isinstance(shape[0], Call) else None for shape in shapes]
        power = next((root for root in roots if root in powers), None) or (*powers, MEAN)[0]
        terms: dict[Hashable, tuple[Nodes, Floats]] = {}
        count = 1 if all(shape == shapes[0] for shape in shapes) else len(shapes)
        for line, (shape, root) in enumerate(zip(shapes[:count], roots, strict=False)):
            parts = branches(shape, 0) if root == power and powers else [shape]
            for weight, term in map(unweighted, parts):
                terms.setdefault(identity(term), (term, np.zeros(count)))[1][line] += weight
        nodes, weights = zip(*terms.values(), strict=True)
        return cls(power, nodes, np.array(weights).T, factors, rule)

    # As trees

    @cached_property
    def shapes(self) -> list[Tree]:
        """A tree for each line of weights, which are rounded as they will be printed."""
        shapes: list[Tree] = []
        for line in self.weights.tolist():
            children = [scaled(w, term) for w, term in zip(line, self.terms, strict=True) if w]
            shape = Tree(unweighted(over(self.power, children))[1])
            shapes.append(shapes[shapes.index(shape)] if shape in shapes else shape)
        return shapes

    @property
    def trees(self) -> list[Tree]:
        """One for each factor."""
        return self._with_factors(self.shapes)

    def in_units(self, spreads: Spreads | None) -> list[Tree]:
        """The trees in the data's own units."""
        written = {id(shape): in_units(shape, spreads) for shape in self.shapes}
        if len(written) == len(set(self._rounded_factors)) == 1:  # which would change nothing
            return [Tree(unweighted(*written.values())[1])]
        return self._with_factors([written[id(shape)] for shape in self.shapes])

    def _with_factors(self, shapes: list[Tree]) -> list[Tree]:
        return list(map(scaled, self._rounded_factors, shapes * (len(self.factors) // len(shapes))))

    @cached_property
    def _rounded_factors(self) -> tuple[float, ...]:
        return tuple(map(rounded, self.factors.tolist()))

    @property
    def k(self) -> int:
        return self.rule.k

    @cached_property
    def size(self) -> int:
        return size_of(self.shapes)

    @cached_property
    def key(self) -> Hashable:
        """Two formulas share it only if they predict alike."""
        return repr(self.rule), self._rounded_factors, *map(identity, self.shapes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is never changed

    # Other formulas

    @property
    def exponent(self) -> int:
        return 2 if self.power == RMS else 1

    @property
    def top_weights(self) -> Floats:
        """Each term's largest weight in any class."""
        return np.asarray(self.weights.max(axis=0))

    def with_weights(self, weights: Floats) -> Self:
        """Each line is scaled to a mean of 1, since only the factors are to part the classes."""
        counts = np.count_nonzero(weights, axis=1)
        return replace(self, weights=weights * (counts / weights.sum(axis=1))[:, None])

    def only(self, places: Sequence[int] | Integers) -> Self:
        """Only these terms. A class that would be left with none gets the first of them."""
        weights = self.weights[:, places]
        weights[~weights.any(axis=1), 0] = 1
        return replace(self, terms=[self.terms[place] for place in places]).with_weights(weights)

    def heaviest(self, count: int) -> Self:
        return self.only(np.sort(np.argsort(-self.top_weights, kind="stable")[:count]))

    def with_term(self, term: Nodes, weight: float) -> Self:
        weights = np.column_stack([self.weights, np.full(len(self.weights), weight)])
        return replace(self, terms=[*self.terms, term]).with_weights(weights)

    # For checkpoints

    def to_json(self, pset: DistanceSet) -> dict[str, Any]:
        own = {part.name: getattr(self.rule, part.name) for part in fields(self.rule) if part.init}
        return {
            "power": self.power.name,
            "terms": list(map(pset.format, self.terms)),
            "weights": self.weights.tolist(),
            "factors": self.factors.tolist(),
            "k": self.k,
            "constants": self.rule.constants.tolist(),
            # Rebuilt from the constants alone, these could differ in their last digit.
            "numbers": {name: x for name, x in own.items() if type(x) is float},
        }

    @classmethod
    def from_json(cls, saved: Any, pset: DistanceSet, rule: Rule) -> Self:
        rule = replace(rule, k=saved["k"])
        if "trees" in saved:  # formats 1 and 2 hold whole trees, whose text must not change
            shapes, factors = pset.parse_each(saved["trees"]), floats(saved["scales"])
            apart = cls.of_shapes(shapes, factors, rule, tunable_powers(pset.operators))
            is_exact = apart.shapes * (len(shapes) // len(apart.shapes)) == shapes
            return apart if is_exact else cls.of_shapes(shapes, factors, rule, [])
        power = RMS if saved["power"] == RMS.name else MEAN
        terms = [list(pset.parse(term)) for term in saved["terms"]]
        rule = replace(rule.with_constants(floats(saved["constants"])), **saved.get("numbers", {}))
        return cls(power, terms, floats(saved["weights"]), floats(saved["factors"]), rule)
