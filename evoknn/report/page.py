"""A model as one page of HTML, which needs no other file, no script and no network.

This gathers the facts, and `page.html.jinja` has the words and the layout.
"""

import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.encoding import Encoding
from ..distance import operators as means
from ..distance.model import DistanceModel
from ..expression import features
from ..expression.grammar import format_tree
from ..expression.nodes import Call
from ..expression.trees import Nodes
from ..prototypes.model import LEAST_PEOPLE, PrototypeModel
from ..version import __version__
from .curves import plot_reliability
from .glossary import array_meanings, column_meanings, own_differences
from .scores import own_scores
from .signals import SignalPage
from .style import colour, needing
from .threshold import Threshold, unwrapped
from .typesetting import MathML
from .units import Units, checked_units, heading, units_in_words
from .words import leaves_in_words

# The operators whose names do not say all.
_MEANINGS = {
    means.RMS: "rms is the square root of the mean square.",
    means.HARMONIC: "harmonic is the harmonic mean, which is 0 if any term is.",
    means.GEOMETRIC: "geometric is the geometric mean.",
    means.NOT: "not(x) is 1 / (1 + x).",
    features.DIVIDE: "A divisor of 0 counts as 1.",
    features.POWER: "Any power of 0 is 0, and a fractional power ignores its base's sign.",
    features.LOG: "log is the natural logarithm, and counts all below 1e-300 as 1e-300.",
    features.SQRT: "The square root of a negative number is 0.",
}
_TABLE_WIDTH = 105  # characters that fit across a sheet of paper
_BINS = 10
_CANDIDATES = 10  # held-out rows among which to find one that has its signals

_TEMPLATES = Environment(
    loader=PackageLoader("evoknn.report", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["mathml"] = lambda tree: MathML().formula(tree)
_TEMPLATES.filters["as_text"] = format_tree

Cells = Sequence[str | None]  # None is a missing value


@dataclass(frozen=True)
class Evidence:
    """What a page tells about a model, beyond the model itself."""

    title: str
    scores: Mapping[str, Mapping[str, str]]  # by model, ours first, and then by score
    remarks: Sequence[str]  # on the scores
    held_out: "tuple[pd.DataFrame, pd.Series[Any]]"  # shown: summaries, and one row's signals
    making: Mapping[str, str]
    command: str


def to_html(
    model: Any, X: Any, y: Any, *, units: Units | None = None, title: str = "A model"
) -> str:
    """Write a model and its scores as one printable page, as `evoknn fit --report` does.

    Parameters
    ----------
    model : estimator
        A fitted model. It may be within scikit-learn's `FixedThresholdClassifier` or
        `TunedThresholdClassifierCV`, and the page then predicts and scores by that threshold.
    X : array or DataFrame
        Rows to score it on, which played no part in learning it or in choosing its threshold.
    y : array
        Their targets.
    units : dict, default=None
        The units of columns, by name. A name such as "bilirubin (mg/dl)" needs no entry.
    title : str, default="A model"
        The page's heading.

    Returns
    -------
    str

    Examples
    --------
    >>> from evoknn import PrototypeClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> model = PrototypeClassifier(prototypes=1, random_state=0).fit(X[::2], y[::2])
    >>> "To predict a row" in report.to_html(model, X[1::2], y[1::2])
    True
    """
    estimator, threshold = unwrapped(model)
    needing(estimator, "score", "score on single rows, and so no page")
    if np.shape(y) != (len(X),):
        raise ValueError(f"y must have one value for each of {len(X)} rows, not {np.shape(y)}.")
    y = pd.Series(np.asarray(y))
    making = {
        "Learned": f"{type(estimator).__name__}.",
        "Tested": f"{len(y)} rows, which were given as held out.",
        "Software": f"evoknn {__version__}",
    }
    if hasattr(model, "best_threshold_"):
        making["Threshold"] = "Tuned by scikit-learn's TunedThresholdClassifierCV."
    scores = {"this model": own_scores(estimator, threshold, X, y)}
    return to_page(model, Evidence(title, scores, [], (X, y), making, ""), units)


def to_page(source: Any, evidence: Evidence, units: Units | None = None) -> str:
    estimator, threshold = unwrapped(source)
    model, scores = estimator.model_, evidence.scores
    units = checked_units(units, estimator.encoding_) if units else {}
    is_whole = isinstance(model, PrototypeModel)
    names = next(iter(scores.values()))
    return _TEMPLATES.get_template("page.html.jinja").render(
        _prototype_facts(model, units, threshold) if is_whole else _other_facts(estimator),
        estimator=estimator,
        evidence=evidence,
        is_whole=is_whole,
        threshold=threshold,
        units=units_in_words(units),
        in_words=partial(_in_words, estimator, units),
        scores=[
            ["", *scores],
            *zip(names, *(own.values() for own in scores.values()), strict=True),
        ],
        reliability=_reliability(estimator, threshold, *evidence.held_out),
        signals=_signals(estimator, evidence.held_out[0]),
    )


def _in_words(estimator: Any, units: Units, tree: Nodes) -> list[str]:
    """Not for the parts of a larger model, whose formulas may read ranks or axes."""
    if not isinstance(model := estimator.model_, PrototypeModel | DistanceModel):
        return []
    return leaves_in_words(tree, model, estimator.encoding_, units)


def _prototype_facts(
    model: PrototypeModel, units: Units, threshold: Threshold | None
) -> dict[str, Any]:
    shown = threshold.positive if threshold else -1
    encoding, named, first = model.encoding, features.columns_of(model.tree), model.references[:1]
    return {
        "model": model,
        "count": len(model.rows),
        "tables": list(_prototype_tables(model, units)),
        "least_people": LEAST_PEOPLE,
        "has_numbers": bool(set(model.columns) - set(encoding.categories)),
        "times": [encoding.names[p] for p in model.columns if p in encoding.times],
        "categories": [encoding.names[p] for p in encoding.categories if p in named],
        "misleading": list(_misleading_indicators(encoding)),
        "kinds": list(column_meanings([model.tree], encoding)),
        "meanings": _meanings([model.tree]),
        "check": {
            "distance": model.to_prototypes(first)[0, -1],
            "probability": model.predict(first, None)[0, shown],
            "label": str(model.data.labels[shown]),
        },
    }


def _other_facts(estimator: Any) -> dict[str, Any]:
    model, panels = estimator.model_, estimator.model_.panels()
    if hasattr(estimator, "components_"):
        return {
            "panels": panels,
            "components": {n: str(c) for n, c in estimator.components_.items() if n in model.used},
            "is_swept": any(each.curve == "thresholds" for each in model.combiners.values()),
        }
    trees = [panel.tree for panel in panels]
    return {
        "panels": panels,
        "kinds": [*column_meanings(trees, estimator.encoding_), *own_differences(trees, estimator)],
        "meanings": _meanings(trees),
        "has_plain_leaves": len(estimator.encoding_.leaves) < len(estimator.encoding_.names),
        "kernel_share": sum(getattr(estimator, "kernel_weights_", ())),
    }


def _meanings(trees: Sequence[Nodes]) -> list[str]:
    used = {node.operator for tree in trees for node in tree if isinstance(node, Call)}
    meanings = [meaning for operator, meaning in _MEANINGS.items() if operator in used]
    return meanings + array_meanings(trees)


def _exact(value: Any) -> str | None:
    """A number with all its digits, a category or a label; or None if it is missing."""
    if pd.isna(value):
        return None
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _prototype_tables(model: PrototypeModel, units: Units) -> Iterator[list[Cells]]:
    """The lines of one table, or of several if its columns would not fit across the paper."""
    table, fills = model.table(), model.fills[model.columns].tolist()
    table.isetitem(1, model.supports.round(1))
    numbers = ["prototype", *map(str, range(1, len(table) + 1)), "if missing"]
    last = ["", "", "", *(_exact(fill) or "" for fill in fills)]
    columns = (heading(model.encoding.names[p], units) for p in model.columns)
    names = ["class", "support", "strength", *columns]
    parts: list[list[Cells]] = [[numbers]]
    width = len(numbers[-1])
    for name, (_, values), fill in zip(names, table.items(), last, strict=True):
        cells = [*map(_exact, values), fill]
        needed = 2 + max(len("missing" if c is None else c) for c in [*name.split(), *cells])
        if width + needed > _TABLE_WIDTH and len(parts[-1]) > 1:
            parts, width = [*parts, [numbers]], len(numbers[-1])
        parts[-1].append([name, *cells])
        width += needed
    for part in parts:
        lines: list[Cells] = list(zip(*part, strict=True))
        yield lines if any(lines[-1][1:]) else lines[:-1]


def _misleading_indicators(encoding: Encoding) -> Iterator[Cells]:
    """The name, column and category of each indicator that "column=category" does not explain."""
    for name, (place, code) in encoding.indicators.items():
        category = _exact(encoding.categories[place][code])
        if name != encoding.describe(place, code) or category == "?":
            yield name, encoding.names[place], category


def _signals(estimator: Any, X: pd.DataFrame) -> str | None:
    """An SVG picture in base 64 of the first held-out row that has its signals, if any has."""
    if hasattr(estimator, "explain") and estimator.encoding_.signals:
        for at in range(min(len(X), _CANDIDATES)):
            if not (why := estimator.explain(X[at : at + 1])).signals:
                break
            if all(seen.row is not None for seen in why.signals):
                return _as_svg(SignalPage(why).figure())
    return None


def _reliability(
    estimator: Any, threshold: Threshold | None, X: pd.DataFrame, y: "pd.Series[Any]"
) -> str | None:
    """An SVG picture in base 64, or None if no held-out row is of a known class."""
    figure = Figure((5.2, 2.4), layout="constrained")
    if not hasattr(estimator, "classes_"):
        _plot_means(estimator.predict(X), y.to_numpy(float), figure.subplots())
    elif y.isin(estimator.classes_).any():
        shown, ax = estimator, figure.subplots()
        if threshold:
            order = [threshold.negative, threshold.positive]  # the second is drawn
            shown = SimpleNamespace(
                classes_=estimator.classes_[order],
                predict_proba=lambda X: estimator.predict_proba(X)[:, order],
            )
            ax.axvline(threshold.least, color="0.3", lw=0.8, ls=":")
        plot_reliability({"this model": shown}, X, y, ax)
    else:
        return None
    return _as_svg(figure)


def _as_svg(figure: Figure) -> str:
    drawing = BytesIO()
    # With a fixed salt and no date, the same run gives the same page.
    settings = matplotlib.rc_context({"svg.hashsalt": "evoknn", "svg.fonttype": "none"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return b64encode(drawing.getvalue()).decode()


def _plot_means(predicted: Any, observed: Any, ax: Axes) -> None:
    """Means of groups of rows, since a dot for each row would publish its target."""
    groups = np.array_split(np.argsort(predicted), np.clip(len(predicted) // 5, 1, _BINS))
    dots = [[values[rows].mean() for rows in groups] for values in (predicted, observed)]
    ax.plot(*dots, "o-", color=colour(0), lw=0.8)
    ax.axline((dots[0][0], dots[0][0]), slope=1, color="0.6", lw=0.8, ls="--", zorder=0)
    ax.set(xlabel="mean prediction", ylabel="mean observed value")
