"""What every evolving estimator shares: running the loop, and holding live objects."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from inspect import cleandoc
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import ArrayLike, NDArray

from ..common import Floats, Integers, Seed, check_integer, seeded
from ..evolution import ProcessMap
from ..evolution.checkpoint import Checkpoint
from ..evolution.limits import Limits
from ..evolution.loop import Callback, check_callbacks
from ..evolution.run import Outcome, Problem, Run, check_outcome
from ..expression.kernels import single_threaded
from ..labels import encode, encode_groups
from .base import CATEGORICAL_PARAMETER, TableEstimator
from .fingerprint import WHERE_AND_HOW, fingerprint

Folder: TypeAlias = str | PathLike[str] | None

WHERE_PARAMETERS = """\
checkpoint : path, optional
    A folder in which the run is saved as it goes, and from which fitting again resumes it.
engine : {"auto", "numexpr", "fused"}
    What computes the formulas; "auto" is the fused engine where numba is installed.
n_jobs : int, optional
    Processes that evolve, and threads that predict; -1 is one for each core. The model does not
    depend on it.
executor : Executor, multiprocessing.Pool or Dask Client, optional
    A pool to use instead. Clones share it and the callbacks; pickling or copying drops both.
verbose : bool
    Show a progress bar.
random_state : int, optional
    Fixes the folds and the search.
"""
LOOP_PARAMETERS = f"""\
{CATEGORICAL_PARAMETER}\
population_size, generations : int
    The size of the search.
patience : int, optional
    Stop after this many generations with no improvement.
max_time : float, optional
    Stop with the first generation that ends after this many seconds.
sample_size : int or None
    In a larger table, the search scores a changing sample of this many rows. None scores them all.
callbacks : list of callable, optional
    Each is given the `Evolution` after every generation, and stops it by returning True.
    Its individuals are trees (for a distance, lists of trees), which `str` shows as formulas.
{WHERE_PARAMETERS}"""


class EvolvingEstimator(TableEstimator):
    """In a subclass's docstring, `{shared}` stands for `_shared_docs`."""

    cv: Any
    population_size: int
    generations: int
    patience: int | None
    max_time: float | None
    sample_size: int | None
    checkpoint: Folder
    engine: str
    n_jobs: int | None
    executor: Any
    callbacks: Sequence[Callback] | None
    verbose: bool
    random_state: Seed

    _shared_docs = LOOP_PARAMETERS
    # To a checkpoint's name. The categories are in it as part of the data.
    _incidental = WHERE_AND_HOW | {"generations", "patience", "max_time", "categorical_features"}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and cleandoc(cls.__doc__).replace("{shared}", cls._shared_docs)

    def _open_checkpoint(self, X: Floats, y: NDArray[Any], groups: ArrayLike | None) -> Checkpoint:
        """The run's seed, and what an earlier fit of it saved."""
        seed = seeded(self.random_state).getrandbits(53)
        if self.checkpoint is None:
            return Checkpoint(None, seed)
        if not isinstance(self.checkpoint, str | PathLike) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be the path of a folder, not {self.checkpoint!r}.")
        classes, codes = encode("y", y, len(y))
        settings = self._settings(codes)
        settings["random_state"] = None if self.random_state is None else seed
        data = [X, self._features, codes, classes.tolist(), encode_groups(groups, len(y))]
        if self._encoding.categories:
            data += [list(self._encoding.categories), list(self._encoding.indicators)]
        name = fingerprint([type(self), data, sorted(settings.items())])
        return Checkpoint(Path(self.checkpoint).expanduser() / f"{name}.json", seed)

    def _settings(self, y: Integers) -> dict[str, Any]:
        """The parameters that shape the search."""
        parameters = self.get_params(deep=False)
        return {name: value for name, value in parameters.items() if name not in self._incidental}

    def _evolve(
        self,
        problems: Sequence[Problem[Any]],
        checkpoint: Checkpoint,
        adopt: Callable[[list[Outcome[Any]]], None],
    ) -> None:
        """Run the searches, and `adopt` their outcomes: on Ctrl-C, those so far."""
        check_integer("population_size", self.population_size, 2)
        limits = Limits(self.generations, self.patience, self.max_time)
        limits = replace(limits, max_time=self.max_time and self.max_time / len(problems))
        callbacks = check_callbacks(self.callbacks)
        runs = [
            Run(problem, self.sample_size, checkpoint, number)
            for number, problem in enumerate(problems)
        ]
        outcomes = []
        try:
            with (
                checkpoint,
                ProcessMap(self.n_jobs, executor=self.executor) as pmap,
                single_threaded(),
            ):
                for run in runs:
                    run.advance(self.population_size, limits, callbacks, pmap, self.verbose)
                    outcomes.append(check_outcome(run.outcome(limits, pmap)))
            adopt(outcomes)
        except KeyboardInterrupt:
            outcomes += (run.outcome(limits) for run in runs[len(outcomes) :] if run.begun)
            if usable := list(takewhile(lambda found: found.score[0] > -math.inf, outcomes)):
                adopt(usable)
            raise

    def __sklearn_clone__(self) -> Self:
        inert = copy(self)  # goes through __getstate__, and so has no live objects to copy
        clone: Self = TableEstimator.__sklearn_clone__(inert)
        clone.executor, clone.callbacks = self.executor, self.callbacks
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "executor": None, "callbacks": None}
