"""`evoknn fit`: evolve on three quarters of a table, and report on the rest."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ..common import check_integer
from ..data.row_labels import as_groups
from ..data.tables import Table, is_numeric
from ..estimators import PrototypeClassifier
from ..estimators.base import Estimator, attach
from ..evolution.budget import on_ctrl_c
from ..storage import save
from .arguments import check_output, prepare_folder
from .faults import noting, putting_off_faults
from .methods import choose_model
from .reading import read_test_table, read_training_table
from .scores import print_scores, scorecard
from .show import print_formulas, print_importances, write_pictures
from .splitting import Split, given_split, spelled_out, split_off, take, with_subjects
from .use import check_use

# Under --max-time a report may measure about so many distances for each second allowed.
_PAIRS_A_SECOND, _LEAST_SECONDS = 5e7, 5
_IMPORTANCE_ROWS = 1000  # that are predicted for each feature
_LEAST_SCORED = 2000


def fit(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    if arguments.test and arguments.time:
        raise ValueError("--time and --test both choose the rows to score on: give one of them.")
    inputs = [arguments.data, *[arguments.test] * bool(arguments.test)]
    if arguments.pictures:
        prepare_folder(arguments.pictures)
    if arguments.out:
        check_output(arguments.out, *inputs)
    if arguments.report:
        check_output(arguments.report, *inputs, flag="--report")
        if arguments.out and arguments.out.resolve() == arguments.report.resolve():
            raise ValueError(f"--out and --report are both {arguments.out}: give two names.")
    writes_files = bool(arguments.out or arguments.pictures or arguments.report)
    with putting_off_faults(of_streams_too=writes_files) as faults:
        _fit(arguments, faults)


def _fit(arguments: Namespace, faults: list[BaseException]) -> None:
    table = read_training_table(arguments)
    check_use(arguments, table)
    if arguments.test:
        table = with_subjects(table, arguments)
        split = given_split(table, read_test_table(arguments, table), arguments)
    else:
        split = split_off(table, arguments)
    method, model = choose_model(arguments, table)
    print(split.summary, flush=True)
    train = split.train
    with noting(faults):  # Ctrl-C or a dead worker may leave a model
        model.fit(train.X, train.y, groups=train.groups, sample_weight=train.weights)
    with on_ctrl_c(lambda: faults.append(KeyboardInterrupt())):
        if not hasattr(model, "model_"):
            return
        earlier = len(faults)
        with noting(faults):
            print_formulas(model)
        if arguments.out:
            with noting(faults):
                _save(arguments, model, split)
    is_cut_short = any(not isinstance(fault, OSError) for fault in faults[:earlier])
    for report in _reports(arguments, model, method, split, is_cut_short):
        if any(isinstance(fault, KeyboardInterrupt) for fault in faults[earlier:]):
            return
        with noting(faults):
            report()


def _announce(arguments: Namespace, stage: str) -> None:
    print(end="", flush=True)  # what is known so far must not wait for a slow stage
    if not arguments.quiet:
        print(f"{stage}...", file=sys.stderr)


def _save(arguments: Namespace, model: Estimator, split: Split) -> None:
    _announce(arguments, "saving the model")
    if isinstance(model, PrototypeClassifier):
        whole, holds = model, "the model above, and none of the table's rows"
    else:
        whole, holds = _with_held_out_rows(model, split)
    try:
        save(whole, arguments.out)
    except OSError as error:
        raise OSError(f"Could not save {arguments.out}: {error.strerror or error}.") from error
    print(f"\nSaved {arguments.out}, which holds {holds}", flush=True)


def _with_held_out_rows(model: Any, split: Split) -> tuple[Estimator, str]:
    """The model with the held-out rows as neighbours too, and what it then holds."""
    train, others = split.train, split.others
    holds = f"all {len(train.X.index.union(others.X.index).unique())} rows"
    # A class may have come only after training's time, and the scores would say nothing of it.
    if not is_numeric(train.y) and (is_new := ~others.y.isin(train.y).to_numpy()).any():
        holds += f" but the {is_new.sum()} of classes that training lacked,"
        others = take(others, ~is_new)
    whole, parts = model, [train]
    try:
        if not others.y.empty:
            whole = model.add_rows(others.X, others.y, others.weights, groups=others.groups)
            parts.append(others)
    except Exception as error:
        warnings.warn(f"The held-out rows could not join the model: {error}", stacklevel=1)
        holds = "only the training rows"
    return _as_in_the_file(whole, parts), f"{holds} as neighbours"


def _as_in_the_file(model: Any, parts: list[Table]) -> Estimator:
    """A model of these parts of a table, whose rows have the file's positions, ids and groups."""
    names, labels = pd.concat([part.names for part in parts]), model.row_labels_
    own = (column for _, column in names.items() if column.notna().all())
    ids = next((c for c in own if c.nunique() == names.index.nunique()), names.index)
    labels = replace(labels, ids=pd.Index(ids))
    if labels.groups is not None and labels.groups.name in names:  # the split only numbers them
        labels = replace(labels, groups=as_groups(names[labels.groups.name], len(names)))
    named = copy(model)
    named.row_labels_, data = labels, replace(model.model_.data, given_at=names.index.to_numpy())
    if hasattr(model, "explain"):
        attach(named, replace(model.model_, data=data))
    return named  # type: ignore[no-any-return]


def _reports(
    arguments: Namespace, model: Estimator, method: str, split: Split, is_cut_short: bool
) -> list[Callable[[], None]]:
    """The slower steps after a fit. Under --max-time, a large table gets less of them."""
    train, test = split.train, split.test
    seconds = np.inf if arguments.max_time is None else max(arguments.max_time, _LEAST_SECONDS)
    rows, width = len(train.X), model.n_features_in_
    distances = np.count_nonzero(model.weights_) if method == "forest" else 1
    affordable_rows = _PAIRS_A_SECOND * seconds / (rows * distances + width)
    with_importances = _IMPORTANCE_ROWS * width <= affordable_rows
    count = int(min(len(test.y), max(affordable_rows, _LEAST_SCORED)))
    drawn = np.random.default_rng(arguments.seed).permutation(len(test.y))[:count]
    scored = take(test, np.sort(drawn))
    card = cache(partial(scorecard, model, train, scored, split.independent))

    def importances() -> None:
        if with_importances:
            _announce(arguments, f"measuring the importance of {width} features")
            print_importances(model)
        else:
            print("\nImportances are skipped, to keep to --max-time: evoknn show measures them")

    def scores() -> None:
        _announce(arguments, f"scoring {count} held-out rows")
        print_scores(model, method, train, card())
        if arguments.threshold:
            print("These scores are for the most probable class; the page's follow --threshold.")
        if count < len(test.y):
            print(f"To keep to --max-time, only {count} of the held-out rows were scored.")

    def pictures() -> None:
        _announce(arguments, "drawing the pictures")
        held_out = spelled_out(scored)
        write_pictures(model, arguments.pictures, arguments.format, held_out, with_importances)

    def page() -> None:
        from .page import write_page  # matplotlib is slow to load

        _announce(arguments, "writing the page")
        write_page(arguments, model, split, card(), is_cut_short)

    return (
        [importances] * (method not in ("composite", "prototypes"))
        + [scores]
        + [page] * bool(arguments.report)
        + [pictures] * bool(arguments.pictures)
    )
