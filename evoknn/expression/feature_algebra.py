"""Write features as sums and products of powers, and simplify them."""

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from .features import (
    ABS,
    ADD,
    DIVIDE,
    EXPONENTS,
    LARGER,
    LOG,
    MULTIPLY,
    NUMBERS,
    POWER,
    SMALLER,
    SQRT,
    SUBTRACT,
    Feature,
    columns_of,
    compute,
)
from .nodes import Call, Constant, rounded
from .operators import Operator
from .trees import Nodes, branches, identity, join, over

# The terms of a sum with their coefficients, or the factors of a product with their exponents.
Parts: TypeAlias = list[tuple[Nodes, float]]


def number(value: float) -> Nodes:
    return [NUMBERS.node(rounded(value))]


def sum_of(terms: Iterable[tuple[Nodes, float]], constant: float = 0) -> Nodes:
    """Such as `a - 2 * b + 1`, with a positive term first."""
    parts = [(_times(abs(c), term), c) for term, c in terms if c]
    parts += [(number(abs(constant)), constant)] if constant else []
    if not parts:
        return number(0)
    first, sign = parts.pop(next((place for place, (_, c) in enumerate(parts) if c > 0), 0))
    total = first if sign > 0 else _times(-1, first)
    for term, coefficient in parts:
        total = over(ADD if coefficient > 0 else SUBTRACT, [total, term])
    return total


def product_of(factors: Iterable[tuple[Nodes, float]]) -> Nodes:
    """Such as `a * b / c ** 2`."""
    listed = list(factors)
    above = [_power(base, exponent) for base, exponent in listed if exponent > 0] or [number(1)]
    total = reduce(lambda left, right: over(MULTIPLY, [left, right]), above)
    for base, exponent in listed:
        total = over(DIVIDE, [total, _power(base, -exponent)]) if exponent < 0 else total
    return total


def _times(factor: float, feature: Nodes) -> Nodes:
    if rounded(factor) == 1:
        return feature
    if isinstance(feature[0], Constant):
        return number(factor * feature[0].value)
    if _operator(feature) in (MULTIPLY, DIVIDE):  # the factor goes in front, and needs no brackets
        left, right = branches(feature, 0)
        return [feature[0], *_times(factor, left), *right]
    return list(over(MULTIPLY, [number(factor), feature]))


def _power(base: Nodes, exponent: float) -> Nodes:
    if (exponent := rounded(exponent)) == 1:
        return base
    if exponent == 0.5:
        return list(over(SQRT, [base]))
    return list(over(POWER, [base, [EXPONENTS.node(exponent)]]))


def _operator(feature: Nodes) -> Operator | None:
    return feature[0].operator if isinstance(feature[0], Call) else None


def simplify_feature(feature: Nodes, *, as_leaf: bool = False) -> Nodes:
    """Compute constants, collect like terms and powers, and order them by their columns.

    The values are the same but for rounding, and where an operator is protected. `as_leaf` also
    drops what does not matter to a weighted difference: an added number, and a common factor.
    """
    terms, constant = _terms(feature)
    if as_leaf and terms:
        return sum_of((term, c / terms[0][1]) for term, c in terms)
    return sum_of(terms, constant)


def _terms(feature: Nodes) -> tuple[Parts, float]:
    """A feature as a sum of terms, and a number."""
    if not columns_of(feature):
        return [], float(compute(feature, np.empty((0, 1)))[0])
    if (operator := _operator(feature)) in (ADD, SUBTRACT):
        sign = 1 if operator == ADD else -1
        (left, first), (right, second) = map(_terms, branches(feature, 0))
        return _collected([*left, *((term, sign * c) for term, c in right)]), first + sign * second
    factors, coefficient = _factors(feature)
    if not factors or not coefficient:
        return [], coefficient
    if len(factors) == 1 and factors[0][1] == 1 and _operator(factors[0][0]) in (ADD, SUBTRACT):
        terms, constant = _terms(factors[0][0])
        return [(term, coefficient * c) for term, c in terms], coefficient * constant
    return [(product_of(factors), coefficient)], 0


def _factors(feature: Nodes) -> tuple[Parts, float]:
    """A feature as a product of powers, and a number."""
    if not columns_of(feature):
        return [], _terms(feature)[1]
    operator, children = _operator(feature), branches(feature, 0)
    if operator in (MULTIPLY, DIVIDE):
        sign = 1 if operator == MULTIPLY else -1
        (left, first), (right, second) = map(_factors, children)
        factor = first * second if sign > 0 else first / (second or 1)
        return _collected([*left, *((base, sign * e) for base, e in right)]), factor
    if operator == SQRT or (operator == POWER and isinstance(children[1][0], Constant)):
        exponent = children[1][0].value if operator == POWER else 0.5
        factors, factor = _factors(children[0])
        # A root may undo a sign, as in sqrt(x ** 2), so only a whole power is multiplied out.
        if float(exponent).is_integer() and abs(exponent) < 10 and 1e-20 < abs(factor) < 1e20:
            return _collected([(base, exponent * e) for base, e in factors]), factor**exponent
        if operator == SQRT or exponent != 0.5:  # the two roots differ on negative numbers
            return [(simplify_feature(children[0]), exponent)], 1
    if operator in (ADD, SUBTRACT):
        terms, constant = _terms(feature)
        if len(terms) + bool(constant) > 1:
            return [(sum_of(terms, constant), 1)], 1
        return _factors(sum_of(terms, constant))
    return [(_applied(feature, operator, children), 1)], 1


def _applied(feature: Nodes, operator: Operator | None, children: Sequence[Nodes]) -> Nodes:
    """Any other operator, over simplified children."""
    children = [simplify_feature(c) if c[0].ret is Feature else c for c in children]
    if operator in (SMALLER, LARGER):
        return list(over(operator, [child for child, _ in _collected([(c, 1) for c in children])]))
    if operator == ABS and _operator(children[0]) in (ABS, SQRT):
        return children[0]
    if operator == LOG and _operator(children[0]) == SQRT:
        return _times(0.5, over(LOG, branches(children[0], 0)))
    return list(join(feature[0], children))


def _collected(parts: Parts) -> Parts:
    totals: dict[Hashable, tuple[Nodes, float]] = {}
    for part, amount in parts:
        totals[identity(part)] = part, amount + totals.get(identity(part), (part, 0))[1]
    kept = [(part, amount) for part, amount in totals.values() if amount]
    return sorted(kept, key=lambda entry: (not columns_of(entry[0]), sorted(columns_of(entry[0]))))
