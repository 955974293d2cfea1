"""Types, argument checks and seeding that every layer uses."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from random import Random

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
Seed = int | Random | np.random.Generator | np.random.RandomState | None


def check_integer(name: str, value: object, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def check_number(name: str, value: object, low: float, high: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        span = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def check_distinct(what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Each {what} needs a name of its own; repeated: {listing(repeated)}.")


def check_names(what: str, names: Iterable[str]) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ValueError(f"{what}s must be a list of names, not {names!r}.")
    check_distinct(what, listed)
    return tuple(map(str, listed))


def check_columns(table: ArrayLike, names: Sequence[str]) -> None:
    given = list(getattr(table, "columns", names))
    if given != list(names) and set(given) & set(names):  # unrelated names go by position
        raise ValueError(f"The columns are {listing(given)}, but must be {listing(names)}.")
    if len(shape := np.shape(table)) != 2 or shape[1] != len(names):
        raise ValueError(f"Expected rows of {len(names)} columns, not shape {shape}.")


def check_table(table: ArrayLike, names: Sequence[str], *, allow_nan: bool = False) -> Floats:
    """The values of `table`, which must have the columns `names` and be finite."""
    check_columns(table, names)
    values = np.asarray(table, dtype=float)
    if (faults := np.argwhere(np.isinf(values) if allow_nan else ~np.isfinite(values))).size:
        row, column = faults[0]
        fault = "NaN, a missing value," if np.isnan(values[row, column]) else "infinity"
        raise ValueError(
            f"Column {names[column]!r} contains {fault} in row {row} (counting from 0): "
            "drop or fill such values first."
        )
    return values


def fresh_name(name: str, taken: Collection[str]) -> str:
    """`name`, with as many primes as make it new."""
    return fresh_name(name + "'", taken) if name in taken else name


def listing(items: Collection[object], most: int = 12) -> str:
    """Quote items for a message, cutting a long list short."""
    shown = ", ".join(map(repr, list(items)[:most]))
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def suggest(name: str, known: Collection[str]) -> str:
    """Offer the known name that was probably meant, or else all of them."""
    if close := get_close_matches(name[:100], known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"the choices are {listing(known)}." if known else "there are none."


def seeded(random_state: Seed) -> Random:
    """A private generator. `None` takes fresh entropy, and leaves the global generators alone."""
    if isinstance(random_state, Random):
        return random_state
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return Random(random_state.bytes(16))
    if random_state is None:
        return Random()
    check_integer("random_state", random_state, 0)
    return Random(int(random_state))


def to_digits(values: Floats, digits: int) -> Floats:
    """Round to so many significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
