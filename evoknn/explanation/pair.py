"""Why a matcher takes two records for a match, or does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..common import Floats
from ..distance.leaves import column_of
from ..distance.matcher import MatcherModel
from ..expression.features import is_bracket, is_leaf, pieces
from ..expression.grammar import format_tree
from .display import (
    Table,
    aligned,
    as_printed,
    cell,
    html_table,
    number,
    percent,
    plain,
    text_table,
)
from .parts import Measured, Terms, identical, share_out


@dataclass(frozen=True, repr=False, eq=False)
class PairExplanation:
    """What `DistanceTreeMatcher.explain` returns. It prints as text, and as HTML in a notebook.

    Attributes
    ----------
    prediction : bool
        Whether the records match.
    probability, distance, threshold : float
        That of a match, their distance, and the most at which they would match.
    leaves : DataFrame
        By leaf, the largest part first: the values `a` and `b`, their `difference`, and the leaf's
        `part` in the distance. The parts add up to it, less the distance of equal records.

    Examples
    --------
    >>> from evoknn import DistanceTreeMatcher
    >>> A, B = [[1], [5], [9], [2], [7], [3]], [[1], [5], [9], [8], [1], [9]]
    >>> matcher = DistanceTreeMatcher(generations=0).fit(A, B, [1, 1, 1, 0, 0, 0])
    >>> matcher.explain([2], [9]).leaves["difference"].to_dict()
    {'x0': 7.0}
    """

    prediction: bool
    probability: float
    distance: float
    threshold: float
    leaves: pd.DataFrame

    def _verdict(self) -> str:
        return (
            f"{'A match' if self.prediction else 'No match'}: the distance is "
            f"{number(self.distance)}, and the threshold {number(self.threshold)}. "
            f"The probability of a match is {percent(self.probability)}."
        )

    def _table(self) -> Table:
        lines = zip(self.leaves.itertuples(), aligned(self.leaves["part"].tolist()), strict=True)
        body = [[plain(leaf), *map(cell, values), part] for (leaf, *values, _), part in lines]
        return [["leaf", *self.leaves.columns], *body]

    def __repr__(self) -> str:
        return as_printed(f"{self._verdict()}\n\n{text_table(self._table())}")

    def _repr_html_(self) -> str:
        parts = f"<p><b>{escape(self._verdict())}</b></p>{html_table(self._table(), [])}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


def explain_pair(
    model: MatcherModel, rows: Sequence[Floats], given: Sequence[Sequence[Any]]
) -> PairExplanation:
    """It takes the two records as tables of one encoded row, and their values as `given`."""
    a, b = rows
    leaves = {format_tree(leaf): leaf for leaf in pieces(model.tree) if is_leaf(leaf)}
    terms = {text: Terms([text], model.differences(leaves[text], a, b)[None]) for text in leaves}
    pair = Measured(model.tree, np.ones(1), distance := model.distances(a, b), terms)
    parts, lines = share_out(identical(pair), pair), {}
    for text, leaf in leaves.items():
        if is_bracket(leaf[0]):
            values = [model.pset.kind_of(leaf).values(leaf, row.T)[0] for row in rows]
        else:
            values = [_shown(own[column_of(leaf)]) for own in given]
        lines[text] = [*values, terms[text].values.item(), parts[text]]
    table = pd.DataFrame.from_dict(lines, "index", columns=["a", "b", "difference", "part"])
    return PairExplanation(
        bool(distance[0] <= model.rule.threshold),
        model.rule.proba(distance).item(),
        distance.item(),
        model.rule.threshold,
        table.sort_values("part", ascending=False, kind="stable"),
    )


def _shown(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return tuple(value.tolist()) if value.shape == (2,) else f"{value.size} points"
