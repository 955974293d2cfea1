"""`evoknn fit --report`: gather what the page tells of a run, and write it."""

import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..comparison.methods import PLAIN_K, methods_for, plain_linear
from ..data.encoding import Encoding
from ..data.frames import Reading
from ..data.tables import Table, is_numeric
from ..files import write_atomically
from ..report.page import Evidence, to_page
from ..report.scores import scores_at
from ..report.threshold import unwrapped
from ..version import __version__
from .arguments import parser
from .scores import Scorecard, held_out_scores
from .splitting import Split, spelled_out
from .use import units_of, with_threshold

# These do not shape the model, and some would publish the user's folders.
_INCIDENTAL = "data", "out", "report", "pictures", "format", "checkpoint", "jobs", "quiet"
_MOST_CLASSES = 30


def write_page(
    arguments: Namespace, model: Any, split: Split, card: Scorecard, is_cut_short: bool
) -> None:
    train, test = split.train, card.test
    linear = plain_linear(train.y).fit(train.X, train.y)
    scores = {
        "this model": card.ours,
        "plain kNN": card.plain,
        f"{'ridge' if is_numeric(train.y) else 'logistic'} regression": held_out_scores(
            linear, test
        ),
    }
    source = with_threshold(model, arguments)
    if threshold := unwrapped(source)[1]:
        plain = methods_for(train.y)["knn"](0, len(train.y)).fit(train.X, train.y)
        for name, each in zip(scores, (model, plain, linear), strict=True):
            decided = scores_at(threshold, each, test.X, test.y, test.weights)
            scores[name] = decided | {score: scores[name][score] for score in ("AUC", "log loss")}
    evidence = Evidence(
        f"A model of {train.y.name} in {Path(arguments.data).name}",
        scores,
        list(_remarks(arguments, split, card, model.encoding_)),
        spelled_out(test),
        _making(arguments, model, split, is_cut_short),
        shlex.join(["evoknn", "fit", Path(arguments.data).name, *_flags(arguments)]),
    )
    units = units_of(arguments, model.encoding_.names)
    write_atomically(arguments.report, to_page(source, evidence, units))
    print(f"\nWrote {arguments.report}")


def _remarks(
    arguments: Namespace, split: Split, card: Scorecard, encoding: Encoding
) -> Iterator[str]:
    if arguments.threshold:  # the card's interval is for the most probable class
        yield "Each model predicts by the same threshold."
    elif card.uncertainty:
        yield card.uncertainty.replace("model's", f"model's {next(iter(card.ours))}")
    yield (
        f"The rivals are not tuned: kNN has k = {min(PLAIN_K, len(split.train.y))}, and both see "
        "the same training rows, standardised, with one-hot categories and means for missing "
        "numbers."
    )
    if encoding.gathering.columns:
        yield "To them, a signal, place, cycle or vector is only its numbers, each in a column."
    if "-" in card.ours.values():
        yield "A dash marks a score for which too few rows or classes are held out."
    if split.train.weights is not None:
        yield "The scores are weighted, but the rivals learn without the weights."
    if arguments.balanced:
        yield "Only this model learned as if the classes were equally common."
    if len(card.test.y) < len(split.test.y):
        yield f"To save time, only {len(card.test.y)} of the held-out rows were scored."


def _making(arguments: Namespace, model: Any, split: Split, is_cut_short: bool) -> dict[str, str]:
    train, groups = split.train, split.train.groups
    learned = f"{type(model).__name__}, with seed {arguments.seed}, on {_rows(train)}"
    if groups is not None:
        learned += f", in {groups.nunique()} groups by {groups.name}"
    if is_cut_short:
        learned += ". The search was cut short"
    elif arguments.max_time is not None:
        learned += ". The search had a time limit, so a repeat may find another model"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("deap", "numpy", "scikit-learn"))
    return {
        "Data": _columns(train, model.encoding_),
        "Learned": f"{learned}.",
        "Tested": f"{split.summary}. They played no part in learning.",
        "Software": f"evoknn {__version__}, {libraries}",
    }


def _columns(table: Table, encoding: Encoding) -> str:
    X = table.X
    dates = (f" We read the dates in {name!r} as days since 1970." for name in Reading.of(X).dates)
    categories, missing = X.select_dtypes("category").shape[1], X.isna().to_numpy().mean()
    gaps = f"{100 * missing:.2g}% of the values are" if missing else "No value is"
    gathered = encoding.gathering.columns.values()
    others = Counter(f"{type(kind).__name__.lower()}s" for kind, _ in gathered)
    numbers = len(encoding.names) - categories - others.total()
    *firsts, last = (
        f"{count} of {kind}"
        for kind, count in {"numbers": numbers, "categories": categories, **others}.items()
        if count
    )
    kinds = f"{', '.join(firsts)} and {last}" if firsts else last
    return f"Columns: {kinds}. {gaps} missing in training.{''.join(dates)}"


def _rows(table: Table) -> str:
    rows = f"{len(table.y)} {'rows' if table.weights is None else 'weighted rows'}"
    if is_numeric(table.y) or len(counts := table.y.value_counts()) > _MOST_CLASSES:
        return rows
    return f"{rows} ({', '.join(f'{label}: {count}' for label, count in counts.items())})"


def _flags(arguments: Namespace) -> Iterator[str]:
    """The flags that repeat the run."""
    usual = vars(parser().parse_args(["fit", "DATA"]))
    for name, value in vars(arguments).items():
        if name in _INCIDENTAL or value == usual[name]:
            continue
        value = Path(value).name if name == "test" else value
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
            continue
        words = list(map(str, value if isinstance(value, list) else [value]))
        if any(word.startswith("-") for word in words):  # apart, it would be taken for a flag
            yield from (f"--{flag}={word}" for word in words)
        else:
            yield from (f"--{flag}", *words)
