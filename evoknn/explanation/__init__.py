"""Why a model predicted what it did for one row."""

from .pair import PairExplanation
from .result import Explanation

__all__ = ["Explanation", "PairExplanation"]
