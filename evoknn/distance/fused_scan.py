"""The fused engine's answers: to a `Scan`, and for every pair of rows."""

import numpy as np

from ..common import Floats
from ..expression.kernels import Kernel
from ..expression.program import compile_tree
from ..fused.assembly import assemble
from ..fused.instructions import Code, Operand, Source
from ..fused.scans import Table, all_values, smallest_values
from .operators import ABSOLUTE
from .pairs import Measure
from .ranges import suit_single
from .scan import Found, Scan


def scan_fused(scan: Scan, allow_single: bool) -> Found | None:
    """The type of the distances tells the precision in which they were computed."""
    if allow_single and scan.queries is scan.references:
        singles = scan.references.singles
        if tree := suit_single(scan.tree, singles):
            code = assemble(compile_tree(tree), singles.leaves.__getitem__, single=True)
            return _smallest(scan, code, singles.columns, singles.columns, scan.is_square)

    measure = Measure(scan.tree, scan.queries, scan.references)
    tables = scan.queries.columns, scan.references.columns
    return _smallest(scan, _code(measure), *tables, scan.is_square and measure.symmetric)


def matrix_fused(measure: Measure) -> Floats:
    return all_values(_code(measure), measure.queries.columns, measure.references.columns).T


def _code(measure: Measure) -> Code:
    def leaf(column: int) -> Operand | Kernel:
        kind = measure.leaves[column]
        return (Source.DIFFERENCE.value, column, 1.0) if kind == ABSOLUTE else kind.kernel

    return assemble(measure.program, leaf)


def _smallest(
    scan: Scan, code: Code, queries: Table, references: Table, mirrored: bool
) -> Found | None:
    # Single precision holds labels up to 2**24, more rows than could meet one another.
    ours, theirs = (np.asarray(r.labels, queries.dtype) for r in (scan.queries, scan.references))
    found = smallest_values(
        code,
        queries,
        references,
        edges=scan.edges,
        labels=(ours, theirs),
        k=scan.k,
        mirrored=mirrored,
        traced=scan.traced,
    )
    return found and Found(*found)
