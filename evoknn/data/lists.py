"""Take the columns of an Arrow table that hold lists of numbers."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..common import Floats, fresh_name
from .channels import check_points


def list_columns(path: Path, table: Any) -> dict[str, dict[str, list[Floats | None]]]:
    """For each such column, its arrays by name. Lists of lists are channels: `imu_0`, `imu_1`."""
    found, points = {}, 0
    for field, column in zip(table.schema, table.columns, strict=True):
        if (depth := _depth(field.type)) not in (1, 2):
            continue
        cells = column.to_numpy(zero_copy_only=False)
        channels = {field.name: cells} if depth == 1 else _channels(field.name, cells, table)
        found[field.name] = {
            name: [_array(field.name, row, cell) for row, cell in enumerate(own, start=1)]
            for name, own in channels.items()
        }
        arrays = (array for own in found[field.name].values() for array in own)
        check_points(path, points := points + sum(len(a) for a in arrays if a is not None))
    return found


def _depth(kind: Any) -> int:
    """How many lists deep a type's numbers lie; 0 if it has none."""
    types, depth = import_module("pyarrow.types"), 0
    while types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        kind, depth = kind.value_type, depth + 1
    return depth if types.is_integer(kind) or types.is_floating(kind) else 0


def _channels(name: str, cases: Any, table: Any) -> dict[str, list[Any]]:
    counts = {row: len(case) for row, case in enumerate(cases, start=1) if case is not None}
    first = next(iter(counts), 0)
    for row, count in counts.items():
        if count != counts[first]:
            raise ValueError(
                f"Column {name!r} has {count} channel(s) in row {row}, but {counts[first]} in row "
                f"{first}: a list of lists must be by channel and then time."
            )
    return {
        fresh_name(f"{name}_{number}", table.column_names): [
            None if case is None else case[number] for case in cases
        ]
        for number in range(counts.get(first, 0))
    }


def _array(name: str, row: int, cell: Any) -> Floats | None:
    if cell is None:
        return None
    if np.isinf(array := np.array(cell, float)).any():
        raise ValueError(f"Column {name!r} has infinity in row {row}: make it null, or a number.")
    return array
