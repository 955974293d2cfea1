"""Cross-validate any estimators on any data sets, and rank them."""

from .experiment import compare
from .results import Results

__all__ = ["Results", "compare"]
