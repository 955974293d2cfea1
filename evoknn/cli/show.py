"""`evoknn show`: print a saved model, and perhaps draw it."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..columns import Cycle, Place
from ..common import listing
from ..data.encoding import Encoding
from ..estimators import CompositeClassifier, DistanceTreeClassifier, PrototypeClassifier
from ..expression.grammar import format_tree
from ..files import write_atomically
from ..storage import load
from .arguments import prepare_folder


def show(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.pictures:
        prepare_folder(arguments.pictures)
    classes = getattr(model, "classes_", None)
    target = (
        "numbers"
        if classes is None
        else f"{len(classes)} classes: {listing(class_labels(model), 30)}"
    )
    k = f" with {rule}" if (rule := rule_text(model)) else ""
    rows = len(model.model_.data) or "no"
    print(f"{type(model).__name__}{k}, holding {rows} rows; predicts {target}")
    names = model.encoding_.names
    print_columns(names, [names[place] for place in model.encoding_.categories], model.encoding_)
    print_formulas(model)
    print_importances(model)
    if hasattr(model, "front_"):
        print_front(model)
    if arguments.pictures:
        write_pictures(model, arguments.pictures, arguments.format)


_MOST_FEATURES, _MOST_NAMES = 10, 30
_HOW_TO_PREDICT = """
In the distance, a column or a [feature] stands for its difference between a row and a prototype.
Categories differ by 0 or 1, "column=category" is 1 or 0, and rms is the root of the mean square.
Each prototype pulls with strength * exp(-distance).
A class's probability is its prototypes' share of the total pull."""


def rule_text(model: Any) -> str:
    """The setting that tells how a single distance is read; nothing for any other model."""
    if hasattr(model, "width_"):
        return f"kernel width {model.width_:.3g}"
    return f"k={model.k_}" if hasattr(model, "k_") else ""


def class_labels(model: Any) -> list[Any]:
    """The classes, with dates and times as a table would show them."""
    labels = pd.Index(model.classes_)
    is_time = labels.inferred_type.startswith(("date", "time", "period"))
    return list((labels.astype(str) if is_time else labels).tolist())


def print_formulas(model: Any) -> None:
    if hasattr(model, "axes_"):
        print(f"\nA forest of {len(model.weights_)} distances, {(model.weights_ > 0).sum()} in use")
    for panel in model.model_.panels():
        print(f"\n{panel.title}\n  {format_tree(panel.tree)}")
        if panel.footnote:
            print(f"  {panel.footnote}")
    if isinstance(model, CompositeClassifier):
        _print_components(model)
    if isinstance(model, PrototypeClassifier):
        _print_prototypes(model)


def print_importances(model: Any) -> None:
    if hasattr(model, "feature_importances_"):
        shares = pd.Series(model.feature_importances_, model.encoding_.names).nlargest(
            _MOST_FEATURES
        )
        print("\nMost important features")
        for name, share in shares[shares >= 0.005].items():
            print(f"  {share:4.0%}  {name}")


def print_front(model: DistanceTreeClassifier) -> None:
    rule = ", by neighbours" * hasattr(model, "width_")
    print(f"\nThe best cross-validated score at each size{rule}\n    size   score   k")
    for size, score, k, formulas in model.front_.itertuples(index=False):
        print(f"  {size:6}{score:8.4f}{k:4}" + "  this model" * (formulas == model.formulas_))


def _print_components(model: CompositeClassifier) -> None:
    print("\nComponents")
    for name, component in model.components_.items():
        if name in model.model_.used:
            print(f"  {name}: {component}")


def _print_prototypes(model: PrototypeClassifier) -> None:
    """Every digit is shown, so that a reader can work out each prediction."""
    table, fills = model.prototypes_.astype(object), model.fill_values_.items()
    table.isetitem(0, pd.Index(class_labels(model), dtype=object)[model.model_.codes].to_numpy())
    names = [name if name.isidentifier() else repr(name) for name in table.columns]
    lines = [names, *(list(map(_exactly, row)) for row in table.to_numpy().tolist())]
    widths = [2 + max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\nPrototypes", *("".join(map(str.rjust, line, widths)) for line in lines), sep="\n")
    print(_HOW_TO_PREDICT)
    if fills:
        print("A missing number is taken for", ", ".join(f"{n!r} {_exactly(v)}" for n, v in fills))
    encoding = model.encoding_
    if times := [encoding.names[p] for p in model.model_.columns if p in encoding.times]:
        print(f"Give {listing(times, _MOST_NAMES)} in days, with dates counted from 1970-01-01.")
    if caution := model.model_.caution:
        print(caution)


def _exactly(value: Any) -> str:
    return "missing" if pd.isna(value) else repr(value).removesuffix(".0")


def print_columns(
    names: Sequence[str], categorical: Sequence[str], encoding: Encoding | None
) -> None:
    gathered = encoding.gathering.columns if encoding else {}
    numeric = [name for name in names if name not in categorical and name not in gathered]
    for kind, found in ("numeric", numeric), ("categorical", categorical):
        if found:
            print(f"  {len(found)} {kind}: {listing(found, _MOST_NAMES)}")
    if encoding:
        _print_gathered(encoding)


def _print_gathered(encoding: Encoding) -> None:
    """A line for each kind and size. A pattern's first and last columns show what it took in."""
    sizes = {}
    for column in encoding.arrays.values():
        lengths = sorted(map(len, column.arrays.kept.values()))
        span = " to ".join(map(str, dict.fromkeys([lengths[0], lengths[-1]])))
        sizes[column.name] = f" of {span} {column.kind.unit}"
    alike = defaultdict(list)
    for name, (kind, sources) in encoding.gathering.columns.items():
        size = f" of period {kind.period:g}" if isinstance(kind, Cycle) else sizes.get(name, "")
        origin = " and ".join(map(repr, sources))
        origin = origin if len(sources) <= 2 else f"{sources[0]!r} to {sources[-1]!r}"
        origin = f", from {origin}" * (sources != [name])
        alike[type(kind).__name__.lower(), size * (not isinstance(kind, Place)), origin].append(
            name
        )
    for (word, size, origin), found in alike.items():
        plural = "s" * (len(found) > 1)
        print(f"  {len(found)} {word}{plural}{size}: {listing(found, _MOST_NAMES)}{origin}")


def write_pictures(
    model: Any,
    folder: Path,
    suffix: str,
    held_out: "tuple[pd.DataFrame, pd.Series[Any]] | None" = None,
    with_importances: bool = True,
) -> None:
    """All that this kind of model has. ROC and reliability curves need held-out rows."""
    import matplotlib.pyplot as plt  # slow to load, and most commands draw nothing

    from .. import report
    from ..report.style import NothingToDraw

    plt.switch_backend("agg")
    plots: dict[str, Callable[[Any], Any]] = {
        "trees": report.plot_trees,
        "history": report.plot_history,
        "front": report.plot_front,
    }
    if with_importances:  # they also choose the two features of the regions
        plots["importances"] = report.plot_importances
        plots["decision_regions"] = report.plot_decision_regions
    if held_out is not None:
        for name, curve in ("roc", report.plot_roc), ("reliability", report.plot_reliability):
            plots[name] = partial(curve, X=held_out[0], y=held_out[1])
    written = []
    for name, plot in plots.items():
        try:
            figure = plot(model).figure
        except NothingToDraw:
            continue
        written.append(f"{name}.{suffix}")
        try:
            figure.savefig(folder / written[-1], dpi=130)
        except OSError as error:  # a full disk names no file
            raise OSError(error.errno, error.strerror, str(folder / written[-1])) from error
        finally:
            plt.close(figure)
    for name, export in ("trees.dot", report.to_dot), ("formulas.tex", report.to_latex):
        write_atomically(folder / name, export(model))
        written.append(name)
    print(f"\nWrote to {folder}: {', '.join(written)}")
