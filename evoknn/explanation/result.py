"""What `explain` returns. Its text and its HTML have the same sentences and tables."""

import textwrap
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from .display import (
    Table,
    aligned,
    as_printed,
    away,
    cell,
    class_name,
    html_bars,
    html_table,
    number,
    percent,
    plain,
    text_table,
)
from .signals import SeenSignals

LEAF_COLUMNS = ["value", "near", "far", "part"]
NEIGHBOUR_COLUMNS = ["side", "target", "distance", "share"]

_MOST_LEAVES, _MOST_NEIGHBOURS, _MOST_VALUES = 10, 5, 4
_OTHER_PARTS = {"formulas": "classes' formulas", "strengths": "prototypes' strengths"}
_WIDTH = 100  # characters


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
        `near` and the `far` side, and the leaf's `part` in the lead. A place is a pair of
        latitude and longitude.
    other_parts : dict
        Any parts of the lead that belong to no leaf: the classes' different "formulas", and the
        prototypes' "strengths".
    neighbours : DataFrame
        By position among the training rows or in `prototypes_`: each one's `side`, `target` and
        `distance`, and its `share` in the mean distance of its side. Under the kernel rule each
        also has a `pull`: what it adds to the number, or to the predicted class's score less the
        rival's. The sides are then the rows that pull each way.
    ids : tuple
        The same rows' ids, as `similar` gives and `remove_rows` takes them.
    values : DataFrame
        The same rows' values, with a column for each leaf.
    arrays : tuple of str
        The leaves that compare signals or vectors. Their `value` is the row's length, and `near`,
        `far` and `values` have the leaf's distance from the row, before any weight.
    signals : tuple
        What `report.plot_explanation` draws. Each has a `leaf` and its `part`; after the leaf's
        steps, the `row` and frames of a few `near` and `far` rows; and for `dtw` the `path` from
        the row to the first near one. For a forest, they are its heaviest member's.
    caption : str
        What that picture says of itself.
    novelty : float or None
        What `score_samples` gives, for a model that has it.
    strange : tuple of str
        If that is below 0.05, the columns that set the row apart most.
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
    arrays: tuple[str, ...] = ()
    signals: tuple[SeenSignals, ...] = ()
    caption: str = ""
    ids: tuple[Any, ...] = ()
    novelty: float | None = None
    strange: tuple[str, ...] = ()

    @property
    def lead(self) -> float:
        return float(self.leaves["part"].sum() + sum(self.other_parts.values()))

    @property
    def headings(self) -> tuple[str, str, str]:
        """For a picture: the verdict, and what to call the rows of each side."""
        verdict, (near, far) = _sentences(self)[0].removesuffix("."), _sides(self)
        is_pulled = "pull" in self.neighbours
        if self.probabilities.empty:
            return verdict, "rows that pull most" if is_pulled else near, "rows at large"
        rows = "rows that pull to" if is_pulled else "nearest of"
        return verdict, f"{rows} {near}", f"{rows} {far}"

    def __repr__(self) -> str:
        return _as_text(self)

    def _repr_html_(self) -> str:
        return _as_html(self)


def _as_text(why: Explanation) -> str:
    blocks = ["\n".join(textwrap.fill(sentence, _WIDTH) for sentence in _sentences(why))]
    if len(why.neighbours):
        blocks += [text_table(_leaf_table(why)[0]), text_table(_neighbour_table(why))]
    return as_printed("\n\n".join(blocks))


def _as_html(why: Explanation) -> str:
    """Styles are inline and set no colour of text, so that any notebook's theme can show it."""
    first, *others = map(escape, _sentences(why))
    blocks = [f"<p><b>{first}</b><br>{'<br>'.join(others)}</p>"]
    if len(why.neighbours):
        leaves, parts = _leaf_table(why)
        bars = [escape(f"for {_sides(why)[0]} →"), *html_bars(parts)]
        blocks.append(html_table(leaves, bars))
        if why.signals:
            from ..report.signals import signals_as_html  # needs matplotlib

            blocks.append(signals_as_html(why))
        blocks.append(html_table(_neighbour_table(why), []))
    # Jupyter's MathJax would typeset whatever lies between two dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def _sides(why: Explanation) -> list[str]:
    if not why.probabilities.empty:
        return [class_name(why.prediction), class_name(why.rival)]
    return ["rows by their pull" if "pull" in why.neighbours else "its neighbours", "all rows"]


def _sentences(why: Explanation) -> list[str]:
    ours, theirs = _sides(why)
    if why.probabilities.empty:
        verdict = number(why.prediction)
    else:
        first, second = map(percent, why.probabilities.nlargest(2))
        verdict = f"{ours} ({first})" + f", ahead of {theirs} ({second})" * (why.rival is not None)
    sentences = [f"Predicts {verdict}."]
    if why.distances:
        near, far = map(number, why.distances)
        sentences.append(f"The mean distance is {near} to {ours} and {far} to {theirs}.")
    if why.strange:
        columns = ", ".join(map(plain, why.strange))
        sentences.append(
            f"It is unlike the training rows (p = {why.novelty:.2g}), most in {columns}."
        )
    return [*sentences, *why.notes]


def _leaf_table(why: Explanation) -> tuple[Table, list[float]]:
    """The table, and the part of each of its lines. The smallest parts make one line."""
    shown, rest = np.split(np.arange(len(why.leaves)), [_shown(len(why.leaves), _MOST_LEAVES)])
    leaves, totals = why.leaves.iloc[shown], {}
    if rest.size:
        totals[f"{rest.size} more"] = why.leaves["part"].iloc[rest].sum()
    totals |= {_OTHER_PARTS[name]: part for name, part in why.other_parts.items()}
    totals["lead, in log odds" if "strengths" in why.other_parts else "lead"] = why.lead
    lines = [
        [plain(leaf), cell(own), _value(why, leaf, near), _value(why, leaf, far)]
        for leaf, own, near, far, _ in leaves.itertuples()
    ]
    lines += [[f"({name})", "", "", ""] for name in totals]
    parts = [*leaves["part"], *totals.values()]
    lines = [[*line, text] for line, text in zip(lines, aligned(parts, "+"), strict=True)]
    return [["leaf", "this row", *_sides(why), "part"], *lines], parts


def _value(why: Explanation, leaf: str, value: Any) -> str:
    return away(value) if leaf in why.arrays else cell(value)


def _leading_values(why: Explanation) -> pd.DataFrame:
    """The values on the leaves that count most. Formulas of signals are long, so fewer fit."""
    names = why.values.columns[:_MOST_VALUES]
    widths = np.cumsum([len(name) + 2 for name in names])
    count = max(1, np.sum(widths <= _WIDTH * 2 // 3)) if why.arrays else len(names)
    return why.values.iloc[:, :count]


def _shown(count: int, most: int) -> int:
    """How many lines to show. A line that said "1 more" might as well show it."""
    return count if count <= most + 1 else most


def _neighbour_table(why: Explanation) -> Table:
    """The first few of each side, with their values on the leaves that count most."""
    is_number, values = why.probabilities.empty, _leading_values(why)
    targets, shares = why.neighbours["target"].tolist(), why.neighbours["share"].to_numpy()
    distances = aligned(why.neighbours["distance"].tolist())
    kind, what = why.neighbours.index.name, "target" if is_number else "class"
    table = [list(map(plain, [kind, what, "distance", "share", *values.columns]))]
    names = list(map(str, values.index))
    if why.ids and list(why.ids) != values.index.tolist():
        table[0][0] += ": id"
        names = [f"{name}: {plain(each)}" for name, each in zip(names, why.ids, strict=True)]
    is_far = why.neighbours["side"].to_numpy() == "far"
    for side in np.flatnonzero(~is_far), np.flatnonzero(is_far):
        count = _shown(len(side), _MOST_NEIGHBOURS)
        for at in side[:count]:
            target = number(targets[at]) if is_number else plain(targets[at])
            own = [_value(why, leaf, values.iloc[at, c]) for c, leaf in enumerate(values.columns)]
            table.append([names[at], target, distances[at], percent(shares[at]), *own])
        if (rest := side[count:]).size:
            line = [f"({rest.size} more)", "", "", percent(shares[rest].sum())]
            table.append(line + [""] * values.shape[1])
    return table
