"""A distance in words: how much each leaf counts, in the units of one of them.

A sentence compares two leaves, each while every other leaf is 0. Under weights and power means,
however they nest, the distance is then proportional to that leaf, so the comparison is exact. A
class's factor multiplies both sides. Under any other operator it need not be, and nothing is said.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..columns import Cycle, Place
from ..common import Floats
from ..data.encoding import Encoding
from ..distance.leaves import ABSOLUTE, MISMATCH, column_of
from ..distance.metric import combined
from ..distance.model import DistanceModel
from ..distance.operators import POWER_MEANS, WEIGHT
from ..expression.features import compute, is_bracket, is_leaf, pieces
from ..expression.grammar import format_tree
from ..expression.nodes import Call
from ..expression.trees import Nodes, identity
from ..prototypes.model import PrototypeModel, columns_read
from .style import one_line
from .units import Units, name_and_unit, with_unit

_FARTHEST_PLACE = 10_000  # in kilometres: the last power of ten that the Earth has room for


class _Term(NamedTuple):
    """A leaf, as a sentence names it."""

    subject: str
    slope: float  # the distance that a difference of 1 makes alone
    amount: float | None = None  # a difference to speak of; None if the leaf is only 0 or 1
    unit: str = ""
    is_unbounded: bool = False  # whether two rows can differ by any amount
    is_shared: bool = False  # whether another leaf reads one of its columns

    def phrase(self, amount: float | None) -> str:
        subject = self.subject + " (in its own term)" * self.is_shared
        if amount is None:
            return subject
        about, digits = _short(amount)
        if self.unit:
            return f"{about}{with_unit(digits, self.unit)} of {subject}"
        return f"a difference of {about}{digits} in {subject}"


def leaves_in_words(
    tree: Nodes, model: PrototypeModel | DistanceModel, encoding: Encoding, units: Units
) -> list[str]:
    """A sentence for each leaf but one, with which they are compared. Signals get none."""
    calls = [part[0] for part in pieces(tree) if not is_leaf(part) and isinstance(part[0], Call)]
    if any(call.operator not in (*POWER_MEANS, WEIGHT) for call in calls):
        return []
    terms = list(_terms(tree, model, encoding, units))
    if not (counting := [term for term in terms if term.slope > 0]):
        return []
    # The clearest yardstick is a column of numbers that no other leaf reads, and that has a unit.
    yardstick = max(counting, key=lambda t: (t.is_unbounded, not t.is_shared, bool(t.unit)))
    sentences = (_compared(term, yardstick) for term in terms if term is not yardstick)
    return [one_line(sentence[0].upper() + sentence[1:]) for sentence in sentences]


def _compared(term: _Term, yardstick: _Term) -> str:
    if not term.slope:
        named = term.phrase(None) if term.amount is None else f"a difference in {term.subject}"
        return f"{named} counts for nothing alone."
    is_plural = bool(term.unit) and (term.amount or 1) > 1
    start = f"{term.phrase(term.amount)} {'count' if is_plural else 'counts'}"
    equal = (term.amount or 1) * term.slope / yardstick.slope
    if yardstick.is_unbounded:
        return f"{start} as much as {yardstick.phrase(equal)}."
    about, times = _short(equal / (yardstick.amount or 1))
    ratio = about if times == "1" else f"{about}{times} times "
    return f"{start} {ratio}as much as {yardstick.phrase(yardstick.amount)}."


def _short(number: float) -> tuple[str, str]:
    """The word "about" if it is needed, and the number with few digits."""
    is_exact = math.isclose(float(f"{number:.3g}"), number, rel_tol=1e-12)
    return "about " * (not is_exact), f"{float(f'{number:.{2 + is_exact}g}'):,.12g}"


def _terms(
    tree: Nodes, model: PrototypeModel | DistanceModel, encoding: Encoding, units: Units
) -> Iterator[_Term]:
    leaves = list({identity(part): part for part in pieces(tree) if is_leaf(part)}.values())
    readers = Counter(column for leaf in leaves for column in columns_read(leaf, encoding))
    for leaf, slope in zip(leaves, _slopes(tree, leaves).tolist(), strict=True):
        if term := _term(leaf, slope, model, encoding, units):
            is_shared = any(readers[column] > 1 for column in columns_read(leaf, encoding))
            yield term._replace(is_shared=is_shared)


def _slopes(tree: Nodes, leaves: list[Nodes]) -> Floats:
    """For each leaf, the distance when it is 1 and the others are 0."""
    keys, alone = list(map(identity, leaves)), np.eye(len(leaves))
    return combined(tree, lambda leaf: alone[keys.index(identity(leaf))])


def _term(
    leaf: Nodes,
    slope: float,
    model: PrototypeModel | DistanceModel,
    encoding: Encoding,
    units: Units,
) -> _Term | None:
    if is_bracket(leaf[0]):
        return _Term(format_tree(leaf), slope, _usual_step(leaf[1:], model), is_unbounded=True)
    name = model.pset.features[column_of(leaf)]
    if name in encoding.indicators:
        place, code = encoding.indicators[name]
        value = encoding.categories[place][code]
        value = "missing" if pd.isna(value) else f"“{value}”"
        return _Term(f"a difference in whether {encoding.names[place]} is {value}", slope)
    if (difference := model.pset.differences[name]) == MISMATCH:
        return _Term(f"a different {name}", slope)
    short, unit = name_and_unit(name, units, encoding)
    if difference == ABSOLUTE:
        return _Term(short, slope, _usual_step(leaf, model), unit, is_unbounded=True)
    kind = encoding.gathering.columns[name][0] if name in encoding.gathering.columns else None
    if isinstance(kind, Cycle):
        return _Term(f"{short} (the shorter way round)", slope, _ten(kind.period / 2), unit)
    amount = _ten(1 / (slope or 1))
    if isinstance(kind, Place) and len(leaf) == 1:
        return _Term(short, slope, min(amount, _FARTHEST_PLACE), unit)
    if column_of(leaf) in encoding.arrays:
        return None
    return _Term(f"{name} (by its own Δ)", slope, amount)


def _usual_step(feature: Nodes, model: PrototypeModel | DistanceModel) -> float:
    """A power of ten by which rows differ. They spread a few times as far as prototypes do."""
    rows, reach = (model.references, 3) if isinstance(model, PrototypeModel) else (model.data.X, 1)
    values = compute(feature, rows.T)
    values = values[~np.isnan(values)]
    return _ten((np.ptp(values) if values.size else 0) * reach or 1)


def _ten(most: float) -> float:
    """The largest power of ten that is at most so much."""
    return float(f"1e{math.floor(math.log10(most))}")
