"""The units of columns: as the user gives them, or as their names or kinds tell."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from ..columns import Place
from ..common import suggest
from ..data.encoding import Encoding
from .style import one_line

Units: TypeAlias = Mapping[str, str]  # by column

_TIMES = "year|month|week|day|hour|minute|second"
# Only a known unit is taken from a name, or "pressure (systolic)" would be measured in systolics.
_UNIT = (
    r"(?:[kdcmuµμnpf]?(?:g|l|m|s|mol|eq|u|iu|hz|pa|v|w|cal)|mm ?hg|bpm|min|h|°[cf]?|%|lbs?"
    rf"|(?:{_TIMES}|beat|cell)s?)(?:\^?[23]|[²³])?"
)
_NAME_AND_UNIT = re.compile(rf"(.*\S)\s*[(\[]({_UNIT}(?:/{_UNIT})*)[)\]]", re.IGNORECASE)


def checked_units(units: Units | None, encoding: Encoding) -> dict[str, str]:
    """The given units, each on one line. Each must be of a column that could have it."""
    if not isinstance(units := {} if units is None else units, Mapping):
        raise ValueError(f"units must be a dict such as {{'age': 'years'}}, not {units!r:.80}.")
    for name, unit in units.items():
        if name not in encoding.names:
            raise ValueError(f"No column {name!r} for a unit; {suggest(str(name), encoding.names)}")
        if not isinstance(unit, str) or not unit.strip():
            raise ValueError(f"The unit of {name!r} must be some text, not {unit!r}.")
        if encoding.names.index(name) in encoding.categories:
            raise ValueError(f"Column {name!r} holds categories, which have no unit.")
        found = _NAME_AND_UNIT.fullmatch(name)
        if (own := _own_unit(name, encoding) or (found[2] if found else "")) not in ("", unit):
            raise ValueError(f"The model measures {name!r} in {own}, not in {unit}.")
    return {name: one_line(unit).strip() for name, unit in units.items()}


def _own_unit(name: str, encoding: Encoding) -> str:
    if name in encoding.gathering.columns and isinstance(
        encoding.gathering.columns[name][0], Place
    ):
        return "km"
    return "days" if encoding.names.index(name) in encoding.times else ""


def name_and_unit(name: str, units: Units, encoding: Encoding) -> tuple[str, str]:
    """A column's name without its unit, and that unit if it is known."""
    unit = units.get(name) or _own_unit(name, encoding)
    if (found := _NAME_AND_UNIT.fullmatch(name)) and unit in ("", found[2]):
        short = found[1]
        # Another column may measure the same thing in another unit.
        return name if short in encoding.names else short, found[2]
    return name, unit


def heading(name: str, units: Units) -> str:
    """A column's name with its given unit, unless it ends with that already."""
    unit = f"({units[name]})" if name in units else ""
    return name if name.endswith(unit) else f"{name} {unit}"


def with_unit(amount: str, unit: str) -> str:
    is_one = amount == "1" and re.fullmatch(f"({_TIMES})s", unit)
    return f"{amount}{' ' * (unit not in ('%', '°'))}{unit[:-1] if is_one else unit}"


def units_in_words(units: Units) -> str:
    listed = "; ".join(f"{one_line(name)} in {unit}" for name, unit in units.items())
    return listed and f"Units: {listed}."
