"""What the estimators that search share: the settings of a run, its budget and its checkpoint."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from .. import format1
from ..common import Seed, seeded
from ..data.encoding import Encoding
from ..distance import DistanceSet
from ..evolution.budget import Budget
from ..evolution.checkpoint import VERSION, Checkpoint
from ..evolution.loop import Callback, Limits, check_callbacks
from ..fingerprint import RESUMABLE, fingerprint, scoring_answers, settings_of
from ..parallel.process_map import ProcessMap
from ..training import TrainingSet
from .base import Estimator
from .rows import GivenRows


class Effort(NamedTuple):
    """How long a search goes on, unless the user says otherwise."""

    population_size: int
    generations: int
    patience: int | None


@dataclass(kw_only=True, repr=False, eq=False)
class Evolving(Estimator):
    """An estimator that searches. Each adds `population_size`, `generations` and `sample_size`."""

    patience: int | None = None
    max_time: float | None = None
    checkpoint: str | PathLike[str] | None = None
    engine: str = "auto"
    n_jobs: int | None = None
    executor: Any = None
    callbacks: Sequence[Callback] | None = None
    verbose: bool = False
    random_state: Seed = None

    def _encoded(self, rows: GivenRows, indicators: bool) -> tuple[Encoding, TrainingSet]:
        """A saved run carries on with the rows that it began with."""
        if self.checkpoint is not None:
            self.encoding_, data = rows.as_in_format_2().encoded(indicators)
            seed = seeded(deepcopy(self.random_state)).getrandbits(53)
            if self._checkpoint_file(data, seed)[0].exists():
                return self.encoding_, data
        return super()._encoded(rows, indicators)

    def _budget(
        self, data: TrainingSet, checkpoint: Checkpoint | None = None, usual: Effort | None = None
    ) -> Budget:
        """The `usual` effort stands in for a `population_size` or `generations` of None."""
        size, generations, patience = self.population_size, self.generations, self.patience
        if usual is not None:
            size = usual.population_size if size is None else size
            if generations is None:
                generations = usual.generations
                patience = usual.patience if patience is None else patience
        return Budget(
            size,
            Limits(generations, patience, self.max_time),
            self._sample_size(data),
            checkpoint or self._checkpoint(data, None),
            getattr(self, "selection", "tournament"),
            check_callbacks(self.callbacks),
            self.verbose,
            ProcessMap(self.n_jobs, executor=self.executor),
        )

    def _sample_size(self, data: TrainingSet) -> Any:
        return self.sample_size

    def _checkpoint(self, data: TrainingSet, pset: DistanceSet | None) -> Checkpoint:
        """The run's seed, and what an earlier fit of it saved."""
        seed = seeded(self.random_state).getrandbits(53)
        if self.checkpoint is None:
            return Checkpoint(None, seed)
        path, is_format_1 = self._checkpoint_file(data, seed)
        return (
            format1.open_checkpoint(path, self, data, pset, seed)
            if is_format_1
            else Checkpoint(path, seed)
        )

    def _checkpoint_file(self, data: TrainingSet, seed: int) -> tuple[Path, bool]:
        """The file that this run has, or will have; and whether it is of format 1."""
        if not isinstance(self.checkpoint, str | PathLike) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be the path of a folder, not {self.checkpoint!r}.")
        settings = {name: v for name, v in settings_of(self).items() if name not in RESUMABLE}
        settings["random_state"] = None if self.random_state is None else seed
        if callable(settings.get("scoring")):
            settings["scoring"] = scoring_answers(self.scoring, data)
        columns = (
            self.encoding_.names,
            list(self.encoding_.categories),
            list(self.encoding_.indicators),
        )
        rows = data.features, data.y, data.labels, data.groups, data.weights
        name = fingerprint([VERSION, type(self), columns, rows, sorted(settings.items())])
        path = Path(self.checkpoint).expanduser() / f"{name}.json"
        older = None if path.exists() else format1.find_checkpoint(path.parent, self, data, seed)
        return older or path, older is not None
