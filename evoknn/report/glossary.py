"""What a page says of the leaves that are more than the difference of two numbers."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..columns import SIGNAL_OPERATORS, VECTOR_OPERATORS, Cycle, Place, Signal, Vector
from ..columns.kind import ColumnKind
from ..data.encoding import Encoding
from ..distance.leaves import MISMATCH
from ..expression.arrays import reads_arrays
from ..expression.features import is_leaf, pieces
from ..expression.nodes import Call, Variable
from ..expression.trees import Nodes

_OPERATORS = {
    "manhattan": "manhattan is the sum of absolute differences.",
    "euclidean": "euclidean is the root of the sum of squared differences.",
    "dtw": "dtw(s, b) is the root of the least sum of squared differences, when times may shift "
    "by the share b of the length.",
    "cosine": "cosine is 1 less the cosine of the angle between two vectors.",
    "diff": "diff is the change from each point to the next.",
    "smooth": "smooth(s, n) is the mean of every run of n points.",
    "resample": "resample(s, n) has n points.",
    "window": "window(s, a, b) is the part between two shares of the length.",
    "standard": "standard has a mean of 0 and a deviation of 1.",
    "sort": "sort(s, n) sorts the values within each of n parts.",
    "spectrum": "spectrum is the root of each frequency's magnitude.",
    "autocorrelation": "autocorrelation is taken at each lag up to half of the length.",
    "length": "length is the number of points.",
}


def column_meanings(trees: Sequence[Nodes], encoding: Encoding) -> Iterator[tuple[str, str]]:
    """The name of each signal, place, cycle or vector that the trees read, and what it is."""
    leaves = [leaf for tree in trees for leaf in pieces(tree) if is_leaf(leaf)]
    read = {node.name for leaf in leaves for node in leaf if isinstance(node, Variable)}
    bare = {leaf[0].name for leaf in leaves if len(leaf) == 1}
    for name, (kind, _) in encoding.gathering.columns.items():
        if name in read:
            yield name, _meaning(kind, name in bare)


def own_differences(trees: Sequence[Nodes], estimator: Any) -> Iterator[tuple[str, str]]:
    """The name of each column whose difference the user has given, and what that is."""
    bare = {part[0].name for tree in trees for part in pieces(tree) if is_leaf(part)}
    for key, difference in (getattr(estimator, "differences", None) or {}).items():
        if (name := key if isinstance(key, str) else estimator.encoding_.names[key]) not in bare:
            continue
        if difference == MISMATCH:
            yield name, "counts as categories."
        else:
            yield name, f"has its own Δ, {difference!r}, where a is the row and b its neighbour."


def _meaning(kind: ColumnKind, is_bare: bool) -> str:
    match kind:
        case Place():
            return "is a place, and Δ of it is the great-circle distance in kilometres."
        case Cycle():
            return f"is a cycle of period {kind.period:.15g}, and Δ of it is the shorter way round."
        case Signal() | Vector():
            alone = ", and Δ of it alone is the Euclidean distance" * is_bare
            return f"is a {'signal' if isinstance(kind, Signal) else 'vector'}{alone}."
    return f"is a {type(kind).__name__}, which has a difference of its own."


def array_meanings(trees: Sequence[Nodes]) -> list[str]:
    """The built-in steps and measures that the trees use. A user's may have the name of one."""
    calls = (node.operator for tree in trees for node in tree if isinstance(node, Call))
    if not (used := set(filter(reads_arrays, calls))):
        return []
    names = {operator.name for operator in used & {*SIGNAL_OPERATORS, *VECTOR_OPERATORS}}
    return [
        "Δ before a measure is that measure between the two rows, after the steps within it.",
        *(meaning for name, meaning in _OPERATORS.items() if name in names),
    ]
