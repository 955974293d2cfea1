"""`evoknn compare`: cross-validate several methods on one table."""

import warnings
from argparse import Namespace
from typing import Any

from .. import comparison
from ..columns.kind import ArrayKind
from ..common import check_integer, listing
from ..comparison.methods import TAKE_NO_ARRAYS, methods_for
from ..data.frames import holds_arrays
from ..data.tables import Table, is_numeric
from ..estimators.base import Estimator
from .reading import read_training_table
from .splitting import how_held_out, in_folds

_ON_REQUEST = {"kernel", "regions"}
# A score's heading, the factor that it is shown with, and its decimals.
_SHOWN = {
    "accuracy": ("Accuracy (%)", 100, 1),
    "balanced_accuracy": ("Balanced accuracy (%)", 100, 1),
    "roc_auc": ("AUC", 1, 3),
    "neg_log_loss": ("Log loss", -1, 3),
    "r2": ("R²", 1, 3),
}


def compare(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    check_integer("The number of folds", arguments.folds, 2)
    table = read_training_table(arguments)
    y, balanced = table.y, arguments.balanced
    known = methods_for(y)
    names = arguments.methods or _usual_methods(table)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"--methods for this target are {listing(known)}, not {listing(unknown)}.")
    usual = ["r2"] if is_numeric(y) else ["accuracy", "roc_auc", "neg_log_loss"]
    scores = list(dict.fromkeys([*(arguments.scoring or usual), *["balanced_accuracy"] * balanced]))
    data = in_folds(table, arguments, arguments.folds)
    print(
        f"Each of {len(data.folds)} folds is held out {how_held_out(data, arguments)}", flush=True
    )
    rows = min(len(train) for train, _ in data.folds)
    methods = {name: known[name](arguments.seed, rows) for name in names}
    for method in methods.values():
        if table.kinds and isinstance(method, Estimator):  # the rivals take the plain columns
            method.set_params(columns=table.kinds)
    if balanced:
        _balance(methods)
    results = comparison.compare(
        methods,
        {str(arguments.data): data},
        seeds=[arguments.seed],
        scoring=scores,
        n_jobs=arguments.jobs,
        verbose=not arguments.quiet,
    )
    _print_scores(
        results, scores, f"{len(data.folds)} folds" + " of whole groups" * (data.groups is not None)
    )


def _usual_methods(table: Table) -> list[str]:
    names = [name for name in methods_for(table.y) if name not in _ON_REQUEST]
    has_arrays = any(isinstance(kind, ArrayKind) for kind in table.kinds.values()) or any(
        holds_arrays(column) for _, column in table.X.items()
    )
    if unable := [name for name in names if has_arrays and name in TAKE_NO_ARRAYS]:
        print(f"Left out {listing(unable)}, which cannot take a signal, a place or a vector")
    return [name for name in names if name not in unable]


def _balance(methods: dict[str, Any]) -> None:
    unable = []
    for name, method in methods.items():
        found = [key for key in method.get_params() if key.split("__")[-1] == "class_weight"]
        method.set_params(**dict.fromkeys(found, "balanced"))
        if not found:
            unable.append(name)
    if unable:
        warnings.warn(f"--balanced does not change how {listing(unable)} learn.", stacklevel=1)


def _print_scores(results: comparison.Results, scores: list[str], folds: str) -> None:
    """The first score has a mean and a standard deviation, and the others a mean."""
    shown = {score: _SHOWN.get(score, (score, 1, 3)) for score in scores}
    measure, factor, digits = shown[scores[0]]
    spread = results.scores.groupby("method")[scores[0]].std() * abs(factor)
    summary = results.summary()
    means = [
        (heading, summary[score] * times, places)
        for score, (heading, times, places) in shown.items()
    ]
    columns = [("mean", *means[0][1:]), ("sd", spread, digits), *means[1:]]
    columns.append(("seconds", summary["seconds"], 2))
    cells = {
        heading: values.map(f"{{:.{places}f}}".format, na_action="ignore").fillna("-")
        for heading, values, places in columns
    }
    widths = {name: 2 + max(6, len(name), *map(len, column)) for name, column in cells.items()}
    print(f"\n{measure} over {folds}\n  {'':<14}" + "".join(n.rjust(widths[n]) for n in cells))
    for method in summary.index:
        errors = results.failures[results.failures["method"] == method]
        row = "".join(column[method].rjust(widths[name]) for name, column in cells.items())
        fault = f"failed: {errors['error'].iloc[0][:200]}" if len(errors) else ""
        all_failed = errors["score"].nunique() == len(scores)
        print(f"  {method:<14}{fault if all_failed else f'{row}  {fault}'.rstrip()}")
    print("sd is between folds. Seconds are for one fit and its predictions, on one core.")
