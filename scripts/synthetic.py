"""Tables that are built to need `not`, and to need regions. Each gives training and test rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = tuple[NDArray[Any], NDArray[Any]]


def negatives(seed: int) -> tuple[Rows, Rows]:
    """Random patterns of 20 bits, each with a random class. Half of the rows are negatives of them.

    Each of 150 patterns is seen twice, once either way. Of 150 more, one way is seen and the other
    is the test.
    """
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, (300, 20)), rng.integers(0, 2, 300)
    return (np.vstack([X, 1 - X[:150]]), np.append(y, y[:150])), (1 - X[150:], y[150:])


def regions(seed: int) -> tuple[Rows, Rows]:
    """The class is the parity of the signs of x1 to x3 where x0 < 0, and of x4 to x6 elsewhere."""
    X = np.random.default_rng(seed).uniform(-1, 1, (3000, 7))
    y = np.where(X[:, 0] < 0, X[:, 1:4].prod(axis=1), X[:, 4:].prod(axis=1)) > 0
    return (X[:1000], y[:1000]), (X[1000:], y[1000:])
