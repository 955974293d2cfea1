"""A model as one page of HTML, which needs no other file, no script and no network."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.encoding import Encoding
from ..distance import operators as means
from ..expression import features
from ..expression.grammar import format_tree
from ..expression.nodes import Call
from ..expression.trees import Nodes
from ..prototypes.model import LEAST_PEOPLE, PrototypeModel
from .curves import plot_reliability
from .style import colour
from .typesetting import MathML

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:"/>
<style>
@page { margin: 13mm 15mm }
body { font: 16px/1.3 Cambria, "Times New Roman", serif; color: #111; background: white;
       max-width: 52em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.5em; margin: 0 }
h2 { font-size: 1.1em; margin: 1.1em 0 0.3em; break-after: avoid }
p, ol, dl, figure { margin: 0.35em 0 }
ol { padding-left: 1.4em }
code { font-size: 0.85em; white-space: pre-wrap }
code span { display: inline-block }
table { border-collapse: collapse; border-block: 1.5px solid; margin: 0.5em 0 }
thead { border-bottom: 1px solid }
th, td { padding: 0.1em 0.5em; text-align: right; vertical-align: top; white-space: pre-wrap }
thead th { vertical-align: bottom }
tbody th { font-weight: normal; white-space: pre }
th:first-child { text-align: left }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 0 1em }
dt { font-weight: bold }
dd { margin: 0 }
math { margin: 0.25em 0; font-family: "Cambria Math", "STIX Two Math", "Latin Modern Math",
       "DejaVu Math TeX Gyre", math }
mtext { font: italic 1em Cambria, "Times New Roman", "DejaVu Serif", serif }
img { width: 100% }
tr, dl, .formula, .beside { break-inside: avoid }
.formula { margin: 0.4em 1.5em; font-size: 1.05em }
.note, figcaption { font-size: 0.88em; color: #444 }
.beside { display: flex; flex-wrap: wrap; gap: 0 2em }
.beside > .table { flex: 1 1 min-content; min-width: 0 }
.beside > figure { flex: 2 1 18em; max-width: 28em }
@media screen { .formula, .table { overflow: auto hidden } }
@media print { body { font-size: 9.5pt; max-width: none; margin: 0; padding: 0 } }
</style>
"""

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
_TABLE_WIDTH = 95  # characters that fit across a sheet of paper
_BINS = 10


@dataclass(frozen=True)
class Evidence:
    """What a page tells about a model, beyond the model itself."""

    title: str
    scores: Mapping[str, Mapping[str, str]]  # by model, ours first, and then by score
    remarks: Sequence[str]  # on the scores
    held_out: "tuple[pd.DataFrame, pd.Series[Any]]"  # only summaries of these are shown
    making: Mapping[str, str]
    command: str


def to_page(estimator: Any, evidence: Evidence) -> str:
    model = estimator.model_
    is_whole = isinstance(model, PrototypeModel)
    blocks = [
        _tag("h1", evidence.title),
        *(_prototype_model(model) if is_whole else _other_model(estimator)),
        _tag("h2", "Scores on held-out rows"),
        _tag("div", _scores(evidence), _reliability(estimator, *evidence.held_out), kind="beside"),
        _tag("p", " ".join(evidence.remarks), kind="note"),
        _tag("h2", "How the model was made"),
        _facts({**evidence.making, "Command": _code(evidence.command)}),
    ]
    body = "\n".join(blocks)
    return f"{_HEAD}{_tag('title', evidence.title)}\n</head>\n<body>\n{body}\n</body>\n</html>\n"


class _Html(str):
    """Finished markup. Any other text is escaped as it enters a tag."""


def _joined(parts: Iterable[str]) -> _Html:
    return _Html("".join(part if isinstance(part, _Html) else escape(part) for part in parts))


def _tag(name: str, *parts: str, kind: str = "") -> _Html:
    opening = f'{name} class="{kind}"' if kind else name
    return _Html(f"<{opening}>{_joined(parts)}</{name}>")


def _code(text: str) -> _Html:
    """Its words stay whole, or a line could end at the hyphen of a flag or an exponent."""
    return _tag("code", _Html(" ".join(_tag("span", word) for word in text.split(" "))))


def _listed(names: Iterable[str]) -> _Html:
    return _Html(", ".join(_tag("i", name) for name in names))


def _table(columns: Sequence[Sequence[str]]) -> _Html:
    """Each column starts with its heading."""
    headings, *lines = zip(*columns, strict=True)
    head = _tag("tr", *(_tag("th", heading) for heading in headings))
    body = (_tag("tr", _tag("th", name), *(_tag("td", c) for c in cells)) for name, *cells in lines)
    return _tag("div", _tag("table", _tag("thead", head), _tag("tbody", *body)), kind="table")


def _facts(facts: Mapping[str, str]) -> _Html:
    return _tag("dl", *(_joined([_tag("dt", k), _tag("dd", v)]) for k, v in facts.items()))


def _formula(tree: Nodes) -> Iterator[_Html]:
    yield _tag("div", _Html(MathML().formula(tree)), kind="formula")
    yield _tag("p", "As text: ", _code(format_tree(tree)), kind="note")


def _meanings(trees: Iterable[Nodes]) -> str:
    used = {node.operator for tree in trees for node in tree if isinstance(node, Call)}
    return "".join(f" {meaning}" for operator, meaning in _MEANINGS.items() if operator in used)


def _exact(value: Any) -> str:
    """A number with all its digits, a category or a label."""
    if pd.isna(value):
        return _tag("i", "missing")
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _prototype_model(model: PrototypeModel) -> Iterator[_Html]:
    yield _tag(
        "p",
        f"One distance and {len(model.rows)} typical cases, the prototypes, are the whole model. "
        "Its numbers are given in full, so this page is all that is needed to predict.",
    )
    yield _tag("h2", "The distance")
    yield from _formula(model.tree)
    yield _tag("h2", "The prototypes")
    yield from _prototype_tables(model)
    note = "Support is how many training rows a prototype stands for, counted with any row weights."
    privacy = model.caution or f"Each stands for at least {LEAST_PEOPLE} people."
    yield _tag("p", f"{note} {privacy}", kind="note")
    yield _tag("h2", "To predict a row")
    yield _tag("ol", *(_tag("li", step) for step in _steps(model)))


def _prototype_tables(model: PrototypeModel) -> Iterator[_Html]:
    """One table, or several if its columns would not fit across the paper."""
    table, fills = model.table(), model.fills[model.columns].tolist()
    table.isetitem(1, model.supports.round(1))
    numbers = ["prototype", *map(str, range(1, len(table) + 1)), "if missing"]
    last = ["", "", "", *("" if np.isnan(fill) else _exact(fill) for fill in fills)]
    names = ["class", "support", "strength", *(model.encoding.names[p] for p in model.columns)]
    parts, width = [[numbers]], len(numbers[-1])
    for name, (_, values), fill in zip(names, table.items(), last, strict=True):
        cells = list(map(_exact, values))
        needed = 2 + max(map(len, [*name.split(), *cells, fill]))
        if width + needed > _TABLE_WIDTH and len(parts[-1]) > 1:
            parts, width = [*parts, [numbers]], len(numbers[-1])
        parts[-1].append([name, *cells, fill])
        width += needed
    for columns in parts:
        has_fills = any(column[-1] for column in columns[1:])
        yield _table(columns if has_fills else [column[:-1] for column in columns])


def _steps(model: PrototypeModel) -> Iterator[_Html]:
    encoding = model.encoding
    named = features.columns_of(model.tree)
    categories = [encoding.names[p] for p in encoding.categories if p in named]
    times = [encoding.names[p] for p in model.columns if p in encoding.times]
    if set(model.columns) - set(encoding.categories):
        days = [" Give ", _listed(times), " in days, with dates counted from 1970-01-01."]
        yield _joined(["Replace a missing number by its entry “if missing”.", *days * bool(times)])
    rules = [
        "Measure the distance to each prototype. Δ is the absolute difference between the row and "
        "the prototype, in a column or in the expression in brackets."
    ]
    if categories:
        rules += (
            " For categories (",
            _listed(categories),
            ") it is 0 if they are the same, and else 1; a missing one is a category of its own.",
        )
    yield _joined([*rules, *_indicators(encoding), _meanings([model.tree])])
    yield _joined(
        [
            "Each prototype pulls with strength · exp(−distance). A class's probability is its "
            "prototypes' share of the total pull. Predict the most probable class, or the first "
            "of several."
        ]
    )
    first = model.references[:1]
    distance, proba = model.to_prototypes(first)[0, -1], model.predict(first, None)[0, -1]
    check = (
        f"As a check, a row equal to prototype 1 is {distance:.5g} from prototype "
        f"{len(model.rows)}, and has probability {proba:.4g} for "
    )
    yield _joined([check, _listed([str(model.data.labels[-1])]), "."])


def _indicators(encoding: Encoding) -> Iterator[str]:
    """One rule for them all, and a sentence for each whose name would mislead."""
    if encoding.indicators:
        yield " A name of the form column=category is 1 where the column has that category, and "
        yield "else 0; the category ? is a missing value."
    for name, (place, code) in encoding.indicators.items():
        column, category = encoding.names[place], _exact(encoding.categories[place][code])
        if name != encoding.describe(place, code) or category == "?":
            where = _tag("i", column), " is ", _tag("q", category)
            yield _tag("span", " But ", _tag("i", name), " is 1 where ", *where, ".", kind="but")


def _other_model(estimator: Any) -> Iterator[_Html]:
    model, panels = estimator.model_, estimator.model_.panels()
    is_composite = hasattr(estimator, "components_")
    if is_composite:
        how = "A formula combines the scores of several classifiers, the components."
    elif hasattr(estimator, "width_"):
        fading = f"exp(-distance / {estimator.width_:.3g})"
        how = f"Each training row adds its learned coefficient, times {fading}."
    elif hasattr(estimator, "k_"):
        how = f"A row is predicted from its nearest training rows (k = {estimator.k_})."
    else:
        how = "A row is predicted from its nearest training rows under each of several distances."
        if share := sum(getattr(estimator, "kernel_weights_", ())):
            how += f" Kernels on those distances make {share:.0%} of the prediction."
    yield _tag("p", how, " The model also needs its training rows, which are not on this page.")
    yield _tag("h2", "The formula" + "s" * (len(panels) > 1))
    for panel in panels:
        yield _tag("p", panel.title, f" ({panel.footnote})" * bool(panel.footnote), ":")
        yield from _formula(panel.tree)
    if is_composite:
        is_swept = any(combiner.curve == "thresholds" for combiner in model.combiners.values())
        written, threshold = ("name(T)", "T") if is_swept else ("A name", "of 0.5")
        yield _tag("p", f"{written} is that component's score minus the threshold {threshold}.")
        yield _facts({n: str(c) for n, c in estimator.components_.items() if n in model.used})
        return
    yield _tag(
        "p",
        "Δ is how two rows differ in a column, or in the expression in brackets: the absolute "
        "difference of numbers, or 0 for the same category and else 1.",
        _meanings(panel.tree for panel in panels),
    )


def _scores(evidence: Evidence) -> _Html:
    names = list(next(iter(evidence.scores.values())))
    columns = [[model, *scores.values()] for model, scores in evidence.scores.items()]
    return _table([["", *names], *columns])


def _reliability(estimator: Any, X: pd.DataFrame, y: "pd.Series[Any]") -> _Html:
    figure, drawing = Figure((5.2, 2.9), layout="constrained"), BytesIO()
    if hasattr(estimator, "classes_"):
        if not y.isin(estimator.classes_).any():
            return _tag("p", "No held-out row is of a class that the model knows.")
        plot_reliability({"this model": estimator}, X, y, figure.subplots())
        caption = "Reliability: a dot is a bin of predictions."
    else:
        _plot_means(estimator.predict(X), y.to_numpy(float), figure.subplots())
        caption = "Reliability: a dot is a group of rows with like predictions."
    # With a fixed salt and no date, the same run gives the same page.
    settings = matplotlib.rc_context({"svg.hashsalt": "evoknn", "svg.fonttype": "none"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"
    image = _Html(f'<img alt="What was observed, against what was predicted" src="{source}"/>')
    legend = _tag("figcaption", caption, " On the dashed line, they are right on average.")
    return _tag("figure", image, legend)


def _plot_means(predicted: Any, observed: Any, ax: Axes) -> None:
    """Means of groups of rows, since a dot for each row would publish its target."""
    groups = np.array_split(np.argsort(predicted), np.clip(len(predicted) // 5, 1, _BINS))
    dots = [[values[rows].mean() for rows in groups] for values in (predicted, observed)]
    ax.plot(*dots, "o-", color=colour(0), lw=0.8)
    ax.axline((dots[0][0], dots[0][0]), slope=1, color="0.6", lw=0.8, ls="--", zorder=0)
    ax.set(xlabel="mean prediction", ylabel="mean observed value")
