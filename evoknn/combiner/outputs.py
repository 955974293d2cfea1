"""Run a combiner on `columns` of scores, by component and row, at several thresholds.

No score or threshold may be larger than `largest`.
"""

from functools import partial

import numpy as np

from .._common import Floats, Integers
from ..expression.kernels import single_threaded
from ..expression.program import Program, compile_tree, run
from ..expression.trees import Nodes
from ..fused import choose_engine
from ..fused.assembly import assemble
from ..fused.instructions import Operand, Source
from .ranges import unclipped

_BLOCK = 2**16  # outputs that numexpr computes at once
_QUERY, _REFERENCE = Source.QUERY.value, Source.REFERENCE.value


def outputs(
    tree: Nodes, columns: Floats, thresholds: Floats, largest: float, engine: str
) -> Floats:
    """By threshold and row."""
    program = _program(tree, largest)
    if choose_engine(engine) == "fused":
        from ..fused.scans import all_values  # needs numba

        return all_values(assemble(program, _operand), columns, np.array([thresholds]))
    found = np.empty((len(thresholds), columns.shape[1]))
    step = max(1, _BLOCK // len(thresholds))
    with single_threaded():
        for start in range(0, columns.shape[1], step):
            block, out = columns[:, start : start + step], found[:, start : start + step]
            out[:] = run(program, partial(_load, thresholds, block), out.shape)
    return found


def count_positives(
    tree: Nodes, columns: Floats, thresholds: Floats, largest: float, engine: str, split: int
) -> Integers | None:
    """By threshold, the outputs of at least 0 before row `split` and from it; None on NaN."""
    if choose_engine(engine) == "fused":
        from ..fused.scans import count_signs

        code = assemble(_program(tree, largest), _operand)
        return count_signs(code, columns, np.array([thresholds]), split)
    found = outputs(tree, columns, thresholds, largest, engine)
    if np.isnan(found.min()):
        return None
    sides = np.split(found >= 0, [split], axis=1)
    return np.array([[np.count_nonzero(row) for row in side] for side in sides]).T


def _program(tree: Nodes, largest: float) -> Program:
    return compile_tree(unclipped(tree, float(largest)))


def _operand(column: int) -> Operand:
    """To the fused engine, rows of scores are the queries and thresholds are the references."""
    return (_QUERY, column - 1, 0.0) if column else (_REFERENCE, 0, 0.0)


def _load(thresholds: Floats, block: Floats, column: int, out: Floats) -> Floats:
    return block[column - 1] if column else thresholds[:, None]
