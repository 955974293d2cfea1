"""Columns that are more than a number or a category. Each kind is one file.

Attributes
----------
SIGNAL_OPERATORS : tuple of Step and Measure
    `diff`, `smooth`, `resample`, `window`, `standard`, `abs`, `sort`, `spectrum`,
    `autocorrelation` and `length`; and `manhattan`, `euclidean` and `dtw`.
VECTOR_OPERATORS : tuple of Measure
    `manhattan`, `euclidean` and `cosine`.
"""

from .cycle import Cycle
from .place import Place
from .signal import SIGNAL_OPERATORS, Signal
from .vector import VECTOR_OPERATORS, Vector

__all__ = ["SIGNAL_OPERATORS", "VECTOR_OPERATORS", "Cycle", "Place", "Signal", "Vector"]
