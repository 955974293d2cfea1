"""Split delimited text into rows of cells: find its delimiter, its quotes and its comments."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from io import StringIO
from itertools import chain, islice
from pathlib import Path

from ..values import MISSING
from .layout import SAMPLE_ROWS, Rows, find_table, has_header, usual_width
from .notation import is_number
from .sheet import Sheet, check_size, note_on_lines

_DELIMITERS = "\t;,| "  # the first wins a tie
_HASH = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!
_REMARK = re.compile(r"\s*#( |#|\s*$)")  # as a comment starts, and a value seldom does
Hashed = dict[int, str]  # the text of each line that starts with #, by line number


def read_delimited(path: Path, text: str, header: bool | None, names: Collection[str]) -> Sheet:
    delimiter = max(_DELIMITERS, key=lambda mark: _delimiter_score(text[: 2**17 - 1], mark))
    rows, hashed = max(
        (_split(path, reading, delimiter) for reading in _readings(text, delimiter)),
        key=lambda split: usual_width(list(split[0].values()))[1],
    )
    notes = _drop_comments(rows, hashed, header) if hashed else []
    found = find_table(path, rows, header, names)
    # Those who write semicolons often put points between thousands.
    points_may_group = text.count(";") >= len(found.cells)
    return replace(found, notes=[*notes, *found.notes], points_may_group=points_may_group)


def _readings(text: str, delimiter: str) -> list[str]:
    """The text with double quotes for single ones around cells; then as it is, if that differs.

    Only the lengths of the rows can tell whether `'90s,5'` is one cell or two.
    """
    if "'" not in text:
        return [text]
    edge = r"[ \t\r\n]" if delimiter == " " else rf"[{delimiter}\r\n]"
    end = rf"(?= *(?:{edge}|\Z))"
    apostrophe = rf"(?<!{edge})(?<!{edge} )'(?!{end})"
    quoted = (
        rf"""(?:\A|(?<={edge})) *+(?:"(?:[^"]|"")*+"|'((?:''|\\'|[^'\r\n]|{apostrophe})*+)'{end})"""
    )

    def requote(cell: re.Match[str]) -> str:
        if cell[1] is None:  # it is in double quotes already
            return cell[0]
        return '"' + re.sub(r"['\\]'", "'", cell[1]).replace('"', '""') + '"'

    return list(dict.fromkeys([re.sub(quoted, requote, text), text]))


def _split(path: Path, text: str, delimiter: str) -> tuple[Rows, Hashed]:
    rows, hashed, width = Rows(), Hashed(), 2
    try:
        for line, start, cells in _rows(text, delimiter):
            has_breaks = start.count('"') % 2 and delimiter != " "
            if has_breaks and any(_holds_rows(cell, delimiter, width) for cell in cells):
                raise csv.Error("a stray quote takes in the rows below it")
            rows[line] = cells
            if _HASH.match(start):
                hashed[line] = start
            if not _REMARK.match(start):
                width = len(cells)
            check_size(path, len(rows), width)
    except csv.Error as error:
        after = f" after line {max(rows)}" if rows else ""
        if "field limit" in str(error):
            raise ValueError(
                f"{path} has a cell of more than {csv.field_size_limit():,} characters, the "
                f"limit{after and ','}{after}: shorten it, or close its quote."
            ) from None
        raise ValueError(f"{path} is not a table of text{after}: {error}.") from None
    return rows, hashed


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, str, list[str]]]:
    """For each row that is not empty: its line number, the text of its first line, its cells."""
    lines: Iterator[str] = StringIO(text, newline="")
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    number = 0
    for start in lines:
        below = () if _REMARK.match(start) else lines  # a quote in a comment ends with its line
        reader = csv.reader(chain([start], below), delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in next(reader)]
        number += reader.line_num
        if any(cells):
            yield number, start, cells


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) == width - 1 > 0 for line in cell.splitlines()[1:-1])


def _delimiter_score(text: str, delimiter: str) -> float:
    """How well a delimiter fits: the right one gives rows of one length, and splits no number."""
    scores = [0.0]
    for reading in _readings(text, delimiter):
        top = list(islice(_rows(reading, delimiter), 2 * SAMPLE_ROWS))
        hashed = {line: start for line, start, _ in top if _HASH.match(start)}
        rows = _surest_rows({line: cells for line, _, cells in top}, hashed)[:100]
        width, count = usual_width(rows)
        if width > 1 and not (delimiter == " " and any(c[-1:] in (",", ";") for c in rows[-1])):
            cells = [cell for row in rows for cell in row if cell]
            numbers = sum(map(is_number, cells)) / len(cells)
            spaces = (delimiter == " ") / 4  # words have spaces too
            # A header that stays whole, as `a;b` does at commas, points to another delimiter.
            others = {mark for row in rows if len(row) == 1 for mark in "\t;|" if mark in row[0]}
            unsplit = sum(not others.isdisjoint(cell) for cell in cells) / len(cells)
            scores.append(count / len(rows) + numbers / 2 - spaces - unsplit / 2)
    return max(scores)


def _surest_rows(rows: Rows, hashed: Hashed) -> list[list[str]]:
    """The rows that are least likely to be comments. In a list of colours, all start with #."""
    plain = [cells for line, cells in rows.items() if line not in hashed]
    if len(plain) > 5:  # more than a header, titles and notes
        return plain
    likely = [cells for line, cells in rows.items() if not _REMARK.match(hashed.get(line, ""))]
    return likely or list(rows.values())


def _drop_comments(rows: Rows, hashed: Hashed, header: bool | None) -> list[str]:
    """Delete the lines whose # starts a comment, not a value or a header, and return notes."""
    sure = _surest_rows(rows, hashed)[:SAMPLE_ROWS]
    width, count = usual_width(sure)
    columns = zip(*(cells for cells in sure if len(cells) == width), strict=True)
    numeric = [i for i, column in enumerate(columns) if 2 * sum(map(is_number, column)) >= count]
    bare = {line: [rows[line][0].lstrip("# "), *rows[line][1:]] for line in hashed}
    like_rows = {
        line
        for line, cells in bare.items()
        if len(cells) == width
        and any(cells[1:] or cells)
        and all(is_number(cells[i]) or cells[i] in MISSING for i in numeric)
    }
    remarks = {line for line in like_rows if _REMARK.match(hashed[line])}
    plain = [cells[0] for line, cells in rows.items() if line not in hashed]
    values, known = like_rows - remarks, set(plain)
    # A few rows that would be ordinary without their # have been commented out.
    if len(values) < len(plain) and all(0 in numeric or bare[line][0] in known for line in values):
        values = set()
    if len(remarks) > 2 * (len(plain) + len(values)):  # ranks, written as "# 1"
        values |= remarks
    if values:  # then a faulty row that starts as they do is a fault to report, not a comment
        values |= {n for n in hashed if len(rows[n]) > 1 and re.fullmatch(r"#\w+", rows[n][0])}
    comments = hashed.keys() - values
    if header is not False:
        comments -= _restore_header(rows, comments, like_rows if numeric else (), width)
    for line in comments:
        del rows[line]
    odd = sorted(values - set(islice(rows, 1))) if 10 * len(values) < len(rows) else []
    return [
        *note_on_lines("skipped the comment", sorted(comments)),
        *note_on_lines("took # for part of a value, not for a comment,", odd),
    ]


def _restore_header(rows: Rows, comments: set[int], data: Collection[int], width: int) -> set[int]:
    """The comment that names the columns, if no row does. It loses a `# ` such as NumPy writes."""
    table = [line for line in rows if line not in comments and len(rows[line]) >= width - 1]
    start = next((line for line in table if any(rows[line][1:])), min(table, default=0))
    if table and has_header(rows[line] for line in table if line >= start) is not False:
        return set()
    for line in sorted((n for n in comments if n < start and n not in data), reverse=True):
        first, *others = rows[line]
        cells = others if first == "#" and len(others) == width else rows[line]
        if len(cells) == width and all(others) and 2 * sum(map(is_number, cells)) < width:
            rows[line] = [re.sub("^# (?!of )", "", cells[0]), *cells[1:]]
            return {line}
    return set()
