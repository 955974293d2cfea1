"""Signals as plain columns, for the methods that know no others."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ..columns import Signal
from ..columns.kind import ArrayColumn
from ..common import Floats
from ..data.frames import as_frame, holds_arrays
from ..distance.arrays import resampled


class Points(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns each column of arrays into a column for each point, and leaves the others as they are.

    Gaps are bridged as for a `Signal`, and arrays are stretched to the training rows' usual length.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        columns = () if (table := as_frame(X)) is None else table.items()
        self.signals_ = {
            name: ArrayColumn.learn(str(name), Signal(), column)
            for name, column in columns
            if holds_arrays(column)
        }
        return self

    def transform(self, X: Any) -> Any:
        if not self.signals_ or (table := as_frame(X)) is None:
            return X
        points = (
            pd.DataFrame(_points(signal, table[name]), table.index).add_prefix(f"{name}[]")
            for name, signal in self.signals_.items()
        )
        return pd.concat([table.drop(columns=list(self.signals_)), *points], axis="columns")


def _points(signal: ArrayColumn, cells: Any) -> Floats:
    length = signal.arrays.length
    rows = [
        np.full((1, length), np.nan) if array is None else resampled(array[None], length)
        for array in signal.cells(signal.codes(cells))
    ]
    return np.vstack(rows)
