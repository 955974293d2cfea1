"""What the scripts that call `evoknn.compare` share."""

import warnings
from collections.abc import Iterable

import pandas as pd

from evoknn.comparison import Results


def joined(runs: Iterable[Results]) -> Results:
    """Several comparisons as one. Those of a generator are made here."""
    with warnings.catch_warnings():
        # Our scorers give NaN for a model that lacks the part that they read.
        warnings.filterwarnings("ignore", ".* is undefined on some folds")
        scores, failures = zip(*((run.scores, run.failures) for run in runs), strict=True)
    return Results(pd.concat(scores, ignore_index=True), pd.concat(failures, ignore_index=True))
