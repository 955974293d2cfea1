"""Find a run that an earlier release saved, and the limits that it was begun with."""

from pathlib import Path
from typing import Any

from .. import settings
from ..evolution.checkpoint import Checkpoint, read_checkpoint
from ..fingerprint import run_name, settings_of
from ..settings import Effort
from ..training import TrainingSet
from . import format1

# By format, the efforts that were usual then in place of today's.
_EFFORTS = {
    1: {settings.SCREENED_SEARCH: Effort(20, 50, None), settings.MEMBER_SEARCH: Effort(4, 2, None)},
    2: {settings.SCREENED_SEARCH: Effort(8, 30, 3), settings.MEMBER_SEARCH: Effort(4, 6, 1)},
}


def find(folder: Path, estimator: Any, data: TrainingSet, seed: int) -> Path | None:
    """The file in which an earlier release saved this fit, if it had another name then."""

    def with_old_default(own: Any) -> dict[str, Any]:
        """A name leaves out defaults, and these were the defaults of format 2."""
        return {k: v for k, v in settings_of(own).items() if (k, v) not in old_defaults}

    old_defaults = ("scoring", "brier"), ("scoring", "r2"), ("size_penalty", 0.1)
    path = folder / f"{run_name(estimator, data, seed, with_old_default)}.json"
    if path.exists() and read_checkpoint(path)["began_in"] == 2:
        return path
    return format1.find_checkpoint(folder, estimator, data, seed)


def effort_of(checkpoint: Checkpoint, usual: Effort) -> Effort:
    """A run keeps its limits, so that one which had finished stays finished."""
    return _EFFORTS.get(checkpoint.began_in, {}).get(usual, usual)
