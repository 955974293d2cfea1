"""The paper's components: nearest-neighbour classifiers that store only a few rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ..common import Floats, Integers, Mask, check_integer
from ..json_values import floats
from ..roc import area_under_hull, roc_curve
from ..training import TrainingSet
from .components import BuiltIn

_SAMPLES = 10
KEPT = 3


@dataclass(frozen=True)
class Sample:
    rows: Floats
    positive: Mask

    def score(self, X: Floats) -> Floats:
        """`d- / (d- + d+)`, from the distances to the nearest negative and positive prototype."""
        distances = cdist(X, self.rows)
        negative = distances[:, ~self.positive].min(axis=1)
        total = negative + distances[:, self.positive].min(axis=1)
        return np.asarray(np.divide(negative, total, out=np.full(len(X), 0.5), where=total > 0))


@dataclass(frozen=True)
class Prototypes(BuiltIn):
    """For each class, a sample of rows that tells it from the rest."""

    size: int
    rank: int
    samples: Sequence[Sample]

    def learn(self, data: TrainingSet, names: Sequence[str]) -> Self:
        """The samples are already chosen."""
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """A score for each class. With more than two, a row's scores need not add up to 1."""
        scores = np.column_stack([sample.score(np.asarray(X)) for sample in self.samples])
        return np.column_stack([1 - scores, scores]) if len(self.samples) == 1 else scores

    def to_json(self) -> dict[str, Any]:
        samples = [{"rows": s.rows.tolist(), "positive": s.positive.tolist()} for s in self.samples]
        return {"prototypes": {"size": int(self.size), "rank": self.rank, "samples": samples}}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        samples = [
            Sample(floats(s["rows"]), np.array(s["positive"], bool)) for s in saved["samples"]
        ]
        return cls(saved["size"], saved["rank"], samples)

    def __repr__(self) -> str:
        return f"nearest of {self.size} prototype rows (sample ranked {self.rank} of {_SAMPLES})"


def check_sizes(sizes: Sequence[int]) -> None:
    if np.ndim(sizes) != 1 or len(sizes) == 0:
        raise ValueError(f"sizes must be a list of numbers of rows, such as (9,), not {sizes!r}.")
    for size in sizes:
        check_integer("Each of sizes", size, 2)


def best_prototypes(
    X: Floats, y: Integers, sizes: Sequence[int], rng: Random, weights: Floats | None = None
) -> dict[str, Prototypes]:
    """For each size, the best three of ten random samples, by their AUCH on these rows."""
    targets = [1] if y.max() == 1 else range(y.max() + 1)
    seed, found = rng.random(), {}
    for size in sizes:
        own = Random(f"{seed} {size}")  # a size has the same samples whichever others join it
        rankings = [_ranked_samples(X, y == code, size, own, weights) for code in targets]
        for rank, *samples in zip(range(1, KEPT + 1), *rankings, strict=False):
            found[f"knn{size}_{rank}"] = Prototypes(size, rank, samples)
    return found


def _ranked_samples(
    X: Floats, positive: Mask, size: int, rng: Random, weights: Floats | None
) -> list[Sample]:
    def area(sample: Sample) -> float:
        return area_under_hull(roc_curve(positive, sample.score(X), weights)[0])

    samples = []
    for _ in range(_SAMPLES):
        order = np.array(rng.sample(range(len(X)), len(X)))
        if weights is not None:  # a row that counts as many can be drawn often
            order = np.append(rng.choices(range(len(X)), weights.tolist(), k=size), order)
        rows, others = order[:size], order[size:]
        if (positive[rows] == positive[rows[0]]).all():  # both classes must be present
            rows[-1] = others[positive[others] != positive[rows[0]]][0]
        samples.append(Sample(X[rows], positive[rows]))
    return sorted(samples, key=area, reverse=True)
