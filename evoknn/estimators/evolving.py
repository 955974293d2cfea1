"""What every evolving estimator shares: running the loop, and holding live objects."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from inspect import cleandoc
from random import Random
from typing import Any, Self

from .._common import Seed, check_integer, check_number
from ..evolution import Evolution, ProcessMap, evolve
from ..evolution.breeding import Score
from ..evolution.loop import Callback, check_callbacks
from ..evolution.search import Search
from ..expression.kernels import single_threaded
from .base import TableClassifier

LOOP_PARAMETERS = """\
population_size, generations : int
    The size of the search.
patience : int, optional
    Stop after this many generations with no improvement.
max_time : float, optional
    Stop with the first generation that ends after this many seconds.
engine : {"auto", "numexpr", "fused"}
    What computes the formulas; "auto" is the fused engine where numba is installed.
n_jobs : int, optional
    Processes that evolve, and threads that predict; -1 is one for each core. The model does not
    depend on it.
executor : Executor or multiprocessing.Pool, optional
    A pool to use instead. Clones share it, and pickling drops it.
callbacks : list of callable, optional
    Each is given the `Evolution` after every generation, and stops it by returning True.
    Its individuals are trees (for a distance, lists of trees), which `str` shows as formulas.
    Clones share callbacks, and pickling or copying drops them.
verbose : bool
    Show a progress bar.
random_state : int, optional
    Fixes the folds and the search.
"""


class EvolvingClassifier(TableClassifier):
    """In a subclass's docstring, `{shared}` stands for `_shared_docs`."""

    cv: Any
    population_size: int
    generations: int
    patience: int | None
    max_time: float | None
    engine: str
    n_jobs: int | None
    executor: Any
    callbacks: Sequence[Callback] | None
    verbose: bool
    random_state: Seed

    _shared_docs = LOOP_PARAMETERS

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and cleandoc(cls.__doc__).replace("{shared}", cls._shared_docs)

    def _evolve(
        self,
        problems: Sequence[tuple[Search[Any], Callable[[Any], Score], Callable[[Any], Any]]],
        rng: Random,
        adopt: Callable[[list[Evolution[Any]]], None],
    ) -> None:
        """Run the searches, and `adopt` the results: on Ctrl-C, those so far.

        A problem is a search, its objective, and what users' callbacks should see of a genome.
        """
        check_integer("population_size", self.population_size, 2)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 0)
        callbacks = check_callbacks(self.callbacks)
        latest: dict[int, Evolution[Any]] = {}
        try:
            with ProcessMap(self.n_jobs, executor=self.executor) as pmap, single_threaded():
                for number, (search, objective, decode) in enumerate(problems):
                    result = evolve(
                        search.start(self.population_size, rng),
                        objective,
                        search.vary,
                        select=search.select,
                        generations=self.generations,
                        patience=self.patience,
                        max_time=self.max_time and self.max_time / len(problems),
                        callbacks=[
                            partial(_remember, latest, number),
                            *search.callbacks,
                            *(partial(_show, callback, decode) for callback in callbacks),
                        ],
                        map=pmap,
                        verbose=self.verbose,
                        random_state=rng,
                    )
                    if result.best_score[0] == -math.inf:
                        raise ValueError(
                            "Every tree gave NaN or a negative distance, or scored NaN: "
                            "check the operators and the scoring."
                        )
        except KeyboardInterrupt:
            if latest:
                adopt(list(latest.values()))
            raise
        adopt(list(latest.values()))

    def __sklearn_clone__(self) -> Self:
        inert = copy(self)  # goes through __getstate__, and so has no live objects to copy
        clone: Self = TableClassifier.__sklearn_clone__(inert)
        clone.executor, clone.callbacks = self.executor, self.callbacks
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "executor": None, "callbacks": None}


def _show(callback: Callback, decode: Callable[[Any], Any], state: Evolution[Any]) -> object:
    population = list(map(decode, state.population))
    return callback(replace(state, best=decode(state.best), population=population))


def _remember(latest: dict[int, Evolution[Any]], number: int, state: Evolution[Any]) -> None:
    if state.best_score[0] > -math.inf:
        latest[number] = state
