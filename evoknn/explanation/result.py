"""What `explain` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .display import as_html, as_text

LEAF_COLUMNS = ["value", "near_value", "far_value", "near", "far", "part"]


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why a model predicted what it did for one row. It prints as text, and draws in a notebook.

    It compares two sides. The near side is the predicted class's neighbours or prototypes, and the
    far side is the rival's. For a number, they are the neighbours and the training rows at large.

    Attributes
    ----------
    prediction : label or float
        What `predict` gives.
    rival : label or None
        The next most probable class.
    probabilities : Series
        By class, what `predict_proba` gives. For a number it is empty.
    leaves : DataFrame
        By leaf, the largest part first: the row's `value`; each side's mean or commonest value,
        `near_value` and `far_value`; its part in each side's distance, `near` and `far`; and the
        second less the first, its `part` in the lead.
    neighbours : DataFrame
        By position among the training rows or in `prototypes_`, each one's `target`, `distance`,
        and `share` in the mean distance of its side.
    values : DataFrame
        The neighbours' values, with a column for each leaf.
    notes : tuple of str
        What else decided, such as a region or tied rows.
    lead : float
        The far side's mean distance less the near side's, which is the sum of the parts.

    Examples
    --------
    >>> from evoknn import KMeanClassifier
    >>> model = KMeanClassifier(1, distance="manhattan").fit([[0, 0], [9, 3]], ["a", "b"])
    >>> why = model.explain([1, 2])
    >>> why.prediction, why.lead, why.leaves["part"].round(9).to_dict()
    ('a', 3.0, {'x0': 3.5, 'x1': -0.5})
    """

    prediction: Any
    rival: Any
    probabilities: "pd.Series[float]"
    leaves: pd.DataFrame
    neighbours: pd.DataFrame
    values: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def lead(self) -> float:
        return float(self.leaves["part"].sum())

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
