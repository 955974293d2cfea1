"""When a run ends."""

import math
from dataclasses import dataclass

from ..common import check_integer, check_number


@dataclass(frozen=True)
class Limits:
    generations: int
    patience: int | None
    max_time: float | None

    def __post_init__(self) -> None:
        check_integer("generations", self.generations, 0)
        if self.patience is not None:
            check_integer("patience", self.patience, 1)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 0)

    def reached(self, generation: int, improved_at: int, seconds: float = -math.inf) -> str | None:
        """The name of the limit that ends a run at this point, if any does."""
        if generation >= self.generations:
            return "generations"
        if self.patience is not None and generation - improved_at >= self.patience:
            return "patience"
        return "max_time" if self.max_time is not None and seconds >= self.max_time else None
