"""Take a table from any library as a pandas frame, with the note of how its file was read."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Reading:
    """How a file was read. It travels with the frame, and a model keeps it for later tables."""

    marks: tuple[str, ...] | None = None  # of a missing value, if not the usual ones
    # These three settle only what a later file leaves in doubt.
    decimal: str | None = None
    date_order: str | None = None
    code_page: str | None = None
    features: tuple[str, ...] = ()  # the columns that were judged fit to learn from
    dates: tuple[str, ...] = ()  # those of them whose dates have become days
    left_out: tuple[str, ...] = ()  # all the others, the target too

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        return cls.from_json(json.loads(table.attrs.get("evoknn", "{}")))

    def attached_to(self, table: pd.DataFrame) -> pd.DataFrame:
        """The note is text, since pandas copies a frame's `attrs` whenever it takes a column."""
        table = table.copy(deep=False)
        table.attrs["evoknn"] = json.dumps(self.to_json())
        return table

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        parts: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in saved.items()}
        return cls(**parts)


def as_frame(X: Any) -> pd.DataFrame | None:
    """A table of pandas, polars or Arrow as a pandas frame of the same types; else None.

    Cases by channel and time, as aeon keeps them, become a column of signals for each channel.
    """
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "column_names") and hasattr(X, "to_pandas"):
        table: pd.DataFrame = X.to_pandas(integer_object_nulls=True)
        return table
    if hasattr(X, "get_columns"):  # polars' own `to_pandas` needs pyarrow
        return pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    if isinstance(X, pd.Series) and holds_arrays(X):
        return X.to_frame(X.name if isinstance(X.name, str) else "x0")
    is_listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim in (1, 3))
    are_arrays = is_listed and all(isinstance(row, np.ndarray) and row.ndim == 1 for row in X)
    if are_arrays and len(set(map(len, X))) > 1:  # no table, but one channel of unequal lengths
        return _by_channel([[row] for row in X])
    return _by_channel(X) if is_listed and len(X) and _is_case(X[0]) else None


def _is_case(row: Any) -> bool:
    is_nested = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim > 0)
    return is_nested and len(row) > 0 and all(map(_is_array, row))


def _by_channel(cases: Any) -> pd.DataFrame:
    count = len(cases[0])
    for row, case in enumerate(cases):
        if (own := len(case) if _is_case(case) else 0) != count:
            raise ValueError(
                f"Case {row} (counting from 0) has {own} channel(s), but the first has {count}: "
                "each must be an array by channel and time."
            )
    channels = (np.fromiter((case[c] for case in cases), object, len(cases)) for c in range(count))
    return pd.DataFrame({f"x{number}": cells for number, cells in enumerate(channels)})


def _is_array(cell: Any) -> bool:
    return isinstance(cell, list | tuple | pd.Series) or (
        isinstance(cell, np.ndarray) and cell.ndim > 0
    )


def holds_arrays(column: "pd.Series[Any]") -> bool:
    """Whether a column's first known value is an array or a list."""
    if column.dtype.kind != "O":
        return False
    return _is_array(next((cell for cell in column if _is_array(cell) or not pd.isna(cell)), None))


def _from_polars(column: Any) -> "pd.Series[Any]":
    if column.dtype.is_integer() and column.null_count():  # floats would round long codes
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    is_coded = str(column.dtype).startswith(("Categorical", "Enum"))
    return pd.Series(column.to_numpy(), dtype="category" if is_coded else None)


def as_fitted(estimator: Any, table: pd.DataFrame) -> Any:
    """A frame or an array, as the estimator's `fit` was given."""
    return table if hasattr(estimator, "feature_names_in_") else table.to_numpy()
