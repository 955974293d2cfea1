"""What a researcher would write with NumPy and DEAP alone: the benchmark's baselines."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from deap import gp
from numpy.typing import NDArray

from evoknn.combiner import hull_area

Array = NDArray[Any]
K = 3

POWER_MEANS: dict[str, Callable[[list[Array]], Any]] = {
    "min": lambda parts: reduce(np.minimum, parts),
    "harmonic": lambda parts: len(parts) / reduce(np.add, (1 / part for part in parts)),
    "geometric": lambda parts: np.exp(reduce(np.add, map(np.log, parts)) / len(parts)),
    "mean": lambda parts: reduce(np.add, parts) / len(parts),
    "rms": lambda parts: np.sqrt(reduce(np.add, map(np.square, parts)) / len(parts)),
    "max": lambda parts: reduce(np.maximum, parts),
}


def numpy_fitness(X: Array, y: Array, same_fold: Array, tree: Any) -> tuple[float]:
    """The baseline: broadcast node by node, then `partition`. Ties go to the first class."""
    nodes = iter(tree)

    def evaluate() -> Any:
        node = next(nodes)
        if node.arity == 0:
            return np.abs(X[:, node.index, None] - X[:, node.index])
        return POWER_MEANS[node.name]([evaluate() for _ in range(node.arity)])

    with np.errstate(divide="ignore"):
        distances = evaluate()
    distances[same_fold] = np.inf
    means = [
        np.partition(distances[:, y == code], K - 1)[:, :K].mean(axis=1)
        for code in range(y.max() + 1)
    ]
    return (float(np.mean(np.argmin(means, axis=0) == y)),)


# The paper's operators, with the same protection as ours.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": lambda a, b: np.minimum(np.maximum(a * b, -1e100), 1e100),
    "divide": lambda a, b: np.minimum(np.maximum(a / np.where(abs(b) > 1e-9, b, 1), -1e100), 1e100),
    "exp": lambda a: np.exp(np.minimum(a, 50)),
    "log": lambda a: np.log(np.where(abs(a) > 1e-9, abs(a), 1)),
    "abs": abs,
    "sin": np.sin,
    "cos": np.cos,
    "gt": operator.gt,
    "lt": operator.lt,
    "le": operator.le,
    "number": lambda condition: condition * 1.0,
}
_WORDS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


class CompiledAuch:
    """The combiners' baseline: `gp.compile`, then one threshold at a time."""

    def __init__(self, scores: Array, positive: Array, names: list[str]) -> None:
        order = np.argsort(positive)
        self.negatives, self.rows = int((~positive).sum()), len(positive)
        self.pset = gp.PrimitiveSet("baseline", 1)
        self.pset.renameArguments(ARG0="T")
        self.pset.context.update(FUNCTIONS)
        for name, column in zip(names, scores.T, strict=True):
            self.pset.context[name] = partial(operator.sub, column[order])

    @staticmethod
    def translate(tree: Any) -> Any:
        """The same tree in DEAP's own nodes."""
        return gp.PrimitiveTree(
            gp.Primitive(_WORDS.get(node.name, node.name), node.args, node.ret)
            if node.arity
            else gp.Terminal(node.value, node.name == "T", node.ret)
            for node in tree
        )

    def __call__(self, tree: Any) -> tuple[float]:
        function, points = gp.compile(tree, self.pset), []
        for T in np.arange(11) / 10:
            called = np.broadcast_to(function(T) >= 0, self.rows)
            sides = called[: self.negatives], called[self.negatives :]
            points.append([np.count_nonzero(side) / len(side) for side in sides])
        return (hull_area(points),)
