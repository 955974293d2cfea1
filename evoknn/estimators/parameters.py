"""The documentation of parameters that several estimators share, written once."""

import re
from collections.abc import Callable
from dataclasses import fields
from inspect import cleandoc, signature
from typing import TypeVar

from .evolving import Evolving

Class = TypeVar("Class", bound=type)

_SHARED = """
operators : list of Operator
    The complete list. By default the power means and `WEIGHT`.
differences : dict
    A `Difference` by column name or position, in place of the absolute difference.
columns : dict
    By name, a `Signal`, `Place`, `Cycle` or `Vector`, each of which makes one column of some of the
    table's. Any other column that holds arrays is a signal.
categorical_features : list
    Columns whose numbers are codes of categories: names, positions or a mask. Columns of text or
    of pandas' `category` type need no marking.
keep : list
    Columns of a frame to learn from though they look like identifiers: names or positions.
rule : {"density", "mean", "vote", "kernel"} or MatrixRule
    "mean" is the k-Mean rule: the class whose k nearest rows are nearest on average. "density" is
    the same, but also counts tied rows, and is calibrated. "vote" is a vote of the k nearest rows.
    "kernel" gives every row a learned coefficient, by ridge regression on `exp(-distance / width)`.
class_weight : "balanced" or dict
    A factor on each class, which moves the threshold. "balanced" gives each the same total weight.
scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable
    What evolution maximises, out of fold; by default the likelihood. A function takes `(y, proba)`,
    where `y` holds each row's column in `proba`.
size_penalty : float
    What a leaf costs, in rows: the score loses this over the number of rows. By default it is
    0.1, at which `Refine` charges the formula's description length; or 0, for `GP` and the GA.
scale : bool
    Divide each feature by its standard deviation. The formulas include the scaling.
cv : int, "loo" or splitter
    The folds of the score. A splitter's also hold for calibration and a forest's shares.
selection : {"tournament", "nsga2", "lexicase"}, Tournament or callable
    Who breeds and who survives: by score alone, by score against size, or row by row. A function
    takes `(individuals, k)`, as DEAP's do.
population_size : int
    The number of individuals in a generation.
generations : int
    Stop after this generation.
patience : int
    Stop after this many generations with no improvement.
max_time : float
    End the whole fit after about this many seconds, with the best model so far.
sample_size : int or None
    In a larger table, the search scores a changing sample of this many rows. None scores them all.
checkpoint : path
    A folder in which the run is saved as it goes, and from which fitting again resumes it.
engine : {"auto", "numexpr", "fused"}
    What computes the formulas; "auto" is the fused engine where numba works.
n_jobs : int
    Processes that evolve, and threads that predict; -1 is one for each core. The model does not
    depend on it.
executor : Executor, multiprocessing.Pool or Dask Client
    A pool to use instead. Clones share it and the callbacks; pickling or copying drops both.
callbacks : list of callable
    Each is given the `Evolution` after every generation, and may return True to stop the search,
    or a dict of statistics for `history_`. Its individuals are trees, or for a distance lists of
    trees, which `str` shows as formulas.
verbose : bool
    Show progress.
random_state : int
    Fixes the folds and the search.
"""

_FIT = """

Parameters
----------
X : array or DataFrame
    The training rows: numbers, categories, signals and missing values. Signals alone may be an
    array by case, channel and time, or a list of arrays by channel and time.
y : array
    Their target.
sample_weight : array, optional
    How many rows each one counts as: 2 is a repeated row, and 0 an absent one. Weights whose mean
    is under 1 are scaled up to it.
groups : array or False, optional
    A label for each row, such as its patient. Rows of one group never vouch for each other. By
    default, a frame's own id of subjects, if it has one; False seeks none.
"""

_SECTION = re.compile(r"(?<=Parameters\n-{10}\n).*?(?=\n\n)", re.DOTALL)
_ENTRY = re.compile(r"^(\w+) : (.*)((?:\n .*)*)", re.MULTILINE)


def with_shared_parameters(*more: str) -> Callable[[Class], Class]:
    """Complete a class's Parameters section: every parameter, with its default.

    The class's own entries overrule those in `more`, and those the shared ones. `fit` gets its
    section too, unless it has one.
    """

    def complete(cls: Class) -> Class:
        doc = cleandoc(cls.__doc__ or "")  # python -OO leaves none
        own = "\n".join([_SHARED, *more, *_SECTION.findall(doc)])
        known, lines = {name: rest for name, *rest in _ENTRY.findall(own)}, []
        parameters = signature(cls).parameters if _SECTION.search(doc) else {}
        # The signature begins with what all estimators share, but a reader wants that last.
        shared = [field.name for field in fields(Evolving)]
        for name, parameter in sorted(parameters.items(), key=lambda item: item[0] in shared):
            kind, text = known[name]
            default = "optional" if parameter.default is None else f"default={parameter.default!r}"
            lines.append(f"{name} : {kind}, {default}{text}")
        cls.__doc__ = _SECTION.sub(lambda _: "\n".join(lines), doc)
        fit = getattr(cls, "fit")  # noqa: B009 (two classes may inherit the same)
        if not _SECTION.search(own := cleandoc(fit.__doc__ or "") + "\n\n"):
            fit.__doc__ = own.rstrip() + _FIT
        return cls

    return complete
