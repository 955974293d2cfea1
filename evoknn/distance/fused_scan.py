"""The fused engine's answer to a `Scan`."""

import numpy as np

from ..expression.kernels import Kernel
from ..expression.program import compile_tree
from ..fused.assembly import assemble
from ..fused.instructions import Code, Operand, Source
from ..fused.scans import Table, smallest_values
from .operators import ABSOLUTE
from .pairs import Measure
from .ranges import suit_single
from .scan import Scan

_DIFFERENCE, _SPLIT = Source.DIFFERENCE.value, Source.SPLIT_DIFFERENCE.value


def scan_fused(scan: Scan, allow_single: bool) -> Table | None:
    """The answer's type tells the precision in which it was computed."""
    differences = list(scan.differences.values())
    if allow_single and scan.queries is scan.references:
        singles = scan.references.singles
        if tree := suit_single(scan.tree, differences, singles):

            def single_leaf(column: int) -> Operand:
                return _SPLIT if singles.split[column] else _DIFFERENCE, 2 * column, 1.0

            code = assemble(compile_tree(tree), single_leaf, single=True)
            return _smallest(scan, code, singles.columns, singles.columns, scan.is_square)

    def leaf(column: int) -> Operand | Kernel:
        kind = differences[column]
        return (_DIFFERENCE, column, 1.0) if kind == ABSOLUTE else kind._kernel

    measure = Measure(scan.tree, scan.differences, scan.queries, scan.references)
    tables = scan.queries.columns, scan.references.columns
    mirrored = scan.is_square and measure.symmetric
    return _smallest(scan, assemble(measure.program, leaf), *tables, mirrored)


def _smallest(
    scan: Scan, code: Code, queries: Table, references: Table, mirrored: bool
) -> Table | None:
    # Single precision holds labels up to 2**24, more rows than could meet one another.
    ours, theirs = (np.asarray(r.labels, queries.dtype) for r in (scan.queries, scan.references))
    return smallest_values(
        code,
        queries,
        references,
        edges=scan.edges,
        labels=(ours, theirs),
        k=scan.k,
        mirrored=mirrored,
    )
