"""Hold out a share of each count, where a table's rows are the cells of a contingency table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ..common import Floats, Integers
from ..repeats import merge_repeats
from ..training import TrainingSet


def are_counts(X: Any, y: Any, weights: Floats, classification: bool) -> bool:
    """Whether the weights count separate observations, as in a contingency table.

    To hold out a whole row of such a table would leave only the other classes at its values. But
    to divide a row of measurements would make it its own neighbour. The estimators face the same
    choice, so this follows theirs.
    """
    if (weights <= 1).all() or np.ndim(X) != 2 or issparse(X):
        return False
    columns = [pd.factorize(column)[0] + 1.0 for _, column in pd.DataFrame(X).items()]
    make = TrainingSet.of_classes if classification else TrainingSet.of_numbers
    data = replace(make(np.column_stack(columns), y), weights=weights)
    merged = merge_repeats(data, np.zeros(len(columns), dtype=bool))
    if len(merged) < len(data) and (weights % 1).any():  # a survey's weights, on single answers
        return False
    return bool(merged.counts[np.asarray(merged.spare) > 0].sum() > weights.sum() / 2)


def deal(counts: Floats, shares: Sequence[float], seed: int) -> tuple[Integers, Floats, Integers]:
    """Deal each count at random into parts. Returns each piece's row, weight and part."""
    whole = np.ceil(counts).clip(max=2**53).astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(whole, shares)
    rows, parts = np.nonzero(dealt)
    return rows, dealt[rows, parts] * (counts[rows] / whole[rows]), parts
