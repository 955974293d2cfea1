"""Vectors: arrays whose order means nothing, such as embeddings."""

from collections.abc import Sequence

import numpy as np

from ..common import Floats
from .kind import ArrayKind
from .paths import EUCLIDEAN, MANHATTAN, PathMeasure, path_costs


def _directions(vectors: Floats) -> Floats:
    """Of length 1. A vector of zeros points along one more axis, at right angles to the others."""
    vectors = np.concatenate([vectors, ~vectors.any(axis=-1, keepdims=True)], axis=-1)
    vectors /= np.abs(vectors).max(axis=-1, keepdims=True)  # so that no square vanishes
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _cosine(a: Floats, b: Floats) -> Floats:
    """One less the cosine, in a form that is exactly 0 for equal vectors."""
    return path_costs(_directions(a), _directions(b)) / 2


VECTOR_OPERATORS = MANHATTAN, EUCLIDEAN, PathMeasure("cosine", _cosine)


class Vector(ArrayKind):
    """A column of vectors, such as embeddings, as one leaf: `cosine`, `euclidean` or `manhattan`.

    Its bare name in a formula is the Euclidean distance. A vector that holds NaN is missing.

    Parameters
    ----------
    *sources : str, int or list
        As for a `Signal`.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Vector
    >>> model = KMeanClassifier(1, distance="cosine(topic)", columns={"topic": Vector(0, 1)})
    >>> model.fit([[1, 0], [50, 50]], ["east", "north-east"]).predict([[1, 1]]).tolist()
    ['north-east']
    """

    operators, measure = VECTOR_OPERATORS, EUCLIDEAN

    def ideas(self, length: int, lengths_vary: bool) -> Sequence[str]:
        return [f"{measure.name}({{0}})" for measure in VECTOR_OPERATORS]
