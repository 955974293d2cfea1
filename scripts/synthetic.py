"""Made-up tables for the benchmarks. Most give training and test rows."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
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


def categories(
    seed: int, levels: tuple[int, ...], classes: int = 2, useless: int = 0
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """1,500 labelled rows of categories; and new rows, with the true chance of each class."""
    rng = np.random.default_rng(seed)
    by_cell = rng.dirichlet(np.full(classes, 0.8), levels)
    codes = rng.integers(0, [*levels, *[3] * useless], (5500, len(levels) + useless))
    X, chances = pd.DataFrame(codes).astype("category"), by_cell[*codes.T[: len(levels)]]
    y = (chances.cumsum(axis=1)[:1500] < rng.random((1500, 1))).sum(axis=1)
    return (X[:1500], y), (X[1500:], chances[1500:])


def blobs(rows: int, columns: int, classes: int) -> tuple[Rows, Rows]:
    """Each class has a centre of its own in eight of the columns. There are 500 test rows."""
    rng, y = np.random.default_rng(0), np.arange(rows + 500) % classes
    X = rng.normal(size=(len(y), columns))
    X[:, :8] += 1.5 * rng.normal(size=(classes, 8))[y]
    return (X[:rows], y[:rows]), (X[rows:], y[rows:])


def with_noise(X: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The table, and as many random columns again."""
    values = np.random.default_rng(seed).normal(size=X.shape)
    return X.join(pd.DataFrame(values).add_prefix("noise "))


def switched(seed: int, by: str = "age", rows: int = 1500) -> tuple[pd.DataFrame, NDArray[Any]]:
    """A whole table whose class follows one rule for some rows, and another for the rest.

    The first rule is a plane through x0 to x7, which suits the discriminant axes. The second is a
    circle in x8 and x9, which suits other views. `by` names what chooses the rule: "age", "ratio",
    "site", "band", or "nothing", which is a coin that the table does not show.
    """
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, 10))
    X = pd.DataFrame(Z).add_prefix("x")
    X["age"] = rng.integers(20, 91, rows)
    X["debt"], X["income"] = rng.lognormal(3, 0.5, (2, rows)).round(1)
    X["site"] = pd.Categorical(rng.integers(1, 4, rows))
    rules: dict[str, Any] = {
        "age": X.age > 60,
        "ratio": X.debt / X.income > 1.1,
        "site": X.site == 1,
        "band": X.age.between(40, 70),
        "nothing": rng.random(rows) < 0.5,
    }
    plane, circle = Z[:, :8].sum(axis=1) / 8**0.5, np.hypot(Z[:, 8], Z[:, 9]) - 1.18
    return X, (np.where(rules[by], plane, circle) + rng.normal(0, 0.1, rows) > 0).astype(int)


class Law(NamedTuple):
    """A value that follows from a few columns, by way of some `inner` features."""

    value: str
    inner: tuple[str, ...]


LAWS = [
    Law("x0 / x1", ("x0 / x1",)),
    Law("abs((x0 - x1) / (x0 + x1))", ("(x0 - x1) / (x0 + x1)",)),
    Law("x0 * x1 / x2 ** 2", ("x0 * x1 / x2 ** 2",)),
    Law("sin(x0 * x1)", ("x0 * x1",)),
    Law("cos(x0 - 2 * x1 + x2)", ("x0 - 2 * x1 + x2",)),
    Law("sqrt((x0 - x1) ** 2 + (x2 - x3) ** 2)", ("x0 - x1", "x2 - x3")),
]
OTHER_LAWS = [
    Law("sin(3 * x0 / x1)", ("x0 / x1",)),
    Law("x0 * x1 - x2 * x3", ("x0 * x1", "x2 * x3")),
    Law("(x0 + x1) / x2", ("(x0 + x1) / x2",)),
    Law("cos(2 * sqrt(x0 * x1 * x2))", ("x0 * x1 * x2",)),
    Law("sin(x0 + x1) * cos(x2 * x3 / 3)", ("x0 + x1", "x2 * x3")),
    Law("x0 ** 2 + x1 ** 2", ("x0 ** 2 + x1 ** 2",)),
]


def planted(
    law: Law, seed: int, rows: int = 600, columns: int = 12
) -> tuple[pd.DataFrame, NDArray[Any]]:
    """A whole table, uniform on 1 to 4, and the law's value for each row."""
    X = pd.DataFrame(np.random.default_rng(seed).uniform(1, 4, (rows, columns))).add_prefix("x")
    return X, np.asarray(X.eval(law.value))


def is_found(law: Law, leaves: pd.DataFrame, X: pd.DataFrame) -> bool:
    """Whether a formula's `leaves` name only the law's columns, and hold its features.

    A leaf holds a feature if it ranks the rows as the feature or its absolute value does. One leaf
    that holds the whole value will do too.
    """

    def is_held(feature: str) -> bool:
        values = pd.Series(np.asarray(X.eval(feature)), X.index)
        ranks = [leaves.corrwith(v, method="spearman").abs().max() for v in (values, abs(values))]
        return bool(max(ranks) > 0.99)

    columns = set(re.findall(r"x\d+", " ".join(leaves.columns)))
    has_features = is_held(law.value) or all(map(is_held, law.inner))
    return has_features and columns == set(re.findall(r"x\d+", law.value))
