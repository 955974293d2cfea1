"""What a combiner is evolved for: an area under its ROC curve, or a user's function."""

from dataclasses import dataclass

from ..common import Floats, Mask, listing
from ..distance.rules.scoring import Scoring, call_scoring, is_function
from ..roc import area_under, area_under_hull, partial_area

_AREAS = "auc", "auch", "partial_auc"
_USUAL_FPR = 0.1


@dataclass(frozen=True)
class Criterion:
    """A composite's `scoring`. A partial area is that of the rates which the user will accept."""

    scoring: Scoring = None
    max_fpr: float | None = None
    min_sensitivity: float | None = None

    def __post_init__(self) -> None:
        if not (is_function(self.scoring) or self.scoring in (None, *_AREAS)):
            raise ValueError(
                f"scoring must be one of {listing(_AREAS)} or a function of (y, output), "
                f"not {self.scoring!r}."
            )
        if self.scoring == "partial_auc" and (self.max_fpr == 0 or self.min_sensitivity == 1):
            raise ValueError("max_fpr=0 or min_sensitivity=1 leaves partial_auc no area.")

    def __call__(self, curve: Floats, y: Mask, output: Floats, weights: Floats | None) -> float:
        """The score of an `output` whose ROC points are the `curve`."""
        if callable(self.scoring):
            return call_scoring(self.scoring, y.astype(int), output, weights)
        if self.scoring != "partial_auc":
            return area_under_hull(curve) if self.scoring == "auch" else area_under(curve)
        if self.min_sensitivity is None:
            return partial_area(curve, self.max_fpr or _USUAL_FPR)
        return partial_area(1 - curve[::-1, ::-1], 1 - self.min_sensitivity)  # the classes swapped
