"""Slow and plain versions of the methods, which share no code with the package.

A shape is a feature's index, `("*", weight, shape)` or `(name of a mean, shape, ...)`.
"""

from collections import Counter

import numexpr
import numpy as np
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

POWERS = {"min": -np.inf, "harmonic": -1, "geometric": 0, "mean": 1, "rms": 2, "max": np.inf}


def shapes(features, weights=(0.25, 0.5, 3.0, 12.5)):
    return st.recursive(
        st.integers(0, features - 1),
        lambda inner: (
            st.builds(
                lambda name, children: (name, *children),
                st.sampled_from(list(POWERS)),
                st.lists(inner, min_size=1, max_size=5),
            )
            | st.tuples(st.just("*"), st.sampled_from(weights), inner)
        ),
        max_leaves=14,
    )


def formula(shape):
    if isinstance(shape, int):
        return f"x{shape}"
    if shape[0] == "*":
        return f"{shape[1]} * ({formula(shape[2])})"
    return f"{shape[0]}({', '.join(map(formula, shape[1:]))})"


def distances(shape, A, B):
    if isinstance(shape, int):
        return np.abs(A[:, None, shape] - B[None, :, shape])
    if shape[0] == "*":
        return shape[1] * distances(shape[2], A, B)
    children = np.array([distances(child, A, B) for child in shape[1:]])
    low, high, p = children.min(axis=0), children.max(axis=0), POWERS[shape[0]]
    if np.isinf(p):
        return high if p > 0 else low
    if p == 0:
        return np.prod(children ** (1 / len(children)), axis=0)
    unit = high if p > 0 else low  # in which no power of a child overflows
    with np.errstate(all="ignore"):
        return np.where(unit == 0, 0, unit * np.mean((children / unit) ** p, axis=0) ** (1 / p))


def classify(by_class, k, rule):
    """The class of one row, given its distances to the rows of each class."""
    by_class = {c: sorted(d) for c, d in by_class.items() if len(d)}
    if rule == "mean":
        cost = {c: np.mean(d[:k]) for c, d in by_class.items()}
    else:
        voters = sorted((round(d, 10), c) for c, ds in by_class.items() for d in ds)[:k]
        cost = {c: -votes for c, votes in Counter(c for _, c in voters).items()}
    return min(cost, key=lambda c: (round(cost[c], 10), round(by_class[c][0], 10), c))


def predict(trees, X, y, queries, k, rule):
    """`trees` has a shape for each class 0, 1, ..."""
    blocks = {c: distances(shape, queries, X[y == c]) for c, shape in enumerate(trees)}
    return np.array(
        [classify({c: d[i] for c, d in blocks.items()}, k, rule) for i in range(len(queries))]
    )


def cross_validate(trees, X, y, folds, k, rule):
    predictions = np.empty_like(y)
    for fold in np.unique(folds):
        test = folds == fold
        predictions[test] = predict(trees, X[~test], y[~test], X[test], k, rule)
    return predictions


def scipy_hull_area(points):
    """The area under the ROC hull: that of the polygon which (1, 0) closes."""
    return ConvexHull([*points, (0, 0), (1, 1), (1, 0)]).volume


def run_stages(text, names):
    """Evaluate exported text with nothing but numexpr."""
    *stages, last = text.splitlines()
    for stage in stages:
        name, source = stage.split(" = ")
        names = {**names, name: numexpr.evaluate(source, names, {})}
    return numexpr.evaluate(last, names, {})


def quarter(y, seed):
    """The rows that the command holds out of a table with no copies: each class's every fourth."""
    order = np.lexsort(
        (np.random.default_rng(seed).random(len(y)), np.unique(y, return_inverse=True)[1])
    )
    return np.isin(np.arange(len(y)), order[1::4])
