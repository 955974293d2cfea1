"""The file in which a fit saves its searches."""

import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any, Self

import numpy as np

from ..files import digest_of, write_atomically

logger = logging.getLogger(__name__)

FORMAT, VERSION = "evoknn checkpoint", 1
_WORK_PER_SAVE = 20  # times as long as the last save took


class Checkpoint:
    """A fit's `seed`, and its searches by number. A file at `path` overrules the given seed.

    With no `path`, nothing is saved. Leaving a `with` block saves what is new. A save that fails
    is reported, and does not end the fit.
    """

    def __init__(self, path: Path | None, seed: int) -> None:
        self.path, self.seed = path, seed
        self._searches: list[dict[str, Any]] = []
        self._unsaved: dict[int, Callable[[], dict[str, Any]]] = {}
        self._due, self._failing = monotonic(), False
        if path is None:
            return
        if path.parent.is_file():
            raise ValueError(f"checkpoint must be a folder, but {path.parent} is a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            content = _read(path)
            self.seed, self._searches = content["seed"], content["searches"]
            reached = ", ".join(dict.fromkeys(str(s["generation"]) for s in self._searches))
            # A warning is seen with no logging set up, and a silent resume would mislead.
            logger.warning("Resuming from %s, saved at generation %s.", path, reached)
        elif not os.access(path.parent, os.W_OK):
            raise PermissionError(f"The checkpoint folder {path.parent} is not writable.")

    def saved(self, number: int) -> dict[str, Any] | None:
        return self._searches[number] if number < len(self._searches) else None

    def detach(self, number: int) -> "Checkpoint":
        """One search, as number 0 of a checkpoint with a seed of its own and no file."""
        part = Checkpoint(None, Random(f"{self.seed}/{number}").getrandbits(53))
        part._searches = self._searches[number : number + 1]
        return part

    def update(self, number: int, write: Callable[[], dict[str, Any]]) -> None:
        """Note a search's progress. `write` gives its data, and is called only to save."""
        self._unsaved[number] = write
        if monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        if self.path is None or not self._unsaved:
            return
        began = monotonic()
        for number, write in self._unsaved.items():
            self._searches[number : number + 1] = [write()]
        content = {"run": self.path.stem, "seed": self.seed, "searches": self._searches}
        header = {
            "format": FORMAT,
            "version": VERSION,
            "sha256": digest_of(json.loads(_text(content))),
        }
        try:
            write_atomically(self.path, _text(header | content))
        except OSError as error:
            if not self._failing:
                logger.warning("Cannot save %s, and going on without: %s", self.path, error)
            self._failing = True
        else:
            self._failing = False
            self._unsaved.clear()
        self._due = monotonic() + _WORK_PER_SAVE * (monotonic() - began)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._save()


def _read(path: Path) -> dict[str, Any]:
    def damaged(reason: object) -> ValueError:
        return ValueError(
            f"The checkpoint {path} is damaged ({reason}): restore it, or delete it to start again."
        )

    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(error) from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise damaged("it is some other JSON")
    version, digest = content.pop("version", None), content.pop("sha256", None)
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"The checkpoint {path} has format version {version}, newer than this evoknn's "
            f"{VERSION}: upgrade evoknn, or use another folder."
        )
    if version != VERSION or digest != digest_of(content):
        raise damaged("it has changed since it was written")
    if content["run"] != path.stem:
        raise damaged("it is of another run")
    return content


def _text(content: dict[str, Any]) -> str:
    # A callback may have put anything in the logbook.
    return json.dumps(
        content,
        default=lambda x: x.tolist() if isinstance(x, np.generic | np.ndarray) else str(x),
    )
