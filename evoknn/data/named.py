"""Small public data sets that scikit-learn ships, so that a first run needs no file."""

import pandas as pd
from sklearn import datasets

NAMED_SETS = {"iris": datasets.load_iris, "wine": datasets.load_wine}


def load_named(name: str) -> pd.DataFrame:
    """The features, and then the classes' names as the column `target`."""
    bunch = NAMED_SETS[name](as_frame=True)
    table: pd.DataFrame = bunch.data.assign(target=bunch.target_names[bunch.target])
    return table
