"""Put a question about pairs of rows to the chosen engine."""

from ..common import Floats
from ..expression.grammar import format_tree
from ..expression.trees import Nodes
from ..fused import choose_engine
from .pairs import Measure, Rows
from .scan import Found, Scan, scan_with_numexpr


class InvalidDistance(ValueError):
    """A tree gave NaN or a negative distance."""

    @classmethod
    def of(cls, tree: Nodes) -> "InvalidDistance":
        return cls(f"{format_tree(tree)} gives NaN or a negative distance on these rows.")


def answer(scan: Scan, engine: str, allow_single: bool = False) -> Found:
    if choose_engine(engine) == "fused":
        from .fused_scan import scan_fused  # needs numba

        found = scan_fused(scan, allow_single)
    else:
        found = scan_with_numexpr(scan)
    if found is None:
        raise InvalidDistance.of(scan.tree)
    return found


def matrix(tree: Nodes, queries: Rows, references: Rows, engine: str) -> Floats:
    """Every distance, by query and reference."""
    measure = Measure(tree, queries, references)
    if choose_engine(engine) == "fused":
        from .fused_scan import matrix_fused  # needs numba

        distances = matrix_fused(measure)
    else:
        distances = measure.matrix()
    if not distances.min(initial=0) >= 0:
        raise InvalidDistance.of(tree)
    return distances
