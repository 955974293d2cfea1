"""Find in a file the columns that a model's own are made of."""

import re
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from ..common import listing
from ..values import bare_value
from .channels import with_arrays
from .columns import Column, choose_decimal
from .encoding import Encoding
from .gathering import continues
from .sheet import Sheet

_BY_PLACE = re.compile(r"x\d+")  # the name of a channel, or of a column under no header


class Source(NamedTuple):
    place: int  # of the model's column that it is, or is a part of
    name: str  # as the model knows it
    column: str  # as the file has it


def sources_of(encoding: Encoding) -> dict[str, list[str]]:
    """For each of a model's columns, those of its training table that made it."""
    gathered = encoding.gathering.columns
    return {name: gathered[name].sources if name in gathered else [name] for name in encoding.names}


def find_sources(sheet: Sheet, encoding: Encoding) -> tuple[Sheet, list[Source]]:
    """The sheet, in which bare rows of points have become signals, and the model's sources."""
    if sheet.cells.empty:
        raise ValueError("The table has no rows to predict.")
    sources = sources_of(encoding)
    if len(encoding.arrays) == len(sources):
        if not sheet.has_header and _takes_bare_rows(encoding):
            sheet = _rows_as_signals(sheet, encoding)
        if sheet.has_channels:
            return sheet, _channels(sheet, encoding)
    names = list(dict.fromkeys(source for own in sources.values() for source in own))
    if not sheet.has_header and sheet.cells.shape[1] == len(names):
        if all(map(_BY_PLACE.fullmatch, names)) and encoding.gathering.columns:
            names.sort(key=lambda name: int(name[1:]))
        elif len(names) > len(sources):  # the model does not know where each of them stood
            raise ValueError(f"The table needs a header, to tell {listing(names)} apart.")
        found = dict(zip(names, sheet.cells.columns, strict=True))
    else:
        sources = {name: _present(sheet, encoding, name, own) for name, own in sources.items()}
        found = _by_name(sheet, [source for own in sources.values() for source in own])
    return sheet, [
        Source(place, name, found[name])
        for place, own in enumerate(sources.values())
        for name in own
    ]


def _takes_bare_rows(encoding: Encoding) -> bool:
    """Whether a model has one signal, which it cannot find by its columns' places."""
    own, *others = sources_of(encoding).values()
    is_by_place = len(own) > 1 and all(map(_BY_PLACE.fullmatch, own))
    return not others and not is_by_place and bool(encoding.signals)


def _rows_as_signals(sheet: Sheet, encoding: Encoding) -> Sheet:
    """Only the width can show that no label stands among the points."""
    signal, names = encoding.arrays[0], list(sheet.cells.columns)
    if signal.lengths_vary or len(names) != signal.arrays.length:
        takes = "any number of" if signal.lengths_vary else signal.arrays.length
        raise ValueError(
            f"The table has {len(names)} columns and no header, and the model takes a signal of "
            f"{takes} points. If each row starts with a class, end the file's name in _TEST.tsv."
        )
    decimal, advice = choose_decimal(sheet, names), "mend or empty that cell"
    points = pd.concat([Column(sheet, name, decimal).as_numbers(advice) for name in names], axis=1)
    # Under a name of its own, so that every column can still be copied.
    return replace(with_arrays(sheet, {"signal": points.to_numpy()}), has_channels=True)


def _channels(sheet: Sheet, encoding: Encoding) -> list[Source]:
    """A model of such a file may have left channels out. Any other takes them in its own order."""
    channels = list(sheet.arrays)
    taken = [own[0] if len(own) == 1 else name for name, own in sources_of(encoding).items()]
    known = taken
    if all(map(_BY_PLACE.fullmatch, taken)):
        known = [*taken, *filter(_BY_PLACE.fullmatch, encoding.reading.left_out)]
    if len(known) != len(channels):
        raise ValueError(
            f"The file has {len(channels)} channel(s), but the model takes {len(known)}."
        )
    found = taken if set(known) == set(channels) else channels[: len(taken)]
    return [Source(place, taken[place], column) for place, column in enumerate(found)]


def _present(sheet: Sheet, encoding: Encoding, name: str, sources: list[str]) -> list[str]:
    """A column's sources in this file. A pattern may match more or fewer, at the end."""
    if encoding.names.index(name) not in encoding.arrays:
        return sources
    if name in sheet.arrays:
        return [name]
    kind, spelled = encoding.gathering.columns[name].kind, _spellings(sheet)
    if len(sources) == 1 and spelled.get(_folded(sources[0])) not in (None, *sheet.arrays):
        raise ValueError(
            f"The model takes an array in each row of {sources[0]!r}, which text cannot hold: "
            "give a .ts file, or Parquet with a column of lists."
        )
    if not any(isinstance(s, str) and s not in sources for s in kind.sources):  # no pattern
        return sources
    ends = [end for end, source in enumerate(sources, start=1) if _folded(source) in spelled]
    known = [*encoding.reading.left_out, *(s for own in sources_of(encoding).values() for s in own)]
    others = set(map(_folded, known))
    return sources[: max(ends, default=len(sources))] + [
        column
        for column in sheet.cells.columns
        if _folded(column) not in others and continues(sources, column)
    ]


def _by_name(sheet: Sheet, names: list[str]) -> dict[str, str]:
    """The file's name for each column, which is the same in any letter case."""
    present, spelled = list(sheet.cells.columns), _spellings(sheet)
    found = {n: n if n in sheet.cells else spelled.get(_folded(n), "") for n in names}
    if missing := [name for name, column in found.items() if column not in sheet.cells]:
        has = listing(present) if sheet.has_header else f"{len(present)}, and no header"
        advice = " If its first row is data, give --no-header." * (
            sheet.has_header and not sheet.arrays and missing == names
        )
        raise ValueError(
            f"The table lacks the model's column(s) {listing(missing, 30)}; it has {has}.{advice}"
        )
    return found


def _spellings(sheet: Sheet) -> dict[str, str]:
    return {_folded(name): name for name in sheet.cells.columns}


def _folded(name: str) -> str:
    return str(bare_value(name)).casefold()
