"""What the estimators that search share: the settings of a run, its budget and its checkpoint."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from ..common import Seed, seeded
from ..evolution.budget import Budget
from ..evolution.checkpoint import VERSION, Checkpoint, read_checkpoint
from ..evolution.loop import Callback, Limits, check_callbacks
from ..fingerprint import run_name
from ..migration import checkpoints
from ..parallel.process_map import ProcessMap
from ..settings import BLIND_SEARCH, Effort
from ..training import TrainingSet
from .base import Estimator
from .rows import Encoded, GivenRows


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

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and those of a search as `search__crossover`."""
        search = params.get("search", self._setting("search"))
        if any(key.startswith("search__") for key in params):
            if not hasattr(search, "set_params"):
                raise ValueError(
                    f"search is {search!r}, which has no parameters: give an object, such as "
                    "evoknn.evolution.GP() or Refine()."
                )
            params["search"] = deepcopy(search)  # other estimators may share it
        super().set_params(**params)
        return self

    def _encoded(self, rows: GivenRows, indicators: bool) -> Encoded:
        """A saved run carries on with the rows that it began with."""
        if self._has_saved_runs():
            self.encoding_, data, labels = rows.as_in_format_2().encoded(indicators)
            if self._source(data).exists():
                return self.encoding_, data, labels
        return super()._encoded(rows, indicators)

    def _learns_unbalanced(self, data: TrainingSet) -> bool:
        """A run of an earlier format goes on with the weights that it began with."""
        if not super()._learns_unbalanced(data):
            return False
        if not (self._has_saved_runs() and (source := self._source(data)).exists()):
            return True
        return bool(read_checkpoint(source)["began_in"] >= VERSION)

    def _has_saved_runs(self) -> bool:
        """If not, there is no need to fingerprint the table in search of one."""
        return self.checkpoint is not None and any(self._folder().glob("*.json"))

    def _source(self, data: TrainingSet) -> Path:
        """The file that this run would be read from. Looking does not use up the seed."""
        return self._checkpoint_files(data, seeded(deepcopy(self.random_state)).getrandbits(53))[1]

    def _folder(self) -> Path:
        if not isinstance(self.checkpoint, str | PathLike) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be the path of a folder, not {self.checkpoint!r}.")
        return Path(self.checkpoint).expanduser()

    def _budget(self, data: TrainingSet, usual: Effort | None = None) -> Budget:
        """The `usual` effort stands in for a `population_size` or `generations` of None."""
        size, generations, patience = self.population_size, self.generations, self.patience
        checkpoint = self._checkpoint(data)
        if usual is not None:
            # A start breeds its signals' leaves itself, and with no other column that is all to do.
            if usual != BLIND_SEARCH and len(data.signals) == data.X.shape[1]:
                usual = usual._replace(generations=0)
            usual = checkpoints.effort_of(checkpoint, usual)
            size = usual.population_size if size is None else size
            if generations is None:
                generations = usual.generations
                patience = usual.patience if patience is None else patience
        return Budget(
            size,
            Limits(generations, patience, self.max_time),
            self._sample_size(data),
            checkpoint,
            getattr(self, "selection", "tournament"),
            check_callbacks(self.callbacks),
            self.verbose,
            ProcessMap(self.n_jobs, executor=self.executor),
        )

    def _sample_size(self, data: TrainingSet) -> Any:
        return self.sample_size

    def _checkpoint(self, data: TrainingSet) -> Checkpoint:
        """The run's seed, and what an earlier fit of it saved."""
        seed = seeded(self.random_state).getrandbits(53)
        if self.checkpoint is None:
            return Checkpoint(None, seed)
        path, source = self._checkpoint_files(data, seed)
        return Checkpoint(path, seed, source)

    def _checkpoint_files(self, data: TrainingSet, seed: int) -> tuple[Path, Path]:
        """The file that this run is saved in, and the one that it is read from, if that exists."""
        folder = self._folder()
        path = folder / f"{run_name(self, data, seed)}.json"
        return path, path if path.exists() else checkpoints.find(folder, self, data, seed) or path
