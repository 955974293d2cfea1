"""Read the sparse format of libsvm and SVMlight, whose rows are `label index:value ...`."""

import re
from collections.abc import Collection
from io import BytesIO
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_svmlight_file

from .sheet import check_size

_PAIR = re.compile(r"(qid|\d+):[-+.\w]+")
_TIME_OF_DAY = re.compile(r"[012]?\d:[0-5]\d")


def is_libsvm(text: str) -> bool:
    """Whether pairs follow the first label, and most others. `12:30` alone proves nothing."""
    lines = (line.partition("#")[0].split()[1:] for line in text[: 2**16].splitlines())
    words = [word for line in lines for word in line]
    pairs = list(filter(_PAIR.fullmatch, words))
    are_times = all(map(_TIME_OF_DAY.fullmatch, pairs))
    return not are_times and pairs[0] == words[0] and len(pairs) > 0.75 * len(words)


def read_libsvm(path: Path, text: str, names: Collection[str]) -> pd.DataFrame:
    """The columns `f1`, `f2`, ... by the file's own indices, then any `qid`, and `label`.

    A file does not list its zeros, so those of a model's `names` that it lacks are added as such.
    """
    try:
        lines = BytesIO(text.replace("\r", "\n").encode())
        X, y, queries = load_svmlight_file(lines, zero_based=True, query_id=True)
        if 0 < len(queries) < len(y):
            raise ValueError("only some rows have a qid")
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{path} is not valid libsvm, in which a row is one number and then index:value pairs "
            f"in rising order: {str(error).rstrip('.')}."
        ) from None
    first = 0 if 0 in X.indices else 1
    check_size(path, len(y), X.shape[1] - first + 1)
    table = pd.DataFrame(X[:, first:].toarray(), columns=range(first, X.shape[1])).add_prefix("f")
    absent = [name for name in names if re.fullmatch(r"f\d+", name) and name not in table]
    check_size(path, len(y), table.shape[1] + len(absent))
    table = table.reindex(columns=[*table, *absent], fill_value=0.0)
    if len(queries):
        table["qid"] = queries
    return table.assign(label=pd.to_numeric(y, downcast="integer"))
