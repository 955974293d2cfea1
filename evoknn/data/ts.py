"""Read the `.ts` format of aeon and sktime: a header of @tags, then a line for each case.

A case is its channels and then any target, parted by colons. Commas part a channel's points.
"""

import re
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

import numpy as np

from ..common import Floats, listing, suggest
from ..values import MISSING, NUMBER, TRUTHS, finder
from .channels import check_points, signal_sheet
from .sheet import Sheet, check_size

_TAGS = (
    "@problemname", "@timestamps", "@missing", "@univariate", "@dimension", "@dimensions",
    "@equallength", "@serieslength", "@classlabel", "@targetlabel",
)  # fmt: skip
SIGNATURE = re.compile(rf"(?:\s*[#%][^\r\n]*[\r\n])*+\s*({'|'.join(_TAGS)})\s", re.IGNORECASE)


@dataclass
class _Header:
    """What every case must be like. The first case settles what the tags leave open."""

    channels: int | None = None
    equal_length: bool = False
    length: int | None = None
    task: str | None = None
    tells_task: bool = False
    labels: tuple[str, ...] = ()

    def read(self, tag: str, words: list[str]) -> None:
        match tag.lower():
            case "@timestamps" if _truth(tag, words):
                raise ValueError(
                    f"it says {tag} true, but evoknn reads no time stamps; resample the signals "
                    "at even steps, and save them without"
                )
            case "@univariate" if _truth(tag, words):
                self.channels = 1
            case "@dimension" | "@dimensions":
                self.channels = _count(tag, words)
            case "@equallength":
                self.equal_length = _truth(tag, words)
            case "@serieslength":  # writers put 0 or -1 for unequal lengths
                self.length = None if words in (["0"], ["-1"]) else _count(tag, words)
            case "@classlabel":
                self.tells_task = True
                if _truth(tag, words):
                    self.task, self.labels = "classification", tuple(words[1:])
            case "@targetlabel":
                self.tells_task = True
                self.task = "regression" if _truth(tag, words) else self.task
            case other if not other.startswith("@"):
                raise ValueError(f"{tag!r:.40} stands where a #comment, a @tag or @data should")
            case other if other not in _TAGS:
                raise ValueError(f"{tag!r:.40} is no tag; {suggest(other, _TAGS).rstrip('.')}")

    def case(self, text: str) -> tuple[list[Floats], str | None]:
        parts = text.split(":")
        if self.task and len(parts) == 1:
            raise ValueError("it has no colon, and so no target after its points")
        target = self._target(parts.pop().strip()) if self.task else None
        self.channels = self.channels or len(parts)
        if len(parts) != self.channels:
            raise ValueError(f"it has {len(parts)} channel(s), not {self.channels}")
        channels = list(map(_points, parts))
        for points in channels:
            if self.equal_length and not np.isnan(points).all():
                self.length = self.length or len(points)
                if len(points) != self.length:
                    raise ValueError(
                        f"it has {len(points)} points, not {self.length}, though the header says "
                        "@equalLength true"
                    )
        return channels, target

    def _target(self, text: str) -> str | None:
        if text in self.labels:
            return text
        if text in MISSING:
            return None
        if self.task == "regression" and not re.fullmatch(NUMBER, text):
            raise ValueError(f"its target {text!r:.40} is not a number")
        if not self.labels:
            return text
        # aeon ignores the letter case of labels, and so its files may not agree in it.
        place = finder([label.lower() for label in self.labels])(text.lower())
        if place < 0:
            raise ValueError(f"its class {text!r:.40} is not among {listing(self.labels)}")
        return self.labels[place]


def read_ts(path: Path, text: str) -> Sheet:
    header, in_data, points = _Header(), False, 0
    cases, targets = dict[int, list[Floats]](), []
    for line, content in enumerate(map(str.strip, StringIO(text, newline=None)), start=1):
        if not content or content[0] in "#%":
            continue
        try:
            if in_data:
                cases[line], target = header.case(content)
                targets.append(target)
                points += sum(map(len, cases[line]))
            elif content.lower() != "@data":
                tag, *words = content.split()
                header.read(tag, words)
            elif header.tells_task:
                in_data = True
            else:
                raise ValueError("neither @classLabel nor @targetLabel comes before @data")
        except ValueError as error:
            cause = str(error) + "." * (not str(error).endswith("?"))
            raise ValueError(f"Cannot read line {line} of {path} as .ts: {cause}") from None
        check_size(path, len(cases), header.channels or 1)
        check_points(path, points)
    if not cases:
        raise ValueError(f"{path} has no cases: in a .ts file they follow the line @data.")
    sheet = signal_sheet(cases, targets if header.task else None, header.task)
    return replace(sheet, types={"target": "number"}) if header.task == "regression" else sheet


def _truth(tag: str, words: list[str]) -> bool:
    if not words or words[0].lower() not in TRUTHS:
        raise ValueError(f"{tag} must be followed by true or false")
    return bool(TRUTHS[words[0].lower()])


def _count(tag: str, words: list[str]) -> int:
    if len(words) != 1 or not words[0].isdecimal() or not int(words[0]):
        raise ValueError(f"{tag} must be followed by a whole number above 0")
    return int(words[0])


def _points(channel: str) -> Floats:
    cells = ["nan" if cell in MISSING else cell for cell in map(str.strip, channel.split(","))]
    try:
        points = np.array(cells, float)
    except ValueError:
        fault = next(c for c in cells if c.lower() != "nan" and not re.fullmatch(NUMBER, c))
        advice = " (evoknn reads no time stamps)" * fault.startswith("(")
        raise ValueError(f"{fault!r:.40} is not a number{advice}") from None
    if np.isinf(points).any():
        raise ValueError(f"{cells[np.isinf(points).argmax()]!r:.40} is not a finite number")
    return points
