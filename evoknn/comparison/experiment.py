"""Fit and score every method on every fold of every data set, and keep each result on disk."""

import json
import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing  # public, despite the underscore
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..common import check_distinct, check_integer, fresh_name, listing
from ..data.frames import as_frame
from ..data.identifiers import find_identifiers
from ..estimators import DistanceTreeClassifier
from ..estimators.base import Estimator
from ..evolution import ProcessMap
from ..evolution.history import read_history, write_records
from ..files import check_writable, write_atomically
from ..fingerprint import fingerprint
from ..routing import fit_with, takes
from .folds import DataSet, hold_out
from .records import Records, learner_of, records_of
from .results import COSTS, FIT, FRAMES, PARTS, Results
from .scores import Scorer, scorers_for
from .seeding import parts_of, set_seed

logger = logging.getLogger(__name__)
Say = Callable[..., None]  # as `logger.warning`


def compare(
    methods: Mapping[str, Any],
    data: Mapping[str, Any],
    *,
    cv: Any = 5,
    seeds: Iterable[int] = (0,),
    scoring: Any = None,
    collect: Callable[[Any, Any, Any], Any] | None = None,
    checkpoint: str | Path | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Results:
    """Cross-validate estimators on data sets, all on the same folds.

    A method that raises an error gets a warning, NaN scores and the last rank on that data set.

    Parameters
    ----------
    methods : dict of str to estimator
        All classifiers, or all regressors. They are cloned.
    data : dict of str to tuple or callable
        `(X, y)`, and then perhaps `groups`, `weights` and `time`, of which any may be None. A group
        is never split between training and test rows. With no groups, a frame's own id of subjects
        is used, or else copies of a row stay together; False takes every row as independent.
        Groups and weights go to each `fit` that takes them, and the weights weigh the scores too.
        With a time, each fold is tested on later rows than it is trained on.
        `X` may hold signals in any form that the methods take, and reaches them as it is given.
        A function of the seed may return the tuple, to draw a table for each run.
    cv : int, splitter, list, callable or dict, default=5
        A number of folds, shuffled with the seed 0 and stratified for classifiers. Where the
        weights are the counts of a contingency table, each row's count is dealt among them. Or a
        scikit-learn splitter, or a list of `(train, test)` positions, which are taken as they are.
        The folds are the same for every seed, unless `cv` is a function of the seed that returns
        one of these. A dict has a `cv` for each data set.
    seeds : iterable of int, default=(0,)
        Each in turn replaces every `random_state` that is None, in nested estimators too.
    scoring : str, scorer, or a list or dict of them, optional
        scikit-learn's scorers or their names, "brier" or "auch". Higher is better. By default
        "accuracy" for classifiers and "r2" for regressors.
    collect : callable, optional
        Called as `collect(model, X, y)` with each fitted model and its test rows, to keep anything
        else, such as predictions. It returns a frame, or a dict of columns or of single values.
    checkpoint : str or Path, optional
        A folder that keeps each fit's results, so that a later call does only the fits it lacks.
    n_jobs : int, optional
        How many fits run at once; -1 for one on each core.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Results
        Each fit's scores, history and formulas, with their means and tests.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from evoknn import KMeanClassifier, compare, read_table
    >>> methods = {"k-Mean": KMeanClassifier(), "guess": DummyClassifier()}
    >>> compare(methods, {"iris": read_table("iris")}).summary()["rank"].to_dict()
    {'k-Mean': 1.0, 'guess': 2.0}
    """
    for what, given in ("methods", methods), ("data", data):
        if not isinstance(given, Mapping) or not given or set(map(type, given)) - {str, np.str_}:
            raise ValueError(f"{what} must be a dict with a name for each item, not {given!r:.80}.")
    classification = _are_classifiers(methods)
    if scoring is None:
        scoring = "accuracy" if classification else "r2"
    scorers = scorers_for(scoring)
    check_distinct("column of scores", [*FIT, *scorers, *COSTS])
    seeds = _checked_seeds(seeds)
    if collect is not None and not callable(collect):
        raise ValueError(f"collect must be a function of (model, X, y), not {collect!r:.80}.")
    cvs = cv if isinstance(cv, Mapping) else dict.fromkeys(data, cv)
    if lacking := [name for name in data if name not in cvs]:
        raise ValueError(f"cv has no folds for {listing(lacking)}, only for {listing(cvs)}.")
    sets = _data_sets(data, cvs, seeds, classification)
    unweighted = [name for name in methods if not takes(methods[name], "sample_weight")]
    if unweighted and any(one.weights is not None for one in sets.values()):
        warnings.warn(
            f"{listing(unweighted)} cannot take row weights in fit; only the scores are weighted.",
            stacklevel=2,
        )

    experiment = _Experiment(dict(methods), sets, scorers, collect)
    fits = [
        _Fit(name, method, seed, fold)
        for name, method, seed in product(data, methods, seeds)
        for fold in range(len(sets[name, seed].folds))
    ]
    files = {} if checkpoint is None else experiment.files(fits, Path(checkpoint))
    outcomes = {fit: saved for fit in files if (saved := experiment.saved(files[fit]))}
    if older := sum("histories" not in outcome.frames for outcome in outcomes.values()):
        logger.warning(
            "An earlier release saved %d of these fits, with no history or formula: for those, "
            "give another folder as checkpoint.",
            older,
        )
    tasks = [(fit, files.get(fit)) for fit in fits if fit not in outcomes]
    reported = set()
    with ProcessMap(n_jobs) as pmap, closing(pmap.stream(experiment.run, tasks, True)) as stream:
        bar = tqdm(
            stream, "comparing", len(fits), unit="fit", initial=len(outcomes), disable=not verbose
        )
        for (fit, _), outcome in zip(tasks, bar, strict=True):
            outcomes[fit] = outcome
            if outcome.errors and (fit.data, fit.method) not in reported:
                reported.add((fit.data, fit.method))
                error = next(iter(outcome.errors.values()))
                warnings.warn(f"{fit.method!r} failed on {fit.data!r}: {error}", stacklevel=2)
    return _results({fit: outcomes[fit] for fit in fits}, list(scorers))


def _are_classifiers(methods: Mapping[str, Any]) -> bool:
    for name, method in methods.items():
        if isinstance(method, type) or not hasattr(method, "__sklearn_tags__"):
            raise ValueError(f"{name!r} must be a scikit-learn estimator, not {method!r:.80}.")
    classifiers = [name for name, method in methods.items() if is_classifier(method)]
    if 0 < len(classifiers) < len(methods):
        raise ValueError(
            f"Compare classifiers and regressors apart: only {listing(classifiers)} classify."
        )
    return bool(classifiers)


def _checked_seeds(seeds: Iterable[int]) -> list[int]:
    listed = list(seeds) if isinstance(seeds, Iterable) else []
    for seed in listed:
        check_integer("A seed", seed, 0)
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be different integers, such as range(3), not {seeds!r}.")
    return [int(seed) for seed in listed]


def _data_sets(
    data: Mapping[str, Any], cvs: Mapping[str, Any], seeds: list[int], classification: bool
) -> dict[tuple[str, int], DataSet]:
    """A table with its folds for each name and seed. Seeds share one, unless it is drawn anew."""
    sets, say_once = {}, cache(logger.warning)
    for name, seed in product(data, seeds):
        given = data[name], cvs[name]
        if seed == seeds[0] or any(map(_is_drawn, given)):
            parts, cv = (each(seed) if _is_drawn(each) else each for each in given)
            latest = _data_set(name, parts, cv, classification, say_once)
        sets[name, seed] = latest
    return sets


def _is_drawn(given: Any) -> bool:
    return callable(given) and not isinstance(given, type)  # `KFold` would take a seed as a count


def _data_set(name: str, parts: Any, cv: Any, classification: bool, say: Say) -> DataSet:
    if isinstance(parts, DataSet):  # the command draws its folds with a seed of its own
        return parts
    if not isinstance(parts, tuple | list) or not 2 <= len(parts) <= 5:
        raise ValueError(f"{name!r} must be (X, y), and then perhaps groups, weights and time.")
    if (*parts, None)[2] is not False:
        parts = _without_row_numbers(name, parts[0], say), *parts[1:]
    try:
        data = hold_out(*parts, cv=cv, classification=classification, seed=0)
    except ValueError as error:
        raise ValueError(f"Data set {name!r}: {error}") from error
    if data.groups is not None and (*parts, None)[2] is None:
        say("In %s, rows are held out %s; False as groups turns that off.", name, data.how)
    return data


def _without_row_numbers(name: str, X: Any, say: Say) -> Any:
    """The table with 0 in place of any numbers that name its rows, which would flatter a method."""
    if (frame := as_frame(X)) is None:
        return X
    columns = [frame.iloc[:, place] for place in find_identifiers(frame)]
    if not (names := [c.name for c in columns if c.is_unique and is_numeric_dtype(c)]):
        return X
    say("In %s, no method sees %s; False as groups turns that off.", name, listing(names))
    frame = frame.copy()
    for each in names:
        frame[each] = 0
    return frame


class _Fit(NamedTuple):
    data: str
    method: str
    seed: int
    fold: int


class _Outcome(NamedTuple):
    values: dict[str, float]  # the scores, size and seconds
    frames: dict[str, Any]  # its rows for each of `FRAMES`, as JSON data
    errors: dict[str, str]  # by the score that each one cost


@dataclass
class _Experiment:
    """All that a worker needs, which is sent to it once."""

    methods: dict[str, Any]
    sets: dict[tuple[str, int], DataSet]  # by name and seed
    scorers: dict[str, Scorer]
    collect: Callable[[Any, Any, Any], Any] | None
    keys: dict[str, str] = field(default_factory=dict)  # each value's name in a checkpoint
    frame_keys: dict[str, str] = field(default_factory=dict)  # and each frame's
    config: dict[str, Any] = field(default_factory=get_config)  # scikit-learn's, which workers lack

    def __post_init__(self) -> None:
        # A pickled estimator drops its callbacks, though they may stop its fit or add statistics.
        self.callbacks = {
            name: [part.callbacks for part in _with_callbacks(method)]
            for name, method in self.methods.items()
        }

    def files(self, fits: list[_Fit], folder: Path) -> dict[_Fit, Path]:
        """A file for each fit, named after its method, seed, data and rows."""
        if folder.is_file():
            raise ValueError(f"A checkpoint must be a folder, but {folder} is a file.")
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(folder / "scores.json")
        self.keys = {name: fingerprint([name, scorer]) for name, scorer in self.scorers.items()}
        self.keys |= {name: name for name in COSTS}
        self.frame_keys = {name: name for name in FRAMES if name != "collected"}
        if self.collect is not None:
            self.frame_keys["collected"] = fingerprint(["collect", self.collect])
        methods = {name: fingerprint([name, method]) for name, method in self.methods.items()}
        tables = {
            key: fingerprint(list(map(_content, (one.X, one.y, _array(one.groups), one.weights))))
            for key, one in {id(one): one for one in self.sets.values()}.items()
        }
        files = {}
        for fit in fits:
            one = self.sets[fit.data, fit.seed]
            rows = one.folds[fit.fold]
            name = fingerprint([methods[fit.method], fit.seed, tables[id(one)], rows])
            files[fit] = folder / f"{name}.json"
        return files

    def saved(self, file: Path) -> _Outcome | None:
        """The outcome in `file`, if it has every score and what `collect` gave."""
        stored = _read(file)
        frames = {name: stored[key] for name, key in self.frame_keys.items() if key in stored}
        if {*self.keys.values()} - stored.keys() or (self.collect and "collected" not in frames):
            return None
        values = {name: stored[key] for name, key in self.keys.items()}
        return _Outcome(values, frames, {})

    def run(self, fit: _Fit, file: Path | None) -> _Outcome:
        """Do one fit. The worker saves it, so that it is kept though an earlier one is slow."""
        with threadpool_limits(1), config_context(**self.config):
            try:
                outcome = self._measure(fit)
            except Exception as error:
                return _Outcome({}, {}, dict.fromkeys(self.scorers, _message(error)))
        if file is not None:
            stored = {self.keys[name]: value for name, value in outcome.values.items()}
            stored |= {self.frame_keys[name]: rows for name, rows in outcome.frames.items()}
            write_atomically(file, json.dumps(_read(file) | stored))
        return outcome

    def _measure(self, fit: _Fit) -> _Outcome:
        data = self.sets[fit.data, fit.seed]
        X, y, weights, (train, test) = data.X, data.y, data.weights, data.folds[fit.fold]
        model = clone(self.methods[fit.method])
        set_seed(model, fit.seed)
        for part, callbacks in zip(_with_callbacks(model), self.callbacks[fit.method], strict=True):
            part.callbacks = callbacks
        given = {"groups": data.groups, "sample_weight": weights}
        metadata = {name: _array(v)[train] for name, v in given.items() if v is not None}
        score_arguments = {}
        if weights is not None:
            test = test[weights[test] > 0]  # a weight of 0 is an absent row
            score_arguments["sample_weight"] = weights[test]
        X_test, y_test = _safe_indexing(X, test), _safe_indexing(y, test)

        if any(getattr(part, "engine", "numexpr") != "numexpr" for part in _with_callbacks(model)):
            _warm_up()
        began = perf_counter()
        fit_with(model, _safe_indexing(X, train), _safe_indexing(y, train), **metadata)
        model.predict(X_test)
        seconds, learner = perf_counter() - began, learner_of(model)
        size = float(getattr(learner, "size_", np.nan))
        outcome = _Outcome({"seconds": seconds, "size": size}, {}, {})
        for name, scorer in self.scorers.items():
            try:
                outcome.values[name] = float(scorer(model, X_test, y_test, **score_arguments))
            except Exception as error:  # a model without probabilities still has an accuracy
                outcome.errors[name] = _message(error)
        frames = records_of(learner)
        try:
            if self.collect is not None:
                frames["collected"] = _rows(self.collect(model, X_test, y_test))
        except Exception as error:
            outcome.errors["collect"] = _message(error)
        outcome.frames.update({name: write_records(rows) for name, rows in frames.items()})
        return outcome


@cache
def _warm_up() -> None:
    """A process's first fit loads the fused engine, which no method's seconds should include."""
    X = np.random.default_rng(0).random((30, 2))
    for search in "refine", "gp":
        DistanceTreeClassifier(search=search, generations=0, random_state=0).fit(
            X, X[:, 0] > 0.5
        ).predict(X)


def _with_callbacks(method: Any) -> list[Any]:
    return [p for p in parts_of(method) if isinstance(p, Estimator) and hasattr(p, "callbacks")]


def _rows(collected: Any) -> Records:
    if collected is None:
        return []
    if not isinstance(collected, Mapping | pd.DataFrame):
        raise ValueError(f"collect must return a dict or a frame, not {collected!r:.80}.")
    # Columns go by position, whatever index each has, and a single value is repeated.
    columns = {
        str(name): list(value) if is_list_like(value) else value
        for name, value in collected.items()
    }
    is_one_row = not any(map(is_list_like, columns.values()))
    table = pd.DataFrame([columns] if is_one_row else columns).astype(object)
    return [dict(zip(columns, row, strict=True)) for row in table.where(table.notna(), None).values]


def _array(values: Any) -> Any:
    return None if values is None else np.asarray(values)


def _content(table: Any) -> Any:
    """A table's names, types and values, without its index or its layout in memory."""
    if isinstance(table, pd.DataFrame):
        return [[name, _content(column)] for name, column in table.items()]
    if isinstance(table, pd.Series) and table.dtype == "category":
        return [table.cat.categories.to_numpy(), table.cat.ordered, table.cat.codes.to_numpy()]
    if isinstance(table, pd.Series | np.ndarray):
        return [str(table.dtype), np.asarray(table)]
    return table


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # a damaged file costs one fit
        return {}


def _message(error: Exception) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


def _results(outcomes: dict[_Fit, _Outcome], scores: list[str]) -> Results:
    rows, failures, undefined = [], [], set()
    for fit, (values, _, errors) in outcomes.items():
        rows.append([*fit, *(values.get(name, np.nan) for name in [*scores, *COSTS])])
        failures += [[*fit, name, error] for name, error in errors.items()]
        undefined |= {(fit.data, name) for name in scores if np.isnan(values.get(name, 0))}
    for data, name in sorted(undefined):
        warnings.warn(f"{name} is undefined on some folds of {data!r}.", stacklevel=3)
    return Results(
        pd.DataFrame(rows, columns=[*FIT, *scores, *COSTS]),
        pd.DataFrame(failures, columns=[*FIT, "score", "error"]),
        **{name: _frame(name, outcomes) for name in FRAMES},
    )


def _frame(name: str, outcomes: dict[_Fit, _Outcome]) -> pd.DataFrame:
    """All fits' rows. A column of the user's that is named like one of `FIT` gets a prime."""
    rows = [
        fit._asdict() | {fresh_name(key, FIT): value for key, value in record.items()}
        for fit, outcome in outcomes.items()
        for record in read_history(outcome.frames.get(name, []))
    ]
    table = pd.DataFrame(rows, columns=None if rows else [*FIT, *FRAMES[name]])
    parts = [part for part in PARTS if part in table]
    for part in parts:  # beside a method that has none, integers would become floats
        table[part] = pd.Series([row.get(part) for row in rows], dtype=object)
    return table[[*FIT, *parts, *table.columns.drop([*FIT, *parts])]]
