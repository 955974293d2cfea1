"""Sheets with columns of arrays: a signal file's channels, or Parquet's lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..common import Floats
from .sheet import MOST_CELLS, Sheet

Cells: TypeAlias = Iterable[Floats | None]  # an array for each row, or None if it is missing


def with_arrays(sheet: Sheet, columns: Mapping[str, Cells]) -> Sheet:
    """The sheet with these columns of arrays. As text, such a cell only tells its length."""
    lines = sheet.cells.index
    arrays = {
        name: pd.Series(np.fromiter(map(_if_known, cells), object, len(lines)), lines, name=name)
        for name, cells in columns.items()
    }
    texts = {
        name: column.map(lambda array: f"[{len(array)} numbers]", na_action="ignore").astype(object)
        for name, column in arrays.items()
    }
    return replace(sheet, cells=pd.DataFrame(dict(sheet.cells.items()) | texts), arrays=arrays)


def _if_known(array: Floats | None) -> Floats | None:
    return None if array is None or np.isnan(array).all() else array


def signal_sheet(
    cases: Mapping[int, Sequence[Floats]], targets: Sequence[Any] | None, task: str | None
) -> Sheet:
    """From each line's channels: the column `target`, if there is one, and `x0`, `x1`, ..."""
    columns = {} if targets is None else {"target": targets}
    sheet = Sheet(
        pd.DataFrame(columns, list(cases), dtype=object),
        typed=True,
        target=None if targets is None else "target",
        task=task,
        has_channels=True,
    )
    channels = zip(*cases.values(), strict=True)
    return with_arrays(sheet, {f"x{number}": cells for number, cells in enumerate(channels)})


def check_points(path: Path, points: int) -> None:
    if points > MOST_CELLS:
        raise ValueError(
            f"{path} has more than {MOST_CELLS:,} numbers, the limit: give a part of it."
        )
