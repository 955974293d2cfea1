"""Check and number the targets, groups and weights of rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .common import Floats, Integers, Mask, check_number, listing

_RANGES = 5
_LEAST_MEAN_WEIGHT, _LEAST_TOTAL_WEIGHT = 0.1, 2  # below either, weights are shares and not counts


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


def plain_labels(classes: NDArray[Any]) -> list[Any]:
    """The labels as Python's own values. NumPy would give times in nanoseconds as integers."""
    if classes.dtype.kind in "mM" and np.datetime_data(classes.dtype)[0] == "ns":
        classes = classes.astype(f"{classes.dtype.kind}8[us]")
    return list(classes.tolist())


def check_weights(weights: ArrayLike | None, rows: int) -> Floats | None:
    """The rows' weights as counts, or None if each is 1. Weights that look like shares warn."""
    values = check_relative_weights(weights, rows)
    if values is None or (present := np.count_nonzero(values)) < 2:
        return values
    if values.sum() < max(_LEAST_TOTAL_WEIGHT, _LEAST_MEAN_WEIGHT * present):
        # One text from one line, so that Python shows it once however often a fit checks.
        warnings.warn(
            "The weights add up to far less than the number of rows. A weight is a count of rows, "
            "so the model takes these as very little data, and may predict badly. Scale them to "
            "add up to the number of observations.",
            stacklevel=1,
        )
    return values


def check_relative_weights(weights: ArrayLike | None, rows: int) -> Floats | None:
    """The rows' weights on any scale, or None if each is 1."""
    if weights is None:
        return None
    try:
        values = np.array(np.asarray(weights), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numbers, but: {error}.") from None
    if values.shape != (rows,):
        raise ValueError(
            f"sample_weight must have one value for each of {rows} rows, not {values.shape}."
        )
    if (faults := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))).size:
        raise ValueError(
            f"sample_weight is {values[faults[0]]} in row {faults[0]} (counting from 0), but a "
            "weight is a count of rows: finite, and at least 0."
        )
    if not values.any():
        raise ValueError("Every sample_weight is zero, which leaves no row to learn from.")
    return None if (values == 1).all() else values


def with_class_weights(weights: Floats | None, y: NDArray[Any], class_weight: Any) -> Floats | None:
    """The rows' weights times their classes'. "balanced" gives every class the same total."""
    classes, codes = np.unique(y, return_inverse=True)
    labels, totals = plain_labels(classes), np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
    elif isinstance(class_weight, Mapping):
        # A fold may lack a rare class, so other labels are wrong only if a class is left out too.
        if (unknown := class_weight.keys() - labels) and set(labels) - class_weight.keys():
            raise ValueError(
                f"class_weight has {listing(unknown)}, but the classes are {listing(labels)}."
            )
        for factor in class_weight.values():
            check_number("Each class_weight", factor, 0, 1e300)
        factors = np.array([class_weight.get(label, 1) for label in labels], float)
    else:
        raise ValueError(
            f"class_weight must be 'balanced' or a dict by label, not {class_weight!r}."
        )
    return check_weights(factors[codes] * (1 if weights is None else weights), len(y))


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


def check_numbers(y: ArrayLike, rows: int) -> Floats:
    """A numeric target's values."""
    if np.asarray(y).dtype.kind in "mM":
        raise ValueError("y holds times: turn them into numbers, such as days.")
    try:
        values = np.asarray(y).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must be numbers, but: {error}. Classes need a classifier.") from None
    if not np.isfinite(values).all():
        raise ValueError("y contains NaN or infinity: drop those rows.")
    encode("y", values, rows)
    if rows < 2:
        raise ValueError("At least 2 rows are needed, but X has 1 sample.")
    return values


def ranges_of(y: Floats) -> Integers:
    """Number a few ranges of values, with about as many rows in each, to stand in for classes."""
    cuts = np.quantile(y, np.arange(1, _RANGES) / _RANGES)
    # Where most rows have the largest value, every cut is at it, and must still part them.
    ranges = np.searchsorted(cuts, y) + (y == y.max()) * (cuts[-1] == y.max())
    return np.unique(ranges, return_inverse=True)[1]
