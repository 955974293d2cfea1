"""A model's trees, grouped for people to read."""

from collections.abc import Sequence
from typing import NamedTuple

from .trees import Nodes


class Panel(NamedTuple):
    """One tree, which serves each of the `labels` once it is multiplied by that label's factor."""

    heading: str  # the words before the labels, such as "Distance to"
    labels: Sequence[str]
    factors: Sequence[float]
    tree: Nodes
    note: str = ""

    @property
    def title(self) -> str:
        return f"{self.heading} {', '.join(self.labels)}".strip()

    @property
    def footnote(self) -> str:
        if all(factor == 1 for factor in self.factors):
            return self.note
        pairs = zip(self.factors, self.labels, strict=True)
        factors = ", ".join(f"{factor:g} for {label}" for factor, label in pairs)
        return f"times {factors}" + f"; {self.note}" * bool(self.note)
