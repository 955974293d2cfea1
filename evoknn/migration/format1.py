"""Open the model files and checkpoints of format 1, which release 0.1.0 wrote.

Everything that only those files need is here, so that the rest of the code is free to change.
Nothing here may change what it computes: the files in `tests/release_1` hold it to that.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..combiner.components import BuiltIn
from ..common import Floats, Integers, listing
from ..distance import DistanceSet
from ..distance.rules import KMean, Plane, Rule
from ..distance.rules.plane import plane_coordinates
from ..evolution.checkpoint import Checkpoint
from ..fingerprint import RESUMABLE, fingerprint, scoring_answers, settings_of
from ..forest.members import Plan, vocabulary
from ..json_values import floats, pack
from ..training import TrainingSet
from ..views import (
    Ranks,
    Standardiser,
    View,
    between_neighbours,
    discriminants,
    informative,
    relevance,
    scatter,
)

_PARAMETERS = """categorical_features components costs cv differences distance estimator
    feature_groups generations k max_fpr max_time min_sensitivity n_estimators operators patience
    per_class population_size pos_label random_state recipe regions rule sample_size scale scoring
    search size_penalty sizes"""
_VOTE_KEYS = "k", "scaling", "projection", "arguments", "description", "seed"
# Of those that are now None.
_DEFAULTS = {"population_size": 20, "generations": 50, "cv": 10, "size_penalty": 0.1}


def upgrade_model(saved: dict[str, Any], data: TrainingSet, names: list[str]) -> dict[str, Any]:
    """A saved estimator as format 2 has it. `names` are those of the columns of `data`."""
    saved = {"front": [], "genes": [], "doubt": 0, **saved}
    if "components" in saved:
        saved["scores"] = [pack(floats(table)) for table in saved["scores"]]
    for member in saved.get("members", ()):
        member.update(rule="mean", doubt=0)
        if "smoothing" in member:  # its plane was not saved, but measured from these weights
            view = View.from_json(member, Ranks.from_json(saved["ranks"]))
            pset = vocabulary(view, DistanceSet.from_json(saved, names))
            plane = plane_coordinates(view(data.X), pset, floats(member["weights"]))
            member["plane"] = plane.to_json()
    return saved


def find_checkpoint(folder: Path, estimator: Any, data: TrainingSet, seed: int) -> Path | None:
    """The checkpoint that 0.1.0 would have resumed for this fit, if the folder has it."""
    if data.weights is not None or (hasattr(estimator, "recipe") and estimator.scoring):
        return None  # it had no weights, and its composites no scoring
    encoding = estimator.encoding_
    settings = {name: v for name, v in _settings(estimator).items() if name not in RESUMABLE}
    settings["random_state"] = None if estimator.random_state is None else seed
    if data.classes is None:
        settings["scoring"] = scoring_answers(
            estimator.scoring if callable(estimator.scoring) else _r2, data
        )
    elif callable(scoring := settings.get("scoring")):
        settings["scoring"] = " ".join(scoring_answers(scoring, data))
    elif "scoring" in settings:
        settings["scoring"] = scoring or "brier"
    if settings.get("search", "refine") != "refine":
        settings.pop("size_penalty", None)
    values, codes = np.unique(data.target, return_inverse=True)
    table = [data.features, encoding.names, codes, values.tolist(), data.groups]
    if encoding.categories:
        table += [list(encoding.categories), list(encoding.indicators)]
    name = fingerprint([type(estimator), table, sorted(settings.items())], _settings)
    return path if (path := folder / f"{name}.json").exists() else None


def forest_rule(data: TrainingSet) -> Rule:
    """The rule of a forest's members. It stores the rows unmerged, as their plans number them."""
    return KMean() if data.labels else Plane(seed=0)


def add_plans(
    checkpoint: Checkpoint, data: TrainingSet, pset: DistanceSet, rows: int | None
) -> None:
    """Give a forest's saved members their plans, which this format did not keep."""
    for number, member in enumerate(checkpoint.searches):
        if "plan" not in member:
            seed = checkpoint.detach(number).seed
            member["plan"] = _plan(data, pset, rows, number, seed).to_json()


def _r2(y: Floats, predicted: Floats) -> float:
    unit = np.ptp(y) or 1  # so that no square overflows
    return float(1 - np.mean(((predicted - y) / unit) ** 2) / (np.var(y / unit) or 1))


def _settings(estimator: Any) -> dict[str, Any]:
    """Every parameter counted, defaults too. One that came later counts only if it is used."""
    settings = settings_of(estimator)
    if getattr(estimator, "takes_any_table", False):
        given = estimator.get_params(deep=False)
        settings = {name: given[name] for name in _PARAMETERS.split() if name in given} | settings
        # Forests had no rule, and composites no search or scoring.
        for name in ["search", "scoring"] if "recipe" in given else ["rule"]:
            if settings.get(name, "") is None:
                del settings[name]
        if settings.get("rule") == "density":  # the default, as "mean" was then
            settings["rule"] = "mean"
        for name, default in _DEFAULTS.items():
            if name in settings and settings[name] is None:
                settings[name] = default
    return settings


def _plan(
    data: TrainingSet, pset: DistanceSet, sample_size: int | None, number: int, seed: int
) -> Plan:
    """A forest's checkpoint did not keep its members' views, so they are drawn as before."""
    rng, X, categorical = Random(seed), data.X, pset.categorical
    ranks = Ranks.learn(X, pset.numeric & bool(number // 3 % 2))
    generator = np.random.default_rng(rng.getrandbits(64))
    emphasis = generator.exponential(size=len(X))
    prior = relevance(X, categorical, data.strata) ** rng.choice((0, 1))
    useful = pool = informative(X, categorical)
    if pool[0] < data.features.shape[1] and rng.random() < 0.5:
        pool = pool[pool < data.features.shape[1]]
    count = max(min(2, len(pool)), math.ceil(rng.choice((0.5, 1)) * len(pool)))
    columns = generator.choice(pool, count, replace=False, p=prior[pool] / prior[pool].sum())

    linear = pset.numeric | (categorical & (np.nan_to_num(X).max(axis=0) < 2))
    weights = prior * (linear & np.isin(np.arange(X.shape[1]), useful))
    standardiser = Standardiser.learn(ranks(X), categorical, weights, 100)
    axes = np.empty((len(standardiser.columns), 0))
    if number % 3 and data.strata.any():
        rows = data.sample(1000, rng)
        Z, shrink = standardiser(ranks(X)[rows]), math.exp(rng.uniform(*np.log((0.003, 0.3))))
        find_axes = between_neighbours if number % 3 == 1 else between_means
        axes = find_axes(Z, data.strata[rows], emphasis[rows], shrink)[0]
        axes = axes[:, (Z @ axes).std(axis=0) > 1e-6]
    view = View(ranks, np.sort(columns), standardiser, axes)
    return Plan(view, data.sample(sample_size, rng))


def between_means(Z: Floats, y: Integers, counts: Floats, shrink: float) -> tuple[Floats, Floats]:
    """Fisher's discriminants: one fewer than there are classes."""
    members = np.eye(y.max() + 1)[y] * counts[:, None]
    means = (members.T @ Z / members.sum(axis=0)[:, None])[y]
    between = scatter(means - np.average(Z, axis=0, weights=counts), counts)
    axes, ratios = discriminants(scatter(Z - means, counts), between, shrink)
    kept = max(1, y.max())
    return axes[:, :kept], ratios[:kept] ** 0.25


@dataclass(repr=False)
class Vote(BuiltIn):
    """The k nearest rows by Manhattan distance vote, the nearest with weight k and the last with 1.

    A file has only its settings. It is fitted again from the rows, so must see them as it did.
    """

    k: int
    scaling: str  # "standardised", "ranked" or "class shares"
    projection: str  # "everything", "weighted", "discriminants", "most relevant" or "chosen"
    arguments: list[Any]  # for the last two: how many columns, or which
    description: str
    seed: int

    def learn(self, data: TrainingSet, names: Sequence[str]) -> Self:
        self = copy(self)
        X, y, self.names = np.ascontiguousarray(data.X), data.y, names
        # There are weights only if rows were added to the model later.
        rows = np.arange(len(y)).repeat(np.ceil(data.counts).astype(int))
        order = rows[np.random.default_rng(self.seed).permutation(len(rows))]
        X, self.y = X[order], y[order]
        if self.scaling == "class shares":
            self.scale: Callable[[Floats], Floats] = _ClassShares(X, self.y)
        else:
            self.scale = _Scaling(X, ranked=self.scaling == "ranked")
        self.matrix = self._matrix(scaled := self.scale(X))
        self.index = KDTree(scaled @ self.matrix, leafsize=32)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        ranks = np.arange(1, min(self.k, len(self.y)) + 1)
        _, neighbours = self.index.query(self.scale(np.asarray(X)) @ self.matrix, ranks, p=1)
        votes = [(self.y[neighbours] == code) @ ranks[::-1] for code in range(self.y.max() + 1)]
        return np.asarray(np.column_stack(votes) / ranks.sum())

    def _matrix(self, scaled: Floats) -> Floats:
        if self.projection in ("everything", "chosen"):
            everything = np.eye(scaled.shape[1])
            return everything[:, self.arguments[0]] if self.arguments else everything
        means = _class_means(scaled, self.y)
        if self.projection == "weighted":
            return np.diag(means.std(axis=0))
        if self.projection == "most relevant":
            order = np.argsort(-means.std(axis=0), kind="stable")
            return np.eye(scaled.shape[1])[:, order[: self.arguments[0]]]
        within = (scaled - means).T @ (scaled - means) / len(scaled) + 0.1 * np.eye(scaled.shape[1])
        whiten = np.linalg.inv(np.linalg.cholesky(within)).T
        axes = np.linalg.svd(means @ whiten, full_matrices=False).Vh[: self.y.max()]
        return np.asarray(whiten @ axes.T)

    def to_json(self) -> dict[str, Any]:
        return {"vote": {key: getattr(self, key) for key in _VOTE_KEYS}}

    @classmethod
    def from_json(cls, saved: Any, data: TrainingSet, names: Sequence[str]) -> Self:
        return cls(*(saved[key] for key in _VOTE_KEYS)).learn(data, names)

    def __repr__(self) -> str:
        """`{chosen}` in the description stands for the features that the projection picks."""
        picks = self.matrix.argmax(axis=0) if hasattr(self, "matrix") else []
        chosen = [self.names[index] for index in picks if "{chosen}" in self.description]
        view = self.description.replace("{chosen}", listing(chosen, most=30) or "not yet chosen")
        return f"vote of {self.k} neighbours on {view}"


def votes(names: Sequence[str], rng: Random) -> dict[str, Vote]:
    """The default components, which a composite's checkpoint knows only by their names."""
    width, half = len(names), math.ceil(len(names) / 2)
    views: dict[str, tuple[str, list[Any], str]] = {"all": ("everything", [], "all features")}
    if width > 1:
        views["weighted"] = (
            "weighted",
            [],
            "features weighted by how well each separates the classes",
        )
        views["lda"] = "discriminants", [], "the LDA axes, which best separate the classes"
        for count in half, math.ceil(width / 4):
            views[f"top{count}"] = (
                "most relevant",
                [count],
                "what best separates the classes: {chosen}",
            )
        for number in 1, 2:
            subset = sorted(rng.sample(range(width), half))
            views[f"subset{number}"] = "chosen", [subset], "a random half: {chosen}"
    settings: dict[str, tuple[str, str, list[Any], str]] = {}
    for name, (projection, arguments, text) in views.items():
        settings[f"std_{name}"] = "standardised", projection, arguments, f"{text} (standardised)"
        settings[f"rank_{name}"] = "ranked", projection, arguments, f"{text} (as ranks)"
    settings["shares"] = "class shares", "everything", [], "each feature's local class shares"
    return {
        f"vote{k}_{name}": Vote(k, *setting, rng.getrandbits(32))
        for name, setting in settings.items()
        for k in (3, 9, 27)
    }


class _Scaling:
    def __init__(self, X: Floats, ranked: bool) -> None:
        self.sorted_columns = np.sort(X.T) if ranked else None
        X = self._ranks(X)
        self.size = np.abs(X).max(axis=0) + ~X.any(axis=0)
        self.centre = np.mean(X / self.size, axis=0)
        self.unit = np.where(np.ptp(X, axis=0) > 0, np.std(X / self.size, axis=0), np.inf)

    def __call__(self, X: Floats) -> Floats:
        return np.asarray((self._ranks(X) / self.size - self.centre) / self.unit)

    def _ranks(self, X: Floats) -> Floats:
        if self.sorted_columns is None:
            return X
        pairs = zip(self.sorted_columns, X.T, strict=True)
        return np.column_stack(
            [known.searchsorted(x) + known.searchsorted(x, "right") for known, x in pairs]
        )


class _ClassShares:
    def __init__(self, X: Floats, y: Integers) -> None:
        members = np.eye(y.max() + 1)[y]
        reach, prior = math.ceil(math.sqrt(len(y)) / 2), 2 * members.mean(axis=0)
        self.curves = []
        for column in X.T:
            order = np.argsort(column)
            values, first, counts = np.unique(column[order], return_index=True, return_counts=True)
            running = np.vstack([0 * prior, members[order].cumsum(axis=0)])
            start, stop = np.clip([first - reach, first + counts + reach], 0, len(y))
            tally = running[stop] - running[start] + prior
            self.curves.append((values, np.sqrt(tally / tally.sum(axis=1, keepdims=True)).T))

    def __call__(self, X: Floats) -> Floats:
        return np.column_stack(
            [
                np.interp(column, values, share)
                for column, (values, shares) in zip(X.T, self.curves, strict=True)
                for share in shares
            ]
        )


def _class_means(scaled: Floats, y: Integers) -> Floats:
    """Each row's class's mean."""
    return np.array([scaled[y == code].mean(axis=0) for code in range(y.max() + 1)])[y]
