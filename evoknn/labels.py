"""Check and number the targets, groups and weights of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .common import Floats, Integers, Mask, check_number, listing
from .values import finder, identity

_RANGES = 5
_FEW_CLASSES = 20  # so many whole numbers are taken for classes, however few the rows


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


def unified(labels: ArrayLike) -> NDArray[Any]:
    """The labels, with each as the first one of its identity is written."""
    values = np.asarray(labels)
    if values.dtype.kind not in "OU" or values.ndim != 1:
        return values
    firsts: dict[Any, Any] = {}
    listed = values.tolist()
    spellings = {
        label: firsts.setdefault(identity(label), label) for label in dict.fromkeys(listed)
    }
    if len(firsts) == len(spellings):
        return values
    return np.array([spellings[label] for label in listed], values.dtype)


def class_code(name: str, label: Any, classes: list[Any]) -> int:
    """The place among the classes of a label that the user gives as `name`."""
    if (code := classes.index(label) if label in classes else finder(classes)(label)) < 0:
        raise ValueError(f"{name} must be a class ({listing(classes) or 'none'}), not {label!r}.")
    return code


def class_codes(labels: ArrayLike, classes: NDArray[Any]) -> Integers:
    """Each label's place among the classes, however it is spelled; or -1."""
    distinct, which = encode("y", unified(labels), len(np.asarray(labels)))
    return np.array(list(map(finder(list(classes)), distinct)), np.intp)[which]


def encode_groups(groups: ArrayLike | None, rows: int) -> Integers | None:
    if groups is None:
        return None
    distinct, codes = encode("groups", unified(groups), rows)
    if len(distinct) < 2:
        raise ValueError("Cross-validation needs at least 2 groups, but groups has 1.")
    return codes


def plain_labels(classes: NDArray[Any]) -> list[Any]:
    """The labels as Python's own values. NumPy would give times in nanoseconds as integers."""
    if classes.dtype.kind in "mM" and np.datetime_data(classes.dtype)[0] == "ns":
        classes = classes.astype(f"{classes.dtype.kind}8[us]")
    return list(classes.tolist())


def check_weights(weights: ArrayLike | None, rows: int) -> Floats | None:
    """The rows' weights, or None if each is 1."""
    if weights is None:
        return None
    try:
        values = np.array(np.asarray(weights), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sample_weight must be numbers, but: {error}. Groups are given by name, as groups=."
        ) from None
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


def as_counts(weights: Floats | None) -> Floats | None:
    """Weights as counts of rows. Those whose mean is under 1 are shares, and are scaled up to it.

    The rows exist, so they are at least that much evidence, whatever their weights add up to.
    """
    if weights is None or (mean := weights[weights > 0].mean()) > 1 - 1e-9:
        return weights
    counts = weights / mean
    is_whole = np.allclose(counts, counts.round(), atol=0, rtol=1e-9)
    return check_weights(counts.round() if is_whole else counts, len(counts))


def with_class_weights(weights: Floats | None, y: NDArray[Any], class_weight: Any) -> Floats | None:
    """The rows' weights times their classes'. "balanced" gives every class the same total."""
    classes, codes = np.unique(y, return_inverse=True)
    labels, totals = plain_labels(classes), np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
    elif isinstance(class_weight, Mapping):
        places = list(map(finder(labels), class_weight))
        by_code = dict(zip(places, class_weight.values(), strict=True))
        # A fold may lack a rare class, so other labels are wrong only if a class is left out too.
        if -1 in by_code and len(by_code) <= len(labels):
            unknown = [label for label, at in zip(class_weight, places, strict=True) if at < 0]
            raise ValueError(
                f"class_weight has {listing(unknown)}, but the classes are {listing(labels)}."
            )
        for factor in class_weight.values():
            check_number("Each class_weight", factor, 0, 1e300)
        factors = np.array([by_code.get(code, 1) for code in range(len(labels))], float)
    else:
        raise ValueError(
            f"class_weight must be 'balanced' or a dict by label, not {class_weight!r}."
        )
    return check_weights(factors[codes] * (1 if weights is None else weights), len(y))


def positive_code(classes: list[Any], pos_label: Any) -> int:
    return 1 if pos_label is None else class_code("pos_label", pos_label, classes)


def positive_rows(name: str, labels: ArrayLike, rows: int, pos_label: Any) -> Mask:
    classes, codes = encode(name, labels, rows)
    if len(classes) != 2:
        raise ValueError(f"A ROC curve needs exactly 2 classes, but {name} has {len(classes)}.")
    return np.asarray(codes == positive_code(classes.tolist(), pos_label))


def check_classes(classes: list[Any]) -> None:
    if len(classes) < 2:
        found = f"1 class, {classes[0]!r}" if classes else "no rows"
        raise ValueError(f"At least 2 classes are needed, but y has {found}.")


def looks_continuous(y: ArrayLike) -> bool:
    """Whether it holds numbers that are not whole, or that mostly differ."""
    values = np.ravel(y)
    values = np.array(values.tolist()) if values.dtype == object else values
    if values.dtype.kind not in "iuf":
        return False
    distinct = np.unique(values[np.isfinite(values)])
    return bool((distinct % 1).any() or len(distinct) > max(_FEW_CLASSES, len(values) / 2))


def check_not_continuous(y: ArrayLike, conflict: str, remedy: str) -> None:
    """Refuse such numbers, of which each would be a class."""
    if looks_continuous(y):
        values = np.ravel(y).astype(float)
        raise ValueError(
            f"y looks continuous, with {len(np.unique(values[np.isfinite(values)]))} different "
            f"numbers in {len(values)} rows, but {conflict}. To predict a number, use {remedy}. "
            "If these are classes, give them as text."
        )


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
