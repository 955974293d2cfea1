"""`evoknn fit`: evolve on three quarters of a table, and report on the rest."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ..common import check_integer, suggest
from ..data.tables import Table, is_numeric
from ..estimators import (
    CompositeClassifier,
    DistanceForestClassifier,
    DistanceForestRegressor,
    DistanceTreeClassifier,
    DistanceTreeRegressor,
    PrototypeClassifier,
    WeightedKNNClassifier,
)
from ..estimators.base import Estimator, add_rows
from ..evolution.budget import on_ctrl_c
from ..labels import with_class_weights
from ..storage import save
from .arguments import check_output, prepare_folder
from .reading import read_training_table
from .scores import print_scores, scorecard
from .show import print_formulas, print_importances, write_pictures
from .splitting import Split, counts_of, hold_out, spelled_out, take

_METHODS: dict[str, Callable[..., Estimator]] = {
    "tree": DistanceTreeClassifier,
    "gp": partial(DistanceTreeClassifier.thesis, search="gp"),
    "ga": partial(DistanceTreeClassifier.thesis, search="ga"),
    "weights": WeightedKNNClassifier.thesis,
    "composite": CompositeClassifier,
    "forest": DistanceForestClassifier,
    "prototypes": PrototypeClassifier,
}
_REGRESSORS = {"tree": DistanceTreeRegressor, "forest": DistanceForestRegressor}
# Scores that `compare` reports and evolution cannot maximise, each with the nearest that it can.
_NEAREST_SCORING = {
    **dict.fromkeys(["roc_auc", "roc_auc_ovr", "roc_auc_ovo"], "auch, the area under the ROC hull"),
    **dict.fromkeys(["neg_log_loss", "neg_brier_score"], "brier, which judges the probabilities"),
}

# Under --max-time a report may measure about so many distances for each second allowed.
_PAIRS_A_SECOND, _LEAST_SECONDS = 5e7, 5
_IMPORTANCE_ROWS = 1000  # that are predicted for each feature
_LEAST_SCORED = 2000


def fit(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    if arguments.pictures:
        prepare_folder(arguments.pictures)
    if arguments.out:
        check_output(arguments.out, arguments.data)
    if arguments.report:
        check_output(arguments.report, arguments.data, flag="--report")
        if arguments.out and arguments.out.resolve() == arguments.report.resolve():
            raise ValueError(f"--out and --report are both {arguments.out}: give two names.")
    faults: list[BaseException] = []
    with ExitStack() as stack:
        if (arguments.out or arguments.pictures or arguments.report) and sys.stdout and sys.stderr:
            stack.enter_context(redirect_stdout(_Unfailing(sys.stdout, faults)))
            stack.enter_context(redirect_stderr(_Unfailing(sys.stderr, faults)))
        stack.enter_context(_noting(faults))
        _fit(arguments, faults)
    # The command can end with only one fault, so the others are told here.
    faults.sort(key=lambda fault: not isinstance(fault, BrokenPipeError))
    for fault in faults[:-1]:
        if not isinstance(fault, KeyboardInterrupt | BrokenPipeError):
            print(f"evoknn: {fault}", file=sys.stderr)
    if faults:
        raise faults[-1]


@contextmanager
def _noting(faults: list[BaseException]) -> Iterator[None]:
    """Put off an error or Ctrl-C until the command has kept what it can."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as fault:
        faults.append(fault)


@dataclass
class _Unfailing:
    """A stream that falls silent when it breaks, as after `| head`, so that files get written."""

    stream: Any
    faults: list[BaseException]
    is_broken: bool = False

    def write(self, text: str) -> int:
        try:
            if not self.is_broken:
                self.stream.write(text)
                self.stream.flush()
        except OSError as fault:
            self.is_broken = True
            self.faults.append(fault)
        return len(text)

    def flush(self) -> None:
        """`write` has done it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _fit(arguments: Namespace, faults: list[BaseException]) -> None:
    table = read_training_table(arguments)
    train, test, held_out = split = hold_out(table, arguments.seed)
    wants_forest = is_numeric(table.y) and arguments.max_size is None
    method = arguments.method or ("forest" if wants_forest else "tree")
    model = _model(arguments, method, table.y)
    print(held_out, flush=True)
    with _noting(faults):  # Ctrl-C or a dead worker may leave a model
        model.fit(train.X, train.y, groups=train.groups, sample_weight=train.weights)
    with on_ctrl_c(lambda: faults.append(KeyboardInterrupt())):
        if not hasattr(model, "model_"):
            return
        # The estimator saw only numbers, but its file, page and code must tell that they are days.
        model.encoding_.times = list(map(model.encoding_.names.index, table.dates))
        earlier = len(faults)
        with _noting(faults):
            print_formulas(model)
        if arguments.out:
            with _noting(faults):
                _save(arguments, model, train, test, len(table.y))
    is_cut_short = any(not isinstance(fault, OSError) for fault in faults[:earlier])
    for report in _reports(arguments, model, method, split, is_cut_short):
        if any(isinstance(fault, KeyboardInterrupt) for fault in faults[earlier:]):
            return
        with _noting(faults):
            report()


def _announce(arguments: Namespace, stage: str) -> None:
    print(end="", flush=True)  # what is known so far must not wait for a slow stage
    if not arguments.quiet:
        print(f"{stage}...", file=sys.stderr)


def _save(arguments: Namespace, model: Estimator, train: Table, test: Table, rows: int) -> None:
    _announce(arguments, "saving the model")
    if isinstance(model, PrototypeClassifier):
        whole, holds = model, "the model above, and none of the table's rows"
    else:
        whole, holds = _with_held_out_rows(arguments, model, train, test, rows)
    try:
        save(whole, arguments.out)
    except OSError as error:
        raise OSError(f"Could not save {arguments.out}: {error.strerror or error}.") from error
    print(f"\nSaved {arguments.out}, which holds {holds}", flush=True)


def _with_held_out_rows(
    arguments: Namespace, model: Estimator, train: Table, test: Table, rows: int
) -> tuple[Estimator, str]:
    """The model with the held-out rows as neighbours too, and what it then holds."""
    weights = counts_of(test)
    if arguments.balanced:  # a class has the same factor as in training
        counts = counts_of(train)
        balanced = with_class_weights(counts, train.y.to_numpy(), "balanced")
        factors = dict(zip(train.y, (1 if balanced is None else balanced) / counts, strict=True))
        weights = weights * test.y.map(factors).to_numpy(float)
    try:
        whole, holds = deepcopy(model), f"all {rows} rows"
        positions = np.append(train.X.index, test.X.index) if hasattr(model, "explain") else None
        add_rows(whole, test.X, test.y, test.groups, weights, positions)
    except Exception as error:
        warnings.warn(f"The held-out rows could not join the model: {error}", stacklevel=1)
        whole, holds = model, "only the training rows"
    return whole, f"{holds} as neighbours"


def _reports(
    arguments: Namespace, model: Estimator, method: str, split: Split, is_cut_short: bool
) -> list[Callable[[], None]]:
    """The slower steps after a fit. Under --max-time, a large table gets less of them."""
    train, test, _ = split
    seconds = np.inf if arguments.max_time is None else max(arguments.max_time, _LEAST_SECONDS)
    rows, width = train.X.shape
    distances = np.count_nonzero(model.weights_) if method == "forest" else 1
    affordable_rows = _PAIRS_A_SECOND * seconds / (rows * distances + width)
    with_importances = _IMPORTANCE_ROWS * width <= affordable_rows
    count = int(min(len(test.y), max(affordable_rows, _LEAST_SCORED)))
    drawn = np.random.default_rng(arguments.seed).permutation(len(test.y))[:count]
    scored = take(test, np.sort(drawn))
    card = cache(partial(scorecard, model, train, scored))

    def importances() -> None:
        if with_importances:
            _announce(arguments, f"measuring the importance of {width} features")
            print_importances(model)
        else:
            print("\nImportances are skipped, to keep to --max-time: evoknn show measures them")

    def scores() -> None:
        _announce(arguments, f"scoring {count} held-out rows")
        print_scores(model, method, train, card())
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


def _model(arguments: Namespace, method: str, y: "pd.Series[Any]") -> Estimator:
    if is_numeric(y) and method not in _REGRESSORS:
        raise ValueError(
            f"--method {method} predicts classes, but column {y.name!r} is read as numbers: "
            "give --method forest or tree, or --task classification."
        )
    if arguments.members is not None and method != "forest":
        raise ValueError("--members needs --method forest.")
    if arguments.max_size is not None and method not in ("tree", "gp", "prototypes"):
        raise ValueError(
            "--max-size limits one formula, so it needs --method tree or gp, or prototypes."
        )
    if arguments.prototypes is not None and method != "prototypes":
        raise ValueError("--prototypes needs --method prototypes.")
    if arguments.scoring is not None and method == "prototypes":
        raise ValueError("--method prototypes has no --scoring: it minimises the log loss.")
    if arguments.scoring is not None and method == "composite":
        raise ValueError(
            "--method composite has no --scoring: it maximises the area under its ROC curve. "
            "See --max-fpr, --min-sensitivity and --costs."
        )
    if arguments.scoring in _NEAREST_SCORING and not is_numeric(y):
        raise ValueError(
            f"Evolution cannot maximise {arguments.scoring}: "
            f"give --scoring {_NEAREST_SCORING[arguments.scoring]}."
        )
    labels = {str(label): label for label in np.unique(y).tolist()}
    if arguments.positive not in (None, *labels):
        raise ValueError(f"No class {arguments.positive!r}; {suggest(arguments.positive, labels)}")
    composite = {
        "pos_label": labels.get(arguments.positive),
        "max_fpr": arguments.max_fpr,
        "min_sensitivity": arguments.min_sensitivity,
        "costs": arguments.costs,
    }
    if any(value is not None for value in composite.values()):
        flags = "--positive, --max-fpr, --min-sensitivity and --costs"
        if method != "composite":
            raise ValueError(f"{flags} need --method composite.")
        if len(labels) != 2:
            raise ValueError(f"{flags} need 2 classes, but column {y.name!r} has {len(labels)}.")
    options: dict[str, Any] = composite | {
        "scoring": arguments.scoring,
        "class_weight": "balanced" if arguments.balanced else None,
        "population_size": arguments.population_size,
        "max_size": arguments.max_size,
        "prototypes": arguments.prototypes,
        "n_estimators": arguments.members,
        "generations": arguments.generations,
        "max_time": arguments.max_time,
        "checkpoint": arguments.checkpoint,
        "engine": arguments.engine,
        "n_jobs": arguments.jobs,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if arguments.sample_size is not None:
        given["sample_size"] = arguments.sample_size or None
    make = _REGRESSORS[method] if is_numeric(y) else _METHODS[method]
    return make(random_state=arguments.seed, verbose=not arguments.quiet, **given)
