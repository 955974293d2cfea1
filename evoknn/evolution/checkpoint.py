"""The file in which a fit saves its searches."""

import json
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from ..files import digest_of, write_atomically
from .history import new_logbook
from .learner import Learner
from .loop import Evolution, Genome
from .selection import Score

logger = logging.getLogger(__name__)

FORMAT, VERSION = "evoknn checkpoint", 3
_WORK_PER_SAVE = 20  # times as long as the last save took


class Checkpoint:
    """A fit's `seed`, and its searches by number. A file at `path` overrules the given seed.

    With no `path`, nothing is saved. Leaving a `with` block saves what is new. A save that fails
    is reported, and does not end the fit. An earlier release may have saved the run under another
    name: that file is the `source`, and goes once the run is saved under its own.
    """

    def __init__(self, path: Path | None, seed: int, source: Path | None = None) -> None:
        self.path, self.seed, self._source = path, seed, source
        self.searches: list[dict[str, Any]] = []
        self.began_in = VERSION  # the format in which the run was first saved
        self._unsaved: dict[int, Callable[[], dict[str, Any]]] = {}
        self._due, self._failing = monotonic(), False
        if path is None:
            return
        if path.parent.is_file():
            raise ValueError(f"checkpoint must be a folder, but {path.parent} is a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if (source := source or path).exists():
            content = read_checkpoint(source)
            self.seed, self.began_in = content["seed"], content["began_in"]
            self.searches = content["searches"]
            reached = ", ".join(dict.fromkeys(str(s["generation"]) for s in self.searches))
            # A warning is seen with no logging set up, and a silent resume would mislead.
            logger.warning("Resuming from %s, saved at generation %s.", source, reached)
        elif not os.access(path.parent, os.W_OK):
            raise PermissionError(f"The checkpoint folder {path.parent} is not writable.")

    def saved(self, number: int) -> dict[str, Any] | None:
        """The latest state of a search, if it has begun."""
        if number in self._unsaved:
            return self._unsaved[number]()
        return self.searches[number] if number < len(self.searches) else None

    def ended_in(self, number: int) -> int:
        """The format of the release that ran a search's latest generation."""
        return int((self.saved(number) or {}).get("version", VERSION))

    def detach(self, number: int) -> "Checkpoint":
        """One search, as number 0 of a checkpoint with a seed of its own and no file."""
        part = Checkpoint(None, Random(f"{self.seed}/{number}").getrandbits(53))
        part.searches = self.searches[number : number + 1]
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
            self.searches[number : number + 1] = [write()]
        content = {"run": self.path.stem, "seed": self.seed, "searches": self.searches}
        content["began_in"] = self.began_in
        header = {
            "format": FORMAT,
            "version": VERSION,
            "sha256": digest_of(json.loads(_text(content))),
        }
        try:
            write_atomically(self.path, _text(header | content))
            if self._source and self._source != self.path:
                self._source.unlink(missing_ok=True)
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


class Leader(NamedTuple, Generic[Genome]):
    """A genome, as it was when it took the lead."""

    generation: int
    genome: Genome
    score: Score


@dataclass(frozen=True)
class Snapshot(Generic[Genome]):
    """All that a search needs in order to go on from the end of a generation."""

    state: Evolution[Genome]
    leaders: tuple[Leader[Genome], ...]
    random: tuple[Any, ...]  # the generator's state
    memory: dict[str, Any]  # the learner's

    def to_json(self, learner: Learner[Genome]) -> dict[str, Any]:
        state = self.state
        return {
            "version": VERSION,
            "generation": state.generation,
            "leaders": [
                [generation, learner.to_json(genome), list(map(_finite, score))]
                for generation, genome, score in self.leaders
            ],
            "population": list(map(learner.to_json, state.population)),
            "scores": [list(map(_finite, score)) for score in state.scores],
            "best_score": list(map(_finite, state.best_score)),
            # Ctrl-C may have come when the logbook was one generation ahead.
            "logbook": [
                record | {name: _finite(record[name]) for name in ("max", "avg")}
                for record in state.logbook[: state.generation + 1]
            ],
            "memory": self.memory,
            "random": self.random,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], learner: Learner[Genome]) -> Self:
        leaders = tuple(
            Leader(generation, learner.from_json(genome), tuple(map(float, score)))
            for generation, genome, score in saved["leaders"]
        )
        scores = [tuple(map(float, score)) for score in saved["scores"]]
        state = Evolution(
            generation=saved["generation"],
            population=list(map(learner.from_json, saved["population"])),
            scores=scores,
            best=leaders[-1].genome,
            # Before format 3, every selection kept the best.
            best_score=max([*scores, tuple(map(float, saved.get("best_score", ())))]),
            improved_at=leaders[-1].generation,
            logbook=new_logbook(
                record | {name: float(record[name]) for name in ("max", "avg")}
                for record in saved["logbook"]
            ),
        )
        version, words, spare = saved["random"]
        return cls(state, leaders, (version, tuple(words), spare), saved["memory"])


def _finite(number: float) -> float | str:
    """JSON has no infinity, so that becomes text."""
    return number if math.isfinite(number) else str(number)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Its content, with the formats that the run began in and that each search is in."""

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
    if version not in range(1, VERSION + 1) or digest != digest_of(content):
        raise damaged("it has changed since it was written")
    if content["run"] != path.stem:
        raise damaged("it is of another run")
    searches = [{"version": version} | search for search in content["searches"]]
    return {"began_in": version} | content | {"searches": searches}


def _text(content: dict[str, Any]) -> str:
    # A callback may have put anything in the logbook.
    return json.dumps(
        content,
        default=lambda x: x.tolist() if isinstance(x, np.generic | np.ndarray) else str(x),
    )
