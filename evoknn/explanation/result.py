"""What `explain` returns."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from .display import as_html, as_text

LEAF_COLUMNS = ["value", "near", "far", "part"]
NEIGHBOUR_COLUMNS = ["side", "target", "distance", "share"]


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
    notes : tuple of str
        What else decided, such as a region or tied rows.
    distances : tuple of float
        The mean distance to the near side, and to the far side.
    leaves : DataFrame
        By leaf, the largest part first: the row's `value`, the mean or commonest value on the
        `near` and the `far` side, and the leaf's `part` in the lead.
    other_parts : dict
        Any parts of the lead that belong to no leaf: the classes' different "formulas", and the
        prototypes' "strengths".
    neighbours : DataFrame
        By position among the training rows or in `prototypes_`: each one's `side`, `target` and
        `distance`, and its `share` in the mean distance of its side. Under the kernel rule each
        also has a `pull`: what it adds to the number, or to the predicted class's score less the
        rival's. The sides are then the rows that pull each way.
    values : DataFrame
        The same rows' values, with a column for each leaf.
    lead : float
        The sum of all the parts: the second of `distances` less the first. With the prototypes'
        strengths, it is the log odds of the prediction against its rival.

    Examples
    --------
    >>> from evoknn import KMeanClassifier
    >>> model = KMeanClassifier(1, distance="manhattan").fit([[0, 0], [9, 3]], ["a", "b"])
    >>> why = model.explain([1, 2])
    >>> why.prediction, why.lead, why.leaves["part"].to_dict()
    ('a', 3.0, {'x0': 3.5, 'x1': -0.5})
    """

    prediction: Any
    rival: Any
    probabilities: "pd.Series[float]"
    notes: tuple[str, ...]
    distances: tuple[float, ...] = ()
    leaves: pd.DataFrame = field(default_factory=partial(pd.DataFrame, columns=LEAF_COLUMNS))
    other_parts: dict[str, float] = field(default_factory=dict)
    neighbours: pd.DataFrame = field(
        default_factory=partial(pd.DataFrame, columns=NEIGHBOUR_COLUMNS)
    )
    values: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def lead(self) -> float:
        return float(self.leaves["part"].sum() + sum(self.other_parts.values()))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
