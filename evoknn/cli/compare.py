"""`evoknn compare`: cross-validate several methods on one table."""

from argparse import Namespace
from contextlib import closing
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..common import Integers, check_integer, listing
from ..comparison.methods import methods_for
from ..comparison.trials import Trial, run_trial, split
from ..data.tables import is_numeric
from ..evolution import ProcessMap
from .reading import read_data

_ON_REQUEST = {"regions"}


def compare(arguments: Namespace) -> None:
    check_integer("--seed", arguments.seed, 0)
    X, y = read_data(arguments)
    known = methods_for(y)
    methods = list(dict.fromkeys(arguments.methods or (m for m in known if m not in _ON_REQUEST)))
    if unknown := [method for method in methods if method not in known]:
        raise ValueError(f"--methods for this target are {listing(known)}, not {listing(unknown)}.")
    folds = split(y, arguments.folds, arguments.seed)
    tasks = list(product(methods, folds))
    work = partial(_attempt, X, y, arguments.seed)
    with (
        ProcessMap(arguments.jobs) as pmap,
        closing(pmap.stream(work, tasks, singly=True)) as done,
    ):
        bar = tqdm(done, "comparing", len(tasks), unit="fit", disable=arguments.quiet)
        trials = list(bar)

    measure, digits = ("R²", 3) if is_numeric(y) else ("Accuracy (%)", 1)
    print(f"\n{measure} over {len(folds)} folds\n  {'':<14}{'mean':>8}{'sd':>8}{'seconds':>10}")
    for place, method in enumerate(methods):
        own = trials[place * len(folds) : (place + 1) * len(folds)]
        if faults := [trial for trial in own if isinstance(trial, str)]:
            print(f"  {method:<14}failed: {faults[0]}")
            continue
        scores, seconds = np.array(own).T
        spread = scores.std(ddof=1)
        print(
            f"  {method:<14}{scores.mean():8.{digits}f}{spread:8.{digits}f}{seconds.mean():10.2f}"
        )
    print("sd is between folds. Seconds are for one fit and its predictions, on one core.")


def _attempt(
    X: pd.DataFrame, y: "pd.Series[Any]", seed: int, method: str, fold: tuple[Integers, Integers]
) -> Trial | str:
    """A method that cannot take this table must not cost the others' results."""
    try:
        return run_trial(method, X, y, fold, seed)
    except ValueError as error:
        return " ".join(str(error).split())[:200]
