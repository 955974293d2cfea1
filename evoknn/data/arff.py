"""Read the text formats that declare their columns: Weka's ARFF, and KEEL's variant of it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .notation import as_days
from .sheet import ColumnType, Sheet, check_size, distinct_names

SIGNATURE = re.compile(r"(?:\s*%[^\r\n]*[\r\n])*+\s*@relation\b", re.IGNORECASE)
# As in Weka, commas and white space both part values, and % starts a comment. But the % of a
# value such as 10% is kept, and so is the place of an empty value.
_TOKEN = re.compile(
    r"""%.*|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[{}]|(?:^|(?<=,))(?=\s*(?:,|$))"""
    r"|(?:[^\s,{}%]|(?<=\d)%(?! *[^\s,{}\d-]))+"
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {  # Java's, and strptime's
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip


@dataclass
class _Attribute:
    name: str
    type: ColumnType | None  # None if it is nominal
    values: dict[str, None] = field(default_factory=dict)  # a nominal one's, in order
    date_format: str = "ISO8601"

    def read(self, token: str) -> str | None:
        """A value as a sheet holds it: None if it is missing."""
        if token in ("", "?", "<null>"):
            return None
        value = _unquote(token)
        if self.type is None and value not in self.values:
            raise ValueError(f"{value!r:.60} is not a declared value of {self.name!r}")
        try:
            return str(float(value)) if self.type == "number" else value
        except ValueError:
            raise ValueError(f"{value!r:.60} in {self.name!r} is not a number") from None


def read_arff(path: Path, text: str) -> Sheet:
    """The file's table. Its target is KEEL's declared output, or else the last column."""
    attributes: list[_Attribute] = []
    roles: dict[str, list[str]] = {}
    rows, weights, in_data = {}, {}, False
    for line, tokens in _lines(text):
        try:
            if in_data:
                if tokens[-3::2] == ["{", "}"] and len(tokens) > 3:
                    weights[line], tokens = _weight(tokens[-2]), tokens[:-3]
                rows[line] = _row(tokens, attributes)
            elif (keyword := tokens[0].lower()) == "@attribute":
                attributes.append(_attribute(list(filter(None, tokens[1:]))))
            elif keyword in ("@input", "@inputs", "@output", "@outputs"):
                roles.setdefault(keyword.rstrip("s"), []).extend(_named(tokens[1:], attributes))
            elif keyword == "@data" and attributes:
                in_data = True
            elif keyword != "@relation":
                raise ValueError(f"{tokens[0]!r:.60} stands where @attribute or @data should")
        except ValueError as error:
            raise ValueError(f"{path} is not valid ARFF or KEEL on line {line}: {error}.") from None
        check_size(path, len(rows), len(attributes))
    if not rows:
        raise ValueError(f"{path} has no rows below a line that says @data.")

    names, notes = distinct_names(attribute.name for attribute in attributes)
    declared = dict(zip(names, attributes, strict=True))
    cells = pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
    inputs = roles.get("@input")
    outputs = roles.get("@output") or [n for n in names if n not in (inputs or ())][-1:]
    return Sheet(
        cells,
        notes=notes,
        typed=True,
        types={name: each.type for name, each in declared.items() if each.type},
        days={n: _days(cells[n], a.date_format) for n, a in declared.items() if a.type == "date"},
        categorical=[name for name, each in declared.items() if each.type is None],
        target=(outputs or names)[-1],
        unused=set(names) - set(inputs) if inputs else roles.get("@output", ()),
        weights=pd.Series(weights).reindex(cells.index, fill_value=1.0) if weights else None,
    )


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the tokens of each line that is more than a comment."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
        if any(tokens):
            yield number, tokens


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)", lambda code: _unescape(code[1]), token[1:-1])


def _unescape(code: str) -> str:
    if len(code) == 1:
        return _ESCAPES.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, kind, rest = _unquote(tokens[0]), tokens[1].lower(), tokens[2:]
    if kind == "{" and "}" in rest[1:]:
        return _Attribute(name, None, dict.fromkeys(map(_unquote, rest[: rest.index("}")])))
    if kind.split("[")[0] in ("numeric", "real", "integer"):  # KEEL adds a range
        return _Attribute(name, "number")
    if kind == "string":
        return _Attribute(name, "text")
    if kind != "date":
        raise ValueError(f"the type of {name!r} is not numeric, string, date or a list in braces")
    java = _unquote(rest[0]) if rest else "ISO8601"
    pattern = re.sub(
        r"'([^']*)'|([A-Za-z])\2*", lambda part: part[1] or _DATE_FIELDS.get(part[0], part[0]), java
    )
    return _Attribute(name, "date", date_format=pattern)


def _named(tokens: list[str], attributes: list[_Attribute]) -> Iterator[str]:
    """The attributes that KEEL's @inputs or @outputs lists, in any letter case."""
    known = {a.name.casefold(): a.name for a in attributes} | {a.name: a.name for a in attributes}
    for name in map(_unquote, filter(None, tokens)):
        if name not in known and name.casefold() not in known:
            raise ValueError(f"there is no attribute {name!r}")
        yield known.get(name) or known[name.casefold()]


def _weight(token: str) -> float:
    if not 0 <= float(token) < np.inf:
        raise ValueError(f"a weight must be finite and at least 0, not {token}")
    return float(token)


def _row(tokens: list[str], attributes: list[_Attribute]) -> list[str | None]:
    width = len(attributes)
    if tokens[0] == "{":  # a sparse row lists positions and values; the rest are 0 or the first
        pairs = list(filter(None, tokens))[1:]
        given = dict(zip(map(int, pairs[:-1:2]), pairs[1::2], strict=True))
        if pairs[-1:] != ["}"] or not given.keys() <= set(range(width)):
            raise ValueError(f"a sparse row must pair positions below {width} with values")
        return [
            each.read(given[place]) if place in given else next(iter(each.values), "0.0")
            for place, each in enumerate(attributes)
        ]
    if len(tokens) > width:  # spare commas
        tokens = tokens[:width] if not any(tokens[width:]) else list(filter(None, tokens))
    if len(tokens) != width:
        raise ValueError(f"it has {len(tokens)} values for {width} attributes")
    return [attribute.read(token) for attribute, token in zip(attributes, tokens, strict=True)]


def _days(cells: "pd.Series[str]", date_format: str) -> "pd.Series[float]":
    def read(cell: str) -> Any:
        with suppress(ValueError):  # it is reported with its line, if the column is used
            return cell if date_format == "ISO8601" else datetime.strptime(cell, date_format)
        return None

    return pd.Series(as_days(pd.Series([c and read(c) for c in cells], dtype=object)), cells.index)
