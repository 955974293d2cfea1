"""`evoknn similar`: list the saved model's rows that are most like those of a table, as CSV."""

from argparse import Namespace
from typing import Any

from ..data.frames import as_fitted
from ..data.tables import find_column
from .applying import open_model, open_table, write_csv


def similar(arguments: Namespace) -> None:
    model = open_model(arguments)
    if not hasattr(model, "similar"):
        raise ValueError(
            f"A {type(model).__name__} has no one distance to stored rows: fit a tree or a forest."
        )
    sheet, table, copied = open_table(arguments, model)
    groups: Any = False
    if arguments.skip_own_group:
        if (known := model.row_labels_.groups) is None or known.name is None:
            raise ValueError("--skip-own-group needs a model whose groups were a column: --groups.")
        groups = sheet.cells[find_column(list(sheet.cells.columns), str(known.name))]
    X = as_fitted(model, table.reset_index(drop=True))
    found = model.similar(X, arguments.n, one_per_group=arguments.one_per_group, skip_groups=groups)
    write_csv(arguments, copied.iloc[found["query"]], found, "similar rows")
