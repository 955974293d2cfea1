"""Why a model predicted what it did for one row."""

from .result import Explanation

__all__ = ["Explanation"]
