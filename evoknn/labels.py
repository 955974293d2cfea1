"""Check and number the labels of classes and groups."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._common import Integers, Mask, listing


def encode(name: str, labels: ArrayLike, rows: int) -> tuple[NDArray[Any], Integers]:
    """The sorted distinct labels, and each row's position among them."""
    values = np.asarray(labels)
    if values.shape != (rows,):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {values.shape}.")
    try:
        distinct, codes = np.unique(values, return_inverse=True)
        if (distinct == distinct).all():  # NaN is not
            return distinct, codes
    except TypeError:
        pass
    raise ValueError(f"{name} has missing values, or mixes text with numbers.")


def encode_groups(groups: ArrayLike | None, rows: int) -> Integers | None:
    if groups is None:
        return None
    distinct, codes = encode("groups", groups, rows)
    if len(distinct) < 2:
        raise ValueError("Cross-validation needs at least 2 groups, but groups has 1.")
    return codes


def positive_code(classes: list[Any], pos_label: Any) -> int:
    if pos_label is None:
        return 1
    if pos_label not in classes:
        raise ValueError(f"pos_label must be one of {listing(classes)}, not {pos_label!r}.")
    return classes.index(pos_label)


def positive_rows(name: str, labels: ArrayLike, rows: int, pos_label: Any) -> Mask:
    classes, codes = encode(name, labels, rows)
    if len(classes) != 2:
        raise ValueError(f"A ROC curve needs exactly 2 classes, but {name} has {len(classes)}.")
    return np.asarray(codes == positive_code(classes.tolist(), pos_label))


def check_classes(classes: list[Any]) -> None:
    if len(classes) < 2:
        found = f"1 class, {classes[0]!r}" if classes else "no rows"
        raise ValueError(f"At least 2 classes are needed, but y has {found}.")
