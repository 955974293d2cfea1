"""Read an ARFF file as a table of text."""

from pathlib import Path

import pandas as pd
from scipy.io import arff


def read_arff(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """The cells, indexed by row number, and the columns that are declared as categories."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            records, meta = arff.loadarff(file)
    except (ValueError, OSError, NotImplementedError, StopIteration, IndexError) as error:
        raise ValueError(f"{path} is not an ARFF file of numbers and categories: {error}") from None
    table = pd.DataFrame(records, index=range(1, len(records) + 1))
    cells = table.map(lambda cell: cell.decode() if isinstance(cell, bytes) else str(cell))
    return cells, [name for name in meta.names() if meta[name][0] == "nominal"]
